"""Metrics taken apart into terms: figures of a unit that an engine can sum, and that add over rows, days and parts."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from suite.ab.design.events import EventMetric, share_of
from suite.ab.reduction.question import Question
from suite.core.errors import SuiteError, listing, shown, unknown
from suite.core.names import Label, as_list, label, match
from suite.data.parsing.times import DAY

_TOTALS = re.compile(r"\s*(sum|count)\((.*?)\)\s*/\s*(sum|count)\((.*)\)\s*", re.IGNORECASE)
_CALL = re.compile(r"\s*(sum|max|mean|count|median|p\d+(?:\.\d+)?)\((.*)\)\s*", re.IGNORECASE)
MOST_STEPS = 20


class Filter(NamedTuple):
    column: str
    values: tuple[Label, ...]


class Selection(NamedTuple):
    """The events that count. ``start`` and ``end`` are microseconds since exposure."""

    where: tuple[Filter, ...] = ()
    start: int | None = 0
    end: int | None = None
    after: Selection | None = None

    def steps(self) -> list[Selection]:
        """The funnel up to and including this."""
        return [*(self.after.steps() if self.after else ()), self]


class Term(NamedTuple):
    """``how`` is 'sum', 'count', 'max', 'any' for a count of those that aren't 0, 'values' for them all, or 'odd',
    which shows any that isn't 0 or 1. Only rows that fill both ``column`` and ``needs`` count.
    """

    how: str
    column: str | None = None
    needs: str | None = None
    events: Selection = Selection()


class Figure(NamedTuple):
    """A number for each unit: a term, perhaps ``over`` another. It is ``empty`` where no row counts."""

    term: Term
    over: Term | None = None
    empty: float | None = None
    cap: float = math.inf


@dataclass(frozen=True)
class Formula:
    """The mean of ``top`` over units, the ratio of its total to that of ``bottom``, or a quantile of ``rows``.

    A formula ``of_rows`` is a mean of rows, so it is a ratio only where a unit can have several.
    """

    name: str
    top: Figure
    bottom: Figure | None = None
    of_rows: bool = False
    rows: Term | None = None
    share: float | None = None
    row_cap: float | None = None
    odd: Term | None = None
    note: str = ""

    @property
    def events(self) -> Selection:
        return self.top.term.events

    @property
    def terms(self) -> list[Term]:
        figures = filter(None, (self.top, self.bottom))
        return [*filter(None, (*(term for x in figures for term in x[:2]), self.rows, self.odd))]


def columns_of(metric: str) -> list[str]:
    """The columns that a metric's name refers to, unless one has that very name."""
    if found := _TOTALS.fullmatch(metric) or _CALL.fullmatch(metric):
        return [column for column in found.groups()[1::2] if column.strip()]
    return metric.split("/") if metric.count("/") == 1 else []


def denominator_of(metric: str) -> list[str]:
    """The column, if any, that a metric's name divides by."""
    if found := _TOTALS.fullmatch(metric):
        return [found[4]] * (found[3].lower() == "sum")
    return columns_of(metric)[1:]


def selections_of(question: Question) -> dict[str, Selection]:
    """Each event metric's events, by its name."""
    named = {x.name: x for x in (*question.covariates, *question.metrics) if isinstance(x, EventMetric)}

    def selection(metric: EventMetric, depth: int) -> Selection:
        if depth > MOST_STEPS:
            raise SuiteError(f"The funnel of {shown(metric.name)} runs in a circle, or has over {MOST_STEPS} steps.")
        step = metric.after
        if isinstance(step, str):
            step = named[match(step, named, "step", f"before {shown(metric.name)}")]
        elif isinstance(step, Mapping):
            step = EventMetric(metric.name, where=step, window=metric.window if _ends_by_exposure(metric) else None)
        start, end = (None if x is None else round(x * DAY) for x in metric.window or (0, None))
        where = tuple(Filter(label(column), tuple(as_list(x))) for column, x in (metric.where or {}).items())
        return Selection(where, start, end, selection(step, depth + 1) if step else None)

    return {name: selection(metric, 1) for name, metric in named.items()}


def _ends_by_exposure(metric: EventMetric) -> bool:
    return metric.window is not None and metric.window[1] is not None and metric.window[1] <= 0


def refuse_misplaced(question: Question, with_exposures: bool) -> None:
    """Refuse an event metric that has no exposures to count from, or whose window is on the wrong side of them."""
    for given, wanted in ((question.metrics, False), (question.covariates, True)):
        for metric in (x for x in given if isinstance(x, EventMetric)):
            if not with_exposures:
                raise SuiteError(
                    f"{shown(metric.name)} counts events since exposure, so it needs exposures= (--exposures)."
                )
            if wanted and (not _ends_by_exposure(metric) or metric.aggregate == "median" or metric.aggregate[0] == "p"):
                raise SuiteError(
                    f"The covariate {shown(metric.name)} must be a figure of each unit from before its exposure, since "
                    "the treatment may move anything later. Give it a window such as (-14, 0)."
                )
            if not wanted and _ends_by_exposure(metric):
                raise SuiteError(
                    f"The window of {shown(metric.name)} ends before exposure, so it is a covariate. Pass it in "
                    "covariates= (--covariate)."
                )


