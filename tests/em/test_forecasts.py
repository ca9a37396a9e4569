"""Forecasts that allow for the doubt about the parameters, on simulated data."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from suite import NotApplicable, SuiteError, em
from suite.em import forecasting

TRUE = em.HMM.of(
    [1, 0],
    [[0.9, 0.1], [0.2, 0.8]],
    columns=["x", "n"],
    means=[0, 3],
    covariances=[1, 1],
    rates=[3, 30],
    probabilities={"c": [[0.8, 0.2], [0.3, 0.7]]},
)


@pytest.fixture(scope="module")
def panel():
    table = TRUE.sample(20, sequences=3, rng=0)
    return table.assign(u=np.random.default_rng(0).normal(size=len(table)))


def fitted(table, **options):
    return em.fit_hmm(table, 2, columns=TRUE.columns, counts="n", sequence="sequence", rng=0, **options).model


def test_one_state_gives_students_interval():
    x = np.random.default_rng(0).normal(size=8)
    found = em.fit_hmm(x, 1, "gaussian", rng=0).model.forecast(x).iloc[0]
    law = stats.t(8, x.mean(), x.std() * 9 / 8)  # The prior adds one row to the squares.
    assert [found["value low"], found["value high"]] == pytest.approx(law.interval(0.95), abs=0.2 * x.std())


def test_a_forecast_pools_those_of_the_draws(panel):
    model = fitted(panel)
    found, models = model.forecast(panel, 3, level=0.9), model.uncertainty.models(model, 200)
    each = [replace(x, uncertainty=None).forecast(panel, 3) for x in models]
    assert found.index.equals(each[0].index)
    assert found.columns.equals(each[0].columns)
    averages = ["x mean", "n mean", "c=0", "state 0", "state 1"]
    assert found[averages].to_numpy() == pytest.approx(np.mean([x[averages] for x in each], axis=0))
    beliefs = np.hstack([x[["state 0", "state 1"]] for x in each]) / 200
    normals = stats.norm(np.ravel([x.means for x in models]), np.ravel([x.covariances for x in models]) ** 0.5)
    counts = stats.poisson(np.ravel([x.rates for x in models]))
    for end, tail in (("low", 0.05), ("high", 0.95)):
        x, n = found[[f"x {end}"]].to_numpy(), found[[f"n {end}"]].to_numpy()
        assert (beliefs * normals.cdf(x)).sum(axis=1) == pytest.approx(tail, abs=1e-5)
        assert ((beliefs * counts.cdf(n - 1)).sum(axis=1) < tail).all()
        assert ((beliefs * counts.cdf(n)).sum(axis=1) >= tail).all()


def test_blocks_and_last_stretches_change_nothing(panel, monkeypatch):
    model = fitted(panel)
    table = pd.concat([panel, TRUE.sample(300, rng=1).assign(sequence=7)], ignore_index=True)
    table.loc[len(table) - 5 :, list(TRUE.columns)] = np.nan  # The shortest stretches then hold nothing.
    monkeypatch.setattr(forecasting, "DRAWS", 20)
    whole = model.forecast(table, 5)
    monkeypatch.setattr(forecasting, "STRETCH", 2)
    monkeypatch.setattr(forecasting, "CELLS", 120)
    pd.testing.assert_frame_equal(model.forecast(table, 5), whole, atol=1e-7)


def test_future_covariates_set_each_move(panel):
    model = fitted(panel, covariates="u")
    known, future = replace(model, uncertainty=None), pd.DataFrame({"u": [3.0, -2.0]})
    first, second = known.transitions_for(future).to_numpy().reshape(2, 2, 2)
    now = known.filter(panel).to_numpy()[19::20]
    assert known.forecast(panel, 2, future=future).iloc[1::2, -2:].to_numpy() == pytest.approx(now @ first @ second)
    own = pd.DataFrame({"sequence": [2, 1, 0, 9] * 2, "u": [3.0, 0, 3, 5, -2, 0, -2, 5]})
    shared, apart = model.forecast(panel, 2, future=future), model.forecast(panel, 2, future=own)
    assert np.isclose(shared["x mean"], apart["x mean"]).tolist() == [True, True, False, False, True, True]


def test_a_wrong_future_is_refused(panel):
    model = fitted(panel, covariates="u")
    wrong = {
        "Give future=": None,
        "has 1 row, but steps is 2": [1.0],
        "empty covariate": [1.0, None],
        "0 rows for sequence '1'": pd.DataFrame({"sequence": [0, 0, 2, 2], "u": 1.0}),
    }
    for message, future in wrong.items():
        with pytest.raises(SuiteError, match=message):
            model.forecast(panel, 2, future=future)
    with pytest.raises(NotApplicable, match="has none"):
        TRUE.forecast(panel, future=[1.0])
