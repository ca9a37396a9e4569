"""The only module that imports pgmpy, which is slow to load. Import it inside the function that needs it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations

import numpy as np
import opt_einsum
import pandas as pd

from suite.core.arrays import Array
from suite.core.errors import SuiteError, listing, shown
from suite.core.names import Label
from suite.core.quiet import quiet, quiet_import
from suite.graphs.model.building import bayesian, markov
from suite.graphs.model.network import Model, Scope, Table
from suite.prob import Factor
from suite.prob.factor import MAX_VARIABLES, ByLabel, States

with quiet_import():
    from pgmpy import config
    from pgmpy.base import DAG, PDAG
    from pgmpy.causal_discovery import GES, PC
    from pgmpy.factors.continuous import LinearGaussianCPD
    from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
    from pgmpy.inference import VariableElimination
    from pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork, LinearGaussianBayesianNetwork

__all__ = ["DAG", "GES", "PC", "PDAG", "LinearGaussianBayesianNetwork"]

# pgmpy keeps states only in factors, so a variable in none gets a factor of ones. This graph attribute lists them.
PADDED = "padded_variables"


def eliminate(tables: Sequence[Table], keep: Scope) -> Array:
    """The tables' product, summed down to ``keep`` by pgmpy's ``VariableElimination``.

    They go in as a Markov network, whose answer isn't normalised. Given a Bayesian one, pgmpy would drop the findings
    that are separated from the question, and with them the probability of the evidence, even if that is 0.
    """
    if not tables:
        return np.ones(())
    with quiet():
        model = DiscreteMarkovNetwork([pair for scope, _ in tables for pair in combinations(scope, 2)])
        model.add_nodes_from({variable for scope, _ in tables for variable in scope})
        model.add_factors(*[DiscreteFactor(scope, values.shape, values) for scope, values in tables])
        found = VariableElimination(model).query(list(_asked(tables, keep)), show_progress=False).values
    return np.asarray(found if keep else found.sum())


def _asked(tables: Sequence[Table], keep: Scope) -> Scope:
    """pgmpy needs a variable to ask about, even for a total."""
    return keep or tables[0].scope[:1]


def excess(tables: Sequence[Table], keep: Scope, entries: int, operations: int) -> str:
    """What ``eliminate`` needs, if it passes a limit. pgmpy takes its order from opt_einsum's greedy search."""
    cards = {variable: card for scope, values in tables for variable, card in zip(scope, values.shape, strict=True)}
    if len(cards) > MAX_VARIABLES and 1 in cards.values():  # Single states add axes, but no entries.
        return f"tables over as many as {len(cards):,} variables, where NumPy takes {MAX_VARIABLES}"
    if math.prod(cards.values()) <= entries:
        return ""
    operands = [part for scope, values in tables for part in (values, scope)]
    _, path = opt_einsum.contract_path(*operands, _asked(tables, keep), optimize="greedy")
    if path.largest_intermediate <= entries and path.opt_cost <= operations:
        return ""
    return f"a table of {path.largest_intermediate:,.0f} entries and {path.opt_cost:,.0f} operations"


def uses_doubles() -> bool:
    return bool(config.get_backend() == "numpy" and np.dtype(config.get_dtype()) == np.float64)


def dag(size: int, edges: Iterable[tuple[int, int]]) -> DAG:
    """A graph with no tables, over the positions 0 to size - 1."""
    made = DAG()
    made.add_nodes_from(range(size))
    made.add_edges_from(list(edges))
    return made


def from_pgmpy(model: object) -> Model:
    """The same variables, states, edges and tables."""
    if isinstance(model, DiscreteBayesianNetwork):
        return _bayesian(model)
    if isinstance(model, DiscreteMarkovNetwork):
        return _markov(model)
    raise SuiteError(
        "from_pgmpy takes a DiscreteBayesianNetwork, a DiscreteMarkovNetwork or a LinearGaussianBayesianNetwork, not a "
        f"{type(model).__name__}."
    )


def to_pgmpy(network: Model) -> DiscreteBayesianNetwork | DiscreteMarkovNetwork:
    """A model that shares no memory with the network."""
    with quiet():
        model = DiscreteBayesianNetwork() if network.directed else DiscreteMarkovNetwork()
        model.name = network.name
        for variable in network.variables:
            model.add_node(variable)
        model.add_edges_from(network.edges)
        if isinstance(model, DiscreteBayesianNetwork):
            model.add_cpds(*map(_cpd, network.factors))
            return model
        model.graph[PADDED] = network.names(network.alone)
        for factor in (*network.factors, *(_ones([variable], network.states) for variable in model.graph[PADDED])):
            model.add_factors(DiscreteFactor(factor.variables, factor.values.shape, factor.values, _names(factor)))
        return model


