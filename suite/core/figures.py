"""The look that every plot shares. Figures are made without pyplot, so they need no screen and no closing."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from suite.core.fonts import choose_fonts
from suite.core.quiet import exclusive

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLOURS = ("#2563a8", "#d9752b", "#2f8f6b", "#b8434e", "#7b5ea7", "#8a6a4f", "#c568a6", "#3aa6b9", "#9a9a2e", "#6b7280")
GREY = "#6b7280"
WIDTH = 8.6
TITLE_SIZE = 11
DPI = 110


def colour(number: int) -> str:
    """The colour of the nth series."""
    return COLOURS[number % len(COLOURS)]


def short(name: object, most: int = 28) -> str:
    """A label cut to fit a plot."""
    text = str(name)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


@contextmanager
def canvas(
    rows: int = 1, columns: int = 1, *, height: float = 3.2, width: float = WIDTH
) -> Iterator[tuple[Figure, list[Axes]]]:
    """A new figure and a flat array of its axes. Draw inside the block. ``height`` is per row, in inches.

    The look is set on the figure itself, since Matplotlib's settings belong to the whole process.
    """
    with exclusive():
        from matplotlib.figure import Figure

        figure = Figure(figsize=(width, height * rows), layout="constrained")
        axes = figure.subplots(rows, columns, squeeze=False).ravel().tolist()
        for axis in axes:
            axis.set_prop_cycle(color=COLOURS)
            axis.spines[["right", "top"]].set_visible(False)
            axis.spines[:].set_edgecolor(GREY)
        yield displayable(figure), axes
        _finish(figure)


def _finish(figure: Figure) -> None:
    from matplotlib import rcParams
    from matplotlib.font_manager import FontProperties
    from matplotlib.legend import Legend
    from matplotlib.text import Text

    for legend in figure.findobj(Legend):
        legend.set_frame_on(False)
    for text in figure.findobj(Text):
        text.set(parse_math=False, usetex=False)  # '$10 - $20' is a label, not a formula.
    usual = FontProperties(size=rcParams["axes.titlesize"]).get_size()
    for axis in figure.axes:
        for text in axis.get_children():
            if isinstance(text, Text) and text not in axis.texts and text.get_fontsize() == usual:
                text.set_fontsize(TITLE_SIZE)
    choose_fonts(figure)


def displayable(figure: Figure) -> Figure:
    """The figure, able to show itself in a notebook."""
    figure._repr_png_ = partial(png, figure)
    return figure


def png(figure: Figure) -> bytes:
    """The figure as a picture."""
    buffer = io.BytesIO()
    with exclusive():
        figure.savefig(buffer, format="png", dpi=DPI, bbox_inches="tight", metadata={"Software": None})
    return buffer.getvalue()
