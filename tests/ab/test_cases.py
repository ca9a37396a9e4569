"""Ordinary inputs that other tools get wrong, and published figures."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from suite import SuiteError, ab, conjugate
from suite.ab.design import rule
from suite.ab.posteriors.bootstrap import Bootstrap, saddlepoint
from suite.data import Tally
from tests.ab.simulated import from_values, rows


def check(result, name):
    return next(check for check in result.checks if check.name == name)


def treated(result):
    return result.summary().iloc[1]


@pytest.mark.parametrize(
    ("a", "b", "expected", "tolerance"),
    [
        ((1, 1000), (12, 1000), 0.9991147, 1e-7),
        ((0, 1000), (30, 1000), 0.9999999996, 1e-10),
        ((461, 1172), (0, 1), 0.3680133, 1e-7),
        ((100, 1000), (125, 1000), 0.9613612, 1e-7),
    ],
)
def test_probability_of_beating_the_control(a, b, expected, tolerance):
    assert treated(ab.from_counts({"A": a, "B": b}))["p_beats_control"] == pytest.approx(expected, abs=tolerance)


def test_expected_loss_belongs_to_the_right_arm_in_either_direction():
    counts = {"A": (50, 100), "B": (60, 100)}
    assert list(ab.from_counts(counts).summary()["expected_loss"]) == pytest.approx([0.1005077, 0.0024684], abs=1e-7)
    lower = ab.from_counts(counts, lower_is_better=True).summary()
    assert list(lower["expected_loss"]) == pytest.approx([0.0024684, 0.1005077], abs=1e-7)
    assert lower["lift"][1] > 0 and lower["p_beats_control"][1] < 0.5


COUNTS = st.tuples(st.integers(0, 300), st.sampled_from([1, 30, 1000, 10**6])).map(lambda c: (min(c), c[1]))


@given(COUNTS, COUNTS, st.booleans())
def test_quadrature_matches_the_closed_form_and_the_verdict_its_rule(a, b, planned):
    result = ab.from_counts({"A": a, "B": b}, planned=planned, split={"A": a[1], "B": b[1]})
    (p, q), (r, s), i = (1 + a[0], 1 + a[1] - a[0]), (1 + b[0], 1 + b[1] - b[0]), np.arange(1 + b[0])
    exact = np.exp(special.betaln(p + i, q + s) - np.log(s + i) - special.betaln(1 + i, s) - special.betaln(p, q)).sum()
    row, verdict = treated(result), result.verdict
    assert row["p_beats_control"] == pytest.approx(exact, abs=1e-7)
    assert np.diff(result.summary()["expected_loss"])[0] == pytest.approx(p / (p + q) - r / (r + s), abs=1e-8)
    rng = np.random.default_rng(0)
    control, other = rng.beta(p, q, 40_000), rng.beta(r, s, 40_000)
    for name, draws in (("lift", other / control - 1), ("difference", other - control)):
        below = [(draws < row[name + end]).mean() for end in ("_low", "", "_high")]
        assert below == pytest.approx([0.025, 0.5, 0.975], abs=4 * 0.5 / 200)
    if verdict.outcome != "invalid":
        assert (verdict.winner is not None) == (verdict.evidence >= verdict.threshold)
    assert verdict.winner is None or row["lift_low"] * row["lift_high"] > 0


def test_an_interval_that_spans_zero_names_no_winner_but_says_who_leads():
    result = ab.from_counts({"A": (100, 1000), "B": (125, 1000)}, planned=True)
    assert treated(result)["lift_low"] < 0 < treated(result)["lift_high"]
    assert (result.verdict.winner, result.verdict.leader) == (None, "B")
    assert "97.50%" in result.verdict.text and "expected loss" in result.verdict.text


def test_the_prior_alone_cannot_make_a_winner():
    result = ab.from_counts({"A": (10, 100_000), "B": (0, 100)}, split={"A": 1000, "B": 1}, planned=True)
    assert treated(result)["p_beats_control"] > 0.975 and result.verdict.winner is None


def test_the_threshold_is_where_the_bayes_factor_reaches_20_a_comparison():
    z, error = float(rule.critical_score(500, 2, planned=False)), 500**-0.5
    mixture = np.mean([stats.norm.pdf(z * error, scale=np.hypot(error, size)) for size in (0.03, 0.3)])
    assert mixture / stats.norm.pdf(z * error, scale=error) == pytest.approx(40)


def test_a_prior_is_used():
    result = ab.from_counts({"A": (0, 10), "B": (1, 10)}, prior=conjugate.Beta(0.5, 0.5))
    exact = stats.beta(1.5, 9.5).expect(stats.beta(0.5, 10.5).cdf)
    assert treated(result)["p_beats_control"] == pytest.approx(exact, abs=1e-4)


def test_negative_means_keep_the_sign_of_the_lift():
    row = treated(ab.analyze(rows([-9, -10, -11, -10], [-4, -5, -6, -5]), "arm", "y"))
    assert row["p_beats_control"] > 0.95 and 0 < row["lift_low"] < row["lift"] == 0.5 < row["lift_high"]


def test_a_missing_value_is_counted_and_reported():
    result = ab.analyze(rows([1, 2, np.nan, 3], [10, 11, 12, 13]), "arm", "y")
    assert list(result.summary()["n"]) == [3, 4] and treated(result)["p_beats_control"] > 0.95
    assert "1 missing value" in check(result, "missing_values").message


def test_values_missing_from_one_arm_withhold_the_winner():
    a, b = np.random.default_rng(0).normal(10, 1, (2, 500))
    assert ab.analyze(rows(a, np.where(b < 10, np.nan, b)), "arm", "y").verdict.outcome == "invalid"


@pytest.mark.parametrize(("a", "b"), [([3], [5]), ([7] * 20, [7] * 20), ([0] * 20, [0] * 20)])
def test_no_spread_gives_no_winner_and_no_nan(a, b):
    frame = rows(a, b)
    summaries = frame.groupby("arm")["y"].agg(n="size", mean="mean", variance="var")
    for result in (ab.analyze(frame, "arm", "y"), ab.from_summary(summaries)):
        assert result.verdict.winner is None and np.isfinite(result.summary().select_dtypes("number")).all(axis=None)
        assert ("Too little data" in result.verdict.text) == (len(a) == 1)


@pytest.mark.parametrize(("scale", "offset"), [(1000, 0), (1e-9, 0), (1, 1e9)])
def test_the_unit_does_not_matter(scale, offset):
    a, b = np.random.default_rng(0).lognormal([[-2], [-1.9]], 0.5, (2, 200))
    one, other = (treated(from_values(a * k + c, b * k + c)) for k, c in ((1, 0), (scale, offset)))
    assert other["p_beats_control"] == pytest.approx(one["p_beats_control"], abs=5e-3 if offset else 1e-5)
    assert other["difference"] == pytest.approx(one["difference"] * scale, rel=0.02 if offset else 1e-4)


@pytest.mark.parametrize("sigma", [0.1, 1, 3])
@pytest.mark.parametrize("n", [5, 300])
def test_the_saddlepoint_matches_dirichlet_draws(n, sigma):
    rng = np.random.default_rng(n)
    x = rng.lognormal(0, sigma, n)
    belief = Bootstrap(*saddlepoint(*map(np.append, Tally.of(x).atoms(), ([x.min(), x.max()], [0.5, 0.5]))))
    draws = rng.dirichlet([*np.ones(n), 0.5, 0.5], 40_000) @ [*x, x.min(), x.max()]
    levels = np.array([0.005, 0.025, 0.5, 0.975, 0.995])
    found = belief.cdf(np.quantile(draws, levels))
    assert (
        abs(found - levels) <= 0.04 * np.minimum(levels, 1 - levels) + 4 * np.sqrt(levels * (1 - levels) / 40_000)
    ).all()


def test_summaries_give_the_behrens_fisher_posterior():
    table = pd.DataFrame({"arm": ["old", "new"], "n": [12, 15], "mean": [0.1, 1.0], "variance": [4.0, 1.0]})
    result = ab.from_summary(table, control="old")
    exact = stats.t(14, 1, (1 / 15) ** 0.5).expect(stats.t(11, 0.1, (4 / 12) ** 0.5).cdf)
    assert treated(result)["p_beats_control"] == pytest.approx(exact, abs=1e-6)
    assert "%" not in result.verdict.answer.split("changes")[1].replace("95%", "")  # The control may be zero.


@pytest.mark.parametrize(
    ("sizes", "split", "passed", "shown"),
    [
        ((950, 50), {"A": 95, "B": 5}, True, "p = 1"),
        ((500, 500, 0), None, False, "2.7e-109"),
        ((500, 500), {"A": 1, "B": 1, "C": 1}, False, "2.7e-109"),
        ((540, 460), {"A": 0.5, "B": 0.5, "C": 0}, True, "0.011412"),
    ],
)
def test_sample_ratio(sizes, split, passed, shown):
    result = ab.from_counts(
        {arm: (n // (2 + 3 * i), n) for i, (arm, n) in enumerate(zip("ABC", sizes, strict=False))}, split=split
    )
    assert check(result, "sample_ratio").passed == passed and shown in check(result, "sample_ratio").message
    assert result.verdict.winner == ("A" if passed else None)


def test_repeated_rows_of_a_unit_add_no_evidence():
    rng = np.random.default_rng(0)
    frame = rows(rng.random(200) < 0.3, rng.random(200) < 0.35, user=range(400))
    repeated = ab.analyze(pd.concat([frame] * 10), "arm", "y", unit="user")
    pd.testing.assert_frame_equal(repeated.summary(), ab.analyze(frame, "arm", "y").summary())
    assert not check(repeated, "repeated_units").passed


def test_unit_ids_are_never_folded():
    result = ab.analyze(rows([1, 2], [3, 4], user=["a", "A", "a ", "b"]), "arm", "y", unit="user")
    assert check(result, "repeated_units").passed


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ab.from_counts({"A": (1, 10)}), "1 arm"),
        (lambda: ab.from_counts({"A": (11, 10), "B": (1, 10)}), "11 successes in 10 trials"),
        (lambda: ab.from_counts({"A": (0.5, 10), "B": (1, 10)}), "whole number"),
        (lambda: ab.from_counts({"A": 3, "B": 4}), "successes, trials"),
        (lambda: ab.from_counts({"old": (1, 9), "new": (1, 9)}, control="olf"), "Did you mean 'old'"),
        (lambda: ab.from_counts({"A": (1, 9), "B": (1, 9)}, planed=True), "Did you mean 'planned'"),
        (lambda: ab.analyze(rows([1], [2]), "arm", "yy"), "Did you mean 'y'"),
        (lambda: ab.analyze(rows([1, "x"], [2]), "arm", "y"), "Row 1 .*'x'"),
        (lambda: ab.analyze(rows([1, np.inf], [2]), "arm", "y"), "Row 1 .*finite"),
        (lambda: ab.analyze(rows([1, 2], [None]), "arm", "y"), "'B' has no values"),
        (lambda: ab.analyze(rows(range(900), [2]), "y", "y"), "more than 200"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(SuiteError, match=message):
        call()


def test_the_tables_of_the_shared_cases(shared):
    def summary(path):
        return ab.analyze(path, "variant", ["converted", "revenue"], unit="user_id").summary()

    clean = summary(shared / "cases/tables/clean.csv")
    assert list(clean["n"] * clean["mean"]) == pytest.approx([6, 11, 2200.37, 6590.70])
    for path in sorted((shared / "cases/tables").iterdir()):
        try:
            found = summary(path)
        except SuiteError:
            assert "refuse" in path.name
        else:
            assert not path.name.startswith("refuse")
            pd.testing.assert_frame_equal(found, clean, obj=path.name)


def test_cookie_cats_and_hillstrom_match_the_reference(shared):
    reference = json.loads((shared / "reference/experiments.json").read_text())
    frames = {name: pd.read_csv(shared / f"data/experiments/{name}.csv.gz") for name in ("cookie_cats", "hillstrom")}

    def analysed(key):
        name, metric, pair = key.split("/")
        arm, arms = "version" if name == "cookie_cats" else "segment", pair.split(" vs ")
        return ab.analyze(frames[name][frames[name][arm].isin(arms)], arm, metric, control=arms[1]).summary()

    for key, expected in reference["binary"].items():
        found = analysed(key)
        figures = [found["p_beats_control"][1], *found["expected_loss"]]
        assert figures == pytest.approx([expected[k] for k in ("p_B_gt_A", "loss_choose_A", "loss_choose_B")], abs=1e-8)
        for name, field in (("lift", "rel_lift_q025_50_975"), ("difference", "abs_diff_q025_50_975")):
            assert list(found.loc[1, [f"{name}_low", name, f"{name}_high"]]) == pytest.approx(expected[field], abs=1e-4)
    for key, expected in reference["bayesian_bootstrap"].items():
        if key.startswith("hillstrom"):
            assert analysed(key)["p_beats_control"][1] == pytest.approx(expected["p_B_gt_A"], abs=0.01)
    best = ab.analyze(frames["hillstrom"], "segment", "conversion").summary().set_index("arm")["p_best"]
    assert best.to_dict() == pytest.approx(next(iter(reference["p_best"].values())), abs=1e-8)
    rounds = ab.analyze(frames["cookie_cats"], "version", "sum_gamerounds")
    assert "49,854" in check(rounds, "dominant_value").message


def test_udacity_users_are_reported(shared):
    result = ab.analyze(shared / "data/experiments/udacity_ab_data.csv.gz", "group", "converted", unit="user_id")
    assert "3,894 of 290,584" in check(result, "repeated_units").message
    assert "1,895 of 290,584" in check(result, "units_in_two_arms").message
    assert result.summary()["n"].sum() == 290_584 - 1895


def test_a_very_weak_prior_with_no_events_is_integrated_truly():
    rng, result = (
        np.random.default_rng(0),
        ab.from_counts({"A": (0, 20), "B": (0, 2000)}, prior=conjugate.Beta(0.05, 2)),
    )
    share = np.mean(rng.beta(0.05, 2002, 10**6) > rng.beta(0.05, 22, 10**6))
    assert list(result.summary()["p_best"]) == pytest.approx([1 - share, share], abs=0.002)
