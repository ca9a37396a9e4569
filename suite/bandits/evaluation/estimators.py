"""The textbook estimates of a policy's mean reward from choices that another policy made."""

import numpy as np

from suite.bandits.evaluation.logs import Logged
from suite.bandits.strategies.base import Strategy, only, refit_due
from suite.core.arrays import Array
from suite.core.names import Label
from suite.core.progress import tracked
from suite.prob.weights import WeightedMean, effective_size, weighted_mean


def of_weights(log: Logged, weights: Array, rng: np.random.Generator) -> dict[str, WeightedMean]:
    """From each row's importance weight, of which one is above 0. Replay is left out if it keeps under two rows."""
    # Rejection sampling makes the kept rows a sample from the policy, however the log was chosen.
    kept = log.reward[rng.random(len(weights)) < weights / weights.max()]
    return ({"replay": weighted_mean(kept)} if len(kept) > 1 else {}) | {
        "inverse propensity": weighted_mean(weights * log.reward)._replace(effective_size=effective_size(weights)),
        "self-normalised": weighted_mean(log.reward, weights),
    }


def replay(log: Logged, strategy: Strategy, names: list[Label], rng: np.random.Generator) -> Array:
    """The rewards that a strategy earns as it learns from just those rows where it agrees with the log.

    The rows are first thinned until every arm is as likely as any other to be logged.
    """
    memory, earned = strategy.start(1, log.arms), []
    even = np.flatnonzero(rng.random(len(log.arm)) < log.propensity.min() / log.propensity)
    for row in tracked(even.tolist(), "Replaying the log"):
        context = log.context[row : row + 1] if strategy.context_names else None
        arms = None if log.eligible is None else np.flatnonzero(log.eligible.table[log.eligible.places[row]]).tolist()
        chosen = strategy.choose(only(memory, arms), context, rng)[0]
        if (chosen if arms is None else arms[chosen]) == log.arm[row]:
            strategy.learn(memory, (0, log.arm[row]), log.reward[row], context)
            earned.append(log.reward[row])
            refit_due(strategy, memory, names, rng)
    return np.array(earned)
