"""Writing a table so that its values come back unchanged, and its text stays text in a spreadsheet."""

from __future__ import annotations

import math
import re
import shutil
import tempfile
from collections.abc import Iterator
from datetime import date, time, timedelta
from itertools import chain
from numbers import Number
from typing import IO, cast

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from suite.core.errors import SuiteError, TooLarge
from suite.core.files import FilePath, as_path, atomic
from suite.core.names import label
from suite.core.parallel import ahead
from suite.core.scratch import out_of_room
from suite.data.parsing.marks import Cells, chosen, decoded, defused, is_numeric, is_text
from suite.data.sources.frames import as_text
from suite.data.sources.source import metadata_of
from suite.data.sources.tablelike import TableLike
from suite.data.sources.wanted import Wanted
from suite.data.table.reading import stream

SHEET_ROWS = 1_048_576
SHEET_DIGITS, CELL_CHARACTERS = 15, 32_767
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def write_table(table: TableLike | Iterator[pa.Table], path: FilePath) -> None:
    """Write a table, whole or not at all. Text that a spreadsheet would run as a formula stays text.

    Args:
        table: A frame, whose index is left out, or the path of a table, or an iterator of Arrow tables.
        path: The file. Its ending chooses the format: .csv, .tsv, .xlsx or .parquet.

    Raises:
        SuiteError: If the ending is another, the file can't be written, or a Parquet column would mix types.
        TooLarge: If a sheet would pass 1,048,576 rows, or one of its cells 32,767 characters.

    Examples:
        >>> import pandas as pd
        >>> from suite.data import read_frame, write_table
        >>> write_table(pd.DataFrame({"note": ["=1+1"]}), "notes.csv")
        >>> read_frame("notes.csv")["note"].tolist()
        ['=1+1']
    """
    if (suffix := as_path(path).suffix.lower()) not in (".csv", ".tsv", ".xlsx", ".parquet"):
        raise SuiteError(f"Can't write {path}: the name must end in .csv, .tsv, .xlsx or .parquet.")
    parts = table if isinstance(table, Iterator) else _chunks(table)
    with atomic(path) as target:
        if suffix == ".xlsx":
            try:
                _workbook(parts, target)
            except OSError as error:  # openpyxl writes each sheet to the temporary folder first.
                if shutil.disk_usage(tempfile.gettempdir()).free < 2**16:
                    raise out_of_room() from error
                raise
        elif suffix == ".parquet":
            _parquet(parts, target)
        else:
            separator, first = "\t" if suffix == ".tsv" else ",", next(parts)
            header = pa.table([pa.array([name]) for name in first.column_names], first.column_names)
            target.writelines(ahead(lambda part: _lines(part, separator), chain([header, first], parts)))


def extended(carried: pa.Table, added: pd.DataFrame) -> pa.Table:
    """A chunk of carried columns with some new ones, which replace any of the same name."""
    kept = carried.select([at for at, name in enumerate(carried.column_names) if name not in added.columns])
    new = pa.concat_tables(_chunks(added))
    return pa.table(
        [*kept.columns, *new.columns], schema=pa.schema([*kept.schema, *new.schema], metadata_of(kept.schema))
    )


def _chunks(frame: TableLike) -> Iterator[pa.Table]:
    if isinstance(frame, pd.DataFrame) and not len(frame := frame.reset_index(drop=True)):
        return iter([pa.Table.from_pandas(frame, preserve_index=False)])
    return (part.carried for part in stream(frame, Wanted(carry=True)))


def _lines(part: pa.Table, separator: str) -> pa.Buffer:
    """Rows as text. Arrow's own writer would quote all text, and write durations as bare numbers."""
    cells: list[Cells] = [_cells(decoded(column.combine_chunks()), separator).fill_null("") for column in part.columns]
    cells = [chosen(pc.equal(cells[0], pa.scalar("")), '""', cells[0])] if len(cells) == 1 else cells
    lines = _joined("\n", _joined(separator, *cells), "")
    return cast(
        pa.Buffer,
        pc.call_function("binary_join", [pa.ListArray.from_arrays([0, len(lines)], lines), ""])[0].as_buffer(),
    )


