"""Ridge regression, linear or logistic, with a penalty for each group of columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from suite.core.arrays import Array

ROUNDS, PENALTY_ROUNDS = 25, 8
WEAKEST, STRONGEST = 0.02, 1e6  # A learned penalty's range, for columns and outcomes of about unit size.


class Term(NamedTuple):
    """Columns whose coefficients share a Gaussian prior. Its ``precision`` is learned if it is None."""

    columns: Array
    precision: float | None = None


class Regression(NamedTuple):
    """The coefficients, their posterior ``covariance``, and their prior ``precisions``. ``noise`` is 1 if logistic."""

    coefficients: Array
    covariance: Array
    precisions: Array
    noise: float
    logistic: bool

    def mean(self, design: Array) -> Array:
        scores = design @ self.coefficients
        return np.asarray(scipy.special.expit(scores) if self.logistic else scores)

    def slope(self, means: Array) -> Array:
        """How fast each mean moves with its score."""
        return means * (1 - means) if self.logistic else np.ones(len(means))


def design_of(terms: Sequence[Term]) -> Array:
    return np.hstack([term.columns for term in terms])


def regress(terms: Sequence[Term], outcomes: Array, weights: Array, logistic: bool) -> Regression:
    """Newton's steps, in turn with Fellner and Schall's for the penalties, which raise the marginal likelihood."""
    design, groups = design_of(terms), np.repeat(np.arange(len(terms)), [x.columns.shape[1] for x in terms])
    learned = np.array([term.precision is None for term in terms])
    precisions = np.array([10.0 if term.precision is None else term.precision for term in terms])
    fit = Regression(np.zeros(len(groups)), np.empty(0), precisions[groups], 1.0, logistic)
    means, noise = fit.mean(design), 1.0
    for turn in range(ROUNDS):
        if logistic or not turn:
            scaled = design * np.sqrt(weights * fit.slope(means))[:, None]
            information = scaled.T @ scaled
        target = design.T @ (weights * (outcomes - means)) + information @ fit.coefficients
        for _ in range(PENALTY_ROUNDS if learned.any() and turn < ROUNDS // 2 else 1):
            used = precisions[groups]
            covariance = np.linalg.inv(information / noise + np.diag(used))
            coefficients = covariance @ target / noise
            freedom = np.bincount(groups, 1 - used * covariance.diagonal(), len(terms)).clip(1e-9)
            sizes = np.bincount(groups, coefficients**2, len(terms))
            # The two small constants keep a term from being ruled out on little evidence.
            precisions = np.where(learned, ((freedom + 0.05) / (sizes + 1e-4)).clip(WEAKEST, STRONGEST), precisions)
        step = coefficients - fit.coefficients
        moved = float(step @ information @ step) / noise
        if logistic:  # A full step can overshoot where the classes are nearly apart.
            coefficients = fit.coefficients + step / max(1, np.abs(design @ step).max() / 8)
        fit = Regression(coefficients, covariance, used, noise, logistic)
        means = fit.mean(design)
        if turn and moved < (0.1 if learned.any() else 1e-4):
            break
        if not logistic:
            noise = max(float(weights @ (outcomes - means) ** 2 / max(weights.sum() - freedom.sum(), 1)), 1e-8)
    return fit
