"""What a search asks of the data, and the rule for empty cells.

A change is scored on the rows where every family that it touches is whole, with both sides on those same rows and the
penalty from the log of all rows. With no empty cell, that is the difference of two graphs' scores.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import scipy

from suite.core.arrays import Array
from suite.graphs.learning.records import Block
from suite.graphs.learning.search.graph import Bits, Edge, Graph, bits, graph_of, members

LEAST_GAIN = 1e-6
PRECISION = 2**-16  # Gains are ranked no finer, so that every processor breaks a tie the same way.
AMPLE = 4  # Rows in which a link gains this many times its price can show that other parents explain it.
MOST_KEPT = 10**6  # Scores. Dense graphs would fill the memory with them.
CELLS_PER_SLICE = 10**8


class Measures(NamedTuple):
    """A family with one more parent, and its gain over the family without. Kernels give a row for each field."""

    gain: float
    score: float
    likelihood_gain: float
    likelihood: float
    rows: float


class Scorer(ABC):
    """Higher is better, as in pgmpy.

    In a resample, repeated rows let each parameter gain twice what chance would give it, so it costs a half more
    (Steck and Jaakkola, 2003).
    """

    def __init__(self, empty: Array, weights: Array, kind: str, resampled: bool) -> None:
        self.size, self.weights, self.kind, self.resampled = len(empty), weights, kind, resampled
        self.rows, self.holed = float(weights.sum()), bits(np.flatnonzero(empty))
        self.empty = empty  # The weight of each variable's empty cells.
        self._bic_price = math.log(max(self.rows, 1)) / 2
        self._price = {"bic": self._bic_price, "aic": 1.0}.get(kind, 0.0) + resampled / 2
        self.least_gain = max(LEAST_GAIN, 1e-11 * self.rows)  # More than rounding could give.
        self.calls = 0  # Of the kernel: a measure of work that doesn't depend on the machine.
        self._kept_additions = 0
        self._known: dict[tuple[int, Bits, Bits], float] = {}
        self._links: dict[tuple[int, int, Bits], Measures] = {}
        self._additions: dict[tuple[int, Bits], tuple[Array, Array]] = {}

    @abstractmethod
    def _measure(self, child: int, parents: Array, candidates: Array, whole: Array, exact: bool) -> Array:
        """``Measures`` for each candidate, on the rows where it, the family and ``whole`` have no empty cell.

        The child as a candidate adds nothing. Unless ``exact``, one that can't gain may get any negative gain.
        """

    @abstractmethod
    def _deviance(self, one: int, other: int, given: Sequence[int]) -> tuple[float, int]:
        """A statistic that is chi-squared under conditional independence, and its degrees of freedom."""

    @abstractmethod
    def freedom(self, one: int, other: Array | int) -> Array | int:
        """The parameters that an edge adds to a variable with no other parent."""

    @abstractmethod
    def strata(self) -> tuple[Block, Sequence[int]]:
        """The rows as a few states of each variable, and the numbers of states."""

    @abstractmethod
    def reweighted(self, variables: Sequence[int], weights: Array) -> Self:
        """A BIC scorer of these variables alone."""

    def measures(self, child: int, parents: Bits, other: int, whole: Bits = 0) -> Measures:
        self.calls += 1
        found = self._measure(child, _positions(parents), _positions(1 << other), _positions(whole & self.holed), True)
        return Measures(*found.ravel().tolist())

    def family(self, child: int, parents: Bits, whole: Bits = 0) -> float:
        """The score on the rows where the family and ``whole`` have no empty cell."""
        key = child, parents, self.holed and self.holed & (whole | parents | 1 << child)
        if (score := self._known.get(key)) is None:
            if len(self._known) > MOST_KEPT:
                self._known.clear()
            last = parents.bit_length() - 1 if parents else child
            score = self._known[key] = self.measures(child, parents & ~(1 << last), last, whole).score
        return score

    def gains(self, child: int, parents: Bits, candidates: Array) -> Array:
        """What each candidate would add as a further parent."""
        return np.asarray(self._sliced(child, parents, candidates, False)[0])

    def helpful(self, child: int, parents: Bits, among: Bits) -> list[tuple[float, Bits]]:
        """Those of these few variables that would gain as a further parent, each after a number that ranks it."""
        gains, scores = self._sliced(child, parents, _positions(among), False)[:2].tolist()
        found = []
        for other, gain, score in zip(members(among), gains, scores, strict=True):
            if gain > self.least_gain:
                found.append((gain // PRECISION, 1 << other))
                if not self.holed:
                    self._known[child, parents | 1 << other, 0] = score
                    self._known[child, parents, 0] = score - gain
        return found

    def additions(self, child: int, parents: Bits) -> tuple[Array, Array]:
        """All the further parents that would gain, best first, and their gains."""
        if (child, parents) not in self._additions:
            others = np.delete(np.arange(self.size), _positions(parents | 1 << child))
            gains = self.gains(child, parents, others)
            ranks = np.argsort(-(gains // PRECISION), kind="stable")
            ranks = ranks[gains[ranks] > self.least_gain]
            self._kept_additions += 20 + len(ranks)
            if self._kept_additions > 10 * MOST_KEPT:
                self._additions, self._kept_additions = {}, 0
            self._additions[child, parents] = others[ranks], gains[ranks]
        return self._additions[child, parents]

    def _sliced(self, child: int, parents: Bits, candidates: Array, exact: bool) -> Array:
        self.calls += 1
        step, family = 1 + CELLS_PER_SLICE // len(self.weights), _positions(parents)
        if len(candidates) <= step:
            return self._measure(child, family, candidates, _positions(0), exact)
        parts = (candidates[at : at + step] for at in range(0, len(candidates), step))
        return np.hstack([self._measure(child, family, part, _positions(0), exact) for part in parts])

    def change(self, old: Mapping[int, Bits] | Graph, new: Mapping[int, Bits]) -> float:
        """The gain from giving these variables new parents."""
        whole, gain = 0, 0.0
        if self.holed:
            new = {child: parents for child, parents in new.items() if parents != old[child]}
            for child, parents in new.items():
                whole |= 1 << child | parents | old[child]
            if whole & self.holed and self._loses_unseen(old, new, whole):
                return -math.inf
        for child, parents in new.items():
            gain += self.family(child, parents, whole) - self.family(child, old[child], whole)
        return gain

    def _loses_unseen(self, old: Mapping[int, Bits] | Graph, new: Mapping[int, Bits], whole: Bits) -> bool:
        for child, parents in new.items():
            for lost in members(old[child] & ~parents):
                if not new.get(lost, 0) >> child & 1 and self._few(lost, child, whole):
                    found = self.measures(child, old[child] ^ 1 << lost, lost)
                    if self._unseen(lost, child, whole, found.likelihood_gain - found.gain):
                        return True
        return False

    def _link(self, one: int, other: int, whole: Bits) -> Measures:
        if (key := (one, other, whole & self.holed)) not in self._links:
            self._links[key] = self.measures(other, 0, one, whole)
        return self._links[key]

    def _few(self, one: int, other: int, whole: Bits) -> bool:
        return self._link(one, other, whole).rows < self._link(one, other, 0).rows / 2

    def _unseen(self, one: int, other: int, whole: Bits, bar: float) -> bool:
        """Whether the pair's own rows show a plain link that these fewer rows can't: they are no reason to drop it."""
        plain = self._bic_price * float(self.freedom(one, other))
        own, here = self._link(one, other, 0), self._link(one, other, whole)
        bar = max(plain, bar) if bar < self.rows * 1e6 else plain  # A family that was refused has no real price.
        if own.likelihood_gain <= bar:
            return False
        strength = own.likelihood_gain / own.rows
        if min(here.likelihood_gain, strength * here.rows) > AMPLE * bar:
            return False
        # A link that only passes through a third variable is weaker than both of that one's links.
        return not any(
            all(
                (link := self._link(third, end, 0)).likelihood_gain > max(plain, strength * link.rows)
                for end in (one, other)
            )
            for third in members(whole & ~(1 << one | 1 << other))
        )

    def graph(self, edges: Collection[Edge]) -> float:
        """The graph's score. Each family's log likelihood is scaled up from its whole rows to all the rows."""
        total = 0.0
        for child, parents in enumerate(graph_of(self.size, edges)):
            total += self.family(child, parents)
            if self.holed & (parents | 1 << child):
                found = self.measures(child, parents, child)
                total += found.likelihood * (self.rows / found.rows - 1) if found.rows else 0.0
        return total

    def information(self, one: int, others: Array) -> Array:
        """Mutual information, or NaN for a pair with no whole row.

        Few rows overstate it, so a pair pays BIC's penalty in proportion to the rows that it lacks.
        """
        _, _, gain, _, rows = self._sliced(one, 0, others, True)
        price = self._bic_price * (1 - rows / self.rows) + self.resampled / 2
        return np.asarray((gain - price * self.freedom(one, others)) / np.where(rows > 0, rows, np.nan))

    def p_value(self, one: int, other: int, given: Sequence[int]) -> float:
        """Of conditional independence."""
        return self._p_value(*self._deviance(one, other, given))

    def _p_value(self, deviance: float, freedom: int) -> float:
        return float(scipy.special.chdtrc(freedom, max(deviance - self.resampled * freedom, 0))) if freedom else 1.0

    def independent(self, one: int, other: int, given: Sequence[int], significance: float) -> bool:
        deviance, freedom = self._deviance(one, other, given)
        if self._p_value(deviance, freedom) < significance:
            return False
        if not (whole := bits(given)) & self.holed or not self._few(one, other, whole):
            return True
        return not self._unseen(one, other, whole, float(scipy.special.chdtri(max(freedom, 1), significance)) / 2)


@lru_cache(4096)
def _positions(variables: Bits) -> Array:
    return np.array(members(variables), np.int64)
