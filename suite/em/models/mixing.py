"""The parameters of a mixture, and its E and M steps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from suite.core.arrays import Array, frozen
from suite.core.saving import State
from suite.em.families.densities import normalise
from suite.em.families.discrete import logs_of, shares_of
from suite.em.models.components import NOTHING, Components
from suite.em.rows.observations import Observations


@dataclass(frozen=True, eq=False, repr=False)
class Mixing(Components):
    """With covariates, ``weights`` are the average over the fit's rows."""

    noun: ClassVar[str] = "component"
    weights: Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "weights", frozen(self.weights))

    @property
    def k(self) -> int:
        """The number of components."""
        return len(self.weights)

    @property
    def parameter_count(self) -> int:
        """The free parameters."""
        own = self.logit.parameter_count if self.logit else self.k - 1
        return own + sum(family.parameter_count for family in self.families)

    def _priors(self, rows: Observations) -> Array:
        """Each component's probability given the covariates alone: k x rows, or k x 1 with no covariates."""
        if not self.logit:
            return self.weights[:, None]
        chances = self.logit.chances(self.logit.design(rows))[0]
        chances[:, rows.unexplained()] = self.weights[:, None]
        return np.asarray(chances)

    def _joint(self, rows: Observations, priors: Array | None = None) -> Array:
        """The log density of each component and row together: k x rows."""
        return self._scores(rows, logs_of(self._priors(rows) if priors is None else priors))

    def _shares(self, rows: Observations, priors: Array | None = None) -> tuple[Array, Array]:
        """Each component's share of each row, and the rows' log densities."""
        shares = self._joint(rows, priors)
        return shares, normalise(shares)

    def _own_maximised(self, statistics: Sequence[Array]) -> State:
        return {"weights": shares_of(statistics[0], self.weights)}

    def _reordered(self, order: Array) -> Self:
        return replace(super()._reordered(order), weights=self.weights[order])


def expect(rows: Observations, model: Mixing) -> list[Array]:
    """The E-step on one part: its log likelihood, then statistics that add."""
    log_likelihood, totals, slopes = 0.0, model._no_statistics(), NOTHING
    for _, batch in rows.batches():
        priors = model._priors(batch)
        shares, densities = model._shares(batch, priors)
        if (weights := batch.uneven) is not None:
            densities = np.where(weights > 0, densities, 0) * weights
        log_likelihood += densities.sum()
        model._add_statistics(totals, batch, shares)
        if logit := model.logit:
            slopes = slopes + logit.statistics(logit.design(batch), priors[None], shares[None] * batch.weighting())
    return [np.asarray(log_likelihood), *totals, *[slopes] * bool(model.logit)]
