"""Stores of format 1, several bandits in a store, and copies between stores."""

import json
import multiprocessing
import os
import shutil
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import pandas as pd
import pytest

import suite
from suite import SuiteError
from suite.bandits import UCB, Bandit, Thompson
from tests.bandits import writers
from tests.commands import data, run
from tests.saved import FOLDER
from tests.saved.bandits import figures, served


def linear_figures(live):
    log, summary = live.log()[["propensity", "reward", "x", "unit"]], live.summary()[["chosen", "n", "mean", "low"]]
    return [*summary.to_numpy().ravel(), *log.to_numpy().ravel()]


# The first has no periods or totals, and the second has them.
STORED = {"1/bandit_store": figures, "1/bandit_linear_store": linear_figures, "2/bandit_store": figures}


def assert_whole(store, sample):
    with Bandit.open(store) as live:
        expected = json.loads((FOLDER.parent / f"{sample}.json").read_text())
        assert STORED[sample](live) == pytest.approx(expected, rel=1e-5, nan_ok=True)
        log, timeline = live.log(), live.status().timeline()
        assert timeline[["chosen", "n"]].sum().tolist() == [len(log), log["reward"].count()]
        assert (timeline["average"] * timeline["n"]).sum() == pytest.approx(log["reward"].sum())


def copied(sample, path):
    return shutil.copyfile(FOLDER.parent / f"{sample}.db", path)


@pytest.mark.parametrize("sample", STORED)
def test_a_stored_sample_opens_whole_and_is_copied_whole(sample, database, tmp_path):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(assert_whole, [copied(sample, tmp_path / "a.db")] * 3, [sample] * 3, timeout=90))
    assert data("bandit", "copy", tmp_path / "a.db", database) == data("bandit", "status", tmp_path / "a.db")
    assert_whole(database, sample)


def test_an_upgraded_store_takes_the_new_arguments(tmp_path):
    with Bandit(
        ["a", "b", "c"],
        Thompson(suite.conjugate.Beta(2, 3), discount=0.99),
        store=copied("1/bandit_store", tmp_path / "a"),
    ) as live:
        assert live.choose(unit="u", eligible=[4]) == live.choose(unit="u") == (23, 4)
    with Bandit.open(copied("1/bandit_linear_store", tmp_path / "b")) as live:
        assert live.reward(1, 0.5).accepted and live.choose([0, 0]).id == 121
        with pytest.raises(SuiteError, match="feature is named 'unit'"):
            live.choose([0, 0], unit="u")


@pytest.mark.parametrize("sample", ["1/bandit_store", "1/bandit_linear_store"])
def test_a_kill_at_any_statement_of_the_migration_does_no_damage(sample, tmp_path):
    context, formats = multiprocessing.get_context("forkserver"), []
    context.set_forkserver_preload(["suite.bandits"])
    for statement in count():
        child = context.Process(
            target=writers.open_and_die, args=(path := copied(sample, tmp_path / f"{statement}"), statement)
        )
        child.start()
        child.join(90)
        with closing(sqlite3.connect(path)) as file:
            assert file.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            formats.append(file.execute("PRAGMA user_version").fetchone()[0])
            tables = [name for (name,) in file.execute("SELECT name FROM sqlite_master")]
            assert ("names" in tables) == ("choices_by_unit" in tables) == (formats[-1] == 2)
        assert_whole(path, sample)
        if formats[-1] == 2:
            break
        assert child.exitcode == -9
    assert formats.count(1) > 15


def test_an_old_store_that_is_read_only_is_read_and_left_alone(tmp_path, monkeypatch):
    path, access = copied("1/bandit_store", tmp_path / "a.db"), os.access
    monkeypatch.setattr(
        os, "access", lambda file, mode: mode != os.W_OK and access(file, mode)
    )  # Root writes anything.
    with Bandit.open(path) as live:
        assert len(live.log()) == 22
        with pytest.raises(SuiteError, match="readonly"):
            live.choose()
    assert path.read_bytes() == (FOLDER / "bandit_store.db").read_bytes()


def test_named_bandits_keep_apart(lasting):
    names = ["offers", 'e-mail "subjects"; 100% {x}?', "ünï"]
    with ThreadPoolExecutor(6) as pool:
        made = list(pool.map(lambda name: Bandit([name, "b"], UCB(), store=lasting, name=name), names * 2, timeout=90))
    for size, live in enumerate(made[:3], 1):
        assert list(live.choose_many(size)["id"]) == list(range(1, size + 1))
    assert [len(live.log()) for live in made] == [1, 2, 3] * 2 and len(Bandit.open(lasting, name=" Offers").log()) == 1
    with pytest.raises(SuiteError, match="several bandits, so name one.*'offers'"):
        Bandit.open(lasting)
    Bandit(["z"], store=lasting).close()
    assert Bandit.open(lasting).arms == ["z"]
    for bad in ("", " ", 7, "a\nb", "x" * 201):
        with pytest.raises(SuiteError, match="name must be"):
            Bandit(["a"], store=lasting, name=bad)


def test_a_copy_carries_on_from_any_store_to_any_other(store, lasting, tmp_path):
    source = served(store)
    source.save(tmp_path / "saved")
    for at, live in enumerate((source, suite.load(tmp_path / "saved"))):
        copy = live.copy_to(lasting, name=f"copy {at}")
        assert copy.log().equals(source.log()) and copy.strategy == source.strategy and copy.floor == 0.05
        pd.testing.assert_frame_equal(copy.summary(), source.summary())
        pd.testing.assert_frame_equal(copy.status().timeline(), source.status().timeline())
        context = {"age": 30, "device": "ios"}
        assert copy.choose(context, unit="user 3") == source.choose(context, unit="user 3")
        assert copy.choose(context).id == 61 and copy.reward(60, 1).accepted and copy.summary()["n"].sum() == 56
    with pytest.raises(SuiteError, match="already has a bandit named 'copy 0'"):
        source.copy_to(lasting, name="copy 0")


def test_a_copy_that_is_cut_short_leaves_nothing(lasting, monkeypatch):
    source = served()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("suite.bandits.ledger.tables.Tables._add", lambda *_: signal.raise_signal(signal.SIGINT))
        source.copy_to(lasting)
    assert run("bandit", "status", lasting).code == 2
    assert len(source.copy_to(lasting).log()) == 60


def test_ids_that_were_skipped_survive_a_copy(database, tmp_path):
    now = [0.0]
    live = Bandit(["a"], UCB(), store=database, window=10, clock=lambda: now[0])
    live.choose()
    live._ledger._server.run("SELECT setval('choices_id_seq', 40)")
    now[0] = 5
    live.reward(live.choose().id, 1)
    now[0] = 11
    live.save(tmp_path / "saved")
    copy = live.copy_to(tmp_path / "a.db")
    assert copy.status().pending == 1
    now[0] = 16
    for each in (live, copy, suite.load(tmp_path / "saved")):
        assert each.log()[["id", "reward"]].to_numpy().tolist() == [[1, 0], [41, 1]] and each.choose().id == 42
        with pytest.raises(SuiteError, match="Unknown choice id 7"):
            each.reward(7, 1)
