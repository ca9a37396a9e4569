"""Observations from a table of exposures and a table of events."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from suite.ab.design.events import EventMetric
from suite.ab.reduction.arranging import Arrays
from suite.ab.reduction.blocks import Block
from suite.ab.reduction.calendar import Calendar, Clock, coverage, late_start, moment_of, refuse_unlike, strays
from suite.ab.reduction.coding import Coding, Labels, coded
from suite.ab.reduction.formulas import Filter, Formula, Selection, Term, formulas_of, selections_of
from suite.ab.reduction.observations import (
    Observations,
    anonymous,
    clock_of,
    covariates_of,
    folded,
    folding_of,
    pieces_for,
)
from suite.ab.reduction.query import Plan, Query
from suite.ab.reduction.question import Question
from suite.ab.reduction.reading import Batch, Outline, Roles, Table, ids_of
from suite.ab.reduction.units import Census, Folding, of_units, unit_checks
from suite.core.checks import Check
from suite.core.errors import SuiteError, counted, listing, shown, unknown
from suite.core.names import label
from suite.core.parts import Parts
from suite.data.parsing.marks import Cells
from suite.data.parsing.times import DAY
from suite.data.table.engine import open_engine

LARGER_PIECES = 4  # Than those of plain rows, since a query takes time to start.
WHOLE_DAYS = (
    "The events have dates but no time of day, and the exposures have both. So the events of a unit's first day fall "
    "before its exposure, and don't count. To count them, give the exposures as dates too."
)
EVER, SINCE = Term("count", events=Selection(start=None)), Term("count", events=Selection(end=2**62))


class Span(NamedTuple):
    """The first and last moments of a table, its rows that have none, and whether any has a time of day."""

    first: float
    last: float
    undated: int
    timed: bool


def event_roles(question: Question) -> Roles:
    """The roles of the columns in the table of events."""
    built = [x for x in (*question.metrics, *question.covariates) if isinstance(x, EventMetric)]
    filters = {x: 0 for events in selections_of(question).values() for step in events.steps() for x in step.where}
    numbers = [label(x.column) for x in built if x.column is not None]
    named = [x for x in question.metrics if isinstance(x, str)]
    return Roles((), question.unit, question.time, named, numbers, filters=list(filters))


def span_of(table: Table, clock: Clock) -> Span:
    firsts, lasts, undated, timed = zip(*table.batches.gather(_span, clock), strict=True)
    return Span(min(firsts), max(lasts), sum(undated), any(timed))


def _span(batch: Batch, clock: Clock) -> Span:
    assert batch.times
    x = batch.times.instants(clock.spelled)
    undated = np.isnan(x)
    count = batch.columns["weight"][undated].sum() if "weight" in batch.columns else undated.sum()
    first, last = np.fmin.reduce(x, initial=np.inf), np.fmax.reduce(x, initial=-np.inf)
    return Span(first, last, int(count), batch.times.clock is not None)


@dataclass(frozen=True)
class Exposed:
    """An experiment with exposures, before its events are summed. It is the same wherever that then happens."""

    question: Question
    exposures: Table
    events: Table
    labels: Labels
    coding: Coding
    formulas: list[Formula]
    folding: Folding
    checks: list[Check]

    @classmethod
    def of(cls, question: Question, exposures: Table, events: Table, ends: Table | None = None) -> Exposed:
        """``ends`` has the last exposures, if ``exposures`` has only each unit's first."""
        formulas, before = formulas_of(question, events.columns, events.header, events.name, of_events=True)
        _refuse_unlike_ids(question, exposures, events)
        labels, clocks = Labels.of(exposures, question), [clock_of(x, question) for x in (exposures, events)]
        refuse_unlike(*clocks)
        exposed, active = span_of(exposures, clocks[0]), span_of(events, clocks[1])
        exposed = span_of(ends, clocks[0])._replace(first=exposed.first) if ends else exposed
        until = max(exposed.last, active.last)
        if (
            question.until is not None
            and (until := moment_of(question.until, clocks[0], question.dayfirst)) < exposed.first
        ):
            raise SuiteError(f"until is {shown(question.until)}, which is before the first exposure.")
        calendar = Calendar.of_events(clocks[0], exposed.first, until)
        for formula in formulas:
            _refuse_long_window(formula, until - exposed.first)
        checks = [*labels.checks, *anonymous(question, exposures, events)]
        days = sorted({*events.outline.timing.days, *clocks[1].spelled.values()})
        closing = exposed.last + max(formula.events.end or 0 for formula in formulas)
        checks += coverage(calendar, active.last) or (strays(calendar, days, closing) if question.until is None else [])
        checks += late_start(calendar, days[0])
        if exposed.timed and not active.timed:
            checks.append(Check("event_times", False, WHOLE_DAYS))
        if undated := exposed.undated + active.undated:
            checks.append(Check("missing_dates", False, f"{counted(undated, 'row')} with no time left out."))
        checks += _unmatched(formulas[0], events.outline, events.name)
        folding = folding_of(question, labels, calendar, formulas, before)
        folding = replace(folding, terms=[*folding.terms, EVER, SINCE], by_time=True)
        coding = Coding(labels.codes, calendar, clocks[0].spelled, enrols=True)
        return cls(question, exposures, events, labels, coding, formulas, folding, checks)

    @property
    def growing(self) -> list[Formula]:
        return [formula for formula in self.formulas if formula.events.end is None]

    def observations(self, blocks: Parts[Block], census: Census, size: int) -> Observations:
        question, tables = self.question, (self.exposures, self.events)
        if not census["had", EVER]:
            theirs = [f"{listing(x.outline.some_ids) or 'none'} in {x.name}" for x in tables]
            raise SuiteError(
                f"No exposed unit has any event: the tables have no value of {shown(question.unit)} in common. For "
                f"example, there are {theirs[0]}, and {theirs[1]}. Ids are matched exactly as they are written."
            )
        if not census["had", SINCE]:
            raise SuiteError(
                f"Every event in {self.events.name} is from before its unit's first exposure. Are these the events of "
                f"the experiment, and do both tables keep {shown(question.time)} in the same way?"
            )
        assert question.unit is not None
        overlap = (
            f"{census['had', EVER]:,} of {census['units']:,} exposed units have an event at some time, and "
            f"{census['events']:,} events are theirs."
        )
        return Observations(
            f"{self.events.title}, with exposures from {self.exposures.title}",
            blocks,
            size,
            self.labels,
            self.coding.calendar,
            self.formulas,
            covariates_of(question, self.labels),
            [
                *self.checks,
                *unit_checks(census, question.unit, self.labels.arms, True),
                Check("overlap", True, overlap),
            ],
            census,
            frozenset(formula.name for formula in self.growing),
        )


