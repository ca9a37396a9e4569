"""A Monte Carlo estimate, with its error and the checks behind it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.display import number
from suite.core.figures import GREY, canvas
from suite.core.intervals import student_margin
from suite.prob.montecarlo.tails import ROUNDING, check_tail, check_variation
from suite.prob.weights import effective_size, weighted_mean
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Estimate(Result):
    """A Monte Carlo estimate of one number.

    Attributes:
        name: What is estimated, such as "E[f]" or "log Z".
        method: How, in words.
        value: The estimate. It keeps the raw average even where that is unreliable.
        standard_error: Its Monte Carlo error, which is infinite unless it is ``reliable``.
        effective_size: How many independent draws of equal weight would be as precise.
        n: The number of draws.
        checks: Whether the weights, the tails and the variation let the error be believed.
        history: The estimate after each of up to 200 numbers of draws.
    """

    kind: ClassVar[str] = "prob.Estimate"
    name: str
    method: str
    value: float
    standard_error: float
    effective_size: float
    n: int
    checks: tuple[Check, ...]
    history: pd.Series

    def __post_init__(self) -> None:
        if not self.reliable:
            object.__setattr__(self, "standard_error", math.inf)

    @property
    def reliable(self) -> bool:
        """Whether no check invalidates the estimate."""
        return not any(check.invalidates for check in self.checks)

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """Student's interval for the Monte Carlo error.

        Args:
            level: The probability that an interval covers the true value.

        Returns:
            Its two ends, which are infinite unless the estimate is ``reliable``.

        Raises:
            SuiteError: If ``level`` is not between 0 and 1.
        """
        half = float(student_margin(self.standard_error, self.effective_size, level))
        return self.value - half, self.value + half

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The estimate as a table.

        Args:
            level: The probability that an interval covers the true value.

        Returns:
            One row, with ``quantity``, ``mean``, ``standard_error``, ``low``, ``high``, ``ess`` and ``reliable``.

        Raises:
            SuiteError: If ``level`` is not between 0 and 1.
        """
        row = (self.name, self.value, self.standard_error, *self.interval(level), self.effective_size, self.reliable)
        return pd.DataFrame([row], columns=["quantity", "mean", "standard_error", "low", "high", "ess", "reliable"])

    def plot(self) -> Figure:
        """The estimate as the draws accumulate. Jumps late in the run betray a heavy tail."""
        with canvas() as (figure, (axis,)):
            axis.plot(self.history.index, self.history, label="estimate so far")
            if self.reliable:
                axis.axhspan(*self.interval(), color=GREY, alpha=0.25, lw=0, label="final 95% interval")
            axis.set(xscale="log", xlabel="draws", ylabel=self.name)
            axis.xaxis.set_major_formatter("{x:,.0f}")  # The default labels of a log axis are formulas.
            axis.xaxis.set_minor_formatter("")
            axis.set_title(self.method + ("" if self.reliable else " (unreliable)"), loc="left")
            axis.legend()
        return figure

    def _headline(self) -> str:
        if not self.reliable:
            return f"No reliable estimate of {self.name}. {complaints(self.checks)}"
        low, high = map(number, self.interval())
        return f"{self.name} is about {number(self.value)} (95% interval {low} to {high})."

    def _page(self) -> Page:
        section = Section("Estimate", table=self.summary(), figures={"The estimate as draws accumulate.": self.plot()})
        method = {"Method": self.method, "Draws": f"{self.n:,}"}
        return Page("Monte Carlo estimate", self._headline(), [section], self.checks, method)


def complaints(checks: Sequence[Check]) -> str:
    """What the invalidating checks say."""
    return " ".join(check.message for check in checks if check.invalidates)


def running_mean(values: Array, weights: Array) -> pd.Series:
    """The weighted mean of the first draws, at up to 200 lengths."""
    lengths = np.unique(np.geomspace(min(10, len(values)), len(values), 200).round().astype(int))
    totals, sums = np.cumsum(weights)[lengths - 1], np.cumsum(weights * values)[lengths - 1]
    return pd.Series(sums[totals > 0] / totals[totals > 0], pd.Index(lengths[totals > 0], name="draws"))


def average(
    values: Array, weights: Array | None, name: str, method: str, checks: Sequence[Check] = (), *, terms: bool = False
) -> Estimate:
    """The mean under weights that sum to one, or under equal ones, with the delta method's error.

    ``terms`` marks values that already hold their importance weights, which an ideal proposal makes constant.
    """
    scale = float(np.abs(values).max()) or 1.0  # Squares of the raw values could overflow or vanish.
    scaled, weights = values / scale, np.full(len(values), 1 / len(values)) if weights is None else weights
    mean, error, size = weighted_mean(scaled, weights)
    deviations = weights * (scaled - mean)
    if not (terms and mean and np.ptp(scaled) < ROUNDING):
        checks = [*checks, check_variation(deviations), check_tail(np.abs(deviations), "values")]
    size = effective_size(np.abs(scaled)) if terms else size
    history = running_mean(scaled, weights) * scale
    return Estimate(name, method, mean * scale, error * scale, size, len(values), tuple(checks), history)
