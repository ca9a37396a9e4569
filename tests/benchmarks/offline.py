from itertools import product

import numpy as np
import pandas as pd

from suite import mdp, rl
from tests.conftest import SHARED
from tests.mdp.logged import (
    Depot,
    Pole,
    Subscribers,
    Treatment,
    completed,
    exact_value,
    inventory,
    noisy_model,
    rolled_out,
)
from tests.mdp.models import random_model, sepsis
from tests.mdp.test_offline import true_value


def trial(model, behaviour, episodes, seed):
    advice = mdp.from_log(
        mdp.simulate(model, behaviour, episodes, rng=seed).to_frame().drop(columns="propensity"),
        model.discount,
        rng=seed,
    )
    row, truth = advice.value.summary().iloc[0], true_value(model, advice)
    return truth, row["mean"], row["low"] <= truth <= row["high"]


def honesty():
    model, expert = sepsis(SHARED)
    for episodes, goal, needed in ((20_000, "0.81, 0.775", "17"), (2000, "worst 0.77", "")):
        truth, claimed, covered = np.array([trial(model, expert, episodes, seed) for seed in range(20)]).T
        yield (
            f"{episodes:,} episodes: the mean and the worst true value",
            goal,
            f"{truth.mean():.3f}, {truth.min():.3f}",
        )
        yield (
            f"{episodes:,} episodes: intervals of 20 that hold it, and the mean claim",
            needed,
            f"{covered.sum():.0f}, {claimed.mean():.3f}",
        )
    models = [random_model(seed, 0.95, states=30, actions=4) for seed in range(60)]
    covered = sum(trial(model, mdp.Policy.uniform(model), 500, seed)[2] for seed, model in enumerate(models))
    yield "Random MDPs, 500 episodes: intervals of 60 that hold the true value", "57", str(covered)
    river = mdp.problems.river_swim()
    best = mdp.solve(river.with_discount(1), horizon=60).start_value
    learners = rl.PosteriorSampling(), rl.QLearning(alpha=0.1, epsilon=0.1)
    regrets = [
        np.mean([(best - rl.train(x, river, steps=10_000, rng=seed).history["return"]).sum() for seed in range(10)])
        for x in learners
    ]
    yield (
        "Regret of posterior sampling, and of epsilon-greedy Q-learning",
        "lower",
        "{:,.0f} and {:,.0f}".format(*regrets),
    )


SIZES = ("small", "medium", "large")
EXPLORING = (0.2, 0.5, 0.8)


def tabular_problems():
    """By name: the models, the three sizes, and the episodes and longest episode that a size means."""
    taxi, lake = (mdp.MDP.from_gymnasium(name, 0.99) for name in ("Taxi-v4", "FrozenLake-v1"))
    return {
        "Taxi": ([taxi], [(n, 200) for n in (100, 500, 3000)]),
        "FrozenLake": ([lake], [(n, 100) for n in (200, 1000, 5000)]),
        "ICU-Sepsis": ([sepsis(SHARED)[0]], [(n, 500) for n in (500, 2000, 10_000)]),
        "Inventory, cut at 30 steps": ([inventory()], [(n, 30) for n in (30, 200, 1500)]),
        "Random MDPs": ([noisy_model(seed) for seed in range(5)], [(n, 500) for n in (50, 300, 2000)]),
        "Inventory, one run": ([inventory()], [(1, n) for n in (1000, 6000, 40_000)]),
    }


def held(row, truth):
    return row["low"] <= truth <= row["high"]


def scored(advice, truth, logged):
    """A policy with no change is advice to carry on, which gains nothing."""
    table = advice.summary()
    value, gain = table.loc["policy"], truth - logged if (advice.draws[:, 0] != advice.draws[:, 1]).any() else 0
    return {
        "value": held(value, truth),
        "improvement": held(table.loc["improvement"], gain),
        "width": value["high"] - value["low"],
        "error": value["mean"] - truth,
        "gain": gain,
    }


def tabular_trials(runs, problems):
    for name, (models, sizes) in problems.items():
        best = [mdp.solve(model).policy for model in models]
        for at, (epsilon, size, run) in enumerate(product(EXPLORING, range(3), range(runs)), 1000):
            model, aim = models[run % len(models)], best[run % len(models)]
            habit, (episodes, steps) = aim.softened(model, epsilon), sizes[size]
            advice = mdp.from_log(mdp.simulate(model, habit, episodes, max_steps=steps, rng=at), model.discount, rng=at)
            other = aim.softened(model, epsilon / 2)
            truth, logged, given = (
                exact_value(model, x, advice) for x in (completed(advice.policy, habit), habit, other)
            )
            low, high = np.quantile(advice.value_of(other)["value"], [0.025, 0.975])
            cell = {"problem": name, "epsilon": epsilon, "size": SIZES[size], "value_of": low <= given <= high}
            yield cell | scored(advice, truth, logged)


# The problem, the episodes and longest episode of each size, and the rollouts that give the truth.
FEATURE_PROBLEMS = {
    "Features, one step": (Treatment(), [(n, 1) for n in (500, 2000, 8000)], 30_000),
    "Features, short episodes": (Subscribers(), [(n, 50) for n in (150, 600, 2500)], 6000),
    "Features, one run": (Depot(), [(1, n) for n in (1000, 3000, 10_000)], 500),
    "Features, a pole on a cart": (Pole(), [(n, 500) for n in (30, 80, 200)], 200),
}


def feature_trials(runs, problems):
    for name, (world, sizes, rollouts) in problems.items():
        for at, (epsilon, size, _) in enumerate(product(EXPLORING, range(3), range(runs)), 1000):
            table = world.log(*sizes[size], epsilon, at)
            advice = mdp.from_log(table, world.discount, features=world.names, rng=at)
            (truth, _), (logged, _) = rolled_out(world, table, advice, epsilon, rollouts, at)
            yield {"problem": name, "epsilon": epsilon, "size": SIZES[size]} | scored(advice, truth, logged)


def shares_held(trials):
    return ", ".join(f"{trials[name].mean():.0%}" for name in ("value", "improvement", "value_of") if name in trials)


def by_size(trials, name, average):
    return ", ".join(f"{x:.3g}" for x in trials.groupby("size")[name].agg(average)[list(SIZES)].round(3) + 0)


def coverage():
    for kind, found in (
        ("States", tabular_trials(25, tabular_problems())),
        ("Features", feature_trials(9, FEATURE_PROBLEMS)),
    ):
        trials = pd.DataFrame(found)
        yield f"{kind}: all {len(trials):,} logs", "90%", shares_held(trials)
        for column, title in (("epsilon", "{:.0%} random actions"), ("size", "{} logs")):
            for level, part in trials.groupby(column, sort=False):
                yield f"{kind}: {title.format(level)}", "90%", shares_held(part)
        cells = trials.groupby(["problem", "epsilon", "size"])["value"].agg(["sum", "count"])
        yield f"{kind}: the worst of {len(cells)} cells, for the value", "", "{} of {}".format(*cells.min())
        for name, part in trials.groupby("problem", sort=False):
            sizes = f"width {by_size(part, 'width', 'median')}; gain {by_size(part, 'gain', 'mean')}"
            yield name, "90%", f"{shares_held(part)}; {sizes}"
