"""Columns of numbers that are checked, cut and copied together, since a call for each would cost more than the work."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from suite.core.arrays import Array
from suite.core.compiled import kernel


@dataclass(frozen=True, eq=False)
class Numbers(Mapping[str, Array]):
    """``columns`` is a list, or an array of columns x rows. If they are ``complete``, no cell is empty."""

    names: tuple[str, ...]
    columns: Array | list[Array]
    complete: bool

    def __getitem__(self, name: str) -> Array:
        if name not in self.names:
            raise KeyError(name)
        return self.columns[self.names.index(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def rows(self, which: slice | Array) -> Numbers:
        """Some of the rows."""
        cut = [x[which] for x in self.columns] if isinstance(self.columns, list) else self.columns[:, which]
        return Numbers(self.names, cut, self.complete)

    def matrix(self) -> Array:
        """The columns as the rows of a float64 array, which may be the user's own."""
        if isinstance(columns := self.columns, list) or columns.dtype != float or not columns.flags.writeable:
            return np.array(columns, dtype=float, order="C")
        if columns.flags.f_contiguous and len(columns) > 8:
            _transpose(columns.T, found := np.empty(columns.shape))
            return found
        return np.ascontiguousarray(columns)


@kernel
def _transpose(rows: Array, columns: Array) -> None:
    for t in range(len(rows)):  # NumPy would go through the rows once for each column.
        for a in range(len(columns)):
            columns[a, t] = rows[t, a]
