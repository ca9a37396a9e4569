"""How an effect varies between segments: normally around a common mean, but for a few that lie far out."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from suite.ab.posteriors.effects import Effects
from suite.ab.posteriors.means import DRAWS
from suite.core.arrays import Array

# Scales are in units of a typical segment's standard error, so the unit of the metric doesn't matter.
MEAN_PRIOR_SCALE = 100
EXTRA_SCALES = np.array([0, 4, 16, 64, 256])  # A segment strays by one of these, beyond the common spread.
SHARES = np.array([0.95, 0.0375, 0.0095, 0.0024, 0.0006])  # They fall as a Cauchy distribution's tail does.
FEWEST_LINES, LINES_FOR_ONE = 30, 150  # A few segments can leave several narrow modes, and many leave one.
MOST_PASSES = 10
SETTLED = 0.12  # The grid is kept once its lines are this close, in probability, to the quantiles that they aim at.
BLOCK = 64  # Segments at a time, which keeps the arrays in the processor's cache.
ALIKE = 0.5  # Priors whose log variances are this close give an effect one normal between them.
Z95 = float(special.ndtri(0.975))


@dataclass(frozen=True, eq=False)
class Population:
    """The posterior of the common mean and spread: the ``mass`` of each cell of a grid, with spreads in rows.

    The lines ``means`` and ``spreads`` are in a ``unit`` of a typical standard error, and means start at ``origin``.
    """

    means: Array
    spreads: Array
    mass: Array
    unit: float
    origin: float

    @classmethod
    def fit(cls, estimates: Array, variances: Array) -> Population:
        """With the segments' own effects integrated out, two parameters are left, which a grid covers.

        Each pass moves the grid's lines to the quantiles that the last one found. Unlike a chain, it can't stick in
        one mode when the segments fall into two camps.
        """
        unit, origin, width = prior_scales(estimates, variances)
        x, noise, levels = (estimates - origin) / unit, variances / unit**2, _levels(len(estimates))
        reach, nearest = 30 * (np.abs(x).max() + width), 0.2 / np.sqrt(len(x))
        ladder = nearest * (reach / nearest) ** np.linspace(0, 1, len(levels) // 2)
        means, spreads = np.sort(x)[len(x) // 2] + np.concatenate([-ladder[::-1], ladder]), np.append(0, ladder)
        mass = _cell_masses(x, noise, width, means, spreads)
        for _ in range(MOST_PASSES - 1):
            means, spreads = _refined(means, mass.sum(axis=0), levels), _refined(spreads, mass.sum(axis=1), levels)
            mass = _cell_masses(x, noise, width, means, spreads)
            if max(abs(mass.sum(axis=axis).cumsum()[:-1] - levels).max() for axis in (0, 1)) < SETTLED:
                break
        return cls(means, spreads, mass, unit, origin)

    @classmethod
    def of_draws(cls, mean: Array, spread: Array, estimates: Array, variances: Array) -> Population:
        """A sampler's draws, counted into a grid."""
        (unit, origin, _), levels = prior_scales(estimates, variances), [0, *_levels(1), 1]
        draws = spread / unit, (mean - origin) / unit
        counts, spreads, means = np.histogram2d(*draws, [np.quantile(x, levels) for x in draws])
        return cls(means, spreads, counts / counts.sum(), unit, origin)

    def draws(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draws of the mean and of the spread."""
        cells = rng.permutation(np.arange(self.mass.size).repeat(rng.multinomial(DRAWS, self.mass.ravel())))
        (row, column), within = np.divmod(cells, self.mass.shape[1]), rng.random((2, DRAWS))
        mean = self.means[column] + within[0] * np.diff(self.means)[column]
        return self.origin + self.unit * mean, self.unit * (self.spreads[row] + within[1] * np.diff(self.spreads)[row])

    def effects(self, estimates: Array, variances: Array) -> Effects:
        """Each segment's true effect. Given a cell and a scale it is normal, and like normals are merged."""
        x, noise = (estimates - self.origin) / self.unit, variances / self.unit**2
        mean, spread = _middles(self.means), _middles(self.spreads)
        prior = spread**2 + EXTRA_SCALES[:, None] ** 2
        kinds = np.floor(np.log(prior + 1 / len(x)) / ALIKE).ravel()
        merging = (np.unique(kinds)[:, None] == kinds).astype(float)
        centre = self.mass.sum(axis=0) @ mean
        powers = self.mass[:, None] * (mean - centre) ** np.arange(3)[:, None]
        blocks = []
        for start in range(0, len(x), BLOCK):
            gap, own = x[start : start + BLOCK] - centre, noise[start : start + BLOCK]
            chances = _densities(gap, own, mean - centre, spread)[0]
            weight, first, second = np.moveaxis(powers @ (chances / chances.sum(axis=0)), 2, 0)
            pull = own / (own + prior[..., None])  # The effect is the estimate, pulled this far towards the mean.
            moved = pull * (first - gap * weight)
            squares = pull**2 * (second - gap * (2 * first - gap * weight)) + weight * pull * prior[..., None]
            blocks.append(merging @ np.reshape([weight, moved, squares], (3, len(kinds), -1)))
        weight, moved, squares = np.concatenate(blocks, axis=2).swapaxes(1, 2)
        moved, squares = moved / np.maximum(weight, 1e-200), squares / np.maximum(weight, 1e-200)
        variance = np.maximum(squares - moved**2, 1e-12 * (squares + noise[:, None]))
        weight /= weight.sum(axis=1, keepdims=True)
        return Effects(weight, estimates[:, None] + self.unit * moved, self.unit**2 * variance)


def prior_scales(estimates: Array, variances: Array) -> tuple[float, float, float]:
    """A typical standard error, the centre of the prior on the mean, and the scale of that on the spread, in errors."""
    precision = (1 / variances).sum()
    unit, origin = float(np.sqrt(len(variances) / precision)), float((estimates / variances).sum() / precision)
    return unit, origin, max(1, abs(origin / unit) / 2)


def comparisons_of(segments: pd.DataFrame) -> tuple[Array, list[str]]:
    """Each metric and arm has a hierarchy of its own. This gives each row's, and their names."""
    group, names = pd.factorize(segments["metric"] + ": " + segments["arm"].map(str))
    return group, list(names)


def _levels(segments: int) -> Array:
    """The probabilities at which a grid's inner lines lie."""
    return np.asarray(special.ndtr(np.linspace(-4.2, 4.2, max(FEWEST_LINES, int(LINES_FOR_ONE / segments**0.5)))))


def _middles(lines: Array) -> Array:
    return np.asarray((lines[1:] + lines[:-1]) / 2)


def _densities(x: Array, noise: Array, mean: Array, spread: Array) -> tuple[Array, Array]:
    """Each estimate's density by scale, spread, mean and segment, and the summed logs of what was divided out.

    What is divided out is the widest scale's exponential, so nothing underflows, and single precision will do.
    """
    totals = noise + (spread**2 + EXTRA_SCALES[:, None] ** 2)[..., None]
    squares, rates = (x - mean[:, None]) ** 2 / 2, 1 / totals
    terms = (rates[-1] - rates)[:, :, None].astype(np.float32) * np.minimum(squares, 1e30).astype(np.float32)
    np.exp(np.maximum(terms, -50, out=terms), out=terms)
    terms *= (SHARES[:, None, None] * np.sqrt(totals[-1] * rates))[:, :, None].astype(np.float32)
    return terms, np.log(rates[-1]).sum(axis=1, keepdims=True) / 2 - rates[-1] @ squares.T


def _cell_masses(x: Array, noise: Array, width: float, means: Array, spreads: Array) -> Array:
    """The posterior probability of each cell between these lines: spreads in rows, and means in columns."""
    mean, spread = _middles(means), _middles(spreads)
    half_t = -2 * np.log1p((spread / width) ** 2 / 3)  # With 3 degrees of freedom.
    logs = half_t[:, None] - (mean / MEAN_PRIOR_SCALE) ** 2 / 2
    for start in range(0, len(x), BLOCK):
        terms, divided = _densities(x[start : start + BLOCK], noise[start : start + BLOCK], mean, spread)
        logs += divided + np.log(terms.sum(axis=0)) @ np.ones(terms.shape[-1])
    logs += np.log(np.maximum((spreads[1:] - spreads[:-1])[:, None] * (means[1:] - means[:-1]), 1e-300))
    mass = np.exp(logs - logs.max())
    return np.asarray(mass / mass.sum())


def _refined(lines: Array, mass: Array, levels: Array) -> Array:
    """Lines at the quantiles. A cell shares with its neighbours, since a coarse grid may just miss the peak."""
    cumulative = np.concatenate([[0], np.convolve(mass, [0.1, 0.8, 0.1], "same").cumsum()])
    return np.concatenate([lines[:1], np.interp(levels * cumulative[-1], cumulative, lines), lines[-1:]])
