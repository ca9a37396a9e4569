"""The default priors, and the posteriors that they give. They take their scale from all the arms' rewards."""

import math
from typing import TypeAlias

import numpy as np

from suite.conjugate.posteriors import BetaPosterior, GammaPosterior, StudentPosterior
from suite.core.arrays import Array
from suite.core.compiled import inlined, kernel, sparing

Memory: TypeAlias = dict[str, Array]

BORROWED = 2.0  # How many rewards' worth of the pooled spread each arm starts with.
UNSEEN = 3.0  # How many large rewards an arm that lags may have missed by chance.
LEAST_WEIGHT = 1e-12


@inlined
def _level(weight: Array, mean: Array, run: int, won: float, tried: float, pooled: float) -> float:
    """The pooled mean or, if higher, what the best arm has shown, so that many poor arms don't hold it back."""
    for arm in range(weight.shape[1]):
        total = weight[run, arm] * mean[run, arm] + won
        pooled = max(pooled, (total - math.sqrt(max(total, 0.0))) / max(weight[run, arm] + tried, 1.0))
    return pooled


@kernel
def _common(weight: Array, mean: Array, run: int, won: float, tried: float) -> tuple[float, float]:
    pooled = ((weight[run] * mean[run]).sum() + won + 1) / (weight[run].sum() + tried + 2)
    rate = _level(weight, mean, run, won, tried, pooled)
    # The margin keeps a rate of exactly 1/4 on one side, however it was rounded.
    common = max(2.0 ** np.floor(-np.log2(min(rate, 1 - rate)) - 1e-9) - 1, 1.0)
    return (common, 1.0) if rate > 0.5 else (1.0, common)


def beta_prior(memory: Memory, won: float = 0.0, tried: float = 0.0) -> tuple[float, float]:
    """One run's alpha and beta. It is Beta(1, 1) at middling rates, and worth one of the rarer outcome at others.

    Its mean moves in halvings, so it seldom changes. ``won`` and ``tried`` are further results, taken to fall on
    whichever arm would move it most.
    """
    return sparing(_common, 2 * memory["weight"].size)(memory["weight"], memory["mean"], 0, won, tried)


def chances(memory: Memory, prior: tuple[float, float] = (0.0, 0.0)) -> BetaPosterior:
    """The posterior of each arm's chance of success, under a Beta prior or else the default one."""
    alpha, beta = np.empty(memory["weight"].shape), np.empty(memory["weight"].shape)
    sparing(_fill_chances, 3 * alpha.size)(
        memory["weight"], memory["mean"], float(prior[0]), float(prior[1]), alpha, beta
    )
    return BetaPosterior(alpha, beta)


@kernel
def _fill_chances(weight: Array, mean: Array, wins: float, losses: float, alpha: Array, beta: Array) -> None:
    for run in range(len(weight)):
        first, second = (wins, losses) if wins else _common(weight, mean, run, 0.0, 0.0)
        for arm in range(weight.shape[1]):
            successes = weight[run, arm] * mean[run, arm]
            alpha[run, arm], beta[run, arm] = first + successes, second + (weight[run, arm] - successes)


def count_rates(weight: Array, mean: Array, squares: Array) -> GammaPosterior:
    """The posterior under an exponential prior. Counts that vary more than a Poisson's do are worth less each."""
    shape, rate = np.empty(weight.shape), np.empty(weight.shape)
    sparing(_fill_rates, 3 * weight.size)(weight, mean, squares, shape, rate)
    return GammaPosterior(shape, rate)


@kernel
def _fill_rates(weight: Array, mean: Array, squares: Array, shape: Array, rate: Array) -> None:
    for run in range(len(weight)):
        total = expected = 0.0
        for arm in range(weight.shape[1]):
            total += weight[run, arm] * mean[run, arm]
            expected += max(weight[run, arm] - 1, 0.0) * mean[run, arm]
        level = _level(weight, mean, run, 0.0, 0.0, (total + 1) / max(weight[run].sum(), 1.0))
        # One reward's worth of the prior's own spread keeps an unlucky first count from settling anything.
        dispersion = max((squares[run].sum() + level + level**2) / (expected + level), 1.0)
        for arm in range(weight.shape[1]):
            shape[run, arm] = 1 + weight[run, arm] * mean[run, arm] / dispersion
            rate[run, arm] = 1 / level + weight[run, arm] / dispersion


def noise(memory: Memory, squares: Array) -> tuple[Array, Array]:
    """The degrees of freedom and the variance of each arm's rewards.

    Each arm borrows from the others' spread, so a run of equal ones doesn't make it certain, in any unit. Where
    rewards are rare and large, an arm that lags may just have missed them. It keeps the pooled spread until it has
    had as many rewards as it would take to show a few that are large enough to close the gap.
    """
    freedom, variance = np.empty(squares.shape), np.empty(squares.shape)
    sparing(fill_noise, 4 * squares.size)(
        memory["weight"], memory["mean"], memory["squares"], squares, freedom, variance
    )
    return freedom, variance


@kernel
def fill_noise(weight: Array, mean: Array, about_mean: Array, squares: Array, freedom: Array, variance: Array) -> None:
    """The work of ``noise``."""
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
