"""Finding an assignment that no zero rules out, or proving that there is none. Searches and chains start from it."""

from __future__ import annotations

import math
import time

import numpy as np

from suite.core.arrays import Array
from suite.core.progress import progress
from suite.graphs.inference.exact import elimination, ordering
from suite.graphs.inference.exact.plan import Plan
from suite.graphs.inference.sweeps import backtracking
from suite.graphs.model.logs import LogModel
from suite.graphs.model.network import Table

SLICE_STEPS = 5 * 10**6  # A few hundredths of a second, so that time limits and Ctrl-C are prompt.
FIRST_SLICES = 20  # These are run however short the time is, since without a start there is no answer at all.
MOST_ELIMINATED_FACTORS, MOST_ELIMINATED_ENTRIES = 30_000, 10**8


def possible_start(
    model: LogModel, rng: np.random.Generator, deadline: float, wanted: Array | None = None
) -> Array | None:
    """A possible assignment, or None if it is proven that there is none. Past the deadline, raises TimeoutError.

    It is ``wanted`` if that is possible, and otherwise one that scores well. With nothing wanted, it is a random one.
    """
    start = rng.integers(model.cards) if wanted is None else wanted
    if model.score(start) > -math.inf:
        return start
    constraints, search = backtracking.prepared(model)
    first = FIRST_SLICES + 20 * model.entries // SLICE_STEPS
    with progress("Finding a possible case") as advance:
        while not (outcome := backtracking.run(model.flat, constraints, search, wanted is not None, rng, SLICE_STEPS)):
            advance(1)
            if (first := first - 1) == 0 and (planned := _planned(model)):
                return _eliminated(model, *planned, rng, deadline)
            if first <= 0 and time.monotonic() > deadline:
                raise TimeoutError
    return np.flatnonzero(search.live) - constraints.slots[:-1] if outcome == backtracking.FOUND else None


def _planned(model: LogModel) -> tuple[Plan, list[Table]] | None:
    """The elimination of the zeros alone, if it is cheap. It settles what backtracking is worst at, such as parity."""
    if model.factor_count > MOST_ELIMINATED_FACTORS:
        return None
    tables = [Table(scope, np.where(x > -np.inf, 0.0, x)) for scope, x in model.pairs if x.min() == -np.inf]
    cards, scopes = model.cards.tolist(), [table.scope for table in tables]
    order = ordering.best_order(cards, scopes)
    if order.excess or order.cost > MOST_ELIMINATED_ENTRIES:
        return None
    return Plan(cards, [*scopes, *((at,) for at in order.variables)], order.variables), tables


def _eliminated(
    model: LogModel, plan: Plan, tables: list[Table], rng: np.random.Generator, deadline: float
) -> Array | None:
    """The best possible assignment under random scores for each state."""
    order, start = [bucket.variable for bucket in plan.buckets], rng.integers(model.cards)
    noise = [Table((at,), rng.random(model.cards[at])) for at in order]
    best, chosen = elimination.eliminate(plan, [*tables, *noise], maximise=set(order), deadline=deadline)
    start[list(chosen)] = list(chosen.values())
    return start if best > -math.inf else None
