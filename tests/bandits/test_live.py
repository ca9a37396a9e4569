import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import suite
from suite import SuiteError
from suite.bandits import UCB, Bandit, EpsilonGreedy, LinearThompson, Thompson
from tests.commands import data, run


@given(st.permutations(list(range(1, 9)) * 2))
def test_order_and_repeats_change_nothing(ids):
    live = Bandit(["a", "b"], rng=0)
    choices = live.choose_many(8)
    assert sum(live.reward(at, at % 3 == 0).accepted for at in ids) == 8
    wins = (choices["id"] % 3 == 0).groupby(choices["arm"]).agg(["sum", "size"])
    assert list(live.summary()["mean"]) == pytest.approx(list((wins["sum"] + 1) / (wins["size"] + 2)))


def test_a_refusal_changes_nothing(store):
    live = Bandit(["a", "b"], store=store, rng=0)
    live.choose_many(4)
    live.reward(1, 1)
    before = live.summary(), live.log()

    def batch(ids, rewards):
        return lambda: live.reward_many(pd.DataFrame({"id": ids, "reward": rewards}))

    for attempt, message in [
        *(
            (lambda x=x: live.reward(x, 1), "Unknown choice id .* from 1 to 4")
            for x in (5, 0, -1, 2.5, "x", None, True, 10**30)
        ),
        *((lambda x=x: live.reward(2, x), "must be 0 or 1") for x in (2, 0.5, -1)),
        *((lambda x=x: live.reward(2, x), "finite number") for x in (math.nan, math.inf, "1", None)),
        (lambda: live.reward(1, 0), "already has the reward 1, so it can't have 0"),
        (batch([2, 9], [1, 1]), "id 9 in row 1"),
        (batch([2, 3, 2], [1, 1, 0]), "already has the reward 1.* in row 2"),
        (batch([2, 1], [1, 0]), "already has"),
        (batch([2, 3], [1, math.nan]), "Row 1 .* no value"),
        (batch([2, 3], [1, 7]), "Row 1 of the table has 7"),
        (lambda: live.retire_arm("z"), "Unknown arm 'z'.*'a', 'b'"),
        (lambda: live.add_arm("A"), "already in play"),
        (lambda: live.add_arm(None), "text or a number"),
        (lambda: live.choose({"x": 1}), "takes no context"),
        (lambda: live.choose_many(10**9), "at most"),
        (lambda: live.allocation(floor=0.6), "at most 0.5"),
        (live.refit, "Only ModelThompson"),
    ]:
        with pytest.raises(SuiteError, match=message):
            attempt()
    assert live.summary().equals(before[0]) and live.log().equals(before[1])
    assert batch([1, 2.0, 2], [1, 0, 0])() == (1, 2, 0)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Bandit("ab"), "list of names"),
        (lambda: Bandit([]), "1 to 1,000 arms"),
        (lambda: Bandit(["a", "A "]), "same name"),
        (lambda: Bandit(["a"], window=0), "above 0"),
        (lambda: Bandit(["a"], Thompson("count")).reward(1, 1.5), "whole number"),
        (lambda: Bandit(["a"], UCB()).reward(1, 1e200), "1e100"),
        (lambda: Bandit(["a"], LinearThompson(["x", "y"])).choose(), "a number for each of 'x', 'y'"),
        (lambda: Bandit(["a"], LinearThompson(["x"])).choose({"z": 1}), "Unknown feature 'x'"),
        (lambda: Bandit(["a"], LinearThompson(["x"])).choose([math.nan]), "finite"),
        (lambda: Bandit(["a"], Thompson("real")).to_arviz(), "no posterior yet"),
        (
            lambda: Bandit.from_history(pd.DataFrame({"arm": ["z"], "reward": [1]}), arms=["a"]),
            "'z' in column 'arm', row 0",
        ),
    ],
)
def test_bad_input_is_refused(attempt, message):
    with pytest.raises(SuiteError, match=message):
        attempt()


def test_arms_come_and_go(store):
    live = Bandit(["a", "b"], UCB(), store=store, rng=0)
    early = live.choose()
    live.retire_arm(early.arm)
    live.reward(early.id, 1)
    live.reward((other := live.choose()).id, 0)
    with pytest.raises(SuiteError, match="last arm"):
        live.retire_arm(other.arm)
    live.add_arm("c")
    assert live.choose().arm == "c" and live.arms == [other.arm, "c"]
    assert list(live.allocation(floor=0.1)) == pytest.approx([0.1, 0.9])
    live.add_arm(early.arm)
    assert live.summary().set_index("arm")["average"][early.arm] == 1
    assert list(live.log()["propensity"]) == [0.5, 1, 1]


