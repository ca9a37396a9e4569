"""Segments' true effects as mixtures of normals, and their quantiles."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from suite.core.arrays import Array

LEVELS = np.array([0.5, 0.025, 0.975])
TOLERANCE = 1e-3  # Of a quantile's normal score, before a last step of Newton's method.
MOST_TRIES = 50
REACH = 30  # No quantile lies more of the mixture's standard deviations than this from its mean.
NEGLIGIBLE = 5e-4  # Fieller's method is out by no more than the chance that the base has the other sign.
LATTICE = 4093, 1884  # The size and the stride of a Korobov lattice, which spreads its points evenly over a cube.


@dataclass(frozen=True, eq=False)
class Effects:
    """Each has a row per segment, and a column per normal."""

    weights: Array
    centres: Array
    variances: Array

    def chance_of_sign(self, sign: int) -> Array:
        """Each segment's chance that its effect has this sign."""
        chances = special.ndtr(sign * self.centres / np.sqrt(self.variances))
        return np.asarray(np.minimum((self.weights * chances).sum(axis=1), 1))

    def differences(self) -> Array:
        """The quantiles at ``LEVELS``, a row per segment."""
        none = np.zeros((len(self.weights), 1))
        return self._ratios(none + 1, none, none)

    def lifts(self, level: Array, share: Array, noise: Array) -> Array:
        """The same for effect / |base|, where base = level - share x effect + normal noise of this variance."""
        level, share, noise = level[:, None], share[:, None], noise[:, None]
        bases = level - share * self.centres
        sign = np.where((self.weights * bases).sum(axis=1, keepdims=True) < 0, -1, 1)
        crosses = self.weights * special.ndtr(-sign * bases / np.sqrt(share**2 * self.variances + noise))
        clear = crosses.sum(axis=1) < NEGLIGIBLE
        found = np.empty((len(level), len(LEVELS)))
        rows = Effects(self.weights[clear], self.centres[clear], self.variances[clear])
        found[clear] = rows._ratios((sign * bases)[clear], (sign * share)[clear], noise[clear])
        for row in np.flatnonzero(~clear).tolist():
            found[row] = self._on_lattice(row, level[row, 0], share[row, 0], noise[row, 0])
        return found

    def _ratios(self, bases: Array, share: Array, noise: Array) -> Array:
        """Quantiles of effect / base for a base above 0. That is below L just when the normal effect - L x base is."""
        weights, centres, variances = self.weights, self.centres, self.variances
        size = (weights * bases).sum(axis=1, keepdims=True)
        middle = (weights * centres).sum(axis=1, keepdims=True) / size
        squares = (centres - middle * bases) ** 2 + variances * (1 + middle * share) ** 2 + middle**2 * noise
        unit = np.sqrt((weights * squares).sum(axis=1, keepdims=True)) / size
        targets = special.ndtri(LEVELS)[:, None, None]
        at, low, high = targets + 0 * unit, np.array(-REACH), np.array(REACH)
        gaps = middle * bases - centres
        for _ in range(MOST_TRIES):
            ratio = middle + unit * at
            width = np.sqrt(variances * (1 + ratio * share) ** 2 + ratio**2 * noise)
            scores = (gaps + unit * at * bases) / width
            widening = (variances * (share * (1 + ratio * share)) + ratio * noise) / width
            slope = (weights * np.exp(-(scores**2) / 2) * (bases - scores * widening) / width).sum(2, keepdims=True)
            score = special.ndtri((weights * special.ndtr(scores)).sum(axis=2, keepdims=True).clip(1e-15, 1 - 1e-15))
            miss = score - targets
            low, high = np.where(miss < 0, at, low), np.where(miss < 0, high, at)
            guess = at - miss * np.exp(-(score**2) / 2) / np.maximum(slope * unit, 1e-100)
            close, inside = abs(miss) < TOLERANCE, (low <= guess) & (guess <= high)
            at = np.where(inside, guess, np.where(close, at, (low + high) / 2))
            if close.all():
                break
        return np.asarray((middle + unit * at)[..., 0].T)

    def _on_lattice(self, row: int, level: float, share: float, noise: float) -> Array:
        """Where the base may be 0, Fieller's interval has no ends, so the ratio is taken at evenly spread points."""
        places, own, other = _lattice()
        normal = self.weights[row].cumsum()[:-1].searchsorted(places)
        effect = self.centres[row, normal] + np.sqrt(self.variances[row])[normal] * own
        lifts = effect / np.maximum(abs(level - share * effect + np.sqrt(noise) * other), 1e-100)
        return np.asarray(np.sort(lifts)[(LEVELS * len(lifts)).astype(int)])


@cache
def _lattice() -> tuple[Array, Array, Array]:
    """For each point, a share that picks the normal, and two normal scores."""
    size, stride = LATTICE
    places, own, other = (np.outer(stride ** np.arange(3), np.arange(size)) % size + 0.5) / size
    return places, special.ndtri(own), special.ndtri(other)
