"""Scores and independence tests of linear Gaussian networks, from the covariances of standardised columns."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from suite.core.arrays import Array
from suite.core.compiled import inlined, kernel
from suite.core.errors import SuiteError, shown
from suite.graphs.learning.records import Block
from suite.graphs.learning.search.graph import bits
from suite.graphs.learning.search.scorer import Scorer

SCORES = ("bic", "aic")
LEAST_VARIANCE = 1e-10  # As a share of the column's own. Less is rounding, and would make a copy's score infinite.
REFUSED = -1e100  # For each parent of a family with too few rows, so that losing one is a gain.
STRATA = 12


class GaussianScorer(Scorer):
    """``values`` has a row for each variable, with NaN for an empty cell and no infinity."""

    def __init__(self, values: Array, weights: Array, kind: str, resampled: bool = False) -> None:
        if kind not in SCORES:
            raise SuiteError(f"A Gaussian network's score is 'bic' or 'aic', not {shown(kind)}.")
        self._values = np.ascontiguousarray(np.compress(weights > 0, values, axis=1), float)
        weights = np.ascontiguousarray(weights[weights > 0], float)
        super().__init__(np.array([weights @ np.isnan(row) for row in self._values]), weights, kind, resampled)
        self._log_scales = np.array([_standardise(row, weights) for row in self._values])
        rooted = np.nan_to_num(self._values)
        rooted *= np.sqrt(weights / self.rows)
        self._data = self._values, weights, self.empty > 0, rooted @ rooted.T, self._log_scales

    def _measure(self, child: int, parents: Array, candidates: Array, whole: Array, exact: bool) -> Array:
        return _measure(*self._data, self._price, self.rows, child, parents, candidates, whole)

    def _deviance(self, one: int, other: int, given: Sequence[int]) -> tuple[float, int]:
        """The square of Fisher's z."""
        found = self.measures(other, bits(given), one)
        if (spare := found.rows - len(given) - 3) <= 0:
            return 0.0, 0
        correlation = math.sqrt(-math.expm1(-2 * max(found.likelihood_gain, 0) / found.rows))
        return spare * math.atanh(min(correlation, 1 - LEAST_VARIANCE)) ** 2, 1

    def freedom(self, one: int, other: Array | int) -> Array | int:
        return 1

    def strata(self) -> tuple[Block, Sequence[int]]:
        codes = np.full(self._values.shape, -1, np.int8)
        for row, column in zip(codes, self._values, strict=True):
            if (seen := ~np.isnan(column)).any():
                row[seen] = np.searchsorted(np.quantile(column[seen], np.arange(1, STRATA) / STRATA), column[seen])
        return Block(codes, self.weights), [STRATA] * self.size

    def reweighted(self, variables: Sequence[int], weights: Array) -> GaussianScorer:
        return GaussianScorer(self._values[list(variables)], weights, "bic", self.resampled)


def _standardise(column: Array, weights: Array) -> float:
    """In place. Gives the log of the standard deviation, or 0 for a constant."""
    seen = ~np.isnan(column)
    values, weights = column[seen], weights[seen]
    if not len(values) or values.min() == values.max():
        column[seen] = 0
        return 0.0
    size = 2.0 ** (math.frexp(np.abs(values).max())[1] - 1)  # Squares could overflow, and a power of 2 loses no digit.
    values /= size
    for _ in range(2):  # The first mean of a column far from 0 is too coarse.
        values -= np.average(values, weights=weights)
    deviation = math.sqrt(np.average(values**2, weights=weights))
    column[seen] = values / deviation
    return math.log(size) + math.log(deviation)


@kernel
def _dot(one: Array, other: Array, weights: Array) -> float:
    total = 0.0
    for row in range(len(weights)):
        total += one[row] * other[row] * weights[row]
    return total


