"""The value of perfect information."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from suite.core.arguments import non_negative
from suite.core.display import number
from suite.core.errors import SuiteError, listing, shown
from suite.core.figures import canvas, colour, short
from suite.core.names import match
from suite.core.progress import tracked
from suite.graphs.decisions.diagram import draw
from suite.graphs.decisions.elimination import TIE, Problem
from suite.graphs.evidence import Observed
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from suite.graphs.decisions.network import DecisionNetwork
    from suite.graphs.network import Evidence

MOST_BARS = 15
COLUMNS = ["variable", "before", "expected_utility", "value", "cost", "net"]


@dataclass(frozen=True, eq=False, repr=False)
class Information(Result):
    """What each variable is worth knowing, one at a time: ``information["Oil"]``. ``expected_utility`` is with none.

    ``unavailable`` lists the variables that come too late for the decision.
    """

    network: DecisionNetwork
    observed: Observed
    expected_utility: float
    unavailable: tuple[Any, ...]
    _rows: tuple[tuple[Any, ...], ...]

    @classmethod
    def of(
        cls,
        network: DecisionNetwork,
        variables: Any,
        evidence: Evidence,
        costs: Mapping[Any, float] | None,
        before: Any,
    ) -> Information:
        model, names = network.model, network.model.variables
        problem = Problem(network, observed := Observed.of(model, evidence))
        if not problem.open:
            raise SuiteError("The evidence fixes every decision, so no observation can change one.")
        if not isinstance(costs := {} if costs is None else costs, Mapping):
            raise SuiteError(f"Costs are a dict such as {{'Scan': 20}}, not {shown(costs)}.")
        prices = {model.position(x): non_negative(cost, f"The cost of {shown(x)}") for x, cost in costs.items()}
        asked = model.positions(variables) or list(prices)
        if chosen := [names[at] for at in (*asked, *prices) if at in problem.decisions]:
            raise SuiteError(f"{shown(chosen[0])} is a decision. Only a chance variable can be observed.")
        moments = problem.open
        if before is not None:
            moments = [model.position(match(before, [names[at] for at in moments], "open decision"))]
        base, rows, late = float(problem.solve().utility[0]), [], []
        candidates = [at for at in asked or range(len(names)) if at not in (*problem.decisions, *observed.hard)]
        for at in tracked(candidates, "Valuing observations"):
            causes = problem.causes(at)
            after = problem.open[problem.open.index(causes[-1]) + 1 :] if causes else problem.open
            if (moment := next((decision for decision in moments if decision in after), None)) is None:
                if asked:
                    raise SuiteError(
                        f"{shown(names[at])} depends on the decision {shown(names[causes[-1]])}, so it can't be "
                        f"observed before {shown(names[moments[-1]])}."
                    )
                late.append(names[at])
                continue
            informed = Problem(network, observed, {at: moment}).solve()
            gain = float(informed.utility[0]) - base
            scale = max(abs(base), *(np.abs(x.values.max(axis=-2)).max() for x in informed.worths.values()))
            gain, cost = gain if gain > TIE * scale else 0.0, prices.get(at, 0.0)
            rows.append((names[at], names[moment], base + gain, gain, cost, gain - cost))
        return cls(network, observed, base, tuple(late), tuple(sorted(rows, key=lambda row: -row[-1])))

    def __getitem__(self, variable: Any) -> float:
        known = {self.network.model.variables[at]: 0.0 for at in self.observed.hard}
        values = known | {row[0]: row[3] for row in self._rows}
        return float(values[match(variable, values, "variable", "among those valued")])

    @property
    def best(self) -> Any:
        """The variable to observe next, or None if none is worth its cost."""
        return self._rows[0][0] if self._rows and self._rows[0][-1] > 0 else None

    def summary(self) -> pd.DataFrame:
        """Best first: the ``expected_utility`` if a variable is known ``before`` a decision, and its ``value``."""
        return pd.DataFrame(list(self._rows), columns=COLUMNS)

    def plot(self) -> Figure:
        """Each variable's value, against its cost."""
        table = self.summary().head(MOST_BARS)
        places = range(len(table))
        with canvas(height=1.2 + 0.32 * len(table)) as (figure, (axis,)):
            axis.barh(places, table["value"], color=colour(0), label="value")
            if table["cost"].any():
                axis.plot(table["cost"], places, "D", color=colour(1), label="cost", clip_on=False)
                axis.legend(loc="upper left", bbox_to_anchor=(1, 1))
            axis.set_yticks(places, list(map(short, table["variable"])))
            axis.set(xlabel="gain in expected utility", xlim=(0, None), ylim=(max(len(table), 1) - 0.5, -0.5))
        return figure

    def _headline(self) -> str:
        text = f"No single observation is worth making. The expected utility is {number(self.expected_utility)}."
        if self.best is not None:
            name, before, informed, _, cost, _ = self._rows[0]
            text = (
                f"Observe {name} before deciding {before}. It raises the expected utility from "
                f"{number(self.expected_utility)} to {number(informed)}{f', and costs {number(cost)}' * bool(cost)}."
            )
        return (f"Given {self.observed.described()}: " if self.observed.variables else "") + text

    def _page(self) -> Page:
        text = "Each variable is valued alone. Two that are worth little apart can be worth more together."
        if self.unavailable:
            text += f" These follow the decisions, so they can't be observed in time: {listing(self.unavailable)}."
        sections = [
            Section("What to observe", text, self.summary(), {"The value of perfect information.": self.plot()}),
            Section("The network", figures={"The network.": draw(self.network, self.observed.named())}),
        ]
        method = {"Model": self.network._headline(), "Method": "Exact: the network is solved again for each variable."}
        checks = self.network.fitted.checks if self.network.fitted else ()
        return Page("The value of information", self._headline(), sections, checks, method)
