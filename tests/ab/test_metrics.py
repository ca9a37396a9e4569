"""Quantiles, counts, ratios of sums and label covariates, and agreement with tea-tasting."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from suite import SuiteError, TooLarge, ab
from suite.ab.reduction import measures, passes, quantiles
from tests.ab import simulated
from tests.ab.events import BOUGHT, analysed, tables
from tests.ab.simulated import covers, judged, margin
from tests.ab.test_cases import check
from tests.breaking import fails_when
from tests.commands import data
from tests.optional import optional

LIST = """
[[metric]]
name = "bought"
where = { event = "purchase" }
window = [0, 7]

[[Metric]]
name = "p95(amount)"
lower_is_better = true
guardrail = "50%"

[[metric]]
name = "order"
aggregate = "mean"
column = "amount"
after = "bought"
window = [0, 7]
otherwise = "skip"

[[covariate]]
name = "before"
aggregate = "count"
window = [-inf, 0]
"""


def sessions(rng, users=3000):
    user = np.arange(users).repeat(1 + rng.poisson(2, users))
    past, views = rng.gamma(2, 1, users)[user], rng.poisson(4, len(user))
    clicks = rng.binomial(views, past / (past + 5) * (1 + 0.1 * (user % 2)))
    return pd.DataFrame({"user": user, "arm": user % 2, "past": past, "views": views, "clicks": clicks})


@given(
    st.lists(st.floats(-1e6, 1e6) | st.sampled_from([0.0, 1.0]), min_size=1), st.floats(0.1, 99.9), st.integers(1, 9)
)
def test_a_quantile_is_numpy_s(values, percent, users):
    rows = simulated.rows(values, values[::2])
    rows["user"] = rows["arm"] + (rows.index % users).astype(str)
    summary = ab.analyze(rows, "arm", f"p{percent:.1f}(y)", unit="user").summary()
    truth = [np.quantile(x, round(percent, 1) / 100) for x in (values, values[::2])]
    assert list(summary["mean"]) == pytest.approx(truth, abs=1e-6)
    assert np.isfinite(summary.select_dtypes("number")).all(axis=None)


def rows_count_as_units(patch):
    patch.setattr(quantiles, "_effective_size", lambda units, totals: totals[2])


@fails_when(rows_count_as_units)
def test_a_p95_interval_covers_with_clustered_rows():
    rng = np.random.default_rng(0)
    covered = [covers(ab.analyze(simulated.loads(rng, 0.1), "arm", "p95(y)", unit="user"), 0.1) for _ in range(300)]
    assert np.mean(covered) == pytest.approx(0.95, abs=margin(0.95, 300))


def ties_are_ignored(patch):
    patch.setattr(quantiles, "PROBES", quantiles.PROBES / 2)


@fails_when(ties_are_ignored)
def test_a_median_between_two_whole_numbers_makes_no_winner():
    def analyse(rng, _):
        return ab.analyze(simulated.rows(*rng.integers(1, 7, (2, 400))), "arm", "median(y)", planned=True)

    assert judged(analyse, 0, 300).named <= 0.05


def test_quantiles_by_segment_are_each_segment_s_own():
    rows = simulated.loads(np.random.default_rng(0), 0)
    rows = rows.assign(device=rows["user"] % 3, y=rows["y"] * 10.0 ** (rows["user"] % 3))
    found = ab.analyze(rows, "arm", "p90(y)", unit="user", by="device").segments
    np.testing.assert_allclose(found["mean"], rows[rows["arm"] == "B"].groupby("device")["y"].quantile(0.9))


def test_counts_and_ratios_of_sums():
    rows = sessions(np.random.default_rng(0))
    rows["clicks"] = rows["clicks"].mask(rows.index % 7 == 0)
    listed = ["count()", "count(clicks)", "sum(clicks)/sum(views)", "SUM(clicks) / count()", "clicks/views"]
    found = ab.analyze(rows, "arm", listed, unit="user").summary().pivot(index="arm", columns="metric", values="mean")
    arms, whole = rows.groupby("arm"), rows.dropna().groupby("arm")
    totals, users = arms["clicks"].sum(), arms["user"].nunique()
    truth = [arms.size() / users, whole.size() / users, totals / arms["views"].sum(), totals / arms.size()]
    np.testing.assert_allclose(found[listed].T, [*truth, totals / whole["views"].sum()])


@pytest.mark.parametrize(
    ("metric", "message"), [("count()", "needs unit="), ("p95()", "needs a column"), ("p999(views)", "p99.9")]
)
def test_a_metric_that_cannot_be_read_is_refused(metric, message):
    with pytest.raises(SuiteError, match=message):
        ab.analyze(sessions(np.random.default_rng(0), 50), "arm", metric)


@pytest.mark.parametrize("metric", ["spend", "spend/views"])
def test_a_large_arm_s_core_leaves_its_interval_where_it_was(metric, monkeypatch):
    rng, n = np.random.default_rng(0), passes.FEWEST_FOR_CORE + 1
    past = rng.gamma(1, 1, 2 * n)
    rows = pd.DataFrame({"arm": np.repeat([0, 1], n), "past": past, "views": 1 + rng.poisson(3, 2 * n)})
    rows["spend"] = past * np.where(rows["arm"], rng.exponential(1, 2 * n), 2 - rng.exponential(1, 2 * n))
    quick = ab.analyze(rows, "arm", metric, covariates="past")
    monkeypatch.setattr(passes, "FEWEST_FOR_CORE", 10**9)
    full = ab.analyze(rows, "arm", metric, covariates="past")
    one, other = (x.metrics[0].arms[1] for x in (quick, full))
    assert len(one.cells) < len(other.cells) / 2 and [one.mean, one.variance] == pytest.approx(
        [other.mean, other.variance]
    )
    ends = [[x.rows[1][f"difference_{end}"] for end in ("low", "high")] for x in (quick, full)]
    assert ends[0] == pytest.approx(ends[1], abs=0.003 * np.ptp(ends[1]) / 4)


@pytest.mark.parametrize(
    ("metric", "options"), [("y", {}), ("p50(y)", {}), ("x/y", {}), ("x", {"covariates": "y"}), ("y", {"cap": 0.9})]
)
def test_an_infinite_value_in_a_frame_is_refused_by_its_row(metric, options):
    rows = simulated.rows(np.arange(30.0), [*range(29), np.inf], x=np.arange(60) % 7)
    with pytest.raises(SuiteError, match="Row 59 of the table has inf in column 'y'"):
        ab.analyze(rows, "arm", metric, **options)


@pytest.mark.parametrize("odd", ["CONTROL", "a third arm with a long name", None])
def test_a_long_polars_column_with_a_rare_label_is_read_whole(odd):
    import polars as pl

    arms = ["control", "new"] * 30_000
    arms[12_345] = odd or "new"
    rows = pd.DataFrame({"arm": arms, "y": np.arange(60_000) % 5})
    pd.testing.assert_frame_equal(*(ab.analyze(x, "arm", "y").summary() for x in (rows, pl.from_pandas(rows))))


def test_a_label_covariate_is_a_regression_on_its_dummies(tmp_path):
    rng, n = np.random.default_rng(0), 2000
    rows = pd.DataFrame({"arm": rng.integers(2, size=n), "plan": rng.choice(["free", "pro", "team", "gold", None], n)})
    dummies = pd.get_dummies(rows["plan"], dtype=float).assign(age=rng.normal(size=n))
    rows = rows.assign(age=dummies["age"], y=dummies @ [0, 3, 9, 1, 2] + rows["arm"] + rng.normal(size=n))
    rows.assign(other=rows["y"] ** 2, plan=rows["plan"].mask(rows.index % 2 == 0, rows["plan"].str.upper())).to_csv(
        tmp_path / "t.csv"
    )
    result = ab.analyze(tmp_path / "t.csv", "arm", ["other", "y"], covariates=["plan", "age"])
    slopes = np.linalg.lstsq(dummies.assign(one=1, arm=rows["arm"]), rows["y"])[0]
    assert result.rows[3]["difference"] == pytest.approx(slopes[-1]) and check(result, "covariates").passed


@fails_when(lambda patch: patch.setattr(measures, "with_slopes_unknown", lambda cells, _: cells))
def test_many_labels_that_predict_nothing_do_not_narrow_the_interval():
    rng, widths = np.random.default_rng(0), []
    for _ in range(20):
        rows = simulated.rows(*rng.normal(10, 1, (2, 260)), shop=[f"s{x}" for x in rng.integers(50, size=520)])
        found = [ab.analyze(rows, "arm", "y", covariates=x).rows[1] for x in ("shop", ())]
        widths.append(np.divide(*(x["difference_high"] - x["difference_low"] for x in found)))
    # Least squares gives the root of 1 + 49 / 469. Each run's ratio has an error of about 0.01.
    assert np.mean(widths) == pytest.approx(np.sqrt(1 + 49 / 469), abs=0.01)


def test_a_label_that_the_treatment_moves_withholds_the_winner_and_an_id_is_refused():
    rows = sessions(np.random.default_rng(0), 6000)
    moved = rows.assign(
        kind=np.where(rows["clicks"] + rows["arm"] > 1, "keen", "idle"), name="u" + rows["user"].astype(str)
    )
    assert ab.analyze(moved, "arm", "views", covariates="kind").verdict.outcome == "invalid"
    with pytest.raises(TooLarge, match="'name' has more than 5,000"):
        ab.analyze(moved, "arm", "views", covariates="name")


@pytest.mark.parametrize("covariate", [None, "past"])
@pytest.mark.parametrize("ratio", [False, True])
def test_means_ratios_and_adjusted_means_agree_with_tea_tasting(ratio, covariate):
    tea, rows = optional("tea_tasting"), sessions(np.random.default_rng(0), 20_000)
    users = rows.groupby(["user", "arm", "past"], as_index=False).sum()
    metric = tea.RatioOfMeans("clicks", "views", covariate) if ratio else tea.Mean("clicks", covariate)
    theirs = tea.Experiment({"m": metric}, variant="arm").analyze(users)["m"]
    name = "sum(clicks)/sum(views)" if ratio else "sum(clicks)"
    control, treated = ab.analyze(rows, "arm", name, unit="user", covariates=covariate or ()).rows
    error = (theirs.effect_size_ci_upper - theirs.effect_size_ci_lower) / 4
    # Its slope comes from both arms as one, and ours from within them. That is a difference of the order of 1 / n.
    close = pytest.approx([theirs.control, theirs.treatment], abs=0.01 * error if covariate else 1e-12)
    assert [control["mean"], treated["mean"]] == close
    ends = [theirs.effect_size_ci_lower, theirs.effect_size_ci_upper]
    assert [treated["difference_low"], treated["difference_high"]] == pytest.approx(ends, abs=0.03 * error)


def test_a_file_of_metrics_means_what_the_same_arguments_do(tmp_path):
    exposures, events = tables(np.random.default_rng(0))
    (listed := tmp_path / "metrics.toml").write_text(LIST, encoding="utf-8-sig")
    order = ab.EventMetric("order", "mean", column="amount", after=BOUGHT, window=(0, 7), otherwise=None)
    options = {"guardrails": {"p95(amount)": 0.5}, "lower_is_better": "p95(amount)", "final_size": 120, "alpha": 0.1}
    before = ab.EventMetric("before", "count", window=(None, 0))
    result = analysed(events, exposures, [BOUGHT, "p95(amount)", order], covariates=before, **options)
    assert analysed(events, exposures, listed, final_size=120, alpha=0.1).verdict == result.verdict
    assert analysed(events, exposures, ["order", str(listed)]).metrics[0].name == "order"
    exposures.to_csv(tmp_path / "x.csv")
    events.to_parquet(tmp_path / "e.parquet")
    found = data(
        *("ab", tmp_path / "e.parquet", "--exposures", tmp_path / "x.csv", "--arm", "variant", "--unit", "user"),
        *("--time", "at", "--metrics", listed, "--final-size", "120", "--alpha", "10%", "--until", "2024-03-25"),
    )
    later = analysed(events, exposures, listed, final_size=120, alpha=0.1, until="2024-03-25")
    assert found["verdict"]["text"] == later.verdict.text and found["waiting"] == later.waiting
    assert [row["outcome"] for row in found["scorecard"]] == list(later.scorecard()["outcome"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[metric]]\nname = bought", "as TOML.*line 2"),
        ("[[metrik]]\nname = 'a'", "Did you mean 'metric'"),
        ("[[metric]]\nwindow = [0, 7]", "In metric 1 of .* has a name"),
        ("[[metric]]\nname = 'a'\nwindw = [0, 7]", "Did you mean 'window'"),
        ("[[metric]]\nname = 'a'\nwindow = '7d'", "two numbers of days"),
        ("[[metric]]\nname = 'count()'\nlower_is_better = 'no'", "true or false"),
        ("[[covariate]]\nname = 'country'", "at least one metric"),
    ],
)
def test_a_faulty_file_of_metrics_is_refused(tmp_path, text, message):
    (listed := tmp_path / "metrics.toml").write_text(text)
    with pytest.raises(SuiteError, match=message):
        analysed(*tables(np.random.default_rng(0))[::-1], listed)
