"""Fitting a mixture."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.em import MAX_ITER, TOL
from suite.core.errors import SuiteError, counted
from suite.core.files import Sheet, file_of
from suite.core.names import Names, as_list, label
from suite.core.parts import Parts
from suite.core.random import Seed, seed_of
from suite.data import TableLike
from suite.data.sources.frames import in_pandas
from suite.data.table.reading import read_parts
from suite.em import plots, starts
from suite.em.columns import Data, as_table, discover, with_states
from suite.em.data_summary import DataSummary, summarise
from suite.em.mixture import Mixture, expect
from suite.em.observations import Layout, Observations
from suite.em.parameters import checked_shares
from suite.em.results import Fit, MixtureFit, fit_fields
from suite.em.selection import RESTARTS, Selection, form_of, sizes

SHOWN = 2000


def fit_mixture(
    table: Data,
    k: int | Iterable[int] | None = None,
    *,
    columns: Names = None,
    covariance: str = "full",
    categorical: Names = None,
    counts: Names = None,
    weights: str | ArrayLike | None = None,
    missing: Names = (),
    start: Mixture | MixtureFit | Mapping[str, object] | str | ArrayLike | None = None,
    restarts: int = RESTARTS,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    rng: Seed = None,
    encoding: str | None = None,
    sheet: Sheet = None,
) -> MixtureFit:
    """Cluster a table's rows. Numbers are Gaussian, text and 0/1 columns categorical, and empty cells marginalised.

    Args:
        table: A frame, a file or an array.
        k: The number of components, or several to choose from by BIC. It may be left out with a ``start``.
        columns: The columns to model. By default, all but identifiers and dates.
        covariance: The form of the Gaussian covariances: "full", "diagonal", "tied" or "spherical".
        categorical: Columns whose numbers are labels.
        counts: Columns of Poisson counts.
        weights: How many times each row counts, as a column's name or an array.
        missing: One or more further spellings of an empty cell.
        start: A ``Mixture``, a dict of some of its parameters, or a first label for each row as a column's name or
            an array. It replaces the restarts.
        restarts: The starts to try for each k. Above 10,000 rows they run on a sample of about that size.
        max_iter: The most iterations. Reaching it leaves ``converged`` false.
        tol: The fit stops when the gain in log likelihood still to come is below this for each row.
        rng: A seed or a NumPy Generator, for the starts.
        encoding: A text file's encoding, if it is not UTF-8 or UTF-16.
        sheet: A workbook's sheet, by name or by position from 0.

    Returns:
        The fit, with its ``model``, its checks and a row for each k in ``candidates``.

    Raises:
        SuiteError: If a column is constant, empty or badly formed, or k is above the number of distinct rows.
        NotApplicable: If no start gives a usable fit.
        TooLarge: If there are over 200 components or 500 columns.

    Examples:
        >>> from suite import em
        >>> table = em.Mixture.of([0.5, 0.5], means=[0, 10], covariances=[1, 1]).sample(400, rng=0)
        >>> em.fit_mixture(table, k=range(1, 4), columns="value", rng=0).model.k
        2
    """
    form, seed, table = form_of(covariance), seed_of(rng), as_table(file_of(table, encoding, sheet))
    table, weighted = _column(table, weights, "weights")
    table, labelled = _column(table, None if isinstance(start, Mapping | Mixture | Fit) else start, "start")
    others = [name for name in (weighted, labelled) if name is not None]
    layout, notes = discover(table, columns, others, None, missing, categorical, counts)
    names = list(layout.columns)
    if labelled is not None:
        layout = replace(layout, columns=(*names, labelled), states={**layout.states, labelled: ()})
    frames = read_parts(table, layout.wanted(weights=as_list(weighted)), whole=True)
    layout, doubts = with_states(layout, frames)
    parts, parameters, size = frames.apply(Observations.of, layout, weighted), None, None
    if labelled is not None:
        size = len(layout.states[labelled])
        layout = replace(layout, columns=tuple(names), states={x: s for x, s in layout.states.items() if x != labelled})
        parts = parts.apply(_laid_out, layout)
    elif start is not None:
        size = starts.size_of(parameters := starts.parameters_of(start, Mixture, ["weights"], names))
    tried = sizes(k, size)
    found = summarise(parts, layout, tried[-1], Mixture.noun, seed)

    def begin(k: int, number: int, stream: np.random.Generator) -> Mixture:
        if labelled is not None:
            return starts.from_labels(found, found.sample.cells[labelled], k, form, stream)
        if parameters is None:
            return starts.guess(found, k, form, number, stream)
        shares = checked_shares(parameters.get("weights", np.full(k, 1 / k)), "weights", k)
        return Mixture(layout.columns, starts.from_parameters(found, parameters, k, form), shares)

    trial = partial(_expect, Parts([found.sample]))
    full = trial if found.whole else partial(_expect, parts)
    selection = Selection(found, full, trial, found.sample.weighting().sum(), max_iter, tol, seed, here=parts.remote)
    climb, checks, candidates = selection.best(tried, begin, restarts, start is not None)
    checks += notes + doubts + _data_checks(climb.model, found, sum(parts.gather(len)))
    shown = _shown(found, seed)
    points = pd.DataFrame({name: shown.cells[name].astype(float) for name in layout.numbers[: plots.MOST_AXES]})
    fields, labels = fit_fields(climb, found.weight, seed, checks), climb.model._shares(shown)[0].argmax(axis=0)
    return MixtureFit(**fields, candidates=candidates, points=points, point_labels=labels)


def _expect(parts: Parts[Observations], model: Mixture) -> tuple[float, list[Array]]:
    total, *statistics = parts.total(expect, model)
    return float(total), statistics


def _column(table: TableLike, given: object, what: str) -> tuple[TableLike, str | None]:
    """The name of a column, after adding it to the table if it came as an array."""
    if given is None or isinstance(given, str | int):
        return table, None if given is None else label(given)
    if not isinstance(table := in_pandas(table), pd.DataFrame):
        raise SuiteError(f"With a file or a lazy frame, {what}= must be the name of a column.")
    if np.asarray(given).shape != (len(table),):
        raise SuiteError(
            f"{what}= needs one value for each of {len(table):,} rows, not the shape {np.asarray(given).shape}."
        )
    if isinstance(given, pd.Series) and not given.index.equals(table.index):
        raise SuiteError(f"{what}= has another index than the table. Align them, or pass an array.")
    if isinstance(given, pd.Series) and given.name in table.columns and given.equals(table[given.name]):
        return table, label(given.name)
    table = table.copy(deep=False)
    table[f"{what}="] = np.asarray(given)
    return table, f"{what}="


def _laid_out(rows: Observations, layout: Layout) -> Observations:
    return replace(rows, layout=layout)


def _shown(found: DataSummary, seed: int) -> Observations:
    weights, stream = found.sample.weighting(), np.random.default_rng(seed)
    if len(weights) <= SHOWN and np.ptp(weights) == 0:
        return found.sample
    return found.sample[stream.choice(len(weights), SHOWN, replace=np.ptp(weights) > 0, p=weights / weights.sum())]


def _data_checks(model: Mixture, found: DataSummary, rows: int) -> list[Check]:
    checks, layout = [], model._layout
    if rows > found.count:
        text = f"Left out for having no values or no weight: {counted(rows - found.count, 'row')}."
        checks.append(Check("rows", True, text))
    free = np.prod([float(min(len(states), 1e3)) for states in list(layout.states.values())[:50]]) - 1
    if not layout.numbers and model.parameter_count > free:
        text = (
            f"The model has {model.parameter_count} parameters, but the table can determine only {free:.0f}, so other "
            "classes would fit equally well. Lower k or add columns."
        )
        checks.append(Check("identifiability", False, text, True))
    return checks
