"""Clusters with their ellipses, the criteria that choose k, and what the other plots share."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.figures import COLOURS, GREY, canvas, colour, short
from suite.core.saving import State
from suite.em.models.mixing import Mixing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_AXES, MOST_PANELS, MOST_BARS = 4, 9, 8
RADIUS = math.sqrt(-2 * math.log(0.05))  # The ellipse that holds 95%.


def clusters(model: Mixing, points: pd.DataFrame, labels: Array, bars: bool = True) -> Figure:
    """A panel for each pair of the first numeric columns, then ``bars`` for the first categorical ones."""
    panels: list[Callable[[Axes], None]]
    panels = [partial(_scatter, model, points, labels, *pair) for pair in combinations(points.columns, 2)]
    panels += [partial(_histogram, model, points[name]) for name in points.columns if len(points.columns) == 1]
    panels += [partial(_bars, model, name) for name in model._layout.states if bars][: MOST_PANELS - len(panels)]
    across = 2 if len(panels) == 4 else min(3, len(panels))
    with canvas(math.ceil(len(panels) / across), across, height=4.4 if across == 1 else 3) as (figure, axes):
        for axis, draw in zip(axes, panels, strict=False):
            draw(axis)
        for axis in axes[len(panels) :]:
            axis.remove()
        legend(figure, [f"{j}: {weight:.0%}" for j, weight in enumerate(model.weights)], model.noun)
    return figure


def criteria(candidates: pd.DataFrame, k: int) -> Figure:
    """Each candidate's BIC, AIC and ICL, with a ring round the chosen one and a cross on those that are not sound."""
    sound, names = candidates["sound"].to_numpy(bool), [x for x in ("bic", "aic", "icl") if x in candidates]
    with canvas(height=3) as (figure, (axis,)):
        for at, name in enumerate(names):
            look: State = {"color": colour(at), "linewidth": 1 if at else 2, "label": name.upper()}
            axis.plot(candidates["k"], candidates[name], marker="o", markersize=4, markevery=sound.tolist(), **look)
        if len(unsound := candidates[~sound]):
            places = np.tile(unsound["k"], len(names)), unsound[names].to_numpy().T.ravel()
            axis.plot(*places, "x", color="black", label="not sound")
        chosen = candidates["bic"][candidates["k"] == k]
        axis.plot(k, chosen, "o", markersize=12, fillstyle="none", color="black", label="chosen")
        axis.set(xlabel="k", ylabel="lower is better")
        axis.locator_params(axis="x", integer=True, min_n_ticks=1)
        axis.ticklabel_format(axis="y", useOffset=False)
        figure.legend(loc="outside right upper")
    return figure


def set_heights(axes: Sequence[Axes], heights: Sequence[float]) -> None:
    """Share a figure's height among a column of panels."""
    grid = axes[0].get_gridspec()
    assert grid
    grid.set_height_ratios(heights)


def legend(figure: Figure, names: list[str], title: str) -> None:
    """The classes' colours."""
    from matplotlib.patches import Patch

    handles = [Patch(color=colour(j), label=name) for j, name in enumerate(names[: len(COLOURS)])]
    title += ", colours repeat" * (len(names) > len(COLOURS))
    figure.legend(handles=handles, title=title, loc="outside right upper")


def _scatter(model: Mixing, points: pd.DataFrame, labels: Array, x: str, y: str, axis: Axes) -> None:
    size = 14 if len(points) < 500 else 6
    axis.scatter(points[x], points[y], c=[colour(j) for j in labels], s=size, alpha=0.55, linewidths=0)
    axis.set(xlabel=short(x), ylabel=short(y))
    axis.locator_params(nbins=5)
    if {x, y} <= set(measures := model._layout.measures):
        at, turn = [measures.index(x), measures.index(y)], np.linspace(0, 2 * np.pi, 100)
        for j in range(model.k):
            ring = np.linalg.cholesky(model.covariances[j][np.ix_(at, at)]) @ [np.cos(turn), np.sin(turn)]
            axis.plot(*(model.means[j, at, None] + RADIUS * ring), color=colour(j), linewidth=1.4)


def _histogram(model: Mixing, column: pd.Series, axis: Axes) -> None:
    from scipy import stats

    x, counts = column.dropna().to_numpy(), bool(model._layout.counts)
    low, high = (x.min(), x.max()) if len(x) else (0, 1)
    # Bins that are a whole number of rounding steps wide show no false stripes.
    step = 1 if counts else max(np.diff(np.unique(x)).min(initial=high - low), (high - low) / 1e6) or 1
    width = step * max(1, round((high - low) / step / 35))
    axis.hist(x, np.arange(low - step / 2, high + width, width).tolist(), density=True, color=GREY, alpha=0.3)
    grid = np.linspace(low - width, high + width, 500)
    if counts:
        grid = np.unique(np.maximum(grid.round(), 0))
        curves = stats.poisson.pmf(grid[:, None], model.rates)
    else:
        curves = stats.norm.pdf(grid[:, None], model.means[:, 0], np.sqrt(model.covariances[:, 0, 0]))
    for j, curve in enumerate((curves * model.weights).T):
        axis.plot(grid, curve, color=colour(j))
    axis.plot(grid, curves @ model.weights, color="black", linewidth=0.8, linestyle="--")
    axis.set(xlabel=short(column.name), ylabel="density")


def _bars(model: Mixing, name: str, axis: Axes) -> None:
    table = model.probabilities[name]
    table = table.iloc[:, np.sort(np.argsort(-model.weights @ table.to_numpy())[:MOST_BARS])]
    places, height = np.arange(table.shape[1]), 0.8 / model.k
    for j, shares in enumerate(table.to_numpy()):
        axis.barh(places - 0.4 + (j + 0.5) * height, shares, height, color=colour(j))
    axis.set_yticks(places, [short(state, 14) for state in table.columns])
    axis.set(title=short(name), xlabel="probability", xlim=(0, 1))
    axis.invert_yaxis()
