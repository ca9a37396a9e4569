"""An Ibis table: its columns as the query takes them, and the small answers that stand for its rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import ibis
import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from suite.ab.reduction.coding import Labels
from suite.ab.reduction.formulas import Filter
from suite.ab.reduction.query import Frame, Plan
from suite.ab.reduction.reading import MOST_SHOWN, Roles, Table, met_by, read
from suite.core.errors import SuiteError, TooLarge, shown
from suite.core.names import Label
from suite.core.spool import Spool
from suite.data.encoding.labels import matching
from suite.data.parsing.times import COMPACT, DAY, microseconds_in
from suite.data.sources.parquet import dataset_of
from suite.data.table.scanning import no_rows

BATCH_ROWS = 2**17
MOST_FILTERED = 100_000  # Different values in a column that a filter names.
WEIGHT = "suite_rows"
ZONED = r":[0-9][0-9]([.][0-9]+)? *([-+zZ]|[A-Z]+[CT])"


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


def batches_of(expression: ibis.Table, name: str) -> Iterator[pa.RecordBatch]:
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

    def ids(self) -> Any:
        """With NULL for a blank one."""
        column = self.column(self.roles.unit)
        return (column.strip() == "").ifelse(ibis.null(column.type()), column) if column.type().is_string() else column

    @cached_property
    def time(self) -> Any:
        """Text would sort by its spelling, so the database reads it. A cast to a plain timestamp drops any zone."""
        if not (column := self.column(self.roles.time)).type().is_string():
            return column
        text = column.strip().nullif("")
        counts = self.answer(self.table.aggregate(all=text.count(), zoned=text.count(where=text.re_search(ZONED))))
        if 0 < counts["zoned"] < counts["all"]:
            raise SuiteError(
                f"Times in column {shown(self.roles.time)} of {self.name} have a time zone, and others there have "
                "none. Give all of them a zone, or none."
            )
        return text.cast("timestamp('UTC')" if counts["zoned"] else "timestamp")

    def microseconds(self) -> Any:
        if not (kind := (column := self.time).type()).is_numeric():
            stamps = column.cast("timestamp")  # Ibis keeps its sessions in UTC.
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
            for batch in batches_of(expression, self.name):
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
        cells = {name: self.column(name) for name in names} | ({roles.time: self.time} if roles.time else {})
        rows = self.table.select(**cells)
        firsts = {roles.time: rows[roles.time].min()} if roles.time and roles.time not in names else {}
        grouped = rows.group_by(list(names)).aggregate(**firsts, **{WEIGHT: rows.count()})
        return self.fetched(grouped.order_by(list(names)) if len(names) > 2 else grouped, roles, spool)

    def outline(self, spool: Spool) -> tuple[Table, dict[Filter, list[Label]]]:
        """Each day's last row and count, which stand for the table, and the spellings that meet each filter."""
        roles, ids = Roles((), self.roles.unit, self.roles.time, weight=WEIGHT), self.ids()
        rows = self.table.select(id=ids, time=self.time, day=self.microseconds() // DAY, anonymous=ids.isnull())
        ends = {str(roles.unit): rows.id.min(), str(roles.time): rows.time.max(), WEIGHT: rows.count()}
        found = self.fetched(rows.group_by(["anonymous", "day"]).aggregate(**ends), roles, spool)
        seen = {column: self._spellings(column) for column in {x.column for x in self.roles.filters}}
        met = {
            x: [y for y, fits in zip(seen[x.column], matching(seen[x.column], x.values), strict=True) if fits]
            for x in self.roles.filters
        }
        outline = replace(
            found.outline,
            matched=frozenset(x for test, values in met.items() for x in met_by(test, values)),
            seen={test: seen[test.column][:MOST_SHOWN] for test in met},
        )
        return replace(found, columns=self.numbers, outline=outline), met

    def _spellings(self, column: str) -> list[Label]:
        distinct = self.table.select(value=self.column(column)).distinct().limit(MOST_FILTERED + 1)
        found = [x for batch in batches_of(distinct, self.name) for x in batch["value"].drop_null().to_pylist()]
        if len(found) > MOST_FILTERED:
            raise TooLarge(
                f"A filter's column has at most {MOST_FILTERED:,} different values, and {shown(column)} has more."
            )
        return found

    def frame(self, plan: Plan | None, met: Mapping[Filter, list[Label]], labels: Labels | None) -> Frame:
        """The table as the query takes it. With ``labels``, only the rows that have an arm."""
        cells = {"id": self.ids()} | ({"time": self.microseconds()} if self.roles.time else {})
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
