"""What kind of thing each column holds, and its states if it can have them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Literal

import numpy as np

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import SuiteError, listing, shown
from suite.core.names import Label, fold, label
from suite.data.encoding.labels import ANSWERS, meanings, merged, uses_of
from suite.data.parsing.dates import CLOCK, read_day
from suite.data.parsing.marks import MAYBE_EMPTY, NO_NUMBER
from suite.data.parsing.numbers import values_of
from suite.data.parsing.order import in_order
from suite.data.sources.wanted import UNTITLED
from suite.data.table.columns import Columns, Spelled

MOST_STATES = 1000
MOST_CODES, LARGEST_CODE = 11, 99  # A rating from 0 to 10 has eleven.
MOST_DATES, MOST_WORDED = 50, 30
UNEVEN = 0.15  # Of their range. A sorted measurement, with its thin tails, strays further from a straight line.
SEEN = 2 * MOST_STATES  # Spellings that are looked at. Several may be one label.
_WITH_UNIT = re.compile(r"([A-Z]{3}|[A-Z]{1,2}\$) ?-?[\d.,' ]*[.,]\d\d|-?\d[\d.,' ]*?\s?([^\W\d]{1,8}|°[CF])")
_PADDED = re.compile(r"\s*0\d+\s*$")  # A postcode or the like.
_ID = re.compile(r"(?i:(.*[^a-z]|user|customer|row)?(id|uuid|guid|key)|id[^a-z].*|index|row)|.*[a-z]I[Dd]")


@dataclass(frozen=True)
class Profile:
    """How often a column uses each of its first spellings, among so many ``rows``. The profiles of its parts add."""

    name: str
    uses: Mapping[Label, int]
    rows: int
    repeats: bool
    declared: bool
    ordered: bool
    incidental: bool

    @classmethod
    def of(cls, column: Spelled) -> Profile:
        first = column
        if len(column.values) > SEEN:
            first = replace(column, values=column.values[:SEEN], codes=column.codes[column.codes < SEEN])
        elif column.declared:  # Its categories are known, and counts only choose between spellings.
            first = replace(column, codes=column.codes[:: 1 + len(column.codes) // SEEN])
        repeats = bool(np.count_nonzero(column.codes >= 0) > len(column.values))
        return cls(
            column.name, uses_of(first), len(column.rows), repeats, column.declared, column.ordered, column.incidental
        )

    def __add__(self, other: Profile) -> Profile:
        uses = Counter(self.uses)
        uses.update(other.uses if len(uses) < SEEN else {x: n for x, n in other.uses.items() if x in uses})
        repeats = self.repeats or other.repeats or max(uses.values(), default=0) > 1
        return replace(self, uses=uses, rows=self.rows + other.rows, repeats=repeats)

    @cached_property
    def _meanings(self) -> dict[Label, Label]:
        return meanings(self.uses, self.ordered)

    @cached_property
    def counts(self) -> Counter[Label]:
        """How many cells have each label."""
        counts = Counter[Label]()
        for spelling, name in self._meanings.items():
            counts[name] += self.uses[spelling]
        return counts

    @cached_property
    def _values(self) -> Array:
        return values_of([x for x in self.uses if not isinstance(x, str) or fold(x) not in NO_NUMBER])

    @cached_property
    def _too_many(self) -> bool:
        count = SEEN if len(self.uses) >= SEEN else len(self.counts)
        return count > MOST_STATES or (
            not self.declared and (count > max(self.rows / 2, 50) or count == self.rows > 15)
        )

    @cached_property
    def numeric(self) -> bool:
        """Whether it holds numbers. A stray word among many doesn't make them labels."""
        return not self.declared and len(self._values) > 0 and bool(np.isnan(self._values).mean() <= 0.1)

    @cached_property
    def kind(self) -> Literal["label", "coded", "measurement", "date", "identifier"]:
        if not self.numeric:
            texts = (re.sub(CLOCK, "", label(x)) for x in list(self._meanings)[:20])
            dated = self._meanings and all(read_day(x, True, True) or read_day(x, False) for x in texts)
            unique = not self.declared and len(self.counts) == self.rows >= 10
            return "date" if dated else "identifier" if self._too_many or unique else "label"
        values = np.unique(self._values[np.isfinite(self._values)])
        if not len(values) or (values % 1).any():
            return "measurement"
        if len(values) <= MOST_CODES and abs(values).max() <= LARGEST_CODE:
            return "coded"
        # Numbers that never repeat, and either rise evenly or leave no gaps, were handed out and not measured.
        even = abs(values - np.linspace(values[0], values[-1], len(values))).max() <= np.ptp(values) * UNEVEN
        in_turn = (even and (np.diff(self._values) > 0).all()) or np.ptp(values) < self.rows
        handed_out = self.rows >= 20 and not self.repeats and in_turn
        return (
            "identifier"
            if handed_out or (not self.repeats and values[0] > 2**53) or _ID.fullmatch(self.name)
            else "measurement"
        )

    @property
    def is_flag(self) -> bool:
        """Whether its only numbers are 0 and 1."""
        return self.numeric and bool(np.isin(self._values, (0, 1)).all())

    @cached_property
    def plain_numbers(self) -> bool:
        """Whether it holds numbers whose order means something."""
        if not self.numeric or any(_PADDED.match(x) for x in self.uses if isinstance(x, str)):
            return False
        if self.kind == "identifier" and _ID.fullmatch(self.name):
            return False
        # A scale may end in '10+'. Among many numbers, such a word is a fault.
        return len(self._values) > MOST_WORDED or not np.isnan(self._values).any()

    @cached_property
    def needs_bins(self) -> bool:
        """Whether it holds numbers that can't each be a state: there are many, or new rows will bring others."""
        if not self.plain_numbers:
            return False
        distinct = len(np.unique(self._values))
        if self.kind != "coded":
            once = sum(count == 1 for count in self.counts.values())
            return distinct > MOST_CODES or (distinct > 5 and once >= distinct / 2)
        # A count, such as that of a person's children, has most rows at its low end and a thin tail.
        uses = [self.counts[x] for x in in_order(self.counts)]
        return distinct >= 5 and int(np.argmax(uses)) < 3 and uses[-1] < sum(uses) / 100

    @cached_property
    def _prose(self) -> bool:
        """Whether most of its filled cells are sentences that differ."""
        texts = [x for x in self.uses if isinstance(x, str)]
        once = sum(self.uses[x] == 1 for x in texts)
        return once >= max(10, len(texts) / 2) and sum(len(x.split()) for x in texts) >= 4 * len(texts)

    @cached_property
    def _amounts(self) -> str:
        """What keeps its many values from being numbers, if they are amounts all the same."""
        if len(self.uses) <= MOST_DATES:
            return ""
        if all(isinstance(x, timedelta) for x in self.uses):
            return "durations: give them as numbers, such as hours"
        found = (_WITH_UNIT.fullmatch(label(x).strip()) for x in self.uses)
        units = Counter(x[1] or x[2] for x in found if x).most_common(1)
        return (
            f"numbers with {shown(units[0][0])}: remove that" if units and units[0][1] >= 0.9 * len(self.uses) else ""
        )

    @property
    def unused(self) -> str:
        """Why a model that takes every column leaves this one out, if it does."""
        if self.kind == "date" and (self._too_many or self.incidental or len(self.uses) > MOST_DATES):
            return "dates"
        if self.kind in ("label", "identifier") and not self.declared and (amounts := self._amounts):
            return amounts
        if self.kind in ("label", "identifier") and not self.declared and self._prose:
            return "free text"
        sparse = self.kind == "label" and not self.declared and len(self.counts) > max(self.counts.total() / 2, 50)
        if self.kind == "identifier" or sparse:
            return "an identifier"
        names_rows = not self.repeats and (self.numeric or UNTITLED.fullmatch(self.name))
        return "an index" if self.incidental and (names_rows or self.kind == "measurement") else ""

    @property
    def stateless(self) -> str:
        """Why it can have neither states nor bins, if so."""
        return "" if self.needs_bins else "an identifier" if self._too_many else "" if self.counts else "empty"

    def states(self) -> tuple[Label, ...]:
        """A categorical's own order, or else sorted. A column that can't be a category is refused."""
        names = [x if isinstance(x, int | float) else str(x) for x in self.counts]
        if not names:
            raise SuiteError(f"Column {shown(self.name)} is empty. Leave it out or, for a network, give its states=.")
        if np.isinf(self._values).any() or {"inf", "-inf"} & {*map(fold, names)}:
            raise SuiteError(f"Column {shown(self.name)} holds an infinity, which is not a category.")
        fractional = self.numeric and bool((self._values % 1 > 0).any())
        if self._too_many or (fractional and len(names) > min(20, max(self.rows / 2, 5))):
            raise SuiteError(
                f"Column {shown(self.name)} has {'over ' * (len(names) > MOST_STATES)}{min(len(names), MOST_STATES):,} "
                f"different values, so it looks {'continuous' if fractional else 'like an identifier or a measurement'}"
                ", not like a category. Bin it, leave it out or, for a network, list its states=."
            )
        return tuple(names if self.declared else in_order(names))

    def doubts(self) -> list[Check]:
        """Cautions about how its labels were read."""
        names, found = list(self.counts), [merged(self._meanings, ANSWERS)]
        if marks := [x for x in names if fold(x) in MAYBE_EMPTY]:
            found.append(f"{listing(marks)} is read as a state. If it means empty, say so with missing= or --missing.")
        loose = [fold(x) if np.isnan(y) else y for x, y in zip(names, values_of(names), strict=True)]
        if alike := [x for x, key in zip(names, loose, strict=True) if loose.count(key) > 1 and not self.ordered]:
            found.append(f"{listing(alike)} are read as different states.")
        return [Check("states", False, f"Column {shown(self.name)}: {message}") for message in found if message]


def profiles(columns: Columns, names: Collection[str] | None = None) -> list[Profile]:
    """Those of the named columns of labels, or of all, for ``Parts.total``."""
    return [Profile.of(column) for name, column in columns.labels.items() if names is None or name in names]


def variables(
    found: Collection[Profile], kept: Collection[str] = (), as_states: bool = False
) -> tuple[list[str], list[Check]]:
    """The columns that say something about their rows, with those that must be ``kept``, and a note on the others.

    With ``as_states``, a column must also have states or bins to give.
    """
    reasons = {x.name: x.unused or (x.stateless if as_states else "") for x in found if x.name not in kept}
    unused = {x.name: x for x in found if reasons.get(x.name)}
    if len(unused) == len(found):
        unused = {name: x for name, x in unused.items() if x.incidental}
    notes = [
        f"{shown(name)} ({reasons[name]})" for name, x in unused.items() if (x.uses or as_states) and not x.incidental
    ]
    more = f" and {len(notes) - 10:,} more" * (len(notes) > 10)
    message = f"Left out: {', '.join(notes[:10])}{more}. To use such a column, name the columns."
    return [x.name for x in found if x.name not in unused], [Check("columns", False, message)] if notes else []
