"""A doubly robust estimate of an outcome's mean under two treatments, from rows with raw values.

The outcome is regressed on the treatment and the confounders, and its residuals are weighted by the inverse of the
propensity. An error in either regression then matters only as far as the other shares it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from suite.core.arrays import Array
from suite.core.progress import tracked
from suite.graphs.causal.regression import Regression, Term, design_of, regress
from suite.graphs.causal.splines import FREE, Basis, Column, Scale

MOST_CELLS = 2**23  # Of a design matrix. A longer table is fitted on a sample, and corrected on every row.
LEAST_PROPENSITY = 0.02  # As a share of the treatment's overall rate.
DOSE_KNOTS, UNDERSMOOTHING = 10, 10
RESAMPLED, BLOCK_DRAWS = 300, 10_000


@dataclass(frozen=True, eq=False)
class Study:
    """Rows with no empty cell. The two ``levels`` are the treatment's, and a ``binary`` outcome is 0 or 1."""

    treatment: Column
    levels: tuple[float, float]
    outcomes: Array
    binary: bool
    confounders: Sequence[Column]
    weights: Array

    def at(self, rows: Array | slice) -> Study:
        confounders = [column.at(rows) for column in self.confounders]
        return Study(
            self.treatment.at(rows), self.levels, self.outcomes[rows], self.binary, confounders, self.weights[rows]
        )


class Influence(NamedTuple):
    """For each level, a value for each row, whose mean is the estimate and whose spread gives its error.

    ``doubt`` is the covariance that the rows can't show, from what the regression had to assume. ``support`` is each
    row's chance of each level, relative to the level's overall chance. ``residuals`` are the outcome's and the
    treatment's.
    """

    values: Array
    doubt: Array
    support: Array
    residuals: Array


def slices(rows: int, width: int) -> Iterator[slice]:
    step = MOST_CELLS // width
    return (slice(start, start + step) for start in tracked(range(0, rows, step), "Adjusting"))


def thinned(rows: int, width: int) -> Array | slice:
    """As many rows as a regression takes. They are the same each time, but follow no pattern in the table."""
    most = MOST_CELLS // width
    return slice(None) if rows <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def predicted(basis: Basis, columns: Sequence[Column], targets: Array, weights: Array, logistic: bool) -> Array:
    """A regression's fitted values."""
    some = thinned(len(targets), basis.width)
    centre, spread = (0, 1) if logistic else (targets[weights > 0].mean(), targets[weights > 0].std() or 1)
    terms = basis.terms([x.at(some) for x in columns], len(targets[some]))
    fit, found = regress(terms, (targets[some] - centre) / spread, weights[some], logistic), np.empty(len(targets))
    for part in slices(len(targets), basis.width):
        found[part] = fit.mean(design_of(basis.terms([x.at(part) for x in columns], len(found[part]))))
    return np.asarray(centre + spread * found)


class _Arms:
    """A treatment with states."""

    def __init__(self, study: Study, basis: Basis) -> None:
        given, weights = np.array([study.treatment.values == level for level in study.levels], float), study.weights
        first = predicted(basis, study.confounders, given[0], weights, True)
        second = 1 - first if given.any(axis=0).all() else predicted(basis, study.confounders, given[1], weights, True)
        rates = np.average(given, axis=1, weights=weights)[:, None]
        self.support = np.array([first, second]) / rates
        inverse = given / self.support.clip(LEAST_PROPENSITY)
        self.inverse = inverse / np.average(inverse, axis=1, weights=weights)[:, None]
        self.used, self.residuals, self._first = given.any(axis=0), given[0] - first, study.levels[0]

    def terms(self, values: Array, others: list[Term], rows: Array | slice) -> list[Term]:
        side = (values == self._first)[:, None] - 0.5
        return [*others, Term(side, FREE), *(Term(side * term.columns) for term in others[1:])]


class _Doses:
    """A measured treatment. No row has exactly the dose, so the weights come from the regression alone."""

    def __init__(self, study: Study, basis: Basis) -> None:
        doses, self._scale = study.treatment.values, Scale.of(study.treatment.values, DOSE_KNOTS)
        self._expected = predicted(basis, study.confounders, doses, study.weights, False)
        self.residuals, self.used = doses - self._expected, np.ones(len(doses), bool)
        self.inverse = np.zeros((2, len(doses)))
        density, edges = np.histogram(self.residuals.clip(*np.quantile(self.residuals, [0.001, 0.999])), 20)
        near = np.array([np.append(density, 0)[np.digitize(x - self._expected, edges) - 1] for x in study.levels])
        self.support = near / near.mean(axis=1, keepdims=True).clip(1e-9)

    def terms(self, values: Array, others: list[Term], rows: Array | slice) -> list[Term]:
        scale = self._scale
        line, expected = scale.standard(values), scale.standard(self._expected[rows])
        bends = np.abs(line - scale.standard(scale.knots[1:-1]).T)
        # The expected dose is where confounding acts, so no penalty may shrink it.
        own = [Term(line, FREE), Term(expected, FREE), Term(line**2), Term(bends), Term(scale.ramps(values))]
        own += [Term(expected**2), Term(line * expected), Term(line**2 * expected)]
        return [*others, *own, *(Term(line * term.columns) for term in others[1:])]


