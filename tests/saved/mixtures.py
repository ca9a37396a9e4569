from math import log

import pandas as pd

from suite import em

PARAMETERS = {
    "columns": ["x", "n"],
    "means": [0, 5],
    "covariances": [1, 2],
    "rates": [1, 6],
    "probabilities": {"c": pd.DataFrame({"a": [0.8, 0.3], "b": [0.2, 0.7]})},
}
ROWS = pd.DataFrame({"x": [0.5, 3, None], "n": [2, None, 4], "c": ["a", "b", "b"]})


def mixture():
    table = em.Mixture.of([0.4, 0.6], **PARAMETERS).sample(60, rng=0)
    return em.fit_mixture(table, 2, columns=["x", "n", "c"], counts="n", rng=0)


def hmm():
    table = em.HMM.of([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], **PARAMETERS).sample(60, rng=0)
    return em.fit_hmm(table, 2, columns=["x", "c"], rng=0)


def with_covariates(fit, columns):
    table = em.HMM.of([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], **PARAMETERS).sample(80, rng=0)
    return fit(table, 2, columns=columns, covariates=["n", "c"], rng=0)


def described(fit):
    tables = fit.parameters()[["estimate", "low", "high"]], fit.coefficients(), fit.sizes()
    return [fit.log_likelihood, fit.icl, *(x for table in tables for x in table.select_dtypes("number").sum())]


def linkage():
    """Rao's genetic linkage problem, with the user's own steps."""

    def expect(p):
        return 125 * log(2 + p) + 38 * log(1 - p) + 34 * log(p), 125 * p / (2 + p)

    return em.fit(expect, lambda hidden: (hidden + 34) / (hidden + 72), start=0.5)


SAMPLES = {
    "own_fit": (linkage, lambda x: [x.log_likelihood, x.model, *x.history]),
    "mixture_fit": (mixture, lambda x: [x.log_likelihood, x.bic, *x.model.log_density(ROWS)]),
    "hmm_fit": (hmm, lambda x: [x.log_likelihood, x.bic, *x.model.smooth(ROWS)[0]]),
    "mixture_with_covariates": (lambda: with_covariates(em.fit_mixture, "x"), described),
    "hmm_with_covariates": (
        lambda: with_covariates(em.fit_hmm, "x"),
        lambda x: [*described(x), *x.dwell_times().to_numpy().ravel()],
    ),
}
