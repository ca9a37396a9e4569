"""A mixture: each row comes from one of k components."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, overload

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from suite.core.arguments import whole
from suite.core.display import Shown
from suite.core.errors import counted
from suite.core.files import Sheet, file_of
from suite.core.names import Names
from suite.core.random import Seed, generator
from suite.core.saving import Saveable
from suite.em import imputation, prediction
from suite.em.models.mixing import Mixing
from suite.em.models.parameters import Tables, checked_shares, families_of, finite_array
from suite.em.rows.columns import Data
from suite.em.rows.observations import refuse_size
from suite.em.uncertainty.draws import Uncertainty


@dataclass(frozen=True, eq=False, repr=False)
class Mixture(Mixing, Shown, Saveable):
    """A mixture, in which each row comes from one of k components. Make one with ``Mixture.of`` or ``fit_mixture``.

    Attributes:
        columns: The modelled columns, in order.
        families: The Gaussian, Poisson and categorical parts, which are independent within a component. Read them
            through ``means``, ``covariances``, ``rates`` and ``probabilities``.
        missing: The further spellings of an empty cell that the fit was given.
        logit: The effects of any covariates. Read them through ``coefficients``.
        weights: The share of rows that each component gives. With covariates, it is the average over the fit's rows.
        uncertainty: A fitted model's draws of its parameters. Read them through the fit's ``posterior``.

    Examples:
        >>> from suite import em
        >>> model = em.Mixture.of([0.5, 0.5], means=[0, 10], covariances=[1, 1])
        >>> model.labels([0.3, 9.1]).tolist()
        [0, 1]
    """

    kind: ClassVar[str] = "em.Mixture"
    uncertainty: Uncertainty | None = field(default=None, kw_only=True)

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
        return prediction.responsibilities(self._plain, file_of(table, encoding, sheet))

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
        return prediction.labels(self._plain, file_of(table, encoding, sheet))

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
        return prediction.log_density(self._plain, file_of(table, encoding, sheet))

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
        logs = self.log_density(table, encoding=encoding, sheet=sheet)
        return pd.Series(np.exp(logs.to_numpy()), logs.index, name="density", copy=False)

    @overload
    def impute(
        self, table: Data, *, draws: None = ..., rng: Seed = ..., encoding: str | None = ..., sheet: Sheet = ...
    ) -> pd.DataFrame: ...
    @overload
    def impute(
        self, table: Data, *, draws: int, rng: Seed = ..., encoding: str | None = ..., sheet: Sheet = ...
    ) -> list[pd.DataFrame]: ...
    def impute(
        self,
        table: Data,
        *,
        draws: int | None = None,
        rng: Seed = None,
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> pd.DataFrame | list[pd.DataFrame]:
        """Fill the empty cells of the model's columns, given the rest of each row.

        Args:
            table: A frame or a file with the model's columns, or an array with them in order.
            draws: None gives means and likeliest labels. A number gives so many tables of joint draws, which allow
                for the doubt about a fitted model's parameters too.
            rng: The seed of the draws.
            encoding: A text file's encoding, if it is not UTF-8 or UTF-16.
            sheet: A workbook's sheet, by name or by position from 0.

        Returns:
            A filled copy of the table or, with ``draws``, a list of them. Other columns are left as they are.

        Raises:
            SuiteError: If a column is absent, or a cell doesn't suit its column.
            ImpossibleEvidence: If the model rules out a row.
            TooLarge: If the tables would hold over 250 million cells.
        """
        return imputation.of_mixture(self._plain, self.uncertainty, file_of(table, encoding, sheet), draws, rng)

    def weights_for(self, table: Data, *, encoding: str | None = None, sheet: Sheet = None) -> pd.DataFrame:
        """The probability of each component, given a row's covariates and nothing else.

        Args:
            table: A frame or a file with the covariates. A row with an empty one gets the average ``weights``.
            encoding: A text file's encoding, if it is not UTF-8 or UTF-16.
            sheet: A workbook's sheet, by name or by position from 0.

        Returns:
            A column for each component, with the table's own index.

        Raises:
            SuiteError: If a covariate is absent, or has a label that the fit never saw.
            NotApplicable: If the model has no covariates.
        """
        index, rows = prediction.covariates_of(self, file_of(table, encoding, sheet))
        return pd.DataFrame(self._priors(rows).T, index, self._index)

    def sample(self, n: int, *, rng: Seed = None) -> pd.DataFrame:
        """Simulate rows. With covariates, the components have their average ``weights``.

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

    @cached_property
    def _plain(self) -> Mixing:
        """The parameters alone, which are all that another process needs."""
        return self._as(Mixing)
