"""Checks of numeric arguments, made once at the boundary."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from suite.core.errors import SuiteError, TooLarge, shown

ROUNDING = 0.0101  # Published tables round to two decimals, so thirds sum to 0.99.


def finite(value: object, name: str) -> float:
    """Any real number."""
    try:
        number = math.nan if isinstance(value, str | bytes) else float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise SuiteError(f"{name} must be a finite number, not {shown(value)}.")
    return number


def positive(value: object, name: str) -> float:
    """A number above zero."""
    if (number := finite(value, name)) <= 0:
        raise SuiteError(f"{name} must be above 0, not {shown(value)}.")
    return number


def non_negative(value: object, name: str) -> float:
    """A number that is zero or more."""
    if (number := finite(value, name)) < 0:
        raise SuiteError(f"{name} must be 0 or more, not {shown(value)}.")
    return number


def whole(value: object, name: str, least: int = 0, most: float = 2**53) -> int:
    """A whole number in a range. ``most`` is a limit of size, so a number above it is ``TooLarge``."""
    number = finite(value, name)
    if not number.is_integer() or number < least:
        raise SuiteError(f"{name} must be a whole number of at least {least}, not {shown(value)}.")
    if number > most:
        raise TooLarge(f"{name} can be at most {most:,.0f}, not {shown(value)}.")
    return int(number)


def fraction(value: object, name: str) -> float:
    """A number strictly between 0 and 1."""
    if not 0 < (number := finite(value, name)) < 1:
        raise SuiteError(f"{name} must lie between 0 and 1 (0.05 means 5%), not {shown(value)}.")
    return number


def not_one(sums: ArrayLike) -> NDArray[np.bool_]:
    """Which sums of probabilities are further from 1 than rounding explains. Callers rescale the others."""
    return np.asarray(~(np.abs(np.asarray(sums, dtype=float) - 1) <= ROUNDING))


def tails(level: object) -> tuple[float, float]:
    """The two quantiles that bound an equal-tailed interval."""
    outside = (1 - fraction(level, "level")) / 2
    return outside, 1 - outside
