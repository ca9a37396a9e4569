"""Dirichlet draws as logarithms, since a small parameter gives probabilities that a double can't hold."""

import numpy as np

from suite.core.arrays import Array
from suite.core.compiled import kernel


@kernel
def _fill(alpha: Array, bounds: Array, rng: np.random.Generator, logs: Array) -> None:
    for row in range(len(bounds) - 1):
        first, last = bounds[row], bounds[row + 1]
        for draw in range(logs.shape[1]):
            top, total = -np.inf, 0.0
            for entry in range(first, last):
                a, x = alpha[entry], -np.inf
                if a >= 1:
                    x = np.log(rng.standard_gamma(a))
                elif a > 0:  # Gamma(a) is Gamma(a + 1) times U ** (1 / a).
                    x = np.log(rng.standard_gamma(a + 1)) - rng.standard_exponential() / max(a, 1e-100)
                logs[entry, draw], top = x, max(top, x)
            for entry in range(first, last):
                logs[entry, draw] -= top
                total += np.exp(logs[entry, draw])
            shift = np.log(total)
            for entry in range(first, last):
                logs[entry, draw] -= shift


def log_rows(alpha: Array, bounds: Array, draws: int, rng: np.random.Generator) -> Array:
    """Entries by draws, for rows laid end to end between ``bounds``. A parameter of 0 gives minus infinity."""
    logs = np.empty((len(alpha), draws))
    _fill(alpha, bounds, rng, logs)
    return logs


def log_table(alpha: Array, draws: int, rng: np.random.Generator) -> Array:
    """Draws of one CPD, with the draws on a last axis."""
    bounds = np.arange(0, alpha.size + 1, alpha.shape[-1])
    return log_rows(alpha.astype(float).ravel(), bounds, draws, rng).reshape(*alpha.shape, draws)
