from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from suite import SuiteError, ab
from suite.ab.posteriors import hierarchy
from suite.conjugate import Beta
from suite.core import _pymc
from tests.ab import simulated
from tests.ab.simulated import rows
from tests.ab.test_cases import check, treated


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_ratio_has_the_delta_method_s_variance(rng):
    events = simulated.clicks(rng, 4000)
    users = events.groupby(["arm", "user"])["y"].agg(clicks="sum", views="size").reset_index()
    ratios = users.groupby("arm")["clicks"].sum() / users.groupby("arm")["views"].sum()
    variance = sum(
        ((g.clicks - ratios[arm] * g.views) ** 2).sum() / g.views.sum() ** 2 for arm, g in users.groupby("arm")
    )
    for result in (ab.analyze(users, "arm", "clicks/views"), ab.analyze(events, "arm", "y", unit="user")):
        assert list(result.summary()["mean"]) == pytest.approx(list(ratios))
        assert treated(result)["difference_high"] - treated(result)["difference_low"] == pytest.approx(
            3.92 * variance**0.5, rel=0.03
        )
    per_unit = ab.analyze(events, "arm", ["sum(y)", "max(y)", "mean(y)"], unit="user").summary()
    expected = [events.groupby(["arm", "user"])["y"].agg(how).groupby("arm").mean() for how in ("sum", "max", "mean")]
    assert list(per_unit["mean"]) == pytest.approx(list(pd.concat(expected)))


def test_an_arm_whose_units_are_all_in_another_arm_too_blames_the_unit():
    with pytest.raises(SuiteError, match="just one arm in 'B'.*randomised"):
        ab.analyze(rows([1, 2, 3], [4, 5], user=[1, 2, 3, 1, 2]), "arm", "y", unit="user")


def test_zero_denominators():
    frame = rows([5] + [0] * 49, [9] + [0] * 49, d=([1] + [0] * 49) * 2)
    assert ab.analyze(frame, "arm", "y/d").verdict.outcome == "invalid"
    with pytest.raises(SuiteError, match="denominator is 0"):
        ab.analyze(frame.assign(d=0), "arm", "y/d")


def test_covariates_match_least_squares_and_odd_ones_are_reported(rng):
    frame = simulated.with_covariate(rng).assign(flat=3, twin=lambda f: 2 * f["before"])
    result = ab.analyze(frame, "arm", "y", covariates=["before", "flat", "twin"])
    design = np.column_stack([np.ones(len(frame)), frame["arm"] == "B", frame["before"]])
    assert np.diff(result.summary()["mean"])[0] == pytest.approx(np.linalg.lstsq(design, frame["y"])[0][1])
    assert "constant: 'flat'" in check(result, "covariates").message
    moved = frame.assign(after=frame["before"] + (frame["arm"] == "B"))
    assert ab.analyze(moved, "arm", "y", covariates="after").verdict.outcome == "invalid"
    with pytest.raises(SuiteError, match="exactly"):
        ab.analyze(frame, "arm", "y", covariates="y")


@pytest.mark.parametrize(
    ("errors", "outcome", "words"),
    [(5000, "winner", "B wins"), (5400, "vetoed", "not yet"), (7000, "vetoed", "breaks")],
)
def test_a_guardrail_can_veto(errors, outcome, words):
    counts = {
        "sales": {"A": (5000, 50_000), "B": (6000, 50_000)},
        "errors": {"A": (5000, 50_000), "B": (errors, 50_000)},
    }
    verdict = ab.from_counts(counts, guardrails={"errors": 0.1}, lower_is_better="errors").verdict
    assert verdict.outcome == outcome and words in verdict.text and (verdict.winner is None) == (outcome == "vetoed")


