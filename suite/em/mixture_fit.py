"""Fitting a mixture."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.em import MAX_ITER, TOL
from suite.core.errors import SuiteError, counted
from suite.core.files import Sheet, file_of
from suite.core.names import as_list, label
from suite.core.random import Seed, seed_of
from suite.data.sources.frames import in_pandas
from suite.data.table.reading import read_parts
from suite.em import given, plots, starts
from suite.em.mixture import Mixture, expect
from suite.em.reading import as_table, discover, with_states
from suite.em.result import ComponentFit
from suite.em.rows import Layout, Rows
from suite.em.search import RESTARTS, Search, form_of, sizes
from suite.em.survey import Survey, survey
from suite.report import Page, Section
from suite.report.fit import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN = 2000


@dataclass(frozen=True, eq=False, repr=False)
class MixtureFit(ComponentFit):
    """``points`` holds up to 2,000 of the rows, in the first numeric columns, and ``point_labels`` their components."""

    kind: ClassVar[str] = "em.MixtureFit"
    model: Mixture
    points: pd.DataFrame
    point_labels: Array

    def plot(self) -> Figure:
        """The clusters with their ellipses, and the shares of each label in each."""
        return plots.clusters(self.model, self.points, self.point_labels)

    def _page(self, title: str = "Clusters", model: str = "") -> Page:
        return super()._page(title, self.model._headline())

    def _sections(self) -> list[Section]:
        caption = "Colour marks the likeliest component. An ellipse holds 95% of its component."
        figures = {caption if len(self.model._layout.measures) > 1 else "The components.": self.plot()}
        return [Section("The components", table=self.summary(), figures=figures), *super()._sections()]


def fit_mixture(
    table: Any,
    k: int | Iterable[int] | None = None,
    *,
    columns: Any = None,
    covariance: str = "full",
    categorical: Any = None,
    counts: Any = None,
    weights: Any = None,
    missing: Any = (),
    start: Any = None,
    restarts: int = RESTARTS,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    rng: Seed = None,
    encoding: str | None = None,
    sheet: Sheet = None,
) -> MixtureFit:
    """Fit ``k`` components to a table or an array. Several values of ``k`` choose by BIC.

    Numbers are Gaussian, and text and 0/1 columns categorical; ``categorical`` and ``counts`` name exceptions. Empty
    cells are marginalised. ``weights`` says how many times each row counts, as a column's name or an array. ``start``
    is a ``Mixture``, a dict of some of its parameters, or a first label for each row, again as a name or an array.
    ``missing`` lists more spellings of an empty cell.
    """
    table = file_of(table, encoding, sheet)
    form, seed, table = form_of(covariance), seed_of(rng), as_table(table)
    table, weighted = _column(table, weights, "weights")
    table, labelled = _column(table, None if isinstance(start, Mapping | Mixture | Fit) else start, "start")
    others = [name for name in (weighted, labelled) if name is not None]
    layout, notes = discover(table, columns, others, None, missing, categorical, counts)
    names = list(layout.columns)
    if labelled is not None:
        layout = replace(layout, columns=(*names, labelled), states={**layout.states, labelled: ()})
    frames = read_parts(table, layout.wanted(weights=as_list(weighted)), whole=True)
    layout, doubts = with_states(layout, frames)
    parts, parameters, size = frames.apply(Rows.of, layout, weighted), None, None
    if labelled is not None:
        size = len(layout.states[labelled])
        layout = replace(layout, columns=tuple(names), states={x: s for x, s in layout.states.items() if x != labelled})
        parts = parts.apply(_laid_out, layout)
    elif start is not None:
        size = starts.size_of(parameters := starts.parameters_of(start, Mixture, ["weights"], names))
    tried = sizes(k, size)
    found = survey(parts, layout, tried[-1], Mixture.noun, seed)

    def begin(k: int, number: int, stream: np.random.Generator) -> Mixture:
        if labelled is not None:
            return starts.from_labels(found, found.sample.cells[labelled], k, form, stream)
        if parameters is None:
            return starts.guess(found, k, form, number, stream)
        shares = given.chances(parameters.get("weights", np.full(k, 1 / k)), "weights", k)
        return Mixture(layout.columns, starts.from_parameters(found, parameters, k, form), shares)

    def trial(model: Mixture) -> tuple[float, list[Array]]:
        total, *statistics = expect(found.sample, model)
        return total, statistics

    def everywhere(model: Mixture) -> tuple[float, list[Array]]:
        total, *statistics = parts.total(expect, model)
        return total, statistics

    full = trial if found.whole else everywhere
    search = Search(found, full, trial, found.sample.weighting().sum(), max_iter, tol, seed, here=parts.remote)
    climb, checks, candidates = search.best(tried, begin, restarts, start is not None)
    climb = replace(climb, model=replace(climb.model, missing=layout.missing))
    checks += notes + doubts + _data_checks(climb.model, found, sum(parts.gather(len)))
    shown = _shown(found, seed)
    points = pd.DataFrame({name: shown.cells[name].astype(float) for name in layout.numbers[: plots.MOST_AXES]})
    fields = {"candidates": candidates, "points": points, "point_labels": climb.model._shares(shown)[0].argmax(axis=0)}
    return MixtureFit.of(climb, found.weight, seed, checks, **fields)


def _column(table: Any, given: Any, what: str) -> tuple[Any, str | None]:
    """The name of a column, after adding it to the table if it came as an array."""
    if given is None or isinstance(given, str | int):
        return table, None if given is None else label(given)
    if not isinstance(table := in_pandas(table), pd.DataFrame):
        raise SuiteError(f"With a file or a lazy frame, {what}= must be the name of a column.")
    if np.shape(given) != (len(table),):
        raise SuiteError(f"{what}= needs one value for each of {len(table):,} rows, not the shape {np.shape(given)}.")
    if isinstance(given, pd.Series) and not given.index.equals(table.index):
        raise SuiteError(f"{what}= has another index than the table. Align them, or pass an array.")
    if isinstance(given, pd.Series) and given.name in table.columns and given.equals(table[given.name]):
        return table, label(given.name)
    table = table.copy(deep=False)
    table[f"{what}="] = np.asarray(given)
    return table, f"{what}="


def _laid_out(rows: Rows, layout: Layout) -> Rows:
    return replace(rows, layout=layout)


def _shown(found: Survey, seed: int) -> Rows:
    weights, stream = found.sample.weighting(), np.random.default_rng(seed)
    if len(weights) <= SHOWN and np.ptp(weights) == 0:
        return found.sample
    return found.sample[stream.choice(len(weights), SHOWN, replace=np.ptp(weights) > 0, p=weights / weights.sum())]


def _data_checks(model: Mixture, found: Survey, rows: int) -> list[Check]:
    checks, layout = [], model._layout
    if rows > found.count:
        checks.append(
            Check("rows", True, f"Left out for having no values or no weight: {counted(rows - found.count, 'row')}.")
        )
    free = np.prod([float(min(len(states), 1e3)) for states in list(layout.states.values())[:50]]) - 1
    if not layout.numbers and model.parameter_count > free:
        text = (
            f"The model has {model.parameter_count} parameters, but the table can determine only {free:.0f}, so other "
            "classes would fit equally well. Lower k or add columns."
        )
        checks.append(Check("identifiability", False, text, True))
    return checks
