"""Ratios and covariates from summaries, against the same simulated rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import suite
from suite import SuiteError, ab
from suite.ab.design.options import design_of
from suite.ab.metrics import Metric, moments
from suite.ab.posteriors.means import arm_posteriors, describe
from suite.ab.reduction.regression import fitted
from tests.ab.test_cases import check
from tests.optional import optional

KINDS = {"plain": (), "ratio": ("denominator",), "adjusted": ("covariate",), "both": ("denominator", "covariate")}
ENDS = ["difference", "difference_low", "difference_high", "lift", "lift_low", "lift_high"]


def users(seed=0, n=6000):
    rng = np.random.default_rng(seed)
    arm, rate = np.resize(["A", "B"], n), rng.beta(4, 12, n)
    views = 1 + rng.poisson(4 + 20 * rate)
    clicks = rng.binomial(views, rate * np.where(arm == "B", 1.08, 1))
    return pd.DataFrame({"arm": arm, "y": clicks, "denominator": views, "covariate": rng.normal(50 * rate, 2)})


def summarised(rows, kinds, metric="y"):
    table = []
    for arm, own in rows.groupby("arm"):
        row = {"metric": metric, "arm": arm, "n": len(own), "mean": own["y"].mean(), "variance": own["y"].var()}
        for kind in kinds:
            x = own[kind]
            row |= {f"{kind}_mean": x.mean(), f"{kind}_variance": x.var(), f"{kind}_covariance": x.cov(own["y"])}
        table.append(row | ({"cross_covariance": own["covariate"].cov(own["denominator"])} if len(kinds) > 1 else {}))
    return pd.DataFrame(table)


@pytest.mark.parametrize("kinds", KINDS.values(), ids=KINDS)
def test_summaries_agree_with_the_rows(kinds):
    rows = users()
    name, covariates = "y/denominator" if "denominator" in kinds else "y", [x for x in kinds if x == "covariate"]
    whole, brief = ab.analyze(rows, "arm", name, covariates=covariates), ab.from_summary(summarised(rows, kinds))
    one, other = whole.metrics[0], brief.metrics[0]
    close = 3e-3 if "denominator" in kinds else 1e-9  # The jackknife and the delta method differ by a few parts in n.
    for field in ("variance_saved", "level_variance", "rows_per_unit"):
        assert getattr(other, field) == pytest.approx(getattr(one, field), rel=close)
    assert other.level_covariance == pytest.approx(one.level_covariance, abs=close * one.level_variance)
    for arm in "AB":
        assert other.arms[arm].mean == pytest.approx(one.arms[arm].mean, rel=close / 100)
        assert other.arms[arm].variance == pytest.approx(one.arms[arm].variance, rel=close)
    for ends in (ENDS[:3], ENDS[3:]):  # The rows' posterior is a little wider, for unseen tails.
        expected = [whole.rows[1][end] for end in ends]
        assert [brief.rows[1][end] for end in ends] == pytest.approx(expected, abs=0.01 * np.ptp(expected))


@pytest.mark.parametrize("kinds", KINDS.values(), ids=KINDS)
def test_summaries_agree_with_tea_tasting(kinds):
    tea, rows = optional("tea_tasting"), users()
    metric = tea.RatioOfMeans("y", *(kind if kind in kinds else None for kind in ("denominator", "covariate")))
    theirs, ours = metric.analyze(rows, "A", "B", "arm"), ab.from_summary(summarised(rows, kinds)).rows[1]
    expected = [theirs.effect_size, theirs.effect_size_ci_lower, theirs.effect_size_ci_upper]
    # Its slope is fitted across the arms, and ours within them.
    assert [ours[end] for end in ENDS[:3]] == pytest.approx(expected, abs=0.002 * np.ptp(expected))
    assert ours["mean"] == pytest.approx(theirs.treatment, rel=1e-4)


def test_one_file_holds_every_kind_and_a_plain_covariance_stands_for_the_only_one(tmp_path):
    tables = {name: summarised(users(), kinds, name) for name, kinds in KINDS.items()}
    alone = pd.concat([ab.from_summary(table).summary() for table in tables.values()], ignore_index=True)
    for name in ("ratio", "adjusted"):
        tables[name] = tables[name].rename(columns={f"{KINDS[name][0]}_covariance": "covariance"})
    pd.concat(tables.values()).to_csv(tmp_path / "summaries.csv", index=False)
    ab.from_summary(tmp_path / "summaries.csv").save(tmp_path / "result")
    result = suite.load(tmp_path / "result")
    pd.testing.assert_frame_equal(result.summary(), alone)
    assert check(result, "covariates").passed and result.posterior["both"].shape == (4000, 2)


@given(st.integers(0, 999), st.integers(1, 99), st.sampled_from(list(KINDS.values())))
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # pandas warns of a single row's covariance.
def test_rows_of_one_arm_add_up(seed, cut, kinds):
    rows = users(seed, 100)
    parts = pd.concat([summarised(rows[:cut], kinds), summarised(rows[cut:], kinds)])
    added, whole = (ab.from_summary(table).metrics[0] for table in (parts, summarised(rows, kinds)))
    assert all(added.arms[arm].cells == pytest.approx(whole.arms[arm].cells) for arm in "AB")


def test_a_covariate_that_differs_withholds_the_winner_and_a_constant_one_is_left_out():
    table = summarised(users(), ["covariate"])
    assert ab.from_summary(table, planned=True).verdict.winner == "B"
    moved = ab.from_summary(table.assign(covariate_mean=[13, 12]), planned=True)
    assert moved.verdict.outcome == "invalid" and "differ on the covariate of 'y'" in moved.verdict.answer
    constant = ab.from_summary(table.assign(covariate_mean=0.1, covariate_variance=0, covariate_covariance=0))
    assert "constant" in check(constant, "covariates").message and not check(constant, "covariates").invalidates
    assert constant.summary().equals(ab.from_summary(table[["metric", "arm", "n", "mean", "variance"]]).summary())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"covariate_variance": None}, "also needs 'covariate_variance'"),
        ({"cross_covariance": [0, None]}, "arm 'B' of 'y' has .* also needs 'cross_covariance'"),
        ({"covariance": 1}, "isn't clear what the covariance"),
        ({"denominator_covariance": 1e3}, "is 1000, but the variances allow at most"),
        ({"cross_covariance": -15}, "all three covariances"),
        ({"denominator_variance": -1}, "must be 0 or more, not -1"),
        ({"denominator_mean": 0}, "must be above 0, not 0"),
        (
            {
                x: [1, None]
                for x in ("covariate_mean", "covariate_variance", "covariate_covariance", "cross_covariance")
            },
            "Only some rows of 'y' have a covariate",
        ),
    ],
)
def test_incomplete_and_impossible_figures_are_refused(change, message):
    with pytest.raises(SuiteError, match=message):
        ab.from_summary(summarised(users(), KINDS["both"]).assign(**change))


@given(st.integers(0, 999), st.integers(1, 5))
def test_slopes_are_those_of_least_squares_within_arms(seed, k):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(3, 40, k + 1)) @ rng.normal(size=(k + 1, k + 1))
    x[..., -1] += rng.normal(size=(3, 40))
    x -= x.mean(axis=1, keepdims=True)
    scatter, sizes, flat = x.transpose(0, 2, 1) @ x, np.full(3, 40), x.reshape(120, -1)
    found, slopes = fitted(scatter, sizes, 117, "y"), np.linalg.lstsq(flat[:, :-1], flat[:, -1], rcond=None)[0]
    taken = x[..., :-1] @ slopes
    assert found.slopes == pytest.approx(slopes) and found.variance == pytest.approx((taken**2).sum() / 117)
    assert found.saved == pytest.approx(taken.var() / flat[:, -1].var())
    assert found.covariance == pytest.approx((taken * (x[..., -1] - taken)).mean(axis=1))
    assert not fitted(scatter, sizes, 10 * k - 1, "y").slopes.any()


def test_a_summarised_quantile_has_its_own_degrees_of_freedom():
    arms, design = dict.fromkeys("AB", moments(400, 10, 400)), design_of(["A", "B"], ["p95"], {})
    metric = Metric("p95", arms, summarised=True, freedom={"A": 5, "B": 1}, quantile=0.95)
    found = [arm.at(stats.norm.ppf([0.975]))[0] for arm in arm_posteriors(metric, design)]
    assert found == pytest.approx(stats.t([5, 2], 10).ppf(0.975)) and "quantile at 0.95" in describe(metric, design)


def test_a_misnamed_column_is_not_passed_over():
    table = pd.DataFrame({"arm": ["A", "B"], "n": 50, "mean": 2, "variance": 1, "denom_mean": 7, "note": "x"})
    with pytest.raises(SuiteError, match="Did you mean 'denominator_mean'"):
        ab.from_summary(table)
    assert ab.from_summary(table.drop(columns="denom_mean")).rows[0]["mean"] == 2
