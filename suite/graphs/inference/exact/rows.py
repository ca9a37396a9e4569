"""Scoring a table of cases, a chunk at a time."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.errors import ImpossibleEvidence, SuiteError, TooLarge, counted, listing
from suite.core.names import Label, label
from suite.core.progress import progress
from suite.data import TableLike
from suite.data.sources.partitions import partitions
from suite.data.sources.source import FRAME
from suite.data.table.columns import Columns
from suite.data.table.reading import stream
from suite.data.table.scanning import no_rows
from suite.graphs.inference.exact import engines, queries
from suite.graphs.inference.exact.cases import Cases
from suite.graphs.inference.exact.rowwise import cheaper
from suite.graphs.model.cells import coded, wanted_by
from suite.graphs.model.evidence import Observed
from suite.graphs.model.network import Model, Scope


def encoded(
    network: Model, table: TableLike, skip: Collection[int], carry: bool, lenient: bool = False
) -> Iterator[tuple[Columns, list[int], Array]]:
    """Each chunk, the variables that it has values of, and a row of state codes for each. Other columns are ignored."""
    for chunk in stream(table, wanted_by(network, carry)):
        present = {
            at: name for at, name in enumerate(network.variables) if label(name) in chunk.labels and at not in skip
        }
        if not present:
            others = listing(name for at, name in enumerate(network.variables) if at not in skip)
            raise SuiteError(
                f"None of the table's columns ({listing(chunk.titles, 8)}) is one of the variables [{others}]."
                + " The target's own column is not evidence." * bool(skip)
            )
        codes = np.array([coded(chunk, name, network.states[name], network.bins, lenient) for name in present.values()])
        used = codes.max(axis=1) >= 0
        yield (
            replace(chunk, labels={}, numbers={}),
            [at for at, keep in zip(present, used, strict=True) if keep],
            codes[used],
        )


def always_observed(variables: list[int], codes: Array) -> list[int]:
    """The variables with no empty cell."""
    return [at for at, least in zip(variables, codes.min(axis=1), strict=True) if least >= 0]


def _partition_scored(
    part: TableLike, network: Model, keep: Scope, carry: bool, engine: str
) -> list[tuple[Columns, Array, Array]]:
    return [] if isinstance(part, pd.DataFrame) and not len(part) else list(_scored(network, part, keep, carry, engine))


def _scored(
    network: Model, table: TableLike, keep: Scope, carry: bool, engine: str, lenient: bool = False
) -> Iterator[tuple[Columns, Array, Array]]:
    engine = engines.checked(engine)
    if (parts := partitions(table, wanted_by(network, carry))) is not None:
        scored = chain.from_iterable(parts.stream(_partition_scored, network, keep, carry, engine))
        if (first := next(scored, None)) is None:
            raise no_rows(FRAME)
        yield from chain([first], scored)
        return
    with progress("Scoring", len(table) if isinstance(table, pd.DataFrame) else None) as advance:
        for chunk, observed, codes in encoded(network, table, keep, carry, lenient):
            log_mass, answer = np.empty(len(chunk)), np.empty((*(network.cards[at] for at in keep), len(chunk)))
            slices = None
            if engine == "compiled":
                with suppress(TooLarge):  # A single query searches harder for a narrow order.
                    slices = _compiled(network, observed, codes, keep)
            if slices:
                for part, mass, (posterior,) in slices:
                    log_mass[part], answer[..., part] = mass, posterior
                    advance(part.stop - part.start)
            else:
                for case, rows in _distinct(codes).items():
                    given = Observed(network, {at: x for at, x in zip(observed, case, strict=True) if x >= 0}, {})
                    log_mass[rows], posterior = queries.weigh(given, keep, engine=engine)
                    answer[..., rows] = posterior[..., None]
                    advance(len(rows))
            yield chunk, log_mass, answer


def _compiled(
    network: Model, observed: list[int], codes: Array, keep: Scope
) -> Iterator[tuple[slice, Array, list[Array]]]:
    plan = partial(Cases.cached, network, observed, always_observed(observed, codes), keep)
    full = np.full((len(network.cards), codes.shape[1]), -1, codes.dtype)
    full[observed] = codes
    if isinstance(cases := cheaper(plan, network, network.relevant([*observed, *keep]), full), Cases):
        return cases.slices(codes)
    log_mass, beliefs = cases.posteriors(full, keep)
    return iter([(slice(0, len(log_mass)), log_mass, [beliefs[0].T if keep else np.ones(len(log_mass))])])


def _distinct(codes: Array) -> dict[tuple[int, ...], list[int]]:
    """The rows that have each case."""
    rows: dict[tuple[int, ...], list[int]] = {}
    for row, case in enumerate(codes.T.tolist()):
        rows.setdefault(tuple(case), []).append(row)
    return rows


def refuse_impossible(index: pd.Index, log_mass: Array) -> None:
    """Name the rows that have probability 0."""
    if len(rows := index[np.isneginf(log_mass)]):
        raise ImpossibleEvidence(
            f"The evidence is impossible in {counted(len(rows), 'row')}: {listing(rows.tolist(), 10)}. The network "
            "gives those cells a probability of 0. log_likelihood(table) is minus infinity for each such row."
        )


def posteriors(
    network: Model, table: TableLike, target: Label, engine: str, carry: bool = False, lenient: bool = False
) -> Iterator[tuple[Columns, pd.DataFrame]]:
    """Each chunk of the table, with the target's posterior for its rows. A column of the target itself is not used."""
    at = network.position(target)
    for chunk, log_mass, answer in _scored(network, table, (at,), carry, engine, lenient):
        refuse_impossible(chunk.rows, log_mass)
        yield chunk, pd.DataFrame(answer.T, chunk.rows, network.state_index(at))


def log_likelihoods(network: Model, table: TableLike, engine: str) -> pd.Series:
    parts = [pd.Series(log_mass, chunk.rows) for chunk, log_mass, _ in _scored(network, table, (), False, engine)]
    return (pd.concat(parts) - queries.log_partition(network)).rename("log_likelihood")
