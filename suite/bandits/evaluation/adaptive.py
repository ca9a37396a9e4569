"""The doubly robust estimate, in a form that stays valid when the log's own policy learned as it went.

Such a policy starves the arms that look poor, so a few late rows get huge weights, and the usual interval fails. Here
a stretch of the log counts for less if its variance, as foreseen from earlier rows alone, is higher (a milder form of
the adaptive weights of Hadad and others). Each arm's weights are then scaled to add up as they should. Where they fall
short, there are times or contexts in which the arm was never tried, and the interval widens to match.

A contrast is a policy's chances, or the difference between two policies' chances.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from suite.bandits.evaluation.logs import ByRow, Logged
from suite.core.arrays import Array
from suite.prob.weights import WeightedMean, effective_size

FIRST_BLOCK = 20
LONGEST_BLOCK = 20_000
SHRINKAGE = 5.0  # Each arm's regression is pulled towards the overall mean by this many rows.
MEMORY = 0.9  # Each row of an arm multiplies the say of its earlier ones, in foreseeing its weights, by this.
DAMPING = 0.25  # The power of the variance. In simulations, 1/2 covered too seldom, and 0 was far wider.
STEADY = 2.5  # Rows count equally until the foreseen variance moves by this factor.
OWN_SHARE = 0.05  # An arm with less of the contrast is scaled together with the others like it, since its rows are few.


class Estimate(NamedTuple):
    """``mean`` has the effective size of the worse side. ``freedom`` is for Student's t, and ``rows`` add up to 1."""

    mean: WeightedMean
    freedom: float
    rows: Array


def estimate(log: Logged, contrast: ByRow, binary: bool, rows: Array | None = None) -> Estimate:
    """The contrast's mean reward. ``rows`` from another estimate make this one describe the same times."""
    weights = contrast.of(log.arm) / log.propensity
    rows = _stabilised(log, contrast, np.abs(weights)) if rows is None else rows
    reach = np.bincount(contrast.places, rows, len(contrast.table))
    masses = np.array([reach @ np.maximum(sign * contrast.table, 0) for sign in (1, -1)])
    own = masses.sum(axis=0) >= OWN_SHARE * masses.sum()
    direct, predicted = _predictions(log, contrast, own)
    value = float(rows @ direct)
    variances, freedoms, sizes = [float(((rows * (direct - rows @ direct)) ** 2).sum())], [len(rows) - 1.0], []
    residuals, spread = log.reward - predicted, float(log.reward.var())
    groups = np.where(own, np.cumsum(own), 0)
    for sign, side in zip((1, -1), masses, strict=True):
        inverse_size = 0.0
        for group, mass in enumerate(np.bincount(groups, side)):
            if mass <= 0:
                continue
            (within,) = np.nonzero((groups[log.arm] == group) & (sign * weights > 0))
            if len(within):
                shares = np.abs(rows[within] * weights[within])
                mean, variance, size = _group(
                    shares / shares.sum(), residuals[within], log.reward[within], spread, binary
                )
                # Weights that fall short beyond chance mean times or contexts in which the arm was never tried.
                variance += size * spread * max(1 - shares.sum() / mass - size**-0.5, 0) ** 2
            else:
                mean, variance, size = 0.0, spread, 1.0
            value += sign * mass * mean
            variances.append(mass**2 * variance / size)
            freedoms.append(np.inf if binary else size + 1)
            inverse_size += (mass / side.sum()) ** 2 / size
        sizes += [1 / inverse_size] if inverse_size else []
    parts = np.array(variances) / (total := sum(variances) or 1.0)
    freedom = 1 / max(float((parts**2 / freedoms).sum()), 1e-6)  # Satterthwaite's rule.
    return Estimate(WeightedMean(float(value), float(np.sqrt(total * parts.sum())), float(min(sizes))), freedom, rows)


