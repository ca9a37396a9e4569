"""A table that a Gaussian network scored, written out and totalled."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from suite.core.arguments import fraction
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.display import number
from suite.core.errors import counted
from suite.core.figures import GREY, canvas, colour, short
from suite.core.files import FilePath
from suite.core.names import Label, label
from suite.data import TableLike
from suite.data.writing import extended
from suite.graphs.gaussian.model import Equations
from suite.graphs.gaussian.rows import predictions
from suite.graphs.results.gaussian import cautioned, interval
from suite.graphs.results.scores import SHOWN_ROWS, columns_check, run_through
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    import pyarrow as pa
    from matplotlib.figure import Figure

MOST_POINTS = 2000


@dataclass(frozen=True, eq=False, repr=False)
class GaussianScores(Result):
    """What scoring a table with a Gaussian network found.

    Attributes:
        target: The variable that was predicted.
        rows: How many rows were scored.
        mean: The mean of their predictions.
        known: The rows in which the target's own cell is filled.
        rmse: The root mean square error in those rows, or NaN if there are none.
        coverage: The share of them in which the value is within its interval.
        level: The probability within an interval.
        head: The predictions of the first 20 rows.
        checks: Which columns were used, and which were ignored, and then the fit's failed checks.
    """

    kind: ClassVar[str] = "graphs.GaussianScores"
    target: Label
    rows: int
    mean: float
    known: int
    rmse: float
    coverage: float
    level: float
    head: pd.DataFrame
    checks: tuple[Check, ...]
    _points: Array  # The predictions and the true values of evenly spaced rows.
    _model: str

    def summary(self) -> pd.DataFrame:
        """One row: how many were scored, their mean prediction and, where the target is known, how well it did."""
        names = ("rows", "mean", "known", "rmse", "coverage")[: 5 if self.known else 2]
        return pd.DataFrame({name: [getattr(self, name)] for name in names})

    def plot(self) -> Figure:
        """The true values against the predictions or, where they aren't known, a histogram of the predictions."""
        predicted, actual = self._points
        with canvas() as (figure, (axis,)):
            if np.isnan(actual).all():
                axis.hist(predicted, 30, color=colour(0))
                axis.set(ylabel=f"rows, of {len(predicted):,}")
            else:
                axis.scatter(predicted, actual, 8, color=colour(0), alpha=0.5, linewidths=0)
                axis.axline((self.mean, self.mean), slope=1, color=GREY, linestyle=":")
                axis.set(ylabel=short(self.target))
            axis.set(xlabel=f"predicted {short(self.target)}")
        return figure

    def _headline(self) -> str:
        judged = (
            f" In the {counted(self.known, 'row')} where it is known, the root mean square error is {number(self.rmse)}"
            f", and {self.coverage:.1%} are within their {100 * self.level:g}% intervals."
        )
        scored = f"Scored {counted(self.rows, 'row')}. The mean prediction of {self.target} is {number(self.mean)}."
        return f"{scored}{judged * bool(self.known)} {self.checks[0].message}{cautioned(self.checks[1:])}"

    def _page(self) -> Page:
        figures = {f"The predictions, of up to {MOST_POINTS:,} evenly spaced rows.": self.plot()}
        sections = [Section("Totals", "", self.summary(), figures), Section("The first rows", table=self.head)]
        how = {
            "Model": self._model,
            "Method": "Exact, with the coefficients taken as known. An empty cell is unobserved.",
        }
        return Page(f"Predictions of {self.target}", self._headline(), sections, self.checks, how)


def scored(
    model: Equations, table: TableLike, at: int, out: FilePath | None, level: float, cautions: tuple[Check, ...]
) -> GaussianScores:
    """Total the predictions of one variable, and write the table with them to ``out``."""
    target, level = model.graph.variables[at], fraction(level, "level")
    heads, titles, points, totals = list[pd.DataFrame](), list[str](), list[Array](), np.zeros(5)

    def parts() -> Iterator[pa.Table]:
        for chunk, mean, sd in predictions(model, table, at, out is not None):
            found, actual = interval(mean, sd, level), chunk.numbers.get(label(target), np.full(len(chunk), np.nan))
            inside, errors = (found["low"] <= actual) & (actual <= found["high"]), actual - mean
            totals[:] += len(chunk), mean.sum(), np.isfinite(errors).sum(), np.nansum(errors**2), inside.sum()
            points.append(np.array([mean, actual]))
            names = [f"{word} {target}" for word in ("predicted", "sd", "low", "high")]
            added = pd.DataFrame(dict(zip(names, found.values(), strict=True)), chunk.rows)
            if not heads:
                heads.append((head := added.head(SHOWN_ROWS)).set_axis(head.index.to_flat_index().rename("row")))
                titles.extend(chunk.titles)
            if out is not None:
                yield extended(chunk.carried, added)

    run_through(parts(), table, out)
    rows, total, known, squares, covered = totals.tolist()
    rmse, coverage = ((squares / known) ** 0.5, covered / known) if known else (np.nan, np.nan)
    shown = np.hstack(points)[:, :: 1 + int(rows) // MOST_POINTS].copy()
    checks = (columns_check(model.graph, target, titles), *cautions)
    return GaussianScores(
        target, int(rows), total / rows, int(known), rmse, coverage, level, heads[0], checks, shown, model.described()
    )
