"""A live bandit's settings, state and record of choices, and the ledger that keeps them in memory."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from suite.bandits import stock
from suite.bandits.model import ModelThompson
from suite.bandits.periods import Period, Totals, added, totals_of
from suite.bandits.strategies import UCB, Context, EpsilonGreedy, Greedy, Memory, Strategy
from suite.bandits.thompson import PRIORS, LinearThompson, Thompson
from suite.core.arrays import Array
from suite.core.errors import SuiteError, shown
from suite.core.progress import tracked

LEAST_PROPENSITY = 1e-12  # An arm that was chosen had some chance, even if it is too small for the quadrature.
STREAM = int.from_bytes(b"arms")
STRATEGIES: dict[str, Any] = {
    kind.name: kind for kind in (Thompson, EpsilonGreedy, Greedy, UCB, LinearThompson, ModelThompson)
}


class Choice(NamedTuple):
    """The arm to play, and the id under which to send its reward."""

    id: int
    arm: Any


class Receipt(NamedTuple):
    """How many rewards were new, had been sent before, and came after their window had closed."""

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

    arms: list[Any]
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


def strategy_from(settings: dict[str, Any]) -> Strategy:
    """The strategy whose ``settings()`` these are."""
    arguments = dict(settings)
    if (kind := STRATEGIES.get(name := arguments.pop("name"))) is None:
        raise SuiteError(f"The strategy {shown(name)} is not built in. Pass it as strategy=, or upgrade.")
    if kind is Thompson:
        prior = dict(arguments["prior"])
        default = PRIORS[rewards := prior.pop("rewards")]
        stored = type(default)(**prior)
        arguments["prior"] = stored if arguments.pop("given", False) or stored != default else rewards
    strategy: Strategy = kind(None, **arguments) if kind is ModelThompson else kind(**arguments)
    return strategy


def rewards_of(entries: Sequence[Entry]) -> Array:
    """A row of id, arm, reward and features for each of these counted choices."""
    return np.array([(x.id, x.arm, x.reward, *(() if x.context is None else x.context[0])) for x in entries], float)


class Ledger(ABC):
    """Where the state and the choices are kept. Use it only inside ``transaction``."""

    strategy: Strategy
    window: float | None
    state: State

    @abstractmethod
    def transaction(self, write: bool = True) -> AbstractContextManager[Any]:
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

    @abstractmethod
    def update(self, entries: Iterable[Entry]) -> None:
        """Keep these choices' rewards."""

    def count(self, entries: Sequence[Entry]) -> None:
        """Learn from these choices' rewards, in order."""
        for entry in entries:
            self.state.learn(self.strategy, entry.arm, entry.reward or 0.0, entry.context)
        self.state.closed += len(entries)

    @abstractmethod
    def periods(self) -> list[Period]:
        """Every period, in order."""

    @abstractmethod
    def last_period(self) -> Period:
        """The period that is under way."""

    @abstractmethod
    def start_period(self, period: Period) -> None:
        """Start one with the next choice."""

    @abstractmethod
    def totals(self) -> Totals:
        """The counted rewards, by period and arm."""

    @abstractmethod
    def altered(self) -> None:
        """Note that the state has changed other than by ``count``."""

    @abstractmethod
    def entries(self, after: int) -> Iterable[Entry]:
        """The later choices, with their propensities."""

    @abstractmethod
    def close(self) -> None:
        """Let go of any file."""


class InMemory(Ledger):
    """Propensities cost more than choices, so they wait until they are read. A copy of the state then catches up."""

    def __init__(
        self,
        strategy: Strategy,
        window: float | None,
        state: State,
        seed: int,
        entries: Iterable[Entry] = (),
        periods: Iterable[Period] = (),
    ) -> None:
        self.strategy, self.window, self.state, self._entries = strategy, window, state, list(entries)
        self._lock, self._rng = threading.RLock(), stream(seed, state.choices)
        self._past, self._stocked = deepcopy(state), stock.applies(strategy)
        self._stock: stock.Stock | None = None
        self._periods, self._untotalled = (
            list(periods) or [Period()],
            [x for x in self._entries if x.reward is not None],
        )
        self._totals = np.empty((0, 4 + len(strategy.context_names))) if state.past is None else state.past
        # In order: a choice that lacks its propensity, a reward that was counted, or a whole new state.
        self._since: list[Entry | tuple[int, float, Context] | State] = []

    def transaction(self, write: bool = True) -> AbstractContextManager[Any]:
        return self._lock

    def generator(self) -> np.random.Generator:
        return self._rng

    def choose(self, context: Context) -> int:
        if not self._stocked:
            return super().choose(context)
        if self._stock is None or not self._stock.fresh:
            self._stock = stock.Stock(self.strategy, self.state.memory, self.state.retired, self._rng)
        return self._stock.choose()

    def append(self, entries: Sequence[Entry]) -> None:
        self._entries += entries
        if entries[0].propensity is None:
            self._since += entries

    def find(self, choice: int) -> Entry | None:
        return self._entries[choice - 1] if 0 < choice <= len(self._entries) else None

    def after(self, choice: int) -> Iterator[Entry]:
        return (self._entries[at] for at in range(choice, len(self._entries)))

    def update(self, entries: Iterable[Entry]) -> None:
        """The entries were changed in place."""

    def count(self, entries: Sequence[Entry]) -> None:
        super().count(entries)
        self._untotalled += entries
        for entry in entries:
            self._since.append((entry.arm, entry.reward or 0.0, entry.context))
            if self._stock:
                self._stock.learn(entry.arm, entry.reward or 0.0)

    def periods(self) -> list[Period]:
        return self._periods

    def last_period(self) -> Period:
        return self._periods[-1]

    def start_period(self, period: Period) -> None:
        self._periods[-1:] = [last for last in self._periods[-1:] if last.first < period.first] + [period]

    def totals(self) -> Totals:
        if self._untotalled:
            fresh = totals_of(rewards_of(self._untotalled), [period.first for period in self._periods])
            self._totals, self._untotalled = added(np.vstack([self._totals, fresh])), []
        return self._totals

    def altered(self) -> None:
        self._since.append(deepcopy(self.state))
        self._stock = None

    def entries(self, after: int) -> Iterable[Entry]:
        chances, context, done = None, None, 0
        try:
            for event in tracked(self._since, "Working out propensities"):
                if isinstance(event, Entry):
                    if chances is None or (event.context is not None and (event.context != context).any()):
                        chances, context = self._past.probabilities(self.strategy, event.context), event.context
                    event.propensity = max(float(chances[event.arm]), LEAST_PROPENSITY)
                elif isinstance(event, State):
                    self._past, chances = event, None
                else:
                    self._past.learn(self.strategy, *event)
                    chances = None
                done += 1
        finally:  # After Ctrl-C, the next reading carries on from here.
            del self._since[:done]
        return self._entries[after:]

    def close(self) -> None:
        """There is no file."""
