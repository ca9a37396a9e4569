"""Valuing a policy over features on held-out steps.

The value that was fitted on the other steps is corrected by the held-out steps' Bellman errors. Each is weighted by
how much more often the policy would take that step than the log did. The weights are solved for, so that what flows
into each term of the basis is what flows out. Unlike a product of importance ratios, they don't grow with the horizon.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from scipy import sparse

from suite.core.arrays import Array
from suite.mdp.backups import Sparse, rows_scaled
from suite.mdp.offline.draws import freedom_of, value_draws
from suite.mdp.offline.features import Steps
from suite.mdp.offline.fitted_q import gram
from suite.mdp.offline.forest import Forest
from suite.mdp.offline.splitting import episode_of, start_weights

PASSES = 2


class Guess(NamedTuple):
    """For each held-out step: a policy's ratio to the log, and the fitted values of its state, action and next state."""

    ratio: Array
    state: Array
    action: Array
    after: Array


class Estimate(NamedTuple):
    """A value, each episode's part in its error, and the number of evenly weighted steps that it rests on."""

    value: float
    errors: Array
    effective_size: float


def corrected(steps: Steps, forest: Forest, guess: Guess, discount: float, from_any_step: bool) -> Estimate:
    going, starts = discount * ~steps.terminated, start_weights(steps.ends, from_any_step)
    gaps, leaves = steps.reward + going * guess.after - guess.action, forest.leaves(steps.state)
    mass = np.bincount(leaves.ravel(), np.repeat(guess.ratio, leaves.shape[1]), forest.size)
    here, there = (_spread(x, mass > 0) for x in (leaves, forest.leaves(steps.after)))
    # From a leaf, the policy takes one of its steps, and goes on from one of the leaves that hold the next state.
    taking = sparse.csr_array((here > 0).multiply(guess.ratio[:, None]).multiply(1 / np.maximum(mass, 1e-300)))
    there = rows_scaled(there, going)
    factors = scipy.linalg.lu_factor((1 + 1e-9) * np.eye(forest.size) - gram(taking, there))
    weights, mending = np.zeros(len(steps)), np.zeros(forest.size)
    for _ in range(PASSES):  # Leaves blur where a step leads. Each further pass takes back some of that.
        weights += taking @ scipy.linalg.lu_solve(factors, here.T @ (starts - weights) + there.T @ weights, trans=1)
        mending += scipy.linalg.lu_solve(factors, taking.T @ (gaps + there @ mending - here @ mending))
    value, episode = float(starts @ guess.state + weights @ gaps), episode_of(steps.ends)
    # Mended values may be fitted to the very luck that is being measured, and unmended ones may be far out.
    options = [
        np.bincount(episode, weights * (gaps + there @ x - here @ x) + starts * (values - starts @ values))
        for x in (np.zeros(forest.size), mending)
        for values in [guess.state + here @ x]
    ]
    errors = max((x - x.mean() for x in options), key=np.var)
    return Estimate(value, errors, float(weights.sum() ** 2 / max(weights @ weights, 1e-300)))


def _spread(leaves: Array, usable: Array) -> Sparse:
    """Each row in equal parts among those of its leaves that are usable."""
    shares = usable[leaves] / np.maximum(usable[leaves].sum(axis=1, keepdims=True), 1)
    first = np.arange(len(leaves) + 1) * leaves.shape[1]
    return sparse.csr_array((shares.ravel(), leaves.ravel().copy(), first), (len(leaves), len(usable)))


def estimate_draws(estimates: Sequence[Estimate], bounds: tuple[float, float], draws: int, rng: np.random.Generator) -> Array:
    """A column for each estimate."""
    errors = np.array([x.errors for x in estimates])
    covariance = errors @ errors.T * errors.shape[1] / max(errors.shape[1] - 1, 1)
    freedom = min(freedom_of(x**2) for x in errors)
    return value_draws(np.array([x.value for x in estimates]), covariance, freedom, bounds, draws, rng)
