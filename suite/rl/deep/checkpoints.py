"""Scoring checkpoints, and keeping the best."""

from dataclasses import dataclass

import numpy as np

from suite import mdp
from suite.core.arrays import Array
from suite.core.errors import NotApplicable
from suite.rl.deep.adapter import Ledger
from suite.rl.learners.deep import DeepLearner
from suite.rl.perceptron import Inputs, Perceptron, Weights
from suite.rl.policies import FunctionPolicy, shares_of
from suite.rl.source import World
from suite.rl.trials import Trial, tried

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
    """``world`` is where policies are tried, all on the same episodes."""

    def __init__(self, learner: DeepLearner, inputs: Inputs, ledger: Ledger, world: World, seed: int) -> None:
        self.learner, self.inputs, self.ledger, self.world, self.seed = learner, inputs, ledger, world, seed
        self.source, self.due = ledger.source, ledger.steps + learner.checkpoint_every
        self.best: Checkpoint | None = None
        self.scores: list[tuple[int, float]] = []
        self.reached = False

    def policy(self, weights: Weights) -> mdp.Policy:
        """The best, or the likeliest, of the legal actions."""
        task, network = self.source.task, Perceptron.of(weights, "action", self.inputs)
        if self.ledger.legal is None or task.states is None or task.actions is None:
            return FunctionPolicy(network, task, False)
        return mdp.Policy.from_matrix(task.states, task.actions, shares_of(network.table(), self.ledger.legal))

    def offer(self, weights: Weights, step: int) -> None:
        """A tie goes to the later checkpoint, whose estimates have had longer to settle."""
        learner, policy, model = self.learner, self.policy(weights), self.source.model
        if model is None:
            returns, cost = self._screened(policy)
        else:
            returns, cost = np.array([_exact_value(model, policy, self.source.task.limit)]), 0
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

    def trial(self, policy: mdp.Policy, episodes: int, purpose: int) -> Trial:
        rng = np.random.default_rng([self.seed, 1, purpose, self.ledger.steps if purpose >= CONFIRMING else 0])
        return tried(policy, self.world, episodes, self.source.task.limit, self.source.mask, rng)


def _exact_value(model: mdp.MDP, policy: mdp.Policy, limit: int) -> float:
    try:
        return mdp.evaluate(model, policy).start_value
    except NotApplicable:  # It may never end.
        return mdp.evaluate(model, policy, horizon=limit).start_value
