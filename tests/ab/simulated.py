"""Simulated experiments, shared by the tests (a few runs) and the benchmarks (many)."""

import math
from types import SimpleNamespace

import numpy as np
import pandas as pd

from suite import ab
from suite.ab.analysis.summaries import from_tallies
from suite.data import Tally


def margin(rate, runs):
    """Three standard errors of a simulated share."""
    return 3 * math.sqrt(rate * (1 - rate) / runs)


def from_values(a, b, **options):
    return from_tallies([("y", "A", Tally.of(a)), ("y", "B", Tally.of(b))], options)


def rows(a, b, **columns):
    return pd.DataFrame({"arm": ["A"] * len(a) + ["B"] * len(b), "y": [*a, *b], **columns})


def spend(rng, n, sigma, scale=1.0):
    return scale * (rng.random(n) < 0.05) * rng.lognormal(0, sigma, n)


SHAPES = {
    "conversions": lambda rng, scale: rng.random(2000) < 0.1 * scale,
    "revenue, sigma 1": lambda rng, scale: spend(rng, 2000, 1, scale),
    "revenue, sigma 2": lambda rng, scale: spend(rng, 2000, 2, scale),
    "10 normal values": lambda rng, scale: rng.normal(10 * scale, 2, 10),
}


def covers(result, lift):
    row = result.rows[1]
    return row["lift_low"] <= lift <= row["lift_high"]


def coverage(shape, runs):
    rng, draw = np.random.default_rng(1), SHAPES[shape]
    return np.mean([covers(from_values(draw(rng, 1), draw(rng, 1.1)), 0.1) for _ in range(runs)])


def winners(rates, n, runs, looks=1, **options):
    """Each run's first winner, or None, when it is looked at so many times on the way to n an arm."""
    rng, found = np.random.default_rng(2), []
    sizes = np.diff(np.linspace(0, n, looks + 1).round().astype(int))
    for _ in range(runs):
        for size, totals in zip(sizes.cumsum(), rng.binomial(sizes[:, None], rates).cumsum(axis=0), strict=True):
            counts = {arm: (total, size) for arm, total in enumerate(totals)}
            if (winner := ab.from_counts(counts, **options).verdict.winner) is not None:
                break
        found.append(winner)
    return found


def judged(analyse, lift, runs):
    """The share of runs that name any winner, that name B, and whose interval covers the true lift."""
    rng = np.random.default_rng(3)
    results = (analyse(rng, lift) for _ in range(runs))
    marks = [(x.verdict.winner is not None, x.verdict.winner == "B", covers(x, lift)) for x in results]
    return SimpleNamespace(**dict(zip(("named", "found", "covered"), np.mean(marks, axis=0), strict=True)))


def revenue(rng, sizes, lift):
    """Each arm's orders. 5% of A buy, and the lift is in the number of buyers."""
    return [rng.lognormal(3, 1.2, rng.binomial(n, 0.05 * k)) for n, k in zip(sizes, (1, 1 + lift), strict=True)]


def of_orders(orders, sizes):
    cells = [
        ("y", arm, Tally.of(x) + Tally.binary(0, n - len(x))) for arm, x, n in zip("AB", orders, sizes, strict=True)
    ]
    return from_tallies(cells, {"planned": True, "split": dict(zip("AB", sizes, strict=True))})


def split_revenue(*sizes):
    return lambda rng, lift: of_orders(revenue(rng, sizes, lift), sizes)


def split_conversions(*sizes, rate=0.05):
    def analyse(rng, lift):
        won = rng.binomial(sizes, [rate, rate * (1 + lift)])
        counts = dict(zip("AB", zip(won, sizes, strict=True), strict=True))
        return ab.from_counts(counts, planned=True, split=dict(zip("AB", sizes, strict=True)))

    return analyse


