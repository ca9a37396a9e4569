"""Depth-first branch and bound, guided by mini-bucket bounds.

Elimination with buckets split to a bounded size gives messages that overestimate the best completion. Assigning a
variable adds its bucket's tables to the bound and takes away the messages that stood for them.
"""

import math
import time
from dataclasses import replace

import numpy as np

from suite.core.arrays import Array
from suite.core.compiled import kernel
from suite.core.progress import progress
from suite.graphs.inference.exact import minibuckets, ordering
from suite.graphs.inference.exact.plan import Plan
from suite.graphs.inference.map.candidate import Candidate
from suite.graphs.model.logs import LogModel, strides_of

BOUND_ENTRIES = 2 * 10**7  # For all the mini-buckets together.
SLICE_NODES = 200_000


def solve(model: LogModel, incumbent: Candidate, deadline: float) -> Candidate:
    cards, scopes = model.cards, [scope for scope, _ in model.pairs]
    order = minibuckets.completed(ordering.greedy(cards.tolist(), scopes, "min-fill"), scopes)
    found = replace(incumbent, method="branch-and-bound", timed_out=True)
    plan = Plan(cards.tolist(), scopes, order, BOUND_ENTRIES / len(order))
    if incumbent.bound == -math.inf or not (buckets := minibuckets.eliminate(plan, model.pairs, True, deadline)):
        return found
    root, added, removed = model.constant + buckets.bound, buckets.used, buckets.sent
    order.reverse()
    terms, members, first, logs, size = [], list[tuple[int, int]](), [0], [], 0
    for variable in order:
        for sign, tables in ((1, added[variable]), (-1, removed[variable])):
            for scope, table in tables:
                terms.append((sign, size, len(members), len(members) + len(scope)))
                members += strides_of(cards, scope).items()
                logs.append(table.ravel())
                size += table.size
        first.append(len(terms))
    arrays = (
        np.array(order),
        cards.astype(np.int64),
        np.array(first),
        np.array(terms),
        np.array(members),
        np.concatenate(logs),
    )
    states, best, record = np.zeros(len(cards), np.int64), incumbent.states.copy(), np.array([incumbent.score])
    waiting, depth = np.full((len(order), cards.max()), -np.inf), 0
    _expand(*arrays, states, 0, root, waiting)
    with progress("Searching") as advance:
        while depth >= 0 and time.monotonic() < deadline:
            depth = _descend(*arrays, states, depth, waiting, best, record)
            advance(SLICE_NODES)
    score = model.score(best)
    return (
        found.improved(Candidate(best, score, max(score, waiting[: depth + 1].max(initial=-math.inf)), ""))
        if depth >= 0
        else Candidate(best, score, score, found.method)
    )


@kernel
def _expand(
    order: Array, cards: Array, first: Array, terms: Array, members: Array, logs: Array,
    states: Array, depth: int, bound: float, waiting: Array,
) -> None:  # fmt: skip
    """Work out the bound for each state of the variable at this depth."""
    variable = order[depth]
    for state in range(cards[variable]):
        states[variable], total = state, bound
        for term in range(first[depth], first[depth + 1]):
            entry = terms[term, 1]
            for member in range(terms[term, 2], terms[term, 3]):
                entry += states[members[member, 0]] * members[member, 1]
            total += terms[term, 0] * logs[entry]
        waiting[depth, state] = total if bound > -np.inf else -np.inf


@kernel
def _descend(
    order: Array, cards: Array, first: Array, terms: Array, members: Array, logs: Array,
    states: Array, depth: int, waiting: Array, best: Array, record: Array,
) -> int:  # fmt: skip
    """Go on for a slice of nodes, and return the depth reached, or -1 when no branch is left."""
    for _ in range(SLICE_NODES):
        state = waiting[depth].argmax()
        bound = waiting[depth, state]
        if bound <= record[0] + 1e-9:
            depth -= 1
            if depth < 0:
                break
            continue
        states[order[depth]], waiting[depth, state] = state, -np.inf
        if depth == len(order) - 1:
            record[0] = bound
            for variable in range(len(states)):
                best[variable] = states[variable]
        else:
            depth += 1
            _expand(order, cards, first, terms, members, logs, states, depth, bound, waiting)
    return depth
