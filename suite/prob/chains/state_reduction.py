"""Gaussian elimination with no subtraction: the state reduction of Grassmann, Taksar and Heyman.

A pivot is the sum of what leaves a state, never 1 - P[i, i], so a coupling of 1e-30 keeps all its digits. While the
matrix is sparse, each round removes a set of states with no edge among them. The rest is removed densely.
"""

from __future__ import annotations

import math
from typing import cast

import numpy as np
from scipy import linalg, sparse

from suite.core.arrays import Array
from suite.core.compiled import kernel
from suite.core.errors import NotApplicable, TooLarge
from suite.core.progress import progress
from suite.prob.chains.structure import Sparse

SMALL, MOST_DENSE = 200, 5000
DENSE_SHARE = 0.05
CHEAP_SHARE = 0.25  # Looking only among the cheapest states keeps the matrix sparse for longer.
PANEL = 96
MOST_ENTRIES = 3 * 10**7
MOST_WORK = 2 * 10**9
FAINT = 1e-150
UNDERFLOW = "Some states are left so rarely (less than once in 1e300 steps) that a float can't hold the answer."


def without_diagonal(matrix: Sparse) -> Sparse:
    """The moves between different states."""
    moves = sparse.csr_array(matrix - sparse.diags_array(matrix.diagonal()))
    moves.eliminate_zeros()
    return moves


class StateReduction:
    """A chain with its states eliminated. ``carried`` holds each state's chance of leaving it, then its rewards."""

    def __init__(self, moves: Sparse, carried: Array) -> None:
        self._rounds: list[tuple[Array, Sparse, Array]] = []
        closed, size, work = not carried[:, 0].any(), moves.shape[0], 0
        ties = np.random.default_rng(0)
        with progress("Eliminating states", size) as advance:
            while (n := moves.shape[0]) > SMALL and (n > MOST_DENSE or moves.nnz < DENSE_SHARE * n * n):
                outflow: Array = moves.sum(axis=1) + carried[:, 0]
                cost = np.diff(moves.indptr) * np.bincount(moves.indices, minlength=n).astype(float)
                gone = _independent(moves, np.where(outflow > FAINT, cost + ties.random(n), np.inf))
                work += moves.nnz
                if not gone.any() or moves.nnz + cost[gone].sum() > MOST_ENTRIES or work > MOST_WORK:
                    break
                rest, share = moves[~gone], sparse.diags_array(1 / outflow[gone])
                into, onward, passed = rest[:, gone], share @ moves[gone][:, ~gone], share @ carried[gone]
                self._rounds.append((gone, cast(Sparse, (into @ share).T if closed else onward), passed))
                moves, carried = without_diagonal(rest[:, ~gone] + into @ onward), carried[~gone] + into @ passed
                advance(gone.sum())
            if n > MOST_DENSE:
                raise TooLarge(
                    f"These {size:,} states mix too slowly to iterate, and are too densely linked to eliminate: "
                    f"{n:,} remain, and the limit is {MOST_DENSE:,}. Merge states, or simulate the chain."
                )
            self._table = np.hstack([moves.toarray(), carried])
            self._order, self._outflow = np.arange(n), self._table[:, : n + 1].sum(axis=1)
            done = 0
            while done < n - closed:
                advance(count := self._eliminate_panel(done, n - closed))
                done += count

    def _eliminate_panel(self, start: int, last: int) -> int:
        """Remove some states from the dense table, with one matrix product for all the other rows."""
        table, n = self._table, len(self._order)
        end = min(start + PANEL, n)
        if (stop := _eliminate(table, self._outflow, self._order, start, end, min(end, last))) == start:
            raise NotApplicable(UNDERFLOW)
        if end < n:
            # The negated entries are subtracted, so this too only adds.
            within, into = -table[start:stop, start:stop], table[end:, start:stop]
            into[:] = linalg.solve_triangular(within, into.T, trans="T", unit_diagonal=True, check_finite=False).T
            table[end:, stop:] += into @ table[start:stop, stop:]
            table[range(end, n), range(end, n)] = 0
            self._outflow[end:] = table[end:, stop : n + 1].sum(axis=1)
        return stop - start

    def stationary(self) -> Array:
        """For an irreducible chain that nothing leaves."""
        n = len(self._order)
        ordered = np.ones(n)
        for at in range(n - 2, -1, -1):
            ordered[at] = ordered[at + 1 :] @ self._table[at + 1 :, at] / self._outflow[at]
            ordered[at:] /= max(ordered[at], 1)
        mass = ordered[np.argsort(self._order)]
        for gone, inflow, _ in reversed(self._rounds):
            mass = _merged(gone, np.asarray(inflow @ mass), mass)
            mass /= mass.max()
        return np.asarray(mass / mass.sum())

    def totals(self) -> Array:
        """The expected sum of each reward until the chain leaves."""
        n = len(self._order)
        ordered = self._table[:, n + 1 :].copy()
        for at in range(n - 1, -1, -1):
            ordered[at] += self._table[at, at + 1 : n] @ ordered[at + 1 :]
        totals = ordered[np.argsort(self._order)]
        for gone, onward, passed in reversed(self._rounds):
            totals = _merged(gone, passed[:, 1:] + onward @ totals, totals)
        return totals


def _merged(gone: Array, removed: Array, kept: Array) -> Array:
    whole = np.empty((len(gone), *kept.shape[1:]))
    whole[gone], whole[~gone] = removed, kept
    return whole


def _independent(moves: Sparse, cost: Array) -> Array:
    """Cheap states, no two of which are neighbours."""
    links = sparse.csr_array(moves + moves.T)
    order = np.argsort(cost)[: math.ceil(len(cost) * CHEAP_SHARE)]
    return _pick(links.indptr.astype(np.int64), links.indices.astype(np.int64), order[cost[order] < np.inf])


@kernel
def _pick(starts: Array, neighbours: Array, order: Array) -> Array:
    picked, blocked = np.zeros(len(starts) - 1, np.bool_), np.zeros(len(starts) - 1, np.bool_)
    for state in order:
        if not blocked[state]:
            picked[state] = True
            for at in range(starts[state], starts[state + 1]):
                blocked[neighbours[at]] = True
    return picked


@kernel
def _swap(table: Array, outflow: Array, order: Array, one: int, other: int) -> None:
    order[one], order[other] = order[other], order[one]
    outflow[one], outflow[other] = outflow[other], outflow[one]
    for column in range(table.shape[1]):
        table[one, column], table[other, column] = table[other, column], table[one, column]
    for row in range(len(table)):
        table[row, one], table[row, other] = table[row, other], table[row, one]


@kernel
def _eliminate(table: Array, outflow: Array, order: Array, start: int, end: int, stop: int) -> int:
    """Eliminate among the rows from ``start`` to ``end``, up to ``stop``, and return how far that got."""
    # The states that are left soonest go first, so that no ratio overflows on the way back.
    for at in range(start, end):
        _swap(table, outflow, order, at, at + int(np.argmax(outflow[at:])))
    for at in range(start, stop):
        _swap(table, outflow, order, at, at + int(np.argmax(outflow[at:end])))
        if outflow[at] < (1e-300 if at == start else FAINT):
            return at
        pivot = table[at, at + 1 :]
        for column in range(len(pivot)):
            pivot[column] /= outflow[at]
        for row in range(at + 1, end):
            share, line = table[row, at], table[row, at + 1 :]
            for column in range(len(line)):
                line[column] += share * pivot[column]
            table[row, row] = 0.0
            outflow[row] = line[: len(table) - at].sum()
    return stop
