"""A scored table, written out and totalled."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import counted, listing
from suite.core.figures import canvas, colour, short
from suite.core.files import FilePath
from suite.core.names import Label, label
from suite.data import TableLike
from suite.data.sources.parquet import refuse_overwrite
from suite.data.table.columns import Columns
from suite.data.writing import extended, write_table
from suite.graphs.model.network import Model
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    import pyarrow as pa
    from matplotlib.figure import Figure

BINS = np.linspace(0, 1, 21)
SHOWN_ROWS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Scores(Result):
    """What scoring a table found.

    Attributes:
        target: The variable that was predicted.
        predicted: For each of its states, the number of rows in which it is the likeliest.
        expected: For each state, the sum of its probabilities over the rows.
        head: The predictions of the first 20 rows.
        checks: Which columns were used, and which were ignored.
    """

    kind: ClassVar[str] = "graphs.Scores"
    target: Label
    predicted: Array
    expected: Array
    head: pd.DataFrame
    checks: tuple[Check, ...]
    _histogram: Array
    _states: tuple[Label, ...]
    _model: str
    _drawn: bool

    def summary(self) -> pd.DataFrame:
        """For each state: the rows in which it is the likeliest, and the number of rows expected to have it."""
        return pd.DataFrame({"state": list(self._states), "predicted": self.predicted, "expected": self.expected})

    def plot(self) -> Figure:
        """How each state's probability is spread over the rows."""
        states, top = self._states, np.sort(np.argsort(-self.expected)[:8])
        with canvas() as (figure, (axis,)):
            steps = [axis.stairs(self._histogram[at], BINS, color=colour(i), linewidth=2) for i, at in enumerate(top)]
            axis.legend(
                steps,
                [short(states[at]) for at in top],
                title=short(self.target),
                loc="upper left",
                bbox_to_anchor=(1, 1),
            )
            axis.set(xlabel="probability", ylabel="rows")
        return figure

    def _headline(self) -> str:
        likeliest = self._states[self.predicted.argmax()]
        return (
            f"Scored {counted(self.predicted.sum(), 'row')}. {self.target} is most likely {likeliest} in "
            f"{self.predicted.max():,} of them. {self.checks[0].message}"
        )

    def _page(self) -> Page:
        sections = [
            Section(
                "Totals",
                "Expected is the sum of the probabilities.",
                self.summary(),
                {"Rows by probability.": self.plot()},
            ),
            Section("The first rows", table=self.head),
        ]
        way = "The mean and interval over draws of the CPDs" if self._drawn else "Exact"
        how = {"Model": self._model, "Method": f"{way}. An empty cell is unobserved."}
        return Page(f"Predictions of {self.target}", self._headline(), sections, self.checks, how)


def run_through(parts: Iterator[pa.Table], table: TableLike, out: FilePath | None) -> None:
    """Score every chunk of the table, and write them if there is an ``out``."""
    if out is None:
        list(parts)
    else:
        refuse_overwrite(table, out)
        write_table(parts, out)


def scored(
    network: Model,
    table: TableLike,
    target: Label,
    out: FilePath | None,
    answers: Iterator[tuple[Columns, pd.DataFrame]],
    intervals: bool = False,
) -> Scores:
    """Total each chunk's ``answers``, and write the table with them to ``out``."""
    target = network.variables[network.position(target)]
    states, heads, columns = network.states[target], list[pd.DataFrame](), list[str]()
    predicted, expected = np.zeros(len(states), int), np.zeros(len(states))
    histogram = np.zeros((len(states), len(BINS) - 1))

    def parts() -> Iterator[pa.Table]:
        for chunk, answer in answers:
            posterior = pd.DataFrame(answer["mean"]) if intervals else answer
            p = posterior.to_numpy()
            predicted[:] += np.bincount(p.argmax(axis=1), minlength=len(states))
            expected[:] += p.sum(axis=0)
            histogram[:] += [np.histogram(column.clip(0, 1), BINS)[0] for column in p.T]
            added = posterior.rename(columns=lambda state: f"P({target}={state})")
            added.insert(0, f"predicted {target}", posterior.idxmax(axis=1).to_numpy())
            if intervals:
                ends = {f"{end} P({target}={x})": answer[end, x].to_numpy() for x in states for end in ("low", "high")}
                added = added.assign(**ends)
            if not heads:
                head = added.head(SHOWN_ROWS)
                heads.append(head.set_axis(head.index.to_flat_index().rename("row")))
                columns.extend(chunk.titles)
            if out is not None:
                yield extended(chunk.carried, added)

    run_through(parts(), table, out)
    checks = (columns_check(network, target, columns),)
    return Scores(target, predicted, expected, heads[0], checks, histogram, states, network.described(), intervals)


def columns_check(network: Model, target: Label, columns: list[str]) -> Check:
    """Which of a table's columns were used as evidence."""
    known = set(map(label, network.variables)) - {label(target)}
    ignored = [name for name in columns if name not in known]
    message = f"{counted(len(columns) - len(ignored), 'column')} used as evidence."
    misspelt = set(ignored) - {label(target)} and known.difference(columns)  # Possibly: a spare on each side.
    return Check("columns", not misspelt, message + (f" Not used: {listing(ignored)}." if ignored else ""))
