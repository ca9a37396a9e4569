"""The look that every plot shares. Figures are made without pyplot, so they need no screen and no closing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from suite.core.quiet import exclusive

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLOURS = ("#2563a8", "#d9752b", "#2f8f6b", "#b8434e", "#7b5ea7", "#8a6a4f", "#c568a6", "#3aa6b9", "#9a9a2e", "#6b7280")
GREY = "#6b7280"
WIDTH = 8.6


def colour(number: int) -> str:
    """The colour of the nth series."""
    return COLOURS[number % len(COLOURS)]


def short(name: object, most: int = 28) -> str:
    """A label cut to fit a plot."""
    text = str(name)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def name_rows(axis: Axes, names: Iterable[object], most: int = 28) -> None:
    """Label the rows at 0, 1 and so on, from the top down."""
    labels = [short(name, most) for name in names]
    axis.set_yticks(range(len(labels)), labels)
    axis.set_ylim(max(len(labels), 1) - 0.5, -0.5)


@contextmanager
def canvas(
    rows: int = 1, columns: int = 1, *, height: float = 3.2, width: float = WIDTH
) -> Iterator[tuple[Figure, list[Axes]]]:
    """A new figure and a flat array of its axes. Draw inside the block. ``height`` is per row, in inches.

    The look is set on the figure itself, since Matplotlib's settings belong to the whole process.
    """
    with exclusive():
        from suite.core._matplotlib import NotebookFigure, finish

        figure = NotebookFigure(figsize=(width, height * rows), layout="constrained")
        axes = figure.subplots(rows, columns, squeeze=False).ravel().tolist()
        for axis in axes:
            axis.set_prop_cycle(color=COLOURS)
            axis.spines[["right", "top"]].set_visible(False)
            axis.spines[:].set_edgecolor(GREY)
        yield figure, axes
        finish(figure)