def test_a_window_counts_silence_as_zero_and_holds_clicks_until_then(store):
    now = [0.0]
    live = Bandit(["a"], store=store, window=timedelta(minutes=1), clock=lambda: now[0])
    live.choose_many(4)
    live.reward(1, 1)
    now[0] = 59
    live.choose()
    assert live.summary()["n"][0] == 0 and list(live.log()["status"][:2]) == ["held", "pending"]
    now[0] = 60
    assert live.reward(2, 1) == (0, 0, 1) and live.reward(2, 1) == (0, 1, 0)
    assert list(live.summary().loc[0, ["n", "average"]]) == [4, 0.25] and live.status().pending == 1
    assert list(live.log()["status"]) == ["rewarded", "late", "expired", "expired", "pending"]


def test_click_only_feedback_is_unbiased_with_a_window_and_flagged_without():
    now, clicks = [0.0], np.random.default_rng(0).random(1000) < 0.2
    windowed, plain = (Bandit(["a"], window=window, clock=lambda: now[0]) for window in (500, None))
    for now[0], click in enumerate(clicks):
        for live in (windowed, plain):
            choice = live.choose()
            if click:
                live.reward(choice.id, 1)
    assert windowed.summary()["average"][0] == pytest.approx(clicks[:500].mean())
    assert windowed.status().checks[0].passed and "give the bandit a window" in repr(plain)


def test_threads_share_a_bandit(store):
    live = Bandit(["a", "b"], EpsilonGreedy(), store=store)
    with ThreadPoolExecutor(4) as pool:
        receipts = list(pool.map(lambda _: live.reward(live.choose().id, 1).accepted, range(40), timeout=60))
    assert sum(receipts) == live.summary()["n"].sum() == 40


def test_a_saved_bandit_carries_on(store, tmp_path):
    live = Bandit(["a", 2], LinearThompson("x"), store=store, rng=0)
    live.reward_many(live.choose_many(pd.DataFrame({"x": np.arange(9.0)})).assign(reward=np.arange(9))[:8])
    live.save(tmp_path / "saved")
    copy = suite.load(tmp_path / "saved")
    assert copy.log().equals(live.log()) and copy.reward(9, 3) == live.reward(9, 3)
    assert copy.summary().equals(live.summary()) and copy.choose([1]).id == 10


def test_the_report_keeps_text_as_text(tmp_path):
    live = Bandit(["<b>$1 - $2", "'; DROP TABLE choices"], store=tmp_path / "a.db", rng=0)
    live.reward(live.choose().id, 1)
    html = live.report(tmp_path / "a.html").read_text()
    assert "&lt;b&gt;$1" in html and "<b>$1" not in html
    assert list(live.to_arviz().posterior["arm"].values) == live.arms


def test_the_commands_run_a_bandit(tmp_path):
    store, table = tmp_path / "a.db", tmp_path / "rewards.csv"
    assert data("bandit", "create", store, "a", "b", "--strategy", "epsilon-greedy:epsilon=0.5")["choices"] == 0
    assert run("bandit", "choose", store).out in ("1\ta\n", "1\tb\n")
    assert [row["id"] for row in data("bandit", "choose", store, "--count", 2)] == [2, 3]
    assert data("bandit", "reward", store, 1, -2.5) == {"accepted": 1, "repeated": 0, "late": 0}
    table.write_text("ID;Reward\n1;-2,5\n2;1\n3;0\n")
    assert data("bandit", "reward", store, "--table", table) == {"accepted": 2, "repeated": 1, "late": 0}
    assert sum(row["n"] for row in data("bandit", "status", store, "--log", tmp_path / "log.csv")["summary"]) == 3
    assert data("bandit", "evaluate", store) == data("bandit", "evaluate", tmp_path / "log.csv")
    assert len(data("bandit", "simulate", "--steps", 5, "--runs", 3, "--problem", "drifting")["summary"]) == 4
    for arguments in (
        ["reward", store, 9, 1],
        ["create", store, "x"],
        ["status", store, "--log", store],
        ["choose", table],
        ["simulate", "--strategy", "ucb:k=1"],
        ["reward", store],
    ):
        done = run("bandit", *arguments)
        assert done.code == 2 and done.err.startswith("Error: ") and not done.out


def test_help_loads_no_back_end():
    script = "import sys, suite.cli.bandits; sys.exit(bool({'numpy', 'pandas', 'pymc'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0
