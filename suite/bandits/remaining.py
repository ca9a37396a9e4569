"""The value that is still to be gained by learning more, which tells when to stop.

For each draw from the posterior, it is how much more the best arm earns than the present leader. The figure is the
95th percentile of that (Scott's potential value remaining).
"""

import math
from collections.abc import Iterator

import numpy as np

from suite.bandits.ledger.records import State
from suite.bandits.posteriors import sample
from suite.bandits.strategies.base import Strategy
from suite.bandits.strategies.contextual import Contextual, thinned
from suite.conjugate.posteriors import without_pymc
from suite.core.arrays import Array

LEVEL = 0.95
MOST_CONTEXTS = 100
MOST_DRAWS, FEWEST_DRAWS = 20_000, 400
CELLS = 1_000_000  # Draws times arms times contexts, as far as those limits allow.


def value(
    strategy: Strategy, state: State, contexts: Array | None, correction: tuple[Array, Array], rng: np.random.Generator
) -> tuple[float, float]:
    """In the reward's unit, and as a share of the leader's mean. ``correction`` allows for drift, as in p_best."""
    posterior = strategy.posterior(state.in_play(), None, state.binary)
    if np.isnan(posterior.mean()).any() or (
        isinstance(strategy, Contextual) and (contexts is None or not len(contexts))
    ):
        return math.nan, math.nan
    highest = leading = np.array(-np.inf)
    lead = np.array(-np.inf)
    for draws, shift, variance in zip(_means(strategy, state, contexts, rng), *correction, strict=True):
        draws = draws + shift + math.sqrt(variance) * rng.standard_normal((len(draws), 1))
        centre = draws.mean(axis=0)
        highest, leading = np.maximum(highest, draws), np.where(centre > lead, draws, leading)
        lead = np.maximum(lead, centre)
    gain, level = (highest - leading).mean(axis=1), leading.mean(axis=1)
    share = np.quantile(gain / np.maximum(level, 1e-100), LEVEL) if np.quantile(level, 0.01) > 0 else math.nan
    return float(np.quantile(gain, LEVEL)), float(share)


def _means(strategy: Strategy, state: State, contexts: Array | None, rng: np.random.Generator) -> Iterator[Array]:
    """For each arm in play, its mean reward by draw and context."""
    active, contexts = state.active(), None if contexts is None else thinned(contexts, MOST_CONTEXTS)
    draws = int(np.clip(CELLS // (len(active) * (1 if contexts is None else len(contexts))), FEWEST_DRAWS, MOST_DRAWS))
    if isinstance(strategy, Contextual) and contexts is not None:
        yield from (strategy._drawn_means(state.memory, arm, contexts, draws, rng) for arm in active)
        return
    with without_pymc():  # The values are the same, and printing a status shouldn't take seconds.
        drawn = sample(strategy.posterior(state.in_play(), None, state.binary), draws, rng)
    yield from drawn.T[:, :, None]
