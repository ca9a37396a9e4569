"""A Markov chain's plot."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from suite.core.arrays import Array
from suite.core.figures import canvas, short
from suite.core.names import Label
from suite.prob.chains.structure import Sparse

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_NUMBERED, MOST_NAMED, MOST_PIXELS = 10, 30, 150


def plot_chain(matrix: Sparse, states: Sequence[Label], long_run: Array, closed_classes: int) -> Figure:
    """A large chain is shown in blocks of neighbouring states."""
    n, entries = len(states), matrix.tocoo()
    block = np.arange(n) // (width := -(-n // MOST_PIXELS))
    side = block[-1] + 1
    image = np.zeros((side, side))
    np.add.at(image, (block[entries.row], block[entries.col]), entries.data)
    image /= image.sum(axis=1, keepdims=True)
    with canvas(1, 2, height=3.6 if n <= MOST_NUMBERED else 5.2) as (figure, (left, right)):
        if grid := left.get_gridspec():
            grid.set_width_ratios([2, 1])
        extent = (-0.5, side * width - 0.5, side * width - 0.5, -0.5)
        picture = left.imshow(image, cmap="Blues", vmin=0, extent=extent, aspect="auto", interpolation="nearest")
        left.set(xlabel="to", ylabel="from")
        left.set_title("Transition probabilities" + (", by blocks of states" if side < n else ""), loc="left")
        ticks = np.arange(n) if n <= MOST_NAMED else np.linspace(0, n - 1, 6).round().astype(int)
        names = [short(states[at], 16) for at in ticks.tolist()]
        left.set_xticks(ticks, names, rotation=90 if len(ticks) * max(map(len, names)) > 50 else 0)
        left.set_yticks(ticks, names)
        if n <= MOST_NUMBERED:
            for row, column, share in zip(entries.row.tolist(), entries.col.tolist(), entries.data, strict=True):
                ink = "white" if share > 0.6 * image.max() else "black"
                text = ">0.99" if 0.995 <= share < 1 else f"{share:.2g}"
                left.text(column, row, text, ha="center", va="center", color=ink, fontsize=9)
        else:
            figure.colorbar(picture, ax=left)
        places = np.bincount(block, np.arange(n)) / np.bincount(block)
        right.barh(places, np.bincount(block, long_run), height=width * (0.8 if n <= MOST_NAMED else 1.1))
        right.set(xlabel="share of time", yticks=[], ylim=left.get_ylim())
        right.set_title("Long run" + (", within each class" if closed_classes > 1 else ""), loc="left")
    return figure
