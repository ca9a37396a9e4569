"""Greedy equivalence search (Chickering, 2002), with the turning phase of Hauser and Bühlmann (2012).

pgmpy's own search builds and checks a graph for every candidate, which makes it some 50 times slower on 37 variables.
Here the candidates are ranked by their gain first, and pgmpy's operators build only the best.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeAlias

from suite.graphs._pgmpy import GES, PDAG
from suite.graphs.learning.search.climbing import Advance
from suite.graphs.learning.search.graph import Edge, Graph, bits, edges_of, graph_of
from suite.graphs.learning.search.patterns import extension, pattern_of
from suite.graphs.learning.search.scorer import Scorer

Move: TypeAlias = tuple[float, int, int, set[int]]  # The gain, the edge's ends, and the neighbours that it directs.
Bonus: TypeAlias = Callable[[int, int], float]  # For joining a pair.
LEAST_GAIN = 1e-4


def search(scorer: Scorer, bonus: Bonus, advance: Advance) -> Graph:
    """The pattern that is found."""
    graph, operators, insertions = [0] * scorer.size, GES(), dict[object, list[Move]]()
    phases = (_Moves.insertions, operators.insert), (_Moves.deletions, operators.delete), (_Moves.turns, operators.turn)
    for moves, apply in phases:
        # With empty cells, gains can lead round in a circle. So no turn is made twice.
        turned = set[Edge]()
        while True:
            pattern = _pdag(pattern_of(graph))
            options = _Moves(pattern, scorer, bonus, insertions)
            for _, u, v, others in sorted((x for x in moves(options) if x[0] >= LEAST_GAIN), key=lambda x: -x[0]):
                if (u, v) in turned or (moves is _Moves.insertions and options.closes_cycle(u, v, others)):
                    continue
                changed = graph_of(scorer.size, apply(u, v, others, pattern).edges())
                edges, consistent = extension(changed)
                if not consistent:
                    continue
                found = graph_of(scorer.size, edges)
                # A turn's gain holds only under conditions that are costlier to check than the score itself.
                if moves is not _Moves.turns or scorer.change(graph, dict(enumerate(found))) > scorer.least_gain:
                    turned |= {(u, v)} if moves is _Moves.turns and scorer.holed else set()
                    graph = found
                    advance(1)
                    break
            else:
                break
    return pattern_of(graph)


def _pdag(pattern: Graph) -> PDAG:
    edges = edges_of(pattern)
    made = PDAG(
        [(a, b) for a, b in edges if not pattern[a] >> b & 1],
        [(a, b) for a, b in edges if a < b and pattern[a] >> b & 1],
    )
    made.add_nodes_from(range(len(pattern)))
    return made


class _Moves:
    """Changes to the edge from u to v. Whichever neighbours of v become its parents must be a clique."""

    def __init__(self, pattern: PDAG, scorer: Scorer, bonus: Bonus, insertions: dict[object, list[Move]]) -> None:
        self._scorer, self._bonus, self._insertions, self._edges = scorer, bonus, insertions, sorted(pattern.edges())
        self._parents: dict[int, set[int]] = {v: pattern.directed_parents(v) for v in pattern}
        self._loose: dict[int, set[int]] = {v: pattern.undirected_neighbors(v) for v in pattern}
        self._joined: dict[int, set[int]] = {v: pattern.all_neighbors(v) for v in pattern}

    def _gain(self, u: int, v: int, others: set[int]) -> float:
        parents = bits(self._parents[v] | others) & ~(1 << u)
        return self._scorer.change({v: parents}, {v: parents | 1 << u}) + self._bonus(u, v)

    def _saving(self, u: int, v: int, others: set[int]) -> float:
        parents = bits(self._parents[v] | others) & ~(1 << u)
        return self._scorer.change({v: parents | 1 << u}, {v: parents}) - self._bonus(u, v)

    def _cliques(self, base: set[int], optional: set[int]) -> list[set[int]]:
        found = [base] if all(base - {x} <= self._joined[x] for x in base) else []
        for x in sorted(optional):
            found += [clique | {x} for clique in found if clique <= self._joined[x]]
        return found

    def _entering(self, u: int, v: int) -> list[set[int]]:
        return self._cliques(self._loose[v] & self._joined[u], self._loose[v] - self._joined[u])

    def _leads_back(self, u: int, v: int, blocked: set[int]) -> bool:
        """Whether a longer path from v to u avoids these variables and goes against no arrow: it would be a cycle."""
        seen, front = {v, *blocked}, self._joined[v] - self._parents[v] - blocked - {u}
        while front and u not in front:
            seen |= front
            front = set[int]().union(*(self._joined[x] - self._parents[x] for x in front)) - seen
        return bool(front)

    def closes_cycle(self, u: int, v: int, others: set[int]) -> bool:
        return self._leads_back(u, v, others | self._loose[v] & self._joined[u])

    def insertions(self) -> Iterator[Move]:
        """Those into a variable depend only on its surroundings, which few steps change."""
        for v, joined in sorted(self._joined.items()):
            loose = sorted(self._loose[v])
            key = v, bits(self._parents[v]), bits(joined), *((x, bits(self._joined[x])) for x in loose)
            if key not in self._insertions:
                self._insertions[key] = [
                    (gain, u, v, clique - self._joined[u])
                    for u in sorted(self._joined.keys() - joined - {v})
                    for clique in self._entering(u, v)
                    if (gain := self._gain(u, v, clique)) > 0
                ]
            yield from self._insertions[key]

    def deletions(self) -> Iterator[Move]:
        for u, v in self._edges:
            for clique in self._cliques(set(), shared := self._loose[v] & self._joined[u]):
                yield self._saving(u, v, clique), u, v, shared - clique

    def turns(self) -> Iterator[Move]:
        for v, u in self._edges:
            loose = u in self._loose[v]
            for clique in self._cliques(set(), self._loose[v] - {u}) if loose else self._entering(u, v):
                lost = self._gain(v, u, clique & self._joined[u] if loose else set())
                if loose or not self._leads_back(u, v, clique | self._loose[u]):
                    yield self._gain(u, v, clique) - lost, u, v, clique if loose else clique - self._joined[u]
