"""A model's answers for the rows of a table."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.errors import ImpossibleEvidence, shown
from suite.core.parts import Parts
from suite.data.table.columns import Columns
from suite.data.table.reading import read, read_parts
from suite.em.models.chain import Chain
from suite.em.models.components import Components
from suite.em.models.mixing import Mixing
from suite.em.rows.columns import Data, as_table
from suite.em.rows.observations import Layout, Observations, refuse_size
from suite.em.rows.sequences import Sequences, long_table, read_steps


def responsibilities(model: Mixing, table: Data) -> pd.DataFrame:
    """Each component's share of each row."""
    return pd.concat(_read(model, table, model.k).gather(_responsibilities, model))


def labels(model: Mixing, table: Data) -> pd.Series[int]:
    """Each row's likeliest component."""
    return pd.concat(_read(model, table).gather(_labels, model))


def log_density(model: Mixing, table: Data) -> pd.Series[float]:
    """The log density of each row's filled cells."""
    return pd.concat(_read(model, table).gather(_log_density, model))


def steps_of(model: Chain, series: Data, sequence: str | None, time: str | None, dayfirst: bool | None) -> Sequences:
    """Any form of sequences, in time order."""
    table, sequence = long_table(series, sequence, model._layout.inputs)
    return Sequences.of(read_steps(table, model._layout, sequence, time), model._layout, sequence, time, dayfirst)


def beliefs(model: Chain, data: Sequences, found: Array) -> pd.DataFrame:
    """The states' probabilities, with the table's own index and order."""
    return pd.DataFrame(data.restored(found), data.table.rows, model._index, copy=False)


def path(model: Chain, data: Sequences) -> pd.Series:
    """The most probable states, likewise."""
    return pd.Series(data.restored(model._path(data)), data.table.rows, name=model.noun)


def covariates_of(model: Components, table: Data) -> tuple[pd.Index, Observations]:
    """A table's index, and its covariates alone."""
    layout = replace(Layout((), (), {}, model.missing), covariates=model._needed_logit().covariates)
    found = read(as_table(table, layout.inputs), layout.wanted())
    return found.rows, Observations.of(found, layout)


def _read(model: Mixing, table: Data, width: int = 1) -> Parts[Columns]:
    parts = read_parts(as_table(table, model._layout.inputs), model._layout.wanted(), whole=True)
    refuse_size(sum(parts.gather(len)), width, "The answer")
    return parts


def _possible_shares(part: Columns, model: Mixing) -> Iterator[tuple[slice, Array]]:
    for begin, batch in Observations.of(part, model._layout).batches():
        shares, densities = model._shares(batch)
        if not (possible := np.isfinite(densities)).all():
            row = shown(part.rows[begin + int(possible.argmin())])
            raise ImpossibleEvidence(f"Row {row} is impossible under every component, so it belongs to none.")
        yield slice(begin, begin + len(batch)), shares


def _responsibilities(part: Columns, model: Mixing) -> pd.DataFrame:
    found = np.empty((len(part), model.k))
    for rows, shares in _possible_shares(part, model):
        found[rows] = shares.T
    return pd.DataFrame(found, part.rows, model._index)


def _labels(part: Columns, model: Mixing) -> pd.Series[int]:
    found = [shares.argmax(axis=0) for _, shares in _possible_shares(part, model)]
    return pd.Series(np.concatenate(found), part.rows, name=model.noun)


def _log_density(part: Columns, model: Mixing) -> pd.Series[float]:
    densities = [model._shares(batch)[1] for _, batch in Observations.of(part, model._layout).batches()]
    return pd.Series(np.concatenate(densities), part.rows, name="log_density")
