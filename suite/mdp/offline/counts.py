"""A log's counts, and the model that they give."""

import numpy as np
from scipy import sparse

from suite.core.arrays import Array
from suite.core.errors import NotApplicable, counted
from suite.data import TableLike
from suite.mdp.backups import Sparse, rows_scaled
from suite.mdp.episodes import Episodes
from suite.mdp.labels import positions
from suite.mdp.model import proportion
from suite.mdp.offline.evaluator import Evaluator
from suite.mdp.policy import PolicyLike, tabulated

FEWEST_EPISODES = 20
POOLING = 5  # Steps' worth of the whole log's variance that each pair's variance is mixed with.


def checked_log(table: TableLike | Episodes, discount: float) -> tuple[Episodes, float]:
    log, discount = Episodes.from_frame(table), proportion(discount, "discount")
    if len(log) < FEWEST_EPISODES:
        raise NotApplicable(
            f"The log has {counted(len(log), 'episode')}, and needs {FEWEST_EPISODES}. Cut one long run into pieces, "
            f"each marked truncated."
        )
    if discount == 1 and not log.terminated.any():
        raise NotApplicable(
            "No episode in the log terminates, so with a discount of 1 there is no value. Use a discount below 1."
        )
    return log, discount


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
        self._order = np.argsort(log.state, kind="stable")
        self._idle = np.bincount(log.state, minlength=len(log.states)) == 0

    def evaluate(self, shares: Array) -> tuple[Array, Array]:
        """Each pair's value under a policy, and its standard error. A state with no steps counts as a typical one."""
        log, order, size = self.log, self._order, len(self._idle)
        taken = (shares / np.maximum(np.bincount(self.state, shares, size), 1e-300)[self.state] / self.count)[self.pair]
        rewards = np.bincount(log.state, taken * log.reward, size) + self._idle * log.returns(self.discount).mean()
        values = self._evaluate(log.state[order], log.next_state[order], (taken * ~log.terminated)[order], rewards)
        goals = log.reward + self.discount * values[log.next_state] * ~log.terminated
        q = np.bincount(self.pair, goals) / self.count
        squares = np.bincount(self.pair, (goals - q[self.pair]) ** 2)
        pooled = squares.sum() / max((self.count - 1).sum(), 1)
        return q, np.sqrt((squares + POOLING * pooled) / (self.count - 1 + POOLING) / self.count)
