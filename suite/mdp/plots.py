"""Pictures of values and policies."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.figures import GREY, canvas, colour, short
from suite.mdp.model import Layout
from suite.mdp.policy import Policy

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ARROWS, MOST_NUMBERS, MOST_BARS, MOST_POINTS, MOST_COLOURS = 1000, 110, 30, 20_000, 9


def likeliest(policy: Policy) -> Array:
    """The position of each state's likeliest action, or -1 where it has none."""
    matrix, counts = policy.matrix, np.diff(policy.matrix.indptr)
    order = np.lexsort((matrix.indices, -matrix.data, np.repeat(np.arange(len(counts)), counts)))
    return np.where(counts > 0, np.append(matrix.indices[order], -1)[matrix.indptr[:-1]], -1)


def plot_values(values: pd.Series, policy: Policy, layout: Layout | None, title: str = "value") -> Figure:
    """``title`` says what the values are."""
    finite, best = np.where(np.isfinite(values), values, np.nan), likeliest(policy)
    if layout is not None:
        return _map(finite, best, layout, title)
    if len(np.unique(best)) > MOST_COLOURS and _numeric(policy.actions) and _numeric(values.index):
        with canvas(2, height=2.2) as (figure, axes):
            for axis, name, y in zip(axes, (title, "action"), (finite, policy.actions.to_numpy()[best]), strict=True):
                axis.scatter(values.index[best >= 0], y[best >= 0], s=10)
                axis.set(xlabel="state", ylabel=name)
        return figure
    few, every = len(values) <= MOST_BARS, -(-len(values) // MOST_POINTS)
    numeric = _numeric(values.index)
    places = values.index.to_numpy() if numeric and not few else np.arange(len(values))
    common = pd.Series(best[best >= 0]).value_counts().index[:MOST_COLOURS].sort_values()
    with canvas(height=1.2 + 0.27 * len(values) if few else 3.6) as (figure, (axis,)):
        marks, names = [], []
        for number, chosen in [*enumerate(best == action for action in common), (-1, ~np.isin(best, common))]:
            if chosen.any():
                shade = colour(number) if number >= 0 else GREY
                x, y = places[chosen][::every], finite[chosen][::every]
                marks.append(axis.barh(x, y, color=shade) if few else axis.scatter(x, y, s=10, color=shade))
                rest = "other" if (best[chosen] >= 0).any() else "none"
                names.append(short(policy.actions[common[number]]) if number >= 0 else rest)
        if few:
            axis.set_yticks(places, [short(state) for state in values.index])
            axis.set(xlabel=title, ylabel="state", ylim=(len(values) - 0.4, -0.6))
        else:
            axis.set(xlabel="state" if numeric else "states, in order", ylabel=title)
        if len(common):
            axis.legend(marks, names, title="action", loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _numeric(names: pd.Index) -> bool:
    return bool(pd.api.types.is_numeric_dtype(names))


def _map(values: Array, best: Array, layout: Layout, title: str) -> Figure:
    on_map = layout["cells"][:, 0] >= 0
    cells, values, best = layout["cells"][on_map], values[on_map], best[on_map]
    image = np.full(cells.max(axis=0) + 1, np.nan)
    image[tuple(cells.T)] = values
    size = min(13, 1 + 110 / max(image.shape))
    with canvas(height=float(np.clip(7.2 * image.shape[0] / image.shape[1] + 0.4, 1.8, 6.5))) as (figure, (axis,)):
        picture = axis.imshow(image, cmap="Blues")
        figure.colorbar(picture, label=title, shrink=0.8)
        axis.set(facecolor="#b9bec7", xticks=[], yticks=[])
        axis.spines[:].set_visible(True)
        for name, (label, ticks) in layout.get("axes", {}).items():
            getattr(axis, f"set_{name}ticks")(range(len(ticks)), ticks, fontsize=8)
            getattr(axis, f"set_{name}label")(label)
        for (row, column), value, action in zip(cells, values, best, strict=True) if image.size <= MOST_ARROWS else ():
            text = layout["arrows"][action] if action >= 0 else ""
            shade = "white" if np.asarray(picture.norm(value)) > 0.55 else "black"
            if image.size <= MOST_NUMBERS and np.isfinite(value):
                text = f"{text}\n{round(value, 4) + 0:.3g}".strip()
            axis.text(column, row, text, ha="center", va="center", color=shade, fontsize=size)
    return figure
