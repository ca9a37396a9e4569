"""The value that remains, and the record over time."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import suite
from suite.bandits import Bandit, EpsilonGreedy, LinearThompson, LogisticThompson, Thompson
from suite.conjugate import Beta
from tests.bandits.test_strategies import after


def test_the_value_remaining_is_a_quantile_of_what_the_leader_may_lose():
    counts = {"a": (30, 270), "b": (45, 355), "c": (4, 46)}
    now = after(Thompson(Beta(1, 1)), **{arm: [1] * won + [0] * lost for arm, (won, lost) in counts.items()}).status()
    draws = np.array([stats.beta(won + 1, lost + 1).rvs(400_000, random_state=won) for won, lost in counts.values()])
    gain = draws.max(axis=0) - draws[1]
    for found, exact in ((now.value_remaining, gain), (now.relative_value_remaining, gain / draws[1])):
        assert np.mean(exact <= found) == pytest.approx(0.95, abs=4 * np.sqrt(0.05 * 0.95 / 20_000))
    assert "is left to gain over it" in repr(now)


def test_it_falls_for_equal_arms_though_neither_ever_leads():
    values = [after(Thompson(), a=[0, 1] * n, b=[1, 0] * n).status() for n in (50, 5000)]
    assert values[1].summary()["p_best"].max() < 0.51
    assert [x.value_remaining for x in values] == pytest.approx(
        [1.645 * (0.25 / n) ** 0.5 for n in (50, 5000)], rel=0.05
    )


def test_it_is_unknown_or_zero_where_it_must_be():
    assert np.isnan(after(Thompson("real"), ["a", "new"], a=[1, 2]).status().value_remaining)
    losses = after(Thompson("real"), a=[-1, -2, -3], b=[-1, -2, -4]).status()
    assert losses.value_remaining > 0 and np.isnan(losses.relative_value_remaining)
    live = after(Thompson(), a=[1, 0] * 9, b=[1, 0] * 9)
    live.retire_arm("b")
    assert live.status().value_remaining == 0 and "Nothing is left" in repr(live)


@pytest.mark.parametrize("strategy", [LinearThompson("x"), LogisticThompson("x")], ids=repr)
def test_with_a_context_it_covers_the_contexts_that_come_and_not_just_the_average(strategy):
    rng = np.random.default_rng(0)
    past = pd.DataFrame({"arm": ["a", "b"] * 300, "x": rng.normal(0, 0.05, 600)})
    live = Bandit.from_history(past.assign(reward=rng.random(600) < np.tile([0.2, 0.6], 300)), strategy, rng=0)
    assert live.status().value_remaining == live.status([0]).value_remaining == 0
    live.choose_many(pd.DataFrame({"x": rng.normal(0, 5, 1000)}))
    assert live.status().value_remaining > 0.02


def test_the_timeline_adds_up_to_the_log(store, tmp_path):
    now, rng = [1.8e9], np.random.default_rng(0)
    live = Bandit(["a", "b"], EpsilonGreedy(0.5), store=store, clock=lambda: now[0], rng=0)
    assert live.status().timeline().empty and "Over time" not in live.report(tmp_path / "a.html").read_text()
    for step in range(6):
        if step == 3:
            live.add_arm("c")
        now[0] += 3600
        live.reward_many(live.choose_many(100).assign(reward=rng.random(100))[:80])
    log, live_status = live.log(), live.status()
    expected = log.groupby(["time", "arm"])["reward"].agg(chosen="size", n="count", average="mean")
    live_status.save(tmp_path / "status")
    for status in (live_status, suite.load(tmp_path / "status")):
        found = status.timeline().query("chosen > 0").set_index(["time", "arm"])
        pd.testing.assert_frame_equal(found[list(expected)], expected)
        assert list(found["share"]) == pytest.approx(list(expected["chosen"] / 100))
        assert "Over time" in status.report(tmp_path / "a.html").read_text()