@kernel
def _whole_rows(values: Array, weights: Array, scope: Array, whole: Array) -> tuple[Array, Array]:
    """The rows where all are whole, and their values for the scope, followed by a row of ones."""
    kept = np.ones(len(weights), np.bool_)
    for variables in (scope, whole):
        for variable in variables:
            for row in range(len(kept)):
                kept[row] &= not math.isnan(values[variable, row])
    rows = np.nonzero(kept)[0]
    columns = np.ones((len(scope) + 1, len(rows)))
    for axis in range(len(scope)):
        for at in range(len(rows)):
            columns[axis, at] = values[scope[axis], rows[at]]
    return rows, columns


@kernel
def _covariances(columns: Array, weights: Array, found: Array) -> float:
    """Fills the lower triangle, and gives the rows' weight. The last of the columns is ones."""
    rows, means = _dot(columns[-1], columns[-1], weights), np.zeros(len(found))
    for a in range(len(found) if rows > 0 else 0):
        means[a] = _dot(columns[a], columns[-1], weights) / rows
        for b in range(a + 1):
            found[a, b] = _dot(columns[a], columns[b], weights) / rows - means[a] * means[b]
    return rows


@inlined
def _factorise(matrix: Array, row: int) -> None:
    """One more row of the Cholesky factor, in place. A variable that earlier ones fix says nothing more."""
    for column in range(row + 1):
        left = matrix[row, column]
        for earlier in range(column):
            left -= matrix[row, earlier] * matrix[column, earlier]
        if column == row:
            matrix[row, row] = math.sqrt(left) if left > LEAST_VARIANCE else 0.0
        else:
            matrix[row, column] = left / matrix[column, column] if matrix[column, column] else 0.0


@kernel
def _penalty(parents: int, rows: float, all_rows: float, price: float) -> float:
    """A regression fits a few rows by chance, so lost rows raise the price as in Hurvich and Tsai's AICc."""
    parameters = parents + 2
    if rows < 2 * parents + 3:
        return price * parameters - REFUSED * parents
    return price * parameters * (1 - parameters / all_rows) / (1 - parameters / rows)


@kernel
def _measure(
    values: Array,
    weights: Array,
    holed: Array,
    covariances: Array,
    log_scales: Array,
    price: float,
    all_rows: float,
    child: int,
    parents: Array,
    candidates: Array,
    whole: Array,
) -> Array:
    size, gaps = len(parents), holed[child] or len(whole) > 0
    found, local = np.zeros((5, len(candidates))), np.zeros((size + 2, size + 2))
    scope = np.full(size + 2, child)  # The parents, the candidate and the child.
    for axis in range(size):
        scope[axis], gaps = parents[axis], gaps or holed[parents[axis]]
    kept, columns, shares, gathered = np.empty(0, np.int64), np.empty((0, 0)), np.empty(0), False
    shared = 0  # The rows of the factor that hold for the next candidate too.
    for at in range(len(candidates)):
        other, rows = candidates[at], all_rows
        scope[size] = child
        if gaps or holed[other]:
            if not gathered:
                kept, columns = _whole_rows(values, weights, scope, whole)
                shares, gathered = np.empty(len(kept)), True
            for row in range(len(kept)):
                value, weight = values[other, kept[row]], weights[kept[row]]
                columns[size, row] = 0.0 if math.isnan(value) else value
                shares[row] = 0.0 if math.isnan(value) else weight
            rows = _covariances(columns, shares, local)
            done, shared = 0, 0
        else:
            scope[size], done, shared = other, shared, size
            for a in range(done, size + 2):
                for b in range(a + 1):
                    local[a, b] = covariances[scope[b], scope[a]]
        for a in range(done, size + 2):
            _factorise(local, a)
        before = max(local[-1, -1] ** 2 + local[-1, size] ** 2, LEAST_VARIANCE)
        after = before if other == child else max(local[-1, -1] ** 2, LEAST_VARIANCE)
        gain = rows / 2 * math.log(before / after)
        likelihood = -rows * (math.log(2 * math.pi * math.e * after) / 2 + log_scales[child])
        penalty = _penalty(size + (other != child), rows, all_rows, price)
        found[0, at], found[1, at] = gain - penalty + _penalty(size, rows, all_rows, price), likelihood - penalty
        found[2, at], found[3, at], found[4, at] = gain, likelihood, rows
    return found
