"""Checking tables, and putting them together as a model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from suite.core.arguments import not_one
from suite.core.errors import SuiteError, listing, shown, unknown
from suite.core.names import Label, as_list
from suite.graphs.model.network import Model, topological
from suite.prob import Factor
from suite.prob.factor import ByLabel, GivenStates, States, checked_states, refuse_large

Parents: TypeAlias = Mapping[Label, Sequence[Label]]


def bayesian(states: GivenStates, parents: ByLabel[object], tables: ByLabel[object], name: str = "") -> Model:
    """From each variable's states, its parents (if any), and an array with the parents' axes and then its own."""
    known = checked_states(states)
    for variable in (*parents, *tables):
        if variable not in known:
            raise unknown("variable", variable, known)
    topological(listed := {variable: as_list(parents.get(variable)) for variable in known})
    return Model.of(known, [_cpd(variable, listed[variable], known, tables) for variable in known], True, name)


def _cpd(variable: Label, parents: Sequence[Label], states: States, tables: ByLabel[object]) -> Factor:
    if variable not in tables:
        raise SuiteError(f"Variable {shown(variable)} has no probability table.")
    scope = {name: states[name] for name in (*parents, variable)}
    values = Factor(scope, cast(ArrayLike, tables[variable])).values
    with np.errstate(over="ignore"):
        sums = values.sum(axis=-1, keepdims=True)
    # Rows that already sum to one are left alone, so that writing and reading change nothing.
    if (error := np.abs(sums - 1)).max() <= 1e-12:
        return Factor.unchecked(scope, values)
    if not_one(sums[row := np.unravel_index(error.argmax(), error.shape)]):
        case = ", ".join(f"{parent} = {states[parent][at]}" for parent, at in zip(parents, row, strict=False))
        raise SuiteError(
            f"The probabilities of {shown(variable)}{case and ' given ' + case} sum to {sums[row]:.6g}, not 1."
        )
    return Factor.unchecked(scope, values / np.where(error > 1e-12, sums, 1))


def uniform(states: States, parents: Parents) -> Model:
    """The structure alone, once its tables are known to fit in memory."""
    shapes = {name: [len(states[other]) for other in (*parents.get(name, ()), name)] for name in states}
    for name, shape in shapes.items():
        refuse_large(shape, f"The CPD of {shown(name)}", "Give it fewer parents, or merge some of their states.")
    return bayesian(states, parents, {name: np.full(x, 1 / x[-1]) for name, x in shapes.items()})


def outline(parents: Parents) -> Model:
    """A graph with no states and no tables, to draw or to reason about."""
    topological(parents)
    position = {name: at for at, name in enumerate(parents)}
    scopes = tuple(tuple(position[name] for name in (*listed, child)) for child, listed in parents.items())
    return Model(dict.fromkeys(parents, ()), scopes, (), True)


def markov(factors: ByLabel[object] | Iterable[object], states: GivenStates | None = None, name: str = "") -> Model:
    """From factors in any of the forms that ``MarkovNetwork`` takes."""
    known, made = checked_states(states or {}), []
    for item in factors.items() if isinstance(factors, Mapping) else as_list(factors):
        factor = _factor(item, known)
        scope = {variable: known.setdefault(variable, listed) for variable, listed in factor.states.items()}
        made.append(Factor.unchecked(scope, factor.aligned(scope)))
    return Model.of(known, made, False, name)


def _factor(item: object, known: States) -> Factor:
    if isinstance(item, Factor):
        return item
    if isinstance(item, pd.DataFrame | pd.Series):
        return Factor.from_pandas(item, known)
    if not isinstance(item, tuple | list) or len(item) != 2:
        raise SuiteError("Each factor must be a Factor, a DataFrame or a pair (variables, table).")
    variables, table = as_list(item[0]), item[1]
    if isinstance(table, Mapping):
        return Factor.from_dict(variables, table, known)
    shape = np.shape(np.array(table, dtype=object) if isinstance(table, list) else table)
    if len(set(variables)) != len(variables) or len(shape) != len(variables):
        raise SuiteError(f"The table over {listing(variables)} needs different variables, and an axis for each.")
    return Factor({name: known.get(name, size) for name, size in zip(variables, shape, strict=True)}, table)


def pair(edge: object) -> list[Label]:
    if isinstance(edge, str) or len(ends := as_list(edge)) != 2:
        raise SuiteError(f"An edge is a pair (parent, child), not {shown(edge)}.")
    return ends


def families(edges: object) -> dict[Label, list[Label]]:
    """Each variable's parents, from (parent, child) pairs, {child: parents}, or anything with ``parents``."""
    edges = getattr(edges, "parents", edges)
    parents: dict[Label, list[Label]] = {}
    if isinstance(edges, Mapping):
        parents = {child: [] for child in edges}
        edges = [(parent, child) for child, listed in edges.items() for parent in as_list(listed)]
    for parent, child in map(pair, as_list(edges)):
        parents.setdefault(parent, [])
        parents[child] = list(dict.fromkeys([*parents.get(child, []), parent]))
    topological(parents)
    return parents
