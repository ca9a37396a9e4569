"""The compiled search over a model's zeros.

It keeps every factor arc consistent, and branches on whether a variable has a state or hasn't. It turns first to the
variables that have been in the most conflicts for the states that they have left. Restarts come ever more seldom, so
the search is complete, and they return to the states last held, so the parts that were solved stay solved.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from suite.core.arrays import Array
from suite.core.compiled import inlined, kernel
from suite.graphs.model.logs import Flat, LogModel, strides_of

UNDECIDED, FOUND, IMPOSSIBLE = range(3)
DEPTH, REMOVED, HEAD, QUEUED, NEXT, TROUBLED, FAILED, CONFLICTS, PATIENCE = range(9)


class Constraints(NamedTuple):
    """Factor f has the ``members`` and ``strides`` from ``first[f]`` up to ``first[f + 1]``, and is ``hard`` if it has
    a zero. Each state of each variable has a slot: those of variable v start at ``slots[v]``.
    """

    first: Array
    members: Array
    strides: Array
    hard: Array
    slots: Array
    owners: Array


class Search(NamedTuple):
    """All that a search needs to go on from where it paused."""

    live: Array  # By slot: whether the state is still allowed.
    left: Array  # By variable: how many are.
    held: Array  # By variable: the slot that it last had, or -1.
    conflicts: Array  # By variable.
    troubled: Array  # The variables with any conflict.
    removed: Array  # Slots, in the order in which they were ruled out.
    choices: Array  # By depth: the slot chosen, with the counters REMOVED and NEXT at that time.
    queue: Array  # A ring of the factors to look at again.
    queued: Array  # By factor.
    counters: Array


def prepared(model: LogModel) -> tuple[Constraints, Search]:
    cards, n, groups = model.flat.cards, len(model.cards), model.groups
    slots = np.concatenate([[0], np.cumsum(cards)])
    arities = np.concatenate([np.full(len(scopes), scopes.shape[1]) for scopes, _ in groups])
    strides = [np.tile([*strides_of(x.shape[1:], range(x.ndim - 1)).values()], len(scopes)) for scopes, x in groups]
    hard = np.concatenate(
        [np.broadcast_to(logs.reshape(len(logs), -1).min(axis=1) == -np.inf, len(scopes)) for scopes, logs in groups]
    )
    constraints = Constraints(
        np.concatenate([[0], np.cumsum(arities)]),
        np.concatenate([scopes.ravel() for scopes, _ in groups], dtype=np.int64),
        np.concatenate(strides),
        hard,
        slots,
        np.repeat(np.arange(n), cards),
    )
    counters = np.zeros(9, np.int64)
    counters[[QUEUED, FAILED, PATIENCE]] = hard.sum(), -1, 30
    return constraints, Search(
        np.ones(slots[-1], bool),
        cards.copy(),
        np.full(n, -1),
        np.zeros(n),
        np.empty(n, np.int64),
        np.empty(slots[-1], np.int64),
        np.empty((n, 3), np.int64),
        np.flatnonzero(hard),
        hard.copy(),
        counters,
    )


@inlined
def _scan(
    flat: Flat, constraints: Constraints, live: Array, factor: int, tops: Array, places: Array, whole: bool
) -> int:
    """Set ``tops``, for each slot of the factor's variables, to its best entry among the live states.

    Unless the ``whole`` table is wanted, stop once each live slot has some entry. Returns the steps taken.
    """
    members, strides, slots = constraints.members, constraints.strides, constraints.slots
    first, end = constraints.first[factor], constraints.first[factor + 1]
    entry, lacking, steps = flat.starts[factor], 0, 0
    for member in range(first, end):
        variable = members[member]
        for slot in range(slots[variable + 1] - 1, slots[variable] - 1, -1):
            tops[slot] = -np.inf
            steps += 1
            if live[slot]:
                lacking += 1
                places[member - first] = slot
        entry += (places[member - first] - slots[variable]) * strides[member]
    member = end - 1
    while member >= first and (whole or lacking > 0):
        value = flat.logs[entry]
        if value > -np.inf:
            for k in range(end - first):
                lacking -= tops[places[k]] == -np.inf
                tops[places[k]] = max(tops[places[k]], value)
        member = end - 1
        while member >= first:  # On to the next live entry, as an odometer turns.
            variable, before = members[member], places[member - first]
            slot = before
            while True:
                slot = slot + 1 if slot + 1 < slots[variable + 1] else slots[variable]
                steps += 1
                if live[slot]:
                    break
            places[member - first] = slot
            entry += (slot - before) * strides[member]
            if slot > before:
                break
            member -= 1
    return steps


@inlined
def _remove(flat: Flat, constraints: Constraints, search: Search, slot: int) -> None:
    """Rule a state out, and queue the factors that may have relied on it."""
    variable, counters = constraints.owners[slot], search.counters
    search.live[slot] = False
    search.left[variable] -= 1
    search.removed[counters[REMOVED]] = slot
    counters[REMOVED] += 1
    for link in range(flat.first[variable], flat.first[variable + 1]):
        factor = flat.factors[link]
        if constraints.hard[factor] and not search.queued[factor]:
            search.queued[factor] = True
            search.queue[(counters[HEAD] + counters[QUEUED]) % len(search.queue)] = factor
            counters[QUEUED] += 1


@kernel
def _back_up(flat: Flat, constraints: Constraints, search: Search, factor: int) -> None:
    """After a conflict in this factor, take back the last choice and rule it out, or else restart."""
    counters, slots = search.counters, constraints.slots
    for member in range(constraints.first[factor], constraints.first[factor + 1]):
        variable = constraints.members[member]
        if search.conflicts[variable] == 0:
            search.troubled[counters[TROUBLED]] = variable
            counters[TROUBLED] += 1
        search.conflicts[variable] += 1
    for k in range(counters[QUEUED]):
        search.queued[search.queue[(counters[HEAD] + k) % len(search.queue)]] = False
    counters[QUEUED] = 0
    counters[CONFLICTS] += 1
    restart = counters[CONFLICTS] > counters[PATIENCE]
    depth = 0 if restart else counters[DEPTH] - 1
    for k in range(counters[REMOVED] - 1, search.choices[depth, 1] - 1, -1):
        variable = constraints.owners[search.removed[k]]
        if search.left[variable] == 1:
            for slot in range(slots[variable], slots[variable + 1]):
                if search.live[slot]:
                    search.held[variable] = slot
        search.live[search.removed[k]] = True
        search.left[variable] += 1
    counters[DEPTH], counters[REMOVED], counters[NEXT] = depth, search.choices[depth, 1], search.choices[depth, 2]
    if restart:
        counters[CONFLICTS], counters[FAILED] = 0, -1
        counters[PATIENCE] += counters[PATIENCE] // 20
        for k in range(counters[TROUBLED]):
            search.conflicts[search.troubled[k]] = 0.01 + 0.8 * search.conflicts[search.troubled[k]]
    else:
        if counters[FAILED] < 0:
            counters[FAILED] = constraints.owners[search.choices[depth, 0]]
        _remove(flat, constraints, search, search.choices[depth, 0])


@inlined
def _next_variable(search: Search) -> int:
    """The one whose choice just failed, or else the most troubled, or else the first open one. -1 if none is open."""
    counters, left = search.counters, search.left
    if counters[FAILED] >= 0 and left[counters[FAILED]] > 1:
        return int(counters[FAILED])
    counters[FAILED] = -1
    chosen, most = -1, 0.0
    for k in range(counters[TROUBLED]):
        variable = search.troubled[k]
        if left[variable] > 1 and search.conflicts[variable] > most * left[variable]:
            chosen, most = variable, search.conflicts[variable] / left[variable]
    while counters[NEXT] < len(left) and left[counters[NEXT]] == 1:
        counters[NEXT] += 1
    return chosen if chosen >= 0 or counters[NEXT] == len(left) else int(counters[NEXT])


@kernel
def run(
    flat: Flat, constraints: Constraints, search: Search, greedy: bool, rng: np.random.Generator, steps: int
) -> int:
    """Go on for about so many steps. If ``greedy``, try the best-scoring state first, and otherwise a random one."""
    counters, slots, live = search.counters, constraints.slots, search.live
    tops, scores, places = np.empty(len(live)), np.empty(len(live)), np.empty(len(search.left), np.int64)
    while steps > 0:
        if counters[QUEUED]:
            factor = search.queue[counters[HEAD]]
            counters[HEAD] = (counters[HEAD] + 1) % len(search.queue)
            counters[QUEUED] -= 1
            steps -= 10 + _scan(flat, constraints, live, factor, tops, places, False)
            variable = constraints.members[constraints.first[factor]]
            dead = tops[slots[variable] : slots[variable + 1]].max() == -np.inf
            if dead and counters[DEPTH] == 0:
                return IMPOSSIBLE
            for member in range(constraints.first[factor], constraints.first[factor + 1]):
                variable = constraints.members[member]
                for slot in range(slots[variable], slots[variable + 1]):
                    if not dead and live[slot] and tops[slot] == -np.inf:
                        _remove(flat, constraints, search, slot)
            search.queued[factor] = False
            if dead:
                _back_up(flat, constraints, search, factor)
            continue
        variable = _next_variable(search)
        if variable < 0:
            return FOUND
        steps -= 10 + counters[TROUBLED] // 4
        low, high, chosen = slots[variable], slots[variable + 1], search.held[variable]
        if chosen < 0 or not live[chosen]:
            for slot in range(low, high):
                scores[slot] = 1e-6 * rng.random() if live[slot] else -np.inf
            for link in range(flat.first[variable], flat.first[variable + 1] if greedy else 0):
                steps -= _scan(flat, constraints, live, flat.factors[link], tops, places, True)
                for slot in range(low, high):
                    scores[slot] += tops[slot]
            chosen = low + scores[low:high].argmax()
        depth = counters[DEPTH]
        search.choices[depth, 0], search.choices[depth, 1] = chosen, counters[REMOVED]
        search.choices[depth, 2], counters[DEPTH] = counters[NEXT], depth + 1
        for slot in range(low, high):
            if live[slot] and slot != chosen:
                _remove(flat, constraints, search, slot)
    return UNDECIDED
