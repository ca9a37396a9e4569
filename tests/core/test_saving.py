"""Whatever a result may hold comes back equal."""

import datetime as dt
import pickle
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from dateutil import tz

import suite
from suite.core.figures import canvas
from suite.core.saving import Saveable

DAYS = pd.date_range("2024-10-26", periods=3)
LABELS = [
    *((1, ("a", None)), frozenset({1, 2}), range(2, 9, 3), b"\x00\xff", Decimal("1.10"), Fraction(1, 3)),
    *(pd.Interval(0, 1.5, "left"), pd.Period("2024Q1"), pd.Timedelta(1), pd.Timestamp(1), np.datetime64(1, "ns")),
    *(dt.date(2024, 2, 29), dt.time(1, 2), dt.timedelta(1, 2, 3), dt.datetime(1500, 1, 1, 0, 0, 0, 7)),
    pd.Timestamp("2024-10-27 01:30Z").tz_convert("Europe/Paris"),
    dt.datetime(2024, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo")),
]
COLUMNS = {
    "small": np.array([1, 2, 3], np.int8),
    "objects": pd.Series(["a", "b", None], dtype=object),
    "mixed": pd.Series([(1, 2), 1.5, pd.NA]),
    "text": pd.Series(["a", None, "é"]),
    **{name: pd.array(["a", None, ""], name) for name in ("string[python]", "string[pyarrow]")},
    "arrow text": pd.array(["a", None, ""], pd.ArrowDtype(pa.string())),
    **{name: pd.array([1, None, 0], name) for name in ("Int64", "Float32", "boolean", "int16[pyarrow]")},
    "long": pd.array([2**63 - 1, None, 0], "Int64"),
    "ordered": pd.Categorical(["lo", None, "hi"], ["lo", "mid", "hi"], ordered=True),
    "tuples": pd.Categorical.from_codes([0, 1, 0], pd.Index([(0, 1), (1, 0)], tupleize_cols=False)),
    "bins": pd.cut([1, 5, 9], 2),
    "intervals": pd.interval_range(0, 3),
    "days": DAYS,
    "gaps": pd.to_datetime(["2024-01-01", None, "2024-01-03"]).as_unit("s"),
    "zoned": DAYS.tz_localize("Europe/Paris"),
    "offset": DAYS.tz_localize(dt.timezone(dt.timedelta(hours=5.5))),
    "durations": pd.timedelta_range(0, periods=3),
    "months": pd.period_range("2024-01", periods=3, freq="M"),
    "sparse": pd.arrays.SparseArray([0.0, np.nan, 1.0]),
}


def again(value, folder):
    posterior = suite.Posterior(None, {"held": value})  # Any saved kind will do as a box.
    posterior.save(folder / "box")
    return suite.load(folder / "box").groups["held"]


@pytest.mark.parametrize("value", [*LABELS, {1, 2}], ids=repr)
def test_a_label_comes_back_equal_and_of_its_type(value, tmp_path):
    found = again(value, tmp_path)
    assert (found, type(found), str(found)) == (value, type(value), str(value))


def test_missing_marks_and_zones_of_other_libraries_come_back(tmp_path):
    moment = pd.Timestamp("2024-07-01", tz=tz.gettz("Europe/London"))
    found = again([pd.NA, pd.NaT, moment, np.array(["a"], np.dtypes.StringDType())], tmp_path)
    assert found[0] is pd.NA and found[1] is pd.NaT and str(found[2]) == str(moment) and list(found[3]) == ["a"]


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_keeps_its_type_as_cells_and_as_labels(name, tmp_path):
    column = pd.Series(COLUMNS[name], name=("a", 1))
    pd.testing.assert_series_equal(again(column, tmp_path), column, check_index_type=True)
    if name != "sparse":
        labels = pd.Index(COLUMNS[name], name=name)
        table = pd.DataFrame(np.eye(3), labels, labels)
        pd.testing.assert_frame_equal(again(table, tmp_path), table, check_index_type=True, check_column_type=True)


def test_tables_keep_levels_repeated_labels_and_their_shape_when_empty(tmp_path):
    levels = pd.MultiIndex.from_arrays([COLUMNS["ordered"], [1, None, 1], DAYS], names=["a", None, 3])
    whole = pd.DataFrame(COLUMNS)
    twins = whole.iloc[[0, 0, 2], [1, 1, 0]].rename_axis(index="row", columns="column")
    for table in (pd.DataFrame(np.eye(3), levels, levels), whole, twins, whole[:0], whole[[]], pd.DataFrame()):
        pd.testing.assert_frame_equal(again(table, tmp_path), table, check_index_type=True, check_column_type=True)


def test_sets_may_label_rows(tmp_path):
    column = pd.Series([1, 2], [frozenset("ab"), frozenset()])
    assert again(column, tmp_path).to_dict() == column.to_dict()


def test_a_refusal_names_the_field_and_writes_nothing(tmp_path):
    with pytest.raises(suite.SuiteError, match=r"a function, in Posterior\.groups"):
        again(pd.DataFrame({"f": [again]}), tmp_path)
    with pytest.raises(suite.SuiteError, match="a Own, which has no saved form"):
        dataclass(type("Own", (Saveable,), {}))().save(tmp_path / "own")
    assert not list(tmp_path.iterdir())


def test_a_figure_shows_itself_in_a_notebook_even_after_pickling():
    with canvas() as (figure, (axis,)):
        axis.plot([1, 2])
    assert pickle.loads(pickle.dumps(figure))._repr_png_().startswith(b"\x89PNG")
