"""A hidden Markov model: the component behind each row depends on the one before."""

from __future__ import annotations

from dataclasses import dataclass, field
from types import EllipsisType
from typing import ClassVar, TypeAlias, overload

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike

from suite import prob
from suite.core.arguments import whole
from suite.core.display import Shown
from suite.core.errors import counted
from suite.core.files import Sheet, file_of
from suite.core.names import Names, candidates, label
from suite.core.random import Seed, generator
from suite.core.saving import Saveable
from suite.em import forecasting, imputation, prediction
from suite.em.models.chain import Chain
from suite.em.models.parameters import Tables, checked_shares, families_of, finite_array
from suite.em.rows.columns import BARE, Data
from suite.em.rows.observations import refuse_size
from suite.em.rows.sequences import Sequences
from suite.em.uncertainty.draws import Uncertainty

Key: TypeAlias = str | EllipsisType | None  # A column's name. The dots stand for the one that the fit used.


@dataclass(frozen=True, eq=False, repr=False)
class HMM(Chain, Shown, Saveable):
    """A hidden Markov model. Make one with ``HMM.of`` or ``fit_hmm``.

    Attributes:
        columns: The modelled columns, in order.
        families: The Gaussian, Poisson and categorical parts, which are independent within a state. Read them
            through ``means``, ``covariances``, ``rates`` and ``probabilities``.
        missing: The further spellings of an empty cell that the fit was given.
        logit: The effects of any covariates. Read them through ``coefficients``.
        initial: The probability of starting in each state.
        transitions: The probability of going from the row's state to the column's. With covariates, it is the average
            over the fit's steps.
        sequence: The column that told the fit's sequences apart.
        time: The column that ordered their steps.
        dayfirst: Whether its dates put the day first, if that was settled.
        uncertainty: A fitted model's draws of its parameters. Read them through the fit's ``posterior``.

    Examples:
        >>> from suite import em
        >>> model = em.HMM.of([1, 0], [[0.95, 0.05], [0.2, 0.8]], rates=[2, 9])
        >>> model.viterbi([1, 3, 11, None, 8, 2, 0]).tolist()
        [0, 0, 1, 1, 1, 0, 0]
    """

    kind: ClassVar[str] = "em.HMM"
    sequence: str | None = None
    time: str | None = None
    dayfirst: bool | None = None
    uncertainty: Uncertainty | None = field(default=None, kw_only=True)

    @classmethod
    def of(
        cls,
        initial: ArrayLike,
        transitions: ArrayLike,
        *,
        columns: Names = None,
        means: ArrayLike | None = None,
        covariances: ArrayLike | None = None,
        rates: ArrayLike | None = None,
        probabilities: Tables | None = None,
    ) -> HMM:
        """An HMM with known parameters. Give ``means`` with ``covariances``, ``rates``, ``probabilities``, or several.

        Args:
            initial: The probability of starting in each of the k states.
            transitions: The k x k probabilities of the next state, with a row for each present one.
            columns: The names of the Gaussian columns, then the Poisson ones, then that of a lone table of
                ``probabilities``. By default they are numbered from 0, and a single one is called "value".
            means: The Gaussian columns' means: k x columns.
            covariances: Their covariances: k x columns x columns, or k variances for one column.
            rates: The Poisson columns' rates: k of them, or k x columns.
            probabilities: A table of k x labels, or a dict of such tables by column. A DataFrame names the labels.

        Returns:
            The model, with k states.

        Raises:
            SuiteError: If a shape is wrong, a covariance is not positive definite, or probabilities are further than
                0.0101 from summing to 1.
        """
        k = finite_array(initial, "initial").size
        chain = checked_shares(initial, "initial", k), checked_shares(transitions, "transitions", k, k)
        return cls(*families_of(k, columns, means, covariances, rates, probabilities), *chain)

    @property
    def chain(self) -> prob.MarkovChain:
        """The hidden states as a Markov chain, for their long-run shares and the like."""
        return prob.MarkovChain(self.transitions)

    def log_likelihood(
        self, series: Data, *, sequence: Key = ..., time: Key = ..., encoding: str | None = None, sheet: Sheet = None
    ) -> float:
        """The log probability or density of all the observations.

        Args:
            series: One sequence, a list of sequences or a long table, as ``fit_hmm`` takes them.
            sequence: A table's column that tells sequences apart. By default it is the fit's, and None means none.
            time: A table's column that orders the steps, likewise.
            encoding: A text file's encoding, if it is not UTF-8 or UTF-16.
            sheet: A workbook's sheet, by name or by position from 0.

        Returns:
            The total over sequences, which is minus infinity for impossible data.

        Raises:
            SuiteError: If a column is absent, a cell doesn't suit its column, or two steps share a time.
            TooLarge: If steps x states is above 250 million.
        """
        return self._forward(self._read(series, sequence, time, encoding, sheet))[0]

    def filter(
        self, series: Data, *, sequence: Key = ..., time: Key = ..., encoding: str | None = None, sheet: Sheet = None
    ) -> pd.DataFrame:
        """The probability of each state at each row, given its sequence up to that row.

        Args:
            series: One sequence, a list of sequences or a long table, as ``fit_hmm`` takes them.
            sequence: A table's column that tells sequences apart. By default it is the fit's, and None means none.
            time: A table's column that orders the steps, likewise.
            encoding: A text file's encoding, if it is not UTF-8 or UTF-16.
            sheet: A workbook's sheet, by name or by position from 0.

        Returns:
            A column for each state, with the table's own index and order.

        Raises:
            SuiteError: If a column is absent, a cell doesn't suit its column, or two steps share a time.
            ImpossibleEvidence: If a row can't follow those before it.
            TooLarge: If steps x states is above 250 million.
        """
        data = self._read(series, sequence, time, encoding, sheet)
        return prediction.beliefs(self, data, self._filtered(data))

    def smooth(
        self, series: Data, *, sequence: Key = ..., time: Key = ..., encoding: str | None = None, sheet: Sheet = None
    ) -> pd.DataFrame:
        """The probability of each state at each row, given its whole sequence.

        Args:
            series: One sequence, a list of sequences or a long table, as ``fit_hmm`` takes them.
            sequence: A table's column that tells sequences apart. By default it is the fit's, and None means none.
            time: A table's column that orders the steps, likewise.
            encoding: A text file's encoding, if it is not UTF-8 or UTF-16.
            sheet: A workbook's sheet, by name or by position from 0.

        Returns:
            A column for each state, with the table's own index and order.

        Raises:
            SuiteError: If a column is absent, a cell doesn't suit its column, or two steps share a time.
            ImpossibleEvidence: If a row can't follow those before it.
            TooLarge: If steps x states is above 250 million.
        """
        data = self._read(series, sequence, time, encoding, sheet)
        return prediction.beliefs(self, data, self._smoothed(data))

    def viterbi(
        self, series: Data, *, sequence: Key = ..., time: Key = ..., encoding: str | None = None, sheet: Sheet = None
    ) -> pd.Series:
        """The most probable path of states.

        Args:
            series: One sequence, a list of sequences or a long table, as ``fit_hmm`` takes them.
            sequence: A table's column that tells sequences apart. By default it is the fit's, and None means none.
            time: A table's column that orders the steps, likewise.
            encoding: A text file's encoding, if it is not UTF-8 or UTF-16.
            sheet: A workbook's sheet, by name or by position from 0.

        Returns:
            Each row's state on that path, with the table's own index and order.

        Raises:
            SuiteError: If a column is absent, a cell doesn't suit its column, or two steps share a time.
            ImpossibleEvidence: If a row can't follow those before it.
            TooLarge: If steps x states is above 250 million.
        """
        return prediction.path(self, self._read(series, sequence, time, encoding, sheet))

    def forecast(
        self,
        series: Data,
        steps: int = 1,
        *,
        level: float = 0.95,
        future: Data | None = None,
        sequence: Key = ...,
        time: Key = ...,
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> pd.DataFrame:
        """Predict the steps after each sequence. A fitted model allows for the doubt about its parameters.

        Args:
            series: One sequence, a list of sequences or a long table, as ``fit_hmm`` takes them.
            steps: How far ahead to look.
            level: The probability inside each equal-tailed interval.
            future: For a model with covariates, a table of them with a row for each step ahead. It serves every
                sequence, unless it has their column too. It is put in order of time as ``series`` is.
            sequence: A table's column that tells sequences apart. By default it is the fit's, and None means none.
            time: A table's column that orders the steps, likewise.
            encoding: A text file's encoding, if it is not UTF-8 or UTF-16.
            sheet: A workbook's sheet, by name or by position from 0.

        Returns:
            For each step ahead: each numeric column's mean, low and high, and the probability of each label and state.

        Raises:
            SuiteError: If a column is absent, a cell doesn't suit its column, or two steps share a time.
            ImpossibleEvidence: If a row can't follow those before it.
            TooLarge: If steps x states is above 250 million, or sequences x ``steps`` above a million.
        """
        data, timed_by = self._read(series, sequence, time, encoding, sheet), self.time if time is ... else time
        return forecasting.forecast(self, self.uncertainty, data, steps, level, future, timed_by)

    @overload
    def impute(
        self,
        series: Data,
        *,
        draws: None = ...,
        rng: Seed = ...,
        sequence: Key = ...,
        time: Key = ...,
        encoding: str | None = ...,
        sheet: Sheet = ...,
    ) -> pd.DataFrame: ...
    @overload
    def impute(
        self,
        series: Data,
        *,
        draws: int,
        rng: Seed = ...,
        sequence: Key = ...,
        time: Key = ...,
        encoding: str | None = ...,
        sheet: Sheet = ...,
    ) -> list[pd.DataFrame]: ...
    def impute(
        self,
        series: Data,
        *,
        draws: int | None = None,
        rng: Seed = None,
        sequence: Key = ...,
        time: Key = ...,
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> pd.DataFrame | list[pd.DataFrame]:
        """Fill the empty cells of the model's columns, given the whole of their sequence.

        Args:
            series: One sequence, a list of sequences or a long table, as ``fit_hmm`` takes them.
            draws: None gives means and likeliest labels. A number gives so many tables of joint draws, which allow
                for the doubt about a fitted model's parameters too.
            rng: The seed of the draws.
            sequence: A table's column that tells sequences apart. By default it is the fit's, and None means none.
            time: A table's column that orders the steps, likewise.
            encoding: A text file's encoding, if it is not UTF-8 or UTF-16.
            sheet: A workbook's sheet, by name or by position from 0.

        Returns:
            A filled copy of the table or, with ``draws``, a list of them. Other columns are left as they are.

        Raises:
            SuiteError: If a column is absent, or a cell doesn't suit its column.
            ImpossibleEvidence: If the model rules out a row.
            TooLarge: If the tables would hold over 250 million cells.
        """
        keys = self._keys(series, sequence, time)
        return imputation.of_chain(
            self._as(Chain), self.uncertainty, file_of(series, encoding, sheet), keys, draws, rng
        )

    def transitions_for(self, table: Data, *, encoding: str | None = None, sheet: Sheet = None) -> pd.DataFrame:
        """The transitions into a step that has a row's covariates.

        Args:
            table: A frame or a file with the covariates. A row with an empty one gets the average ``transitions``.
            encoding: A text file's encoding, if it is not UTF-8 or UTF-16.
            sheet: A workbook's sheet, by name or by position from 0.

        Returns:
            A column for each pair of states, ``(from, to)``, with the table's own index.

        Raises:
            SuiteError: If a covariate is absent, or has a label that the fit never saw.
            NotApplicable: If the model has no covariates.
        """
        index, rows = prediction.covariates_of(self, file_of(table, encoding, sheet))
        moves = np.where(rows.unexplained()[:, None, None], self.transitions, self._moves(rows))
        pairs = pd.MultiIndex.from_product([range(self.k)] * 2, names=["from", "to"])
        return pd.DataFrame(moves.reshape(len(index), -1), index, pairs)

    def sample(self, steps: int, *, sequences: int = 1, rng: Seed = None) -> pd.DataFrame:
        """Simulate sequences. With covariates, the chain has its average ``transitions``.

        Args:
            steps: The length of each.
            sequences: How many.
            rng: A seed or a NumPy Generator.

        Returns:
            A long table of the observations, with each one's sequence, step and state.

        Raises:
            TooLarge: If it would hold over 250 million numbers.
        """
        from suite.prob.chains.stepping import sample_paths

        steps, sequences, stream = whole(steps, "steps", 1), whole(sequences, "sequences", 1), generator(rng)
        refuse_size(steps * sequences, len(self.columns) + 3, "The sample")
        firsts = stream.choice(self.k, sequences, p=self.initial)
        paths = sample_paths(scipy.sparse.csr_array(self.transitions), firsts, steps - 1, stream)
        number, step = np.indices(paths.shape).reshape(2, -1)
        keys = {self.sequence or "sequence": number, self.time or "step": step}
        return self._drawn(paths.ravel().astype(int), stream, **keys)

    def summary(self) -> pd.DataFrame:
        """A row for each state, with its probabilities of moving."""
        moves = {f"to {j}": x.round(9) for j, x in enumerate(self.transitions.T)}
        return pd.DataFrame(self._described() | {"initial": self.initial.round(9)} | moves, self._index)

    def _headline(self) -> str:
        return f"A hidden Markov model with {counted(self.k, self.noun)} ({self._kinds()})."

    def _keys(self, series: Data, sequence: Key, time: Key) -> tuple[str | None, str | None, bool | None]:
        fitted = [self.sequence, self.time]
        if isinstance(series, BARE):  # Its index may hold the keys, and a list's frames may hold the time.
            one = series[0] if isinstance(series, list | tuple) and series else series
            titles = [*getattr(one, "columns", ()), *(series.index.names if isinstance(series, pd.Series) else ())]
            fitted = [key if key and candidates(key, map(label, titles)) else None for key in fitted]
            fitted[0] = fitted[0] if one is series else None
        return fitted[0] if sequence is ... else sequence, fitted[1] if time is ... else time, self.dayfirst

    def _read(self, series: Data, sequence: Key, time: Key, encoding: str | None, sheet: Sheet) -> Sequences:
        return prediction.steps_of(self, file_of(series, encoding, sheet), *self._keys(series, sequence, time))
