"""Batches as codes, once whole columns have shown their labels and their days."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from suite.ab.checks import merged_labels
from suite.ab.design.options import MAX_ARMS
from suite.ab.reduction.arranging import Arrays, arranged
from suite.ab.reduction.calendar import Calendar
from suite.ab.reduction.question import Question
from suite.ab.reduction.reading import Batch, Table, sort_key
from suite.core.checks import Check
from suite.core.errors import SuiteError, TooLarge, counted, shown
from suite.core.names import Label
from suite.data.encoding.labels import meanings
from suite.data.parsing.ids import MIXER, NO_ID
from suite.data.parsing.times import DAY

MAX_SEGMENTS = 5000
MOST_LABELS = 50  # Of a covariate. Rarer ones count as one.
NO_SEGMENT = "(missing)"


class Codes(NamedTuple):
    """A column's code for each spelling, and for any other cell."""

    column: str
    known: Mapping[Label, int]
    other: int


@dataclass(frozen=True)
class Labels:
    """The arms and segments in order, each label covariate's number of labels, and the ``codes`` of all those."""

    arms: list[Label]
    segments: list[Label]
    levels: Mapping[str, int]
    codes: Mapping[Hashable, Codes]
    checks: list[Check]

    @classmethod
    def of(cls, table: Table, question: Question) -> Labels:
        uses, codes, checks, levels = table.outline.uses, dict[Hashable, Codes](), list[Check](), {}
        arms, segments = list[Label](["all"]), list[Label]()
        if question.arm is not None:
            found = _labels(question.arm, uses[question.arm], "arm", MAX_ARMS, checks)
            arms = sorted(set(found.values()), key=sort_key)
            codes["arm"] = _codes(question.arm, found, arms, -1)
            if blank := sum(n for raw, n in uses[question.arm].items() if raw not in found):
                checks.append(Check("missing_arms", False, f"{counted(blank, 'row')} with no arm left out."))
        if question.by is not None:
            found = _labels(question.by, uses[question.by], "segment", MAX_SEGMENTS, checks)
            named = sorted(set(found.values()), key=lambda x: (*sort_key(x)[:2], str(x)))
            segments = [NO_SEGMENT, *named]
            codes["segment"] = _codes(question.by, found, [None, *named], 0)
        for name in (x for x in question.covariate_columns if x not in table.columns):
            found, sizes = _labels(name, uses[name], "covariate label", MAX_SEGMENTS, checks), Counter[Label]()
            for raw, n in uses[name].items():
                sizes[found.get(raw)] += n
            common = sorted(sizes, key=lambda x: (x is None, -sizes[x], str(x)))[:MOST_LABELS]
            codes["covariate", name] = _codes(name, found, common, len(common) - 1)
            levels[name] = len(common)
        return cls(arms, segments, levels, codes, checks)


def _labels(column: str, uses: Mapping[Label, int], what: str, most: int, checks: list[Check]) -> dict[Label, Label]:
    labels = meanings(uses) if len(uses) <= 3 * most else {}
    if not labels or len(set(labels.values())) > most:
        many = bool(labels) or len(uses) > 3 * most
        amount = f"more than {most:,} different values" if many else "no values"
        raise (TooLarge if many else SuiteError)(f"Column {shown(column)} has {amount}, so it can't name the {what}s.")
    checks += merged_labels(labels, what.partition(" ")[0])
    return labels


def _codes(column: str, labels: Mapping[Label, Label], order: list[Label], other: int) -> Codes:
    position = {name: at for at, name in enumerate(order)}
    return Codes(column, {raw: position.get(name, other) for raw, name in labels.items()}, other)


@dataclass(frozen=True)
class Coding:
    """``timed`` keeps each row's moment as well as its day. A table that ``enrols`` holds exposures."""

    codes: Mapping[Hashable, Codes] = field(default_factory=dict)
    calendar: Calendar = field(default_factory=Calendar)
    spelled: Mapping[str, int] = field(default_factory=dict)
    timed: bool = False
    enrols: bool = False


def coded(batch: Batch, coding: Coding) -> Arrays:
    """A batch's columns, with its 'arm', 'segment', 'day' and 'time'. Rows that belong to no unit's story go."""
    columns, calendar = dict(batch.columns), coding.calendar
    for key, (column, known, other) in coding.codes.items():
        codes, spellings = batch.groups[column]
        table = [*(known.get(x, other) for x in spellings), other]
        unchanged = table == [*range(len(spellings)), -1]
        columns[key] = codes.astype(np.int16) if unchanged else np.array(table, np.int16).take(codes)
    if batch.times and (coding.timed or calendar.until is not None):
        columns["time"] = np.nan_to_num(batch.times.instants(coding.spelled), copy=False, nan=np.inf)
    if batch.times and calendar.until is None:
        columns["day"] = calendar.positions(batch.times.resolved(coding.spelled))
    if "id" not in columns:
        return columns
    usable = columns["id"] != NO_ID
    if "arm" in columns:
        usable &= columns["arm"] >= 0
    if calendar.until is not None:
        usable &= columns["time"] <= calendar.until
    columns = columns if usable.all() else {key: x[usable] for key, x in columns.items()}
    if coding.enrols:
        columns["day"] = ((columns["time"] - calendar.origin) // DAY).astype(np.int16)
    return columns


def split_by_unit(table: Arrays, count: int) -> list[Arrays]:
    """So many tables, each with all the rows of its units, in their order."""
    if count == 1:
        return [table]
    mixed = table["id"].view(np.uint64) * np.uint64(MIXER)
    mixed >>= np.uint64(40)
    mixed *= np.uint64(count)
    mixed >>= np.uint64(24)
    order, starts = arranged(mixed, count)
    wide = order.astype(np.intp)
    columns = {key: x.take(wide, mode="clip") for key, x in table.items()}
    return [{key: x[starts[at] : starts[at + 1]] for key, x in columns.items()} for at in range(count)]


def joined(tables: list[Arrays]) -> Arrays:
    """The rows of one after those of another."""
    return tables[0] if len(tables) == 1 else {key: np.concatenate([x[key] for x in tables]) for key in tables[0]}
