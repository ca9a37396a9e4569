"""How much evidence names a winner."""

import numpy as np
from scipy import special

from suite.core.arrays import Array

ERROR_RATE = 0.05
EFFECT_SIZES = np.array([0.03, 0.3])  # The mixture's normal priors on the difference, in pooled standard deviations.


def information(n: float, other_n: float) -> float:
    """One over the variance of a difference of means, in units of the pooled variance."""
    return n * other_n / (n + other_n)


def critical_score(informed: Array | float, comparisons: int, planned: bool) -> Array:
    """The z score that a difference must reach.

    With repeated looks it is where the mixture's Bayes factor reaches 20 per comparison. That factor is a martingale
    when there is no difference, so by Ville's inequality it ever gets that far at most 5% of the time.
    """
    if planned:
        return np.full(np.shape(informed), -special.ndtri(ERROR_RATE / 2 / comparisons))
    ratio = np.asarray(informed, dtype=float)[..., None] * EFFECT_SIZES**2
    slope, start = ratio / (1 + ratio) / 2, -np.log1p(ratio) / 2 - np.log(len(EFFECT_SIZES))
    target = np.log(comparisons / ERROR_RATE)
    square = ((target - start) / slope).min(axis=-1)
    for _ in range(5):  # The log Bayes factor is convex in z squared, so Newton's method descends straight to the root.
        terms = start + slope * square[..., None]
        total = np.logaddexp.reduce(terms, axis=-1)
        square = square - (total - target) / (np.exp(terms - total[..., None]) * slope).sum(axis=-1)
    return np.asarray(np.sqrt(square))


def describe(comparisons: int, planned: bool) -> str:
    """The rule, in words."""
    one, each = (
        ("the other arm", "") if comparisons == 1 else ("the control", " To win, the control must beat every arm.")
    )
    if planned:
        return (
            f"Rule: one planned look. A winner must beat {one} with probability "
            f"{1 - ERROR_RATE / 2 / comparisons:.2%} or more, with no help from a prior.{each}"
        )
    return (
        f"Rule: a sequential test, valid however often you look. A winner must beat {one} with a Bayes factor of "
        f"{comparisons / ERROR_RATE:.0f} or more.{each}"
    )
