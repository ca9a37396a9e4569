"""Default priors on sparse, large and late rewards, and claims about the best arm under drift."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import suite
from suite.bandits import (
    Bandit,
    EpsilonGreedy,
    LinearThompson,
    PoissonTestbed,
    Thompson,
    periods,
    simulate,
    status,
)
from suite.bandits.ledger import draws_ahead
from suite.bandits.priors import beta_prior
from suite.bandits.strategies.registry import strategy_from
from suite.conjugate import Beta, Gamma
from tests.bandits.test_strategies import after
from tests.breaking import fails_when


@pytest.mark.parametrize(
    ("idle", "played", "every"), [(60, 600, 50), (20, 5000, 20), (300, 20_000, 200), (150, 900, 100)]
)
@pytest.mark.parametrize("strategy", [Thompson("real"), LinearThompson("x")], ids=repr)
def test_an_arm_with_only_zeros_gets_about_what_counting_buyers_gives_it(strategy, idle, played, every):
    rng = np.random.default_rng(0)
    paid = (np.arange(played) % every == 0) * rng.lognormal(3, 0.5, played)
    past = pd.DataFrame({"arm": ["a"] * idle + ["b"] * played, "reward": [*np.zeros(idle), *paid]})
    live = Bandit.from_history(past.assign(x=rng.normal(size=len(past))), strategy)
    by_buyers = Bandit.from_history(past.assign(reward=past["reward"] > 0)).allocation()["a"]
    assert by_buyers / 3 < live.allocation({"x": 0} if strategy.context_names else None)["a"] < 1.5 * by_buyers


def test_an_arm_with_many_zeros_is_given_up():
    assert after(Thompson("real"), a=[0] * 1000, b=[0] * 980 + [25] * 20).allocation()["a"] < 0.005


@pytest.mark.parametrize("means", [(100, 200), (5000, 6000), (0.2, 0.6), (300, 400, 500)])
def test_counts_of_any_size_find_the_best_arm(means):
    learned, fixed = (
        simulate(Thompson(prior), PoissonTestbed(means=means), steps=300, runs=100, rng=0).summary()["optimal"][0]
        for prior in ("count", Gamma(1, 0.1))
    )
    assert learned > 0.95 and (fixed < 0.7) == (means[0] >= 100)


def test_an_unlucky_first_count_is_not_final():
    assert after(Thompson("count"), a=np.random.default_rng(0).geometric(1 / 100, 300), b=[5]).allocation()["b"] > 0.05


@pytest.mark.parametrize(
    ("kind", "rewards"),
    [
        *(("binary", np.arange(4000) < rate * 4000) for rate in (0.002, 0.03, 0.2, 0.5, 0.97)),
        ("count", np.arange(4000) % 3 // 2),
        ("count", 500 + np.arange(4000) % 40),
        ("real", -1e6 + np.arange(4000.0)),
    ],
)
def test_a_late_arm_gets_a_fair_trial(kind, rewards):
    live = after(Thompson(kind), a=rewards, b=rewards, c=rewards)
    live.add_arm("d")
    assert 0.2 < live.allocation()["d"] < 0.8


@pytest.mark.parametrize("prior", [Beta(1, 1), Gamma(1, 0.1)])
def test_a_prior_that_was_given_is_obeyed_wherever_it_is_kept(prior, tmp_path):
    past = pd.DataFrame({"arm": "a", "reward": np.arange(2000) < 60})
    Bandit.from_history(past, Thompson(prior), arms=["a", "new"], store=tmp_path / "a.db").save(tmp_path / "b")
    for live in (Bandit.open(tmp_path / "a.db"), suite.load(tmp_path / "b")):
        assert live.strategy.prior == prior and live.allocation()["new"] > 0.96


def test_a_store_with_the_released_default_takes_the_learned_one(tmp_path):
    released = {"name": "thompson", "prior": {"rewards": "binary", "alpha": 1.0, "beta": 1.0}, "discount": 1.0}
    assert strategy_from(released) == Thompson("binary") and Thompson("binary").settings() == released
    Bandit(["a", "b"], store=tmp_path / "a.db").close()
    assert Bandit(["a", "b"], Thompson(Beta(1, 1)), store=tmp_path / "a.db").strategy.prior == Beta(1, 1)


@given(st.floats(0, 1), st.integers(0, 3000), st.integers(0, 99))
def test_draws_made_ahead_never_outlast_their_prior(rate, warm, seed):
    rng, rule = np.random.default_rng(seed), Thompson("binary")
    memory = rule.start_from(np.full(2, float(warm)), np.full(2, round(rate * warm) / max(warm, 1)), np.zeros(2))
    ahead = draws_ahead.DrawsAhead(rule, lambda: memory, rng)

    def prior():
        return beta_prior(memory)

    first = prior()
    for arm, reward in zip(rng.integers(2, size=60), rng.random(60) < rng.random(), strict=True):
        rule.learn(memory, (0, arm), reward, None)
        ahead.learn(arm, reward)
        assert ahead.fresh == (prior() == first)
        if prior() != first:
            break


def play(live, chance, rng, rounds=12, batch=1000):
    for step in range(rounds):
        shown = live.choose_many(batch)
        live.reward_many(shown.assign(reward=rng.random(batch) < chance(shown["arm"], step / rounds)))
    return live


def periods_are_pooled(patch):
    patch.setattr(status, "correction", lambda totals, rule, memory, counted, *_: np.zeros((2, len(counted))))


@fails_when(periods_are_pooled)
def test_equal_arms_under_a_rising_rate_are_seldom_ranked():
    rng = np.random.default_rng(0)
    runs = [play(Bandit(["a", "b"], rng=rng), lambda _, t: 0.05 + 0.4 * t, rng, 10, 500) for _ in range(12)]
    assert sum(live.summary()["p_best"].max() > 0.99 for live in runs) <= 2  # At 2% a run, 3 has a chance of 0.2%.


def test_a_better_arm_is_still_found():
    live = play(Bandit(["a", "b"], rng=0), lambda arm, t: 0.1 + 0.1 * (arm == "b") + 0.1 * t, np.random.default_rng(0))
    assert live.summary()["p_best"][1] > 0.99


@pytest.mark.parametrize("rise", [0, 0.3])
def test_drift_is_reported_when_it_is_there(rise):
    live = play(Bandit(["a", "b"], rng=0), lambda _, t: 0.1 + rise * t, np.random.default_rng(0), batch=300)
    assert ("drift" in [check.name for check in live.status().checks]) == bool(rise)


@pytest.mark.parametrize("strategy", [EpsilonGreedy(1), Thompson("real"), LinearThompson("x")], ids=repr)
def test_an_arm_added_in_better_times_is_not_taken_for_better(strategy):
    live, rng = Bandit(["a"], strategy, rng=0), np.random.default_rng(0)
    for level, size in ((0, 1000), (5, 300)):
        if level:
            live.add_arm("b")
        x = pd.DataFrame({"x": rng.normal(size=size)})
        shown = live.choose_many(x if strategy.context_names else size)
        live.reward_many(shown.assign(reward=level + x["x"] + rng.normal(size=size) - (shown["arm"] == "b")))
    now = live.status()
    assert now.summary()["mean"].idxmax() == 1 and now.summary()["p_best"][1] < 0.5
    assert "drift" in [check.name for check in now.checks]


def test_the_correction_is_least_squares_with_an_effect_for_each_period():
    rng = np.random.default_rng(0)
    period = np.repeat(np.arange(5), 400)
    arm = np.array([rng.choice(3, 400, p=shares) for shares in rng.dirichlet([2, 2, 2], 5)]).ravel()
    y = period + 0.3 * arm + rng.normal(size=2000)
    state = Bandit.from_history(pd.DataFrame({"arm": arm, "reward": y}), arms=[0, 1, 2]).status().state
    totals = periods.totals_of(np.column_stack([period, arm, y]), list(range(5)))
    shift, extra = periods.correction(totals, Thompson("real"), state.memory, state.counted, 5, np.array([0]))
    design = np.column_stack([arm == 1, arm == 2, np.eye(5)[period]])
    moved, n = state.memory["mean"][0] + shift, np.array(state.counted)
    assert moved[1:] - moved[0] == pytest.approx(np.linalg.lstsq(design, y)[0][:2], abs=1e-3)
    expected = np.diag(np.linalg.inv(design.T @ design))[:2] - 1 / n[1:] - 1 / n[0]
    assert extra[1:] == pytest.approx(expected * state.memory["squares"].sum() / 2000, rel=0.01)


def test_a_history_counts_by_period_only_if_it_is_in_time_order():
    rng, t = np.random.default_rng(0), np.linspace(0, 1, 8000)
    past = pd.DataFrame({"arm": np.where(rng.random(8000) < t, "b", "a"), "reward": rng.random(8000) < 0.1 + 0.4 * t})
    assert 0.01 < Bandit.from_history(past).summary()["p_best"].max() < 0.99
    by_arm = Bandit.from_history(past.sort_values("arm")).summary()
    assert list(by_arm["p_best"]) == pytest.approx(list(by_arm["share"]))


@pytest.mark.parametrize("strategy", [Thompson(), Thompson(discount=0.999), LinearThompson("x")], ids=repr)
def test_a_store_and_a_saved_file_have_the_same_totals(strategy, lasting, tmp_path):
    rng = np.random.default_rng(0)
    with Bandit(["a", "b"], strategy, store=lasting, rng=0) as live:
        ids = [live.choose([x] if strategy.context_names else None).id for x in rng.normal(size=150)]
        rewards = pd.DataFrame({"id": rng.permutation(ids)[:140], "reward": rng.integers(2, size=140)})
        live.reward_many(rewards)
        live.save(tmp_path / "b")
        expected = live.status().totals
        in_order = Bandit.from_history(live.log().set_index("id").loc[rewards["id"]].drop(columns="time"), strategy)
        assert list(live.summary()["mean"]) == pytest.approx(list(in_order.summary()["mean"]), rel=1e-9)
    for again in (suite.load(tmp_path / "b"), Bandit.open(lasting)):
        assert again.status().totals == pytest.approx(expected)
        again.reward(again.choose([0] if strategy.context_names else None).id, 1)
        assert again.status().totals[:, 2].sum() == 141
