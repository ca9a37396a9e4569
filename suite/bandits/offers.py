"""A table's column that lists the arms which each row may have."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.names import Label, label

if TYPE_CHECKING:
    from suite.data import TableLike
    from suite.data.table.columns import Columns

ELIGIBLE = "eligible"  # The column that a bandit's own log has.


class Offers(NamedTuple):
    """The column's distinct cells, with '' last for an empty one, and each row's place among them."""

    texts: Sequence[str]
    places: Array


def readable(table: TableLike, column: str | None) -> TableLike:
    """With any cells of that column that are lists written as text, which is what a reader takes."""
    if column and isinstance(table, pd.DataFrame) and column in table.columns and table.dtypes[column] == object:  # noqa: E721
        return table.assign(**{column: table[column].map(_as_text)})
    return table


def _as_text(cell: object) -> object:
    return json.dumps(list(map(label, cell))) if isinstance(cell, list | tuple | set | frozenset | np.ndarray) else cell


def in_column(table: Columns, column: str | None, asked: bool) -> Offers | None:
    """A column that wasn't ``asked`` for counts only if it holds lists, since its name may mean something else."""
    if column not in table.labels or column is None:
        return None
    texts = [*(label(spelling).strip() for spelling in table.labels[column].spellings), ""]
    if not asked and not any(text.startswith("[") for text in texts):
        return None
    return Offers(texts, table.labels[column].codes.astype(int) % len(texts))


def listed(text: str, arms: Sequence[Label]) -> list[Label] | None:
    """The names in one cell, or None for an empty one, which allows every arm."""
    if not text or text in arms:
        return [text] if text else None
    if text.startswith(("[", "(", "{")):
        try:
            return list(map(label, json.loads(text)))
        except (ValueError, RecursionError):
            text = text[1:-1]  # As Python or PostgreSQL prints a list.
    separator = next((mark for mark in "|;," if mark in text), "|")
    return [re.sub(r"""^(['"])(.*)\1$""", r"\2", part.strip()) for part in text.split(separator) if part.strip()]
