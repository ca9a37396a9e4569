"""Logs with feature columns, against rollouts of the problems that made them."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesRegressor

import suite
from suite import SuiteError, mdp, rl
from suite.mdp.offline._sklearn import grown
from suite.mdp.offline.features import read_log
from tests.commands import data, run
from tests.mdp.logged import Depot, Pole, Subscribers, Treatment, rolled_out

RUN = Depot().log(1, 1500, 0.8, 0)


@pytest.fixture(scope="module")
def offers():
    """One step. A call pays 1 for a customer on the web, and loses 1 for the others."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.uniform(20, 70, 1500), "via": rng.choice(["web", "shop", "Shop "], 1500)})
    table["action"] = rng.choice(["call", "wait"], 1500)
    reward = (table["action"] == "call") * np.where(table["via"] == "web", 1, -1) + rng.normal(0, 0.3, 1500)
    table = table.assign(reward=reward, terminal=True, next_age=np.nan, next_via=None)
    return table, mdp.from_log(table, 1, features=["age", "via"], rng=0)


@pytest.mark.parametrize(
    ("world", "size", "rollouts"),
    [
        (Treatment(), (3000, 1), 10_000),
        (Subscribers(), (2000, 50), 4000),
        (Depot(), (1, 5000), 300),
        (Pole(), (150, 500), 100),
    ],
)
def test_the_policy_gains_and_its_value_is_that_of_rollouts(world, size, rollouts):
    table = world.log(*size, 0.8, 0)
    advice = mdp.from_log(table, world.discount, features=world.names, rng=0)
    truth, noise = np.transpose(rolled_out(world, table, advice, 0.8, rollouts, 0))
    assert (abs(advice.draws.mean(axis=0) - truth) < 3 * np.hypot(advice.draws.std(axis=0), noise)).all()
    assert truth[0] - truth[1] > 3 * np.hypot(*noise)


def test_intervals_cover_where_the_behaviour_follows_the_features():
    world, runs, scores = Treatment(), 20, []
    for seed in range(runs):
        table = world.log(1000, 1, 0.5, seed)
        advice = mdp.from_log(table, 1, features=world.names, rng=seed)
        truth = rolled_out(world, table, advice, 0.5, 10_000, seed)[0][0]
        scores.append((advice.draws[:, 0].mean() - truth) / advice.draws[:, 0].std())
    assert abs(np.mean(scores)) < 3 / runs**0.5 and abs(np.std(scores) - 1) < 3 / (2 * runs) ** 0.5


def test_stored_trees_divide_rows_as_scikit_learn_does():
    inputs = np.random.default_rng(0).normal(size=(300, 3))
    inputs = (inputs - inputs.mean(axis=0)) / inputs.std(axis=0)
    targets, twin = inputs[:, :2] ** 2 - (inputs[:, :2] ** 2).mean(axis=0), np.random.default_rng(1)
    rows, seed = twin.permutation(300), int(twin.integers(2**31))
    model = ExtraTreesRegressor(3, max_leaf_nodes=9, min_samples_leaf=5, random_state=seed).fit(
        inputs[rows], targets[rows]
    )
    ours = grown(inputs * 1e-9 + 1e-3, targets, 3, 9, 5, np.random.default_rng(1)).leaves(inputs * 1e-9 + 1e-3)
    for mine, theirs in zip(ours.T, model.apply(inputs).T, strict=True):
        assert (pd.factorize(mine)[0] == pd.factorize(theirs)[0]).all()


def test_the_policy_takes_a_row_in_any_form(offers):
    table, advice = offers
    row = advice.value.summary().iloc[0]
    assert abs(row["mean"] - 1 / 3) < 3 * row["sd"] and advice.p_beats() > 0.99
    for state in ({"via": "web", "age": 40, "other": 1}, pd.Series({"Age": "40", "via": "WEB "}), (40, "web")):
        assert advice.policy(state) == "call" and advice.policy.probabilities(state) == {"call": pytest.approx(1)}
    assert advice.policy.many([[30, "web"], [30, "shop"]]).tolist() == ["call", "wait"]
    assert ((advice.policy.many(table, rng=0) == "call") == (table["via"] == "web")).mean() > 0.98
    assert advice.policy.probabilities([500, "web"]) == advice.behaviour.probabilities([500, "web"])
    for state, message in (([40], "needs a value for"), ([40, "post"], "Unknown value"), ([None, "web"], "no value")):
        with pytest.raises(SuiteError, match=message):
            advice.policy(state)


