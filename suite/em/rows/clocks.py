"""Columns that tell the time, though nobody has named them, and whether the rows follow them."""

from __future__ import annotations

import re
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.errors import shown
from suite.core.names import candidates, label
from suite.data import TableLike, Wanted
from suite.data.encoding import kinds
from suite.data.parsing.dates import UnreadTime, parse_times
from suite.data.parsing.marks import is_text, texts_of
from suite.data.parsing.numbers import values_of
from suite.data.table.columns import Spelled
from suite.data.table.reading import stream

GLANCE = 2000
_NAMES = ("year", "yr", "date", "datetime", "timestamp")
_DATED = re.compile(rf"(?i)(?!.*(per|to)[ _-])(.*[^a-z])?({'|'.join(_NAMES)})([^a-z].*)?")  # Not 'sales per year'.
_COUNTER = re.compile(
    r"(?i)(t|ts|step|period|wave|(time|quarter|month|week|day|hour|minute|second)s?)"
    r"([ _.]?(no|num|number|index|step|m?s|\(\w+\)))?"
)
_PERIOD = re.compile(r"\d{4}[- ]?[QW]\d\d?")
_INDEX = "date in the index"
LEAST_STEPS = 5  # In an average sequence, for a column of any name to count as their numbers.


class Disorder(NamedTuple):
    """Dates not seen to rise along the rows. ``name`` is None for an index, and ``backwards`` ones only fall."""

    name: str | None
    backwards: bool
    readable: bool


def disorder(table: object, used: Collection[str], sequence: str | None, dayfirst: bool | None) -> Disorder | None:
    """What the first rows' dates or years say, among the columns that are not ``used``. Any that rise settle it."""
    if isinstance(table, pd.Series | pd.DataFrame):
        table = _possible_clocks(table, used, sequence)
    if table is None or isinstance(table, np.ndarray | list | tuple | range):
        return None
    wanted = Wanted([sequence] if sequence else [], others=True, glance=True, rows=GLANCE)
    head, found = next(stream(cast(TableLike, table), wanted)), list[Disorder]()
    runs = head.labels[sequence].codes if sequence else np.zeros(len(head), int)
    for profile in kinds.profiles(head, [x for x in head.labels if x != sequence and not candidates(x, used)]):
        if not profile.uses or timelike(profile, column := head.labels[profile.name], runs) < 2:
            continue
        rises, falls = (known := _steadiest(column, runs, dayfirst)) or (True, True)
        if rises and not falls:
            return None
        found += [Disorder(None if profile.name == _INDEX else profile.name, not rises, bool(known))] * falls
    return max(found, key=lambda x: x.backwards, default=None)


def _steadiest(column: Spelled, runs: Array, dayfirst: bool | None) -> tuple[bool, bool] | None:
    """Its ``moves``, with day and month in the order that suits the rows best. None if its times can't be read."""
    found = []
    for order in (True, False) if dayfirst is None else (dayfirst,):
        with suppress(UnreadTime):  # Nobody asked for this column, so it gets a caution and no refusal.
            found.append(moves(column, runs, order))
        if found and not found[-1][1]:
            return found[-1]
    return min(found, default=None)


def _possible_clocks(table: pd.Series | pd.DataFrame, used: Collection[str], sequence: str | None) -> TableLike | None:
    """Its first rows, or None where a look at the types is enough. That keeps predictions on plain numbers quick."""
    index, kept = table.index, list[int]()
    if (dated := isinstance(index, pd.DatetimeIndex | pd.PeriodIndex)) and index.is_monotonic_increasing:
        return None
    named = any(_DATED.fullmatch(label(x)) for x in index.names if x is not None)
    indexed = dated or named or (isinstance(index, pd.MultiIndex) and any(x.dtype.kind in "MO" for x in index.levels))
    if isinstance(table, pd.DataFrame) and len(table.columns) > len(used) + bool(sequence):
        spare = ((at, x, kind) for at, (x, kind) in enumerate(table.dtypes.items()) if x not in used and x != sequence)
        kept = [at for at, x, kind in spare if kind.kind not in "fiub" or _DATED.fullmatch(label(x))]
    if not (indexed or kept):
        return None
    head = pd.DataFrame(table.iloc[:GLANCE])
    if any(head.iloc[:, at].dtype.kind == "M" and head.iloc[:, at].is_monotonic_increasing for at in kept):
        return None
    keys = [at for at, x in enumerate(head.columns) if sequence and candidates(sequence, [label(x)])]
    head = head.iloc[:, sorted({*kept, *keys})]
    return head.assign(**{_INDEX: head.index}).reset_index(drop=True) if dated and not index.name else head


