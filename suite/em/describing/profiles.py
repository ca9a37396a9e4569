"""What sets each class apart."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.figures import GREY, canvas, colour, name_rows, short
from suite.data.parsing.order import in_order
from suite.em.describing import plots
from suite.em.describing.intervals import Draws, named, worded
from suite.em.describing.tables import blocks
from suite.em.families.discrete import Categorical
from suite.em.models.components import Components

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_COLUMNS, MOST_ROWS, MOST_LABELS = 24, 36, 5  # In the plot.
MOST_POINTS, MOST_STACKS = 11, 8  # Of a rating scale, and of the classes side by side.
NOTABLE = 0.2  # Cohen's small difference.


@dataclass(frozen=True, eq=False)
class Feature:
    """A column's mean, or one label's probability. ``values`` are ends x k, and ``shares`` the classes' sizes."""

    column: str
    label: str | None
    values: Array
    variances: Array  # Within each class.
    shares: Array

    @property
    def name(self) -> str:
        return self.column if self.label is None else f"{self.column}={self.label}"

    @cached_property
    def overall(self) -> float:
        return float(self.shares @ self.values[0])

    @cached_property
    def differences(self) -> Array:
        """``values`` less the overall one, in overall standard deviations."""
        gaps = self.values - self.overall
        return np.asarray(gaps / (np.sqrt(self.shares @ (self.variances + gaps[0] ** 2)) or 1))

    @cached_property
    def telling(self) -> float:
        """The share of its variance that lies between the classes."""
        return float(self.shares @ self.differences[0] ** 2)


def features(model: Components, draws: Draws, shares: Array, level: float) -> list[Feature]:
    """In the order of the columns. Of two labels only the second is given, since the first mirrors it."""
    known, found = blocks(model, draws, level), []
    for kind in ("mean", "rate"):
        for at, name in enumerate(known[kind].terms if kind in known else ()):
            values = known[kind].values[:, :, at]
            variances = known["sd"].values[0, :, at] ** 2 if kind == "mean" else values[0]
            found.append(Feature(name, None, values, variances, shares))
    for at, (family, state) in enumerate((x, state) for x in model._all(Categorical) for state in x.states):
        if len(family.states) != 2 or state == family.states[1]:
            values = known["probability"].values[:, :, at]
            found.append(Feature(family.column, state, values, values[0] * (1 - values[0]), shares))
    places = {name: at for at, name in enumerate(model.columns)}
    return sorted(found, key=lambda x: places[x.column])


def most_telling(found: Sequence[Feature], most: int) -> list[Feature]:
    """So many of them, in their own order."""
    kept = set(sorted(found, key=lambda x: -x.telling)[:most])
    return [x for x in found if x in kept]


def table(found: Sequence[Feature], noun: str) -> pd.DataFrame:
    """A row for each class and feature, with each class's largest difference first."""
    k = len(found[0].shares)
    own = {"column": [x.column for x in found] * k, "label": [x.label or "" for x in found] * k}
    values = named(np.stack([x.values for x in found], axis=2))
    classes, differences = np.arange(k).repeat(len(found)), np.array([x.differences[0] for x in found]).T.ravel()
    rest = {"overall": [x.overall for x in found] * k, "difference": differences}
    order = np.lexsort((-abs(differences), classes))
    return pd.DataFrame({noun: classes} | own | values | rest).take(order).reset_index(drop=True)


def side_by_side(found: Sequence[Feature], noun: str) -> pd.DataFrame:
    """For reading: a row for each feature, and a column for each class."""
    cells = [[*worded(x.values, x.label is not None), _overall(x)] for x in found]
    names = pd.Index([x.name + " (mean)" * (x.label is None) for x in found], name="column")
    return pd.DataFrame(cells, names, [*(f"{noun} {j}" for j in range(len(found[0].shares))), "overall"])


def _overall(feature: Feature) -> str:
    return worded(np.array([[feature.overall]]), feature.label is not None)[0]


def marks(found: Sequence[Feature], j: int, most: int = 3) -> str:
    """In words, the columns in which a class differs most."""
    said = dict[str, str]()
    # That a class favours one label says more than that it shuns another.
    for x in sorted(found, key=lambda x: -abs(x.differences[0, j]) * (1.25 if x.differences[0, j] > 0 else 1)):
        if abs(difference := x.differences[0, j]) >= NOTABLE and len(said) < most:
            words = ("lower", "higher") if x.label is None else ("less often", "more often")
            said.setdefault(x.column, f"{words[int(difference > 0)]} {short(x.name, 60)}")
    return "; ".join(said.values()) or "near the overall value in every column"