def test_a_saved_result_acts_and_reports_the_same(offers, tmp_path):
    table, advice = offers
    advice.save(tmp_path / "advice")
    loaded = suite.load(tmp_path / "advice")
    assert repr(loaded) == repr(advice) and loaded.policy.to_frame(table).equals(advice.policy.to_frame(table))
    assert loaded.changes.query("values == 'web' and action == 'call'")["new_share"].item() > 0.98


def test_an_action_is_not_taken_where_the_log_never_tried_it():
    rng = np.random.default_rng(0)
    dose = rng.uniform(0, 2, 3000)
    action = (dose < 1) * rng.integers(2, size=3000)
    table = pd.DataFrame({"dose": dose, "action": action, "reward": action + rng.normal(size=3000), "terminal": True})
    policy = mdp.from_log(table, 1, features="dose", rng=0).policy
    assert policy.many([[0.2], [0.8], [1.2], [1.8]]).tolist() == [1, 1, 0, 0]
    assert "can't judge" in repr(mdp.from_log(table.assign(action=dose < 1), 1, features="dose", rng=0))


def test_units_and_offsets_change_nothing():
    plain = mdp.from_log(RUN, 0.9, features=Depot.names, rng=0)
    other = RUN.assign(reward=RUN["reward"] * 1e-9 + 1e-6, price=RUN["price"] + 1e6, next_price=RUN["next_price"] + 1e6)
    gain = mdp.from_log(other, 0.9, features=Depot.names, rng=0).summary().loc["improvement", "mean"] * 1e9
    assert abs(gain - plain.summary().loc["improvement", "mean"]) < np.diff(plain.draws).std()


def test_without_next_columns_the_next_row_follows():
    table = pd.DataFrame({"episode": list("abaabc"), "x": [1, 7, 2, 3, 8, 9], "action": 0, "reward": range(6)})
    steps = read_log(table.assign(terminal=[0, 0, 0, 0, 1, 0], truncated=[0, 0, 0, 1, 0, 1]), ["x"]).steps
    assert steps.state.ravel().tolist() == [1, 2, 7, 8] and steps.after.ravel()[:3].tolist() == [2, 3, 8]
    assert steps.truncated.tolist() == [0, 1, 0, 0] and steps.terminated.tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("table", "features", "message"),
    [
        (RUN, [], "one or more"),
        (RUN, ["stok"], "Did you mean 'stock'"),
        (RUN, ["stock", "reward"], "known before the action"),
        (RUN, ["stock", "next_stock"], "known before the action"),
        (RUN[::-1], ["stock"], "doesn't chain"),
        (RUN.assign(stock=RUN["stock"].drop(7)), ["stock"], "Row 7 .* no value in column 'stock'"),
        (RUN.assign(next_stock=RUN["next_stock"].drop(7)), ["stock"], "Row 7 has no next_stock"),
        (RUN.assign(day=pd.date_range("2020", periods=len(RUN))), ["day"], "holds dates"),
        (RUN.assign(action=RUN["price"]), ["stock"], "at most 50"),
        (RUN[:20].assign(price=[*RUN["price"][:19], "#DIV/0!"]), ["price"], "Row 19 .* not a number"),
        (RUN[:50], ["stock"], "400 steps"),
    ],
)
def test_bad_logs_are_refused(table, features, message):
    with pytest.raises(SuiteError, match=message):
        mdp.from_log(table, 0.9, features=features)


def test_the_policy_acts_in_an_environment():
    table = Pole().log(150, 500, 0.8, 0)
    policy = mdp.from_log(table, 0.98, features=Pole.names, rng=0).policy
    env, rng = gym.make("CartPole-v1"), np.random.default_rng(0)
    assert len(rl.evaluate(policy, env, episodes=2, max_steps=5, rng=0).returns) == 2
    low, _ = rl.evaluate(lambda row: policy(row, rng), env, episodes=20, max_steps=60, rng=0).interval()
    assert low > len(table) / 150


def test_the_command(offers, tmp_path):
    offers[0].to_csv(log := tmp_path / "log.csv", index=False, sep=";", decimal=",")
    command = "advise", log, "--discount", 1, "--feature", "age", "--feature", "via"
    found = data(*command, "--out", tmp_path / "advice.suite")
    assert found["summary"][0]["mean"] == pytest.approx(offers[1].summary()["mean"].iloc[0])
    assert suite.load(tmp_path / "advice.suite").policy([30, "web"]) == "call"
    assert ".suite" in run(*command, "--out", tmp_path / "policy.csv").err
