"""The policies that learned outputs give."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import scipy

from suite.core.arguments import not_one
from suite.core.arrays import Array
from suite.core.errors import NotApplicable, SuiteError, shown
from suite.core.names import Label
from suite.core.random import Seed, generator
from suite.core.saving import State
from suite.mdp import Policy
from suite.mdp.labels import plain, position
from suite.rl.approximation import Approximation
from suite.rl.perceptron import Perceptron
from suite.rl.spaces import Task

FIRST_SPREAD, LEAST_LOG, MOST_LOG = 0.5, -2.5, 1.0


def spread(output: float) -> float:
    """A Gaussian policy's standard deviation, in half-widths of the action's range."""
    return FIRST_SPREAD * math.exp(min(max(output, LEAST_LOG), MOST_LOG))


def per_action(outputs: Array, legal: Array) -> Array:
    """One output for each action: the mean of a doubled learner's two."""
    return np.asarray(outputs.reshape(len(outputs), -1, legal.shape[1]).mean(axis=1))


def shares_of(outputs: Array, legal: Array, softmax: bool = False) -> Array:
    """Probabilities from action values, greedily, or from preferences. A state with no action gets none."""
    masked = np.where(legal, per_action(outputs, legal), -1e300)
    shares = (
        scipy.special.softmax(masked, axis=1) if softmax else np.arange(legal.shape[1]) == masked.argmax(1)[:, None]
    )
    return np.asarray(legal * shares, dtype=float)


def legal_shares(choices: Mapping[Label, float], actions: pd.Index, legal: Array, state: object, guess: bool) -> Array:
    """A policy's probabilities among the legal actions. If it takes none of them, ``guess`` takes any."""
    shares = np.zeros(len(actions))
    for action, share in choices.items():
        shares[position(actions, action)] = share
    if guess and not (shares * legal).any():
        shares = legal / legal.sum()
    if shares.min() < 0 or not_one(shares.sum()) or not (kept := shares * legal).any():
        raise SuiteError(
            f"In state {shown(state)}, the policy must give probabilities that sum to 1, and allow a legal action."
        )
    return np.asarray(kept / kept.sum())


class FunctionPolicy(Policy):
    """A run's policy for continuous observations: greedy, softmax or Gaussian. Call it with an observation.

    Attributes:
        function: What gives an observation's action values, preferences, or a Gaussian's means and log spreads.
        task: The spaces of the observations and the actions.
        softmax: Whether the policy is stochastic.
    """

    kind: ClassVar[str] = "rl.FunctionPolicy"

    def __init__(self, function: Approximation | Perceptron, task: Task, softmax: bool) -> None:
        self.function, self.task, self.softmax = function, task, softmax

    @property
    def deterministic(self) -> bool:
        """Whether it takes the best action, and leaves nothing to chance."""
        return not self.softmax

    def probabilities(self, state: object, mask: Sequence[bool] | None = None) -> dict[Label, float]:
        """Give the actions that may be taken on an observation.

        Args:
            state: The observation.
            mask: Whether each action is legal. By default all are.

        Returns:
            Each of those actions, with its probability.

        Raises:
            NotApplicable: The actions are continuous.
            SuiteError: The observation has the wrong size, or isn't finite.
        """
        if (actions := self.task.actions) is None:
            raise NotApplicable("A policy over continuous actions has no probabilities. Call it to get an action.")
        legal = np.ones((1, len(actions)), bool) if mask is None else np.array([mask], bool)
        shares = shares_of(self.function(state)[None], legal, self.softmax)[0]
        return {plain(actions[at]): float(p) for at, p in enumerate(shares) if p}

    def __call__(self, state: object, rng: Seed = None) -> Any:
        """Choose an action.

        Args:
            state: The observation.
            rng: A seed or a generator. Without one, a Gaussian gives its mean.

        Returns:
            The action, in the environment's own terms.

        Raises:
            SuiteError: The observation has the wrong size, or isn't finite.
        """
        if self.task.actions is not None:
            return super().__call__(state, rng)
        means, logs = np.split(self.function(state), 2)
        return self.task.scaled_action(means if rng is None else generator(rng).normal(means, list(map(spread, logs))))

    def summary(self) -> pd.DataFrame:
        """Refused, since continuous observations make no table.

        Raises:
            NotApplicable: Always.
        """
        raise NotApplicable("A policy for continuous observations has no table. Call it with an observation.")

    to_frame = summary

    def __repr__(self) -> str:
        kind = "Gaussian" if self.task.actions is None else "softmax" if self.softmax else "greedy"
        return f"A {kind} policy for continuous observations."

    _repr_html_ = __repr__

    def _state(self) -> State:
        return {"function": self.function, "task": self.task, "softmax": self.softmax}

    @classmethod
    def _restore(cls, state: State) -> FunctionPolicy:
        return cls(**state)
