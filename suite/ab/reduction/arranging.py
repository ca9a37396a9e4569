"""Compiled steps on arrays of rows: putting them in the order of their cells, and adding them up by unit."""

import math
from collections.abc import Hashable
from typing import NamedTuple, TypeAlias

import numpy as np

from suite.core.arrays import Array
from suite.core.compiled import kernel, sparing

Arrays: TypeAlias = dict[Hashable, Array]  # Columns of one length.
_OWN_TYPES = (np.dtype(float), np.dtype(np.int64), np.dtype(bool))  # Each is compiled for, so the list is short.


class Layout(NamedTuple):
    """Rows in the order of their cells, and where each cell starts."""

    order: Array
    starts: Array


def arranged(cells: Array, count: int) -> Layout:
    """A stable counting sort, which leaves out the rows whose cell is negative."""
    return Layout(*sparing(_arranged, len(cells))(np.require(cells, np.int32, ["C", "W"]), count))


def taken(values: Array, order: Array, empty: float | None = None, cap: float = math.inf) -> Array:
    """Those rows as doubles, with ``empty`` for NaN, and none above ``cap``."""
    return sparing(_taken, len(order))(_readable(values), order, math.nan if empty is None else float(empty), cap)


def accumulate(totals: Array, owners: Array, values: Array, highest: bool) -> None:
    """Add each value to its owner's total, or keep the highest. NaN stands for none, and a stranger is passed over."""
    sparing(_accumulate, len(owners))(totals, owners, _readable(values.astype(float, copy=False)), highest)


def roll_call(owners: Array, count: int, arms: Array, times: Array | None) -> tuple[Array, Array, Array, Array]:
    """Each owner's first row, its earliest row, whether its rows differ in arm, and whether it has several."""
    when = np.empty(0) if times is None else times.astype(float)
    return sparing(_roll_call, len(owners))(owners, count, arms, when)


def _readable(values: Array) -> Array:
    """Arrow's arrays can't be written to, and numba would compile again for those that can."""
    view = np.ascontiguousarray(values, None if values.dtype in _OWN_TYPES else float).view()
    view.flags.writeable = False
    return view


@kernel
def _arranged(cells: Array, count: int) -> tuple[Array, Array]:
    # Four tracks through the rows, since with few cells each step would otherwise wait for the one before.
    quarter, places = len(cells) // 4, np.zeros((4, count + 1), np.uint32)
    for i in range(quarter):
        for track in range(4):
            places[track, np.uint32(max(cells[track * quarter + i] + 1, 0))] += 1
    for i in range(4 * quarter, len(cells)):
        places[3, max(cells[i] + 1, 0)] += 1
    starts, total = np.empty(count + 1, np.int64), 0
    for cell in range(count + 1):
        for track in range(4):
            places[track, cell], total = total, total + int(places[track, cell])
        starts[cell] = total
    order = np.empty(len(cells), np.uint32)
    for i in range(quarter):
        for track in range(4):
            at = np.uint32(max(cells[track * quarter + i] + 1, 0))
            order[places[track, at]] = track * quarter + i
            places[track, at] += 1
    for i in range(4 * quarter, len(cells)):
        order[places[3, max(cells[i] + 1, 0)]] = i
        places[3, max(cells[i] + 1, 0)] += 1
    left_out = starts[0]
    for cell in range(count + 1):
        starts[cell] -= left_out
    return order[left_out:], starts


@kernel
def _taken(values: Array, order: Array, empty: float, cap: float) -> Array:
    out = np.empty(len(order))
    for i in range(len(order)):
        x = np.float64(values[order[i]])
        lowered = cap if x > cap else x
        out[i] = lowered if x == x else empty
    return out


@kernel
def _accumulate(totals: Array, owners: Array, values: Array, highest: bool) -> None:
    for i in range(len(owners)):
        owner, x = np.uint64(owners[i]), values[i]
        if owner < len(totals) and x == x:
            old = totals[owner]
            new = max(old, x) if highest else old + x
            totals[owner] = new if old == old else x


@kernel
def _roll_call(owners: Array, count: int, arms: Array, times: Array) -> tuple[Array, Array, Array, Array]:
    first, earliest = np.empty(count, np.uint32), np.empty(count, np.uint32)
    crossed, several = np.zeros(count, np.bool_), np.zeros(count, np.bool_)
    for i in range(len(owners) - 1, -1, -1):
        first[owners[i]] = earliest[owners[i]] = i
    for i in range(len(owners)):
        owner = np.uint64(owners[i])
        crossed[owner] |= arms[i] != arms[first[owner]]
        several[owner] |= i != first[owner]
        if len(times):
            old = earliest[owner]
            earliest[owner] = i if times[i] < times[old] else old
    return first, earliest, crossed, several
