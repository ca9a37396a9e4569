"""The scikit-learn estimators. The tables are simulated, except those from the shared data."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from suite import em
from tests.em.test_properties import table_of

KINDS = [em.MixtureClusterer(2, restarts=1), em.MixtureImputer(2, restarts=1)]
UNDETERMINED = {"check_sample_weight_equivalence_on_dense_data": "Any split of 15 rows in 30 columns fits perfectly."}


@parametrize_with_checks(KINDS, expected_failed_checks=lambda _: UNDETERMINED)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_it_agrees_with_scikit_learns_mixture(faithful):
    ours, peer = em.MixtureClusterer().fit(faithful), GaussianMixture(2, tol=1e-10, random_state=0).fit(faithful)
    assert ours.score(faithful) == pytest.approx(peer.score(faithful))
    assert adjusted_rand_score(ours.predict(faithful), peer.predict(faithful)) == 1
    assert np.array_equal(pickle.loads(pickle.dumps(ours)).predict_proba(faithful), ours.transform(faithful))


def test_weights_equal_repeated_rows(faithful):
    times = np.random.default_rng(0).integers(4, size=len(faithful))
    weighted = em.MixtureClusterer(2).fit(faithful, sample_weight=times)
    repeated = faithful.loc[faithful.index.repeat(times)]
    assert weighted.score(faithful, sample_weight=times) == pytest.approx(
        em.MixtureClusterer(2).fit(repeated).score(repeated)
    )


def test_a_grid_search_over_a_pipeline_finds_k():
    x = em.Mixture.of([0.4, 0.3, 0.3], means=[[0, 0], [8, 0], [0, 800]], covariances=[np.diag([1, 1e4])] * 3)
    pipeline = make_pipeline(StandardScaler(), em.MixtureClusterer(restarts=2))
    search = GridSearchCV(pipeline, {"mixtureclusterer__k": [1, 2, 3, 8]}, cv=3, error_score="raise")
    assert search.fit(x.sample(300, rng=0)[["0", "1"]]).best_params_ == {"mixtureclusterer__k": 3}


def test_a_raw_table_feeds_a_classifier(shared):
    table = pd.read_csv(shared / "data/tables/penguins.csv")
    pipeline = make_pipeline(em.MixtureClusterer(3, restarts=3), LogisticRegression()).set_output(transform="pandas")
    X, folds = table.drop(columns=["species", "sex"]), KFold(3, shuffle=True, random_state=0)
    assert cross_val_score(pipeline, X, table["species"], cv=folds, error_score="raise").mean() > 0.95


def test_a_fold_may_lack_a_label_or_have_a_constant_column():
    table = table_of(0, 0.1)[["x", "y", "a"]].assign(rare=[np.nan, *[0] * 119])
    new = table[:3].assign(a=["unheard", None, "p"], rare=[1, np.nan, 0], x=np.nan).set_axis(list("uvw"))
    clusterer = em.MixtureClusterer(2).fit(table)
    assert np.array_equal(clusterer.score_samples(new), clusterer.score_samples(new.assign(a=[None, None, "p"])))
    assert "'rare'" in clusterer.checks_[-1].message
    filled = em.MixtureImputer(2).fit(table).transform(new)
    assert filled.notna().all(axis=None) and filled.mask(new.isna()).compare(new).empty and filled["rare"]["v"] == 0


def test_the_imputer_beats_the_mean():
    x = table_of(0, 0, rows=600)[["x", "y", "n"]].to_numpy()
    gappy = np.where(np.random.default_rng(0).random(x.shape) < 0.15, np.nan, x)
    ours, mean = (((y.fit_transform(gappy) - x) ** 2).mean() for y in (em.MixtureImputer(3, counts=2), SimpleImputer()))
    assert ours < 0.4 * mean
