"""Observations in blocks, and each block as it looks to one question: up to a day, by segment, by period."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from suite.ab.reduction.arranging import Arrays, Layout, accumulate, arranged, taken
from suite.ab.reduction.calendar import Calendar
from suite.ab.reduction.formulas import Figure, Formula, Term
from suite.ab.reduction.limits import Limits
from suite.core.arrays import Array

Found = TypeVar("Found")


class Ledger(NamedTuple):
    """Rows that belong to a block's observations. If they have days, ``starts`` marks those, in order."""

    owners: Array
    starts: Array | None
    values: Mapping[Term, Array]

    def span(self, first: int, look: int | None) -> slice:
        """The rows from one day up to and including another."""
        return slice(None) if self.starts is None or look is None else slice(self.starts[first], self.starts[look + 1])


@dataclass(frozen=True, eq=False)
class Block:
    """``columns`` has each observation's arm, or -1 if it is left out, its other codes, its covariates and its terms.

    ``daily`` ledgers give the terms of earlier days, and ``rows`` the single values behind quantiles and caps. Where
    rows are the observations, a column is held to its ``limits`` on first use, and ``odd`` notes if it isn't binary.
    """

    columns: Arrays
    daily: Sequence[Ledger] = ()
    rows: Mapping[Term, Ledger] = field(default_factory=dict)
    limits: Limits | None = None
    odd: dict[str, bool] = field(default_factory=dict)
    layouts: dict[Hashable, Layout] = field(default_factory=dict, init=False)

    def __sizeof__(self) -> int:
        """Dask goes by this when it decides what to put on disk."""
        ledgers = [x for own in (*self.daily, *self.rows.values()) for x in (own.owners, *own.values.values())]
        return sum(x.nbytes for x in (*self.columns.values(), *ledgers))

    def check(self, name: str | None, values: Array) -> None:
        if self.limits and name is not None and name not in self.odd:
            self.odd[name] = self.limits.is_odd(name, values)


@dataclass(frozen=True, eq=False)
class View:
    """Observations up to the day ``look``, in cells by segment, then by period, then by arm."""

    arms: int
    calendar: Calendar
    look: int | None = None
    segments: int = 0
    periods: Sequence[tuple[int, int]] | None = None

    @property
    def strata(self) -> int:
        """In each segment."""
        return max(len(self.periods or ()), 1)

    @property
    def cells(self) -> int:
        return max(self.segments, 1) * self.strata * self.arms


class Replay:
    """A block's terms at the end of one day after another."""

    def __init__(self, block: Block) -> None:
        self._block, self._reached, self._terms = block, 0, Arrays()

    def as_of(self, look: int | None) -> Arrays:
        if look is None or not self._block.daily:
            return self._block.columns
        size = len(self._block.columns["arm"])
        self._terms = self._terms or {x: np.full(size, np.nan) for ledger in self._block.daily for x in ledger.values}
        for ledger in self._block.daily:
            rows = ledger.span(self._reached, look)
            for term, values in ledger.values.items():
                accumulate(self._terms[term], ledger.owners[rows], values[rows], term.how == "max")
        self._reached = look + 1
        return self._block.columns | self._terms


def figures(figure: Figure, columns: Arrays, order: Array) -> Array:
    """The figure of each of these observations."""
    values = columns[figure.term]
    if figure.over:
        values = values / np.where(columns[figure.over] > 0, columns[figure.over], np.nan)
    return taken(values, order, figure.empty, figure.cap)