def _group(shares: Array, residuals: Array, rewards: Array, spread: float, binary: bool) -> tuple[float, float, float]:
    """The weighted mean of some residuals, the variance of one, and their effective number."""
    size, mean, rate = effective_size(shares), float(shares @ residuals), float(shares @ rewards)
    variance = size * float(shares**2 @ (residuals - mean) ** 2)
    if not binary:  # Two rows' worth of the whole log's spread keeps a few equal rewards from seeming sure.
        return mean, (size * variance + 2 * spread) / (size + 1), size
    # When ones are rare, the heaviest rows often have none. So a one and a zero are added, as Agresti and Caffo do.
    plain, rate = size * float(shares**2 @ (rewards - rate) ** 2), (size * rate + 1) / (size + 2)
    return mean, max(variance, rate * (1 - rate) * (min(variance / plain, 1) if plain > 1e-12 else 1)), size


def _blocks(size: int, growth: int) -> Iterator[slice]:
    start = 0
    while start < size:
        yield (rows := slice(start, start + min(max(start // growth, FIRST_BLOCK), LONGEST_BLOCK)))
        start = rows.stop


def _stabilised(log: Logged, contrast: ByRow, weights: Array) -> Array:
    """How much each row counts. It depends only on earlier rows, since a later one's propensity reflects its reward."""
    counts, (first, second, idle, wanted) = np.empty(len(weights)), np.zeros((4, log.arms))
    standing, steady = 0.0, True
    for block in _blocks(len(weights), 32):
        arm, weight = log.arm[block], weights[block]
        now = np.abs(contrast.at(block)).mean(axis=0)
        wanted += (now - wanted) * len(arm) / (block.start + len(arm))
        # An arm that the contrast has wanted in vain for long must have a small chance by now.
        typical = np.maximum(np.where(first > 0, second / np.maximum(first, 1e-300), wanted * log.arms), idle / 2)
        variance = max(float(wanted @ typical), 1e-12)
        if not standing / STEADY < variance < standing * STEADY:
            steady, standing = steady and block.start < 10 * FIRST_BLOCK, variance
        counts[block] = standing**-DAMPING
        played = np.bincount(arm, weight > 0, log.arms)
        first = first * MEMORY**played + np.bincount(arm, weight, log.arms)
        second = second * MEMORY**played + np.bincount(arm, weight**2, log.arms)
        idle = np.where(played > 0, 0, idle + now * len(arm))
    if steady or _never_changed(log):
        counts[:] = 1
    return np.asarray(counts / counts.sum())


def _never_changed(log: Logged) -> bool:
    """Whether each arm always had one propensity, wherever the same arms were eligible."""
    cells = log.arm if log.eligible is None else log.arm + log.arms * log.eligible.places
    _, first, within = np.unique(cells, return_index=True, return_inverse=True)
    return bool(np.allclose(log.propensity, log.propensity[first][within], rtol=1e-6, atol=0))


def _predictions(log: Logged, contrast: ByRow, own: Array) -> tuple[Array, Array]:
    """For each row, the predicted reward of the contrast and of the logged arm, by a ridge regression for each arm.

    Each block is predicted from earlier rows only. Later ones would leak: a bandit chose them after seeing this one.
    An arm whose weights are scaled on their ``own`` gets no intercept, since the scaling does that job.
    """
    varying = log.context[:, np.ptp(log.context, axis=0) > 0]
    x = np.column_stack([np.ones(len(log.arm)), (varying - varying.mean(axis=0)) / varying.std(axis=0)])
    gram, moment = np.zeros((log.arms, x.shape[1], x.shape[1])), np.zeros((log.arms, x.shape[1]))
    direct, predicted, overall = np.empty(len(x)), np.empty(len(x)), log.reward.mean()
    for rows in _blocks(len(x), 4):
        centre = moment[:, 0].sum() / rows.start if rows.start else log.reward[rows].mean()
        ridge = gram + SHRINKAGE * np.eye(x.shape[1])
        slopes = np.linalg.solve(ridge, (moment - centre * gram[:, 0])[..., None])[..., 0]
        slopes[:, 0] = np.where(own, overall, slopes[:, 0] + centre)
        block, arm, reward = x[rows], log.arm[rows], log.reward[rows]
        direct[rows] = ((contrast.at(rows) @ slopes) * block).sum(axis=1)
        predicted[rows] = (slopes[arm] * block).sum(axis=1)
        for played in np.unique(arm):
            mine = block[arm == played]
            gram[played] += mine.T @ mine
            moment[played] += mine.T @ reward[arm == played]
    return direct, predicted
