"""A live bandit's state, its record of choices, and what any keeper of them must do."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from suite.bandits.periods import Period, Totals
from suite.bandits.priors import Memory
from suite.bandits.strategies.base import Context, Strategy
from suite.core.arrays import Array
from suite.core.names import Label

LEAST_PROPENSITY = 1e-12  # An arm that was chosen had some chance, even if it is too small for the quadrature.
STREAM = int.from_bytes(b"arms")


class Choice(NamedTuple):
    """What ``Bandit.choose`` gives.

    Attributes:
        id: The number under which to send the reward. It counts from 1.
        arm: The arm to play.
    """

    id: int
    arm: Label


class Receipt(NamedTuple):
    """What became of the rewards that were sent.

    Attributes:
        accepted: How many were new.
        repeated: How many had been sent before, and changed nothing.
        late: How many came after their window had closed.
    """

    accepted: int
    repeated: int
    late: int


@dataclass(slots=True)
class Entry:
    """One choice. ``received`` is the reward that was sent, and ``reward`` is the one that has been counted."""

    id: int
    arm: int
    time: float
    context: Context
    propensity: float | None = None
    received: float | None = None
    reward: float | None = None


@dataclass
class State:
    """All that a choice depends on. Its size doesn't grow with the log.

    ``binary`` says that every reward so far was 0 or 1, ``closed`` is how many choices have been counted (under a
    window, the first so many), and ``trouble`` is why the last refit failed. ``past`` has a history's totals by period.
    """

    arms: list[Label]
    memory: Memory
    chosen: list[int]
    counted: list[int]
    retired: list[int] = field(default_factory=list)
    binary: bool = True
    choices: int = 0
    closed: int = 0
    trouble: str = ""
    past: Totals | None = None

    def active(self) -> Sequence[int]:
        """The positions of the arms that can be chosen."""
        everyone, retired = range(len(self.arms)), set(self.retired)
        return [arm for arm in everyone if arm not in retired] if retired else everyone

    def in_play(self) -> Memory:
        """The memory of the active arms."""
        if not self.retired:
            return self.memory
        active = self.active()
        return {name: values[:, active] for name, values in self.memory.items()}

    def probabilities(self, strategy: Strategy, context: Context) -> Array:
        """Each arm's chance of being chosen next."""
        chances = np.zeros(len(self.arms))
        chances[self.active()] = strategy.probabilities(self.in_play(), context)
        return chances

    def learn(self, strategy: Strategy, arm: int, reward: float, context: Context) -> None:
        """Count one reward."""
        strategy.learn(self.memory, (0, arm), reward, context)
        self.counted[arm] += 1
        self.binary = self.binary and reward in (0, 1)


def stream(seed: int, *place: int) -> np.random.Generator:
    """A generator for one place in a bandit's life. It is never the one that a user gets from the same seed."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(STREAM, *place)))


def rewards_of(entries: Sequence[Entry]) -> Array:
    """A row of id, arm, reward and features for each of these counted choices."""
    return np.array([(x.id, x.arm, x.reward, *(() if x.context is None else x.context[0])) for x in entries], float)


class Ledger(ABC):
    """Where the state and the choices are kept. Use it only inside ``transaction``."""

    strategy: Strategy
    window: float | None
    state: State

    @abstractmethod
    def transaction(self, write: bool = True) -> AbstractContextManager[object]:
        """Sole use of an up-to-date ``state``."""

    @abstractmethod
    def generator(self) -> np.random.Generator:
        """The source of the next choice's draws."""

    def choose(self, context: Context) -> int:
        """The position of the next arm."""
        return self.state.active()[int(self.strategy.choose(self.state.in_play(), context, self.generator())[0])]

    @abstractmethod
    def append(self, entries: Sequence[Entry]) -> None:
        """Record choices that were made in the present state."""

    @abstractmethod
    def find(self, choice: int) -> Entry | None:
        """The choice with this id."""

    @abstractmethod
    def after(self, choice: int) -> Iterator[Entry]:
        """The later choices, in order."""

    def update(self, entries: Iterable[Entry]) -> None:  # noqa: B027
        """Keep these choices' rewards, which have been changed in place."""

    def count(self, entries: Sequence[Entry]) -> None:
        """Learn from these choices' rewards, in order."""
        for entry in entries:
            self.state.learn(self.strategy, entry.arm, entry.reward or 0.0, entry.context)
        self.state.closed += len(entries)

    @abstractmethod
    def periods(self) -> list[Period]:
        """Every period, in order."""

    def last_period(self) -> Period:
        """The period that is under way."""
        return self.periods()[-1]

    @abstractmethod
    def start_period(self, period: Period) -> None:
        """Start one with the next choice."""

    @abstractmethod
    def totals(self) -> Totals:
        """The counted rewards, by period and arm."""

    @abstractmethod
    def altered(self) -> None:
        """Note that the state has changed other than by ``count``."""

    def entries(self, after: int) -> Iterable[Entry]:
        """The later choices, with their propensities."""
        return self.after(after)

    def close(self) -> None:  # noqa: B027
        """Let go of any file."""
