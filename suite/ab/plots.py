"""An experiment's figures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from suite.ab.findings import Findings, scorecard_grid
from suite.ab.metrics import Metric
from suite.core.errors import NotApplicable, shown
from suite.core.figures import GREY, WIDTH, canvas, colour, name_rows, short
from suite.core.names import match

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_ROWS = 40
MOST_CELLS = 200, 12  # A scorecard's rows and columns.
CELL_COLOURS = {"better": ("#c6e9d7", "#0f4d35"), "worse": ("#f8d0d3", "#861623")}  # Of the ground and the text.
PLAIN_CELL = "#f1f3f5", "#52606d"
OUTCOME_COLOURS = {
    "winner": colour(2),
    "undecided": "#c9d0d8",
    "equivalent": colour(7),
    "vetoed": colour(1),
    "invalid": colour(3),
}


def _effect(result: Findings, metric: str) -> tuple[list[str], float, str]:
    """The columns that show a metric's effect, their multiplier and their axis label."""
    name, scale, text = ("difference", 1, "difference") if metric in result.by_difference else ("lift", 100, "lift (%)")
    return [name, f"{name}_low", f"{name}_high"], scale, f"{text} against {short(result.control)}"


def _intervals(axis: Axes, values: pd.DataFrame, heights: ArrayLike, **style: Any) -> None:
    middle, low, high = np.asarray(values, dtype=float).T
    axis.errorbar(middle, heights, xerr=np.abs([middle - low, high - middle]), fmt="o", **style)


def effects(result: Findings, metrics: Sequence[Metric]) -> Figure:
    """A panel per metric."""
    summary, shown_arms = pd.DataFrame(result.rows), min(len(result.design.arms) - 1, MOST_ROWS)
    with canvas(len(metrics), height=1.1 + 0.3 * shown_arms) as (figure, axes):
        for axis, metric in zip(axes, metrics, strict=True):
            rows = summary[summary["metric"] == metric.name].iloc[1:].nsmallest(MOST_ROWS, "expected_loss").sort_index()
            columns, scale, text = _effect(result, metric.name)
            _intervals(axis, rows[columns] * scale, range(len(rows)), linewidth=2.5, markersize=8)
            axis.axvline(0, color=GREY, linewidth=0.8)
            lower = metric.name in result.design.lower_is_better
            if (tolerated := result.design.guardrails.get(metric.name)) and scale == 100:
                axis.axvline(100 * tolerated * (1 if lower else -1), color=colour(3), linestyle="--", label="guardrail")
            if (margin := result.design.equivalence) and metric is result.metrics[0] and scale == 100:
                axis.axvspan(-100 * margin, 100 * margin, color=GREY, alpha=0.12, label="too small to matter")
            if axis.get_legend_handles_labels()[0]:
                axis.legend(loc="upper left", bbox_to_anchor=(1, 1))
            name_rows(axis, rows["arm"])
            axis.set(xlabel=text)
            axis.set_title(short(result.design.title(metric.name), 70) + " (lower is better)" * lower, loc="left")
    return figure


def scorecard(result: Findings) -> Figure:
    """A row per metric and a column per treatment, coloured by outcome."""
    from matplotlib.colors import to_rgb

    design, grid = result.design, scorecard_grid(result)
    names, arms = list(grid)[: MOST_CELLS[0]], design.arms[1 : 1 + MOST_CELLS[1]]
    width = max(0.7 * WIDTH, 3 + 1.2 * len(arms))
    with canvas(height=1.1 + 0.28 * len(names), width=width) as (figure, (axis,)):
        grounds = np.zeros((len(names), len(arms), 3))
        for y, name in enumerate(names):
            for x, (text, outcome) in enumerate(grid[name][: len(arms)]):
                ground, ink = CELL_COLOURS.get(outcome, PLAIN_CELL)
                grounds[y, x] = to_rgb(ground)
                axis.text(x, y, text, ha="center", va="center", color=ink, fontsize=9, in_layout=False)
        edges = np.arange(len(arms) + 1) - 0.5, np.arange(len(names) + 1) - 0.5
        axis.pcolormesh(*edges, grounds, edgecolors="white", linewidth=1.5)
        name_rows(
            axis, [short(design.title(x), 34) + " (lower is better)" * (x in design.lower_is_better) for x in names], 60
        )
        axis.set_xticks(range(len(arms)), [short(arm, 14) for arm in arms])
        axis.tick_params(length=0, labeltop=True, labelbottom=False)
        axis.spines[:].set_visible(False)
        note = f"Change against {short(result.control)}. Plain cells are undecided. Higher is better unless marked."
        if (len(names), len(arms)) != (len(grid), len(design.arms) - 1):
            note += f"\nOnly the first {len(names)} metrics and {len(arms)} treatments are shown."
        figure.supxlabel(note, fontsize=8, color=GREY)
    return figure


