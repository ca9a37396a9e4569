"""Draws of policies' values, from estimates and their errors, and what the draws say."""

import numpy as np
import pandas as pd
import scipy

from suite.core.arguments import tails
from suite.core.arrays import Array

LONGEST_HORIZON = 1e6
SYMMETRIC = 1000  # A beta distribution with both of its counts above this is as good as normal.


def value_bounds(reward: Array, terminated: Array, discount: float) -> tuple[float, float]:
    """The least and the greatest return that any sequence of the logged rewards could give."""
    horizon, going, last = 1 / max(1 - discount, 1 / LONGEST_HORIZON), reward[~terminated], reward[terminated]
    return horizon * going.min(initial=0) + last.min(initial=0), horizon * going.max(initial=0) + last.max(initial=0)


def value_draws(
    means: Array, covariance: Array, freedom: float, bounds: tuple[float, float], draws: int, rng: np.random.Generator
) -> Array:
    """Student's draws around the estimates, a column for each.

    Near a bound, as where success is rare, a low estimate comes with too low an error. So there a column takes the
    shape of the Jeffreys posterior of a share that is known as precisely.
    """
    sizes, axes = np.linalg.eigh(covariance)
    half = rng.standard_normal(((draws + 1) // 2, len(means))) @ (axes * np.sqrt(sizes.clip(0))).T
    half *= np.sqrt(freedom / rng.chisquare(freedom, (len(half), 1)))
    noise, (low, high) = np.vstack([half, -half])[:draws], bounds
    found = means + noise
    for at, error in enumerate(np.sqrt(covariance.diagonal().clip(0))):
        if error > 0 and high > low:
            share = np.clip(raw := (means[at] - low) / (high - low), 0, 1)
            spread = max(error / (high - low), abs(raw - share))  # An estimate beyond a bound is at least that far out.
            inner = np.clip(share, min(spread, 0.5), max(1 - spread, 0.5))
            counts = np.array([share, 1 - share]) * inner * (1 - inner) / spread**2 + 0.5
            if counts.min() < SYMMETRIC:
                ranks = scipy.special.ndtr(noise[:, at] / error).clip(1e-9, 1 - 1e-9)
                found[:, at] = low + (high - low) * scipy.special.betaincinv(counts[0], counts[1], ranks)
    return np.asarray(found)


def freedom_of(variances: Array) -> float:
    """Satterthwaite's degrees of freedom for a sum of squared errors, in the form that needs no normal errors."""
    if not variances.any():
        return float(len(variances))
    shares = variances / variances.sum()
    return float(np.clip(2 / max((shares**2).sum() - 1 / len(shares), 1e-12), 3, max(len(shares) - 1, 3)))


def quantities(draws: Array) -> dict[str, Array]:
    return {"policy": draws[:, 0], "logged behaviour": draws[:, 1], "improvement": draws[:, 0] - draws[:, 1]}


def value_table(draws: Array, level: float = 0.95) -> pd.DataFrame:
    table = pd.DataFrame(quantities(draws))
    low, high = np.quantile(table, tails(level), axis=0)
    return pd.DataFrame({"mean": table.mean(), "low": low, "high": high}).rename_axis("quantity")


def p_first_higher(draws: Array) -> float:
    """The share of rows whose first value is above the second. A tie counts half."""
    gap = draws[:, 0] - draws[:, 1]
    return float((np.sign(gap * (np.abs(gap) > 1e-9 * np.abs(draws).max())).mean() + 1) / 2)