def _joined(separator: str, *parts: Cells | str) -> Cells:
    return cast(Cells, pc.call_function("binary_join_element_wise", [*parts, separator]))


def _cells(column: Cells, separator: str) -> Cells:
    if pa.types.is_boolean(column.type):
        return chosen(column, "True", "False")
    if is_numeric(column.type):
        text = column.cast(pa.string())
        return pc.replace_substring_regex(text, r"^-?\d+$", r"\0.0") if pa.types.is_floating(column.type) else text
    text = column.cast(pa.string()) if is_text(column.type) else as_text(column)
    if not pc.any(pc.match_substring_regex(text, f"^[-=+@'\\s]|[\"\r\n{separator}]")).as_py():
        return text
    quoted = _joined("", '"', pc.replace_substring(text := defused(text), '"', '""'), '"')
    return chosen(pc.match_substring_regex(text, f'["\r\n{separator}]'), quoted, text)


def _parquet(parts: Iterator[pa.Table], target: IO[bytes]) -> None:
    import pyarrow.parquet as pq

    schema = (first := next(parts)).schema
    names = [f"{x or 'Unnamed'}: {at}" if not x or x in schema.names[:at] else x for at, x in enumerate(schema.names)]
    kinds = [pa.string() if pa.types.is_null(kind) else kind for kind in schema.types]
    with pq.ParquetWriter(target, schema := pa.schema(zip(names, kinds, strict=True), metadata_of(schema))) as writer:
        for part in chain([first], parts):
            try:
                writer.write_table(part.rename_columns(names).cast(schema))
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                raise SuiteError(f"A Parquet file needs one type for each column: {error}") from error


def _workbook(parts: Iterator[pa.Table], target: IO[bytes]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    def cell(value: object, mixed: bool = False) -> object:
        if (
            mixed
            and isinstance(value, str)
            and re.fullmatch(r"-?\d{1,15}(\.\d+)?", value)
            and label(float(value)) == value
        ):
            value = float(value)
        if value is None or value != value:
            return None
        if isinstance(value, float) and float(f"{value:.16g}") != value:  # openpyxl would drop the last digit.
            return typed(repr(value), "n")
        # A sheet has no zones and no infinities, and would round a long id.
        long = (
            not isinstance(value, float)
            and isinstance(value, Number)
            and sum(map(str.isdigit, str(value))) > SHEET_DIGITS
        )
        if isinstance(value, Number | date | time | timedelta) and not (
            long or getattr(value, "tzinfo", None) or value in (math.inf, -math.inf)
        ):
            return value
        return typed(_NOT_IN_XML.sub("\ufffd", str(value)), "s")

    def typed(text: str, kind: str) -> object:
        if len(text) > CELL_CHARACTERS:
            raise TooLarge(f"A sheet's cell holds {CELL_CHARACTERS:,} characters at most. Write .csv or .parquet.")
        (made := WriteOnlyCell(sheet, text)).data_type = kind
        return made

    book = Workbook(write_only=True)
    sheet, rows = book.create_sheet(), 1
    try:
        for number, part in enumerate(parts):
            if (rows := rows + len(part)) > SHEET_ROWS:
                raise TooLarge(f"A sheet holds {SHEET_ROWS:,} rows at most. Write .csv or .parquet.")
            mixed = [b"mixed" in (field.metadata or {}) for field in part.schema]
            if not number:
                sheet.append([cell(name or None) for name in part.column_names])
            columns = (as_text(x) if re.match("extension|.*binary", str(x.type)) else x for x in part.columns)
            for row in zip(*(column.to_pylist() for column in columns), strict=True):
                sheet.append(list(map(cell, row, mixed)))
    finally:
        book.save(target)  # This also removes openpyxl's temporary file.
