"""The ledger in a SQLite file, which several processes can share. docs/bandits.md describes the format."""

from __future__ import annotations

import json
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any
from weakref import WeakSet, finalize

import numpy as np

from suite.bandits.ledger import locks
from suite.bandits.ledger.base import LEAST_PROPENSITY, Entry, State, stream
from suite.bandits.ledger.period_tables import PeriodTables
from suite.bandits.strategies.base import Strategy
from suite.bandits.strategies.registry import strategy_from
from suite.bandits.strategies.thompson import Thompson
from suite.core.errors import SuiteError, listing
from suite.core.files import FilePath, as_path, existing
from suite.core.names import fold

FORMAT = 1
APPLICATION = int.from_bytes(b"SUBA")
WAIT_SECONDS = 60.0
TABLES = (
    "bandit (settings TEXT NOT NULL, state TEXT NOT NULL, revision INTEGER NOT NULL)",
    "arrays (name TEXT PRIMARY KEY, revision INTEGER NOT NULL, shape TEXT NOT NULL, data BLOB NOT NULL)",
    "choices (id INTEGER PRIMARY KEY, arm INTEGER NOT NULL, time REAL NOT NULL, context TEXT, "
    "propensity REAL NOT NULL CHECK (propensity > 0), received REAL, reward REAL)",
)
_OPEN: WeakSet[Store] = WeakSet()
_PAUSED: list[Store] = []
_FORKING = threading.RLock()


def _before_fork() -> None:
    # A child that inherits a connection believes that it holds its locks, and its writes can then be lost.
    _FORKING.acquire()
    for store in list(_OPEN):
        store._lock.acquire()
        _PAUSED.append(store)
        store.close()


def _after_fork() -> None:
    while _PAUSED:
        _PAUSED.pop()._lock.release()
    _FORKING.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)


