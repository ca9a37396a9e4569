"""What only a server can do to a bandit: drop connections, crash, run workers side by side, and need a password."""

import os
import pickle
import socket
import threading
import time
import traceback
import zipfile
from itertools import count
from pathlib import Path

import pandas as pd
import pytest

from suite import SuiteError, bandits
from suite.bandits import UCB, Bandit, EpsilonGreedy
from tests.bandits import writers
from tests.commands import run
from tests.optional import optional
from tests.servers import postgres_server

psycopg = optional("psycopg")


def test_eight_workers_outlast_kills_and_a_crash(programs, tmp_path):
    with postgres_server(programs) as server:
        assert writers.ordeal(server, tmp_path, rounds=3000, kills=5, crashes=2, patience=240).rewards >= 3000


def dropping(monkeypatch, statement, answered):
    """The connection is lost at the nth statement from now, before it is sent or else before its answer is read."""
    execute, made, dropped = psycopg.Cursor.execute, count(), []

    def failing(cursor, *arguments):
        if next(made) != statement:
            return execute(cursor, *arguments)
        if answered:
            execute(cursor, *arguments)
        dropped.append(arguments[0])
        cursor.connection.close()
        raise psycopg.OperationalError("server closed the connection unexpectedly")

    monkeypatch.setattr(psycopg.Cursor, "execute", failing)
    return dropped


CALLS = {
    "choose": lambda live, at: [live.choose().id],
    "unit": lambda live, at: [live.choose(unit=at).id],
    "batch": lambda live, at: list(live.choose_many(3)["id"]),
    "units": lambda live, at: list(live.choose_many(pd.DataFrame({"u": [at, -at]}), unit="u")["id"]),
    "reward": lambda live, at: live.reward(2 * at, 1),
    "rewards": lambda live, at: live.reward_many(pd.DataFrame({"id": [2 * at, 2 * at + 1], "reward": 1})),
}


