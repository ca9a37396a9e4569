"""Choosing a method of MAP inference, and running it."""

from __future__ import annotations

import math
import time
from contextlib import suppress

import numpy as np

from suite.core.arguments import positive
from suite.core.errors import NotApplicable, SuiteError
from suite.core.names import option
from suite.core.random import Seed, generator
from suite.graphs.inference.exact import elimination, ordering
from suite.graphs.inference.exact.plan import Plan
from suite.graphs.inference.map import branching, cuts, integer, local
from suite.graphs.inference.map.candidate import Candidate
from suite.graphs.model.evidence import Observed
from suite.graphs.model.logs import LogModel
from suite.graphs.model.network import Scope

METHODS = (
    "auto", "elimination", "graph-cut", "ilp", "lp", "branch-and-bound", "local-search", "annealing", "gibbs"
)  # fmt: skip
ENTRIES_PER_SECOND = 2e7  # A cautious rate for elimination.
QUICK_ENTRIES = 10**6
MOST_ORDERED = 30_000  # Past this many factors, even ordering them is slow.
AUTO_PROGRAM_ENTRIES = 300_000


def mpe(observed: Observed, method: str, time_limit: float, rng: Seed) -> tuple[dict[int, int], Candidate]:
    """The states of the unobserved variables, and how good they are."""
    found = search(LogModel.of(observed), method, time_limit, rng, observed.impossible())
    return {at: state for at, state in enumerate(found.states.tolist()) if at not in observed.hard}, found


def marginal_map(observed: Observed, asked: Scope) -> tuple[dict[int, int], Candidate]:
    """The same for some variables, with the others summed out first."""
    tables, cards = observed.conditioned(asked), observed.network.cards
    scopes = [scope for scope, _ in tables]
    plan = Plan(cards, scopes, ordering.best_order(cards, scopes, late=set(asked)).affordable())
    best, chosen = elimination.eliminate(plan, elimination.as_logs(tables), maximise=set(asked))
    if best == -math.inf:
        raise observed.impossible()
    states = {at: int(chosen[at]) for at in asked}
    return states, Candidate(np.array(list(states.values())), float(best), float(best), "elimination")


def search(model: LogModel, method: str, time_limit: float, rng: Seed, impossible: SuiteError) -> Candidate:
    """The best assignment that the method finds in the time. Its score is never minus infinity."""
    method, random = option(method, METHODS, "MAP method"), generator(rng)
    deadline = time.monotonic() + (math.inf if time_limit == math.inf else positive(time_limit, "time_limit"))
    if not model.groups:
        return Candidate(np.zeros(len(model.cards), np.int64), model.constant, model.constant, method)
    if model.ceiling() == -math.inf:
        raise impossible
    found = _automatic(model, deadline, random) if method == "auto" else _run(model, method, deadline, random)
    if found.score == -math.inf:
        if found.bound == -math.inf:
            raise impossible
        advice = "Allow more time." if found.timed_out else "Use method='auto' or 'ilp'."
        raise SuiteError(
            f"The method {found.method!r} neither found an assignment that fits the evidence nor proved that there is "
            f"none. {advice}"
        )
    return found


def _run(model: LogModel, method: str, deadline: float, rng: np.random.Generator) -> Candidate:
    if method == "elimination":
        return _eliminate(model, _order(model).affordable(), deadline, rng)
    if method == "graph-cut":
        return cuts.solve(model, deadline)
    if method in ("local-search", "annealing", "gibbs"):
        return local.solve(model, method, deadline, rng)
    if method == "branch-and-bound":
        return branching.solve(model, local.solve(model, "local-search", _share(deadline, 0.1), rng), deadline)
    found = integer.solve(model, method == "ilp", deadline)
    if found.optimal or found.bound == -math.inf:
        return found
    return found.improved(local.solve(model, "local-search", deadline, rng, found.states))


def _automatic(model: LogModel, deadline: float, rng: np.random.Generator) -> Candidate:
    order = _order(model) if model.factor_count <= MOST_ORDERED else None
    cost = order.cost if order and not order.excess else math.inf
    if cost > QUICK_ENTRIES:
        with suppress(NotApplicable):
            return cuts.solve(model, deadline)
    if order and cost <= max(QUICK_ENTRIES, min(ENTRIES_PER_SECOND * (deadline - time.monotonic()), 1e12)):
        return _eliminate(model, order.variables, deadline, rng)
    if model.entries > AUTO_PROGRAM_ENTRIES:
        return local.solve(model, "annealing", deadline, rng)
    annealed = local.solve(model, "annealing", _share(deadline, 0.2), rng)
    if annealed.bound == -math.inf:
        return annealed
    found = integer.solve(model, True, deadline)
    return found if found.optimal or found.score >= annealed.score else annealed.improved(found)


def _order(model: LogModel) -> ordering.Order:
    return ordering.best_order(model.cards.tolist(), [scope for scope, _ in model.pairs])


def _eliminate(model: LogModel, order: list[int], deadline: float, rng: np.random.Generator) -> Candidate:
    plan = Plan(model.cards.tolist(), [scope for scope, _ in model.pairs], order)
    try:
        best, chosen = elimination.eliminate(plan, model.pairs, maximise=set(order), deadline=deadline)
    except TimeoutError:
        return local.solve(model, "local-search", deadline, rng)
    states = np.zeros(len(model.cards), np.int64)
    states[list(chosen)] = list(chosen.values())
    return Candidate(states, float(best) + model.constant, float(best) + model.constant, "elimination")


def _share(deadline: float, part: float) -> float:
    return time.monotonic() + part * (deadline - time.monotonic())
