"""A column reduced to statistics that add: the count, mean, spread and range of its values in narrow buckets."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from suite.core.arrays import Array
from suite.core.saving import Stored

if TYPE_CHECKING:
    from suite.data.table.query import Row, Table

# Buckets are about 5% wide on a log scale, the same for every table, so tallies of different parts can be added.
PER_LOG = 20
OFFSET = 20_000  # Keeps the buckets of the smallest positive doubles above 0.
SLICES = 4096  # Of the range in which a quantile is sought, in each pass.


@dataclass(frozen=True, eq=False)
class Tally(Stored):
    """``cells`` has a row per bucket: its number, count, mean, sum of squared deviations, lowest and highest value."""

    kind: ClassVar[str] = "Tally"
    cells: Array = field(default_factory=lambda: np.empty((0, 6)))
    missing: int = 0

    @classmethod
    def of(cls, values: ArrayLike) -> Tally:
        """The tally of an array, in which NaN is missing."""
        everything = np.asarray(values, dtype=float)
        x = everything[~np.isnan(everything)]
        return cls(_merged(np.column_stack([_bucket(x), np.ones_like(x), x, 0 * x, x, x])), len(everything) - len(x))

    @classmethod
    def binary(cls, successes: int, trials: int) -> Tally:
        """The tally of so many ones among so many values."""
        cells = np.array([[0, trials - successes, 0, 0, 0, 0], [OFFSET, successes, 1, 0, 1, 1]], dtype=float)
        return cls(cells[cells[:, 1] > 0])

    def __add__(self, other: Tally) -> Tally:
        return Tally(_merged(np.vstack([self.cells, other.cells])), self.missing + other.missing)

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

    @property
    def low(self) -> float:
        return float(self.cells[:, 4].min())

    @property
    def high(self) -> float:
        return float(self.cells[:, 5].max())

    @property
    def is_binary(self) -> bool:
        """Whether every value is 0 or 1."""
        ends = self.cells[:, 4:]
        return bool(((ends == 0) | (ends == 1)).all())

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


def _bucket(x: Array) -> Array:
    return np.asarray(np.sign(x) * (np.floor(np.log(np.where(x == 0, 1, abs(x))) * PER_LOG) + OFFSET))


def _merged(cells: Array) -> Array:
    """One row per bucket. Deviations are taken from a value in the bucket, so a large offset costs no precision."""
    if not len(cells):
        return cells
    cells = cells[np.argsort(cells[:, 0], kind="stable")]
    bucket, count, mean, squares, low, high = cells.T
    buckets, starts, member = np.unique(bucket, return_index=True, return_inverse=True)
    total = np.add.reduceat(count, starts)
    centre = mean[starts] + np.add.reduceat(count * (mean - mean[starts][member]), starts) / total
    spread = np.add.reduceat(squares + count * (mean - centre[member]) ** 2, starts)
    ends = np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)
    return np.column_stack([buckets, total, centre, spread, *ends])


def tally(
    table: Table, value: str, keys: Sequence[str], source: str = "source", *, boolean: bool = False
) -> dict[Row, Tally]:
    """One streaming pass that tallies the SQL expression ``value`` for each combination of ``keys``."""
    names = [f"k{number}" for number in range(len(keys))]
    inner = ", ".join([*(f"{key} AS {name}" for key, name in zip(keys, names, strict=True)), f"{value} AS x"])
    if boolean:
        statistics, bucket = "min(x), 0, min(x), min(x)", f"x::INTEGER * {OFFSET}"
    else:
        statistics = "avg(x), var_pop(x) * count(*), min(x), max(x)"
        bucket = f"CASE WHEN x = 0 THEN 0 ELSE sign(x) * (floor(ln(abs(x)) * {PER_LOG}) + {OFFSET}) END"
    query = (
        f"SELECT {', '.join([*names, bucket])}, count(*), {statistics} FROM (SELECT {inner} FROM {source}) GROUP BY ALL"
    )
    cells: dict[Row, list[Row]] = {}
    for row in table.rows(query):
        cells.setdefault(row[: len(keys)], []).append(row[len(keys) :])
    tallies = {}
    for key, rows in cells.items():
        present = np.array(sorted(row for row in rows if row[0] is not None), dtype=float).reshape(-1, 6)
        present[:, 2] = np.clip(present[:, 2], present[:, 4], present[:, 5])  # A sum's rounding can leave the range.
        tallies[key] = Tally(_merged(present), sum(row[1] for row in rows if row[0] is None))
    return tallies


def quantile(table: Table, value: str, source: str, values: Tally, share: float) -> float:
    """The lowest value with ``share`` of all at or below it, exactly, given their tally.

    Each pass counts the values in slices of the range that holds it, so nothing is sorted or sent.
    """
    rank, slices = max(math.ceil(Fraction(str(share)) * values.n), 1), values.cells
    while True:
        reached = slices[:, 1].cumsum()
        at = int(np.searchsorted(reached, rank))
        rank -= int(reached[at] - slices[at, 1])
        if slices[at, 4] == slices[at, 5]:
            return float(slices[at, 4])
        low, high = (f"'{end!r}'::DOUBLE" for end in slices[at, 4:].tolist())
        found = table.rows(
            f"SELECT floor((x - {low}) / ({high} - {low}) * {SLICES}), count(*), 0, 0, min(x), max(x) "
            f"FROM (SELECT {value} AS x FROM {source}) WHERE x BETWEEN {low} AND {high} GROUP BY 1"
        )
        slices = _merged(np.array(found, dtype=float))
