"""Estimates of a policy's mean reward from choices that another policy made."""

from dataclasses import dataclass

import numpy as np

from suite.bandits.strategies.base import Strategy, refit_due
from suite.core.arrays import Array
from suite.core.names import Label
from suite.core.progress import tracked
from suite.prob.weights import WeightedMean, effective_size, weighted_mean

FIRST_BLOCK = 20
LONGEST_BLOCK = 20_000
SHRINKAGE = 5.0  # Each arm's regression is pulled towards the overall mean by this many rows.


@dataclass(frozen=True)
class Logged:
    """Checked columns, with a row per choice. ``arm`` holds positions among so many ``arms``."""

    arms: int
    arm: Array
    reward: Array
    propensity: Array
    context: Array


def of_fixed_policy(log: Logged, policy: Array, rng: np.random.Generator) -> tuple[dict[str, WeightedMean], Array]:
    """The four estimates, and each row's importance weight. Replay is left out if it keeps under two rows."""
    policy = np.broadcast_to(policy, (len(log.arm), log.arms))
    weights = policy[np.arange(len(log.arm)), log.arm] / log.propensity
    if not weights.any():
        return {}, weights
    size = effective_size(weights)
    # Rejection sampling makes the kept rows a sample from the policy, however the log was chosen.
    kept = log.reward[rng.random(len(weights)) < weights / weights.max()]
    direct, predicted = _predictions(log, policy)
    return ({"replay": weighted_mean(kept)} if len(kept) > 1 else {}) | {
        "inverse propensity": weighted_mean(weights * log.reward)._replace(effective_size=size),
        "self-normalised": weighted_mean(log.reward, weights),
        "doubly robust": weighted_mean(direct + weights * (log.reward - predicted))._replace(effective_size=size),
    }, weights


def _predictions(log: Logged, policy: Array) -> tuple[Array, Array]:
    """For each row, the predicted reward of the policy and of the logged arm, by a ridge regression for each arm.

    Each block is predicted from earlier rows only. Later ones would leak: a bandit chose them after seeing this one.
    """
    varying = log.context[:, np.ptp(log.context, axis=0) > 0]
    x = np.column_stack([np.ones(len(log.arm)), (varying - varying.mean(axis=0)) / varying.std(axis=0)])
    gram, moment = np.zeros((log.arms, x.shape[1], x.shape[1])), np.zeros((log.arms, x.shape[1]))
    direct, predicted, start = np.empty(len(x)), np.empty(len(x)), 0
    while start < len(x):
        rows = slice(start, start + min(max(start // 4, FIRST_BLOCK), LONGEST_BLOCK))
        centre = moment[:, 0].sum() / start if start else log.reward[rows].mean()
        ridge = gram + SHRINKAGE * np.eye(x.shape[1])
        slopes = np.linalg.solve(ridge, (moment - centre * gram[:, 0])[..., None])[..., 0]
        block, arm, reward = x[rows], log.arm[rows], log.reward[rows]
        direct[rows] = centre + ((policy[rows] @ slopes) * block).sum(axis=1)
        predicted[rows] = centre + (slopes[arm] * block).sum(axis=1)
        for played in np.unique(arm):
            own = block[arm == played]
            gram[played] += own.T @ own
            moment[played] += own.T @ reward[arm == played]
        start = rows.stop
    return direct, predicted


def replay(log: Logged, strategy: Strategy, names: list[Label], rng: np.random.Generator) -> Array:
    """The rewards that a strategy earns as it learns from just those rows where it agrees with the log.

    The rows are first thinned until every arm is as likely as any other to be logged.
    """
    memory, earned = strategy.start(1, log.arms), []
    even = np.flatnonzero(rng.random(len(log.arm)) < log.propensity.min() / log.propensity)
    for row in tracked(even.tolist(), "Replaying the log"):
        context = log.context[row : row + 1] if strategy.context_names else None
        if strategy.choose(memory, context, rng)[0] == log.arm[row]:
            strategy.learn(memory, (0, log.arm[row]), log.reward[row], context)
            earned.append(log.reward[row])
            refit_due(strategy, memory, names, rng)
    return np.array(earned)
