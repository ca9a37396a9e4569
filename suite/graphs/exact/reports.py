"""A query and a scored table as results, with their reports."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import SuiteError, counted, listing
from suite.core.figures import canvas, colour, short
from suite.core.names import label
from suite.data import TableLike
from suite.data.sources.parquet import refuse_overwrite
from suite.data.table.columns import Columns
from suite.data.writing import extended, write_table
from suite.graphs.evidence import Observed
from suite.graphs.exact import rows
from suite.graphs.exact.marginals import method
from suite.prob import Distribution
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from suite.core.files import FilePath
    from suite.graphs.network import Network

BINS = np.linspace(0, 1, 21)
SHOWN_ROWS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Result):
    """A query's ``posterior`` beside its ``prior``, with the network drawn around it."""

    observed: Observed
    posterior: Distribution
    prior: Distribution

    def summary(self) -> pd.DataFrame:
        """One row per state, with its probability after and before the evidence."""
        table = self.posterior.summary()
        table.insert(table.shape[1], "prior", self.prior.values.ravel(), allow_duplicates=True)
        return table

    def plot(self) -> Figure:
        """The network with posterior bars, or the posterior alone if the rest is too costly."""
        try:
            return self.observed.network.marginals(self.observed.named()).plot(list(self.posterior.variables))
        except SuiteError:
            return self.posterior.plot()

    def _headline(self) -> str:
        return (f"Given {self.observed.described()}: " if self.observed.variables else "") + self.posterior.likeliest()

    def _table(self) -> pd.DataFrame:
        return self.summary().map(lambda value: f"{value:.6g}" if isinstance(value, float) else value)

    def _page(self) -> Page:
        text = "The prior is the probability before any evidence."
        sections = [
            Section("Probabilities", text, self.summary(), {"The posterior.": self.posterior.plot()}),
            Section("The network", figures={"Each variable's posterior, with the evidence marked.": self.plot()}),
        ]
        return Page(
            f"Query: {', '.join(map(str, self.posterior.variables))}",
            self._headline(),
            sections,
            method=method(self.observed),
        )


@dataclass(frozen=True, eq=False, repr=False)
class Scores(Result):
    """What scoring a table found. ``head`` holds the first rows; ``checks`` says which columns were ignored."""

    network: Network
    target: Any
    predicted: Array
    histogram: Array
    expected: Array
    head: pd.DataFrame
    checks: tuple[Check, ...]
    drawn: bool = False

    @classmethod
    def of(
        cls,
        network: Network,
        table: TableLike,
        target: Any,
        out: FilePath | None,
        intervals: Iterator[tuple[Columns, pd.DataFrame]] | None = None,
    ) -> Scores:
        """Score in chunks, and write the table with its new columns to ``out``.

        ``intervals`` gives each chunk with its mean, low and high, in place of the exact answers.
        """
        target = network.variables[network.position(target)]
        states, heads, columns = network.states[target], list[pd.DataFrame](), list[str]()
        predicted, expected, histogram = (
            np.zeros(len(states), int),
            np.zeros(len(states)),
            np.zeros((len(states), len(BINS) - 1)),
        )

        def parts() -> Iterator[Any]:
            for chunk, answer in intervals or rows.posteriors(network, table, target, out is not None):
                posterior = answer["mean"] if intervals else answer
                p = posterior.to_numpy()
                predicted[:] += np.bincount(p.argmax(axis=1), minlength=len(states))
                expected[:] += p.sum(axis=0)
                histogram[:] += [np.histogram(column.clip(0, 1), BINS)[0] for column in p.T]
                added = posterior.rename(columns=lambda state: f"P({target}={state})")
                added.insert(0, f"predicted {target}", posterior.idxmax(axis=1).to_numpy())
                if intervals:
                    ends = {
                        f"{end} P({target}={x})": answer[end][x].to_numpy() for x in states for end in ("low", "high")
                    }
                    added = added.assign(**ends)
                if not heads:
                    head = added.head(SHOWN_ROWS)
                    heads.append(head.set_axis(head.index.to_flat_index().rename("row")))
                    columns.extend(chunk.titles)
                yield out and extended(chunk.carried, added)

        if out is None:
            for _ in parts():
                pass
        else:
            refuse_overwrite(table, out)
            write_table(parts(), out)
        known = set(map(label, network.variables)) - {label(target)}
        ignored = [name for name in columns if name not in known]
        message = f"{counted(len(columns) - len(ignored), 'column')} used as evidence."
        misspelt = set(ignored) - {label(target)} and known.difference(columns)  # Possibly: a spare on each side.
        check = Check("columns", not misspelt, message + (f" Not used: {listing(ignored)}." if ignored else ""))
        return cls(network, target, predicted, histogram, expected, heads[0], (check,), intervals is not None)

    def summary(self) -> pd.DataFrame:
        """For each state: the rows in which it is the likeliest, and the number of rows expected to have it."""
        return pd.DataFrame(
            {"state": list(self.network.states[self.target]), "predicted": self.predicted, "expected": self.expected}
        )

    def plot(self) -> Figure:
        """How each state's probability is spread over the rows."""
        states, top = self.network.states[self.target], np.sort(np.argsort(-self.expected)[:8])
        with canvas() as (figure, (axis,)):
            steps = [axis.stairs(self.histogram[at], BINS, color=colour(i), linewidth=2) for i, at in enumerate(top)]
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
        likeliest = self.network.states[self.target][self.predicted.argmax()]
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
        way = "The mean and interval over draws of the CPDs" if self.drawn else "Exact"
        how = {"Model": self.network._headline(), "Method": f"{way}. An empty cell is unobserved."}
        return Page(f"Predictions of {self.target}", self._headline(), sections, self.checks, how)