@pytest.mark.parametrize("window", [None, 1e6])
@pytest.mark.parametrize("call", CALLS)
def test_a_drop_at_any_statement_loses_and_doubles_nothing(call, window, database):
    live = Bandit(["a", "b"], EpsilonGreedy(1), store=database, window=window, rng=0)
    live.choose_many(200)
    answers = []
    for at in count(1):
        live.close()  # So that the call also connects and settles.
        with pytest.MonkeyPatch.context() as patch:
            dropped = dropping(patch, (at - 1) // 2, at % 2)
            answers.append(CALLS[call](live, at))
        if not dropped:
            break
    log = live.log(after=0)
    assert at > 10 and live.summary()[["chosen", "n"]].sum().tolist() == [len(log), log["reward"].count()]
    if call.startswith("reward"):
        size = 1 + (call == "rewards")
        assert set(answers) == {(size, 0, 0)} and log["received"].sum() == size * at
    else:
        assert [choice for ids in answers for choice in ids] == list(log["id"][200:])


def test_a_drop_in_a_change_of_arms_is_retried_or_refused_clearly(database):
    live, outcomes = Bandit(["a"], UCB(), store=database), set()
    for at in range(30):
        with pytest.MonkeyPatch.context() as patch:
            dropping(patch, at // 2, at % 2)
            try:
                live.add_arm(at)
                outcomes.add("done")
            except SuiteError as error:
                outcomes.add(str(error).split(". ")[1])
        assert live.arms == Bandit.open(database).arms and live.choose().arm in live.arms
    assert outcomes == {"done", "A change may or may not have taken effect"}


def test_a_server_that_stays_down_is_refused_and_one_that_returns_is_used(programs, monkeypatch):
    with postgres_server(programs) as server:
        live = Bandit(["a", "b"], UCB(), store=server.address)
        first = live.choose(unit="u")
        server.crash()
        with monkeypatch.context() as patch:
            patch.setattr("suite.bandits.ledger.connection.WAIT_SECONDS", 0.1)
            for attempt in (live.choose, live.log, lambda: live.reward(1, 1), lambda: live.add_arm("c")):
                with pytest.raises(
                    bandits.StoreUnavailable, match="Lost the connection to PostgreSQL database postgres at 127.0.0.1"
                ):
                    attempt()
            patch.setattr("time.sleep", lambda _: pytest.fail("A call waited for a server that has long been down."))
            with pytest.raises(bandits.StoreUnavailable):
                live.choose()
        monkeypatch.setattr("suite.bandits.ledger.connection.WAIT_SECONDS", 90)
        threading.Timer(0.3, server.start).start()
        assert live.reward(1, 1).accepted and live.choose(unit="u") == first and live.choose().id > 1
        assert len(live.log()) == 2 and live.status().pending == 1


def test_choices_and_rewards_do_not_wait_for_the_bandits_lock(database):
    holder, worker = (Bandit(["a", "b"], UCB(), store=database, rng=0) for _ in range(2))
    with holder._ledger.transaction():
        first = worker.choose()
        worker.reward(first.id, 1)
        worker.choose()
    worker.choose()
    assert list(holder.log()["propensity"]) == [0.5, 0.5, 1]  # The second was made from the old snapshot.


def test_a_snapshot_is_renewed_once_it_is_old(database, monkeypatch):
    monkeypatch.setattr("suite.bandits.ledger.postgres.OLDEST_SNAPSHOT", 1e6)
    one, other = (Bandit(["a", "b"], UCB(), store=database, rng=0) for _ in range(2))
    one.reward(other.choose().id, 1)
    other.choose()
    monkeypatch.setattr("suite.bandits.ledger.postgres.OLDEST_SNAPSHOT", 0)
    other.choose()
    assert list(one.log()["propensity"]) == [0.5, 0.5, 1]


def test_a_choice_that_commits_out_of_turn_is_not_passed_over(database):
    slow, quick = (Bandit(["a", "b"], UCB(), store=database) for _ in range(2))
    slow.choose()
    slow._ledger._server.run("BEGIN")
    slow._ledger._settled_at = time.monotonic() + 1e6
    assert (slow.choose().id, quick.choose().id) == (2, 3)
    quick.reward(3, 1)  # It gives up on settling, and doesn't wait.
    threading.Timer(0.3, slow._ledger._server.run, ["COMMIT"]).start()
    assert list(quick.log()["id"]) == [1, 2, 3] and quick.summary()[["chosen", "n"]].sum().tolist() == [3, 1]


def test_workers_with_one_seed_draw_apart(database):
    workers = [Bandit(range(50), EpsilonGreedy(1), store=database, rng=0) for _ in range(3)]
    assert len({tuple(live.choose().arm for _ in range(5)) for live in workers}) == 3


def test_a_role_that_may_only_read_sees_the_status(database):
    live = Bandit(["a", "b"], UCB(), store=database)
    live.reward(live.choose().id, 1)
    live.choose()
    with Bandit.open(f"{database}?options=-c%20default_transaction_read_only%3Don") as reader:
        assert reader.summary()["n"].sum() == 1 and len(reader.log()) == 1
        with pytest.raises(SuiteError, match="read-only"):
            reader.choose()


def test_an_unsafe_default_of_the_server_is_overridden(database):
    live = Bandit(["a"], UCB(), store=f"{database}?options=-c%20synchronous_commit%3Doff")
    assert live._ledger._server.run("SHOW synchronous_commit") == [("on",)]


def test_a_newer_format_and_an_empty_database_are_refused(database):
    with pytest.raises(SuiteError, match="holds no bandit"):
        Bandit.open(database)
    Bandit(["a"], store=database).close()
    with psycopg.connect(database) as connection:
        connection.execute("UPDATE suite_bandits.format SET version = 3")
    with pytest.raises(SuiteError, match="format 3"):
        Bandit(["a"], store=database, name="new")


def test_the_password_is_in_nothing_that_a_bandit_gives(database, tmp_path):
    password = database.split(":")[2].partition("@")[0]
    live = Bandit(["a", "b"], EpsilonGreedy(1), store=database.replace("postgresql", "postgresql+psycopg"), rng=0)
    live.reward_many(live.choose_many(40).assign(reward=[0, 1] * 20))
    texts = [repr(live), live._repr_html_(), repr([vars(x) for x in (live, live._ledger, live._ledger._server)])]
    for value in (live, live.status(), bandits.evaluate(database, rng=0)):
        value.save(tmp_path / "saved")
        texts += [value.report(tmp_path / "a.html").read_text(), zipfile.ZipFile(tmp_path / "saved").read("suite.json")]
    with pytest.raises(SuiteError, match="can't be pickled"):
        pickle.dumps(live)
    live.copy_to(tmp_path / "copy.db").close()
    texts += [(tmp_path / "copy.db").read_bytes(), vars(run("bandit", "status", database, "--json"))]
    assert not [text for text in texts if password in str(text)]


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://suite:hunter2@{server}/postgres",
        "postgresql://suite:hunter2@127.0.0.1:{closed}/postgres",
        "postgres://suite@{server}/postgres?password=hunter2",
        "postgresql://suite:hun%74er2@{server}/absent",
        "postgresql://suite:x@hunter2@{server}/postgres",
        "postgresql://suite:hunter2/x@{server}/postgres",
        "postgresql://suite:12/hunter2@{server}/postgres",
        "postgresql://suite:hunter2%zz@{server}/postgres",
        "postgresql://suite:hunter2@{server}/postgres?colour=blue",
        "postgresql://suite:hunter2",
        "host=127.0.0.1 port={closed} user=suite password=hunter2",
        "host=127.0.0.1 port={closed} password=my hunter2",
        "'postgresql://suite:hunter2@{server}/postgres'",
        "jdbc:postgresql://{server}/postgres?password=hunter2",
        "suite:hunter2@{server}/postgres",
        "mysql://suite:hunter2@{server}/postgres",
    ],
)
def test_the_password_is_in_no_refusal(form, postgres, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = form.format(server=postgres.partition("@")[2].partition("/")[0], closed=unheard.getsockname()[1])
        for attempt in (
            lambda: Bandit(["a"], store=address),
            lambda: Bandit(["a"], store=Path(address)),
            lambda: Bandit(["a"]).copy_to(address),
            lambda: Bandit.open(address),
            lambda: bandits.evaluate(address),
            lambda: bandits.evaluate(address, encoding="utf-8"),
            lambda: Bandit.from_history(address),
            lambda: Bandit(["a"]).save(address),
        ):
            with pytest.raises(SuiteError) as caught:
                attempt()
            assert "hunter2" not in "".join(traceback.format_exception(caught.value)) + repr(caught.value.__context__)
        for command in (
            ["create", address, "a"],
            ["choose", address],
            ["evaluate", address],
            ["copy", address, "b.db"],
        ):
            done = run("bandit", *command)
            assert done.code == 2 and "hunter2" not in done.out + done.err
    assert not os.listdir()


def test_the_password_is_hidden_when_the_address_is_in_the_wrong_place(tmp_path):
    address = "postgresql://suite:hunter2@127.0.0.1/postgres"
    for attempt in (lambda: Bandit(address), lambda: Bandit(["a"], address), lambda: Bandit(["a", address])):
        with pytest.raises(SuiteError, match=r"suite:\*\*\*@"):
            attempt()
    for command in ([address], ["create", tmp_path / "a", "b", address], ["status", tmp_path / "a", address]):
        done = run("bandit", *command)
        assert done.code == 2 and "suite:***@" in done.err and not os.listdir(tmp_path)


def test_a_mistaken_address_is_not_a_passing_fault(postgres):
    for address, message in ((f"{postgres}?pgbouncer=true", "option 'pgbouncer'"), (f"{postgres}2", "does not exist")):
        with pytest.raises(SuiteError, match=message) as caught:
            Bandit.open(address)
        assert not isinstance(caught.value, bandits.StoreUnavailable)
