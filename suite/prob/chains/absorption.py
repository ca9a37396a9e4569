"""Where a chain ends up, and how soon."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from suite.core.checks import Check
from suite.core.display import number
from suite.core.errors import counted, shown
from suite.core.figures import GREY, canvas, name_rows, short
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_BARS, MOST_ENDS = 25, 9


@dataclass(frozen=True, repr=False, eq=False)
class Absorption(Result):
    """Where a chain ends up and how soon, from ``MarkovChain.absorption``.

    Attributes:
        probabilities: The chance of each end, with a row for each starting state.
        steps: The expected number of steps from each starting state to any end.
    """

    kind: ClassVar[str] = "prob.Absorption"
    checks: ClassVar[tuple[Check, ...]] = ()
    probabilities: pd.DataFrame
    steps: pd.Series

    def summary(self) -> pd.DataFrame:
        """One row per starting state."""
        return pd.concat([self.probabilities, self.steps], axis=1)

    def plot(self) -> Figure:
        """Both answers, for up to 25 evenly spaced starting states."""
        rows = np.unique(np.linspace(0, len(self.steps) - 1, MOST_BARS).round().astype(int))
        shares, places = self.probabilities.iloc[rows].to_numpy(), np.arange(len(rows))
        ends = np.sort(np.argsort(-shares.sum(axis=0))[:MOST_ENDS])
        parts = [(short(self.probabilities.columns[end], 18), shares[:, end]) for end in ends]
        if len(ends) < shares.shape[1]:
            parts.append(("others", np.delete(shares, ends, axis=1).sum(axis=1)))
        with canvas(1, 2, height=1.5 + 0.28 * len(rows)) as (figure, (left, right)):
            edges = np.cumsum([np.zeros(len(rows)), *(part for _, part in parts)], axis=0)
            bars = [left.barh(places, part, left=edge) for (_, part), edge in zip(parts, edges, strict=False)]
            figure.legend(bars, [name for name, _ in parts], loc="outside upper left", ncols=5)  # type: ignore[call-overload]
            name_rows(left, self.steps.index[rows])
            left.set(xlabel="probability of each end", ylabel="starting state")
            right.barh(places, self.steps.iloc[rows], color=GREY)
            right.set(xlabel="expected steps", yticks=[], ylim=left.get_ylim())
        return figure

    def _headline(self) -> str:
        return (
            f"The chain has {counted(self.probabilities.shape[1], 'possible end')}. The longest expected wait is "
            f"{number(self.steps.max())} steps, from {shown(self.steps.idxmax())}."
        )

    def _section(self) -> Section:
        table = pd.concat([self.probabilities.iloc[:, :MOST_BARS], self.steps], axis=1)
        return Section("Absorption", self._headline(), table, {"Where the chain ends, and how soon.": self.plot()})

    def _page(self) -> Page:
        return Page("Absorption", self._headline(), [self._section()])
