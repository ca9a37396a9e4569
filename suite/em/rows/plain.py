"""A short way to read plain numbers that are already in memory.

It gives what ``suite.data`` would give, and refuses nothing: for anything unusual or wrong it gives None, and the
caller takes the general way.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from suite.core.arrays import Array
from suite.core.compiled import kernel
from suite.core.names import label
from suite.data.parsing.marks import Cells
from suite.data.parsing.numbers import LARGEST
from suite.data.sources.source import FRAME
from suite.data.table.columns import Columns, Spelled
from suite.em.rows.numbers import Numbers
from suite.em.rows.observations import KEPT_CELLS, Coded, Layout

RUNS = ("sequence", "step")  # The levels of the index that a list of sequences is given.
_TYPES = frozenset(map(np.dtype, ["f8", "f4", "i8", "i4", "i2", "i1", "u4", "u2", "u1"]))
_SMALL = re.compile("0|-?[1-9][0-9]{0,3}")
_NOTHING = pa.table({})


def plain_columns(
    data: object, layout: Layout, keys: Sequence[str] = (), weights: Sequence[str] = ()
) -> Columns | None:
    """What ``layout.wanted(keys, weights)`` reads from an array, a list, a Series or a DataFrame."""
    if type(data) is pd.DataFrame:
        names = (*layout.inputs, *keys, *weights)
        return _checked(data.index, names, _of_frame(data, names, bool(keys or layout.labelled)), layout, keys, weights)
    if keys or weights:
        return None
    if type(data) is pd.Series:
        return _checked(data.index, tuple(layout.inputs), _of_array(data.values), layout)
    if type(data) is list and data and type(data[0]) in (float, int) and len({*map(type, data)}) == 1:
        data = np.array(data, type(data[0])) if -(2**63) <= min(data) <= max(data) < 2**63 else None
    columns = _of_array(data)
    return None if columns is None else _checked(_numbered(columns.shape[1]), tuple(layout.inputs), columns, layout)


def plain_runs(series: object, layout: Layout) -> Columns | None:
    """The same for a list of arrays, as one long table whose sequences are told apart by the first of ``RUNS``."""
    if type(series) is not list or not series or type(series[0]) is not np.ndarray or {*RUNS} & {*layout.inputs}:
        return None
    if any(_of_array(x) is None or (x.dtype, x.shape[1:]) != (series[0].dtype, series[0].shape[1:]) for x in series):
        return None
    count, lengths = len(series), [len(x) for x in series]
    runs, steps = np.arange(count, dtype=_code(count)), np.arange(most := max(lengths), dtype=_code(most))
    codes: list[Any] = [runs.repeat(lengths), np.concatenate([steps[:length] for length in lengths])]
    levels: list[Any] = [_numbered(count), _numbered(most)]
    rows = pd.MultiIndex(levels, codes, names=RUNS, verify_integrity=False)
    if (found := _checked(rows, tuple(layout.inputs), _of_array(np.concatenate(series)), layout)) is None:
        return None
    key = Spelled(RUNS[0], rows, codes[0], pa.array(np.arange(count)), incidental=True)
    return Columns(FRAME, rows, {RUNS[0]: key, **found.labels}, found.numbers, carried=_NOTHING)


def _of_array(data: object) -> Array | None:
    if type(data) is not np.ndarray or data.dtype not in _TYPES or data.ndim not in (1, 2) or not data.size:
        return None
    return data[None] if data.ndim == 1 else data.T


def _numbered(count: int) -> pd.Index:
    return pd.RangeIndex.from_range(range(count))


def _of_frame(frame: pd.DataFrame, names: tuple[str, ...], labelled: bool) -> Array | list[Array] | None:
    def column(at: int) -> object:
        return frame[titles[at]].values

    if not len(frame) or not all(map(str.strip, names)):
        return None
    if (titles := tuple(frame.columns.tolist())) == names and not labelled and len({*names}) == len(names) > 1:
        # A Series for each column takes longer than scoring a thousand rows. A large frame must not be copied, though.
        cheap = frame.size <= KEPT_CELLS or _of_one_array(column(0), column(-1))
        # Beside integers, pandas would turn a categorical's empty cell into a number.
        if cheap and _TYPES.issuperset(frame.dtypes.values):
            return _of_array(frame.to_numpy())
    places = {x if type(x) is str else label(x): at for at, x in enumerate(titles)}
    if len(places) < len(titles) or not all(name in places for name in names):
        return None
    arrays: list[Any] = [column(places[name]) for name in names]
    return arrays if all(type(x) is np.ndarray and x.dtype in _TYPES for x in arrays) else None


def _of_one_array(first: object, last: object) -> bool:
    return type(first) is np.ndarray and type(last) is np.ndarray and first.base is last.base is not None


def _checked(
    rows: pd.Index,
    names: tuple[str, ...],
    columns: Array | list[Array] | None,
    layout: Layout,
    keys: Sequence[str] = (),
    weights: Sequence[str] = (),
) -> Columns | None:
    if columns is None or layout.missing or not len(columns) == len(names) == len({*names}):
        return None
    labels = {name: columns[names.index(name)] for name in (*layout.labelled, *keys)}
    if any(x.dtype.kind == "f" for x in labels.values()):
        return None
    if labels:
        columns = [x for name, x in zip(names, columns, strict=True) if name not in labels]
        names = tuple(name for name in names if name not in labels)
    if isinstance(columns, list) and len(columns) * len(rows) <= KEPT_CELLS and len({x.dtype for x in columns}) == 1:
        columns = np.array(columns)
    parts = columns if isinstance(columns, list) else [columns]
    complete = all(map(_surely_finite, parts))
    if not complete and (weights or any(map(_too_large, parts))):
        return None
    spelled = {
        name: _coded(name, rows, x, layout.labelled.get(name, ())) or _spelled(name, rows, x)
        for name, x in labels.items()
    }
    return Columns(FRAME, rows, spelled, Numbers(names, columns, complete), carried=_NOTHING)


@np.errstate(all="ignore")
def _surely_finite(values: Array) -> bool:
    """One quick pass, which an empty cell or a huge number fails."""
    if values.dtype.kind != "f":
        return True
    if not values.flags.forc:
        return float(values.min()) >= -LARGEST and float(values.max()) <= LARGEST
    flat = values.ravel("K")
    return float(flat.dot(flat)) < LARGEST**2 / 2


def _too_large(values: Array) -> bool:
    return float(np.fmax.reduce(values, None)) > LARGEST or float(np.fmin.reduce(values, None)) < -LARGEST


def _code(count: int) -> np.dtype[np.generic]:
    return np.min_scalar_type(-1 - count)


@lru_cache(256)
def _places(states: tuple[str, ...]) -> tuple[int, Array, Cells] | None:
    """For states that are small whole numbers: the least, the codes by distance from it, and the numbers."""
    if not states or not all(map(_SMALL.fullmatch, states)):
        return None
    values = np.array(list(map(int, states)))
    places = np.full(np.ptp(values) + 1, -1, _code(len(states)))
    places[values - values.min()] = range(len(states))
    return int(values.min()), places, pa.array(values)


def _coded(name: str, rows: pd.Index, cells: Array, states: tuple[str, ...]) -> Coded | None:
    if (known := _places(states)) is None:
        return None
    low, places, values = known
    codes = np.empty(len(cells), places.dtype)
    return Coded(name, rows, codes, values, states=states) if _look_up(cells, low, places, codes) else None


@kernel
def _look_up(cells: Array, low: int, places: Array, codes: Array) -> bool:
    """Fill in the codes, or find that some cell has none."""
    for t in range(len(cells)):
        at = np.uint64(cells[t] - low)
        if at >= np.uint64(len(places)) or places[at] < 0:
            return False
        codes[t] = places[at]
    return True


def _spelled(name: str, rows: pd.Index, cells: Array) -> Spelled:
    low, high = int(cells.min()), int(cells.max())
    if (span := high - low + 1) > len(cells):
        return Spelled.of(name, rows, pa.array(cells))
    codes, values = np.empty(len(cells), _code(span)), np.empty(span, cells.dtype)
    count = _number(cells, low, np.full(span, -1), codes, values)
    return Spelled(name, rows, codes.astype(_code(count), copy=False), pa.array(values[:count]))


@kernel
def _number(cells: Array, low: int, places: Array, codes: Array, values: Array) -> int:
    """Number the distinct whole numbers in the order in which they first appear, and count them."""
    count = 0
    for t in range(len(cells)):
        at = np.uint64(cells[t] - low)
        if places[at] < 0:
            places[at], values[count] = count, cells[t]
            count += 1
        codes[t] = places[at]
    return count
