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
CHUNK = 2048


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
    def of(cls, values: Array, starts: Array) -> Tallies:
        """From doubles that lie in the order of their groups. The rows are in no order until ``total`` is taken."""
        return cls(*sparing(_tallied, len(values))(values, starts))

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
def _tallied(values: Array, starts: Array) -> tuple[Array, Array]:
    """While a bucket fills, its row holds the sums of deviations from its first value, which is in column 0."""
    groups = len(starts) - 1
    out, missing = np.empty((min(len(values), groups * 2 * SIGN) + 1, 6)), np.zeros(groups, np.int64)
    slots, codes, kept = np.zeros(2 * SIGN, np.uint16), np.empty(2 * SIGN, np.uint16), np.empty(CHUNK)
    bits, used = kept.view(np.uint16), 0
    for group in range(groups):
        rows, count, zeros = out[used:], 0, 0
        for start in range(starts[group], starts[group + 1], CHUNK):
            chunk, size = values[start : min(start + CHUNK, starts[group + 1])], 0
            for i in range(len(chunk)):  # Zeros are often most of a metric, and are set aside with no branch.
                kept[np.uint64(size)] = chunk[i]
                size += int(chunk[i] != 0)
            zeros += len(chunk) - size
            for i in range(size):
                x, code = kept[i], bits[4 * i + 3]
                if not slots[code]:
                    codes[count] = code
                    rows[count, 0] = rows[count, 4] = rows[count, 5] = x
                    rows[count, 1] = rows[count, 2] = rows[count, 3] = 0.0
                    count += 1
                    slots[code] = count
                at = np.uint64(slots[code] - 1)
                gap = x - rows[at, 0]
                rows[at, 1] += 1.0
                rows[at, 2] += gap
                rows[at, 3] += gap * gap
                rows[at, 4], rows[at, 5] = min(rows[at, 4], x), max(rows[at, 5], x)
        for row in range(count):
            slots[codes[row]] = 0
            magnitude, n = int(codes[row]) % SIGN, rows[row, 1]
            if magnitude >= NOT_A_NUMBER:
                missing[group] += int(n)
                continue
            first, moved, low, high = rows[row, 0], rows[row, 2] / n, rows[row, 4], rows[row, 5]
            out[used, 3] = max(rows[row, 3] - n * moved * moved, 0.0)
            out[used, 0] = group * STRIDE + (magnitude + 1) * (1 if first > 0 else -1)
            out[used, 1], out[used, 2], out[used, 4], out[used, 5] = n, min(max(first + moved, low), high), low, high
            used += 1
        if zeros:
            out[used, 0], out[used, 1] = group * STRIDE, zeros
            out[used, 2] = out[used, 3] = out[used, 4] = out[used, 5] = 0.0
            used += 1
    return out[:used].copy(), missing
