"""Excel workbooks, through calamine."""

from __future__ import annotations

import re
import zipfile
import zlib
from collections.abc import Iterator
from datetime import date, datetime, time
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import cast

import numpy as np
import pandas as pd
import pyarrow as pa
from defusedxml import ElementTree
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum, load_workbook

from suite.core.errors import SuiteError, TooLarge, listing, shown
from suite.core.names import label, match
from suite.data.parsing.marks import Cells
from suite.data.sources.frames import from_objects
from suite.data.sources.header import FOOT_ROWS, SEARCHED_ROWS, find_header, first_row, may_be_totals, refuse_totals
from suite.data.sources.source import Batch, Source
from suite.data.sources.wanted import Wanted

Formula = tuple[str, int, int]  # A cell's name, row and column.
MAX_UNPACKED_BYTES = 2**30
MAX_CELLS = 50_000_000
_DAMAGE = cast(type[Exception], CalamineError), zipfile.BadZipFile, KeyError, SyntaxError, OSError, EOFError, zlib.error
_PLACE = rb'c [^>]*?\br="([A-Z]+)(\d+)"'
_FORMULA = re.compile(
    rb"<(?:\w+:)?" + _PLACE + rb"([^>]*)>\s*<(?:\w+:)?f\b(?:[^>]*/>|[^<]*<[^>]*>)\s*(?:<(?:\w+:)?v\b[^>/]*>([^<]*))?"
)


class Workbook(Source):
    """The named sheet, or the visible one that holds the wanted columns. Errors such as #DIV/0! stay text."""

    in_memory = True
    typed = False

    def __init__(self, file: Path, wanted: Wanted, sheet: str | int | None) -> None:
        try:
            with zipfile.ZipFile(file) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                    raise TooLarge(f"{file} unpacks to over {MAX_UNPACKED_BYTES >> 30} GB. Save it as CSV or Parquet.")
                with load_workbook(str(file)) as book:
                    sheets = {name: _sheet(archive, book, name) for name in _names(book, sheet, file)}
        except _DAMAGE as error:
            raise SuiteError(f"Can't read {file} as an xlsx workbook: it is damaged or has a password.") from error
        heads = {name: [list(map(_text, row)) for row in y[0][: SEARCHED_ROWS + 3]] for name, y in sheets.items()}
        found = {name: x for name, rows in heads.items() if (x := find_header(rows, wanted))[0][1]}
        if not found:
            raise SuiteError(f"The workbook {file} is empty{'' if sheet is None else f' on sheet {shown(sheet)}'}.")
        best = max(found, key=lambda name: found[name][0])
        tied = [
            name
            for name, (score, _) in found.items()
            if score[0] == found[best][0][0] and (score[0] or score == found[best][0])
        ]
        if any(sheets[name] != sheets[best] for name in tied):
            raise SuiteError(
                f"The sheets {listing(tied)} of {file} could each be the table. Choose with sheet= (--sheet)."
            )
        (rows, merged, formulas), header = sheets[best], found[best][1]
        self._skipped = first_row(heads[best], header, str(file))
        for top, left, bottom, right in merged:
            for row in rows[max(top, self._skipped) : bottom + 1]:
                row[left : right + 1] = [row[left]] * len(row[left : right + 1])
        self._margin = next(at for at in range(len(rows[0])) if any(row[at] is not None for row in rows[header:]))
        super().__init__(str(file), heads[best][header], wanted, shy=range(self._margin))
        for place, line, column in formulas:
            if line == header or (line > header and column in self.positions.values()):
                raise SuiteError(
                    f"Cell {place} of {file} holds a formula with no stored value. Open the workbook in a spreadsheet "
                    "and save it, which calculates its formulas."
                )
        self._rows = rows[self._skipped :]

    def batches(self) -> Iterator[Batch]:
        kept = np.array([any(map(_is_filled, row)) for row in self._rows], dtype=bool)
        if not kept.any():
            return
        last = int(np.flatnonzero(kept)[-1])
        if any(may_be_totals(_text(row[self._margin])) for row in self._rows[: last + 1][-FOOT_ROWS:]):
            texts = [[*map(_text, row[self._margin :])] for row in self._rows[: last + 1]]
            refuse_totals(texts, self._skipped + last + 1, self.name)
        kept[:last] |= self.wanted.steps
        rows = [row for row, keep in zip(self._rows, kept.tolist(), strict=True) if keep]
        columns = [self._column([row[at] for row in rows], at) for at in self.positions.values()]
        yield pd.Index(np.flatnonzero(kept) + self._skipped + 1, name="row"), columns

    def _column(self, cells: list[object], at: int) -> Cells:
        kinds = set(map(type, cells)) - {type(None)}
        if kinds == {date, datetime}:
            return pa.array([datetime.combine(x, time()) if type(x) is date else x for x in cells])
        if (len(kinds) > 1 and kinds != {int, float}) or CellError in kinds:
            cells = [x.value if isinstance(x, CellError) else x for x in cells]
            return from_objects(np.array(cells, dtype=object), self.objects.setdefault(at, {}))
        try:  # A workbook holds whole numbers as floats.
            return pa.array(cells, pa.float64()).cast(pa.int64()) if float in kinds else pa.array(cells)
        except pa.ArrowInvalid:
            return pa.array(cells)


