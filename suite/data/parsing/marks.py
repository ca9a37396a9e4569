"""The spellings of an empty cell, and the apostrophe that keeps text from running as a formula."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from suite.core.arrays import Array
from suite.core.names import Label, fold

Cells: TypeAlias = "pa.Array[Any]"  # A column, or a part of one. Its type is known only at run time.
Chunks: TypeAlias = "pa.ChunkedArray[Any]"
EMPTY = frozenset(["", "?", "nan", "#n/a", "<na>", "\\n"])
MAYBE_EMPTY = frozenset(["na", "n/a", "null", "*", "-", "–", "—", "."])  # NA is also North America.
NO_NUMBER = EMPTY | MAYBE_EMPTY | {"none"}
INTERVAL = r"^\s*([(\[\]].*[,;].*[\]\[]|\[.*[,;].*\)|\(.*inf.*\))\s*$"  # '(1,234)' is a negative number.
FORMULA = r"'*(\s*[-=+@]|[\t\r])"


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def decoded(cells: Cells) -> Cells:
    """Categories as plain values."""
    return cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells


def buffer_of(cells: Cells, position: int) -> Array:
    """The bytes of one of an array's buffers, as Arrow's format lays them out."""
    return np.frombuffer(memoryview(cast(bytes, cells.buffers()[position] or b"")).toreadonly(), np.uint8)


def texts_of(text: Cells) -> list[str]:
    """Text that has no nulls, as Python's."""
    return cast(list[str], text.to_pylist())


def is_blank(text: Cells) -> pa.BooleanArray:
    """Which cells hold nothing but spaces."""
    return pc.equal(pc.utf8_trim_whitespace(text), pa.scalar(""))


def chosen(where: Cells, yes: Cells | str | None, no: Cells | str | None) -> Cells:
    """Arrow's ``if_else``, to which its stubs give no type."""
    return cast(Cells, pc.if_else(where, yes, no))


def blanked(cells: Cells, marks: Sequence[Label] | frozenset[str]) -> Cells:
    """With nulls in place of these marks, whatever their letter case."""
    spellings = decoded(pc.unique(cells))
    texts = pc.utf8_lower(pc.utf8_trim_whitespace(spellings.cast(pa.large_string())))
    marks = [fold(mark) + end for mark in marks for end in ("", ".0")[: 1 + fold(mark).lstrip("-").isdigit()]]
    found = spellings.filter(pc.is_in(texts, pa.array(marks, texts.type)))
    return chosen(pc.is_in(decoded(cells), found), None, cells) if len(found) else cells


def intervals_apart(cells: Cells) -> tuple[Cells, Cells]:
    """The cells that name an interval, and the others, each with nulls in place of the rest."""
    spellings = cells.dictionary if isinstance(cells, pa.DictionaryArray) else cells
    if is_text(spellings.type) and pc.any(named := pc.match_substring_regex(spellings, INTERVAL)).as_py():
        named = named.take(cells.indices) if isinstance(cells, pa.DictionaryArray) else named
        return chosen(named, cells, None), chosen(named, None, cells)
    return pa.nulls(len(cells), pa.string()), cells


def defused(text: Cells) -> Cells:
    """Text that a spreadsheet would run as a formula gets an apostrophe. A signed number needs none."""
    number = pc.match_substring_regex(text, r"^[-+][\d.,]+([eE][-+]?\d+|%)?$")
    return chosen(number, text, pc.replace_substring_regex(text, f"^{FORMULA}", r"'\0"))


def undefused(text: Cells) -> Cells:
    return pc.replace_substring_regex(text, f"^'({FORMULA})", r"\1")
