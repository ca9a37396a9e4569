"""Every variable's posterior at once."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.errors import SuiteError, counted
from suite.graphs.evidence import Observed
from suite.graphs.exact import elimination
from suite.graphs.exact.cases import Cases
from suite.prob import Distribution
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from suite.graphs.network import Evidence, Network

REUSABLE_OPERATIONS = 5_000_000  # Up to here, one plan for all evidence beats planning for each.


@dataclass(frozen=True, eq=False, repr=False)
class Marginals(Result, Mapping[Any, Distribution]):
    """A mapping from each variable to its posterior ``Distribution``."""

    observed: Observed
    _values: Sequence[Array]

    def __getitem__(self, variable: Any) -> Distribution:
        network = self.observed.network
        name = network.variables[at := network.position(variable)]
        return Distribution.unchecked({name: network.states[name]}, self._values[at])

    def __contains__(self, variable: object) -> bool:
        return variable in self.observed.network.states

    def __iter__(self) -> Iterator[Any]:
        return iter(self.observed.network.variables)

    def __len__(self) -> int:
        return len(self._values)

    def summary(self) -> pd.DataFrame:
        """One row per variable and state."""
        states = self.observed.network.states.items()
        rows = [
            (name, state, p)
            for (name, listed), x in zip(states, self._values, strict=True)
            for state, p in zip(listed, x, strict=True)
        ]
        return pd.DataFrame(rows, columns=["variable", "state", "probability"])

    def plot(self, focus: Any = None) -> Figure:
        """The network with posterior bars on its nodes, the evidence marked and ``focus`` highlighted."""
        from suite.graphs import drawing

        network = self.observed.network
        return drawing.draw(
            network, self, self.observed.named(), [network.variables[at] for at in network.positions(focus)]
        )

    def _headline(self) -> str:
        given = f"given {self.observed.described()}" if self.observed.variables else "with no evidence"
        return f"The probabilities of {counted(len(self), 'variable')}, {given}."

    def _page(self) -> Page:
        sections = [
            Section("The network", figures={"Each variable's posterior.": self.plot()}),
            Section("Probabilities", table=self.summary()),
        ]
        return Page("Posterior probabilities", self._headline(), sections, method=method(self.observed))


def method(observed: Observed, how: str = "Exact, by variable elimination.") -> dict[str, str]:
    """The closing table of a network's report."""
    return {"Model": observed.network._headline(), "Evidence": observed.described() or "None", "Method": how}


def of(network: Network, evidence: Evidence) -> Marginals:
    observed = Observed.of(network, evidence)
    everything = range(len(network.cards))
    reusable = _reusable(network)
    try:
        cases = reusable or Cases.cached(network, sorted(observed.variables), observed.hard, beliefs="variables")
    except SuiteError:
        if not network.directed:
            raise
        # Too wide as a whole, a Bayesian network may still be narrow above each variable.
        return Marginals(
            observed, [elimination.query(network, [name], evidence, "auto").values for name in network.variables]
        )
    if reusable:
        starts = np.cumsum([0, *network.cards])
        stacked = np.ones(starts[-1])
        for at in observed.variables:
            stacked[starts[at] : starts[at + 1]] = observed.likelihood(at)
    log_mass, (_, *beliefs) = cases.run(
        [stacked] if reusable else [observed.likelihood(at) for at in cases.observed], 1
    )
    if log_mass[0] == -math.inf:
        raise observed.impossible()
    found = iter(beliefs)
    return Marginals(
        observed,
        [next(found)[:, 0] if reusable or at not in observed.hard else observed.likelihood(at) for at in everything],
    )


def _reusable(network: Network) -> Cases | None:
    """The plan that takes any evidence, if the network is small enough for it."""
    if "any evidence" not in network._plans:
        try:
            cases = Cases(network, range(len(network.cards)), beliefs="variables")
        except SuiteError:
            cases = None
        network._plans["any evidence"] = cases if cases and cases.plan.operations <= REUSABLE_OPERATIONS else None
    found: Cases | None = network._plans["any evidence"]
    return found
