"""What a fit learns about its data before it starts: size, spread, and a bounded sample to try starts on."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.errors import SuiteError, counted, shown
from suite.core.parts import Parts
from suite.em.rows.observations import Layout, Observations

SAMPLE = 10_000
STRIDE = 2**16
NARROWEST = 1e-4  # Of a column's local spread.
SLICES = np.linspace(0, 1, 41)


@dataclass(frozen=True, eq=False)
class DataSummary:
    """``count`` rows tell something, and ``weight`` is their total. The arrays follow the layout's numeric columns.

    ``floors`` are the least standard deviations that a component may have. ``steps`` are what most of a column's
    values are rounded to, and ``repeating`` says whether any occurs twice.
    """

    count: int
    weight: float
    sample: Observations
    centres: Array
    deviations: Array
    floors: Array
    steps: Array
    repeating: Array

    @property
    def whole(self) -> bool:
        """Whether the sample is all the data."""
        return self.count <= SAMPLE

    @property
    def unit(self) -> float:
        """The weight that stands for one row."""
        return min(1.0, self.weight / self.count)

    def at(self, columns: tuple[str, ...]) -> list[int]:
        """Where these columns are in the arrays."""
        numbers = self.sample.layout.numbers
        return [numbers.index(name) for name in columns]


def summarise(parts: Parts[Observations], layout: Layout, k: int, noun: str, seed: int) -> DataSummary:
    """Refuse data that can't carry ``k`` components."""
    sizes, ranges = zip(*parts.gather(_extent), strict=True)
    count, weight = np.sum(sizes, axis=0)
    if not count:
        raise SuiteError("No row has both a value and a weight above 0.")
    lows, highs = np.fmin.reduce(ranges)[0], np.fmax.reduce(ranges)[1]
    for name, low, high in zip(layout.columns, lows, highs, strict=True):
        if np.isnan(low):
            raise SuiteError(f"Column {shown(name)} is empty. Leave it out.")
        if low == high:
            value = shown(layout.states[name][int(low)]) if name in layout.states else f"{low:g}"
            raise SuiteError(f"Column {shown(name)} is constant: every value is {value}. Leave it out.")
        if high - low < 1e-100:
            raise SuiteError(f"Column {shown(name)} spans only {high - low:g}. Use a smaller unit.")
    sample = Observations.joined(parts.gather(_sample, SAMPLE / count, SAMPLE / weight, seed))
    head = sample[: 20 * k].matrix(layout.columns)
    if len({row.tobytes() for row in np.nan_to_num(head.T, nan=np.inf) + 0.0}) < k and len(_distinct(sample, k)) < k:
        rare = _distinct(Observations.joined(parts.gather(_distinct, k)), k)
        if len(rare) < k:
            raise SuiteError(
                f"k={k} asks for more {noun}s than the {counted(len(rare), 'distinct row')} in column"
                f"{'s' * (len(layout.columns) > 1)} {', '.join(map(shown, layout.columns[:10]))}. Lower k."
            )
        sample = Observations.joined([sample, rare])
    at = [layout.columns.index(name) for name in layout.numbers]
    lows, highs = lows[at], highs[at]
    seen = [np.sort(values[~np.isnan(values)]) for values in sample.matrix(layout.numbers)]
    seen = [x if len(x) else np.array([low, high]) for x, low, high in zip(seen, lows, highs, strict=True)]
    centres = np.array([(x[len(x) // 2] + x[(len(x) - 1) // 2]) / 2 for x in seen])
    present, first, second = parts.total(_moments, centres)[0]
    deviations = np.sqrt(np.maximum(second / present - (first / present) ** 2, 0))
    floors = np.array([_floor(x, deviation) for x, deviation in zip(seen, deviations, strict=True)])
    steps, repeating = np.array([_step(x) for x in seen]), np.array([not np.diff(x).all() for x in seen], dtype=bool)
    return DataSummary(int(count), float(weight), sample, centres, deviations, floors, steps, repeating)


def _floor(values: Array, deviation: float) -> float:
    """Rounding to steps of h adds a variance of h²/12, so no narrower component can be told from a single value."""
    gaps, slices = _gaps(values), np.diff(np.interp(SLICES * (len(values) - 1), np.arange(len(values)), values))
    # The width of a typical slice is not inflated by outliers, nor by the distance between clusters.
    slices = np.sort(slices[slices > 0])
    spread = min(20 * slices[len(slices) // 2], deviation) if len(slices) else deviation
    return float(max(NARROWEST * spread, min(gaps.min() / 12**0.5, deviation / 3) if len(gaps) else 0))


def _step(values: Array) -> float:
    """The usual gap between sorted values if there is one, since a few odd values don't change how most are rounded."""
    if not len(gaps := np.sort(_gaps(values))):
        return 0.0
    usual = gaps[len(gaps) // 2]
    return float(usual if np.mean(abs(gaps - usual) < 1e-3 * usual) > 0.25 else gaps[0])


def _gaps(values: Array) -> Array:
    gaps = values[1:] - values[:-1]
    return np.asarray(gaps[gaps > 0])


def _extent(rows: Observations) -> tuple[Array, Array]:
    sizes, ranges = np.zeros(2), np.full((2, len(rows.layout.columns)), np.nan)
    for _, batch in rows.batches(STRIDE):
        weights = batch.weighting()
        sizes += np.count_nonzero(weights), weights.sum()
        for at, name in enumerate(rows.layout.columns):
            if len(x := batch.cells[name][(weights > 0) & ~batch.absent(name)]):
                ranges[:, at] = np.fmin(ranges[0, at], x.min()), np.fmax(ranges[1, at], x.max())
    return sizes, ranges


def _moments(rows: Observations, centres: Array) -> list[Array]:
    sums = np.zeros((3, len(centres)))
    for _, batch in rows.batches(STRIDE):
        weights = batch.weighting()
        for at, name in enumerate(rows.layout.numbers):
            seen = ~batch.absent(name)
            x, w = batch.cells[name][seen].astype(float) - centres[at], weights[seen]
            sums[:, at] += w.sum(), (w * x).sum(), (w * x * x).sum()
    return [sums]


def _sample(rows: Observations, per_row: float, per_weight: float, seed: int) -> Observations:
    """Heavy rows are likelier to be kept, and a kept row stands for those like it that were not."""
    stream, kept = np.random.default_rng(seed), [rows[:0]]
    for _, batch in rows.batches(STRIDE):
        weights = batch.weighting()
        chances = np.clip(weights * per_weight, min(per_row, 1), 1)
        kept.append(replace(batch, weights=weights / chances)[(stream.random(len(batch)) < chances) & (weights > 0)])
    return Observations.joined(kept)


def _distinct(rows: Observations, most: int) -> Observations:
    found = rows[:0]
    for _, batch in rows.batches():
        found = Observations.joined([found, batch[batch.weighting() > 0]])
        found = found[~pd.DataFrame(found.matrix(rows.layout.columns).T).duplicated().to_numpy()][:most]
        if len(found) == most:
            break
    return found
