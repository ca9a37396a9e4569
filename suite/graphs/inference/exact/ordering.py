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
    for attempt in range(RETRIES if len(scopes) < 3000 else 1):
        if (not best.excess and best.cost < CHEAP * 2**attempt) or (attempt and math.prod(best.excess) > HOPELESS):
            break
        rival = greedy(cards, scopes, "min-fill" if attempt % 4 else "min-weight", keep, late, seed=attempt)
        best = min(best, rival, key=lambda order: (math.prod(order.excess), order.cost))
    return best


def greedy(
    cards: Sequence[int],
    scopes: Iterable[Sequence[int]],
    heuristic: str,
    keep: Collection[int] = (),
    late: Collection[int] = (),
    seed: int = 0,
) -> Order:
    """Always eliminate the variable that the heuristic likes best. A ``seed`` breaks ties at random."""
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
        return variable in late, first, ties.random() if seed else weight

    scores = {variable: score(variable) for variable in graph if variable not in keep}
    heap = sorted((value, variable) for variable, value in scores.items())
    order, cost = list[int](), 0
    while heap:
        value, variable = heapq.heappop(heap)
        if scores.get(variable) != value:
            continue
        del scores[variable]
        shape = [cards[other] for other in (variable, *graph[variable])]
        if len(shape) > MAX_VARIABLES or math.prod(shape) > MAX_ENTRIES:
            return Order(order, cost, shape)
        order.append(variable)
        cost += math.prod(shape)
        touched = set(graph[variable])
        for one, other in remove(graph, variable):
            touched |= graph[one] & graph[other]
        for other in touched:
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
