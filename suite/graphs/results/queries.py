"""Exact posteriors, with the network drawn around them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.checks import Check, failures
from suite.core.errors import NotApplicable, SuiteError, TooLarge, counted, listing, shown
from suite.core.names import Label, Names, match, several
from suite.graphs.drawing import draw
from suite.graphs.inference.exact.findings import weigh_findings
from suite.graphs.inference.exact.marginals import marginals
from suite.graphs.inference.exact.queries import query
from suite.graphs.model.evidence import Observed
from suite.graphs.model.network import Scope
from suite.graphs.results.findings import Explained, Findings
from suite.prob import Distribution
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Exact(Result):
    """What exact answers share."""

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

    @property
    def checks(self) -> tuple[Check, ...]:
        """Under an intervention in a fitted network, whether the data could settle its result."""
        return self._observed.checks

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
        return f"The probabilities of {counted(len(self), 'variable')}, {given}.{failures(self.checks)}"

    def _page(self) -> Page:
        picture = Section("The network", figures={"Each variable's posterior.": self.plot()})
        sections = [picture, Section("Probabilities", table=self.summary())]
        return Page("Posterior probabilities", self._headline(), sections, self.checks, self._observed.method())


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Explained, Exact):
    """A query's answer beside what was believed before, and each finding's part in its likeliest state.

    Attributes:
        posterior: The distribution given the evidence.
        prior: The distribution with no evidence, or None if the network is too dense to answer without it.
    """

    kind: ClassVar[str] = "graphs.Explanation"
    posterior: Distribution
    prior: Distribution | None

    @property
    def checks(self) -> tuple[Check, ...]:
        """Whether the data could settle an intervention's result, and whether the contributions were within reach."""
        return (*self._observed.checks, *self._findings.checks)

    def findings_for(self, state: Names) -> pd.DataFrame:
        """The table of ``findings`` for another state than the likeliest.

        Args:
            state: A state of the variable, or one for each variable of a joint query.

        Returns:
            One row per finding, with the largest contribution first.

        Raises:
            SuiteError: If there is no such state.
        """
        states = self.posterior.states
        given = several(state, next(iter(states.values())) if len(states) == 1 else ())
        if len(given) != len(states):
            raise SuiteError(f"Give one state for each of {listing(states)}, not {shown(state)}.")
        pairs = zip(given, states.items(), strict=True)
        codes = [listed.index(match(x, listed, "state", f"of {shown(name)}")) for x, (name, listed) in pairs]
        return self._weighed(int(np.ravel_multi_index(codes, self.posterior.values.shape))).summary()

    def _weighed(self, state: int | None = None) -> Findings:
        network, values = self._observed.network, self.posterior.values
        state = int(values.argmax()) if state is None else state
        keep = tuple(map(network.position, self.posterior.variables))
        named = network.named(dict(zip(keep, map(int, np.unravel_index(state, values.shape)), strict=True)))
        quantity = f"P({', '.join(f'{name} = {value}' for name, value in named.items())})"
        prior = np.nan if self.prior is None else self.prior.values.flat[state]
        return Findings(quantity, self.evidence, prior, values.flat[state], weigh_findings(self._observed, keep, state))

    def summary(self) -> pd.DataFrame:
        """One row per state, with its probability after and before the evidence."""
        table = self.posterior.summary()
        prior = np.nan if self.prior is None else self.prior.values.ravel()
        table.insert(table.shape[1], "prior", prior, allow_duplicates=True)
        return table

    def plot(self) -> Figure:
        """The network with posterior bars, or the posterior alone if the rest is too costly."""
        try:
            return Marginals(self._observed, marginals(self._observed)).plot(list(self.posterior.variables))
        except TooLarge:
            return self.posterior.plot()

    def _headline(self) -> str:
        return self._observed.described("Given {}: ") + self.posterior.likeliest() + failures(self._observed.checks)

    def _table(self) -> pd.DataFrame:
        return self.summary().map(lambda value: f"{value:.6g}" if isinstance(value, float) else value)

    def _page(self) -> Page:
        text = "The prior is the probability before any evidence."
        sections = [
            Section("Probabilities", text, self.summary(), {"The posterior.": self.posterior.plot()}),
            *self._findings.sections(),
            Section("The network", figures={"Each variable's posterior, with the evidence marked.": self.plot()}),
        ]
        title = f"Query: {', '.join(map(str, self.posterior.variables))}"
        return Page(title, self._headline(), sections, self.checks, self._observed.method())


def explain(observed: Observed, keep: Scope, engine: str) -> Explanation:
    """Whatever can be asked can be explained, though evidence may be all that keeps the question within reach."""
    posterior, nothing = query(observed, keep, engine=engine), Observed.of(observed.network)
    if not observed.variables:
        return Explanation(observed, posterior, posterior)
    for way in dict.fromkeys([engine, "compiled"]):
        with suppress(TooLarge, NotApplicable):
            return Explanation(observed, posterior, query(nothing, keep, engine=way))
    return Explanation(observed, posterior, None)
