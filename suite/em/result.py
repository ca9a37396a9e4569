"""What a fitted mixture and a fitted HMM share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from suite.core.figures import canvas, colour
from suite.report import Section
from suite.report.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_TABLES = 12


@dataclass(frozen=True, eq=False, repr=False)
class ComponentFit(Fit):
    """``candidates`` has a row for each k that was tried."""

    candidates: pd.DataFrame

    def plot_bic(self) -> Figure:
        """The BIC of each k that was tried, with the chosen one ringed."""
        with canvas(height=2.6) as (figure, (axis,)):
            axis.plot(self.candidates["k"], self.candidates["bic"], marker=".")
            axis.plot(self.model.k, self.bic, "o", markersize=11, fillstyle="none", color=colour(1))
            axis.set(xlabel="k", ylabel="BIC")
            axis.locator_params(axis="x", integer=True)
            axis.ticklabel_format(axis="y", useOffset=False)
        return figure

    def _headline(self) -> str:
        chosen = " BIC chose that number." * (len(self.candidates) > 1)
        return f"{self.model._headline()}{chosen} {super()._headline()}"

    def _sections(self) -> list[Section]:
        tables = list(getattr(self.model, "probabilities", {}).items())[:MOST_TABLES]
        sections = [Section(f"Probabilities of {name}", table=x.T.round(6).rename_axis(name)) for name, x in tables]
        if len(self.candidates) > 1:
            text = "A fit is sound if nothing has merged, emptied or collapsed onto a few rows."
            sections.append(Section("The choice of k", text, self.candidates, {"Lower is better.": self.plot_bic()}))
        return sections