def against_permutations(sizes, lift, runs, shuffles=2000):
    """The power of a planned look, and of a permutation test at the same level, on the same experiments."""
    rng, found = np.random.default_rng(4), []
    for _ in range(runs):
        orders = revenue(rng, sizes, lift)
        pooled = np.concatenate(orders)
        buyers = rng.hypergeometric(len(pooled), sum(sizes) - len(pooled), sizes[0], shuffles)
        totals = np.array([rng.choice(pooled, k, replace=False, shuffle=False).sum() for k in buyers])
        found.append((of_orders(orders, sizes).verdict.winner == "B", (totals <= orders[0].sum()).mean() <= 0.025))
    return np.mean(found, axis=0)


def shops(count, spread=1.8):
    """Shops are randomised. Their sizes are lognormal, and their means differ as much as their customers do."""

    def analyse(rng, lift):
        shop = np.arange(count).repeat(1 + rng.lognormal(3, spread, count).astype(int))
        y = rng.normal(10, 1, count)[shop] + rng.normal(size=len(shop)) + 10 * lift * (shop % 2)
        table = pd.DataFrame({"shop": shop, "arm": np.array(["A", "B"])[shop % 2], "y": y})
        return ab.analyze(table, "arm", "y", unit="shop", planned=True)

    return analyse


def ramp(rng, lift, shares=(0.1, 0.5), rates=(0.1, 0.2), n=4000, days=2):
    """B's share and the base rate change together, after so many days."""
    stage = np.repeat(np.arange(len(shares)), n)
    new = rng.random(len(stage)) < np.array(shares)[stage]
    y = rng.random(len(stage)) < np.array(rates)[stage] * (1 + lift * new)
    day = 1 + days * stage + rng.integers(days, size=len(stage))
    return pd.DataFrame({"arm": np.where(new, "B", "A"), "y": y, "day": day})


def stated_ramp(rng, lift):
    split = {1: {"A": 90, "B": 10}, 3: {"A": 50, "B": 50}}
    return ab.analyze(ramp(rng, lift), "arm", "y", time="day", split=split, planned=True)


def strong_covariate(slope, noise=0.5, n=1000):
    """The past nearly fixes the metric. A ``slope`` of 0 adds the effect evenly, 1 in proportion, and -1 against it."""

    def analyse(rng, lift):
        past, new = rng.gamma(0.5, 20, 2 * n), np.arange(2 * n) >= n
        y = past + lift * new * (10 + slope * (past - 10)) + rng.normal(0, noise, 2 * n)
        return ab.analyze(rows(y[:n], y[n:], past=past), "arm", "y", covariates="past", planned=True)

    return analyse


def with_covariate(rng, n=1000):
    before = rng.normal(size=2 * n)
    y = 10 + 0.7 * before + math.sqrt(0.51) * rng.normal(size=2 * n)
    return rows(y[:n], y[n:] + 0.2, before=before)


def clicks(rng, users=400):
    """A row per view. Users differ widely in their click rates, and B's are 10% higher."""
    user = np.repeat(np.arange(2 * users), 1 + rng.poisson(rng.gamma(1, 6, 2 * users)))
    rate = rng.beta(1, 4, 2 * users) * np.repeat([0.9, 0.99], users)
    return pd.DataFrame(
        {"user": user, "arm": np.where(user < users, "A", "B"), "y": rng.random(len(user)) < rate[user]}
    )


def segmented(rng, effects, n=1000):
    segment = np.tile(np.repeat(np.arange(len(effects)), n), 2)
    treated = np.repeat([0, 1], n * len(effects))
    rate = rng.uniform(0.05, 0.2, len(effects))[segment] + treated * np.asarray(effects)[segment]
    return pd.DataFrame({"arm": np.array(["A", "B"])[treated], "segment": segment, "y": rng.random(len(rate)) < rate})


def loads(rng, lift, users=500):
    """A row per page load. Users differ in their speed as much as their loads do, and in how many they make."""
    user = np.arange(2 * users).repeat(1 + rng.poisson(rng.gamma(1, 8, 2 * users)))
    y = np.exp(6 + rng.normal(0, 0.5, 2 * users)[user] + rng.normal(0, 0.5, len(user))) * (1 + lift * (user >= users))
    return pd.DataFrame({"user": user, "arm": np.where(user < users, "A", "B"), "y": y})
