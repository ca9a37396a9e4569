"""The ledger in memory."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager

import numpy as np

from suite.bandits.ledger.base import Ledger
from suite.bandits.ledger.chooser import Chooser
from suite.bandits.ledger.records import Contents, Entry, rewards_of, stream
from suite.bandits.periods import Period, Totals, added, totals_of


class InMemory(Ledger):
    """A choice's id is its place in a list. One that a database skipped has None there."""

    def __init__(self, contents: Contents, seed: int) -> None:
        self.strategy, self.window, self.origin = contents.strategy, contents.window, contents.origin
        self.state, self._periods, self._totals = contents.state, list(contents.periods), contents.totals
        self._entries: list[Entry | None] = [None] * (self.state.last + 1)
        self._units: dict[str, list[Entry]] = {}
        for entry in contents.entries:
            self._entries[entry.id] = entry
            if entry.unit is not None:
                self._units.setdefault(entry.unit, []).append(entry)
        self._lock, self._rng = threading.RLock(), stream(seed, self.state.last)
        self._untotalled: list[Entry] = []
        self.altered()

    def transaction(self, write: bool = True) -> AbstractContextManager[object]:
        return self._lock

    def chooser(self) -> Chooser:
        return self._chooser

    def append(self, entries: Sequence[Entry]) -> None:
        calls, batch = [], len(entries)
        for entry in entries:
            entry.id = len(self._entries)
            self._entries.append(entry)
            if entry.unit is not None:
                self._units.setdefault(entry.unit, []).append(entry)
            calls.append((entry.id, entry.arm, batch))
            batch = 0
        self.tally(calls)

    def held(self, units: Sequence[str]) -> Mapping[str, Sequence[Entry]]:
        return {unit: self._units[unit] for unit in units if unit in self._units}

    def find(self, choices: Sequence[int]) -> Sequence[Entry | None]:
        try:
            return list(map(self._entries.__getitem__, choices))
        except IndexError:
            return [self._entries[choice] if choice < len(self._entries) else None for choice in choices]

    def after(self, choice: int) -> Iterator[Entry]:
        return filter(None, map(self._entries.__getitem__, range(choice + 1, len(self._entries))))

    def due(self, cutoff: float) -> Sequence[Entry]:
        found = []
        for entry in self.after(self.state.last_closed):
            if entry.time > cutoff:
                break
            found.append(entry)
        return found

    def keep_counted(self, entries: Sequence[Entry]) -> None:
        self._untotalled += entries
        for entry in entries:
            self._chooser.learned(entry.arm, entry.reward or 0.0)

    def periods(self) -> list[Period]:
        firsts = (next(self.after(period.first - 1), None) for period in self._periods)
        return [x._replace(time=first.time if first else None) for x, first in zip(self._periods, firsts, strict=True)]

    def last_period(self) -> Period:
        return self._periods[-1]

    def start_period(self, period: Period) -> None:
        self._periods[-1:] = [last for last in self._periods[-1:] if last.first < period.first] + [period]

    def totals(self) -> Totals:
        if self._untotalled:
            rewards = rewards_of(self._untotalled, self.strategy._coding.width)
            fresh = totals_of(rewards, [period.first for period in self._periods])
            self._totals, self._untotalled = added(np.vstack([self._totals, fresh])), []
        return self._totals

    def altered(self) -> None:
        self._chooser = Chooser(self.strategy, self.state, self._rng, following=True)
