"""Single exact questions to a network."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import scipy

from suite.core.arrays import Array
from suite.core.errors import SuiteError, listing
from suite.core.names import Label, option
from suite.graphs.inference.exact import elimination, engines, ordering
from suite.graphs.inference.exact.plan import Plan
from suite.graphs.model.building import bayesian
from suite.graphs.model.evidence import Observed
from suite.graphs.model.network import Model, Scope, Table, normalised
from suite.prob import Distribution
from suite.prob.factor import refuse_large

Order: TypeAlias = str | Sequence[Label]
LEAST_WEIGHT = math.exp(-engines.WIDEST_LOG)
MOST_RANKED = 2000  # Variables. Ordering the whole of a larger network would hold up its first small question.
SEARCH_ENTRIES = 3000  # For each table, a search for an order takes about as long as this many entries do.


def weigh(observed: Observed, keep: Scope, order: Order = "auto", engine: str = "compiled") -> tuple[float, Array]:
    """The log of the total weight that fits the evidence, and the posterior over ``keep``: zeros, if there is none."""
    network, engine, ordered = (
        observed.network,
        engines.checked(engine),
        not (isinstance(order, str) and order == "auto"),
    )
    refuse_large([network.cards[at] for at in keep], "The joint query", "Ask for fewer variables, or for marginals.")
    conditioned = observed.conditioned([at for at in keep if at not in observed.hard])
    conditioned += [Table((at,), observed.likelihood(at)) for at in keep if at in observed.hard]
    tables = [table for table in conditioned if table.scope]
    scale = sum([math.log(values) if values else -math.inf for scope, values in conditioned if not scope])
    if engine != "compiled" and not (obstacle := engines.obstacle(observed, tables, keep, ordered)):
        from suite.graphs import _pgmpy

        weights = _pgmpy.eliminate(tables, keep)
    elif engine == "pgmpy" and obstacle:
        raise obstacle
    else:
        plan = planned(network, tables, keep, order) if ordered else _quickly_planned(observed, tables, keep)
        weights, shift = _compiled(observed, plan, tables, keep)
        scale += shift
    if not (total := float(weights.sum())) or scale == -math.inf:
        return -math.inf, np.zeros(weights.shape)
    return scale + math.log(total), weights / total


def _compiled(observed: Observed, plan: Plan, tables: Sequence[Table], keep: Scope) -> tuple[Array, float]:
    """The weights, and the log of their unit. CPDs make no product above 1, so weights of a fair size lost nothing."""
    if observed.network.directed and not observed.soft:
        weights = elimination.summed(plan, tables, keep)
        if weights.min() > LEAST_WEIGHT or engines.within_range(observed, tables, keep):
            return weights, 0.0
    elif engines.within_range(observed, tables, keep):
        return elimination.summed(plan, tables, keep), 0.0
    logs, _ = elimination.eliminate(plan, elimination.as_logs(tables), keep)
    return np.exp(logs - (top := max(float(logs.max()), -1e300))), top


def query(observed: Observed, keep: Scope, order: Order = "auto", engine: str = "compiled") -> Distribution:
    mass, posterior = weigh(observed, keep, order, engine)
    if mass == -math.inf:
        raise observed.impossible()
    return observed.network.distribution(keep, posterior)


def log_mass(observed: Observed, engine: str = "compiled") -> float:
    """The log of the factors' product, summed over the assignments that fit the evidence."""
    return weigh(observed, (), "auto", engine)[0]


def log_partition(network: Model) -> float:
    if not network.directed and "log Z" not in network.cache:
        if (total := log_mass(nothing := Observed.of(network))) == -math.inf:
            raise nothing.impossible()
        network.cache["log Z"] = total
    return float(network.cache.get("log Z", 0))


