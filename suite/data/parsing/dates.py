"""Days and times as people write them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from dateutil import parser

from suite.core.arrays import Array
from suite.core.errors import SuiteError, shown
from suite.data.parsing.marks import Cells, is_text, texts_of
from suite.data.parsing.numbers import values_of

# A time of day with its zone. Without it a column has few spellings, and each is its own local day.
CLOCK = (
    r"(?i)(?:T|[\s,]+(?:at\s+)?)(?P<hours>\d{1,2}):(?P<minutes>\d{2})(?::(?P<seconds>\d{2}(?:[.,]\d+)?))?\s*"
    r"(?:(?P<half>[ap])\.?m\.?)?\s*(?P<named>Z|UTC|[A-Z]{1,3}T\b)?\s*(?:(?P<zone>[-+]\d\d?):?(?P<past>\d{2})?)?"
)
ZONES = {"Z": 0, "UTC": 0, "GMT": 0, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "KST": 9}
ZONES |= {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_NUMERIC = re.compile(r"(\d{1,4})\s*([-/.])\s*(\d{1,2})\s*\2\s*(\d{1,4})\.?")
_PERIOD = re.compile(r"(\d{4})[- ]?[QW](\d\d?)|(\d\d?)\.((?:19|20)\d\d)")  # 2023Q4, 2024-W09 or 12.2023.
FIRST_TIMESTAMP = 10**8


class UnreadTime(SuiteError):
    """A cell that gives no time, or more than one."""


def parse_days(
    spellings: Sequence[str], dayfirst: bool | None, where: str, months: bool = False
) -> tuple[dict[str, date | int | None], bool | None]:
    """Each spelling's day, or None if it isn't one, and whether they proved to be day first.

    Small whole numbers stay as they are: day 1, day 2. With ``months``, 'March 2024' is its first day.
    """
    if all(re.fullmatch(r"-?\d+(\.\d+)?", text.strip()) for text in spellings):
        return {text: _from_number(float(text)) for text in spellings}, dayfirst
    orders = (True, False) if dayfirst is None else (dayfirst,)
    readings = {order: {text: read_day(text, order, months) for text in spellings} for order in orders}
    best = max(readings, key=lambda order: sum(map(bool, readings[order].values())))
    ours, theirs = readings[best], readings.get(not best, readings[best])
    if (unclear := [text for text in spellings if ours[text] != theirs[text]]) and all(theirs.values()):
        raise UnreadTime(
            f"{shown(unclear[0])} in {where} could be {ours[unclear[0]]} or {theirs[unclear[0]]}. Say which with "
            "dayfirst=True or False (--dayfirst or --monthfirst), or write dates as 2024-03-31."
        )
    return dict(ours), best if unclear else dayfirst


def parse_times(spellings: Cells, dayfirst: bool | None, where: str) -> tuple[Array, bool | None]:
    """An Arrow array of distinct times as numbers or instants that sort, and whether they proved to be day first."""
    if not is_text(spellings.type):
        return getattr(spellings, "storage", spellings).to_numpy(zero_copy_only=False), dayfirst
    texts = texts_of(pc.utf8_trim_whitespace(spellings))
    if _PERIOD.fullmatch(texts[0]) and len(periods := [*filter(None, map(_PERIOD.fullmatch, texts))]) == len(texts):
        return np.array([100 * int(x[1] or x[4]) + int(x[2] or x[3]) for x in periods]), dayfirst
    if re.fullmatch(r"\d\d\.\d\d", texts[0]) and (odd := next((x for x in texts if re.match(r"0\d\.", x)), "")):
        raise UnreadTime(f"{shown(odd)} in {where} looks like a date with no year. Write dates as 2024-03-31.")
    for parse in (pd.to_numeric, lambda x: pd.to_datetime(x, format="ISO8601", utc=True).tz_localize(None)):
        try:
            if not pd.isna(times := np.asarray(parse(texts))).any():
                return times, dayfirst
        except ValueError:
            continue
    if not np.isnan(numbers := values_of(texts)).any():
        return numbers, dayfirst
    dated = pc.replace_substring_regex(spellings, CLOCK, "").dictionary_encode()
    days, dayfirst = parse_days(texts_of(dated.dictionary), dayfirst, where, months=True)
    if unread := [text for text, day in days.items() if not isinstance(day, date)]:
        odd = texts[np.isnan(numbers).argmax()] if np.isnan(numbers).mean() <= 0.5 else unread[0]
        raise UnreadTime(
            f"{shown(odd)} in {where} is not a number or a date. Write dates as 2024-03-31, or number the steps."
        )
    seconds, offsets = clock_of(spellings, where)
    elapsed = pd.to_timedelta(seconds - np.nan_to_num(offsets), "s")
    return np.array(list(days.values()), "M8[us]")[dated.indices] + elapsed.to_numpy("m8[us]"), dayfirst


def clock_of(spellings: Cells, where: str) -> tuple[Array, Array]:
    """Each spelling's time of day, and how far its zone is ahead of UTC or NaN if it has none, in seconds."""
    clock: list[Cells] = [x.fill_null("") for x in pc.extract_regex(spellings, CLOCK).flatten()]
    hours, minutes, seconds, zone, past = (
        pd.to_numeric(pc.replace_substring(clock[at], ",", ".").to_pandas(), errors="coerce") for at in (0, 1, 2, 5, 6)
    )
    half, named = (pc.utf8_upper(x).to_pandas() for x in clock[3:5])
    if named.nunique() > 1 and (unknown := sorted({*named} - {*ZONES, ""})):
        raise UnreadTime(f"The zone {shown(unknown[0])} in {where} is not one we know. Write an offset, as +05:30.")
    hours = hours.where(half == "", hours % 12 + 12 * (half == "P")).fillna(0)
    ahead = (zone + np.copysign(past.fillna(0), zone) / 60).fillna(named.map(ZONES).fillna(0).where(named != ""))
    return np.asarray(60 * (60 * hours + minutes.fillna(0)) + seconds.fillna(0)), 3600 * ahead.to_numpy(float)


def _from_number(number: float) -> date | int | None:
    if 19000101 <= number <= 29991231:
        return _date(int(number) // 10000, int(number) // 100 % 100, int(number) % 100)
    if number < FIRST_TIMESTAMP:
        return int(number)
    while number >= 1000 * FIRST_TIMESTAMP:  # Milli-, micro- or nanoseconds.
        number /= 1000
    return datetime.fromtimestamp(number, UTC).date()


def _date(year: int, month: int, day: int) -> date | None:
    try:
        return date(year + (year < 100) * (2000 if year < 69 else 1900), month, day)
    except ValueError:
        return None


def read_day(text: str, dayfirst: bool, months: bool = False) -> date | None:
    """One date with no time of day."""
    if found := _NUMERIC.fullmatch(text.strip()):
        first, second, third = int(found[1]), int(found[3]), int(found[4])
        if len(found[1]) == 4:
            return _date(first, second, third)
        return _date(third, second, first) if dayfirst else _date(third, first, second)
    if len(text) > 60 or not re.search(r"[A-Za-z]|^\d\d?[-/]\d{4}$|^\d{4}[-/]\d\d?$", text):
        return None
    try:  # Two different defaults show whether the text left anything out.
        defaults = datetime(2000, 1, 1), datetime(2004, 3, 1 if months else 2)
        one, other = (parser.parse(text, default=default, ignoretz=True) for default in defaults)
    except (ValueError, OverflowError):
        return None
    return one.date() if one == other else None
