"""Exact posteriors, with the network drawn around them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import pandas as pd

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import TooLarge, counted
from suite.core.names import Label, Names
from suite.graphs.drawing import draw
from suite.graphs.inference.exact.marginals import marginals
from suite.graphs.model.evidence import Observed
from suite.prob import Distribution
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Exact(Result):
    """What exact answers share."""

    checks: ClassVar[tuple[Check, ...]] = ()
    _observed: Observed

    @property
    def evidence(self) -> dict[Label, object]:
        """The evidence in the network's own spelling."""
        return self._observed.named()


@dataclass(frozen=True, eq=False, repr=False)
class Marginals(Exact, Mapping[Label, Distribution]):
    """A mapping from each variable to its posterior ``Distribution``."""

    kind: ClassVar[str] = "graphs.Marginals"
    _values: Sequence[Array]

    def __getitem__(self, variable: Label) -> Distribution:
        network = self._observed.network
        name = network.variables[at := network.position(variable)]
        return Distribution.unchecked({name: network.states[name]}, self._values[at])

    def __contains__(self, variable: object) -> bool:
        return variable in self._observed.network.states

    def __iter__(self) -> Iterator[Label]:
        return iter(self._observed.network.variables)

    def __len__(self) -> int:
        return len(self._values)

    def summary(self) -> pd.DataFrame:
        """One row per variable and state."""
        tables = zip(self._observed.network.states.items(), self._values, strict=True)
        rows = [(name, *row) for (name, states), values in tables for row in zip(states, values, strict=True)]
        return pd.DataFrame(rows, columns=["variable", "state", "probability"])

    def plot(self, focus: Names = None) -> Figure:
        """Draw the network with posterior bars on its nodes, and the evidence marked.

        Args:
            focus: A variable or several to highlight.

        Returns:
            A Matplotlib figure.
        """
        return draw(self._observed.network, self, self.evidence, focus)

    def _headline(self) -> str:
        given = self._observed.described("given {}") or "with no evidence"
        return f"The probabilities of {counted(len(self), 'variable')}, {given}."

    def _page(self) -> Page:
        picture = Section("The network", figures={"Each variable's posterior.": self.plot()})
        sections = [picture, Section("Probabilities", table=self.summary())]
        return Page("Posterior probabilities", self._headline(), sections, method=self._observed.method())


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Exact):
    """A query's answer beside what was believed before.

    Attributes:
        posterior: The distribution given the evidence.
        prior: The distribution with no evidence.
    """

    kind: ClassVar[str] = "graphs.Explanation"
    posterior: Distribution
    prior: Distribution

    def summary(self) -> pd.DataFrame:
        """One row per state, with its probability after and before the evidence."""
        table = self.posterior.summary()
        table.insert(table.shape[1], "prior", self.prior.values.ravel(), allow_duplicates=True)
        return table

    def plot(self) -> Figure:
        """The network with posterior bars, or the posterior alone if the rest is too costly."""
        try:
            return Marginals(self._observed, marginals(self._observed)).plot(list(self.posterior.variables))
        except TooLarge:
            return self.posterior.plot()

    def _headline(self) -> str:
        return self._observed.described("Given {}: ") + self.posterior.likeliest()

    def _table(self) -> pd.DataFrame:
        return self.summary().map(lambda value: f"{value:.6g}" if isinstance(value, float) else value)

    def _page(self) -> Page:
        text = "The prior is the probability before any evidence."
        sections = [
            Section("Probabilities", text, self.summary(), {"The posterior.": self.posterior.plot()}),
            Section("The network", figures={"Each variable's posterior, with the evidence marked.": self.plot()}),
        ]
        title = f"Query: {', '.join(map(str, self.posterior.variables))}"
        return Page(title, self._headline(), sections, method=self._observed.method())
