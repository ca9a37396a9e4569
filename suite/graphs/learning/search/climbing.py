"""Hill climbing: add, remove or reverse the edge that gains most, and score again only the families that changed."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from suite.graphs.learning.search.graph import Bits, Constraints, Graph, children_of, edges_of, members, reached
from suite.graphs.learning.search.scorer import PRECISION, Scorer

Advance: TypeAlias = Callable[[float], None]


class _Move(NamedTuple):
    """The new parents of both ends of an edge, which hold while the old ones do."""

    loss: float
    child: int
    other: int
    old: tuple[Bits, Bits]
    new: tuple[Bits, Bits]


def climb(scorer: Scorer, constraints: Constraints, start: Graph, advance: Advance) -> Graph:
    climber = _Climber(scorer, constraints, start)
    while climber.ascend(advance):
        pass
    return climber.graph


def restarted(
    scorer: Scorer, constraints: Constraints, start: Graph, restarts: int, rng: np.random.Generator, advance: Advance
) -> Graph:
    """Climb, then repeatedly cut a few neighbours loose and climb again, which escapes early wrong turns."""
    best = climb(scorer, constraints, start, advance)
    for _ in range(restarts if any(best) else 0):
        edges = edges_of(best)
        loose = set(edges[rng.integers(len(edges))]) if edges else set()
        loose |= {end for edge in edges if loose.intersection(edge) and rng.random() < 0.5 for end in edge}
        kept = [edge for edge in edges if not loose.intersection(edge)]
        turned = [(b, a) for a, b in edges if loose.issuperset((a, b))]
        found = climb(scorer, constraints, constraints.obeying(kept + turned), advance)
        if scorer.change(best, dict(enumerate(found))) > scorer.least_gain:
            best = found
    return best


class _Climber:
    def __init__(self, scorer: Scorer, constraints: Constraints, start: Graph) -> None:
        self._scorer, self._constraints = scorer, constraints
        self.graph, self._children = list(start), children_of(start)
        # With empty cells, gains can lead round in a circle. So no family is left the same way twice.
        self._made: set[tuple[int, Bits, Bits]] = set()

    def ascend(self, advance: Advance) -> bool:
        """Make moves until none is known, and say whether there were any. They may have opened others."""
        graph, heap, moved = self.graph, list[_Move](), False
        for child in range(len(graph)):
            heap += (*self._addition(child), *self._removals(child))
            advance(0)
        heapq.heapify(heap)
        while heap:
            _, child, other, old, new = heapq.heappop(heap)
            adding, turning = new[0] > old[0], new[1] != old[1]
            if graph[child] != old[0] or (turning and graph[other] != old[1]):
                continue
            if adding and reached(graph, 1 << other) >> child & 1:
                fresh = list(self._addition(child))
            elif turning and reached(graph, new[0]) >> other & 1:
                continue
            else:
                changed = {child: new[0], other: new[1]} if turning else {child: new[0]}
                fresh, moved = self._make(changed), True
                advance(1)
            for move in fresh:
                heapq.heappush(heap, move)
        return moved

    def _make(self, changed: dict[int, Bits]) -> list[_Move]:
        """The moves that the change has made worth a new look."""
        for child, parents in changed.items():
            if self._scorer.holed:
                self._made.add((child, self.graph[child], parents))
            for parent in members(parents ^ self.graph[child]):
                self._children[parent] ^= 1 << child
            self.graph[child] = parents
        fresh = list[_Move]()
        for child in changed:
            fresh += (*self._addition(child), *self._removals(child))
            fresh += (move for below in members(self._children[child]) for move in self._removals(below, 1 << child))
        return fresh

    def _addition(self, child: int) -> Iterator[_Move]:
        """The best that is allowed, if any."""
        parents, scorer = self.graph[child], self._scorer
        if parents.bit_count() >= self._constraints.most:
            return
        others, gains = scorer.additions(child, parents)
        allowed = self._constraints.allowed[child] & ~reached(self._children, 1 << child) if len(others) else 0
        for other, gain in zip(map(int, others), gains, strict=True):
            if allowed >> other & 1 and (child, parents, parents | 1 << other) not in self._made:
                # Of two equal directions, the emptier column is the child: as a parent it would cost its child rows.
                nudge = 4 * PRECISION * int(scorer.empty[child] > scorer.empty[other])
                yield _Move(_rank(gain + nudge), child, other, (parents, 0), (parents | 1 << other, 0))
                return

    def _removals(self, child: int, among: Bits = -1) -> Iterator[_Move]:
        """Removals and reversals that gain."""
        graph, scorer, (required, allowed, most) = self.graph, self._scorer, self._constraints
        for other in members(graph[child] & among & ~required[child]):
            fewer, more = graph[child] ^ 1 << other, graph[other] | 1 << child
            if (child, graph[child], fewer) in self._made:
                continue
            options = [{child: fewer}]
            if allowed[other] >> child & 1 and more.bit_count() <= most:
                options.append({child: fewer, other: more})
            for new in options:
                if (gain := scorer.change(graph, new)) > scorer.least_gain:
                    old = graph[child], graph[other]
                    yield _Move(_rank(gain), child, other, old, (fewer, new.get(other, old[1])))


def _rank(gain: float) -> float:
    return -(float(gain) // PRECISION)
