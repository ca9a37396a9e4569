"""Pictures of values that a log gives."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.figures import canvas, colour

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_two_values(draws: Array) -> Figure:
    """Draws of the value of a new policy and of the logged behaviour, in two columns."""
    with canvas() as (figure, (axis,)):
        edges = np.histogram_bin_edges(draws, 50).tolist()
        for at, name in enumerate(("policy", "logged behaviour")):
            axis.hist(draws[:, at], edges, density=True, alpha=0.55, color=colour(at), label=name)
        axis.set(xlabel="expected return from the start", yticks=[])
        axis.legend()
    return figure


def plot_estimates(table: pd.DataFrame) -> Figure:
    """Each row's mean, with its interval from low to high."""
    with canvas(height=2.4) as (figure, (axis,)):
        margins = [table["mean"] - table["low"], table["high"] - table["mean"]]
        axis.errorbar(table["mean"], table.index.tolist(), xerr=margins, fmt="o", capsize=3)
        axis.set(xlabel="expected return from the start", ylim=(3.5, -0.5))
    return figure
