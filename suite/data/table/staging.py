"""A source as a DuckDB relation: ``row``, then labels as c0, c1 and so on, groups as g0 and numbers as n0."""

from __future__ import annotations

import glob
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from suite.core.errors import TooLarge, shown
from suite.data.parsing.marks import Cells, decoded, is_numeric, is_text, texts_of
from suite.data.sources.parquet import Parquet
from suite.data.sources.source import Source, converted
from suite.data.table.columns import Spelled
from suite.data.table.scanning import Styles, scan

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection, DuckDBPyRelation

HELD_BYTES = 2**27  # Of parsed cells. The rest of a long file goes to the temporary folder.
UNPACKED: dict[str, Any] = {"use_dictionary": False, "write_statistics": False, "compression": "none"}
MOST_GROUPS = 100_000


class Staged(NamedTuple):
    """``spellings`` gives the text behind each column of groups that was numbered."""

    relation: DuckDBPyRelation
    spellings: Mapping[str, list[str]] = {}


def for_queries(
    source: Source, rows: pd.Index, cells: Mapping[str, Cells], numbers: Mapping[str, Cells], coded: bool = False
) -> tuple[pd.Index, dict[str, Cells]]:
    """One batch, in types that compare and group as their values do. ``coded`` makes groups of text dictionaries."""
    columns: dict[str, Cells] = {}
    for at, name in enumerate(source.positions):
        for role in (role for role, names in _roles(source).items() if name in names):
            if role == "g" and coded and is_text(decoded(cells[name][:0]).type):
                columns[f"g{at}"] = cells[name].dictionary_encode()
            else:
                columns[f"{role}{at}"] = numbers[name] if role == "n" else _plain(name, rows, cells[name])
    return rows, columns


def _roles(source: Source) -> dict[str, Collection[str]]:
    return {"c": source.wanted.labels, "g": source.wanted.groups, "n": source.wanted.numbers}


def _plain(name: str, rows: pd.Index, cells: Cells) -> Cells:
    if pa.types.is_timestamp((cells := decoded(cells)).type) and cells.type.tz:
        return cast(Cells, pc.call_function("local_timestamp", [cells]))  # A day is the day on the table's own clock.
    if is_text(cells.type) or (pa.types.is_primitive(cells.type) and not pa.types.is_null(cells.type)):
        return cells
    return decoded(pa.array(Spelled.of(name, rows, cells).texts())).cast(pa.string())


def _numbered(name: str, cells: pa.DictionaryArray[Any, Any], known: dict[str, int]) -> Cells:
    """Queries group far faster by numbers than by text."""
    codes = [known.setdefault(x, len(known)) for x in texts_of(cells.dictionary)]
    if len(known) > MOST_GROUPS:
        raise TooLarge(f"Column {shown(name)} has more than {MOST_GROUPS:,} different values, so it can't name groups.")
    unchanged = codes == [*range(len(codes))]
    return cells.indices.cast(pa.int32()) if unchanged else pa.array(codes, pa.int32()).take(cells.indices)


def staged(
    source: Source,
    engine: DuckDBPyConnection,
    scratch: Path,
    commas: Collection[str],
    start: int = 0,
    schema: pa.Schema | None = None,
) -> tuple[Staged | None, list[Styles]]:
    """Parse once, so that each later query is fast. A partition is given its first row and the table's types."""
    import pyarrow.parquet as pq

    held, size, styles, writer, spellings = [], 0, Styles(), None, defaultdict[str, dict[str, int]](dict)
    spilled = str(scratch / "cells.parquet")
    with ExitStack() as stack:
        for rows, cells in scan(source, partial(for_queries, coded=not schema), styles, commas):
            numbers = rows.to_numpy() if source.index is None else np.arange(start, start := start + len(rows))
            cells |= {
                x: _numbered([*source.positions][int(x[1:])], y, spellings[x])
                for x, y in cells.items()
                if isinstance(y, pa.DictionaryArray)
            }
            batch = pa.record_batch({"row": pa.array(numbers), **cells})
            held.append(
                pa.record_batch(list(map(converted, batch.columns, schema.types)), schema=schema) if schema else batch
            )
            if not source.in_memory and (size := size + batch.nbytes) > HELD_BYTES:
                writer = writer or stack.enter_context(pq.ParquetWriter(spilled, held[0].schema, **UNPACKED))
                while held:
                    writer.write_batch(held.pop(0))
    if not writer and not held:
        return None, []
    relation = engine.read_parquet(glob.escape(spilled)) if writer else engine.from_arrow(pa.Table.from_batches(held))
    return Staged(relation, {column: list(known) for column, known in spellings.items()}), [styles]


def scanned(source: Source, engine: DuckDBPyConnection) -> Staged | None:
    """Parquet files whose wanted columns need no parsing are queried where they lie. Anything else gives None."""
    if not isinstance(source, Parquet):
        return None
    files, variables = source.dataset.files, {}
    columns = ["file_row_number + getvariable('starts')[file_index::BIGINT + 1] AS row"]
    for number, (name, at) in enumerate(source.positions.items()):
        field, column = source.dataset.schema.field(at), f"#{at + 1}"
        numeric = is_numeric(field.type) or pa.types.is_boolean(field.type)
        odd = (
            getattr(field.type, "tz", None)
            or pa.types.is_nested(field.type)
            or isinstance(field.type, pa.BaseExtensionType)
        )
        if odd or (name in source.wanted.numbers and not numeric) or any(field.name in x.ranges for x in files):
            return None
        if field.name in files[0].folders:
            variables[f"folder{at}"] = [file.folders.get(field.name) for file in files]
            column = f"getvariable('folder{at}')[file_index::BIGINT + 1]"
        columns += [f"{column} AS {role}{number}" for role, names in _roles(source).items() if name in names]
    variables |= {"files": [glob.escape(str(x.path)) for x in files], "starts": [x.rows.start for x in files]}
    for name, values in variables.items():
        engine.execute(f"SET VARIABLE {name} = ?", [values])
    reader = "read_parquet(getvariable('files'), hive_partitioning = false, union_by_name = true)"
    return Staged(engine.sql(f"SELECT {', '.join(columns)} FROM {reader}"))
