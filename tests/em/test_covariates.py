"""Covariates, against published fits and against likelihoods that are written out here."""

import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

import suite
from suite import NotApplicable, SuiteError, TooLarge, em
from tests.em.test_mixtures import failed


def people(n=400, seed=0):
    stream = np.random.default_rng(seed)
    table = pd.DataFrame({"grade": stream.integers(1, 4, n), "town": stream.choice(["east", "north", "west"], n)})
    second = stream.random(n) < special.expit(-2 + 0.8 * table["grade"] + 1.5 * (table["town"] == "west"))
    return table.assign(x=stream.normal(3.0 * second))


def days(n=600, seed=0):
    stream, states = np.random.default_rng(seed), [0]
    heat = stream.normal(20, 5, n)
    for t in range(1, n):
        states.append(states[-1] ^ (stream.random() < special.expit([-6 + 0.2 * heat[t], -1][states[-1]])))
    return pd.DataFrame({"heat": heat, "x": stream.normal(3.0 * np.array(states))})


def test_the_election_survey_gives_the_published_fits(shared):
    table = pd.read_csv(shared / "data/tables/election.csv.gz")
    table = table.dropna(subset=(ratings := list(table)[:12]))
    assert em.fit_mixture(table, 3, columns=ratings, rng=0).log_likelihood == pytest.approx(-16714.66, abs=0.005)
    fit = em.fit_mixture(table, 3, columns=ratings, covariates=["party"], rng=0)
    assert fit.log_likelihood == pytest.approx(-16222.32, abs=0.005)
    assert (fit.rows, fit.model.parameter_count, list(fit.model.coefficients)) == (1300, 112, ["intercept", "party"])


def test_a_mixture_reaches_the_maximum_that_an_optimiser_finds():
    table = people()
    design = np.c_[np.ones(len(table)), table["grade"], table["town"] == "north", table["town"] == "west"]

    def loss(values):
        second, (low, high) = (
            special.expit(design @ values[:4]),
            stats.norm.pdf([table["x"]], values[4:6, None], np.exp(values[6:, None])),
        )
        return -np.log((1 - second) * low + second * high).sum()

    best, fit = (
        optimize.minimize(loss, [0, 0, 0, 0, 0, 3, 0, 0]),
        em.fit_mixture(table, 2, covariates=["grade", "town"], rng=0),
    )
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-4) and fit.model.parameter_count == 8
    assert list(fit.model.coefficients) == ["intercept", "grade", "town=north", "town=west"]
    assert fit.model.coefficients.loc[1].tolist() == pytest.approx(best.x[:4], abs=2e-3)
    assert np.allclose(fit.model.weights_for(table)[1], special.expit(design @ best.x[:4]), atol=1e-3)
    assert fit.model.log_density(table).sum() == pytest.approx(fit.log_likelihood)
    assert fit.model.weights == pytest.approx(fit.model.weights_for(table).mean(), abs=1e-4)


def test_a_chain_reaches_the_maximum_that_an_optimiser_finds():
    table = days(200)
    fit = em.fit_hmm(table, 2, covariates="heat", rng=0)

    def loss(values):
        leave = special.expit(values[:4].reshape(2, 2) @ [np.ones(len(table)), table["heat"] - 20])
        seen, total = stats.norm.pdf([table["x"]], values[4:6, None], np.exp(values[6:, None])), 0
        for t in range(len(table)):
            belief = seen[:, t] * (belief * (1 - leave[:, t]) + (belief * leave[:, t])[::-1] if t else [1, 0])  # noqa: F821
            total, belief = total - np.log(belief.sum()), belief / belief.sum()
        return total

    best = optimize.minimize(loss, [-2, 0, -1, 0, 0, 3, 0, 0])
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-4) and fit.model.parameter_count == 9
    assert fit.model.coefficients["heat"].to_dict() == pytest.approx({(0, 1): best.x[1], (1, 0): best.x[3]}, abs=1e-3)


@pytest.mark.parametrize("scale", [1, 60])
def test_decoding_equals_enumeration(scale):
    model = em.fit_hmm(days(), 2, covariates="heat", rng=0).model
    table = days(7, seed=3).assign(heat=lambda x: 20 + scale * (x["heat"] - 20))
    moves, paths = model.transitions_for(table).to_numpy().reshape(-1, 2, 2), np.array([*product(range(2), repeat=7)])
    logs = stats.norm.logpdf(table["x"], model.means[paths, 0], model.covariances[paths, 0, 0] ** 0.5).sum(axis=1)
    logs += np.log(model.initial[paths[:, 0]]) + np.log(moves[range(1, 7), paths[:, :-1], paths[:, 1:]]).sum(axis=1)
    assert model.log_likelihood(table) == pytest.approx(special.logsumexp(logs))
    assert np.allclose(model.smooth(table)[1], special.softmax(logs) @ paths)
    assert model.viterbi(table).tolist() == paths[logs.argmax()].tolist()


@settings(max_examples=5)
@given(st.integers(0, 999), st.sampled_from([1e-6, 1, 1e5]), st.sampled_from([0, 1e7]))
def test_the_likelihood_never_falls_and_units_do_not_matter(seed, unit, offset):
    table = days(150, seed).assign(heat=lambda x: np.exp(x["heat"] / 3))  # Far outliers try the Newton step.
    moved = table.assign(heat=unit * (table["heat"] + offset))
    for fit in (em.fit_mixture, em.fit_hmm):
        one, other = (fit(x, 3, covariates="heat", restarts=1, max_iter=20, tol=0, rng=seed) for x in (table, moved))
        assert np.diff(one.history).min() > -1e-9 and np.allclose(one.history, other.history)
        assert np.allclose(one.model.coefficients["heat"], other.model.coefficients["heat"] * unit, atol=1e-6)


