"""A network as boxes and arrows, with posterior bars and the evidence marked. Lengths are in points."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from suite.core.errors import SuiteError, counted, shown
from suite.core.names import Names
from suite.graphs.drawing.layout import Edge, arrange
from suite.graphs.drawing.pen import FOCUS, OBSERVED, PLAIN, ROOM, SET, SOFT, Box, printable, sheet
from suite.graphs.model.evidence import Evidence, Observed
from suite.graphs.model.network import Model, model_of
from suite.prob import Distribution
from suite.prob.factor import ByLabel

if TYPE_CHECKING:
    import networkx as nx
    from matplotlib.figure import Figure

WHOLE = (80, 160)  # The most variables and edges that are drawn in full.
PART = (40, 80)  # How many are drawn of a larger network.
MOST_ROWS = 6


def draw(
    network: object,
    marginals: ByLabel[object] | None = None,
    evidence: Evidence = None,
    focus: Names = None,
    edge_labels: ByLabel[object] | None = None,
    undirected: Iterable[object] = (),
) -> Figure:
    """Draw a network. Of one with more than 80 variables or 160 edges, the part nearest to the focus is drawn.

    Args:
        network: A Bayesian or a Markov network.
        marginals: For any of the variables, a ``Distribution`` to draw as bars, or one state to write.
        evidence: The findings to mark.
        focus: A variable or several to highlight.
        edge_labels: Text for some edges, as ``{(a, b): text}``.
        undirected: The edges that get no arrowhead.

    Returns:
        A Matplotlib figure.

    Raises:
        SuiteError: If a variable, a state or an edge isn't the network's.
    """
    network = model_of(network)
    given, focused = Observed.of(network, evidence), network.positions(focus)
    observed, edges = {**network.do, **given.hard, **dict.fromkeys(given.soft, -1)}, network.links
    graph = linked(len(network.cards), edges)
    labels = {_edge(network, graph, pair): printable(text, 24) for pair, text in (edge_labels or {}).items()}
    headless = {_edge(network, graph, pair) for pair in undirected}

    kept = neighbourhood(graph, focused, list(observed))
    slot = {at: number for number, at in enumerate(kept)}
    edges = [(a, b) for a, b in edges if a in slot and b in slot]
    if not network.directed:
        edges = _downwards(graph.subgraph(kept), edges)
    keys = {network.position(name): name for name in marginals or {}}
    boxes = []
    for at in kept:
        posterior = marginals[keys[at]] if marginals and at in keys else None
        hidden = sum(neighbour not in slot for neighbour in graph[at])
        boxes.append(_box(network, at, posterior, observed.get(at), at in focused, hidden))

    widest = 140 if len(boxes) <= 12 else 96 if len(boxes) <= 24 else 90
    width = float(np.clip(max(box.needs() for box in boxes), 64 if marginals else 30, widest))
    links = [(slot[a], slot[b]) for a, b in edges]
    layout = arrange([box.height(width) for box in boxes], width, links, ROOM, 34 if labels else 20)
    notes = _notes(len(graph), kept, focused, list(observed))
    styles = [style for style in (SET, OBSERVED, SOFT, FOCUS) if any(box.style is style for box in boxes)]
    with sheet(layout, notes, styles) as (figure, pen):
        for edge, route in zip(edges, layout.routes, strict=True):
            pen.edge(route, network.directed and frozenset(edge) not in headless)
        for box, point in zip(boxes, layout.tops, strict=True):
            pen.box(box, point, width)
        pen.labels(layout, [labels.get(frozenset(edge), "") for edge in edges])
    return figure


def linked(size: int, edges: Iterable[Edge]) -> nx.Graph[int]:
    import networkx as nx

    graph: nx.Graph[int] = nx.empty_graph(size)
    graph.add_edges_from(edges)
    return graph


def _edge(network: Model, graph: nx.Graph[int], pair: object) -> frozenset[int]:
    ends = [network.position(name) for name in pair] if isinstance(pair, tuple | list | set | frozenset) else []
    if len(ends) != 2 or not graph.has_edge(*ends):
        raise SuiteError(f"{shown(pair)} isn't an edge of the network. Give a pair from its edges.")
    return frozenset(ends)


def _box(network: Model, at: int, posterior: object, finding: int | None, focused: bool, hidden: int) -> Box:
    variable = network.variables[at]
    states = network.states[variable]
    style = (FOCUS if focused else PLAIN) if finding is None else SOFT if finding < 0 else OBSERVED
    style = SET if at in network.do else style
    rows: list[tuple[str, float | None]] = []
    if finding is not None and finding >= 0:
        rows = [(f"= {printable(states[finding])}", None)]
    elif isinstance(posterior, Hashable) and posterior in states:
        rows = [(f"= {printable(posterior)}", None)]
    elif posterior is not None:
        if not isinstance(posterior, Distribution) or posterior.variables != (variable,):
            raise SuiteError(f"The marginal of {shown(variable)} must be a Distribution over that variable alone.")
        p = posterior.aligned({variable: states})
        ranked = np.argsort(-p, kind="stable")
        listed = len(states) if len(states) <= MOST_ROWS else MOST_ROWS - 1
        rows = [(printable(states[state]), float(p[state])) for state in sorted(ranked[:listed])]
        if listed < len(states):
            rows.append((counted(len(states) - listed, "other"), float(p[ranked[listed:]].sum())))
    if hidden:
        rows.append((f"+{counted(hidden, 'link')}", None))
    return Box(printable(variable), style, rows, focused)


def neighbourhood(graph: nx.Graph[int], focused: list[int], observed: list[int]) -> list[int]:
    """The variables to draw: the focus, the evidence nearest to it, and then whatever is nearest to either."""
    import networkx as nx

    if len(graph) <= WHOLE[0] and graph.number_of_edges() <= WHOLE[1]:
        return list(graph)

    def nearest(sources: list[int]) -> list[int]:
        return [node for layer in nx.bfs_layers(graph, sources) for node in sorted(layer)]

    centre = focused or observed[:1] or [max(graph, key=graph.degree)]
    around, seen = nearest(centre), set(observed)
    findings = list(dict.fromkeys([*(node for node in around if node in seen), *observed]))
    # Long evidence mustn't crowd out the focus's own neighbours.
    first = [*centre, *findings[: PART[0] // 2], *around[: PART[0] // 4]]
    kept: set[int] = set()
    links = 0
    for node in dict.fromkeys([*first, *findings[: 3 * PART[0] // 4], *nearest(list(dict.fromkeys(first))), *graph]):
        links += sum(neighbour in kept for neighbour in graph[node])
        if len(kept) == PART[0] or links > PART[1]:
            break
        kept.add(node)
    return sorted(kept)


def _notes(total: int, kept: list[int], focused: list[int], observed: list[int]) -> list[str]:
    if len(kept) == total:
        return []
    groups = {"focus": focused, "evidence": observed}
    centre = " and the ".join(name for name, group in groups.items() if group) or "most connected one"
    notes = [
        f"Showing {len(kept)} of {total:,} variables, around the {centre}. '+2 links' counts a box's edges to the rest."
    ]
    for name, group in groups.items():
        if absent := len(set(group) - set(kept)):
            notes.append(f"Not shown: {absent:,} of the {len(group):,} variables in the {name}.")
    return notes


def _downwards(graph: nx.Graph[int], edges: Sequence[Edge]) -> list[Edge]:
    """Undirected edges, pointed away from an outermost variable of each component so that they can be layered."""
    import networkx as nx

    depth: dict[int, int] = {}
    for component in nx.connected_components(graph):
        distances = nx.single_source_shortest_path_length(graph, max(component))
        depth |= nx.single_source_shortest_path_length(graph, max(sorted(component), key=distances.__getitem__))
    return [(a, b) if (depth[a], a) < (depth[b], b) else (b, a) for a, b in edges]
