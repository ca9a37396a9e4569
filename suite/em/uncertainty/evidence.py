"""The bounded copy of a fit's rows that its posterior is drawn from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from suite.core.arrays import Array
from suite.em.rows.data_summary import SAMPLE, DataSummary
from suite.em.rows.observations import Observations
from suite.em.rows.sequences import WINDOW, Sequences

MOST_STEPS = 5 * SAMPLE  # Of a series that is mostly empty.


@dataclass(frozen=True, eq=False)
class Evidence:
    """``rows`` are all the rows if ``whole``, and otherwise a weighted sample. ``statistics`` are from all of them.

    For a chain, ``first`` marks where the rows break off, and ``starts`` where that is because a sequence starts.
    """

    data: DataSummary
    statistics: Sequence[Array]
    rows: Observations
    whole: bool
    first: Array | None = None
    starts: Array | None = None

    @classmethod
    def of(cls, data: DataSummary, statistics: Sequence[Array], seed: int, steps: Sequences | None) -> Evidence:
        """It shares no memory with the user's table."""
        if steps is None:
            return cls(data, statistics, data.sample, data.whole)
        size = len(steps.rows)
        if data.whole and size <= MOST_STEPS:
            rows = replace(steps.rows, cells={name: x.copy() for name, x in steps.rows.cells.items()})
            return cls(data, statistics, rows, True, steps.first, steps.first)
        # One stretch from each slice of the series, at a random place so that no period is favoured.
        edges = np.linspace(0, size, SAMPLE // WINDOW + 1).astype(int)
        begins = np.random.default_rng(seed).integers(edges[:-1], edges[1:] - WINDOW, endpoint=True)
        kept = (begins[:, None] + np.arange(WINDOW)).ravel()
        rows, starts = replace(steps.rows[kept], weights=np.full(len(kept), size / len(kept))), steps.first[kept]
        return cls(data, statistics, rows, False, starts | (np.diff(kept, prepend=-2) > 1), starts)
