"""Scores and independence tests from our counts, which pgmpy's searches call."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

import scipy

from suite.graphs.learning.counting import count
from suite.graphs.learning.records import Block

SCORES = ("bic", "aic", "bdeu", "k2")
LARGEST_FAMILY = 2**22
BDEU_STRENGTH = 10


class Scorer:
    """Higher is better, as in pgmpy. The block has no empty cell."""

    def __init__(self, block: Block, cards: Sequence[int], kind: str) -> None:
        self.cards, self._block, self._kind, self._rows = cards, block, kind, float(block.weights.sum())
        self._known: dict[tuple[int, frozenset[int]], float] = {}

    def family(self, child: int, parents: Collection[int]) -> float:
        if (key := (child, frozenset(parents))) not in self._known:
            self._known[key] = self._family(child, sorted(parents))
        return self._known[key]

    def graph(self, edges: Sequence[tuple[int, int]]) -> float:
        return sum(self.family(child, [a for a, b in edges if b == child]) for child in range(len(self.cards)))

    def information(self, one: int, other: int) -> float:
        """Mutual information."""
        return self._deviance(one, other, ())[0] / (2 * self._rows)

    def p_value(self, one: int, other: int, given: Sequence[int]) -> float:
        """The G-test of conditional independence. A table too large to count gives no evidence of dependence."""
        if math.prod(self.cards[at] for at in (one, other, *given)) > LARGEST_FAMILY:
            return 1.0
        deviance, freedom = self._deviance(one, other, given)
        return float(scipy.special.chdtrc(freedom, deviance)) if freedom else 1.0

    def _deviance(self, one: int, other: int, given: Sequence[int]) -> tuple[float, int]:
        n = count(self._block, [*given, one, other], self.cards).reshape(-1, self.cards[one], self.cards[other])
        left, right = n.sum(axis=2), n.sum(axis=1)
        terms = [scipy.special.xlogy(x, x).sum() for x in (n, left.sum(axis=1), left, right)]
        freedom = ((left > 0).sum(axis=1) - 1).clip(0) @ ((right > 0).sum(axis=1) - 1).clip(0)
        return max(2 * (terms[0] + terms[1] - terms[2] - terms[3]), 0.0), int(freedom)

    def _family(self, child: int, parents: list[int]) -> float:
        if math.prod(self.cards[at] for at in (child, *parents)) > LARGEST_FAMILY:
            return -1e100
        n = count(self._block, [*parents, child], self.cards).reshape(-1, self.cards[child])
        totals = n.sum(axis=1)
        if self._kind in ("bic", "aic"):
            price = math.log(self._rows) / 2 if self._kind == "bic" else 1
            return float(
                scipy.special.xlogy(n, n).sum() - scipy.special.xlogy(totals, totals).sum() - price * (n.size - len(n))
            )
        alpha = BDEU_STRENGTH / n.size if self._kind == "bdeu" else 1
        cells = (scipy.special.gammaln(n + alpha) - scipy.special.gammaln(alpha)).sum()
        return float(
            cells
            - (scipy.special.gammaln(totals + alpha * n.shape[1]) - scipy.special.gammaln(alpha * n.shape[1])).sum()
        )
