"""Each variable's regression on its parents, from the moments of the rows."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from suite.core.arrays import Array
from suite.core.errors import SuiteError, listing, shown
from suite.graphs.gaussian.model import Equations, Moments

LEAST_NOISE = 1e-5  # Of a variable's own sd. Any less, and the joint's precision would be lost to rounding.
LEAST_EIGENVALUE = 1e-11  # Of the parents' correlations, below which they are collinear.


class Regression(NamedTuple):
    """The ``coefficients``, the sum of ``squares`` of the residuals, and the ``inverse`` of the parents' scatter."""

    coefficients: Array
    squares: float
    inverse: Array


def regress(moments: Moments, parents: Array, child: int) -> Regression | None:
    """None if the parents are collinear. They are standardised first, so that units don't matter."""
    scatter = moments.scatter[np.ix_(parents, parents)]
    if not (sizes := np.sqrt(scatter.diagonal())).all():
        return None
    values, vectors = np.linalg.eigh(scatter / sizes / sizes[:, None])
    if values.min(initial=1) < LEAST_EIGENVALUE:
        return None
    root, total = vectors / np.sqrt(values) / sizes[:, None], moments.scatter[child, child]
    explained = moments.scatter[child, parents] @ root
    slopes, squares = root @ explained, max(total - explained @ explained, LEAST_NOISE**2 * total)
    return Regression(np.array([moments.mean[child] - slopes @ moments.mean[parents], *slopes]), squares, root @ root.T)


def regressions(moments: Moments, shape: Equations) -> list[Regression]:
    found = []
    for child, parents in enumerate(shape.sources):
        if (regression := regress(moments, parents, child)) is None:
            sizes = np.sqrt(moments.scatter.diagonal()[parents])
            _, vectors = np.linalg.eigh(moments.scatter[np.ix_(parents, parents)] / sizes / sizes[:, None])
            tied = shape.graph.names(parents[np.abs(vectors[:, 0]) > 1e-4])
            raise SuiteError(
                f"The parents {listing(tied)} of {shown(shape.graph.variables[child])} are collinear: in these rows "
                "one follows from the others, so their slopes can't be told apart. Drop one of those edges."
            )
        found.append(regression)
    return found


def likeliest(spreads: Array, moments: Moments, shape: Equations) -> Equations:
    """The equations of this shape with the highest likelihood, where the variables have these sds of their own."""
    coefficients, squares, _ = zip(*regressions(moments, shape), strict=True)
    # This floor is above the regression's, which moves with the moments and would keep EM from settling.
    sds = np.maximum(np.sqrt(np.array(squares) / moments.weight), 2 * LEAST_NOISE * spreads)
    return replace(shape, coefficients=list(coefficients), sds=sds)
