"""A hidden Markov model: the component behind each row depends on the one before."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import EllipsisType
from typing import ClassVar, Self, TypeAlias

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike

from suite import prob
from suite.core.arguments import tails, whole
from suite.core.arrays import Array, frozen
from suite.core.errors import ImpossibleEvidence, counted, shown
from suite.core.files import Sheet, file_of
from suite.core.names import Names
from suite.core.random import Seed, generator
from suite.em.columns import BARE, Data
from suite.em.components import Components
from suite.em.data_summary import DataSummary
from suite.em.densities import normalise
from suite.em.discrete import logs_of, shares_of
from suite.em.forward_backward import backward, best_moves, forward, log_backward, log_forward, trace, unrolled
from suite.em.observations import refuse_size
from suite.em.parameters import Tables, checked_shares, families_of, finite_array
from suite.em.sequences import Sequences, long_table, read_steps

Key: TypeAlias = str | EllipsisType | None  # A column's name. The dots stand for the one that the fit used.
MOST_FORECASTS = 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class HMM(Components):
    """A hidden Markov model. Make one with ``HMM.of`` or ``fit_hmm``.

    Attributes:
        columns: The modelled columns, in order.
        families: The Gaussian, Poisson and categorical parts, which are independent within a state. Read them
            through ``means``, ``covariances``, ``rates`` and ``probabilities``.
        missing: The further spellings of an empty cell that the fit was given.
        initial: The probability of starting in each state.
        transitions: The probability of going from the row's state to the column's.
        sequence: The column that told the fit's sequences apart.
        time: The column that ordered their steps.
        dayfirst: Whether its dates put the day first, if that was settled.

    Examples:
        >>> from suite import em
        >>> model = em.HMM.of([1, 0], [[0.95, 0.05], [0.2, 0.8]], rates=[2, 9])
        >>> model.viterbi([1, 3, 11, None, 8, 2, 0]).tolist()
        [0, 0, 1, 1, 1, 0, 0]
    """

    kind: ClassVar[str] = "em.HMM"
    noun: ClassVar[str] = "state"
    initial: Array
    transitions: Array
    sequence: str | None = None
    time: str | None = None
    dayfirst: bool | None = None

    def __post_init__(self) -> None:
        for name in ("initial", "transitions"):
            object.__setattr__(self, name, frozen(getattr(self, name)))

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
    def k(self) -> int:
        """The number of states."""
        return len(self.initial)

    @property
    def parameter_count(self) -> int:
        """The free parameters. A probability that is fixed at zero is not one."""
        chain = np.count_nonzero(self.initial) - 1 + np.count_nonzero(self.transitions) - self.k
        return int(chain + sum(family.parameter_count for family in self.families))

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
        return pd.DataFrame(data.restored(self._filtered(data)), data.table.rows, self._index, copy=False)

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
        return pd.DataFrame(data.restored(self._smoothed(data)[1]), data.table.rows, self._index, copy=False)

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
        data = self._read(series, sequence, time, encoding, sheet)
        return pd.Series(data.restored(self._path(data)), data.table.rows, name=self.noun)

    def forecast(
        self,
        series: Data,
        steps: int = 1,
        *,
        level: float = 0.95,
        sequence: Key = ...,
        time: Key = ...,
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> pd.DataFrame:
        """Predict the steps after each sequence, taking the parameters as known.

        Args:
            series: One sequence, a list of sequences or a long table, as ``fit_hmm`` takes them.
            steps: How far ahead to look.
            level: The probability inside each equal-tailed interval.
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
        steps, ends = whole(steps, "steps", 1), tails(level)
        data = self._read(series, sequence, time, encoding, sheet)
        last = np.flatnonzero(np.append(data.first[1:], True))
        whole(len(last) * steps, "sequences x steps", 1, MOST_FORECASTS)
        refuse_size(len(last) * steps, self.k + sum(map(len, self._layout.states.values())), "The forecast")
        beliefs, now = np.empty((len(last), steps, self.k)), self._filtered(data)[last]
        for step in range(steps):
            beliefs[:, step] = now = now @ self.transitions
        flat, index = beliefs.reshape(-1, self.k), pd.Index(range(1, steps + 1), name="ahead")
        if data.key is not None:
            names = data.table.labels[data.key].texts()[data.order][last].tolist()
            index = pd.MultiIndex.from_product([names, index], names=[data.key, "ahead"])
        found = {name: x for family in self.families for name, x in family.predicted(flat, ends).items()}
        return pd.DataFrame(found | {f"state {j}": x for j, x in enumerate(flat.T)}, index)

    def sample(self, steps: int, *, sequences: int = 1, rng: Seed = None) -> pd.DataFrame:
        """Simulate sequences.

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

    def _read(self, series: Data, sequence: Key, time: Key, encoding: str | None, sheet: Sheet) -> Sequences:
        fitted = (None, None) if isinstance(series, BARE) else (self.sequence, self.time)
        sequence, time = fitted[0] if sequence is ... else sequence, fitted[1] if time is ... else time
        table, sequence = long_table(file_of(series, encoding, sheet), sequence, self.columns)
        found = read_steps(table, self._layout, sequence, time)
        return Sequences.of(found, self._layout, sequence, time, self.dayfirst)

    def _forward(self, data: Sequences) -> tuple[float, Array, bool]:
        """The log likelihood, the filtered beliefs, and whether those had to be kept as logarithms."""
        refuse_size(len(data.rows), self.k, "The states' probabilities")
        beliefs, total, fixed = np.empty((len(data.rows), self.k)), 0.0, unrolled(self.k)
        for begin, batch in data.rows.batches():
            scores = self._scores(batch)
            total += normalise(scores).sum()
            total += forward(scores, self.initial, self.transitions, data.first, begin, beliefs, fixed)
            if math.isnan(total):
                break
        else:
            return float(total), beliefs, False
        total, chain = 0.0, (logs_of(self.initial), logs_of(self.transitions))
        for begin, batch in data.rows.batches():
            total += log_forward(self._scores(batch), *chain, data.first, begin, beliefs)
            if total == -math.inf:
                break
        return total, beliefs, True

    def _possible(self, data: Sequences) -> tuple[float, Array, bool]:
        total, beliefs, logs = self._forward(data)
        if total == -math.inf:
            raise _impossible(data, int(np.isneginf(beliefs).all(axis=1).argmax()))
        return total, beliefs, logs

    def _filtered(self, data: Sequences) -> Array:
        _, beliefs, logs = self._possible(data)
        return np.exp(beliefs, out=beliefs) if logs else beliefs

    def _smoothed(self, data: Sequences) -> tuple[float, Array, list[Array]]:
        """The log likelihood, the smoothed beliefs and the statistics, which end with the starts and the moves."""
        total, beliefs, logs = self._possible(data)
        totals, moves = self._no_statistics(), np.zeros((self.k, self.k))
        for begin, batch in data.rows.batches(backwards=True):
            here = beliefs[begin : begin + len(batch)]
            if logs:
                moves += log_backward(len(batch), logs_of(self.transitions), data.first, begin, beliefs)
            else:
                filtered, ratios = here.copy(), here @ self.transitions
                backward(ratios, self.transitions, data.first, begin, beliefs, unrolled(self.k))
                moves += (filtered.T @ ratios) * self.transitions
            self._add_statistics(totals, batch, np.ascontiguousarray(here.T))
        return total, beliefs, [*totals, beliefs[data.first].sum(axis=0), moves]

    def _path(self, data: Sequences) -> Array:
        refuse_size(len(data.rows), self.k, "The search for a path")
        best, back = np.zeros(self.k), np.empty((len(data.rows), self.k), dtype=np.int32)
        chain = logs_of(self.initial), logs_of(self.transitions)
        for begin, batch in data.rows.batches():
            if (step := best_moves(self._scores(batch), *chain, data.first, begin, best, back)) >= 0:
                raise _impossible(data, step)
        return trace(back, int(best.argmax()))

    def _maximised(self, statistics: Sequence[Array], data: DataSummary) -> Self:
        initial, transitions = shares_of(statistics[-2], self.initial), shares_of(statistics[-1], self.transitions)
        return replace(super()._maximised(statistics, data), initial=initial, transitions=transitions)

    def _reordered(self, order: Array) -> Self:
        moves = self.transitions[np.ix_(order, order)]
        return replace(super()._reordered(order), initial=self.initial[order], transitions=moves)


def _impossible(data: Sequences, step: int) -> ImpossibleEvidence:
    return ImpossibleEvidence(f"Row {shown(data.name(step))} is impossible under the model, given the rows before it.")
