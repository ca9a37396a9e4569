from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import suite
from suite import SuiteError, em

MOVES = [[0.9, 0.1], [0.2, 0.8]]


@pytest.fixture
def quakes(shared):
    return pd.read_csv(shared / "data/em/earthquakes.csv")["count"]


@pytest.mark.parametrize("k", [2, 3])
def test_earthquakes_from_the_given_start(quakes, em_reference, k):
    expected = em_reference["earthquakes_poisson_hmm"][str(k)]
    start = {
        name: expected["init"][key] for name, key in (("rates", "lambda"), ("transitions", "A"), ("initial", "delta"))
    }
    fit = em.fit_hmm(quakes, k, emission="poisson", start=start, tol=1e-13, rng=0)
    assert fit.history[:3] == pytest.approx(expected["loglik_iter0_1_2"], abs=1e-5)
    assert fit.converged and fit.log_likelihood == pytest.approx(expected["loglik"], abs=1e-7)
    assert fit.model.rates == pytest.approx(expected["lambda"], abs=1e-4)
    assert fit.model.transitions == pytest.approx(np.array(expected["A"]), abs=1e-5)


def test_earthquakes_from_the_defaults(shared, quakes, em_reference):
    fit = em.fit_hmm(shared / "data/em/earthquakes.csv", range(1, 4), emission="poisson", time="year", rng=0)
    expected = [em_reference["earthquakes_poisson_hmm"][k]["loglik"] for k in "123"]
    assert fit.candidates["log_likelihood"].tolist() == pytest.approx(expected, abs=1e-4)
    found = [round(em.fit_hmm(quakes, k=3, emission="poisson", rng=seed).log_likelihood, 3) for seed in range(20)]
    assert found.count(-328.527) >= 19
    assert not em.fit_hmm(quakes, 3, emission="poisson", max_iter=1, rng=0).converged


def test_waiting_times_in_days(faithful):
    minutes, days = (em.fit_hmm(faithful["waiting"] / unit, 2, rng=0).model for unit in (1, 1440))
    assert np.allclose(days.means * 1440, minutes.means) and np.allclose(days.transitions, minutes.transitions)
    assert minutes.means.ravel() == pytest.approx([55, 80], abs=1)


def test_a_collapsed_state_at_the_very_end_keeps_its_transitions(faithful):
    x = np.append(faithful["waiting"], 200)
    fit = em.fit_hmm(x, start={"means": [55, 80, 200]}, restarts=1, rng=0)
    assert "State 2 has collapsed" in repr(fit) and np.allclose(fit.model.transitions.sum(axis=1), 1)
    assert np.isfinite(fit.model.forecast(x, 3).to_numpy()).all()


def enumerated(model, x):
    """Every path, and its log probability together with the observations."""
    paths = np.array(list(product(range(model.k), repeat=len(x))))
    seen = np.nan_to_num(stats.norm.logpdf(x, model.means[paths, 0], model.covariances[paths, 0, 0] ** 0.5))
    with np.errstate(divide="ignore"):
        moves = np.log(model.transitions[paths[:, :-1], paths[:, 1:]]).sum(axis=1)
        return paths, np.log(model.initial[paths[:, 0]]) + moves + seen.sum(axis=1)


def marginals(model, x):
    paths, logs = enumerated(model, x)
    return np.array([np.bincount(states, special.softmax(logs), model.k) for states in paths.T])


@settings(max_examples=10)
@given(st.integers(0, 999), st.booleans(), st.sampled_from([1, 60]))
def test_inference_equals_enumeration(seed, one_way, distance):
    stream = np.random.default_rng(seed)
    moves = np.triu(stream.random((3, 3)), 0 if one_way else -2)
    initial = [1, 0, 0] if one_way else stream.dirichlet(np.ones(3))
    means = distance * np.arange(3)
    model = em.HMM.of(initial, moves / moves.sum(axis=1, keepdims=True), means=means, covariances=[1, 2, 0.5])
    runs = [
        np.where(stream.random(n) < 0.2, np.nan, stream.choice(means, n) + stream.normal(size=n)) for n in (5, 1, 3)
    ]
    assert model.log_likelihood(runs) == pytest.approx(sum(special.logsumexp(enumerated(model, x)[1]) for x in runs))
    assert np.allclose(model.smooth(runs), np.vstack([marginals(model, x) for x in runs]))
    assert np.allclose(model.filter(runs), [marginals(model, x[: t + 1])[-1] for x in runs for t in range(len(x))])
    found, ahead = model.viterbi(runs), model.forecast(runs, 2)
    for number, x in enumerate(runs):
        paths, logs = enumerated(model, x)
        assert logs[(paths == found[number].to_numpy()).all(axis=1)].item() == pytest.approx(logs.max())
        assert np.allclose(ahead.iloc[2 * number : 2 * number + 2, -3:], marginals(model, [*x, np.nan, np.nan])[-2:])


