"""A distribution estimated from draws."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from suite.core.arguments import tails
from suite.core.arrays import Array
from suite.core.figures import canvas, short
from suite.prob import Distribution
from suite.prob.distribution import MOST_BARS
from suite.prob.weights import wilson
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from suite.graphs.sampling.samples import Samples


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Result):
    """``estimate[state]`` is a probability. ``standard_error`` and ``effective_size`` are Series indexed by state."""

    distribution: Distribution
    _errors: Array
    _sizes: Array
    _scale: float
    normalised: bool
    samples: Samples

    def __getitem__(self, state: Any) -> float:
        return self._scale * self.distribution[state]

    __iter__ = None

    def to_series(self) -> pd.Series:
        return self._scale * self.distribution.to_series()

    @property
    def standard_error(self) -> pd.Series:
        return pd.Series(self._scale * self._errors, self.to_series().index, name="se")

    @property
    def effective_size(self) -> pd.Series:
        """The effective sample size."""
        return pd.Series(self._sizes, self.to_series().index, name="ess")

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """One row per state: ``probability``, ``se``, the interval from ``low`` to ``high``, and ``ess``."""
        p, z = self.distribution.values.ravel(), special.ndtri(tails(level)[1])
        if self.normalised:  # Wilson's interval stays honest near 0 and 1.
            with np.errstate(divide="ignore"):  # An observed variable has no error, as if from endless draws.
                low, high = wilson(p, (p * (1 - p) + 1 / self._sizes) / self._errors**2, z)
        else:
            low, high = (p - z * self._errors).clip(0), p + z * self._errors
        columns = {"probability": p, "se": self._errors, "low": low, "high": high}
        table = self._scale * pd.DataFrame(columns, self.to_series().index)
        return table.assign(ess=self._sizes).reset_index(allow_duplicates=True)

    def plot(self) -> Figure:
        """The likeliest states, with their 95% intervals."""
        table = self.summary().iloc[np.sort(np.argsort(-self.distribution.values.ravel())[:MOST_BARS])]
        p, _, low, high, _ = table.iloc[:, -5:].to_numpy().T
        with canvas(height=1.1 + 0.3 * len(table)) as (figure, (axis,)):
            axis.barh(range(len(table)), p, xerr=[p - low, high - p], capsize=3)
            axis.set_yticks(
                range(len(table)), [short(", ".join(map(str, row)), 40) for row in table.iloc[:, :-5].to_numpy()]
            )
            axis.set(xlabel="probability", ylim=(len(table) - 0.5, -0.5))
            axis.set_title(short(", ".join(map(str, self.distribution.variables)), 70), loc="left")
        return figure

    def _headline(self) -> str:
        names = ", ".join(map(str, self.distribution.variables))
        return (
            f"{f'P({names})' if self.normalised else f'P({names} and the evidence)'}, from {self.samples._headline()}"
        )

    def _page(self) -> Page:
        page = self.samples._page(list(self.distribution.variables))
        first = Section("Estimate", table=self.summary(), figures={"With 95% intervals.": self.plot()})
        answer = f"{self.distribution.likeliest()} That is an estimate from {page.answer}"
        return replace(page, answer=answer, sections=[first, *page.sections[1:]])
