"""Checked columns in memory: labels as their spellings, and numbers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from suite.core.arrays import Array
from suite.core.errors import SuiteError, shown
from suite.core.names import Label, label
from suite.data.parsing.marks import Cells, chosen, intervals_apart, is_blank, is_text, texts_of
from suite.data.parsing.numbers import GLANCE, plain_proof
from suite.data.sources.frames import as_text
from suite.data.sources.source import Source, cell_name, row_name
from suite.data.table.scanning import unmarked

_EMPTY_CODE = pa.scalar(-1, pa.int8())


@dataclass(frozen=True, eq=False)
class Spelled:
    """A column as each cell's position among its distinct ``values``, or -1 for an empty one.

    ``declared`` values are a categorical's own. An ``incidental`` column is an index, or has no title.
    """

    name: str
    rows: pd.Index
    codes: Array
    values: Cells
    declared: bool = False
    ordered: bool = False
    incidental: bool = False
    objects: Mapping[str, Label] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        name: str,
        rows: pd.Index,
        cells: Cells,
        declared: bool = False,
        incidental: bool = False,
        objects: Mapping[str, Label] | None = None,
    ) -> Spelled:
        """From an Arrow array."""
        if pa.types.is_nested(cells.type):
            raise SuiteError(f"Column {shown(name)} holds lists or the like. Each cell must be one label.")
        if isinstance(cells, pa.ExtensionArray):
            cells = as_text(cells)
        declared = declared or pa.types.is_dictionary(cells.type)
        encoded = (cells.cast(pa.string()) if pa.types.is_null(cells.type) else cells).dictionary_encode()
        indices, values = encoded.indices, encoded.dictionary
        codes = (cast(Cells, pc.coalesce(indices, _EMPTY_CODE)) if indices.null_count else indices).to_numpy()
        if values.null_count or pa.types.is_floating(values.type):
            kept = ~values.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
            codes, values = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[codes], values.filter(kept)
        small = codes.astype(np.min_scalar_type(-1 - len(values)), copy=False)
        return cls(name, rows, small, values, declared, encoded.type.ordered, incidental, objects or {})

    @cached_property
    def spellings(self) -> list[Label]:
        """The values as Python's."""
        return [self.objects.get(x, x) for x in texts_of(self.values)] if self.objects else self.values.to_pylist()

    @property
    def filled(self) -> Array:
        blank = is_blank(self.values) if is_text(self.values.type) else [False] * len(self.values)
        return np.asarray(~np.append(blank, True).astype(bool)[self.codes])

    def texts(self) -> pd.Categorical:
        """The cells as text."""
        names = self.values if is_text(self.values.type) else pa.array(map(label, self.spellings), pa.string())
        coded = chosen(is_blank(names), None, names).dictionary_encode()
        codes = np.append(coded.indices.fill_null(-1), -1)[self.codes]
        return pd.Categorical.from_codes(codes, pd.Index(coded.dictionary.to_numpy(False), dtype=object))


@dataclass(frozen=True, eq=False)
class Columns:
    """Some rows of a table. ``numbers`` have NaN for an empty cell. ``carried`` is every column as it was stored."""

    source: str
    rows: pd.Index
    labels: Mapping[str, Spelled]
    numbers: Mapping[str, Array]
    titles: Sequence[str] = ()
    carried: pa.Table = field(default_factory=lambda: pa.table({}))

    def __len__(self) -> int:
        return len(self.rows)

    def require(self, name: str, valid: ArrayLike, rule: str) -> None:
        """Refuse the first number that isn't valid."""
        if not np.all(valid):
            at = int(np.argmin(valid))
            value = int(value) if (value := self.numbers[name][at]) % 1 == 0 else value
            raise SuiteError(f"{cell_name(self.rows[at], self.source, value, name)}, {rule}.")

    def require_filled(self, name: str, filled: Array) -> None:
        if not filled.all():
            row = row_name(self.rows[int(filled.argmin())], self.source)
            raise SuiteError(f"{row} has no value in column {shown(name)}.")


def _varied_fractions(cells: Cells) -> bool:
    if is_text(cells.type):
        return (
            len(pc.unique(cells)) > GLANCE / 2
            and plain_proof(cells) is not None
            and _varied_fractions(cells.cast(pa.float64()))
        )
    return (
        pa.types.is_floating(cells.type)
        and len(pc.unique(cells)) > GLANCE / 2
        and bool(pc.any(pc.not_equal(pc.floor(cells), cells)).as_py())
    )


def columns_of(
    source: Source, rows: pd.Index, cells: Mapping[str, Cells], numbers: Mapping[str, Cells | Array]
) -> Columns:
    """Scanned cells as the areas take them."""
    wanted, labels, claimed = source.wanted, {}, dict[int, str]()
    for name, at in source.positions.items():
        if (first := claimed.setdefault(at, name)) != name:
            raise SuiteError(f"{shown(first)} and {shown(name)} both name one column. Spell it one way throughout.")
        if name in wanted.labels or (wanted.others and name not in wanted.numbers):
            column = unmarked(cells, name, wanted)
            if name in wanted.binned:
                column = intervals_apart(column)[0]
            elif wanted.glance and _varied_fractions(column[:GLANCE]):
                column = column[:GLANCE]
            declared, objects = source.header[at] in source.declared, source.objects.get(at)
            labels[name] = Spelled.of(name, rows, column, declared, name in source.incidental, objects)
    arrays = {
        name: x if isinstance(x, np.ndarray) else x.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        for name, x in numbers.items()
    }
    fields = [
        pa.field(source.header[at], cells[name].type, metadata={"mixed": ""} if source.objects.get(at) else None)
        for name, at in source.positions.items()
        if wanted.carry
    ]
    carried = pa.table([*cells.values()], schema=pa.schema(fields, source.metadata)) if fields else pa.table({})
    titles = {at: name for name, at in source.positions.items()}
    named = [titles.get(at, title) for at, title in enumerate(source.header) if title.strip() or at in titles]
    found = Columns(source.name, rows, labels, arrays, named, carried)
    for name in filter(cells.__contains__, wanted.complete):
        found.require_filled(name, ~np.isnan(arrays[name]) if name in arrays else labels[name].filled)
    return found
