"""The tables in which a store keeps its periods and their totals."""

import sqlite3
from collections.abc import Iterator

import numpy as np

from suite.bandits.periods import Period, Totals, added, regular, totals_of
from suite.core.arrays import Array

TABLES = (
    "periods (first INTEGER PRIMARY KEY, origin INTEGER NOT NULL)",
    "totals (first INTEGER, arm INTEGER, part INTEGER, value REAL NOT NULL, PRIMARY KEY (first, arm, part)) "
    "WITHOUT ROWID",
)
ROWS_AT_ONCE = 100_000


class StoredPeriods:
    """A store that lacks the tables is read from its log, and gets them with its next change."""

    def __init__(self, file: sqlite3.Connection, choices: int, features: int) -> None:
        self._file, self._choices, self._features = file, choices, features
        self._present = file.execute("SELECT 1 FROM sqlite_master WHERE name = 'totals'").fetchone() is not None

    def ensure(self) -> None:
        """Add the tables, if they are missing."""
        if not self._present:
            periods, totals = self.periods(), self.totals()
            for table in TABLES:
                self._file.execute(f"CREATE TABLE {table}")
            self._file.executemany("INSERT INTO periods VALUES (?, ?)", periods)
            self._present = True
            self.add(totals)

    def periods(self) -> list[Period]:
        if not self._present:
            return regular(self._choices)
        return [Period(*row) for row in self._file.execute("SELECT * FROM periods ORDER BY first")]

    def last(self) -> Period:
        self.ensure()
        return Period(*self._file.execute("SELECT * FROM periods ORDER BY first DESC LIMIT 1").fetchone())

    def start(self, period: Period) -> None:
        self.ensure()
        self._file.execute("INSERT OR REPLACE INTO periods VALUES (?, ?)", period)

    def count(self, rewards: Array) -> None:
        """Add rewards that the log doesn't show as counted yet."""
        self.ensure()
        query = "SELECT first FROM periods WHERE first BETWEEN (SELECT max(first) FROM periods WHERE first <= ?) AND ?"
        firsts = self._file.execute(f"{query} ORDER BY first", [int(rewards[:, 0].min()), int(rewards[:, 0].max())])
        self.add(totals_of(rewards, [first for (first,) in firsts]))

    def add(self, totals: Totals) -> None:
        self.ensure()
        self._file.executemany(
            "INSERT INTO totals VALUES (?, ?, ?, ?) ON CONFLICT (first, arm, part) "
            "DO UPDATE SET value = value + excluded.value",
            ((int(first), int(arm), *part) for first, arm, *sums in totals.tolist() for part in enumerate(sums)),
        )

    def totals(self) -> Totals:
        if not self._present:
            return added(np.vstack([np.empty((0, 4 + self._features)), *self._from_log()]))
        rows = np.array(self._file.execute("SELECT * FROM totals ORDER BY first, arm, part").fetchall(), float)
        rows = rows.reshape(-1, 2 + self._features, 4)
        return np.hstack([rows[:, 0, :2], rows[:, :, 3]])

    def _from_log(self) -> Iterator[Totals]:
        features = "".join(f", json_extract(context, '$[{at}]')" for at in range(self._features))
        found = self._file.execute(f"SELECT id, arm, reward{features} FROM choices WHERE reward IS NOT NULL")
        firsts = [period.first for period in self.periods()]
        while rows := found.fetchmany(ROWS_AT_ONCE):
            yield totals_of(np.array(rows, float), firsts)
