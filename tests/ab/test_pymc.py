"""PyMC as the engine, the model behind each kind of result, and draws that the user brings."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import suite
from suite import Posterior, SuiteError, ab
from suite.ab.posteriors.pymc_model import _condensed
from suite.conjugate import Beta
from suite.core import _arviz, _pymc
from suite.core._pymc import pm
from tests import commands
from tests.ab import simulated
from tests.ab.test_cases import check
from tests.sampling import assert_quantiles, assert_share, nuts

LEVELS = np.array([0.025, 0.975])
SIZES = {"old": 100, "new": 100}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_agrees(result, fitted):
    """Each treatment's intervals and chances in the exact summary, against NUTS's draws."""
    for name, rows in result.summary().groupby("metric", sort=False):
        variable = name if name in fitted.draws else name.replace("/", " per ")
        means, sign = fitted[variable], -1 if name in result.design.lower_is_better else 1
        effect = "difference" if name in result.by_difference else "lift"
        for at, row in enumerate(rows.to_dict("records")[1:], 1):
            gap = means[:, at] - means[:, 0]
            assert_quantiles(gap, [row["difference_low"], row["difference_high"]], LEVELS)
            ends = [row[f"{effect}_low"], row[f"{effect}_high"]]
            assert_quantiles(fitted[f"{variable}_{effect}"][:, at - 1], ends, LEVELS)
            assert_share(sign * gap > 0, row["p_beats_control"])
            assert_share((sign * means).argmax(axis=1) == at, row["p_best"])


def visits(rng, n=1500):
    """Several rows a user, under a split that changes on day 3."""
    users = pd.DataFrame({"user": range(n), "day": rng.integers(1, 5, n), "before": rng.normal(size=n)})
    users["arm"] = np.where(rng.random(n) < np.where(users["day"] < 3, 0.2, 0.5), "B", "A")
    rows = users.loc[users.index.repeat(rng.integers(1, 4, n))].reset_index(drop=True)
    rows["views"] = 1 + rng.poisson(5, len(rows))
    rows["clicks"] = rng.binomial(rows["views"], 0.2)
    return rows.assign(score=3 + 4 * rows["before"] + rng.normal(size=len(rows)) + 0.1 * (rows["arm"] == "B"))


def plain_rows(rng):
    n = 2400
    columns = {"bought": rng.random(n) < 0.1, "spend": simulated.spend(rng, n, 1.5), "change": rng.normal(size=n)}
    frame = pd.DataFrame({"arm": ["A", "B", "C"] * 800, **columns, "few": rng.lognormal(3, 0.5, n)})
    frame.loc[36:, "few"] = np.nan
    return ab.analyze(frame, "arm", [*columns, "few"], lower_is_better="change", prior=Beta(20, 100))


def adjusted(rng):
    split = {1: {"A": 80, "B": 20}, 3: {"A": 50, "B": 50}}
    metrics = ["clicks/views", "score", "sum(clicks)"]
    return ab.analyze(visits(rng), "arm", metrics, unit="user", covariates="before", time="day", split=split)


def summaries(rng):
    return ab.from_summary(pd.DataFrame({"arm": [0, 1, 2], "n": [3, 8, 10**6], "mean": 1e9, "variance": [4, 9, 1]}))


def learned_prior(rng):
    past = [{"A": (rng.binomial(10**5, 0.05), 10**5), "B": (rng.binomial(10**5, p), 10**5)} for p in [0.05, 0.054] * 8]
    prior = ab.learn_prior(map(ab.from_counts, past))
    return ab.from_counts({"A": (400, 8000), "B": (470, 8000), "C": (38, 800)}, prior=prior)


@pytest.mark.parametrize("make", [plain_rows, adjusted, summaries, learned_prior])
def test_nuts_on_the_model_of_a_loaded_result_agrees_with_its_summary(make, rng, tmp_path):
    make(rng).save(tmp_path / "result")
    result = suite.load(tmp_path / "result")
    model = result.to_pymc()
    assert model.coords["arm"] == result.design.arms and model.coords["treatment"] == result.design.arms[1:]
    assert_agrees(result, nuts(model))


def test_nuts_agrees_with_the_pooled_segments(rng):
    result = ab.analyze(simulated.segmented(rng, [0, 0.1, 0.05, 0.15, 0, 1], 300), "arm", "y", by="segment", rng=0)
    fitted = nuts(result.to_pymc())
    assert_agrees(result, fitted)
    for draws, row in zip(fitted["segment_difference"].T, result.segments.to_dict("records"), strict=True):
        assert_quantiles(draws, [row["difference_low"], row["difference_high"]], LEVELS, other=4000)
        assert_share(draws > 0, row["p_beats_control"], other=4000)
    grid = np.median(result.segmentation.posterior["spread"])
    assert_quantiles(fitted["segment_spread"][:, 0], [grid], [0.5], other=4000)


def test_the_tolerance_would_show_a_posterior_that_is_a_quarter_too_wide(rng):
    with pytest.raises(AssertionError):
        assert_quantiles(rng.normal(0, 1.25, 4000), special.ndtri(LEVELS), LEVELS)


def test_few_atoms_keep_the_moments_of_many(rng):
    x = rng.lognormal(0, 1.5, 500)
    atoms, counts = _condensed(x / x.max(), np.ones(500))
    powers = np.arange(2 * len(atoms))[:, None]
    assert 4 <= len(atoms) <= 8 and atoms**powers @ counts == pytest.approx(((x / x.max()) ** powers).sum(axis=1))


def test_the_engine_gives_the_same_verdict_with_diagnostics(rng, tmp_path):
    frame = simulated.segmented(rng, [0.2, 0.3, 0.25, 0.2], 400).assign(views=rng.integers(1, 4, 3200))
    options = {"by": "segment", "guardrails": {"y/views": 0.1}, "higher_is_better": "y/views", "rng": 0}
    exact, sampled = (ab.analyze(frame, "arm", "y", engine=engine, **options) for engine in ("quadrature", "pymc"))
    assert_agrees(exact, sampled.posterior)
    assert sampled.verdict.evidence == exact.verdict.evidence > 5  # Far beyond the last of a few thousand draws.
    assert sampled.verdict.winner == exact.verdict.winner == "B" and check(sampled, "sampler").passed
    assert list(sampled.segments["difference"]) == pytest.approx(list(exact.segments["difference"]), abs=0.02)
    assert set(sampled.posterior.draws) == set(exact.posterior.draws) and sampled.segmentation.posterior.from_chains
    sampled.save(tmp_path / "result")
    for level in (0.95, 0.5):
        found = suite.load(tmp_path / "result").summary(level)["lift_high"][3]
        assert found == pytest.approx(np.quantile(sampled.posterior["y/views_lift"], (1 + level) / 2))
    assert "r_hat" in sampled.report(tmp_path / "a.html").read_text()
    assert "r_hat" not in exact.report(tmp_path / "b.html").read_text()


def test_the_engine_reaches_many_experiments_from_the_command_line(tmp_path):
    table = pd.DataFrame({"test": "t", "arm": ["A", "B"], "won": [300, 330], "n": 3000})
    table.to_csv(tmp_path / "t.csv", index=False)
    flags = "ab", tmp_path / "t.csv", "--experiment", "test", "--arm", "arm", "--successes", "won", "--trials", "n"
    exact, sampled = (commands.data(*flags, "--engine", x)["summary"][1]["p_best"] for x in ("quadrature", "pymc"))
    assert 0 < abs(exact - sampled) < 4 * np.sqrt(exact * (1 - exact) / _pymc.MIN_EFFECTIVE_DRAWS)
    assert "Did you mean 'pymc'" in commands.run(*flags, "--engine", "pymc3").err


def test_a_model_stands_alone_and_takes_awkward_names():
    counts = {"A": (5, 50), "B": (9, 50)}
    result = ab.from_counts(dict.fromkeys(["arm", "y", "y_lift", "a/b", "x__", ":z:"], counts))
    with pm.Model() as outer:
        model = result.to_pymc()
    assert {"arm_value", "y_lift", "y_lift_value", "a per b"} < set(model.named_vars) and not outer.named_vars


@pytest.fixture
def draws(rng):
    return {"old": rng.gamma(300, 1 / 100, (4, 1000)), "new": rng.gamma(340, 1 / 100, (4, 1000))}


def test_draws_come_in_any_container_and_only_chains_are_diagnosed(draws, tmp_path):
    flat = pd.DataFrame({arm: x.ravel() for arm, x in draws.items()})
    chains = Posterior.from_draws({"rate": flat.to_numpy()}, {"arm": list(flat)}, chains=4)
    for given, diagnosed in (
        (draws, True),
        (chains, True),
        (chains.to_arviz(), True),
        (flat, False),
        ({**flat}, False),
    ):
        result = ab.from_model(given, "rate", sizes=SIZES)
        assert result.rows[1]["p_beats_control"] == pytest.approx(stats.beta(300, 340).cdf(0.5), abs=0.015)
        assert any(x.name == "sampler" for x in result.checks) == diagnosed == result.posterior.from_chains
    assert "r_hat" not in result.report(tmp_path / "r.html").read_text()
    assert_quantiles(nuts(result.to_pymc())["rate"] @ [-1, 1], result.summary().iloc[1, -2:], LEVELS)


def test_chains_that_disagree_get_no_winner(draws):
    draws["new"][0] += 5
    disagreeing = ab.from_model(draws, "rate", sizes=SIZES)
    assert disagreeing.verdict.outcome == "invalid" and "R-hat" in disagreeing.verdict.answer
    alone = Posterior(disagreeing.posterior.draws.isel(chain=[1]), from_chains=True)
    assert "One chain" in ab.from_model(alone, "rate", sizes=SIZES).verdict.answer
    single = {
        arm: np.sort(np.random.default_rng(at).gamma(300 + 150 * at, 0.01, (1, 4000))) for at, arm in enumerate(SIZES)
    }
    assert "One chain" in ab.from_model(single, "rate", sizes=SIZES).verdict.answer


def test_a_users_own_sampling_keeps_its_checks(rng, tmp_path):
    arm = np.repeat([0, 1], 100)
    with pm.Model(coords={"arm": list(SIZES)}) as model:
        pm.Poisson("y", pm.Gamma("rate", 1, 0.1, dims="arm")[arm], observed=rng.poisson(3 + 2 * arm))
    own = ab.from_model(model, "rate", rng=0)
    given = ab.from_model(own.to_arviz(), "rate", sizes=SIZES)
    assert own.to_pymc() is model and given.summary().equals(own.summary()) and given.checks == own.checks
    assert len(_arviz.groups_of(given.to_arviz())) >= 5
    assert pickle.loads(pickle.dumps(own)).summary().equals(own.summary())
    own.save(tmp_path / "result")
    assert "rate" in suite.load(tmp_path / "result").to_pymc().named_vars


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda x: x, {"sizes": None}, "Pass sizes="),
        (lambda x: x, {"engine": "pymc"}, "no prior and no engine"),
        (lambda x: {arm: y[0, :50] for arm, y in x.items()}, {}, "needs 1,000 draws"),
        (lambda x: {arm: y.T for arm, y in x.items()}, {}, "chains by draws"),
        (lambda x: {"old": x["old"], "new": x["new"][:, 1:]}, {}, "one such shape"),
        (lambda x: {arm: np.append(y, np.nan) for arm, y in x.items()}, {}, "all finite"),
        (lambda x: Posterior.from_draws({"rate": x["old"].ravel()}), {}, "one labelled dimension"),
        (lambda x: x["old"], {}, "not this ndarray"),
    ],
)
def test_unusable_draws_are_refused(draws, change, options, message):
    with pytest.raises(SuiteError, match=message):
        ab.from_model(change(draws), "rate", **{"sizes": SIZES} | options)


def test_help_shows_the_shared_options():
    names = list(inspect.signature(ab.from_counts).parameters)
    assert names[0] == "table" and names[-4:] == ["engine", "rng", "encoding", "sheet"]
    assert "    guardrails: The relative loss" in ab.from_model.__doc__ and "engine:" not in ab.from_model.__doc__
