"""The ready PyMC models, against the same models on the raw rows, and their predictive check. All data is simulated."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import suite
from suite import ab
from suite.ab.analysis.conclusion import conclude
from suite.ab.design.options import design_of
from suite.ab.metrics import Metric
from suite.ab.posteriors import likelihoods, predictive
from suite.ab.posteriors.ready import COUNTS, GAMMA, LOGNORMAL, MODELS
from suite.core import _arviz
from suite.core.errors import NotApplicable
from suite.data import Tally
from tests.ab.test_cases import check
from tests.breaking import fails_when
from tests.sampling import assert_quantiles, nuts

LEVELS = np.array([0.025, 0.5, 0.975])
EXACT_DRAWS = 100_000


def metric_of(name, model, *arms):
    tallies = [x if isinstance(x, Tally) else Tally.of(x) for x in arms]
    return Metric(name, dict(zip("ABCDEFGH", tallies, strict=False)), model=model)


def concluded(metrics, by=None, segments=(), **options):
    design = design_of(list(metrics[0].arms), [x.name for x in metrics], {"rng": 0, **options})
    return conclude(metrics, design, [], None, by, segments)


def amounts(model, mean, shape):
    """SciPy's distribution of the positive values, or of the counts."""
    if model == LOGNORMAL:
        return stats.lognorm(shape, scale=mean * np.exp(-(shape**2) / 2))
    return stats.gamma(shape, scale=mean / shape) if model == GAMMA else stats.nbinom(1 / shape, 1 / (1 + mean * shape))


def simulated(model, rng, n, mean, shape, chance=0.3):
    values = amounts(model, mean, shape).rvs(n, random_state=rng)
    return values if model == COUNTS else values * (rng.random(n) < chance)


def exact_means(model, own, everyone, rng):
    """Draws of an arm's mean under the documented priors, from a grid over the likelihood of its raw rows."""
    x, pooled = (own, everyone) if model == COUNTS else (own[own > 0], everyone[everyone > 0])
    step = 0.015 if len(x) > 50 else 0.04
    level = np.log(pooled.mean()) + step * np.arange(-200, 200)[:, None]
    if model == COUNTS:
        shape = np.linspace(-9, 12, 120)
        prior = stats.logistic.logpdf(shape)
    else:
        usual = np.log(np.log(pooled).std() if model == LOGNORMAL else stats.gamma.fit(pooled, floc=0)[0])
        shape = usual + np.linspace(-3.2, 3.2, 160)
        prior = stats.norm.logpdf(shape, usual)
    logs, family = (
        prior + stats.norm.logpdf(level, np.log(pooled.mean()), 1.5),
        amounts(model, *map(np.exp, (level, shape))),
    )
    for value, count in zip(*np.unique(x, return_counts=True), strict=True):
        logs += count * (family.logpmf if model == COUNTS else family.logpdf)(value)
    means = rng.choice(level[:, 0], EXACT_DRAWS, p=special.softmax(logs).sum(axis=1))
    means = np.exp(means + step * rng.uniform(-0.5, 0.5, EXACT_DRAWS))
    return means if model == COUNTS else means * rng.beta(1 + len(x), 1 + len(own) - len(x), EXACT_DRAWS)


@pytest.fixture(scope="module")
def rows():
    """For each model an arm of 30 rows, one of 300, and one of 30 with nothing above 0."""
    rng = np.random.default_rng(0)
    return {
        model: [*(simulated(model, rng, n, mean, shape) for n in (30, 300)), np.zeros(30)]
        for model, mean, shape in ((LOGNORMAL, 4e-6, 1.2), (GAMMA, 7e8, 0.6), (COUNTS, 25, 0.8))
    }


@pytest.fixture(scope="module")
def result(rows):
    return concluded([metric_of(model, model, *arms) for model, arms in rows.items()], split={"A": 1, "B": 10, "C": 1})


@pytest.fixture(scope="module")
def exact(rows):
    rng = np.random.default_rng(1)
    return {model: [exact_means(model, x, np.concatenate(arms), rng) for x in arms] for model, arms in rows.items()}


def assert_exact(posterior, exact):
    for model, arms in exact.items():
        for draws, means in zip(posterior[model].T, arms, strict=True):
            assert_quantiles(draws, np.quantile(means, LEVELS), LEVELS, other=EXACT_DRAWS)


