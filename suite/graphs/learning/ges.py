"""Greedy equivalence search (Chickering, 2002), with the turning phase of Hauser and Bühlmann (2012).

pgmpy's own search builds and checks a graph for every candidate, which makes it some 50 times slower on 37 variables.
Here the candidates are ranked by their gain first, and pgmpy's operators build only the best.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from itertools import permutations
from typing import TypeAlias

from suite.graphs._pgmpy import GES, PDAG

Score: TypeAlias = Callable[[int, Collection[int]], float]
Move: TypeAlias = tuple[float, int, int, set[int]]  # The gain, the edge's ends, and the neighbours that it directs.
LEAST_GAIN = 1e-4


def search(size: int, score: Score) -> PDAG:
    def total(graph: PDAG) -> float:
        dag = graph.to_cpdag().to_dag()
        return sum(score(child, set(dag.predecessors(child))) for child in dag)

    pattern, operators = PDAG(), GES()
    pattern.add_nodes_from(range(size))
    phases = (_Moves.insertions, operators.insert), (_Moves.deletions, operators.delete), (_Moves.turns, operators.turn)
    for moves, apply in phases:
        while True:
            ranked = sorted((x for x in moves(_Moves(pattern, score)) if x[0] >= LEAST_GAIN), key=lambda x: -x[0])
            built = (apply(u, v, others, pattern) for _, u, v, others in ranked)
            valid = (graph for graph in built if graph.has_acyclic_extension())
            # A turn's gain holds only under conditions that are costlier to check than the score itself.
            best = next((x for x in valid if moves is not _Moves.turns or total(x) > total(pattern) + 1e-6), None)
            if best is None:
                break
            pattern = best.to_cpdag()
    return pattern


class _Moves:
    """Changes to the edge from u to v. Whichever neighbours of v become its parents must be a clique."""

    def __init__(self, pattern: PDAG, score: Score) -> None:
        self._score, self._edges = score, sorted(pattern.edges())
        self._parents: dict[int, set[int]] = {v: pattern.directed_parents(v) for v in pattern}
        self._loose: dict[int, set[int]] = {v: pattern.undirected_neighbors(v) for v in pattern}
        self._joined: dict[int, set[int]] = {v: pattern.all_neighbors(v) for v in pattern}

    def _gain(self, u: int, v: int, others: set[int]) -> float:
        parents = (self._parents[v] | others) - {u}
        return self._score(v, parents | {u}) - self._score(v, parents)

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

    def insertions(self) -> Iterator[Move]:
        for u, v in permutations(sorted(self._joined), 2):
            for clique in () if u in self._joined[v] else self._entering(u, v):
                if (gain := self._gain(u, v, clique)) > 0 and not self._leads_back(u, v, clique):
                    yield gain, u, v, clique - self._joined[u]

    def deletions(self) -> Iterator[Move]:
        for u, v in self._edges:
            for clique in self._cliques(set(), shared := self._loose[v] & self._joined[u]):
                yield -self._gain(u, v, clique), u, v, shared - clique

    def turns(self) -> Iterator[Move]:
        for v, u in self._edges:
            loose = u in self._loose[v]
            for clique in self._cliques(set(), self._loose[v] - {u}) if loose else self._entering(u, v):
                lost = self._gain(v, u, clique & self._joined[u] if loose else set())
                if loose or not self._leads_back(u, v, clique | self._loose[u]):
                    yield self._gain(u, v, clique) - lost, u, v, clique if loose else clique - self._joined[u]
