"""The posterior of fitted mixtures and HMMs, on simulated data."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import suite
from suite import NotApplicable, SuiteError, TooLarge, em
from suite.core import _arviz
from suite.em.uncertainty import alignment, augmentation, draws, gibbs, normal, sampling, variables
from suite.em.uncertainty.convergence import convergence
from tests.breaking import fails_when

CHAIN = em.HMM.of([1, 0], [[0.9, 0.1], [0.2, 0.8]], means=[0, 3], covariances=[1, 1])
MIXED = em.Mixture.of(
    [0.6, 0.4],
    columns=["x", "y", "n"],
    means=[[0, 0], [5, 2]],
    covariances=[[[1, 0.6], [0.6, 1]]] * 2,
    rates=[2, 7],
    probabilities={"c": [[0.7, 0.3, 0], [0.2, 0.3, 0.5]]},
)
FORMS = ["full", "diagonal", "tied", "spherical"]


def mixed(rows=200, holes=0.1):
    table = MIXED.sample(rows, rng=0)[list(MIXED.columns)]
    return table.mask(np.random.default_rng(0).random(table.shape) < holes)


def assert_follows(values, law):
    """Each tail's share is within four standard errors, for draws that are at least 40% effective."""
    for level in (0.025, 0.5, 0.975):
        error = (level * (1 - level) / (0.4 * len(values))) ** 0.5
        assert abs((values < law.ppf(level)).mean() - level) < 4 * error


def test_one_component_has_the_closed_forms():
    table = mixed(30, 0)
    posterior, n = em.fit_mixture(table, 1, counts="n", rng=0).posterior(4000, rng=0), len(table)
    squares = table.x.var(ddof=0) * (n + 1)  # The prior adds one row.
    assert_follows(posterior["means"][:, 0, 0], stats.t(n, table.x.mean(), (squares / n / n) ** 0.5))
    assert_follows(posterior["spreads"][:, 0, 0] ** 2, stats.invgamma(n / 2, scale=squares / 2))
    assert_follows(posterior["rates"][:, 0], stats.gamma(table.n.sum() + 0.5, scale=1 / (n + 0.25 / table.n.mean())))
    first = (table.c == "0").sum()
    assert_follows(posterior["probabilities"][:, 0, 0], stats.beta(first + 0.5, n - first + 1))


@pytest.mark.parametrize("form", ["full", "diagonal"])
def test_empty_cells_tell_nothing_of_their_own_column(form):
    table = mixed(60, 0)[["x", "y"]]
    table.loc[20:, "y"] = np.nan
    found = em.fit_mixture(table, 1, covariance=form, rng=0).posterior(2000, rng=0)["means"][:, 0, 1]
    # With a correlation, y's mean is its regression on x, at x's mean.
    line = stats.linregress(table.x[:20], table.y[:20])
    left = (table.y - line.slope * table.x).var() / 20 + line.slope**2 * table.x.var() / 60
    mean, variance = (line.intercept + line.slope * table.x.mean(), left)
    if form == "diagonal":
        mean, variance = table.y.mean(), table.y.var() / 20
    assert abs(found.mean() - mean) < 0.15 * variance**0.5
    assert 0.95 < found.std() / variance**0.5 < 1.2


def forget_the_next_state(patch):
    real = augmentation.kernels.draw_path
    patch.setattr(augmentation.kernels, "draw_path", lambda x, logs, moves, *rest: real(x, logs, moves * 0 + 1, *rest))


@fails_when(forget_the_next_state)
def test_a_tiny_chain_agrees_with_enumeration():
    counts = np.array([1, 0, 3, 2, 4, 3, 6, 4, 8, 7])
    start = {"initial": [1, 0], "transitions": [[0.8, 0.2], [0, 1]], "rates": [1, 6]}
    fit = em.fit_hmm(counts, emission="poisson", start=start, rng=0)
    exposure, logs, means = 0.25 / fit.model.rates.max(), [], []
    for change in range(1, 11):
        sums, sizes = np.array([counts[:change].sum(), counts[change:].sum()]) + 0.5, np.array([change, 10 - change])
        stays, leaves = change - 0.5, (change < 10) + 0.5
        logs.append(special.betaln(stays, leaves) + (special.gammaln(sums) - sums * np.log(sizes + exposure)).sum())
        means.append([stays / (stays + leaves), *(sums / (sizes + exposure))])
    posterior = fit.posterior(2000, rng=0)
    found = np.column_stack([posterior["transitions"][:, 0, 0], posterior["rates"]])
    assert (abs(found.mean(axis=0) - special.softmax(logs) @ means) < 4 * found.std(axis=0) / 800**0.5).all()
    assert not posterior["transitions"][:, 1, 0].any()
    assert (posterior["initial"] == [1, 0]).all()