def test_weights_equal_repeated_rows():
    table, times = people(), np.random.default_rng(0).integers(4, size=400)
    weighted = em.fit_mixture(table, 2, covariates=["grade", "town"], weights=times, rng=0)
    repeated = em.fit_mixture(table.loc[table.index.repeat(times)], 2, covariates=["grade", "town"], rng=0)
    assert np.allclose(weighted.model.coefficients, repeated.model.coefficients, atol=2e-3)


def test_a_category_gives_a_term_for_each_label_in_use():
    table = people().drop(columns="town")
    declared = table.assign(grade=pd.Categorical(table["grade"], [3, 9, 2, 1]))
    one, other = (
        em.fit_mixture(declared, 2, covariates="grade", rng=0),
        em.fit_mixture(table, 2, covariates="grade", categorical="grade", rng=0),
    )
    assert list(one.model.coefficients) == ["intercept", "grade=2", "grade=1"]
    assert one.log_likelihood == pytest.approx(other.log_likelihood)
    with pytest.raises(SuiteError, match="in column 'grade'"):
        one.model.labels(table.assign(grade=9))


def test_rows_with_an_empty_covariate_are_left_out_and_can_still_be_labelled():
    table = people()
    gappy = table.assign(town=table["town"].mask(table.index < 30))
    fit = em.fit_mixture(gappy, 2, covariates=["grade", "town"], rng=0)
    assert fit.log_likelihood == pytest.approx(
        em.fit_mixture(table[30:], 2, covariates=["grade", "town"], rng=0).log_likelihood
    )
    assert any(re.search(r"an empty covariate \(.*\): 30 rows", check.message) for check in fit.checks)
    average = em.Mixture.of(fit.model.weights, columns="x", means=fit.model.means, covariances=fit.model.covariances)
    assert np.allclose(fit.model.responsibilities(gappy[:30]), average.responsibilities(gappy[:30]))


def test_only_a_first_step_may_lack_its_covariate():
    table = days()
    lagged = em.fit_hmm(table.assign(heat=table["heat"].mask(table.index == 0)), 2, covariates="heat", rng=0)
    assert lagged.log_likelihood == pytest.approx(em.fit_hmm(table, 2, covariates="heat", rng=0).log_likelihood)
    with pytest.raises(SuiteError, match="Row 5 has no value for the covariate 'heat'"):
        lagged.model.viterbi(table.assign(heat=table["heat"].mask(table.index == 5)))


def test_a_move_that_is_ruled_out_stays_so():
    shape = {"transitions": [[0.8, 0.2, 0], [0, 0.8, 0.2], [0.2, 0, 0.8]]}
    model = em.fit_hmm(days(), start=shape, covariates="heat", restarts=2, max_iter=30, rng=0).model
    assert (
        model.coefficients.index.tolist() == [(0, 1), (1, 2), (2, 0)] and not model.transitions_for(days())[0, 2].any()
    )


def test_a_saved_fit_is_a_start_and_k_can_be_chosen(tmp_path):
    fit = em.fit_mixture(people(), range(1, 4), covariates=["grade", "town"], rng=0)
    fit.save(tmp_path / "fit")
    loaded = suite.load(tmp_path / "fit")
    again = em.fit_mixture(people()[:300], start=loaded, covariates=["grade", "town"], rng=0)
    assert fit.model.k == 2 and again.history[0] == pytest.approx(fit.model.log_density(people()[:300]).sum())


def test_a_covariate_that_decides_the_class_is_reported():
    table = people().assign(x=lambda x: x["x"] / 10 + 5 * (x["town"] == "west"))
    assert "'town=west'" in failed(em.fit_mixture(table, 2, columns="x", covariates="town", rng=0))["separation"]


@pytest.mark.parametrize("fit", [em.fit_mixture, em.fit_hmm])
@pytest.mark.parametrize(
    ("change", "options", "kind", "message"),
    [
        ({"z": 3}, {}, SuiteError, "'z' is constant"),
        ({"z": "same"}, {}, SuiteError, "'z' is constant"),
        ({"z": np.nan}, {}, SuiteError, "'z' is empty"),
        ({"z": lambda x: 2 * x["grade"] - 1}, {}, SuiteError, "'grade', 'z' follow from one another"),
        ({"z": pd.date_range("2024-01-01", periods=400)}, {}, SuiteError, "'z' holds dates"),
        ({"z": [f"u{i}" for i in range(400)]}, {}, SuiteError, "'z' has 400 different values"),
        ({"z": [np.inf, *range(399)]}, {}, SuiteError, "inf in column 'z'"),
        ({}, {}, SuiteError, "Unknown column 'z'"),
        ({"z": range(400)}, {"columns": ["x", "z"]}, SuiteError, "both modelled and a covariate"),
        ({"z": [f"u{i % 150}" for i in range(400)]}, {"k": 14}, TooLarge, "coefficients"),
    ],
)
def test_bad_covariates(fit, change, options, kind, message):
    with pytest.raises(kind, match=message):
        fit(people().assign(**change), **{"k": 2, "columns": "x", "covariates": ["grade", "z"]} | options)


def test_a_model_with_no_covariates_says_so():
    model = em.Mixture.of([1], rates=[1])
    assert not hasattr(model, "coefficients")
    with pytest.raises(NotApplicable, match="no covariates"):
        model.weights_for([1])