def test_each_posterior_is_that_of_the_model_on_the_raw_rows(result, exact):
    assert_exact(result.posterior, exact)
    assert [x.name for x in result.checks[-4:]] == ["sampler", *["posterior_predictive"] * 3]
    assert all(x.passed for x in result.checks[-4:])
    with pytest.raises(AssertionError):
        assert_exact(result.posterior, {GAMMA: [1.1 * means for means in exact[GAMMA]]})


def test_a_loaded_result_has_the_same_chains_report_and_model(result, exact, tmp_path):
    result.save(tmp_path / "result")
    loaded = suite.load(tmp_path / "result")
    assert loaded.posterior.from_chains and set(_arviz.groups_of(loaded.to_arviz())) == {"posterior", "sample_stats"}
    for metric in loaded.metrics:
        assert np.array_equal(loaded.posterior[metric.name], metric.draws)
    high = np.quantile(result.posterior[COUNTS] @ [-1, 1, 0], 0.75)
    assert loaded.summary(0.5)["difference_high"][7] == pytest.approx(high)
    page = loaded.report(tmp_path / "report.html").read_text()
    assert all(words in page for words in ("r_hat", "or else log-normal", "or else gamma", "A negative binomial"))
    model = loaded.to_pymc()
    assert {f"{LOGNORMAL}::sigma", f"{GAMMA}::chance", f"{COUNTS}::dispersion"} < set(model.named_vars)
    assert_exact(nuts(model), exact)


def test_a_hundred_million_rows_give_the_errors_of_theory():
    rng, copies = np.random.default_rng(2), 10_000
    columns = {
        "no zeros": (LOGNORMAL, rng.lognormal(3, 1, 10**4)),
        "narrow": (GAMMA, rng.gamma(1e5, 1, 10**4)),
        "poisson": (COUNTS, rng.poisson(3, 10**4)),
        "under-dispersed": (COUNTS, rng.binomial(4, 0.7, 10**4)),
    }
    many = {name: Tally(Tally.of(x).cells * [1, copies, 1, copies, 1, 1]) for name, (_, x) in columns.items()}
    found = concluded([metric_of(name, model, many[name], x[:30]) for name, (model, x) in columns.items()])
    for name, (model, x) in columns.items():
        mean, variance = x.mean(), max(x.var(), x.mean() * (model == COUNTS))
        if model == LOGNORMAL:
            spread = np.log(x).var()
            mean = np.exp(np.log(x).mean() + spread / 2)
            variance = mean**2 * (spread + spread**2 / 2)
        ends = stats.norm(mean, np.sqrt(variance / 1e8)).ppf(LEVELS)
        assert_quantiles(found.posterior[name][:, 0], ends, LEVELS)
    assert "the spread in A" in found.checks[-1].message


@pytest.fixture(scope="module")
def mixed():
    """A winner on revenue, beside a default metric and a metric whose model is wrong."""
    rng = np.random.default_rng(3)
    revenue = [simulated(LOGNORMAL, rng, 3000, mean, 1) for mean in (20, 30)]
    return [
        metric_of("revenue", LOGNORMAL, *revenue),
        metric_of("bought", "", *(x > 0 for x in revenue)),
        metric_of("wrong", LOGNORMAL, *(simulated(GAMMA, rng, 3000, 20, 0.5) for _ in "AB")),
    ], revenue


def test_both_engines_name_the_winner_beside_default_metrics_and_segments(mixed, tmp_path):
    metrics, revenue = mixed
    parts = [{half: metric_of("revenue", LOGNORMAL, *(x[half::2] for x in revenue)) for half in (0, 1)}]
    plain = concluded(metrics)
    assert plain.verdict.winner == "B" and not plain.checks[-1].passed and not plain.posterior.from_chains
    assert np.array_equal(plain.posterior["revenue"], plain.metrics[0].draws)
    assert plain.posterior["bought"].mean(axis=0) == pytest.approx([(x > 0).mean() for x in revenue], abs=0.002)
    assert "Binomial" in plain.report(tmp_path / "report.html").read_text()
    sampled = concluded(metrics[:2], "half", [*parts, {}], engine="pymc")
    assert sampled.verdict.winner == "B" and sampled.posterior.from_chains and len(sampled.segments) == 2
    ends = [plain.rows[1][end] for end in ("lift_low", "lift", "lift_high")]
    assert_quantiles(sampled.posterior["revenue_lift"][:, 0], ends, LEVELS, other=1000)


