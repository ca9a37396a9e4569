"""A policy's value in the model that held-out steps give, and the error of that value.

The error is the sum, over pairs, of the policy's visits times the error in the pair's mean outcome. Only variances are
pooled between pairs: a prior on the outcomes would pull every pair the same way, which doesn't average out.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from suite.core.arrays import Array
from suite.mdp.backups import Sparse
from suite.mdp.episodes import Episodes
from suite.mdp.offline.counts import frequencies, pair_codes
from suite.mdp.offline.draws import value_bounds, value_draws
from suite.mdp.offline.evaluator import Evaluator
from suite.mdp.offline.splitting import start_weights

MOST_UNCOVERED = 0.05
LEAK = (
    0.05  # The weight, in steps, of all of a pair's other steps. It opens loops that a few held-out ones would close.
)
POOLING = 2  # Steps' worth of a wider group's variance that a group's own is mixed with.
ROUNDING = 1e-5


def return_range(log: Episodes, discount: float) -> tuple[float, float]:
    """The returns that the log makes plausible for an action that it never shows."""
    returns = np.append(log.returns(discount), log.reward[log.terminated])
    if log.truncated.any() and discount < 1:
        going = log.reward[~log.terminated]
        returns = np.append(returns, np.array([going.min(), going.max()]) / (1 - discount))
    return float(returns.min()), float(returns.max())


def uncovered(log: Episodes, discount: float, policy: Sparse, from_any_step: bool = False) -> float:
    """The chance, discounted, that the policy leaves what the log shows."""
    valuation = Valuation(log, np.ones(len(log), bool), discount, from_any_step)
    return float(valuation.solved(policy, valuation.evenly).astray.sum())


class Solved(NamedTuple):
    """A policy in one model: each state's value and visits, each pair's visits, and each step's return."""

    values: Array
    visits: Array
    uses: Array
    goals: Array
    astray: Array  # The chance of an action that its state never saw, and of a state that the log never leaves.


class Valuation:
    """A pair leads where its held-out steps did. One that has none leads where its other steps did."""

    def __init__(self, log: Episodes, held_out: Array, discount: float, from_any_step: bool) -> None:
        self.log, self.discount, self._evaluate = log, discount, Evaluator(log, discount)
        pairs, self.pair, self.count = np.unique(pair_codes(log), return_inverse=True, return_counts=True)
        self.state, self.action = np.divmod(pairs, len(log.actions))
        self.evenly = 1 / self.count[self.pair]
        weights = np.where(held_out[log.episode], 1, LEAK * self.evenly)
        self.held = weights / np.bincount(self.pair, weights)[self.pair]
        # The policy was made to suit the starts of the other episodes.
        self.starts = start_weights(log.terminated | log.truncated, from_any_step) * (
            held_out[log.episode] | from_any_step
        )
        self.starts /= self.starts.sum()
        self.start = np.bincount(log.state, self.starts, len(log.states))
        self.units = len(log) if from_any_step else int(held_out.sum())
        # A state at which the record merely stops is like the others. An action that nobody took may not be.
        self.idle = np.bincount(log.state, minlength=len(log.states)) == 0
        self.ranges = np.array([return_range(log, discount), [log.returns(discount).mean()] * 2])
        if self.idle[log.next_state[log.truncated]].any():
            usual = self.solved(frequencies(log), self.evenly).values[~self.idle]
            self.ranges[1] = usual.min(), usual.max()

    def solved(self, policy: Sparse, weights: Array) -> Solved:
        """``weights`` are each step's share of its pair. Leaving the log pays the middle of a range of returns."""
        log, size, shares = self.log, len(self.start), np.asarray(policy[self.state, self.action])
        novel = np.array([(1 - np.bincount(self.state, shares, size)).clip(0) * ~self.idle, self.idle])
        taken = shares[self.pair] * weights
        moves = log.state, log.next_state, taken * ~log.terminated
        values = self._evaluate(
            *moves, np.bincount(log.state, taken * log.reward, size) + self.ranges.mean(axis=1) @ novel
        )
        visits = self._evaluate.visits(*moves, self.start)
        goals = log.reward + self.discount * values[log.next_state] * ~log.terminated
        return Solved(values, visits, visits[self.state] * shares, goals, novel @ visits)

    def draws(self, policies: Sequence[Sparse | None], draws: int, rng: np.random.Generator) -> Array:
        """A column for each policy. None is whatever made the log, of which the frequencies are only an estimate."""
        if len(policies) > 1 and all(policy is None for policy in policies):
            return np.tile(self.draws([None], draws, rng), len(policies))
        matrices = [frequencies(self.log) if policy is None else policy for policy in policies]
        held, whole = ([self.solved(x, weights) for x in matrices] for weights in (self.held, self.evenly))
        means, astray = np.array([self.start @ x.values for x in held]), np.array([x.astray for x in held])
        # The held-out steps alone may miss a rare reward, and then see no error either.
        covariance = max(self._covariance(held), self._covariance(whole), key=np.trace)
        covariance += np.diag([self._choice_variance(x) * (y is None) for x, y in zip(whole, policies, strict=True)])
        covariance += ROUNDING**2 * np.outer(means, means)
        bounds = value_bounds(self.log.reward, self.log.terminated, self.discount)
        unknown = (rng.beta(0.5, 0.5, (draws, 2)) - 0.5) * np.ptp(self.ranges, axis=1)
        return np.asarray(value_draws(means, covariance, self.units - 1, bounds, draws, rng) + unknown @ astray.T)

    def _covariance(self, solved: Sequence[Solved]) -> Array:
        """That of the values, from the outcomes of the pairs and from which starts were logged."""
        log, noise = self.log, np.bincount(self.pair, self.held**2)
        gaps = [_gaps(x.goals, self.pair) for x in solved]
        parts = list(zip([x.uses for x in solved], gaps, strict=True))
        outcomes = [[(u * v * noise) @ _pooled(x * y, self.pair, self.state) for v, y in parts] for u, x in parts]
        starts = np.array(
            [np.bincount(log.episode, self.starts * (x.values[log.state] - self.start @ x.values)) for x in solved]
        )
        return np.asarray(np.array(outcomes) + starts @ starts.T * self.units / (self.units - 1))

    def _choice_variance(self, solved: Solved) -> float:
        """That of the behaviour's value, from the luck in which actions were logged."""
        seen, state, count = np.unique(self.log.state, return_inverse=True, return_counts=True)
        gaps = _gaps((np.bincount(self.pair, solved.goals) / self.count)[self.pair], state)
        return float((solved.visits[seen] ** 2 / count) @ _pooled(gaps**2, state, np.arange(len(seen))))


def _gaps(values: Array, group: Array) -> Array:
    return np.asarray(values - (np.bincount(group, values) / np.bincount(group))[group])


def _pooled(squares: Array, group: Array, family: Array) -> Array:
    """Each group's variance from its steps' squared gaps, mixed with its family's, which is mixed with the log's."""
    sums, freedom = np.bincount(group, squares), np.bincount(group) - 1
    overall = sums.sum() / max(freedom.sum(), 1)
    wider = (np.bincount(family, sums) + POOLING * overall) / (np.bincount(family, freedom) + POOLING)
    return np.asarray((sums + POOLING * wider[family]) / (freedom + POOLING))
