"""The plot that every iterative fit shares."""

from __future__ import annotations

from typing import TYPE_CHECKING

from suite.core.arrays import Array
from suite.core.figures import canvas

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_history(history: Array) -> Figure:
    """The objective at each iteration."""
    with canvas(height=2.6) as (figure, (axis,)):
        axis.plot(history, marker="." if len(history) < 60 else "")
        axis.set(xlabel="iteration", ylabel="objective")
        axis.locator_params(axis="x", integer=True)
        axis.ticklabel_format(axis="y", useOffset=False)
    return figure
