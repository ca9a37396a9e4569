"""Bringing a SQLite store of format 1 up to format 2, in one transaction, so that a kill leaves one or the other."""

import json
import sqlite3
from collections.abc import Iterator

import numpy as np

from suite.bandits.ledger.tables import AT_ONCE, DETAILS, NAMES, TABLES, UNNAMED
from suite.bandits.periods import Period, added, described, regular, totals_of
from suite.core.arrays import Array
from suite.core.errors import SuiteError


def upgrade(file: sqlite3.Connection, place: str) -> None:
    """Every row stays as it is. The tables gain columns, and what format 1 may lack is worked out from its log."""
    with file:
        file.execute("BEGIN IMMEDIATE")
        if file.execute("PRAGMA user_version").fetchone()[0] != 1:  # Another process was quicker.
            return
        try:
            _add_periods(file)
        except (LookupError, TypeError, ValueError) as error:
            raise SuiteError(f"Can't use {place}: it is damaged ({error!r}).") from error
        for statement in DETAILS:
            file.execute(statement.format(choices="choices"))
        file.execute(f"CREATE TABLE {NAMES}")
        file.execute("INSERT INTO names VALUES (1, ?, 0)", [UNNAMED])
        file.execute("PRAGMA user_version = 2")


def _add_periods(file: sqlite3.Connection) -> None:
    state = json.loads(file.execute("SELECT state FROM bandit").fetchone()[0])
    if file.execute("SELECT 1 FROM sqlite_master WHERE name = 'totals'").fetchall():
        periods = [Period(*row) for row in file.execute("SELECT first, origin FROM periods ORDER BY first").fetchall()]
        file.execute("DROP TABLE periods")
    else:
        periods = regular(state["choices"])
        _add_totals(file, [period.first for period in periods])
    file.execute(f"CREATE TABLE periods {TABLES['periods']}")
    filled = described(periods, _blocks(file, "SELECT id, arm, time FROM choices ORDER BY id"), len(state["arms"]))
    file.executemany(
        "INSERT INTO periods VALUES (?, ?, ?)", [(x.first, x.origin, json.dumps(x.chosen)) for x in filled]
    )


def _add_totals(file: sqlite3.Connection, firsts: list[int]) -> None:
    first = file.execute("SELECT context FROM choices LIMIT 1").fetchone()
    width = len(json.loads(first[0])) if first and first[0] else 0
    features = "".join(f", json_extract(context, '$[{at}]')" for at in range(width))
    blocks = _blocks(file, f"SELECT id, arm, reward{features} FROM choices WHERE reward IS NOT NULL")
    totals = added(np.vstack([np.empty((0, 4 + width)), *(totals_of(block, firsts) for block in blocks)]))
    file.execute(f"CREATE TABLE totals {TABLES['totals']}")
    rows = ((int(first), int(arm), *part) for first, arm, *sums in totals.tolist() for part in enumerate(sums))
    file.executemany("INSERT INTO totals VALUES (?, ?, ?, ?)", rows)


def _blocks(file: sqlite3.Connection, query: str) -> Iterator[Array]:
    found = file.execute(query)
    while rows := found.fetchmany(AT_ONCE):
        yield np.array(rows, float)