def _refuse_unlike_ids(question: Question, exposures: Table, events: Table) -> None:
    kinds = [table.outline.id_kinds for table in (exposures, events)]
    if all(kinds) and not kinds[0] & kinds[1]:
        held = [f"{min(x.outline.id_kinds)} in {x.name} ({listing(x.outline.some_ids)})" for x in (exposures, events)]
        raise SuiteError(
            f"The ids in column {shown(question.unit)} are of different types: {held[0]}, and {held[1]}. Convert one "
            "to the other's type."
        )


def _refuse_long_window(formula: Formula, span: float) -> None:
    if (needed := formula.events.end or formula.events.start or 0) > span:
        raise SuiteError(
            f"The window of {shown(formula.name)} is longer than the data: it needs {needed / DAY:g} days, and the "
            f"first exposure was {span / DAY:.3g} days before the end. Shorten the window, or wait."
        )


def _unmatched(deciding: Formula, events: Outline, name: str) -> list[Check]:
    """A filter that no event meets is often misspelt. But a guardrail's events, such as crashes, may never come."""
    faults = []
    for test, seen in events.seen.items():
        unmet = [value for value in test.values if (test, value) not in events.matched]
        for value in unmet[:3]:
            reason = str(unknown("value", value, seen, f"in column {shown(test.column)} of {name}"))
            if not seen:
                reason = f"Column {shown(test.column)} of {name} is empty."
            elif isinstance(value, str) and value.startswith(("<", ">", "=", "!=")):
                reason = f"It takes values, not comparisons such as {shown(value)}. Add a column of true and false."
            faults.append(f"No event meets {'a' if len(unmet) == len(test.values) else 'part of a'} filter. {reason}")
            if len(unmet) == len(test.values) and any(test in step.where for step in deciding.events.steps()):
                raise SuiteError(faults[-1])
    return [Check("filters", False, " ".join(dict.fromkeys(faults)))] if faults else []


def of_events(question: Question, exposures: Table, events: Table) -> Observations:
    """DuckDB runs the query on each piece of the two tables, where that piece is."""
    exposed = Exposed.of(question, exposures, events)
    calendar = exposed.coding.calendar
    daily = frozenset(term for formula in exposed.growing for term in formula.terms if term.how != "odd")
    tables = [
        exposures.batches.lazily(coded, exposed.coding),
        events.batches.lazily(coded, Coding({}, calendar, clock_of(events, question).spelled)),
    ]
    size = exposures.outline.size + events.outline.size
    fold = partial(_queried, Plan(exposed.folding.terms, calendar, daily), exposed.folding)
    return exposed.observations(*folded(tables, pieces_for(size / LARGER_PIECES), fold), size)


def _queried(plan: Plan, folding: Folding, tables: list[Arrays]) -> tuple[Block, Census]:
    roster, events = tables
    cells = {
        name: pa.array(events[key] if isinstance(key, Filter) else np.asarray(events[key], float), from_pandas=True)
        for key, name in plan.names.items()
    }
    with open_engine() as (engine, _):
        frames = [
            nw.from_native(engine.from_arrow(pa.table({**_keys(table), **more})))
            for table, more in ((events, cells), (roster, {}))
        ]
        answers = [ledger_of(query, pa.table(query.frame.to_native())) for query in plan.queries(*frames)]
    return with_events([roster, *answers], folding)


def _keys(table: Arrays) -> dict[str, Cells]:
    return {name: pa.array(table[name].astype(np.int64, copy=False)) for name in ("id", "time")}


def ledger_of(query: Query, answer: pa.Table | pa.RecordBatch) -> Arrays:
    """Some of a query's rows, by term."""
    ids = answer["id"]
    found: Arrays = {
        "id": ids_of("id", pd.RangeIndex(len(ids)), ids.combine_chunks() if isinstance(ids, pa.ChunkedArray) else ids)
    }
    found |= {name: np.asarray(answer[name], np.int64) for name in ("day", "weight") if name in answer.column_names}
    return found | {term: np.asarray(answer[name], float) for name, term in query.terms.items()}


def with_events(tables: Sequence[Arrays], folding: Folding) -> tuple[Block, Census]:
    """Units from their exposures and the query's answers. The census says whether any had an event."""
    block, census = of_units(tables, folding)
    census["events"] = int(np.nansum(block.columns[EVER]))
    for term in (EVER, SINCE):
        census["had", term] = int((block.columns.pop(term) > 0).sum())
    return block, census
