"""The posterior of fitted mixtures and HMMs, on simulated data."""

import numpy as np
import pytest

from suite import em

CHAIN = em.HMM.of([1, 0], [[0.9, 0.1], [0.2, 0.8]], means=[0, 3], covariances=[1, 1])


@pytest.mark.parametrize("steps", [400, 30_000])
def test_a_chain_with_a_covariate_has_draws_about_its_fit(steps):
    table = CHAIN.sample(steps, rng=0).assign(u=np.random.default_rng(0).normal(size=steps))
    fit = em.fit_hmm(table, 2, columns="value", covariates="u", restarts=1, rng=0)
    posterior = fit.posterior()
    for name in ("means", "transitions", "coefficients"):
        draws = posterior[name]
        assert (abs(draws.mean(axis=0) - np.asarray(getattr(fit.model, name))) < 0.6 * draws.std(axis=0)).all()
