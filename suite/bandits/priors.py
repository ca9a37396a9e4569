"""The default priors, and the posteriors that they give. They take their scale from all the arms' rewards."""

from typing import TypeAlias

import numpy as np

from suite.conjugate.posteriors import BetaPosterior, GammaPosterior, StudentPosterior
from suite.core.arrays import Array
from suite.core.compiled import kernel, sparing

Memory: TypeAlias = dict[str, Array]

BORROWED = 2.0  # How many rewards' worth of the pooled spread each arm starts with.
UNSEEN = 3.0  # How many large rewards an arm that lags may have missed by chance.
LEAST_WEIGHT = 1e-12


def _level(totals: Array, weight: Array, pooled: Array) -> Array:
    """The pooled mean or, if higher, what the best arm has shown, so that many poor arms don't hold it back."""
    shown = (totals - np.sqrt(np.maximum(totals, 0))) / np.maximum(weight, 1)
    return np.asarray(np.maximum(pooled, shown.max(axis=1, keepdims=True)))


def beta_prior(successes: Array, weight: Array, won: Array | int = 0, tried: Array | int = 0) -> tuple[Array, Array]:
    """Alpha and beta for each run. It is Beta(1, 1) at middling rates, and worth one of the rarer outcome at others.

    Its mean moves in halvings, so it seldom changes. ``won`` and ``tried`` are further results, taken to fall on
    whichever arm would move it most.
    """
    pooled = (successes.sum(axis=1, keepdims=True) + (won + 1)) / (weight.sum(axis=1, keepdims=True) + (tried + 2))
    rate = _level(successes + won, weight + tried, pooled)
    # The margin keeps a rate of exactly 1/4 on one side, however it was rounded.
    common = np.maximum(2 ** np.floor(-np.log2(np.minimum(rate, 1 - rate)) - 1e-9) - 1, 1)
    return np.where(rate > 0.5, common, 1.0), np.where(rate > 0.5, 1.0, common)


def count_rates(weight: Array, mean: Array, squares: Array) -> GammaPosterior:
    """The posterior under an exponential prior. Counts that vary more than a Poisson's do are worth less each."""
    totals, everything = weight * mean, np.maximum(weight.sum(axis=1, keepdims=True), 1)
    level = _level(totals, weight, (totals.sum(axis=1, keepdims=True) + 1) / everything)
    expected = (np.maximum(weight - 1, 0) * mean).sum(axis=1, keepdims=True)
    # One reward's worth of the prior's own spread keeps an unlucky first count from settling anything.
    dispersion = np.maximum((squares.sum(axis=1, keepdims=True) + level + level**2) / (expected + level), 1)
    return GammaPosterior(1 + totals / dispersion, 1 / level + weight / dispersion)


def chances(memory: Memory, prior: tuple[float, float] | None = None) -> BetaPosterior:
    """The posterior of each arm's chance of success, under a Beta prior or else the default one."""
    successes = memory["weight"] * memory["mean"]
    alpha, beta = prior or beta_prior(successes, memory["weight"])
    return BetaPosterior(alpha + successes, beta + (memory["weight"] - successes))


def noise(memory: Memory, squares: Array) -> tuple[Array, Array]:
    """The degrees of freedom and the variance of each arm's rewards.

    Each arm borrows from the others' spread, so a run of equal ones doesn't make it certain, in any unit. Where
    rewards are rare and large, an arm that lags may just have missed them. It keeps the pooled spread until it has
    had as many rewards as it would take to show a few that are large enough to close the gap.
    """
    freedom, variance = np.empty(squares.shape), np.empty(squares.shape)
    sparing(_noise, 4 * squares.size)(memory["weight"], memory["mean"], memory["squares"], squares, freedom, variance)
    return freedom, variance


@kernel
def _noise(weight: Array, mean: Array, about_mean: Array, squares: Array, freedom: Array, variance: Array) -> None:
    for run in range(len(weight)):
        origin = mean[run, weight[run].argmax()]  # Measured from here, equal means have no spread at all.
        total = centre = overall = pooled = degrees = 0.0
        for arm in range(weight.shape[1]):
            total += weight[run, arm]
            centre += weight[run, arm] * (mean[run, arm] - origin)
        total = max(total, LEAST_WEIGHT)
        for arm in range(weight.shape[1]):
            variance[run, arm] = mean[run, arm] - origin
            variance[run, arm] -= centre / total
            overall += (about_mean[run, arm] + weight[run, arm] * variance[run, arm] ** 2) / total
            pooled += squares[run, arm]
            degrees += max(weight[run, arm] - 1, 0.0)
        # The spread of all rewards stands in, as one more reward, until the arms have a spread of their own.
        pooled = (pooled + (overall if overall > 0 else 1.0)) / (degrees + 1)
        for arm in range(weight.shape[1]):
            own, offset = max(weight[run, arm] - 1, 0.0), variance[run, arm]
            borrowed = BORROWED + UNSEEN * pooled / max(offset * offset, 1e-24 * pooled)
            floor = pooled * borrowed / (own + borrowed) if offset < 0 else 0.0
            freedom[run, arm] = own + BORROWED
            variance[run, arm] = max((squares[run, arm] + BORROWED * pooled) / (own + BORROWED), floor)


def unit_free_means(memory: Memory) -> StudentPosterior:
    """The posterior of each arm's mean, with no prior on where it lies."""
    weight, (freedom, variance) = memory["weight"], noise(memory, memory["squares"])
    scale = np.where(weight > LEAST_WEIGHT, np.sqrt(variance / np.maximum(weight, LEAST_WEIGHT)), np.inf)
    return StudentPosterior(freedom, memory["mean"], scale)
