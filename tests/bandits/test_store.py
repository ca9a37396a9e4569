import json
import multiprocessing
import shutil
import sqlite3
import time
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from suite import SuiteError
from suite.bandits import UCB, Bandit, EpsilonGreedy, Greedy, LinearThompson, StoreUnavailable, Thompson
from suite.conjugate import Gamma
from tests.bandits import writers
from tests.saved import FOLDER
from tests.saved.bandits import figures

PATIENCE = 90


@contextmanager
def children(*jobs):
    """Writers forked from one server that has done the imports."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["suite.bandits"])
    together = context.Barrier(len(jobs)) if len(jobs) > 1 else None
    started = []
    try:
        for job in jobs:
            child = context.Process(target=writers.write, args=(*job, together), daemon=True)
            child.start()
            started.append(child)
        yield started
    finally:
        for child in started:
            child.kill()
            child.join(PATIENCE)


def audit(store, receipts):
    log, acknowledged = writers.audit(store, receipts)
    if isinstance(store, Path):
        assert list(log.index) == list(range(1, len(log) + 1))
        with closing(sqlite3.connect(store)) as file:
            assert file.execute("PRAGMA integrity_check").fetchone() == ("ok",)
    return log, acknowledged


def test_a_writer_killed_again_and_again_loses_and_doubles_nothing(lasting, tmp_path):
    receipts = [tmp_path / f"{life}.txt" for life in range(12)]
    for path, pause in zip(receipts, np.random.default_rng(0).uniform(0, 0.05, 12), strict=True):
        with children((lasting, path, 100_000)) as (child,):
            deadline = time.monotonic() + PATIENCE
            while not (path.exists() and path.stat().st_size):
                assert child.is_alive() and time.monotonic() < deadline
                time.sleep(0.002)
            time.sleep(pause)
        assert child.exitcode == -9
    log, acknowledged = audit(lasting, receipts)
    assert 12 <= len(acknowledged["chose"]) <= len(log) <= len(acknowledged["chose"]) + 12


def test_four_writers_create_and_share_one_store(lasting, tmp_path):
    receipts = [tmp_path / f"{writer}.txt" for writer in range(4)]
    with children(*((lasting, path, 40) for path in receipts)) as started:
        deadline = time.monotonic() + PATIENCE
        for child in started:
            child.join(max(deadline - time.monotonic(), 0))
        assert [child.exitcode for child in started] == [0] * 4
    log, acknowledged = audit(lasting, receipts)
    assert len(log) == len(acknowledged["chose"]) == len(acknowledged["paid"]) == 160


def test_a_forked_worker_keeps_its_writes_when_the_parent_closes(lasting):
    live, context = Bandit(["a"], Greedy(), store=lasting), multiprocessing.get_context("fork")
    turn = context.Barrier(2, timeout=PATIENCE)
    child = context.Process(target=lambda: [live.choose(), turn.wait(), turn.wait(), live.choose()], daemon=True)
    live.choose()
    child.start()
    try:
        turn.wait()
        live.close()
        turn.wait()
        child.join(PATIENCE)
        assert child.exitcode == 0
    finally:
        child.kill()
        child.join(PATIENCE)
    assert live.choose().id == 4


def test_the_released_format_keeps_opening(tmp_path):
    shutil.copy(FOLDER / "bandit_store.db", tmp_path / "a.db")
    with Bandit.open(tmp_path / "a.db") as live:
        expected = json.loads((FOLDER / "bandit_store.json").read_text())
        assert figures(live) == pytest.approx(expected, rel=1e-5, nan_ok=True)
        assert set(live.log()["status"]) == {"rewarded", "expired", "late", "held", "pending"}
        assert live.arms == ["a", "c", 4] and live.choose().id == 23 and live.reward(22, 0).accepted


@pytest.mark.parametrize(
    "strategy",
    [Thompson(), Thompson(Gamma(2, 1)), Thompson("real"), Greedy(step=0.5), UCB(), LinearThompson("x")],
    ids=repr,
)
def test_reopening_carries_on_and_logs_the_chance_that_each_choice_had(strategy, lasting):
    context, chances = [0.5] if strategy.context_names else None, []
    first = Bandit(["a", 2], strategy, store=lasting, rng=0)
    for step in range(6):
        with Bandit.open(lasting, rng=0) as live:
            shares, choice = first.allocation(context), live.choose(context)
            chances.append(shares.to_dict()[choice.arm])
            live.reward(str(choice.id), step % 2)
            assert live.strategy == first.strategy
    assert list(first.log()["propensity"]) == pytest.approx(chances) and first.summary()["n"].sum() == 6


def test_reopening_with_one_seed_does_not_replay_the_draws(lasting):
    def session():
        with Bandit(range(50), EpsilonGreedy(1), store=lasting, rng=0) as live:
            return tuple(live.choose().arm for _ in range(5))

    assert len({session() for _ in range(4)}) == 4


def test_opening_and_choosing_do_no_more_work_as_the_log_grows(tmp_path, monkeypatch):
    connect, steps = sqlite3.connect, []

    def counting(*arguments, **options):
        file = connect(*arguments, **options)
        file.set_progress_handler(lambda: steps.append(1), 1)
        return file

    def work(more):
        with Bandit(["a", "b"], UCB(), store=tmp_path / "a.db", window=1e6) as live:
            live.choose_many(more)
        with monkeypatch.context() as patch:
            patch.setattr(sqlite3, "connect", counting)
            steps.clear()
            with Bandit.open(tmp_path / "a.db") as live:
                live.reward(live.choose().id, 1)
                live.summary()
        return len(steps)

    assert 0 < work(10) * 1.2 > work(5000)  # The longer log has one more period to start and to read.


def test_a_store_for_something_else_is_refused_and_left_alone(tmp_path):
    store = tmp_path / "a.db"
    with Bandit(["a", "b"], UCB(), store=store) as live:
        live.add_arm("c")
        live.retire_arm("a")
    for arms in (["b", "a"], ["a", "b", "c"], ["b", "c"]):
        with Bandit(arms, UCB(), store=store) as live:
            assert live.arms == ["b", "c"]
    before, history = store.read_bytes(), pd.DataFrame({"arm": ["a", "b"], "reward": [1, 0]})
    for attempt, message in [
        (lambda: Bandit(["a", "z"], UCB(), store=store), "the arms 'b', 'c', not 'a', 'z'"),
        (lambda: Bandit(["a", "b"], UCB(c=1), store=store), r"made for UCB\(\), not UCB\(c=1.0\)"),
        (lambda: Bandit(["a", "b"], UCB(), store=store, window=5), "no window"),
        (lambda: Bandit.from_history(history, UCB(), store=store), "a start from 0 rewards"),
        (lambda: Bandit.open(store).save(store), "such as a bandit's store"),
    ]:
        with pytest.raises(SuiteError, match=message):
            attempt()
    assert store.read_bytes() == before


def test_other_files_are_refused_and_left_alone(tmp_path):
    Bandit(["a"], store=tmp_path / "newer").close()
    (tmp_path / "cut").write_bytes((tmp_path / "newer").read_bytes()[:5000])
    (tmp_path / "text").write_text("arm,reward\n" * 100)
    for name, sql in [("newer", "PRAGMA user_version = 3"), ("foreign", "CREATE TABLE t (x)")]:
        with closing(sqlite3.connect(tmp_path / name)) as file:
            file.execute(sql)
    for name, message in [
        ("newer", "format 3"),
        ("foreign", "not a bandit's"),
        ("text", "not a database"),
        ("cut", "Can't use"),
    ]:
        before = (tmp_path / name).read_bytes()
        with pytest.raises(SuiteError, match=message):
            Bandit(["a"], store=tmp_path / name)
        assert (tmp_path / name).read_bytes() == before
    with pytest.raises(SuiteError, match="no file"):
        Bandit.open(tmp_path / "absent")
    with pytest.raises(SuiteError, match="unable to open"):
        Bandit(["a"], store=tmp_path / "absent" / "a.db")


def test_a_locked_store_is_refused_after_the_wait_and_then_works(tmp_path, monkeypatch):
    monkeypatch.setattr("suite.bandits.ledger.sqlite.WAIT_SECONDS", 0.05)
    live = Bandit(["a", "b"], UCB(), store=tmp_path / "a.db")
    with closing(sqlite3.connect(tmp_path / "a.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreUnavailable, match="locked"):
            live.choose()
    assert live.choose().id == 1
