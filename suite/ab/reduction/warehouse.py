"""Observations from Ibis tables. Their database joins, filters and sums, and sends back figures by unit."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import ibis
import narwhals as nw
import numpy as np
import pandas as pd

from suite.ab.reduction.arranging import Arrays
from suite.ab.reduction.blocks import Block
from suite.ab.reduction.coding import Labels, coded
from suite.ab.reduction.exposures import Exposed, event_roles, ledger_of, with_events
from suite.ab.reduction.formulas import Formula, Term, formulas_of
from suite.ab.reduction.observations import (
    Observations,
    coding_of,
    covariates_of,
    folded,
    folding_of,
    of_table,
    pieces_for,
    roles_of,
    with_units,
)
from suite.ab.reduction.query import Frame, Plan, Query
from suite.ab.reduction.question import Question
from suite.ab.reduction.reading import Table
from suite.ab.reduction.remote import BATCH_ROWS, WEIGHT, Remote, batches_of
from suite.ab.reduction.units import Census, of_units
from suite.core.errors import NotApplicable, SuiteError, shown
from suite.core.parts import Parts
from suite.core.spool import Spool
from suite.data import TableLike
from suite.data.parsing.numbers import FINITE, LARGEST
from suite.data.parsing.times import DAY

BAND_ERRORS = 6  # A quantile's band reaches so many errors of its share, and a quarter of the way to the nearer end.


def of_rows(table: ibis.Table, question: Question, spool: Spool) -> Observations:
    """From one table that holds both the arms and the outcomes."""
    remote = Remote.of(table, roles_of(question), "the table")
    if question.unit is None:  # Rows are the observations, so all that the database can do is count equal ones.
        rows = table.select(**{name: remote.column(name) for name in remote.titles})
        counts = rows.group_by(list(remote.titles)).aggregate(**{WEIGHT: rows.count()})
        counts = counts.order_by(list(remote.titles)) if question.final_size else counts
        return of_table(remote.fetched(counts, remote.roles, spool, repeated=True), question, spool)
    roster = remote.roster(spool)
    formulas = _without_row_caps(formulas_of(question, remote.numbers, roster.header, remote.name, False)[0])
    labels = Labels.of(roster, question)
    coding = coding_of(roster, question, labels)
    folding = replace(folding_of(question, labels, coding.calendar, formulas), by_time=question.time is not None)
    plan = Plan(folding.terms, coding.calendar)
    events, later = remote.frame(plan, {}, labels), False
    if question.time:
        spans = events.group_by("id").agg(first=nw.col("time").min(), last=nw.col("time").max())
        longest = spans.select(days=(nw.col("last") // DAY - nw.col("first") // DAY).max())
        later = bool(remote.answer(longest.to_native())["days"])

    def observations(blocks: Parts[Block], census: Census, size: int) -> Observations:
        census["later"] = later
        covariates = covariates_of(question, labels)
        found = Observations(roster.title, blocks, size, labels, coding.calendar, formulas, covariates, labels.checks)
        return with_units(found, question, roster, census)

    rows = roster.batches.lazily(coded, coding)
    job = _Job(remote, plan, events, None, rows, partial(of_units, folding=folding), observations, spool)
    return job.run(formulas, _cell_size(roster, labels))


def of_events(events: ibis.Table, exposures: TableLike, question: Question, spool: Spool) -> Observations:
    """From a table of events, and exposures in the same database or in a DataFrame, which is then uploaded."""
    roles = roles_of(question, with_metrics=False)
    if isinstance(exposures, pd.DataFrame):
        header = list(map(str, exposures.columns))
        kept = sorted({*roles.wanted().positions(header, "the exposures").values()})
        frame = exposures.iloc[:, kept].set_axis([header[at] for at in kept], axis=1)
        times = {x: y.dt.as_unit("us") for x, y in frame.items() if y.dtype.kind == "M"}  # No database keeps more.
        exposures = ibis.memtable(frame.assign(**{str(name): x for name, x in times.items()}))
    if not isinstance(exposures, ibis.Table):
        raise NotApplicable(
            "The events are in a warehouse, so the exposures must be a table of the same database, or a pandas "
            "DataFrame to upload to it."
        )
    first, second = Remote.of(exposures, roles, "the exposures"), Remote.of(events, event_roles(question), "the events")
    roster, (outline, met) = first.roster(spool), second.outline(spool)
    exposed = Exposed.of(question, roster, outline, first.outline(spool)[0])
    formulas = _without_row_caps(exposed.formulas)
    terms = [x for x in exposed.folding.terms if x.how != "values" or any(x == y.rows for y in formulas)]
    exposed = replace(exposed, formulas=formulas, folding=replace(exposed.folding, terms=terms))
    plan, rows = Plan(terms, exposed.coding.calendar), roster.batches.lazily(coded, exposed.coding)
    frames = second.frame(plan, met, None), first.frame(None, {}, exposed.labels)
    job = _Job(second, plan, *frames, rows, partial(with_events, folding=exposed.folding), exposed.observations, spool)
    return job.run(formulas, _cell_size(roster, exposed.labels))


def _without_row_caps(formulas: list[Formula]) -> list[Formula]:
    return [replace(x, rows=None) if x.of_rows else x for x in formulas]


def _cell_size(roster: Table, labels: Labels) -> float:
    return roster.outline.size / len(labels.arms) / max(len(labels.segments), 1)


@dataclass(frozen=True)
class _Job:
    """The query, and what turns its answers into observations."""

    remote: Remote
    plan: Plan
    events: Frame
    exposures: Frame | None
    roster: Parts[Arrays]
    fold: Callable[[list[Arrays]], tuple[Block, Census]]
    observations: Callable[[Parts[Block], Census, int], Observations]
    spool: Spool

    def run(self, formulas: list[Formula], units: float, reach: float = 1.0) -> Observations:
        """``units`` is the size of a typical cell, and ``reach`` widens the quantiles' bands."""
        plan, sizes = (
            replace(self.plan, bands=self._bands(formulas, units, reach)),
            [len(self.roster.items) * BATCH_ROWS],
        )
        denominators, queries = {x.bottom.term for x in formulas if x.bottom}, plan.queries(self.events, self.exposures)
        ledgers = [self.spool.kept(self._ledgers(query, denominators, sizes)) for query in queries]
        found = self.observations(*folded([self.roster, *ledgers], pieces_for(max(sizes)), self.fold), max(sizes))
        replayed = frozenset(x.name for x in formulas if x.name not in found.growing and x.rows not in plan.bands)
        return replace(found, replayed=replayed, bands=plan.bands, wider=partial(self.run, formulas, units, 3 * reach))

    def _bands(self, formulas: list[Formula], units: float, reach: float) -> dict[Term, tuple[float, float]]:
        """A quantile rests on the values near it. Of the others, only each unit's counts are needed."""
        levels, bands = dict[Term, list[float]](), {}
        for rows, share in ((x.rows, x.share) for x in formulas if x.rows and x.share):
            width = reach * (BAND_ERRORS * math.sqrt(share * (1 - share) / units) + min(share, 1 - share) / 4)
            levels.setdefault(rows, []).extend([share - width, share + width])
        for term, own in levels.items():
            ends = {"low": min(own), "high": max(own)}
            if asked := {x: nw.col("value").quantile(y, "linear") for x, y in ends.items() if 0 < y < 1}:
                found = self.remote.answer(
                    self.plan.values(self.events, self.exposures, term).select(**asked).to_native()
                )
                low, high = (found.get(name) for name in ends)
                bands[term] = -2 * LARGEST if low is None else float(low), 2 * LARGEST if high is None else float(high)
        return bands

    def _ledgers(self, query: Query, denominators: set[Term], sizes: list[int]) -> Iterator[Arrays]:
        sizes.append(0)
        for batch in batches_of(query.frame.to_native(), self.remote.name):
            found = ledger_of(query, batch)
            for term in (x for x in query.terms.values() if (np.abs(found[x]) > LARGEST).any()):
                raise SuiteError(f"Column {shown(term.column)} of {self.remote.name} has a value that is not {FINITE}.")
            for term in (x for x in query.terms.values() if x in denominators and (found[x] < 0).any()):
                raise SuiteError(f"Column {shown(term.column)} of {self.remote.name} is a denominator, but is below 0.")
            sizes[-1] += int(found["weight"].sum()) if "weight" in found else len(batch)
            yield found
