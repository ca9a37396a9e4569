"""A source as a DuckDB relation: ``row``, then labels as c0, c1 and so on, and numbers as n0, n1."""

import glob
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from suite.data.parsing.marks import decoded, is_numeric
from suite.data.sources.parquet import Parquet
from suite.data.sources.source import Source
from suite.data.table.columns import Spelled, Styles, scan

HELD_BYTES = 2**27  # Of parsed cells. The rest of a long file goes to the temporary folder.


def for_queries(
    source: Source, rows: pd.Index, cells: Mapping[str, Any], numbers: Mapping[str, Any]
) -> tuple[pd.Index, dict[str, Any]]:
    """One batch, in types that compare and group as their values do."""
    columns = {}
    for at, name in enumerate(source.positions):
        if name in source.wanted.labels:
            column = decoded(cells[name])
            if pa.types.is_timestamp(column.type) and column.type.tz:
                column = pc.local_timestamp(column)  # A day is the day on the table's own clock.
            elif not pa.types.is_primitive(column.type) and "string" not in str(column.type):
                column = decoded(pa.array(Spelled.of(name, rows, column).texts())).cast(pa.string())
            columns[f"c{at}"] = column.cast(pa.string()) if pa.types.is_null(column.type) else column
        if name in numbers:
            columns[f"n{at}"] = numbers[name]
    return rows, columns


def staged(
    source: Source, engine: Any, scratch: Path, commas: Collection[str], start: int = 0, schema: Any = None
) -> tuple[list[Any], list[Styles]]:
    """Parse once, so that each later query is fast. It gives the relation, unless there are no rows, and the styles."""
    held, size, styles, writer = [], 0, Styles(), None
    with ExitStack() as stack:
        for rows, cells in scan(source, for_queries, styles, commas):
            numbers = rows.to_numpy() if source.index is None else np.arange(start, start := start + len(rows))
            batch = pa.record_batch({"row": numbers, **cells})
            if batch.schema != (schema := schema or batch.schema):
                columns = (
                    pa.nulls(len(x), y) if x.null_count == len(x) else x.cast(y, safe=False)
                    for x, y in zip(batch.columns, schema.types, strict=True)
                )
                batch = pa.record_batch(list(columns), schema=schema)
            held.append(batch)
            if not source.in_memory and (size := size + batch.nbytes) > HELD_BYTES:
                writer = writer or stack.enter_context(pa.ipc.new_file(str(scratch / "cells.arrow"), schema))
                while held:
                    writer.write_batch(held.pop(0))
    if writer:
        from pyarrow import dataset

        return [engine.from_arrow(dataset.dataset(scratch / "cells.arrow", format="ipc"))], [styles]
    return [engine.from_arrow(pa.Table.from_batches(held))] if held else [], [styles]


def scanned(source: Source, engine: Any) -> Any:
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
        roles = {"c": source.wanted.labels, "n": source.wanted.numbers}
        columns += [f"{column} AS {role}{number}" for role, names in roles.items() if name in names]
    variables |= {"files": [glob.escape(str(x.path)) for x in files], "starts": [x.rows.start for x in files]}
    for name, values in variables.items():
        engine.execute(f"SET VARIABLE {name} = ?", [values])
    reader = "read_parquet(getvariable('files'), hive_partitioning = false, union_by_name = true)"
    return engine.sql(f"SELECT {', '.join(columns)} FROM {reader}")
