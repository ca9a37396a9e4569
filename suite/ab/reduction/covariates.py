"""Covariate adjustment (CUPED): take out of a metric what was predictable before the experiment began."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from suite.ab.checks import ALARM
from suite.ab.reduction.blocks import Sample, View
from suite.ab.reduction.passes import Job, Request, Values, cores_of
from suite.ab.reduction.regression import Adjustment, fitted
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.compiled import kernel, sparing
from suite.core.errors import TooLarge, listing
from suite.data import Tally

MAX_COLUMNS = 200
FEWEST_EXPECTED = 5  # In each arm, for a label to enter the test of balance.


class Covariate(NamedTuple):
    """A number, whose empty cells get its ``mean``, or a label with so many ``levels``."""

    name: str
    levels: int = 0
    mean: float | None = None

    @property
    def width(self) -> int:
        return self.levels - 1 if self.levels else 1


class Moments(NamedTuple):
    """Each cell's count and means, and each arm's sums of products of deviations from those. The value is last."""

    sizes: Array
    means: Array
    scatter: Array

    @classmethod
    def total(cls, parts: list[Moments]) -> Moments:
        sizes, means = np.array([x.sizes for x in parts]), np.array([x.means for x in parts])
        base = means[sizes.argmax(axis=0), np.arange(sizes.shape[1])]  # From which a constant deviates by exactly 0.
        centres = base + (sizes[..., None] * (means - base)).sum(axis=0) / np.maximum(sizes.sum(axis=0), 1)[:, None]
        apart = (np.sqrt(sizes)[..., None] * (means - centres)).reshape(-1, *parts[0].scatter.shape[:2]).swapaxes(0, 1)
        return cls(sizes.sum(axis=0), centres, np.add.reduce([x.scatter for x in parts]) + apart.mT @ apart)


def screened(view: View, covariate: Covariate) -> Job[tuple[Covariate | None, bool, int]]:
    """A covariate unless it is constant, whether it differs between the arms of a period, and its empty cells."""
    if covariate.levels:
        (counts,) = yield [Request(view, partial(_label_counts, covariate))]
        counts = counts.reshape(-1, view.arms, covariate.levels)
        return covariate if np.count_nonzero(counts.sum(axis=(0, 1))) > 1 else None, _uneven(counts), 0
    everyone, found = yield [Request(view, _sizes), Request(view, partial(_own_moments, covariate), Moments.total)]
    n, mean, within = found.sizes.reshape(-1, view.arms), found.means.reshape(-1, view.arms), found.scatter.sum()
    empty = int(everyone.sum() - n.sum())
    if not within and len({*mean[n > 0]}) < 2:
        return None, False, empty
    centres = (n * mean).sum(axis=1, keepdims=True) / np.maximum(n.sum(axis=1, keepdims=True), 1)
    between = (n * (mean - centres) ** 2).sum()
    statistic, freedom = n.sum() * between / (between + within or 1), np.count_nonzero(n) - n.any(axis=1).sum()
    lost_arm = (n.any(axis=0) != everyone.reshape(n.shape).any(axis=0)).any()
    moved = bool(lost_arm or special.chdtrc(max(freedom, 1), statistic) < ALARM)
    return covariate._replace(mean=float((n * mean).sum() / n.sum())), moved, empty


def _uneven(counts: Array) -> bool:
    """Pearson's test of arms against labels, within each period (first axis)."""
    statistic = freedom = 0.0
    for table in counts:
        table = table[table.any(axis=1)]
        common = table.sum(axis=0) * table.sum(axis=1).min(initial=table.sum()) >= max(FEWEST_EXPECTED * table.sum(), 1)
        if (table := table[:, common]).size and table.any(axis=1).all():
            expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
            statistic += ((table - expected) ** 2 / expected).sum()
            freedom += (len(table) - 1) * (table.shape[1] - 1)
    return bool(freedom and special.chdtrc(freedom, statistic) < ALARM)


def verdict_on(found: Mapping[str, tuple[Covariate | None, bool, int]]) -> tuple[Check, tuple[Covariate, ...]]:
    """The check, and the usable covariates. The treatment may have moved one that differs between arms."""
    usable = tuple(covariate for covariate, _, _ in found.values() if covariate)
    if (width := sum(x.width for x in usable)) > MAX_COLUMNS:
        raise TooLarge(f"The covariates have {width:,} numbers and labels in all. The limit is {MAX_COLUMNS}.")
    constant, moved = (
        [x for x, own in found.items() if not own[0]],
        [x for x, own in found.items() if own[0] and own[1]],
    )
    empty = sum(own[2] for own in found.values())
    parts = [
        moved and f"The arms differ on {listing(moved)}. A covariate must be measured before the experiment.",
        constant and f"Left out for being constant: {listing(constant)}.",
        empty and f"{empty:,} empty covariate cells were given the mean.",
    ]
    message = " ".join(str(part) for part in parts if part)
    return Check("covariates", not message, message or "The covariates are balanced across arms.", bool(moved)), usable


def _sizes(sample: Sample) -> Array:
    return np.diff(sample.layout().starts)


def _label_counts(covariate: Covariate, sample: Sample) -> Array:
    cells = sample.cells(None).astype(int)
    codes = (cells * covariate.levels + sample.columns["covariate", covariate.name])[cells >= 0]
    return np.bincount(codes, minlength=sample.view.cells * covariate.levels)


def _own_moments(covariate: Covariate, sample: Sample) -> Moments:
    order, starts = sample.layout()
    x = sample.covariate(covariate.name, order)
    return Moments(*sparing(_moments, len(x))(np.empty((0, len(x))), x, starts, sample.view.arms, True))


