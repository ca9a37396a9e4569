"""A softmax regression on tables of effects, whose Gaussian priors are set by the evidence (MacKay, 1992)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from suite.core.arrays import Array
from suite.core.progress import progress

SLOPE, CURVE, PAIR, MANY = range(4)  # Kinds of coefficient. Those of a kind share what they show about their size.
FIRST_VARIANCES = np.array([0.25, 0.005, 0.05, 0.1])
LEAST_VARIANCE, MOST_VARIANCE = 1e-6, 25.0
POOLING = 4.0  # The degrees of freedom with which a term's variance is drawn to that of its kind.
ROUNDS, ROUND_STEPS, LAST_STEPS = 6, 5, 200
CURVED_ROUNDS = (1, 3)  # The curvature soon settles, and is the costliest part.
BLOCK = 768  # Curvature is worked out within blocks of so many coefficients, from a sample of the rows.
SAMPLED_ENTRIES, FEWEST_SAMPLED, MOST_SAMPLED = 2**23, 2048, 16_384


class Term(NamedTuple):
    """A table of effects: ``basis`` times the coefficients. ``cells`` gives each row's entry, or -1 for none."""

    cells: Array
    basis: Array
    kinds: Array


class Logit(NamedTuple):
    """An ``intercept`` for each class, each term's entries by classes, and each row's probabilities."""

    intercept: Array
    tables: list[Array]
    probabilities: Array


def sampled(weights: Array, most: int) -> tuple[Array, Array]:
    """At most so many rows, and weights with which they stand for all."""
    if len(weights) <= most:
        return np.arange(len(weights)), weights
    step = weights.sum() / most
    rows, uses = np.unique(np.searchsorted(weights.cumsum(), (np.arange(most) + 0.5) * step), return_counts=True)
    return rows, uses * step


def fit(terms: Sequence[Term], classes: Array, weights: Array, count: int, rounds: int = ROUNDS) -> Logit:
    """``classes`` has each row's class, of ``count``."""
    problem = _Problem([Term(np.zeros(len(classes), int), np.ones((1, 1)), np.array([-1])), *terms], classes, weights)
    kinds, group = problem.kinds, np.unique(problem.owners * 8 + problem.kinds, return_inverse=True)[1]
    variances = np.where(kinds < 0, MOST_VARIANCE, FIRST_VARIANCES[kinds])
    coefficients = np.zeros((len(kinds), count))
    coefficients[0] = (shares := np.log(np.bincount(classes, weights, count) + 0.5)) - shares.mean()
    curvatures = problem.curvatures(coefficients)
    with progress("Fitting", rounds + 1) as advance:
        for turn in range(rounds):
            if turn in CURVED_ROUNDS:
                curvatures = problem.curvatures(coefficients)
            roots = problem.roots(curvatures, variances)
            coefficients = problem.climbed(coefficients, variances, roots, ROUND_STEPS)
            # How far the data, and not the prior, decides each coefficient.
            decided = (count - 1) * (1 - np.concatenate([(x**2).sum(axis=0) for x in roots]) / variances).clip(0)
            squares = (coefficients**2).sum(axis=1)
            shared = [np.bincount(kinds + 1, x, len(FIRST_VARIANCES) + 1)[1:] for x in (squares, decided)]
            pooled = (shared[0] + 0.5 * FIRST_VARIANCES) / (shared[1] + 0.5)
            own = [np.bincount(group, x)[group] for x in (squares, decided)]
            found = ((own[0] + POOLING * pooled[kinds]) / (own[1] + POOLING)).clip(LEAST_VARIANCE, MOST_VARIANCE)
            variances = np.where(kinds < 0, MOST_VARIANCE, found)
            advance(1)
        coefficients = problem.climbed(coefficients, variances, problem.roots(curvatures, variances), LAST_STEPS)
    intercept, *tables = np.split(effects := problem.basis @ coefficients, problem.ends[:-1])
    return Logit(intercept[0], tables, scipy.special.softmax(problem.cells @ effects, axis=1))


