"""The classifier and its cross-validation. Tables are simulated, except those from the shared data."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from suite import SuiteError, graphs
from suite.graphs import NetworkClassifier
from suite.graphs.classification import conditional, judging, logit
from suite.graphs.classification.features import Feature
from suite.graphs.learning.records import Records
from tests.commands import data, run
from tests.graphs.enumeration import SEEDS

KINDS = [NetworkClassifier(), NetworkClassifier("naive", training="counts"), NetworkClassifier("learned")]


@parametrize_with_checks(KINDS)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def customers(n, seed=0):
    """The chance of leaving, which bends with age and depends on plan and region together, and a table."""
    rng = np.random.default_rng(seed)
    age, spend = rng.integers(18, 90, n), rng.lognormal(3, 1, n)
    plan, region = rng.choice(["basic", "plus"], n), rng.choice(["north", "south"], n)
    chance = expit(((age - 50) / 20) ** 2 - np.log(spend) + 1 + 2 * ((plan == "plus") ^ (region == "north")))
    table = pd.DataFrame({"age": age, "spend": spend, "yearly": 12 * spend, "plan": plan, "region": region})
    return chance, table, pd.Series(np.where(rng.random(n) < chance, "left", "kept"), name="fate")


_, X, Y = customers(4000)
FITTED = NetworkClassifier().fit(X, Y)


def test_the_default_finds_curves_and_interactions_and_counts_a_repeated_column_once():
    chance, new, _ = customers(2000, 1)
    # With some 15 effective parameters and 4,000 rows, a probability's error is about sqrt(15 / 4000) / 2.5.
    assert abs(FITTED.predict_proba(new)[:, 1] - chance).mean() < 0.03
    assert abs(NetworkClassifier("naive").fit(X, Y).predict_proba(new)[:, 1] - chance).mean() > 0.1
    assert {frozenset(["plan", "region"]), frozenset(["spend", "yearly"])} <= FITTED.network_.skeleton()


def test_it_keeps_up_with_logistic_regression_where_that_is_the_truth():
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(12_000, 8)) + rng.normal(size=(12_000, 1))
    classes = (cells @ rng.normal(size=(8, 3)) / 2 + rng.gumbel(size=(12_000, 3))).argmax(axis=1)
    ours, theirs = (
        metrics.log_loss(classes[2000:], x.fit(cells[:2000], classes[:2000]).predict_proba(cells[2000:]))
        for x in (NetworkClassifier(), LogisticRegression())
    )
    assert ours < theirs + 0.01


def test_with_fixed_priors_the_regression_is_scikit_learns():
    rng = np.random.default_rng(0)
    codes, classes, weights = rng.integers(4, size=300), rng.integers(3, size=300), rng.random(300)
    term = logit.Term(codes, np.eye(4), np.full(4, logit.SLOPE))
    peer = LogisticRegression(C=logit.FIRST_VARIANCES[0], tol=1e-9).fit(cells := np.eye(4)[codes], classes, weights)
    assert np.allclose(logit.fit([term], classes, weights, 3, 0).probabilities, peer.predict_proba(cells), atol=2e-3)


@given(SEEDS, st.integers(2, 4))
def test_the_network_gives_the_regressions_answers_and_the_base_rates(seed, count):
    rng, n = np.random.default_rng(seed), 300
    codes = (rng.integers(3, size=n) + rng.integers(2, size=(4, n))) % 4
    classes = (codes[0] * codes[1] + rng.integers(2, size=n)) % count
    features, fits, plain = [Feature.of(x, 4, np.ones(n), None) for x in codes], [], logit.fit
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logit, "fit", lambda *given: fits.append(plain(*given)) or fits[-1])
        parents, prior, tables = conditional.fit(features, classes, np.ones(n), count, True)
    logs = sum(np.log(x[:, codes[parents[at]] if at in parents else 0, codes[at]]) for at, x in enumerate(tables))
    assert np.allclose(softmax(np.log(prior) + logs.T, axis=1), fits[-1].probabilities)
    assert prior == pytest.approx(np.bincount(classes) / n, abs=0.02)


def test_counted_naive_bayes_is_scikit_learns():
    cells = np.random.default_rng(0).integers(3, size=(500, 4))
    classes = (cells.sum(axis=1) > 4).astype(int)
    ours = NetworkClassifier("naive", training="counts").fit(np.array(list("abc"))[cells], classes)
    theirs = CategoricalNB(class_prior=(np.bincount(classes) + 1) / 502).fit(cells, classes)
    assert np.allclose(ours.predict_proba(np.array(list("abc"))[cells]), theirs.predict_proba(cells))


def test_an_empty_cell_or_a_new_label_is_summed_out_and_a_neighbour_stands_in():
    row = X.head(1)
    for change in ({"plan": None}, {"plan": "gold"}, {"spend": np.nan, "age": None}):
        wanted = FITTED.network_.query("fate", row.iloc[0].drop(list(change)))
        assert FITTED.predict_proba(row.assign(**change))[0] == pytest.approx(wanted.values)
    assert FITTED.predict_proba(row.mask(row.notna()))[0, 1] == pytest.approx((Y == "left").mean(), abs=1e-3)
    assert abs(FITTED.predict_proba(X.assign(spend=np.nan)) - FITTED.predict_proba(X)).mean() < 0.02


@pytest.mark.parametrize("kind", KINDS)
def test_it_works_in_a_search_on_raw_rows_and_pickles_none_of_them(kind):
    raw = X.mask(np.random.default_rng(0).random(X.shape) < 0.1).assign(customer_id=range(len(X)))
    search = GridSearchCV(make_pipeline(kind), {"networkclassifier__bins": [4, 8]}, scoring="roc_auc", cv=2).fit(raw, Y)
    best = search.best_estimator_[0]
    assert search.best_score_ > 0.7 and "'customer_id' (an identifier)" in best.checks_[0].message
    assert len(pickle.dumps(best)) < 8 * len(X)
    drawn = best.network_.impute(raw, draws=1, rng=0)[0]
    assert set(drawn["age"]) <= set(X["age"]) and set(drawn["spend"]) <= set(X["spend"])


@pytest.mark.parametrize(
    ("name", "target", "theirs"), [("titanic.csv", "survived", 0.847), ("telco_churn.csv.gz", "Churn", 0.845)]
)
def test_real_tables_are_predicted_as_well_as_by_logistic_regression(name, target, theirs, shared):
    table = pd.read_csv(shared / "data/tables" / name)
    raw = table.drop(columns=target) if target == "Churn" else table.loc[:, "pclass":"embarked"]
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    assert cross_val_score(NetworkClassifier(), raw, table[target], cv=folds, scoring="roc_auc").mean() > theirs - 0.005


@given(SEEDS, st.integers(2, 4))
def test_the_measures_are_scikit_learns(seed, count):
    rng = np.random.default_rng(seed)
    chances, classes = rng.dirichlet(np.ones(count), 20)[rng.integers(20, size=200)], np.arange(200) % count
    found = judging.measures([(chances, classes, weights := rng.random(200))])
    scores = chances[:, 1] if count == 2 else chances
    assert found["auc"] == pytest.approx(
        metrics.roc_auc_score(classes, scores, sample_weight=weights, multi_class="ovr")
    )
    assert found["log_loss"] == pytest.approx(metrics.log_loss(classes, chances, sample_weight=weights))


def test_cross_validation_learns_its_bins_inside_each_fold(monkeypatch):
    sizes, read = [], Records.read
    monkeypatch.setattr(Records, "read", lambda table, *a, **k: sizes.append(len(table)) or read(table, *a, **k))
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 30))).assign(y=np.arange(200) % 2)
    found = graphs.cross_validate(noise, "y", training="counts")
    assert sizes.count(160) >= 5 and found.scores.loc["network", "auc"] < 0.5 + 3 * 0.041  # sqrt(1 / (3 * 200))
    assert [x.passed for x in found.checks if x.name == "base rate"] == [False]


def test_a_column_keeps_its_meaning_in_another_type_or_else_is_named():
    month = pd.to_datetime(np.where(X["plan"] == "plus", "2024-01-01", "2024-02-01"))
    typed = pd.DataFrame({"month": month, "north": X["region"] == "north", "plan": X["plan"]})
    model = NetworkClassifier().fit(typed, Y)
    plain = typed.assign(month=month.strftime("%Y-%m-%d"), north=typed["north"].astype(int))
    assert np.array_equal(model.predict_proba(plain), model.predict_proba(typed))
    assert model.network_.log_evidence({"month": "2024-01-01", "north": "yes"}) < 0
    with pytest.warns(UserWarning, match="none of the labels in 'plan'"):
        model.predict(typed.assign(plan=typed["plan"].str[0]))


def test_a_measured_target_can_be_grouped_by_its_edges():
    found = graphs.cross_validate(X, "spend", bins={"spend": [20]})
    assert list(found.base_rates) == ["(-inf, 20]", "(20, inf]"] and found.scores.loc["network", "auc"] > 0.99


def test_a_table_of_counts_is_judged_as_its_cases_would_be():
    rows = X[["plan", "region"]].assign(fate=Y)
    plain = graphs.cross_validate(rows, "fate").scores
    counted = graphs.cross_validate(rows.value_counts().reset_index(), "fate", weights="count").scores
    assert np.allclose(plain["log_loss"], counted["log_loss"], atol=0.002)


def test_the_command_reports_scores_and_a_leak_and_saves_the_network(tmp_path):
    X.assign(fate=Y.mask(Y.index < 5), gone=Y == "left").to_csv(table := tmp_path / "rows.csv", index=False)
    assert "'gone' alone tells 'fate'" in run("fit", table, "--target", "fate").out
    found = data("fit", table, "--target", "fate", "--exclude", "gone", "--out", model := tmp_path / "net.suite")
    own, base = found["summary"]
    assert own["auc"] > 0.8 and own["calibration_error"] < 0.03 and base["auc"] == 0.5
    assert base["log_loss"] == pytest.approx(metrics.log_loss(Y, np.full(len(Y), (Y == "left").mean())), abs=1e-3)
    predicted = pd.DataFrame(data("predict", model, table, "--target", "fate")["predictions"])
    assert np.allclose(predicted["left"], NetworkClassifier().fit(X[5:], Y[5:]).predict_proba(X)[:, 1], atol=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: graphs.cross_validate(X, "spend"), "'spend' is a measurement"),
        (lambda: graphs.cross_validate(X.assign(fate=Y.mask(Y.index == 0, "lft")), "fate"), "Only one row has 'lft'"),
        (lambda: graphs.cross_validate(X, "fate"), "Unknown column 'fate'"),
        (lambda: NetworkClassifier("forest").fit(X, Y), "structure 'forest'"),
        (lambda: NetworkClassifier("learned", training="conditional").fit(X, Y), "Only a naive"),
        (lambda: NetworkClassifier().fit(X, Y.mask(Y.index == 3)), "row 3"),
        (lambda: NetworkClassifier().fit(X, ["a"] * len(X)), "one class"),
        (lambda: FITTED.predict(X.assign(age="old")), "'old' in column 'age'"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(SuiteError, match=message):
        call()
