"""The slopes of a metric on its covariates, from sums of products alone."""

from typing import NamedTuple

import numpy as np

from suite.core.arrays import Array
from suite.core.errors import NotApplicable, shown

FEWEST_PER_COVARIATE = 10


class Adjustment(NamedTuple):
    """The ``slopes``, and the share of variance that they ``saved``.

    What they take out of one observation has ``variance``, and in each arm a ``covariance`` with what is left.
    """

    slopes: Array
    saved: float
    variance: float
    covariance: Array


def fitted(scatter_by_arm: Array, sizes: Array, freedom: int, name: str) -> Adjustment:
    """One fit within all the arms, so that the treatment's effect doesn't leak into the slopes.

    ``scatter_by_arm`` has each arm's sums of products of deviations from its means: the covariates, then the value.
    """
    scatter = scatter_by_arm.sum(axis=0)
    covariates = len(scatter) - 1
    if freedom < FEWEST_PER_COVARIATE * covariates:  # Fitted to so few rows, slopes explain noise.
        return Adjustment(np.zeros(covariates), 0.0, 0.0, np.zeros(len(sizes)))
    squares = scatter.diagonal()
    scale = np.sqrt(np.where(squares > 0, squares, 1))
    correlation = scatter / scale / scale[:, None]
    standardised = with_value = correlation[:-1, -1]
    if covariates > 1:
        standardised = np.linalg.lstsq(correlation[:-1, :-1], with_value, rcond=1e-10)[0]
    if (saved := float(standardised @ with_value)) > 1 - 1e-9:
        raise NotApplicable(f"The covariates determine {shown(name)} exactly. Use columns from before the experiment.")
    slopes = standardised * scale[-1] / scale[:-1]
    products = slopes @ scatter_by_arm[:, :-1]  # Of what is taken out with each term, by arm.
    taken = products[:, :-1] @ slopes
    covariance = (products[:, -1] - taken) / np.maximum(sizes, 1)
    return Adjustment(slopes, saved, float(taken.sum()) / max(freedom, 1), covariance)
