"""Event metrics against plain pandas, on every kind of table."""

from dataclasses import replace
from itertools import count

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import suite
from suite import SuiteError, ab
from suite.ab import EventMetric
from suite.ab.reduction import blocks, observations
from suite.core import spool
from tests.ab.events import BOUGHT, DAY, START, analysed, expected, sooner, tables, unit_values
from tests.ab.simulated import margin
from tests.ab.test_cases import check
from tests.breaking import fails_when
from tests.optional import optional

NUMBERS = count()
FILTERS = st.sampled_from([None, {"event": "view"}, {"event": "purchase"}, {"event": ["cart", "purchase"]}])
WINDOWS = st.sampled_from([None, (0, 7), (0, 3.5), (2, 9), (7, 14), (1, None)])
STEPS = st.recursive(
    st.none(), lambda before: st.builds(EventMetric, st.just("step"), where=FILTERS, after=before), max_leaves=2
)


@st.composite
def metrics(draw):
    aggregate = draw(st.sampled_from(["any", "count", "sum", "mean", "max", "p50", "p90"]))
    column = draw(st.sampled_from(["amount", None])) if aggregate in ("any", "count") else "amount"
    otherwise = draw(st.sampled_from([0, None, 5])) if aggregate in ("mean", "max") else 0
    parts = {"where": draw(FILTERS), "window": draw(WINDOWS), "after": draw(STEPS)}
    return EventMetric("m", aggregate, column=column, otherwise=otherwise, **parts)


@pytest.fixture(params=["frame", "csv", "parquet", "spilled", "dask", "duckdb", "postgres"])
def stored(request, tmp_path, monkeypatch):
    """A function from a DataFrame to that kind of table."""
    if request.param in ("duckdb", "postgres"):
        ibis = optional("ibis")
        connection = ibis.connect("duckdb://" if request.param == "duckdb" else request.getfixturevalue("postgres"))
        request.addfinalizer(connection.disconnect)
        return lambda frame: connection.create_table(f"t{next(NUMBERS)}", frame)
    if request.param in ("spilled", "dask"):
        monkeypatch.setattr(observations, "PIECE_ROWS", 250)
        monkeypatch.setattr(spool, "HELD_BYTES", 10_000)
    if request.param == "dask":
        return lambda frame: optional("dask.dataframe").from_pandas(frame, 3)

    def written(frame):
        path = tmp_path / f"{next(NUMBERS)}.{'parquet' if request.param == 'parquet' else 'csv'}"
        (frame.to_parquet if request.param == "parquet" else frame.to_csv)(path, index=False)
        return path

    return pd.DataFrame if request.param == "frame" else written


def assert_as_pandas(result, listed, *arguments):
    summary = result.summary().set_index(["metric", "arm"])
    for metric in listed:
        truth = expected(metric, *arguments)
        np.testing.assert_allclose(summary.loc[metric.name].loc[truth.index, ["n", "mean"]], truth, rtol=1e-9)


@settings(max_examples=6)
@given(
    st.integers(0, 99), st.lists(metrics(), min_size=4, max_size=5), st.sampled_from(["1us", "1h", "1D"]), st.booleans()
)
def test_event_metrics_equal_plain_pandas(stored, seed, drawn, step, early):
    (exposures, events), until = tables(np.random.default_rng(seed), step=step), START + 19 * DAY if early else None
    if seed % 2:
        exposures, events = (x.assign(user="u" + x["user"].astype(str)) for x in (exposures, events))
    listed = [replace(metric, name=f"m{at}") for at, metric in enumerate(drawn)]
    assert_as_pandas(analysed(stored(events), stored(exposures), listed, until=until), listed, exposures, events, until)


def test_every_kind_of_table_gives_the_same_result(stored):
    exposures, events = tables(np.random.default_rng(0), 400, 6000)
    listed = [BOUGHT, "sum(amount)", "count()", "amount", "sum(amount)/count()", "p90(amount)", "max(amount)"]
    covariates = [EventMetric("before", "count", window=(-7, 0)), "country"]
    options = {"by": "country", "covariates": covariates, "final_size": 350, "cap": {"sum(amount)": 0.99}}
    one, other = (
        analysed(events, exposures, listed, **options),
        analysed(stored(events), stored(exposures), listed, **options),
    )
    pd.testing.assert_frame_equal(other.summary(), one.summary(), rtol=1e-6)
    pd.testing.assert_frame_equal(other.segments, one.segments, rtol=1e-5)
    assert other.checks == one.checks and other.waiting == one.waiting
    histories = [x.history[x.history["metric"] == "bought"].reset_index(drop=True) for x in (one, other)]
    pd.testing.assert_frame_equal(*histories, rtol=1e-6)


