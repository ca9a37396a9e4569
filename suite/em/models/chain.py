"""The parameters of a hidden Markov model, its recursions, and its E and M steps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from suite.core.arrays import Array, frozen
from suite.core.errors import ImpossibleEvidence, shown
from suite.core.saving import State
from suite.em.families.densities import normalise
from suite.em.families.discrete import Categorical, logs_of, shares_of
from suite.em.models.components import NOTHING, Components, added
from suite.em.models.forward_backward import (
    backward,
    best_path,
    counts_of,
    forward,
    log_backward,
    log_forward,
    unrolled,
)
from suite.em.rows.observations import Observations, refuse_size
from suite.em.rows.sequences import Sequences


@dataclass(frozen=True, eq=False, repr=False)
class Chain(Components):
    """With covariates, ``transitions`` are the average over the fit's steps."""

    noun: ClassVar[str] = "state"
    initial: Array
    transitions: Array

    def __post_init__(self) -> None:
        for name in ("initial", "transitions"):
            object.__setattr__(self, name, frozen(getattr(self, name)))

    @property
    def k(self) -> int:
        """The number of states."""
        return len(self.initial)

    @property
    def parameter_count(self) -> int:
        """The free parameters. A probability that is fixed at zero is not one."""
        moves = self.logit.parameter_count if self.logit else np.count_nonzero(self.transitions) - self.k
        return int(np.count_nonzero(self.initial) - 1 + moves + sum(x.parameter_count for x in self.families))

    def _moves(self, rows: Observations) -> Array:
        """The transitions into each of these steps: steps x k x k, or 1 x k x k with no covariates."""
        if not self.logit:
            return self.transitions[None].copy()
        return np.ascontiguousarray(self.logit.chances(self.logit.design(rows)).transpose(2, 0, 1))

    def _likelihoods(self, rows: Observations) -> tuple[Array, float]:
        """Each step's likelihood under each state, scaled so as not to underflow, and the log of all that scaling."""
        if len(self.families) == 1 and isinstance(family := self.families[0], Categorical):
            return family.likelihoods(rows), 0.0
        scores = self._scores(rows)
        return scores, normalise(scores).sum()

    def _forward(self, data: Sequences) -> tuple[float, Array, bool]:
        """The log likelihood, the filtered beliefs, and whether those had to be kept as logarithms."""
        refuse_size(len(data.rows), self.k, "The states' probabilities")
        beliefs, total, fixed = np.empty((len(data.rows), self.k)), 0.0, unrolled(self.k)
        for begin, batch in data.rows.batches():
            likelihoods, scale = self._likelihoods(batch)
            total += scale + forward(likelihoods, self.initial, self._moves(batch), data.first, begin, beliefs, fixed)
            if math.isnan(total):
                break
        else:
            return float(total), beliefs, False
        total = 0.0
        for begin, batch in data.rows.batches():
            chain = logs_of(self.initial), logs_of(self._moves(batch))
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
        """Each state's probability given the steps so far: steps x k."""
        _, beliefs, logs = self._possible(data)
        return np.exp(beliefs, out=beliefs) if logs else beliefs

    def _smoothed(self, data: Sequences) -> Array:
        """Each state's probability given the whole sequence: steps x k."""
        _, beliefs, logs = self._possible(data)
        for begin, batch in data.rows.batches(backwards=True):
            if logs:
                log_backward(len(batch), logs_of(self._moves(batch)), data.first, begin, beliefs)
            else:
                backward(len(batch), self._moves(batch), data.first, begin, beliefs, unrolled(self.k))
        return beliefs

    def _expected(self, data: Sequences) -> tuple[float, list[Array]]:
        """The E-step. After the families' statistics come the starts, the moves, and any of the covariates."""
        total, _, statistics = self._backward(data)
        return total, statistics

    def _backward(self, data: Sequences) -> tuple[float, Array, list[Array]]:
        total, beliefs, logs = self._possible(data)
        totals, moved, slopes = self._no_statistics(), NOTHING, NOTHING
        for begin, batch in data.rows.batches(backwards=True):
            size, moves = len(batch), self._moves(batch)
            if logs:
                counts = log_backward(size, logs_of(moves), data.first, begin, beliefs)
            else:
                counts = counts_of(backward(size, moves, data.first, begin, beliefs, unrolled(self.k)), moves)
            moved = added(moved, counts.sum(axis=0) if self.logit else counts[0])
            self._add_statistics(totals, batch, beliefs[begin : begin + size].T)
            if logit := self.logit:
                by_origin = moves.transpose(1, 2, 0), counts.transpose(1, 2, 0)
                slopes = slopes + logit.statistics(logit.design(batch), *by_origin)
        starts = beliefs.take(data.starts, axis=0).sum(axis=0)
        return total, beliefs, [*totals, starts, moved, *[slopes] * bool(self.logit)]

    def _path(self, data: Sequences) -> Array:
        """The most probable states."""
        refuse_size(len(data.rows), self.k, "The search for a path")
        batches = ((begin, self._scores(x), logs_of(self._moves(x))) for begin, x in data.rows.batches())
        if isinstance(path := best_path(batches, logs_of(self.initial), data.first), int):
            raise _impossible(data, path)
        return path

    def _own_maximised(self, statistics: Sequence[Array]) -> State:
        starts, moved = statistics[1 + len(self.families) :][:2]
        return {"initial": shares_of(starts, self.initial), "transitions": shares_of(moved, self.transitions)}

    def _reordered(self, order: Array) -> Self:
        moves = self.transitions[np.ix_(order, order)]
        return replace(super()._reordered(order), initial=self.initial[order], transitions=moves)


def _impossible(data: Sequences, step: int) -> ImpossibleEvidence:
    return ImpossibleEvidence(f"Row {shown(data.name(step))} is impossible under the model, given the rows before it.")
