"""Sequences of observations, end to end."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.errors import SuiteError, shown
from suite.data import TableLike
from suite.data.encoding.order import Order, in_time
from suite.data.sources.frames import in_pandas
from suite.data.table.columns import Columns
from suite.data.table.reading import read
from suite.em.rows.clocks import Disorder
from suite.em.rows.columns import as_table
from suite.em.rows.observations import Layout, Observations
from suite.em.rows.plain import RUNS, plain_columns

WINDOW = 250


@dataclass(frozen=True, eq=False)
class Sequences:
    """``rows`` are in time order, ``first`` marks each sequence's start, and ``order`` finds each step in ``table``."""

    rows: Observations
    first: Array
    table: Columns
    order: Array | slice
    timing: Order | None = None
    key: str | None = None  # The column that tells sequences apart.

    @classmethod
    def of(
        cls,
        table: Columns,
        layout: Layout,
        sequence: str | None,
        time: str | None,
        dayfirst: bool | None,
        dates: Disorder | None,
    ) -> Sequences:
        """Order a table that has been read. With no ``time``, rows whose ``dates`` only fall are taken backwards."""
        backwards = bool(dates and dates.backwards)
        if time is None and not backwards and (first := _firsts(table, sequence)) is not None:
            found = cls(Observations.of(table, layout), first, table, slice(None), None, sequence)
        else:
            timing = in_time(table, sequence, time, dayfirst, backwards)
            found = cls(Observations.of(table, layout)[timing.rows], timing.first, table, timing.rows, timing, sequence)
        for name in filter(found.rows.holes.__contains__, layout.covariates):
            if (gaps := found.rows.absent(name) & ~found.first).any():
                raise SuiteError(
                    f"Row {shown(found.name(int(gaps.argmax())))} has no value for the covariate {shown(name)}, which "
                    "the move into that step needs. Fill it in. Only the first step of a sequence may lack one."
                )
        return found

    @cached_property
    def starts(self) -> Array:
        """The first step of each sequence."""
        return np.flatnonzero(self.first)

    def restored(self, values: Array) -> Array:
        """Values for the steps, in the order of the table's rows."""
        if isinstance(self.order, slice):
            return values
        restored = np.empty_like(values)
        restored[self.order] = values
        return restored

    def name(self, step: int) -> object:
        """The label of a step's row."""
        return self.table.rows[self.order][step]

    def excerpts(self, steps: int) -> Sequences:
        """Evenly spread stretches with about this many observations in all, each as a sequence of its own."""
        seen = np.flatnonzero(self.rows.weighting())
        starts = np.linspace(0, len(seen) - WINDOW, steps // WINDOW).astype(int).tolist()
        kept = np.unique(np.concatenate([np.arange(seen[at], seen[at + WINDOW - 1] + 1) for at in starts]))
        return replace(self, rows=self.rows[kept], first=self.first[kept] | (np.diff(kept, prepend=-2) > 1))


def _firsts(table: Columns, sequence: str | None) -> Array | None:
    """Which rows start a sequence, if it is plain that each sequence's rows lie together."""
    first = np.zeros(len(table), dtype=bool)
    first[0] = True
    if sequence is None:
        return first
    codes = table.labels[sequence].codes
    np.not_equal(codes[1:], codes[:-1], out=first[1:])
    runs = codes[first]
    return first if (runs[1:] > runs[:-1]).all() else None


def long_table(series: object, sequence: str | None, columns: Sequence[str] = ()) -> tuple[TableLike, str | None]:
    """Any form of sequences as a table, and the column that tells them apart."""
    items = series if isinstance(series, list | tuple) else ()
    if not any(hasattr(x, "__len__") and not isinstance(x, str) for x in items):
        return as_table(series, columns), sequence
    tables = [table for item in items if isinstance(table := in_pandas(as_table(item, columns)), pd.DataFrame)]
    if len(tables) < len(items) or not all(table.columns.equals(tables[0].columns) for table in tables):
        raise SuiteError("A list must hold the values of one sequence, or sequences with the same columns.")
    if sequence is not None:
        raise SuiteError("sequence= names a column of one long table. A list of sequences needs none.")
    return pd.concat(tables, keys=range(len(tables)), names=list(RUNS)), RUNS[0]


def read_steps(table: TableLike, layout: Layout, sequence: str | None, time: str | None) -> Columns:
    """The whole table, since a sequence can't be cut into parts. Where rows need no key, an empty one is a step."""
    keys = [key for key in (sequence, time) if key is not None]
    return plain_columns(table, layout, keys) or read(table, layout.wanted(keys, steps=not keys))
