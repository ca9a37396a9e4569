"""The one query that joins events to exposures, applies windows and funnels, and sums by unit.

It is written in Narwhals, so DuckDB runs it on files and partitions, and Ibis runs it in a warehouse. Its tables have
the columns 'id' and 'time', in microseconds. ``Plan.names`` names the others, so no user's text enters it.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import narwhals as nw

from suite.ab.reduction.calendar import Calendar
from suite.ab.reduction.formulas import Selection, Term
from suite.data.parsing.times import DAY

Frame: TypeAlias = "nw.LazyFrame[Any]"


class Query(NamedTuple):
    """A table with 'id', perhaps 'day' and 'weight', and a column for each of ``terms``."""

    frame: Frame
    terms: Mapping[str, Term]


@dataclass(frozen=True)
class Plan:
    """The terms to find, of which the ``daily`` ones are found for each day too.

    A value beyond its term's band comes back as the band's end.
    """

    terms: Sequence[Term]
    calendar: Calendar
    daily: frozenset[Term] = frozenset()
    bands: Mapping[Term, tuple[float, float]] = field(default_factory=dict)

    @cached_property
    def names(self) -> dict[Hashable, str]:
        """The name of each column of numbers, and of each filter's column of matches."""
        numbers = [("number", name) for term in self.terms for name in (term.column, term.needs) if name is not None]
        filters = [test for term in self.terms for step in term.events.steps() for test in step.where]
        return {key: f"c{at}" for at, key in enumerate(dict.fromkeys([*numbers, *filters]))}

    def queries(self, events: Frame, exposures: Frame | None) -> Iterator[Query]:
        """A row for each unit with the totals, a row for each of its days, and the counts of a quantile's values."""
        rows = self._aged(events, exposures)
        for by_day in (False, True):
            own = [term for term in self.terms if (term in self.daily) == by_day]
            keys = ["id", "day"] if by_day else ["id"]
            if totals := [term for term in own if term.how != "values"]:
                yield self._totals(rows, totals, keys)
            for term in (term for term in own if term.how == "values"):
                value = nw.col("value").clip(*self.bands[term]) if term in self.bands else nw.col("value")
                values = self._values(rows, term, keys).with_columns(value=value)
                yield Query(values.group_by(*keys, "value").agg(weight=nw.len()), {"value": term})

    def values(self, events: Frame, exposures: Frame | None, term: Term) -> Frame:
        """The 'id' and 'value' of each event that counts."""
        return self._values(self._aged(events, exposures), term, ["id"])

    def _aged(self, events: Frame, exposures: Frame | None) -> Frame:
        if exposures is None:
            return events
        known = nw.col("time") <= self.calendar.end_of(None)
        starts = exposures.filter(known).group_by("id").agg(start=nw.col("time").min())
        rows = events.filter(known).join(starts, on="id")
        return rows.with_columns(
            age=nw.col("time") - nw.col("start"), day=(nw.col("time") - self.calendar.origin) // DAY
        )

    def _with_steps(self, rows: Frame, terms: Sequence[Term]) -> tuple[Frame, dict[Selection, str]]:
        """Each row with the age at which its unit first took each earlier step of a funnel."""
        steps, found = dict[Selection, str](), dict[Selection, Frame]()
        for step in dict.fromkeys(x for term in terms for x in term.events.steps()[:-1]):
            steps[step] = f"step{len(steps)}"
            reached = rows.join(found[step.after], on="id") if step.after else rows
            firsts = reached.filter(self._counts(step, steps)).group_by("id")
            found[step] = firsts.agg(nw.col("age").min().alias(steps[step]))
        for step in dict.fromkeys(term.events.after for term in terms if term.events.after):
            rows = rows.join(found[step], on="id", how="left")
        return rows, steps

    def _counts(self, events: Selection, steps: Mapping[Selection, str], *filled: str | None) -> nw.Expr:
        tests = [nw.col(self.names[test]) for test in events.where]
        tests += [~nw.col(self.names["number", name]).is_null() for name in filled if name is not None]
        if self.calendar.until is not None:
            tests += [] if events.start is None else [nw.col("age") >= events.start]
            tests += [] if events.end is None else [nw.col("age") < events.end]
        if events.after:  # Steps can share a moment, as they do where times are whole days, but an event is one step.
            before = nw.col(steps[events.after])
            tests.append(nw.col("age") > before if events.where == events.after.where else nw.col("age") >= before)
        return nw.all_horizontal(*tests or [~nw.col("id").is_null()], ignore_nulls=False)

    def _values(self, rows: Frame, term: Term, keys: Sequence[str]) -> Frame:
        rows, steps = self._with_steps(rows, [term])
        counting = rows.filter(self._counts(term.events, steps, term.column))
        return counting.select(*keys, value=nw.col(self.names["number", term.column]))

    def _totals(self, rows: Frame, terms: Sequence[Term], keys: Sequence[str]) -> Query:
        rows, steps = self._with_steps(rows, terms)
        named = {f"t{at}": term for at, term in enumerate(terms)}
        counting = {name: self._counts(term.events, steps, term.column, term.needs) for name, term in named.items()}
        cells, totals, kept = {}, [], {}
        for name, term in named.items():
            value = nw.lit(1) if term.how == "count" else nw.col(self.names["number", term.column])
            if term.how == "any":
                value = nw.when(value != 0).then(1)
            if term.how == "odd":
                value = nw.when((value == 0) | (value == 1)).then(0).otherwise(2)
            cells[name] = nw.when(counting[name]).then(value)
            totals.append(nw.col(name).sum() if term.how in ("sum", "count", "any") else nw.col(name).max())
            kept[name] = nw.col(name).cast(nw.Float64)
            if term.how == "sum" and self.calendar.until is None:  # Among plain rows, a sum of none is missing.
                totals.append(nw.col(name).count().alias(f"n{name}"))
                kept[name] = nw.when(nw.col(f"n{name}") > 0).then(kept[name])
        rows = rows.filter(nw.any_horizontal(*counting.values(), ignore_nulls=False)).select(*keys, **cells)
        return Query(rows.group_by(*keys).agg(*totals).select(*keys, **kept), named)
