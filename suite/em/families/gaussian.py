"""Gaussian components over the numeric columns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar

import numpy as np
import scipy

from suite.core.arrays import Array, frozen
from suite.core.em import Degenerate
from suite.core.saving import Stored
from suite.em.families import densities
from suite.em.rows.data_summary import DataSummary
from suite.em.rows.observations import Observations

COVARIANCES = ("full", "diagonal", "tied", "spherical")
SINGULAR = "a covariance is singular. Look for extreme values, or use covariance='diagonal'."
UNUSED = 1e-100  # A component with less weight than this keeps its parameters.


@dataclass(frozen=True, eq=False)
class Gaussian(Stored):
    """``covariances`` holds a whole matrix for each component, whatever its ``form``."""

    kind: ClassVar[str] = "em.Gaussian"
    columns: tuple[str, ...]
    means: Array
    covariances: Array
    form: str

    def __post_init__(self) -> None:
        for name in ("means", "covariances"):
            object.__setattr__(self, name, frozen(getattr(self, name)))

    @property
    def parameter_count(self) -> int:
        """The free parameters."""
        k, d = self.means.shape
        triangle = d * (d + 1) // 2
        return int(k * d + {"full": k * triangle, "diagonal": k * d, "tied": triangle, "spherical": k}[self.form])

    @property
    def deviations(self) -> Array:
        """Each component's standard deviation in each column."""
        return np.asarray(np.sqrt(np.diagonal(self.covariances, axis1=1, axis2=2)))

    def score(self, rows: Observations, scores: Array) -> None:
        """Add each component's log density of each row."""
        densities.gaussian_scores(rows.matrix(self.columns), self.means, *self._inverses, *self._flags(rows), scores)

    def statistics(self, rows: Observations, shares: Array) -> Array:
        """Moments about the present means, so that a large offset costs no digits."""
        x = rows.matrix(self.columns)
        return densities.gaussian_moments(x, self.means, self._inverses[1], *self._flags(rows), shares)

    def maximised(self, moments: Array, data: DataSummary) -> Gaussian:
        """The likeliest components that are no narrower than the floors."""
        counts, at = moments[:, 0, 0], data.at(self.columns)
        used = (counts > UNUSED)[:, None, None]
        averages = (moments + np.tril(moments, -1).swapaxes(1, 2)) / np.maximum(counts, UNUSED)[:, None, None]
        shifts = averages[:, 0, 1:] * used[:, 0]
        spreads = np.where(used, averages[:, 1:, 1:] - shifts[:, :, None] * shifts[:, None, :], self.covariances)
        floors, variances = data.floors[at], np.diagonal(spreads, axis1=1, axis2=2)
        if self.form == "spherical":  # Round in standard units, so that no column's own unit matters.
            units = data.deviations[at] ** 2
            variances = np.maximum((variances / units).mean(axis=1, keepdims=True), (floors**2 / units).max()) * units
        if self.form == "tied":
            spreads = np.broadcast_to(np.average(spreads, axis=0, weights=counts), spreads.shape)
            variances = np.diagonal(spreads, axis1=1, axis2=2)
        if self._diagonal:
            spreads = np.maximum(variances, floors**2)[:, None, :] * np.eye(len(at))
        else:
            spreads = _no_narrower(spreads, np.outer(floors, floors))
        return replace(self, means=self.means + shifts, covariances=spreads)

    def collapsed(self, data: DataSummary) -> dict[int, list[str]]:
        """The components that rest on the floor, with the columns in which they do."""
        floors = data.floors[data.at(self.columns)]
        # The precision's largest eigenvalue stays accurate where the covariance's smallest would not.
        values, vectors = np.linalg.eigh(self._inverses[1] * np.outer(floors, floors))
        flat = (vectors**2 * (values > 0.999)[:, None, :]).sum(axis=2)
        return {j: [self.columns[a] for a in np.flatnonzero(x > 1e-3)] for j, x in enumerate(flat) if x.any()}

    def distances(self, j: int) -> Array:
        """Bhattacharyya's distance from one component to each."""
        units = self.deviations[j]
        spreads, gaps = self.covariances / np.outer(units, units), (self.means - self.means[j]) / units
        factors, sizes = np.linalg.cholesky((spreads + spreads[j]) / 2), np.linalg.slogdet(spreads)[1]
        white = np.linalg.solve(factors, gaps[:, :, None])
        shapes = np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1) - (sizes + sizes[j]) / 4
        return np.asarray((white**2).sum(axis=(1, 2)) / 8 + shapes)

    def reordered(self, order: Array) -> Gaussian:
        """The same components, numbered anew."""
        return replace(self, means=self.means[order], covariances=self.covariances[order])

    def draw(self, labels: Array, stream: np.random.Generator) -> dict[str, Array]:
        """A row from each of these components."""
        values = stream.standard_normal((len(labels), len(self.columns)))
        for j, factor in enumerate(np.linalg.cholesky(self.covariances)):
            values[labels == j] = values[labels == j] @ factor.T + self.means[j]
        return dict(zip(self.columns, values.T, strict=True))

    def described(self) -> dict[str, Array]:
        """Columns for a summary."""
        parts = {"mean": self.means, "sd": self.deviations}
        return {f"{name} {what}": x[:, a] for a, name in enumerate(self.columns) for what, x in parts.items()}

    def predicted(self, beliefs: Array, tails: tuple[float, float]) -> dict[str, Array]:
        """The mean and the interval of each column, for each row of probabilities of the components."""
        found: dict[str, Array] = {}
        for name, means, spreads in zip(self.columns, self.means.T, self.deviations.T, strict=True):
            bounds = (means - 9 * spreads).min(), (means + 9 * spreads).max()
            low, high = (bisected(beliefs, partial(_normal_cdf, means, spreads), tail, *bounds, 60) for tail in tails)
            found |= {f"{name} mean": beliefs @ means, f"{name} low": low, f"{name} high": high}
        return found

    @property
    def _diagonal(self) -> bool:
        return self.form in ("diagonal", "spherical") or len(self.columns) == 1

    def _flags(self, rows: Observations) -> tuple[bool, bool]:
        return self._diagonal, not rows.holes.isdisjoint(self.columns)

    @cached_property
    def _inverses(self) -> tuple[Array, Array]:
        (k, d), units = self.means.shape, self.deviations[:, None, :]
        try:
            factors = np.linalg.cholesky(self.covariances / units / units.swapaxes(1, 2))
        except np.linalg.LinAlgError:
            raise Degenerate(SINGULAR) from None
        whiteners, padded = np.tril(np.linalg.inv(factors)) / units, np.zeros((k, d, d + 3))
        padded[:, :, :d] = whiteners
        return padded, whiteners.swapaxes(1, 2) @ whiteners


def bisected(beliefs: Array, cdf: Callable[[Array], Array], tail: float, low: float, high: float, steps: int) -> Array:
    """An upper bound on a quantile of the mixture in each row of ``beliefs``, after halving the range so often."""
    lows, highs = np.full(len(beliefs), low), np.full(len(beliefs), high)
    for _ in range(steps):
        middle = (lows + highs) / 2
        under = (beliefs * cdf(middle[:, None])).sum(axis=1) < tail
        lows, highs = np.where(under, middle, lows), np.where(under, highs, middle)
    return highs


def _normal_cdf(means: Array, deviations: Array, x: Array) -> Array:
    return np.asarray(scipy.special.ndtr((x - means) / deviations))


def _no_narrower(spreads: Array, units: Array) -> Array:
    """Raising the eigenvalues to the floor is the exact M-step under that bound, so the likelihood still can't fall."""
    scaled = spreads / units
    try:
        np.linalg.cholesky(scaled - np.eye(len(units)))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(scaled)
        return np.asarray(spreads + (vectors * np.maximum(1 - values, 0)[:, None, :]) @ vectors.swapaxes(1, 2) * units)
    return spreads