def test_coefficients_agree_with_quadrature_even_when_a_label_separates_the_classes():
    group, labels = np.repeat(["a", "b"], [40, 10]), np.r_[np.arange(40) % 4 == 0, np.ones(10)]
    table = pd.DataFrame({"x": 50 * labels + np.random.default_rng(0).normal(size=50), "g": group})
    found = em.fit_mixture(table, 2, covariates="g", rng=0).posterior(2000, rng=0)["coefficients"][:, 0]
    a, b = np.meshgrid(np.linspace(-4, 2, 200), np.linspace(-3, 20, 400))
    logs = 10 * a - 40 * np.logaddexp(0, a) - 10 * np.logaddexp(0, -a - b) - (a + 0.2 * b) ** 2 / 100 - b**2 / 25
    for values, grid in zip(found.T, (a, b), strict=True):
        mean = (special.softmax(logs) * grid).sum()
        deviation = (special.softmax(logs) * (grid - mean) ** 2).sum() ** 0.5
        assert abs(values.mean() - mean) < 4 * deviation / 800**0.5
        assert values.std() == pytest.approx(deviation, rel=0.12)


@pytest.mark.parametrize("steps", [400, 30_000])
def test_a_chain_with_a_covariate_has_draws_about_its_fit(steps):
    table = CHAIN.sample(steps, rng=1).assign(u=np.random.default_rng(0).normal(size=steps))
    fit = em.fit_hmm(table, 2, columns="value", covariates="u", restarts=1, rng=0)
    posterior = fit.posterior()
    for name in ("means", "transitions", "coefficients"):
        found = posterior[name]
        assert (abs(found.mean(axis=0) - np.asarray(getattr(fit.model, name))) < 0.6 * found.std(axis=0)).all()


def standard_errors(x, model):
    """From the observed information of two Gaussians: the first weight, the means and the spreads."""
    at = np.r_[model.weights[0], model.means[:, 0], model.covariances[:, 0, 0] ** 0.5]

    def total(p):
        return np.log(stats.norm.pdf(x[:, None], p[1:3], p[3:]) @ [p[0], 1 - p[0]]).sum()

    steps = np.eye(5) * 1e-4
    curves = [
        total(at + a + b) + total(at - a - b) - total(at + a - b) - total(at - a + b) for a, b in product(steps, steps)
    ]
    return np.sqrt(np.diag(np.linalg.inv(-np.reshape(curves, (5, 5)) / 4e-8)))


@pytest.mark.parametrize(("share", "gap", "method"), [(0.4, 6, "Gibbs"), (0.002, 20, "Gibbs"), (0.4, 2.5, "normal")])
def test_many_rows_agree_with_the_observed_information(share, gap, method):
    model = em.Mixture.of([1 - share, share], means=[0, gap], covariances=[1, 1])
    x = model.sample(50_000, rng=1)["value"].to_numpy()
    fit = em.fit_mixture(x, start=model, rng=0)
    arrays = fit.model.uncertainty.arrays
    found = np.column_stack([arrays["weights"][:, 0], arrays["means"][..., 0], arrays["spreads"][..., 0]])
    assert method in fit.model.uncertainty.check.message
    assert found.std(axis=0) == pytest.approx(standard_errors(x, fit.model), rel=0.15)
    assert len(fit.model.uncertainty.evidence.rows) < 11_000


@pytest.mark.parametrize("form", ["full", "spherical"])
def test_the_normal_approximation_agrees_with_gibbs_sampling(form):
    table = mixed(1500).assign(u=np.random.default_rng(1).normal(size=1500))
    model = em.fit_mixture(table, 2, counts="n", covariates="u", covariance=form, restarts=2, rng=0).model
    exact = model.uncertainty.arrays
    with np.errstate(all="ignore"):
        found = normal.approximate(model, model.uncertainty.evidence, exact, np.random.default_rng(0))
    for name, x in exact.items():
        assert found[name].std(axis=0) == pytest.approx(x.std(axis=0), rel=0.2)
    assert found["probabilities"].sum(axis=2) == pytest.approx(1)
    assert found["probabilities"].min() > 0


