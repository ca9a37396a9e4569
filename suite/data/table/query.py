"""A table that is open for SQL. Queries refer to columns by position, so no user's text ever enters them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any, TypeAlias

import pyarrow as pa

from suite.core.errors import SuiteError, TooLarge, shown
from suite.core.names import Label, Name, fold
from suite.data.parsing.dates import CLOCK, parse_days
from suite.data.parsing.marks import NO_NUMBER
from suite.data.parsing.numbers import FINITE, LARGEST
from suite.data.sources.opening import open_source
from suite.data.sources.source import Source, cell_name
from suite.data.sources.tablelike import TableLike
from suite.data.sources.wanted import Wanted
from suite.data.table.engine import open_engine, readable_as
from suite.data.table.scanning import no_rows, settled
from suite.data.table.staging import Staged, scanned, staged

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Row: TypeAlias = tuple[Any, ...]  # Only the query's author knows its types.
MAX_DAYS = 20_000


class Table:
    """An open table, which queries call ``source``. Its methods turn a column's name into a checked SQL expression.

    A table may be in parts, and then a query runs on each. So callers merge rows, and this class is the one-part case.
    """

    def __init__(self, source: Source, cells: Staged, engine: DuckDBPyConnection) -> None:
        self.name, self.index = source.name, source.index
        self.columns, self.header = list(source.positions), [name for name in source.header if name.strip()]
        self._engine, self._names = engine, count()
        relation, self._spellings = cells
        self._types = dict(zip(relation.columns, map(str, relation.types), strict=True))
        relation.create_view("source")

    def rows(self, sql: str) -> list[Row]:
        """Run a query. Each part's rows follow those of the part before."""
        return list(self._engine.execute(sql).fetchall())

    def totals(self, sql: str) -> list[int]:
        """Run a query that gives one row of counts, and add them over the parts."""
        return [sum(column) for column in zip(*self.rows(sql), strict=True)]

    def totals_by(self, sql: str, keys: int) -> dict[Row, list[int]]:
        """The same for a grouped query, whose first columns are its ``keys``."""
        found: dict[Row, list[int]] = {}
        for row in self.rows(sql):
            key, sums = row[:keys], list(row[keys:])
            found[key] = [a + b for a, b in zip(found[key], sums, strict=True)] if key in found else sums
        return found

    def keep(self, query: str) -> str:
        """A name for a query's rows, which later queries will read often."""
        self._engine.execute(f"CREATE TABLE {(name := self._new_name())} AS {query}")
        return name

    def share(self, columns: Mapping[str, Sequence[object]]) -> str:
        """A name for a small table that every part can read."""
        self._engine.register(name := self._new_name(), pa.table(columns))
        return name

    def together(self, query: str, column: str) -> tuple[Table, str]:
        """A table and a name for a query's rows, where those that agree in ``column`` are in the same part."""
        return self, self.keep(query)

    def groups(self, name: str, most: int) -> tuple[str, dict[Label, tuple[Label, int]]]:
        """One of the wanted groups as an expression, and the spelling and count of up to so many of its values."""
        key, spellings = self._key(column := f"g{self.columns.index(name)}", False), self._spellings.get(column)
        found = self.totals_by(f"SELECT {key}, count(*) FROM source GROUP BY 1 LIMIT {most}", 1).items()
        return key, {x: (x if x is None or spellings is None else spellings[x], n) for (x,), (n,) in found}

    def is_boolean(self, name: str) -> bool:
        """Whether the column is stored as true and false."""
        return self._types[f"n{self.columns.index(name)}"] == "BOOLEAN"

    def key(self, name: str) -> str:
        """One of the wanted labels as something to group by, with NULL for an empty cell. Nothing is folded."""
        return self._key(f"c{self.columns.index(name)}", True)

    def _key(self, column: str, trimmed: bool) -> str:
        if (kind := self._types[column]) == "VARCHAR":
            return f"CASE WHEN trim({column}) <> '' THEN {column} END" if trimmed else column
        if kind in ("FLOAT", "DOUBLE"):
            return f"nullif({column}, 'NaN'::{kind})"
        return column if kind == "BOOLEAN" or kind.endswith(("INT", "INTEGER")) else f"{column}::VARCHAR"

    def number(self, name: str) -> str:
        """One of the wanted numbers, as doubles with NULL for a missing value."""
        column = f"n{self.columns.index(name)}"
        floating = self._types[column] in ("FLOAT", "DOUBLE")
        return f"nullif({column}::DOUBLE, 'NaN'::DOUBLE)" if floating else f"{column}::DOUBLE"

    def days(self, name: str, dayfirst: bool | None = None) -> tuple[str, list[date | int]]:
        """The distinct days in order, and an expression for each row's position among them."""
        text = f"regexp_replace(({self.key(name)})::VARCHAR, '{CLOCK}', '')"
        if self._types[column := f"c{self.columns.index(name)}"].startswith(("DATE", "TIMESTAMP")):
            text = f"{column}::DATE::VARCHAR"
        found = self.rows(f"SELECT DISTINCT {text} AS day FROM source WHERE day IS NOT NULL")
        spellings = sorted({spelled for (spelled,) in found if fold(spelled) not in NO_NUMBER})
        parsed, _ = parse_days(spellings, dayfirst, f"column {shown(name)} of {self.name}")
        unread = {spelled: 1 for spelled, day in parsed.items() if day is None}
        if unread:
            self.refuse_first(name, f"{self.lookup(text, unread)} = 1", "a full date, written like the others")
        if len({type(day) for day in parsed.values()}) != 1:
            raise SuiteError(f"Column {shown(name)} of {self.name} must hold dates or day numbers.")
        days = sorted({day for day in parsed.values() if day is not None})
        if len(days) > MAX_DAYS:
            raise TooLarge(f"Column {shown(name)} of {self.name} has {len(days):,} days. The limit is {MAX_DAYS:,}.")
        position = {day: number for number, day in enumerate(days)}
        return self.lookup(text, {spelled: position[day] for spelled, day in parsed.items() if day is not None}), days

    def lookup(self, expression: str, values: Mapping[Name, object]) -> str:
        """An expression for ``values[expression]``, which is NULL where there is none."""
        name = self.share({"looked_up": list(values), "found": list(values.values())})
        return f"(SELECT found FROM {name} WHERE looked_up = {expression})"

    def refuse_first(self, name: str, condition: str, expected: str) -> None:
        """Refuse the first row that meets the condition, if any does."""
        column = next(x for role in "cn" if (x := f"{role}{self.columns.index(name)}") in self._types)
        query = f"SELECT min(row), arg_min({column}::VARCHAR, row) FROM source WHERE {condition}"
        if firsts := [first for first in self.rows(query) if first[0] is not None]:
            row, value = min(firsts)
            cell = cell_name(row if self.index is None else self.index[row], self.name, value, name)
            raise SuiteError(f"{cell}, which is not {expected}.")

    def _new_name(self) -> str:
        return f"work{next(self._names)}"


@contextmanager
def open_table(table: TableLike, wanted: Wanted) -> Iterator[Table]:
    """Open a file, a glob or a frame for queries that stream through it."""
    with open_source(table, wanted) as source, open_engine() as (engine, scratch), readable_as(source.name):
        if (cells := scanned(source, engine)) is None:
            parse = partial(staged, source, engine, scratch)
            yield Table(source, settled(parse, source.name, source.separator), engine)
            return
        opened = Table(source, cells, engine)
        if not opened.rows("SELECT 1 FROM source LIMIT 1"):
            raise no_rows(source.name)
        for name in (x for x in source.wanted.numbers if x in opened.columns and opened.number(x).startswith("nullif")):
            opened.refuse_first(name, f"abs({opened.number(name)}) > {LARGEST}", FINITE)
        yield opened
