"""The answer to a MAP query on a grid."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.figures import canvas
from suite.graphs.results.assignment import Best
from suite.report import Page, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Labelling(Best[Array]):
    """The best labels of a grid.

    Attributes:
        assignment: An array with a label for each pixel.
        log_score: The sum of the factors' natural logs.
        bound: No assignment scores higher.
        optimal: Whether this one is proven to be the best.
        method: The method that found it.
        timed_out: Whether the time limit ended the search.
    """

    kind: ClassVar[str] = "graphs.Labelling"
    _unary: Array

    def summary(self) -> pd.DataFrame:
        """For each label, its pixels, and how many of them would have another without their neighbours."""
        labels, alone = self._unary.shape[2], self._unary.argmax(axis=2)
        pixels, changed = (
            np.bincount(x.ravel(), minlength=labels)
            for x in (self.assignment, self.assignment[self.assignment != alone])
        )
        return pd.DataFrame({"label": range(labels), "pixels": pixels, "changed": changed})

    def plot(self) -> Figure:
        """Each pixel's own best label, beside the best labelling."""
        with canvas(1, 2, height=4.4) as (figure, axes):
            for axis, image, title in zip(
                axes,
                (self._unary.argmax(axis=2), self.assignment),
                ("Each pixel alone", "With its neighbours"),
                strict=True,
            ):
                axis.imshow(image, cmap="Blues", vmin=0, vmax=max(self._unary.shape[2] - 1, 1), interpolation="nearest")
                axis.set(title=title, xticks=[], yticks=[])
                axis.spines[:].set_visible(True)
        return figure

    def _headline(self) -> str:
        rows, columns = self.assignment.shape
        return f"The best labelling of {rows:,} by {columns:,} pixels. {self._proof()}"

    def _page(self) -> Page:
        section = Section("Labels", table=self.summary(), figures={"Darker is a higher label.": self.plot()})
        return Page("Most probable labelling", self._headline(), [section], self.checks, {"Method": self.method})
