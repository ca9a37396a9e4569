"""A table with some of its empty cells filled in, and the rest as it was."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from suite.core.arrays import Array
from suite.core.names import Label, label
from suite.data.parsing.numbers import values_of
from suite.data.sources.frames import collected
from suite.data.sources.source import FRAME
from suite.data.sources.tablelike import TableLike
from suite.data.sources.wanted import Wanted
from suite.data.table.reading import stream


class Original:
    """A whole table with its cells as they are stored, which for a text file is as text.

    ``columns`` has those that the ``names`` mean. A level of the index is not among them. With ``steps``, an
    empty row of a file is a row.
    """

    def __init__(self, table: TableLike, names: Sequence[str], steps: bool = False) -> None:
        if not isinstance(frame := collected(table), pd.DataFrame):
            parts = [x.carried for x in stream(table, Wanted(carry=True, steps=steps))]
            frame = pd.DataFrame(pa.concat_tables(parts, promote_options="permissive").to_pandas())
        self.frame = frame
        self._positions = Wanted(names, optional=names).positions(list(map(label, frame.columns)), FRAME)
        self.columns = {name: frame.iloc[:, at] for name, at in self._positions.items()}

    def replaced(self, columns: Mapping[str, Array | pd.Series]) -> pd.DataFrame:
        """A copy with other values in some of those columns."""
        new = {self._positions[name]: pd.Series(values) for name, values in columns.items()}
        cells = [new.get(at, own.reset_index(drop=True)) for at, (_, own) in enumerate(self.frame.items())]
        return pd.concat(cells, axis=1).set_axis(self.frame.columns, axis=1).set_axis(self.frame.index)


def filled_numbers(column: pd.Series, values: Array) -> Array | pd.Series:
    """These numbers in the column's own type, if that is numeric and can hold them."""
    if pd.api.types.is_numeric_dtype(column) and np.array_equal(column.to_numpy(float, na_value=np.nan), values):
        return column.reset_index(drop=True)
    if pd.api.types.is_float_dtype(column) or (pd.api.types.is_integer_dtype(column) and not (values % 1).any()):
        return pd.Series(values).astype(column.dtype)
    whole = not pd.api.types.is_numeric_dtype(column) and not (values % 1).any() and abs(values).max() < 2**53
    return values.astype(np.int64) if whole else values


def filled_labels(column: pd.Series, before: Array, after: Array, states: Sequence[Label]) -> pd.Series:
    """The column with a state in each cell whose code was -1 ``before``, spelled as its other cells spell it."""
    used, first = np.unique(before, return_index=True)
    if np.isin(after, used).all():
        return column.take(
            np.where(before < 0, first[np.searchsorted(used, after)], np.arange(len(after)))
        ).reset_index(drop=True)
    cells, spellings = column.to_numpy(object, copy=True), np.fromiter(states, object, len(states))
    if pd.api.types.is_numeric_dtype(column):
        spellings = np.where(np.isnan(numbers := values_of(states)), spellings, numbers)
    elif isinstance(column.dtype, pd.StringDtype) or pd.api.types.infer_dtype(column) == "string":
        spellings = np.array([label(state) for state in states], object)
    spellings[used[used >= 0]] = cells[first[used >= 0]]
    cells[before < 0] = spellings[after[before < 0]]
    if isinstance(kind := column.dtype, pd.CategoricalDtype):
        return pd.Series(
            cells, dtype=pd.CategoricalDtype(list(dict.fromkeys([*kind.categories, *spellings])), kind.ordered)
        )
    with suppress(TypeError, ValueError):  # A column of floats with no values at all may be one of text.
        return pd.Series(cells, dtype=object).astype(kind)
    return pd.Series(cells)