def _is_filled(cell: object) -> bool:
    return cell is not None and (type(cell) is not str or bool(cell.strip()))


def _text(cell: object) -> str:
    return "" if cell is None else label(cell.value if isinstance(cell, CellError) else cell)


def _names(book: CalamineWorkbook, sheet: str | int | None, file: Path) -> list[str]:
    sheets = [x for x in book.sheets_metadata if x.typ == SheetTypeEnum.WorkSheet]
    names = [x.name for x in sheets]
    if sheet is None:
        return [x.name for x in sheets if x.visible == SheetVisibleEnum.Visible]
    by_position = isinstance(sheet, int) and 0 <= sheet < len(names)
    return [names[int(sheet)] if by_position else match(sheet, names, "sheet", f"in {file}")]


def _sheet(
    archive: zipfile.ZipFile, book: CalamineWorkbook, name: str
) -> tuple[list[list[object]], list[tuple[int, int, int, int]], list[Formula]]:
    """A sheet's rows with cells that are merged downwards filled in, its merged ranges, and its bare formulas."""
    formulas = _inspect(archive, name)
    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    merged = [(*a, *b) for a, b in sheet.merged_cell_ranges if a[0] < len(rows) and a[1] < len(rows[0])]
    for top, left, bottom, _ in merged:
        for row in rows[top + 1 : bottom + 1]:
            row[left] = rows[top][left]
    return cast(list[list[object]], rows), merged, formulas


def _inspect(archive: zipfile.ZipFile, name: str) -> list[Formula]:
    """The formulas with no stored value, which calamine gives as empty cells.

    It also makes room for every cell up to the furthest, so a stray one is refused first.
    """
    listed, links = (
        ElementTree.fromstring(archive.read(f"xl/{x}")) for x in ("workbook.xml", "_rels/workbook.xml.rels")
    )
    entry = next(x for x in listed.iterfind(".//{*}sheet") if x.get("name") == name)
    target = next(
        x.attrib["Target"] for x in links if x.get("Id") in [y for key, y in entry.items() if key.endswith("}id")]
    )
    # XlsxWriter stores a 0 for each formula, and asks for all to be calculated when the file is opened.
    stale = any(x.get("fullCalcOnLoad") in ("1", "true") for x in listed.iterfind("{*}calcPr"))
    bare, zeros, height, width, rest = list[Formula](), list[Formula](), 0, 26, b""
    with archive.open(str(PurePosixPath("/xl", target)).lstrip("/")) as stream:
        for chunk in chain(iter(lambda: stream.read(2**20), b""), [b"<row"]):
            cut = max(0, *map((xml := rest + chunk).rfind, (b"<row", b":row ")))
            xml, rest = xml[:cut], xml[cut:]
            for column, row, attributes, value in _FORMULA.findall(xml) if b"f>" in xml or b"f t=" in xml else ():
                if value == b"0" or not (value or b'"str"' in attributes):
                    (zeros if value else bare).append(((column + row).decode(), int(row) - 1, _position(column)))
                stale = stale and value in (b"0", b"")
            if (last := max(xml.rfind(b"v>"), xml.rfind(b"is>"))) > 0:
                height = int((re.findall(rb' r="[A-Z]*(\d+)', xml[xml.rfind(b' r="', 0, last) : last]) or [0])[0])
            width = max([width, *map(_position, set(re.findall(rb' r="([A-Z]{2,3})\d+"[^>/]*>', xml)))])
    if height * width > MAX_CELLS:
        raise TooLarge(
            f"The sheet {shown(name)} spans over {MAX_CELLS:,} cells. Delete any stray cell far from the table."
        )
    return bare + zeros * stale


def _position(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters))) - 1
