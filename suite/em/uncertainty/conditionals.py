"""The other half of a Gibbs sweep: draw the parameters, given the totals of the completed rows."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from suite.core.arrays import Array
from suite.em.families.discrete import LEAST
from suite.em.families.gaussian import Gaussian
from suite.em.models.covariates import Logit
from suite.em.rows.data_summary import DataSummary
from suite.em.uncertainty import priors
from suite.em.uncertainty.variables import chances_of

TUNING = 50  # Sweeps in which the covariates' step adapts.
ACCEPTED = 0.6


def dirichlet(counts: Array, prior: Array, stream: np.random.Generator, edges: Array | None = None) -> Array:
    """Probabilities along the last axis, or between its ``edges``. They are zero just where the prior is."""
    drawn = np.maximum(stream.standard_gamma(np.maximum(counts, 0) + prior), LEAST) * (prior > 0)
    if edges is None:
        return np.asarray(drawn / drawn.sum(axis=-1, keepdims=True))
    return np.asarray(drawn / np.add.reduceat(drawn, edges[:-1], axis=-1).repeat(edges[1:] - edges[:-1], axis=-1))


def rates(totals: Array, exposures: Array, stream: np.random.Generator) -> Array:
    """Poisson rates, from the rows that have a count and the counts' sum."""
    totals = np.maximum(totals, 0)
    return np.asarray(
        np.maximum(stream.standard_gamma(totals[:, :, 1] + priors.JEFFREYS) / (totals[:, :, 0] + exposures), LEAST)
    )


class Gaussians:
    """Covariances given the means, and then means given those. The work is in standard units."""

    def __init__(self, family: Gaussian, data: DataSummary, stream: np.random.Generator) -> None:
        self.family, self.data, self.stream, prior = family, data, stream, priors.GaussianPrior.of(family, data)
        self.prior, self.units, self.squares = prior, prior.units, np.outer(prior.units, prior.units)
        self.scatter, self.floors = prior.covariances / self.squares, (prior.floors / prior.units) ** 2
        self.pull, self.eye = (prior.units / prior.widths) ** 2, np.eye(len(prior.units))
        self.below = np.tri(len(prior.units), k=-1)

    def draw(self, moments: Array, means: Array) -> tuple[Array, Array]:
        """New means and covariances, from ``moments`` about the present means."""
        counts, sums = np.maximum(moments[..., :1, 0], 0), moments[..., 1:, 0] / self.units
        scatter = moments[..., 1:, 1:] / self.squares
        squares = np.maximum(np.diagonal(scatter, axis1=2, axis2=3), 0)
        bound = np.sqrt(counts * squares)  # Only weighted rows can break it.
        sums = np.minimum(np.maximum(sums, -bound), bound)
        towards, noise = (self.prior.centres - means) / self.units * self.pull, self.stream.standard_normal(means.shape)
        if self.family._diagonal:
            variances = self._variances(counts, squares + np.diagonal(self.scatter, axis1=1, axis2=2))
            precisions = counts / variances + self.pull
            shifts = (sums / variances + towards + np.sqrt(precisions) * noise) / precisions
            return means + shifts * self.units, variances[..., None] * self.eye * self.squares
        covariances = self._covariances(counts, scatter + (scatter * self.below).swapaxes(2, 3))
        inverses = np.linalg.inv(covariances)
        if (np.diagonal(inverses, axis1=2, axis2=3) @ self.floors).max() > 1:
            covariances = self._floored(covariances)
            inverses = np.linalg.inv(covariances)
        precisions = counts[..., None] * inverses + self.pull * self.eye
        linear = inverses @ sums[..., None] + towards[..., None] + np.linalg.cholesky(precisions) @ noise[..., None]
        return means + np.linalg.solve(precisions, linear)[..., 0] * self.units, covariances * self.squares

    def _variances(self, counts: Array, squares: Array) -> Array:
        if self.family.form == "tied":
            prior = self.scatter[0, 0, 0] * (counts.shape[1] - 1)
            drawn = (squares.sum(axis=1, keepdims=True) - prior) / self._chi(counts.sum(axis=1, keepdims=True) + 1)
        elif self.family.form == "spherical":
            drawn = squares.sum(axis=2, keepdims=True) / self._chi((counts + 1) * len(self.eye))
            drawn = np.maximum(drawn, self.floors.max())
        else:
            drawn = squares / self._chi(counts + np.ones(len(self.eye)))
        return np.asarray(np.maximum(drawn, self.floors + 0 * squares))

    def _covariances(self, counts: Array, scatter: Array) -> Array:
        """Inverse Wishart, by Bartlett's decomposition."""
        k, d, prior = counts.shape[1], len(self.eye), self.scatter
        if tied := self.family.form == "tied":
            counts, scatter, prior = counts.sum(axis=1, keepdims=True), scatter.sum(axis=1, keepdims=True), prior[:1]
        try:
            factors = np.linalg.cholesky(scatter + prior)
        except np.linalg.LinAlgError:  # Weighted rows can leave a small component a negative scatter.
            values, vectors = np.linalg.eigh(scatter)
            factors = np.linalg.cholesky(vectors * np.maximum(values, 0)[..., None, :] @ vectors.swapaxes(2, 3) + prior)
        lower = self.stream.standard_normal(scatter.shape) * self.below
        lower += np.sqrt(self._chi(counts + d - np.arange(d)))[..., None] * self.eye
        roots = np.linalg.solve(lower, factors.swapaxes(2, 3))
        return np.asarray((roots.swapaxes(2, 3) @ roots).repeat(k if tied else 1, axis=1))

    def _chi(self, freedom: Array) -> Array:
        return np.asarray(2 * self.stream.standard_gamma(freedom / 2))

    def _floored(self, covariances: Array) -> Array:
        """The M-step for rows that have just these covariances holds them at the floor."""
        d = len(self.eye)
        flat = covariances.reshape(-1, d, d) * self.squares
        moments = np.zeros((len(flat), d + 1, d + 1))
        moments[:, 0, 0], moments[:, 1:, 1:] = 1, np.tril(flat)
        family = replace(self.family, means=np.zeros((len(flat), d)), covariances=flat, form="full")
        return np.asarray(family.maximised(moments, self.data).covariances.reshape(covariances.shape) / self.squares)


