"""Quoted cells that span lines, in a block of delimited text: where they are, and whether a quote is a stray one."""

import re
from collections.abc import Sequence

import numpy as np

from suite.core.arrays import Array
from suite.data.parsing.marks import NO_NUMBER
from suite.data.parsing.numbers import values_of

JUDGED_LINES = 10


def quoted_breaks(raw: bytes, separator: str, newline: bytes) -> Array:
    """The places of the line breaks that are inside quoted cells."""
    if b'"' not in raw:
        return np.empty(0, int)
    data, before_cells = np.frombuffer(raw, np.uint8), separator.encode() + b"\r\n"
    quotes = np.flatnonzero(data == ord('"'))
    if not np.isin(data[quotes[::2][quotes[::2] > 0] - 1], [*before_cells, ord('"')]).all():
        # Quotes alternate, except where one is in the middle of a cell, as an inch mark is.
        cells = re.finditer(rb'"(?<![^%b]")(?:[^"]++|"")*+"?' % before_cells, raw)
        quotes = np.array([cell.span() for cell in cells], dtype=int).ravel()
    breaks = np.flatnonzero(data == ord(newline))
    return np.asarray(breaks[np.searchsorted(quotes, breaks, "right") % 2 == 1])


def stray_quote(raw: bytes, inside: Array, separator: str, newline: bytes, width: int) -> int | None:
    """The first row whose quote is never closed, or runs on over other rows so that they pass for one cell."""
    if not len(inside):
        return None
    data = np.frombuffer(raw, np.uint8)
    starts = np.append(0, np.flatnonzero(data == ord(newline)) + 1)
    full = np.diff(np.searchsorted(np.flatnonzero(data == ord(separator)), starts)) >= width - 1
    lines = np.searchsorted(starts, inside + 1) - 1  # Those that end inside a cell.
    rows = np.flatnonzero(np.diff(lines, prepend=-2) > 1)  # Where each row of several lines begins among them.
    firsts, lasts = lines[rows], lines[np.append(rows[1:], 0) - 1] + 1
    for at in np.flatnonzero(np.logical_or.reduceat(np.append(full, True)[lines + 1], rows)):
        text = raw[starts[firsts[at]] : starts[min(lasts[at] + 1, firsts[at] + JUDGED_LINES, len(full))]]
        split = [line.decode(errors="ignore").split(separator) for line in text.splitlines() if line.strip()]
        if lasts[at] == len(full) or _like_rows(split[0], split[1:], width):
            return int(firsts[at] - rows[at])
    return None


def _like_rows(first: Sequence[str], others: Sequence[Sequence[str]], width: int) -> bool:
    """Whether most further lines have a row's cells, with a number at the end at which the first line has one."""
    full = [cells for cells in others if len(cells) >= width]
    if len(first) < width or 2 * len(full) <= len(others):
        return False
    end = -1 if '"' in first[0] else 0
    theirs = [cells[end] for cells in full if cells[end].strip().lower() not in NO_NUMBER]
    words = np.isnan(values_of([first[end], *theirs]))
    return bool(words[0] or 2 * words.sum() <= len(theirs))