def plot(model: Components, found: Sequence[Feature]) -> Figure:
    """Measurements in standard units, a battery of ratings as stacked bars, and other labels as probabilities."""
    columns = _drawn_columns(model, found)
    rated = _scales(model, list(columns))
    rest = [x for name, own in columns.items() if name not in rated for x in most_telling(own, MOST_LABELS)]
    step = 0.2 + 0.045 * min(model.k, 10)
    panels: list[tuple[float, Callable[[Axes], None]]] = [
        (0.7 + step * len(own), partial(_dots, own))
        for own in ([x for x in rest if x.label is None], [x for x in rest if x.label is not None])
        if own
    ]
    dotted = bool(panels)
    for scale in dict.fromkeys(rated.values()):
        items = (columns[name] for name, own in rated.items() if own == scale)
        stacked = [sorted(own, key=lambda x: scale.index(str(x.label))) for own in items]
        panels.append((1.3 + 0.3 * len(stacked), partial(_stacks, stacked, model.noun)))
    heights = [height for height, _ in panels]
    with canvas(len(panels), height=max(sum(heights) + 0.3, 2.4) / len(panels)) as (figure, axes):
        plots.set_heights(axes, heights)
        for axis, (_, draw) in zip(axes, panels, strict=True):
            draw(axis)
        if dotted:
            plots.legend(figure, [f"{j}: {x:.0%}" for j, x in enumerate(found[0].shares)], model.noun)
        if len(columns) < len(model.columns):
            axes[0].set_title(f"The {len(columns)} most telling of {len(model.columns)} columns")
    return figure


def _drawn_columns(model: Components, found: Sequence[Feature]) -> dict[str, list[Feature]]:
    """The most telling that there is room for. If all fit, they keep their order, which is often a questionnaire's."""
    columns = dict[str, list[Feature]]()
    for x in found:
        columns.setdefault(x.column, []).append(x)
    ranked = sorted(columns, key=lambda name: -max(x.telling for x in columns[name]))[:MOST_COLUMNS]
    rated = _scales(model, ranked)
    rows = [1 if x in rated else min(len(columns[x]), MOST_LABELS) for x in ranked]
    ranked = ranked[: np.searchsorted(np.cumsum(rows), MOST_ROWS, "right")]
    return columns if len(ranked) == len(columns) else {name: columns[name] for name in ranked}


def _scales(model: Components, names: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """The columns whose labels several share, as the items of a questionnaire do, each with those labels."""
    states = {name: x for name in names if 2 < len(x := model._layout.states.get(name, ())) <= MOST_POINTS}
    alike = {name: [x for x in states.values() if set(x) == set(own)] for name, own in states.items()}
    # Orders that differ are those in which the answers first came up, as in a Polars categorical.
    return {
        name: orders[0] if len(set(orders)) == 1 else tuple(map(str, in_order(orders[0])))
        for name, orders in alike.items()
        if len(orders) > 2 and model.k <= MOST_STACKS
    }


def _dots(found: Sequence[Feature], axis: Axes) -> None:
    labels, k, rows = found[0].label is not None, len(found[0].shares), np.arange(len(found))
    values = np.array([x.values if labels else x.differences for x in found])
    for row in rows[1::2]:
        axis.axhspan(row - 0.5, row + 0.5, color=GREY, alpha=0.08, linewidth=0)
    overall = [x.overall if labels else 0 for x in found]
    axis.vlines(overall, rows - 0.5, rows + 0.5, color=GREY, linewidth=1)
    for j in range(k):
        places = rows + 0.7 * ((j + 0.5) / k - 0.5)
        if values.shape[1] > 1:
            axis.hlines(places, values[:, 1, j], values[:, 2, j], color=colour(j), linewidth=1.4)
        axis.scatter(values[:, 0, j], places, s=26, color=colour(j), linewidths=0, zorder=3)
    cut = [replace(x, column=short(x.column, 26), label=x.label and short(x.label, 22)) for x in found]
    name_rows(axis, [x.name for x in cut], 50)
    axis.set_xlabel("probability" if labels else "mean, in standard deviations from the overall mean")
    if labels:
        axis.set_xlim(-0.02, 1.02)


def _stacks(columns: Sequence[Sequence[Feature]], noun: str, axis: Axes) -> None:
    from matplotlib import colormaps

    values, shares = np.array([[x.values[0] for x in own] for own in columns]), columns[0][0].shares
    lefts, rows = 1.08 * np.arange(len(shares)), np.arange(len(columns))
    begins = values.cumsum(axis=1) - values + lefts
    labels = [str(x.label) for x in columns[0]]
    # A ramp of colours would suggest a meaning in the order of words that are merely sorted.
    ordered = labels != sorted(labels) or all(x[:1].isdigit() for x in labels)
    tones = (
        colormaps["viridis"](np.linspace(0.08, 0.92, len(labels)))
        if ordered
        else colormaps["Set3"](np.arange(len(labels)))
    )
    for at, (feature, tone) in enumerate(zip(columns[0], tones, strict=True)):
        widths, starts = values[:, at].ravel(), begins[:, at].ravel()
        axis.barh(rows.repeat(len(shares)), widths, 0.78, starts, color=tone, label=short(feature.label, 24))
    name_rows(axis, [own[0].column for own in columns], 44)
    gap = " " if len(shares) <= 3 else "\n"
    names = [f"{noun if len(shares) <= 5 else ''} {j}:{gap}{x:.0%}".strip() for j, x in enumerate(shares)]
    axis.set_xticks(lefts + 0.5, names)
    axis.tick_params(length=0, labeltop=True, labelbottom=False)
    axis.spines[:].set_visible(False)
    axis.set_xlim(0, lefts[-1] + 1)
    across = len(tones) if sum(len(str(x.label)) + 6 for x in columns[0]) < 90 else 3
    axis.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=across, columnspacing=1.2, handlelength=1)
