"""How an effect varies between segments: normally around a common mean, but for a few that lie far out."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from suite.ab.posteriors.means import DRAWS
from suite.core.arrays import Array

# Scales are in units of a typical segment's standard error, so the unit of the metric doesn't matter.
MEAN_PRIOR_SCALE = 100
EXTRA_SCALES = np.array([0, 4, 16, 64, 256])  # A segment strays by one of these, beyond the common spread.
SHARES = np.array([0.95, 0.0375, 0.0095, 0.0024, 0.0006])  # They fall as a Cauchy distribution's tail does.
FEWEST_LINES, MOST_LINES = 48, 300  # A few segments can leave several narrow modes, and many leave one.
PASSES = 4
Z95 = float(special.ndtri(0.975))


@dataclass(frozen=True, eq=False)
class Population:
    """Draws of the common ``mean`` and ``spread``, and the ``unit`` of the scales."""

    mean: Array
    spread: Array
    unit: float

    @classmethod
    def fit(cls, estimates: Array, variances: Array, rng: np.random.Generator) -> Population:
        """With the segments' own effects integrated out, two parameters are left, which a grid covers.

        Each pass moves the grid's lines to the quantiles that the last one found. Unlike a chain, it can't stick in
        one mode when the segments fall into two camps.
        """
        unit, origin, width = prior_scales(estimates, variances)
        x, noise = (estimates - origin) / unit, variances / unit**2
        reach = 30 * (np.abs(x).max() + width)
        ladder = np.geomspace(0.1 / np.sqrt(len(x)), reach, max(FEWEST_LINES, 2 * MOST_LINES // len(x)) // 2)
        means, spreads = np.median(x) + np.concatenate([-ladder[::-1], ladder]), np.append(0, ladder)
        mass = _cell_masses(x, noise, width, means, spreads)
        for _ in range(PASSES - 1):
            means, spreads = _refined(means, mass.sum(axis=0)), _refined(spreads, mass.sum(axis=1))
            mass = _cell_masses(x, noise, width, means, spreads)
        row, column = np.unravel_index(rng.choice(mass.size, DRAWS, p=mass.ravel()), mass.shape)
        mean, spread = rng.uniform(means[column], means[column + 1]), rng.uniform(spreads[row], spreads[row + 1])
        return cls(origin + unit * mean, unit * spread, unit)

    def effect(self, estimate: float, variance: float, rng: np.random.Generator) -> tuple[Array, float]:
        """Draws of one segment's true effect, and the chance that it is above 0."""
        prior = self.spread**2 + (self.unit * EXTRA_SCALES[:, None]) ** 2
        total, gap = prior + variance, estimate - self.mean
        chances = special.softmax(np.log(SHARES[:, None]) - (np.log(total) + gap**2 / total) / 2, axis=0)
        centre, width = self.mean + prior / total * gap, np.sqrt(prior / total * variance)
        chosen = (chances.cumsum(axis=0)[:-1] < rng.random(len(gap))).sum(axis=0), np.arange(len(gap))
        positive = (chances * special.ndtr(centre / width)).sum(axis=0).mean()
        return rng.normal(centre[chosen], width[chosen]), min(float(positive), 1.0)


def prior_scales(estimates: Array, variances: Array) -> tuple[float, float, float]:
    """A typical standard error, the centre of the prior on the mean, and the scale of that on the spread, in errors."""
    unit, origin = float(np.mean(1 / variances) ** -0.5), float(np.average(estimates, weights=1 / variances))
    return unit, origin, max(1, abs(origin / unit) / 2)


def comparisons_of(segments: pd.DataFrame) -> tuple[Array, list[str]]:
    """Each metric and arm has a hierarchy of its own. This gives each row's, and their names."""
    group, names = pd.factorize(segments["metric"] + ": " + segments["arm"].map(str))
    return group, list(names)


def _cell_masses(x: Array, noise: Array, width: float, means: Array, spreads: Array) -> Array:
    """The posterior probability of each cell between these lines: spreads in rows, and means in columns."""
    mean, spread = (means[1:] + means[:-1]) / 2, (spreads[1:] + spreads[:-1]) / 2
    squares, rows = (x - mean[:, None]) ** 2 / 2, []
    for common in spread:
        totals = noise + common**2 + EXTRA_SCALES[:, None] ** 2
        density = sum(
            share / np.sqrt(total) * np.exp(-squares / total) for share, total in zip(SHARES, totals, strict=True)
        )
        rows.append(np.log(density + 1e-300).sum(axis=1))
    half_t = -2 * np.log1p((spread / width) ** 2 / 3)  # With 3 degrees of freedom.
    area = np.log(np.outer(np.diff(spreads), np.diff(means)))
    return np.asarray(special.softmax(rows + half_t[:, None] - (mean / MEAN_PRIOR_SCALE) ** 2 / 2 + area))


def _refined(lines: Array, mass: Array) -> Array:
    """Lines at the quantiles. A cell shares with its neighbours, since a coarse grid may just miss the peak."""
    cumulative = np.append(0, np.convolve(mass, [0.1, 0.8, 0.1], "same").cumsum())
    levels = special.ndtr(np.linspace(-4.5, 4.5, max(len(lines) - 2, FEWEST_LINES)))
    return np.unique([lines[0], *np.interp(levels * cumulative[-1], cumulative, lines), lines[-1]])