@pytest.mark.parametrize("unit", [None, "user"])
def test_every_kind_of_table_gives_the_same_result_from_rows(stored, unit):
    exposures, events = tables(np.random.default_rng(0))
    rows = events.merge(exposures.drop_duplicates("user").drop(columns="at"))
    rows = rows.assign(
        paid=rows["event"] == "purchase", items=rows.index % 4, variant=rows["variant"].mask(rows.index < 9)
    )
    listed, split = (
        ["paid", "amount", "amount/items", "sum(amount)", "median(amount)"],
        dict(rows["variant"].value_counts()),
    )
    options = {"unit": unit, "by": "country", "split": None if unit else split, "rng": 0}
    one, other = (ab.analyze(table, "variant", listed, **options) for table in (rows, stored(rows)))
    pd.testing.assert_frame_equal(other.summary(), one.summary(), rtol=1e-6)
    assert [x for x in other.checks if x.name != "missing_rows"] == [x for x in one.checks if x.name != "missing_rows"]


def test_each_day_of_the_history_is_the_analysis_until_then():
    exposures, events = tables(np.random.default_rng(1))
    listed = [EventMetric("spent", "sum", column="amount"), BOUGHT, EventMetric("top", "p90", column="amount")]
    history = analysed(events, exposures, listed).history
    for day in (3, 9, 23):
        rows = history[history["day"] == START + day * DAY].set_index(["metric", "arm"])
        assert ("bought" in rows.index) == (day >= 7)
        for metric in (x for x in listed if x.name in rows.index):
            truth = expected(metric, exposures, events, START + (day + 1) * DAY - pd.Timedelta(1, "us"))
            np.testing.assert_allclose(rows.loc[metric.name, ["n", "mean"]].astype(float), truth)


def test_the_result_says_how_many_are_waiting(tmp_path):
    exposures, events = tables(np.random.default_rng(0))
    result = analysed(events, exposures, [BOUGHT, "count()"], until="2024-03-21")
    late = int((exposures.groupby("user")["at"].min() > START + 13 * DAY).sum())
    assert result.waiting["bought"] == late > 0 and not result.waiting.get("count()")
    assert f"{late} units are waiting" in result.verdict.answer and result.checks[0].passed
    result.save(tmp_path / "r.suite")
    assert suite.load(tmp_path / "r.suite").waiting == result.waiting


def windows_need_not_close(patch):
    cells = blocks.Sample.cells
    patch.setattr(blocks.Sample, "cells", lambda self, closes: cells(self, None))


@fails_when(windows_need_not_close)
def test_buying_sooner_is_no_win():
    rng = np.random.default_rng(0)
    results = (analysed(*sooner(rng)[::-1], planned=True) for _ in range(25))
    assert np.mean([x.verdict.winner is not None for x in results]) <= 0.05 + margin(0.05, 25)


def test_a_window_before_exposure_is_a_covariate():
    exposures, events = tables(np.random.default_rng(0), 400, 6000)
    before, spent = (EventMetric(x, "sum", column="amount", window=y) for x, y in (("x", (-7, 0)), ("y", (0, 3))))
    until = events["at"].max()
    units = unit_values(spent, exposures, events, until).assign(
        x=unit_values(before, exposures, events, until)["value"]
    )
    by_hand = ab.analyze(units.rename(columns={"value": "y"}), "arm", "y", covariates="x")
    found = analysed(events, exposures, spent, covariates=before)
    pd.testing.assert_frame_equal(found.summary(), by_hand.summary(), rtol=1e-6)


@pytest.mark.parametrize("step", ["1s", "1D"])
def test_past_the_final_size_the_first_units_are_judged(step):
    exposures, events = tables(np.random.default_rng(0), 600, 6000, step)
    starts = exposures.groupby("user")["at"].min().sort_values()
    result = analysed(events, exposures.sort_values("variant"), final_size=300)
    assert result.summary()["n"].sum() == 300 and result.verdict.threshold == pytest.approx(2.25, abs=0.01)
    assert result.checks[0].passed and "first 300 of its 600" in check(result, "final_size").message
    if step == "1s":
        first = exposures[exposures["user"].isin(starts.index[:300])]
        assert_as_pandas(result, [BOUGHT], first, events)
    earlier = analysed(events, exposures, final_size=300, until=starts.iloc[300] + 7 * DAY)
    pd.testing.assert_frame_equal(earlier.summary(), result.summary())


