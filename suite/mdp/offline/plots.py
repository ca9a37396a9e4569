"""Pictures of values that a log gives."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.figures import canvas, colour, name_rows, short

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_FEATURES, MOST_BANDS, MOST_NAMED = 4, 8, 10


def plot_two_values(draws: Array) -> Figure:
    """Draws of the value of a new policy and of the logged behaviour, in two columns."""
    with canvas() as (figure, (axis,)):
        edges = np.histogram_bin_edges(draws, 50).tolist()
        for at, name in enumerate(("policy", "logged behaviour")):
            axis.hist(draws[:, at], edges, density=True, alpha=0.55, color=colour(at), label=name)
        axis.set(xlabel="expected return from the start", yticks=[])
        axis.legend()
    return figure


def plot_changes(changes: pd.DataFrame) -> Figure:
    """The logged and the new shares of the actions, side by side, for the features that the new ones follow most."""
    spread = changes.groupby(["feature", "action"], sort=False)["new_share"].std().groupby("feature").sum()
    names = spread.nlargest(MOST_FEATURES).index
    with canvas(len(names), 2, height=2.0) as (figure, axes):
        for at, name in enumerate(names):
            rows = changes[changes["feature"] == name]
            actions = rows["action"].unique()
            busiest = np.sort(np.argsort(-rows["steps"].to_numpy()[:: len(actions)])[:MOST_BANDS])
            for axis, side in zip(axes[2 * at : 2 * at + 2], ("logged", "new"), strict=True):
                shares = rows[f"{side}_share"].to_numpy().reshape(-1, len(actions))[busiest]
                for column, action in enumerate(actions):
                    left = shares[:, :column].sum(axis=1)
                    axis.barh(
                        range(len(shares)), shares[:, column], left=left, color=colour(column), label=short(action)
                    )
                name_rows(axis, rows["values"].to_numpy()[:: len(actions)][busiest])
                axis.set(xlim=(0, 1), title=f"{short(name)}: {side}")
        if len(actions) <= MOST_NAMED:
            figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, title="action")
    return figure


def plot_estimates(table: pd.DataFrame) -> Figure:
    """Each row's mean, with its interval from low to high."""
    with canvas(height=2.4) as (figure, (axis,)):
        margins = [table["mean"] - table["low"], table["high"] - table["mean"]]
        axis.errorbar(table["mean"], table.index.tolist(), xerr=margins, fmt="o", capsize=3)
        axis.set(xlabel="expected return from the start", ylim=(3.5, -0.5))
    return figure