@dataclass(frozen=True, eq=False)
class Adjuster:
    """Some values, and the covariates of the observations whose window ``closes`` as theirs does."""

    values: Values
    covariates: Sequence[Covariate]
    closes: int | None

    def fit(self, view: View, name: str) -> Job[tuple[Values, Array, Adjustment]]:
        """The adjusted values, their cores, and what was taken out of them.

        The slopes are fitted within cells, so the treatment's effect doesn't leak into them. Covariates are centred
        within each segment and period, which so keeps its own level.
        """
        (found,) = yield [Request(view, self._moments, Moments.total)]
        sizes = found.sizes.reshape(-1, view.arms)
        adjustment = fitted(found.scatter, sizes.sum(axis=0), int(sizes.sum() - np.count_nonzero(sizes)), name)
        predicted = (found.means[:, :-1] @ adjustment.slopes).reshape(sizes.shape)
        centres = (sizes * predicted).sum(axis=1) / np.maximum(sizes.sum(axis=1), 1)
        means = found.means[:, -1] - (predicted - centres[:, None]).ravel()
        variance = found.scatter[:, -1, -1].sum() * (1 - adjustment.saved) / max(sizes.sum(), 1)
        values = partial(self._adjusted, np.array(adjustment.slopes, float), centres.repeat(view.arms))
        return values, cores_of(found.sizes, means, variance * found.sizes), adjustment

    def _matrix(self, sample: Sample) -> Array:
        def made() -> Array:
            order, rows = sample.layout(self.closes).order, []
            for name, levels, mean in self.covariates:
                x = sample.covariate(name, order, mean)
                rows.append(x == np.arange(1, levels)[:, None] if levels else x[None])
            return rows[0] if len(rows) == 1 and rows[0].dtype == float else np.concatenate(rows, dtype=float)

        return sample.kept(("covariates", self.closes), made)

    def _moments(self, sample: Sample) -> Moments:
        (y, starts), x, arms = self.values(sample), self._matrix(sample), sample.view.arms
        work = partial(sparing(_moments, (len(x) + 1) ** 2 * len(y)), x, y, starts, arms)
        if len(x) < 3 or np.isnan(y).any():
            return Moments(*work(True))
        # The covariates' own products take longest, and are the same for every metric that has no gaps.
        found, shared = Moments(*work(False)), sample.kept(("products", self.closes), partial(work, True))
        found.scatter[:, :-1, :-1] = shared[2][:, :-1, :-1]
        return found

    def _adjusted(self, slopes: Array, centres: Array, sample: Sample) -> tuple[Array, Array]:
        (y, starts), x = self.values(sample), self._matrix(sample)
        sparing(_subtract_predicted, x.size)(x, y, starts, slopes, centres)
        return y, starts


def with_slopes_unknown(cells: dict[int, Tally], adjustment: Adjustment) -> dict[int, Tally]:
    """Each further slope fits some noise, and adds its own error to a difference. So the spread is widened for both."""
    if (further := np.count_nonzero(adjustment.slopes) - 1) < 1:
        return cells
    freedom = sum(max(values.n - 1, 0) for values in cells.values())
    scale = freedom / (freedom - further)
    return {cell: x.rescaled(scale, x.mean * (1 - scale)) if x.n else x for cell, x in cells.items()}


@kernel
def _moments(x: Array, y: Array, starts: Array, arms: int, among_covariates: bool) -> tuple[Array, Array, Array]:
    """Over the rows that have a value."""
    last, cells = len(x), len(starts) - 1
    sizes, means, scatter = np.zeros(cells), np.zeros((cells, last + 1)), np.zeros((arms, last + 1, last + 1))
    for cell in range(cells):
        start, end = starts[cell], starts[cell + 1]
        while start < end and y[start] != y[start]:
            start += 1
        values = y[start:end]
        if not len(values):
            continue
        # Gaps from the first row keep their precision under a large offset, and are exactly 0 for a constant.
        n, total, squares, origin = 0.0, 0.0, 0.0, values[0]
        for i in range(len(values)):
            gap = values[i] - origin if values[i] == values[i] else 0.0
            n, total, squares = n + (1.0 if values[i] == values[i] else 0.0), total + gap, squares + gap * gap
        own, moved = scatter[cell % arms], total / n
        sizes[cell], means[cell, last] = n, origin + moved
        own[last, last] += max(squares - total * moved, 0.0)
        for j in range(last):
            one, first, total, squares, products = x[j][start:end], x[j, start], 0.0, 0.0, 0.0
            for i in range(len(values)):
                gap, rise = one[i] - first, values[i] - origin
                gap, rise = gap if rise == rise else 0.0, rise if rise == rise else 0.0
                total, squares, products = total + gap, squares + gap * gap, products + gap * rise
            means[cell, j] = first + total / n
            own[j, j] += max(squares - total * total / n, 0.0)
            own[j, last] = own[last, j] = own[j, last] + products - total * moved
            for k in range(j if among_covariates else 0):
                other, products, centre, other_centre = x[k][start:end], 0.0, means[cell, j], means[cell, k]
                for i in range(len(values)):
                    products += (one[i] - centre) * (other[i] - other_centre) if values[i] == values[i] else 0.0
                own[j, k] = own[k, j] = own[j, k] + products
    return sizes, means, scatter


@kernel
def _subtract_predicted(x: Array, y: Array, starts: Array, slopes: Array, centres: Array) -> None:
    for cell in range(len(centres)):
        start, end = starts[cell], starts[cell + 1]
        values = y[start:end]
        for j in range(len(x)):
            covariate, slope, centre = x[j][start:end], slopes[j], 0.0 if j else centres[cell]
            for i in range(len(values)):
                values[i] -= slope * covariate[i] - centre
