"""Pictures of learning curves, returns and learned policies."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from suite.core.arrays import Array
from suite.core.figures import canvas, colour, short
from suite.mdp.plots import plot_values
from suite.rl.maps import has_map, run_map
from suite.rl.record import RunRecord
from suite.rl.scores import BINS, bin_ends, binned
from suite.rl.trials import mean_and_margin

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_curves(curves: Mapping[str, Array], steps: int) -> Figure:
    """Each learner's curves have a row per seed. Very poor first episodes are left below the axis."""
    x, lines, means = bin_ends(steps), [], []
    with canvas(height=3.6) as (figure, (axis,)):
        for number, seeds in enumerate(curves.values()):
            mean, margin = mean_and_margin(seeds)
            lines += axis.plot(x, mean, color=colour(number))
            axis.fill_between(x, mean - margin, mean + margin, color=colour(number), alpha=0.18, linewidth=0)
            means.append(mean)
        later = np.concatenate([mean[BINS // 6 :] for mean in means])
        if np.isfinite(later).any() and (span := np.nanmax(later) - np.nanmin(later)) > 0:
            bottom, top = axis.get_ylim()
            axis.set_ylim(max(bottom, np.nanmin(later) - 4 * span), min(top, np.nanmax(means) + span))
        axis.legend(lines, [short(name, 44) for name in curves])
        axis.set(xlabel="steps", ylabel="return per episode", xlim=(0, steps))
        axis.xaxis.set_major_formatter("{x:,.0f}")
    return figure


def plot_learning(run: RunRecord) -> Figure:
    return plot_curves({type(run.learner).__name__: binned(run.trained.ended, run.steps)[None]}, run.steps)


def plot_policy(run: RunRecord) -> Figure:
    if run.trained.values is None or (has_map(run) and not (run.model and run.model.layout)):
        return run_map(run, None, None, None)
    return plot_values(
        run.values,
        run.policy,
        run.model.layout if run.model else None,
        "cost" if run.model and run.model.costs else "value",
    )


def plot_returns(returns: Array) -> Figure:
    with canvas() as (figure, (axis,)):
        axis.hist(returns, 30)
        axis.set(xlabel="return", ylabel="episodes")
    return figure
