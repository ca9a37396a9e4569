"""A column of times, batch by batch, as days and microseconds. Dates in words wait for the whole column."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from suite.core.arrays import Array
from suite.core.errors import SuiteError
from suite.data.parsing.dates import CLOCK, FIRST_TIMESTAMP, clock_of, parse_days
from suite.data.parsing.marks import NO_NUMBER, Cells, blanked, decoded, is_numeric, is_text, texts_of
from suite.data.parsing.numbers import GLANCE

DAY = 86_400 * 10**6
NO_DAY = 2**31 - 1
EPOCH = date(1970, 1, 1)
COMPACT = 19000101, 29991231  # Numbers in this range are dates, such as 20240331.


class Times(NamedTuple):
    """Each cell's day on its own clock, and the microseconds from that day's start in UTC, unless all are 0.

    A day counts from 1970, or is a day number, or is a position among ``spellings``.
    """

    days: Array
    clock: Array | None = None
    spellings: Sequence[str] = ()

    def resolved(self, spelled: Mapping[str, int]) -> Array:
        """The days, given those of the spellings."""
        if not self.spellings:
            return self.days
        return np.array([*(spelled[x] for x in self.spellings), NO_DAY])[np.minimum(self.days, len(self.spellings))]

    def instants(self, spelled: Mapping[str, int]) -> Array:
        """Microseconds, which doubles hold exactly, with NaN for an empty cell."""
        days = self.resolved(spelled)
        return np.where(days == NO_DAY, np.nan, days * float(DAY) + (0 if self.clock is None else self.clock))


@dataclass(frozen=True)
class Timing:
    """What some cells show about their column of times.

    ``kinds`` holds ``date`` or ``int``. ``zones`` holds None for times with no zone, and nothing for Unix times, which
    suit either. ``spellings`` names the first cell that has each date in words.
    """

    days: frozenset[int] = frozenset()
    kinds: frozenset[type] = frozenset()
    zones: frozenset[str | None] = frozenset()
    spellings: Mapping[str, str] = field(default_factory=dict)

    def __add__(self, other: Timing) -> Timing:
        spellings = {**other.spellings, **self.spellings}
        return Timing(self.days | other.days, self.kinds | other.kinds, self.zones | other.zones, spellings)

    def settled(self, dayfirst: bool | None, where: str) -> tuple[dict[str, int], type]:
        """The day of each spelling, and whether the column holds dates or day numbers."""
        parsed, _ = parse_days(sorted(self.spellings), dayfirst, where)
        if unread := [text for text, day in parsed.items() if day is None]:
            raise SuiteError(f"{self.spellings[unread[0]]}, which is not a full date, written like the others.")
        if len(kinds := self.kinds | {type(day) for day in parsed.values()}) != 1:
            raise SuiteError(f"C{where[1:]} must hold dates or day numbers.")
        (kind,) = kinds
        return {x: (day - EPOCH).days if isinstance(day, date) else day or 0 for x, day in parsed.items()}, kind


def day_named(day: int, kind: type) -> date | int:
    """A day as its column has it."""
    return EPOCH + timedelta(day) if kind is date else day


def times_of(cells: Cells, cell_at: Callable[[int], str], where: str) -> tuple[Times, Timing]:
    """One batch of timestamps, dates, numbers or text."""
    if (cells := decoded(cells)).null_count == len(cells):
        return Times(np.full(len(cells), NO_DAY, np.int32)), Timing()
    if is_text(cells.type):
        if (typed := _typed(cells) or _typed(cells := blanked(cells, NO_NUMBER))) is None:
            return _in_words(cells, cell_at, where)
        cells = typed
    if is_numeric(cells.type):
        return _from_numbers(cells, cell_at)
    if not pa.types.is_timestamp(cells.type) and not pa.types.is_date(cells.type):
        raise SuiteError(f"{cell_at(pc.index(cells.is_valid(), True).as_py())}, which is not a full date.")
    zone = getattr(cells.type, "tz", None)
    instants = _microseconds(cells)
    local = _microseconds(cast(Cells, pc.call_function("local_timestamp", [cells]))) if zone else instants
    return _split(local, instants, {date}, {zone})


def _typed(text: Cells) -> Cells | None:
    """The quick way, where Arrow's own cast proves that every cell is a number or an ISO 8601 time."""
    in_utc = pc.all(pc.match_substring_regex(text[:GLANCE], r"(Z|\+00:?(00)?)$")).as_py()
    for kind in (pa.float64(), pa.timestamp("ns", "UTC" if in_utc else None)):
        with suppress(pa.ArrowInvalid):
            text[:GLANCE].cast(kind)
            return text.cast(kind)
    return None


