"""Features that are labels, and the logistic model."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from suite import SuiteError, TooLarge
from suite.bandits import Bandit, LinearThompson, LogisticTestbed, LogisticThompson, Thompson, evaluate, simulate
from suite.bandits.strategies import regression
from tests.breaking import fails_when
from tests.commands import data

DEVICES = {"device": ["ios", "android", "web"]}


def visitors(n, rng, base=-1.5):
    """Features in the units that people have them in."""
    table = pd.DataFrame(
        {
            "arm": rng.choice(["a", "b"], n),
            "age": rng.normal(40, 12, n).round(),
            "income": rng.lognormal(10.5, 0.5, n),
            "device": rng.choice(DEVICES["device"], n),
        }
    )
    sign = np.where(table["arm"] == "a", 1, -1)
    table["truth"] = (
        base + 0.04 * (table["age"] - 40) + 1e-5 * (table["income"] - 4e4) + sign * (table["device"] == "ios")
    )
    return table.assign(reward=rng.random(n) < expit(table["truth"]))


def test_a_label_is_the_same_as_its_columns_of_zeros_and_ones():
    table = visitors(300, np.random.default_rng(0))
    coded = table.join(pd.get_dummies(table["device"], dtype=float))
    by_hand = Bandit.from_history(coded, LinearThompson(["age", *DEVICES["device"]]))
    for rule in (LinearThompson(["device", "age"], categories=DEVICES), LinearThompson(["device", "age"])):
        found = Bandit.from_history(table, rule).status({"age": 50, "device": "web"}).summary()
        expected = by_hand.status({"age": 50, "ios": 0, "android": 0, "web": 1}).summary()
        assert found[["mean", "low", "share"]].to_numpy() == pytest.approx(
            expected[["mean", "low", "share"]].to_numpy()
        )


@pytest.mark.parametrize("kind", [LinearThompson, LogisticThompson])
def test_unseen_labels_share_a_term_that_learns(kind, store):
    live, rng = Bandit(["a", "b"], kind(["device"], categories=DEVICES), store=store, rng=0), np.random.default_rng(0)
    for _ in range(12):
        rows = pd.DataFrame({"device": rng.choice(["ios", " Web", "tv", "watch"], 25)})
        shown = live.choose_many(rows)
        suited = (shown["arm"] == "a") == rows["device"].isin(["tv", "watch"])
        live.reward_many(shown.assign(reward=rng.random(25) < 0.2 + 0.6 * suited))
    assert live.allocation({"device": "fridge"})["a"] > 0.9 and live.allocation(["WEB"])["b"] > 0.9
    assert live.allocation({"device": "android"}).min() > 0.01  # A known label that hasn't come yet is still tried.
    for label in (None, np.nan, "", 7, "ＩＯＳ", "TV\ud800"):
        live.choose({"device": label, "extra": 1})
    assert list(live.log(after=300)["device"].fillna("-")) == ["-", "-", "-", "7", "ios", "TV?"]
    assert set(live.log()["device"][:300]) == {"ios", "web", "tv", "watch"}
    assert evaluate(live, lambda rows: np.where(rows["device"].isin(["tv", "watch"]), "a", "b")).value > 0.7


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: LinearThompson(["a"], categories={"b": ["x"]}), "Unknown feature 'b' in categories"),
        (lambda: LinearThompson(["a"], categories=["a"]), "must be a dict"),
        *(
            (lambda x=x: LinearThompson(["a"], categories={"a": x}), "distinct labels")
            for x in ("xy", [], [1, "1"], [""])
        ),
        (lambda: Bandit(["a"], LinearThompson(["device"])).choose({"device": "ios"}), "list its categories"),
        (lambda: Bandit(["a"], LinearThompson(["x", "y"])).choose({"x": 1, "y": None}), "'y' must be a finite"),
        (lambda: Bandit(["a"], LinearThompson(["device"], categories=DEVICES)).choose({}), "Unknown feature"),
        (lambda: Bandit(["a"], LinearThompson(["device"], categories=DEVICES)).choose([["ios"]]), "text or a number"),
        (lambda: Bandit(["a"], LogisticThompson(["x"])).reward(1, 0.5), "0 or 1"),
        (lambda: simulate(LinearThompson(["device"], categories=DEVICES), LogisticTestbed(features=1)), "are numbers"),
    ],
)
def test_bad_features_are_refused(attempt, message):
    with pytest.raises(SuiteError, match=message):
        attempt()


def test_spellings_of_one_label_are_one_category():
    table = pd.DataFrame({"arm": "a", "reward": 1, "device": ["ios", "web", "web", "ｗｅｂ"]})
    assert Bandit.from_history(table, LinearThompson("device")).strategy.categories == {"device": ("ios", "web")}


def test_a_column_of_ids_is_refused_as_a_feature():
    table = pd.DataFrame({"arm": "a", "reward": 1, "propensity": 1, "user": [f"u{at}" for at in range(400)]})
    for attempt in (
        lambda: Bandit.from_history(table, LinearThompson(["user"])),
        lambda: evaluate(table, features="user"),
    ):
        with pytest.raises(TooLarge, match="limit is 300"):
            attempt()


@given(st.floats(-30, 30), st.floats(0.01, 25))
def test_one_click_moves_the_log_odds_as_bayes_rule_does(mean, spread):
    points = np.linspace(mean - 12 * spread, max(mean, 0) + 12 * spread, 200_001)
    density = stats.norm.pdf(points, mean, spread) * expit(points)
    chance, first, second = (integrate.trapezoid(density * (points - mean) ** power, points) for power in range(3))
    found = regression._after_success(mean, spread**2)
    expected = chance, first / chance, (second / chance - (first / chance) ** 2) / spread**2
    assert found == pytest.approx(expected, rel=5e-3, abs=1e-4 * spread)


def test_the_logistic_posterior_agrees_with_scikit_learn():
    table = visitors(20_000, np.random.default_rng(0))
    live = Bandit.from_history(table, LogisticThompson(["age", "income", "device"]))
    rows = table[table["arm"] == "a"]
    x = np.column_stack([rows["age"] / 12, rows["income"] / 2e4, rows["device"] == "ios", rows["device"] == "web"])
    peer = LogisticRegression(C=1e6, tol=1e-9, max_iter=1000).fit(x, rows["reward"])
    terms, chance = np.column_stack([np.ones(len(x)), x]), peer.predict_proba(x)[:, 1]
    covariance = np.linalg.inv(terms.T * chance * (1 - chance) @ terms)
    for at, context in enumerate(rows.head(6).to_dict("records")):
        low, high = logit(live.status(context).summary().loc[0, ["low", "high"]].to_numpy(float))
        error = np.sqrt(terms[at] @ covariance @ terms[at])
        assert abs((low + high) / 2 - logit(chance[at])) < 0.6 * error and high - low == pytest.approx(
            3.92 * error, rel=0.08
        )


def the_prior_ignores_units(patch):
    patch.setattr(regression, "_fit_prior", lambda *_: None)


@fails_when(the_prior_ignores_units)
def test_logistic_intervals_cover_rare_clicks_on_unscaled_features():
    rng, covered = np.random.default_rng(0), []
    for _ in range(100):
        table = visitors(400, rng, base=-3.5)
        live, row = Bandit.from_history(table, LogisticThompson(["age", "income"], ridge=1)), table.iloc[0]
        found = live.strategy.posterior(live._ledger.state.memory, live._coding.row(row)[0], True)
        others = expit(
            row["truth"] - (1 if row["arm"] == "a" else -1) * ((row["device"] == "ios") - np.array([1, 0, 0]))
        )
        low, high = found.quantile(np.array([[0.025], [0.975]]))[:, int(row["arm"] == "b")]
        covered.append(low < others.mean() < high and high < 0.9)
    assert np.mean(covered) > 0.885  # Three standard errors.


def test_a_late_arm_among_rare_clicks_gets_a_fair_trial():
    live = Bandit.from_history(visitors(6000, np.random.default_rng(0), base=-4), LogisticThompson(["age"]), rng=0)
    live.add_arm("c")
    assert 0.2 < live.allocation([40])["c"] < 0.6
    live.reward(live.choose([40], eligible="c").id, 0)
    assert 0.15 < live.allocation([40])["c"] < 0.6


def test_context_lowers_the_regret_on_clicks():
    table = simulate(
        [LogisticThompson(), Thompson()], LogisticTestbed(3, rate=0.2), steps=800, runs=30, rng=0
    ).summary()
    assert table["regret_high"][0] < table["regret_low"][1] / 2


@pytest.mark.parametrize("rise", [0, 1.5])
def test_a_logistic_bandit_reports_drift_only_when_it_is_there(rise):
    live, rng = Bandit(["a", "b"], LogisticThompson("x"), floor=0.05, rng=0), np.random.default_rng(0)
    for step in range(30):
        shown = live.choose_many(x := pd.DataFrame({"x": rng.normal(size=300)}))
        log_odds = -2 + rise * step / 30 + np.where(shown["arm"] == "a", 1, -0.5) * x["x"]
        live.reward_many(shown.assign(reward=rng.random(300) < expit(log_odds)))
    assert ("drift" in [check.name for check in live.status().checks]) == bool(rise)


def test_the_commands_take_labels(tmp_path):
    store, settings = tmp_path / "a.db", ["--strategy", "logistic-thompson:ridge=2", "--feature", "age"]
    made = data("bandit", "create", store, "a", "b", *settings, "--categories", "device=ios, web")["strategy"]
    assert made["categories"] == {"device": ["ios", "web"]} and made["features"] == ["age", "device"]
    assert data("bandit", "choose", store, "--context", "age=31", "--context", "Device=tv")["id"] == 1
    assert Bandit.open(store).log()[["age", "device"]].to_numpy().tolist() == [[31, "tv"]]


@pytest.mark.parametrize("kind", [LinearThompson, LogisticThompson])
def test_a_summary_averages_over_the_contexts_that_come(kind, store):
    """b is poor for a visitor who is 35% on iOS, but nobody is. Over real visitors it earns 0.18, and a earns 0.12."""
    rng = np.random.default_rng(0)
    past = pd.DataFrame(
        {"device": rng.choice(["ios", "web"], 6000, p=[0.35, 0.65]), "arm": rng.choice(["a", "b"], 6000)}
    )
    past["reward"] = rng.random(6000) < np.where(past["arm"] == "a", 0.12, np.where(past["device"] == "ios", 0.5, 0.01))
    live = Bandit.from_history(past, kind(["device"]), store=store, floor=0.1, rng=0)
    for each in (live, Bandit.open(store) if store else live):
        table = each.summary(0.999)
        assert (table["low"] < [0.12, 0.1815]).all() and (table["high"] > [0.12, 0.1815]).all()
        assert table["p_best"][1] > 0.99 and table["share"][1] == pytest.approx(0.38, abs=3.5 * 0.8 * 0.0213)
    played = live.choose_many(past[:1000].assign(device="web"))["arm"]
    assert live.summary()["share"][1] == pytest.approx((played == "b").mean(), abs=0.035)