def test_weights_count_as_rows():
    table = pd.DataFrame({"n": np.random.default_rng(0).poisson(np.repeat([2, 8], 300))})
    long = em.fit_mixture(table, 2, counts="n", rng=0).posterior(2000, rng=0)
    short = em.fit_mixture(table.value_counts().reset_index(), 2, counts="n", weights="count", rng=0).posterior(
        2000, rng=1
    )
    for name in ("weights", "rates"):
        assert short[name].std(axis=0) == pytest.approx(long[name].std(axis=0), rel=0.15)
        assert (abs(short[name].mean(axis=0) - long[name].mean(axis=0)) < 0.2 * long[name].std(axis=0)).all()
    shares = em.fit_mixture(table, 2, counts="n", weights=np.full(600, 1 / 600), rng=0)
    assert not shares.model.uncertainty.check.passed
    with pytest.raises(NotApplicable, match="Scale them up"):
        shares.posterior()


@fails_when(lambda patch: patch.setattr(gibbs, "switched", lambda *_: {}))
def test_switched_labels_are_put_back():
    """The components have the same mean, so sorting on it would not do."""
    stream = np.random.default_rng(0)
    table = pd.DataFrame({"x": stream.normal(size=300) * np.repeat([1, 30, 900], 100), "u": stream.normal(size=300)})
    model = em.fit_mixture(table, 3, covariates="u", rng=0).model
    sampler = gibbs.Sampler(model, model.uncertainty.evidence, stream)
    sampler.stack = variables.renumbered(sampler.stack, dict(enumerate(np.array([[1, 2, 0], [1, 0, 2], [2, 1, 0]]))))
    spreads = sampler.run(5, 1, lambda _: None)["spreads"][..., 0]
    assert abs(np.log(spreads / model.covariances[:, 0, 0] ** 0.5)).max() < 1


def test_renumbering_is_that_of_the_model_and_keeps_structural_zeros():
    table = CHAIN.sample(200, rng=0).assign(u=np.arange(200) % 7)
    model, order = em.fit_hmm(table, 3, columns="value", covariates="u", restarts=1, rng=0).model, np.array([2, 0, 1])
    stack = variables.stack_of(model._reordered(order))
    stack = variables.renumbered(stack, alignment.switched(stack, np.eye(3)[None, :, order]))
    assert all((stack[name] == x).all() for name, x in variables.stack_of(model).items())
    onwards = variables.stack_of(em.HMM.of([1, 0], [[0.5, 0.5], [0, 1]], rates=[1, 2]))
    assert not alignment.switched(onwards, np.eye(2)[None, ::-1])


@pytest.mark.parametrize("form", FORMS)
def test_a_change_of_unit_only_rescales_the_draws(form):
    table, units = mixed(), np.array([1e-6, 1e5])
    other = table.assign(x=table.x * units[0], y=table.y * units[1] + 1e7)
    one, two = (
        em.fit_mixture(x, 2, counts="n", covariance=form, rng=0).model.uncertainty.arrays for x in (table, other)
    )
    assert ("correlations" in one) == (form in ("full", "tied"))
    assert (two["means"] - [0, 1e7]) / units == pytest.approx(one["means"], abs=1e-4)
    assert two["spreads"] / units == pytest.approx(one["spreads"], abs=1e-4)
    assert two["weights"] == pytest.approx(one["weights"], abs=1e-4)
    assert (one["spreads"][:, 0] == one["spreads"][:, 1]).all() == (form == "tied")


def test_a_narrow_far_component_is_not_inflated_and_many_labels_are_not_swamped():
    stream = np.random.default_rng(0)
    x = np.r_[stream.normal(size=380), 1e4 + 0.01 * stream.normal(size=20)]
    spreads = em.fit_mixture(x, 2, rng=0).posterior()["spreads"][:, 1, 0]
    assert np.median(spreads) == pytest.approx(x[380:].std(), rel=0.1)
    labels = pd.DataFrame({"c": ["common"] * 600 + [f"rare {at}" for at in range(300)] * 2})
    common = em.fit_mixture(labels, 1, columns="c", rng=0).posterior().draws["probabilities"].sel(label="c=common")
    assert float(common.mean()) == pytest.approx(0.5, abs=0.005)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("case", ["ties", "collinear", "outlier", "too many", "unfinished"])
