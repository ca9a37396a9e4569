"""A column reduced to statistics that add: the count, mean, spread and range of its values in narrow buckets."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from suite.core.arrays import Array
from suite.core.compiled import kernel, sparing
from suite.core.saving import Stored

# A double's first 16 bits name its bucket: 16 to each doubling, so 3% to 6% wide. Bucket 0 holds just the zeros.
SHIFT, SIGN, NOT_A_NUMBER = 48, 2**15, 0x7FF0
ONE = 0x3FF0 + 1
STRIDE = 2**17  # Between the bucket numbers of neighbouring groups.
CHUNK = 1024
# A bucket while it fills. Its gaps are from its first value. Unsigned places spare a test for a negative index.
FIRST, COUNT, GAPS, SQUARES, LOW, HIGH, CODE = np.arange(7, dtype=np.uint64)


@dataclass(frozen=True, eq=False)
class Tally(Stored):
    """``cells`` has a row per bucket: its number, count, mean, sum of squared deviations, lowest and highest value."""

    kind: ClassVar[str] = "Tally"
    cells: Array = field(default_factory=lambda: np.empty((0, 6)))
    missing: int = 0

    @classmethod
    def of(cls, values: ArrayLike) -> Tally:
        """The tally of an array, in which NaN is missing."""
        x = np.ascontiguousarray(values, dtype=float).ravel()
        return Tallies.total([Tallies.of(x, np.array([0, len(x)]))]).split().get(0, cls())

    @classmethod
    def binary(cls, successes: int, trials: int) -> Tally:
        """The tally of so many ones among so many values."""
        cells = np.array([[0, trials - successes, 0, 0, 0, 0], [ONE, successes, 1, 0, 1, 1]], dtype=float)
        return cls(cells[cells[:, 1] > 0])

    def __add__(self, other: Tally) -> Tally:
        return Tally(_merged(np.concatenate([self.cells, other.cells])), self.missing + other.missing)

    @cached_property
    def n(self) -> int:
        return int(self.cells[:, 1].sum())

    @cached_property
    def mean(self) -> float:
        return float(self.cells[:, 1] @ self.cells[:, 2] / self.n)

    @cached_property
    def squares(self) -> float:
        """The sum of squared deviations from the mean."""
        return float(self.cells[:, 3].sum() + self.cells[:, 1] @ (self.cells[:, 2] - self.mean) ** 2)

    @property
    def variance(self) -> float:
        return self.squares / max(self.n - 1, 1)

    @cached_property
    def low(self) -> float:
        return float(self.cells[:, 4].min())

    @cached_property
    def high(self) -> float:
        return float(self.cells[:, 5].max())

    @property
    def is_binary(self) -> bool:
        """Whether every value is 0 or 1."""
        ends = self.cells[:, 4:]
        return len(ends) <= 2 and bool(((ends == 0) | (ends == 1)).all())

    def ends(self, rank: int) -> tuple[float, float]:
        """The value so many places from the bottom, and from the top, each rounded outwards to its bucket's end."""
        first, last = np.searchsorted(self.cells[:, 1].cumsum(), [rank, self.n + 1 - max(rank, 1)])
        return float(self.cells[first, 4]), float(self.cells[last, 5])

    def rescaled(self, scale: float, shift: float) -> Tally:
        """The tally of ``scale`` (above 0) times each value, plus ``shift``. A bucket's values stay together."""
        cells = self.cells * [1, 1, scale, scale**2, scale, scale] + [0, 0, shift, 0, shift, shift]
        cells[:, 0] = _bucket(cells[:, 2])
        return Tally(_merged(cells), self.missing)

    def atoms(self) -> tuple[Array, Array]:
        """Values and weights that have each bucket's count, mean and variance: two values a bucket."""
        _, count, mean, squares = self.cells[:, :4].T
        spread = np.sqrt(squares / count)
        return np.concatenate([mean - spread, mean + spread]), np.concatenate([count, count]) / 2


class Tallies(NamedTuple):
    """The tallies of numbered groups in one table, whose buckets are ``STRIDE`` apart, and each group's missing."""

    cells: Array
    missing: Array

    @classmethod
    def of(cls, values: Array, starts: Array, cores: Array | None = None) -> Tallies:
        """From doubles that lie in the order of their groups. The rows are in no order until ``total`` is taken.

        A group's core is a range whose values share one bucket, which is several times quicker to fill. Its ends stand
        for that bucket's lowest and highest value. The default holds just the zeros.
        """
        ends = np.zeros((len(starts) - 1, 2)) if cores is None else cores
        return cls(*sparing(_tallied, len(values))(values, starts, ends))

    @classmethod
    def total(cls, parts: Sequence[Tallies]) -> Tallies:
        """The sum of several."""
        return cls(_merged(np.concatenate([x.cells for x in parts])), np.add.reduce([x.missing for x in parts]))

    def split(self, shifts: Array | None = None) -> dict[int, Tally]:
        """The tally of each group that has a row, with its values moved by its shift."""
        groups = np.rint(self.cells[:, 0] / STRIDE).astype(int)
        cells, starts = self.cells.copy(), np.searchsorted(groups, np.arange(len(self.missing) + 1))
        cells[:, 0] -= STRIDE * groups
        if shifts is not None:
            cells[:, [2, 4, 5]] += shifts[groups, None]
        used = np.flatnonzero(np.diff(starts) + self.missing).tolist()
        return {at: Tally(cells[starts[at] : starts[at + 1]], int(self.missing[at])) for at in used}


