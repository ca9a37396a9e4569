"""The chance that each of several independent quantities is the highest.

There is one rule, ``chance_highest``, and two ways to lay out its points. A bandit follows the highest value alone,
which is quick for a thousand arms. An experiment covers every arm, since its evidence lies in their far tails.
"""

from collections.abc import Callable

import numpy as np

from suite.core.arrays import Array

CELLS = 48
MOST_PIECES = 12
MOST_ROUNDS = 400
_BOOLE = np.array([7, 32, 12, 32, 14, 32, 12, 32]) / 180  # The weights of an interval's points. Its end's is 7 too.


def log_of(probabilities: Array) -> Array:
    """Logs that stay finite."""
    return np.asarray(np.log(np.clip(probabilities, 1e-300, 1)))


def chance_highest(logs: Array) -> Array:
    """From the log distribution functions, with a row for each of some rising points and a column per quantity.

    The highest value's distribution function is the product of them all. Its rise across a cell is shared out as the
    logs rise. That needs no density, so one that is unbounded does no harm.
    """
    rises = np.maximum(np.diff(logs, axis=0), 0)
    masses = np.maximum(np.diff(np.exp(logs.sum(axis=1))), 0)
    return np.asarray((masses / np.maximum(rises.sum(axis=1), 1e-300)) @ rises)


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


def between(knots: Array) -> tuple[Array, Array]:
    """Points that cut each interval between knots into eight equal cells, and the weights that integrate over them."""
    widths = np.diff(knots)[:, None]
    weights = np.append(widths * _BOOLE, 0)
    weights[8::8] += widths[:, 0] * _BOOLE[0]
    return np.append(knots[:-1, None] + widths * np.arange(8) / 8, knots[-1]), weights


def extrapolated(logs: Array) -> Array:
    """``chance_highest`` at the points of ``between``, less the error that wider cells reveal (Romberg's method)."""
    fine, middle, coarse = (chance_highest(logs[::step]) for step in (1, 2, 4))
    return np.asarray(np.clip((64 * fine - 20 * middle + coarse) / 45, fine / 2, 1))