class Coefficients:
    """Metropolis steps for each origin's coefficients. A whole step is a draw about Newton's, as in IWLS."""

    def __init__(self, logit: Logit, design: Array, counts: Array, offset: Array, stream: np.random.Generator) -> None:
        """``counts`` are the expected ones at the fit, and ``offset`` is the gradient that their rows miss."""
        self.logit, self.design, self.offset, self.stream = logit, design, offset, stream
        self.precisions = np.broadcast_to(priors.logit_deviations(logit) ** -2.0, logit.coefficients.shape[1:])
        self.sizes, self.sweeps = np.ones((len(logit.allowed), 1)), 0
        # The mode under the prior, which a separated fit is far from, gives the start and the steps' shape.
        mode = replace(logit, coefficients=np.zeros_like(logit.coefficients))
        for _ in range(100):
            statistics = mode.statistics(design, mode.chances(design), counts)
            statistics[..., :-1] += np.diag(self.precisions.ravel())
            statistics[..., -1] += (offset - mode.coefficients * self.precisions).reshape(len(counts), -1)
            before, mode = mode.coefficients, mode.maximised(statistics)
            if abs(mode.coefficients - before).max() < 1e-2:
                break
        self.start = mode.coefficients
        self.whiteners = np.linalg.inv(np.linalg.cholesky(statistics[..., :-1]))

    def draw(self, coefficients: Array, chances: Array, counts: Array) -> tuple[Array, Array]:
        """New coefficients, and their chances."""
        totals = counts.sum(axis=2, keepdims=True)
        density, slope = self._density(coefficients, chances, counts, totals)
        # A few short steps keep a chain moving where the curvature is far from that at the mode.
        sizes = self.sizes * (1 if self.sweeps % 4 < 3 else 0.2)
        noise, variances = self.stream.standard_normal(slope.shape), sizes * (2 - sizes)
        step = sizes * slope + np.sqrt(variances) * noise
        tried = coefficients + (step[..., None, :] @ self.whiteners).reshape(coefficients.shape)
        new_chances = chances_of(self.logit, tried, self.design)
        new_density, new_slope = self._density(tried, new_chances, counts, totals)
        gain = new_density - density + (noise**2 - (step + sizes * new_slope) ** 2 / variances).sum(axis=2) / 2
        accepted = -self.stream.standard_exponential(gain.shape) < gain
        self.sweeps += 1
        if self.sweeps < TUNING:
            change = 2 * (accepted.mean(axis=0)[:, None] - ACCEPTED) / math.sqrt(self.sweeps)
            self.sizes = np.minimum(self.sizes * np.exp(change), 1)
        accepted = accepted[..., None, None]
        return np.where(accepted, tried, coefficients), np.where(accepted, new_chances, chances)

    def _density(self, coefficients: Array, chances: Array, counts: Array, totals: Array) -> tuple[Array, Array]:
        """The log density of each chain's and origin's coefficients, and its whitened gradient."""
        prior = self.precisions * coefficients
        density = (counts * np.log(np.maximum(chances, LEAST))).sum(axis=(2, 3))
        density += ((self.offset - prior / 2) * coefficients).sum(axis=(2, 3))
        gradient = (counts - chances * totals) @ self.design.T + self.offset - prior
        return density, (self.whiteners @ gradient.reshape(*density.shape, -1, 1))[..., 0]
