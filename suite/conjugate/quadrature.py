"""The chance that each of several independent quantities is the highest.

There is one rule, ``chance_highest``, and two ways to lay out its points. A bandit follows the highest value alone,
which is quick for a thousand arms. An experiment covers every arm, since its evidence lies in their far tails.
"""

from collections.abc import Callable

import numpy as np

from suite.core.arrays import Array
from suite.core.compiled import kernel, sparing

CELLS = 48
MOST_PIECES = 12
MOST_ROUNDS = 400
_BOOLE = np.array([7, 32, 12, 32, 14, 32, 12, 32]) / 180  # The weights of an interval's points. Its end's is 7 too.


def log_of(probabilities: Array) -> Array:
    """Logs that stay finite."""
    return np.asarray(np.log(np.minimum(np.maximum(probabilities, 1e-300), 1)))


def chance_highest(logs: Array) -> Array:
    """From the log distribution functions, with a row for each of some rising points and a column per quantity.

    The highest value's distribution function is the product of them all. Its rise across a cell is shared out as the
    logs rise. That needs no density, so one that is unbounded does no harm.
    """
    return _shared_out(logs, np.exp(logs.sum(axis=-1)))


def _shared_out(logs: Array, highest: Array) -> Array:
    rises = np.maximum(logs[..., 1:, :] - logs[..., :-1, :], 0)
    masses = np.maximum(highest[..., 1:] - highest[..., :-1], 0) / np.maximum(rises.sum(axis=-1), 1e-300)
    return np.asarray((masses[..., None, :] @ rises)[..., 0, :])


def following_highest(cdf: Callable[[Array], Array], low: float, high: float) -> Array:
    """Logs at points that are added until no cell holds much, so one very sure arm among vague ones is no trouble."""
    points = np.linspace(low, high, CELLS // 2)
    logs = log_of(cdf(points[:, None]))
    for _ in range(MOST_ROUNDS):
        angles = np.arcsin(np.exp(logs.sum(axis=1) / 2))  # This scale keeps the cells in the tails small.
        pieces = np.minimum(np.diff(angles) * (CELLS * 2 / np.pi), MOST_PIECES).astype(int).clip(0)
        cell = np.repeat(np.arange(len(pieces)), pieces)
        rank = np.arange(1, len(cell) + 1) - (np.cumsum(pieces) - pieces)[cell]
        added = points[cell] + (points[cell + 1] - points[cell]) * rank / (pieces[cell] + 1)
        inside = (added > points[cell]) & (added < points[cell + 1])
        if not inside.any():
            break
        points = np.concatenate([points, added[inside]])
        order = points.argsort()
        points, logs = points[order], np.concatenate([logs, log_of(cdf(added[inside, None]))])[order]
    return logs


def covering(quantiles: Array) -> tuple[Array, Array]:
    """Points that resolve every quantity, given a row of rising quantiles for each, and weights that integrate.

    An interval ends before it passes two quantiles of any row, so similar rows share their points. It has eight cells.
    """
    points, weights = np.zeros((2, 8 * quantiles.size + 1))
    size = sparing(_cover, quantiles.size * 2)(quantiles, points, weights)
    return points[:size], weights[:size]


@kernel
def _cover(quantiles: Array, points: Array, weights: Array) -> int:
    rows, columns = quantiles.shape
    passed, start, size = np.zeros(rows, np.int64), -np.inf, 0
    while True:
        end = np.inf
        for row in range(rows):
            while passed[row] < columns and not quantiles[row, passed[row]] > start:
                passed[row] += 1
            if passed[row] < columns:
                ahead = min(passed[row] + 1, columns - 1) if passed[row] else 0
                end = min(end, max(quantiles[row, passed[row]], quantiles[row, ahead]))
        if not end < np.inf:
            points[size] = start
            return size + 1
        if start > -np.inf:
            for cell in range(8):
                points[size + cell] = start + (end - start) * cell / 8
                weights[size + cell] += (end - start) * _BOOLE[cell]
            size += 8
            weights[size] = (end - start) * _BOOLE[0]
        start = end


def extrapolated(logs: Array) -> Array:
    """``chance_highest`` at the points of ``covering``, less the error that wider cells reveal (Romberg's method).

    A first axis may hold several sets of quantities.
    """
    highest = np.exp(logs.sum(axis=-1))
    fine, middle, coarse = (_shared_out(logs[..., ::step, :], highest[..., ::step]) for step in (1, 2, 4))
    return np.asarray(np.minimum(np.maximum((64 * fine - 20 * middle + coarse) / 45, fine / 2), 1))
