"""Parameters from their statistics. They are small, so NumPy would spend its time on calls and not on arithmetic."""

import math

import numpy as np

from suite.core.arrays import Array
from suite.core.compiled import kernel

UNUSED = 1e-100  # A component with less weight than this keeps its parameters.
LEAST = 1e-30  # Too small to change a fit, but it keeps an unseen case possible and the arithmetic fast.


@kernel
def shares(counts: Array, before: Array, width: int) -> Array:
    """Each run of ``width`` counts as probabilities. A zero that was there ``before`` stays, and no new one appears."""
    found = np.empty(len(counts))
    for begin in range(0, len(counts), width):
        total = 0.0
        for at in range(begin, begin + width):
            total += counts[at]
        for at in range(begin, begin + width):
            share = counts[at] / total if total > UNUSED else before[at]
            found[at] = 0.0 if not before[at] > 0 else LEAST if share < LEAST else share
    return found


@kernel
def _factor(matrix: Array) -> bool:
    """Put the Cholesky factor in the lower triangle, or find that there is none."""
    for a in range(len(matrix)):
        for b in range(a + 1):
            rest = matrix[a, b]
            for c in range(b):
                rest -= matrix[a, c] * matrix[b, c]
            if a == b and not rest > 0:
                return False
            matrix[a, b] = math.sqrt(rest) if a == b else rest / matrix[b, b]
    return True


@kernel
def gaussians(moments: Array, means: Array, spreads: Array, floors: Array, tied: bool, diagonal: bool) -> bool:
    """Move ``means`` and ``spreads`` to the likeliest. Returns whether all are wider than ``floors`` every way."""
    (k, d), total, wide = means.shape, 0.0, True
    work = np.zeros((d, d))
    for j in range(k):
        count = moments[j, 0, 0]
        total += count
        for a in range(d):
            shift = moments[j, a + 1, 0] / count if count > UNUSED else 0.0
            means[j, a] += shift
            for b in range(a + 1):
                if count > UNUSED:
                    spreads[j, a, b] = (moments[j, a + 1, b + 1] - shift * moments[j, b + 1, 0]) / count
                work[a, b] += count * spreads[j, a, b]
    for j in range(k):
        for a in range(d):
            for b in range(a + 1):
                spread = 0.0 if diagonal and a != b else work[a, b] / total if tied else spreads[j, a, b]
                spreads[j, a, b] = spreads[j, b, a] = spread
    for j in range(1 if tied else k):
        for a in range(d):
            for b in range(a + 1):
                work[a, b] = spreads[j, a, b] / (floors[a] * floors[b]) - (1.0 if a == b else 0.0)
            wide = wide and work[a, a] > 0
        wide = wide and (diagonal or _factor(work))
    return wide


@kernel
def invert(covariances: Array, diagonal: bool, whiteners: Array, precisions: Array) -> bool:
    """Fill zeros with the inverse Cholesky factors and the inverses, or find that a covariance is singular."""
    k, d, _ = covariances.shape
    work = np.zeros((d, d))
    for j in range(k):
        if diagonal:
            for a in range(d):
                if not covariances[j, a, a] > 0:
                    return False
                precisions[j, a, a] = 1 / covariances[j, a, a]
                whiteners[j, a, a] = math.sqrt(precisions[j, a, a])
            continue
        for a in range(d):
            for b in range(a + 1):
                work[a, b] = covariances[j, a, b]
        if not _factor(work):
            return False
        for a in range(d):
            whiteners[j, a, a] = 1 / work[a, a]
            for b in range(a):
                ratio = work[a, b] / work[a, a]
                for c in range(b + 1):
                    whiteners[j, a, c] -= ratio * whiteners[j, b, c]
            for b in range(a + 1):
                entry = whiteners[j, a, b]
                for c in range(a + 1):
                    precisions[j, b, c] += entry * whiteners[j, a, c]
    return True