def influence(study: Study) -> Influence:
    weights, size = study.weights, len(study.weights)
    basis = Basis(study.confounders, min(weights.sum(), size))
    centre, spread = (0, 1) if study.binary else (study.outcomes.mean(), study.outcomes.std() or 1)
    outcomes, some = (study.outcomes - centre) / spread, thinned(size, basis.width)
    basis.add_jumps(study.at(some).confounders, outcomes[some], weights[some], _plainly(study)[some])
    treatment = (_Arms if study.treatment.states else _Doses)(study, basis)
    width = 2 * basis.width + 3 * DOSE_KNOTS

    def terms(rows: Array | slice, level: float | None = None) -> list[Term]:
        part = study.at(rows)
        values = part.treatment.values if level is None else np.full(len(part.weights), level)
        return treatment.terms(values, basis.terms(part.confounders, len(values)), rows)

    used = weights * treatment.used
    some = np.flatnonzero(treatment.used)[thinned(int(treatment.used.sum()), width)]
    fit = regress(terms(some), outcomes[some], weights[some], study.binary)
    means, fitted = np.empty((2, size)), np.empty(size)
    wanted, weighed, information = (np.zeros((x, len(fit.precisions))) for x in (2, 2, len(fit.precisions)))
    for rows in slices(size, width):
        for arm, level in enumerate(study.levels):
            means[arm, rows] = fit.mean(design := design_of(terms(rows, level)))
            wanted[arm] += (weights[rows] * fit.slope(means[arm, rows])) @ design
        fitted[rows] = fit.mean(design := design_of(terms(rows)))
        weighed += (treatment.inverse[:, rows] * used[rows] * fit.slope(fitted[rows])) @ design
        design *= np.sqrt(used[rows] * fit.slope(fitted[rows]))[:, None]
        information += design.T @ design
    # Whatever imbalance the weights leave is taken up by a regression with a lighter penalty.
    lighter = 1 if study.treatment.states else UNDERSMOOTHING
    inverse = _inverse(fit, information, lighter)
    shift, corrected, leverage = (wanted - weighed) @ inverse, treatment.inverse.copy(), np.empty(size)
    plain = _inverse(fit, information, 1)
    for rows in slices(size, width):
        corrected[:, rows] += shift @ (design := design_of(terms(rows))).T
        leverage[rows] = ((design @ plain) * design).sum(axis=1) * fit.slope(fitted[rows]) * weights[rows].clip(max=1)
    residuals = (outcomes - fitted) * treatment.used
    unbalanced = (wanted - weighed - shift @ information) / weights.sum()
    penalty = shift @ (fit.noise * fit.precisions / lighter * fit.coefficients) / weights.sum()
    estimates = np.average(means + corrected * residuals, axis=1, weights=weights) - penalty
    held_out = residuals / (1 - leverage.clip(max=0.9))
    values = means + corrected * held_out
    values += (estimates - np.average(values, axis=1, weights=weights))[:, None]
    doubt = spread**2 * (unbalanced / fit.precisions) @ unbalanced.T
    if study.binary:  # A rare outcome in a heavy row belongs in the error, whether or not one happened to be seen.
        shortfall = corrected**2 @ (used * (fit.slope(fitted) - held_out**2))
        doubt += np.diag(shortfall.clip(0)) / weights.sum() ** 2
    return Influence(centre + spread * values, doubt, treatment.support, np.array([residuals, treatment.residuals]))


def _plainly(study: Study) -> Array:
    """The treatment as one or two columns."""
    values = study.treatment.values
    return (
        np.asarray(values[:, None] == study.levels) if study.treatment.states else Scale.of(values, 1).standard(values)
    )


def _inverse(fit: Regression, information: Array, lighter: float) -> Array:
    return np.asarray(np.linalg.inv(information + np.diag(fit.noise * fit.precisions / lighter)))


def bootstrap(values: Array, weights: Array, doubt: Array, draws: int, rng: np.random.Generator) -> Array:
    """The Bayesian bootstrap of each level's mean. The farthest rows are redrawn; the rest sum to a normal."""
    means = np.average(values, axis=1, weights=weights)
    centred = values - means[:, None]
    ranked = np.argsort(-(centred**2).sum(axis=0), kind="stable")
    far, near, total = ranked[:RESAMPLED], ranked[RESAMPLED:], weights.sum()
    covariance = (centred[:, near] * weights[near]) @ centred[:, near].T / total**2 + doubt
    found = rng.multivariate_normal(means, covariance, draws, check_valid="ignore")
    for part in np.array_split(found, 1 + draws // BLOCK_DRAWS):
        part += (rng.standard_gamma(weights[far], (len(part), len(far))) - weights[far]) @ centred[:, far].T / total
    return np.asarray(found.T)
