"""Choosing the order in which variables are eliminated, which decides the cost."""

from __future__ import annotations

import heapq
import math
import random
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from suite.prob.factor import MAX_ENTRIES, MAX_VARIABLES, refuse_large

HEURISTICS = ("min-fill", "min-weight", "min-neighbours")
CHEAP = 300_000  # Below this many entries, a better order saves less than the search costs.
RETRIES = 8
HOPELESS = 2**36  # No other tie-break brings a table this large within the limit.
ADVICE = "The network is too densely connected for an exact answer. Estimate it by sampling: network.sample(...)."


@dataclass(frozen=True)
class Order:
    """The variables in order, and the entries of all the tables that they make.

    If some step is too wide, the order stops there and ``excess`` is the shape of that step's table.
    """

    variables: list[int]
    cost: int
    excess: Sequence[int] = ()

    def affordable(self) -> list[int]:
        """The variables, or a refusal that gives the size."""
        refuse_large(self.excess, "Exact inference", ADVICE)
        return self.variables


def best_order(
    cards: Sequence[int], scopes: Sequence[Sequence[int]], keep: Collection[int] = (), late: Collection[int] = ()
) -> Order:
    """The cheapest order found. Variables to ``keep`` stay, and the ``late`` ones go after all others."""
    best = greedy(cards, scopes, "min-fill", keep, late)
    if not best.excess and best.cost < CHEAP:
        return best
    if len(keep) == 1 and not late:
        whole = best_order(cards, scopes)
        return cheapest(best, whole if whole.excess else adapted(cards, scopes, whole.variables, keep))
    swept = _followed(cards, scopes, [at for at in _front(neighbours(scopes)) if at not in keep])
    if not late and not swept.excess:
        best = cheapest(best, swept)
    for attempt in range(RETRIES if len(scopes) < 3000 else 1):
        if (not best.excess and best.cost < CHEAP * 2**attempt) or (attempt and math.prod(best.excess) > HOPELESS):
            break
        best = cheapest(best, greedy(cards, scopes, "min-fill" if attempt % 4 else "min-weight", keep, late, attempt))
    return best


def cheapest(*orders: Order) -> Order:
    return min(orders, key=lambda order: (math.prod(order.excess), order.cost))


def adapted(
    cards: Sequence[int], scopes: Sequence[Sequence[int]], order: Sequence[int], keep: Collection[int]
) -> Order:
    """An order for these scopes or for more, turned so as to end at the variable to ``keep``. No table gets wider.

    An order fills the graph in until it is chordal. A maximum cardinality search of such a graph, from any variable,
    visits it in the reverse of an order that adds no edge (Tarjan and Yannakakis, 1984).
    """
    graph, filled = neighbours(scopes), neighbours(scopes)
    own = [variable for variable in order if variable in graph]
    for variable in own:
        for one, other in remove(graph, variable):
            filled[one].add(other)
            filled[other].add(one)
    rank = {variable: at for at, variable in enumerate(reversed(own))}
    counts = {variable: len(own) * (variable in keep) for variable in own}
    heap, visited = sorted((-count, rank[variable], variable) for variable, count in counts.items()), []
    while heap:
        if counts.pop(variable := heapq.heappop(heap)[2], None) is not None:
            visited.append(variable)
            for other in filter(counts.__contains__, filled[variable]):
                counts[other] += 1
                heapq.heappush(heap, (-counts[other], rank[other], other))
    return cheapest(*(_followed(cards, scopes, [at for at in x if at not in keep]) for x in (own, visited[::-1])))


def _front(graph: dict[int, set[int]]) -> list[int]:
    """Breadth first, from a far end of each component. On a grid, greedy orders are half as wide again as this."""

    def reached(start: int) -> list[int]:
        found, seen = [start], {start}
        for variable in found:
            found += sorted(graph[variable] - seen, key=lambda other: (len(graph[other]), other))
            seen |= graph[variable]
        return found

    order: dict[int, None] = {}
    for variable in sorted(graph):
        if variable not in order:
            order |= dict.fromkeys(reversed(reached(reached(variable)[-1])))
    return list(order)


def _followed(cards: Sequence[int], scopes: Iterable[Sequence[int]], order: list[int]) -> Order:
    graph, cost = neighbours(scopes), 0
    for done, variable in enumerate(order):
        if _too_wide(shape := [cards[other] for other in (variable, *graph[variable])]):
            return Order(order[:done], cost, shape)
        cost += math.prod(shape)
        remove(graph, variable)
    return Order(order, cost)


def _too_wide(shape: Sequence[int]) -> bool:
    return len(shape) > MAX_VARIABLES or math.prod(shape) > MAX_ENTRIES


def greedy(
    cards: Sequence[int],
    scopes: Iterable[Sequence[int]],
    heuristic: str,
    keep: Collection[int] = (),
    late: Collection[int] = (),
    seed: int = 0,
) -> Order:
    """Always eliminate the variable that the heuristic likes best. A ``seed`` breaks ties at random.

    The result depends on the graph alone, and not on how the scopes are listed, so all questions have the same luck.
    """
    graph = neighbours(scopes)
    ties = random.Random(seed)

    def score(variable: int) -> tuple[bool, float, float]:
        around = graph[variable]
        if len(around) >= MAX_VARIABLES:  # A hub is costly to score, and can't go yet anyway.
            return variable in late, math.inf, len(around)
        weight = math.prod([cards[other] for other in around])
        if heuristic == "min-fill":
            first = (sum([len(around - graph[other]) for other in around]) - len(around)) // 2
        else:
            first = weight if heuristic == "min-weight" else len(around)
        return variable in late, first, ties.random() if seed and around else weight

    scores = {variable: score(variable) for variable in sorted(graph) if variable not in keep}
    heap = sorted((value, variable) for variable, value in scores.items())
    order, cost = list[int](), 0
    while heap:
        value, variable = heapq.heappop(heap)
        if scores.get(variable) != value:
            continue
        del scores[variable]
        if _too_wide(shape := [cards[other] for other in (variable, *graph[variable])]):
            return Order(order, cost, shape)
        order.append(variable)
        cost += math.prod(shape)
        touched = set(graph[variable])
        for one, other in remove(graph, variable):
            touched |= graph[one] & graph[other]
        for other in sorted(touched):
            if other in scores and (value := score(other)) != scores[other]:
                scores[other] = value
                heapq.heappush(heap, (value, other))
    return Order(order, cost)


def neighbours(scopes: Iterable[Sequence[int]]) -> dict[int, set[int]]:
    """The graph that joins every two variables of a scope."""
    graph: dict[int, set[int]] = {}
    for scope in scopes:
        for variable in scope:
            graph.setdefault(variable, set()).update(scope)
    for variable, around in graph.items():
        around.discard(variable)
    return graph


def remove(graph: dict[int, set[int]], variable: int) -> list[tuple[int, int]]:
    """Take a variable out, join its neighbours, and return the edges that this adds."""
    around, added = graph.pop(variable), []
    for one in around:
        graph[one].discard(variable)
        new = around - graph[one] - {one}
        graph[one] |= new
        added += [(one, other) for other in new if one < other]
    return added
