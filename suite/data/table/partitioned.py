"""A table whose queries run on each partition, where it is. Only their answers come back."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias
from uuid import uuid4

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from suite.core.parallel import cluster
from suite.core.parts import Parts
from suite.data.sources.frames import is_dask
from suite.data.sources.opening import open_source
from suite.data.sources.parquet import Dataset
from suite.data.sources.partitions import partitions
from suite.data.sources.source import Source, common_type
from suite.data.sources.tablelike import TableLike
from suite.data.sources.wanted import Wanted
from suite.data.table.engine import open_engine, readable_as
from suite.data.table.query import Row, Table, open_table
from suite.data.table.scanning import Styles, scan, settled
from suite.data.table.staging import Staged, for_queries, scanned, staged

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from suite.core._dask import DaskParts

SHUFFLED_ROWS = 250_000  # In a piece. A shuffle holds several copies of the piece that it is sending.


class _Part(NamedTuple):
    """A partition, and what makes it look like the whole table: decimal commas, its first row and column types."""

    table: pd.DataFrame | Dataset
    wanted: Wanted
    commas: Collection[str]
    start: int
    schema: pa.Schema


Piece: TypeAlias = _Part | pa.Table | Path  # A partition as it came or, after a shuffle, in memory or in a file.
Definitions: TypeAlias = dict[str, str | pa.Table]


class Partitioned(Table):
    """A part keeps nothing between queries, so each query takes along the definitions that it needs.

    ``spans`` are the parts' names and row numbers.
    """

    def __init__(
        self,
        source: Source,
        shape: Staged,
        engine: DuckDBPyConnection,
        scratch: Path,
        parts: Parts[Piece],
        spans: Sequence[tuple[str, range]] = (),
    ) -> None:
        super().__init__(source, shape, engine)
        self._source, self._shape, self._scratch, self._parts, self._spans = source, shape, scratch, parts, spans
        self._definitions: Definitions = {}

    def rows(self, sql: str) -> list[Row]:
        return [row for rows in self._parts.gather(_rows, sql, self._needed(sql), self.name) for row in rows]

    def keep(self, query: str) -> str:
        self._definitions[name := self._new_name()] = query
        return name

    def share(self, columns: Mapping[str, Sequence[object]]) -> str:
        self._definitions[name := self._new_name()] = pa.table(columns)
        return name

    def together(self, query: str, column: str) -> tuple[Table, str]:
        import dask.dataframe as dd

        from suite.core._dask import DaskParts, deferred

        query = f"SELECT *, hash({column}) AS place FROM ({query})"
        needed = self._needed(query)
        _define(self._engine, needed)  # Here the table has its columns and no rows.
        shape = _as_frame(pa.table(self._engine.sql(query)))
        pieces = [
            deferred(_piece, [query, start, needed, self.name], name, item)
            for item, (name, span) in zip(self._parts.items, self._spans, strict=True)
            for start in span[::SHUFFLED_ROWS]
        ]
        shuffled = dd.from_delayed(pieces, meta=shape, verify_meta=False).shuffle("place", ignore_index=True)
        parts = DaskParts[pd.DataFrame](
            shuffled.to_delayed(), [f"{at} by {column}" for at in range(shuffled.npartitions)]
        )
        held: Parts[Piece] = parts.apply(_as_arrow) if cluster() else _on_disk(parts, self._scratch)
        return Partitioned(self._source, self._shape, self._engine, self._scratch, held), "source"

    def _needed(self, sql: str) -> Definitions:
        needed: Definitions = {}
        for name in re.findall(r"\bwork\d+\b", sql):
            definition = self._definitions[name]
            needed |= (self._needed(definition) if isinstance(definition, str) else {}) | {name: definition}
        return needed


def _define(engine: DuckDBPyConnection, definitions: Definitions) -> None:
    for name, definition in definitions.items():
        if isinstance(definition, str):
            engine.execute(f"CREATE VIEW {name} AS {definition}")
        else:
            engine.register(name, definition)


@contextmanager
def _opened(part: Piece, definitions: Definitions, name: str) -> Iterator[DuckDBPyConnection]:
    with ExitStack() as stack, open_engine() as (engine, scratch), readable_as(name):
        if isinstance(part, _Part):
            source = stack.enter_context(open_source(part.table, part.wanted))
            cells = scanned(source, engine) or staged(source, engine, scratch, *part[2:])[0]
            assert cells  # Empty partitions were left out.
            cells.relation.create_view("source")
        else:
            engine.register("source", pq.read_table(part) if isinstance(part, Path) else part)
        _define(engine, definitions)
        yield engine


def _rows(part: Piece, sql: str, definitions: Definitions, name: str) -> list[Row]:
    with _opened(part, definitions, name) as engine:
        return engine.execute(sql).fetchall()


def _piece(part: Piece, sql: str, start: int, definitions: Definitions, name: str) -> pd.DataFrame:
    with _opened(part, definitions, name) as engine:
        return _as_frame(pa.table(engine.sql(f"FROM ({sql}) WHERE row >= {start} AND row < {start + SHUFFLED_ROWS}")))


def _as_frame(cells: pa.Table) -> pd.DataFrame:
    return cells.to_pandas(types_mapper=pd.ArrowDtype)  # These types don't change when a cell is empty.


def _as_arrow(frame: pd.DataFrame) -> pa.Table:
    return pa.Table.from_pandas(frame.drop(columns="place"), preserve_index=False)


def _on_disk(parts: DaskParts[pd.DataFrame], folder: Path) -> DaskParts[Piece]:
    """With no workers to hold the parts, files do, so that memory stays flat."""
    from suite.core._dask import DaskParts, held

    return DaskParts(list(map(held, parts.gather(_written, folder))), parts.names)


def _written(frame: pd.DataFrame, folder: Path) -> Path:
    pq.write_table(_as_arrow(frame), path := folder / f"{uuid4().hex}.parquet")
    return path


def _outline(
    part: pd.DataFrame | Dataset, wanted: Wanted, commas: Collection[str]
) -> tuple[int, dict[str, pa.DataType], Styles]:
    """A partition's number of rows, each column's type or null if it has no value, and how it writes numbers."""
    size, kinds, styles = 0, dict[str, pa.DataType](), Styles()
    with open_source(part, wanted) as source:
        for _, cells in scan(source, for_queries, styles, commas):
            size += len(next(iter(cells.values())))
            kinds |= {x: y.type if y.null_count < len(y) else kinds.get(x, pa.null()) for x, y in cells.items()}
    return size, kinds, styles


@contextmanager
def open_parts(table: TableLike, wanted: Wanted) -> Iterator[Table]:
    """``open_table``, but a Dask DataFrame, or a set of files when there is a cluster, stays in its partitions."""
    if (parts := partitions(table, wanted)) is None:
        with open_table(table, wanted) as opened:
            yield opened
        return
    from suite.core._dask import DaskParts, deferred

    def outlined(
        commas: Collection[str],
    ) -> tuple[tuple[Sequence[int], list[dict[str, pa.DataType]], Collection[str]] | None, Sequence[Styles]]:
        sizes, kinds, styles = zip(*parts.gather(_outline, wanted, commas), strict=True)
        return (sizes, list(filter(None, kinds)), commas) if any(sizes) else None, styles

    with open_source(table, wanted) as source, open_engine() as (engine, scratch):
        sizes, kinds, commas = settled(outlined, source.name)
        types = {name: common_type({own[name] for own in kinds}) for name in kinds[0]}
        schema = pa.schema(
            {"row": pa.int64()}
            | {x: pa.float64() if x[0] == "n" and not pa.types.is_boolean(y) else y for x, y in types.items()}
        )
        items, spans, start = [], [], int(not is_dask(table))  # A file's rows count from 1.
        for item, name, size in zip(parts.items, parts.names, sizes, strict=True):
            if size:
                items.append(deferred(_Part, [wanted, commas, start, schema], name, item))
                spans.append((name, range(start, start := start + size)))
        direct = scanned(source, engine)
        shape = Staged(direct.relation.limit(0) if direct else engine.from_arrow(schema.empty_table()))
        yield Partitioned(source, shape, engine, scratch, DaskParts(items, [name for name, _ in spans]), spans)
