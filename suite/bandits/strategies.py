"""What every strategy shares, and those that need no posterior.

A strategy is an immutable rule. What it has learned is a ``Memory``: arrays with a row per run and a column per arm.
A live bandit is one run and a simulation is many, so both go through the same code.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, TypeAlias

import numpy as np

from suite.bandits.laws import Chances, Law, Means, leaders
from suite.bandits.scales import beta_prior
from suite.core.arguments import finite, non_negative
from suite.core.arrays import Array
from suite.core.errors import SuiteError, shown

Memory: TypeAlias = dict[str, Array]
Context: TypeAlias = Array | None

BORROWED = 2.0  # How many rewards' worth of the pooled spread each arm starts with.
UNSEEN = 3.0  # How many large rewards an arm that lags may have missed by chance.
LEAST_WEIGHT = 1e-12


class Strategy(ABC):
    """A rule for choosing arms. Every memory holds the ``weight``, ``mean`` and ``squares`` of each arm's rewards."""

    name: ClassVar[str]

    @property
    def reward_kind(self) -> str:
        """The rewards that it accepts: 'binary', 'count' or 'real'."""
        return "real"

    @property
    def context_names(self) -> tuple[str, ...]:
        """The features that each choice needs."""
        return ()

    def suited(self, reward_kind: str, features: Sequence[str] = ()) -> Strategy:
        """The same rule, with anything that was left open set to suit these rewards."""
        return self

    def start(self, runs: int, arms: int) -> Memory:
        """A memory of nothing."""
        return {name: np.zeros((runs, arms)) for name in ("weight", "mean", "squares")}

    def start_from(self, n: Array, mean: Array, squares: Array) -> Memory:
        """One run's memory of rewards that are known only by each arm's totals."""
        return self.start(1, len(n)) | {"weight": n[None], "mean": mean[None], "squares": squares[None]}

    def learn(self, memory: Memory, at: tuple[Any, Any], reward: Any, context: Context) -> None:
        """Add a reward for each (run, arm) in ``at``, which is two integers or two arrays."""
        weight, before = memory["weight"][at] + 1, memory["mean"][at]
        after = before + (reward - before) / weight
        memory["weight"][at], memory["mean"][at] = weight, after
        memory["squares"][at] += (reward - before) * (reward - after)

    @abstractmethod
    def choose(self, memory: Memory, context: Context, rng: np.random.Generator) -> Array:
        """An arm for each run."""

    @abstractmethod
    def probabilities(self, memory: Memory, context: Context) -> Array:
        """The chance that ``choose`` gives each arm, in a memory of one run."""

    def belief(self, memory: Memory, context: Context, binary: bool) -> Law:
        """The posterior that a report shows. ``binary`` says that every reward so far was 0 or 1."""
        return chances(memory) if binary and memory["weight"].any() else unit_free_means(memory)

    def expected(self, memory: Memory, arms: Array, n: Array, contexts: Array) -> Array:
        """What so many rewards of these arms should add up to, given the sums of their features."""
        return np.asarray(n * memory["mean"][0, arms])

    def index(self, memory: Memory) -> Array | None:
        """The score by which it ranks the arms, if that isn't drawn at random."""
        return None

    def due(self, memory: Memory) -> Array | None:
        """For a strategy that is fitted in batches, the runs that need a new fit."""
        return None

    def refit(self, memory: Memory, run: int, arms: Sequence[Any], rng: np.random.Generator) -> Memory:
        """The entries of one run's memory that a new fit replaces."""
        raise SuiteError(f"{self!r} learns from each reward as it comes. Only ModelThompson is refitted.")

    def settings(self) -> dict[str, Any]:
        """Its name and arguments, as JSON holds them."""
        return {"name": self.name} | {part.name: getattr(self, part.name) for part in _arguments(self)}

    def __repr__(self) -> str:
        values = ((part, getattr(self, part.name)) for part in _arguments(self))
        changed = {part.name: value for part, value in values if value != part.default or part.name == "epsilon"}
        texts = (f"{name}={getattr(value, '_formula', value.__repr__)()}" for name, value in changed.items())
        return f"{type(self).__name__}({', '.join(texts)})"


def _arguments(strategy: Any) -> list[Any]:
    return [part for part in fields(strategy) if part.init and part.compare]


def checked(strategy: Any) -> Strategy:
    """Refuse anything but a strategy."""
    if not isinstance(strategy, Strategy):
        raise SuiteError(f"Expected a strategy, such as bandits.Thompson() or bandits.UCB(), not {shown(strategy)}.")
    return strategy


