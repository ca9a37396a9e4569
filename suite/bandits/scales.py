"""Default priors for rates and counts. They have no scale of their own, and take one from all the arms' rewards."""

from typing import Any

import numpy as np

from suite.bandits.laws import Rates
from suite.core.arrays import Array


def _level(totals: Array, weight: Array, pooled: Array) -> Array:
    """The pooled mean or, if higher, what the best arm has shown, so that many poor arms don't hold it back."""
    shown = (totals - np.sqrt(np.maximum(totals, 0))) / np.maximum(weight, 1)
    return np.asarray(np.maximum(pooled, shown.max(axis=1, keepdims=True)))


def beta_prior(successes: Array, weight: Array, won: Any = 0, tried: Any = 0) -> tuple[Array, Array]:
    """Alpha and beta for each run. It is Beta(1, 1) at middling rates, and worth one of the rarer outcome at others.

    Its mean moves in halvings, so it seldom changes. ``won`` and ``tried`` are further results, taken to fall on
    whichever arm would move it most.
    """
    pooled = (successes.sum(axis=1, keepdims=True) + (won + 1)) / (weight.sum(axis=1, keepdims=True) + (tried + 2))
    rate = _level(successes + won, weight + tried, pooled)
    # The margin keeps a rate of exactly 1/4 on one side, however it was rounded.
    common = np.maximum(2 ** np.floor(-np.log2(np.minimum(rate, 1 - rate)) - 1e-9) - 1, 1)
    return np.where(rate > 0.5, common, 1.0), np.where(rate > 0.5, 1.0, common)


def count_rates(weight: Array, mean: Array, squares: Array) -> Rates:
    """The posterior under an exponential prior. Counts that vary more than a Poisson's do are worth less each."""
    totals, everything = weight * mean, np.maximum(weight.sum(axis=1, keepdims=True), 1)
    level = _level(totals, weight, (totals.sum(axis=1, keepdims=True) + 1) / everything)
    expected = (np.maximum(weight - 1, 0) * mean).sum(axis=1, keepdims=True)
    # One reward's worth of the prior's own spread keeps an unlucky first count from settling anything.
    dispersion = np.maximum((squares.sum(axis=1, keepdims=True) + level + level**2) / (expected + level), 1)
    return Rates(1 + totals / dispersion, 1 / level + weight / dispersion)
