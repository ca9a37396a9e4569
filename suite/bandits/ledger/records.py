"""What a live bandit keeps: its state, and an entry for each choice."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from suite.bandits.features import Labels
from suite.bandits.periods import Period, Totals
from suite.bandits.priors import Memory
from suite.bandits.strategies.base import Arms, Context, Strategy, only
from suite.core.arrays import Array
from suite.core.errors import SuiteError
from suite.core.names import Label

STREAM = int.from_bytes(b"arms")


class StoreUnavailable(SuiteError):
    """The store couldn't be reached, or stayed locked. The call itself was sound, and may work later."""


class Choice(NamedTuple):
    """What ``Bandit.choose`` gives.

    Attributes:
        id: The number under which to send the reward. Ids rise from 1, and PostgreSQL may skip some.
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
    """One choice. ``received`` is the reward that was sent, and ``reward`` is the one that counts.

    ``lineup`` is how many changes the arms had had, which tells the active ones. ``eligible`` holds those of them that
    the caller allowed. Of a ``unit``'s choices, the one of highest ``priority`` that is allowed stands.
    """

    id: int
    arm: int
    time: float
    context: Context
    propensity: float
    received: float | None = None
    reward: float | None = None
    labels: Labels = ()
    lineup: int | None = None
    eligible: tuple[int, ...] | None = None
    unit: str | None = None
    priority: int | None = None


@dataclass
class State:
    """All that a choice depends on. Its size doesn't grow with the log.

    ``binary`` says that every reward so far was 0 or 1, ``closed`` is how many choices have been counted, and
    ``trouble`` is why the last refit failed. ``past`` has a history's totals by period, and ``past_contexts`` some of
    its terms. ``changes`` lists each arm that came or went. ``last`` is the last choice's id and, under a window,
    ``last_closed`` is the last counted one's.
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
    past_contexts: Array | None = None
    floor: float = 0.0
    changes: list[int] = field(default_factory=list)
    last: int = -1
    last_closed: int = -1

    def __post_init__(self) -> None:
        if self.last < 0:  # No id has been skipped.
            self.last, self.last_closed = self.choices, self.closed

    def active(self) -> Sequence[int]:
        """The positions of the arms that can be chosen."""
        everyone, retired = range(len(self.arms)), set(self.retired)
        return [arm for arm in everyone if arm not in retired] if retired else everyone

    def lineup(self, changes: int) -> list[int]:
        """The arms that were active after so many changes."""
        active = set(self.active())
        for arm in self.changes[changes:]:
            active ^= {arm}
        return sorted(active)

    def playing(self) -> Arms:
        """``active``, or None if that is all of them."""
        return self.active() if self.retired else None

    def in_play(self) -> Memory:
        """The memory of the active arms."""
        return only(self.memory, self.playing())

    def learn(self, strategy: Strategy, arm: int, reward: float, context: Context) -> None:
        """Count one reward."""
        strategy.learn(self.memory, (0, arm), reward, context)
        self.counted[arm] += 1
        self.binary = self.binary and reward in (0, 1)


class Origin(NamedTuple):
    """The arms that a bandit began with, how many rewards each began with, and its first floor."""

    arms: list[Label]
    counted: list[int]
    floor: float = 0.0


@dataclass
class Contents:
    """A whole bandit, from which a ledger is made."""

    strategy: Strategy
    window: float | None
    state: State
    origin: Origin
    totals: Totals
    periods: Sequence[Period] = (Period(),)
    entries: Iterable[Entry] = ()

    @classmethod
    def starting(cls, strategy: Strategy, window: float | None, state: State) -> "Contents":
        """Before its first choice."""
        totals = np.empty((0, 4 + strategy._coding.width)) if state.past is None else state.past
        return cls(strategy, window, state, Origin([*state.arms], [*state.counted], state.floor), totals)


def floored(chances: Array, floor: float) -> Array:
    """Each arm gets the floor, and the rest is shared as before."""
    return floor + max(1 - floor * len(chances), 0) * chances if floor else chances


def stream(seed: int, *place: int) -> np.random.Generator:
    """A generator for one place in a bandit's life. It is never the one that a user gets from the same seed."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(STREAM, *place)))


def terms_of(entries: Sequence[Entry], width: int) -> Array:
    """A row for each choice's context."""
    rows = [entry.context for entry in entries if entry.context is not None]
    return np.concatenate(rows) if rows else np.empty((len(entries), width))


def rewards_of(entries: Sequence[Entry], width: int) -> Array:
    """A row of id, arm, reward and terms for each of these counted choices."""
    return np.hstack([np.array([(x.id, x.arm, x.reward) for x in entries], float), terms_of(entries, width)])
