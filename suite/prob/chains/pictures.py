"""A Markov chain's plot and report."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from suite.core.arrays import Array
from suite.core.figures import canvas, short
from suite.report import Page, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from suite.prob.chains.chain import MarkovChain

MOST_NUMBERED, MOST_NAMED, MOST_PIXELS = 10, 30, 150


def plot(chain: MarkovChain, long_run: Array) -> Figure:
    """A large chain is shown in blocks of neighbouring states."""
    n, entries = len(chain.states), chain.matrix.tocoo()
    block = np.arange(n) // (width := -(-n // MOST_PIXELS))
    side = block[-1] + 1
    image = np.zeros((side, side))
    np.add.at(image, (block[entries.row], block[entries.col]), entries.data)
    image /= image.sum(axis=1, keepdims=True)
    with canvas(1, 2, height=3.6 if n <= MOST_NUMBERED else 5.2) as (figure, (left, right)):
        left.get_gridspec().set_width_ratios([2, 1])
        extent = (-0.5, side * width - 0.5, side * width - 0.5, -0.5)
        picture = left.imshow(image, cmap="Blues", vmin=0, extent=extent, aspect="auto", interpolation="nearest")
        left.set(xlabel="to", ylabel="from")
        left.set_title("Transition probabilities" + (", by blocks of states" if side < n else ""), loc="left")
        ticks = np.arange(n) if n <= MOST_NAMED else np.linspace(0, n - 1, 6).round().astype(int)
        names = [short(chain.states[at], 16) for at in ticks]
        left.set_xticks(ticks, names, rotation=90 if len(ticks) * max(map(len, names)) > 50 else 0)
        left.set_yticks(ticks, names)
        if n <= MOST_NUMBERED:
            for row, column, share in zip(entries.row, entries.col, entries.data, strict=True):
                ink = "white" if share > 0.6 * image.max() else "black"
                text = ">0.99" if 0.995 <= share < 1 else f"{share:.2g}"
                left.text(column, row, text, ha="center", va="center", color=ink, fontsize=9)
        else:
            figure.colorbar(picture, ax=left)
        places = np.bincount(block, np.arange(n)) / np.bincount(block)
        right.barh(places, np.bincount(block, long_run), height=width * (0.8 if n <= MOST_NAMED else 1.1))
        right.set(xlabel="share of time", yticks=[], ylim=left.get_ylim())
        right.set_title("Long run" + (", within each class" if len(chain.closed_classes) > 1 else ""), loc="left")
    return figure


def page(chain: MarkovChain) -> Page:
    """The states, the transitions and, where some state is transient, absorption."""
    states = chain.summary()
    text = "States of one class can reach each other. long_run is a state's share of the time within its closed class."
    sections = [Section("States", text, states, {"Where each state leads, and where time is spent.": chain.plot()})]
    if not states["recurrent"].all():
        sections.append(chain.absorption()._section())
    return Page("Markov chain", chain._headline(), [*sections, Section("Transitions", table=chain.transitions())])
