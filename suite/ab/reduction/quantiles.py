"""A quantile of each cell's single values, with an error that allows for their clustering by unit.

It is Woodruff's method. The share of values at or below the quantile is a ratio of totals, whose error the jackknife
gives. The values that lie so many errors either side of the quantile turn that into the quantile's own error.
"""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from suite.ab.metrics import moments
from suite.ab.reduction.blocks import Sample, View
from suite.ab.reduction.formulas import Formula, Term
from suite.ab.reduction.passes import Job, Request, Values, ranked, tallies
from suite.ab.reduction.ratios import Jackknife
from suite.core.arrays import Array
from suite.data import Tally

PROBES = np.array([-2.0, 2.0, -4.0, 4.0])  # In errors of the share.


class OutsideBandError(Exception):
    """A warehouse sent only the values near the quantile, and one beyond those is needed."""


class Quantile(NamedTuple):
    """``tally`` has the cell's units, the quantile for its mean, and the variance that gives the quantile's error."""

    tally: Tally
    informative: int
    freedom: float


def quantiles(view: View, formula: Formula, bands: Mapping[Term, tuple[float, float]]) -> Job[dict[int, Quantile]]:
    assert formula.share and formula.rows
    share, rows, band = formula.share, partial(Sample.rows, formula=formula), bands.get(formula.rows)
    (found,) = yield [tallies(view, rows)]
    known = found.split()
    middles = yield from _at(view, rows, known, {cell: np.array([share]) for cell in known}, band)
    limits = np.zeros(view.cells)
    limits[list(middles)] = [x[0] for x in middles.values()]
    jackknife = yield from Jackknife.of(view, partial(Sample.below, formula=formula, limits=limits))
    found, sums = yield [tallies(view, jackknife.values), Request(view, jackknife.sums)]
    units, (_, freedom) = found.split(), jackknife.bias_and_freedom(sums)
    effective = {cell: _effective_size(units[cell], jackknife.totals[cell]) for cell in known}
    levels = {cell: share + PROBES * np.sqrt(share * (1 - share) / n) for cell, n in effective.items()}
    probes = yield from _at(view, rows, known, levels, band)
    results = {cell: Quantile(Tally(missing=own.missing), 0, 1.0) for cell, own in units.items()}
    for cell, size in effective.items():
        down, up, far_down, far_up = np.abs(probes[cell] - limits[cell])
        # Where values tie, the quantile may move in one direction only, and then by a whole step.
        error = (down + up) / 4 if down and up else max((down + up) / 2, abs(far_up - far_down) / 4)
        n, spanned = units[cell].n, 4 * known[cell].n * np.sqrt(share * (1 - share) / size)
        tally = Tally(moments(n, limits[cell], error**2 * n).cells, units[cell].missing)
        informative = min(jackknife.totals[cell, 3], np.ceil(2 * known[cell].n * min(share, 1 - share)))
        results[cell] = Quantile(tally, int(informative), 1 / (1 / freedom[cell] + 1 / (2 * spanned)))
    return results


def _effective_size(units: Tally, totals: Array) -> float:
    """How many independent values would pin the share down as well."""
    _, below, values, informative = totals[:4]
    spread = below / values * (1 - below / values)
    return float(min(spread * units.n / units.variance, values) if spread and units.variance else informative)


def _at(
    view: View, rows: Values, known: dict[int, Tally], levels: dict[int, Array], band: tuple[float, float] | None
) -> Job[dict[int, Array]]:
    """Between the two nearest values, as NumPy and pandas have it."""
    places = {cell: own.clip(0, 1) * (known[cell].n - 1) for cell, own in levels.items()}
    ranks = {cell: np.append(np.floor(x), np.ceil(x)).astype(int) for cell, x in places.items()}
    found = yield from ranked(view, rows, known, ranks)
    if band and any(((x <= band[0]) | (x >= band[1])).any() for x in found.values()):
        raise OutsideBandError
    pairs = {cell: x.reshape(2, -1) for cell, x in found.items()}
    return {cell: low + (high - low) * (places[cell] % 1) for cell, (low, high) in pairs.items()}
