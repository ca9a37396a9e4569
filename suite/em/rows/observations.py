"""Checked rows, as the models see them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from suite.core.arrays import Array
from suite.core.errors import TooLarge
from suite.core.names import Label
from suite.data import Wanted
from suite.data.encoding.labels import encode
from suite.data.parsing.numbers import values_of
from suite.data.table.columns import Columns, Spelled
from suite.em.rows.numbers import Numbers

BATCH = 4000  # With a power of two, the rows of a k x batch array would compete for one place in the cache.
KEPT_ROWS, KEPT_CELLS = 16_000, 500_000  # The most for which batches, with their copies of the numbers, are kept.
MOST_CELLS = 250_000_000  # In one answer: 2 GB.
Covariates: TypeAlias = Mapping[str, tuple[str, ...] | None]  # Each one's labels, or None for numbers.


@dataclass(frozen=True)
class Layout:
    """The modelled columns in order, those that hold counts, and the states of those that hold labels.

    In a column named in ``nearest``, a number that is no state counts as the nearest one.
    """

    columns: tuple[str, ...]
    counts: tuple[str, ...]
    states: Mapping[str, tuple[str, ...]]
    missing: tuple[Label, ...] = ()
    nearest: tuple[str, ...] = ()
    covariates: Covariates = field(default_factory=dict)

    def wanted(self, keys: Sequence[str] = (), weights: Sequence[str] = (), steps: bool = False) -> Wanted:
        """What to read from a table, with any further columns, which may have no empty cell."""
        labels, numbers = [*self.labelled, *keys], [*self.unlabelled, *weights]
        return Wanted(labels, numbers, complete=[*keys, *weights], missing=self.missing, steps=steps)

    @cached_property
    def inputs(self) -> list[str]:
        """The modelled columns, and then the covariates."""
        return [*self.columns, *self.covariates]

    @cached_property
    def labelled(self) -> dict[str, tuple[str, ...]]:
        """The states of the columns and covariates that hold labels."""
        return {**self.states, **{name: x for name, x in self.covariates.items() if x is not None}}

    @cached_property
    def unlabelled(self) -> tuple[str, ...]:
        """The other columns and covariates."""
        return tuple(name for name in self.inputs if name not in self.labelled)

    @cached_property
    def numbers(self) -> list[str]:
        """The modelled columns that don't hold labels."""
        return [name for name in self.columns if name not in self.states]

    @cached_property
    def measures(self) -> list[str]:
        """The Gaussian columns."""
        return [name for name in self.numbers if name not in self.counts]


