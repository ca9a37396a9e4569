"""Gaussian components over the numeric columns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from typing import ClassVar

import numpy as np
import scipy

from suite.core.arrays import Array, frozen
from suite.core.em import Degenerate
from suite.core.saving import Stored
from suite.em.families import densities, estimates
from suite.em.rows.data_summary import DataSummary
from suite.em.rows.observations import Observations

COVARIANCES = ("full", "diagonal", "tied", "spherical")
SINGULAR = "a covariance is singular. Look for extreme values, or use covariance='diagonal'."
ON_FLOOR = 0.999  # The floor's variance over a component's own.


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
        x, (whiteners, precisions), holes = rows.matrix(self.columns), self._inverses, self._has_holes(rows)
        if self._diagonal or self._uncorrelated:
            densities.diagonal_scores(x, self.means, whiteners, holes, scores)
        else:
            densities.gaussian_scores(x, self.means, whiteners, precisions if holes else None, scores)

    def statistics(self, rows: Observations, shares: Array) -> Array:
        """Moments about the present means, so that a large offset costs no digits."""
        x = rows.matrix(self.columns)
        if self._diagonal:
            return densities.diagonal_moments(x, self.means, self.covariances, shares)
        return densities.gaussian_moments(x, self.means, self._inverses[1] if self._has_holes(rows) else None, shares)

    def maximised(self, moments: Array, data: DataSummary) -> Gaussian:
        """The likeliest components that are no narrower than the floors."""
        at, means, spreads = data.at(self.columns), self.means.copy(), self.covariances.copy()
        floors, moments = data.floors.take(at), np.ascontiguousarray(moments)
        wide = estimates.gaussians(moments, means, spreads, floors, self.form == "tied", self._diagonal)
        if self.form == "spherical":  # Round in standard units, so that no column's own unit matters.
            units = data.deviations.take(at) ** 2
            sizes = np.maximum(spreads.diagonal(0, 1, 2) @ (1 / units) / len(at), (floors**2 / units).max())
            spreads = sizes[:, None, None] * np.diag(units)
        elif not wide:
            spreads = np.maximum(spreads, np.diag(floors**2)) if self._diagonal else _no_narrower(spreads, floors)
        return Gaussian(self.columns, means, spreads, self.form)

    def collapsed(self, data: DataSummary) -> dict[int, list[str]]:
        """The components that rest on the floor, with the columns in which they do."""
        floors, precisions = data.floors.take(data.at(self.columns)), self._inverses[1]
        traces = (precisions.diagonal(0, 1, 2) @ floors**2).tolist()  # No eigenvalue is above their sum.
        if not (narrow := [j for j, trace in enumerate(traces) if trace > ON_FLOOR]):
            return {}
        # The precision's largest eigenvalue stays accurate where the covariance's smallest would not.
        values, vectors = np.linalg.eigh(precisions[narrow] * (floors[:, None] * floors))
        flat = zip(narrow, (vectors**2 @ (values > ON_FLOOR)[:, :, None] > 1e-3)[:, :, 0].tolist(), strict=True)
        return {j: list(compress(self.columns, marks)) for j, marks in flat if any(marks)}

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

    @cached_property
    def _uncorrelated(self) -> bool:
        """As a model that is written down often is, whatever its form."""
        return bool(np.count_nonzero(self.covariances) == self.means.size)

    def _has_holes(self, rows: Observations) -> bool:
        return not rows.holes.isdisjoint(self.columns)

    @cached_property
    def _inverses(self) -> tuple[Array, Array]:
        k, d = self.means.shape
        whiteners, precisions = np.zeros((k, d, d + 3)), np.zeros((k, d, d))
        if not estimates.invert(self.covariances, self._diagonal, whiteners, precisions):
            raise Degenerate(SINGULAR)
        return whiteners, precisions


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


def _no_narrower(spreads: Array, floors: Array) -> Array:
    """Raising the eigenvalues to the floor is the exact M-step under that bound, so the likelihood still can't fall."""
    units = floors[:, None] * floors
    values, vectors = np.linalg.eigh(spreads / units)
    return np.asarray(spreads + (vectors * np.maximum(1 - values, 0)[:, None, :]) @ vectors.swapaxes(1, 2) * units)
