"""What leaves a database, and what only a database has."""

import uuid

import numpy as np
import pandas as pd
import pytest

from suite import NotApplicable, SuiteError, ab
from suite.ab import EventMetric
from tests.ab.events import BOUGHT, analysed, tables
from tests.ab.test_events import assert_as_pandas
from tests.commands import data, run
from tests.optional import optional

ibis = optional("ibis")


@pytest.fixture(params=["duckdb", "postgres"])
def address(request, tmp_path):
    return f"duckdb://{tmp_path}/w.duckdb" if request.param == "duckdb" else request.getfixturevalue("postgres")


@pytest.fixture
def database(address):
    connection = ibis.connect(address)
    yield connection
    connection.disconnect()


def put(database, frame):
    return database.create_table(f"t{uuid.uuid4().hex}", frame)


@pytest.fixture
def fetched(monkeypatch):
    """The number of rows in each answer that Ibis brings back."""
    sizes, whole, batches = [], ibis.Table.to_pyarrow, ibis.Table.to_pyarrow_batches

    def noted(table):
        sizes.append(len(table))
        return table

    monkeypatch.setattr(ibis.Table, "to_pyarrow", lambda self: noted(whole(self)))
    monkeypatch.setattr(ibis.Table, "to_pyarrow_batches", lambda x, **y: noted(batches(x, **y).read_all()).to_reader())
    return sizes


def test_no_answer_has_more_rows_than_there_are_units(database, fetched):
    exposures, events = tables(np.random.default_rng(0), 200, 20_000)
    listed = [BOUGHT, EventMetric("spent", "sum", column="amount"), EventMetric("funnel", after=BOUGHT, window=(0, 7))]
    result = analysed(put(database, events), put(database, exposures), listed)
    assert_as_pandas(result, listed, exposures, events)
    assert 0 < max(fetched) <= 200 and set(result.history["metric"]) == {"bought", "funnel"}
    rows = put(database, events.assign(arm=events["user"] % 2))
    assert ab.analyze(rows, "arm", ["sum(amount)", "amount"], unit="user", time="at").history is None
    assert max(fetched) <= 200
    with pytest.raises(NotApplicable, match="stay in the warehouse"):
        ab.analyze(rows, "arm", "amount", unit="user", cap=0.99)


@pytest.mark.parametrize(("slower", "most"), [(1, 0.25), (30, 1)])
def test_a_quantile_fetches_the_values_near_it_and_more_only_if_the_arms_are_far_apart(database, fetched, slower, most):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"user": rng.integers(2000, size=40_000), "ms": rng.lognormal(size=40_000)})
    rows = rows.assign(arm=rows["user"] % 2, ms=rows["ms"] * np.where(rows["user"] % 2, slower, 1))
    remote, local = (ab.analyze(table, "arm", "p95(ms)", unit="user") for table in (put(database, rows), rows))
    pd.testing.assert_frame_equal(remote.summary(), local.summary(), rtol=1e-8)
    assert max(fetched) < most * len(rows)


def test_a_database_s_own_types_and_awkward_names(database):
    exposures, events = tables(np.random.default_rng(0), step="1us")
    nasty, names = "x'); drop table t; --", {"amount": 'a"m; --'}

    def typed(frame):
        ids = [str(uuid.UUID(int=int(x))) for x in frame["user"]]
        table = put(database, frame.assign(user=ids, at=frame["at"].dt.tz_localize("UTC")).rename(columns=names))
        return table.mutate(user=table["user"].cast("uuid"))

    remote = typed(events.assign(event=events["event"].replace("purchase", nasty)))
    remote = remote.cast({names["amount"]: "decimal(12, 2)"})
    metric = EventMetric("m", "sum", column=names["amount"], where={"event": nasty}, window=(0, 7))
    plain = EventMetric("m", "sum", column="amount", where={"event": "purchase"}, window=(0, 7))
    assert_as_pandas(analysed(remote, typed(exposures), metric), [plain], exposures, events)


