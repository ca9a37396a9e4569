"""What a fit keeps of its data, so that it can describe itself later."""

from __future__ import annotations

import numpy as np
import pandas as pd

from suite.core.checks import Check
from suite.core.errors import shown
from suite.core.saving import State
from suite.em.describing import dwelling, plots, residuals, timeline
from suite.em.models.chain import Chain
from suite.em.models.mixing import Mixing
from suite.em.rows.clocks import Disorder
from suite.em.rows.data_summary import DataSummary
from suite.em.rows.observations import Observations
from suite.em.rows.sequences import Sequences

ROWS_SHOWN = 2000


def of_mixture(model: Mixing, found: DataSummary, seed: int) -> tuple[State, list[Check]]:
    """The fields of a ``MixtureFit`` that come from its rows, and any checks on them."""
    shown, names = _shown(found, seed), model._layout.numbers[: plots.MOST_AXES]
    points = pd.DataFrame(shown.matrix(names).T, columns=names, copy=True)
    return {"points": points, "point_labels": model._shares(shown)[0].argmax(axis=0)}, []


def of_chain(
    model: Chain, data: Sequences, time: str | None, dates: Disorder | None, seed: int
) -> tuple[State, list[Check]]:
    """The fields of an ``HMMFit`` that come from its steps, and any checks on them."""
    path, (left, check) = model._path(data), residuals.examined(model, data)
    spells = dwelling.spells_of(path, data.first, model.k)
    own = {"excerpt": timeline.excerpt(model, data, time, path), "spells": spells, "residuals": left}
    return own, [check, *([_order(dates)] if dates else [])]


def _shown(found: DataSummary, seed: int) -> Observations:
    weights = found.sample.weighting()
    uneven = weights.min() < weights.max()
    if len(weights) <= ROWS_SHOWN and not uneven:
        return found.sample
    stream = np.random.default_rng(seed)
    return found.sample[stream.choice(len(weights), ROWS_SHOWN, replace=uneven, p=weights / weights.sum())]


def _order(dates: Disorder) -> Check:
    where = "the index" if dates.name is None else shown(dates.name)
    if dates.backwards:
        return Check("order", True, f"The rows are taken from last to first, since {where} runs from newest to oldest.")
    advice = "Use sort_index() first." if dates.name is None else f"If that is their time, pass time={where}."
    fault = "is not in order" if dates.readable else "has a time that can't be read"
    return Check("order", False, f"The steps follow the rows, but {where} {fault}. {advice}")
