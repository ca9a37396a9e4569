"""Boxes, arrows and text on a sheet that fits a layout. Lengths are in points."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from suite.core.display import chance
from suite.core.figures import COLOURS, GREY, WIDTH, canvas, short
from suite.core.quiet import exclusive
from suite.graphs.drawing.layout import Layout, Point

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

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
SET = Style("intervened on", COLOURS[2], COLOURS[2], "white", "#b5e0cf")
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

    def __init__(self, axis: Axes, scale: float) -> None:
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


def _share(probability: float) -> str:
    return chance(probability) if 0 < probability < 1 else f"{probability:.0%}"


def printable(value: object, most: int = 80) -> str:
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
