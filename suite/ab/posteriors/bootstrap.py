"""The Bayesian bootstrap of one arm's mean, as a CDF and quantiles that depend on no seed."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from suite.ab.posteriors.curves import WIDEST_SCORE, through
from suite.conjugate.posteriors import StudentPosterior
from suite.core.arrays import Array
from suite.core.compiled import kernel, sparing
from suite.data import Tally

PSEUDO_COUNT = 0.5
UNSEEN_REACH = 2.6  # The unseen tail is put at the extreme of a sample this many times the arm's size.
LEAST_KEPT = 0.1  # Of the distance from a widened mean to the values' bound. An arm of zeros keeps some width.
AMPLE_FREEDOM = 200  # From here on, Student's t is within 1% of the normal.
SCORE_STEP = 0.3
MOST_KNOTS = 100  # In each tail, which takes about 30.
STRONGEST_TILT = 60.0
GROUP_WIDTH = 0.5  # In logits of a value's place between the lowest and the highest.
GROUPS = 101  # So the outermost begin 1e-11 of the range from its ends.


class Bootstrap:
    """The Bayesian bootstrap of a mean, interpolated between its quantiles ``means`` at normal ``scores``."""

    def __init__(self, means: Array, scores: Array) -> None:
        self.curve = through(means, scores)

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
        return np.asarray(special.ndtr(self.curve.scores(x)))

    def at(self, score: Array) -> Array:
        return self.curve.at(score)


def padded(values: Tally, pooled: Tally) -> tuple[Array, Array]:
    """An arm's values and their counts, with the half observation that each tail gets."""
    atoms, weights = values.atoms()
    ends = pooled.ends(round(pooled.n / (UNSEEN_REACH * values.n)))
    if ends[0] == ends[1]:  # Nearly every value is the same, and the rare others are all that there is to miss.
        ends = pooled.ends(1)
    return np.concatenate((atoms, ends)), np.concatenate((weights, (PSEUDO_COUNT, PSEUDO_COUNT)))


def saddlepoint(values: Array, weights: Array) -> tuple[Array, Array]:
    """Quantiles of the mean of ``values`` under Dirichlet(``weights``) shares, and their normal scores.

    The mean is below t exactly when a sum of Gamma(weight) x (value - t) is negative. That sum's cumulants are known,
    so Barndorff-Nielsen's r* gives the normal score of t.
    """
    values, weights = np.array(values, dtype=float), np.array(weights, dtype=float)
    size = sparing(_condense, len(values))(values, weights)
    found = np.empty((2, 2 * MOST_KNOTS))
    first, last = sparing(_tilt, 30 * size)(values[:size], weights[:size], found)
    return found[0, first:last], found[1, first:last]


@kernel
def _condense(values: Array, weights: Array) -> int:
    """Replace each group of close values by two with the same three moments, in place. Gives how many are left.

    A tilt has its pole beyond one end of the range, so a group is narrow compared with its distance from either end.
    """
    low, high = values[0], values[0]
    for value in values:
        low, high = min(low, value), max(high, value)
    if low == high:
        return len(values)
    groups = np.zeros((GROUPS, 6))  # The number of members, the first of them, and the moments about that one.
    for at in range(len(values)):
        odds = min(max((values[at] - low) / (high - values[at]), 1e-99), 1e99)
        group = int(min(max(np.log(odds) / GROUP_WIDTH + GROUPS / 2, 0.0), GROUPS - 1.0))
        if not groups[group, 0]:
            groups[group, 1] = values[at]
        groups[group, 0] += 1
        term, gap = weights[at], (values[at] - groups[group, 1]) / (high - low)
        for power in range(4):
            groups[group, 2 + power] += term
            term *= gap
    size = 0
    for group in range(GROUPS):
        if groups[group, 2] > 0:
            weight = groups[group, 2]
            mean, square, cube = groups[group, 3] / weight, groups[group, 4] / weight, groups[group, 5] / weight
            variance = square - mean * mean
            values[size], weights[size] = groups[group, 1] + (high - low) * mean, weight
            if variance > 1e-12 * square:
                lean = (cube - mean * (3 * variance + mean * mean)) / variance / 2
                far = lean + math.copysign(math.sqrt(lean * lean + variance), lean)
                near = -variance / far
                values[size + 1], weights[size + 1] = values[size] + (high - low) * far, weight * near / (near - far)
                values[size], weights[size] = values[size] + (high - low) * near, weight * far / (far - near)
                size += 1
            size += 1
    return size


@kernel
def _tilt(values: Array, weights: Array, found: Array) -> tuple[int, int]:
    """Fill a stretch of ``found`` with points and their scores. Tilting the weights yields both, with no solving."""
    total, offset = 0.0, 0.0
    for at in range(len(values)):
        total, offset = total + weights[at], offset + weights[at] * (values[at] - values[0])
    offset /= total
    y, first, last = np.empty(len(values)), MOST_KNOTS, MOST_KNOTS
    for side in range(-1, 2, 2):
        top, squares = 0.0, 0.0
        for at in range(len(y)):
            y[at] = side * (values[at] - values[0] - offset)
            top = max(top, y[at])
        for at in range(len(y)):
            y[at] /= top
            squares += weights[at] * y[at] * y[at]
        strength = min(SCORE_STEP / 2 / np.sqrt(squares), 1.0)
        for knot in range(MOST_KNOTS):
            tilt, rest = -np.expm1(-strength), np.exp(-strength)
            mean, squares, logs = _tilted(y, weights, tilt, rest)
            harmonic = 1 + tilt * mean / total
            root = np.sqrt(max(2 * (logs + total * np.log1p(tilt * mean / total)), 1e-300))
            spread = max(squares - mean * mean / total, 1e-300)
            place = MOST_KNOTS + knot if side > 0 else MOST_KNOTS - 1 - knot
            first, last = min(first, place), max(last, place + 1)
            found[0, place] = values[0] + (offset + side * top * mean / total / harmonic)
            found[1, place] = side * (root + np.log(tilt * np.sqrt(spread) / harmonic / root) / root)
            if root > WIDEST_SCORE + SCORE_STEP or strength == STRONGEST_TILT:
                break
            # Nearby, the root grows as this power of the strength.
            power = strength * rest * tilt * spread / harmonic / (root * root)
            strength = min(strength * np.exp(min(np.log1p(SCORE_STEP / root) / power, 2.0)), STRONGEST_TILT)
    return first, last


@kernel
def _tilted(y: Array, weights: Array, tilt: float, rest: float) -> tuple[float, float, float]:
    """The weighted sums of y / d, its square and log(d), where d = 1 - tilt x y, and ``rest`` is 1 - tilt."""
    first, second, logs = 0.0, 0.0, 0.0
    for at in range(len(y)):
        x = tilt * y[at]
        if abs(x) < 0.01:  # The series is quicker than the log, and keeps the digits that a large count needs.
            divisor, log = 1 - x, -x * (1 + x * (1 / 2 + x * (1 / 3 + x * (1 / 4 + x * (1 / 5 + x * (1 / 6))))))
        else:
            divisor = 1 - x if y[at] < 1 else rest
            log = np.log(divisor)
        ratio = y[at] / divisor
        first, second, logs = (
            first + weights[at] * ratio,
            second + weights[at] * ratio * ratio,
            logs + weights[at] * log,
        )
    return first, second, logs
