"""A posterior as a table of normal scores, which is quick to read both ways, and quantiles of a gap between two."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from suite.core.arrays import Array
from suite.core.compiled import kernel, sparing

IDENTITY, LOGISTIC, HALF_SINH = range(3)
KNOT, SCORE, SCORE_SLOPE, KNOT_SLOPE = range(4)  # The rows of a table.
WIDEST_SCORE = 8.2  # Beyond this many standard deviations a double can't tell a probability from 1.
SCORES = np.linspace(-7, 7, 29)  # A smooth function of a posterior is averaged over its quantiles at these.
SHARES = np.exp(-(SCORES**2) / 2) / np.exp(-(SCORES**2) / 2).sum()
MIDDLE = len(SCORES) // 2
ONE_SCORE = 2  # Places along SCORES.
WIDEST_QUANTILE = 5.5  # Beyond this score, the average leaves out too much.
TOLERANCE = 1e-5  # Of a quantile's normal score.
MOST_TRIES = 100
LINEAR_REACH = 8.0  # A search moves evenly within so many widths of its start, and geometrically beyond.
READING_STEPS = 2  # What one reading of a table costs, in the steps that ``sparing`` counts.


class Curve(NamedTuple):
    """Cubic pieces join the ``table``'s rising knots and scores. A knot u stands for centre + scale x link(u)."""

    table: Array
    link: int = IDENTITY
    centre: float = 0.0
    scale: float = 1.0

    def scores(self, x: Array) -> Array:
        """The normal score of each value, which is infinite beyond the table."""
        return self._read(x, False)

    def at(self, score: Array) -> Array:
        """The quantile at each normal score."""
        return self._read(score, True)

    def _read(self, given: Array, inverse: bool) -> Array:
        given = np.array(given, dtype=float, order="C")
        sparing(_read_all, READING_STEPS * given.size)(self, given.ravel(), inverse)
        return given


def through(values: Array, scores: Array) -> Curve:
    """The monotone curve through these quantiles. Far out, rounding leaves ties, which are dropped."""
    table = np.empty((4, len(values)))
    table[KNOT], table[SCORE] = values, scores
    return Curve(table[:, : sparing(_join, len(values))(table)].copy())


def gap_quantiles(control: Curve, treated: Curve, points: tuple[Array, Array], scores: Array, relative: bool) -> Array:
    """Quantiles of treated - control, over the control's size if ``relative``. ``points`` has both at ``SCORES``."""
    found = np.array(scores, dtype=float)
    sparing(_solve_all, 4 * READING_STEPS * len(SCORES) * len(found))(control, treated, *points, found, relative)
    return found


def probit(probability: float) -> float:
    """A normal score that stays finite."""
    return float(special.ndtri(min(max(probability, 1e-15), 1 - 1e-15)))


@kernel
def _join(table: Array) -> int:
    """Keep the rising knots, and give them Fritsch and Butland's slopes, with which no piece overshoots."""
    size = 1
    for at in range(1, table.shape[1]):
        if table[KNOT, at] > table[KNOT, size - 1] and table[SCORE, at] > table[SCORE, size - 1]:
            table[KNOT, size], table[SCORE, size] = table[KNOT, at], table[SCORE, at]
            size += 1
    for at in range(size if size > 1 else 0):
        left, right = max(at - 1, 0), min(at, size - 2)
        for row in range(2):
            before, after = table[row, left + 1] - table[row, left], table[row, right + 1] - table[row, right]
            rise = table[1 - row, left + 1] - table[1 - row, left]
            next_rise = table[1 - row, right + 1] - table[1 - row, right]
            share = (1 + after / (before + after)) / 3
            table[row + 2, at] = 1 / (share * (before / rise) + (1 - share) * (after / next_rise))
    return size


@kernel
def _interpolated(table: Array, inverse: bool, x: float) -> float:
    row = SCORE if inverse else KNOT
    low, high = 0, table.shape[1] - 1
    if not table[row, low] < x < table[row, high]:
        if inverse:
            return float(table[KNOT, high if x >= table[row, high] else low])
        return np.inf if x >= table[row, high] else -np.inf
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if table[row, middle] <= x else (low, middle)
    width, rise = table[row, high] - table[row, low], table[1 - row, high] - table[1 - row, low]
    t = (x - table[row, low]) / width
    bend = (1 - t) * (table[row + 2, low] * width - rise) - t * (table[row + 2, high] * width - rise)
    return float(table[1 - row, low] + t * (rise + (1 - t) * bend))