def _bucket(x: Array) -> Array:
    return np.asarray(np.sign(x) * ((np.abs(x).view(np.int64) >> SHIFT) + 1))


def _merged(cells: Array) -> Array:
    """One row per bucket, in order."""
    return sparing(_joined, len(cells))(np.ascontiguousarray(cells, dtype=float), np.argsort(cells[:, 0]))


@kernel
def _joined(cells: Array, order: Array) -> Array:
    """Chan's update, so that a large offset costs no precision."""
    out, at = np.empty((len(order), 6)), -1
    for row in order:
        if at < 0 or cells[row, 0] != out[at, 0]:
            at += 1
            for column in range(6):
                out[at, column] = cells[row, column]
            continue
        gap, share = cells[row, 2] - out[at, 2], cells[row, 1] / (out[at, 1] + cells[row, 1])
        out[at, 3] += cells[row, 3] + gap * gap * share * out[at, 1]
        out[at, 2] += gap * share
        out[at, 1] += cells[row, 1]
        out[at, 4], out[at, 5] = min(out[at, 4], cells[row, 4]), max(out[at, 5], cells[row, 5])
    return out[: at + 1].copy()


@kernel
def _tallied(values: Array, starts: Array, cores: Array) -> tuple[Array, Array]:
    groups = len(starts) - 1
    out, missing, used = np.empty((CHUNK, 6)), np.zeros(groups, np.int64), 0
    slots, sums = np.zeros(2 * SIGN, np.uint16), np.empty(8 * 2 * CHUNK)
    kept, centre, places = np.empty(CHUNK), np.empty(1), np.empty(CHUNK, np.uint32)
    outside = np.empty(CHUNK, np.uint8)
    for group in range(groups):
        least, most, filled, inside, gaps, squares, worthwhile = cores[group, 0], cores[group, 1], 8, 0, 0.0, 0.0, True
        centre[0] = middle = (least + most) / 2
        for start in range(starts[group], starts[group + 1], CHUNK):
            chunk = values[start : min(start + CHUNK, starts[group + 1])]
            if worthwhile or least < most:  # The core is set aside with no branch.
                for i in range(len(chunk)):
                    within = (chunk[i] >= least) & (chunk[i] <= most)
                    gap, outside[i] = chunk[i] - middle if within else 0.0, not within
                    gaps, squares = gaps + gap, squares + gap * gap
                size = np.uint64(0)
                for i in range(len(chunk)):
                    places[size] = i
                    size += np.uint64(outside[i])
                for i in range(size):
                    kept[i] = chunk[places[i]]
                inside, worthwhile, chunk = inside + len(chunk) - int(size), 4 * int(size) < 3 * len(chunk), kept[:size]
            if filled + 8 * CHUNK > len(sums):
                sums = np.concatenate((sums, sums))
            filled = _fill(chunk, slots, sums, filled, places)
        while used + filled // 8 > len(out):
            out = np.concatenate((out, out))
        for place in range(8, filled, 8):
            at = np.uint64(place)
            code, n, first = int(sums[at + CODE]), sums[at + COUNT], sums[at + FIRST]
            slots[code] = 0
            if code % SIGN >= NOT_A_NUMBER:
                missing[group] += int(n)
                continue
            moved, low, high = sums[at + GAPS] / n, sums[at + LOW], sums[at + HIGH]
            out[used, 0] = group * STRIDE + (code % SIGN + 1) * np.sign(first)
            out[used, 1], out[used, 2], out[used, 4], out[used, 5] = n, min(max(first + moved, low), high), low, high
            out[used, 3] = max(sums[at + SQUARES] - n * moved * moved, 0.0)
            used += 1
        if inside:
            code = int(centre.view(np.uint64)[0] >> np.uint64(SHIFT))
            out[used, 0], out[used, 1] = group * STRIDE + (code % SIGN + 1) * np.sign(middle), inside
            out[used, 2], out[used, 3] = middle + gaps / inside, max(squares - gaps * gaps / inside, 0.0)
            out[used, 4], out[used, 5] = least, most
            used += 1
    return out[:used].copy(), missing


@kernel
def _fill(values: Array, slots: Array, sums: Array, filled: int, places: Array) -> int:
    """Add values to their buckets, opening any that are new. Two plain loops run faster than one that does both."""
    bits = values.view(np.uint64)
    for i in range(len(values)):
        code = bits[i] >> np.uint64(SHIFT)
        if not slots[code]:
            at = np.uint64(filled)
            sums[at + FIRST] = sums[at + LOW] = sums[at + HIGH] = values[i]
            sums[at + COUNT] = sums[at + GAPS] = sums[at + SQUARES] = 0.0
            sums[at + CODE], slots[code], filled = code, filled // 8, filled + 8
        places[i] = slots[code]
    for i in range(len(values)):
        at, x = np.uint64(8) * np.uint64(places[i]), values[i]
        gap, low, high = x - sums[at + FIRST], sums[at + LOW], sums[at + HIGH]
        sums[at + COUNT] += 1.0
        sums[at + GAPS] += gap
        sums[at + SQUARES] += gap * gap
        sums[at + LOW], sums[at + HIGH] = x if x < low else low, x if x > high else high
    return filled
