"""BiCGSTAB for a policy's equations, preconditioned by an LU factorisation that drops all fill.

SciPy has no such factorisation, and its complete one costs as much as tens to thousands of these iterations.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from suite.core.arrays import Array
from suite.core.compiled import kernel
from suite.mdp.backups import Bellman, Sparse

WIDE = 200  # Entries in a row, above which work that grows with their square is avoided.


class System(NamedTuple):
    """I - discount P, as a ``diagonal`` less the ``moves``. A row's columns ascend, and pass its own at ``middle``.

    ``factors`` and the reciprocal ``pivots`` are its incomplete factorisation.
    """

    first: Array
    middle: Array
    columns: Array
    moves: Array
    diagonal: Array
    factors: Array
    pivots: Array

    @property
    def matrix(self) -> Sparse:
        entries = self.moves, self.columns.astype(np.int32), self.first.astype(np.int32)
        return sparse.csr_array(sparse.diags_array(self.diagonal) - sparse.csr_array(entries, (len(self.middle),) * 2))


def system_of(bellman: Bellman, chosen: Array, order: Array) -> tuple[System, float]:
    """The chosen pairs' equations with the states in this order, and how much its factorisation dropped."""
    size, most = bellman.size, _count(bellman, chosen)
    places = (np.empty(length, np.uint32) for length in (size + 1, size, most))
    system = System(*places, *(np.empty(length) for length in (most, size, most, size)))
    used = _fill(bellman, chosen, order, system)
    system = system._replace(columns=system.columns[:used], moves=system.moves[:used], factors=system.factors[:used])
    return system, _factorise(system)


@kernel
def _count(bellman: Bellman, chosen: Array) -> int:
    total = 0
    for pair in chosen:
        if pair >= 0:
            total += int(bellman.first_outcome[pair + 1] - bellman.first_outcome[pair])
    return total


@kernel
def _fill(bellman: Bellman, chosen: Array, order: Array, system: System) -> int:
    first, middle, columns, moves, diagonal = system[:5]
    rank, end, one = np.empty(len(order), np.uint32), np.uint64(0), np.uint64(1)
    ascending = np.empty(0, np.uint64)
    for row in range(len(order)):
        rank[order[row]] = row
    for row in range(len(order)):
        pair, start, below, stay = chosen[order[row]], end, end, 0.0
        first[row] = start
        if pair >= 0:
            source, last = np.uint64(bellman.first_outcome[pair]), np.uint64(bellman.first_outcome[pair + 1])
            wide = last - source > WIDE
            if wide:  # Then each entry below finds its place at once.
                ascending = np.argsort(rank[bellman.targets[source:last]]).astype(np.uint64)
            for taken in range(last - source):
                outcome = source + (ascending[taken] if wide else taken)
                column, move, at = rank[bellman.targets[outcome]], bellman.discount * float(bellman.going[outcome]), end
                if column == row or not move:
                    stay += move
                    continue
                while at > start and columns[at - one] > column:
                    at -= one
                if at > start and columns[at - one] == column:
                    moves[at - one] += move
                    continue
                hole = end
                while hole > at:
                    columns[hole], moves[hole] = columns[hole - one], moves[hole - one]
                    hole -= one
                columns[at], moves[at] = column, move
                end, below = end + one, below + np.uint64(column < row)
        middle[row], diagonal[row] = below, 1 - stay
    first[len(order)] = end
    return int(end)


@kernel
def _factorise(system: System) -> float:
    first, middle, columns, moves, diagonal, factors, pivots = system
    place, dropped = np.full(len(middle), -1, np.int32), 0.0
    for row in range(len(middle)):
        for at in range(first[row], first[row + 1]):
            factors[at] = moves[at]
            if middle[row] > first[row]:
                place[columns[at]] = at
        pivot = diagonal[row]
        for at in range(first[row], middle[row]):
            above = columns[at]
            share = factors[at] = factors[at] * pivots[above]
            if first[above + 1] - middle[above] > WIDE:
                dropped += share
                continue
            for other in range(middle[above], first[above + 1]):
                column, fill = columns[other], share * factors[other]
                if column == row:
                    pivot -= fill
                elif place[column] >= first[row]:
                    factors[place[column]] += fill
                else:
                    dropped += fill
        pivots[row] = 1 / pivot
    return dropped


