"""A hidden Markov model: the component behind each row depends on the one before."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse

from suite.core.arguments import tails, whole
from suite.core.arrays import Array, frozen
from suite.core.errors import SuiteError, counted, shown
from suite.core.files import Sheet, file_of
from suite.core.random import Seed, generator
from suite.em import given, recursions
from suite.em.components import Components
from suite.em.discrete import logs_of, shares_of
from suite.em.kernels import normalise
from suite.em.rows import refuse_size
from suite.em.sequences import Sequences, long_table, read_steps
from suite.em.survey import Survey
from suite.prob import MarkovChain
from suite.prob.chains.stepping import sample_paths

FITTED: Any = ...  # As a default: the column that the fit used.
MOST_FORECASTS = 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class HMM(Components):
    """``transitions[i, j]`` is the probability of going from state i to j.

    Its methods take data as ``fit_hmm`` does. For a table, ``sequence=`` and ``time=`` default to those of the fit.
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
    def of(cls, initial: Any, transitions: Any, *, columns: Any = None, **parameters: Any) -> HMM:
        """An HMM with known ``means`` and ``covariances``, ``rates`` or ``probabilities``."""
        k = given.numbers(initial, "initial").size
        chain = given.chances(initial, "initial", k), given.chances(transitions, "transitions", k, k)
        return cls(*given.written(k, columns, parameters), *chain)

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
    def chain(self) -> MarkovChain:
        """The hidden states as a Markov chain, for their long-run shares and the like."""
        return MarkovChain(self.transitions)

    def log_likelihood(
        self,
        series: Any,
        *,
        sequence: str | None = FITTED,
        time: str | None = FITTED,
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> float:
        """The log probability or density of all the observations."""
        return self._forward(self._read(file_of(series, encoding, sheet), sequence, time)[0])[0]

    def filter(
        self,
        series: Any,
        *,
        sequence: str | None = FITTED,
        time: str | None = FITTED,
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> pd.DataFrame:
        """The probability of each state at each row, given its sequence up to that row."""
        data = self._read(file_of(series, encoding, sheet), sequence, time)[0]
        return pd.DataFrame(data.restored(self._filtered(data)), data.table.rows, self._index, copy=False)

    def smooth(
        self,
        series: Any,
        *,
        sequence: str | None = FITTED,
        time: str | None = FITTED,
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> pd.DataFrame:
        """The probability of each state at each row, given its whole sequence."""
        data = self._read(file_of(series, encoding, sheet), sequence, time)[0]
        return pd.DataFrame(data.restored(self._smoothed(data)[1]), data.table.rows, self._index, copy=False)

    def viterbi(
        self,
        series: Any,
        *,
        sequence: str | None = FITTED,
        time: str | None = FITTED,
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> pd.Series:
        """Each row's state on the most probable path."""
        data = self._read(file_of(series, encoding, sheet), sequence, time)[0]
        return pd.Series(data.restored(self._path(data)), data.table.rows, name=self.noun)

    def forecast(
        self,
        series: Any,
        steps: int = 1,
        *,
        level: float = 0.95,
        sequence: str | None = FITTED,
        time: str | None = FITTED,
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> pd.DataFrame:
        """For each step after each sequence: the observations' means and intervals, and the states' probabilities."""
        steps, ends = whole(steps, "steps", 1), tails(level)
        data, sequence = self._read(file_of(series, encoding, sheet), sequence, time)
        last = np.flatnonzero(np.append(data.first[1:], True))
        whole(len(last) * steps, "sequences x steps", 1, MOST_FORECASTS)
        refuse_size(len(last) * steps, self.k + sum(map(len, self._layout.states.values())), "The forecast")
        beliefs, now = np.empty((len(last), steps, self.k)), self._filtered(data)[last]
        for step in range(steps):
            beliefs[:, step] = now = now @ self.transitions
        flat, index = beliefs.reshape(-1, self.k), pd.RangeIndex(1, steps + 1, name="ahead")
        if sequence is not None:
            names = data.table.labels[sequence].texts()[data.order][last].tolist()
            index = pd.MultiIndex.from_product([names, index], names=[sequence, "ahead"])
        found = {name: x for family in self.families for name, x in family.predicted(flat, ends).items()}
        return pd.DataFrame(found | {f"state {j}": x for j, x in enumerate(flat.T)}, index)

    def sample(self, steps: int, *, sequences: int = 1, rng: Seed = None) -> pd.DataFrame:
        """A simulated long table: the observations, and each one's sequence, step and state."""
        steps, sequences, stream = whole(steps, "steps", 1), whole(sequences, "sequences", 1), generator(rng)
        refuse_size(steps * sequences, len(self.columns) + 3, "The sample")
        firsts = stream.choice(self.k, sequences, p=self.initial)
        paths = sample_paths(sparse.csr_array(self.transitions), firsts, steps - 1, stream)
        number, step = np.indices(paths.shape).reshape(2, -1)
        keys = {self.sequence or "sequence": number, self.time or "step": step}
        return self._drawn(paths.ravel().astype(int), stream, **keys)

    def summary(self) -> pd.DataFrame:
        """A row for each state, with its probabilities of moving."""
        moves = {f"to {j}": x.round(9) for j, x in enumerate(self.transitions.T)}
        return pd.DataFrame(self._described() | {"initial": self.initial.round(9)} | moves, self._index)

    def _headline(self) -> str:
        return f"A hidden Markov model with {counted(self.k, self.noun)} ({self._kinds()})."

    @property
    def _fixed(self) -> tuple[int, ...]:
        return recursions.unrolled(self.k)

    def _read(self, series: Any, sequence: str | None, time: str | None) -> tuple[Sequences, str | None]:
        bare = isinstance(series, np.ndarray | pd.Series | list | tuple | range)
        if sequence is FITTED:
            sequence = None if bare else self.sequence
        if time is FITTED:
            time = None if bare else self.time
        table, sequence = long_table(series, sequence, self.columns)
        found = read_steps(table, self._layout, sequence, time)
        return Sequences.of(found, self._layout, sequence, time, self.dayfirst), sequence

    def _forward(self, data: Sequences) -> tuple[float, Array, bool]:
        """The log likelihood, the filtered beliefs, and whether those had to be kept as logarithms."""
        refuse_size(len(data.rows), self.k, "The states' probabilities")
        beliefs, total = np.empty((len(data.rows), self.k)), 0.0
        for begin, batch in data.rows.batches():
            scores = self._scores(batch)
            total += normalise(scores).sum()
            total += recursions.forward(scores, self.initial, self.transitions, data.first, begin, beliefs, self._fixed)
            if math.isnan(total):
                break
        else:
            return float(total), beliefs, False
        total, chain = 0.0, (logs_of(self.initial), logs_of(self.transitions))
        for begin, batch in data.rows.batches():
            total += recursions.log_forward(self._scores(batch), *chain, data.first, begin, beliefs)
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
        return np.exp(beliefs, out=beliefs) if logs else beliefs  # type: ignore[no-any-return, unused-ignore]

    def _smoothed(self, data: Sequences) -> tuple[float, Array, list[Array]]:
        """The log likelihood, the smoothed beliefs and the statistics, which end with the starts and the moves."""
        total, beliefs, logs = self._possible(data)
        totals, moves = self._no_statistics(), np.zeros((self.k, self.k))
        for begin, batch in data.rows.batches(backwards=True):
            here = beliefs[begin : begin + len(batch)]
            if logs:
                moves += recursions.log_backward(len(batch), logs_of(self.transitions), data.first, begin, beliefs)
            else:
                filtered, ratios = here.copy(), here @ self.transitions
                recursions.backward(ratios, self.transitions, data.first, begin, beliefs, self._fixed)
                moves += (filtered.T @ ratios) * self.transitions
            self._add_statistics(totals, batch, np.ascontiguousarray(here.T))
        return total, beliefs, [*totals, beliefs[data.first].sum(axis=0), moves]

    def _path(self, data: Sequences) -> Array:
        refuse_size(len(data.rows), self.k, "The search for a path")
        best, back = np.zeros(self.k), np.empty((len(data.rows), self.k), dtype=np.int32)
        chain = logs_of(self.initial), logs_of(self.transitions)
        for begin, batch in data.rows.batches():
            if (step := recursions.best_moves(self._scores(batch), *chain, data.first, begin, best, back)) >= 0:
                raise _impossible(data, step)
        return recursions.trace(back, int(best.argmax()))

    def _maximised(self, statistics: Sequence[Array], survey: Survey) -> Self:
        initial, transitions = shares_of(statistics[-2], self.initial), shares_of(statistics[-1], self.transitions)
        return replace(super()._maximised(statistics, survey), initial=initial, transitions=transitions)

    def _reordered(self, order: Array) -> Self:
        moves = self.transitions[np.ix_(order, order)]
        return replace(super()._reordered(order), initial=self.initial[order], transitions=moves)


def _impossible(data: Sequences, step: int) -> SuiteError:
    return SuiteError(f"Row {shown(data.name(step))} is impossible under the model, given the rows before it.")
