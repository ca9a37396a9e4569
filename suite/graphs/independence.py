"""What a graph alone implies. pgmpy is given positions, because it sorts names and reads a tuple as several."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping
from itertools import combinations, pairwise
from typing import TYPE_CHECKING, cast

from suite.core.errors import SuiteError, TooLarge, listing
from suite.core.names import Label, Names
from suite.graphs.model.network import Model, topological
from suite.prob import Distribution

if TYPE_CHECKING:
    import networkx as nx

    from suite.graphs._pgmpy import DAG

MOST_WITH_ZEROS = 12  # Variables in a Markov I-map check that has to try every separating set.


class Trail(tuple[Label, ...]):
    """The variables along a path, as a tuple that prints with its arrows: ``A -> B <- C``.

    Args:
        iterable: The variables.
    """

    text: str

    def __repr__(self) -> str:
        return self.text


def _dag(network: Model) -> DAG:
    from suite.graphs import _pgmpy

    if "graph" not in network.cache:
        network.cache["graph"] = _pgmpy.dag(len(network.cards), network.links)
    graph: DAG = network.cache["graph"]
    return graph


def neighbours(network: Model) -> list[list[int]]:
    around = [list[int]() for _ in network.cards]
    for one, other in network.links:
        around[one].append(other)
        around[other].append(one)
    return around


def _question(network: Model, one: Names, other: Names, given: Names) -> list[list[int]]:
    if isinstance(given, Mapping) and (soft := [name for name in given if isinstance(given[name], Mapping)]):
        raise SuiteError(f"Soft evidence doesn't observe {listing(soft)}. Give only the variables that are known.")
    groups = [network.positions(group) for group in (one, other, given)]
    if not groups[0] or not groups[1]:
        raise SuiteError("Name at least one variable on each side of the question.")
    for first, second in combinations(groups, 2):
        if shared := sorted(set(first) & set(second)):
            raise SuiteError(f"{listing(network.names(shared))} can be in only one of the two sides and given.")
    return groups


def d_separated(network: Model, one: Names, other: Names, given: Names) -> bool:
    starts, ends, observed = _question(network, one, other, given)
    return all(nodes.isdisjoint(ends) for nodes in _dag(network).active_trail_nodes([*starts], [*observed]).values())


def active_path(network: Model, one: Names, other: Names, given: Names) -> Trail | None:
    """By a breadth-first search. An undirected edge is never entered from a parent, so it has no colliders."""
    starts, ends, observed = _question(network, one, other, given)
    blocking, opening, around = set(observed), set(network.relevant(observed)), neighbours(network)
    arrows = set(network.links if network.directed else ())
    # A visit is a variable, and whether it was entered from a parent. A shortest walk repeats no variable.
    before: dict[tuple[int, bool], tuple[int, bool] | None] = {(start, False): None for start in starts}
    waiting = deque(before)
    while waiting and waiting[0][0] not in ends:
        at, from_parent = visit = waiting.popleft()
        for down, there in sorted((((at, there) in arrows, there) for there in around[at]), key=lambda x: -x[0]):
            if (at in opening if from_parent and not down else at not in blocking) and (there, down) not in before:
                before[there, down] = visit
                waiting.append((there, down))
    if not waiting:
        return None
    visits = [waiting[0]]
    while previous := before[visits[-1]]:
        visits.append(previous)
    trail = Trail(network.names(path := [node for node, _ in reversed(visits)]))
    signs = ["->" if step in arrows else "<-" if network.directed else "-" for step in pairwise(path)]
    trail.text = str(trail[0]) + "".join(f" {sign} {name}" for sign, name in zip(signs, trail[1:], strict=True))
    return trail


def markov_blanket(network: Model, variable: Label) -> list[Label]:
    at = network.position(variable)
    found = _dag(network).get_markov_blanket(at) if network.directed else neighbours(network)[at]
    return network.names(sorted(cast(list[int], found)))


def v_structures(network: Model) -> list[tuple[Label, Label, Label]]:
    names, found = network.variables, cast(dict[int, list[tuple[int, int]]], _dag(network).get_immoralities())
    return [(names[a], names[child], names[b]) for child, a, b in sorted((x, *ab) for x in found for ab in found[x])]


def factor_graph(network: Model) -> nx.Graph[Label]:
    import networkx as nx

    graph: nx.Graph[Label] = nx.Graph()
    graph.add_nodes_from(network.variables, bipartite=0)
    for at, factor in enumerate(network.factors):
        graph.add_node(("factor", at), bipartite=1, factor=factor)
        graph.add_edges_from((("factor", at), variable) for variable in factor.variables)
    return graph


def skeleton(network: Model) -> set[frozenset[Label]]:
    return set(map(frozenset, network.edges))


def i_equivalent(network: Model, other: object) -> bool:
    if not isinstance(rival := getattr(other, "model", None), Model) or rival.directed != network.directed:
        kind = "BayesianNetwork" if network.directed else "MarkovNetwork"
        raise SuiteError(f"i_equivalent takes another {kind}, not a {type(other).__name__}.")
    _require_same_variables(network, rival.variables, "the other network")
    # pgmpy's is_iequivalent compares lists, so its answer depends on the order in which edges were added.
    mine, theirs = (
        (skeleton(x), x.directed and {(child, frozenset((a, b))) for a, child, b in v_structures(x)})
        for x in (network, rival)
    )
    return mine == theirs


def is_imap(network: Model, distribution: Distribution, tol: float) -> bool:
    if not isinstance(distribution, Distribution):
        raise SuiteError(f"is_imap takes a Distribution, such as network.joint(), not a {type(distribution).__name__}.")
    _require_same_variables(network, distribution.variables, "the distribution")
    everything, around = set(range(len(network.cards))), neighbours(network)

    def shielded(inside: set[int], border: set[int], among: set[int]) -> bool:
        sides = [network.names(sorted(side)) for side in (inside, among - inside - border, border)]
        return not sides[1] or distribution.independent(*sides, tol=tol)

    def cut_off(*inside: int) -> bool:
        return shielded(set(inside), {other for at in inside for other in around[at]}.difference(inside), everything)

    if network.directed:
        order = network.positions(topological(network.parents))
        return all(shielded({at}, set(network.scopes[at][:-1]), set(order[:step])) for step, at in enumerate(order))
    if not (local := all(map(cut_off, everything))) or distribution.values.all():
        return local
    # With zeros, each variable's own independence no longer implies the rest. The smaller side of any separation
    # holds at most half of the variables.
    if len(everything) > MOST_WITH_ZEROS:
        raise TooLarge(
            f"The distribution has zeros, so every separation must be checked. The limit for that is "
            f"{MOST_WITH_ZEROS} variables, not {len(everything)}."
        )
    sizes = range(2, len(everything) // 2 + 1)
    return all(cut_off(*inside) for size in sizes for inside in combinations(everything, size))


def _require_same_variables(network: Model, variables: Iterable[Label], what: str) -> None:
    if differing := sorted(set(variables) ^ set(network.variables), key=str):
        raise SuiteError(f"The network and {what} need the same variables, but only one has {listing(differing)}.")
