"""Filling empty cells from the rest of each row and, in a series, from the steps around it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd

from suite.core.arguments import whole
from suite.core.arrays import Array
from suite.core.progress import tracked
from suite.core.random import Seed, generator
from suite.data import TableLike
from suite.data.filling import Original, filled_labels, filled_numbers
from suite.data.sources.frames import collected
from suite.data.table.reading import read
from suite.em import prediction
from suite.em.families import densities
from suite.em.families.discrete import Poisson, logs_of
from suite.em.families.gaussian import Gaussian
from suite.em.models.chain import Chain
from suite.em.models.components import Components, Family, Model
from suite.em.models.mixing import Mixing
from suite.em.rows.columns import Data, as_table
from suite.em.rows.observations import Observations, refuse_size
from suite.em.rows.sequences import long_table
from suite.em.uncertainty.draws import Uncertainty
from suite.em.uncertainty.kernels import draw_labels, draw_path

Stream: TypeAlias = np.random.Generator | None  # None asks for the best guess, and not for a draw.
Filled: TypeAlias = pd.DataFrame | list[pd.DataFrame]
MOST_DRAWS = 10_000


def of_mixture(model: Mixing, uncertainty: Uncertainty | None, table: Data, draws: int | None, rng: Seed) -> Filled:
    """A filled table or, with ``draws``, a list of them."""
    source = collected(as_table(table, model._layout.inputs))
    rows = Observations.of(found := read(source, model._layout.wanted()), model._layout)
    refuse_size(len(gappy := _gappy(rows)), model.k, "The components' probabilities")

    def hidden(drawn: Mixing, stream: Stream) -> Array:
        shares, logs = drawn._shares(rows[gappy])
        if not (possible := np.isfinite(logs)).all():
            raise prediction.impossible(found, gappy[possible.argmin()])
        if stream is None:
            return shares
        draw_labels(shares, stream.random(len(gappy)), labels := np.empty(len(gappy), dtype=int))
        return labels

    return _tables(model, uncertainty, Original(source, model.columns), rows, gappy, hidden, lambda x: x, draws, rng)


def of_chain(
    model: Chain,
    uncertainty: Uncertainty | None,
    series: Data,
    keys: tuple[str | None, str | None, bool | None],
    draws: int | None,
    rng: Seed,
) -> Filled:
    """Likewise. ``keys`` are the columns of the sequence and the time, and whether dates put the day first."""
    table, sequence = long_table(series, keys[0], model._layout.inputs)
    source: TableLike = collected(table)
    data = prediction.steps_of(model, source, sequence, *keys[1:])
    gappy = _gappy(data.rows)

    def hidden(drawn: Chain, stream: Stream) -> Array:
        if stream is None:
            return np.asarray(drawn._smoothed(data)[gappy].T)
        _, filtered, logs = drawn._possible(data)
        moves, path = drawn._moves(data.rows), np.empty(len(filtered), dtype=int)
        draw_path(filtered, logs, logs_of(moves) if logs else moves, data.first, stream.random(len(path)), path)
        return np.asarray(path[gappy])

    original = Original(source, model.columns, steps=sequence is None and keys[1] is None)
    return _tables(model, uncertainty, original, data.rows, gappy, hidden, data.restored, draws, rng)


def _gappy(rows: Observations) -> Array:
    return np.flatnonzero(np.any([rows.absent(name) for name in rows.layout.columns], axis=0))


def _tables(
    model: Model,
    uncertainty: Uncertainty | None,
    original: Original,
    rows: Observations,
    gappy: Array,
    hidden: Callable[[Model, Stream], Array],
    restored: Callable[[Array], Array],
    draws: int | None,
    rng: Seed,
) -> Filled:
    """``hidden`` gives the components' shares of the ``gappy`` rows or, with a stream, a draw of their labels."""

    def table(drawn: Model, stream: Stream) -> pd.DataFrame:
        values = _values(drawn, rows[gappy], hidden(drawn, stream), stream) if len(gappy) else {}
        columns = dict[str, "Array | pd.Series"]()
        for name, column in original.columns.items():
            before, states = rows.cells[name], rows.layout.states.get(name)
            after = before.astype(int if states else float)
            if len(gappy):
                after[gappy] = np.where(rows.absent(name)[gappy], values[name], before[gappy])
            columns[name] = (
                filled_labels(column, restored(before), restored(after), states)
                if states
                else filled_numbers(column, restored(after))
            )
        return original.replaced(columns)

    if draws is None:
        return table(model, None)
    count, stream = whole(draws, "draws", 1, MOST_DRAWS), generator(rng)
    refuse_size(count * len(rows), original.frame.shape[1], "The filled tables")
    models = uncertainty.models(model, count, stream) if uncertainty and len(gappy) else [model] * count
    return [table(drawn, stream) for drawn in tracked(models, "Imputing")]


def _values(model: Components, rows: Observations, hidden: Array, stream: Stream) -> dict[str, Array]:
    found = (_drawn(x, rows, hidden, stream) if stream else _expected(x, rows, hidden) for x in model.families)
    return {name: values for family in found for name, values in family.items()}


def _expected(family: Family, rows: Observations, shares: Array) -> Mapping[str, Array]:
    """The mean of a measurement, the nearest whole number to that of a count, and the likeliest label."""
    if isinstance(family, Gaussian):
        x = rows.matrix(family.columns)
        parts = (
            own * (_completed(family, x - mean, j) + mean)
            for j, (own, mean) in enumerate(zip(shares, family.means[:, :, None], strict=True))
        )
        return dict(zip(family.columns, sum(parts, np.zeros(x.shape)), strict=True))
    if isinstance(family, Poisson):
        return {family.column: (family.rates @ shares).round()}
    best = [(family.probabilities.T @ shares[:, at : at + len(batch)]).argmax(axis=0) for at, batch in rows.batches()]
    return {family.column: np.concatenate(best)}


def _drawn(family: Family, rows: Observations, labels: Array, stream: np.random.Generator) -> Mapping[str, Array]:
    fresh = family.draw(labels, stream)
    if not isinstance(family, Gaussian):
        return {name: x.codes if isinstance(x, pd.Categorical) else x for name, x in fresh.items()}
    # A free draw, moved by the regression on how far its filled cells are out, is a conditional draw.
    values = np.array([*fresh.values()])
    gaps = rows.matrix(family.columns) - values
    for j in np.unique(labels).tolist():
        values[:, labels == j] += _completed(family, gaps[:, labels == j], j)
    return dict(zip(family.columns, values, strict=True))


def _completed(family: Gaussian, gaps: Array, j: int) -> Array:
    """Gaps from one component's mean, columns x rows, with each empty one's conditional mean."""
    gaps = np.ascontiguousarray(gaps)
    densities.complete(gaps, gaps.shape[1], family._inverses[1][j], np.zeros(gaps.shape[1]), np.empty((0, 0)))
    return gaps
