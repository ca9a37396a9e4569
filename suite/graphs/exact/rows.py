"""Scoring a table of cases, a chunk at a time."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.errors import SuiteError, counted, listing
from suite.core.names import label
from suite.core.progress import progress
from suite.data import TableLike, Wanted
from suite.data.encoding.labels import encode
from suite.data.sources.partitions import partitions
from suite.data.sources.source import FRAME
from suite.data.table.columns import Columns
from suite.data.table.reading import stream
from suite.data.table.scanning import no_rows
from suite.graphs.exact.cases import Cases

if TYPE_CHECKING:
    from suite.graphs.network import Network


def _wanted(network: Network, carry: bool) -> Wanted:
    names = list(map(label, network.variables))
    return Wanted(names, optional=names, missing=network.missing, carry=carry)


def encoded(
    network: Network, table: TableLike, skip: Collection[int], carry: bool
) -> Iterator[tuple[Columns, list[int], Array]]:
    """Each chunk, the variables that it has values of, and a row of state codes for each. Other columns are ignored."""
    for chunk in stream(table, _wanted(network, carry)):
        present = {
            at: name for at, name in enumerate(network.variables) if label(name) in chunk.labels and at not in skip
        }
        if not present:
            others = listing(name for at, name in enumerate(network.variables) if at not in skip)
            raise SuiteError(
                f"None of the table's columns ({listing(chunk.titles, 8)}) is one of the variables {others}."
            )
        codes = np.array([encode(chunk.labels[label(name)], network.states[name]) for name in present.values()])
        used = codes.max(axis=1) >= 0
        yield replace(chunk, labels={}), [at for at, keep in zip(present, used, strict=True) if keep], codes[used]


def always_observed(variables: list[int], codes: Array) -> list[int]:
    """The variables with no empty cell."""
    return [at for at, least in zip(variables, codes.min(axis=1), strict=True) if least >= 0]


def _partition_scored(part: Any, network: Network, keep: tuple[int, ...], carry: bool) -> list[Any]:
    return [] if isinstance(part, pd.DataFrame) and not len(part) else list(_scored(network, part, keep, carry))


def _scored(
    network: Network, table: TableLike, keep: tuple[int, ...], carry: bool
) -> Iterator[tuple[Columns, Array, Array]]:
    if (parts := partitions(table, _wanted(network, carry))) is not None:
        scored = chain.from_iterable(parts.stream(_partition_scored, network, keep, carry))
        if (first := next(scored, None)) is None:
            raise no_rows(FRAME)
        yield from chain([first], scored)
        return
    with progress("Scoring", len(table) if isinstance(table, pd.DataFrame) else None) as advance:
        for chunk, observed, codes in encoded(network, table, keep, carry):
            cases = Cases.cached(network, observed, always_observed(observed, codes), keep)
            log_mass, answer = np.empty(len(chunk)), np.empty((*cases.plan.shapes[0], len(chunk)))
            for part, mass, (posterior,) in cases.slices(codes):
                log_mass[part], answer[..., part] = mass, posterior
                advance(part.stop - part.start)
            yield chunk, log_mass, answer


def refuse_impossible(index: pd.Index, log_mass: Array) -> None:
    """Name the rows that have probability 0."""
    if len(rows := index[np.isneginf(log_mass)]):
        raise SuiteError(
            f"The evidence is impossible in {counted(len(rows), 'row')}: {listing(rows.tolist(), 10)}. The "
            "network gives "
            "those cells a probability of 0. log_likelihood(table) is minus infinity for each such row."
        )


def posteriors(
    network: Network, table: TableLike, target: Any, carry: bool = False
) -> Iterator[tuple[Columns, pd.DataFrame]]:
    """Each chunk of the table, with the target's posterior for its rows. A column of the target itself is not used."""
    at = network.position(target)
    states = pd.Index(network.states[network.variables[at]], tupleize_cols=False)
    for chunk, log_mass, answer in _scored(network, table, (at,), carry):
        refuse_impossible(chunk.rows, log_mass)
        yield chunk, pd.DataFrame(answer.T, chunk.rows, states)


def log_likelihoods(network: Network, table: TableLike) -> pd.Series:
    parts = [pd.Series(log_mass, chunk.rows) for chunk, log_mass, _ in _scored(network, table, (), False)]
    return (pd.concat(parts) - network.log_partition()).rename("log_likelihood")
