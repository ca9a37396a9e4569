"""The ledger in a database's tables, whichever the database. docs/bandit-stores.md describes the format."""

from __future__ import annotations

import json
import threading
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar, TypeAlias

import numpy as np

from suite.bandits.ledger import forking
from suite.bandits.ledger.base import Ledger
from suite.bandits.ledger.records import Contents, Entry, Origin, State, rewards_of
from suite.bandits.periods import Period, Totals, totals_of
from suite.bandits.strategies.base import Strategy
from suite.bandits.strategies.registry import strategy_from
from suite.core.arrays import Array
from suite.core.errors import SuiteError, listing, shown
from suite.core.names import fold

Row: TypeAlias = Sequence[Any]
FORMAT = 2
APPLICATION = int.from_bytes(b"SUBA")
UNNAMED = "default"
AT_ONCE = 20_000
UNWRITTEN = ("memory", "past", "past_contexts")  # Parts of the state that are kept elsewhere.
NAMES = "names (number INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, lineup INTEGER NOT NULL)"
TABLES = {
    "bandit": "(settings TEXT NOT NULL, state TEXT NOT NULL, revision BIGINT NOT NULL)",
    "arrays": "(name TEXT PRIMARY KEY, revision BIGINT NOT NULL, shape TEXT NOT NULL, data {BYTES} NOT NULL)",
    "choices": "(id {SERIAL} PRIMARY KEY, arm INTEGER NOT NULL, time FLOAT NOT NULL, context TEXT, "
    "propensity FLOAT NOT NULL CHECK (propensity > 0), received FLOAT, reward FLOAT)",
    "periods": "(first BIGINT PRIMARY KEY, origin BIGINT NOT NULL, chosen TEXT NOT NULL)",
    "totals": "(first BIGINT, arm INTEGER, part INTEGER, value FLOAT NOT NULL, PRIMARY KEY (first, arm, part))",
}
DETAILS = (
    *(
        f"ALTER TABLE {{choices}} ADD COLUMN {column}"
        for column in ("lineup INTEGER", "eligible TEXT", "unit TEXT", "priority INTEGER")
    ),
    "CREATE UNIQUE INDEX {choices}_by_unit ON {choices} (unit, priority) WHERE unit IS NOT NULL",
)
CHOSEN = "arm, time, context, propensity, lineup, eligible, unit, priority"  # What is known when a choice is made.
COLUMNS = f"id, {CHOSEN}, received, reward"


