"""Starts for a hidden chain, which suit its shape if the caller has ruled out some moves."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

import numpy as np
import scipy

from suite.core.arrays import Array
from suite.em.models.chain import Chain
from suite.em.models.covariates import Logit
from suite.em.rows.data_summary import SAMPLE
from suite.em.rows.sequences import Sequences
from suite.em.search.starts import Given, Starts

MOST_SEGMENTED = 50  # Sequences. With more, even slices already average out.
SPARE_CUTS = 30
MOST_SWAPPED = 10  # States. Trying swaps takes their number to the fifth power.


@dataclass(frozen=True, eq=False)
class Shape:
    """The given ``initial`` and ``transitions``, or ones that rule nothing out."""

    initial: Array
    transitions: Array

    @classmethod
    def of(cls, given: Given) -> Shape | None:
        """None if the caller says nothing of the chain."""
        if given.parameters.keys().isdisjoint(("initial", "transitions")) or not (k := given.k):
            return None
        return cls(given.shares("initial", np.full(k, 1 / k)), given.shares("transitions", _sticky(k)))

    @cached_property
    def stages(self) -> Array | None:
        """The states in order, if the chain can never return to one that it has left."""
        sources = {j: {*np.flatnonzero(into).tolist()} - {j} for j, into in enumerate(self.transitions.T)}
        try:
            return np.array([*TopologicalSorter(sources).static_order()])
        except CycleError:
            return None


def trial_steps(data: Sequences, shape: Shape | None) -> Sequences:
    """About ``SAMPLE`` steps to try starts on. Where moves are ruled out, a stretch can't begin just anywhere."""
    if not shape or (shape.initial.all() and shape.transitions.all()):
        return data.excerpts(SAMPLE)
    number, begins = data.first.cumsum() - 1, np.flatnonzero(data.first)
    step, total = np.arange(len(number)) - begins[number], int(np.count_nonzero(data.rows.weighting()))
    apart = max(1, min(total // SAMPLE, len(begins) // 20))
    longer = max(1, total // (apart * SAMPLE))
    # Thinning keeps every stage of a one-way chain. Any other chain soon shows all its states.
    within = step % longer == 0 if shape.stages is not None else step <= np.bincount(number)[number] // longer
    kept = np.flatnonzero((number % apart == 0) & within)
    return replace(data, rows=data.rows[kept], first=data.first[kept])


@dataclass(frozen=True, eq=False)
class ChainStarts:
    """With a ``shape``, the sample in ``starts`` is a run of steps, and ``first`` marks where its sequences begin."""

    starts: Starts
    shape: Shape | None
    first: Array
    logit: Logit | None

    def __call__(self, k: int, number: int, stream: np.random.Generator) -> Chain:
        guess, even = self.starts.mixing(self._labels(k, number, stream), k, stream), np.full(k, 1 / k)
        # Regimes usually last, but some chains alternate or cycle.
        moves = (_sticky(k), _sticky(k), _sticky(k), np.tile(even, (k, 1)), stream.dirichlet(np.ones(k), k))[number % 5]
        return self.shaped(Chain(guess.columns, guess.families, even, moves))

    def shaped(self, model: Chain) -> Chain:
        """With the caller's own chain, and the covariates."""
        given = self.starts.given
        initial, moves = given.shares("initial", model.initial), given.shares("transitions", model.transitions)
        return replace(model, initial=initial, transitions=moves, logit=given.effects(self.logit, moves))

    def _labels(self, k: int, number: int, stream: np.random.Generator) -> Array:
        if not self.shape or self.starts.given.placed or k == 1:
            return self.starts.labels(k, number, stream)
        if self.shape.stages is None or number % 3 == 2:
            return _matched(self.starts.labels(k, number, stream), self.first, self.shape, stream)
        runs = np.split(self.starts.points, np.flatnonzero(self.first)[1:], axis=1)
        if number in (0, 3) and len(runs) <= MOST_SEGMENTED:
            return np.asarray(
                self.shape.stages[np.concatenate([_segments(run, k, spreads=number > 0) for run in runs])]
            )
        ends = (np.full(k, 1 / k) if number < 2 else stream.dirichlet(np.full(k, 2.0))).cumsum()[:-1]
        through = np.concatenate([(np.arange(run.shape[1]) + 0.5) / run.shape[1] for run in runs])
        return np.asarray(self.shape.stages[np.searchsorted(ends, through)])


def _sticky(k: int) -> Array:
    return 0.8 * np.eye(k) + 0.2 / k


def _segments(points: Array, k: int, spreads: bool) -> Array:
    """Each step's stage, for the k stretches whose means, and perhaps ``spreads``, explain most.

    Binary segmentation offers the cuts, and dynamic programming chooses among them.
    """
    size, sums = points.shape[1], _running(np.vstack([points, abs(points)]) if spreads else points)

    def best_cut(begin: int, end: int) -> tuple[float, int, int, int]:
        left, steps = np.arange(1, end - begin), end - begin
        gaps = sums[:, begin + 1 : end] - sums[:, [begin]] - np.outer(sums[:, end] - sums[:, begin], left / steps)
        gains = (gaps**2).sum(axis=0) * steps / (left * (steps - left))
        return (gains.max(), begin, begin + 1 + int(gains.argmax()), end) if steps > 1 else (-1.0, begin, end, end)

    stretches = [best_cut(0, size)]
    for _ in range(min(k + SPARE_CUTS, size) - 1):
        stretches.remove(best := max(stretches))
        stretches += [best_cut(best[1], best[2]), best_cut(best[2], best[3])]
    cuts = np.array([0, *sorted(x[3] for x in stretches)])
    lengths = np.maximum(cuts - cuts[:, None], 1)
    explained = np.where(cuts > cuts[:, None], 0, -np.inf)
    for first, second in zip(sums[: len(points), cuts], _running(points**2)[:, cuts], strict=True):
        left = abs(second - second[:, None] - (first - first[:, None]) ** 2 / lengths)
        explained -= lengths * np.log((left + 0.5) / lengths) if spreads else left
    totals, chosen = [explained[0]], [len(cuts) - 1]
    for _ in range(min(k, size) - 2):
        totals.append((totals[-1][:, None] + explained).max(axis=0))
    for total in totals[: min(k, size) - 1][::-1]:
        chosen.insert(0, int((total + explained[:, chosen[0]]).argmax()))
    return np.searchsorted(cuts[chosen], np.arange(size), side="right")


def _running(values: Array) -> Array:
    return np.cumsum(np.c_[np.zeros(len(values)), values], axis=1)


def _matched(labels: Array, first: Array, shape: Shape, stream: np.random.Generator) -> Array:
    """The labels renumbered, so that the moves between them are likely under the shape."""
    k = len(shape.initial)
    counts, logs = np.zeros((2, k + 1, k + 1))  # The last state stands for the time before a sequence.
    np.add.at(counts, (np.where(first, k, np.roll(labels, 1)), labels), 1)
    logs[:, :k] = np.log(np.vstack([shape.transitions, shape.initial]) + 1e-3)
    method, options = (
        "2opt" if k <= MOST_SWAPPED else "faq",
        {"maximize": True, "partial_match": [[k, k]], "rng": stream},
    )
    found = scipy.optimize.quadratic_assignment(counts, logs, method, options)  # type: ignore[call-overload]
    return np.asarray(found.col_ind[labels])
