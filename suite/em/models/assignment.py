"""How cleanly a model assigns rows to its components."""

from __future__ import annotations

import numpy as np

from suite.core.arrays import Array
from suite.em.models.chain import Chain
from suite.em.models.mixing import Mixing
from suite.em.rows.observations import Observations
from suite.em.rows.sequences import Sequences


def of_rows(rows: Observations, model: Mixing) -> list[Array]:
    """The total entropy of the rows' shares, and each component's weight among the rows that are likeliest in each."""
    found = [_of_batch(model._shares(batch)[0], batch) for _, batch in rows.batches()]
    return [sum(part, np.zeros(())) for part in zip(*found, strict=True)]


def of_steps(data: Sequences, model: Chain) -> list[Array]:
    """The same for the smoothed states of the steps that have an observation."""
    beliefs = model._smoothed(data)
    found = [_of_batch(beliefs[begin : begin + len(batch)].T, batch) for begin, batch in data.rows.batches()]
    return [sum(part, np.zeros(())) for part in zip(*found, strict=True)]


def _of_batch(shares: Array, rows: Observations) -> tuple[Array, Array]:
    weighted = shares if rows.plain else shares * rows.weighting()
    likeliest = shares.argmax(axis=0) == np.arange(len(shares))[:, None]
    return -(weighted * np.log(np.maximum(shares, 1e-300))).sum(), likeliest.astype(float) @ weighted.T
