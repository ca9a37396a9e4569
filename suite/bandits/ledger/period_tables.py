"""The tables in which a store keeps its periods and their totals."""

import sqlite3
from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from suite.bandits.ledger.base import Entry, Ledger, rewards_of
from suite.bandits.periods import Period, Totals, added, regular, totals_of

TABLES = (
    "periods (first INTEGER PRIMARY KEY, origin INTEGER NOT NULL)",
    "totals (first INTEGER, arm INTEGER, part INTEGER, value REAL NOT NULL, PRIMARY KEY (first, arm, part)) "
    "WITHOUT ROWID",
)
ROWS_AT_ONCE = 100_000


class PeriodTables(Ledger):
    """A store that lacks the tables is read from its log, and gets them with its next change."""

    @property
    @abstractmethod
    def _file(self) -> sqlite3.Connection: ...

    def _has_tables(self) -> bool:
        return self._file.execute("SELECT 1 FROM sqlite_master WHERE name = 'totals'").fetchone() is not None

    def _ensure_tables(self) -> None:
        """Add the tables, if they are missing."""
        if not self._has_tables():
            periods, totals = self.periods(), self.totals()
            for table in TABLES:
                self._file.execute(f"CREATE TABLE {table}")
            self._file.executemany("INSERT INTO periods VALUES (?, ?)", periods)
            self._add(totals)

    def periods(self) -> list[Period]:
        if not self._has_tables():
            return regular(self.state.choices)
        return [Period(*row) for row in self._file.execute("SELECT * FROM periods ORDER BY first")]

    def last_period(self) -> Period:
        self._ensure_tables()
        return Period(*self._file.execute("SELECT * FROM periods ORDER BY first DESC LIMIT 1").fetchone())

    def start_period(self, period: Period) -> None:
        self._ensure_tables()
        self._file.execute("INSERT OR REPLACE INTO periods VALUES (?, ?)", period)

    def count(self, entries: Sequence[Entry]) -> None:
        super().count(entries)
        if not entries:
            return
        self._ensure_tables()  # The log doesn't show these rewards as counted yet.
        rewards = rewards_of(entries)
        query = "SELECT first FROM periods WHERE first BETWEEN (SELECT max(first) FROM periods WHERE first <= ?) AND ?"
        firsts = self._file.execute(f"{query} ORDER BY first", [int(rewards[:, 0].min()), int(rewards[:, 0].max())])
        self._add(totals_of(rewards, [first for (first,) in firsts]))

    def _add(self, totals: Totals) -> None:
        self._file.executemany(
            "INSERT INTO totals VALUES (?, ?, ?, ?) ON CONFLICT (first, arm, part) "
            "DO UPDATE SET value = value + excluded.value",
            ((int(first), int(arm), *part) for first, arm, *sums in totals.tolist() for part in enumerate(sums)),
        )

    def totals(self) -> Totals:
        if not self._has_tables():
            return added(np.vstack([np.empty((0, 4 + len(self.strategy.context_names))), *self._from_log()]))
        rows = np.array(self._file.execute("SELECT * FROM totals ORDER BY first, arm, part").fetchall(), float)
        rows = rows.reshape(-1, 2 + len(self.strategy.context_names), 4)
        return np.hstack([rows[:, 0, :2], rows[:, :, 3]])

    def _from_log(self) -> Iterator[Totals]:
        features = "".join(f", json_extract(context, '$[{at}]')" for at in range(len(self.strategy.context_names)))
        found = self._file.execute(f"SELECT id, arm, reward{features} FROM choices WHERE reward IS NOT NULL")
        firsts = [period.first for period in self.periods()]
        while rows := found.fetchmany(ROWS_AT_ONCE):
            yield totals_of(np.array(rows, float), firsts)
