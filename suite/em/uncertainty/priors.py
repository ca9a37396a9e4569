"""Weak priors in the data's own units."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from suite.core.arrays import Array
from suite.em.families.gaussian import Gaussian
from suite.em.models.components import Components
from suite.em.models.covariates import Logit
from suite.em.rows.data_summary import DataSummary
from suite.em.uncertainty.variables import edges_of, stack_of

JEFFREYS = 0.5
MOST_ROWS = 4.0  # That a prior adds to one set of probabilities, however many labels or states there are.
SLOPE, INTERCEPT = 2.5, 5.0  # Standard deviations of each component's own coefficients.


def concentrations(model: Components) -> dict[str, Array]:
    """The Dirichlet priors of all the probabilities. A structural zero has none."""
    stack = stack_of(model)
    found = {"weights": np.ones(model.k)} if "weights" in stack else {}
    for name in ("initial", "transitions"):
        if name in stack:
            allowed = stack[name][0] > 0
            found[name] = allowed * np.minimum(JEFFREYS, MOST_ROWS / allowed.sum(axis=-1, keepdims=True))
    if "probabilities" in stack:
        sizes = np.diff(edges_of(model))
        found["probabilities"] = np.repeat(np.minimum(JEFFREYS, MOST_ROWS / sizes), sizes) * (
            stack["probabilities"][0] > 0
        )
    return found


def exposures(model: Components) -> Array:
    """Each Poisson column's rates are Gamma(JEFFREYS, this), whose mean is twice the greatest fitted rate."""
    return np.asarray(JEFFREYS / (2 * stack_of(model)["rates"][0].max(axis=0)))


def logit_deviations(logit: Logit) -> Array:
    """The normal prior of each standard term. A slope is weighed per standard deviation, and a label as a whole."""
    labelled = [x is not None for x in logit.covariates.values() for _ in (range(1) if x is None else x[1:])]
    return np.append(INTERCEPT, SLOPE * np.where(labelled, logit.scales[1:], 1))


@dataclass(frozen=True, eq=False)
class GaussianPrior:
    """Means are normal about ``centres``, with ``widths``. Each covariance has the weight of one row, like its fit.

    The two are independent, and no covariance takes its scale from the whole column. Either would inflate a narrow
    component that lies far from the rest. ``units`` are the columns' standard deviations.
    """

    centres: Array
    widths: Array
    covariances: Array
    floors: Array
    units: Array

    @classmethod
    def of(cls, family: Gaussian, data: DataSummary) -> GaussianPrior:
        """The prior for a fitted family."""
        at = data.at(family.columns)
        widths = 2 * (data.deviations[at] + abs(family.means - data.centres[at]).max(axis=0))
        return cls(data.centres[at], widths, family.covariances, data.floors[at], data.deviations[at])
