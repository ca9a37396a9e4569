"""From ``store=`` to a ledger, which must agree with whatever else the caller gave."""

import json
import os
import re

from suite.bandits.ledger.records import Contents
from suite.bandits.ledger.sqlite import SQLite
from suite.bandits.ledger.tables import Tables
from suite.bandits.strategies.base import Strategy
from suite.bandits.strategies.registry import strategy_from
from suite.core.addresses import is_address
from suite.core.errors import SuiteError, listing, shown
from suite.core.extras import require
from suite.core.files import FilePath, as_path, existing
from suite.core.names import fold

LONGEST_NAME = 200


def opened(
    store: FilePath, name: str | None, seed: int, strategy: Strategy | None, start: Contents | None, new: bool = False
) -> Tables:
    """The named bandit of a file or a server, created from ``start`` if it is absent. With ``new``, it must be."""
    if name is not None and not (
        isinstance(name, str) and 0 < len(name.strip()) <= LONGEST_NAME and name.isprintable()
    ):
        raise SuiteError(f"name must be text of 1 to {LONGEST_NAME} characters, not {shown(name)}.")
    ledger = _database(store, seed, creating=start is not None)
    try:
        ledger.open(name and name.strip(), strategy, start, new)
        _compare(ledger, start)
    except BaseException:
        ledger.close()
        raise
    return ledger


def _database(store: FilePath, seed: int, creating: bool) -> Tables:
    if not is_address(store):
        return SQLite((as_path(store) if creating else existing(store)).absolute(), seed)
    if not isinstance(store, str) or not re.match(r"(?i)\s*(postgres(ql)?(\+\w+)?://|\w+\s*=)", store):
        raise SuiteError(
            "A store is the path of a SQLite file, or text of the form postgresql://user@host:port/database. This is "
            + ("another kind of address." if isinstance(store, str) else "an address that was made into a path.")
        )
    require("psycopg", "postgres", "A PostgreSQL store")
    from suite.bandits.ledger.postgres import Postgres

    return Postgres(os.fspath(store), seed)


def _compare(ledger: Tables, start: Contents | None) -> None:
    def refuse(stored: object, given: object, remedy: str = "") -> SuiteError:
        return SuiteError(
            f"The bandit in {ledger.place} was made for {stored}, not {given}. Use Bandit.open to take it as it is"
            f"{remedy}, or give another store or name."
        )

    stored, state, window = ledger.settings["strategy"], ledger.state, ledger.window
    # A store that doesn't say whether its prior was given suits both readings.
    if {"given": True} | json.loads(json.dumps(ledger.strategy.settings())) != {"given": True} | stored:
        raise refuse(strategy_from(stored), ledger.strategy)
    if start is None:
        return
    if start.window is not None and start.window != window:
        raise refuse(f"a window of {window:g} s" if window else "no window", f"one of {start.window:g} s")
    if (floor := start.state.floor) and floor not in (state.floor, ledger.origin.floor):
        raise refuse(f"a floor of {state.floor:g}", f"one of {floor:g}", " and set_floor to change it")
    active, given = [state.arms[arm] for arm in state.active()], start.origin
    if set(map(fold, given.arms)) not in [set(map(fold, x)) for x in (ledger.origin.arms, state.arms, active)]:
        raise refuse(f"the arms {listing(active)}", listing(given.arms))
    if any(given.counted) and sorted(given.counted) != sorted(ledger.origin.counted):
        raise refuse(f"a start from {sum(ledger.origin.counted):,} rewards", f"these {sum(given.counted):,}")
