"""``ab.plan``, against closed forms and numerical integration."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import suite
from suite import SuiteError, ab
from suite.ab.design import rule
from tests.ab import simulated
from tests.breaking import fails_when
from tests.commands import data, run

NOISE = 0.025  # Three standard errors of a size, from 20,000 simulated experiments.


def textbook(variance, gap, shares=(0.5, 0.5), alpha=0.05):
    return (stats.norm.isf(alpha / 2) + stats.norm.ppf(0.8)) ** 2 * variance * sum(1 / x for x in shares) / gap**2


@settings(max_examples=25)
@given(st.floats(0.05, 0.95), st.floats(0.001, 0.1), st.floats(0, 0.9), st.integers(1, 50), st.floats(0, 1))
def test_one_look_matches_the_textbook(share, alpha, saved, members, icc):
    shares, options = (share, 1 - share), {"variance_saved": saved, "cluster_size": members, "icc": icc}
    plan = ab.plan(50, 0.002, sd=20, planned=True, alpha=alpha, split=shares, **options)
    variance = 400 * (1 - saved) * (1 + (members - 1) * icc)
    assert plan.total == pytest.approx(textbook(variance, 0.1, shares, alpha), rel=NOISE)
    assert plan.sizes[0] / plan.total == pytest.approx(share, abs=1e-4) and plan.final_size is None


def test_a_final_size_has_its_power_by_integration_and_costs_at_most_15_percent():
    plan = ab.plan(50, 0.01, sd=20, looks="any")
    drift, edge = 0.5 / 20 * (plan.n / 2) ** 0.5, stats.norm.isf((1 - rule.RESERVE) * 0.05 / 4)
    grid = np.arange(edge - 0.005, -6, -0.01)
    step, alive = (0.01 * stats.norm.pdf(x, drift / 30, 30**-0.5) for x in (grid[:, None] - grid, grid))
    for _ in range(29):
        alive = step @ alive
    assert 1 - alive.sum() == pytest.approx(0.8, abs=0.004)
    assert plan.final_size == plan.total <= 1.15 * min(textbook(400, 0.5), ab.plan(50, 0.01, sd=20, planned=True).total)


@fails_when(lambda patch: patch.setattr(ab.Plan, "_ratios", [1.0, 1.0]))
def test_an_unequal_split_of_rates_reaches_its_power():
    plan = ab.plan(0.05, 0.3, planned=True, split={"new": 10, "old": 90})
    assert plan.sizes[0] == pytest.approx(9 * plan.sizes[1], rel=1e-3)
    found = simulated.judged(simulated.split_conversions(*plan.sizes), 0.3, 300).found
    assert found == pytest.approx(0.8, abs=simulated.margin(0.8, 300))


@pytest.mark.parametrize("options", [{"planned": True}, {"looks": "any", "arms": 3}, {"sd": 2, "per_day": 10**5}])
def test_the_smallest_lift_undoes_the_size(options):
    size = ab.plan(0.1, 0.07, **options).total + 1
    plan = ab.plan(0.1, size=size, **options)
    assert plan.lift == pytest.approx(0.07, rel=0.004) and plan.total == size


def test_clusters_are_what_the_final_size_and_the_open_ended_rule_count(tmp_path):
    for options in ({}, {"looks": "any"}):
        plan = ab.plan(10, 0.02, sd=4, cluster_size=25, icc=0.2, **options)
        of_means = ab.plan(10, 0.02, sd=4 * (0.2 + 0.8 / 25) ** 0.5, **options)
        assert plan.units == pytest.approx(of_means.total, rel=0.005) and plan.total == pytest.approx(
            25 * plan.units, abs=25
        )
    plan.save(tmp_path / "p.suite")
    assert suite.load(tmp_path / "p.suite").final_size == plan.units == plan.summary()["clusters"][0]


@pytest.fixture(scope="module")
def past():
    rng = np.random.default_rng(0)
    before, user = rng.normal(size=4000), np.arange(4000) // 4
    spend = 10 + before + rng.normal(size=4000) + rng.normal(size=1000)[user]
    return pd.DataFrame({"user": user, "before": before, "spend": spend, "bought": rng.random(4000) < 0.1})


def test_a_past_table_gives_the_baseline(past):
    def total(variance):
        return pytest.approx(ab.plan(past["spend"].mean(), 0.01, sd=variance**0.5).total, rel=0.01)

    assert ab.plan(past, 0.1, metric="bought").n == ab.plan(past["bought"].mean(), 0.1).n
    assert ab.plan(past, 0.01, metric="spend").total == total(past["spend"].var())
    assert ab.plan(past, 0.01, metric="spend", unit="user").total == total(past.groupby("user")["spend"].mean().var())
    adjusted, explained = (
        ab.plan(past, 0.01, metric="spend", covariates="before"),
        past["spend"].corr(past["before"]) ** 2,
    )
    assert adjusted.total == total(past["spend"].var() * (1 - explained))
    assert adjusted.variance_saved == pytest.approx(explained, abs=0.002)


def test_the_command_takes_every_option(past, tmp_path):
    past.to_csv(path := tmp_path / "past.csv", index=False)
    flags = "--lift 1% --looks any --alpha 10% --split A=80 --split B=20 --metric spend --unit user --covariate before"
    (row,) = data("plan", path, *flags.split(), "--report", tmp_path / "p.html")["summary"]
    options = {"looks": "any", "alpha": 0.1, "split": [80, 20], "unit": "user", "covariates": ["before"]}
    assert row["final_size"] == ab.plan(past, 0.01, metric="spend", **options).final_size
    assert "a split of 80/20" in (tmp_path / "p.html").read_text()
    flags = "--baseline 10% --size 50000 --variance-saved 30% --cluster-size 10 --icc 0.1"
    expected = ab.plan(0.1, size=50_000, variance_saved=0.3, cluster_size=10, icc=0.1)
    assert data("plan", *flags.split())["summary"][0]["lift"] == pytest.approx(expected.lift)
    assert run("plan", path, "--lift", "1%").code == run("plan", "--baseline", "0.1").code == 2
    assert run("plan", path, "--lift", "1%", "--metric", "spend", "--report", path).code == 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"size": 5000}, "either lift"),
        ({"lift": None, "size": 12}, "needs 20"),
        ({"lift": None, "size": 20, "baseline": 0.99}, "can't find any rise"),
        ({"lift": None, "size": 2000, "power": 1e-9, "planned": True}, "by chance"),
        ({"looks": "any", "planned": True}, "conflicts"),
        ({"looks": 30}, "any"),
        ({"alpha": 0.95}, "at most 0.5"),
        ({"split": [1, 1, 1], "arms": 4}, "each of the 4 arms"),
        ({"split": 0.1}, r"\[90, 10\]"),
        ({"split": [1, 0]}, "above 0"),
        ({"variance_saved": 30}, "0.3 means 30%"),
        ({"cluster_size": 10}, "both"),
        ({"cluster_size": 10, "icc": 5}, "from 0 to 1"),
        ({"metric": "y"}, "must be a table"),
        ({"baseline": "past.csv"}, "metric="),
        ({"baseline": pd.DataFrame({"y": range(20)})}, "metric="),
        ({"baseline": pd.DataFrame({"y": range(20)}), "metric": "y", "sd": 2}, "Leave sd out"),
        ({"baseline": pd.DataFrame({"y": [3] * 20}), "metric": "y"}, "not all the same"),
    ],
)
def test_bad_input_is_refused(options, words):
    with pytest.raises(SuiteError, match=words):
        ab.plan(**{"baseline": 0.1, "lift": 0.1} | options)
