"""Writers add columns, and change none."""

import datetime as dt
from decimal import Decimal

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from suite import SuiteError, graphs
from suite.data import read_frame, write_table
from tests.commands import run
from tests.optional import optional

NET = graphs.BayesianNetwork(
    {"Region": {"n": 0.5, "s": 0.5}, "Bought | Region": {"n": {"y": 0.9, "x": 0.1}, "s": [0.2, 0.8]}}
)
BIG = 2**60 + 1


def cases():
    return pd.DataFrame(
        {
            "region ": ["n", "S", "n"],
            "id": pd.array([BIG, None, BIG + 2], "Int64"),
            "small": np.array([1, 2, 3], "uint8"),
            "paid": [0.1 + 0.2, 2.0, None],
            "seen": pd.to_datetime(["2024-03-01 23:30"] * 3).tz_localize("Asia/Tokyo"),
            "wait": pd.to_timedelta([1, 90, None], "min"),
            "born": [dt.date(1970, 1, 2), None, dt.date(2001, 2, 3)],
            "price": [Decimal("1.10"), Decimal("2.25"), None],
            "size": pd.Categorical(["s", "l", None], ["s", "m", "l"], ordered=True),
            "code": ["007", "NA", " x "],
            "ok": [True, False, True],
        }
    )


def scored(source, out):
    NET.score(source, "Bought", out)


def clustered(source, out):
    assert (done := run("cluster", source, "--k", 1, "--column", "region", "--out", out)).code == 0, done.err


def with_intervals(source, out):
    graphs.fit(NET, NET.sample(20, rng=0).to_frame()).score(source, "Bought", out, level=0.9, draws=100, rng=0)


writers = pytest.mark.parametrize("write", [scored, clustered, with_intervals])


@writers
@pytest.mark.parametrize("index", [None, ["a", "b", "c"]])
def test_a_parquet_file_keeps_its_values_and_types(write, index, tmp_path):
    (frame := cases().set_axis(index or range(3))).to_parquet(tmp_path / "in.parquet")
    write(tmp_path / "in.parquet", tmp_path / "out.parquet")
    before, after = (pq.read_table(tmp_path / name) for name in ("in.parquet", "out.parquet"))
    assert after.select(before.column_names).equals(before)
    expected = pd.read_parquet(tmp_path / "in.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet")[frame.columns], expected)


@pytest.mark.parametrize("kind", [lambda x: x, pl.from_pandas, lambda x: optional("dask.dataframe").from_pandas(x, 2)])
def test_so_does_a_frame(kind, tmp_path):
    scored(kind(frame := cases().drop(columns=["born", "price"])), tmp_path / "out.parquet")
    found = pd.read_parquet(tmp_path / "out.parquet", dtype_backend="numpy_nullable")
    for name in frame:
        assert found[name].dropna().tolist() == frame[name].dropna().tolist(), name


@writers
def test_a_text_file_keeps_each_cell_and_an_untitled_column(write, tmp_path):
    cases().set_axis(["case-17", "case-18", "case-99"]).to_csv(source := tmp_path / "in.csv")
    write(source, tmp_path / "out.csv")
    for before, after in zip(*(x.read_text().splitlines() for x in (source, tmp_path / "out.csv")), strict=True):
        assert after.startswith(before + ",")


def test_a_frame_is_written_as_text_as_pandas_writes_it(tmp_path):
    write_table(cases(), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == cases().to_csv(index=False, lineterminator="\n")


@writers
def test_a_workbook_keeps_its_values_and_a_long_id_s_digits(write, tmp_path):
    write_table(cases().assign(odd=[1.5, "n/a", 7]), tmp_path / "in.xlsx")
    write(tmp_path / "in.xlsx", tmp_path / "out.xlsx")
    before, after = (list(openpyxl.load_workbook(tmp_path / x).active.values) for x in ("in.xlsx", "out.xlsx"))
    assert [row[:12] for row in after] == before
    assert before[1][1:6] == (str(BIG), 1, 0.1 + 0.2, "2024-03-01 23:30:00+09:00", dt.timedelta(minutes=1))
    assert [row[11] for row in before[1:]] == [1.5, "n/a", 7]


@given(st.lists(st.text("=+-@' \t\",1a\né", min_size=1).filter(lambda x: x.strip() and x.count(",") < 2), min_size=1))
def test_any_text_reads_back_and_none_runs_as_a_formula(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("texts") / "t.csv"
    write_table(pd.DataFrame({"=n": 1, "m": 2, "o": 3, "text": texts}), path)
    assert list(read_frame(path, ["=n", "text"])["text"]) == texts
    for cell in pd.read_csv(path, dtype=str)["text"]:
        assert cell.lstrip()[0] not in "=+-@" or not cell[1:].strip("1,")


def test_an_output_never_joins_the_set_that_it_was_made_from(tmp_path):
    cases().to_parquet(tmp_path / "part.parquet")
    for table in (tmp_path, tmp_path / "*.parquet"):
        with pytest.raises(SuiteError, match="already used"):
            scored(table, tmp_path / "new.parquet")


@pytest.mark.parametrize("name", ["o.csv", "o.xlsx"])
def test_rare_types_are_written_as_people_write_them(tmp_path, name):
    frame = pd.DataFrame({"Region": "n", "month": pd.period_range("2020-01", periods=1, freq="M"), "raw": b"\xff"})
    frame = frame.assign(huge=2**70, few=pd.arrays.SparseArray([3])).set_axis(pd.Index(["s"], name="Region"))
    query = f"SELECT 'n' AS Region, {2**70}::HUGEINT AS huge, INTERVAL 90 MINUTE AS wait"
    for table, expected in (
        (frame, ["s", "n", "2020-01", "ff", str(2**70), "3"]),
        (duckdb.sql(query), ["n", str(2**70), "01:30:00"]),
        (pd.DataFrame([["n", "a", "b"]], columns=["Region", "twin", "twin"]), ["n", "a", "b"]),
    ):
        scored(table, out := tmp_path / name)
        found = pd.read_csv(out, dtype=str) if name == "o.csv" else pd.read_excel(out, dtype=str, engine="openpyxl")
        assert found.iloc[0, :-3].tolist() == expected
    with pytest.raises(SuiteError, match="32,767 characters"):
        write_table(pl.DataFrame({"x": ["a" * 40_000]}), tmp_path / "long.xlsx")