def replayed(result: Findings) -> list[str]:
    """The metrics that have a history."""
    return [] if result.history is None or result.history.empty else list(result.history["metric"].unique())


def forest(result: Findings, metric: str) -> Figure:
    """A panel per arm, for the largest segments."""
    table = result.segments
    table = table[table["metric"] == match(metric, table["metric"].unique(), "metric")]
    arms = list(table["arm"].unique())[:6]
    with canvas(len(arms), height=1.3 + 0.36 * min(table["segment"].nunique(), MOST_ROWS)) as (figure, axes):
        for axis, arm in zip(axes, arms, strict=True):
            rows = table[table["arm"] == arm].nlargest(MOST_ROWS, "n").sort_index()
            heights = np.arange(len(rows))
            raw, pooled = ["raw_difference", "raw_low", "raw_high"], ["difference", "difference_low", "difference_high"]
            _intervals(axis, rows[raw], heights - 0.17, color="#9aa3ad", markersize=4, label="raw")
            _intervals(axis, rows[pooled], heights + 0.17, color=colour(0), linewidth=2.2, label="pooled")
            axis.axvline(0, color=GREY, linewidth=0.8)
            name_rows(axis, rows["segment"])
            axis.set(xlabel=f"difference in {short(metric)} against {short(result.control)}")
            axis.set_title(short(arm, 60), loc="left")
        axes[0].legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def history(result: Findings, metric: str) -> Figure:
    """The effect with its band, the chance of beating the control, and a strip of verdicts."""
    metric = match(metric, [x.name for x in result.metrics], "metric")
    if result.history is None or metric not in replayed(result):
        raise NotApplicable(
            f"This result has no history of {shown(metric)}. Pass time='column' to ab.analyze. From a warehouse, only "
            "metrics with a window have one."
        )
    table = result.history[result.history["metric"] == metric]
    columns, scale, text = _effect(result, metric)
    with canvas(3, height=1.9) as (figure, (effect, chance, strip)):
        if grid := effect.get_gridspec():
            grid.set_height_ratios([3, 2, 0.5])
        lines, arms = [], result.design.arms[1:11]
        for number, arm in enumerate(arms):
            rows = table[table["arm"] == arm]
            middle, low, high = (rows[column] * scale for column in columns)
            lines += effect.plot(rows["day"], middle, ".-", color=colour(number))
            effect.fill_between(rows["day"], low, high, color=colour(number), alpha=0.15, linewidth=0)
            chance.plot(rows["day"], rows["p_beats_control"], ".-", color=colour(number))
        effect.axhline(0, color=GREY, linewidth=0.8)
        effect.legend(lines, [short(arm) for arm in arms], loc="upper left", bbox_to_anchor=(1, 1))
        effect.set_ylabel(text.replace(" against", "\nagainst"))
        effect.set_title(short(metric, 60), loc="left")
        chance.set(ylabel="chance of beating\nthe control", ylim=(-0.03, 1.03))
        for outcome, days in table.drop_duplicates("day").groupby("outcome"):
            shade = OUTCOME_COLOURS.get(str(outcome), GREY)
            strip.scatter(days["day"], np.zeros(len(days)), marker="s", color=shade, label=outcome)
        strip.set_yticks([0], ["verdict"])
        if strip.collections:
            strip.legend(loc="center left", bbox_to_anchor=(1, 0.5))
        for axis in (effect, chance):
            axis.sharex(strip)
            axis.tick_params(labelbottom=False)
        strip.tick_params(axis="x", labelrotation=25)
    return figure


def funnel(rows: pd.DataFrame) -> Figure:
    """Each treatment's lift against its size, coloured by its experiment's outcome."""
    with canvas(height=4) as (figure, (axis,)):
        size = max(4, 30 - len(rows) / 50)
        for outcome, part in sorted(rows.groupby("outcome"), key=lambda group: -len(group[1])):  # The rare on top.
            shade = OUTCOME_COLOURS[str(outcome)]
            axis.scatter(part["n"], 100 * part["lift"], size, color=shade, label=outcome, alpha=0.8, linewidths=0)
        axis.axhline(0, color=GREY, linewidth=0.8)
        axis.set(xlabel="observations in the arm", ylabel="lift (%)")
        if len(rows) > 200:
            axis.set_ylim(*np.quantile(100 * rows["lift"], [0.002, 0.995]))
        axis.legend(title="experiment's outcome", markerscale=2)
    return figure
