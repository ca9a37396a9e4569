"""A network as boxes and arrows, with posterior bars and the evidence marked. Lengths are in points."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from suite.core.display import chance
from suite.core.errors import SuiteError, counted, shown
from suite.core.figures import COLOURS, GREY, WIDTH, canvas, short
from suite.core.names import match
from suite.core.quiet import exclusive
from suite.graphs.layout import Edge, Layout, Point, arrange
from suite.prob import Distribution

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from suite.graphs.network import Evidence, Network

WHOLE = (80, 160)  # The most variables and edges that are drawn in full.
PART = (40, 80)  # How many are drawn of a larger network.
MOST_ROWS = 6
FONT, LINE, PAD, MARGIN = 7.0, 9.6, 3.0, 4.0
ROOM = WIDTH * 72 - 2 * MARGIN
INK = "#1f2937"


@dataclass(frozen=True)
class Style:
    """The colours of one kind of box, and its name in the key."""

    key: str
    border: str
    header: str
    title: str
    bar: str
    dashed: bool = False


PLAIN = Style("", "#9aa3af", "#e8ecf1", INK, "#b4cfee")
FOCUS = Style("in focus", COLOURS[0], COLOURS[0], "white", "#9cc0ea")
OBSERVED = Style("observed", "#b4530f", "#b4530f", "white", "#f8cfa9")
SOFT = Style("soft evidence", "#b4530f", "#fdebd9", INK, "#f8cfa9", dashed=True)


@dataclass(frozen=True)
class Box:
    """What one node shows. A row is a text and, if it has a bar, a probability."""

    name: str
    style: Style
    rows: list[tuple[str, float | None]]
    focused: bool

    def needs(self) -> float:
        rows = [text_width(text) + (0 if p is None else text_width(_share(p)) + PAD) for text, p in self.rows]
        return max([text_width(self.name, bold=True), *rows]) + 2 * PAD + 0.1

    def title(self, width: float) -> list[str]:
        """The name on one line or two, broken between words where it has any."""
        room = width - 2 * PAD
        if text_width(self.name, bold=True) <= room:
            return [self.name]
        fit = max(at for at in range(len(self.name)) if text_width(self.name[:at], bold=True) <= room)
        breaks = [
            found.end() for found in re.finditer(r"[ _.-]|[a-z](?=[A-Z])", self.name) if fit / 3 < found.end() <= fit
        ]
        at = max(breaks, default=min(fit, (len(self.name) + 1) // 2))
        return [self.name[:at].strip(), clipped(self.name[at:], room, bold=True)]

    def height(self, width: float) -> float:
        return LINE * (len(self.title(width)) + len(self.rows)) + PAD + (2 if self.rows else 0)


def draw(
    network: Network,
    marginals: Mapping[Any, Any] | None = None,
    evidence: Evidence = None,
    focus: Any = None,
    edge_labels: Mapping[tuple[Any, Any], Any] | None = None,
    undirected: Iterable[tuple[Any, Any]] = (),
) -> Figure:
    """The graph, with the bars or the one state that ``marginals`` gives a variable, and ``evidence`` and ``focus``
    marked.

    ``edge_labels`` is ``{(a, b): text}``, and edges in ``undirected`` get no arrowhead. Of a network with more than
    80 variables or 160 edges, the part nearest to the focus and the evidence is drawn, and the figure says so.
    """
    if not isinstance(evidence or {}, Mapping):
        raise SuiteError(f"Evidence is a dict such as {{'Rain': 'yes'}}, not {shown(evidence)}.")
    observed = {network.position(name): _finding(network, name, value) for name, value in (evidence or {}).items()}
    focused = network.positions(focus)
    position = {variable: at for at, variable in enumerate(network.variables)}
    edges = [(position[one], position[other]) for one, other in network.edges]
    graph = nx.empty_graph(len(position))
    graph.add_edges_from(edges)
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
    notes = _notes(len(position), kept, focused, list(observed))
    styles = [style for style in (OBSERVED, SOFT, FOCUS) if any(box.style is style for box in boxes)]
    with sheet(layout, notes, styles) as (figure, pen):
        for edge, route in zip(edges, layout.routes, strict=True):
            pen.edge(route, network.directed and frozenset(edge) not in headless)
        for box, point in zip(boxes, layout.tops, strict=True):
            pen.box(box, point, width)
        pen.labels(layout, [labels.get(frozenset(edge), "") for edge in edges])
    return figure


@contextmanager
def sheet(layout: Layout, notes: Sequence[str], styles: Sequence[Style]) -> Iterator[tuple[Figure, Pen]]:
    """A figure that fits the layout, with its notes and key, and the pen to draw on it."""
    top = MARGIN + 12 * len(notes) + (16 if styles else 0) + (6 if notes else 0)
    across = max(layout.width, 82 * len(styles), *map(text_width, notes), 120) + 2 * MARGIN
    down = layout.height + top + MARGIN
    scale = float(np.clip(min(WIDTH * 72 / across, 620 / down), 1, 1.45))  # Small networks get larger type.
    with canvas(width=across * scale / 72, height=down * scale / 72) as (figure, (axis,)):
        figure.set_layout_engine("none")
        axis.set_position((0, 0, 1, 1))
        axis.set_axis_off()
        left = (layout.width - across) / 2
        axis.set(xlim=(left, left + across), ylim=(down - top, -top))
        pen = Pen(axis, scale)
        pen.key(left + MARGIN, MARGIN - top, notes, styles)
        yield figure, pen


class Pen:
    """Draws on an axis whose unit is ``scale`` points."""

    def __init__(self, axis: Any, scale: float) -> None:
        self.axis, self.scale = axis, scale

    def text(self, x: float, y: float, text: str, colour: str = INK, **options: Any) -> None:
        """Text whose line is centred on y."""
        self.axis.text(x, y + 0.36 * FONT, text, color=colour, fontsize=FONT * self.scale, **options)

    def rectangle(self, x: float, y: float, width: float, height: float, **options: Any) -> None:
        from matplotlib.patches import Rectangle

        self.axis.add_artist(Rectangle((x, y), width, height, **{"linewidth": 0, "zorder": 2, **options}))

    def key(self, x: float, y: float, notes: Sequence[str], styles: Sequence[Style]) -> None:
        for at, note in enumerate(notes):
            self.text(x, y + 12 * at + 4, note)
        y += 12 * len(notes)
        for at, style in enumerate(styles):
            outline = {"edgecolor": style.border, "linewidth": 1, "linestyle": "--" if style.dashed else "-"}
            self.rectangle(x + 82 * at, y, 14, 8, facecolor=style.header, **outline)
            self.text(x + 82 * at + 18, y + 4, style.key)

    def box(self, box: Box, top: Point, width: float) -> None:
        (middle, y), style, title = top, box.style, box.title(width)
        x, header = middle - width / 2, LINE * len(title) + PAD
        self.rectangle(x, y, width, box.height(width), facecolor="white")
        self.rectangle(x, y, width, header, facecolor=style.header)
        for at, line in enumerate(title):
            self.text(middle, y + PAD / 2 + LINE * (at + 0.5), line, style.title, ha="center", weight="bold")
        for at, (text, probability) in enumerate(box.rows):
            row, share = y + header + 1 + LINE * at, "" if probability is None else _share(probability)
            if probability is not None:
                self.rectangle(x, row + 0.5, width * probability, LINE - 1, facecolor=style.bar, gid="bar")
                self.text(x + width - PAD, row + LINE / 2, share, ha="right")
            self.text(
                x + PAD, row + LINE / 2, clipped(text, width - 2 * PAD - (text_width(share) + PAD if share else 0))
            )
        self.rectangle(
            x,
            y,
            width,
            box.height(width),
            fill=False,
            gid="box",
            edgecolor=FOCUS.border if box.focused else style.border,
            linewidth=self.scale * (0.6 if style is PLAIN else 1.3),
            linestyle="--" if style.dashed else "-",
        )

    def edge(self, route: Sequence[Point], arrow: bool, dashed: bool = False) -> None:
        from matplotlib.patches import PathPatch, Polygon
        from matplotlib.path import Path

        points, codes = list(route[:2]), [Path.MOVETO, Path.LINETO]
        for at in range(2, len(route), 2):
            points += [*_bend(route[at - 1], route[at])[1:], route[at + 1]]
            codes += [Path.CURVE4] * 3 + [Path.LINETO]
        self.axis.add_artist(
            PathPatch(
                Path(points, codes),
                fill=False,
                edgecolor=GREY,
                linewidth=0.7 * self.scale,
                linestyle="--" if dashed else "-",
                gid="edge",
            )
        )
        if arrow:
            x, y = route[-1]
            self.axis.add_artist(
                Polygon([(x, y), (x - 2.4, y - 5.5), (x + 2.4, y - 5.5)], facecolor=GREY, linewidth=0, gid="arrow")
            )

    def labels(self, layout: Layout, texts: Sequence[str]) -> None:
        """Each label goes on its edge's last bend, which no other edge shares, where it covers the fewest others."""
        taken: list[tuple[float, float, float]] = []
        for route, text in zip(layout.routes, texts, strict=True):
            if not text:
                continue
            bend, half = np.array(_bend(*route[-3:-1])), text_width(text) / 2 + 1.5
            spots = [
                np.array([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t * t * (1 - t), t**3]) @ bend
                for t in (0.55, 0.7, 0.4, 0.85, 0.25)
            ]
            covered = [sum(abs(x - u) < half + reach and abs(y - v) < LINE for u, v, reach in taken) for x, y in spots]
            x, y = spots[int(np.argmin(covered))]
            taken.append((x, y, half))
            self.text(x, y, text, ha="center", bbox={"facecolor": "white", "linewidth": 0, "pad": 0.8})


