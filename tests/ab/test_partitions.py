"""A Dask DataFrame must give what the same rows give in pandas, without its rows being collected."""

import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from suite import SuiteError, ab
from suite.ab.reduction import observations
from suite.data.sources.partitions import Streamed
from suite.data.table import engine
from tests.ab import simulated
from tests.optional import optional

dd = optional("dask.dataframe")


@pytest.fixture(autouse=True)
def nothing_is_collected(monkeypatch):
    monkeypatch.setattr(Streamed, "batches", lambda *_: pytest.fail("The rows were streamed to one process."))


def events(n=600):
    """Sorted by the covariate, so that no partition's means or quantiles are the table's."""
    rng = np.random.default_rng(0)
    user, before, views = rng.integers(200, size=n), np.sort(rng.normal(size=n)), rng.poisson(3, n)
    frame = pd.DataFrame(
        {
            "user": pd.Series([f"u{number}" for number in user]).mask(rng.random(n) < 0.02),
            "arm": np.where((user % 2 == 0) ^ (np.arange(n) == n - 1), "control", "new"),
            "place": rng.choice(["north", "south", None], n),
            "day": rng.choice(["2024-03-01", "2024-03-02", None], n),
            "before": np.where(rng.random(n) < 0.05, np.nan, before),
            "spend": np.where(rng.random(n) < 0.05, np.nan, rng.lognormal(before)),
            "won": rng.random(n) < 0.3,
            "views": views,
            "clicks": rng.binomial(views, 0.3),
        }
    )
    frame.loc[(frame.index < n // 4) & (frame["arm"] == "new"), "arm"] = "NEW "  # The commonest in the first part.
    return frame


def in_parts(*parts):
    import dask

    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed([dask.delayed(part) for part in parts], meta=parts[0].iloc[:0], verify_meta=False)


def same(whole, parts, metrics, **options):
    expected, found = (ab.analyze(table, "arm", metrics, rng=0, **options) for table in (whole, parts))
    pd.testing.assert_frame_equal(found.summary(), expected.summary(), rtol=1e-8)
    assert found.checks == expected.checks
    assert [metric.note for metric in found.metrics] == [metric.note for metric in expected.metrics]
    if "by" in options:
        pd.testing.assert_frame_equal(found.segments, expected.segments, rtol=1e-6)
    if "time" in options:
        pd.testing.assert_frame_equal(found.history, expected.history, rtol=1e-8)
    return found


@pytest.mark.parametrize(
    ("metrics", "options"),
    [
        (["won", "spend"], {"by": "place", "time": "day"}),
        ("clicks/views", {"covariates": "before", "by": "place"}),
        ("sum(spend)", {"unit": "user", "cap": 0.9}),
        ("won", {"unit": "user", "time": "day"}),
    ],
)
def test_partitions_give_the_answer_of_one_table(metrics, options):
    frame = events()
    same(frame, in_parts(frame[:200], frame[:0], frame[200:]), metrics, **options)


@pytest.mark.parametrize("options", [{}, {"unit": "user", "covariates": "before", "by": "place"}])
def test_partitions_give_the_periods_of_one_table(options):
    rng = np.random.default_rng(0)
    frame = simulated.ramp(rng, 0, n=600).assign(before=rng.normal(size=1200), place=rng.integers(2, size=1200))
    frame = pd.concat([frame.assign(user=frame.index), frame.assign(user=frame.index, day=frame["day"] + 1)[::3]])
    found = same(frame, in_parts(frame[:500], frame[500:]), "y", time="day", **options)
    assert "periods of constant allocation" in found.metrics[0].note


def test_marks_and_dates_are_decided_for_the_whole_table():
    first = simulated.rows(["1.234", "2.000"], ["3.500", "1.000"], day="01/02/2024")
    second = simulated.rows(["1,5", "2,5"], ["3,5", "4,5"], day="13/02/2024")
    found = same(pd.concat([first, second]), in_parts(first, second), "y", time="day")
    assert found.metrics[0].arms["A"].mean == pytest.approx((1234 + 2000 + 1.5 + 2.5) / 4)
    assert found.history["day"].min() == pd.Timestamp("2024-02-01")


def test_a_unit_is_the_same_whether_a_partition_stores_it_as_an_integer_or_a_float(monkeypatch):
    monkeypatch.setattr(observations, "PIECE_ROWS", 4)
    first = simulated.rows([1, 2, 4], [3, 5, 9], user=range(6))
    second = simulated.rows([2, 2, 1], [7, 5, 1], user=[0, 1, np.nan, 3, 4, 5])
    parts = [first, second, first[:2].assign(y=None)]
    assert same(pd.concat(parts), in_parts(*parts), "sum(y)", unit="user").metrics[0].arms["A"].n == 3


@pytest.mark.parametrize(
    ("cells", "message"),
    [(["$1", "oops"], "partition 1: Row 1 of the table has 'oops'"), (["€1", "€2"], "mixes the currencies")],
)
def test_refusals_see_the_whole_table(cells, message):
    with pytest.raises(SuiteError, match=message):
        ab.analyze(in_parts(simulated.rows(["$1"], ["$2"]), simulated.rows(cells[:1], cells[1:])), "arm", "y")


def test_many_experiments():
    frame = events().dropna(subset="place")
    expected, found = (
        ab.analyze_many(table, "place", metric="spend", rng=0).summary() for table in (frame, dd.from_pandas(frame, 3))
    )
    pd.testing.assert_frame_equal(found, expected, rtol=1e-8)


def test_a_task_takes_one_thread_and_its_share_of_the_workers_memory(monkeypatch):
    worker = SimpleNamespace(
        memory_manager=SimpleNamespace(memory_limit=1000 * 2**20), state=SimpleNamespace(nthreads=4)
    )
    monkeypatch.setitem(sys.modules, "distributed", SimpleNamespace(get_worker=lambda: worker))
    with engine.open_engine() as (duck, _):
        assert duck.execute("SELECT current_setting('threads'), current_setting('memory_limit')").fetchone() == (
            1,
            "100.0 MiB",
        )


def test_a_quantile_is_exact():
    rng = np.random.default_rng(0)
    x = rng.permutation([*(1e9 + rng.normal(size=700)), *-rng.lognormal(size=200), *[0] * 101])
    frame = dd.from_pandas(simulated.rows(x, x), 3)
    found = ab.analyze(frame, "arm", ["p10(y)", "p25(y)", "p90(y)"]).summary()["mean"]
    assert list(found[::2]) == pytest.approx(np.quantile(x, [0.1, 0.25, 0.9]), rel=1e-15)