def _microseconds(cells: Cells) -> Array:
    stamps = cells.cast(pa.timestamp("us"), safe=False)  # A zoned time keeps its instant.
    return np.asarray(stamps.cast(pa.int64()).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _split(local: Array, instants: Array, kinds: set[type], zones: set[str | None]) -> tuple[Times, Timing]:
    whole = np.floor(local / DAY)
    clock = np.nan_to_num(instants - whole * DAY, copy=False)
    days = np.nan_to_num(whole, copy=False, nan=NO_DAY).astype(np.int32)
    seen = frozenset(pc.unique(pa.array(days)).to_numpy().tolist()) - {NO_DAY}
    return Times(days, clock if clock.any() else None), Timing(seen, frozenset(kinds), frozenset(zones))


def microseconds_in(largest: float) -> float:
    """How many make one step of a column of numbers: a day or, for a Unix time, a second or a fraction of one."""
    if largest < FIRST_TIMESTAMP:
        return DAY
    return float(10**6 / 1000 ** np.floor(np.log10(largest / FIRST_TIMESTAMP) / 3))


def _from_numbers(cells: Cells, cell_at: Callable[[int], str]) -> tuple[Times, Timing]:
    x = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    low, high = np.fmin.reduce(x), np.fmax.reduce(x)
    if np.isnan(high):
        return Times(np.full(len(x), NO_DAY, np.int32)), Timing()
    if COMPACT[0] <= low <= high <= COMPACT[1]:
        return _in_words(cells.cast(pa.int64(), safe=False).cast(pa.string()), cell_at, "")
    if max(high, -low) > 1e20 or low < -FIRST_TIMESTAMP or microseconds_in(low) != microseconds_in(high):
        odd = np.nanargmax(np.abs(np.log1p(np.abs(x)) - np.log1p(abs(np.nanmedian(x)))))
        raise SuiteError(f"{cell_at(int(odd))}, which is not a full date, written like the others.")
    if pa.types.is_integer(cells.type) and high < FIRST_TIMESTAMP and not cells.null_count:
        seen = frozenset(pc.unique(cells).to_numpy().tolist())
        return Times(x.astype(np.int32)), Timing(seen, frozenset([int]))
    instants = np.rint(x * microseconds_in(high))
    return _split(instants, instants, {int if high < FIRST_TIMESTAMP else date}, set())


def _in_words(text: Cells, cell_at: Callable[[int], str], where: str) -> tuple[Times, Timing]:
    coded = text.dictionary_encode()
    dated = pc.replace_substring_regex(coded.dictionary, CLOCK, "").dictionary_encode()
    seconds, ahead = clock_of(coded.dictionary, where)
    codes = coded.indices.fill_null(-1).to_numpy()
    days = np.append(dated.indices.to_numpy(), NO_DAY).astype(np.int32)[codes]
    clock = np.append(np.rint(1e6 * (seconds - np.nan_to_num(ahead))), 0)[codes]
    spellings, firsts = texts_of(dated.dictionary), np.unique(days, return_index=True)[1].tolist()
    zones = frozenset(None if np.isnan(x) else _offset(x) for x in np.unique(ahead))
    named = dict(zip(spellings, map(cell_at, firsts), strict=False))
    return Times(days, clock if clock.any() else None, spellings), Timing(zones=zones, spellings=named)


def _offset(seconds: float) -> str:
    hours, minutes = divmod(round(abs(seconds) / 60), 60)
    return f"{'-' if seconds < 0 else '+'}{hours:02}:{minutes:02}"
