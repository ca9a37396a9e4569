"""The Bayesian bootstrap of one arm's mean, as a CDF and quantiles that depend on no seed."""

from __future__ import annotations

import numpy as np
import scipy
from scipy import special

from suite.conjugate.posteriors import StudentPosterior
from suite.core.arrays import Array
from suite.data import Tally

WIDEST_SCORE = 8.2  # Beyond this many standard deviations a double can't tell a probability from 1.
PSEUDO_COUNT = 0.5
UNSEEN_REACH = 2.6  # The unseen tail is put at the extreme of a sample this many times the arm's size.
LEAST_KEPT = 0.1  # Of the distance from a widened mean to the values' bound. An arm of zeros keeps some width.
AMPLE_FREEDOM = 200  # From here on, Student's t is within 1% of the normal.


class Bootstrap:
    """The Bayesian bootstrap of a mean, interpolated between its quantiles ``means`` at normal ``scores``."""

    def __init__(self, means: Array, scores: Array) -> None:
        rising = np.ones(len(means), dtype=bool)
        for series in (means, scores):  # Far out, rounding leaves ties.
            rising[1:] &= series[1:] > np.maximum.accumulate(series)[:-1]
        self._means, self._scores = means[rising], scores[rising]
        self._score = scipy.interpolate.PchipInterpolator(self._means, self._scores)
        self._mean = scipy.interpolate.PchipInterpolator(self._scores, self._means)

    @classmethod
    def widened(cls, values: Tally, pooled: Tally, freedom: float) -> Bootstrap:
        """The plain one is too sure that it saw the tails, and that it knows their spread.

        So each tail gets half an observation more, from all the arms' values. The mean that this moves is moved back.
        Nor is it ever narrower than Student's t with this ``freedom``.
        """
        atoms, weights = padded(values, pooled)
        means, scores = saddlepoint(atoms, weights)
        moved = atoms @ weights / weights.sum()
        # Near the bound the means shrink towards it, so that revenue never goes below 0.
        bound = pooled.low if moved > values.mean else pooled.high
        if room := moved - bound:
            means -= min((moved - values.mean) / room, 1 - LEAST_KEPT) * room * np.minimum((means - bound) / room, 1)
        if freedom < AMPLE_FREEDOM:
            student = StudentPosterior(*np.array([freedom, values.mean, np.sqrt(values.variance / values.n)])).at(
                scores
            )
            means = np.where(scores > 0, np.maximum(means, student), np.minimum(means, student))
        return cls(means, scores)

    def cdf(self, x: Array) -> Array:
        low, high = self._means[[0, -1]]
        return np.where(x < low, 0, np.where(x > high, 1, special.ndtr(self._score(np.clip(x, low, high)))))

    def at(self, score: Array) -> Array:
        return np.asarray(self._mean(np.clip(score, *self._scores[[0, -1]])))


def padded(values: Tally, pooled: Tally) -> tuple[Array, Array]:
    """An arm's values and their counts, with the half observation that each tail gets."""
    atoms, weights = values.atoms()
    ends = pooled.ends(round(pooled.n / (UNSEEN_REACH * values.n)))
    if ends[0] == ends[1]:  # Nearly every value is the same, and the rare others are all that there is to miss.
        ends = pooled.ends(1)
    return np.append(atoms, ends), np.append(weights, [PSEUDO_COUNT, PSEUDO_COUNT])


def saddlepoint(values: Array, weights: Array) -> tuple[Array, Array]:
    """Quantiles of the mean of ``values`` under Dirichlet(``weights``) shares, and their normal scores.

    The mean is below t exactly when a sum of Gamma(weight) x (value - t) is negative. That sum's cumulants are known,
    so Barndorff-Nielsen's r* gives the normal score of t.
    """
    centre = float(values @ weights / weights.sum())
    (below, low), (above, high) = _tail(centre - values, weights), _tail(values - centre, weights)
    return np.concatenate([centre - below[::-1], centre + above]), np.concatenate([-low[::-1], high])


def _tail(deviations: Array, weights: Array) -> tuple[Array, Array]:
    """Points above the mean and their normal scores. Tilting the weights yields both, with no equation to solve."""
    top = deviations.max()
    y = deviations / top

    def tilted(strength: Array) -> tuple[Array, Array, Array]:
        divisor = (1 - y) + np.exp(-strength)[:, None] * y
        harmonic = (weights / divisor).sum(axis=1) / weights.sum()
        point = (weights / divisor) @ y / (harmonic * weights.sum())
        divisor *= harmonic[:, None]
        root = np.sqrt(np.maximum(2 * np.log(divisor) @ weights, 1e-300))
        curvature = ((y - point[:, None]) / divisor) ** 2 @ weights
        return point, root, -np.expm1(-strength) * harmonic * np.sqrt(curvature)

    coarse = np.geomspace(0.01 / np.sqrt(max(weights @ y**2, 1)), 60, 40)
    wanted = np.arange(0.15, WIDEST_SCORE + 0.6, 0.3)
    strengths = np.unique(np.exp(np.interp(np.log(wanted), np.log(tilted(coarse)[1]), np.log(coarse))))
    point, root, standardised = tilted(strengths)
    return point * top, root + np.log(standardised / root) / root
