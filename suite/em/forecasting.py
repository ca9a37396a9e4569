"""The steps after a sequence."""

from __future__ import annotations

import numpy as np
import pandas as pd

from suite.core.arguments import tails, whole
from suite.em.models.chain import Chain
from suite.em.rows.columns import Data
from suite.em.rows.observations import refuse_size
from suite.em.rows.sequences import Sequences
from suite.em.uncertainty.draws import Uncertainty

MOST_FORECASTS = 1_000_000


def forecast(
    model: Chain, uncertainty: Uncertainty | None, data: Sequences, steps: int, level: float, future: Data | None
) -> pd.DataFrame:
    """A row for each step after each sequence."""
    steps, ends = whole(steps, "steps", 1), tails(level)
    last = np.flatnonzero(np.append(data.first[1:], True))
    whole(len(last) * steps, "sequences x steps", 1, MOST_FORECASTS)
    refuse_size(len(last) * steps, model.k + sum(map(len, model._layout.states.values())), "The forecast")
    beliefs, now = np.empty((len(last), steps, model.k)), model._filtered(data)[last]
    for step in range(steps):
        beliefs[:, step] = now = now @ model.transitions
    flat, index = beliefs.reshape(-1, model.k), pd.Index(range(1, steps + 1), name="ahead")
    if data.key is not None:
        names = data.table.labels[data.key].texts()[data.order][last].tolist()
        index = pd.MultiIndex.from_product([names, index], names=[data.key, "ahead"])
    found = {name: x for family in model.families for name, x in family.predicted(flat, ends).items()}
    return pd.DataFrame(found | {f"state {j}": x for j, x in enumerate(flat.T)}, index)