class _Problem:
    """Coefficients are sorted by kind, so that the slopes, which compete most, share a block."""

    def __init__(self, terms: Sequence[Term], classes: Array, weights: Array) -> None:
        kinds = np.concatenate([term.kinds for term in terms])
        order = np.argsort(kinds, kind="stable")
        self.kinds, self.ends = kinds[order], np.cumsum([len(term.basis) for term in terms])
        self.owners = np.repeat(np.arange(len(terms)), [len(term.kinds) for term in terms])[order]
        self.basis = scipy.sparse.csc_array(scipy.sparse.block_diag([term.basis for term in terms]))[:, order]
        cells = np.stack([term.cells.astype(np.int32) for term in terms], axis=1)
        filled = cells >= 0
        cells += np.append(0, self.ends[:-1]).astype(np.int32)
        starts = np.append(0, filled.sum(axis=1).cumsum())
        self.cells = scipy.sparse.csr_array((np.ones(starts[-1]), cells[filled], starts), (len(cells), self.ends[-1]))
        self._own, self._weights = (classes, np.arange(len(classes))), weights
        most = int(np.clip(SAMPLED_ENTRIES // len(kinds), FEWEST_SAMPLED, MOST_SAMPLED))
        rows, self._sample_weights = sampled(weights, most)
        self._sample, self._blocks = self.cells[rows], [slice(x, x + BLOCK) for x in range(0, len(kinds), BLOCK)]
        self._designs = [(self._sample @ self.basis[:, x].tocsr()).astype(np.float32).toarray() for x in self._blocks]

    def curvatures(self, coefficients: Array) -> list[Array]:
        """For each block, about the Hessian of the data's loss in one class's coefficients."""
        chances = scipy.special.softmax(self._sample @ (self.basis @ coefficients), axis=1)
        spread = np.sqrt(self._sample_weights * (chances * (1 - chances)).sum(axis=1) / (chances.shape[1] - 1))
        top = spread.max() + 1e-100
        scaled = (design * (spread[:, None] / top).astype(np.float32) for design in self._designs)
        return [(x.T @ x).astype(float) * top**2 for x in scaled]

    def roots(self, curvatures: Sequence[Array], variances: Array) -> list[Array]:
        """For each block, an R such that R'R is about the posterior covariance."""
        found = []
        for block, own in zip(self._blocks, curvatures, strict=True):
            # Single precision must not make the sum indefinite.
            lower = scipy.linalg.cholesky(own + np.diag(1 / variances[block] + 1e-4 * own.diagonal()), lower=True)
            found.append(scipy.linalg.lapack.dtrtri(lower, lower=1)[0])
        return found

    def climbed(self, start: Array, variances: Array, roots: Sequence[Array], steps: int) -> Array:
        """Nearer the posterior's mode, by L-BFGS in units of the posterior's own spread."""

        def moved(step: Array) -> Array:
            parts = zip(roots, self._blocks, strict=True)
            return np.asarray(start + np.vstack([x.T @ step.reshape(start.shape)[block] for x, block in parts]))

        def loss(step: Array) -> tuple[float, Array]:
            coefficients = moved(step)
            scores = np.ascontiguousarray((self.cells @ (self.basis @ coefficients)).T)
            scores -= scores.max(axis=0)
            totals = (errors := np.exp(scores)).sum(axis=0)
            errors *= self._weights / totals
            errors[self._own] -= self._weights
            pull = coefficients / variances[:, None]
            slope = self.basis.T @ (self.cells.T @ errors.T) + pull
            value = ((np.log(totals) - scores[self._own]) * self._weights).sum() + (pull * coefficients).sum() / 2
            return float(value), np.vstack([x @ slope[at] for x, at in zip(roots, self._blocks, strict=True)]).ravel()

        best = scipy.optimize.minimize(
            loss, np.zeros(start.size), jac=True, method="L-BFGS-B", options={"maxiter": steps, "gtol": 1e-2, "ftol": 0}
        )
        return moved(best.x)
