"""Predicting, weighing and filling the rows of a table, whichever cells are empty."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.errors import SuiteError, listing
from suite.core.names import Label, label
from suite.core.parts import Parts
from suite.core.progress import progress, tracked
from suite.data import TableLike, Wanted
from suite.data.filling import Original, filled_numbers
from suite.data.sources.frames import collected
from suite.data.table.columns import Columns
from suite.graphs.gaussian.coefficients import drawn_model
from suite.graphs.gaussian.gaps import Normal, grouped, log_volumes
from suite.graphs.gaussian.model import CoefficientPosterior, Equations
from suite.graphs.gaussian.reading import read_numbers, stacked
from suite.prob.factor import refuse_large


class Predictions(NamedTuple):
    """Some rows, with the target's conditional ``mean`` and ``sd`` in each."""

    chunk: Columns
    mean: Array
    sd: Array


def _wanted(model: Equations, carry: bool = False) -> Wanted:
    names = list(map(label, model.parents))
    return Wanted((), names, names, missing=model.missing, carry=carry)


def _outline(chunk: Columns) -> tuple[list[str], Sequence[str]]:
    return list(chunk.numbers), chunk.titles


def _read(model: Equations, table: TableLike, carry: bool, target: int = -1) -> tuple[Parts[Columns], list[int]]:
    """The table, and the variables that it has a column of, other than the target."""
    parts = read_numbers(table, _wanted(model, carry))
    columns, titles = next(parts.stream(_outline))
    others = {at: name for at, name in enumerate(model.parents) if at != target}
    if not (present := [at for at, name in others.items() if label(name) in columns]):
        raise SuiteError(
            f"None of the table's columns ({listing(titles, 8)}) is one of the variables [{listing(others.values())}]."
            + " The target's own column is not evidence." * (target >= 0)
        )
    return parts, present


def _columns(model: Equations, variables: Sequence[int]) -> list[str]:
    return list(map(label, model.graph.names(variables)))


def _marginal(model: Equations, variables: Sequence[int]) -> Normal:
    return Normal.of(model, None if len(variables) == len(model.sds) else variables)


def predictions(model: Equations, table: TableLike, target: int, carry: bool = False) -> Iterator[Predictions]:
    parts, present = _read(model, table, carry, target)
    kept = sorted([*present, target])
    with progress("Scoring") as advance:
        for found in parts.stream(_predicted, _marginal(model, kept), _columns(model, kept), kept.index(target)):
            advance(len(found.mean))
            yield found


def _predicted(chunk: Columns, normal: Normal, columns: Sequence[str], target: int) -> Predictions:
    hidden = replace(chunk, numbers={**chunk.numbers, columns[target]: np.full(len(chunk), np.nan)})
    deviations, sd = stacked(hidden, columns) - normal.mean[:, None], np.empty(len(chunk))
    for (cells, rows), roots in normal.fill(deviations, grouped(np.isnan(deviations))):
        sd[rows] = np.linalg.norm(roots[cells == target], axis=1)[:, None]
    own = {name: x for name, x in chunk.numbers.items() if name == columns[target]}
    return Predictions(replace(chunk, numbers=own), deviations[target] + normal.mean[target], sd)


def log_likelihoods(model: Equations, table: TableLike) -> pd.Series:
    parts, present = _read(model, table, False)
    return pd.Series(pd.concat(parts.gather(_weighed, _marginal(model, present), _columns(model, present))))


def _weighed(chunk: Columns, normal: Normal, columns: Sequence[str]) -> pd.Series:
    deviations, logs = stacked(chunk, columns) - normal.mean[:, None], np.zeros(len(chunk))
    for (_, rows), roots in normal.fill(deviations, grouped(empty := np.isnan(deviations))):
        logs[rows] = log_volumes(roots)
    return pd.Series(
        np.where(empty.all(axis=0), 0.0, logs + normal.log_densities(deviations)), chunk.rows, name="log_likelihood"
    )


def imputed(
    model: Equations, posterior: CoefficientPosterior | None, table: TableLike, draws: int, rng: np.random.Generator
) -> list[pd.DataFrame]:
    """So many tables of joint draws, each under its own draw of the equations. With 0, one of conditional means."""
    parts, present = _read(model, table := collected(table), False)
    chunks, columns = parts.gather(replace), _columns(model, present)
    values = np.hstack([stacked(chunk, columns) for chunk in chunks])
    refuse_large([values.size if draws > 1 else 0, draws], "Imputing", "Ask for fewer draws at a time.")
    original = Original(table, columns)
    empty, tables = np.isnan(values), []
    groups = grouped(empty)
    for _ in tracked(range(max(draws, 1)), "Imputing"):
        normal = _marginal(drawn_model(model, posterior, rng) if draws else model, present)
        filled = values - normal.mean[:, None]
        for (cells, rows), roots in normal.fill(filled, groups):
            if draws:
                filled[cells[:, :, None], rows[:, None]] += roots @ rng.standard_normal((*cells.shape, rows.shape[1]))
        found = dict(zip(columns, np.where(empty, filled + normal.mean[:, None], values), strict=True))
        tables.append(original.replaced({name: filled_numbers(x, found[name]) for name, x in original.columns.items()}))
    return tables


def empty_cells(model: Equations, table: TableLike) -> dict[Label, int]:
    """How many empty cells each variable's column has, where it has any."""
    parts, present = _read(model, table, False)
    counts = sum(np.isnan(stacked(chunk, _columns(model, present))).sum(axis=1) for chunk in parts.gather(replace))
    return {
        name: int(count) for name, count in zip(model.graph.names(present), np.asarray(counts), strict=True) if count
    }
