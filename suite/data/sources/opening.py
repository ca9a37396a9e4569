"""From whatever a user passes as a table to its source."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import pandas as pd

from suite.core.errors import SuiteError
from suite.core.files import readable
from suite.core.scratch import scratch_folder
from suite.data.sources import frames
from suite.data.sources.parquet import Dataset, Parquet, dataset_of
from suite.data.sources.partitions import Streamed
from suite.data.sources.source import FRAME, Source
from suite.data.sources.tablelike import TableLike
from suite.data.sources.wanted import Wanted


@contextmanager
def open_source(table: TableLike | Dataset, wanted: Wanted) -> Iterator[Source]:
    """Open a table of any kind."""
    if (frame := frames.foreign(table)) is None:
        yield _source(table, wanted)
        return
    import narwhals

    if isinstance(frame, narwhals.DataFrame):
        yield frames.Foreign(frame, wanted)
        return
    schema = frame.collect_schema()
    kept = sorted({*wanted.given(schema.names()).positions(schema.names(), FRAME).values()}) or [0]
    with scratch_folder() as scratch:  # A lazy frame's own engine runs its query, and streams the columns to a file.
        frames.selected(frame, [schema.names()[at] for at in kept]).sink_parquet(str(path := scratch / "rows.parquet"))
        dataset = dataset_of(path, first_row=0)
        assert dataset
        source = Parquet(replace(dataset, name=FRAME), wanted)
        source.declared = [name for name, kind in schema.items() if kind in (narwhals.Categorical, narwhals.Enum)]
        yield source


def _source(table: TableLike | Dataset, wanted: Wanted) -> Source:
    if isinstance(table, pd.DataFrame):
        return frames.Frame(table, wanted)
    if frames.is_dask(table):
        return Streamed(table, wanted)
    if not isinstance(table, str | os.PathLike | Dataset):
        raise SuiteError(
            f"A table is a path, a glob of Parquet files, or a pandas, Polars, DuckDB or Dask frame, not a "
            f"{type(table).__name__}."
        )
    if isinstance(table, Dataset):
        return Parquet(table, wanted)
    sheet, dataset = getattr(table, "sheet", None), dataset_of(table)
    suffix = "" if dataset else (file := readable(table)).suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        from suite.data.sources.workbook import Workbook

        return Workbook(file, wanted, sheet)
    if suffix in (".xls", ".xlsb", ".ods", ".zip", ".bz2", ".xz", ".zst", ".json", ".jsonl", ".ndjson"):
        raise SuiteError(f"Can't read {suffix} files such as {file}. Save the table as CSV, xlsx or Parquet.")
    if sheet is not None:
        raise SuiteError(f"sheet= (--sheet) is for a workbook, and {table} isn't one.")
    if dataset:
        return Parquet(dataset, wanted)
    from suite.data.sources.text import Text

    return Text(file, wanted, getattr(table, "encoding", None))
