"""The spellings of an empty cell, and the apostrophe that keeps text from running as a formula."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from suite.core.names import fold

EMPTY = frozenset(["", "?", "nan", "#n/a", "<na>", "\\n"])
MAYBE_EMPTY = frozenset(["na", "n/a", "null", "*", "-", "–", "—", "."])  # NA is also North America.
NO_NUMBER = EMPTY | MAYBE_EMPTY | {"none"}
FORMULA = r"'*(\s*[-=+@]|[\t\r])"


def is_text(kind: Any) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def is_numeric(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def decoded(cells: Any) -> Any:
    """Categories as plain values."""
    return cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells


def blanked(cells: Any, marks: Sequence[Any] | frozenset[str]) -> Any:
    """With nulls in place of these marks, whatever their letter case."""
    spellings = decoded(pc.unique(cells))
    texts = pc.utf8_lower(pc.utf8_trim_whitespace(spellings.cast(pa.large_string())))
    marks = [fold(mark) + end for mark in marks for end in ("", ".0")[: 1 + fold(mark).lstrip("-").isdigit()]]
    found = spellings.filter(pc.is_in(texts, pa.array(marks, texts.type)))
    return pc.if_else(pc.is_in(decoded(cells), found), None, cells) if len(found) else cells


def defused(text: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe. A signed number needs none."""
    number = pc.match_substring_regex(text, r"^[-+][\d.,]+([eE][-+]?\d+|%)?$")
    return pc.if_else(number, text, pc.replace_substring_regex(text, f"^{FORMULA}", r"'\0"))


def undefused(text: Any) -> Any:
    return pc.replace_substring_regex(text, f"^'({FORMULA})", r"\1")