def formulas_of(
    question: Question, columns: Collection[str], header: Sequence[str], where: str, of_events: bool
) -> tuple[list[Formula], list[Formula]]:
    """Those of the metrics, and those of the covariates that come from events."""
    selections = selections_of(question)

    def formula(metric: str | EventMetric) -> Formula:
        if isinstance(metric, EventMetric):
            return _of_events(metric, selections[metric.name])
        for column in [] if metric in columns else columns_of(metric) or [metric] * (not _is_call(metric)):
            if column not in columns:
                raise unknown("column", column, [x for x in header if x.strip()], f"in {where}")
        found = _named(metric, metric in columns, question.unit is not None, 0.0 if of_events else None)
        if found.of_rows and found.bottom and metric in question.caps:
            return replace(found, rows=found.top.term._replace(how="values"))
        return found

    return list(map(formula, question.metrics)), [formula(x) for x in question.covariates if not isinstance(x, str)]


def _is_call(metric: str) -> bool:
    return bool(_TOTALS.fullmatch(metric) or _CALL.fullmatch(metric))


def _named(name: str, is_column: bool, units: bool, empty: float | None) -> Formula:
    """'revenue', 'clicks/views', 'sum(revenue)', 'sum(clicks)/count()' or 'p95(load_ms)'."""
    if is_column:
        count = Figure(Term("count", name), empty=0.0) if units else None
        return Formula(name, Figure(Term("sum", name), empty=empty), count, of_rows=True, odd=Term("odd", name))
    if found := _TOTALS.fullmatch(name):
        top, bottom = (Figure(_term(found[at], found[at + 1], name), empty=0.0) for at in (1, 3))
        return Formula(name, top, bottom)
    if not (found := _CALL.fullmatch(name)):
        over, under = name.split("/")
        top, bottom = (
            Figure(Term("sum", a, b if units else None), empty=empty) for a, b in ((over, under), (under, over))
        )
        return Formula(name, top, bottom)
    term = _term(found[1], found[2], name)
    if term.column is None and not units:
        raise SuiteError(f"{name} counts each unit's rows, so it needs unit= (--unit).")
    return _aggregated(name, term, empty)


def _term(how: str, column: str, name: str) -> Term:
    if not column.strip() and how.lower() != "count":
        raise SuiteError(f"{shown(name)} needs a column between its brackets, as in {how}(revenue).")
    return Term(how.lower(), column if column.strip() else None)


def _aggregated(name: str, term: Term, empty: float | None) -> Formula:
    count, odd = term._replace(how="count"), term._replace(how="odd")
    if share := share_of(term.how):
        return Formula(name, Figure(count, empty=empty), rows=term._replace(how="values"), share=share)
    if term.how == "mean":
        return Formula(name, Figure(term._replace(how="sum"), count, empty), odd=odd)
    if term.how == "any":
        return Formula(name, Figure(term if term.column else count, empty=0.0, cap=1.0))
    return (
        Formula(name, Figure(term, empty=empty), odd=odd)
        if term.how == "max"
        else Formula(name, Figure(term, empty=0.0))
    )


def _of_events(metric: EventMetric, events: Selection) -> Formula:
    term = Term(metric.aggregate, None if metric.column is None else label(metric.column), None, events)
    found = _aggregated(metric.name, term, metric.otherwise or 0.0)
    note = f"{_subject(metric)}{''.join(_clauses(events))}."
    if metric.otherwise is None:
        had = Figure(term._replace(how="count"), empty=0.0, cap=1.0)
        return replace(found, bottom=had, note=f"{note} Units with no such event are left out.")
    if metric.aggregate in ("mean", "max"):
        note += f" A unit with none counts as {metric.otherwise:g}."
    return replace(found, odd=None if metric.otherwise else found.odd, note=note)


def _subject(metric: EventMetric) -> str:
    if metric.aggregate in ("any", "count"):
        return "Whether a unit has an event" if metric.aggregate == "any" else "The number of a unit's events"
    whose = "an arm's" if share_of(metric.aggregate) else "a unit's"
    return f"The {metric.aggregate} of {metric.column} over {whose} events"


def _clauses(events: Selection) -> Iterator[str]:
    yield _where(events)
    start = (events.start or 0) / DAY
    yield f", from day {start:g} " + ("on" if events.end is None else f"up to day {events.end / DAY:g}")
    if events.after:
        yield f", after one{_where(events.after)}"


def _where(events: Selection) -> str:
    tests = [f"{x.column} is {'one of ' * (len(x.values) > 1)}{listing(x.values, 5)}" for x in events.where]
    return f" where {' and '.join(tests)}" * bool(tests)
