"""A network's variables and tables."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import combinations
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.errors import SuiteError, counted, listing, shown, unknown
from suite.core.names import Label, Names, candidates, label, match, several, synonyms
from suite.core.saving import Stored
from suite.data.encoding.bins import Bins
from suite.prob import Distribution, Factor
from suite.prob.factor import ByLabel

Scope: TypeAlias = tuple[int, ...]
Edge: TypeAlias = tuple[Label, Label]


class Table(NamedTuple):
    """An array with an axis for each variable of a scope."""

    scope: Scope
    values: Array

    def over(self, scope: Scope) -> Array:
        """The values on these axes, with an axis of length 1 for each variable that the table lacks."""
        if scope == self.scope:
            return self.values
        axes = [self.scope.index(variable) if variable in self.scope else -1 for variable in scope]
        shape = [self.values.shape[axis] if axis >= 0 else 1 for axis in axes]
        return self.values.transpose([axis for axis in axes if axis >= 0]).reshape(shape)

    def given(self, states: Mapping[int, int]) -> Table:
        """The slice in which these variables have these states."""
        if states.keys().isdisjoint(self.scope):
            return self
        values = self.values[(*[states.get(variable, slice(None)) for variable in self.scope], ...)]
        return Table(tuple([variable for variable in self.scope if variable not in states]), values)


@dataclass(frozen=True, eq=False, repr=False)
class Model(Stored):
    """Discrete variables, and tables whose product is proportional to their joint distribution.

    A scope names variables by their positions. In a ``directed`` model, table i is the CPD of variable i, which is on
    its last axis. ``missing`` has further spellings of an empty cell, which a fit was told of. ``do`` has the
    states that an intervention has set, and ``quantiles`` a row of fitted values for each bin of each measurement.
    """

    kind: ClassVar[str] = "graphs.Model"
    states: dict[Label, tuple[Label, ...]]
    scopes: tuple[Scope, ...]
    tables: tuple[Array, ...]
    directed: bool
    name: str = ""
    missing: tuple[Label, ...] = ()
    do: Mapping[int, int] = field(default_factory=dict)
    quantiles: Mapping[Label, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, states: dict[Label, tuple[Label, ...]], factors: Sequence[Factor], directed: bool, name: str) -> Model:
        if not states or len(set(map(label, states))) < len(states):
            raise SuiteError(f"A network needs one or more variables with different names, not [{listing(states)}].")
        position = {variable: at for at, variable in enumerate(states)}
        scopes = tuple(tuple(position[variable] for variable in factor.variables) for factor in factors)
        return cls(states, scopes, tuple(factor.values for factor in factors), directed, name)

    @cached_property
    def variables(self) -> tuple[Label, ...]:
        return tuple(self.states)

    @cached_property
    def cards(self) -> tuple[int, ...]:
        return tuple(map(len, self.states.values()))

    @cached_property
    def bins(self) -> dict[Label, Bins]:
        return bins_of(self.states)

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        return tuple(Factor.unchecked(self.states_of(scope), values) for scope, values in self.scoped)

    @cached_property
    def scoped(self) -> tuple[Table, ...]:
        return tuple(map(Table, self.scopes, self.tables))

    @cached_property
    def parents(self) -> dict[Label, tuple[Label, ...]]:
        return {self.variables[scope[-1]]: tuple(self.names(scope[:-1])) for scope in self.scopes}

    @cached_property
    def links(self) -> list[tuple[int, int]]:
        """The edges, as positions."""
        if self.directed:
            return [(parent, scope[-1]) for scope in self.scopes for parent in scope[:-1]]
        return sorted({pair for scope in self.scopes for pair in combinations(sorted(scope), 2)})

    @cached_property
    def alone(self) -> list[int]:
        """The variables that are in no table."""
        return sorted(set(range(len(self.cards))).difference(*self.scopes))

    @cached_property
    def cache(self) -> dict[object, Any]:
        """Plans and graphs that higher floors make once for each model."""
        return {}

    @cached_property
    def _position(self) -> dict[Label, int]:
        return {variable: at for at, variable in enumerate(self.states)}

    @property
    def edges(self) -> list[Edge]:
        return [(self.variables[one], self.variables[other]) for one, other in self.links]

    @property
    def parameter_count(self) -> int:
        """In a CPD, each row's last probability follows from the others."""
        return sum(x.size - x.size // x.shape[-1] if self.directed else x.size for x in self.tables)

    def position(self, variable: Label) -> int:
        """A variable's position, from its name as a user would type it."""
        if isinstance(variable, str) and variable in self._position:
            return self._position[variable]
        return self._position[match(variable, self.states, "variable")]

    def positions(self, variables: Names) -> list[int]:
        """The positions of one variable or of several."""
        names = [variables] if isinstance(variables, str) else several(variables, self.variables)
        return list(dict.fromkeys(map(self.position, names)))

    def targets(self, variables: Names) -> Scope:
        """The positions of the variables that a question is about."""
        if not (asked := self.positions(variables)):
            raise SuiteError(f"Name a variable to ask about: {listing(self.variables)}.")
        return tuple(asked)

    def code(self, at: int, value: object) -> int:
        """The position of a variable's state, from its name or, if it has bins, from a number."""
        states = self.states[name := self.variables[at]]
        if name in self.bins and (code := self.bins[name].code(value, name)) is not None:
            return code
        if not candidates(value, states) and len(alike := synonyms(value, states)) == 1:
            return states.index(alike[0])
        return states.index(
            match(value, states, "state or number" if name in self.bins else "state", f"of {shown(name)}")
        )

    def names(self, positions: Iterable[int]) -> list[Label]:
        return [self.variables[at] for at in positions]

    def states_of(self, positions: Iterable[int]) -> dict[Label, tuple[Label, ...]]:
        return {name: self.states[name] for name in self.names(positions)}

    def state_index(self, at: int) -> pd.Index:
        """A variable's states as the labels of a table's axis."""
        return pd.Index(self.states[self.variables[at]], tupleize_cols=False)

    def named(self, codes: Mapping[int, int]) -> dict[Label, Label]:
        """States by variable, from their positions."""
        return {self.variables[at]: self.states[self.variables[at]][code] for at, code in codes.items()}

    def distribution(self, scope: Iterable[int], values: Array) -> Distribution:
        return Distribution.unchecked(self.states_of(scope), values)

    def relevant(self, variables: Iterable[int]) -> list[int]:
        """The tables that a question about these variables depends on. A CPD that is no ancestor's sums to one."""
        if not self.directed:
            return list(range(len(self.scopes)))
        waiting = list(found := set(variables))
        for variable in waiting:
            for parent in self.scopes[variable]:
                if parent not in found:
                    found.add(parent)
                    waiting.append(parent)
        return sorted(found)

    def intervened(self, do: Mapping[int, int]) -> Model:
        """The network in which these variables have lost their parents, and are sure to have these states."""
        if not do:
            return self
        last: Model | None = self.cache.get("intervened")  # Its plans serve the next question too.
        if last is None or last.do != {**self.do, **do}:
            scopes, tables = list(self.scopes), list(self.tables)
            for at, code in do.items():
                scopes[at], tables[at] = (at,), (np.arange(self.cards[at]) == code).astype(float)
            last = replace(self, scopes=tuple(scopes), tables=tuple(tables), do={**self.do, **do})
            self.cache["intervened"] = last
        return last

    def laid_out(self, at: int, values: Array) -> pd.DataFrame:
        """An array of a CPD's shape, with a row for each case of the parents and a column for each state."""
        index = Factor.unchecked(self.states_of(self.scopes[at][:-1]), self.tables[at][..., 0]).to_series().index
        columns = self.state_index(at).rename(self.variables[at])
        return pd.DataFrame(values.reshape(-1, len(columns)), index, columns, copy=True)

    def described(self) -> str:
        kind, parameters = "Bayesian" if self.directed else "Markov", counted(self.parameter_count, "parameter")
        sizes = f"{counted(len(self.states), 'variable')}, {counted(len(self.links), 'edge')}"
        return f"A {kind} network of {sizes} and {parameters}."


def bins_of(states: Mapping[Label, Sequence[Label]]) -> dict[Label, Bins]:
    """The variables whose states are adjoining intervals. They take numbers as well as their states."""
    return {name: bins for name, listed in states.items() if (bins := Bins.of(listed))}


def model_of(network: object) -> Model:
    """The plain data of a public Bayesian or Markov network."""
    if isinstance(model := getattr(network, "model", network), Model):
        return model
    raise SuiteError(f"Expected a BayesianNetwork or a MarkovNetwork, not a {type(network).__name__}.")


def topological(parents: ByLabel[Sequence[Label]]) -> list[Label]:
    """The variables, parents before children. An unknown or repeated parent, or a cycle, is refused."""
    for child, listed in parents.items():
        for parent in listed:
            if parent not in parents:
                raise unknown("parent", parent, parents, f"of {shown(child)}")
        if len(set(listed)) < len(listed):
            raise SuiteError(f"{shown(child)} lists a parent twice: {listing(listed)}.")
    try:
        return list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        raise SuiteError(f"The network has a cycle: {' -> '.join(map(str, error.args[1][:30]))}.") from None


def normalised(counts: Array) -> Array:
    """Rows that sum to one. A row with no counts is uniform."""
    counts = counts + ~counts.any(axis=-1, keepdims=True)
    return np.asarray(counts / counts.sum(axis=-1, keepdims=True))


def logarithm(values: Array) -> Array:
    """With minus infinity for 0, and no warning."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(values))
