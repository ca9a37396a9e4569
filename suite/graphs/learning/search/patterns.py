"""Partly directed graphs, in which an undirected edge makes each end a parent of the other."""

from __future__ import annotations

import heapq
from collections.abc import Iterable

from suite.graphs.learning.search.graph import Edge, Graph, children_of, edges_of, members, neighbours_of


def pattern_of(graph: Graph) -> Graph:
    """The CPDAG: only the edges that all equivalent graphs share are directed."""
    joined = neighbours_of(graph)
    pattern = list(joined)
    for parent, child in edges_of(graph):
        if graph[child] & ~joined[parent] & ~(1 << parent):
            pattern[parent] &= ~(1 << child)
    return _closed(pattern)


def directed(pattern: Graph, edges: Iterable[Edge]) -> Graph:
    """Those of these edges that were undirected point this way, and so do the edges that follow from them."""
    pattern = list(pattern)
    for a, b in edges:
        if pattern[b] >> a & 1 and pattern[a] >> b & 1:
            pattern[a] ^= 1 << b
            pattern = _closed(pattern)
    return pattern


def _closed(pattern: Graph) -> Graph:
    """Meek's four rules, until none applies."""
    outward, joined = children_of(pattern), neighbours_of(pattern)

    def follows(a: int, b: int) -> bool:
        into_b, out_of_a = pattern[b] & ~outward[b], outward[a] & ~pattern[a]
        if pattern[a] & ~outward[a] & ~joined[b] or out_of_a & into_b:
            return True
        loose = pattern[a] & outward[a]
        return any(
            (loose >> c & 1 and loose & into_b & ~joined[c] & ~(1 << c))
            or pattern[c] & ~outward[c] & loose & ~joined[b] & ~(1 << b)
            for c in members(into_b & joined[a])
        )

    waiting = set(range(len(pattern)))
    while waiting:
        a = waiting.pop()
        for b in members(pattern[a] & outward[a]):
            if follows(a, b):
                pattern[a] ^= 1 << b
                outward[b] ^= 1 << a
                waiting.update(members(joined[a] | joined[b]))
    return pattern


def extension(pattern: Graph) -> tuple[list[Edge], bool]:
    """A direction for every edge, and whether they make no new collider or cycle (Dor and Tarsi, 1992)."""
    outward, joined = children_of(pattern), neighbours_of(pattern)
    left, edges, consistent = (1 << len(pattern)) - 1, list[Edge](), True
    waiting = sorted(-variable for variable in range(len(pattern)))

    def is_sink(variable: int) -> bool:
        around = joined[variable] & left
        return not outward[variable] & ~pattern[variable] & left and all(
            not around & ~joined[other] & ~(1 << other) for other in members(outward[variable] & left)
        )

    while left:
        if waiting:
            variable = -heapq.heappop(waiting)
            if not left >> variable & 1 or not is_sink(variable):
                continue
        else:  # Tests that contradict each other can leave no such direction.
            consistent = False
            variable = min(members(left), key=lambda x: (outward[x] & ~pattern[x] & left).bit_count())
        left ^= 1 << variable
        for other in members(joined[variable] & left):
            edges.append((other, variable) if pattern[variable] >> other & 1 else (variable, other))
            heapq.heappush(waiting, -other)
    return sorted(edges), consistent