def test_rows_past_the_final_size_are_cut_by_their_time():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"arm": np.repeat(["A", "B"], 2000), "y": rng.normal(5, 1, 4000), "day": rng.random(4000) * 3})
    found = ab.analyze(rows, "arm", "y", time="day", final_size=1000).summary()["mean"]
    np.testing.assert_allclose(found, rows.nsmallest(1000, "day").groupby("arm")["y"].mean())
    tied = ab.analyze(rows.assign(day=1), "arm", "y", time="day", final_size=1000)
    assert tied.summary()["n"].sum() == 1000 and tied.checks[0].passed


def test_a_plan_takes_its_baseline_from_past_events():
    exposures, events = tables(np.random.default_rng(0))
    rate = unit_values(BOUGHT, exposures, events, events["at"].max())["value"].mean()
    past = {"unit": "user", "time": "at", "exposures": exposures.drop(columns="variant")}
    assert ab.plan(events, 0.1, metric=BOUGHT, **past).n == ab.plan(rate, 0.1).n


SPELLINGS = {
    "day first": lambda x: x.dt.strftime("%d/%m/%Y %H:%M"),
    "in words": lambda x: x.dt.strftime("%B %d, %Y %I:%M %p"),
    "in UTC": lambda x: x.dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
    "with offsets": lambda x: x.dt.tz_localize("UTC").dt.tz_convert("America/New_York").astype(str),
    "zoned": lambda x: x.dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata"),
    "Unix seconds": lambda x: (x - pd.Timestamp(0)) // pd.Timedelta(1, "s"),
    "Unix milliseconds": lambda x: (x - pd.Timestamp(0)) // pd.Timedelta(1, "ms"),
    "day numbers": lambda x: (x - START) / DAY,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_times_as_people_write_them(spelling):
    exposures, events = tables(np.random.default_rng(0))
    written = (x.assign(at=SPELLINGS[spelling](x["at"])) for x in (events, exposures))
    assert_as_pandas(analysed(*written), [BOUGHT], exposures, events)


def test_until_is_on_the_clock_of_the_table():
    exposures, events = tables(np.random.default_rng(0))
    zoned = [x.assign(at=x["at"].dt.tz_localize("Asia/Tokyo")) for x in (events, exposures)]
    one, other = analysed(events, exposures, until="20 March 2024"), analysed(*zoned, until="2024-03-20")
    pd.testing.assert_frame_equal(one.history, other.history)


def test_ids_and_filters_are_the_same_however_a_file_spells_them(tmp_path):
    exposures, events = tables(np.random.default_rng(0))
    messy = events.assign(user=events["user"].astype(float), event=events["event"].str.title() + " ")
    pd.concat([messy, messy[:2].assign(user=None)]).to_csv(tmp_path / "events.csv", sep=";")
    result = analysed(tmp_path / "events.csv", exposures)
    assert_as_pandas(result, [BOUGHT], exposures, events)
    assert check(result, "missing_units").message.startswith("2 rows")


def test_units_in_two_arms_and_filters_that_nothing_meets_are_named():
    exposures, events = tables(np.random.default_rng(0))
    crossed = pd.concat([exposures, exposures[exposures["user"] == 0].assign(variant="new")])
    result = analysed(events, crossed, [BOUGHT, EventMetric("crashes", "count", where={"event": "crash"})])
    assert_as_pandas(result, [BOUGHT], exposures[exposures["user"] != 0], events)
    assert "1 of 150" in check(result, "units_in_two_arms").message and "'crash'" in check(result, "filters").message
    assert "events end on 2024-03-24" in check(analysed(events, exposures, until="2024-05-01"), "events_end").message


@pytest.mark.parametrize("stored", ["frame", "duckdb"], indirect=True)
def test_exports_that_may_mislead_are_named(stored):
    exposures, events = tables(np.random.default_rng(0))
    stray = pd.concat([events, events[:1].assign(at=START + 400 * DAY)])
    assert "between 2024-03-24 and 2025" in check(analysed(stored(stray), stored(exposures)), "events_end").message
    assert all(x.passed for x in analysed(stored(stray), stored(exposures), until="2024-03-25").checks)
    late = analysed(stored(events[events["at"] > START + 9 * DAY]), stored(exposures))
    assert "events only on 2024-03-10" in check(late, "events_start").message
    again = pd.concat([exposures, exposures[:1].assign(at=START + 30 * DAY)])
    assert analysed(stored(events), stored(again)).waiting == {"bought": 0}
    blank = [x.assign(user=x["user"].astype(str)) for x in (events, exposures)]
    blank[0].loc[:49, "user"] = ""
    assert check(analysed(*map(stored, blank)), "missing_units").message.startswith("50 rows")
    listed = analysed(stored(events), stored(exposures), replace(BOUGHT, where={"event": ["cart", "purchse"]}))
    assert "part of a filter. Unknown value 'purchse'" in check(listed, "filters").message
    dated = analysed(stored(events.assign(at=events["at"].dt.date)), stored(exposures))
    assert "dates but no time" in check(dated, "event_times").message


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda x: x.assign(user="u" + x["user"].astype(str)), {}, "different types|in common"),
        (lambda x: x.assign(user=x["user"] + 1000), {}, "no value of 'user' in common"),
        (lambda x: x.assign(at=x["at"].dt.tz_localize("UTC")), {}, "have a time zone .* have none"),
        (lambda x: x.assign(at=x.index % 20), {}, "holds dates, but .* day numbers"),
        (lambda x: x.assign(at=x["at"] - 99 * DAY), {}, "before its unit's first exposure"),
        (lambda x: x.drop(columns="at"), {}, "Unknown column 'at'"),
        (pd.DataFrame, {"metrics": replace(BOUGHT, window=(0, 60))}, "longer than the data: it needs 60 days"),
        (pd.DataFrame, {"metrics": replace(BOUGHT, where={"event": "purchse"})}, "Did you mean 'purchase'"),
        (pd.DataFrame, {"metrics": replace(BOUGHT, where={"amount": ">0"})}, "not comparisons"),
        (pd.DataFrame, {"by": "event"}, "Unknown column 'event' in (the exposures|.*csv)"),
        (pd.DataFrame, {"until": "2023-01-01"}, "before the first exposure"),
    ],
)
@pytest.mark.parametrize("stored", ["frame", "csv", "duckdb"], indirect=True)
def test_tables_that_do_not_fit_are_refused_with_the_cause(stored, change, options, message):
    exposures, events = tables(np.random.default_rng(0))
    with pytest.raises(SuiteError, match=message):
        analysed(stored(change(events)), stored(exposures), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": replace(BOUGHT, window=(-7, 0))}, "so it is a covariate"),
        ({"covariates": replace(BOUGHT, name="later")}, "from before its exposure"),
        ({"metrics": replace(BOUGHT, after="bought")}, "runs in a circle"),
        ({"metrics": replace(BOUGHT, after="carted")}, "Unknown step 'carted'"),
        ({"metrics": [BOUGHT, replace(BOUGHT, window=(0, 3))]}, "Two different metrics"),
        ({"until": "2024-03-20T00:00Z"}, "until has a time zone"),
        ({"until": "soon"}, "until is 'soon'"),
        ({"until": 20}, "not a full date"),
        ({"exposures": None}, "needs exposures="),
        ({"metrics": "p95(amount)", "models": {"p95(amount)": "hurdle-gamma"}}, "one value for each unit"),
    ],
)
def test_questions_that_make_no_sense_are_refused(options, message):
    exposures, events = tables(np.random.default_rng(0))
    with pytest.raises(SuiteError, match=message):
        analysed(events, **{"exposures": exposures} | options)


@pytest.mark.parametrize(
    ("aggregate", "options", "message"),
    [
        ("total", {}, "Unknown aggregate"),
        ("sum", {}, "needs a column"),
        ("p100", {"column": "x"}, "no percentile"),
        ("any", {"window": 7}, "two numbers of days"),
        ("any", {"window": (7, 7)}, "is empty"),
        ("any", {"window": (-1, 7)}, "spans the exposure"),
        ("any", {"where": "event == 'view'"}, "takes a dict"),
        ("any", {"where": {"event": []}}, "a value or a list"),
        ("count", {"otherwise": None}, "for a mean or a max"),
    ],
)
def test_a_faulty_event_metric_is_refused(aggregate, options, message):
    with pytest.raises(SuiteError, match=message):
        EventMetric("m", aggregate, **options)
