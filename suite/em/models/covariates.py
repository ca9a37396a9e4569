"""Covariates that predict a row's class, or a chain's next state, through a multinomial logit."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from suite.core.arrays import Array, frozen
from suite.core.errors import SuiteError, TooLarge, listing, shown
from suite.core.parts import Parts
from suite.core.saving import Stored
from suite.em.families.discrete import LEAST, logs_of
from suite.em.rows.observations import Covariates, Observations, terms_of

MOST_COEFFICIENTS = 2000
DEPENDENT = 1e-10  # The least eigenvalue of the terms' correlations.


@dataclass(frozen=True, eq=False)
class Logit(Stored):
    """``coefficients`` are origins x k x terms, for terms in standard units. A mixture has one origin.

    No class is the baseline here, so renumbering the classes only moves rows. ``allowed`` is origins x k, and
    ``bounds`` has each standard term's least and greatest value in the fit's rows.
    """

    kind: ClassVar[str] = "em.Logit"
    covariates: Covariates
    centres: Array
    scales: Array
    bounds: Array
    coefficients: Array
    allowed: Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "coefficients", frozen(self.coefficients))

    @classmethod
    def for_rows(cls, parts: Parts[Observations], covariates: Covariates) -> Logit:
        """The units of these rows' terms, as yet with no classes. Terms that can't be told apart are refused."""
        names, ranges = terms_of(covariates), np.array(parts.gather(_range))
        lows, highs = ranges[:, 0].min(axis=0), ranges[:, 1].max(axis=0)
        if len(flat := np.flatnonzero(lows[1:] >= highs[1:])):
            raise SuiteError(f"Covariate {shown(names[1 + flat[0]])} is constant in the rows used. Leave it out.")
        middles, spans = np.append(0, (lows + highs)[1:] / 2), np.append(1, (highs - lows)[1:])
        (products,) = parts.total(_products, middles, spans)
        means = products[0, 1:] / products[0, 0]
        spread = products[1:, 1:] / products[0, 0] - np.outer(means, means)
        units = np.sqrt(np.diag(spread))
        values, vectors = np.linalg.eigh(spread / np.outer(units, units))
        if values[0] < DEPENDENT:
            alike = [names[1 + at] for at in np.flatnonzero(abs(vectors[:, 0]) > 1e-3)]
            raise SuiteError(f"The covariates {listing(alike)} follow from one another. Leave one out.")
        centres, scales = middles + np.append(0, means) * spans, np.append(1, units) * spans
        bounds = (np.array([lows, highs]) - centres) / scales
        return cls(covariates, centres, scales, bounds, np.zeros((0, 0, len(names))), np.zeros((0, 0), dtype=bool))

    def level(self, shares: Array) -> Logit:
        """With no slopes, and these probabilities for every row: origins x k."""
        if (count := shares.size * len(self.scales)) > MOST_COEFFICIENTS:
            raise TooLarge(
                f"The covariates would have {count:,} coefficients, and the limit is {MOST_COEFFICIENTS:,}. Lower k, "
                "or use fewer covariates or labels."
            )
        coefficients = np.zeros((*shares.shape, len(self.scales)))
        coefficients[..., 0] = np.log(np.where(shares > 0, np.maximum(shares, 1e-6), 1))
        return replace(self, coefficients=coefficients, allowed=shares > 0)

    def like(self, other: Logit) -> Logit:
        """The other's probabilities, in these units."""
        slopes = other.coefficients / other.scales
        coefficients = slopes * self.scales
        coefficients[..., 0] += slopes @ (self.centres - other.centres)
        return replace(self, coefficients=coefficients, allowed=other.allowed)

    @property
    def terms(self) -> list[str]:
        """The intercept, each numeric covariate, and each label but a covariate's first."""
        return terms_of(self.covariates)

    @property
    def parameter_count(self) -> int:
        """The free parameters."""
        return int((self.allowed.sum() - len(self.allowed)) * len(self.scales))

    @property
    def baselines(self) -> Array:
        """What each origin's odds are against: class 0, or staying, or else the first move that is allowed."""
        origins = np.arange(len(self.allowed))
        return np.asarray(np.where(self.allowed[origins, origins], origins, self.allowed.argmax(axis=1)))

    def log_odds(self) -> Array:
        """The coefficients in the covariates' own units, against the baselines."""
        against = self.coefficients[np.arange(len(self.allowed)), self.baselines]
        slopes = (self.coefficients - against[:, None, :]) / self.scales
        slopes[..., 0] -= slopes @ self.centres
        return np.asarray(slopes)

    def design(self, rows: Observations) -> Array:
        """The terms in standard units: terms x rows. A row with an empty covariate has only its intercept."""
        standard = (rows.design() - self.centres[:, None]) / self.scales[:, None]
        standard[1:, np.isnan(standard).any(axis=0)] = 0
        return np.asarray(standard)

    def chances(self, design: Array) -> Array:
        """Each origin's probability of each class at each row: origins x k x rows."""
        scores = self.coefficients @ design + logs_of(self.allowed.astype(float))[:, :, None]
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return np.asarray(np.maximum(odds / odds.sum(axis=1, keepdims=True), LEAST * self.allowed[:, :, None]))

    def statistics(self, design: Array, chances: Array, counts: Array) -> Array:
        """For each origin, the information and, as a last column, the gradient. ``counts`` are like ``chances``."""
        (origins, k, _), size = chances.shape, len(design)
        found = np.empty((origins, k * size, k * size + 1))
        for own, chance, count in zip(found, chances, counts, strict=True):
            totals, spread = count.sum(axis=0), (chance[:, None, :] * design).reshape(k * size, -1)
            weighted = spread * totals
            own[:, :-1], own[:, -1] = -weighted @ spread.T, ((count - chance * totals) @ design.T).ravel()
            for j, block in enumerate((weighted @ design.T).reshape(k, size, size)):
                own[j * size : (j + 1) * size, j * size : (j + 1) * size] += block
        return found

    def maximised(self, statistics: Array) -> Logit:
        """One Newton step, shortened so that the likelihood can't fall.

        If a step changes no row's log odds by more than r, the curvature along it grows by at most exp(r). So
        log(1 + r) / r of it always gains, and no further pass over the rows is needed to find that out.
        """
        steps = np.zeros_like(self.coefficients)
        middles, halves = self.bounds.mean(axis=0), np.ptp(self.bounds, axis=0) / 2
        for step, own, allowed in zip(steps, statistics, self.allowed, strict=True):
            information, gradient = own[:, :-1], own[:, -1]
            # The ridge settles the shift that all classes share, which changes no probability.
            ridge = 1e-10 * np.trace(information) / len(gradient) + 1e-12
            whole = np.linalg.solve(information + ridge * np.eye(len(gradient)), gradient).reshape(step.shape)
            whole = whole[allowed] - whole[allowed].mean(axis=0)
            gaps = whole[:, None] - whole
            reach = float((gaps @ middles + abs(gaps) @ halves).max())
            step[allowed] = whole * (math.log1p(reach) / reach if reach > 0 else 1)
        return replace(self, coefficients=self.coefficients + steps)

    def reordered(self, order: Array) -> Logit:
        """The same classes, numbered anew."""
        at = np.ix_(order if len(self.allowed) > 1 else np.arange(1), order)
        return replace(self, coefficients=self.coefficients[at], allowed=self.allowed[at])


def _used(rows: Observations) -> tuple[Array, Array]:
    kept = rows.counted()
    return rows.design()[:, kept], (np.ones(len(rows)) if rows.weights is None else rows.weights)[kept]


def _range(rows: Observations) -> Array:
    ranges = np.array([[np.inf], [-np.inf]])
    for _, batch in rows.batches():
        design, _ = _used(batch)
        lows, highs = design.min(axis=1, initial=np.inf), design.max(axis=1, initial=-np.inf)
        ranges = np.array([np.minimum(ranges[0], lows), np.maximum(ranges[1], highs)])
    return ranges


def _products(rows: Observations, middles: Array, spans: Array) -> list[Array]:
    total = np.zeros((len(spans), len(spans)))
    for _, batch in rows.batches():
        design, weights = _used(batch)
        design = (design - middles[:, None]) / spans[:, None]
        total += (design * weights) @ design.T
    return [total]
