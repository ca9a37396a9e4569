"""CSV and its kin, parsed in blocks on several threads. No type is guessed, so a label stays as it was typed."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby, islice, zip_longest
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from suite.core.arrays import Array
from suite.core.errors import SuiteError, TooLarge, shown
from suite.core.parallel import ahead
from suite.core.text import as_utf8, decoding
from suite.data.parsing.marks import Cells, decoded, is_blank, is_numeric, texts_of, undefused
from suite.data.parsing.numbers import Style, plain_proof
from suite.data.sources.frames import as_array
from suite.data.sources.header import FOOT_ROWS, SEARCHED_ROWS, find_header, first_row, may_be_totals, refuse_totals
from suite.data.sources.quotes import quoted_breaks, stray_quote
from suite.data.sources.source import Batch, Source, cell_name
from suite.data.sources.wanted import Wanted

SEPARATORS = "\t;|,"  # In a tie the comma loses, since it may be a decimal mark.
BLOCK_BYTES = 3 * 2**20
MAX_ROW_BYTES = 4 * 2**20
TOO_LONG = f"is longer than {MAX_ROW_BYTES >> 20} MB."
_NOT_BLANK = re.compile(rb"[^\s,;|]")


class _RowError(Exception):
    """A fault so many rows into a block, whose own place is known only once the blocks before it are done."""


class Text(Source):
    """A text file's header and separator, and its rows."""

    typed = False

    def __init__(self, file: Path, wanted: Wanted, encoding: str | None) -> None:
        self.file, self.encoding = file, encoding
        with as_utf8(file, encoding) as read:
            head = read(MAX_ROW_BYTES)
            head = head[: max(map(head.rfind, b"\r\n")) + 1] if read(1) else head
            try:
                tries = {separator: _first_rows(head, separator) for separator in SEPARATORS}
            except csv.Error as error:
                raise SuiteError(f"Can't read {file} as a table: {error}. Is a quotation mark left open?") from error
        scores = {separator: find_header(rows, wanted) for separator, (rows, _) in tries.items()}
        self.separator = max(scores, key=lambda x: (scores[x][0][0], _even_rows(tries[x][0], scores[x][1])))
        (rows, ends), ((_, filled), header) = tries[self.separator], scores[self.separator]
        if not filled:
            raise SuiteError(f"The file {file} is empty, or has a row of over {MAX_ROW_BYTES >> 20} MB.")
        # R quotes all text, but not the NA of an empty cell, and may give its row names no title.
        bare = re.sub(rb'"[^"]*"|NA|(?i:true|false)|\de', b"", head[: ends[-1]])
        self._nulls = ["", "NA"] if (from_r := b'"' in head and not re.search(rb"[A-Za-z\x80-\xff]", bare)) else [""]
        if from_r and {len(row) - 1 for row in rows[header + 1 :]} == {len(rows[header])} and rows[-1][-1]:
            rows[header].insert(0, "")
        self._width, self._skipped = len(rows[header]), first_row(rows, header, str(file))
        self._start, self._newline = ends[self._skipped - 1], b"\n" if b"\n" in head else b"\r"
        self._spare = max(len(rows[-1]) - self._width, 0)  # Some programs end each row with a separator.
        if head[: self._start].count(b'"') % 2 and any("\n" in title for title in rows[header]):
            raise SuiteError(f"Row {header + 1:,} of {file} opens a quotation mark and doesn't close it.")
        super().__init__(str(file), texts_of(undefused(pa.array(rows[header]))), wanted)
        self._types = {} if wanted.carry else dict(self._proven_types(rows[self._skipped :]))

    def _proven_types(self, rows: Sequence[Sequence[str]]) -> Iterator[tuple[int, pa.DataType]]:
        """Columns that Arrow may convert as it parses: groups, and plain numbers that show their decimal point."""
        for name, at in ((x, self.positions[x]) for x in self.wanted.names if x in self.positions):
            if [*self.positions.values()].count(at) > 1:
                continue
            roles = [name in names for names in (self.wanted.labels, self.wanted.groups, self.wanted.numbers)]
            cells = [row[at] if at < len(row) else "" for row in rows] if roles == [False, False, True] else []
            if roles == [False, True, False]:
                yield at, pa.dictionary(pa.int32(), pa.string())
            elif (proof := plain_proof(pa.array([cell or None for cell in cells], pa.string()))) is not None:
                cell = cell_name(self._skipped + 1 + proof, self.name, cells[proof], name)
                self.styles[name] = Style(Counter({".": len(cells)}), {".": cell})
                yield at, pa.float64()

    def batches(self) -> Iterator[Batch]:
        done = self._skipped
        try:
            with decoding(self.file, self.encoding):
                for raw, kept, cells in ahead(self._parsed, self._blocks()):
                    rows = pd.RangeIndex(done + 1, (done := done + len(kept)) + 1, name="row")
                    if raw:
                        refuse_totals([*self._rows(raw)], done, self.name)
                    yield (rows, cells) if kept.all() else (rows[kept], [column.filter(kept) for column in cells])
        except _RowError as error:
            kind = TooLarge if error.args[1] == TOO_LONG else SuiteError
            raise kind(f"Row {done + 1 + error.args[0]:,} of {self.file} {error.args[1]}") from None

    def _blocks(self) -> Iterator[tuple[bytes, Array, bool]]:
        """Whole rows, the places of the line breaks that are inside quoted cells, and whether the block is the last."""
        with as_utf8(self.file, self.encoding) as read:
            raw = read(self._start + BLOCK_BYTES)[self._start :]
            while more := read(BLOCK_BYTES):
                inside, end = quoted_breaks(raw, self.separator, self._newline), raw.rfind(self._newline)
                for place in inside[::-1]:
                    end = raw.rfind(self._newline, 0, end) if place == end else end
                if end >= 0 and (_NOT_BLANK.search(more) or len(raw) > MAX_ROW_BYTES):
                    yield raw[: end + 1], inside[inside < end], False
                    raw = raw[end + 1 :]
                elif len(raw) > MAX_ROW_BYTES:
                    break
                raw += more
        if not more:  # Empty rows at the end are no steps.
            end = raw.find(self._newline, len(raw.rstrip(b"\r\n \t" + self.separator.encode())))
            raw = (raw if end < 0 else raw[:end]) + self._newline
        yield raw, quoted_breaks(raw, self.separator, self._newline), True

    def _parsed(self, block: tuple[bytes, Array, bool]) -> tuple[bytes, Array, list[Cells]]:
        """The block itself if it may end in totals, which rows to keep, and the wanted cells."""
        raw, inside, last = block
        if (row := stray_quote(raw, inside, self.separator, self._newline, self._width)) is not None:
            raise _RowError(row, "opens a quotation mark and doesn't close it, so it swallows the rows below.")
        if not raw.endswith(self._newline):
            raise _RowError(0, TOO_LONG)
        wanted, everything = list(self.positions.values()), range(self._width)
        cells, apostrophes = None, b"'" in raw
        with suppress(pa.ArrowInvalid):
            cells = self._quickly(raw, sorted({*wanted}), self._types) if self._types and not apostrophes else None
        try:
            cells = cells or self._quickly(raw, sorted({*wanted}) or [0], {})
            if not (kept := _filled(cells.values(), raw)).all() and len(cells) < self._width:
                kept = _filled(self._quickly(raw, everything, {}).values(), raw)
        except pa.ArrowInvalid:
            kept = _filled((cells := self._carefully(raw)).values(), b" ")
        if self.wanted.steps and not kept.all():  # A bare line is a step only where a row has no separators.
            kept = np.array([len(row) > 1 or self._width == 1 for row in self._rows(raw)]) | kept
        foot = raw[-(2**16) :].decode(errors="ignore").splitlines()[-FOOT_ROWS:] if last else []
        totals = any(may_be_totals(line.split(self.separator)[0].strip('"')) for line in foot if line)
        columns = [undefused(cells[at]) if apostrophes else cells[at] for at in wanted]
        return raw if totals else b"", kept, columns

    def _quickly(self, raw: bytes, positions: Sequence[int], types: Mapping[int, pa.DataType]) -> dict[int, Cells]:
        names, spare = list(map(str, range(self._width + self._spare))), range(self._width, self._width + self._spare)
        table = arrow_csv.read_csv(
            pa.py_buffer(raw),  # type: ignore[arg-type]
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(raw) + 1),
            arrow_csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False, newlines_in_values=b'"' in raw),
            arrow_csv.ConvertOptions(
                column_types={name: types.get(at, pa.string()) for at, name in enumerate(names)},
                include_columns=[names[at] for at in (*positions, *spare)],
                check_utf8=not raw.isascii(),
                null_values=self._nulls,
                strings_can_be_null=True,
                quoted_strings_can_be_null=len(self._nulls) == 1,
            ),
        )
        if any(table[names[at]].null_count < len(table) for at in spare):
            raise pa.ArrowInvalid
        return {at: as_array(table[names[at]]) for at in positions}

    def _rows(self, raw: bytes) -> Iterator[list[str]]:
        return csv.reader(io.StringIO(raw.decode(), newline=""), delimiter=self.separator)

    def _carefully(self, raw: bytes) -> dict[int, Cells]:
        """Rows of another width: missing cells at the end are empty, and extra cells must be."""
        rows: list[list[str]] = []
        try:
            for row in self._rows(raw):
                if len(row) > self._width and "".join(row[self._width :]).strip():
                    raise _RowError(
                        len(rows),
                        f"has {len(row)} cells but the header has {self._width}: {shown(self.separator.join(row))}. "
                        f"Put quotation marks around any value that contains {shown(self.separator)}.",
                    )
                rows.append(row)
        except csv.Error as error:
            raise _RowError(len(rows), f"can't be read: {error}.") from error
        columns = islice(zip_longest([""] * self._width, *rows), self._width)
        return {at: pa.array([cell or None for cell in cells[1:]], pa.string()) for at, cells in enumerate(columns)}


