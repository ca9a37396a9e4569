"""A query's intervals, and the CPD rows that they are owed to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from suite.core.checks import Check, failures
from suite.core.display import chance, number
from suite.core.figures import canvas, colour, name_rows
from suite.core.names import Label
from suite.core.posterior import Posterior
from suite.graphs.model.evidence import Observed
from suite.report import Page, Result, Section, posterior_section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from suite.core._arviz import Container

MOST_BARS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Uncertainty(Result):
    """A query's probabilities, with their intervals.

    Attributes:
        variables: The variables that were asked about.
        posterior: The draws of their probabilities.
        sources: The CPD rows, ranked by the ``share`` of the variance that knowing one would remove, beside the
            ``rows`` of data that each has.
        level: The probability within an interval.
        checks: How the CPDs were drawn, and the fit's own checks.
        seed: The ``rng`` that gives these draws again.
    """

    kind: ClassVar[str] = "graphs.Uncertainty"
    variables: tuple[Label, ...]
    posterior: Posterior
    sources: pd.DataFrame
    level: float
    checks: tuple[Check, ...]
    seed: int
    _observed: Observed

    @property
    def evidence(self) -> dict[Label, object]:
        """The evidence in the network's own spelling."""
        return self._observed.named()

    def summary(self, level: float | None = None) -> pd.DataFrame:
        """The intervals as a table.

        Args:
            level: The probability within an interval, if it is not this result's own.

        Returns:
            One row per state: the ``mean`` of its probability, and the interval from ``low`` to ``high``.
        """
        states = [self._observed.network.states[name] for name in self.variables]
        index = pd.MultiIndex.from_product(states, names=self.variables)
        table = self.posterior.summary(self.level if level is None else level)[["mean", "low", "high"]]
        return table.set_axis(index).reset_index(allow_duplicates=True)

    def to_arviz(self) -> Container:
        """The draws in ArviZ's own container."""
        return self.posterior.to_arviz()

    def plot(self) -> Figure:
        """The intervals, above the CPD rows that contribute most to them."""
        table, sources = self.summary(), self.sources.head(MOST_BARS)
        names = np.array([", ".join(map(str, row)) for row in table.iloc[:, :-3].to_numpy()])
        mean, low, high = table.iloc[:, -3:].to_numpy().T
        top = np.sort(np.argsort(-mean, kind="stable")[:MOST_BARS])
        heights = [0.9 + 0.25 * count for count in (len(top), len(sources)) if count]
        with canvas(len(heights), height=sum(heights) / len(heights)) as (figure, axes):
            if grid := axes[0].get_gridspec():
                grid.set_height_ratios(heights)
            figure.set_layout_engine("constrained", hspace=0.08)
            axes[0].hlines(range(len(top)), low[top], high[top], color=colour(0), linewidth=5, alpha=0.4)
            axes[0].plot(mean[top], range(len(top)), "o", color=colour(0), clip_on=False)
            name_rows(axes[0], names[top], 50)
            axes[0].set(xlim=(0, None), xlabel=f"probability, with {self._interval}")
            if len(sources):
                axes[1].barh(range(len(sources)), 100 * sources["share"], color=colour(1))
                name_rows(axes[1], map(_row, sources.to_dict("records")), 50)
                axes[1].set(xlabel="share of the variance (%)")
        return figure

    @property
    def _interval(self) -> str:
        return f"{100 * self.level:.10g}% interval"

    def _headline(self) -> str:
        table = self.summary()
        *states, mean, low, high = table.astype(object).iloc[int(np.argmax(table.iloc[:, -3]))]
        event = ", ".join(f"{name} = {state}" for name, state in zip(self.variables, states, strict=True))
        given = self._observed.described("Given {}: ")
        text = f"{given}{event} has a probability of {chance(mean)} ({self._interval} {chance(low)} to {chance(high)})."
        for first in self.sources.head(1).to_dict("records"):
            text += f" The largest source of doubt is {_row(first)}, with {first['share']:.0%} of the variance"
            text += f" and {number(first['rows'])} row{'s' * (first['rows'] != 1)} of data."
        return text + failures(self._observed.checks)

    def _page(self) -> Page:
        advice = (
            "A share is the part of the answer's variance that knowing one CPD row exactly would remove. New cases "
            "that match the first rows' conditions narrow the interval most."
        )
        sections = [
            Section("Probabilities", "", self.summary(), {"The intervals, and their sources.": self.plot()}),
            Section("What data to collect", advice, self.sources)
            if len(self.sources)
            else Section("What data to collect", "No single CPD row accounts for a measurable share of the variance."),
            posterior_section(self.posterior),
        ]
        method = {
            "Model": self._observed.network.described(),
            "Method": "Exact inference under each draw of the CPDs. The edges are taken as known.",
            "Seed": self.seed,
        }
        title = f"Query with intervals: {', '.join(map(str, self.variables))}"
        return Page(title, self._headline(), sections, self.checks, method)


def _row(source: Mapping[Label, object]) -> str:
    return f"P({source['variable']}{' | ' * bool(source['given'])}{source['given']})"
