"""A ratio of totals as one value per unit, by the jackknife, which stays honest when a few units hold most rows.

The pseudo-values' spread gives the CR3 standard error. Its degrees of freedom are Satterthwaite's, as Bell and
McCaffrey (2002) apply them, and fall towards 1 as one unit comes to hold all the rows.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from suite.ab.reduction.blocks import Sample, View
from suite.ab.reduction.passes import Job, Request, cores_of
from suite.core.arrays import Array
from suite.core.compiled import kernel, sparing

Pairs: TypeAlias = Callable[[Sample], tuple[Array, Array, Array]]


@dataclass(frozen=True, eq=False)
class Jackknife:
    """``totals`` has a row for each cell: its units, numerator and denominator, its units with a denominator above 0,
    and the sums of the two's squares and product.
    """

    pairs: Pairs
    totals: Array

    @classmethod
    def of(cls, view: View, pairs: Pairs) -> Job[Jackknife]:
        (totals,) = yield [Request(view, partial(_totals, pairs))]
        return cls(pairs, totals)

    def __call__(self, sample: Sample) -> tuple[tuple[Array, Array], Array]:
        y, d, starts = self.pairs(sample)
        return sparing(_pseudo_values, len(y))(y, d, starts, self.totals), starts

    def values(self, sample: Sample) -> tuple[Array, Array]:
        """The pseudo-values, which average to the ratio plus a bias, and where each cell starts."""
        (values, _), starts = sample.once(self)
        return values, starts

    def sums(self, sample: Sample) -> Array:
        """What ``bias_and_freedom`` needs."""
        return np.asarray(sample.once(self)[0][1])

    @property
    def cores(self) -> Array:
        """By the delta method, which is near enough for that."""
        n, top, bottom, informative, top_squares, products, bottom_squares = self.totals.T
        ratio, scale = np.array([top, n]) / np.where(bottom > 0, bottom, np.inf)
        squares = (top_squares - 2 * ratio * products + ratio**2 * bottom_squares) * scale**2
        return cores_of(informative, ratio, squares * informative / np.maximum(n, 1))

    def bias_and_freedom(self, sums: Array) -> tuple[Array, Array]:
        correction, odds, squares, fourths = sums.T
        spread = squares + np.maximum(squares**2 - fourths, 0)
        return correction / np.maximum(self.totals[:, 0], 1), np.maximum(odds**2 / np.where(spread > 0, spread, 1), 1)


def _totals(pairs: Pairs, sample: Sample) -> Array:
    y, d, starts = pairs(sample)
    return sparing(_summed, len(y))(y, d, starts)


@kernel
def _summed(y: Array, d: Array, starts: Array) -> Array:
    totals = np.zeros((len(starts) - 1, 7))
    for cell in range(len(totals)):
        tops, bottoms = y[starts[cell] : starts[cell + 1]], d[starts[cell] : starts[cell + 1]]
        n = top = bottom = informative = top_squares = products = bottom_squares = 0.0
        for i in range(len(tops)):
            whole = (tops[i] == tops[i]) & (bottoms[i] == bottoms[i])
            a, b = tops[i] if whole else 0.0, bottoms[i] if whole else 0.0
            n, informative = n + (1.0 if whole else 0.0), informative + (1.0 if b > 0 else 0.0)
            top, bottom = top + a, bottom + b
            top_squares, products, bottom_squares = top_squares + a * a, products + a * b, bottom_squares + b * b
        for at, total in enumerate((n, top, bottom, informative, top_squares, products, bottom_squares)):
            totals[cell, at] = total
    return totals


@kernel
def _pseudo_values(y: Array, d: Array, starts: Array, totals: Array) -> tuple[Array, Array]:
    """They take the place of ``y``."""
    sums = np.zeros((len(totals), 4))
    for cell in range(len(totals)):
        first, end = starts[cell], starts[cell + 1]
        tops, bottoms, n = y[first:end], d[first:end], totals[cell, 0]
        mean = totals[cell, 2] / n if totals[cell, 2] > 0 else np.nan
        ratio, corrections, odds, squares, fourths = totals[cell, 1] / n / mean, 0.0, 0.0, 0.0, 0.0
        for i in range(len(tops)):
            size, scaled = bottoms[i] / mean, tops[i] / mean
            rest = 1 / (n - size if n - size > 1e-6 else 1e-6)
            # Written as the delta method plus a correction, so that units of one size keep their exact values.
            correction = (scaled - ratio * size) * (size - 1) * rest
            tops[i] = scaled + (ratio * (1 - size) + correction)
            weight = size * rest if correction == correction else 0.0
            corrections += correction if correction == correction else 0.0
            odds += weight
            squares += weight * weight
            fourths += (weight * weight) * (weight * weight)
        sums[cell, 0], sums[cell, 1], sums[cell, 2], sums[cell, 3] = corrections, odds, squares, fourths
    return y, sums
