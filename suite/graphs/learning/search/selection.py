"""Edges that exist only among the whole rows.

If a cell's emptiness depends on a common effect of two columns, the whole rows are selected on that effect, which links
the two. Such a pair is scored again with each row weighted by the inverse of its chance to be whole, as in Tu and
others' missing-value PC (2019).
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations, islice

import numpy as np

from suite.core.arrays import Array
from suite.graphs.learning.records import Block
from suite.graphs.learning.search.discrete import DiscreteScorer
from suite.graphs.learning.search.graph import Bits, Edge, Graph, bits, edges_of, members, neighbours_of
from suite.graphs.learning.search.scorer import Scorer

MOST_CAUSES, MOST_GIVEN, MOST_SETS = 3, 2, 30


class Selection:
    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._causes = scorer, dict[int, Bits]()

    def spurious(self, graph: Graph) -> list[Edge]:
        """A common effect is a neighbour of both ends, so only the sides of triangles are in doubt."""
        joined = neighbours_of(graph)
        return [
            (a, b)
            for a, b in edges_of(graph)
            if joined[a] & joined[b]
            and any(self._vanishes(a, b, given) for given in _sets((graph[a] | graph[b]) & ~(1 << a)))
        ]

    @cached_property
    def _strata(self) -> tuple[Block, Sequence[int]]:
        return self._scorer.strata()

    @cached_property
    def _emptiness(self) -> DiscreteScorer:
        """The variables, and then whether each is empty."""
        (codes, weights), cards = self._strata
        block = Block(np.vstack([codes, codes < 0]), weights)
        return DiscreteScorer(block, [*cards, *[2] * len(cards)], "bic", self._scorer.resampled)

    def _causes_of(self, variable: int) -> Bits:
        """The columns that tell whether its cell is empty."""
        if variable not in self._causes:
            size, causes = self._scorer.size, 0
            for _ in range(MOST_CAUSES if self._scorer.holed >> variable & 1 else 0):
                others = np.delete(np.arange(size), members(causes | 1 << variable))
                gains = self._emptiness.gains(size + variable, causes, others)
                if gains.max(initial=0) <= self._scorer.least_gain:
                    break
                causes |= 1 << int(others[gains.argmax()])
            self._causes[variable] = causes
        return self._causes[variable]

    def _vanishes(self, one: int, other: int, given: Sequence[int]) -> bool:
        scope = [one, other, *given]
        causes = bits(cause for variable in scope for cause in members(self._causes_of(variable)))
        if not causes & ~bits(scope):
            return False
        weights, rest = self._weights(scope, causes), bits(range(2, len(scope)))
        seen = self._scorer.measures(other, bits(given), one)
        if not weights.any():
            return False
        corrected = self._scorer.reweighted(scope, weights).measures(1, rest, 0)
        # Unequal weights lose evidence. The link must vanish although that loss alone would have left it plain.
        expected = seen.likelihood_gain * corrected.rows / seen.rows
        price = corrected.likelihood_gain - corrected.gain
        return expected > price and corrected.likelihood_gain < 2 * price and corrected.likelihood_gain < expected / 4

    def _weights(self, scope: Sequence[int], causes: Bits) -> Array:
        """The whole rows' weights, which add up to their effective number (Kish, 1965)."""
        (codes, weights), cards = self._strata
        stratum = np.zeros(len(weights), np.int64)
        for cause in members(causes):
            stratum = np.unique(stratum * (cards[cause] + 1) + codes[cause] + 1, return_inverse=True)[1]
        kept = weights * (codes[list(scope)].min(axis=0) >= 0)
        if not kept.any():
            return np.asarray(kept)
        whole = np.bincount(stratum, kept)
        inverse = (np.bincount(stratum, weights) / np.where(whole > 0, whole, np.inf))[stratum]
        return np.asarray(kept * inverse * (kept @ inverse) / (kept @ inverse**2))


def _sets(variables: Bits) -> list[tuple[int, ...]]:
    sets = (given for size in range(MOST_GIVEN + 1) for given in combinations(members(variables), size))
    return list(islice(sets, MOST_SETS))
