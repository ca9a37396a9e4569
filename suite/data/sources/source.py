"""What every kind of table offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from suite.core.arrays import Array
from suite.core.errors import shown
from suite.core.names import Label
from suite.data.parsing.marks import Cells, is_numeric
from suite.data.parsing.numbers import Style
from suite.data.sources.wanted import UNTITLED, Wanted

Batch: TypeAlias = tuple[pd.Index, Sequence[Cells]]
Metadata: TypeAlias = dict[bytes | str, bytes | str]
FRAME = "the table"


class Source(ABC):
    """``positions`` finds each wanted column in ``header``. ``keys`` are the positions of an index's levels."""

    separator = ","  # A text file's, which hints at its decimal mark.
    in_memory = False
    typed = True  # Whether text and numbers differ in it by more than their spelling.
    index: pd.Index | None = None  # A DataFrame's.
    metadata: Metadata | None = None  # pandas' record of its types.
    numeric: Collection[int] = ()  # Positions that are known to hold numbers before any row is read.
    declared: Collection[str] = ()  # Titles of columns of categories that arrive as plain values.

    def __init__(
        self, name: str, header: Sequence[str], wanted: Wanted, keys: Collection[int] = (), shy: Collection[int] = ()
    ) -> None:
        self.name, self.header, self.wanted = name, list(header), wanted.given(header)
        self.positions = self.wanted.positions(self.header, name, shy)
        self.incidental = {x for x, at in self.positions.items() if at in keys or UNTITLED.fullmatch(x)}
        self.objects: dict[int, dict[str, Label]] = {}  # By position, the values that Arrow holds only as text.
        self.styles: dict[str, Style] = {}  # Of text columns whose batches may arrive as numbers.
        self.arrays: dict[int, Array] = {}  # By position, numbers that can be used where they lie.

    @abstractmethod
    def batches(self) -> Iterator[Batch]:
        """The rows' labels, and an Arrow array for each of ``positions``. A file numbers rows as a spreadsheet does."""


def row_name(row: Label, source: str) -> str:
    return f"Row {f'{row:,}' if isinstance(row, int | np.integer) else shown(row)} of {source}"


def cell_name(row: Label, source: str, value: object, column: str) -> str:
    return f"{row_name(row, source)} has {shown(value)} in column {shown(column)}"


def common_type(kinds: Collection[pa.DataType]) -> pa.DataType:
    """Integers widen to floats, and anything else that is mixed is text, as in a single DataFrame."""
    if len(known := set(kinds) - {pa.null()}) < 2:
        return next(iter(known), pa.string())
    known = {kind.value_type if pa.types.is_dictionary(kind) else kind for kind in known}
    if all(map(is_numeric, known)):
        return pa.int64() if all(map(pa.types.is_integer, known)) else pa.float64()
    return min(known, key=str) if all(map(pa.types.is_timestamp, known)) else pa.large_string()


def metadata_of(schema: pa.Schema) -> Metadata | None:
    return dict(schema.metadata.items()) if schema.metadata else None


def converted(cells: Cells, kind: pa.DataType) -> Cells:
    """A part of a column, in the type that is common to all."""
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), kind)  # type: ignore[call-overload, no-any-return]
    return cells.cast(kind, safe=False)