def moves(column: Spelled, runs: Array, dayfirst: bool | None) -> tuple[bool, bool]:
    """Whether its times ever rise from one row of a sequence to the next, and whether they ever fall."""
    filled = np.flatnonzero(column.filled)
    rows = filled[np.argsort(runs[filled], kind="stable")]
    times = parse_times(column.values, dayfirst, f"column {shown(column.name)}")[0][column.codes[rows]]
    within = np.diff(runs[rows]) == 0
    return bool((times[1:] > times[:-1])[within].any()), bool((times[1:] < times[:-1])[within].any())


def timelike(profile: kinds.Profile, column: Spelled, runs: Array) -> int:
    """How surely it is a time: 3 for dates, 2 for years, 1 for step numbers, and else 0."""
    name, first = profile.name.strip(), list(profile.uses)[:20]
    if not profile.numeric:
        dated = profile.kind == "date" or all(_PERIOD.fullmatch(label(x).strip()) for x in first)
        # Dates with a fault among them are refused later, with the cell.
        return 3 * (dated or (bool(_DATED.fullmatch(name)) and all(re.search(r"\d", label(x)) for x in first[:3])))
    values = _numbers(column)
    order = np.argsort(runs[: len(values)], kind="stable")[:GLANCE]
    gaps = np.diff(values[order])[np.diff(runs[order]) == 0]
    gaps = gaps[~np.isnan(gaps)]
    steady = len(gaps) > 1 and ((gaps > 0).all() or (gaps < 0).all())
    years = np.nanmin(values) >= 1500 and np.nanmax(values) <= 2200
    if name.casefold() in _NAMES or (_DATED.fullmatch(name) and (steady or years)):
        return 2
    if steady and years and np.ptp(gaps) == 0 and abs(gaps[0]) == 1:
        return 2
    if not _COUNTER.fullmatch(name):
        return int(_numbers_the_steps(values, runs[: len(values)]))
    # Step numbers may be shuffled. A measurement, such as a time taken, leaves uneven gaps.
    distinct = np.unique(values[~np.isnan(values)])
    even = len(distinct) > 2 and np.ptp(np.diff(distinct)) == 0
    counting = even and (np.isin(gaps, (0, distinct[1] - distinct[0])).sum() > 0.7 * len(gaps))
    return int(steady or counting or (even and repeat(runs, column) is None))


def _numbers_the_steps(values: Array, runs: Array) -> bool:
    """Whether each of several sequences has each whole number of a range once, as no measurement would."""
    order = np.lexsort((values, runs))
    within = np.diff(runs[order]) == 0
    count = len(values) - within.sum()
    counting = len(values) >= LEAST_STEPS * count > LEAST_STEPS and (np.diff(values[order])[within] == 1).all()
    return bool(counting and len(np.unique(values)) < len(values))


def repeat(runs: Array, *columns: Spelled) -> int | None:
    """The first row that has the same values as an earlier one of its sequence."""
    size = min(len(column.codes) for column in columns)  # A column of fractions was only glanced at.
    keys = pd.DataFrame(dict(enumerate([runs[:size], *(column.codes[:size] for column in columns)])))
    twice = keys.duplicated().to_numpy() & columns[0].filled[:size]
    return int(twice.argmax()) if twice.any() else None


def _numbers(column: Spelled) -> Array:
    values = values_of(texts_of(column.values)) if is_text(column.values.type) else np.asarray(column.values, float)
    return np.asarray(np.append(values, np.nan)[column.codes])
