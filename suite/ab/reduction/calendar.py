"""An experiment's days, and the moment up to which its events count."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from itertools import pairwise
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from suite.ab.reduction.allocation import spelled
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import SuiteError, TooLarge, shown
from suite.data.parsing.times import DAY, NO_DAY, Timing, day_named, times_of
from suite.data.sources.frames import as_array

MAX_DAYS = 20_000
LONGEST_SILENCE = 5  # Days. A long weekend is shorter.


class Clock(NamedTuple):
    """A whole column of times: its ``kind``, its ``zones``, and the day of each date in words."""

    where: str
    kind: type
    zones: frozenset[str | None]
    spelled: Mapping[str, int]

    @classmethod
    def of(cls, timing: Timing, dayfirst: bool | None, where: str) -> Clock:
        days, kind = timing.settled(dayfirst, where)
        return cls(where, kind, timing.zones, days)

    @property
    def zone(self) -> str | None:
        return min(filter(None, self.zones), default=None)


@dataclass(frozen=True)
class Calendar:
    """The ``days`` of the history, in order. With exposures they run without a gap from ``origin`` to ``until``.

    Moments are in microseconds. An undated row's position is one past the last day's.
    """

    kind: type = int
    days: tuple[int, ...] = field(default=(), repr=False)
    origin: int = 0
    until: int | None = None

    @classmethod
    def of_rows(cls, timing: Timing, clock: Clock) -> Calendar:
        days = tuple(sorted({*timing.days, *clock.spelled.values()}))
        if len(days) > MAX_DAYS:
            raise TooLarge(f"C{clock.where[1:]} has {len(days):,} days. The limit is {MAX_DAYS:,}.")
        return cls(clock.kind, days, days[0] * DAY)

    @classmethod
    def of_events(cls, clock: Clock, first: float, until: float) -> Calendar:
        """Days are those of the exposures' own clock, as it stands at the end."""
        ahead = _offset(clock.zone, pd.Timestamp(int(until), unit="us", tz="UTC")) if clock.zone else 0
        start, end = ((int(x) + ahead) // DAY for x in (first, until))
        if end - start >= MAX_DAYS:
            raise TooLarge(
                f"The experiment would run from {spelled(day_named(start, clock.kind))} for {end + 1 - start:,} days, "
                f"and the limit is {MAX_DAYS:,}. Look for a wrong time in either table, or give until= (--until)."
            )
        return cls(clock.kind, tuple(range(start, end + 1)), start * DAY - ahead, int(until))

    @cached_property
    def named(self) -> list[date | int]:
        return [day_named(day, self.kind) for day in self.days]

    @cached_property
    def _positions(self) -> Array:
        table = np.full(self.days[-1] - self.days[0] + 2, len(self.days), np.int16)
        table[np.subtract(self.days, self.days[0])] = np.arange(len(self.days))
        return table

    def positions(self, days: Array) -> Array:
        return np.asarray(self._positions.take(np.minimum(days, self.days[-1] + 1) - self.days[0]))

    def end_of(self, look: int | None) -> int:
        """The last moment of a day of an experiment with exposures, or of them all."""
        assert self.until is not None
        return self.until if look is None else min(self.until, self.origin + (look + 1) * DAY - 1)

    def moment(self, instant: float) -> str:
        """'2024-03-08' or 'day 8'."""
        return spelled(day_named(self.days[0] + (int(instant) - self.origin) // DAY, self.kind))


def _offset(zone: str, moment: pd.Timestamp) -> int:
    local = moment.tz_convert(zone).tz_localize(None)
    return int((local - moment.tz_localize(None)) / pd.Timedelta(1, "us"))


def refuse_unlike(exposures: Clock, events: Clock) -> None:
    """A time since exposure needs one clock for both."""
    if exposures.kind is not events.kind:
        dated, numbered = (exposures, events) if exposures.kind is date else (events, exposures)
        raise SuiteError(f"C{dated.where[1:]} holds dates, but {numbered.where} holds day numbers. Use one kind.")
    zoned, plain = [x for x in (exposures, events) if x.zone], [x for x in (exposures, events) if None in x.zones]
    if zoned and plain:
        others = "others there" if zoned[0] is plain[0] else f"those in {plain[0].where}"
        raise SuiteError(
            f"Times in {zoned[0].where} have a time zone ({zoned[0].zone}), and {others} have none, so the time since "
            "exposure is unknown. Give all of them a zone, or none."
        )


def moment_of(until: object, clock: Clock, dayfirst: bool | None) -> float:
    """A date alone is the midnight that starts it. With no zone, it is on the table's own clock."""
    cells = as_array(pa.array(pd.Series([until if isinstance(until, date | Real) else str(until)])))
    times, timing = times_of(cells, lambda _: f"until is {shown(until)}", "until")
    if times.days[0] == NO_DAY:
        raise SuiteError(f"until is {shown(until)}, which is not a full date.")
    own = Clock.of(timing, dayfirst, "column until")
    if own.kind is not clock.kind:
        wanted = "a full date" if clock.kind is date else "a day number"
        raise SuiteError(f"until is {shown(until)}, which is not {wanted}, as {clock.where} has.")
    if own.zone and None in clock.zones:
        raise SuiteError(f"until has a time zone, and the times in {clock.where} have none. Give it without one.")
    instant = float(times.instants(own.spelled)[0])
    if None in own.zones and clock.zone:
        local = pd.Timestamp(int(instant), unit="us").tz_localize(
            clock.zone, ambiguous=True, nonexistent="shift_forward"
        )
        return instant - _offset(clock.zone, local.tz_convert("UTC"))
    return instant


def coverage(calendar: Calendar, last_event: float) -> list[Check]:
    """A caution if windows are taken to have closed well after the events end."""
    if calendar.end_of(None) - last_event <= DAY:
        return []
    message = (
        f"The events end on {calendar.moment(last_event)}, but the analysis runs until "
        f"{calendar.moment(calendar.end_of(None))}. If later events are missing, name the end of the data as until= "
        "(--until)."
    )
    return [Check("events_end", False, message)]


def late_start(calendar: Calendar, first_day: int) -> list[Check]:
    """A caution if the earliest units may have lost their first events."""
    if first_day <= calendar.days[0] + 2:  # A rare event can take a day or two to come.
        return []
    exposed, active = (spelled(day_named(day, calendar.kind)) for day in (calendar.days[0], first_day))
    message = (
        f"The exposures start on {exposed}, but the events only on {active}. If earlier events are missing, or those "
        "exposures have wrong times, leave out the units that were exposed before then."
    )
    return [Check("events_start", False, message)]


def strays(calendar: Calendar, days: Sequence[int], closing: float) -> list[Check]:
    """A caution if windows close only because of events that come long after the others, as a wrong clock's do."""
    for before, after in pairwise(days):
        if after - before > LONGEST_SILENCE and calendar.days[0] <= before and (before + 1) * DAY < closing:
            last, next_ = (spelled(day_named(day, calendar.kind)) for day in (before, after))
            message = (
                f"There are no events between {last} and {next_}. If the later ones have wrong times, windows were "
                "closed too soon: name the end of the data as until= (--until)."
            )
            return [Check("events_end", False, message)]
    return []