def best(scores: Array, rng: np.random.Generator) -> Array:
    """The position of each row's highest score, with ties broken at random."""
    first = scores.argmax(axis=1)
    (tied,) = (first + scores[:, ::-1].argmax(axis=1) != scores.shape[1] - 1).nonzero()
    if len(tied):
        rows = scores[tied]
        first[tied] = np.where(rows == rows.max(axis=1, keepdims=True), rng.random(rows.shape), -1).argmax(axis=1)
    return np.asarray(first)


def forget(memory: Memory, discount: float) -> None:
    """Make every earlier reward count for less."""
    if discount < 1:
        memory["weight"] *= discount
        memory["squares"] *= discount


def share(value: Any, name: str, *, zero: bool = False) -> float:
    """A number up to 1, and above 0 unless ``zero`` allows that."""
    if not 0 <= (number := finite(value, name)) <= 1 or not (number or zero):
        raise SuiteError(f"{name} must be {'at least' if zero else 'above'} 0 and at most 1, not {shown(value)}.")
    return number


def chances(memory: Memory, prior: tuple[float, float] | None = None) -> Chances:
    """The posterior of each arm's chance of success, under a Beta prior or else the default one."""
    successes = memory["weight"] * memory["mean"]
    alpha, beta = prior or beta_prior(successes, memory["weight"])
    return Chances(alpha + successes, beta + (memory["weight"] - successes))


def noise(memory: Memory, squares: Array) -> tuple[Array, Array]:
    """The degrees of freedom and the variance of each arm's rewards.

    Each arm borrows from the others' spread, so a run of equal ones doesn't make it certain, in any unit. Where
    rewards are rare and large, an arm that lags may just have missed them. It keeps the pooled spread until it has
    had as many rewards as it would take to show a few that are large enough to close the gap.
    """
    weight, mean = memory["weight"], memory["mean"]
    total = np.maximum(weight.sum(axis=1, keepdims=True), LEAST_WEIGHT)
    offsets = mean - np.take_along_axis(mean, weight.argmax(axis=1)[:, None], axis=1)
    offsets -= (weight * offsets).sum(axis=1, keepdims=True) / total
    overall = (memory["squares"] + weight * offsets**2).sum(axis=1, keepdims=True) / total
    own = np.maximum(weight - 1, 0)
    # The spread of all rewards stands in, as one more reward, until the arms have a spread of their own.
    pooled = (squares.sum(axis=1, keepdims=True) + np.where(overall > 0, overall, 1)) / (
        own.sum(axis=1, keepdims=True) + 1
    )
    borrowed = BORROWED + UNSEEN * pooled / np.maximum(offsets**2, 1e-24 * pooled)
    floor = np.where(offsets < 0, pooled * borrowed / (own + borrowed), 0)
    return own + BORROWED, np.maximum((squares + BORROWED * pooled) / (own + BORROWED), floor)


def unit_free_means(memory: Memory) -> Means:
    """The posterior of each arm's mean, with no prior on where it lies."""
    weight, (freedom, variance) = memory["weight"], noise(memory, memory["squares"])
    scale = np.where(weight > LEAST_WEIGHT, np.sqrt(variance / np.maximum(weight, LEAST_WEIGHT)), np.inf)
    return Means(freedom, memory["mean"], scale)


@dataclass(frozen=True, repr=False)
class EpsilonGreedy(Strategy):
    """The arm with the best estimate or, with chance ``epsilon``, any arm.

    Estimates start at ``initial`` and are sample averages, or move by a constant ``step`` towards each reward. After
    t rewards the chance of exploring is epsilon / (1 + decay * t).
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

    def learn(self, memory: Memory, at: tuple[Any, Any], reward: Any, context: Context) -> None:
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

    def _exploration(self, memory: Memory) -> Any:
        return self.epsilon / (1 + self.decay * memory["weight"].sum(axis=1)) if self.decay else self.epsilon


@dataclass(frozen=True, repr=False)
class Greedy(EpsilonGreedy):
    """Always the arm with the best estimate. An optimistic ``initial`` makes it try each arm."""

    name: ClassVar[str] = "greedy"
    epsilon: float = field(default=0.0, init=False)
    decay: float = field(default=0.0, init=False)


@dataclass(frozen=True, repr=False)
class UCB(Strategy):
    """Each untried arm, then the highest mean + c * sqrt(ln t / n). The default is UCB1, for rewards from 0 to 1.

    Each reward multiplies the weight of all earlier ones by ``discount``.
    """

    name: ClassVar[str] = "ucb"
    c: float = math.sqrt(2)
    discount: float = field(default=1.0, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "c", non_negative(self.c, "c"))
        object.__setattr__(self, "discount", share(self.discount, "discount"))

    def learn(self, memory: Memory, at: tuple[Any, Any], reward: Any, context: Context) -> None:
        forget(memory, self.discount)
        super().learn(memory, at, reward, context)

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
