"""Bayesian networks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.errors import SuiteError, listing, shown, unknown
from suite.core.files import Sheet, file_of
from suite.graphs.notation import parse_cpds
from suite.graphs.reasoning import DirectedReasoning
from suite.prob import Factor
from suite.prob.distribution import ROUNDING
from suite.prob.factor import checked_states

if TYPE_CHECKING:
    from suite.data import TableLike


class BayesianNetwork(DirectedReasoning):
    """A conditional probability table (CPD) for each variable, given its parents::

        BayesianNetwork({
            "Rain": {"yes": 0.2, "no": 0.8},
            "Grass | Rain": {"yes": {"wet": 0.9, "dry": 0.1}, "no": [0.2, 0.8]},
        })

    With several parents, write ``"Child | A, B"`` and key the rows by tuples. A table may also be a DataFrame with a
    column per parent and per state. ``factors[i]`` is the CPD of ``variables[i]``, with that variable on its last axis.
    """

    kind: ClassVar[str] = "graphs.BayesianNetwork"
    directed: ClassVar[bool] = True

    def __init__(self, cpds: Mapping[Any, Any], *, states: Mapping[Any, Any] | None = None, name: str = "") -> None:
        self._fill(*parse_cpds(cpds, checked_states(states or {})), name)

    @classmethod
    def from_arrays(
        cls, states: Mapping[Any, Any], parents: Mapping[Any, Sequence[Any]], tables: Mapping[Any, Any], name: str = ""
    ) -> Self:
        """From each variable's states, its parents (if any), and an array with the parents' axes and then its own."""
        network = cls.__new__(cls)
        network._fill(checked_states(states), parents, tables, name)
        return network

    def _fill(
        self,
        states: dict[Any, tuple[Any, ...]],
        parents: Mapping[Any, Sequence[Any]],
        tables: Mapping[Any, Any],
        name: str,
    ) -> None:
        for variable in (*parents, *tables):
            if variable not in states:
                raise unknown("variable", variable, states)
        self._parents = {variable: tuple(parents.get(variable, ())) for variable in states}
        self._order = topological(self._parents)
        self._assemble(states, [_cpd(variable, self._parents[variable], states, tables) for variable in states], name)

    @property
    def parents(self) -> Mapping[Any, tuple[Any, ...]]:
        """Each variable's parents, in the order of its CPD's axes."""
        return MappingProxyType(self._parents)

    @cached_property
    def order(self) -> tuple[int, ...]:
        """The variables' positions, parents before children."""
        return tuple(self._position[variable] for variable in self._order)

    @property
    def edges(self) -> list[tuple[Any, Any]]:
        return [(parent, child) for child, parents in self._parents.items() for parent in parents]

    @property
    def parameter_count(self) -> int:
        """The free parameters: each row's last probability follows from the others."""
        return sum(table.size - table.size // table.shape[-1] for table in self.tables)

    def cpd(self, variable: Any) -> pd.DataFrame:
        """A variable's table: a row per combination of its parents' states, and a column per state."""
        return self._laid_out(variable, self.tables[self.position(variable)])

    def bic(self, table: TableLike, *, encoding: str | None = None, sheet: Sheet = None) -> float:
        """-2 log likelihood + parameters x log rows, on this table. Lower is better."""
        rows = self.log_likelihood(file_of(table, encoding, sheet))
        return float(-2 * rows.sum() + self.parameter_count * np.log(len(rows)))

    def query_posterior(self, variables: Any, evidence: Any = None, **options: Any) -> Any:
        """Credible intervals need the data behind the tables, so only a fitted network has them."""
        raise SuiteError("This network's tables are fixed numbers. For intervals, learn it with graphs.fit.")

    def _laid_out(self, variable: Any, values: Array) -> pd.DataFrame:
        factor = self.factors[self.position(variable)]
        *given, (name, states) = factor.states.items()
        index = Factor.unchecked(dict(given), factor.values[..., 0]).to_series().index
        return pd.DataFrame(values.reshape(-1, len(states)), index, pd.Index(states, name=name), copy=True)

    def relevant(self, variables: Iterable[int]) -> list[int]:
        """The variables and their ancestors. Every other CPD sums to one and drops out."""
        waiting = list(found := set(variables))
        while waiting:
            new = [parent for parent in self.scopes[waiting.pop()] if parent not in found]
            found.update(new)
            waiting += new
        return sorted(found)

    def log_partition(self) -> float:
        """Always 0: a product of CPDs sums to one."""
        return 0.0

    def _state(self) -> dict[str, Any]:
        tables = dict(zip(self._states, self.tables, strict=True))
        return {"states": self._states, "parents": self._parents, "tables": tables, "name": self.name}

    @classmethod
    def _restore(cls, state: dict[str, Any]) -> Any:
        return cls.from_arrays(**state)


def topological(parents: Mapping[Any, Sequence[Any]]) -> list[Any]:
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


def _cpd(
    variable: Any, parents: Sequence[Any], states: Mapping[Any, tuple[Any, ...]], tables: Mapping[Any, Any]
) -> Factor:
    if variable not in tables:
        raise SuiteError(f"Variable {shown(variable)} has no probability table.")
    scope = {name: states[name] for name in (*parents, variable)}
    values = Factor(scope, tables[variable]).values
    with np.errstate(over="ignore"):
        sums = values.sum(axis=-1, keepdims=True)
    error = np.abs(sums - 1)
    if error.max() > ROUNDING:
        row = np.unravel_index(error.argmax(), error.shape)
        case = ", ".join(f"{parent} = {states[parent][at]}" for parent, at in zip(parents, row, strict=False))
        raise SuiteError(
            f"The probabilities of {shown(variable)}{case and ' given ' + case} sum to {sums[row]:.6g}, not 1."
        )
    # Rows that already sum to one are left alone, so that writing and reading change nothing.
    return Factor.unchecked(scope, values if error.max() <= 1e-12 else values / np.where(error > 1e-12, sums, 1))
