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
from suite.core.errors import SuiteError, counted, listing
from suite.core.files import Sheet, file_of
from suite.core.names import Names, as_list, label
from suite.core.parts import Parts
from suite.core.random import Seed, seed_of
from suite.data import TableLike
from suite.data.sources.frames import in_pandas
from suite.data.table.reading import read_parts
from suite.em.describing import kept
from suite.em.families.discrete import Categorical
from suite.em.mixture import Mixture
from suite.em.models import assignment
from suite.em.models.covariates import Logit
from suite.em.models.mixing import Mixing, expect
from suite.em.results import Fit, MixtureFit, fit_fields
from suite.em.rows.columns import Data, Declared, as_table, discover, relabelled, used_labels, with_states
from suite.em.rows.data_summary import DataSummary, summarise
from suite.em.rows.observations import Layout, Observations
from suite.em.rows.plain import plain_columns
from suite.em.search.restarts import Problem
from suite.em.search.selection import choose, form_of, sizes
from suite.em.search.starts import Given, Starts
from suite.em.uncertainty.draws import Uncertainty

MOSTLY_KEPT = 0.9  # Of the rows. Those with every covariate may differ from the rest.


def fit_mixture(
    table: Data,
    k: int | Iterable[int] | None = None,
    *,
    columns: Names = None,
    covariance: str = "full",
    categorical: Names = None,
    counts: Names = None,
    gaussian: Names = None,
    covariates: Names = None,
    weights: str | ArrayLike | None = None,
    missing: Names = (),
    start: Mixture | MixtureFit | Mapping[str, object] | str | ArrayLike | None = None,
    restarts: int | None = None,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    rng: Seed = None,
    encoding: str | None = None,
    sheet: Sheet = None,
) -> MixtureFit:
    """Cluster a table's rows. Measurements are Gaussian, labels and codes categorical, and empty cells marginalised.

    Args:
        table: A frame, a file or an array.
        k: The number of components, or several to choose from by BIC. It may be left out with a ``start``.
        columns: The columns to model. By default, all but covariates, identifiers and dates.
        covariance: The form of the Gaussian covariances: "full", "diagonal", "tied" or "spherical".
        categorical: Columns or covariates whose numbers are labels.
        counts: Columns of Poisson counts.
        gaussian: Columns whose numbers are measurements, though they have few values.
        covariates: Columns that predict a row's component. A number gets one slope, and labels one for each but the
            first. Rows with an empty covariate are left out.
        weights: How many times each row counts, as a column's name or an array.
        missing: One or more further spellings of an empty cell.
        start: A ``Mixture``, a dict of some of its parameters, or a first label for each row as a column's name or
            an array. What a dict leaves out still gets restarts.
        restarts: The starts to try for each k. By default up to 10 are tried, until they agree. Where they disagree,
            the search goes on by splitting and merging components, for longer if this is larger.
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
    layout, notes = discover(table, Declared(columns, None, categorical, counts, gaussian, covariates, missing), others)
    names = list(layout.columns)
    if labelled is not None:
        layout = replace(layout, columns=(*names, labelled), states={**layout.states, labelled: ()})
    plain = plain_columns(table, layout, weights=as_list(weighted))
    frames = Parts([plain]) if plain else read_parts(table, layout.wanted(weights=as_list(weighted)), whole=True)
    layout, doubts = with_states(layout, frames)
    parts = frames.apply(Observations.of, layout, weighted)
    given = Given.of(None if labelled else start, Mixture, ["weights"], names)
    size = given.k
    if labelled is not None:
        size = len(layout.states[labelled])
        layout = replace(layout, columns=tuple(names), states={x: s for x, s in layout.states.items() if x != labelled})
        parts = parts.apply(_laid_out, layout)
    tried, logit = sizes(k, size), None
    if layout.covariates:
        parts = parts.apply(_explained)
        parts = parts.apply(relabelled, layout := used_labels(layout, parts))
    found = summarise(parts, layout, tried[-1], Mixture.noun, seed)
    if layout.covariates:
        logit = Logit.for_rows(parts, layout.covariates)
    starts = Starts(found, form, given)

    def shaped(model: Mixing) -> Mixing:
        shares = given.shares("weights", model.weights)
        return replace(model, weights=shares, logit=given.effects(logit, shares[None]))

    def begin(k: int, number: int, stream: np.random.Generator) -> Mixing:
        labels = found.sample.cells[labelled] if labelled else starts.labels(k, number, stream)
        model = starts.mixing(labels, k, stream)
        return shaped(replace(model, weights=np.full(k, 1 / k)) if given.placed and not number else model)

    trial = partial(_expect, Parts([found.sample]))
    problem = Problem(
        found,
        expect=trial if found.whole else partial(_expect, parts),
        trial=trial,
        tried=found.sample.weighting().sum(),
        trial_rows=len(found.sample),
        start=begin,
        shaped=None if given.placed else shaped,
        max_iter=max_iter,
        tol=tol,
        seed=seed,
        ordering=start is None,
        here=parts.remote,
    )
    once = labelled is not None or given.whole(found, ["weights"])
    choice = choose(problem, tried, restarts, once, partial(parts.total, assignment.of_rows))
    climb = choice.climb
    own, findings = kept.of_mixture(climb.model, found, seed)
    checks = choice.checks + notes + doubts + _data_checks(climb.model, found, sum(parts.gather(len))) + findings
    model = climb.model._as(Mixture, uncertainty=Uncertainty.of(climb.model, found, climb.statistics or (), seed, None))
    fields = fit_fields(replace(climb, model=model), found.weight, seed, checks)
    return MixtureFit(**fields, candidates=choice.candidates, assignments=choice.assignments, **own)


def _expect(parts: Parts[Observations], model: Mixing) -> tuple[float, list[Array]]:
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


def _explained(rows: Observations) -> Observations:
    return replace(rows, weights=rows.weighting() * ~rows.unexplained())


def _laid_out(rows: Observations, layout: Layout) -> Observations:
    return replace(rows, layout=layout)


def _data_checks(model: Mixing, found: DataSummary, rows: int) -> list[Check]:
    checks, layout = [], model._layout
    if rows > found.count:
        lacking = "no values or no weight"
        if layout.covariates:
            lacking = f"no values, no weight or an empty covariate ({listing(layout.covariates)})"
        text = f"Left out for having {lacking}: {counted(rows - found.count, 'row')}."
        checks.append(Check("rows", not layout.covariates or found.count >= MOSTLY_KEPT * rows, text))
    free = np.prod([float(min(family.used, 1e3)) for family in model._all(Categorical)[:50]]) - 1
    if not layout.numbers and model.parameter_count > free:
        text = (
            f"The model has {model.parameter_count} parameters, but the table can determine only {free:.0f}, so other "
            "classes would fit equally well. Lower k or add columns."
        )
        checks.append(Check("identifiability", False, text, True))
    return checks
