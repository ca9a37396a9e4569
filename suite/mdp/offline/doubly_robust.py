"""Valuing a policy over features on held-out steps.

The value that was fitted on the other steps is corrected by the held-out steps' Bellman errors. Each is weighted by
how much more often the policy would take that step than the log did. The weights are solved for, so that what flows
into each leaf of the basis is what flows out. Unlike a product of importance ratios, they don't grow with the horizon.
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
from suite.mdp.offline.forest import Basis, gram
from suite.mdp.offline.rules import ActionValues
from suite.mdp.offline.splitting import episode_of, start_weights

PASSES = 2
RIDGE = 0.5


class Guess(NamedTuple):
    """For each step: a policy's ratio to the log, and the fitted values of its state, action and next state."""

    ratio: Array
    state: Array
    action: Array
    after: Array


class Estimate(NamedTuple):
    """A value, each episode's part in its error, an allowance for bias, and what the weighted steps count as."""

    value: float
    errors: Array
    bias: float
    effective_size: float

    @property
    def cautious(self) -> float:
        """The value, less two standard errors."""
        return float(self.value - 2 * np.sqrt(self.errors @ self.errors + self.bias**2))


def guess_of(steps: Steps, values: ActionValues, here: Array, there: Array) -> Guess:
    """``here`` and ``there`` are the logged behaviour's probabilities, in each step's state and in its next one."""
    taken = np.arange(len(steps)), steps.action
    (q, shares), (next_q, next_shares) = values(steps.state, here), values(steps.after, there)
    ratio = shares[taken] / np.maximum(here[taken] if steps.propensity is None else steps.propensity, 1e-9)
    return Guess(ratio, (shares * q).sum(axis=1), q[taken], (next_shares * next_q).sum(axis=1))


def corrected(steps: Steps, basis: Basis, guess: Guess, discount: float, from_any_step: bool) -> Estimate:
    going, starts = discount * ~steps.terminated, start_weights(steps.ends, from_any_step)
    gaps = steps.reward + going * guess.after - guess.action
    rough, shift, left = _by_leaves(steps, basis, guess.ratio, going, starts, gaps)
    # A policy may drift out of the logged states without leaving the outermost leaf. Trends show it, and so
    # do the fitted values, so the weights are moved to balance those too.
    centre, scale = guess.state.mean(), guess.state.std() + 1e-9 * np.abs(guess.state).max() or 1
    trends, following = (
        np.column_stack([(values - centre) / scale, basis.trends(inputs)])
        for values, inputs in ((guess.state, steps.state), (guess.after, steps.after))
    )
    change, weighted = trends - going[:, None] * following, trends * np.abs(rough[:, None])
    spread = weighted[:, :-1].T @ (trends[:, :-1] - weighted[:, :-1].sum(axis=0) / max(np.abs(rough).sum(), 1e-300))
    noise = min(trends.shape[1] / max(_effective(rough), 1), 1)  # In the equations, which it could make singular.
    solver = np.linalg.pinv(weighted.T @ change + noise * np.pad(RIDGE * spread + np.eye(len(spread)), (0, 1)))
    weights, slopes = rough + weighted @ ((starts @ trends - rough @ change) @ solver), solver @ (weighted.T @ left)
    # Mended values may be fitted to the very luck that is being measured, and unmended ones may be far out.
    options = [
        np.bincount(episode_of(steps.ends), weights * rest + starts * (values - starts @ values))
        for values, rest in ((guess.state, gaps), (guess.state + shift + trends @ slopes, left - change @ slopes))
    ]
    # The weights are estimates too. What the trends changed stands for what further terms might change.
    errors = max((x - x.mean() for x in options), key=np.var) * np.sqrt(1 + 2 * noise)
    unbalanced = scale * (starts @ trends[:, 0] - weights @ change[:, 0])
    bias = float(np.hypot((weights - rough) @ gaps, unbalanced))
    return Estimate(float(starts @ guess.state + weights @ gaps), errors, bias, _effective(weights))


def _effective(weights: Array) -> float:
    return float(weights.sum() ** 2 / max(weights @ weights, 1e-300))


def _by_leaves(
    steps: Steps, basis: Basis, ratio: Array, going: Array, starts: Array, gaps: Array
) -> tuple[Array, Array, Array]:
    """Each step's weight, what the Bellman errors add to its state's value, and what is then left of its own error.

    From a leaf, the policy takes one of its steps, and goes on from one of the leaves that hold the next state.
    """
    size, leaves = basis.forest.size, basis.forest.leaves(steps.state)
    mass = np.bincount(leaves.ravel(), np.repeat(ratio, leaves.shape[1]), size)
    here, there = _spread(leaves, mass > 0), rows_scaled(_spread(basis.forest.leaves(steps.after), mass > 0), going)
    taking = sparse.csr_array((here > 0).multiply(ratio[:, None]).multiply(1 / np.maximum(mass, 1e-300)))
    factors = scipy.linalg.lu_factor((1 + 1e-9) * np.eye(size) - gram(taking, there))
    weights: Array = np.zeros(len(steps))
    mending: Array = np.zeros(size)
    for _ in range(PASSES):  # Leaves blur where a step leads. Each further pass takes back some of that.
        weights += taking @ scipy.linalg.lu_solve(factors, here.T @ (starts - weights) + there.T @ weights, trans=1)
        mending += scipy.linalg.lu_solve(factors, taking.T @ (gaps + there @ mending - here @ mending))
    return weights, here @ mending, gaps + there @ mending - here @ mending


def _spread(leaves: Array, usable: Array) -> Sparse:
    """Each row in equal parts among those of its leaves that are usable."""
    shares = usable[leaves] / np.maximum(usable[leaves].sum(axis=1, keepdims=True), 1)
    first = np.arange(len(leaves) + 1) * leaves.shape[1]
    return sparse.csr_array((shares.ravel(), leaves.ravel().copy(), first), (len(leaves), len(usable)))


def estimate_draws(
    estimates: Sequence[Estimate], bounds: tuple[float, float], draws: int, rng: np.random.Generator
) -> Array:
    """A column for each estimate."""
    errors, bias = np.array([x.errors for x in estimates]), [x.bias for x in estimates]
    covariance = errors @ errors.T * errors.shape[1] / max(errors.shape[1] - 1, 1) + np.outer(bias, bias)
    freedom = min(freedom_of(x**2) for x in errors)
    return value_draws(np.array([x.value for x in estimates]), covariance, freedom, bounds, draws, rng)
