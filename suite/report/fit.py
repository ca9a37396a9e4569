"""What every fit by EM shares."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from suite.core.arrays import Array, frozen
from suite.core.checks import Check
from suite.core.display import number
from suite.core.em import Climb, Model, Statistics
from suite.core.figures import canvas
from suite.core.saving import State
from suite.report.page import Page, Section
from suite.report.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """A fitted ``model``. ``log_likelihood`` is the total over rows, and ``message`` says why the fit stopped.

    ``history[i]`` is the objective after i iterations: the log likelihood, plus the log prior if there is one.
    """

    kind: ClassVar[str] = "em.Fit"
    model: Any
    log_likelihood: float
    history: Array
    converged: bool
    message: str
    rows: float
    checks: tuple[Check, ...]
    seed: int

    @classmethod
    def of(
        cls, climb: Climb[Model, Statistics], rows: float, seed: int, checks: Sequence[Check] = (), **fields: Any
    ) -> Self:
        """From the loop's result. ``fields`` are a subclass's own, and may replace ``model``."""
        starts = f" It is the best of {len(climb.rivals):,} starts." * (len(climb.rivals) > 1)
        shared: State = {
            "model": climb.model, "log_likelihood": climb.log_likelihood, "history": frozen(climb.history),
            "converged": climb.converged, "message": climb.message, "rows": rows, "seed": seed,
            "checks": (Check("convergence", climb.converged, climb.message + starts), *checks),
        }  # fmt: skip
        return cls(**shared | fields)

    @property
    def bic(self) -> float:
        """-2 log likelihood + parameters x log rows. Lower is better."""
        return float(-2 * self.log_likelihood + self.model.parameter_count * math.log(self.rows))

    def summary(self) -> pd.DataFrame:
        """The model's own summary, or the history if it has none."""
        return self.model.summary() if hasattr(self.model, "summary") else pd.DataFrame({"objective": self.history})

    def plot(self) -> Figure:
        """The objective at each iteration."""
        return self.plot_history()

    def plot_history(self) -> Figure:
        """The objective at each iteration."""
        return plot_history(self.history)

    def _headline(self) -> str:
        failed = "".join(f" {check.message}" for check in self.checks[1:] if not check.passed)
        return f"The log likelihood is {self.log_likelihood:,.3f} on {number(self.rows)} rows. {self.message}{failed}"

    def _sections(self) -> list[Section]:
        return [Section("The model", table=self.summary())]

    def _page(self, title: str = "Fitted model", model: str = "") -> Page:
        history = Section("Convergence", figures={"The objective, which EM never lowers.": self.plot_history()})
        method = ({"Model": model} if model else {}) | {"Method": "Expectation-maximisation", "Seed": str(self.seed)}
        return Page(title, self._headline(), [*self._sections(), history], self.checks, method)


def plot_history(history: Array) -> Figure:
    with canvas(height=2.6) as (figure, (axis,)):
        axis.plot(np.arange(len(history)), history, marker="." if len(history) < 60 else "")
        axis.set(xlabel="iteration", ylabel="objective")
        axis.locator_params(axis="x", integer=True)
        axis.ticklabel_format(axis="y", useOffset=False)
    return figure
