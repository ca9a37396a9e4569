"""Finding a file to read, and writing one whole or not at all."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TypeAlias, TypeGuard, TypeVar

from suite.core.addresses import is_address
from suite.core.errors import SuiteError, shown
from suite.core.scratch import temporary

FilePath: TypeAlias = str | os.PathLike[str]
Sheet: TypeAlias = str | int | None
Table = TypeVar("Table")
SMALLEST_DATABASE = 512  # Bytes: one page.


@dataclass(frozen=True)
class _File:
    """A path that takes along how to read it."""

    path: FilePath
    encoding: str | None
    sheet: Sheet

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    __str__ = __fspath__


def is_path(table: object) -> TypeGuard[FilePath]:
    return isinstance(table, str | os.PathLike)


def file_of(table: Table, encoding: str | None, sheet: Sheet = None) -> Table | os.PathLike[str]:
    """The table, with any ``encoding`` and ``sheet`` attached for whichever reader opens it."""
    if encoding is None and sheet is None:
        return table
    if not is_path(table):
        raise SuiteError(f"encoding= and sheet= go with the path of a file, not with a {type(table).__name__}.")
    return _File(table, encoding, sheet)


def as_path(path: FilePath) -> Path:
    """A path with '~' expanded."""
    if not isinstance(path, str | os.PathLike):
        raise SuiteError(f"Expected the path of a file, not {shown(path)}.")
    if is_address(path):  # It isn't shown, since it may hold a password.
        raise SuiteError("Expected the path of a file, not the address of a server.")
    return Path(os.path.expanduser(path))


def is_database(path: FilePath) -> bool:
    """Whether this is a SQLite file, or one that SQLite keeps beside it.

    Only SQLite may open those: closing any other descriptor drops this process's locks, and writes are then lost.
    """
    file = as_path(path).resolve()
    stem, _, ending = str(file).rpartition("-")
    if ending in ("wal", "shm", "journal") and is_database(stem):
        return True
    if not os.path.isfile(file) or file.stat().st_size < SMALLEST_DATABASE:
        return False
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro&immutable=1", uri=True)) as database:
            database.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        return error.sqlite_errorcode & 255 == sqlite3.SQLITE_CORRUPT
    return True


def readable(path: FilePath) -> Path:
    """The path of a file that can be opened and read."""
    if is_database(file := existing(path)):
        raise SuiteError(
            f"{file} is a SQLite database. If it is a bandit's store, open it with Bandit.open, whose log() is a table."
        )
    return file


def existing(path: FilePath) -> Path:
    """The path, once it is known to be a file with something in it."""
    file = as_path(path)
    if not os.path.isfile(file):
        raise SuiteError(f"{file} is a folder, not a file." if os.path.isdir(file) else f"There is no file {file}.")
    if not os.access(file, os.R_OK):
        raise SuiteError(f"There is no permission to read {file}.")
    if file.stat().st_size == 0:
        raise SuiteError(f"The file {file} is empty.")
    return file


@contextmanager
def atomic(path: FilePath) -> Iterator[IO[bytes]]:
    """A stream that replaces the file only once everything is written."""
    target = as_path(path).resolve()
    if os.path.exists(target) and not os.path.isfile(target):
        raise SuiteError(f"Can't write {path}: it is not an ordinary file.")
    if is_database(target):
        raise SuiteError(f"Can't write {path}: it belongs to a SQLite database, such as a bandit's store.")
    try:
        with temporary(target.parent, ".{}.part", lambda new: new.touch(exist_ok=False)) as draft:
            with draft.open("wb") as stream:
                if target.exists():
                    shutil.copymode(target, draft)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(target)
    except OSError as error:
        raise SuiteError(f"Can't write {path}: {error.strerror or error}.") from error