class Sample:
    """One block under one view. Arrays come in the order of the view's cells."""

    def __init__(self, block: Block, view: View, columns: Arrays) -> None:
        self.block, self.view, self.columns = block, view, columns
        self._layouts = block.layouts if view.look is None else {}  # Several passes go over the whole experiment.
        self._kept: dict[Hashable, Any] = {}
        self._last: tuple[object, Any] = None, None

    def kept(self, key: Hashable, make: Callable[[], Found]) -> Found:
        """What several metrics share."""
        if key not in self._kept:
            self._kept[key] = make()
        found: Found = self._kept[key]
        return found

    def once(self, work: Callable[[Sample], Found]) -> Found:
        """What the request before may just have worked out."""
        if self._last[0] is not work:
            self._last = work, work(self)
        found: Found = self._last[1]
        return found

    def cells(self, closes: int | None) -> Array:
        """Each observation's cell, or -1. It counts only if so long has passed since its exposure."""
        view, columns = self.view, self.columns
        cells, tests = columns["arm"], []
        if view.segments or view.periods is not None:
            groups = columns["segment"] * np.int32(view.strata) if view.segments else 0
            if view.periods is not None:
                table = np.full(len(view.calendar.days) + 1, -1, np.int32)
                for at, (first, end) in enumerate(view.periods):
                    table[first:end] = at
                tests.append((period := table.take(columns["day"])) >= 0)
                groups = groups + period
            tests.append(cells >= 0)
            cells = cells + groups * np.int32(view.arms)
        if closes is not None:
            tests.append(columns["time"] <= view.calendar.end_of(view.look) - closes)
        elif view.look is not None:
            tests.append(columns["day"] <= view.look)
        return np.asarray((cells + 1) * np.logical_and.reduce(tests) - 1) if tests else cells

    def layout(self, closes: int | None = None) -> Layout:
        if (
            key := (self.view.segments, tuple(self.view.periods or ()), self.view.periods is None, closes)
        ) not in self._layouts:
            self._layouts[key] = arranged(self.cells(closes), self.view.cells)
        return self._layouts[key]

    def figures(self, figure: Figure, order: Array) -> Array:
        if figure.term.how != "count":
            self.block.check(figure.term.column, self.columns[figure.term])
        return figures(figure, self.columns, order)

    def covariate(self, name: str, order: Array, empty: float | None = None) -> Array:
        if (values := self.columns["covariate", name]).dtype == float:
            self.block.check(name, values)
        return taken(values, order, empty)

    def values(self, formula: Formula) -> tuple[Array, Array]:
        """Each observation's value or numerator, and where each cell starts."""
        order, starts = self.layout(formula.events.end)
        values = self.figures(formula.top, order)
        if formula.row_cap is not None:
            owners, rows = self._single(formula)
            values -= np.bincount(owners, np.maximum(rows - formula.row_cap, 0), len(self.columns["arm"]))[order]
        return values, starts

    def pairs(self, formula: Formula) -> tuple[Array, Array, Array]:
        """A ratio's numerators and denominators, and where each cell starts."""
        bottom = formula.bottom
        assert bottom
        values, starts = self.values(formula)
        key = "denominators", bottom, formula.events.end
        if key not in self._kept:  # Only the last are kept, since each metric may have its own.
            self._kept = {x: y for x, y in self._kept.items() if not (isinstance(x, tuple) and x[0] == key[0])}
        return values, self.kept(key, lambda: self.figures(bottom, self.layout(key[2]).order)), starts

    def rows(self, formula: Formula) -> tuple[Array, Array]:
        """The single values behind the observations, and where each cell starts."""
        owners, values = self._single(formula)
        order, starts = arranged(self.cells(formula.events.end).take(owners), self.view.cells)
        return taken(values, order), starts

    def below(self, formula: Formula, limits: Array) -> tuple[Array, Array, Array]:
        """``pairs`` for the share of the single values that are at or below their cell's limit."""
        (owners, values), cells = self._single(formula), self.cells(formula.events.end)
        order, starts = self.layout(formula.events.end)
        counts = np.bincount(owners, minlength=len(cells))[order].astype(float)
        under = np.bincount(owners, values <= limits.take(cells).take(owners), len(cells))[order].astype(float)
        return under if formula.top.empty is not None else np.where(counts > 0, under, np.nan), counts, starts

    def _single(self, formula: Formula) -> tuple[Array, Array]:
        assert formula.rows
        self.block.check(formula.rows.column, self.columns.get(formula.rows, np.empty(0)))
        ledger = self.block.rows[formula.rows]
        span = ledger.span(0, self.view.look)
        return ledger.owners[span], ledger.values[formula.rows][span]
