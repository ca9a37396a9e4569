"""Search in the space of orders, after BOSS (Andrews and others, 2023).

Each variable in turn moves to its best place in an order, while it and those that it passes choose their parents again
among their predecessors. One move can so turn several edges and drop those that made up for their wrong direction,
which no climb by single edges can. Only likely neighbours are tried, and climbs over all pairs find the rest.
"""

from __future__ import annotations

import heapq
import math
import random
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

import numpy as np

from suite.graphs.learning.search.climbing import Advance, climb
from suite.graphs.learning.search.graph import Bits, Constraints, Graph, bits, children_of, edges_of, members
from suite.graphs.learning.search.scorer import Scorer

Answer = TypeVar("Answer")
# Some of the variables that say most about one are its likely neighbours: more where few rows rank them poorly.
MOST_STRONGEST, AMPLE_ROWS = 5, 10_000
FEWEST_TUCKS = 12
# Among densely linked variables every move changes many families. Sparse graphs need a tenth of this work.
CALLS_PER_VARIABLE, FEWEST_CALLS = 50, 10_000
MOST_CLIMBS = 5
MOST_VISITS = 20  # To a variable while the order settles. With empty cells, gains can lead round in a circle.


def search(
    scorer: Scorer, constraints: Constraints, start: Graph, restarts: int, rng: np.random.Generator, advance: Advance
) -> Graph:
    """Each restart draws an equivalent order, and tries to escape from it by turning some edges by force.

    The search ends early once several restarts in a row have gained nothing, or its work is spent.
    """
    budget = scorer.calls + (3 + restarts) * max(CALLS_PER_VARIABLE * scorer.size, FEWEST_CALLS)
    order = _Order(scorer, constraints, budget, random.Random(int(rng.integers(2**63))), advance)

    def completed(graph: Graph) -> Graph:
        """Climbs bring in the edges between variables that did not seem likely neighbours."""
        for _ in range(MOST_CLIMBS):
            if (climbed := climb(scorer, constraints, graph, advance)) == graph:
                return graph
            graph = order.improved(climbed)[0]
        return climb(scorer, constraints, graph, advance)

    graph, _ = order.improved(climb(scorer, constraints, start, advance))
    graph, idle, patience = completed(graph), 0, math.ceil(restarts * _effort(scorer.size))
    for attempt in range(1, 1 + restarts):
        graph, gained = order.improved(graph, tucking=True)
        idle = 0 if gained else idle + 1
        if idle == patience or attempt in (restarts // 2, restarts):
            found, graph = graph, completed(graph)
            if idle == patience and graph == found:
                break
            idle = min(idle, patience - 1)
    order.forget()
    return graph


def _effort(size: int) -> float:
    """The share of the edges that a restart turns, and of the restarts that may fail. Larger graphs have more traps."""
    return min(max(size / 200, 0.2), 0.5)


class _Memo(dict[tuple[int, ...], Answer]):
    """A function's answers. Looking one up is several times quicker than a call."""

    def __init__(self, function: Callable[..., Answer]) -> None:
        self._function = function

    def __missing__(self, arguments: tuple[int, ...]) -> Answer:
        answer = self[arguments] = self._function(*arguments)
        return answer


class _Order:
    def __init__(
        self, scorer: Scorer, constraints: Constraints, budget: int, rng: random.Random, advance: Advance
    ) -> None:
        self._scorer, self._constraints, self._rng, self._advance = scorer, constraints, rng, advance
        self._budget = budget
        self._graph, self._likely, self._before = ([0] * scorer.size for _ in range(3))
        count = MOST_STRONGEST if scorer.holed else min(MOST_STRONGEST, math.ceil(AMPLE_ROWS / scorer.rows))
        self._strongest = [bits(scorer.additions(child, 0)[0][:count]) for child in range(scorer.size)]
        self._order, self._places = list(range(scorer.size)), list(range(scorer.size))
        self._ranked: dict[tuple[int, Bits], tuple[Bits, list[tuple[float, Bits]]]] = {}
        self._wanted = [_Memo(partial(self._of_use, child)) for child in range(scorer.size)]
        self._chosen, self._shrunk, self._swaps = _Memo(self._parents), _Memo(self._shrink), _Memo(self._swap)

    def improved(self, graph: Graph, tucking: bool = False) -> tuple[Graph, bool]:
        """A graph that is no worse, and whether it is better."""
        if self._spent():
            return graph, False
        self._graph = list(graph)
        self._widen()
        self._shuffle()
        gained = self._settle(self._rng.sample(range(len(graph)), len(graph)))
        edges = edges_of(self._graph) if tucking else []
        tucks = max(min(math.ceil(_effort(len(graph)) * len(edges)), len(graph)), FEWEST_TUCKS)
        for parent, child in self._rng.sample(edges, min(tucks, len(edges))):
            if self._graph[child] >> parent & 1 and not self._spent():
                gained |= self._tuck(parent, child)
        return self._graph, gained

    def forget(self) -> None:
        """The memos refer back to this object, which would keep the scorer's rows until a garbage collection."""
        del self._wanted, self._chosen, self._shrunk, self._swaps

    def _spent(self) -> bool:
        return self._scorer.calls > self._budget

    def _tuck(self, parent: int, child: int) -> bool:
        """Put the child and its ancestors before the parent (Lam and others, 2022), settle, and undo it if it lost."""
        graph, before, order, places = state = self._graph, self._before, self._order, self._places
        first, last = places[parent], places[child] + 1
        moved, front = [], 1 << child
        for variable in order[last - 1 : first : -1]:
            if front >> variable & 1:
                moved.append(variable)
                front |= graph[variable]
        if any(self._constraints.required[variable] >> parent & 1 for variable in moved):
            return False
        saved = [list(part) for part in state]
        order[first:last] = dict.fromkeys([*reversed(moved), *order[first:last]])
        span, placed, new = bits(order[first:last]), 0, {}
        for place, variable in enumerate(order[first:last], first):
            earlier = before[variable] & ~span | placed & self._likely[variable]
            places[variable], placed = place, placed | 1 << variable
            if earlier != before[variable]:
                before[variable], new[variable] = earlier, self._chosen[variable, graph[variable], earlier]
        touched = members(self._adopt(new) & ~(1 << child))
        self._settle([*self._rng.sample(touched, len(touched)), child])
        changes = {at: parents for at, (parents, old) in enumerate(zip(graph, saved[0], strict=True)) if parents != old}
        gain = self._scorer.change(saved[0], changes)
        if gain < -self._scorer.least_gain:
            self._graph, self._before, self._order, self._places = saved
        return gain > self._scorer.least_gain

    def _widen(self) -> None:
        likely = list(self._likely)
        for child, parents in enumerate(self._graph):
            for parent in members(parents):
                likely[parent] |= parents ^ 1 << parent
            likely[child] |= parents | self._strongest[child]
        for child, (old, new) in enumerate(zip(self._likely, likely, strict=True)):
            for other in members(new & ~old):
                for one, end in ((child, other), (other, child)):
                    self._likely[one] |= 1 << end
                    self._wanted[one].clear()

    def _shuffle(self) -> None:
        """Draw an order for a graph that is equivalent to this one."""
        graph, rng, (required, allowed, _) = self._graph, self._rng, self._constraints
        edges = edges_of(graph)
        for _ in range(3):
            rng.shuffle(edges)
            for at, (a, b) in enumerate(edges):
                covered = graph[b] == graph[a] | 1 << a
                if covered and allowed[a] >> b & 1 and not required[b] >> a & 1 and rng.random() < 0.5:
                    graph[a], graph[b], edges[at] = graph[a] | 1 << b, graph[a], (b, a)
        children, placed = children_of(graph), 0
        ready = sorted((rng.random(), variable) for variable, parents in enumerate(graph) if not parents)
        for place in range(len(graph)):
            _, variable = heapq.heappop(ready)
            self._places[variable], self._before[variable] = place, placed & self._likely[variable]
            self._order[place] = variable
            placed |= 1 << variable
            for child in members(children[variable]):
                if not graph[child] & ~placed:
                    heapq.heappush(ready, (rng.random(), child))

    def _settle(self, variables: Iterable[int]) -> bool:
        """Whether any of these variables found a better place."""
        queue = deque(variables)
        waiting, gained = bits(queue), False
        for _ in range(MOST_VISITS * len(queue)):
            if not queue or self._spent():
                break
            variable = queue.popleft()
            waiting ^= 1 << variable
            if touched := self._move(variable):
                queue += members(touched & ~waiting)
                waiting, gained = waiting | touched, True
            self._advance(0)
        return gained

    def _move(self, variable: int) -> Bits:
        """Move it to its best place. Gives the variables that are worth another visit."""
        graph, before, places, scorer = self._graph, self._before, self._places, self._scorer
        required, chosen, swaps, bit = self._constraints.required, self._chosen, self._swaps, 1 << variable
        wanted, near = self._wanted, sorted(members(self._likely[variable]), key=places.__getitem__)
        here = before[variable].bit_count()
        best, place, changes = scorer.least_gain, here, dict[int, Bits]()
        for step, passed in ((1, near[here:]), (-1, near[:here][::-1])):
            own, earlier, gain, new = graph[variable], before[variable], 0.0, dict[int, Bits]()
            for distance, other in enumerate(passed, 1):
                if required[other] & bit or required[variable] >> other & 1:
                    break
                earlier ^= 1 << other
                mine = chosen[variable, own, earlier] if wanted[variable][own,] >> other & 1 else own
                if wanted[other][(theirs := graph[other]),] & bit:
                    theirs = chosen[other, theirs, before[other] ^ bit]
                if mine != own or theirs != graph[other]:
                    gain += swaps[variable, own, mine, other, graph[other], theirs]
                    new[variable], new[other], own = mine, theirs, mine
                    if gain > best:
                        best, place, changes = gain + scorer.least_gain, here + step * distance, dict(new)
        if not changes:
            return 0
        for other in near[min(here, place) : max(here, place)]:
            before[other] ^= bit
            before[variable] ^= 1 << other
        source, target = places[variable], places[near[place - (place > here)]]
        self._order.insert(target, self._order.pop(source))
        for at in range(min(source, target), max(source, target) + 1):
            places[self._order[at]] = at
        return self._adopt(changes)

    def _adopt(self, changes: dict[int, Bits]) -> Bits:
        """The members of the families that changed."""
        graph, touched = self._graph, 0
        for child, parents in changes.items():
            if parents != graph[child]:
                touched |= 1 << child | parents | graph[child]
                graph[child] = parents
        return touched

    def _parents(self, child: int, start: Bits, earlier: Bits) -> Bits:
        """Grow and shrink a family among these predecessors."""
        parents, seen = start & earlier, set()
        while parents not in seen:
            seen.add(parents)
            if useful := self._wanted[child][parents,] & earlier & ~parents:
                parents |= next(other for _, other in self._ranked[child, parents][1] if other & useful)
            parents = self._shrunk[child, parents]
        return parents

    def _swap(self, one: int, old: Bits, new: Bits, other: int, other_old: Bits, other_new: Bits) -> float:
        return self._scorer.change({one: old, other: other_old}, {one: new, other: other_new})

    def _of_use(self, child: int, parents: Bits) -> Bits:
        """These parents, and the likely neighbours that would gain as a further one."""
        tried, ranked = self._ranked.get((child, parents), (parents, []))
        untried = self._likely[child] & self._constraints.allowed[child] & ~tried
        if untried and parents.bit_count() < self._constraints.most:
            ranked = sorted(ranked + self._scorer.helpful(child, parents, untried), reverse=True)
            self._ranked[child, parents] = tried | untried, ranked
        for _, other in ranked:
            parents |= other
        return parents

    def _shrink(self, child: int, parents: Bits) -> Bits:
        best, kept = self._scorer.least_gain, parents
        for other in members(parents & ~self._constraints.required[child]):
            if (gain := self._scorer.change({child: parents}, {child: parents ^ 1 << other})) > best:
                best, kept = gain, parents ^ 1 << other
        return kept if kept == parents else self._shrunk[child, kept]