def test_a_degenerate_fit_has_finite_draws_above_the_floor(case, form, monkeypatch):
    monkeypatch.setattr(sampling, "MOST_THINNING", 1)
    x = np.random.default_rng(0).normal(size=(8 if case == "too many" else 60, 2))
    x[:30] = 4 if case == "ties" else x[:30]
    x[:, 1] = 2 * x[:, 0] if case == "collinear" else x[:, 1]
    x[0] += 1e6 * (case == "outlier") * np.array([1, 0])
    model = em.fit_mixture(x, 3, covariance=form, max_iter=1 if case == "unfinished" else 100, restarts=2, rng=0).model
    assert (model.uncertainty.arrays["spreads"] >= 0.999 * model.uncertainty.evidence.data.floors).all()
    assert np.isfinite(model.uncertainty.models(model, 1)[0].log_density(x)).all()


def test_the_diagnostics_agree_with_arviz():
    noise = np.random.default_rng(0).normal(size=(4, 600, 1))
    values = np.stack([noise[:, at : at + 20].sum(axis=1) for at in range(500)], axis=1)
    (r_hat,), (size,) = _arviz.mixing(stats.rankdata(values).reshape(values.shape))
    assert convergence([values, np.ones((4, 500))]) == pytest.approx((r_hat, size), rel=0.05)
    assert convergence([values + 10 * np.arange(4)[:, None, None]])[0] > 1.5


def test_saving_keeps_the_draws_and_none_of_the_rows(tmp_path):
    x = CHAIN.sample(300, rng=0)["value"].to_numpy().copy()
    fit, same, marker = em.fit_hmm(x, 2, rng=0), em.fit_hmm(x.copy(), 2, rng=0), x[7].tobytes()
    x[:] = 0
    with ThreadPoolExecutor(3) as pool:
        means = list(pool.map(lambda _: fit.model.uncertainty.arrays["means"], range(3)))
    assert means[0] is means[1] is means[2]
    assert (means[0] == same.posterior()["means"]).all()
    assert marker not in pickle.dumps(fit.model)
    assert copy.deepcopy(fit.model).uncertainty.evidence
    assert (fit.posterior(rng=1)["means"] == fit.posterior(rng=1)["means"]).all()
    assert not np.isin(fit.posterior(rng=1)["means"], means[0]).any()
    assert len(fit.posterior(1234)["means"]) == 1234
    fit.save(tmp_path / "fit.suite")
    for loaded in (suite.load(tmp_path / "fit.suite"), pickle.loads(pickle.dumps(fit))):
        assert loaded.posterior().draws.equals(fit.posterior().draws)
        assert loaded.model.uncertainty.check == fit.model.uncertainty.check
        assert np.isin(loaded.posterior(33, rng=0)["means"], means[0]).all()
        assert loaded.model.forecast([1.0], 2).equals(fit.model.forecast([1.0], 2))
        with pytest.raises(SuiteError, match="holds 1,000 draws"):
            loaded.posterior(2000)


def test_the_posterior_has_labels_and_every_way_out(tmp_path):
    start = {"initial": [1, 0], "transitions": [[0.9, 0.1], [0, 1]]}
    table = MIXED.sample(100, rng=0).sort_values("component").assign(u=np.arange(100) % 9)
    posterior = em.fit_hmm(table, columns=MIXED.columns, counts="n", covariates="u", start=start, rng=0).posterior()
    wanted = {"means[1, y]", "correlations[0, x & y]", "probabilities[1, c=2]", "coefficients[0 to 1, u]", "rates[0]"}
    assert wanted < set(posterior.summary().index)
    assert posterior.from_chains
    assert posterior.to_arviz()["posterior"]["transitions"].shape == (4, 250, 2, 2)
    assert posterior.only("transitions").plot().axes
    posterior.save(tmp_path / "posterior.suite")
    assert suite.load(tmp_path / "posterior.suite").summary().equals(posterior.summary())


def test_past_the_limit_there_are_no_draws(monkeypatch):
    monkeypatch.setattr(draws, "MOST_KEPT", 5000)
    fit = em.fit_mixture(mixed(), 2, rng=0)
    assert not fit.model.uncertainty.arrays
    assert fit.model.uncertainty.models(fit.model, 2) == [fit.model] * 2
    assert repr(fit)
    with pytest.raises(TooLarge, match="limit of 5,000"):
        fit.posterior()
    with pytest.raises(TooLarge, match="limit"):
        fit.posterior(10**8)