def _bayesian(model: DiscreteBayesianNetwork) -> Model:
    cpds = {cpd.variable: _factor(cpd) for cpd in model.cpds}
    if absent := [variable for variable in model if variable not in cpds]:
        raise SuiteError(f"The pgmpy model has no CPD for {listing(absent)}.")
    states = {variable: cpds[variable].states[variable] for variable in model}
    parents, tables = {}, {}
    for variable in model:
        parents[variable] = cpds[variable].variables[1:]
        _require_parents(model, variable, parents[variable])
        tables[variable] = cpds[variable].aligned({name: states[name] for name in (*parents[variable], variable)})
    return bayesian(states, parents, tables, str(model.name or ""))


def _require_parents(model: DAG, variable: Label, parents: Sequence[Label]) -> None:
    if set(parents) != set(model.predecessors(variable)):
        raise SuiteError(
            f"{shown(variable)} has the parents [{listing(model.predecessors(variable))}] in the graph, but "
            f"[{listing(parents)}] in its CPD."
        )


def _markov(model: DiscreteMarkovNetwork) -> Model:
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
    return markov(factors, states, str(model.name or ""))


def _factor(factor: object) -> Factor:
    if not isinstance(factor, DiscreteFactor):
        raise SuiteError(f"Only pgmpy's tables can be converted, not a {type(factor).__name__}.")
    sizes = zip(factor.variables, factor.cardinality, strict=True)
    return Factor({name: factor.state_names.get(name, size) for name, size in sizes}, factor.values)


def _cpd(factor: Factor) -> TabularCPD:
    (*parents, child), (*cards, card) = factor.variables, factor.values.shape
    return TabularCPD(child, card, factor.values.reshape(-1, card).T, parents or None, cards or None, _names(factor))


def _names(factor: Factor) -> dict[Label, list[Label]]:
    return {variable: list(states) for variable, states in factor.states.items()}


def _ones(variables: Iterable[Label], states: States) -> Factor:
    scope = {variable: states[variable] for variable in variables}
    return Factor.unchecked(scope, np.ones([len(listed) for listed in scope.values()]))


def gaussian(equations: ByLabel[tuple[Array, float, Sequence[Label]]], name: str = "") -> LinearGaussianBayesianNetwork:
    """From each variable's coefficients, sd and parents."""
    with quiet():
        model = LinearGaussianBayesianNetwork()
        model.name = name
        for variable in equations:
            model.add_node(variable)
        model.add_edges_from([(parent, child) for child, (*_, parents) in equations.items() for parent in parents])
        for variable, (beta, sd, parents) in equations.items():  # The class isn't abstract when it runs.
            model.add_cpds(LinearGaussianCPD(variable, beta, sd, list(parents)))  # type: ignore[abstract]
    return model


def gaussian_conditional(
    model: LinearGaussianBayesianNetwork, asked: Sequence[int], seen: Mapping[int, float]
) -> tuple[Array, Array]:
    """The mean and the covariance of unobserved variables."""
    with quiet():
        names, means, covariance = model.predict_probability(pd.DataFrame([seen], dtype=float))
    places = [list[Label](names).index(at) for at in asked]
    return means[0, places], ((covariance + covariance.T) / 2)[np.ix_(places, places)]


def gaussian_cpds(model: LinearGaussianBayesianNetwork) -> dict[Label, object]:
    """The equations, as ``GaussianNetwork`` takes them."""
    cpds, equations = {cpd.variable: cpd for cpd in model.cpds}, dict[Label, object]()
    if absent := [variable for variable in model if variable not in cpds]:
        raise SuiteError(f"The pgmpy model has no CPD for {listing(absent)}.")
    for variable in model:
        _require_parents(model, variable, (cpd := cpds[variable]).evidence)
        if len(beta := np.ravel(cpd.beta)) != 1 + len(cpd.evidence):
            raise SuiteError(
                f"The CPD of {shown(variable)} needs an intercept and a slope for each parent, not {beta}."
            )
        slopes = dict(zip(cpd.evidence, beta[1:], strict=True))
        equations[variable] = {"intercept": beta[0], "slopes": slopes, "sd": cpd.std}
    return equations
