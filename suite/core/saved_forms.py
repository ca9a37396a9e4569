"""The values that JSON lacks, each as a tag and simpler parts. Tags and their parts belong to the saved format."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from fractions import Fraction
from importlib import import_module

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.extensions import ExtensionArray

from suite.core.arrays import Array
from suite.core.names import Label

Form = tuple[str, list[object]]


def taken_apart(value: object) -> Form | None:
    """The tag and the parts from which ``BUILDERS`` makes an equal value, or None if there are none."""
    if (xr := sys.modules.get("xarray")) and isinstance(value, xr.Dataset):
        return "dataset", [{x: (y.dims, y.to_numpy()) for x, y in z.items()} for z in (value.data_vars, value.coords)]
    match value:
        case tuple():
            return "tuple", [*value]
        case Mapping():
            return "dict", [[key, part] for key, part in value.items()]
        case frozenset() | set():
            return "set" if isinstance(value, set) else "frozenset", sorted(value, key=repr)
        case range():
            return "range", [value.start, value.stop, value.step]
        case bytes():
            return "bytes", [value.hex()]
        case Decimal():
            return "decimal", [str(value)]
        case Fraction():
            return "fraction", [value.numerator, value.denominator]
        case pd.Interval():
            return "interval", [value.left, value.right, value.closed]
        case pd.DataFrame():
            return "table", [value.index, value.columns, *(_cells(column) for _, column in value.items())]
        case pd.Series():
            return "series", [_cells(value), value.index, value.name]
        case pd.MultiIndex():
            return "levels", [[*value.levels], [*value.codes], [*value.names]]
        case pd.RangeIndex():
            return "labels", [range(value.start, value.stop, value.step), value.name]
        case pd.Index():
            return "labels", [_cells(value), value.name, getattr(value, "freqstr", None)]
        case ExtensionArray():
            return _column(value)
    return ("missing", [str(value)]) if value is pd.NA or value is pd.NaT else _moment(value)


def _moment(value: object) -> Form | None:
    match value:
        case np.datetime64() | np.timedelta64():
            return "scalar", [np.asarray(value)]
        case pd.Timestamp():
            return "timestamp", [value.to_datetime64(), value.tzinfo]
        case pd.Timedelta():
            return "duration", [value.to_timedelta64()]
        case pd.Period():
            return "period", [value.ordinal, value.freqstr]
        case datetime():
            return "datetime", [pd.Timestamp(value)]
        case date() | time():
            return "date" if isinstance(value, date) else "time", [value.isoformat()]
        case timedelta():
            return "timedelta", [value.days, value.seconds, value.microseconds]
        case tzinfo():
            return "zone", [pa.scalar(datetime(2000, 1, 1, tzinfo=value)).type.tz]  # Arrow names every library's.
    return None


def _cells(column: pd.Series | pd.Index) -> object:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _column(cells: ExtensionArray) -> Form:
    match cells:
        case pd.Categorical():
            return "categorical", [cells.codes, cells.categories, cells.ordered]
        case pd.arrays.IntervalArray():
            return "intervals", [cells.left, cells.right, cells.closed]
    name = str(kind := cells.dtype)
    if isinstance(kind, pd.DatetimeTZDtype):
        return "zoned", [pd.DatetimeIndex(cells).tz_convert(None).to_numpy(), kind.tz]
    if name.startswith("string"):  # pandas gives several types of text this name.
        name = f"string[{kind.storage}]" if isinstance(kind, pd.StringDtype) else "utf8[pyarrow]"
    return "column", [np.asarray(cells, dtype=object), name]


def _series(cells: Array, index: pd.Index | None = None, name: Label = None) -> pd.Series:
    return pd.Series(cells, index, cells.dtype, name)  # Left to itself, pandas gives objects a type.


def _table(index: pd.Index, names: pd.Index, *columns: Array) -> pd.DataFrame:
    table = pd.DataFrame(dict(enumerate(map(_series, columns))), pd.RangeIndex(len(index)))
    return table.set_axis(index).set_axis(names, axis=1)


def _labels(cells: Array | range, name: Label, step: str | None = None) -> pd.Index:
    index = pd.Index(cells, getattr(cells, "dtype", None), name=name, tupleize_cols=False)
    return type(index)(index, freq=step) if step and isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) else index


def _frame(columns: Mapping[Label, Array], index: tuple[Array, Sequence[Label]] | None) -> pd.DataFrame:
    """The first form of a table, which kept no types. It is still read, and no longer written."""
    return pd.DataFrame(dict(columns), pd.Index(list(index[0])).set_names(index[1]) if index else None)


BUILDERS: Mapping[str, Callable[..., object]] = {
    "tuple": lambda *items: items,
    "dict": lambda *pairs: dict(pairs),
    "set": lambda *items: set(items),
    "frozenset": lambda *items: frozenset(items),
    "range": range,
    "bytes": bytes.fromhex,
    "decimal": Decimal,
    "fraction": Fraction,
    "interval": pd.Interval,
    "missing": {"<NA>": pd.NA, "NaT": pd.NaT}.__getitem__,
    "scalar": lambda array: array[()],
    "timestamp": lambda utc, zone: pd.DatetimeIndex(np.array([utc]), tz="UTC").tz_convert(zone)[0],
    "duration": pd.Timedelta,
    "period": lambda ordinal, step: pd.Period(ordinal=ordinal, freq=step),
    "datetime": pd.Timestamp.to_pydatetime,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "timedelta": timedelta,
    "zone": lambda name: pd.Timestamp(0, tz=name).tzinfo,
    "categorical": pd.Categorical.from_codes,
    "intervals": pd.arrays.IntervalArray.from_arrays,
    "zoned": lambda utc, zone: pd.DatetimeIndex(utc, tz="UTC").tz_convert(zone).array,
    "column": pd.array,
    "labels": _labels,
    "levels": lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    "series": _series,
    "table": _table,
    "frame": _frame,
    "dataset": lambda *parts: import_module("xarray").Dataset(*parts),
}