def test_a_misfit_of_the_first_metric_or_a_guardrail_withholds_the_winner(mixed):
    wrong = mixed[0][2]
    found = concluded([wrong, replace(wrong, name="guard")], guardrails={"guard": 0.1})
    assert found.verdict.outcome == "invalid" and found.checks[-1].invalidates and check(found, "sampler").passed
    assert all(words in found.verdict.answer for words in ("the mean in A", "default model", "try 'hurdle-gamma'"))


def checked(model, arms, mean, shape, rng, chance=0.3):
    """The check under known parameters, which is stricter than under a posterior that has seen the data."""
    metric, name = metric_of("y", model, *arms), {LOGNORMAL: "sigma", GAMMA: "shape", COUNTS: "dispersion"}[model]
    known = {"chance": chance, "amount": mean, "mean": mean, name: shape}
    parameters = {name: np.full((3000, len(arms)), float(x)) for name, x in known.items()}
    return predictive.predictive_check(metric, design_of(list(metric.arms), ["y"], {}), parameters, True, rng)


@fails_when(lambda patch: patch.setattr(predictive, "MARGIN", 0.5))
def test_a_right_model_rarely_fails_the_check_even_with_eight_arms():
    rng, failures = np.random.default_rng(4), 0
    for model, mean, shape in ((LOGNORMAL, 30, 2.5), (GAMMA, 30, 0.4), (COUNTS, 40, 2)):
        for n in (30, 1000, 50_000):
            arms = [simulated(model, rng, n, mean, shape) for _ in range(8)]
            failures += not checked(model, arms, mean, shape, rng).passed
    assert failures <= 1  # At 2% each, more has a chance of 1.3%.


def test_the_check_names_what_is_off():
    rng = np.random.default_rng(5)
    inflated = rng.poisson(6, (2, 2000)) * (rng.random((2, 2000)) < 0.5)
    assert "the share above 0 in A" in checked(COUNTS, inflated, 3, 1, rng).message
    heavy = [simulated(LOGNORMAL, rng, 5000, 20, 1.3) for _ in "AB"]
    message = checked(GAMMA, heavy, 20, stats.gamma.fit(heavy[0][heavy[0] > 0], floc=0)[0], rng).message
    assert "the spread in A" in message and "try 'hurdle-lognormal'" in message


@given(st.integers(0, 999), st.floats(1e-3, 4), st.floats(-30, 30))
def test_buckets_give_the_sums_of_logs(seed, sigma, centre):
    x = np.random.default_rng(seed).lognormal(centre, sigma, 500)
    count, mean, squares = likelihoods._log_moments(Tally.of(np.append(x, 0)), 1)
    assert count == 500 and mean == pytest.approx(np.log(x).mean(), abs=1e-5)
    assert squares / 500 == pytest.approx(np.log(x).var(), rel=5e-3)
    assert likelihoods._log_gap(Tally.of(x), 1)[2] == pytest.approx(np.log(x.mean()) - np.log(x).mean(), rel=5e-3)


@pytest.mark.parametrize(
    ("model", "arms", "message"),
    [
        *((model, [range(-2, 20), range(20)], "below 0, and the lowest is -2") for model in MODELS),
        *((model, [[0] * 50, range(10)], "9 values above 0 in all, and it needs 10") for model in MODELS),
        (COUNTS, [range(20), [1, 2.5]], "whole counts, not 2.5"),
        (GAMMA, [[0, 1] * 20] * 2, "every value above 0 is 1,"),
        (LOGNORMAL, [range(20), [0, 9.99] * 20], "every value above 0 in B is 9.99"),
    ],
)
def test_data_that_a_model_cannot_describe_is_refused(model, arms, message):
    with pytest.raises(NotApplicable, match=message):
        concluded([metric_of("y", model, *arms)])


def test_a_prior_on_lift_is_refused():
    prior = ab.learn_prior(ab.from_counts({"A": (5000, 10**5), "B": (5000 + k, 10**5)}) for k in range(-300, 300, 60))
    with pytest.raises(NotApplicable, match="no prior on lift"):
        concluded([metric_of("y", GAMMA, range(20), range(20))], prior=prior)
