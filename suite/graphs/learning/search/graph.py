"""A graph as each variable's parents. A set of variables is the bits of an integer, which is quick to hash."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

Edge: TypeAlias = tuple[int, int]
Bits: TypeAlias = int
Graph: TypeAlias = list[Bits]


def bits(variables: Iterable[int]) -> Bits:
    return sum(1 << int(variable) for variable in set(variables))


@lru_cache(4096)
def members(variables: Bits) -> tuple[int, ...]:
    found = []
    while variables:
        lowest = variables & -variables
        found.append(lowest.bit_length() - 1)
        variables ^= lowest
    return tuple(found)


def graph_of(size: int, edges: Iterable[Edge]) -> Graph:
    graph = [0] * size
    for parent, child in edges:
        graph[child] |= 1 << int(parent)
    return graph


def edges_of(graph: Graph) -> list[Edge]:
    return sorted((parent, child) for child, parents in enumerate(graph) for parent in members(parents))


def children_of(graph: Graph) -> Graph:
    return graph_of(len(graph), ((child, parent) for parent, child in edges_of(graph)))


def neighbours_of(graph: Graph) -> Graph:
    return [parents | children for parents, children in zip(graph, children_of(graph), strict=True)]


def reached(graph: Graph, start: Bits) -> Bits:
    """These variables and their ancestors."""
    seen = front = start
    while front:
        beyond = 0
        for variable in members(front):
            beyond |= graph[variable]
        front = beyond & ~seen
        seen |= front
    return seen


class Constraints(NamedTuple):
    """The parents that each variable must have, those that it may have, and how many."""

    required: Graph
    allowed: Graph
    most: int

    @classmethod
    def of(cls, size: int, required: Iterable[Edge], forbidden: Iterable[Edge], most: int | None) -> Constraints:
        barred = graph_of(size, forbidden)
        allowed = [((1 << size) - 1) & ~(1 << child | barred[child]) for child in range(size)]
        return cls(graph_of(size, required), allowed, size if most is None else most)

    def permit(self, graph: Graph, parent: int, child: int) -> bool:
        """Whether the graph can take this edge."""
        fits = self.allowed[child] >> parent & 1 and graph[child].bit_count() < self.most
        return bool(fits and not reached(graph, 1 << parent) >> child & 1)

    def obeying(self, edges: Sequence[Edge], turning: bool = False) -> Graph:
        """The required edges, and as many of these as can stand. With ``turning``, the rest are tried reversed."""
        graph = list(self.required)
        for a, b in edges:
            if graph[b] >> a & 1 or self.permit(graph, a, b):
                graph[b] |= 1 << a
            elif turning and self.permit(graph, b, a):
                graph[a] |= 1 << b
        return graph
