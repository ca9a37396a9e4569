"""Merging a measurement's fine bins into a few that keep what it says about its neighbours.

Given the graph, the BIC of the network is a sum over one variable's bins, so the best bins come from dynamic
programming (Friedman and Goldszmidt, 1996). The variables take turns, and so do the bins and the graph.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from suite.core.arrays import Array
from suite.core.names import Label
from suite.graphs.learning.records import Block, Records, merged_codes

Cuts: TypeAlias = dict[int, Array]  # For each measurement, the positions among its fine edges of those that are kept.
Family: TypeAlias = tuple[int, ...]  # The parents, then the child.
MOST_CELLS = 4096  # Beside one bin. A larger table has too few rows in a cell to place an edge.
CUT_PRICE = 1.0  # An edge's position is a parameter too.


class Binning:
    """``block`` has fine codes for the variables in ``most``, which gives the most bins that each may have."""

    def __init__(self, block: Block, cards: Sequence[int], most: Mapping[int, int]) -> None:
        self._fine, self._fine_cards, self._most = block, list(cards), most
        self.block, self.cards = Block(block.codes.copy(), block.weights), list(cards)
        self.cuts: Cuts = {}
        rows = max(float(block.weights.sum()), 2)
        self._price, self._few = math.log(rows) / 2, int(np.clip(round(math.log10(rows)), 2, 5))
        for variable in most:
            self._cut(variable, self._even(variable, self._few))

    def fit(self, families: Iterable[Family], doublings: int = 2) -> Cuts:
        """The best bins for these tables. A measurement that tells nothing keeps bins of equal counts."""
        beside: dict[int, list[Family]] = {variable: [] for variable in self._most}
        for family in families:
            for variable in beside.keys() & family if len(family) > 1 else ():
                beside[variable].append(family)
        paired = [x for x, own in beside.items() if any(len(beside.keys() & family) > 1 for family in own)]
        for doubled in ((), *[paired] * doublings * bool(paired), ()):
            # Two measurements whose bins line up gain nothing from finer ones, unless both get them at once.
            for variable in doubled:
                self._cut(variable, self._halved(variable))
            for variable, own in beside.items():
                if own:
                    best = _best_cuts(self._gains(variable, own), self._most[variable])
                    self._cut(variable, best if len(best) else self._even(variable, self._few))
        return self.cuts

    def follow(self, edges: Sequence[tuple[int, int]], last: bool) -> None:
        """Move towards the best bins for a graph that is still being searched for."""
        parents: dict[int, list[int]] = {}
        for parent, child in edges:
            parents.setdefault(child, []).append(parent)
        self.fit([(*listed, child) for child, listed in parents.items()], 1)
        # Finer bins may show what a few hid, such as an effect in a tail or one that comes in cycles.
        for variable in set(self._most).difference(*edges):
            self._cut(variable, self._even(variable, self._few if last else self._most[variable]))

    def _cut(self, variable: int, cuts: Array) -> None:
        self.cuts[variable], self.cards[variable] = cuts, len(cuts) + 1
        self.block.codes[variable] = merged_codes(self._fine.codes[variable], cuts, self._fine_cards[variable])

    def _halved(self, variable: int) -> Array:
        """With the widest bins cut in two, up to the most that it may have."""
        bounds = np.array([-1, *self.cuts[variable], self._fine_cards[variable] - 1])
        widest = np.argsort(-np.diff(bounds), kind="stable")[: self._most[variable] - self.cards[variable]]
        return np.asarray(np.unique([*bounds, *((bounds[widest] + bounds[widest + 1]) // 2)])[1:-1])

    def _even(self, variable: int, bins: int) -> Array:
        codes, bins = self._fine.codes[variable], min(bins, self._most[variable])
        mass = np.bincount(codes + np.intp(1), self._fine.weights, self._fine_cards[variable] + 1)[1:].cumsum()
        places = np.flatnonzero((mass > 0) & (mass < mass[-1]))
        if not len(places):
            return places
        nearest = abs(mass[places, None] - mass[-1] * np.arange(1, bins) / bins).argmin(axis=0)
        return np.asarray(np.unique(places[nearest]))

    def _gains(self, variable: int, families: Sequence[Family]) -> Array:
        """At [a, b], what a bin of the fine bins from a up to b adds to the BIC."""
        size = self._fine_cards[variable] + 1
        starts, ends = np.triu_indices(size, 1)
        total = np.full(len(starts), -CUT_PRICE)
        for *parents, child in families:
            # As a child, it gains what it says of its parents. As a parent, what it says of the child given the rest.
            given, told = ([], parents) if child == variable else ([x for x in parents if x != variable], [child])
            shape = [math.prod(self.cards[x] for x in some) for some in (given, told)]
            total -= self._price * shape[0] * (shape[1] - 1)
            if math.prod(shape) <= MOST_CELLS:
                below = self._counts(variable, [*given, *told]).cumsum(axis=0).reshape(size, *shape)
                for sums, sign in ((below.reshape(size, -1), 1), (below.sum(axis=2), -1)):
                    sums = sums[:, sums[-1] > 0]
                    n = sums[ends] - sums[starts]
                    total += sign * np.einsum("ij,ij->i", n, np.log(np.maximum(n, 1e-300)))
        gains = np.full((size, size), -np.inf)
        gains[starts, ends] = total
        return gains

    def _counts(self, variable: int, others: Sequence[int]) -> Array:
        """Over the rows that have all these cells, after a row of zeros."""
        entries, cells = self._fine.codes[variable] + np.intp(1), 1
        whole = entries > 0
        for other in others:
            whole &= self.block.codes[other] >= 0
            entries, cells = entries * self.cards[other] + self.block.codes[other], cells * self.cards[other]
        size = self._fine_cards[variable] + 1
        return np.bincount(entries[whole], self.block.weights[whole], size * cells).reshape(size, cells)


def _best_cuts(gains: Array, most: int) -> Array:
    best, came_from = [gains[0]], []
    for _ in range(min(most, len(gains) - 1) - 1):
        totals = best[-1][:, None] + gains
        came_from.append(totals.argmax(axis=0))
        best.append(totals.max(axis=0))
    starts = [len(gains) - 1]
    for earlier in reversed(came_from[: int(np.argmax([x[-1] for x in best]))]):
        starts.append(earlier[starts[-1]])
    return np.array([start - 1 for start in starts[:0:-1]], int)


def with_bins_for(records: Records, families: Iterable[Sequence[Label]]) -> Records:
    """Records whose measurements have the best bins for a network of these tables."""
    if not records.most or not records.rows:
        return records
    position = {name: at for at, name in enumerate(records.states)}
    binning = Binning(Block(records.rows.codes, records.rows.weights), records.cards, records.most)
    return records.merged(binning.fit(tuple(position[name] for name in family) for family in families))
