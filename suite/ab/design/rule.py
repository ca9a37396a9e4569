"""How much evidence names a winner: in one planned look, with no end in view, or on the way to a final size."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import special

from suite.core.arrays import Array

ERROR_RATE = 0.05
EFFECT_SIZES = (0.03, 0.3)  # The mixture's normal priors on the difference, in pooled standard deviations.
RESERVE = 0.025  # The share of alpha that is kept for looks past the final size.
OVERWHELMING = 4  # A z score so far above the final threshold counts at any size. Chance gives one in a million.
RUNGS = np.arange(16)  # With wider steps, the boundary would ripple, and more comparisons could lower it.
SLOPES, BUDGETS = 0.65**RUNGS, 0.7**RUNGS  # Past the final size. The steepest serves small overshoots, and gets most.


def information(n: float, other_n: float) -> float:
    """One over the variance of a difference of means, in units of the pooled variance."""
    return n * other_n / (n + other_n) if n and other_n else 0.0


def critical_score(
    informed: Array | float, comparisons: int, planned: bool, alpha: float = ERROR_RATE, progress: float | None = None
) -> Array:
    """The z score that a difference must reach. ``progress`` is the share of a final size's information so far."""
    level = alpha / comparisons
    if planned or progress is not None:
        return np.full(np.shape(informed), one_look(level) if progress is None else _towards_final(progress, level))
    informed = np.asarray(informed, dtype=float)
    return np.array([_open_ended(x, level) for x in informed.ravel().tolist()]).reshape(informed.shape)


def one_look(level: float) -> float:
    """The z score that equal arms pass so often in a single look."""
    return float(-special.ndtri(level / 2))


def _open_ended(informed: float, level: float) -> float:
    """Where the mixture's Bayes factor reaches 1 / level.

    That factor is a martingale when there is no difference, so by Ville's inequality it ever gets that far with a
    chance of at most ``level``.
    """
    if informed <= 0:
        return math.inf
    ratios, weight = [informed * size**2 for size in EFFECT_SIZES], math.log(level / len(EFFECT_SIZES))
    return math.sqrt(_reaches_one([(weight - math.log1p(x) / 2, x / (1 + x) / 2) for x in ratios]))


def _towards_final(progress: float, level: float) -> float:
    """O'Brien and Fleming's shape up to the final size, and a boundary that widens from there.

    With no difference, B = z √progress is a Brownian motion. By reflection, |B| reaches c by the final size with a
    chance of at most 4 Φ(-c), however often it is watched.
    """
    final = one_look((1 - RESERVE) * level / 2)
    if not 0 < progress < math.inf:
        return final + OVERWHELMING
    widening = 0.0
    if progress > 1:
        mixture = _mixture_past(final, RESERVE * level / 2)
        widening = _reaches_one([(weight - slope**2 * (progress - 1) / 2, slope) for weight, slope in mixture])
    return min((final + widening) / math.sqrt(progress), final + OVERWHELMING)


@lru_cache(maxsize=1024)
def _mixture_past(final: float, budget: float) -> tuple[tuple[float, float], ...]:
    """The log w and λ of a martingale Σ w exp(λ (B - c) - λ² (progress - 1) / 2) that starts at the final size.

    By Ville's inequality, the paths that haven't yet reached c take it to 1 with a chance of at most its mean over
    them, which is set to ``budget``. The λ are scaled until the w add up to 1, so that its boundary starts at c.
    """
    slopes = 10 * SLOPES
    for _ in range(30):
        below, mirrored = (special.erfcx((slopes + side * final) / math.sqrt(2)) for side in (-1, 1))
        means = math.exp(-(final**2) / 2) * (below - mirrored) / 2  # Of exp(λ (B - c)), by reflection.
        weights, used = budget * BUDGETS / BUDGETS.sum() / means, slopes
        slopes = slopes / math.sqrt(weights.sum())
    return tuple(zip(np.log(weights).tolist(), used.tolist(), strict=True))


def _reaches_one(lines: Sequence[tuple[float, float]]) -> float:
    """The x at which Σ exp(start + slope x) is 1. Its log is convex, so Newton's method descends straight to it."""
    x = min(-start / slope for start, slope in lines)
    for _ in range(20):
        total = rise = 0.0
        for start, slope in lines:
            term = math.exp(start + slope * x)
            total, rise = total + term, rise + slope * term
        x -= (excess := math.log(total)) * total / rise
        if excess < 1e-7:
            break
    return x


def progress_of_ramp(informed: float, counted: int, final_size: int, rates: Sequence[float]) -> float:
    """A pair's share of its final information, when a unit adds one of these ``rates``, and it isn't known which.

    It errs away from 1, where the rule asks least.
    """
    final = max(informed + (final_size - counted) * max(rates), final_size * min(rates) * (counted > final_size))
    return informed / final if final > 0 else math.inf


def describe(comparisons: int, planned: bool, alpha: float = ERROR_RATE, final_size: int | None = None) -> str:
    """The rule, in words."""
    one, each = (
        ("the other arm", "") if comparisons == 1 else ("the control", " To win, the control must beat every arm.")
    )
    if planned:
        doubt = alpha / 2 / comparisons
        return (
            f"Rule: one planned look. A winner must beat {one} with probability "
            f"{1 - doubt:.{max(2, -math.floor(math.log10(doubt)) - 2)}%} or more, with no help from a prior.{each}"
        )
    if final_size:
        return (
            f"Rule: a sequential test with a final size of {final_size:,} units, valid however often you look. Equal "
            f"arms get a winner at most {100 * alpha:g}% of the time. A winner must beat {one} by a margin that falls "
            f"until the final size, and rises after it.{each}"
        )
    return (
        f"Rule: a sequential test, valid however often you look. A winner must beat {one} with a Bayes factor of "
        f"{comparisons / alpha:.0f} or more.{each}"
    )
