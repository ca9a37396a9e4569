"""Counting formulas in logs, and matching a prior to an interval."""

import math
from collections.abc import Callable, Iterable

import numpy as np
import scipy

from suite.core.arrays import Array
from suite.core.errors import SuiteError


def log_multichoose(size: Array | float, count: Array) -> Array:
    """log(Gamma(size + count) / (Gamma(size) count!)), which stays accurate when one dwarfs the other."""
    return np.asarray(-np.log(size + count) - scipy.special.betaln(size, count + 1.0))


def log_orderings(counts: Array) -> Array:
    """The log multinomial coefficient of the counts on the last axis."""
    return np.asarray(log_multichoose(np.cumsum(counts, axis=-1) - counts + 1.0, counts).sum(axis=-1))


def log_dirichlet_multinomial(alpha: tuple[float, ...], counts: Array) -> Array:
    """The log probability of the counts on the last axis, in any order. Two categories give the beta-binomial."""
    each = log_multichoose(np.asarray(alpha), counts)
    return np.asarray(each.sum(axis=-1) - log_multichoose(sum(alpha), counts.sum(axis=-1)))


def log_sequence(alpha: tuple[float, ...], counts: Array) -> float:
    """The log probability of one particular sequence that has these counts."""
    return float(log_dirichlet_multinomial(alpha, counts) - log_orderings(counts))


def root(function: Callable[[float], float], low: float, high: float) -> float:
    """Where a monotone function crosses zero, or the nearer end if it doesn't. Callers check the fit."""
    at_low, at_high = function(low), function(high)
    if not at_low * at_high < 0:
        return low if abs(at_low) < abs(at_high) else high
    return float(scipy.optimize.brentq(function, low, high, xtol=1e-14, maxiter=300, disp=False))


def check_fit(family: str, low: float, high: float, found: Iterable[float], wanted: tuple[float, float]) -> None:
    """Refuse a prior whose probabilities below ``low`` and ``high`` are not the wanted ones."""
    if not all(math.isclose(a, b, abs_tol=1e-4 * wanted[0]) for a, b in zip(found, wanted, strict=True)):
        raise SuiteError(
            f"No {family} could be fitted to the interval from {low} to {high}: it is too narrow or too extreme. "
            "Use from_mean instead."
        )
