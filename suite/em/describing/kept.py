"""What a fit keeps of its data, so that it can describe itself later."""

from __future__ import annotations

import numpy as np
import pandas as pd

from suite.core.checks import Check
from suite.core.saving import State
from suite.em.describing import plots
from suite.em.models.chain import Chain
from suite.em.models.mixing import Mixing
from suite.em.rows.data_summary import DataSummary
from suite.em.rows.observations import Observations
from suite.em.rows.sequences import Sequences

ROWS_SHOWN, SHOWN = 2000, 3000


def of_mixture(model: Mixing, found: DataSummary, seed: int) -> tuple[State, list[Check]]:
    """The fields of a ``MixtureFit`` that come from its rows, and any checks on them."""
    shown = _shown(found, seed)
    points = pd.DataFrame({name: shown.cells[name].astype(float) for name in model._layout.numbers[: plots.MOST_AXES]})
    return {"points": points, "point_labels": model._shares(shown)[0].argmax(axis=0)}, []


def of_chain(model: Chain, data: Sequences, time: str | None, seed: int) -> tuple[State, list[Check]]:
    """The fields of an ``HMMFit`` that come from its steps, and any checks on them."""
    return {"excerpt": _excerpt(model, data, time)}, []


def _shown(found: DataSummary, seed: int) -> Observations:
    weights, stream = found.sample.weighting(), np.random.default_rng(seed)
    if len(weights) <= ROWS_SHOWN and np.ptp(weights) == 0:
        return found.sample
    return found.sample[stream.choice(len(weights), ROWS_SHOWN, replace=np.ptp(weights) > 0, p=weights / weights.sum())]


def _excerpt(model: Chain, data: Sequences, time: str | None) -> State:
    """Smoothed on twice what is shown, so that the last steps shown have a future."""
    head = Sequences(data.rows[: 2 * SHOWN], data.first[: 2 * SHOWN], data.table, data.order)
    first, times = head.first[:SHOWN].copy(), data.table.rows[data.order][:SHOWN]
    if time is not None and data.timing:
        times = pd.Index(data.timing.times[:SHOWN], name=time)
    if isinstance(times, pd.DatetimeIndex):
        times = times.tz_localize(None)
    if first[1:].any() or times.dtype.kind not in "fiuM" or times.name == "row" or not times.is_monotonic_increasing:
        times = pd.RangeIndex(len(first))
    axis = str(times.name or ("time" if times.dtype.kind == "M" else "step"))
    return {
        "times": times.to_numpy(),
        "axis": axis + f" (the first {SHOWN:,} of {len(data.rows):,} steps)" * (len(data.rows) > SHOWN),
        "first": first,
        "values": {name: data.rows.cells[name][:SHOWN].copy() for name in model.columns[: plots.MOST_AXES]},
        "beliefs": model._smoothed(head)[:SHOWN].copy(),
        "path": model._path(head)[:SHOWN].copy(),
    }
