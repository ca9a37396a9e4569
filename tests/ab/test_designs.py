"""Holdouts, ramps, clusters, covariates, caps and segments, against figures worked out another way."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import suite
from suite import SuiteError, ab, bandits
from suite.ab.reduction.allocation import changes
from tests.ab import simulated
from tests.ab.simulated import from_values, ramp, rows
from tests.ab.test_cases import check, treated
from tests.commands import data, run

STATED = {1: {"A": 90, "B": 10}, 3: {"A": 50, "B": 50}}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@given(
    st.integers(10, 2000), st.integers(10, 20_000), st.floats(0.001, 1), st.sampled_from([1, -1]), st.integers(0, 99)
)
def test_the_estimate_is_what_was_observed_at_any_split(held, others, buyers, sign, seed):
    rng = np.random.default_rng(seed)
    a, b = (sign * (rng.random(n) < buyers) * rng.lognormal(3, 1.5, n) for n in (held, others))
    b[0] = sign * 20
    result = from_values(a, b, rng=0)
    row = treated(result)
    assert row["difference"] == pytest.approx(b.mean() - a.mean())
    assert row["difference_low"] <= row["difference"] <= row["difference_high"]
    assert np.isfinite(result.summary().select_dtypes("number")).all(axis=None)
    if a.any():
        assert row["lift"] == pytest.approx((b.mean() - a.mean()) / abs(a.mean()))


def test_a_holdout_s_draws_centre_on_its_own_mean(rng):
    a, b = simulated.spend(rng, 1000, 1.2), simulated.spend(rng, 99_000, 1.2)
    draws = from_values(a, b, rng=0).posterior["y"][:, 0]
    assert draws.min() > 0 and abs(draws.mean() - a.mean()) < 0.1 * draws.std()


@pytest.mark.parametrize(
    ("segments", "n", "before", "after"), [(60, 1000, 120, 60), (12, 5000, 600, 0), (200, 2000, 240, 110)]
)
def test_a_broken_segment_keeps_its_own_estimate(segments, n, before, after):
    parts = [
        rows(np.arange(n) < before, np.arange(n) < (1.15 * before if at else after), where=at) for at in range(segments)
    ]
    found = (result := ab.analyze(pd.concat(parts), "arm", "y", by="where", rng=0)).segments
    assert found["lift_low"].min() >= -1
    assert found["lift"][0] == pytest.approx(after / before - 1, abs=0.05) and found["outcome"][0] == "worse"
    assert "where where is 0" in check(result, "harmed_segments").message
    assert found["lift"][1:].between(0.12, 0.18).all()


def test_a_segment_that_passes_the_threshold_alone_is_named():
    counts = [(150, 150)] * 19 + [(150, 102)]  # z is -3.23, and the threshold 3.02.
    parts = [rows(np.arange(1000) < a, np.arange(1000) < b, where=at) for at, (a, b) in enumerate(counts)]
    found = ab.analyze(pd.concat(parts), "arm", "y", by="where", planned=True, rng=0).segments
    assert list(found["outcome"]) == ["undecided"] * 19 + ["worse"] and found["p_beats_control"][19] > 0.025 / 20


def within_periods(frame, period):
    cells = frame.groupby([period, "arm"])["y"].agg(["size", "mean", "var"]).unstack()
    weights = 1 / (1 / cells["size"]).sum(axis=1)
    weights /= weights.sum()
    return weights @ cells["mean"], np.sqrt(weights**2 @ (cells["var"] / cells["size"]).sum(axis=1))


@pytest.mark.parametrize("split", [STATED, None])
def test_a_ramp_gives_the_weighted_difference_of_its_periods(split, rng, tmp_path):
    frame = ramp(rng, 0.3, n=20_000)
    result = ab.analyze(frame, "arm", "y", time="day", split=split)
    means, error = within_periods(frame, frame["day"] > 2)
    assert list(result.summary()["mean"]) == pytest.approx(list(means))
    assert treated(result)["difference_high"] - treated(result)["difference_low"] == pytest.approx(
        3.92 * error, rel=0.01
    )
    assert result.verdict.winner == ("B" if split else None)
    assert ("changed on day 3, from A 89.8%" in check(result, "sample_ratio").message) == (split is None)
    result.save(tmp_path / "r")
    pd.testing.assert_frame_equal(suite.load(tmp_path / "r").summary(0.9), result.summary(0.9))
    with pytest.raises(SuiteError, match="weighted by period" if split else "invalid"):
        bandits.Bandit.from_experiment(result)


@pytest.mark.parametrize("unit", [None, "user"])
def test_each_day_of_a_ramp_is_the_analysis_of_the_rows_so_far(unit, rng):
    frame = ramp(rng, 0, (0.1, 0.5, 0.9), (0.1, 0.2, 0.3)).reset_index(names="user")
    for day, found in ab.analyze(frame, "arm", "y", unit=unit, time="day").history.groupby("day"):
        expected = ab.analyze(frame[frame["day"] <= day], "arm", "y", unit=unit, time="day").summary()
        pd.testing.assert_frame_equal(found[expected.columns].reset_index(drop=True), expected, rtol=1e-3)


def test_a_unit_belongs_to_the_period_of_its_earliest_row(rng):
    users = ramp(rng, 0).reset_index(names="user")
    later = users.assign(day=4, y=rng.random(len(users)) < 0.1)
    result = ab.analyze(pd.concat([later, users]), "arm", "sum(y)", unit="user", time="day", split=STATED)
    means, _ = within_periods(users.assign(y=1 * users["y"] + later["y"]), users["day"] > 2)
    assert check(result, "sample_ratio").passed and list(result.summary()["mean"]) == pytest.approx(list(means))


def test_what_drifts_during_a_ramp_is_not_blamed_on_the_arms(rng):
    frame = ramp(rng, 0, n=20_000)
    late = frame["day"] > 2
    frame["age"] = rng.normal(30 + 5 * late)
    frame["y"] = frame["y"].astype(float).mask(rng.random(len(frame)) < 0.2 * late)
    frame["place"] = rng.integers(3, size=len(frame))
    result = ab.analyze(frame, "arm", "y", time="day", split=STATED, covariates="age", by="place", rng=0)
    assert result.verdict.outcome == "undecided" and set(result.segments["outcome"]) == {"undecided"}
    assert (result.segments["raw_difference"].abs() < result.segments["raw_high"] - result.segments["raw_low"]).all()


@pytest.mark.parametrize("unit", [None, "user"])
@pytest.mark.parametrize("named", [3, 4])
def test_the_day_in_which_a_planned_change_fell_is_left_out(named, unit, rng):
    frame = ramp(rng, 0, (0.1, 0.1, 0.3, 0.5, 0.5), (0.1, 0.1, 0.9, 0.2, 0.2), days=1).reset_index(names="user")
    result = ab.analyze(frame, "arm", "y", time="day", unit=unit, split={1: STATED[1], named: STATED[3]})
    rest = frame[frame["day"] != 3]
    assert list(result.summary()["mean"]) == pytest.approx(list(within_periods(rest, rest["day"] > 3)[0]))
    assert check(result, "sample_ratio").passed and "4,000 of 20,000" in check(result, "periods").message


def test_a_steady_creep_is_found():
    new = np.linspace(0.456, 0.544, 14) * 400  # No single cut would pass, but the trend has a z score of 4.1.
    assert changes(np.column_stack([400 - new, new]).round(), 0.001)


def test_a_beta_prior_that_is_not_used_is_named(rng):
    frame = ramp(rng, 0, (0.5,), (0.1,)).assign(age=rng.normal(size=4000))
    assert not check(ab.analyze(frame, "arm", "y", covariates="age", prior=suite.conjugate.Beta(5, 45)), "prior").passed


def test_a_period_that_lacks_an_arm_is_left_out(rng):
    frame = ramp(rng, 0, (0.5, 1), (0.1, 0.3))
    result = ab.analyze(frame, "arm", "y", time="day", split={1: {"A": 1, "B": 1}, 3: {"B": 1}})
    pd.testing.assert_frame_equal(result.summary(), ab.analyze(frame[frame["day"] < 3], "arm", "y").summary())
    assert "4,000 of 8,000" in check(result, "periods").message and result.verdict.outcome == "undecided"
    with pytest.raises(SuiteError, match="change over time"):
        ab.analyze(ramp(rng, 0, (0, 1)), "arm", "y", time="day")


@pytest.mark.parametrize("first", ["2024-03-03", "3 March 2024", date(2024, 3, 3), pd.Timestamp("2024-03-03 09:00")])
def test_a_split_by_date(first, rng):
    frame = ramp(rng, 0).assign(day=lambda f: pd.Timestamp("2024-02-29") + pd.to_timedelta(f["day"], "D"))
    for shares, passed in (({"A": 1, "B": 1}, True), ({"A": 3, "B": 2}, False)):
        result = ab.analyze(frame, "arm", "y", time="day", split={first: shares, "2024-02-20": STATED[1]})
        assert check(result, "sample_ratio").passed == passed
    assert "from 2024-03-03 it is A" in result.verdict.answer


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": STATED}, "needs the rows of one experiment, and their dates"),
        ({"time": "day", "split": {2: STATED[1]}}, "starts on day 2, but the rows on day 1"),
        ({"time": "day", "split": {"2024-03-01": STATED[1]}}, "not a day number"),
        ({"time": "day", "split": {1: {"A": 1, "b2": 1}}}, "never names 'B'"),
        ({"time": "day", "split": {1: STATED[1], "B": 3}}, "planned share"),
    ],
)
def test_a_bad_split_by_day_is_refused(options, message, rng):
    with pytest.raises(SuiteError, match=message):
        ab.analyze(ramp(rng, 0, n=100), "arm", "y", **options)


def test_a_ramp_from_the_command_line(rng, tmp_path):
    ramp(rng, 0.5).to_csv(tmp_path / "t.csv")
    command = "ab", tmp_path / "t.csv", "--arm", "arm", "--metric", "y", "--time", "day"
    split = [f"--split={day}:{arm}={share}%" for day, shares in STATED.items() for arm, share in shares.items()]
    assert data(*command, *split)["verdict"]["winner"] == "B"
    assert "all must" in run(*command, *split, "--split", "B=1").err


@given(st.lists(st.tuples(st.integers(1, 30), st.sampled_from([0.05, 0.3, 0.6, 1])), min_size=1, max_size=6))
def test_every_change_of_shares_is_found_on_its_day(stages):
    shares = np.concatenate([[share] * days for days, share in stages])
    new = np.random.default_rng(0).binomial(5000, shares)
    assert changes(np.column_stack([5000 - new, new]), 1e-6) == list(1 + np.flatnonzero(np.diff(shares)))


@pytest.mark.parametrize("per_day", [3, 1000])
def test_constant_shares_seldom_show_a_change(per_day, rng):
    found = [
        np.mean([bool(changes(rng.multinomial(per_day, [0.8, 0.1, 0.1], 30), alarm)) for _ in range(300)])
        for alarm in (0.05, 20)
    ]
    assert found[0] <= 0.05 + simulated.margin(0.05, 300) < found[1]


@pytest.mark.parametrize("count", [6, 40])
def test_clusters_have_the_jackknife_s_error_and_satterthwaite_s_freedom(count, rng):
    shop = np.arange(2 * count).repeat(1 + rng.lognormal(2, 1.2, 2 * count).astype(int))
    frame = pd.DataFrame({"shop": shop, "arm": np.where(shop % 2, "B", "A"), "y": rng.normal(shop % 5)})
    metric = ab.analyze(frame, "arm", "y", unit="shop").metrics[0]
    for arm, own in frame.groupby("arm"):
        left_out = [own["y"][own["shop"] != one].mean() for one in own["shop"].unique()]
        assert metric.arms[arm].mean == pytest.approx(own["y"].mean())
        assert metric.arms[arm].variance / count == pytest.approx((count - 1) * np.var(left_out))
        member = pd.get_dummies(own["shop"]).to_numpy(float)
        columns = (member - member.mean(axis=0)) / (1 - member.mean(axis=0))
        eigenvalues = np.linalg.eigvalsh(columns.T @ columns)
        assert metric.freedom[arm] == pytest.approx(eigenvalues.sum() ** 2 / (eigenvalues**2).sum())


@pytest.mark.parametrize("count", [5, 20])
def test_a_few_values_are_never_surer_than_student_s_t(count, rng):
    a, b = rng.normal(10, 1, (2, count))
    row, (low, high) = treated(from_values(a, b)), stats.ttest_ind(b, a).confidence_interval()
    assert 0.98 < (row["difference_high"] - row["difference_low"]) / (high - low) < 1.2


@pytest.mark.parametrize("slope", [0, 1, -1])
def test_an_adjusted_lift_has_the_error_that_it_shows_over_repeats(slope, rng):
    results = [simulated.strong_covariate(slope)(rng, 0.2) for _ in range(50)]
    found = pd.DataFrame([result.rows[1] for result in results])
    error = ((found["lift_high"] - found["lift_low"]) / 3.92).mean()
    assert found["lift"].std() == pytest.approx(error, rel=3 / np.sqrt(2 * 50))
    assert results[0].posterior["y_lift"].std() == pytest.approx(error, rel=0.25)


@pytest.mark.parametrize(("buyers", "cap"), [(0.0085, 0.99), (0.05, 0.9), (0.6, 0.5)])
def test_a_cap_is_a_quantile_of_the_orders(buyers, cap, rng):
    y = (rng.random(40_000) < buyers) * rng.lognormal(3, 1.2, 40_000)
    capped = np.minimum(y, np.quantile(y[y > 0], cap, method="inverted_cdf"))
    result = ab.analyze(rows(*y.reshape(2, -1)), "arm", "y", cap=cap)
    assert list(result.summary()["mean"]) == pytest.approx(list(capped.reshape(2, -1).mean(axis=1)))
    assert f"cut {1 - capped.sum() / y.sum():.1%} of its total" in repr(result)
