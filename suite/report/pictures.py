"""A figure as an image inside a page."""

from __future__ import annotations

import base64
import html
import struct
from typing import TYPE_CHECKING

from suite.core.fonts import choose_fonts
from suite.core.quiet import exclusive

if TYPE_CHECKING:
    from matplotlib.backend_bases import RendererBase
    from matplotlib.figure import Figure
    from matplotlib.text import Text
    from matplotlib.transforms import Bbox


def picture(figure: Figure) -> str:
    """The figure as an address for a page's image. Text that no font here can draw is left for the browser's fonts."""
    from suite.core._matplotlib import png

    with exclusive():
        left = choose_fonts(figure)
    kind, content = ("svg+xml", _with_live_text(figure, left)) if left else ("png", png(figure))
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _with_live_text(figure: Figure, texts: list[Text]) -> bytes:
    from matplotlib.colors import to_hex
    from matplotlib.patheffects import AbstractPathEffect

    from suite.core._matplotlib import DPI, png

    places: dict[Text, Bbox] = {}

    class Noted(AbstractPathEffect):
        """Notes where a text falls in the picture, and draws nothing."""

        def __init__(self, text: Text) -> None:
            super().__init__()
            self.text = text

        def draw_path(self, renderer: RendererBase, *_: object, **__: object) -> None:
            places[self.text] = self.text.get_window_extent(renderer).frozen()

    effects = [text.get_path_effects() for text in texts]
    try:
        for text in texts:
            text.set_path_effects([Noted(text)])
        image = png(figure)
    finally:
        for text, own in zip(texts, effects, strict=True):
            text.set_path_effects(own)
    (width, height), lines = struct.unpack(">II", image[16:24]), []
    for text, box in places.items():
        size, rows = float(text.get_fontsize()) * DPI / 72, text.get_text().split("\n")
        x, y = box.get_points().mean(axis=0)
        place = f"translate({x:.1f} {height - y:.1f}) rotate({-text.get_rotation()})"
        lines += [
            f'<text transform="{place}" y="{1.2 * size * (at - (len(rows) - 1) / 2):.1f}" font-size="{size:.1f}" '
            f'fill="{to_hex(text.get_color())}">{html.escape("".join(filter(str.isprintable, row)))}</text>'
            for at, row in enumerate(rows)
        ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        'font-family="sans-serif" text-anchor="middle" dominant-baseline="central">'
        f'<image width="{width}" height="{height}" href="data:image/png;base64,{base64.b64encode(image).decode()}"/>'
        f"{''.join(lines)}</svg>"
    ).encode()
