"""Users' features as a sparse matrix, and their labels as checked lists."""

from __future__ import annotations

import math
from array import array
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import scipy

from suite.core.arrays import Array
from suite.core.errors import SuiteError, TooLarge, shown
from suite.core.names import Label, label

MOST_VALUES = 10**8


class FeatureRows:
    """Builds a matrix with a column per feature. Given the ``known`` columns, it drops any other feature."""

    def __init__(self, known: dict[str, int] | None = None) -> None:
        self.columns, self._growing = {} if known is None else known, known is None
        self._starts, self._at, self._values = array("q", [0]), array("q"), array("d")

    def __len__(self) -> int:
        return len(self._starts) - 1

    def add(self, features: object, where: str) -> None:
        """One row, from a dict or a list of names. Text values become the indicator 'name=text'."""
        if isinstance(features, dict | Mapping):
            pairs: Iterable[tuple[object, object]] = features.items()
        elif isinstance(features, list | tuple | set | frozenset) and all(isinstance(x, str) for x in features):
            pairs = ((name, 1) for name in (sorted(features) if isinstance(features, set | frozenset) else features))
        else:
            raise SuiteError(
                f"The features of {where} must be a dict such as {{'word': 'the', 'length': 3}}, or a list of "
                f"names, not {shown(features)}."
            )
        for key, value in pairs:
            name = key if type(key) is str else ":".join(map(label, key)) if isinstance(key, tuple) else label(key)
            if isinstance(value, str):
                name, value = f"{name}={value}", 1
            elif value is None:
                continue
            elif not isinstance(value, int | float | np.bool_ | Real) or not math.isfinite(value):
                raise SuiteError(
                    f"Feature {shown(name)} of {where} is {shown(value)}. Use text, a finite number, or None for "
                    "absent."
                )
            if value and (self._growing or name in self.columns):
                self._at.append(self.columns.setdefault(name, len(self.columns)))
                self._values.append(float(value))
        self._starts.append(len(self._at))
        if len(self._at) > MOST_VALUES:
            raise TooLarge(f"There are more than {MOST_VALUES:,} feature values. Use fewer inputs or features.")

    def matrix(self) -> scipy.sparse.csr_array:
        """The rows so far, in CSR form."""
        parts = tuple(np.array(part) for part in (self._values, self._at, self._starts))
        matrix = scipy.sparse.csr_array(parts, shape=(len(self), len(self.columns)))
        matrix.sum_duplicates()
        return matrix


def scales(matrix: scipy.sparse.csr_array) -> Array:
    """Each feature's largest size. Training divides by it, so that the penalty doesn't depend on the unit."""
    largest = np.zeros(matrix.shape[1])
    np.maximum.at(largest, matrix.indices, np.abs(matrix.data))
    return np.where(largest > 0, largest, 1.0)


def listed(items: object, what: str) -> list[Any]:
    """A collection as a list. Text, a dict or a DataFrame would be iterated in a way that nobody means."""
    if isinstance(items, str | bytes | Mapping | pd.DataFrame) or not isinstance(items, Iterable):
        raise SuiteError(f"{what} must be a list, not {shown(items)}.")
    return list(items)


def paired(inputs: object, labels: object) -> tuple[list[Any], list[Any]]:
    """Inputs and their labellings, of which there are as many."""
    inputs, labels = listed(inputs, "The inputs"), listed(labels, "The labels")
    if len(inputs) != len(labels) or not inputs:
        raise SuiteError(
            f"There are {len(inputs):,} inputs and {len(labels):,} labellings. Give one or more of each, in pairs."
        )
    return inputs, labels


def checked_label(value: object, where: str) -> Label:
    """A label as a plain value."""
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, str | int | float | tuple) or value != value:
        raise SuiteError(f"The label of {where} is {shown(value)}. Each needs one, as text or a number.")
    return value


def distinct(labels: Iterable[Label]) -> tuple[Label, ...]:
    """The labels that training has seen, in order."""
    found: Sequence[Label] = list({label(value): value for value in labels}.values())
    if len(found) < 2:
        raise SuiteError(f"Training needs two or more different labels, and found {shown(found)}.")
    numbers = [value for value in found if isinstance(value, int | float)]
    return tuple(sorted(numbers) if len(numbers) == len(found) else sorted(found, key=label))
