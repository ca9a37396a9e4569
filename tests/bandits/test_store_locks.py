"""A process reads its own open store, while others come and go."""

import gc
import os
import shutil
import subprocess
import sys
from contextlib import suppress

import pytest

import suite
from suite import SuiteError, ab, bandits, graphs
from suite.bandits import Bandit, EpsilonGreedy
from suite.bandits.ledger import locks
from tests.bandits.test_store import PATIENCE, audit, children
from tests.commands import run

linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has locks that belong to a descriptor")


def linked(store, name):
    os.link(store, store.with_name(name))
    return store.with_name(name)


READERS = {
    "evaluate": lambda store: bandits.evaluate(store),
    "load": suite.load,
    "table": lambda store: ab.analyze(store, "arm", "reward"),
    "history": Bandit.from_history,
    "workbook": lambda store: Bandit.from_history(linked(store, "a.xlsx")),
    "parquet": lambda store: Bandit.from_history(linked(store, "a.parquet").parent),
    "network": lambda store: graphs.read(linked(store, "a.bif")),
    "command": lambda store: run("bandit", "evaluate", store),
    "second bandit": lambda store: Bandit.open(store).close(),
}


def play(live, times=20):
    for _ in range(times):
        choice = live.choose()
        live.reward(choice.id, choice.id % 2)


def others_leave_nothing_lost(store, read):
    with Bandit(["a", "b"], EpsilonGreedy(1), store=store, rng=0) as live:
        play(live)
        with suppress(SuiteError):
            read(store)
        # The last connection to close deletes the log, and it must not take itself for the last.
        visit = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute('SELECT * FROM bandit').connection.close()"
        subprocess.run([sys.executable, "-c", visit, store], check=True, timeout=PATIENCE)
        return os.path.exists(f"{store}-wal")


@pytest.mark.parametrize("reader", READERS)
def test_no_reader_drops_the_locks_of_sqlite(reader, tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "SHARED", {})
    assert others_leave_nothing_lost(tmp_path / "a.db", READERS[reader])


@linux
@pytest.mark.parametrize("second_lock", [True, False])
def test_only_the_second_lock_outlasts_a_copy(second_lock, tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "SHARED", locks.SHARED if second_lock else {})
    copy = lambda store: shutil.copy(store, tmp_path / "copy")  # noqa: E731
    assert others_leave_nothing_lost(tmp_path / "a.db", copy) == second_lock


@linux
def test_every_choice_is_kept_after_the_whole_folder_is_copied(tmp_path):
    (folder := tmp_path / "live").mkdir()
    receipts = [tmp_path / f"{writer}.txt" for writer in range(3)]
    with Bandit(["a", "b", "c"], EpsilonGreedy(0.5), store=folder / "a.db", rng=0) as live:
        for number, path in enumerate(receipts):
            play(live)
            shutil.copytree(folder, tmp_path / f"backup{number}")
            with children((folder / "a.db", path, 10)) as (child,):
                child.join(PATIENCE)
                assert child.exitcode == 0
    assert len(audit(folder / "a.db", receipts)[0]) == 90
    assert os.listdir(folder) == ["a.db"]


@linux
def test_closed_and_forgotten_stores_keep_no_descriptors(tmp_path):
    def opened():
        return [
            name for name in os.listdir("/proc/self/fd") if str(tmp_path) in os.path.realpath(f"/proc/self/fd/{name}")
        ]

    for number in range(5):
        play(Bandit(["a", "b"], EpsilonGreedy(1), store=tmp_path / f"{number}.db"), 1)
    gc.collect()
    Bandit.open(tmp_path / "0.db").close()
    assert opened() == []


@pytest.mark.parametrize("ending", ["", "-wal", "-shm"])
def test_nothing_reads_or_writes_over_a_store(ending, tmp_path):
    with Bandit(["a", "b"], EpsilonGreedy(1), store=tmp_path / "a.db", rng=0) as live:
        play(live)
        for misuse in (suite.load, live.save, suite.conjugate.Beta(1, 1).save):
            with pytest.raises(SuiteError, match="SQLite database"):
                misuse(tmp_path / f"a.db{ending}")
        assert bandits.evaluate(tmp_path / "a.db", rng=0).rows == 20
