"""Fitting a hidden Markov model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

import pandas as pd

from suite.core.arrays import Array
from suite.core.em import MAX_ITER, TOL
from suite.core.errors import NotApplicable, SuiteError, shown
from suite.core.files import Sheet, file_of
from suite.core.names import Names, option
from suite.core.parts import Parts
from suite.core.random import Seed, seed_of
from suite.em.describing import kept
from suite.em.hmm import HMM
from suite.em.models import assignment
from suite.em.models.chain import Chain
from suite.em.models.covariates import Logit
from suite.em.results import HMMFit, fit_fields
from suite.em.rows.clocks import disorder
from suite.em.rows.columns import Data, Declared, discover, names_of, relabelled, used_labels, with_states
from suite.em.rows.data_summary import summarise
from suite.em.rows.observations import refuse_size
from suite.em.rows.sequences import Sequences, long_table, read_steps
from suite.em.search.chain_starts import ChainStarts, Shape, trial_steps
from suite.em.search.restarts import Problem
from suite.em.search.selection import choose, form_of, sizes
from suite.em.search.starts import Given, Starts
from suite.em.uncertainty.draws import Uncertainty

EMISSIONS = ("auto", "gaussian", "poisson", "categorical")
CHAIN = ("initial", "transitions")


def fit_hmm(
    series: Data,
    k: int | Iterable[int] | None = None,
    emission: str = "auto",
    *,
    columns: Names = None,
    sequence: str | None = None,
    time: str | None = None,
    dayfirst: bool | None = None,
    missing: Names = (),
    covariance: str = "full",
    categorical: Names = None,
    counts: Names = None,
    gaussian: Names = None,
    covariates: Names = None,
    start: HMM | HMMFit | Mapping[str, object] | None = None,
    restarts: int | None = None,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    rng: Seed = None,
    encoding: str | None = None,
    sheet: Sheet = None,
) -> HMMFit:
    """Find the regimes behind one sequence or many. Each row is one step, and an empty cell is a missing observation.

    Args:
        series: A Series, a list or an array for one sequence, a list of those for several, or a long table as a frame
            or a file.
        k: The number of states, or several to choose from by BIC. It may be left out with a ``start``.
        emission: "gaussian", "poisson" or "categorical" for every column. With "auto", measurements are Gaussian, and
            labels and codes are categorical.
        columns: The observed columns. By default, all but ``sequence``, ``time``, covariates, identifiers and dates.
        sequence: The column that tells sequences apart. Without it, a table is one sequence.
        time: The column of numbers or dates that orders the steps. Without it, they follow the rows, or go
            backwards if the table's dates run from newest to oldest.
        dayfirst: Whether 01/02/2024 is in February, where the dates don't show it.
        missing: One or more further spellings of an empty cell.
        covariance: The form of the Gaussian covariances: "full", "diagonal", "tied" or "spherical".
        categorical: Columns or covariates whose numbers are labels, whatever the ``emission``.
        counts: Columns of Poisson counts, likewise.
        gaussian: Columns of measurements, likewise.
        covariates: Columns that predict the move into their row's step. A number gets one slope, and labels one for
            each but the first. Only a sequence's first step may have an empty one.
        start: An ``HMM``, or a dict of some of its parameters. Its zeros stay zero, and what a dict leaves out still
            gets restarts.
        restarts: The starts to try for each k. By default up to 10 are tried, until they agree. Where they disagree,
            the search goes on by splitting and merging states, for longer if this is larger.
        max_iter: The most iterations. Reaching it leaves ``converged`` false.
        tol: The fit stops when the gain in log likelihood still to come is below this for each row.
        rng: A seed or a NumPy Generator, for the starts.
        encoding: A text file's encoding, if it is not UTF-8 or UTF-16.
        sheet: A workbook's sheet, by name or by position from 0.

    Returns:
        The fit, with its ``model``, its checks and a row for each k in ``candidates``.

    Raises:
        SuiteError: If a column is constant, empty or badly formed, or two steps of a sequence share a time.
        ImpossibleEvidence: If the ``start`` rules out a row.
        NotApplicable: If every sequence has one step, or no start gives a usable fit.
        TooLarge: If there are over 200 states or 500 columns, or steps x states is above 250 million.

    Examples:
        >>> from suite import em
        >>> faults = [1, 2, 0, 1, 2, 1, 11, 9, 12, 10, 8, 10] * 5
        >>> em.fit_hmm(faults, k=2, emission="poisson", rng=0).model.rates.round().tolist()
        [1.0, 10.0]
    """
    emission, form, seed = option(emission, EMISSIONS, "emission"), form_of(covariance), seed_of(rng)
    table, grouping = long_table(file_of(series, encoding, sheet), sequence)
    keys = [key for key in (grouping, time) if key is not None]
    if len(set(keys)) < len(keys):
        raise SuiteError(f"sequence= and time= must be different columns, but both are {shown(time)}.")
    if columns is None and grouping != sequence and isinstance(table, pd.DataFrame):
        columns = [name for name in table if name not in [time, *names_of(covariates)]]
    kind = None if emission == "auto" else emission
    layout, notes = discover(table, Declared(columns, kind, categorical, counts, gaussian, covariates, missing), keys)
    frame, names = read_steps(table, layout, grouping, time), list(layout.columns)
    layout, doubts = with_states(layout, Parts([frame]))
    dates = None if time else disorder(table, layout.inputs, grouping, dayfirst)
    data = Sequences.of(frame, layout, grouping, time, dayfirst, dates)
    if data.first.all():
        raise NotApplicable("Every sequence has one step, so there are no transitions to learn. Use fit_mixture.")
    logit = None
    if layout.covariates:
        layout = used_labels(layout, Parts([data.rows[~data.first]]))
        data = replace(data, rows=relabelled(data.rows, layout))
        logit = Logit.for_rows(Parts([data.rows[~data.first]]), layout.covariates)
    given = Given.of(start, HMM, CHAIN, names)
    tried, shape = sizes(k, given.k), Shape.of(given)
    refuse_size(len(frame), tried[-1], "The states' probabilities")
    found = summarise(Parts([data.rows]), layout, tried[-1] if layout.numbers else 1, HMM.noun, seed)
    trial, expect = data if found.whole else trial_steps(data, shape), partial(_expect, data)
    starts = ChainStarts(
        Starts(replace(found, sample=trial.rows) if shape else found, form, given), shape, trial.first, logit
    )
    problem = Problem(
        found,
        expect=expect,
        trial=expect if found.whole else partial(_expect, trial),
        tried=trial.rows.weighting().sum(),
        trial_rows=len(trial.rows),
        start=starts,
        shaped=None if given.placed else starts.shaped,
        max_iter=max_iter,
        tol=tol,
        seed=seed,
        ordering=start is None,
    )
    choice = choose(problem, tried, restarts, given.whole(found, CHAIN), partial(assignment.of_steps, data))
    climb, dayfirst = choice.climb, data.timing.dayfirst if data.timing else dayfirst
    own, findings = kept.of_chain(climb.model, data, time, dates, seed)
    uncertainty = Uncertainty.of(climb.model, found, climb.statistics or (), seed, data)
    model = climb.model._as(HMM, sequence=sequence, time=time, dayfirst=dayfirst, uncertainty=uncertainty)
    fields = fit_fields(replace(climb, model=model), found.weight, seed, [*choice.checks, *notes, *doubts, *findings])
    return HMMFit(**fields, candidates=choice.candidates, assignments=choice.assignments, **own)


def _expect(data: Sequences, model: Chain) -> tuple[float, list[Array]]:
    return model._expected(data)
