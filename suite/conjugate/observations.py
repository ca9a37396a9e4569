"""Checks of observed data, made once at the boundary."""

from collections.abc import Iterable, Mapping, Set
from typing import TypeGuard

import numpy as np

from suite.core.arguments import finite
from suite.core.arrays import Array
from suite.core.errors import SuiteError, shown

MAX_COUNT = 2**53


def is_many(values: object) -> TypeGuard[Iterable[object]]:
    """Whether this is a collection of observations, not a single one."""
    return isinstance(values, Iterable) and not isinstance(values, str | bytes) and getattr(values, "ndim", 1) > 0


def numbers(values: object, name: str) -> Array:
    """One finite number, as an array with no axis, or a flat sequence of them."""
    if not is_many(values):
        return np.asarray(finite(values, name))
    if isinstance(values, Mapping | Set) or getattr(values, "ndim", 1) > 1:
        raise SuiteError(f"{name} must be a number, a flat list or one column, not this {type(values).__name__}.")
    if hasattr(values, "dtype") and not np.ma.is_masked(values) and np.asarray(values).dtype.kind in "biuf":
        array = np.asarray(values, dtype=float)
        require(np.isfinite(array), array, name, "a finite number")
        return array
    return np.array([finite(value, f"{name}[{position}]") for position, value in enumerate(values)])


def require(valid: Array, values: Array, name: str, rule: str) -> None:
    """Refuse the first value that is not valid."""
    if not np.all(valid):
        position = int(np.argmin(valid))
        where = f"{name}[{position}]" if values.ndim else name
        raise SuiteError(f"{where} must be {rule}, not {values.flat[position]:.15g}.")


def whole_numbers(values: object, name: str, least: int = 0) -> Array:
    """Whole numbers."""
    array = numbers(values, name)
    require((array >= least) & (array == np.floor(array)), array, name, f"a whole number of at least {least}")
    require(array <= MAX_COUNT, array, name, f"at most {MAX_COUNT:,}")
    return array


def amounts(values: object, name: str) -> Array:
    """Numbers that are zero or more."""
    array = numbers(values, name)
    require(array >= 0, array, name, "0 or more")
    return array


def paired(**columns: Array) -> list[Array]:
    """Arrays of one length. A single number stands for every batch."""
    if len({len(column) for column in columns.values() if column.ndim}) > 1:
        lengths = " and ".join(f"{name} has {column.size:,}" for name, column in columns.items())
        raise SuiteError(f"The lists must have the same length, but {lengths}.")
    return list(np.broadcast_arrays(*columns.values()))


def form(forms: Iterable[str], **arguments: object) -> str:
    """Which of the accepted sets of arguments, each written as 'a and b', the caller gave."""
    given = [name for name, value in arguments.items() if value is not None]
    for accepted in forms:
        if set(accepted.split(" and ")) == set(given):
            return accepted
    raise SuiteError(f"Got {' and '.join(given) or 'no data'}. Give one of these: {'; '.join(forms)}.")


def ordered(low: float, high: float) -> None:
    """Refuse an empty interval."""
    if low >= high:
        raise SuiteError(f"low must be below high, but low is {shown(low)} and high is {shown(high)}.")
