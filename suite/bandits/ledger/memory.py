"""The ledger in memory."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from copy import deepcopy

import numpy as np

from suite.bandits.ledger.base import LEAST_PROPENSITY, Entry, Ledger, State, rewards_of, stream
from suite.bandits.ledger.draws_ahead import DrawsAhead, can_draw_ahead
from suite.bandits.periods import Period, Totals, added, totals_of
from suite.bandits.strategies.base import Context, Strategy
from suite.core.progress import tracked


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
        self._past, self._draws_ahead = deepcopy(state), can_draw_ahead(strategy)
        self._ahead: DrawsAhead | None = None
        self._periods = list(periods) or [Period()]
        self._untotalled = [x for x in self._entries if x.reward is not None]
        self._totals = np.empty((0, 4 + len(strategy.context_names))) if state.past is None else state.past
        # In order: a choice that lacks its propensity, a reward that was counted, or a whole new state.
        self._since: list[Entry | tuple[int, float, Context] | State] = []

    def transaction(self, write: bool = True) -> AbstractContextManager[object]:
        return self._lock

    def generator(self) -> np.random.Generator:
        return self._rng

    def choose(self, context: Context) -> int:
        if not self._draws_ahead:
            return super().choose(context)
        if self._ahead is None or not self._ahead.fresh:
            self._ahead = DrawsAhead(self.strategy, self.state.memory, self.state.retired, self._rng)
        return self._ahead.choose()

    def append(self, entries: Sequence[Entry]) -> None:
        self._entries += entries
        if entries[0].propensity is None:
            self._since += entries

    def find(self, choice: int) -> Entry | None:
        return self._entries[choice - 1] if 0 < choice <= len(self._entries) else None

    def after(self, choice: int) -> Iterator[Entry]:
        return (self._entries[at] for at in range(choice, len(self._entries)))

    def count(self, entries: Sequence[Entry]) -> None:
        super().count(entries)
        self._untotalled += entries
        for entry in entries:
            self._since.append((entry.arm, entry.reward or 0.0, entry.context))
            if self._ahead:
                self._ahead.learn(entry.arm, entry.reward or 0.0)

    def periods(self) -> list[Period]:
        return self._periods

    def start_period(self, period: Period) -> None:
        self._periods[-1:] = [last for last in self._periods[-1:] if last.first < period.first] + [period]

    def totals(self) -> Totals:
        if self._untotalled:
            fresh = totals_of(rewards_of(self._untotalled), [period.first for period in self._periods])
            self._totals, self._untotalled = added(np.vstack([self._totals, fresh])), []
        return self._totals

    def altered(self) -> None:
        self._since.append(deepcopy(self.state))
        self._ahead = None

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
