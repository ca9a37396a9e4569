"""Intervals from logs against exact values, long runs, and logs that can't judge."""

import numpy as np
import pandas as pd
import pytest

from suite import NotApplicable, SuiteError, mdp
from suite.mdp.offline.draws import value_draws
from tests.mdp.logged import completed, exact_value, inventory

SHOP = inventory(10)
STEPS = pd.DataFrame({"state": list("abab"), "action": "x", "reward": [1, 2, 3, 4], "next_state": list("baba")})


def least_held(runs):
    """Three binomial standard errors below 95%."""
    return runs * 0.95 - 3 * (runs * 0.95 * 0.05) ** 0.5


@pytest.mark.parametrize(
    ("make", "episodes", "steps", "epsilon"),
    [
        (lambda: mdp.MDP.from_gymnasium("Taxi-v4", 0.99), 500, 200, 0.5),
        (lambda: mdp.MDP.from_gymnasium("FrozenLake-v1", 0.99), 500, 100, 0.5),
        (lambda: SHOP, 100, 30, 0.8),
        (lambda: SHOP, 1, 3000, 0.8),
    ],
)
def test_intervals_hold_the_exact_value_and_gain_and_are_not_needlessly_wide(make, episodes, steps, epsilon):
    model, runs, held, scores = make(), 16, [], []
    habit = mdp.solve(model).policy.softened(model, epsilon)
    for seed in range(runs):
        advice = mdp.from_log(mdp.simulate(model, habit, episodes, max_steps=steps, rng=seed), model.discount, rng=seed)
        value, logged = (exact_value(model, x, advice) for x in (completed(advice.policy, habit), habit))
        table, truth = advice.summary(), np.array([value, logged, value - logged])
        held.append((table["low"] <= truth) & (truth <= table["high"]))
        scores.append((table["mean"].iloc[0] - value) / advice.draws[:, 0].std())
    assert (np.sum(held, axis=0) >= least_held(runs)).all()
    assert abs(np.mean(scores)) < 3 / runs**0.5 and np.std(scores) > 1 - 3 / (2 * runs) ** 0.5


def test_a_value_at_its_bound_keeps_an_interval_on_the_open_side():
    draws = value_draws(np.zeros(1), np.full((1, 1), 1e-4), 1000, (0, 1), 4000, np.random.default_rng(0))
    assert draws.min() >= 0 and np.quantile(draws, 0.975) > 1.96 * 0.01


@pytest.mark.parametrize(
    ("table", "returns", "truncated"),
    [
        (STEPS, [10], [True]),
        (STEPS.assign(terminal=[0, 1, 0, 0]), [3, 7], [False, True]),
        (STEPS.assign(truncated=[1, 0, 0, 0], terminal=[0, 0, 0, 1]), [1, 9], [True, False]),
        (STEPS.assign(step=[0, 1, 2, 0]), [6, 4], [True, True]),
        (STEPS.assign(step=range(4)).iloc[[2, 0, 3, 1]], [10], [True]),
    ],
)
def test_a_log_with_no_episode_column_is_one_run_that_only_its_marks_divide(table, returns, truncated):
    found = mdp.Episodes.from_frame(table).summary()
    assert found["return"].tolist() == returns and found["truncated"].tolist() == truncated


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (STEPS.iloc[[0, 2, 1, 3]], "Row 0 doesn't chain.*no column named episode"),
        (STEPS.assign(done=[0, 1, 0, 1]), "If 'done' marks the ends"),
        (STEPS.assign(episode=1), "neither terminal nor truncated"),
    ],
)
def test_rows_that_are_not_one_run_are_refused(table, message):
    with pytest.raises(SuiteError, match=message):
        mdp.Episodes.from_frame(table)


def test_a_long_run_says_where_its_value_starts():
    log = mdp.simulate(SHOP, mdp.Policy.uniform(SHOP), max_steps=4000, rng=0)
    table = log.to_frame()[["state", "action", "reward", "next_state"]]
    advice = mdp.from_log(table, 0.95, rng=0)
    assert advice.from_any_step and "a step drawn at random" in repr(advice) and len(advice.log.state) == 4000
    row = advice.value_of(lambda stock: 3).summary().iloc[0]
    assert abs(row["mean"] - exact_value(SHOP, lambda stock: 3, advice)) < 3 * row["sd"]
    assert (advice.sample_model(0).start > 0).all()
    with pytest.raises(NotApplicable, match="or else 400 steps"):
        mdp.from_log(table[:399], 0.95)
    with pytest.raises(NotApplicable, match="value_of"):
        mdp.evaluate_from_log(table, advice.policy, 0.95)


def test_measured_states_are_never_a_finding_for_the_logged_behaviour():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"state": rng.normal(37, 1, 2000), "action": rng.choice(["treat", "wait"], 2000)})
    table = table.assign(reward=table["action"] == "treat", next_state=0.0, terminal=True)
    with pytest.raises(NotApplicable, match="only once.*features="):
        mdp.from_log(table, 1)
    with pytest.raises(NotApplicable, match="only once"):
        mdp.evaluate_from_log(table, lambda state: "treat", 1)
    rounded = repr(mdp.from_log(table.round({"state": 2}), 1, rng=0))
    assert rounded.startswith("The log can't judge") and "features=" in rounded
    assert "Every reward is 0" in repr(mdp.from_log(table.assign(state=1, reward=0), 1, rng=0))
    row = mdp.from_log(table, 1, features=["state"], rng=0).improvement.summary().iloc[0]
    assert abs(row["mean"] - 0.5) < 3 * row["sd"] < 0.1
