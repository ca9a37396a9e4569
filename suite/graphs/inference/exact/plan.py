"""The one plan of a variable elimination: which tables meet at each step, and what they leave.

It needs only the tables' variables. Queries, MAP, decisions, CRFs and Gibbs blocks all follow one.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from suite.graphs.model.network import Scope


class Bucket(NamedTuple):
    """Multiply the ``inputs``, and take out the ``variable``. That makes table ``output``, over the ``rest``."""

    variable: int
    inputs: list[int]
    rest: Scope
    output: int


class Plan:
    """Tables are numbered as in ``scopes``, which gains the output of each bucket. ``left`` has those never used.

    A bucket's ``rest`` follows the order. With ``most``, a variable's tables are split into mini-buckets of about so
    many entries.
    """

    def __init__(self, cards: Sequence[int], scopes: Iterable[Scope], order: Sequence[int], most: float = 0) -> None:
        self.cards, self.scopes, self.buckets = cards, list(scopes), list[Bucket]()
        scopes, last = self.scopes, len(order)
        ranks = dict(zip(order, range(last), strict=True))
        ranks |= {kept: last + kept for kept in set[int]().union(*scopes).difference(ranks)}
        rank, card, self.sizes = ranks.__getitem__, cards.__getitem__, list[int]()
        waiting: list[list[int]] = [[] for _ in range(last + 1)]
        for at, scope in enumerate(scopes):
            waiting[first if scope and (first := min(map(rank, scope))) < last else last].append(at)
        for variable, tables in zip(order, waiting, strict=False):
            for inputs in self._split(tables, most) if most else (tables,):
                rest = tuple(sorted({other for at in inputs for other in scopes[at]}, key=rank)[1:])
                waiting[first if rest and (first := rank(rest[0])) < last else last].append(len(scopes))
                self.buckets.append(Bucket(variable, inputs, rest, len(scopes)))
                self.sizes.append(math.prod(map(card, rest), start=cards[variable]))
                scopes.append(rest)
        self.left = waiting[last]

    def size(self, scope: Iterable[int]) -> int:
        return math.prod(map(self.cards.__getitem__, scope))

    def _split(self, tables: list[int], most: float) -> list[list[int]]:
        parts: list[tuple[set[int], list[int]]] = []
        for at in sorted(tables, key=lambda at: -self.size(self.scopes[at])):
            part = next((part for part in parts if self.size(part[0].union(self.scopes[at])) <= most), None)
            if part is None:
                parts.append(part := (set(), []))
            part[0].update(self.scopes[at])
            part[1].append(at)
        return [inputs for _, inputs in parts]
