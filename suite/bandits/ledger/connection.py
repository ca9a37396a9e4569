"""A connection to PostgreSQL that comes back after a drop, and whose errors never show a password."""

from __future__ import annotations

import math
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from suite.bandits.ledger.records import StoreUnavailable
from suite.bandits.ledger.tables import Row
from suite.core.addresses import hidden
from suite.core.errors import SuiteError, shown

Answer = TypeVar("Answer")
SCHEMA = "suite_bandits"
WAIT_SECONDS = 20.0  # For a server that is restarting.
# A peer that has gone silent is noticed within half a minute. An address may set these itself.
DEFAULTS = {"connect_timeout": "10", "keepalives_idle": "10", "keepalives_interval": "5", "tcp_user_timeout": "30000"}
SESSION = (
    f"SET search_path = {SCHEMA}; SET default_transaction_isolation = 'read committed'; SET extra_float_digits = 3; "
    "SET jit = off; SET lock_timeout = '60s'; SET idle_in_transaction_session_timeout = '60s'; "
    # Each statement has an index made for it, and a plan that was made while the log was short must not outlast that.
    "SET enable_seqscan = off; SET plan_cache_mode = force_generic_plan; "
    # Otherwise a crash of the server could lose what it had acknowledged.
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
)
ESCAPING = "In a password, write @ as %40, / as %2F and % as %25, or set it in PGPASSWORD."
_MISTAKEN = re.compile("authentication failed|no password|does not exist|pg_hba")  # A failed connection has no code.


class Dropped(Exception):
    """The connection failed, so the last statement or transaction may or may not have been committed."""


class Clashed(Exception):
    """Another worker got there first. Nothing was changed, and the work can be run again."""


class Busy(StoreUnavailable):
    """A lock wasn't free in time."""


class ReadOnly(SuiteError):
    """This role, or this server, takes no changes."""


class Connection:
    """It connects on first use, and again after ``close`` or a drop."""

    _cursor: psycopg.Cursor[Row] | None = None

    def __init__(self, address: str) -> None:
        address = re.sub(r"(?i)^postgres(ql)?(\+\w+)?://", "postgresql://", address.strip())
        unknown: list[str] = []
        try:
            settings = conninfo_to_dict(address)
        except (psycopg.Error, ValueError) as error:
            settings, unknown = {}, re.findall(r'URI query parameter: "(\w+)"', str(error))
        if not settings and unknown and f"{unknown[0]}=" in address.rpartition("@")[2]:
            raise SuiteError(f"The store's address has the option {shown(unknown[0])}, which PostgreSQL doesn't know.")
        where = {name: str(settings.get(name) or "") for name in ("host", "port", "dbname")}
        # Past an unescaped @ or /, part of a password would be taken for the server's name, and be sent or shown.
        if not settings or "@" in "".join(where.values()) or not re.fullmatch(r"[\d,]*", where["port"]):
            raise SuiteError(f"The store's address is not of the form postgresql://user@host:port/database. {ESCAPING}")
        server = where["host"] + f":{where['port']}" * bool(where["port"])
        self.place = f"PostgreSQL database {where['dbname']}".strip() + f" at {server}" * bool(server)
        defaults = {x: value for x, value in DEFAULTS.items() if f"PG{x.upper()}" not in os.environ}
        options = {"fallback_application_name": "suite", **defaults, **settings, "client_encoding": "UTF8"}
        secrets = [str(value) for name, value in settings.items() if "password" in name]
        # Closures, so that no listing of an object's attributes shows the password.
        self._conninfo: Callable[[], str] = lambda: make_conninfo("", **options)
        self._hidden: Callable[[str], str] = lambda text: hidden(text, address, secrets)
        self._down_since = math.inf
        self.connections = self.drops = 0  # How many have been made, and lost.

    @property
    def connected(self) -> bool:
        """As far as is known."""
        return self._cursor is not None

    def _open(self) -> psycopg.Cursor[Row]:
        cursor = psycopg.connect(self._conninfo(), autocommit=True).cursor()
        try:
            cursor.execute(SESSION)
        except BaseException:
            cursor.connection.close()
            raise
        self._cursor, self.connections, self._down_since = cursor, self.connections + 1, math.inf
        return cursor

    def run(self, statement: str, values: Row = ()) -> list[Row]:
        """The rows that one statement gives."""
        try:
            cursor = (self._cursor or self._open()).execute(statement, values or None)
            return cursor.fetchall() if cursor.rownumber is not None else []
        except psycopg.Error as error:
            fault = self._fault(error)
        raise fault  # Outside the handler, so that the driver's own error, which holds the address, isn't attached.

    def run_many(self, statement: str, rows: Iterable[Row]) -> None:
        """One statement for each row or, for COPY, with them all."""
        try:
            cursor = self._cursor or self._open()
            if not statement.startswith("COPY"):
                cursor.executemany(statement, rows)
                return
            with cursor.copy(statement) as copy:
                for row in rows:
                    copy.write_row(row)
            return
        except psycopg.Error as error:
            fault = self._fault(error)
        raise fault

    def _fault(self, error: psycopg.Error) -> Exception:
        reason, errors = self._hidden(str(error).strip().partition("\n")[0]).rstrip("."), psycopg.errors
        if self._cursor is None or self._cursor.connection.closed:
            self.close()
            self.drops, self._down_since = self.drops + 1, min(self._down_since, time.monotonic())
            refusal = SuiteError if _MISTAKEN.search(reason) else StoreUnavailable
            return Dropped(reason) if self.connections else refusal(f"Can't connect to {self.place}: {reason}.")
        if isinstance(error, errors.UniqueViolation | errors.DeadlockDetected):
            return Clashed(reason)
        refusal = Busy if isinstance(error, errors.LockNotAvailable) else SuiteError
        if isinstance(error, errors.InsufficientPrivilege | errors.ReadOnlySqlTransaction):
            refusal = ReadOnly
        return refusal(f"Can't use {self.place} as a bandit's store: {reason}. Nothing was changed.")

    @contextmanager
    def atomic(self, begin: str = "BEGIN") -> Iterator[None]:
        """A transaction. A connection that was lost while idle is made again first."""
        try:
            self.retried(lambda: self.run(begin))
            yield
            self.run("COMMIT")
        except BaseException:
            if self._cursor is not None:
                try:
                    self._cursor.connection.rollback()
                except psycopg.Error:
                    self.close()
            raise

    def retried(self, work: Callable[[], Answer]) -> Answer:
        """Run work that is safe to repeat, until the server is back or the wait is over."""
        deadline, pause = None, 0.0
        while True:
            try:
                return work()
            except (Dropped, Clashed) as error:
                deadline = deadline or time.monotonic() + WAIT_SECONDS
                # Once the server has been down for that long, calls fail at once and don't pile up.
                if time.monotonic() > min(deadline, self._down_since + WAIT_SECONDS):
                    raise self.given_up(error) from None
                time.sleep(pause)
                pause = min(2 * pause + 0.002, 0.25)

    def given_up(self, error: Exception) -> SuiteError:
        """The refusal of a call that was cut off."""
        if isinstance(error, Clashed):
            return StoreUnavailable(
                f"Other workers kept clashing with this call in {self.place}: {error}. Try it again."
            )
        return StoreUnavailable(
            f"Lost the connection to {self.place}: {error}. A change may or may not have taken effect. It is safe to "
            "send a reward again, or to choose again for a unit."
        )

    def close(self) -> None:
        """Hang up."""
        cursor, self._cursor = self._cursor, None
        if cursor is not None:
            with suppress(psycopg.Error):
                cursor.connection.close()

    __del__ = close