@dataclass(frozen=True, eq=False)
class Coded(Spelled):
    """A column whose values are these ``states``, in order."""

    states: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Observations:
    """Numbers with NaN for an empty cell, and labels as codes with -1. ``holes`` names the columns that have any."""

    layout: Layout
    cells: Mapping[str, Array]
    holes: frozenset[str]
    weights: Array | None = None
    _matrices: dict[tuple[str, ...], Array] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, part: Columns, layout: Layout, weights: str | None = None) -> Observations:
        """Check a part of a table. Its numbers are not copied."""
        codes = {name: _codes(part.labels[name], x, name in layout.nearest) for name, x in layout.labelled.items()}
        holes = {name for name, x in codes.items() if x.min(initial=0) < 0}
        numbers, names = part.numbers, layout.unlabelled
        if not (isinstance(numbers, Numbers) and numbers.complete):
            holes |= {name for name in names if np.isnan(numbers[name]).any()}
        together = isinstance(numbers, Numbers) and numbers.names == names and not codes
        cells = numbers if together else codes | {name: numbers[name] for name in names}
        for name in layout.counts:
            if (x := cells[name]).dtype.kind == "f" or x.min(initial=0) < 0:
                part.require(name, ~((x < 0) | (x > np.floor(x))), "which is not a count (a whole number, 0 or more)")
        if weights is not None:
            part.require(weights, part.numbers[weights] >= 0, "which is not a weight of 0 or more")
        return cls(layout, cells, frozenset(holes), None if weights is None else part.numbers[weights])

    @classmethod
    def joined(cls, parts: Sequence[Observations]) -> Observations:
        """The parts end to end."""
        cells = {name: np.concatenate([part.cells[name] for part in parts]) for name in parts[0].cells}
        holes = frozenset().union(*(part.holes for part in parts))
        return cls(parts[0].layout, cells, holes, np.concatenate([part.weighting() for part in parts]))

    def __len__(self) -> int:
        return len(self.cells[next(iter(self.cells))])

    def __getitem__(self, which: slice | Array) -> Observations:
        own = self.cells
        cells = own.rows(which) if isinstance(own, Numbers) else {name: values[which] for name, values in own.items()}
        return Observations(self.layout, cells, self.holes, None if self.weights is None else self.weights[which])

    def batches(self, size: int = BATCH, backwards: bool = False) -> Iterator[tuple[int, Observations]]:
        """Each batch, with the position of its first row."""
        count, step = len(self), -1 if backwards else 1
        if 0 < count <= size and count * len(self.cells) <= KEPT_CELLS:
            return iter([(0, self)])
        if size == BATCH and count <= KEPT_ROWS and count * len(self.cells) <= KEPT_CELLS:
            return iter(self._batches[::step])
        return ((begin, self[begin : begin + size]) for begin in range(0, count, size)[::step])

    @cached_property
    def _batches(self) -> list[tuple[int, Observations]]:
        return [(begin, self[begin : begin + BATCH]) for begin in range(0, len(self), BATCH)]

    def __getstate__(self) -> dict[str, object]:
        """What is kept only for speed doesn't travel."""
        return {x.name: getattr(self, x.name) for x in fields(self)} | {"_matrices": {}}

    def matrix(self, columns: Sequence[str]) -> Array:
        """These columns as the rows of a float64 array."""
        if (key := tuple(columns)) not in self._matrices:  # An E-step asks twice.
            own = self.cells
            if not (isinstance(own, Numbers) and own.names == key):
                own = Numbers(key, [own[name] for name in key], False)
            self._matrices[key] = own.matrix().reshape(len(key), len(self))
        return self._matrices[key]

    def absent(self, name: str) -> Array:
        """Which of a column's cells are empty."""
        return np.asarray(self.cells[name] < 0 if name in self.layout.labelled else np.isnan(self.cells[name]))

    def design(self) -> Array:
        """The covariates' terms in their own units: terms x rows, with NaN for an empty cell."""
        terms = [np.ones((1, len(self)))]
        for name, states in self.layout.covariates.items():
            x = self.cells[name]
            terms.append(x[None] if states is None else np.where(x < 0, np.nan, x == np.c_[1 : len(states)]))
        return np.concatenate(terms, dtype=float)

    def unexplained(self) -> Array:
        """Which rows have an empty covariate."""
        gaps = [self.absent(name) for name in self.layout.covariates if name in self.holes]
        return np.asarray(np.any(gaps, axis=0)) if gaps else np.zeros(len(self), dtype=bool)

    def counted(self) -> Array:
        """Which rows tell about the covariates' effects: those that have them all, and any weight."""
        return np.asarray(~self.unexplained() & (True if self.weights is None else self.weighting() > 0))

    @property
    def plain(self) -> bool:
        """Whether every row counts once."""
        return self.uneven is None

    @cached_property
    def uneven(self) -> Array | None:
        """The ``weighting``, which must not be changed, or None if every row counts once."""
        if self.weights is None and not self.holes.issuperset(self.layout.columns):
            return None
        return None if ((weights := self.weighting()) == 1).all() else weights

    def weighting(self) -> Array:
        """How much each row counts. One with no values at all tells nothing, so it counts for nothing."""
        weights = np.ones(len(self)) if self.weights is None else self.weights.astype(float)
        if self.holes.issuperset(self.layout.columns):
            weights[np.all([self.absent(name) for name in self.layout.columns], axis=0)] = 0
        return weights


def terms_of(covariates: Covariates) -> list[str]:
    """The intercept, each numeric covariate, and each label but a covariate's first."""
    terms = ([name] if x is None else [f"{name}={state}" for state in x[1:]] for name, x in covariates.items())
    names = [term for own in terms for term in own]
    return ["intercept" + "_" * ("intercept" in names), *names]


def _codes(column: Spelled, states: tuple[str, ...], nearest: bool) -> Array:
    if isinstance(column, Coded) and column.states == states:
        return column.codes
    return _nearest(column, states) if nearest else encode(column, states)


def _nearest(column: Spelled, states: Sequence[str]) -> Array:
    values = values_of(column.spellings)
    places = np.where(np.isfinite(values), abs(values[:, None] - values_of(states)).argmin(axis=1), -1)
    codes = np.append(places, -1).astype(np.int8)[column.codes]
    encode(replace(column, codes=np.where(codes < 0, column.codes, -1)), states)  # It refuses a word.
    return np.asarray(codes)


def refuse_size(rows: int, width: int, what: str) -> None:
    """Refuse an answer that would not fit in memory."""
    if rows * width > MOST_CELLS:
        raise TooLarge(f"{what} would hold {rows:,} x {width:,} numbers. The limit is {MOST_CELLS:,}: use fewer rows.")
