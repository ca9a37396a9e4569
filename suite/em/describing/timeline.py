"""What an HMM's fit keeps of its series for the plot, which is a bounded amount however long they are.

A short series is kept step by step. A long one is kept as ``reduced`` gives it. Both forms are in saved files.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.names import label
from suite.core.saving import State
from suite.em.describing.plots import MOST_AXES
from suite.em.models.chain import Chain
from suite.em.rows.sequences import Sequences

WHOLE, BUCKETS, CLOSE = 3000, 1000, 300  # Steps kept as they are, buckets of a longer sequence, and its close-up.
BROAD = 120  # Buckets, where spells are too many to see. Finer ones would show only noise.
MOST_TRACKS, MOST_PANELS, MOST_LINES = 4, 6, 3
CARPET_ROWS, CARPET_COLUMNS = 150, 400
OVERLAP = 0.2  # Sequences share a time axis if a typical one spans this much of it.


def excerpt(model: Chain, data: Sequences, time: str | None, path: Array) -> State:
    """``path`` is the most probable one."""
    times, axis = _times(data, time)
    values = {name: data.rows.cells[name] for name in model.columns[:MOST_AXES]}
    steps: State = {"times": times, "first": data.first, "values": values, "path": path, "names": _names(data)}
    if len(path) > WHOLE:
        return reduced(model, axis, **steps)
    own = {"times": times.copy(), "values": {name: x.copy() for name, x in values.items()}}
    return steps | own | {"axis": axis, "beliefs": model._smoothed(data)}


def reduced(
    model: Chain,
    axis: str,
    times: Array,
    first: Array,
    values: Mapping[str, Array],
    path: Array,
    names: Mapping[int, str] | None = None,
    beliefs: Array | None = None,
) -> State:
    """A track for each of a few sequences, a close-up of a lone long one, and a carpet if there are many."""
    edges = np.append(np.flatnonzero(first), len(first))
    shown = _spread(count := len(edges) - 1, MOST_TRACKS if count <= MOST_TRACKS else MOST_TRACKS - 1)
    columns = list(values)[: MOST_PANELS // len(shown) if count <= MOST_TRACKS else 1]

    def track(begin: int, end: int, name: str) -> State:
        own = {column: values[column][begin:end] for column in columns}
        return _track(model, times[begin:end], own, path[begin:end]) | {"name": name}

    tracks = [track(edges[at], edges[at + 1], (names or {}).get(at, f"sequence {at}") * (count > 1)) for at in shown]
    close = None
    if count == 1 and len(path) > WHOLE:
        columns = columns[:1]
        change = len(path) - int((path[::-1] != path[-1]).argmax())
        end = min(max(change + CLOSE // 2, CLOSE), len(path))
        close = track(
            end - CLOSE, end, f"A close-up of {CLOSE} steps" + ", with the last change" * (change < len(path))
        )
    carpet = _carpet(model.k, times, edges, path, names or {}) if count > MOST_TRACKS else None
    return {
        "axis": axis,
        "tracks": tracks,
        "close": close,
        "carpet": carpet,
        "beliefs": beliefs if count == 1 else None,
    }


def _spread(count: int, most: int) -> list[int]:
    return list(range(count)) if count <= most else [at * (count - 1) // (most - 1) for at in range(most)]


def _names(data: Sequences) -> dict[int, str]:
    """Those of the sequences that can be drawn, by position."""
    if data.key is None or data.timing is None:
        return {}
    column, count = data.table.labels[data.key], len(data.starts)
    wanted = sorted({*_spread(count, MOST_TRACKS - 1), *_spread(count, CARPET_ROWS)})
    found = column.values.take(column.codes[data.timing.rows[data.starts[wanted]]]).to_pylist()
    return {at: f"{data.key} {label(name)}" for at, name in zip(wanted, found, strict=True)}


def _times(data: Sequences, time: str | None) -> tuple[Array, str]:
    """Each step's place on the axis, and the axis's name."""
    if time is not None and data.timing:
        if not (column := data.table.labels[time]).ordered and data.timing.times.dtype.kind in "fiuM":
            return _calendar(data.timing.times, str(column.values[0])), time
    elif not isinstance(index := data.table.rows, pd.RangeIndex | pd.MultiIndex) and index.name != "row":
        index = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index
        times = np.asarray(index.tz_localize(None) if isinstance(index, pd.DatetimeIndex) else index)[data.order]
        if times.dtype.kind in "fiuM" and ((times[1:] >= times[:-1]) | data.first[1:]).all():
            return times, str(index.name or ("time" if times.dtype.kind == "M" else "step"))
    elif isinstance(index, pd.RangeIndex) and index.name != "row" and index.step > 0 and data.key is None:
        return np.arange(index.start, index.stop, index.step), str(index.name or "step")
    return _positions(np.append(data.starts, len(data.first))), "step"


def _positions(edges: Array) -> Array:
    return np.asarray(np.arange(edges[-1]) - edges[:-1].repeat(edges[1:] - edges[:-1]))


def _calendar(times: Array, spelling: str) -> Array:
    """Numbers such as 20240331, and those that stand for 2024Q1, sort well but are not evenly spaced."""
    if times.dtype.kind not in "iu":
        return times
    low, high = times.min(), times.max()
    if low >= 19000101 and high <= 29991231:
        years, months, days = times // 10000, times // 100 % 100, times % 100
        if ((months >= 1) & (months <= 12) & (days >= 1) & (days <= 31)).all():
            return np.asarray((12 * (years - 1970) + months - 1).astype("M8[M]") + (days - 1).astype("m8[D]"))
    if low >= 100001 and high <= 299953:
        parts, count = times % 100, 4 if "Q" in spelling else 53 if "W" in spelling else 12
        if parts.min() >= 1 and parts.max() <= count:
            return np.asarray(times // 100 + (parts - 1) / count)
    return times


def _track(model: Chain, times: Array, values: Mapping[str, Array], path: Array) -> State:
    """One sequence. In buckets, numbers have their least, mean and greatest, and the commonest labels their shares."""
    if len(path) <= WHOLE:
        own = {name: x.copy() for name, x in values.items()}
        return {"times": times.copy(), "values": own, "shares": np.eye(model.k)[path], "size": 1}
    size = -(-len(path) // (BUCKETS if np.count_nonzero(path[1:] != path[:-1]) < BUCKETS / 4 else BROAD))
    begins = np.arange(0, len(path), size)
    lengths = np.diff(begins, append=len(path))
    kept = {name: _buckets(x, begins, model._layout.states.get(name)) for name, x in values.items()}
    cells = (model.k * np.arange(len(begins))).repeat(lengths)
    cells += path
    shares = np.bincount(cells, minlength=model.k * len(begins)).reshape(-1, model.k) / lengths[:, None]
    middles = times[begins + lengths // 2]
    middles[[0, -1]] = times[[0, -1]]
    return {"times": middles, "values": kept, "shares": shares, "size": size}


def _buckets(x: Array, begins: Array, states: Sequence[str] | None) -> dict[str, Array]:
    seen = ~np.isnan(x) if states is None else x >= 0
    whole = seen.all()
    counts = np.diff(begins, append=len(x)) if whole else np.add.reduceat(seen, begins, dtype=int)
    counts = np.where(counts, counts, np.nan)
    if states is None:
        means = np.add.reduceat(x if whole else np.where(seen, x, 0), begins, dtype=float) / counts
        return {"low": np.fmin.reduceat(x, begins), "mean": means, "high": np.fmax.reduceat(x, begins)}
    common = [1] if len(states) == 2 else np.argsort(-np.bincount(x[seen]))[:MOST_LINES].tolist()
    return {states[at]: np.add.reduceat(x == at, begins, dtype=int) / counts for at in common}


def _carpet(k: int, times: Array, edges: Array, path: Array, names: Mapping[int, str]) -> State:
    """The states of evenly spread sequences on a grid of times, with -1 outside them, and the shares among all."""
    places, begins, ends = (
        (times.view(np.int64) if times.dtype.kind == "M" else times).astype(float),
        edges[:-1],
        edges[1:],
    )
    spans = places[ends - 1] - places[begins]
    if not (timed := bool(np.median(spans) >= OVERLAP * np.ptp(places) > 0)):
        places, spans = _positions(edges).astype(float), ends - begins - 1
    longest, low, span = int((ends - begins).argmax()), places.min(), np.ptp(places)
    gap = spans[longest] / (ends - begins - 1)[longest] or span
    grid = np.linspace(low, low + span, min(CARPET_COLUMNS, round(span / gap) + 1))
    width, shown = grid[1] - grid[0], _spread(len(begins), CARPET_ROWS)
    states = np.full((len(shown), len(grid)), -1, np.int16)
    for row, at in zip(states, shown, strict=True):
        own = places[begins[at] : ends[at]]
        inside = (grid > own[0] - width / 2) & (grid <= own[-1] + width / 2)
        row[inside] = path[begins[at] + own.searchsorted(grid[inside] + width / 2, "right") - 1]
    cells = ((places - low) / width + 0.5).astype(int) * k + path
    return {
        "times": grid.astype(np.int64).view(times.dtype) if timed and times.dtype.kind == "M" else grid,
        "timed": timed,
        "states": states,
        "counts": np.bincount(cells, minlength=k * len(grid)).reshape(-1, k),
        "names": [names.get(at, f"sequence {at}") for at in shown],
        "sequences": len(begins),
    }
