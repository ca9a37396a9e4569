"""Finding the header row of a text file or a sheet, and the rows that are not data."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from suite.core.errors import SuiteError, shown
from suite.core.names import fold
from suite.data.parsing.marks import NO_NUMBER
from suite.data.parsing.numbers import values_of
from suite.data.sources.wanted import Wanted, words

SEARCHED_ROWS = 100
SURVEY_WORDS = frozenset(["Response", "Open-Ended Response"])
FOOT_ROWS = 3  # A row of totals may have notes below it.
TOTALS = re.compile(r"(?i)\W*((grand )?total[se]?|sum|summe|gesamt|totaal|итого|合計|合计|总计|총계|합계)[\W\d]*")


def find_header(rows: Sequence[Sequence[str]], wanted: Wanted) -> tuple[tuple[int, int], int]:
    """How well the best row serves as a header, and its position.

    The header is the first row with the most wanted names. With none to go by, it is the first row that is nearly as
    full as the fullest, which passes over titles. If that is plainly data, the header is the sparser row above it.
    """
    names = set(map(words, wanted.names))
    filled = [sum(map(bool, map(str.strip, row))) for row in rows]
    named = [len(names.intersection(map(words, set(row)))) for row in rows]
    if not any(filled):
        return (0, 0), 0
    if max(named):
        best = max(range(len(rows)), key=lambda i: (named[i], filled[i] > 1, -i))
    else:
        fullest = max(filled, key=lambda count: (filled.count(count) * count, count))
        best = next(i for i, row in enumerate(rows) if filled[i] and filled[i] + (not row[0].strip()) >= fullest)
        if best and _is_data(rows, best):
            best -= 1 + (best > 1 and not SURVEY_WORDS.isdisjoint(rows[best - 1]))
    return (named[best], filled[best]), best


def _is_data(rows: Sequence[Sequence[str]], at: int) -> bool:
    """Whether a row holds data, and so the row above it is no title. Years may well be the names of columns."""
    row, above = rows[at], [bool(cell.strip()) for cell in rows[at - 1]]
    numbers = [x for x in values_of(row) if x == x and not 1900 <= x <= 2100]
    if not any(above) or (above.index(True) == [*map(bool, map(str.strip, row))].index(True) and sum(above) == 1):
        return any(above) and len(numbers) == len(row)
    return bool(numbers) or any(x == y != "" for later in rows[at + 1 :] for x, y in zip(row, later, strict=False))


def first_row(rows: Sequence[Sequence[str]], header: int, source: str) -> int:
    """Where the data starts. Survey tools' further header rows are passed over, and any other is refused."""
    below = rows[header + 1 : header + 3]
    if survey := [at for at, row in enumerate(below) if row and all('"ImportId"' in cell for cell in row)]:
        return header + survey[0] + 2
    if len(rows) < header + 3:
        return header + 1
    cells = {at: cell.strip() for at, cell in enumerate(below[0]) if fold(cell) not in NO_NUMBER}
    later = {at: Counter(row[at].strip() for row in rows[header + 2 :] if at < len(row)) for at in cells}
    new, titles = {at: cell for at, cell in cells.items() if cell not in later[at]}, dict(enumerate(rows[header]))
    if (
        any(x in SURVEY_WORDS or (" " in x and x.replace(" ", "") == titles.get(at)) for at, x in new.items())
        and not rows[header + 1][0][:1].isdigit()
    ):
        return header + 2
    if len(new) < len(cells) or not np.isnan(values_of([*cells.values()])).all():
        return header + 1
    for at, cell in cells.items():
        values = [value for value in later[at] if fold(value) not in NO_NUMBER]
        if len(cells) > 1 and len(values) > 1 and not np.isnan(values_of(values)).any():
            raise SuiteError(
                f"Row {header + 2:,} of {source} has only words, with {shown(cell)} above a column of numbers, so it "
                "looks like a second header row. Delete it, or correct that cell."
            )
    return header + 1


def may_be_totals(first_cell: str) -> bool:
    return not first_cell.strip() or bool(TOTALS.fullmatch(first_cell))


def refuse_totals(rows: Sequence[Sequence[str]], last: int, source: str) -> None:
    """Refuse a row of totals at the foot of these rows: the only one called so, or an unnamed one with a sum."""
    firsts = Counter(fold(row[0]) for row in rows if row)
    for back, row in enumerate(rows[: -FOOT_ROWS - 1 : -1]):
        if row and firsts[fold(row[0])] == 1 and may_be_totals(row[0]):
            columns = (values_of(cells) for cells in zip_longest(*rows[: len(rows) - back], fillvalue=""))
            if row[0].strip() or any((x > 0).sum() > 5 and np.isclose(np.nansum(x[:-1]), x[-1], 1e-6) for x in columns):
                raise SuiteError(
                    f"Row {last - back:,} of {source} looks like totals. Delete it or, if it is data, move it up."
                )
        if sum(map(bool, row)) > 1:
            return
