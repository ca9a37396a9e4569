"""The posterior over MDPs that a log gives.

Each pair's outcomes have a Dirichlet posterior: its logged outcomes, and up to one step drawn from anything that
followed its state. An action that the log never shows in that state ends the episode, with a return anywhere in the
logged range.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.progress import tracked
from suite.mdp.backups import Sparse
from suite.mdp.building import Outcomes, assemble
from suite.mdp.episodes import Episodes
from suite.mdp.model import Model
from suite.mdp.offline.counts import pair_codes
from suite.mdp.offline.evaluator import Evaluator

PRIOR_STEPS = 0.5
MOST_UNCOVERED = 0.05


class ModelPosterior:
    """``evidence`` is the part of the ``log`` whose counts are believed.

    The rest only informs the prior and the start.
    """

    def __init__(self, log: Episodes, evidence: Episodes, discount: float) -> None:
        self.log, self.discount, width = log, discount, len(log.actions)
        self._evaluate = Evaluator(log, discount)
        self.pairs = np.unique(pair_codes(log))
        steps = pair_codes(evidence), evidence.next_state, evidence.reward, evidence.terminated
        seen = pd.DataFrame(dict(zip(("pair", "target", "reward", "ends"), steps, strict=True)))
        seen = seen.value_counts(sort=False).reset_index()
        pair = np.append(np.searchsorted(self.pairs, seen["pair"]), np.arange(len(self.pairs)))
        order, padding = np.argsort(pair, kind="stable"), (0, len(self.pairs))
        self.pair = pair[order]
        self.counts = np.pad(seen["count"].to_numpy(float), padding, constant_values=PRIOR_STEPS)[order]
        self._outcomes = [np.pad(seen[name].to_numpy(), padding)[order] for name in ("target", "reward", "ends")]
        self._prior, self.state = np.flatnonzero(order >= len(seen)), self.pairs[self.pair] // width
        self._by_state = np.argsort(log.state, kind="stable")
        self._first = np.searchsorted(log.state[self._by_state], np.arange(len(log.states) + 1))
        self._starts = np.bincount(log.state[log.starts], minlength=len(log.states))
        returns = np.append(log.returns(discount), log.reward[log.terminated])
        if log.truncated.any() and discount < 1:
            returns = np.append(returns, np.array([log.reward.min(), log.reward.max()]) / (1 - discount))
        self.range = float(returns.min()), float(returns.max())

    def _draw(self, rng: np.random.Generator) -> tuple[Array, list[Array], float, Array]:
        """Each outcome's probability; its target, reward and ending; the return of the unknown; and the start."""
        owners = self.state[self._prior]
        borrowed = self._by_state[rng.integers(self._first[owners], self._first[owners + 1])]
        outcomes = [column.copy() for column in self._outcomes]
        for column, source in zip(outcomes, (self.log.next_state, self.log.reward, self.log.terminated), strict=True):
            column[self._prior] = source[borrowed]
        # The prior pulls every pair the same way, which doesn't average out over many states. So its weight varies too.
        counts = self.counts.copy()
        counts[self._prior] *= 2 * rng.beta(0.5, 0.5)
        weights, start = rng.standard_gamma(counts) + 1e-300, rng.standard_gamma(self._starts)
        unknown = self.range[0] + rng.beta(0.5, 0.5) * (self.range[1] - self.range[0])
        return weights / np.bincount(self.pair, weights)[self.pair], outcomes, unknown, start / start.sum()

    def shares(self, policy: Sparse) -> tuple[Array, Array]:
        """From a matrix of states by actions: each logged pair's probability, and each state's share off the log."""
        state, action = np.divmod(self.pairs, len(self.log.actions))
        shares = np.asarray(policy[state, action])
        return shares, (1 - np.bincount(state, shares, len(self.log.states))).clip(0)

    def values(self, policies: Sequence[Sparse], draws: int, rng: np.random.Generator) -> Array:
        """The start value of each policy in each drawn model."""
        found, parts = np.empty((draws, len(policies))), list(map(self.shares, policies))
        for draw in tracked(range(draws), "Drawing models"):
            chance, (target, reward, ends), unknown, start = self._draw(rng)
            for at, (shares, novel) in enumerate(parts):
                taken = chance * shares[self.pair]
                rewards = np.bincount(self.state, taken * reward, len(novel)) + novel * unknown
                used = np.flatnonzero((taken > 0) & ~ends)
                found[draw, at] = start @ self._evaluate(self.state[used], target[used], taken[used], rewards)
        return found

    def uncovered(self, policy: Sparse) -> float:
        """The chance, discounted, that the policy leaves what the log shows."""
        (shares, novel), (target, _, ends) = self.shares(policy), self._outcomes
        counts = self.counts.copy()
        counts[self._prior] = 0
        going = shares[self.pair] * ~ends * counts / np.maximum(np.bincount(self.pair, counts), 1)[self.pair]
        return float(self._starts @ self._evaluate(self.state, target, going, novel) / self._starts.sum())

    def model(self, rng: np.random.Generator) -> Model:
        """One drawn model, in which a state has only its logged actions."""
        chance, (target, reward, ends), unknown, start = self._draw(rng)
        lost = (np.diff(self._first) == 0)[target] & ~ends
        outcomes = Outcomes(self.pairs[self.pair], target, chance, reward + lost * self.discount * unknown, ends | lost)
        return assemble(self.log.states, self.log.actions, self.discount, outcomes, start)
