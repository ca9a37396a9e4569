"""Filling a table's empty cells from a network."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from suite.core.arguments import whole
from suite.core.arrays import Array
from suite.core.errors import SuiteError, TooLarge, listing
from suite.core.names import Label, label
from suite.core.progress import progress
from suite.core.random import Seed, generator
from suite.data import TableLike, filling
from suite.data.table.reading import read
from suite.graphs.inference.exact.rows import refuse_impossible
from suite.graphs.inference.exact.rowwise import Rowwise
from suite.graphs.model.cells import coded, wanted_by
from suite.graphs.model.network import Model

SLICE_ENTRIES = 2**21
MOST_CELLS = 5 * 10**8


def impute(network: Model, table: TableLike, draws: int | None, rng: Seed) -> list[pd.DataFrame]:
    """One table of the likeliest values, or one for each draw."""
    count = 1 if draws is None else whole(draws, "draws", 1, 10_000)
    found = read(table, wanted_by(network))
    original = filling.Original(table, list(found.labels))
    if count * original.frame.size > MOST_CELLS and count > 1:
        raise TooLarge(f"{count:,} draws of this table would pass {MOST_CELLS:,} cells. Ask for fewer at a time.")
    present = {at: name for at, name in enumerate(network.variables) if label(name) in found.labels}
    if not present:
        variables = listing(network.variables)
        raise SuiteError(
            f"None of the table's columns ({listing(found.titles, 8)}) is one of the variables [{variables}]."
        )
    codes = np.full((len(network.cards), len(found)), -1, np.min_scalar_type(-1 - max(network.cards)))
    for at, name in present.items():
        codes[at] = coded(found, name, network.states[name], network.bins)
    # A measurement that is stored as text comes back as numbers, with or without gaps.
    columns = {at: original.columns[label(name)] for at, name in present.items() if label(name) in original.columns}
    texts = {at for at, x in columns.items() if present[at] in network.bins and not pd.api.types.is_numeric_dtype(x)}
    holed = [at for at in columns if codes[at].min() < 0 or at in texts]
    rows = np.flatnonzero((codes[holed] < 0).any(axis=0))
    # Each cell's state, plus how far through that state's bin its value lies.
    places = np.empty((count, len(holed), len(rows)))
    engine, stream = Rowwise(network, network.relevant(present)), generator(rng)
    for part in _slices(len(rows), count * sum(network.cards)):
        cases, index = codes[:, rows[part]], found.rows[rows[part]]
        if draws is None:
            places[0, :, part] = _likeliest(network, engine, cases, holed, index)
        else:
            log_mass, drawn = engine.completed(cases, stream.random((count, *cases.T.shape)))
            refuse_impossible(index, log_mass)
            places[:, :, part] = drawn[:, :, holed].transpose(0, 2, 1) + stream.random(places[:, :, part].shape)

    def filled(at: int, own: Array) -> Array | pd.Series:
        name, column, after = present[at], columns[at], codes[at].copy()
        after[rows] = np.where(after[rows] < 0, own.astype(int), after[rows])
        if name not in network.bins or (found.labels[label(name)].codes >= 0).any():
            return filling.filled_labels(column, codes[at], after, network.states[name])
        within = network.quantiles.get(name, np.full((network.cards[at], 1), np.nan))
        within = np.where(np.isnan(within), network.bins[name].middles()[:, None], within)
        values = found.numbers[label(name)].astype(float)
        values[rows] = np.where(
            np.isnan(values[rows]), within.ravel()[(own * within.shape[1]).astype(int)], values[rows]
        )
        return filling.filled_numbers(column, values)

    return [
        original.replaced({label(present[at]): filled(at, own) for at, own in zip(holed, x, strict=True)})
        for x in places
    ]


def empty_cells(network: Model, table: TableLike) -> dict[Label, int]:
    """How many empty cells each variable's column has, where it has any."""
    found = read(table, wanted_by(network))
    present = (name for name in network.variables if label(name) in found.labels)
    counts = {name: int((coded(found, name, network.states[name], network.bins) < 0).sum()) for name in present}
    return {name: count for name, count in counts.items() if count}


def _slices(rows: int, entries: int) -> Iterator[slice]:
    step = max(1, SLICE_ENTRIES // entries)
    with progress("Filling", rows) as advance:
        for start in range(0, rows, step):
            yield slice(start, start + step)
            advance(min(step, rows - start))


def _likeliest(network: Model, engine: Rowwise, cases: Array, holed: list[int], index: pd.Index) -> Array:
    """Each label's mode and each measurement's median, since the likeliest of unequal bins is often just the widest."""
    log_mass, beliefs = engine.posteriors(cases, holed)
    refuse_impossible(index, log_mass)
    places, rows = np.empty((len(holed), cases.shape[1])), np.arange(cases.shape[1])
    for own, at, belief in zip(places, holed, beliefs, strict=True):
        own[:] = belief.argmax(axis=1)
        if network.variables[at] in network.bins:
            middle = ((below := belief.cumsum(axis=1)) >= 0.5).argmax(axis=1)
            beyond = (below[rows, middle] - 0.5) / np.maximum(belief[rows, middle], 1e-300)
            own[:] = middle + (1 - beyond.clip(1e-6, 1))
    if not all(table.all() for table in network.tables):
        # States that are each the likeliest may be impossible together. Such a row's are chosen in turn.
        whole_rows = cases.copy()
        whole_rows[holed] = np.where(cases[holed] < 0, places.astype(int), cases[holed])
        clashing = np.isneginf(engine.posteriors(whole_rows, [])[0])
        _, chosen = engine.completed(cases[:, clashing], np.full((1, clashing.sum(), len(cases)), -1.0))
        places[:, clashing] = chosen[0][:, holed].T + 0.5
    return places