class Store(PeriodTables):
    """Every change is one transaction, synced to disk before it returns. Opening reads the state, never the log."""

    def __init__(
        self, path: FilePath, strategy: Strategy | None, window: float | None, start: State | None, seed: int
    ) -> None:
        """Open the file, or create it from ``start``. Whatever else is given must agree with the file."""
        self.path, self._seed = (existing(path) if start is None else as_path(path)).absolute(), seed
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._release: Callable[[], object] | None = None
        self._revision, self._written = -1, dict[str, bytes]()
        with _FORKING:
            _OPEN.add(self)
        try:
            with self._lock, self._refusing():
                self._open(strategy, window, start)
        except BaseException:
            self.close()
            raise

    @property
    def _file(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = sqlite3.connect(self.path, WAIT_SECONDS, isolation_level=None, check_same_thread=False)
            self._connection.execute("PRAGMA synchronous = FULL")
        return self._connection

    def _open(self, strategy: Strategy | None, window: float | None, start: State | None) -> None:
        file = self._file
        if start is not None and self._is_blank():
            file.execute("BEGIN IMMEDIATE")
            if self._is_blank():  # Another process may have been quicker.
                self._create(strategy or Thompson(), window, start)
            file.execute("COMMIT")
        if file.execute("PRAGMA application_id").fetchone()[0] != APPLICATION:
            raise SuiteError(f"{self.path} is not a bandit's store. Give the path of one, or of a new file.")
        if (version := file.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
            raise SuiteError(f"A newer suite wrote {self.path} (format {version}; this reads {FORMAT}). Upgrade.")
        self._use_write_ahead_log()
        try:
            settings = json.loads(file.execute("SELECT settings FROM bandit").fetchone()[0])
            self.strategy, self.window = strategy or strategy_from(settings["strategy"]), settings["window"]
            with self.transaction(write=False):
                self._compare(settings, window, start)
        except SuiteError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise SuiteError(f"Can't use {self.path}: it is damaged ({error!r}).") from error

    def _is_blank(self) -> bool:
        return self._file.execute("SELECT 1 FROM sqlite_master LIMIT 1").fetchone() is None

    def _create(self, strategy: Strategy, window: float | None, start: State) -> None:
        for table in TABLES:
            self._file.execute(f"CREATE TABLE {table}")
        self._file.execute(f"PRAGMA application_id = {APPLICATION}")
        self._file.execute(f"PRAGMA user_version = {FORMAT}")
        settings = {"strategy": strategy.settings(), "window": window, "arms": start.arms, "start": start.counted}
        self._file.execute("INSERT INTO bandit VALUES (?, '', 0)", [json.dumps(settings)])
        self.strategy, self.state, self._revision = strategy, start, 0
        self._write()
        self._ensure_tables()
        if start.past is not None:
            self._add(start.past)

    def _use_write_ahead_log(self) -> None:
        # SQLite doesn't wait for this lock as it does for others.
        deadline = time.monotonic() + WAIT_SECONDS
        while True:
            try:
                self._file.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 255 != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _compare(self, settings: dict[str, Any], window: float | None, start: State | None) -> None:
        def refuse(stored: object, given: object) -> SuiteError:
            return SuiteError(
                f"{self.path} was made for {stored}, not {given}. Use Bandit.open to take it as it is, or another file."
            )

        # A store that doesn't say whether its prior was given suits both readings.
        if {"given": True} | json.loads(json.dumps(self.strategy.settings())) != {"given": True} | settings["strategy"]:
            raise refuse(strategy_from(settings["strategy"]), self.strategy)
        if window is not None and window != self.window:
            raise refuse(f"a window of {self.window:g} s" if self.window else "no window", f"one of {window:g} s")
        if start is None:
            return
        active = [self.state.arms[arm] for arm in self.state.active()]
        if set(map(fold, start.arms)) not in [set(map(fold, x)) for x in (settings["arms"], self.state.arms, active)]:
            raise refuse(f"the arms {listing(active)}", listing(start.arms))
        if any(start.counted) and sorted(start.counted) != sorted(settings["start"]):
            raise refuse(f"a start from {sum(settings['start']):,} rewards", f"these {sum(start.counted):,}")

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise SuiteError(f"Can't use {self.path} as a bandit's store: {error}. Nothing was changed.") from error

    @contextmanager
    def transaction(self, write: bool = True) -> Iterator[None]:
        with self._lock, self._refusing():
            file = self._file
            try:
                file.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                self._read()
                if self._release is None:
                    self._release = finalize(self, locks.release, locks.hold(self.path))
                changes = file.total_changes
                yield
                if file.total_changes != changes:
                    self._write()
                file.execute("COMMIT")
            except BaseException:
                self._revision = -1  # The state may be ahead of the file, so it is read again.
                with suppress(sqlite3.Error):
                    file.execute("ROLLBACK")
                raise

    def _read(self) -> None:
        text, revision = self._file.execute("SELECT state, revision FROM bandit").fetchone()
        if revision == self._revision:
            return
        memory = dict(self.state.memory) if self._revision >= 0 else {}
        query = "SELECT name, shape, data FROM arrays WHERE revision > ?"
        for name, shape, data in self._file.execute(query, [self._revision]).fetchall():
            memory[name] = np.frombuffer(data, "<f8").reshape(json.loads(shape)).astype(float)
            self._written[name] = data
        self.state, self._revision = State(memory=memory, **json.loads(text)), revision

    def _write(self) -> None:
        self._revision += 1
        text = json.dumps({name: value for name, value in vars(self.state).items() if name not in ("memory", "past")})
        self._file.execute("UPDATE bandit SET state = ?, revision = ?", [text, self._revision])
        for name, values in self.state.memory.items():
            if (data := values.astype("<f8").tobytes()) != self._written.get(name):
                row = [name, self._revision, json.dumps(values.shape), data]
                self._file.execute("INSERT OR REPLACE INTO arrays VALUES (?, ?, ?, ?)", row)
                self._written[name] = data

    def generator(self) -> np.random.Generator:
        # No two choices share an id, so no reopening and no other process repeats a draw, whatever its seed.
        return stream(self._seed, self.state.choices)

    def append(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            if entry.propensity is None:
                chance = self.state.probabilities(self.strategy, entry.context)[entry.arm]
                entry.propensity = max(float(chance), LEAST_PROPENSITY)
        rows = (
            (x.id, x.arm, x.time, None if x.context is None else json.dumps(x.context[0].tolist()), x.propensity)
            for x in entries
        )
        self._file.executemany("INSERT INTO choices VALUES (?, ?, ?, ?, ?, NULL, NULL)", rows)

    def find(self, choice: int) -> Entry | None:
        row = self._file.execute("SELECT * FROM choices WHERE id = ?", [choice]).fetchone()
        return _entry(*row) if row else None

    def after(self, choice: int) -> Iterator[Entry]:
        with closing(self._file.execute("SELECT * FROM choices WHERE id > ? ORDER BY id", [choice])) as rows:
            for row in rows:
                yield _entry(*row)

    def update(self, entries: Iterable[Entry]) -> None:
        rows = ((entry.received, entry.reward, entry.id) for entry in entries)
        self._file.executemany("UPDATE choices SET received = ?, reward = ? WHERE id = ?", rows)

    def altered(self) -> None:
        self._write()

    def close(self) -> None:
        with self._lock:
            if self._release is not None:
                self._release()
            if self._connection is not None:
                self._connection.close()
            self._connection = self._release = None
            locks.close_unused()


def _entry(choice: int, arm: int, when: float, context: str | None, *numbers: float | None) -> Entry:
    return Entry(choice, arm, when, None if context is None else np.array([json.loads(context)]), *numbers)
