"""Scoring checkpoints, and keeping the best."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from suite import mdp
from suite.core.arrays import Array
from suite.mdp.environment import Environment
from suite.rl.baselines import exact_value
from suite.rl.deep.adapter import Ledger
from suite.rl.deep.networks import network_of
from suite.rl.inputs import Inputs
from suite.rl.learners.deep import DeepLearner, Squashed
from suite.rl.perceptron import Weights
from suite.rl.policies import FunctionPolicy, table_policy
from suite.rl.trials import Trial, played, trial_of, tried

SCREENING, SELECTING, CONFIRMING, REPORTING = range(4)  # Each has episodes of its own.
SCREENING_EPISODES = 4
TRIED_PER_TRAINED = 4  # Steps. Checkpoints are spaced out where scoring them would take more.


@dataclass(frozen=True)
class Checkpoint:
    weights: Weights
    step: int
    score: float
    spread: float


class Checkpoints:
    """Policies are tried in ``env``, or in the model if there is one, all on the same episodes."""

    def __init__(
        self, learner: DeepLearner, inputs: Inputs, ledger: Ledger, env: Environment, masked: bool, seed: int
    ) -> None:
        self.learner, self.inputs, self.ledger, self.env, self.masked = learner, inputs, ledger, env, masked
        self.source, self.due, self.seed = ledger.source, ledger.steps + learner.checkpoint_every, seed
        self.best: Checkpoint | None = None
        self.scores: list[tuple[int, float]] = []
        self.reached = False

    def policy(self, weights: Weights) -> mdp.Policy:
        """The best, or the likeliest, of the legal actions."""
        task, ledger = self.source.task, self.ledger
        network = network_of(self.learner, self.inputs, weights, "action", self.masked)
        if ledger.legal is None:
            return FunctionPolicy(network, task, False, ledger.masks, isinstance(self.learner, Squashed))
        return table_policy(network.table(), ledger.legal, task, False, ledger.masks)

    def offer(self, weights: Weights, step: int) -> None:
        """A tie goes to the later checkpoint, whose estimates have had longer to settle."""
        learner, policy, model = self.learner, self.policy(weights), self.source.model
        if model is None:
            returns, cost = self._screened(policy)
        else:
            returns, cost = np.array([model.sign * exact_value(model, policy, self.source.task.limit)]), 0
        score, spread = float(returns.mean()), float(returns.std())
        self.scores.append((step, score))
        self.due = self.ledger.steps + max(learner.checkpoint_every, cost // TRIED_PER_TRAINED)
        if self.best is None or score >= self.best.score - 1e-9 * abs(score):
            self.best = Checkpoint(weights, step, score, spread)
        if learner.stop_at is not None and score >= learner.stop_at:
            again = 2 * learner.checkpoint_episodes
            if model is not None or self.trial(policy, again, CONFIRMING).mean >= learner.stop_at:
                self.best, self.reached = Checkpoint(weights, step, score, spread), True

    def _screened(self, policy: mdp.Policy) -> tuple[Array, int]:
        """Returns, and the steps that they took.

        A checkpoint that is clearly behind after a few episodes gets no more.
        """
        episodes, best = self.learner.checkpoint_episodes, self.best
        if episodes < 2 * SCREENING_EPISODES:
            trials = [self.trial(policy, episodes, SELECTING)]
        else:
            trials = [self.trial(policy, SCREENING_EPISODES, SCREENING)]
            error = max(trials[0].returns.std(ddof=1), best.spread if best else 0) / np.sqrt(SCREENING_EPISODES)
            if best is None or trials[0].mean + 1.5 * error >= best.score - 1e-9 * abs(best.score):
                trials.append(self.trial(policy, episodes - SCREENING_EPISODES, SELECTING))
        return np.concatenate([x.returns for x in trials]), sum(int(x.lengths.sum()) for x in trials)

    def trial(
        self, policy: mdp.Policy, episodes: int, purpose: int, watch: Callable[[object], None] | None = None
    ) -> Trial:
        rng = np.random.default_rng([self.seed, 1, purpose, self.ledger.steps if purpose >= CONFIRMING else 0])
        if (source := self.source).model is not None:
            return tried(policy, source.model, episodes, source.task.limit, source.mask, rng)
        return trial_of(list(islice(played(policy, self.env, source.task, source.mask, rng, watch), episodes)))
