"""The sets of variables that block every back-door path from a treatment to an outcome.

pgmpy lists them by trying every subset. The minimal ones are the minimal separators of a moral graph (van der Zander,
Liśkiewicz and Textor, 2019), so those are listed instead, and pgmpy's d-separation confirms each.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Collection, Iterator
from itertools import combinations, islice
from typing import TypeAlias

from suite.core.arguments import whole
from suite.core.errors import SuiteError, shown
from suite.core.names import Label, match
from suite.graphs.causal.ancestry import ancestors, descendants, reached
from suite.graphs.model.building import Parents

LIMIT, MOST_SETS = 100, 10_000
Neighbours: TypeAlias = dict[int, set[int]]


def ends(parents: Parents, treatment: Label, outcome: Label) -> tuple[Label, Label]:
    """The two variables in the graph's own spelling."""
    treatment, outcome = match(treatment, parents, "variable"), match(outcome, parents, "variable")
    if treatment == outcome:
        raise SuiteError(f"{shown(treatment)} can't be both the treatment and the outcome.")
    return treatment, outcome


def validator(parents: Parents, treatment: Label, outcome: Label) -> Callable[[Collection[Label]], bool]:
    """Pearl's back-door criterion, as a test of a set of variables."""
    from suite.graphs import _pgmpy

    at, later = {name: x for x, name in enumerate(parents)}, descendants(parents, treatment)
    graph = _pgmpy.dag(len(at), [(at[a], at[b]) for b, listed in parents.items() for a in listed if a != treatment])

    def valid(names: Collection[Label]) -> bool:
        given = [at[name] for name in names]
        return later.isdisjoint(names) and not graph.is_dconnected(at[treatment], at[outcome], given)

    return valid


def minimal_sets(
    parents: Parents, treatment: Label, outcome: Label, hidden: Collection[Label] = (), limit: int = LIMIT
) -> list[list[Label]]:
    """Up to ``limit`` valid sets with no needless member: by size, and then in the order of the variables."""
    limit, names = whole(limit, "limit", 1, MOST_SETS), list(parents)
    at = {name: x for x, name in enumerate(names)}
    around: Neighbours = {at[name]: set() for name in ancestors(parents, [treatment, outcome])}
    for child in around:
        for a, b in combinations([child, *(at[x] for x in parents[names[child]] if x != treatment)], 2):
            around[a].add(b)
            around[b].add(a)
    barred = {*hidden, *descendants(parents, treatment)} - {treatment, outcome}
    for gone in around.keys() & {at[name] for name in barred}:  # It blocks nothing, so paths pass straight through.
        for other in (linked := around.pop(gone)):
            around[other] = (around[other] | linked) - {gone, other}
    found = sorted(islice(_separators(around, at[treatment], at[outcome]), limit), key=lambda x: (len(x), x))
    return list(filter(validator(parents, treatment, outcome), ([names[x] for x in one] for one in found)))


def _separators(around: Neighbours, one: int, other: int) -> Iterator[tuple[int, ...]]:
    """Every minimal separator of two nodes: a smallest one, and then always the smallest that has come into view.

    Moving a member of a separator to one side gives another, and such moves reach them all (Kloks and Kratsch, 1998).
    """
    import networkx as nx

    if other in around[one]:
        return
    graph = nx.Graph([(a, b) for a in sorted(around) for b in sorted(around[a])])
    joined = other in reached([one], around.__getitem__)
    first = tuple(sorted(nx.minimum_node_cut(graph, one, other))) if joined else ()
    waiting, seen = [(len(first), first)], {first}
    while waiting:
        _, separator = heapq.heappop(waiting)
        yield separator
        for end in (one, other):
            side = _side(around, end, set(separator))[0]
            for moved in separator:
                if end not in around[moved]:
                    found = tuple(sorted(_side(around, end, {*separator, *(around[moved] & side)})[1]))
                    if found not in seen:
                        seen.add(found)
                        heapq.heappush(waiting, (len(found), found))


def _side(around: Neighbours, start: int, wall: set[int]) -> tuple[set[int], set[int]]:
    """What can be reached without crossing a wall, and the part of the wall that it touches."""
    inside, edge, touched = {start}, {start}, set[int]()
    while edge:
        beside = set[int]().union(*map(around.__getitem__, edge))
        touched |= beside & wall
        inside |= (edge := beside - wall - inside)
    return inside, touched
