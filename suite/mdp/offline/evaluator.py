"""Quick values of a policy in a model that was counted, or drawn, from a log."""

import numpy as np
from scipy import sparse

from suite.core.arrays import Array
from suite.mdp.backups import Bellman, improve
from suite.mdp.episodes import Episodes
from suite.mdp.planning import linear

MOST_SWEEPS = 20_000
DISCOUNTED_SWEEPS = 200
LONG_EPISODE = 500


class Evaluator:
    """Sweeps stop once the values have settled where the log spends its time. If that is slow, a linear solve ends it.

    At a discount of 1, a drawn model may loop for ever. Short episodes then get a limit on the sweeps, far beyond their
    length, and long ones a discount that takes a ten-thousandth off a typical return.
    """

    def __init__(self, log: Episodes, discount: float) -> None:
        self._focus = np.bincount(log.state, minlength=len(log.states)).astype(float)
        length = len(log.state) / max(int(log.terminated.sum()), 1)  # However the episodes were cut into pieces.
        self._discount = 1 - 1e-4 / length if discount == 1 and length > LONG_EPISODE else discount
        self._sweeps = min(int(20 * max(length, log.step.max() + 1)), MOST_SWEEPS)

    def __call__(self, state: Array, target: Array, going: Array, rewards: Array) -> Array:
        """Values from outcomes that are sorted by state, each with its chance of going on, and each state's reward."""
        size = len(rewards)
        first = np.searchsorted(state, np.arange(size + 1))
        chain = Bellman.of(np.arange(size + 1), first, target, going, rewards, rewards, self._discount)
        values, chosen = np.zeros(size), np.arange(size)
        for _ in range(0, self._sweeps if self._discount == 1 else DISCOUNTED_SWEEPS, 4):
            before = values.copy()
            for backward in (True, False, True, False):
                improve(chain, values, values, chosen, 0.0, backward)
            if self._focus @ np.abs(values - before) <= 1e-5 * (self._focus @ np.abs(values)):
                return values
        if self._discount == 1:
            return values
        # Elimination would fill the matrix of a large model whose states mix, and there a Krylov method is quick.
        system = sparse.eye_array(size, format="csr") - self._discount * chain.matrix
        with np.errstate(all="ignore"):
            values = sparse.linalg.bicgstab(system, rewards, values, rtol=1e-9, maxiter=300)[0]
            if np.abs(system @ values - rewards).max() <= 1e-5 * np.abs(rewards).max():
                return np.asarray(values)
        leaving = (1 - np.bincount(state, going, size)).clip(0)
        return linear.totals(chain._replace(leaving=leaving), rewards[:, None])[:, 0]
