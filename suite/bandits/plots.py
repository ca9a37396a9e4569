"""Pictures of a live bandit."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from suite.core.figures import GREY, canvas, colour, short

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ROWS = 30
MOST_BANDS = 8
MOST_STEPS = 40
FEWEST_REWARDS = 20  # For an arm's average to be worth a point.
PALE = "#c8ccd2"


def arms(summary: pd.DataFrame) -> Figure:
    """Each arm's mean reward with its interval, and its share."""
    table = summary.sort_values("mean", ascending=False).head(MOST_ROWS)
    rows, colours = -np.arange(len(table)), [colour(0) if active else GREY for active in table["active"]]
    names = [short(arm) + " (retired)" * (not on) for arm, on in zip(table["arm"], table["active"], strict=True)]
    with canvas(1, 2, height=1.3 + 0.3 * len(table)) as (figure, (left, right)):
        left.hlines(rows, table["low"], table["high"], colors=colours, lw=2)
        left.scatter(table["mean"], rows, color=colours)
        left.set(yticks=rows, yticklabels=names, title="Mean reward, with 95% interval")
        bars = right.barh(rows, table["share"], color=colours, height=0.6)
        right.bar_label(bars, [f"{share:.1%}" for share in table["share"]], padding=3)
        right.set(yticks=[], xticks=[], xlim=(0, 1.15), title="Share of the next choices")
        right.spines["bottom"].set_visible(False)
        for axis in (left, right):
            axis.set_ylim(0.4 - len(table), 0.6)
    return figure


def over_time(timeline: pd.DataFrame) -> Figure:
    """Each arm's share of the choices, and the mean reward. Short periods are taken together."""
    shape = timeline["first"].nunique(), -1
    chosen, n, average = (timeline[name].to_numpy(float).reshape(shape) for name in ("chosen", "n", "average"))
    made = np.append(0, chosen.sum(axis=1).cumsum())
    starts = np.unique(made[:-1] * MOST_STEPS // made[-1], return_index=True)[1]
    chosen, n, totals = (np.add.reduceat(x, starts) for x in (chosen, n, n * np.nan_to_num(average)))
    edges, shares = np.append(made[starts], made[-1]), chosen / chosen.sum(axis=1, keepdims=True)
    shown, middles = np.sort(np.argsort(-chosen.sum(axis=0), kind="stable")[:MOST_BANDS]), (edges[1:] + edges[:-1]) / 2
    with canvas(2, height=2.7) as (figure, (above, below)):
        base, marks = np.zeros(len(starts)), []
        for band, arm in enumerate(shown):
            marks.append(above.stairs(base + shares[:, arm], edges, baseline=base, fill=True, color=colour(band)))
            base = base + shares[:, arm]
            so_far, playing = n[:, arm].cumsum(), chosen[::-1, arm].cumsum()[::-1] > 0
            means = totals[:, arm].cumsum() / np.where((so_far >= FEWEST_REWARDS) & playing, so_far, np.nan)
            below.plot(edges[1:], means, ".-", color=colour(band), lw=1.5, ms=3)
        names = [short(timeline["arm"].iloc[arm]) for arm in shown]
        if others := shares.shape[1] - len(shown):
            marks.append(above.stairs(np.ones(len(starts)), edges, baseline=base, fill=True, color=PALE))
            names.append(f"{others:,} more")
        overall = totals.sum(axis=1) / np.where(n.any(axis=1), n.sum(axis=1), np.nan)
        (line,) = below.plot(middles, overall, ".-", color="black", lw=0.8, ms=3)
        above.set(ylim=(0, 1), yticks=np.linspace(0, 1, 5), yticklabels=["0%", "25%", "50%", "75%", "100%"])
        above.set_title("Share of the choices", loc="left")
        below.set_title("Mean reward: each arm's so far, and all the arms' at the time", loc="left")
        below.set_xlabel("choices made")
        for axis in (above, below):
            axis.set_xlim(0, made[-1])
            axis.xaxis.set_major_formatter("{x:,.0f}")
        figure.legend([*marks, line], [*names, "all arms"], loc="outside lower center", ncols=4)
    return figure
