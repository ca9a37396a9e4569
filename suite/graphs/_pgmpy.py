"""The only module that imports pgmpy, which is slow to load. Import it inside the function that needs it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from suite.core.errors import SuiteError, listing, shown
from suite.core.quiet import quiet, quiet_import
from suite.graphs.bayesian import BayesianNetwork
from suite.graphs.markov import MarkovNetwork
from suite.graphs.network import Network
from suite.prob import Factor

with quiet_import():
    from pgmpy.base import DAG
    from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork

__all__ = ["DiscreteFactor", "from_pgmpy", "graph", "to_pgmpy"]

# pgmpy keeps states only in factors, so a variable in none gets a factor of ones. This graph attribute lists them.
PADDED = "padded_variables"


def graph(size: int, edges: Iterable[tuple[int, int]], directed: bool) -> Any:
    """A pgmpy graph with no tables, over the positions 0 to size - 1."""
    made = DAG() if directed else DiscreteMarkovNetwork()
    made.add_nodes_from(range(size))
    made.add_edges_from(list(edges))
    return made


def from_pgmpy(model: Any) -> BayesianNetwork | MarkovNetwork:
    """The same variables, states, edges and tables."""
    if isinstance(model, DiscreteBayesianNetwork):
        return _bayesian(model)
    if isinstance(model, DiscreteMarkovNetwork):
        return _markov(model)
    raise SuiteError(
        f"from_pgmpy takes a DiscreteBayesianNetwork or a DiscreteMarkovNetwork, not a {type(model).__name__}."
    )


def to_pgmpy(network: Network) -> Any:
    """A model that shares no memory with the network."""
    with quiet():
        model = DiscreteBayesianNetwork() if network.directed else DiscreteMarkovNetwork()
        model.name = network.name
        for variable in network.variables:
            model.add_node(variable)
        model.add_edges_from(network.edges)
        if network.directed:
            model.add_cpds(*map(_cpd, network.factors))
            return model
        covered = {variable for factor in network.factors for variable in factor.variables}
        model.graph[PADDED] = [variable for variable in network.variables if variable not in covered]
        for factor in (*network.factors, *(_ones([variable], network.states) for variable in model.graph[PADDED])):
            model.add_factors(DiscreteFactor(factor.variables, factor.values.shape, factor.values, _names(factor)))
        return model


def _bayesian(model: Any) -> BayesianNetwork:
    cpds = {cpd.variable: _factor(cpd) for cpd in model.cpds}
    if absent := [variable for variable in model if variable not in cpds]:
        raise SuiteError(f"The pgmpy model has no CPD for {listing(absent)}.")
    states = {variable: cpds[variable].states[variable] for variable in model}
    parents, tables = {}, {}
    for variable in model:
        parents[variable] = cpds[variable].variables[1:]
        if set(parents[variable]) != set(model.predecessors(variable)):
            raise SuiteError(
                f"{shown(variable)} has the parents [{listing(model.predecessors(variable))}] in the graph, but "
                f"[{listing(parents[variable])}] in its CPD."
            )
        tables[variable] = cpds[variable].aligned({name: states[name] for name in (*parents[variable], variable)})
    return BayesianNetwork.from_arrays(states, parents, tables, str(model.name or ""))


def _markov(model: Any) -> MarkovNetwork:
    factors = [_factor(factor) for factor in model.factors]
    seen = {name: listed for factor in reversed(factors) for name, listed in factor.states.items()}
    if absent := [variable for variable in model if variable not in seen]:
        raise SuiteError(f"The pgmpy model has no factor over {listing(absent)}, so their states are unknown.")
    states = {variable: seen[variable] for variable in model}
    padding = {(variable,) for variable in model.graph.get(PADDED, ())}
    factors = [factor for factor in factors if factor.variables not in padding or (factor.values != 1).any()]
    # Our edges come from the factors, so an edge that is in none needs one that changes nothing.
    linked = {(one, other) for factor in factors for one in factor.variables for other in factor.variables}
    factors += [_ones(edge, states) for edge in model.edges() if edge not in linked]
    return MarkovNetwork(factors, states=states, name=str(model.name or ""))


def _factor(factor: Any) -> Factor:
    if not isinstance(factor, DiscreteFactor):
        raise SuiteError(f"Only pgmpy's tables can be converted, not a {type(factor).__name__}.")
    sizes = zip(factor.variables, factor.cardinality, strict=True)
    return Factor({name: factor.state_names.get(name, size) for name, size in sizes}, factor.values)


def _cpd(factor: Factor) -> Any:
    (*parents, child), (*cards, card) = factor.variables, factor.values.shape
    return TabularCPD(child, card, factor.values.reshape(-1, card).T, parents or None, cards or None, _names(factor))


def _names(factor: Factor) -> dict[Any, list[Any]]:
    return {variable: list(states) for variable, states in factor.states.items()}


def _ones(variables: Iterable[Any], states: Any) -> Factor:
    scope = {variable: states[variable] for variable in variables}
    return Factor.unchecked(scope, np.ones([len(listed) for listed in scope.values()]))
