"""Who entered the experiment when: the counts by day, those still waiting, and the first so many."""

from dataclasses import replace
from functools import partial

import numpy as np

from suite.ab.reduction.arranging import taken
from suite.ab.reduction.blocks import Block, Sample, View
from suite.ab.reduction.passes import Job, ranked, tallies
from suite.core.arrays import Array
from suite.data.parsing.ids import scrambled

UNDATED = 1e99  # Such a unit comes last.


def entered(sample: Sample) -> Array:
    """The observations that start on each day (rows) in each arm. The last row has those with no day."""
    arms, days, columns = sample.view.arms + 1, len(sample.view.calendar.days) + 1, sample.columns
    cells = columns["day"].astype(np.intp) * arms + columns["arm"] + 1
    return np.bincount(cells, minlength=days * arms).reshape(days, arms)[:, 1:]


def waiting(closes: int, sample: Sample) -> Array:
    """Each arm's units whose window is still open."""
    open_ = sample.columns["time"] > sample.view.calendar.end_of(None) - closes
    return np.bincount(sample.columns["arm"][open_] + 1, minlength=sample.view.arms + 1)[1:]


def last_of_first(view: View, size: int) -> Job[tuple[float, float]]:
    """The time at which the experiment reached a size, and the lot that splits those who entered just then.

    Lots come from the ids, since neither their order nor that of the rows need be free of the arms.
    """
    cut: list[float] = []
    for _ in range(2):
        values = partial(_in_order, cut[0] if cut else None)
        (found,) = yield [tallies(view, values)]
        cut.append(float((yield from ranked(view, values, found.split(), {0: np.array([size - 1])}))[0][0]))
    return cut[0], cut[1]


def _in_order(time: float | None, sample: Sample) -> tuple[Array, Array]:
    order = sample.layout().order
    return taken(_places(sample.block, sample.view.calendar.origin, time), order), np.array([0, len(order)])


def _places(block: Block, origin: int, time: float | None) -> Array:
    times = np.minimum(block.columns["time"] - origin, UNDATED)
    return times if time is None else np.where(times == time, scrambled(block.columns["id"]), 2 * np.sign(times - time))


def only_first(block: Block, origin: int, time: float, lot: float) -> Block:
    """With those who came later left out."""
    arms = np.where(_places(block, origin, time) <= lot, block.columns["arm"], np.int16(-1))
    return replace(block, columns=block.columns | {"arm": arms})
