"""The ledger in a SQLite file, which processes on one machine can share."""

from __future__ import annotations

import json
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import ClassVar
from weakref import finalize

from suite.bandits.ledger import locks, migration
from suite.bandits.ledger.chooser import Chooser
from suite.bandits.ledger.records import Entry, StoreUnavailable, stream
from suite.bandits.ledger.tables import APPLICATION, FORMAT, NAMES, Row, Tables
from suite.core.errors import SuiteError

WAIT_SECONDS = 60.0


class SQLite(Tables):
    """Every change is one transaction, synced to disk before it returns."""

    dialect: ClassVar[Mapping[str, str]] = {
        "VALUE": "?",
        "BYTES": "BLOB",
        "SERIAL": "INTEGER",
        "LOCKED": "",
    }

    def __init__(self, path: Path, seed: int) -> None:
        self.path = path
        self._connection: sqlite3.Connection | None = None
        self._release: Callable[[], object] | None = None
        super().__init__(str(path), seed)

    @property
    def _file(self) -> sqlite3.Connection:
        if self._connection is None:
            file = sqlite3.connect(self.path, WAIT_SECONDS, isolation_level=None, check_same_thread=False)
            try:
                self._connection = self._prepared(file)
            except BaseException:
                file.close()
                raise
        return self._connection

    def _prepared(self, file: sqlite3.Connection) -> sqlite3.Connection:
        """Refuse any other kind of file before changing it, and bring an older store up to date."""
        file.execute("PRAGMA synchronous = FULL")
        ((application, version, blank),) = file.execute(
            "SELECT application_id, user_version, NOT EXISTS (SELECT 1 FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchall()
        if not blank and application != APPLICATION:
            raise SuiteError(f"{self.path} is not a bandit's store. Give the path of one, or of a new file.")
        self._require_format(version)
        if not blank and version < FORMAT and not os.access(self.path, os.W_OK):
            with closing(file):  # It can be read all the same, from a private copy.
                file.backup(file := sqlite3.connect("", isolation_level=None, check_same_thread=False))
            migration.upgrade(file, self.place)
            file.execute("PRAGMA query_only = ON")
            return file
        _use_write_ahead_log(file)
        if not blank and version < FORMAT:
            migration.upgrade(file, self.place)
        return file

    def _run(self, statement: str, values: Row = ()) -> list[Row]:
        return self._file.execute(self._worded(statement), values).fetchall()

    def _run_many(self, statement: str, rows: Iterable[Row]) -> None:
        self._file.executemany(self._worded(statement), rows)

    def _among(self, values: Sequence[object]) -> tuple[str, object]:
        return "IN (SELECT value FROM json_each(?))", json.dumps(values)

    @contextmanager
    def _atomic(self, write: bool) -> Iterator[None]:
        try:
            file = self._file
            try:
                file.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield
                file.execute("COMMIT")
            except BaseException:
                self._revision = -1  # The state may be ahead of the file, so it is read again.
                with suppress(sqlite3.Error):
                    file.execute("ROLLBACK")
                raise
        except sqlite3.Error as error:
            refusal = (
                StoreUnavailable if getattr(error, "sqlite_errorcode", 0) & 255 == sqlite3.SQLITE_BUSY else SuiteError
            )
            raise refusal(f"Can't use {self.path} as a bandit's store: {error}. Nothing was changed.") from error

    @contextmanager
    def _catalogue(self, creating: bool) -> Iterator[None]:
        with self._atomic(creating):
            if creating and self._is_blank():
                self._run(f"CREATE TABLE {NAMES}")
                self._run(f"PRAGMA application_id = {APPLICATION}")
                self._run(f"PRAGMA user_version = {FORMAT}")
            yield

    def _is_blank(self) -> bool:
        return not self._run("SELECT 1 FROM sqlite_master LIMIT 1")

    def _names(self) -> dict[str, int]:
        return {} if self._is_blank() else super()._names()

    @contextmanager
    def transaction(self, write: bool = True) -> Iterator[None]:
        with self._lock, self._atomic(write):
            self._read()
            if self._release is None:
                self._release = finalize(self, locks.release, locks.hold(self.path))
            before = self._progress()
            yield
            if self._progress() != before:
                self._write()

    def chooser(self) -> Chooser:
        # No two choices share an id, so no reopening and no other process repeats a draw, whatever its seed.
        return Chooser(self.strategy, self.state, stream(self._seed, self.state.last))

    def append(self, entries: Sequence[Entry]) -> None:
        for choice, entry in enumerate(entries, self.state.last + 1):
            entry.id = choice
        self._load((entry.id, *self._chosen(entry), None, None) for entry in entries)
        self.tally((entry.id, entry.arm, 0 if at else len(entries)) for at, entry in enumerate(entries))

    def close(self) -> None:
        with self._lock:
            if self._release is not None:
                self._release()
            if self._connection is not None:
                self._connection.close()
            self._connection = self._release = None
            locks.close_unused()


def _use_write_ahead_log(file: sqlite3.Connection) -> None:
    # SQLite doesn't wait for this lock as it does for others.
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        try:
            file.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 255 != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
