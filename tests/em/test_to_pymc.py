"""A fitted mixture as a PyMC model, on simulated data."""

import pickle

import numpy as np
import pytest
from scipy import stats

from suite import SuiteError, em
from suite.core._pymc import pm
from suite.core.quiet import quiet
from suite.em._pymc import mixture_model
from tests.em.test_posterior import mixed

TABLE = mixed(80).assign(u=np.random.default_rng(1).normal(50, 3, 80), w=np.arange(80) % 3)
COLUMNS = ["x", "y", "n", "c"]


def built(fit, table=None, weights=None):
    return mixture_model(fit.model, fit.model.uncertainty, table, weights)


def at_start(model, *outputs):
    with quiet():
        options = {"inputs": model.value_vars, "mode": "FAST_COMPILE", "on_unused_input": "ignore"}
        return model.compile_fn(model.replace_rvs_by_values(outputs), **options)(model.initial_point())


@pytest.mark.parametrize(
    "options",
    [
        {"covariates": "u", "counts": "n"},
        {"covariance": "tied", "weights": "w"},
        {"covariance": "spherical", "counts": "n"},
        {"k": 1, "columns": "x"},
    ],
)
def test_the_model_starts_at_the_fit(options):
    fit = em.fit_mixture(TABLE, **{"k": 2, "columns": COLUMNS} | options, rng=0)
    model, posterior = built(fit), fit.posterior()
    names = [x for x in posterior.draws if x in ("weights", "means", "rates", "coefficients")]
    likelihood, density, *values = at_start(model, model.observedlogp, model.logp(), *(model[x] for x in names))
    assert likelihood == pytest.approx(fit.log_likelihood, abs=0.01)
    assert np.isfinite(density)
    for name, value in zip(names, values, strict=True):
        assert value == pytest.approx(np.asarray(getattr(fit.model, name)), abs=1e-3)
    for name, x in posterior.draws.items():
        assert tuple(model.named_vars_to_dims[name]) == x.dims[2:]


def test_the_priors_are_the_posteriors_and_the_model_can_be_changed():
    fit = em.fit_mixture(TABLE, 2, columns=["x", "y"], rng=0)
    with quiet():
        model = pm.do(built(fit), {"weights": np.array([0.5, 0.5])})
        spreads = pm.draw(model["spreads"], 400, random_seed=0, mode="FAST_COMPILE")[:, 1, 1]
        rows = pm.draw(model["rows"], random_seed=0, mode="FAST_COMPILE")
    assert stats.kstest(fit.model.covariances[1, 1, 1] / spreads**2, stats.chi2(1).cdf).pvalue > 0.001
    assert rows.shape[1] == 2


def test_a_loaded_fit_needs_its_table():
    fit = em.fit_mixture(TABLE, 2, columns="n", counts="n", weights="w", rng=0)
    loaded = pickle.loads(pickle.dumps(fit))
    for weights in ("w", TABLE.w.to_numpy()):
        model = built(loaded, TABLE, weights)
        assert at_start(model, model.observedlogp)[0] == pytest.approx(fit.log_likelihood, abs=0.01)
    with pytest.raises(SuiteError, match="Pass the table"):
        built(loaded)
    with pytest.raises(SuiteError, match="needs the table"):
        built(fit, None, "w")
    with pytest.raises(SuiteError, match="0 or more"):
        built(fit, TABLE, -TABLE.w)
