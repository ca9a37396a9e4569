"""A log's counts, and the model that they give."""

import numpy as np
from scipy import sparse

from suite.core.arrays import Array
from suite.core.errors import NotApplicable
from suite.mdp.backups import Sparse, rows_scaled
from suite.mdp.episodes import Episodes
from suite.mdp.labels import positions
from suite.mdp.offline.evaluator import Evaluator
from suite.mdp.policy import PolicyLike, tabulated

MOST_ALONE = 0.5
POOLING = 5  # Steps' worth of the whole log's variance that each pair's variance is mixed with.


def require_repeats(log: Episodes) -> None:
    """Counting says nothing about states that come once."""
    if (alone := (np.bincount(log.state) == 1).sum() / len(log.state)) > MOST_ALONE:
        raise NotApplicable(
            f"{alone:.0%} of the log's steps are in a state that it shows only once, so actions can't be compared by "
            "counting. If the state is a measurement, or joins several columns, name the columns in from_log's "
            "features= (or --feature). Otherwise the log is too short."
        )


def on_log(given: PolicyLike, log: Episodes) -> Sparse:
    """A policy's probabilities over the log's states and actions. Whatever the log never names is left out."""
    policy = tabulated(given, log.states[np.unique(log.state)])
    entries = policy.matrix.tocoo()
    rows = positions(log.states, policy.states, strict=False)[entries.row]
    columns = positions(log.actions, policy.actions, strict=False)[entries.col]
    if not (kept := (rows >= 0) & (columns >= 0)).any():
        raise NotApplicable("The log doesn't cover the policy: they have no state and action in common.")
    return by_pair(log, entries.data[kept], rows[kept], columns[kept])


def by_pair(log: Episodes, values: Array, state: Array, action: Array) -> Sparse:
    """The values, added up in a matrix of the log's states by its actions."""
    return sparse.csr_array((values, (state, action)), (len(log.states), len(log.actions)))


def visits(log: Episodes) -> Sparse:
    """How often each state saw each action."""
    return by_pair(log, np.ones(len(log.state)), log.state, log.action)


def frequencies(log: Episodes) -> Sparse:
    """Each action's share of its state's steps."""
    counts = visits(log)
    return rows_scaled(counts, 1 / np.maximum(counts.sum(axis=1), 1e-300))


def pair_codes(log: Episodes) -> Array:
    """Each step's state x number of actions + action."""
    return log.state.astype(np.int64) * len(log.actions) + log.action


class CountedModel:
    """The maximum-likelihood model: each logged pair leads where its steps did."""

    def __init__(self, log: Episodes, discount: float) -> None:
        self.log, self.discount, self._evaluate = log, discount, Evaluator(log, discount)
        pairs, self.pair, self.count = np.unique(pair_codes(log), return_inverse=True, return_counts=True)
        self.state, self.action = np.divmod(pairs, len(log.actions))
        self._idle = np.bincount(log.state, minlength=len(log.states)) == 0

    def evaluate(self, shares: Array) -> tuple[Array, Array]:
        """Each pair's value under a policy, and its standard error. A state with no steps counts as a typical one."""
        log, size = self.log, len(self._idle)
        taken = (shares / np.maximum(np.bincount(self.state, shares, size), 1e-300)[self.state] / self.count)[self.pair]
        rewards = np.bincount(log.state, taken * log.reward, size) + self._idle * log.returns(self.discount).mean()
        values = self._evaluate(log.state, log.next_state, taken * ~log.terminated, rewards)
        goals = log.reward + self.discount * values[log.next_state] * ~log.terminated
        q = np.bincount(self.pair, goals) / self.count
        squares = np.bincount(self.pair, (goals - q[self.pair]) ** 2)
        pooled = squares.sum() / max((self.count - 1).sum(), 1)
        return q, np.sqrt((squares + POOLING * pooled) / (self.count - 1 + POOLING) / self.count)
