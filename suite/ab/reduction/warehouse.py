"""Observations from Ibis tables. Their database joins, filters and sums, and sends back figures by unit."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from suite.ab.reduction.arranging import Arrays
from suite.ab.reduction.blocks import Block
from suite.ab.reduction.coding import Labels, coded
from suite.ab.reduction.exposures import Exposed, event_roles, ledger_of, with_events
from suite.ab.reduction.formulas import Filter, Formula, Term, formulas_of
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
from suite.ab.reduction.reading import MOST_SHOWN, Roles, Table, read
from suite.ab.reduction.units import Census, of_units
from suite.core.errors import NotApplicable, SuiteError, TooLarge, shown
from suite.core.extras import require
from suite.core.names import Label
from suite.core.parts import Parts
from suite.core.spool import Spool
from suite.data import TableLike
from suite.data.encoding.labels import matching
from suite.data.parsing.numbers import FINITE, LARGEST
from suite.data.parsing.times import COMPACT, DAY, microseconds_in
from suite.data.sources.parquet import dataset_of
from suite.data.table.scanning import no_rows

if TYPE_CHECKING:
    import ibis
else:
    ibis = require("ibis", "warehouse", "A table in a warehouse")

BATCH_ROWS = 2**17
MOST_FILTERED = 100_000  # Different values in a column that a filter names.
BAND_ERRORS = 6  # A quantile's band reaches so many errors of its share, and a quarter of the way to the nearer end.
WEIGHT = "suite_rows"


@contextmanager
def _asking(name: str) -> Iterator[None]:
    """Each database's driver has errors of its own, with no common base."""
    try:
        yield
    except SuiteError:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise SuiteError(f"The database couldn't answer a query on {name}: {reason}") from error


def _batches(expression: ibis.Table, name: str) -> Iterator[pa.RecordBatch]:
    """An answer with no rows is one empty batch."""
    with _asking(name):
        if expression.get_backend().name == "duckdb":  # Ibis 12 can't stream from DuckDB 2.
            reader = expression.to_pyarrow().to_reader(BATCH_ROWS)
        else:
            reader = expression.to_pyarrow_batches(chunk_size=BATCH_ROWS)
        with reader:
            yield next(iter(reader), None) or pa.RecordBatch.from_pylist([], reader.schema)
            yield from reader


