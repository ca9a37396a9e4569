"""Which column of a file is its time, for ``suite regimes``."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from suite.core.arrays import Array
from suite.core.errors import SuiteError, listing, shown
from suite.core.files import FilePath
from suite.core.names import candidates, label
from suite.data import Wanted
from suite.data.encoding import kinds
from suite.data.parsing.dates import CLOCK, parse_times
from suite.data.parsing.numbers import values_of
from suite.data.table import reading
from suite.data.table.columns import Columns
from suite.em.rows.clocks import moves, repeat, timelike
from suite.em.rows.columns import earlier_answers

BY_ROW = "The steps are in the order of the rows."
_PART = re.compile(r"(?i)quarter|qtr|month|week|day|hour|minute")


class Named(NamedTuple):
    """What the options said. ``kinds`` are the columns whose kind was given."""

    columns: list[str] | None
    kinds: list[str]
    covariates: list[str]
    time: str | None
    sequence: str | None
    file_order: bool
    dayfirst: bool | None


class Series(NamedTuple):
    """The ``time``, the ``columns`` to model or None for the usual ones, and those of small ``whole`` numbers."""

    time: str | None
    columns: list[str] | None
    whole: list[str]
    notes: list[str]


def read(table: FilePath, named: Named, missing: Sequence[str]) -> Series:
    """A column of dates, years or step numbers orders the rows, and no such column is modelled unless it is named."""
    keys = [name for name in (named.time, named.sequence) if name]
    found = reading.read(table, Wanted(keys, missing=tuple(missing), others=True, glance=True))
    profiles = {x.name: x for x in kinds.profiles(found)}
    asked = {x for name in (*(named.columns or ()), *named.kinds) for x in candidates(name, profiles)}
    predictors = {x for name in named.covariates for x in candidates(name, profiles)}
    runs = found.labels[named.sequence].codes if named.sequence else np.zeros(len(found), int)
    free = {name: x for name, x in profiles.items() if name not in (*asked, *keys) and x.uses}
    ranks = {name: rank for name, x in free.items() if (rank := timelike(x, found.labels[name], runs))}
    clocks = sorted(ranks, key=lambda name: (repeat(runs, found.labels[name]) is not None, -ranks[name]))
    if not named.time and not asked and len(clocks) == len(profiles) == 1 and ranks[clocks[0]] < 2:
        # A lone column that merely rises is the series itself.
        clocks = []
    parts = [name for name in free if name not in clocks and (clocks or named.time) and _is_part(free[name])]
    time, notes = None if named.file_order else named.time or next(iter(clocks), None), []
    if time and (tie := repeat(runs, found.labels[time])) is not None:
        finer = [found.labels[name] for name in (*clocks, *parts) if name != time]
        # A year with its month, or a date with its hour, is one time in two columns.
        split = not named.time and repeat(runs, found.labels[time], *finer) is None
        if not split or moves(found.labels[time], runs, named.dayfirst)[1]:
            others = {name: x for name, x in profiles.items() if name not in (*clocks, *parts)}
            raise _tied(found, others, runs, time, tie)
        time = None
    if time and not named.time and profiles[time].kind != "date" and not profiles[time].numeric:
        try:
            parse_times(found.labels[time].values, named.dayfirst, f"column {shown(time)}")
        except SuiteError as error:
            raise SuiteError(f"{error} Or add --file-order to take the rows as they come.") from error
    if not named.time:
        notes.append(f"The steps are in order of {shown(time)}." if time else BY_ROW)
    columns, left = named.columns, {*keys, *clocks, *parts, *predictors}
    if columns is None:
        constant = [name for name, x in free.items() if name not in left and len(x.uses) == 1]
        reasons = {
            "tell the time": [x for x in (*clocks, *parts) if x not in (time, *predictors)],
            "are constant": constant,
            "hold an earlier fit's answers": (answers := earlier_answers(free)),
        }
        if not (rest := [x for name, x in profiles.items() if name not in (*left, *constant, *answers)]):
            raise SuiteError(f"There is nothing to model: each of {listing(profiles)} is a time, a key or constant.")
        if any(reasons.values()):
            columns, checks = kinds.variables(rest, asked)
            notes += [f"Columns that {why} are not modelled: {listing(x)}." for why, x in reasons.items() if x]
            notes += [x.message for x in checks]
    return Series(time, columns, [name for name, x in profiles.items() if _may_count(x)], notes)


def _is_part(profile: kinds.Profile) -> bool:
    """Whether it holds a part of a date, such as the month or the time of day."""
    texts = [f" {x}" for x in list(profile.uses)[:20]]
    return bool(_PART.fullmatch(profile.name.strip())) or all(re.fullmatch(CLOCK, x) for x in texts)


def _tied(found: Columns, profiles: Mapping[str, kinds.Profile], runs: Array, time: str, at: int) -> SuiteError:
    column = found.labels[time]
    groups = (x.name for x in profiles.values() if x.name != time and 1 < len(x.uses) <= len(found) / 2)
    fitting = next((name for name in groups if not runs.any() and repeat(runs, column, found.labels[name]) is None), "")
    return SuiteError(
        f"Row {found.rows[at]} repeats the {shown(time)} {shown(label(column.spellings[column.codes[at]]))}, so the "
        f"order of the steps is unknown. If the file holds several series, name the column that tells them apart with "
        f"--sequence{f' (such as --sequence {shown(fitting)})' * bool(fitting)}. Otherwise name another --time, or add "
        "--file-order to take the rows as they come, oldest first."
    )


def _may_count(profile: kinds.Profile) -> bool:
    values = values_of(list(profile.uses)) if profile.numeric else np.zeros(0)
    return len(values) > 0 and bool(((values >= 0) & (values % 1 == 0)).all() and values.min() < 20)