def test_no_difference_that_matters_needs_enough_data():
    outcomes = [
        ab.from_counts({"A": (n // 10, n), "B": (n // 10, n)}, equivalence=0.02).verdict.outcome for n in (10**4, 10**7)
    ]
    assert outcomes == ["undecided", "equivalent"]


@pytest.mark.parametrize(("equivalence", "outcome"), [(0.05, "equivalent"), (None, "undecided")])
@pytest.mark.parametrize("errors", [5000, 5400, 9000])
def test_a_broken_guardrail_is_named_when_the_arms_tie(equivalence, outcome, errors):
    n = 10**6
    counts = {"sales": {"A": (n // 10, n), "B": (n // 10, n)}, "errors": {"A": (5000, n), "B": (errors, n)}}
    options = {"guardrails": {"errors": 0.1}, "lower_is_better": "errors", "equivalence": equivalence}
    verdict = ab.from_counts(counts, **options).verdict
    assert verdict.outcome == outcome and ("But B breaks the guardrail" in verdict.answer) == (errors == 9000)


@pytest.mark.parametrize("prior", [ab.LiftPrior(0, [0.002]), Beta(1e6, 9e6)])
def test_a_narrow_prior_never_shows_that_a_change_is_small(prior):
    few = {"A": (100, 1000), "B": (130, 1000)}
    assert ab.from_counts(few, prior=prior, equivalence=0.02).verdict.outcome == "undecided"
    n = 10**7
    counts = {"sales": {"A": (n // 10, n), "B": (n // 8, n)}, "errors": few}
    result = ab.from_counts(counts, prior=prior, guardrails={"errors": 0.05}, lower_is_better="errors")
    assert result.verdict.outcome == "vetoed" and "errors by +29.8%" in result.verdict.answer
    if isinstance(prior, ab.LiftPrior):
        assert result.rows[3]["lift"] == pytest.approx(0.298, abs=0.001)


def test_capping_is_at_the_pooled_quantile(rng):
    frame = rows(*rng.lognormal(0, 2, (2, 500)))
    capped = frame["y"].clip(upper=np.quantile(frame["y"], 0.95, method="inverted_cdf"))
    assert list(ab.analyze(frame, "arm", "y", cap=0.95).summary()["mean"]) == pytest.approx(
        list(capped.groupby(frame["arm"]).mean())
    )
    with pytest.raises(SuiteError, match="higher quantile"):
        ab.analyze(rows([2] * 50, [2] * 49 + [9]), "arm", "y", cap=0.9)


@pytest.mark.parametrize("unit", [None, "user"])
def test_each_day_of_the_history_is_the_analysis_of_the_rows_so_far(rng, unit):
    frame = simulated.clicks(rng)
    frame["day"] = pd.Timestamp("2024-03-11") + pd.to_timedelta(rng.integers(4, size=len(frame)), "D")
    result = ab.analyze(frame.assign(day=frame["day"].dt.strftime("%d/%m/%Y")), "arm", "y", unit=unit, time="day")
    assert result.history["day"].nunique() == 4
    for day, found in result.history.groupby("day"):
        expected = ab.analyze(frame[frame["day"] <= day], "arm", "y", unit=unit)
        pd.testing.assert_frame_equal(found[expected.summary().columns].reset_index(drop=True), expected.summary())
        assert set(found["outcome"]) == {expected.verdict.outcome}


def test_segments_find_a_large_effect_and_name_those_left_out(rng, tmp_path):
    frame = simulated.segmented(rng, [0.15] + [0] * 19).astype({"segment": str})
    frame.loc[:5, "segment"] = "only A"
    result = ab.analyze(frame, "arm", "y", by="segment", rng=0)
    assert "'only A'" in check(result, "segments").message
    assert list(result.segments.query("outcome != 'undecided'")["segment"]) == ["0"]
    assert not result.segments.isna().any(axis=None)
    assert "Raw and pooled" in result.report(tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    "estimates", [[0, 1], [-30, 30], [0.3, -1, 0.8, -0.2, 9], [-4, -4, -3, 4, 4, 5], [50, 51, 49, 50, 50.5, 48]]
)
def test_the_segment_model_matches_enumeration(estimates):
    """Given which scale each segment has, the model is normal. So sum over every assignment, and over the spread."""
    x, variance = np.array(estimates, float), np.ones(len(estimates))
    scales = np.array(list(product(range(len(hierarchy.SHARES)), repeat=len(x))))
    spreads = np.geomspace(0.002, 3000, 120)[:, None, None]
    total = variance + spreads**2 + hierarchy.EXTRA_SCALES[scales] ** 2
    precision = (1 / total).sum(axis=2) + hierarchy.MEAN_PRIOR_SCALE**-2
    gaps = x - x.mean()
    mean = (gaps / total).sum(axis=2) / precision
    log_weight = (mean**2 * precision - (gaps**2 / total + np.log(total)).sum(axis=2) - np.log(precision)) / 2
    log_weight += np.log(hierarchy.SHARES[scales]).sum(axis=1) + np.log(spreads[..., 0])
    log_weight += stats.t.logpdf(spreads[..., 0], 3, scale=max(1, abs(x.mean()) / 2))
    weight, kept = special.softmax(log_weight), 1 - 1 / total[..., -1]
    centre = x.mean() + mean + kept * (gaps[-1] - mean)
    width = np.sqrt(kept + (1 - kept) ** 2 / precision)
    found = hierarchy.Population.fit(x, variance).effects(x, variance).differences()[-1]
    exact = [(weight * special.ndtr((point - centre) / width)).sum() for point in found]
    assert special.ndtri(exact) == pytest.approx(special.ndtri([0.5, 0.025, 0.975]), abs=0.03)


def test_too_many_segments_are_refused(rng):
    with pytest.raises(SuiteError, match="more than 5,000"):
        ab.analyze(simulated.segmented(rng, [0] * 6000, 1), "arm", "y", by="segment")


def test_hillstrom_by_segment_with_a_covariate(shared):
    path = shared / "data/experiments/hillstrom.csv.gz"
    result = ab.analyze(
        path, "segment", ["visit", "spend"], control="No E-Mail", by="history_segment", covariates="history", rng=0
    )
    assert len(result.segments) == 2 * 2 * 7
    assert result.verdict.winner == "Mens E-Mail"


def past_experiments(rng, count, spread=0.05):
    lifts = rng.normal(0, spread, count)
    clicks = rng.binomial(10_000, 0.1 * np.exp(np.column_stack([0 * lifts, lifts])))
    table = pd.DataFrame(
        {"test": np.repeat(range(count), 2), "arm": ["A", "B"] * count, "clicks": clicks.ravel(), "n": 10_000}
    )
    return table, lifts


def test_a_learned_prior_recovers_the_spread_and_lifts_the_winner_s_curse(rng):
    table, lifts = past_experiments(rng, 400)
    many = ab.analyze_many(table, "test", successes="clicks", trials="n")
    prior = ab.learn_prior(many)
    assert prior.interval(0.8)[1] == pytest.approx(np.expm1(1.2816 * 0.05), rel=0.25)
    flat = np.log1p(many.summary().query("arm == 'B'")["lift"].to_numpy())
    top = np.sort(np.argsort(flat)[-60:])
    shrunk = ab.analyze_many(table[table["test"].isin(top)], "test", successes="clicks", trials="n", prior=prior)
    corrected = np.log1p(shrunk.summary().query("arm == 'B'")["lift"].to_numpy())
    error = 0.033 / np.sqrt(60)
    assert (flat[top] - lifts[top]).mean() > 4 * error > abs((corrected - lifts[top]).mean())


def test_controls_that_were_chosen_by_their_results_are_reported(rng):
    table, _ = past_experiments(rng, 20)
    ranked = table.sort_values(["test", "clicks"], ascending=[True, False]).assign(arm=["A", "B"] * 20)
    fair, biased = (ab.analyze_many(past, "test", successes="clicks", trials="n") for past in (table, ranked))
    assert "control leads in 20 of 20" in repr(biased) and "control leads" not in repr(fair)


def test_a_normal_prior_on_lift_gives_the_conjugate_answer():
    result = ab.from_counts({"A": (10_000, 100_000), "B": (10_500, 100_000)}, prior=ab.LiftPrior(0, [0.01]))
    variance = 0.9 / 10_000 + 0.895 / 10_500
    kept = 0.01**2 / (0.01**2 + variance)
    expected = stats.norm(kept * np.log(1.05), np.sqrt(kept * variance)).ppf([0.025, 0.5, 0.975])
    assert list(np.log1p(treated(result)[["lift_low", "lift", "lift_high"]].astype(float))) == pytest.approx(
        expected, abs=6e-4
    )


def test_many_experiments_from_rows_counts_and_summaries_agree(rng, tmp_path):
    frame = pd.concat(
        [rows(rng.random(900) < 0.3, rng.random(n) < 0.4, test=name) for name, n in (("x", 900), ("y", 600), ("z", 0))]
    )
    grouped = frame.groupby(["test", "arm"])["y"].agg(n="size", sum="sum", mean="mean", variance="var").reset_index()
    by_rows = ab.analyze_many(frame, "test", metric="y")
    assert list(by_rows.verdicts["split_ok"]) == [True, False] and list(by_rows.skipped) == ["z"]
    for options in ({"successes": "sum", "trials": "n"}, {}):
        assert list(ab.analyze_many(grouped, "test", **options).summary()["lift"]) == pytest.approx(
            list(by_rows.summary()["lift"]), abs=0.005
        )
    name = next(iter(by_rows))
    assert list(by_rows.summary(0.5)["lift_low"][:2]) == list(by_rows[name].summary(0.5)["lift_low"])
    assert "1 of 2 experiments" in by_rows.report(tmp_path / "r.html").read_text()


def test_the_user_s_own_model(rng, tmp_path):
    pm, arm = _pymc.pm, np.repeat([0, 1], 150)
    y = rng.poisson(np.array([3, 4.5])[arm])
    results = {}
    for name, shape in (("vague", 1), ("stubborn", 3000)):
        with pm.Model(coords={"arm": ["old", "new"]}) as model:
            rate = pm.Gamma("rate", pm.Data("shape", float(shape)), pm.Data("scale", shape / 3), dims="arm")
            pm.Poisson("y", rate[arm], observed=y)
        results[name] = ab.from_model(model, "rate", rng=0)
    old, new = (stats.gamma(1 + y[arm == i].sum(), scale=1 / (150 + 1 / 3)) for i in (0, 1))
    vague = results["vague"]
    assert list(vague.summary()["mean"]) == pytest.approx([old.mean(), new.mean()], abs=4 * new.std() / np.sqrt(400))
    assert list(vague.summary()["n"]) == [150, 150] and vague.verdict.winner == "new"
    assert check(vague, "posterior_predictive").passed and not check(results["stubborn"], "posterior_predictive").passed
    assert list(ab.compare_models(results).index) == ["vague", "stubborn"]
    assert "leave-one-out" in vague.report(tmp_path / "r.html").read_text()


def test_a_fit_that_fails_its_diagnostics_is_retried_and_then_refused(monkeypatch):
    monkeypatch.setattr(_pymc, "ATTEMPTS", ((0.8, 20, 20), (0.9, 20, 30)))
    with _pymc.pm.Model(coords={"arm": ["A", "B"]}) as model:
        _pymc.pm.Binomial("y", [100, 100], _pymc.pm.Beta("p", 1, 1, dims="arm"), observed=[10, 20])
    with pytest.raises(SuiteError, match="failed its checks.*effective sample size"):
        ab.from_model(model, "p", rng=0)