@settings(max_examples=15)
@given(st.integers(0, 999), st.sampled_from([0.1, 1e-40, 1e-200]))
def test_a_chain_of_rare_labels_with_gaps_equals_enumeration(seed, rare):
    stream = np.random.default_rng(seed)
    table = stream.random((2, 3)) * [1, 1, rare]
    table /= table.sum(axis=1, keepdims=True)
    codes, paths = np.r_[2, stream.integers(-1, 3, 6)], np.array(list(product(range(2), repeat=7)))
    seen = np.where(codes < 0, 0, np.log(table[paths, codes])).sum(axis=1)
    logs = np.log(0.5) + np.log(MOVES)[paths[:, :-1], paths[:, 1:]].sum(axis=1) + seen
    model, x = em.HMM.of([0.5, 0.5], MOVES, probabilities=table), np.where(codes < 0, np.nan, codes)
    assert model.log_likelihood(x) == pytest.approx(special.logsumexp(logs))
    assert np.allclose(model.smooth(x)[1], special.softmax(logs) @ paths)


def test_a_state_that_underflows_can_come_back():
    model, x = em.HMM.of([0.5, 0.5], np.eye(2), means=[0, 1], covariances=[1, 1]), np.repeat([0.0, 1], [4000, 5000])
    assert model.log_likelihood(x) == pytest.approx(np.log(0.5) + stats.norm.logpdf(x, 1).sum())
    assert np.allclose(model.smooth(x)[1], 1)


@pytest.mark.parametrize("kind", ["gaussian", "poisson", "categorical", "one way"])
def test_steps_equal_hmmlearns(kind):
    from hmmlearn import hmm

    options, moves = {"n_iter": 3, "tol": 0, "init_params": ""}, MOVES
    if kind == "gaussian":
        start = {"means": [[0, 0], [2, 1]], "covariances": [[[1, 0.5], [0.5, 1]], np.eye(2)]}
        peer = hmm.GaussianHMM(2, "full", covars_prior=0, **options)
        peer.means_, peer.covars_ = (np.array(x, dtype=float) for x in start.values())
    elif kind == "categorical":
        start, peer = {"probabilities": [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]}, hmm.CategoricalHMM(2, **options)
        peer.emissionprob_ = np.array(start["probabilities"])
    else:
        start, peer = {"rates": [2, 6]}, hmm.PoissonHMM(2, **options)
        peer.lambdas_, moves = np.array([[2.0], [6.0]]), [[0.99, 0.01], [0, 1]] if kind == "one way" else MOVES
    model = em.HMM.of([0.6, 0.4], moves, **start)
    table = model.sample(1500, sequences=3, rng=0)
    x, lengths = table[list(model.columns)].to_numpy(float if kind == "gaussian" else int), [1500] * 3
    peer.startprob_, peer.transmat_ = np.array([0.6, 0.4]), np.array(moves)
    peer.fit(x, lengths)
    table = table.sample(frac=1, random_state=0)
    emission, keys = kind.replace("one way", "poisson"), {"sequence": "sequence", "time": "step"}
    fit = em.fit_hmm(table, 2, emission=emission, columns=model.columns, start=model, max_iter=3, **keys)
    assert fit.log_likelihood == pytest.approx(peer.score(x, lengths), rel=1e-9)
    assert np.allclose(fit.model.transitions, peer.transmat_) and np.allclose(fit.model.initial, peer.startprob_)
    assert np.allclose(fit.model.smooth(table).sort_index(), peer.predict_proba(x, lengths))
    assert np.array_equal(fit.model.viterbi(table).sort_index(), peer.predict(x, lengths))


