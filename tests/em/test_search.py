"""The defaults find the same sound fit from any seed, in any shape of chain, and read codes as labels."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from suite import SuiteError, em
from suite.em.search import restarts
from tests.em.test_mixtures import failed


def check(fit, name):
    return next(x for x in fit.checks if x.name == name)


def ratings(values, n=400, seed=0):
    stream = np.random.default_rng(seed)
    chances = stream.dirichlet(np.ones(len(values)), (5, 2))
    table = em.Mixture.of([0.6, 0.4], probabilities=dict(zip("abcde", chances, strict=True))).sample(n, rng=seed)
    return table[list("abcde")].astype(int).map(values.__getitem__).mask(stream.random((n, 5)) < 0.05)


def test_raters_codes_give_the_published_latent_classes(shared):
    fit = em.fit_mixture(shared / "data/tables/carcinoma.csv", k=range(1, 5), rng=0)
    assert fit.model.k == 3 and not failed(fit)
    assert fit.candidates["log_likelihood"][1:].tolist() == pytest.approx([-317.2568, -293.7050, -289.2858], abs=1e-3)


@pytest.mark.parametrize(
    "values", [(1, 2), (-1, 0, 1), (1, 2, 3, 4, 5), (1, 2, 3, 99), range(11), (0.5, 1, 1.5, 2), (2007, 2008, 2009)]
)
def test_a_few_numbers_that_recur_are_labels(values):
    table = ratings(values)
    for fit in (em.fit_mixture, em.fit_hmm):
        coded, worded = (fit(x, 2, restarts=1, max_iter=5, rng=0) for x in (table, table.astype("category")))
        assert coded.log_likelihood == pytest.approx(worded.log_likelihood) and len(coded.model.probabilities) == 5
    assert ("coded columns" in {x.name for x in coded.checks}) == (len(values) > 2)


def test_a_named_kind_overrides_the_guess():
    table = ratings((1, 2, 3, 4, 5))
    for fit in (em.fit_mixture, em.fit_hmm):
        model = fit(table, 1, gaussian=["A", "b"], counts="c").model
        assert model.means[0] == pytest.approx(table[["a", "b"]].mean(), abs=0.02)
        assert model.rates == pytest.approx(table["c"].mean()) and list(model.probabilities) == ["d", "e"]
        with pytest.raises(SuiteError, match="'a' can't be in both counts= and gaussian="):
            fit(table, 1, gaussian="a", counts="a")


def test_a_few_measurements_that_do_not_recur_stay_numbers():
    assert em.fit_mixture([1, 2, 3, 11, 12, 13], 2, rng=0).model.means.ravel() == pytest.approx([2, 12])


def test_a_count_beyond_those_seen_is_taken_as_the_nearest_but_a_new_code_is_refused():
    table = ratings((1, 2, 3)).assign(children=np.repeat(range(6), [200, 120, 50, 20, 8, 2]))
    model = em.fit_mixture(table, 2, rng=0).model
    assert model.log_density(table.assign(children=8)).equals(model.log_density(table.assign(children=5)))
    for change, message in (({"a": 9}, "9.* in column 'a'"), ({"children": "many"}, "'many' in column 'children'")):
        with pytest.raises(SuiteError, match=message):
            model.labels(table.assign(**change))


def test_passengers_fall_into_the_same_sound_classes_on_every_seed(shared):
    table = pd.read_csv(shared / "data/tables/titanic.csv")[["age", "fare", "sibsp", "sex"]]
    fits = [em.fit_mixture(table, 5, rng=seed) for seed in range(3)]
    assert np.ptp([x.log_likelihood for x in fits]) < 0.01
    assert all(x.candidates["sound"].all() and "Splitting and merging" in check(x, "starts").message for x in fits)


def thin_groups(seed, k=6):
    stream = np.random.default_rng(seed)
    shapes = stream.normal(size=(k, 2, 2)) / 2 + np.eye(2) / 2
    weights, means = stream.dirichlet(np.full(k, 5)), stream.normal(0, 2.5, (k, 2))
    truth = em.Mixture.of(weights, means=means, covariances=shapes @ shapes.swapaxes(1, 2))
    return truth, truth.sample(1000, rng=seed)[["0", "1"]]


def test_split_and_merge_reaches_a_fit_that_restarts_miss(monkeypatch):
    stream = np.random.default_rng(0)
    sizes, centres = np.repeat([600, 15], [3, 7]), np.c_[[0, 40, 80, *range(120, 190, 10)], np.zeros(10)]
    x = stream.normal(np.repeat(centres, sizes, axis=0), np.repeat(np.where(sizes > 15, 6, 1), sizes)[:, None])
    wanted = em.fit_mixture(x, start=np.repeat(range(10), sizes), rng=0).log_likelihood
    assert em.fit_mixture(x, 10, rng=0).log_likelihood > wanted - 0.05
    monkeypatch.setattr(restarts, "PATIENCE", 0)
    monkeypatch.setattr(restarts, "PROBES", 0)
    assert em.fit_mixture(x, 10, rng=0).log_likelihood < wanted - 10


@pytest.mark.parametrize("repeated", [[0.7], [0.7, 0.701, 0.703]])
@pytest.mark.parametrize("fit", [em.fit_mixture, em.fit_hmm])
def test_a_component_on_repeated_values_never_wins(fit, repeated):
    stream = np.random.default_rng(0)
    x = stream.permutation(np.r_[stream.normal([0, 6], 1, (200, 2)).ravel(), stream.choice(repeated, 40)])
    found = fit(x, range(1, 4), rng=0)
    assert found.model.covariances.min() > 0.01 and check(found, "collapse").passed
    forced = fit(x, start={"means": [0, 0.7, 6], "covariances": [1, 1e-4, 1]}, restarts=1)
    assert forced.bic < found.bic and check(forced, "collapse").invalidates and not forced.candidates["sound"].item()


def test_rounding_is_not_a_collapse():
    x = np.random.default_rng(0).normal([0, 40], 0.7, (300, 2)).round().ravel()
    fit = em.fit_mixture(np.r_[x, x + 100, 0.37], range(3, 6), rng=0)
    assert fit.model.k == 4 and check(fit, "collapse").passed


def test_a_small_tight_group_that_stands_apart_is_sound():
    stream = np.random.default_rng(0)
    fit = em.fit_mixture(np.r_[stream.normal(size=500), stream.normal(8, 0.02, 10)], range(1, 4), rng=0)
    assert fit.model.means.ravel() == pytest.approx([0, 8], abs=0.15) and not failed(fit)


def test_a_k_that_was_passed_over_is_explained():
    x = np.r_[np.zeros(300), np.random.default_rng(0).normal(50, 5, 300)]
    fit = em.fit_mixture(x, range(1, 3), rng=0)
    assert fit.candidates["sound"].tolist() == [True, False] and "300 rows" in failed(fit)["choice of k"]


@settings(max_examples=6)
@given(st.integers(0, 999), st.integers(1, 5))
def test_sound_means_that_nothing_collapsed_or_merged(seed, k):
    stream = np.random.default_rng(seed)
    x = np.where(stream.random((60, 2)) < 0.4 * stream.random(), 0, stream.lognormal(size=(60, 2)))
    fit = em.fit_mixture(x, k, restarts=2, rng=seed)
    assert fit.candidates["sound"].item() == (check(fit, "collapse").passed and check(fit, "merging").passed)


def test_the_starts_that_found_the_best_are_counted(faithful):
    fit = em.fit_mixture(faithful, 2, restarts=12, rng=0)
    starts, found = fit.candidates[["starts", "found_best"]].iloc[0]
    assert 10 <= found <= starts and f"{found} of {starts} starts" in check(fit, "starts").message


def test_the_criteria_follow_their_definitions(faithful):
    fit = em.fit_mixture(faithful["waiting"], 2, rng=0)
    row, shares = fit.candidates.iloc[0], fit.model.responsibilities(faithful["waiting"])
    entropy = stats.entropy(shares, axis=1).sum()
    assert [row["aic"], row["icl"]] == pytest.approx([10 - 2 * fit.log_likelihood, fit.bic + 2 * entropy])
    assert row["entropy"] == pytest.approx(1 - entropy / (272 * np.log(2)))


def one_way(k):
    moves = 0.9 * np.eye(k) + 0.1 * np.eye(k, k=1)
    moves[-1, -1] = 1
    return {"initial": np.eye(k)[0], "transitions": moves}


@pytest.mark.parametrize(
    ("means", "lengths", "runs"),
    [
        ((9, 6, 3, 0), 50, 1),
        ((0, 4, 0, 4, 0), (200, 15, 40, 10, 80), 1),
        ((5, 0, 8, 2, 6, 1), (8, 30, 10, 60, 12, 9), 20),
        ((2, 0, 3), (30_000, 900, 6000), 1),
    ],
)
def test_a_one_way_chain_is_found_from_its_shape(means, lengths, runs):
    stream, shape = np.random.default_rng(0), one_way(len(means))
    series = [stream.normal(np.repeat(means, lengths)) for _ in range(runs)]
    fit = em.fit_hmm(series, start=shape, rng=0)
    assert fit.log_likelihood > em.fit_hmm(series, start={**shape, "means": means}, restarts=1).log_likelihood - 0.1
    assert np.array_equal(fit.model.transitions > 0, shape["transitions"] > 0)


@pytest.mark.parametrize(
    "emitted", [{"rates": [20, 2, 35, 9]}, {"probabilities": 0.8 * np.eye(4)[[2, 0, 3, 1]] + 0.05}]
)
@pytest.mark.parametrize("cycle", [False, True])
def test_any_shape_and_any_emission(emitted, cycle):
    moves = 0.95 * np.eye(4) + 0.05 * np.eye(4)[[2, 3, 1, 0 if cycle else 3]]
    truth = em.HMM.of([1, 0, 0, 0], moves, **emitted)
    table = truth.sample(120, sequences=8, rng=0)
    options = {"columns": "value", "sequence": "sequence", "emission": "poisson" if "rates" in emitted else "auto"}
    fit = em.fit_hmm(table, start={"initial": truth.initial, "transitions": moves}, rng=0, **options)
    assert fit.log_likelihood > em.fit_hmm(table, start=truth, **options).log_likelihood - 0.1


def test_a_partial_start_gets_restarts_and_a_whole_one_does_not(faithful):
    best = em.fit_mixture(faithful, start={"weights": [0.9, 0.1]}, rng=0)
    assert best.log_likelihood == pytest.approx(-1130.264, abs=1e-3) and best.candidates["starts"].item() > 1
    placed = em.fit_mixture(faithful, start={"means": [[4, 80], [2, 55]]}, rng=0)
    assert placed.candidates["starts"].item() > 1 and placed.model.means[0, 1] > placed.model.means[1, 1]
    assert em.fit_mixture(faithful, start=best, rng=0).candidates["starts"].item() == 1


def test_threads_change_no_result(monkeypatch):
    _, x = thin_groups(0)
    alone = em.fit_mixture(x, 4, restarts=3, rng=0)
    monkeypatch.setattr(restarts, "WORTH_THREADS", 0)
    assert np.array_equal(em.fit_mixture(x, 4, restarts=3, rng=0).history, alone.history)
