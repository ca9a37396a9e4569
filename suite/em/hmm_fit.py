"""Fitting a hidden Markov model."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.em import MAX_ITER, TOL
from suite.core.errors import SuiteError, shown
from suite.core.files import Sheet, file_of
from suite.core.names import option
from suite.core.parts import Parts
from suite.core.random import Seed, seed_of
from suite.em import given, plots, starts
from suite.em.hmm import HMM
from suite.em.reading import discover, with_states
from suite.em.result import ComponentFit
from suite.em.rows import refuse_size
from suite.em.search import RESTARTS, Search, form_of, sizes
from suite.em.sequences import Sequences, long_table, read_steps
from suite.em.survey import SAMPLE, survey
from suite.report import Page, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

EMISSIONS = ("auto", "gaussian", "poisson", "categorical")
SHOWN = 3000


@dataclass(frozen=True, eq=False, repr=False)
class HMMFit(ComponentFit):
    """``excerpt`` holds the first 3,000 steps, for the plot."""

    kind: ClassVar[str] = "em.HMMFit"
    model: HMM
    excerpt: dict[str, Any]

    def plot(self) -> Figure:
        """The observations coloured by the most probable path, above the states' probabilities."""
        return plots.regimes(self.model, **self.excerpt)

    def _page(self, title: str = "Regimes", model: str = "") -> Page:
        return super()._page(title, self.model._headline())

    def _sections(self) -> list[Section]:
        caption = "Colour marks the most probable path. Below it is each state's probability, given the whole sequence."
        text = "The 'to' columns are the probabilities of the next state."
        return [Section("The states", text, self.summary(), {caption: self.plot()}), *super()._sections()]


def fit_hmm(
    series: Any,
    k: int | Iterable[int] | None = None,
    emission: str = "auto",
    *,
    columns: Any = None,
    sequence: str | None = None,
    time: str | None = None,
    dayfirst: bool | None = None,
    missing: Any = (),
    covariance: str = "full",
    start: Any = None,
    restarts: int = RESTARTS,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    rng: Seed = None,
    encoding: str | None = None,
    sheet: Sheet = None,
) -> HMMFit:
    """Fit ``k`` hidden states to a Series, an array, a list of sequences or a long table. Several ``k`` choose by BIC.

    In a table, ``columns`` names the observed columns, ``sequence`` tells sequences apart and ``time`` orders them.
    Each row is one step, and an empty cell is a missing observation. ``start`` is an ``HMM`` or a dict of its
    parameters. ``dayfirst`` settles dates such as 01/02/2024, and ``missing`` lists more spellings of an empty cell.
    """
    emission, form, seed = option(emission, EMISSIONS, "emission"), form_of(covariance), seed_of(rng)
    table, grouping = long_table(file_of(series, encoding, sheet), sequence)
    keys = [key for key in (grouping, time) if key is not None]
    if len(set(keys)) < len(keys):
        raise SuiteError(f"sequence= and time= must be different columns, but both are {shown(time)}.")
    columns = list(table.columns) if columns is None and grouping != sequence else columns
    layout, notes = discover(table, columns, keys, None if emission == "auto" else emission, missing)
    frame, names = read_steps(table, layout, grouping, time), list(layout.columns)
    layout, doubts = with_states(layout, Parts([frame]))
    data = Sequences.of(frame, layout, grouping, time, dayfirst)
    if data.first.all():
        raise SuiteError("Every sequence has one step, so there are no transitions to learn. Use fit_mixture.")
    parameters = None if start is None else starts.parameters_of(start, HMM, ["initial", "transitions"], names)
    tried = sizes(k, None if parameters is None else starts.size_of(parameters))
    refuse_size(len(frame), tried[-1], "The states' probabilities")
    found = survey(Parts([data.rows]), layout, tried[-1] if layout.numbers else 1, HMM.noun, seed)

    def begin(k: int, number: int, stream: np.random.Generator) -> HMM:
        even = np.full(k, 1 / k)
        sticky = 0.8 * np.eye(k) + 0.2 * even
        if parameters is not None:
            initial = given.chances(parameters.get("initial", even), "initial", k)
            moves = given.chances(parameters.get("transitions", sticky), "transitions", k, k)
            return HMM(
                layout.columns, starts.from_parameters(found, parameters, k, form), initial, moves, sequence, time
            )
        # Regimes usually last, but some chains alternate or cycle.
        moves = (sticky, sticky, sticky, np.tile(even, (k, 1)), stream.dirichlet(np.ones(k), k))[number % 5]
        return HMM(layout.columns, starts.guess(found, k, form, number, stream).families, even, moves, sequence, time)

    trial = data if found.whole else data.excerpts(SAMPLE)
    steps = partial(_expect, data), partial(_expect, trial)
    search = Search(found, *steps, trial.rows.weighting().sum(), max_iter, tol, seed)
    climb, checks, candidates = search.best(tried, begin, restarts, start is not None)
    decided = {"missing": layout.missing, "dayfirst": data.timing.dayfirst if data.timing else dayfirst}
    climb, checks = replace(climb, model=replace(climb.model, **decided)), [*checks, *notes, *doubts]
    return HMMFit.of(climb, found.weight, seed, checks, candidates=candidates, excerpt=_excerpt(climb.model, data))


def _expect(data: Sequences, model: HMM) -> tuple[float, list[Array]]:
    log_likelihood, _, statistics = model._smoothed(data)
    return log_likelihood, statistics


def _excerpt(model: HMM, data: Sequences) -> dict[str, Any]:
    """Smoothed on twice what is shown, so that the last steps shown have a future."""
    head = Sequences(data.rows[: 2 * SHOWN], data.first[: 2 * SHOWN], data.table, data.order)
    first, times = head.first[:SHOWN].copy(), data.table.rows[data.order][:SHOWN]
    if model.time is not None and data.timing:
        times = pd.Index(data.timing.times[:SHOWN], name=model.time)
    if isinstance(times, pd.DatetimeIndex):
        times = times.tz_localize(None)
    if first[1:].any() or times.dtype.kind not in "fiuM" or times.name == "row" or not times.is_monotonic_increasing:
        times = pd.RangeIndex(len(first))
    axis = str(times.name or ("time" if times.dtype.kind == "M" else "step"))
    return {
        "times": times.to_numpy(),
        "axis": axis + f" (the first {SHOWN:,} of {len(data.rows):,} steps)" * (len(data.rows) > SHOWN),
        "first": first,
        "values": {name: data.rows.cells[name][:SHOWN].copy() for name in model.columns[: plots.MOST_AXES]},
        "beliefs": model._smoothed(head)[1][:SHOWN].copy(),
        "path": model._path(head)[:SHOWN].copy(),
    }
