"""Writing a table so that its text stays text in a spreadsheet."""

from __future__ import annotations

import re
import shutil
import tempfile
from collections.abc import Iterable
from datetime import date, time, timedelta
from itertools import chain
from numbers import Number
from typing import IO, Any

import pandas as pd

from suite.core.errors import SuiteError
from suite.core.files import FilePath, as_path, atomic
from suite.core.scratch import out_of_room

SHEET_ROWS = 1_048_576
_FORMULA = re.compile(r"^(?![-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\Z)(?=\s*[-=+@]|[\t\r])")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def write_table(frames: pd.DataFrame | Iterable[pd.DataFrame], path: FilePath) -> None:
    """Write a DataFrame, or its chunks, as .csv, .tsv, .xlsx or .parquet, without the index and whole or not at all.

    In CSV and TSV, text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    suffix, parts = as_path(path).suffix.lower(), [frames] if isinstance(frames, pd.DataFrame) else frames
    if suffix not in (".csv", ".tsv", ".xlsx", ".parquet"):
        raise SuiteError(f"Can't write {path}: the name must end in .csv, .tsv, .xlsx or .parquet.")
    with atomic(path) as stream:
        if suffix == ".xlsx":
            try:
                _workbook(parts, stream)
            except OSError as error:  # openpyxl writes each sheet to the temporary folder first.
                if shutil.disk_usage(tempfile.gettempdir()).free < 2**16:
                    raise out_of_room() from error
                raise
        elif suffix == ".parquet":
            _parquet(parts, stream)
        else:
            for number, part in enumerate(parts):
                safe = pd.concat([_defused(column) for _, column in part.items()], axis=1).rename(columns=_as_text)
                safe.to_csv(stream, sep="\t" if suffix == ".tsv" else ",", index=False, header=not number)


def _as_text(cell: Any) -> Any:
    return _FORMULA.sub("'", cell) if isinstance(cell, str) else cell


def _defused(column: pd.Series) -> pd.Series:
    return column if pd.api.types.is_numeric_dtype(column) else column.astype(object).map(_as_text)


def _one_type_each(part: pd.DataFrame) -> pd.DataFrame:
    """A column that mixes text with other values becomes text."""
    mixed = (name for name, column in part.items() if column.dtype == object and str in set(map(type, column)))
    return part.astype(dict.fromkeys(mixed, "string"))


def _parquet(parts: Iterable[pd.DataFrame], stream: IO[bytes]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    tables = (pa.Table.from_pandas(_one_type_each(part), preserve_index=False) for part in parts)
    first = next(tables)
    schema = pa.schema(
        [field.with_type(pa.string()) if pa.types.is_null(field.type) else field for field in first.schema]
    )
    with pq.ParquetWriter(stream, schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(schema))


def _workbook(parts: Iterable[pd.DataFrame], stream: IO[bytes]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    def cell(value: Any) -> Any:
        if pd.api.types.is_scalar(value) and pd.isna(value):
            return None
        if isinstance(value, Number | date | time | timedelta) and not getattr(value, "tzinfo", None):
            return value
        text = WriteOnlyCell(sheet, _NOT_IN_XML.sub("\ufffd", str(value)))
        text.data_type = "s"
        return text

    book = Workbook(write_only=True)
    sheet, rows = book.create_sheet(), 1
    try:
        for number, part in enumerate(parts):
            if (rows := rows + len(part)) > SHEET_ROWS:
                raise SuiteError(f"A sheet holds {SHEET_ROWS:,} rows at most. Write .csv or .parquet.")
            for row in chain([] if number else [part.columns], part.astype(object).to_numpy().tolist()):
                sheet.append([cell(value) for value in row])
    finally:
        book.save(stream)  # This also removes openpyxl's temporary file.
