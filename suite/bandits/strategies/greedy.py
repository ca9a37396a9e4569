"""Strategies that need no posterior: they are greedy on an estimate, or on an upper confidence bound."""

import math
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from suite.bandits.posteriors import leaders
from suite.bandits.priors import LEAST_WEIGHT, Memory
from suite.bandits.strategies.base import Context, Position, Strategy, best, share
from suite.core.arguments import finite, non_negative
from suite.core.arrays import Array


@dataclass(frozen=True, repr=False)
class EpsilonGreedy(Strategy):
    """The arm with the best estimate or, with chance ``epsilon``, any arm.

    Args:
        epsilon: The chance of exploring, from 0 to 1.
        step: A constant share of the way to move towards each reward. The default keeps sample averages.
        initial: Each arm's estimate before any reward.
        decay: After t rewards the chance of exploring is epsilon / (1 + decay * t).

    Raises:
        SuiteError: If a setting is out of range.

    Examples:
        >>> from suite import bandits
        >>> live = bandits.Bandit(["a", "b"], bandits.EpsilonGreedy(0.2), rng=0)
        >>> _ = live.reward(live.choose().id, 1)
        >>> sorted(live.allocation().round(2))
        [0.1, 0.9]
    """

    name: ClassVar[str] = "epsilon-greedy"
    epsilon: float = 0.1
    step: float | None = field(default=None, kw_only=True)
    initial: float = field(default=0.0, kw_only=True)
    decay: float = field(default=0.0, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "epsilon", share(self.epsilon, "epsilon", zero=True))
        object.__setattr__(self, "step", None if self.step is None else share(self.step, "step"))
        object.__setattr__(self, "initial", finite(self.initial, "initial"))
        object.__setattr__(self, "decay", non_negative(self.decay, "decay"))

    def start(self, runs: int, arms: int) -> Memory:
        return super().start(runs, arms) | {"estimate": np.full((runs, arms), self.initial)}

    def start_from(self, n: Array, mean: Array, squares: Array) -> Memory:
        return super().start_from(n, mean, squares) | {"estimate": np.where(n > 0, mean, self.initial)[None]}

    def learn(self, memory: Memory, at: Position, reward: Array | float, context: Context) -> None:
        super().learn(memory, at, reward, context)
        if self.step is None:
            memory["estimate"][at] = memory["mean"][at]
        else:
            memory["estimate"][at] += self.step * (reward - memory["estimate"][at])

    def index(self, memory: Memory) -> Array:
        return memory["estimate"]

    def choose(self, memory: Memory, context: Context, rng: np.random.Generator) -> Array:
        arms = best(memory["estimate"], rng)
        if self.epsilon:
            (exploring,) = (rng.random(len(arms)) < self._exploration(memory)).nonzero()
            arms[exploring] = rng.integers(memory["estimate"].shape[1], size=len(exploring))
        return arms

    def probabilities(self, memory: Memory, context: Context) -> Array:
        epsilon, greedy = self._exploration(memory), leaders(memory["estimate"][0])
        return np.asarray(epsilon / len(greedy) + (1 - epsilon) * greedy)

    def _exploration(self, memory: Memory) -> Array | float:
        return self.epsilon / (1 + self.decay * memory["weight"].sum(axis=1)) if self.decay else self.epsilon


@dataclass(frozen=True, repr=False)
class Greedy(EpsilonGreedy):
    """Always the arm with the best estimate. An optimistic ``initial`` makes it try each arm.

    Args:
        step: A constant share of the way to move towards each reward. The default keeps sample averages.
        initial: Each arm's estimate before any reward.

    Raises:
        SuiteError: If a setting is out of range.

    Examples:
        >>> from suite import bandits
        >>> live = bandits.Bandit(["a", "b"], bandits.Greedy(initial=5), rng=0)
        >>> first = live.choose()
        >>> _ = live.reward(first.id, 1)
        >>> live.choose().arm == first.arm
        False
    """

    name: ClassVar[str] = "greedy"
    epsilon: float = field(default=0.0, init=False)
    decay: float = field(default=0.0, init=False)


@dataclass(frozen=True, repr=False)
class UCB(Strategy):
    """Each untried arm, then the highest mean + c * sqrt(ln t / n).

    Args:
        c: The weight of the bonus. The default is UCB1, for rewards from 0 to 1.
        discount: Each reward multiplies the weight of all earlier ones by this.

    Raises:
        SuiteError: If a setting is out of range.

    Examples:
        >>> from suite import bandits
        >>> live = bandits.Bandit(["a", "b"], bandits.UCB(), rng=0)
        >>> _ = live.reward(live.choose().id, 1)
        >>> sorted(live.allocation())
        [0.0, 1.0]
    """

    name: ClassVar[str] = "ucb"
    c: float = math.sqrt(2)
    discount: float = field(default=1.0, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "c", non_negative(self.c, "c"))
        object.__setattr__(self, "discount", share(self.discount, "discount"))

    def index(self, memory: Memory) -> Array:
        weight = memory["weight"]
        log_time = np.log(np.maximum(np.einsum("ra->r", weight), 1))[:, None]
        index = memory["mean"] + np.sqrt(self.c**2 * log_time / np.maximum(weight, LEAST_WEIGHT))
        index[weight <= LEAST_WEIGHT] = np.inf
        return np.asarray(index)

    def choose(self, memory: Memory, context: Context, rng: np.random.Generator) -> Array:
        return best(self.index(memory), rng)

    def probabilities(self, memory: Memory, context: Context) -> Array:
        return leaders(self.index(memory)[0])