@kernel
def _knot(link: int, x: float) -> float:
    if link == LOGISTIC:
        return -np.inf if x <= 0 else np.inf if x >= 1 else math.log(x / (1 - x))
    return 2 * math.asinh(x) if link == HALF_SINH else x


@kernel
def _read_all(curve: Curve, given: Array, inverse: bool) -> None:
    table, link, centre, scale = curve
    for at in range(len(given)):
        x = _interpolated(table, inverse, given[at] if inverse else _knot(link, (given[at] - centre) / scale))
        if inverse:
            x = centre + scale * (1 / (1 + np.exp(-x)) if link == LOGISTIC else np.sinh(x / 2) if link else x)
        given[at] = x


@kernel
def _normal(score: float) -> float:
    return math.erfc(-score * 0.5**0.5) / 2


@kernel
def _straightened(probability: float) -> float:
    """Pólya's approximation to the normal score. Any rising function would do, and this one is nearly straight."""
    lean = 2 * min(max(probability, 1e-15), 1 - 1e-15) - 1
    return math.copysign(math.sqrt(-math.pi / 2 * math.log1p(-lean * lean)), lean)


@kernel
def _least(points: Array) -> float:
    """The smallest size that counts, so that a control of 0 gives a huge lift, and not an undefined one."""
    return float(1e-12 * max(abs(points[0]), abs(points[-1])))


@kernel
def _averaged(curve: Curve, points: Array, factor: float, shift: float, of_size: float) -> float:
    """The chance that the curve's value is below factor x point + shift + of_size x |point|."""
    table, link, centre, scale = curve
    total, least = 0.0, _least(points)
    for at in range(len(points)):
        x = factor * points[at] + shift + of_size * max(abs(points[at]), least)
        total += SHARES[at] * _normal(_interpolated(table, False, _knot(link, (x - centre) / scale)))
    return total


@kernel
def _widths(points: Array) -> tuple[float, float]:
    """How far one standard deviation reaches on the nearer side, and on both together."""
    below, above = points[MIDDLE] - points[MIDDLE - ONE_SCORE], points[MIDDLE + ONE_SCORE] - points[MIDDLE]
    return max(min(below, above), 1e-12 * (points[-1] - points[0])), below + above


@kernel
def _solve_all(control: Curve, treated: Curve, bases: Array, values: Array, found: Array, relative: bool) -> None:
    """Replace each score by its quantile: secants from the normal approximation, then the Illinois method."""
    (base_near, base_width), (near, width) = _widths(bases), _widths(values)
    size = max(abs(bases[MIDDLE]), base_near, _least(bases)) if relative else 1.0
    leverage = abs(values[MIDDLE]) / size if relative else 1.0
    start, unit = (values[MIDDLE] - bases[MIDDLE]) / size, math.hypot(near, leverage * base_near) / size
    # Averaging over the narrower arm keeps the integrand smooth, but a control of either sign can't be divided out.
    over_control = base_width * leverage <= width or (relative and bases[ONE_SCORE] <= 0 <= bases[-1 - ONE_SCORE])
    for at in range(len(found)):
        score = min(max(found[at], -WIDEST_QUANTILE), WIDEST_QUANTILE)
        target, bracketed = _straightened(_normal(score)), False
        new, old, old_miss, gap = LINEAR_REACH * math.asinh(score / LINEAR_REACH), 0.0, 0.0, start
        for tried in range(MOST_TRIES):
            gap = start + unit * LINEAR_REACH * math.sinh(min(max(new / LINEAR_REACH, -400.0), 400.0))
            shift, lift = (0.0, gap) if relative else (gap, 0.0)
            if over_control:
                below = _averaged(treated, bases, 1.0, shift, lift)
            else:
                ratio = 1 + (lift if bases[MIDDLE] > 0 else -lift)
                below = _averaged(control, values, 1 / ratio if ratio else 1e200, -shift, 0.0)
                below = 1 - below if ratio >= 0 else below
            miss = _straightened(below) - target
            if abs(miss) < TOLERANCE or (tried and new == old):
                break
            if not tried:
                last, last_miss, step = new, miss, -miss
            elif bracketed or miss * old_miss < 0:
                last, last_miss = (old, old_miss) if miss * old_miss < 0 else (last, last_miss / 2)
                bracketed, step = True, (last - new) * miss / (miss - last_miss)
            else:
                step = (new - old) * (min(miss / (old_miss - miss), 3.0) if abs(miss) < abs(old_miss) else 3.0)
            old, old_miss, new = new, miss, new + step
        found[at] = gap