def _bend(start: Point, end: Point) -> list[Point]:
    """A cubic curve that leaves and arrives vertically."""
    rise = 0.4 * (end[1] - start[1])
    return [start, (start[0], start[1] + rise), (end[0], end[1] - rise), end]


def _finding(network: Network, name: Any, value: Any) -> int:
    """The observed state's position, or -1 for soft evidence."""
    states = network.states[network.variables[network.position(name)]]
    named = [
        match(state, states, "state", f"of {shown(name)}")
        for state in (value if isinstance(value, Mapping) else [value])
    ]
    return -1 if isinstance(value, Mapping) else states.index(named[0])


def _edge(network: Network, graph: Any, pair: Any) -> frozenset[int]:
    ends = [network.position(name) for name in pair] if isinstance(pair, tuple | list | set | frozenset) else []
    if len(ends) != 2 or not graph.has_edge(*ends):
        raise SuiteError(f"{shown(pair)} isn't an edge of the network. Give a pair from its edges.")
    return frozenset(ends)


def _box(network: Network, at: int, posterior: Any, finding: int | None, focused: bool, hidden: int) -> Box:
    variable = network.variables[at]
    states = network.states[variable]
    style = (FOCUS if focused else PLAIN) if finding is None else SOFT if finding < 0 else OBSERVED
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


