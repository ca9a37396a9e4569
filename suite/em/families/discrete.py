"""Poisson and categorical components, each over one column. Their methods are those of ``Gaussian``."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd
import scipy

from suite.core.arrays import Array, frozen
from suite.core.saving import Stored
from suite.em.families import densities, estimates
from suite.em.families.estimates import LEAST as LEAST
from suite.em.families.estimates import UNUSED
from suite.em.families.gaussian import bisected
from suite.em.rows.data_summary import DataSummary
from suite.em.rows.observations import Observations


def shares_of(counts: Array, before: Array) -> Array:
    """Counts as probabilities along the last axis. A zero that was there ``before`` stays, and no new one appears."""
    if counts.shape != before.shape:
        counts, before = np.broadcast_arrays(counts, before)
    return estimates.shares(counts.ravel(), before.ravel(), counts.shape[-1]).reshape(counts.shape)


@np.errstate(divide="ignore")
def logs_of(probabilities: Array) -> Array:
    """Logarithms, with -inf for zero."""
    return np.asarray(np.log(probabilities))


@dataclass(frozen=True, eq=False)
class Poisson(Stored):
    """A rate for each component."""

    kind: ClassVar[str] = "em.Poisson"
    column: str
    rates: Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "rates", frozen(self.rates))

    @property
    def parameter_count(self) -> int:
        return len(self.rates)

    def score(self, rows: Observations, scores: Array) -> None:
        densities.poisson_scores(rows.matrix([self.column])[0], self.rates, scores)

    def statistics(self, rows: Observations, shares: Array) -> Array:
        return densities.poisson_sums(rows.matrix([self.column])[0], shares)

    def maximised(self, sums: Array, data: DataSummary) -> Poisson:
        rates = np.divide(sums[1], sums[0], out=self.rates.copy(), where=sums[0] > UNUSED)
        return Poisson(self.column, np.maximum(rates, LEAST))

    def distances(self, j: int) -> Array:
        return np.asarray((np.sqrt(self.rates) - np.sqrt(self.rates[j])) ** 2 / 2)

    def reordered(self, order: Array) -> Poisson:
        return replace(self, rates=self.rates[order])

    def draw(self, labels: Array, stream: np.random.Generator) -> dict[str, Array]:
        return {self.column: stream.poisson(self.rates[labels])}

    def described(self) -> dict[str, Array]:
        return {f"{self.column} rate": self.rates.round(12)}

    def predicted(self, beliefs: Array, tails: tuple[float, float]) -> dict[str, Array]:
        def cdf(x: Array) -> Array:
            return np.asarray(scipy.special.pdtr(x, self.rates))

        most = int(2 * self.rates.max() + 100)
        low, high = (np.floor(bisected(beliefs, cdf, tail, 0, most, most.bit_length())) for tail in tails)
        return {f"{self.column} mean": beliefs @ self.rates, f"{self.column} low": low, f"{self.column} high": high}


@dataclass(frozen=True, eq=False)
class Categorical(Stored):
    """A row of probabilities of the ``states`` for each component. ``nearest`` is as in a ``Layout``."""

    kind: ClassVar[str] = "em.Categorical"
    column: str
    states: tuple[str, ...]
    probabilities: Array
    nearest: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "probabilities", frozen(self.probabilities))

    @property
    def parameter_count(self) -> int:
        return len(self.probabilities) * (self.used - 1)

    @property
    def used(self) -> int:
        """How many states occur. A category that no row has is no parameter."""
        return int(np.count_nonzero(self.probabilities.max(axis=0) > 2 * LEAST))

    def score(self, rows: Observations, scores: Array) -> None:
        densities.category_scores(rows.cells[self.column], self.probabilities, scores)

    def likelihoods(self, rows: Observations) -> Array:
        """Each component's probability of each cell, with no detour through logarithms."""
        return densities.category_likelihoods(rows.cells[self.column], self.probabilities)

    def statistics(self, rows: Observations, shares: Array) -> Array:
        return densities.category_counts(rows.cells[self.column], len(self.states), shares)

    def maximised(self, counts: Array, data: DataSummary) -> Categorical:
        return Categorical(self.column, self.states, shares_of(counts, self.probabilities), self.nearest)

    def distances(self, j: int) -> Array:
        return -logs_of(np.sqrt(self.probabilities * self.probabilities[j]).sum(axis=1))

    def reordered(self, order: Array) -> Categorical:
        return replace(self, probabilities=self.probabilities[order])

    def draw(self, labels: Array, stream: np.random.Generator) -> dict[str, pd.Categorical[str]]:
        codes = np.empty(len(labels), dtype=int)
        for j, chances in enumerate(self.probabilities):
            codes[labels == j] = stream.choice(len(chances), np.count_nonzero(labels == j), p=chances)
        return {self.column: pd.Categorical.from_codes(codes, pd.Index(self.states))}

    def described(self) -> dict[str, Array]:
        pairs = zip(self.probabilities.argmax(axis=1), self.probabilities.max(axis=1), strict=True)
        return {f"{self.column} mode": np.array([f"{self.states[at]} ({share:.0%})" for at, share in pairs])}

    def predicted(self, beliefs: Array, tails: tuple[float, float]) -> dict[str, Array]:
        return {f"{self.column}={x}": p for x, p in zip(self.states, (beliefs @ self.probabilities).T, strict=True)}