@pytest.mark.parametrize(
    ("parameters", "steps"),
    [
        ({"means": [0, 0], "covariances": [1, 9]}, 12_000),
        ({"probabilities": [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]}, 1500),
    ],
)
def test_the_defaults_do_as_well_as_a_start_at_the_truth(parameters, steps):
    truth = em.HMM.of([0.5, 0.5], MOVES, **parameters)
    x = truth.sample(steps, rng=0)["value"].mask(np.random.default_rng(1).random(steps) < 0.1)
    fit = em.fit_hmm(x, 2, rng=0)
    assert fit.converged and fit.rows == x.count()
    assert fit.log_likelihood > em.fit_hmm(x, start=truth, rng=0).log_likelihood - 1  # The first state may differ.
    assert fit.log_likelihood > truth.log_likelihood(x)


def test_forecast_intervals_are_the_quantiles():
    model = em.HMM.of([1, 0], MOVES, columns=["x", "n"], means=[0, 5], covariances=[1, 4], rates=[3, 20])
    ahead = model.forecast(np.array([[0, 3]]), level=0.9).iloc[0]
    for end, tail in (("low", 0.05), ("high", 0.95)):
        assert stats.norm.cdf(ahead[f"x {end}"], [0, 5], [1, 2]) @ MOVES[0] == pytest.approx(tail)
        assert ahead[f"n {end}"] == np.argmax(stats.poisson.cdf(np.arange(99)[:, None], [3, 20]) @ MOVES[0] >= tail)
    assert [ahead["x mean"], ahead["n mean"]] == pytest.approx([0.5, 4.7])
    assert model.chain.stationary().values == pytest.approx([2 / 3, 1 / 3])


def test_samples_follow_the_transitions():
    states = em.HMM.of([0, 1], MOVES, rates=[1, 5]).sample(20_000, rng=0)["state"].to_numpy()
    after = states[1:][states[:-1] == 1]
    assert states[0] == 1 and after.mean() == pytest.approx(0.8, abs=4 * 0.4 / len(after) ** 0.5)


def test_a_saved_fit_with_dates_reports(tmp_path):
    x = em.HMM.of([0, 1], MOVES, rates=[1, 9]).sample(80, rng=0)["value"]
    x.index = pd.date_range("2024-01-01", periods=80, tz="Europe/Oslo")
    em.fit_hmm(x, 2, emission="poisson", rng=0).save(tmp_path / "fit")
    fit = suite.load(tmp_path / "fit")
    assert fit.model.viterbi(x).index.equals(x.index) and fit.model.log_likelihood(x) == pytest.approx(
        fit.log_likelihood
    )
    assert "data:image/png" in fit.report(tmp_path / "fit.html").read_text()


@pytest.mark.parametrize(
    ("series", "options", "message"),
    [
        (pd.Series([1, -2, 3], name="n"), {"emission": "poisson"}, "Row 1 of the table has -2 in column 'n'.*count"),
        ([1, 2.5, 3], {"emission": "poisson"}, "2.5.*count"),
        ([1, np.inf, 3], {}, "inf in column 'value'"),
        ([4, 4, 4], {}, "constant"),
        ([2, 3, 2, 3], {"k": 3, "emission": "gaussian"}, "2 distinct rows"),
        (np.arange(200) / 7, {"emission": "categorical"}, "'value' has 200 different values"),
        ([1, 2, 3], {"emission": "normal"}, "'gaussian'"),
        ([[1], [2], [3]], {}, "one step"),
        ([], {}, "no rows"),
        (pd.DataFrame({"t": [1, 1, 2], "x": [1, 2, 3]}), {"time": "t"}, "same 't'"),
        (pd.DataFrame({"s": ["a", None, "a"], "x": [1, 2, 3]}), {"sequence": "s"}, "no value in column 's'"),
        ([1, 2, 3], {"start": {"transitions": [[1, 1], [0, 1]]}}, "Row 0 of transitions"),
        ([1, 2, 3], {"start": {"rates": [1, 2]}}, "no column is Poisson"),
    ],
)
def test_bad_input(series, options, message):
    with pytest.raises(SuiteError, match=message):
        em.fit_hmm(series, **{"k": 2} | options)


def test_an_impossible_sequence_is_refused():
    model = em.HMM.of([1, 0], np.eye(2), probabilities=np.eye(2))
    assert model.log_likelihood([0, 0, 1]) == -np.inf
    for method in (model.filter, model.smooth, model.viterbi, model.forecast):
        with pytest.raises(SuiteError, match="Row 2 is impossible"):
            method([0, 0, 1])
