"""A query's answer under many subsets of its findings, within a fixed amount of work."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from suite.core.arrays import Array
from suite.core.errors import TooLarge
from suite.core.progress import tracked
from suite.graphs.inference.exact import elimination, ordering, queries
from suite.graphs.inference.exact.cases import Cases
from suite.graphs.inference.exact.plan import Plan
from suite.graphs.inference.exact.shapley import MOST_EXACT, MOST_ORDERS, Shares, shares
from suite.graphs.model.evidence import Observed
from suite.graphs.model.network import Scope, Table
from suite.prob.factor import MAX_VARIABLES

# Work is counted in table entries, not seconds, so that the same question always gets the same answer.
USUAL_WORK, MOST_WORK = 10**9, 10**10  # The second is spent only to reach a few orders.
FEW_ORDERS = 16
MOST_UNCOMPILED = 2 * 10**7  # NumPy does this much in the time that numba takes to load.
SLICE_ENTRIES = 2**22
PLANNING_WORK = 200_000  # For each table, where every subset needs a plan of its own.


def weigh_findings(observed: Observed, keep: Scope, state: int) -> Shares:
    """Each finding's part in the probability of one ``state`` of ``keep``, which is a position in their flat joint."""
    network, count = observed.network, len(observed.variables)
    if not count:
        return shares(np.asarray, 0, 0)
    uncut = Observed(network, {}, {at: observed.likelihood(at) for at in observed.variables})
    scopes = [scope for scope, _ in uncut.conditioned(keep)]
    order = ordering.best_order(network.cards, scopes, keep)
    work = order.cost + math.prod(network.cards[at] for at in keep) + sum(map(len, uncut.soft.values()))
    subsets, planning = 2**count if count <= MOST_EXACT else count * (MOST_ORDERS + 2), PLANNING_WORK * len(scopes)
    if not order.excess and work * subsets <= MOST_UNCOMPILED:
        return shares(partial(_in_numpy, uncut, keep, state, order.variables, work), count, subsets)
    if not order.excess and work <= max(planning, USUAL_WORK // subsets):
        try:
            cases = Cases(network, uncut.variables, keep=keep)
            return shares(partial(_compiled, uncut, cases, state), count, _affordable(count, work))
        except TooLarge:
            pass
    # The findings cut loops that are costly without them, so some subsets may be in reach and others not.
    affordable = min(subsets, _affordable(count, planning))
    return shares(partial(_in_turn, observed, keep, state, USUAL_WORK // max(affordable, 1)), count, affordable)


def _affordable(count: int, work: int) -> int:
    """How many subsets to answer, at this much work for each."""
    return max(USUAL_WORK // work, min(count * (FEW_ORDERS + 2), MOST_WORK // work))


def _likelihoods(uncut: Observed, flags: Array) -> list[Array]:
    """For each finding, its likelihood in the subsets that have it, and ones in the others."""
    return [np.where(given, x[:, None], 1.0) for x, given in zip(uncut.soft.values(), flags.T, strict=True)]


def _slices(flags: Array, rows: int) -> list[Array]:
    return [flags[start : start + rows] for start in range(0, len(flags), rows)]


def _in_numpy(uncut: Observed, keep: Scope, state: int, order: Sequence[int], work: int, flags: Array) -> Array:
    """The subset is one more variable to keep."""
    network, subset = uncut.network, len(uncut.network.cards)
    if len(keep) >= MAX_VARIABLES:
        return _in_turn(uncut, keep, state, work, flags)
    shared = [network.scoped[at] for at in network.relevant([*keep, *uncut.variables])]
    shared += [Table((at,), np.ones(network.cards[at])) for at in network.alone]
    found = []
    for part in _slices(flags, 1 + SLICE_ENTRIES // work):
        tables = shared + [Table((at, subset), x) for at, x in zip(uncut.soft, _likelihoods(uncut, part), strict=True)]
        plan = Plan((*network.cards, len(part)), [table.scope for table in tables], order)
        logs = elimination.eliminate(plan, elimination.as_logs(tables), (*keep, subset))[0].reshape(-1, len(part))
        weights = np.exp(logs - logs.max(axis=0))
        found.append(weights[state] / weights.sum(axis=0))
    return np.concatenate(found)


def _compiled(uncut: Observed, cases: Cases, state: int, flags: Array) -> Array:
    parts = tracked(_slices(flags, cases.program.slice_rows), "Weighing the findings")
    return np.concatenate([cases.run(_likelihoods(uncut, x), len(x))[1][0].reshape(-1, len(x))[state] for x in parts])


def _in_turn(observed: Observed, keep: Scope, state: int, most_work: int, flags: Array) -> Array:
    network, found = observed.network, np.full(len(flags), np.nan)
    for row in tracked(range(len(flags)), "Weighing the findings"):
        given = set(np.compress(flags[row], observed.variables).tolist())
        hard = {at: x for at, x in observed.hard.items() if at in given}
        some = Observed(network, hard, {at: x for at, x in observed.soft.items() if at in given})
        order = ordering.greedy(network.cards, [scope for scope, _ in some.conditioned(keep)], "min-fill", keep)
        if not order.excess and order.cost <= most_work:
            found[row] = queries.query(some, keep, network.names(order.variables)).values.flat[state]
    return found