@pytest.mark.parametrize("kind", ["date", "text", "day number", "unix"])
def test_other_columns_of_times(database, kind):
    exposures, events = tables(np.random.default_rng(0), step="1D")
    spell = {
        "date": lambda x: x.dt.date,
        "text": lambda x: x.dt.strftime("%Y-%m-%d %H:%M"),
        "day number": lambda x: x.dt.day_of_year,
        "unix": lambda x: (x - pd.Timestamp(0)) // pd.Timedelta(1, "ms"),
    }[kind]
    remote = (put(database, x.assign(at=spell(x["at"]))) for x in (events, exposures))
    assert_as_pandas(analysed(*remote), [BOUGHT], exposures, events)


def test_text_times_keep_their_zones(database):
    exposures, events = tables(np.random.default_rng(0))

    def zoned(frame, zone):
        text = frame["at"].dt.tz_localize("UTC").dt.tz_convert(zone).astype(str)
        return put(database, pd.concat([frame.assign(at=text), frame[:1].assign(at=" ")]))

    result = analysed(zoned(events, "America/New_York"), zoned(exposures, "Asia/Tokyo"))
    assert_as_pandas(result, [BOUGHT], exposures, events)
    with pytest.raises(SuiteError, match="have a time zone .* have none"):
        analysed(zoned(events, "UTC"), put(database, exposures.assign(at=exposures["at"].astype(str))))


def test_one_table_may_be_local(database, tmp_path):
    exposures, events = tables(np.random.default_rng(0))
    exposures["at"] = exposures["at"].dt.as_unit("ns")
    for pair in (
        (put(database, events), exposures.assign(at=exposures["at"] + pd.Timedelta(1, "ns"))),
        (events, put(database, exposures)),
    ):
        assert_as_pandas(analysed(*pair), [BOUGHT], exposures, events)
    with pytest.raises(NotApplicable, match="same database"):
        analysed(put(database, events), tmp_path / "exposures.csv")


def test_values_that_are_no_numbers(database):
    rows = put(database, pd.DataFrame({"user": np.arange(80) // 2, "arm": np.arange(80) // 40, "y": 2.0, "note": "x"}))
    odd = {name: (rows["user"] == 3).ifelse(ibis.literal(name).cast("float64"), rows["y"]) for name in ("NaN", "inf")}
    found = ab.analyze(rows.mutate(**odd), "arm", "NaN", unit="user").summary()
    assert list(found["n"]) == [19, 20] and list(found["mean"]) == [2, 2]
    for metric, message in (("inf", "not a finite number"), ("note", "holds string, not numbers")):
        with pytest.raises(SuiteError, match=message):
            ab.analyze(rows.mutate(**odd), "arm", metric, unit="user")
    with pytest.raises(SuiteError, match="'debt' of the table is a denominator"):
        ab.analyze(rows.mutate(debt=-rows["y"]), "arm", "y/debt", unit="user")
    with pytest.raises(SuiteError, match="no rows"):
        ab.analyze(rows.filter(rows["y"] < 0), "arm", "y", unit="user")


def test_the_command_takes_tables_by_name(address):
    exposures, events = tables(np.random.default_rng(0))
    connection = ibis.connect(address)
    names = [put(connection, x).get_name().rpartition(".")[2] for x in (events, exposures)]
    connection.disconnect()
    options = "--database", address, "--arm", "variant", "--unit", "user", "--time", "at", "--metric", "count()"
    found = data("ab", names[0], "--exposures", names[1], *options)
    assert found["summary"][0]["mean"] == pytest.approx(analysed(events, exposures, "count()").rows[0]["mean"])
    assert "Can't open the table 'absent'" in run("ab", "absent", *options).err


def test_a_password_stays_out_of_messages(postgres):
    wrong = postgres.replace("suite:", "suite:hunter2")
    for address in (wrong, wrong.replace("postgresql", "nosuch")):
        done = run("ab", "events", "--database", address, "--arm", "arm", "--metric", "y")
        assert done.code == 2 and "Can't connect" in done.err and "hunter2" not in done.err
