"""A mixture: each row comes from one of k components."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from suite.core.arguments import whole
from suite.core.arrays import Array, frozen
from suite.core.errors import SuiteError, counted, shown
from suite.core.files import Sheet, file_of
from suite.core.random import Seed, generator
from suite.data.table.columns import Columns
from suite.data.table.reading import read_parts
from suite.em import given
from suite.em.components import Components
from suite.em.discrete import logs_of, shares_of
from suite.em.kernels import normalise
from suite.em.reading import as_table
from suite.em.rows import Rows, refuse_size
from suite.em.survey import Survey


@dataclass(frozen=True, eq=False, repr=False)
class Mixture(Components):
    """Its methods take a table with the model's columns, or an array with them in order. Cells may be empty."""

    kind: ClassVar[str] = "em.Mixture"
    noun: ClassVar[str] = "component"
    weights: Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "weights", frozen(self.weights))

    @classmethod
    def of(cls, weights: Any, *, columns: Any = None, **parameters: Any) -> Mixture:
        """A mixture with known ``means`` and ``covariances``, ``rates`` or ``probabilities``."""
        k = given.numbers(weights, "weights").size
        return cls(*given.written(k, columns, parameters), given.chances(weights, "weights", k))

    @property
    def k(self) -> int:
        """The number of components."""
        return len(self.weights)

    @property
    def parameter_count(self) -> int:
        """The free parameters."""
        return self.k - 1 + sum(family.parameter_count for family in self.families)

    def responsibilities(self, table: Any, *, encoding: str | None = None, sheet: Sheet = None) -> pd.DataFrame:
        """The probability that each row came from each component."""
        return self._answers(file_of(table, encoding, sheet), "responsibilities")

    def labels(self, table: Any, *, encoding: str | None = None, sheet: Sheet = None) -> pd.Series:
        """Each row's most probable component."""
        return self._answers(file_of(table, encoding, sheet), self.noun)

    def log_density(self, table: Any, *, encoding: str | None = None, sheet: Sheet = None) -> pd.Series:
        """The log density of each row's filled cells."""
        return self._answers(file_of(table, encoding, sheet), "log_density")

    def density(self, table: Any, *, encoding: str | None = None, sheet: Sheet = None) -> pd.Series:
        """The density of each row's filled cells, which is a probability if no column is Gaussian."""
        return np.exp(self.log_density(file_of(table, encoding, sheet))).rename("density")  # type: ignore[no-any-return, unused-ignore]

    def sample(self, n: int, *, rng: Seed = None) -> pd.DataFrame:
        """Simulated rows, with the component of each."""
        n, stream = whole(n, "n", 1), generator(rng)
        refuse_size(n, len(self.columns) + 1, "The sample")
        return self._drawn(stream.choice(self.k, n, p=self.weights), stream)

    def summary(self) -> pd.DataFrame:
        """A row for each component."""
        return pd.DataFrame({"weight": self.weights} | self._described(), self._index)

    def _headline(self) -> str:
        return f"A mixture of {counted(self.k, self.noun)} ({self._kinds()})."

    def _shares(self, rows: Rows) -> tuple[Array, Array]:
        shares = self._scores(rows, logs_of(self.weights)[:, None])
        return shares, normalise(shares)

    def _answers(self, table: Any, what: str) -> Any:
        parts = read_parts(as_table(table, self.columns), self._layout.wanted(), whole=True)
        refuse_size(sum(parts.gather(len)), self.k if what == "responsibilities" else 1, "The answer")
        return pd.concat(parts.gather(_answer, self, what))

    def _maximised(self, statistics: Sequence[Array], survey: Survey) -> Self:
        return replace(super()._maximised(statistics, survey), weights=shares_of(statistics[0], self.weights))

    def _reordered(self, order: Array) -> Self:
        return replace(super()._reordered(order), weights=self.weights[order])


def expect(rows: Rows, model: Mixture) -> list[Any]:
    """The E-step on one part: its log likelihood, then statistics that add."""
    log_likelihood, totals = 0.0, model._no_statistics()
    for _, batch in rows.batches():
        shares, densities = model._shares(batch)
        if not batch.plain:
            weights = batch.weighting()
            densities = densities[weights > 0] * weights[weights > 0]
        log_likelihood += densities.sum()
        model._add_statistics(totals, batch, shares)
    return [log_likelihood, *totals]


def _answer(frame: Columns, model: Mixture, what: str) -> Any:
    wide, labels = what == "responsibilities", what == model.noun
    found = np.empty((len(frame), model.k) if wide else len(frame), dtype=int if labels else float)
    for begin, batch in Rows.of(frame, model._layout).batches():
        shares, densities = model._shares(batch)
        if (wide or labels) and not np.isfinite(densities).all():
            row = frame.rows[begin + np.isfinite(densities).argmin()]
            raise SuiteError(f"Row {shown(row)} is impossible under every component, so it belongs to none.")
        found[begin : begin + len(batch)] = shares.T if wide else shares.argmax(axis=0) if labels else densities
    return pd.DataFrame(found, frame.rows, model._index) if wide else pd.Series(found, frame.rows, name=what)