def _even_rows(rows: Sequence[Sequence[str]], header: int) -> int:
    """The longest run of rows that a separator cuts into the same number of cells, if it cuts the header at all."""
    runs = [len([*run]) for width, run in groupby(map(len, filter(None, rows[header:]))) if width > 1]
    return max(runs) if rows and len(rows[header]) > 1 else 0


def _first_rows(head: bytes, separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and where each ends."""
    ends, rows = [0], []

    def lines() -> Iterator[str]:
        for line in re.finditer(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", head):
            ends[-1] = line.end()
            yield line[0].decode()

    for row in islice(csv.reader(lines(), delimiter=separator), SEARCHED_ROWS + 3):
        rows.append(row)
        ends.append(ends[-1])
    return rows, ends


def _filled(columns: Collection[Cells], raw: bytes) -> Array:
    """Which rows have something in one of these columns."""
    filled = np.False_
    for cells in sorted(columns, key=lambda cells: not is_numeric(cells.type)):
        spaced = not is_numeric(cells.type) and any(mark in raw for mark in (b" ", b'"'))
        if not spaced and not cells.null_count:
            return np.ones(len(cells), dtype=bool)
        some = pc.invert(is_blank(decoded(cells))).fill_null(False) if spaced else cells.is_valid()
        if (filled := filled | some.to_numpy(zero_copy_only=False)).all():
            break
    return np.asarray(filled)
