"""Quick values of a policy in a model that was counted from a log."""

import numpy as np
from scipy import sparse

from suite.core.arrays import Array
from suite.mdp.backups import Bellman, Sparse, improve
from suite.mdp.episodes import Episodes
from suite.mdp.planning import linear

TOLERANCE = 1e-7
MOST_SWEEPS = 20_000
DISCOUNTED_SWEEPS = 200
LONG_EPISODE = 500


class Evaluator:
    """Sweeps stop once the values have settled where the log spends its time. If that is slow, a linear solve ends it.

    At a discount of 1, a counted model may loop for ever. Short episodes then get a limit on the sweeps, far beyond
    their length, and long ones a discount that takes a ten-thousandth off a typical return.
    """

    def __init__(self, log: Episodes, discount: float) -> None:
        self._focus = np.bincount(log.state, minlength=len(log.states)).astype(float)
        length = len(log.state) / max(int(log.terminated.sum()), 1)  # However the episodes were cut into pieces.
        self._discount = 1 - 1e-4 / length if discount == 1 and length > LONG_EPISODE else discount
        self._sweeps = min(int(20 * max(length, log.step.max() + 1)), MOST_SWEEPS)

    def __call__(self, state: Array, target: Array, going: Array, rewards: Array) -> Array:
        """Values from outcomes, each with its state, target and chance of going on, and each state's reward."""
        chain = self._chain(state, target, going, rewards)
        if (values := self._iterated(chain, rewards)) is not None:
            return values
        leaving = (1 - np.bincount(state, going, len(rewards))).clip(0)
        return linear.totals(chain._replace(leaving=leaving), rewards[:, None])[:, 0]

    def visits(self, state: Array, target: Array, going: Array, start: Array) -> Array:
        """Each state's expected number of visits, discounted: the same equations, with every move reversed."""
        chain = self._chain(target, state, going, start)
        if (visits := self._iterated(chain, start)) is not None:
            return visits
        return np.asarray(sparse.linalg.spsolve(self._system(chain).tocsc(), start))

    def _chain(self, state: Array, target: Array, going: Array, rewards: Array) -> Bellman:
        size = len(rewards)
        moves = sparse.csr_array((going, (state, target)), (size, size))
        return Bellman.of_chain(moves, rewards, rewards, self._discount)

    def _system(self, chain: Bellman) -> Sparse:
        return sparse.csr_array(sparse.eye_array(chain.size, format="csr") - self._discount * chain.matrix)

    def _iterated(self, chain: Bellman, rewards: Array) -> Array | None:
        values, chosen = np.zeros(chain.size), np.arange(chain.size)
        for _ in range(0, self._sweeps if self._discount == 1 else DISCOUNTED_SWEEPS, 4):
            before = values.copy()
            for backward in (True, False, True, False):
                improve(chain, values, values, chosen, 0.0, backward)
            if self._focus @ np.abs(values - before) <= TOLERANCE * (self._focus @ np.abs(values)):
                return values
        if self._discount == 1:
            return values
        # Elimination would fill the matrix of a large model whose states mix, and there a Krylov method is quick.
        system = self._system(chain)
        with np.errstate(all="ignore"):
            values = sparse.linalg.bicgstab(system, rewards, values, rtol=1e-9, maxiter=300)[0]
            settled = np.abs(system @ values - rewards).max() <= TOLERANCE * np.abs(rewards).max()
        return np.asarray(values) if settled else None
