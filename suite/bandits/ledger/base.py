"""What any keeper of a bandit must do, and the bookkeeping that they all share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TypeAlias, TypeVar

from suite.bandits.ledger.chooser import Chooser
from suite.bandits.ledger.records import Contents, Entry, Origin, State
from suite.bandits.periods import Period, Totals
from suite.bandits.strategies.base import Strategy

Clock: TypeAlias = Callable[[], float]
Request = TypeVar("Request")
Answer = TypeVar("Answer")
Work: TypeAlias = Callable[["Ledger", float, Request], Answer]  # It takes the time, and may be run again.


class Ledger(ABC):
    """Where the state and the choices are kept. Use it only inside ``transaction``, ``choosing`` or ``rewarding``.

    As written here, a call has the state to itself and brings it up to date at once.
    """

    strategy: Strategy
    window: float | None
    origin: Origin
    state: State

    @abstractmethod
    def transaction(self, write: bool = True) -> AbstractContextManager[object]:
        """A consistent ``state``. With ``write``, it is up to date and nobody else can change it."""

    def choosing(self, clock: Clock, work: Work[Request, Answer], request: Request) -> Answer:
        """Run the work of a call that chooses."""
        with self.transaction():
            now = clock()
            if self.window is not None:
                self.close_windows(now)
            return work(self, now, request)

    rewarding = choosing

    def catch_up(self, clock: Clock) -> None:
        """Count whatever is waiting to be."""
        if self.window is None:
            return
        with self.transaction(write=False):
            if not self.due((now := clock()) - self.window):
                return
        with self.transaction():
            self.close_windows(now)

    def close_windows(self, now: float) -> None:
        """Count each choice whose window has closed, as zero if no reward came.

        A reward that comes early waits for this too. Otherwise clicks would count sooner than silences, and whichever
        arm was played most lately would look best.
        """
        while self.window is not None and (due := self.due(now - self.window)):
            self.state.last_closed = due[-1].id
            self.count(due)

    def tally(self, calls: Iterable[tuple[int, int, int]]) -> None:
        """Add logged choices to the state. Each has its id, its arm and, for the first of a call, that call's size."""
        state, period = self.state, self.last_period()
        for choice, arm, batch in calls:
            if batch and period.is_over(choice - 1, batch):
                self.start_period(period := Period(choice, period.origin, [*state.chosen]))
            state.chosen[arm] += 1
            state.choices += 1
            state.last = choice

    def accept(self, entries: Sequence[Entry]) -> None:
        """Keep the rewards that these choices have just received."""
        if self.window is None:
            self.count(entries)
        else:
            self.update(entries)

    def count(self, entries: Sequence[Entry]) -> None:
        """Learn from these choices' rewards, in order."""
        for entry in entries:
            if entry.reward is None:
                entry.reward = entry.received or 0.0
            self.state.learn(self.strategy, entry.arm, entry.reward, entry.context)
        self.state.closed += len(entries)
        self.keep_counted(entries)

    def arm_changed(self, arm: int) -> None:
        """Note that an arm has come or gone."""
        state = self.state
        state.changes.append(arm)
        self.start_period(Period(state.last + 1, state.last, [*state.chosen]))
        self.altered()

    def contents(self) -> Contents:
        """All of it. The entries are read as they are used."""
        totals, periods = self.totals(), self.periods()
        return Contents(self.strategy, self.window, self.state, self.origin, totals, periods, self.after(0))

    @abstractmethod
    def chooser(self) -> Chooser:
        """What makes the next choices."""

    @abstractmethod
    def append(self, entries: Sequence[Entry]) -> None:
        """Log one call's choices, and give them their ids."""

    @abstractmethod
    def held(self, units: Sequence[str]) -> Mapping[str, Sequence[Entry]]:
        """The choices of those of these units that have any."""

    @abstractmethod
    def find(self, choices: Sequence[int]) -> Sequence[Entry | None]:
        """The choice with each id, for a reward. An id that repeats gives the same object."""

    def last_id(self) -> int:
        """That of the latest choice."""
        return self.state.last

    @abstractmethod
    def after(self, choice: int) -> Iterator[Entry]:
        """The later choices that the state has tallied, in order."""

    @abstractmethod
    def due(self, cutoff: float) -> Sequence[Entry]:
        """The next choices after ``last_closed``, up to the first that was made after this time."""

    def update(self, entries: Sequence[Entry]) -> None:  # noqa: B027
        """Keep these choices' rewards, which have been changed in place."""

    @abstractmethod
    def keep_counted(self, entries: Sequence[Entry]) -> None:
        """Keep the rewards that have just been counted, and add them to the totals."""

    @abstractmethod
    def periods(self) -> list[Period]:
        """Every period, in order."""

    @abstractmethod
    def last_period(self) -> Period:
        """The period that is under way."""

    @abstractmethod
    def start_period(self, period: Period) -> None:
        """Start one, in place of any that has the same first choice."""

    @abstractmethod
    def totals(self) -> Totals:
        """The counted rewards, by period and arm."""

    @abstractmethod
    def altered(self) -> None:
        """Note that the state has changed other than by ``tally`` or ``count``."""

    def close(self) -> None:  # noqa: B027
        """Let go of any file or connection."""
