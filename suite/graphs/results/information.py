"""The value of perfect information."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import pandas as pd

from suite.core.checks import Check
from suite.core.display import number
from suite.core.errors import listing
from suite.core.figures import canvas, colour, name_rows
from suite.core.names import Label, match
from suite.graphs.decisions.information import Gain
from suite.graphs.drawing.influence import draw
from suite.graphs.model.evidence import Observed
from suite.graphs.model.influence import Diagram
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_BARS = 15


@dataclass(frozen=True, eq=False, repr=False)
class Information(Result):
    """What each variable is worth knowing, one at a time: ``information["Oil"]``.

    Attributes:
        expected_utility: That of the best policy with no further observation.
        unavailable: The variables that come too late for the decision.
        checks: Those of the fitted network, if there is one.
    """

    kind: ClassVar[str] = "graphs.Information"
    expected_utility: float
    unavailable: tuple[Label, ...]
    checks: tuple[Check, ...]
    _gains: list[Gain]
    _diagram: Diagram
    _observed: Observed

    def __getitem__(self, variable: Label) -> float:
        values = dict.fromkeys(self._diagram.chance.names(self._observed.hard), 0.0)
        values |= {name: value for name, _, _, value, _, _ in self._gains}
        return values[match(variable, values, "variable", "among those valued")]

    @property
    def best(self) -> Label:
        """The variable to observe next, or None if none is worth its cost."""
        return self._gains[0][0] if self._gains and self._gains[0][-1] > 0 else None

    def summary(self) -> pd.DataFrame:
        """Best first: the ``expected_utility`` if a variable is known ``before`` a decision, and its ``value``."""
        return pd.DataFrame(self._gains, columns=Gain._fields)

    def plot(self) -> Figure:
        """Each variable's value, against its cost."""
        table = self.summary().head(MOST_BARS)
        places = range(len(table))
        with canvas(height=1.2 + 0.32 * len(table)) as (figure, (axis,)):
            axis.barh(places, table["value"], color=colour(0), label="value")
            if table["cost"].any():
                axis.plot(table["cost"], places, "D", color=colour(1), label="cost", clip_on=False)
                axis.legend(loc="upper left", bbox_to_anchor=(1, 1))
            name_rows(axis, table["variable"])
            axis.set(xlabel="gain in expected utility", xlim=(0, None))
        return figure

    def _headline(self) -> str:
        text = f"No single observation is worth making. The expected utility is {number(self.expected_utility)}."
        if self.best is not None:
            name, before, informed, _, cost, _ = self._gains[0]
            text = (
                f"Observe {name} before deciding {before}. It raises the expected utility from "
                f"{number(self.expected_utility)} to {number(informed)}{f', and costs {number(cost)}' * bool(cost)}."
            )
        return self._observed.described("Given {}: ") + text

    def _page(self) -> Page:
        text = "Each variable is valued alone. Two that are worth little apart can be worth more together."
        if self.unavailable:
            text += f" These follow the decisions, so they can't be observed in time: {listing(self.unavailable)}."
        sections = [
            Section("What to observe", text, self.summary(), {"The value of perfect information.": self.plot()}),
            Section("The network", figures={"The network.": draw(self._diagram, self._observed.named())}),
        ]
        method = {"Model": self._diagram.described(), "Method": "Exact: the network is solved again for each variable."}
        return Page("The value of information", self._headline(), sections, self.checks, method)