@kernel
def downstream_first(bellman: Bellman, chosen: Array) -> Array:
    """An order in which a state follows those that it leads to, except round a loop. Likely moves are tried first."""
    size = len(chosen)
    order, path, seen, done = np.empty(size, np.uint32), np.empty(size, np.uint32), np.zeros(size, np.bool_), 0
    tried = np.zeros(size, np.uint32)  # Outcomes at the front of each state's pair that lead nowhere new.
    for root in range(size):
        depth = 0 if seen[root] else 1
        path[0], seen[root] = root, True
        while depth:
            state, best, onward = path[depth - 1], 0.0, -1
            if chosen[state] >= 0:
                first, end = bellman.first_outcome[chosen[state]], bellman.first_outcome[chosen[state] + 1]
                for outcome in range(first + tried[state], end):
                    if bellman.going[outcome] > best and not seen[bellman.targets[outcome]]:
                        best, onward = bellman.going[outcome], bellman.targets[outcome]
                    if onward < 0:
                        tried[state] += 1
                    elif end - first > WIDE:
                        break
            if onward < 0:
                order[done], done, depth = state, done + 1, depth - 1
            else:
                path[depth], seen[onward], depth = onward, True, depth + 1
    return order


def _substitute(system: System, direction: Array, step: Array, effect: Array) -> None:
    """Solve the incomplete factors for a ``step``, and multiply that by the system for its ``effect``."""
    first, middle, columns, moves, diagonal, factors, pivots = system
    size, one = np.uint32(len(middle)), np.uint32(1)
    for row in range(size):
        total = direction[row]
        for at in range(first[row], middle[row]):
            total += factors[at] * step[columns[at]]
        step[row] = total
    for back in range(size):
        state = np.uint32(size - one - back)
        total = step[state]
        for at in range(middle[state], first[state + one]):
            total += factors[at] * step[columns[at]]
        step[state] = total * pivots[state]
    for row in range(size):
        total = diagonal[row] * step[row]
        for at in range(first[row], first[row + one]):
            total -= moves[at] * step[columns[at]]
        effect[row] = total


_preconditioned = kernel(_substitute, _nrt=False, fastmath={"contract"})


@kernel
def _products(one: Array, other: Array, third: Array) -> tuple[float, float]:
    """The first array's product with each of the others."""
    first, second = 0.0, 0.0
    for at in range(len(one)):
        first, second = first + one[at] * other[at], second + one[at] * third[at]
    return first, second


@kernel
def _move(found: Array, residual: Array, length: float, step: Array, effect: Array) -> float:
    total = 0.0
    for at in range(len(found)):
        found[at] += length * step[at]
        residual[at] -= length * effect[at]
        total += residual[at] ** 2
    return math.sqrt(total)


@kernel
def _iteration(system: System, found: Array, work: Array, rho: float, goal: float) -> tuple[float, float]:
    """Returns the residual's length, and its product with the shadow. That is 0 when the method must start again."""
    residual, shadow, direction, step, effect, second = work[0], work[1], work[2], work[3], work[4], work[5]
    _preconditioned(system, direction, step, effect)
    alpha = rho / _products(effect, shadow, shadow)[0]
    length = _move(found, residual, alpha, step, effect)
    if not length > goal:
        return length, 0.0
    _preconditioned(system, residual, step, second)
    along, square = _products(second, residual, second)
    # A longer step than the best one keeps the method accurate where the best is tiny (Sleijpen and van der Vorst).
    omega = math.copysign(max(abs(along), 0.7 * length * math.sqrt(square)), along) / square
    length, after = _move(found, residual, omega, step, second), _products(residual, shadow, shadow)[0]
    beta = after / rho * alpha / omega
    for at in range(len(found)):
        direction[at] = residual[at] + beta * (direction[at] - omega * effect[at])
    return length, after


def iterates(system: System, wanted: Array, found: Array, share: float) -> Iterator[float]:
    """Improve ``found`` from 0 towards the solution, and yield the residual's length as a share of the first."""
    work, rho = np.empty((6, len(wanted))), 0.0
    work[0], length = wanted, math.sqrt(_products(wanted, wanted, wanted)[0])
    while True:
        if not rho:
            work[1] = work[2] = work[0]
            rho = _products(work[0], work[0], work[0])[0]
        left, rho = _iteration(system, found, work, rho, share * length)
        yield left / length
