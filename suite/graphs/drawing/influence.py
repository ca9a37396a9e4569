"""A decision network in its usual shapes. Lengths are in points."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from suite.graphs.drawing.layout import Point, arrange
from suite.graphs.drawing.networks import linked, neighbourhood
from suite.graphs.drawing.pen import LINE, OBSERVED, ROOM, clipped, printable, sheet, text_width
from suite.graphs.model.influence import Diagram
from suite.prob.factor import ByLabel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HEIGHTS = {"chance": 28.0, "decision": 26.0, "utility": 36.0}
TEXT_SHARE = {"chance": 0.78, "decision": 0.9, "utility": 0.68}  # Of the shape's width.
COLOURS = {"chance": ("#e8ecf1", "#6b7280"), "decision": ("#cfe0f5", "#2563a8"), "utility": ("#d3ecdf", "#2f8f6b")}


def draw(network: Diagram, evidence: ByLabel[object] | None = None) -> Figure:
    """Of a large network, the part nearest to the decisions and utilities is drawn."""
    from matplotlib.patches import Ellipse, Polygon, Rectangle

    evidence, names, kinds = evidence or {}, list(network.parents), list(network.kinds.values())
    position = {name: at for at, name in enumerate(names)}
    edges = [(position[parent], position[child]) for child, listed in network.parents.items() for parent in listed]
    graph = linked(len(names), edges)
    kept = neighbourhood(graph, [at for at, x in enumerate(kinds) if x != "chance"], [position[x] for x in evidence])
    notes = [f"Showing {len(kept)} of {len(names):,} nodes, around the decisions."] * (len(kept) < len(names))
    slot = {at: number for number, at in enumerate(kept)}
    edges = [(slot[a], slot[b]) for a, b in edges if a in slot and b in slot]
    names, kinds = [names[at] for at in kept], [kinds[at] for at in kept]
    texts = [[printable(name), *([_finding(evidence[name])] if name in evidence else [])] for name in names]
    needs = (
        text_width(x, bold=True) / TEXT_SHARE[kind] for lines, kind in zip(texts, kinds, strict=True) for x in lines
    )
    width = float(np.clip(max(needs) + 1, 56, 130 if len(names) <= 16 else 96))
    layout = arrange([HEIGHTS[kind] for kind in kinds], width, edges, ROOM, 20)

    def inset(node: int, point: Point, sign: int) -> Point:
        """An arc's end, moved from the node's box to its outline."""
        out = min(1.0, abs(point[0] - layout.tops[node][0]) / (width / 2))
        depth = {"chance": 1 - math.sqrt(1 - out**2), "decision": 0, "utility": out}[kinds[node]]
        return point[0], point[1] + sign * depth * HEIGHTS[kinds[node]] / 2

    with sheet(layout, notes, [OBSERVED] * bool(evidence)) as (figure, pen):
        for (tail, head), route in zip(edges, layout.routes, strict=True):
            ends = [inset(tail, route[0], -1), *route[1:-1], inset(head, route[-1], 1)]
            pen.edge(ends, True, dashed=kinds[head] == "decision")
        for name, kind, lines, (x, top) in zip(names, kinds, texts, layout.tops, strict=True):
            height, y, left = HEIGHTS[kind], top + HEIGHTS[kind] / 2, x - width / 2
            face, border = (OBSERVED.header, OBSERVED.border) if name in evidence else COLOURS[kind]
            look: Any = {"facecolor": face, "edgecolor": border, "linewidth": 0.8 * pen.scale, "zorder": 2, "gid": kind}
            if kind == "chance":
                pen.axis.add_artist(Ellipse((x, y), width, height, **look))
            elif kind == "decision":
                pen.axis.add_artist(Rectangle((left, top), width, height, **look))
            else:
                pen.axis.add_artist(Polygon([(left, y), (x, top), (left + width, y), (x, top + height)], **look))
            ink = {"colour": OBSERVED.title} if name in evidence else {}
            for at, line in enumerate(lines):
                text, middle = clipped(line, width * TEXT_SHARE[kind], not at), y + LINE * (at - (len(lines) - 1) / 2)
                pen.text(x, middle, text, ha="center", weight="normal" if at else "bold", **ink)
    return figure


def _finding(value: object) -> str:
    return "(soft)" if isinstance(value, Mapping) else f"= {printable(value)}"