def neighbourhood(graph: Any, focused: list[int], observed: list[int]) -> list[int]:
    """The variables to draw: the focus, the evidence nearest to it, and then whatever is nearest to either."""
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


def _downwards(graph: Any, edges: Sequence[Edge]) -> list[Edge]:
    """Undirected edges, pointed away from an outermost variable of each component so that they can be layered."""
    depth: dict[int, int] = {}
    for component in nx.connected_components(graph):
        distances = nx.single_source_shortest_path_length(graph, max(component))
        depth |= nx.single_source_shortest_path_length(graph, max(sorted(component), key=distances.__getitem__))
    return [(a, b) if (depth[a], a) < (depth[b], b) else (b, a) for a, b in edges]


def _share(probability: float) -> str:
    return chance(probability) if 0 < probability < 1 else f"{probability:.0%}"


def printable(value: Any, most: int = 80) -> str:
    return short("".join(letter if letter.isprintable() else " " for letter in str(value)), most)


def clipped(text: str, room: float, bold: bool = False) -> str:
    cuts = (short(text, most) for most in range(len(text), 3, -1))
    return next((cut for cut in cuts if text_width(cut, bold) <= room), short(text, 4))


def text_width(text: str, bold: bool = False) -> float:
    return 1.04 * sum(_advance(letter, bold) for letter in text)  # Hinting widens small type.


@lru_cache(maxsize=4096)
def _advance(letter: str, bold: bool) -> float:
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font = FontProperties(size=FONT, weight="bold" if bold else "normal")
    with exclusive():
        with_it, without = (
            text_to_path.get_text_width_height_descent(text, font, False)[0] for text in (f"|{letter}|", "||")
        )
    return float(with_it - without)