class Tables(Ledger):
    """Statements name a table in braces, since each bandit of a database has its own. Opening never reads the log.

    ``dialect`` has the few other phrases in which the databases differ.
    """

    dialect: ClassVar[Mapping[str, str]]

    def __init__(self, place: str, seed: int) -> None:
        """``place`` names the database in messages."""
        self.place, self._seed, self._lock = place, seed, threading.RLock()
        self._revision, self._written = -1, dict[str, bytes]()
        self._past_contexts: Array | None = None
        self._use(1)
        forking.watch(self, self._lock)

    @abstractmethod
    def _run(self, statement: str, values: Row = ()) -> list[Row]:
        """The rows that a statement gives, once it is in this database's words."""

    @abstractmethod
    def _run_many(self, statement: str, rows: Iterable[Row]) -> None: ...

    @abstractmethod
    def _among(self, values: Sequence[object]) -> tuple[str, object]:
        """The words that test a column for being one of these, and their one parameter."""

    @abstractmethod
    def _catalogue(self, creating: bool) -> AbstractContextManager[object]:
        """A transaction on a database of the present format. One for ``creating`` is alone, and may make ``names``."""

    def _use(self, number: int) -> None:
        self._number, self._statements = number, dict[str, str]()
        self._words = {name: f"{name}_{number}" if number > 1 else name for name in TABLES}
        self._words |= {"NUMBER": str(number), **self.dialect}

    def _worded(self, statement: str) -> str:
        if (text := self._statements.get(statement)) is None:
            text = self._statements[statement] = statement.format(**self._words).replace("?", self._words["VALUE"])
        return text

    def open(
        self, name: str | None, strategy: Strategy | None, start: Contents | None = None, new: bool = False
    ) -> None:
        """Take up the named bandit, or create it from ``start``. With ``new``, it must not exist yet."""
        with self._lock:
            with self._catalogue(creating=False):
                number = self._find(name, start is not None)
            if start is not None and (new or not number):
                with self._catalogue(creating=True):
                    if (number := self._find(name, True)) and new:
                        raise SuiteError(
                            f"{self.place} already has a bandit named {shown(name or UNNAMED)}. Give another name."
                        )
                    number = number or self._create(name or UNNAMED, start)
            self._use(number)
            try:
                with self._catalogue(creating=False):
                    self.settings = json.loads(self._run("SELECT settings FROM {bandit}")[0][0])
                self.strategy = strategy or strategy_from(self.settings["strategy"])
                self.window, contexts = self.settings["window"], self.settings.get("contexts")
                self.origin = Origin(self.settings["arms"], self.settings["start"], self.settings.get("floor", 0.0))
                self._past_contexts = np.array(contexts) if contexts else None
                self._revision = -1
                with self.transaction(write=False):
                    pass
            except SuiteError:
                raise
            except (LookupError, TypeError, ValueError) as error:
                raise SuiteError(f"Can't use {self.place}: it is damaged ({error!r}).") from error

    def _names(self) -> dict[str, int]:
        return dict(map(tuple, self._run("SELECT name, number FROM names ORDER BY number")))

    def _find(self, name: str | None, optional: bool) -> int:
        """A bandit's number, or 0. With no name, a database's only bandit will do for opening."""
        names = self._names()
        if found := [number for known, number in names.items() if fold(known) == fold(name or UNNAMED)]:
            return found[0]
        if optional:
            return 0
        if name is None and len(names) == 1:
            return max(names.values())
        if not names:
            raise SuiteError(f"{self.place} holds no bandit. Create one with Bandit(arms, store=...).")
        wanted = (
            "several bandits, so name one (--source-name, to copy it)"
            if name is None
            else f"no bandit named {shown(name)}"
        )
        raise SuiteError(f"{self.place} has {wanted}. Its bandits are {listing(names)}.")

    def _create(self, name: str, start: Contents) -> int:
        self._use(max(self._names().values(), default=0) + 1)
        self.strategy, self.state, self._revision, self._written = start.strategy, start.state, 0, {}
        self._run("INSERT INTO names VALUES (?, ?, 0)", [self._number, name])
        for statement in (*(f"CREATE TABLE {{{table}}} {columns}" for table, columns in TABLES.items()), *DETAILS):
            self._run(statement)
        settings = {"strategy": start.strategy.settings(), "window": start.window}
        origin: dict[str, object] = {
            "arms": start.origin.arms,
            "start": start.origin.counted,
            "floor": start.origin.floor,
        }
        if start.state.past_contexts is not None:
            origin["contexts"] = start.state.past_contexts.tolist()
        self._run("INSERT INTO {bandit} VALUES (?, '', 0)", [json.dumps(settings | origin)])
        self._load((x.id, *self._chosen(x), x.received, x.reward) for x in start.entries)
        for period in start.periods:
            self.start_period(period)
        self._add(start.totals)
        self.altered()
        return self._number

    def _load(self, rows: Iterable[Row]) -> None:
        """Add rows of ``COLUMNS``."""
        self._run_many(f"INSERT INTO {{choices}} ({COLUMNS}) VALUES ({', '.join('?' * 11)})", rows)

    def _read(self) -> None:
        # One statement, so that the parts belong together even where no lock is held.
        rows = self._run(
            "SELECT NULL, revision, state, NULL FROM {bandit} WHERE revision <> ? "
            "UNION ALL SELECT name, revision, shape, data FROM {arrays} WHERE revision > ?",
            [self._revision] * 2,
        )
        memory = dict(self.state.memory) if rows and self._revision >= 0 else {}
        for name, _, shape, data in rows:
            if name is not None:
                memory[name] = np.frombuffer(data, "<f8").reshape(json.loads(shape)).astype(float)
                self._written[name] = data
        for name, revision, text, _ in rows:
            if name is None:
                self.state, self._revision = State(memory=memory, **json.loads(text)), revision
                self.state.past_contexts = self._past_contexts

    def _write(self) -> None:
        self._revision += 1
        text = json.dumps({name: value for name, value in vars(self.state).items() if name not in UNWRITTEN})
        self._run("UPDATE {bandit} SET state = ?, revision = ?", [text, self._revision])
        changed = []
        for name, values in self.state.memory.items():
            if (data := values.astype("<f8").tobytes()) != self._written.get(name):
                changed.append([name, self._revision, json.dumps(values.shape), data])
                self._written[name] = data
        self._run_many(
            "INSERT INTO {arrays} VALUES (?, ?, ?, ?) ON CONFLICT (name) "
            "DO UPDATE SET revision = excluded.revision, shape = excluded.shape, data = excluded.data",
            changed,
        )

    def _progress(self) -> tuple[int, int]:
        """Figures that ``tally`` and ``count`` move, and so show whether the state must be written."""
        return self.state.choices, self.state.closed

    def altered(self) -> None:
        lineup = len(self.state.changes)
        self._run("UPDATE names SET lineup = ? WHERE number = ? AND lineup <> ?", [lineup, self._number, lineup])
        self._write()

    def _chosen(self, entry: Entry) -> Row:
        """The values of ``CHOSEN``."""
        x, coding = entry, self.strategy._coding
        context = None if x.context is None else json.dumps(coding.values(x.context, x.labels))
        eligible = x.eligible and json.dumps(x.eligible, separators=(",", ":"))
        return x.arm, float(x.time), context, x.propensity, x.lineup, eligible, x.unit, x.priority

    def _entries(self, clause: str, values: Row) -> list[Entry]:
        found, coded = [], self.strategy._coding.row
        for row in self._run(f"SELECT {COLUMNS} FROM {{choices}} WHERE {clause}", values):
            choice, arm, time, features, propensity, lineup, eligible, unit, priority, received, reward = row
            context, labels = (None, ()) if features is None else coded(json.loads(features))
            allowed = eligible and tuple(json.loads(eligible))
            found.append(
                Entry(choice, arm, time, context, propensity, received, reward, labels, lineup, allowed, unit, priority)
            )
        return found

    def held(self, units: Sequence[str]) -> Mapping[str, Sequence[Entry]]:
        found: dict[str, list[Entry]] = {}
        among, values = self._among(units)
        for entry in self._entries(f"unit {among}", [values]):
            found.setdefault(entry.unit or "", []).append(entry)
        return found

    def find(self, choices: Sequence[int]) -> Sequence[Entry | None]:
        among, values = self._among(choices)
        return list(map({entry.id: entry for entry in self._entries(f"id {among}", [values])}.get, choices))

    def after(self, choice: int) -> Iterator[Entry]:
        while page := self._entries("id > ? AND id <= ? ORDER BY id LIMIT ?", [choice, self.state.last, AT_ONCE]):
            yield from page
            choice = page[-1].id

    def due(self, cutoff: float) -> Sequence[Entry]:
        start, end = self.state.last_closed, self.state.last
        page = "SELECT id, time FROM {choices} WHERE id > ? AND id <= ? ORDER BY id LIMIT ?"
        if start == end or (first := self._run(page, [start, end, 1])[0])[1] > cutoff:
            return []
        end = min(end, first[0] + AT_ONCE)
        later = "SELECT id FROM {choices} WHERE id > ? AND id <= ? AND time > ? ORDER BY id LIMIT 1"
        for (choice,) in self._run(later, [start, end, float(cutoff)]):
            end = choice - 1
        return self._entries("id > ? AND id <= ? ORDER BY id {LOCKED}", [start, end])

    def update(self, entries: Sequence[Entry]) -> None:
        rows = ((entry.received, entry.reward, entry.id) for entry in entries)
        self._run_many("UPDATE {choices} SET received = ?, reward = ? WHERE id = ?", rows)

    def keep_counted(self, entries: Sequence[Entry]) -> None:
        self.update(entries)
        rewards = rewards_of(entries, self.strategy._coding.width)
        firsts = self._run(
            "SELECT first FROM {periods} WHERE first BETWEEN (SELECT max(first) FROM {periods} WHERE first <= ?) AND ? "
            "ORDER BY first",
            [int(rewards[:, 0].min()), int(rewards[:, 0].max())],
        )
        self._add(totals_of(rewards, [first for (first,) in firsts]))

    def _add(self, totals: Totals) -> None:
        self._run_many(
            "INSERT INTO {totals} VALUES (?, ?, ?, ?) ON CONFLICT (first, arm, part) "
            "DO UPDATE SET value = {totals}.value + excluded.value",
            (
                (int(first), int(arm), part, value)
                for first, arm, *sums in totals.tolist()
                for part, value in enumerate(sums)
                if value  # Most of a label's terms are 0.
            ),
        )

    def totals(self) -> Totals:
        rows = np.array(self._run("SELECT * FROM {totals}"), float).reshape(-1, 4)
        groups, within = np.unique(rows[:, :2], axis=0, return_inverse=True)
        sums = np.zeros((len(groups), 2 + self.strategy._coding.width))
        sums[within.ravel(), rows[:, 2].astype(int)] = rows[:, 3]
        return np.hstack([groups, sums])

    def periods(self) -> list[Period]:
        rows = self._run(
            "SELECT first, origin, chosen, (SELECT time FROM {choices} WHERE id >= first ORDER BY id LIMIT 1) "
            "FROM {periods} ORDER BY first"
        )
        return [Period(first, origin, json.loads(chosen), time) for first, origin, chosen, time in rows]

    def last_period(self) -> Period:
        return Period(*self._run("SELECT first, origin FROM {periods} ORDER BY first DESC LIMIT 1")[0])

    def start_period(self, period: Period) -> None:
        self._run(
            "INSERT INTO {periods} VALUES (?, ?, ?) ON CONFLICT (first) "
            "DO UPDATE SET origin = excluded.origin, chosen = excluded.chosen",
            [period.first, period.origin, json.dumps(list(period.chosen))],
        )

    def _require_format(self, version: int) -> None:
        if version > FORMAT:
            raise SuiteError(f"A newer suite wrote {self.place} (format {version}; this reads {FORMAT}). Upgrade.")
