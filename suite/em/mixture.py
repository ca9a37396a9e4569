"""A mixture: each row comes from one of k components."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from suite.core.arguments import whole
from suite.core.arrays import Array, frozen
from suite.core.errors import ImpossibleEvidence, counted, shown
from suite.core.files import Sheet, file_of
from suite.core.names import Names
from suite.core.parts import Parts
from suite.core.random import Seed, generator
from suite.data.table.columns import Columns
from suite.data.table.reading import read_parts
from suite.em.columns import Data, as_table
from suite.em.components import Components
from suite.em.data_summary import DataSummary
from suite.em.densities import normalise
from suite.em.discrete import logs_of, shares_of
from suite.em.observations import Observations, refuse_size
from suite.em.parameters import Tables, checked_shares, families_of, finite_array


@dataclass(frozen=True, eq=False, repr=False)
class Mixture(Components):
    """A mixture, in which each row comes from one of k components. Make one with ``Mixture.of`` or ``fit_mixture``.

    Attributes:
        columns: The modelled columns, in order.
        families: The Gaussian, Poisson and categorical parts, which are independent within a component. Read them
            through ``means``, ``covariances``, ``rates`` and ``probabilities``.
        missing: The further spellings of an empty cell that the fit was given.
        weights: The share of rows that each component gives.

    Examples:
        >>> from suite import em
        >>> model = em.Mixture.of([0.5, 0.5], means=[0, 10], covariances=[1, 1])
        >>> model.labels([0.3, 9.1]).tolist()
        [0, 1]
    """

    kind: ClassVar[str] = "em.Mixture"
    noun: ClassVar[str] = "component"
    weights: Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "weights", frozen(self.weights))

    @classmethod
    def of(
        cls,
        weights: ArrayLike,
        *,
        columns: Names = None,
        means: ArrayLike | None = None,
        covariances: ArrayLike | None = None,
        rates: ArrayLike | None = None,
        probabilities: Tables | None = None,
    ) -> Mixture:
        """A known mixture. Give ``means`` with ``covariances``, ``rates``, ``probabilities``, or several of those.

        Args:
            weights: The share of rows that each of the k components gives.
            columns: The names of the Gaussian columns, then the Poisson ones, then that of a lone table of
                ``probabilities``. By default they are numbered from 0, and a single one is called "value".
            means: The Gaussian columns' means: k x columns.
            covariances: Their covariances: k x columns x columns, or k variances for one column.
            rates: The Poisson columns' rates: k of them, or k x columns.
            probabilities: A table of k x labels, or a dict of such tables by column. A DataFrame names the labels.

        Returns:
            The model, with k components.

        Raises:
            SuiteError: If a shape is wrong, a covariance is not positive definite, or probabilities are further than
                0.0101 from summing to 1.
        """
        k = finite_array(weights, "weights").size
        return cls(
            *families_of(k, columns, means, covariances, rates, probabilities), checked_shares(weights, "weights", k)
        )

    @property
    def k(self) -> int:
        """The number of components."""
        return len(self.weights)

    @property
    def parameter_count(self) -> int:
        """The free parameters."""
        return self.k - 1 + sum(family.parameter_count for family in self.families)

    def responsibilities(self, table: Data, *, encoding: str | None = None, sheet: Sheet = None) -> pd.DataFrame:
        """The probability that each row came from each component.

        Args:
            table: A frame or a file with the model's columns, or an array with them in order. Cells may be empty.
            encoding: A text file's encoding, if it is not UTF-8 or UTF-16.
            sheet: A workbook's sheet, by name or by position from 0.

        Returns:
            A column for each component, with the table's own index.

        Raises:
            SuiteError: If a column is absent, or a cell doesn't suit its column.
            ImpossibleEvidence: If no component can give some row.
            TooLarge: If the answer would hold over 250 million numbers.
        """
        return pd.concat(self._read(table, encoding, sheet, self.k).gather(self._responsibilities))

    def labels(self, table: Data, *, encoding: str | None = None, sheet: Sheet = None) -> pd.Series:
        """Each row's most probable component.

        Args:
            table: A frame or a file with the model's columns, or an array with them in order. Cells may be empty.
            encoding: A text file's encoding, if it is not UTF-8 or UTF-16.
            sheet: A workbook's sheet, by name or by position from 0.

        Returns:
            The components' numbers, with the table's own index.

        Raises:
            SuiteError: If a column is absent, or a cell doesn't suit its column.
            ImpossibleEvidence: If no component can give some row.
            TooLarge: If the answer would hold over 250 million numbers.
        """
        return pd.concat(self._read(table, encoding, sheet).gather(self._labels))

    def log_density(self, table: Data, *, encoding: str | None = None, sheet: Sheet = None) -> pd.Series:
        """The log density of each row's filled cells.

        Args:
            table: A frame or a file with the model's columns, or an array with them in order. Cells may be empty.
            encoding: A text file's encoding, if it is not UTF-8 or UTF-16.
            sheet: A workbook's sheet, by name or by position from 0.

        Returns:
            A value for each row, which is minus infinity for an impossible one.

        Raises:
            SuiteError: If a column is absent, or a cell doesn't suit its column.
            TooLarge: If the answer would hold over 250 million numbers.
        """
        return pd.concat(self._read(table, encoding, sheet).gather(self._log_density))

    def density(self, table: Data, *, encoding: str | None = None, sheet: Sheet = None) -> pd.Series:
        """The density of each row's filled cells.

        Args:
            table: A frame or a file with the model's columns, or an array with them in order. Cells may be empty.
            encoding: A text file's encoding, if it is not UTF-8 or UTF-16.
            sheet: A workbook's sheet, by name or by position from 0.

        Returns:
            A value for each row, which is a probability if no column is Gaussian.

        Raises:
            SuiteError: If a column is absent, or a cell doesn't suit its column.
            TooLarge: If the answer would hold over 250 million numbers.
        """
        return self.log_density(table, encoding=encoding, sheet=sheet).transform(np.exp).rename("density")

    def sample(self, n: int, *, rng: Seed = None) -> pd.DataFrame:
        """Simulate rows.

        Args:
            n: How many.
            rng: A seed or a NumPy Generator.

        Returns:
            The model's columns, and the ``component`` of each row.

        Raises:
            TooLarge: If the table would hold over 250 million numbers.
        """
        n, stream = whole(n, "n", 1), generator(rng)
        refuse_size(n, len(self.columns) + 1, "The sample")
        return self._drawn(stream.choice(self.k, n, p=self.weights), stream)

    def summary(self) -> pd.DataFrame:
        """A row for each component."""
        return pd.DataFrame({"weight": self.weights} | self._described(), self._index)

    def _headline(self) -> str:
        return f"A mixture of {counted(self.k, self.noun)} ({self._kinds()})."

    def _shares(self, rows: Observations) -> tuple[Array, Array]:
        shares = self._scores(rows, logs_of(self.weights)[:, None])
        return shares, normalise(shares)

    def _read(self, table: Data, encoding: str | None, sheet: Sheet, width: int = 1) -> Parts[Columns]:
        parts = read_parts(as_table(file_of(table, encoding, sheet), self.columns), self._layout.wanted(), whole=True)
        refuse_size(sum(parts.gather(len)), width, "The answer")
        return parts

    def _possible_shares(self, part: Columns) -> Iterator[tuple[slice, Array]]:
        for begin, batch in Observations.of(part, self._layout).batches():
            shares, densities = self._shares(batch)
            if not (possible := np.isfinite(densities)).all():
                row = shown(part.rows[begin + int(possible.argmin())])
                raise ImpossibleEvidence(f"Row {row} is impossible under every component, so it belongs to none.")
            yield slice(begin, begin + len(batch)), shares

    def _responsibilities(self, part: Columns) -> pd.DataFrame:
        found = np.empty((len(part), self.k))
        for rows, shares in self._possible_shares(part):
            found[rows] = shares.T
        return pd.DataFrame(found, part.rows, self._index)

    def _labels(self, part: Columns) -> pd.Series[int]:
        labels = [shares.argmax(axis=0) for _, shares in self._possible_shares(part)]
        return pd.Series(np.concatenate(labels), part.rows, name=self.noun)

    def _log_density(self, part: Columns) -> pd.Series[float]:
        densities = [self._shares(batch)[1] for _, batch in Observations.of(part, self._layout).batches()]
        return pd.Series(np.concatenate(densities), part.rows, name="log_density")

    def _maximised(self, statistics: Sequence[Array], data: DataSummary) -> Self:
        return replace(super()._maximised(statistics, data), weights=shares_of(statistics[0], self.weights))

    def _reordered(self, order: Array) -> Self:
        return replace(super()._reordered(order), weights=self.weights[order])


def expect(rows: Observations, model: Mixture) -> list[Array]:
    """The E-step on one part: its log likelihood, then statistics that add."""
    log_likelihood, totals = 0.0, model._no_statistics()
    for _, batch in rows.batches():
        shares, densities = model._shares(batch)
        if not batch.plain:
            weights = batch.weighting()
            densities = densities[weights > 0] * weights[weights > 0]
        log_likelihood += densities.sum()
        model._add_statistics(totals, batch, shares)
    return [np.asarray(log_likelihood), *totals]