@dataclass(frozen=True)
class Remote:
    """A table in a database. ``titles`` gives the column that each wanted name means."""

    table: ibis.Table
    name: str
    roles: Roles
    titles: Mapping[str, str]

    @classmethod
    def of(cls, table: ibis.Table, roles: Roles, name: str) -> Remote:
        header = list(table.columns)
        positions = roles.wanted().given(header).positions(header, name)
        return cls(table, name, roles, {wanted: header[at] for wanted, at in positions.items()})

    def column(self, name: str | None) -> Any:
        """In a type that Arrow takes from every database."""
        kind = (column := self.table[self.titles[str(name)]]).type()
        if kind.is_numeric() or kind.is_boolean() or kind.is_temporal() or kind.is_string():
            return column
        return column.cast("string")

    @property
    def numbers(self) -> list[str]:
        return [x for x in self.roles.wanted().given(self.table.columns).numbers if x in self.titles]

    def number(self, name: str) -> Any:
        kind = (column := self.column(name)).type()
        if kind.is_boolean():
            return column.cast("int32").cast("float64")
        if not kind.is_numeric():
            raise SuiteError(
                f"Column {shown(name)} of {self.name} holds {kind}, not numbers. Cast it in the Ibis table."
            )
        return (
            column.isnan().ifelse(ibis.null(kind), column).cast("float64")
            if kind.is_floating()
            else column.cast("float64")
        )

    def time(self) -> Any:
        """Text would sort by its spelling, so the database reads it as a time."""
        return column.cast("timestamp") if (column := self.column(self.roles.time)).type().is_string() else column

    def microseconds(self) -> Any:
        if not (kind := (column := self.time()).type()).is_numeric():
            stamps = column.cast("timestamp") if kind.is_date() else column
            return stamps.truncate("s").epoch_seconds().cast("int64") * 10**6 + stamps.microsecond()
        last = float(self.answer(self.table.aggregate(last=column.max()))["last"] or 0)
        if COMPACT[0] <= last <= COMPACT[1]:
            raise SuiteError(f"Column {shown(self.roles.time)} of {self.name} has dates as numbers. Cast it to a date.")
        if kind.is_integer() and (step := microseconds_in(last)) >= 1:
            return column.cast("int64") * int(step)
        return (column.cast("float64") * microseconds_in(last)).round().cast("int64")

    def answer(self, expression: ibis.Table) -> dict[str, Any]:
        """A query's one row."""
        with _asking(self.name):
            return dict(expression.to_pyarrow().to_pylist()[0])

    def fetched(self, expression: ibis.Table, roles: Roles, spool: Spool, repeated: bool = False) -> Table:
        """Read an answer as any table is read. ``repeated`` turns each row back into those that it stands for."""
        path, size = spool.new_path(".parquet"), 0
        with pq.ParquetWriter(path, schema := expression.schema().to_pyarrow()) as writer:
            for batch in _batches(expression, self.name):
                ends = np.cumsum(batch[WEIGHT] if repeated else np.ones(len(batch), int))
                for start in range(0, total := int(ends[-1]) if len(ends) else 0, BATCH_ROWS):
                    rows = np.searchsorted(ends, np.arange(start, min(start + BATCH_ROWS, total)), side="right")
                    writer.write_batch(batch.take(rows).cast(schema))
                size += total
        if not size:
            raise no_rows(self.name)
        dataset = dataset_of(path)
        assert dataset
        found = read(replace(dataset, name=self.name), roles, spool)
        return replace(found, title="a warehouse", header=list(self.table.columns))

    def roster(self, spool: Spool) -> Table:
        """Each unit's arm, labels and covariates, with its first time."""
        roles = replace(self.roles, metrics=(), weight=WEIGHT)
        names = dict.fromkeys([str(roles.unit), *roles.groups, *roles.covariates])
        cells = {name: self.column(name) for name in names} | ({roles.time: self.time()} if roles.time else {})
        rows = self.table.select(**cells)
        firsts = {roles.time: rows[roles.time].min()} if roles.time and roles.time not in names else {}
        grouped = rows.group_by(list(names)).aggregate(**firsts, **{WEIGHT: rows.count()})
        return self.fetched(grouped.order_by(list(names)) if len(names) > 2 else grouped, roles, spool)

    def outline(self, spool: Spool) -> tuple[Table, dict[Filter, list[Label]]]:
        """Each day's last event and count, which stand for the events, and the spellings that meet each filter."""
        roles, ids = Roles((), self.roles.unit, self.roles.time, weight=WEIGHT), self.column(self.roles.unit)
        rows = self.table.select(id=ids, time=self.time(), day=self.microseconds() // DAY, anonymous=ids.isnull())
        ends = {str(roles.unit): rows.id.min(), str(roles.time): rows.time.max(), WEIGHT: rows.count()}
        found = self.fetched(rows.group_by(["anonymous", "day"]).aggregate(**ends), roles, spool)
        seen = {column: self._spellings(column) for column in {x.column for x in self.roles.filters}}
        met = {
            x: [y for y, fits in zip(seen[x.column], matching(seen[x.column], x.values), strict=True) if fits]
            for x in self.roles.filters
        }
        outline = replace(
            found.outline,
            matched=frozenset(test for test, values in met.items() if values),
            seen={test: seen[test.column][:MOST_SHOWN] for test in met},
        )
        return replace(found, columns=self.numbers, outline=outline), met

    def _spellings(self, column: str) -> list[Label]:
        distinct = self.table.select(value=self.column(column)).distinct().limit(MOST_FILTERED + 1)
        found = [x for batch in _batches(distinct, self.name) for x in batch["value"].drop_null().to_pylist()]
        if len(found) > MOST_FILTERED:
            raise TooLarge(
                f"A filter's column has at most {MOST_FILTERED:,} different values, and {shown(column)} has more."
            )
        return found

    def frame(self, plan: Plan | None, met: Mapping[Filter, list[Label]], labels: Labels | None) -> Frame:
        """The table as the query takes it. With ``labels``, only the rows that have an arm."""
        cells = {"id": self.column(self.roles.unit)} | ({"time": self.microseconds()} if self.roles.time else {})
        for key, name in plan.names.items() if plan else ():
            if isinstance(key, Filter):
                cells[name] = self.column(key.column).isin(met[key]) if met[key] else ibis.literal(False)
            elif isinstance(key, tuple):
                cells[name] = self.number(key[1])
        cells["kept"] = ibis.literal(True)
        if arms := labels and labels.codes.get("arm"):
            column = self.column(arms.column)
            column = column.cast("string") if column.type().is_temporal() or column.type().is_decimal() else column
            cells["kept"] = column.isin(list(arms.known))
        rows: Frame = nw.from_native(self.table.select(**cells))
        return rows.filter(nw.col("kept"))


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
        exposures = ibis.memtable(exposures.iloc[:, kept].set_axis([header[at] for at in kept], axis=1))
    if not isinstance(exposures, ibis.Table):
        raise NotApplicable(
            "The events are in a warehouse, so the exposures must be a table of the same database, or a pandas "
            "DataFrame to upload to it."
        )
    first, second = Remote.of(exposures, roles, "the exposures"), Remote.of(events, event_roles(question), "the events")
    roster, (outline, met) = first.roster(spool), second.outline(spool)
    exposed = Exposed.of(question, roster, outline)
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
        for batch in _batches(query.frame.to_native(), self.remote.name):
            found = ledger_of(query, batch)
            for term in (x for x in query.terms.values() if (np.abs(found[x]) > LARGEST).any()):
                raise SuiteError(f"Column {shown(term.column)} of {self.remote.name} has a value that is not {FINITE}.")
            for term in (x for x in query.terms.values() if x in denominators and (found[x] < 0).any()):
                raise SuiteError(f"Column {shown(term.column)} of {self.remote.name} is a denominator, but is below 0.")
            sizes[-1] += int(found["weight"].sum()) if "weight" in found else len(batch)
            yield found
