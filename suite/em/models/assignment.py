"""How cleanly a model assigns rows to its components."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from suite.core.arrays import Array
from suite.em.families.densities import assigned, likeliest
from suite.em.models.chain import Chain
from suite.em.models.mixing import Mixing
from suite.em.rows.observations import Observations
from suite.em.rows.sequences import Sequences


def of_rows(rows: Observations, model: Mixing) -> list[Array]:
    """The total entropy of the rows' shares, and each component's weight among the rows that are likeliest in each."""
    return _totals(((model._shares(batch)[0], batch) for _, batch in rows.batches()), model.k)


def of_steps(data: Sequences, model: Chain) -> list[Array]:
    """The same for the smoothed states of the steps that have an observation."""
    beliefs = model._smoothed(data)
    return _totals(((beliefs[at : at + len(batch)].T.copy(), batch) for at, batch in data.rows.batches()), model.k)


def _totals(batches: Iterable[tuple[Array, Observations]], k: int) -> list[Array]:
    entropy, table = 0.0, np.zeros((k, k))
    for shares, rows in batches:
        likeliest(shares, places := np.empty(len(rows), np.int64))
        entropy += assigned(shares, shares if rows.uneven is None else shares * rows.uneven, places, table)
    return [np.asarray(entropy), table]
