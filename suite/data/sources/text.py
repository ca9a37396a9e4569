"""CSV and its kin, parsed in blocks on several threads. Nothing here guesses a type, so a label stays as typed."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from suite.core.arrays import Array
from suite.core.errors import SuiteError, shown
from suite.core.parallel import ahead
from suite.core.text import as_utf8, decoding
from suite.data.parsing.marks import NO_NUMBER, undefused
from suite.data.parsing.numbers import values_of
from suite.data.sources.header import SEARCHED_ROWS, TOTALS, Wanted, find_header, first_row, refuse_totals
from suite.data.sources.source import Batch, Source

SEPARATORS = ",\t;|"
BLOCK_BYTES = 3 * 2**20
MAX_ROW_BYTES = 4 * 2**20
_NOT_BLANK = re.compile(rb"[^\s,;|]")


class _RowError(Exception):
    """A fault so many rows into a block, whose own place is known only once the blocks before it are done."""


class Text(Source):
    """A text file's header and separator, and its rows."""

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
        self.separator = max(scores, key=lambda separator: scores[separator][0])
        (rows, ends), ((_, filled), header) = tries[self.separator], scores[self.separator]
        if not filled:
            raise SuiteError(f"The file {file} is empty, or has a row of over {MAX_ROW_BYTES >> 20} MB.")
        self._width, self._skipped = len(rows[header]), first_row(rows, header, str(file))
        self._start, self._newline = ends[self._skipped - 1], b"\n" if b"\n" in head else b"\r"
        # R quotes all text, and not the NA of an empty cell.
        bare = re.sub(rb'"[^"]*"|NA|(?i:true|false)|\de', b"", head[: ends[-1]])
        self._nulls = [""] if re.search(rb"[A-Za-z\x80-\xff]", bare) else ["", "NA"]
        if head[: self._start].count(b'"') % 2 and any("\n" in title for title in rows[header]):
            raise SuiteError(f"Row {header + 1:,} of {file} opens a quotation mark and doesn't close it.")
        super().__init__(str(file), undefused(pa.array(rows[header])).to_pylist(), wanted)

    def batches(self) -> Iterator[Batch]:
        done = self._skipped
        try:
            with decoding(self.file, self.encoding):
                for raw, kept, cells in ahead(self._parsed, self._blocks()):
                    rows = pd.RangeIndex(done + 1, (done := done + len(kept)) + 1, name="row")
                    if raw:
                        refuse_totals([row[0] for row in self._rows(raw) if row], done, self.name)
                    yield (rows, cells) if kept.all() else (rows[kept], [column.filter(kept) for column in cells])
        except _RowError as error:
            raise SuiteError(f"Row {done + 1 + error.args[0]:,} of {self.file} {error.args[1]}") from None

    def _blocks(self) -> Iterator[tuple[bytes, Array, bool]]:
        """Whole rows, the places of the line breaks that are inside quoted cells, and whether the block is the last."""
        with as_utf8(self.file, self.encoding) as read:
            raw = read(self._start + BLOCK_BYTES)[self._start :]
            while more := read(BLOCK_BYTES):
                inside, end = self._quoted_breaks(raw), raw.rfind(self._newline)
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
        yield raw, self._quoted_breaks(raw), True

    def _quoted_breaks(self, raw: bytes) -> Array:
        if b'"' not in raw:
            return np.empty(0, int)
        data, starts = np.frombuffer(raw, np.uint8), self.separator.encode() + b"\r\n"
        quotes = np.flatnonzero(data == ord('"'))
        if not np.isin(data[quotes[::2][quotes[::2] > 0] - 1], [*starts, ord('"')]).all():
            # Quotes alternate, except where one is in the middle of a cell, as an inch mark is.
            cells = re.finditer(rb'"(?<![^%b]")(?:[^"]++|"")*+"?' % starts, raw)
            quotes = np.array([cell.span() for cell in cells], dtype=int).ravel()
        breaks = np.flatnonzero(data == ord(self._newline))
        return np.asarray(breaks[np.searchsorted(quotes, breaks, "right") % 2 == 1])

    def _parsed(self, block: tuple[bytes, Array, bool]) -> tuple[bytes, Array, list[Any]]:
        """The block itself if it may end in totals, which rows to keep, and the wanted cells."""
        raw, inside, last = block
        self._refuse_swallowed(raw, inside, last)
        wanted, everything = list(self.positions.values()), range(self._width)
        try:
            cells = self._quickly(raw, sorted({*wanted}) or [0])
            if not (kept := _filled(cells.values(), raw)).all() and len(cells) < self._width:
                kept = _filled(self._quickly(raw, everything).values(), raw)
        except pa.ArrowInvalid:
            kept = _filled((cells := self._carefully(raw)).values(), b" ")
        if self.wanted.steps and not kept.all():  # A bare line is a step only where a row has no separators.
            kept = np.array([len(row) > 1 or self._width == 1 for row in self._rows(raw)]) | kept
        tail = raw[raw.rfind(self._newline, 0, -1) + 1 :].decode(errors="ignore").strip('" ').lower()
        columns = [undefused(cells[at]) if b"'" in raw else cells[at] for at in wanted]
        return raw if last and tail.startswith(TOTALS) else b"", kept, columns

    def _quickly(self, raw: bytes, positions: Sequence[int]) -> dict[int, Any]:
        names = list(map(str, range(self._width)))
        table = arrow_csv.read_csv(
            pa.py_buffer(raw),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(raw) + 1),
            arrow_csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False, newlines_in_values=b'"' in raw),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=[names[at] for at in positions],
                check_utf8=not raw.isascii(),
                null_values=self._nulls,
                strings_can_be_null=True,
                quoted_strings_can_be_null=len(self._nulls) == 1,
            ),
        )
        return {at: column.chunk(0) for at, column in zip(positions, table.combine_chunks().columns, strict=True)}

    def _rows(self, raw: bytes) -> Iterator[list[str]]:
        return csv.reader(io.StringIO(raw.decode(), newline=""), delimiter=self.separator)

    def _carefully(self, raw: bytes) -> dict[int, Any]:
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

    def _refuse_swallowed(self, raw: bytes, inside: Array, last: bool) -> None:
        """A stray quote runs on to the next one, and the rows between them would pass for one well-formed cell."""
        breaks = np.flatnonzero(np.frombuffer(raw, np.uint8) == ord(self._newline)) if len(inside) else inside
        lines, starts = np.searchsorted(breaks, inside), np.append(0, breaks + 1)
        opening = np.flatnonzero(np.diff(lines, prepend=-2) > 1)
        for before, count in zip(opening.tolist(), np.diff(opening, append=len(lines)).tolist(), strict=True):
            first, *rest = raw[
                starts[(line := lines[before])] : starts[min(line + 1 + min(count, 9), len(breaks))]
            ].split(self._newline)
            if (last and line + count == len(breaks)) or self._like_rows(first, [x for x in rest if x.strip()]):
                raise _RowError(
                    line - before, "opens a quotation mark and doesn't close it, so it swallows the rows below."
                )
        if last and not raw.endswith(self._newline):
            raise _RowError(0, f"is longer than {MAX_ROW_BYTES >> 20} MB.")

    def _like_rows(self, first: bytes, rest: Sequence[bytes]) -> bool:
        """Whether most further lines have a row's cells, with numbers where the first line has them."""
        own, *others = (line.decode(errors="ignore").split(self.separator) for line in (first, *rest))
        full = [cells for cells in others if len(cells) >= self._width]
        if len(own) < self._width or 2 * len(full) <= len(others):
            return False
        side = slice(0, 1) if '"' not in own[0] else slice(-1, None)
        (mine,), theirs = own[side], [x for cells in full for x in cells[side] if x.strip().lower() not in NO_NUMBER]
        words = np.isnan(values_of([mine, *theirs]))
        return bool(words[0] or 2 * words.sum() <= len(theirs))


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


def _filled(columns: Collection[Any], raw: bytes) -> Array:
    """Which rows have something in one of these columns."""
    filled, spaced = np.False_, any(mark in raw for mark in (b" ", b'"'))
    for cells in columns:
        some = (
            pc.binary_length(pc.utf8_trim_whitespace(cells)).cast(pa.bool_()).fill_null(False)
            if spaced
            else cells.is_valid()
        )
        if (filled := filled | some.to_numpy(zero_copy_only=False)).all():
            break
    return np.asarray(filled)
