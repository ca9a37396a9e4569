"""What every strategy shares.

A strategy is an immutable rule. What it has learned is a ``Memory``: arrays with a row per run and a column per arm.
A live bandit is one run and a simulation is many, so both go through the same code.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import Field, fields
from functools import cached_property
from typing import Any, ClassVar, TypeAlias

import numpy as np

from suite.bandits.features import Coding
from suite.bandits.posteriors import ArmPosterior
from suite.bandits.priors import Memory, chances, unit_free_means
from suite.core.arguments import finite
from suite.core.arrays import Array
from suite.core.errors import NotApplicable, SuiteError, shown
from suite.core.names import Label, as_list

Context: TypeAlias = Array | None
Arms: TypeAlias = Sequence[int] | None  # Positions, or None for all of them.
Position: TypeAlias = tuple[Array | int, Array | int]


class Strategy(ABC):
    """A rule for choosing arms, which a bandit, a simulation and a replay all drive through these methods.

    The rule is immutable. What it has learned is a memory: a dict of arrays with a row per run and a column per arm,
    which always holds the ``weight``, ``mean`` and ``squares`` of each arm's rewards. A subclass is a frozen dataclass
    with a ``name``, ``choose`` and ``probabilities``.
    """

    name: ClassVar[str]
    discount: float = 1.0  # Each reward multiplies the weight of all earlier ones by this.

    @property
    def reward_kind(self) -> str:
        """The rewards that it accepts: 'binary', 'count' or 'real'."""
        return "real"

    @property
    def context_names(self) -> tuple[str, ...]:
        """The features that each choice needs."""
        return ()

    @cached_property
    def _coding(self) -> Coding:
        return Coding(self.context_names)

    def suited(self, reward_kind: str, features: Sequence[str] = ()) -> Strategy:
        """The same rule, with anything that was left open set to suit a problem.

        Args:
            reward_kind: 'binary', 'count' or 'real'.
            features: The names of the problem's features.

        Returns:
            A strategy.

        Raises:
            SuiteError: If it needs features, and none are named.
        """
        return self

    def start(self, runs: int, arms: int) -> Memory:
        """A memory of nothing.

        Args:
            runs: How many runs learn side by side.
            arms: How many arms each has.

        Returns:
            The new memory.
        """
        return {name: np.zeros((runs, arms)) for name in ("weight", "mean", "squares")}

    def start_from(self, n: Array, mean: Array, squares: Array) -> Memory:
        """One run's memory of rewards that are known only by each arm's totals.

        Args:
            n: Each arm's number of rewards.
            mean: Their mean.
            squares: Their sum of squares about it.

        Returns:
            The new memory.

        Raises:
            NotApplicable: If it needs each reward's features.
        """
        return self.start(1, len(n)) | {"weight": n[None], "mean": mean[None], "squares": squares[None]}

    def learn(self, memory: Memory, at: Position, reward: Array | float, context: Context) -> None:
        """Add rewards to a memory, in place.

        Args:
            memory: What has been learned so far.
            at: The run and the arm of each reward, as two integers or two arrays.
            reward: One number, or one for each run.
            context: A row of features for each run, or None.
        """
        if self.discount < 1:
            memory["weight"] *= self.discount
            memory["squares"] *= self.discount
        weights, means, squares = memory["weight"], memory["mean"], memory["squares"]
        if type(at[0]) is int:  # Python's own floats are quicker than NumPy's.
            weight, before, spread = weights.item(at) + 1, means.item(at), squares.item(at)
        else:
            weight, before, spread = weights[at] + 1, means[at], squares[at]
        after = before + (reward - before) / weight
        weights[at], means[at], squares[at] = weight, after, spread + (reward - before) * (reward - after)

    @abstractmethod
    def choose(self, memory: Memory, context: Context, rng: np.random.Generator) -> Array:
        """Choose for every run at once.

        Args:
            memory: What has been learned.
            context: A row of features for each run, or None.
            rng: The source of any draws.

        Returns:
            The position of an arm for each run.
        """

    @abstractmethod
    def probabilities(self, memory: Memory, context: Context) -> Array:
        """The chance that ``choose`` gives each arm.

        Args:
            memory: What has been learned in one run.
            context: One row of features, or None.

        Returns:
            A probability per arm.
        """

    def _among(self, memory: Memory, context: Context, arms: Arms) -> Array:
        """``probabilities``, when only some arms can be chosen."""
        return self.probabilities(only(memory, arms), context)

    def posterior(self, memory: Memory, context: Context, binary: bool) -> ArmPosterior:
        """The posterior of each arm's mean reward.

        Args:
            memory: What has been learned.
            context: A row of features for each run, or None.
            binary: Whether every reward so far was 0 or 1, for a rule with no model of its own.

        Returns:
            Beta, Gamma or Student posteriors, or a fitted model's draws.
        """
        return chances(memory) if binary and memory["weight"].any() else unit_free_means(memory)

    def expected(self, memory: Memory, arms: Array, n: Array, contexts: Array) -> Array:
        """What some groups of rewards should add up to, which shows up any drift.

        Args:
            memory: What has been learned in one run.
            arms: Each group's arm.
            n: Each group's number of rewards.
            contexts: The sums of each group's features.

        Returns:
            A sum per group.
        """
        return np.asarray(n * memory["mean"][0, arms])

    def index(self, memory: Memory) -> Array | None:
        """The score by which it ranks the arms.

        Args:
            memory: What has been learned.

        Returns:
            A score for each run and arm, or None if it ranks by random draws.
        """
        return None

    def due(self, memory: Memory) -> Array | None:
        """The runs that need a new fit.

        Args:
            memory: What has been learned.

        Returns:
            Their positions, or None if it isn't fitted in batches.
        """
        return None

    def refit(self, memory: Memory, run: int, arms: Sequence[Label], rng: np.random.Generator) -> Memory:
        """Fit one run's model afresh.

        Args:
            memory: What has been learned.
            run: The run's position.
            arms: The arms' names.
            rng: The source of the sampler's seed.

        Returns:
            The entries of that run's memory that the fit replaces.

        Raises:
            NotApplicable: If it isn't fitted in batches.
            SuiteError: If the model is faulty, or the sampler fails its checks.
        """
        raise NotApplicable(f"{self!r} learns from each reward as it comes. Only ModelThompson is refitted.")

    def settings(self) -> dict[str, object]:
        """Its name and arguments, as JSON holds them."""
        return {"name": self.name} | {part.name: getattr(self, part.name) for part in _arguments(self)}

    def __repr__(self) -> str:
        values = ((part, getattr(self, part.name)) for part in _arguments(self))
        changed = {part.name: value for part, value in values if value != part.default or part.name == "epsilon"}
        texts = (f"{name}={getattr(value, '_formula', value.__repr__)()}" for name, value in changed.items())
        return f"{type(self).__name__}({', '.join(texts)})"


def _arguments(strategy: Any) -> list[Field[object]]:
    return [part for part in fields(strategy) if part.init and part.compare]


def only(memory: Memory, arms: Arms) -> Memory:
    """The memory of some arms."""
    return memory if arms is None else {name: values.take(arms, axis=1) for name, values in memory.items()}


def checked(strategy: object) -> Strategy:
    """Refuse anything but a strategy."""
    if not isinstance(strategy, Strategy):
        raise SuiteError(f"Expected a strategy, such as bandits.Thompson() or bandits.UCB(), not {shown(strategy)}.")
    return strategy


def refit_due(strategy: Strategy, memory: Memory, arms: Sequence[Label], rng: np.random.Generator) -> None:
    """Fit each run whose batch is complete."""
    for run in as_list(strategy.due(memory)):
        for name, values in strategy.refit(memory, run, arms, rng).items():
            memory[name][run] = values


def best(scores: Array, rng: np.random.Generator) -> Array:
    """The position of each row's highest score, with ties broken at random."""
    first = scores.argmax(axis=1)
    (tied,) = (first + scores[:, ::-1].argmax(axis=1) != scores.shape[1] - 1).nonzero()
    if len(tied):
        rows = scores[tied]
        first[tied] = np.where(rows == rows.max(axis=1, keepdims=True), rng.random(rows.shape), -1).argmax(axis=1)
    return np.asarray(first)


def share(value: object, name: str, *, zero: bool = False) -> float:
    """A number up to 1, and above 0 unless ``zero`` allows that."""
    if not 0 <= (number := finite(value, name)) <= 1 or not (number or zero):
        raise SuiteError(f"{name} must be {'at least' if zero else 'above'} 0 and at most 1, not {shown(value)}.")
    return number