def planned(network: Model, tables: Sequence[Table], keep: Scope, order: Order = "auto") -> Plan:
    """The plan that follows a heuristic or a list of variables, unless it is too large."""
    cards, scopes = network.cards, [table.scope for table in tables]
    if isinstance(order, str):
        heuristic = option(order.replace("neighbors", "neighbours"), ("auto", *ordering.HEURISTICS), "ordering")
        if heuristic == "auto":
            return Plan(cards, scopes, ordering.best_order(cards, scopes, keep).affordable())
        return Plan(cards, scopes, ordering.greedy(cards, scopes, heuristic, keep).affordable())
    free = set[int]().union(*scopes).difference(keep)
    chosen = [at for at in network.positions(list(order)) if at in free]
    if absent := sorted(free.difference(chosen)):
        raise SuiteError(f"The order leaves out {listing(network.names(absent))}.")
    for variable, _, rest, _ in (plan := Plan(cards, scopes, chosen)).buckets:
        refuse_large([cards[at] for at in (variable, *rest)], "That order", "Leave order= out.")
    return plan


def _quickly_planned(observed: Observed, tables: Sequence[Table], keep: Scope) -> Plan:
    """One order for the whole network serves every question for which it is cheaper than a search."""
    network, scopes = observed.network, [table.scope for table in tables]
    if "ranks" not in network.cache:
        every = [*network.scopes, *((at,) for at in network.alone)]
        whole = ordering.greedy(network.cards, every, "min-fill") if len(network.cards) <= MOST_RANKED else None
        network.cache["ranks"] = {} if not whole or whole.excess else {at: x for x, at in enumerate(whole.variables)}
    if ranks := network.cache["ranks"]:
        plan = Plan(network.cards, scopes, sorted(set[int]().union(*scopes).difference(keep), key=ranks.__getitem__))
        if sum(plan.sizes) <= SEARCH_ENTRIES * len(tables):
            return plan
    order = ordering.best_order(network.cards, scopes, keep)
    # Greedy orders are erratic: that of a part can be worse than that of the whole, which marginals would use.
    if network.directed and (order.excess or order.cost > SEARCH_ENTRIES * ordering.RETRIES * len(network.scopes)):
        if network.cache.get("unpruned order", (None,))[0] != (fixed := frozenset(observed.hard)):
            every = [table.scope for table in observed.conditioned(prune=False)]
            network.cache["unpruned order"] = fixed, ordering.best_order(network.cards, every)
        if not (whole := network.cache["unpruned order"][1]).excess:
            order = ordering.cheapest(order, ordering.adapted(network.cards, scopes, whole.variables, keep))
    return Plan(network.cards, scopes, order.affordable())


def as_directed(network: Model) -> Model:
    """CPDs with the same joint: each variable given its neighbours at the time that it is eliminated."""
    nothing, parents, cpds = Observed.of(network), {}, {}
    plan = planned(network, tables := nothing.conditioned(), ())
    refuse_large([sum(plan.sizes)], "Keeping every step of the elimination")
    logs = dict(enumerate(elimination.as_logs(tables)))
    for variable, (_, weights), (rest, _) in elimination.steps(plan, logs):
        name = network.variables[variable]
        parents[name], cpds[name] = network.names(rest), normalised(np.moveaxis(weights, 0, -1))
    if elimination.combined(logs.values(), ()) == -math.inf:
        raise nothing.impossible()
    return bayesian(network.states, parents, cpds)


def joint(network: Model) -> Distribution:
    refuse_large(network.cards, "The joint distribution", "Use query() for a few variables at a time.")
    return query(Observed.of(network), tuple(range(len(network.cards))))


def kl_divergence(truth: Model, other: Model) -> float:
    """A log probability is a sum over factors, so each needs only the first network's marginal on its variables."""
    if differing := set(truth.variables) ^ set(other.variables):
        raise SuiteError(f"Only one of the networks has {listing(sorted(differing, key=str))}.")

    def expected_log(network: Model) -> float:
        marginals = ((x, query(Observed.of(truth), tuple(truth.positions(list(x.variables))))) for x in network.factors)
        terms = (scipy.special.xlogy(p.values, factor.aligned(p.states)).sum() for factor, p in marginals)
        return float(sum(terms)) - log_partition(network)

    return max(expected_log(truth) - expected_log(other), 0.0)
