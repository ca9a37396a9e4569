"""Learning curves."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from suite.core.arrays import Array
from suite.core.figures import canvas, colour, short

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BINS = 50


def binned(ended: Array, steps: int) -> Array:
    """The mean return of the episodes that ended in each stretch of steps. An empty stretch repeats the one before."""
    stretch = np.minimum(((ended[:, 3] - 1) * BINS // steps).astype(int), BINS - 1)
    return np.asarray(pd.Series(ended[:, 0]).groupby(stretch).mean().reindex(range(BINS)).ffill().to_numpy())


def mean_and_margin(samples: Array, level: float = 0.95) -> tuple[Array, Array]:
    """The mean over the first axis, and the half-width of its Student interval, which is 0 for a single sample."""
    count = len(samples)
    margin = (
        special.stdtrit(count - 1, (1 + level) / 2) * samples.std(axis=0, ddof=1) / np.sqrt(count)
        if count > 1
        else 0 * samples[0]
    )
    return samples.mean(axis=0), margin


def plot_curves(curves: Mapping[str, Array], steps: int) -> Figure:
    """Each learner's curves have a row per seed. Very poor first episodes are left below the axis."""
    x, lines, means = np.linspace(0, steps, BINS + 1)[1:], [], []
    with canvas(height=3.6) as (figure, (axis,)):
        for number, seeds in enumerate(curves.values()):
            mean, margin = mean_and_margin(seeds)
            lines += axis.plot(x, mean, color=colour(number))
            axis.fill_between(x, mean - margin, mean + margin, color=colour(number), alpha=0.18, linewidth=0)
            means.append(mean)
        later = np.concatenate([mean[BINS // 6 :] for mean in means])
        if np.isfinite(later).any() and (span := np.nanmax(later) - np.nanmin(later)) > 0:
            axis.set_ylim(
                max(axis.get_ylim()[0], np.nanmin(later) - 4 * span), min(axis.get_ylim()[1], np.nanmax(means) + span)
            )
        axis.legend(lines, [short(name, 44) for name in curves])
        axis.set(xlabel="steps", ylabel="return per episode", xlim=(0, steps))
        axis.xaxis.set_major_formatter("{x:,.0f}")
    return figure
