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
from suite.data.sources.tablelike import TableLike
from suite.data.sources.wanted import Wanted
from suite.data.table.reading import stream


def as_frame(table: TableLike) -> pd.DataFrame:
    """A whole table with its cells as they are stored, which for a text file is as text."""
    if isinstance(frame := collected(table), pd.DataFrame):
        return frame
    parts = [x.carried for x in stream(table, Wanted(carry=True))]
    return pd.DataFrame(pa.concat_tables(parts, promote_options="permissive").to_pandas())


def with_columns(frame: pd.DataFrame, columns: Mapping[str, Array | pd.Series]) -> pd.DataFrame:
    """A copy with other values in the columns that these names mean."""
    copy = frame.copy()
    for name, at in _positions(frame, list(columns)).items():
        copy.isetitem(at, pd.Series(columns[name]).array)
    return copy


def column_of(frame: pd.DataFrame, name: str) -> pd.Series | None:
    """The column that a name means. A level of the index is none."""
    return next((frame.iloc[:, at] for at in _positions(frame, [name]).values()), None)


def _positions(frame: pd.DataFrame, names: Sequence[str]) -> dict[str, int]:
    return Wanted(names, optional=names).positions(list(map(label, frame.columns)), "the table")


def filled_numbers(column: pd.Series, values: Array) -> Array | pd.Series:
    """These numbers in the column's own type, if that is numeric and can hold them."""
    if pd.api.types.is_float_dtype(column) or (pd.api.types.is_integer_dtype(column) and not (values % 1).any()):
        return pd.Series(values).astype(column.dtype)
    return values


def filled_labels(column: pd.Series, before: Array, after: Array, states: Sequence[Label]) -> pd.Series:
    """The column with a state in each cell whose code was -1 ``before``, spelled as its other cells spell it."""
    cells, spellings = column.to_numpy(object, copy=True), np.fromiter(states, object, len(states))
    if pd.api.types.is_numeric_dtype(column):
        spellings = np.where(np.isnan(numbers := values_of(states)), spellings, numbers)
    elif isinstance(column.dtype, pd.StringDtype) or pd.api.types.infer_dtype(column) == "string":
        spellings = np.array([label(state) for state in states], object)
    used, first = np.unique(before, return_index=True)
    spellings[used[used >= 0]] = cells[first[used >= 0]]
    cells[before < 0] = spellings[after[before < 0]]
    if isinstance(kind := column.dtype, pd.CategoricalDtype):
        return pd.Series(cells, dtype=pd.CategoricalDtype(pd.unique(np.append(kind.categories, cells)), kind.ordered))
    with suppress(TypeError, ValueError):  # A column of floats with no values at all may be one of text.
        return pd.Series(cells, dtype=object).astype(kind)
    return pd.Series(cells)
