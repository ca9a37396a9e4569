"""A treatment's average effect: from the rows where there are any, and otherwise from the CPDs."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from suite.core.arguments import whole
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.display import number
from suite.core.errors import NotApplicable, SuiteError, counted, listing, shown
from suite.core.names import Label
from suite.core.random import generator
from suite.data import TableLike
from suite.graphs.causal import covariates, identification, pooling, robust
from suite.graphs.causal.ancestry import ancestors, descendants
from suite.graphs.causal.contrast import Contrast
from suite.graphs.causal.incomplete import Incomplete
from suite.graphs.causal.splines import Column
from suite.graphs.intervals.cpds import FEWEST_DRAWS, MOST_DRAWS
from suite.graphs.learning.records import Records, Weights
from suite.graphs.model.fitted import Fitted, Rows

RARE, MOST_UNSUPPORTED = 0.05, 0.05  # A chance, relative to the treatment's overall one; and a share of the rows.
SCREENINGS = 2  # One confounder may show only once another is adjusted for.
FEWEST_CASES, FEW_CASES = 5, 30  # At each level of the treatment.


class Estimated(NamedTuple):
    """``risks`` has a row of draws for each level."""

    contrast: Contrast
    risks: Array
    adjusted: list[Label]
    method: str
    checks: tuple[Check, ...]
    chains: int = 1
    seed: int = 0


def estimate(
    fitted: Fitted, contrast: Contrast, table: TableLike | None, weights: Weights, draws: int, seed: int
) -> Estimated:
    model, experience, (treatment, outcome) = fitted.model, fitted.experience, contrast.names
    draws, rng, parents = whole(draws, "draws", FEWEST_DRAWS, MOST_DRAWS), generator(seed), model.parents
    if table is None and weights is not None:
        raise SuiteError("weights= goes with table=. The fit's own rows have their weights already.")
    if hidden := identification.confounders(parents, experience.hidden, [treatment], [outcome]):
        raise NotApplicable(identification.unidentified(hidden))
    checks = [identification.direction_check(parents, experience.undetermined, [treatment], [outcome])]
    rows = fitted.rows if table is None else _read(fitted, table, weights, checks)
    backwards = outcome in ancestors(parents, [treatment])
    choices = covariates.choices(parents, treatment, outcome, experience.hidden) if rows and not backwards else []
    if rows and choices:
        found = _from_rows(fitted, contrast, rows, choices, draws, rng)
    elif rows and backwards:
        found = _unmoved(contrast, rows, draws, rng)
    else:
        found = _from_cpds(fitted, contrast, bool(rows), draws, rng)
    checks += [] if choices else identification.path_checks(parents, treatment, outcome)
    if experience.learned and not rows:
        message = (
            "The edges were learned, and a search often drops a confounder's edge. Pass the rows as table= (--table), "
            "so that the effect can look for such confounders."
        )
        checks.append(Check("confounders", False, message))
    inherited = [check for check in fitted.checks if not check.passed and check.name != "coverage"]
    return found._replace(checks=(*checks, *found.checks, *inherited), seed=seed)


def _read(fitted: Fitted, table: TableLike, weights: Weights, checks: list[Check]) -> Rows:
    model, experience = fitted.model, fitted.experience
    records = Records.read(table, model.variables, model.states, experience.hidden, weights, experience.missing)
    rows = records.rows or records.label_rows()
    if not records.blocks.remote and not math.isclose(total := rows.weights.sum(), experience.rows):
        message = (
            f"The table stands for {counted(total, 'row')}, and the network was fitted to {number(experience.rows)}. "
            "If the fit had weights, pass them here too."
        )
        checks.append(Check("table", False, message))
    return rows


def _from_cpds(fitted: Fitted, contrast: Contrast, has_rows: bool, draws: int, rng: np.random.Generator) -> Estimated:
    model, (treatment, outcome) = fitted.model, contrast.names
    raw = [treatment] * contrast.dosed + [outcome] * (contrast.payoffs is None)
    if treatment in (causes := ancestors(model.parents, [outcome], [treatment])):
        raw += covariates.coarse(model.parents, treatment, outcome, model.bins)
    if raw or contrast.payoffs is None:
        why = (
            "and a hidden variable leaves no set of variables to adjust them for."
            if has_rows
            else "which this network no longer has: a saved file holds no rows. Pass the rows as table= (--table)."
        )
        raise NotApplicable(f"Bins would bias this effect. It needs the raw values of {listing(raw)}, {why}")
    given = fitted.expected[contrast.treatment].reshape(-1, model.cards[contrast.treatment]).sum(axis=0)
    given = _enough(contrast, given[codes := list(map(int, contrast.levels))])
    drawn = pooling.risks(fitted, contrast, contrast.payoffs, draws, rng)
    shared = [at for at, x in enumerate(model.parents[treatment]) if causes & ancestors(model.parents, [x])]
    chances, cases = pooling.propensities(fitted, contrast.treatment, shared)
    support = (chances / np.average(chances, axis=0, weights=cases)).T[codes]
    method = "Exact inference in the network with the treatment set, under each draw of the CPDs."
    checks = (_overlap(contrast, support, cases, given), drawn.check)
    adjusted = [
        x for at, x in enumerate(model.parents[treatment]) if at in shared and x not in fitted.experience.hidden
    ]
    return Estimated(contrast, drawn.answers, adjusted, method, checks, drawn.chains)


def _column(contrast: Contrast, rows: Rows, at: int) -> Column:
    return Column(rows.values[at]) if at in rows.values else Column(rows.codes[at], contrast.model.cards[at])


def _outcomes(contrast: Contrast, rows: Rows) -> Column:
    if contrast.payoffs is None:
        return Column(rows.values[contrast.outcome])
    return Column(np.append(contrast.payoffs, np.nan)[rows.codes[contrast.outcome]])


def _unmoved(contrast: Contrast, rows: Rows, draws: int, rng: np.random.Generator) -> Estimated:
    """The outcome comes before the treatment, so it keeps its mean."""
    known = (outcomes := _outcomes(contrast, rows)).known
    means = robust.bootstrap(outcomes.values[None, known], rows.weights[known], np.zeros((1, 1)), draws, rng)
    return Estimated(contrast, means.repeat(2, axis=0), [], "A Bayesian bootstrap of the outcome's mean.", ())


def _from_rows(
    fitted: Fitted, contrast: Contrast, rows: Rows, choices: list[list[Label]], draws: int, rng: np.random.Generator
) -> Estimated:
    model, hidden, (treatment, outcome) = fitted.model, fitted.experience.hidden, contrast.names
    (safe, narrow), parents = choices, model.parents
    found = _Adjusted(contrast, rows, safe)
    later = {*descendants(parents, treatment), *descendants(parents, outcome), *hidden}
    # A search drops edges that would cost a CPD many rows, a confounder's among them.
    for _ in range(SCREENINGS if fitted.experience.learned else 0):
        more = found.overlooked([name for name in model.variables if name not in later])
        if (wider := covariates.extended(parents, treatment, outcome, hidden, found.names, more)) == found.names:
            break
        found = _Adjusted(contrast, rows, wider)
    # A cause of the treatment alone can spoil the overlap, and isn't needed.
    if not found.overlap.passed and narrow != found.names:
        other = _Adjusted(contrast, rows, narrow)
        if other.overlap.passed and {*other.overlooked(found.names, treatment=False)} <= {*narrow}:
            found = other
    answer = found.estimated(draws, rng)
    presumed = identification.presumed_later(parents, fitted.experience.stated, treatment, outcome)
    if fitted.experience.learned and (more := found.overlooked([x for x in presumed if x not in hidden], False)):
        with suppress(NotApplicable):  # Too few rows have those variables to say.
            other = _Adjusted(contrast, rows, [*found.names, *more])
            otherwise = np.average(np.subtract(*other.influence.values), weights=other.study.weights)
            timing = identification.timing_checks(more, np.subtract(*answer.risks), float(otherwise))
            return answer._replace(checks=(*timing, *answer.checks))
    return answer


class _Adjusted:
    """The estimate for one set of confounders, from the rows that are ``whole`` in them."""

    def __init__(self, contrast: Contrast, rows: Rows, names: list[Label]) -> None:
        self._contrast, self._codes, self.names, binary = contrast, rows.codes, names, contrast.state is not None
        treatment, *others = (
            _column(contrast, rows, x) for x in (contrast.treatment, *contrast.model.positions(names))
        )
        columns = [treatment, outcomes := _outcomes(contrast, rows), *others]
        self.whole = np.logical_and.reduce([column.known for column in columns])
        study = robust.Study(treatment, contrast.levels, outcomes.values, binary, others, rows.weights).at(self.whole)
        self._cases, self._lacking = _cases(contrast, study), rows.weights[~self.whole].sum()
        self._gaps = Incomplete(columns, self.whole, rows.weights)
        self.study = replace(study, weights=self._gaps.whole_weights)
        self.influence = robust.influence(self.study)
        self.overlap = _overlap(contrast, self.influence.support, self.study.weights, self._cases)

    def overlooked(self, names: list[Label], treatment: bool = True) -> list[Label]:
        """Those of these variables that still predict the outcome or, if asked, the treatment."""
        codes = {name: self._codes[self._contrast.model.position(name), self.whole] for name in names}
        return covariates.overlooked(codes, self.influence.residuals[: 1 + treatment], self.study.weights)

    def estimated(self, draws: int, rng: np.random.Generator) -> Estimated:
        values, weights, checks = self._gaps.completed(self.influence.values), self._gaps.weights, [self.overlap]
        if self._lacking:
            message = (
                f"{counted(self._lacking, 'row')} lacked a value that the effect needs. Cells are taken to be empty "
                "at random, given the treatment and the needed columns that are always filled."
            )
            checks.append(Check("empty cells", True, message))
        risks = robust.bootstrap(values, weights, self.influence.doubt, draws, rng)
        if self.study.binary:  # Half a case each way, as in Jeffreys's prior, keeps an interval where no case was seen.
            events, others = rng.standard_gamma(0.5, (2, 2, draws)) / self._cases[:, None]
            risks = (risks.clip(0, 1) + events) / (1 + events + others)
        method = (
            f"A doubly robust estimate from {counted(weights.sum(), 'row')}, with penalised splines on raw values, and "
            "a Bayesian bootstrap of its influence values."
        )
        return Estimated(self._contrast, risks, self.names, method, tuple(checks))


def _cases(contrast: Contrast, study: robust.Study) -> Array:
    """How many cases there are at each level or, for a measurement, near it. Too few are refused."""
    values, name = study.treatment.values, contrast.names[0]
    reach = values.std() / 2 if contrast.dosed and len(values) else 0
    cases = np.array([study.weights[abs(values - level) <= reach].sum() for level in contrast.levels])
    for level in contrast.levels:
        if contrast.dosed and len(values) and not values.min() <= level <= values.max():
            raise NotApplicable(
                f"The rows say nothing about {shown(name)} at {number(level)}: its values run from "
                f"{number(values.min())} to {number(values.max())}."
            )
    return _enough(contrast, cases)


def _enough(contrast: Contrast, cases: Array) -> Array:
    if cases.min() < FEWEST_CASES:
        raise NotApplicable(
            f"An effect needs at least {FEWEST_CASES} usable rows with {contrast.described(int(cases.argmin()))}, and "
            f"the data has {number(cases.min())}."
        )
    return cases


def _overlap(contrast: Contrast, support: Array, weights: Array, cases: Array) -> Check:
    for level, own, count in zip(map(contrast.described, (0, 1)), support, cases, strict=True):
        if count < FEW_CASES:
            return Check(
                "overlap", False, f"The data has only {counted(count, 'row')} with {level}, so the interval is rough."
            )
        if (share := np.average(own < RARE, weights=weights)) > MOST_UNSUPPORTED:
            message = (
                f"Overlap is poor: {share:.0%} of the rows are of kinds that almost never have {level}. Their outcome "
                "under it is extrapolated. Keep to the kinds of row that get both treatments."
            )
            return Check("overlap", False, message)
    return Check("overlap", True, "Nearly every kind of row gets both treatments.")
