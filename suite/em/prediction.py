"""A model's answers for the rows of a table."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.errors import ImpossibleEvidence, shown
from suite.core.parts import Parts
from suite.data.table.columns import Columns
from suite.data.table.reading import read, read_parts
from suite.em.families.densities import likeliest
from suite.em.models.chain import Chain
from suite.em.models.components import Components
from suite.em.models.mixing import Mixing
from suite.em.rows.clocks import disorder
from suite.em.rows.columns import Data, as_table
from suite.em.rows.observations import Layout, Observations, refuse_size
from suite.em.rows.plain import RUNS, plain_columns, plain_runs
from suite.em.rows.sequences import Sequences, long_table, read_steps

Answer = TypeVar("Answer", pd.Series, pd.DataFrame)


def responsibilities(model: Mixing, table: Data) -> pd.DataFrame:
    """Each component's share of each row."""
    return _joined(_read(model, table, model.k).gather(_responsibilities, model))


def labels(model: Mixing, table: Data) -> pd.Series[int]:
    """Each row's likeliest component."""
    return _joined(_read(model, table).gather(_labels, model))


def log_density(model: Mixing, table: Data) -> pd.Series[float]:
    """The log density of each row's filled cells."""
    return _joined(_read(model, table).gather(_log_density, model))


def steps_of(model: Chain, series: Data, sequence: str | None, time: str | None, dayfirst: bool | None) -> Sequences:
    """Any form of sequences, in time order."""
    layout, found = model._layout, None
    if sequence is None and time is None and not (found := plain_columns(series, layout)):
        sequence = RUNS[0] if (found := plain_runs(series, layout)) else None
    if found is None:
        series, sequence = long_table(series, sequence, layout.inputs)
        found = read_steps(series, layout, sequence, time)
    dates = None if time else disorder(series, layout.inputs, sequence, dayfirst)
    return Sequences.of(found, layout, sequence, time, dayfirst, dates)


def beliefs(model: Chain, data: Sequences, found: Array) -> pd.DataFrame:
    """The states' probabilities, with the table's own index and order."""
    return pd.DataFrame(data.restored(found), data.table.rows, model._index, copy=False)


def path(model: Chain, data: Sequences) -> pd.Series:
    """The most probable states, likewise."""
    return pd.Series(data.restored(model._path(data)), data.table.rows, name=model.noun, copy=False)


def covariates_of(model: Components, table: Data) -> tuple[pd.Index, Observations]:
    """A table's index, and its covariates alone."""
    layout = replace(Layout((), (), {}, model.missing), covariates=model._needed_logit().covariates)
    found = read(as_table(table, layout.inputs), layout.wanted())
    return found.rows, Observations.of(found, layout)


def _read(model: Mixing, table: Data, width: int = 1) -> Parts[Columns]:
    found = plain_columns(table, layout := model._layout)
    parts = Parts([found]) if found else read_parts(as_table(table, layout.inputs), layout.wanted(), whole=True)
    refuse_size(sum(parts.gather(len)), width, "The answer")
    return parts


def _joined(parts: list[Answer]) -> Answer:
    return parts[0] if len(parts) == 1 else pd.concat(parts)


def impossible(part: Columns, at: int) -> ImpossibleEvidence:
    """The error for a row that no component can give."""
    row = shown(part.rows[at])
    return ImpossibleEvidence(f"Row {row} is impossible under every component, so it belongs to none.")


def _responsibilities(part: Columns, model: Mixing) -> pd.DataFrame:
    found = np.empty((model.k, len(part)))
    for begin, batch in Observations.of(part, model._layout).batches():
        found[:, begin : begin + len(batch)], densities = model._shares(batch)
        if not (possible := np.isfinite(densities)).all():
            raise impossible(part, begin + int(possible.argmin()))
    return pd.DataFrame(found.T, part.rows, model._index, copy=False)


def _labels(part: Columns, model: Mixing) -> pd.Series[int]:
    found = np.empty(len(part), np.int64)
    for begin, batch in Observations.of(part, model._layout).batches():
        if (at := likeliest(model._joint(batch), found[begin : begin + len(batch)])) >= 0:
            raise impossible(part, begin + at)
    return pd.Series(found, part.rows, name=model.noun, copy=False)


def _log_density(part: Columns, model: Mixing) -> pd.Series[float]:
    found = np.empty(len(part))
    for begin, batch in Observations.of(part, model._layout).batches():
        found[begin : begin + len(batch)] = model._shares(batch)[1]
    return pd.Series(found, part.rows, name="log_density", copy=False)
