import gzip
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from suite import SuiteError, ab
from suite.data import Tally, read_frame
from suite.data.sources import text
from suite.data.statistics import Tallies

CLEAN = "arm,value\nA,1.5\nB,1234.25\nA,\nB,-3\n"


def write(folder, content, name="table.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def assert_clean(table):
    frame = read_frame(table, ["arm", "value"], numbers=["value"])
    assert list(frame["arm"]) == ["A", "B", "A", "B"]
    np.testing.assert_array_equal(frame["value"], [1.5, 1234.25, np.nan, -3])


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.encode("utf-8-sig"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        'Report,\n"made on\nMonday"\n\n' + CLEAN + ",\n \n",
        " ARM ,Value\nA,1.5\nB,1234.25\nA\nB,-3,,\n",
        'arm,value\nA,$1.50\nB,"$1,234.25"\nA,N/A\nB,($3.00)\n',
        "arm;value\nA;1,50 €\nB;1.234,25 €\nA;-\nB;−3\n",
        "arm;value\nA;150%\nB;1\u202f234,25\nA;NULL\nB;3-\n",
        "arm,value\nA,１．５\nB,１，２３４．２５\nA,\nB,－３\n",
        "arm,value\nA,1.5,\nB,1234.25,\nA,,\nB,-3,\n",
        "arm,value\nA, 1.5 \nB,1'234.25\nA,nan\nB,-3E0\n",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    assert_clean(write(tmp_path, content))


def test_every_format_reads_alike(tmp_path):
    frame = pd.read_csv(write(tmp_path, CLEAN))
    frame.to_parquet(tmp_path / "it's [1].parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"notes": ["see the next sheet"]}).to_excel(book, sheet_name="About")
        frame.to_excel(book, sheet_name="Data", startrow=2, startcol=1)
    zipped = write(tmp_path, gzip.compress(CLEAN.encode()), "t.csv.gz")
    frames = [frame, frame.astype(object), frame.astype({"arm": "category"}), frame.set_index("arm")]
    for table in [*frames, tmp_path / "it's [1].parquet", tmp_path / "t.xlsx", zipped]:
        assert_clean(table)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n\n", "is empty"),
        ("arm,value\n", "only a header"),
        ("arm,valeu\nA,1\n", "Did you mean 'valeu'"),
        ("arm,value,value\nA,1,2\n", "2 columns"),
        ("arm,value\nA,1\n\nB,oops\n", "Row 4 .*'oops' in column 'value'"),
        ("arm,value\nA\nA\nB,inf\n", "Row 4 .*'inf'"),
        ("arm,value\nA,1e999\n", "finite"),
        ("arm,value\nA,1_000\n", "not a number"),
        ("arm,value\nA,1,234\n", "Row 2 .* 3 cells"),
        ('arm,value\nA,"1,234"\n', "decimal mark or a thousands"),
        ("arm;value\nA;1.234\nB;12\n", "decimal mark or a thousands"),
        ("arm;value\nA;1.5\nA;2.5\nB;1,5\n", "Row 4 .*like the other"),
        ("arm,value\nA,$1\nB,€2\n", "currencies"),
        ("arm,value\nA,1\nTotal,1\n", "Row 3 .*totals"),
        ('arm,value\n"A,1\nB,2\n', "Row 2 .*quotation"),
        ('arm,value,note\nA,1,"open\nB,2,x\nB,3,y\n', "Row 2 .*quotation"),
        (bytes(range(256)) * 4, "not text|column"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(SuiteError, match=message):
        read_frame(write(tmp_path, content), ["arm", "value"], numbers=["value"])


@pytest.mark.parametrize("name", ["t.csv.gz", "t.parquet", "t.xlsx"])
def test_a_damaged_file_is_refused(tmp_path, name):
    with pytest.raises(SuiteError, match="damaged"):
        read_frame(write(tmp_path, gzip.compress(CLEAN.encode())[:-9], name))


def test_a_spreadsheet_error_is_not_taken_for_an_empty_cell(tmp_path):
    book = openpyxl.Workbook()
    for row in [("arm", "value"), ("A", 1), ("B", "#DIV/0!")]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(SuiteError, match="Row 3 .*#DIV/0!"):
        read_frame(tmp_path / "t.xlsx", numbers=["value"])


def test_labels_stay_as_typed_and_the_header_is_found_without_names(tmp_path):
    frame = read_frame(write(tmp_path, "Survey\n\nid,answer,x\n007,NA,\n7,None,1\n7.0,TRUE,2\n"))
    assert frame[["id", "answer"]].to_numpy().tolist() == [["007", "NA"], ["7", "None"], ["7.0", "TRUE"]]
    assert list(frame.index) == [4, 5, 6]


def test_short_rows_keep_their_places_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 64)
    short = np.random.default_rng(0).random(500) < np.repeat([0.3, 1, 0, 0.5, 1], 100)
    path = write(tmp_path, "a,b\n" + "".join(f"{i}\n" if cut else f"{i},1\n" for i, cut in enumerate(short)))
    frame = read_frame(path, numbers=["a", "b"])
    assert list(frame["a"]) == list(frame.index - 2) == list(range(500))
    np.testing.assert_array_equal(frame["b"].isna(), short)


@given(
    st.lists(
        st.sampled_from(["contrôle", "größe", "日本", "тест", "🙂", "a;b", 'x"y', "1,5", "€", "NA", "é"]), min_size=1
    )
)
def test_any_labels_survive_a_csv_file(tmp_path_factory, labels):
    path = tmp_path_factory.mktemp("labels") / "t.csv"
    pd.DataFrame({"arm": labels, "value": 1}).to_csv(path, index=False)
    assert list(read_frame(path, ["arm", "value"])["arm"]) == labels


@pytest.mark.parametrize(
    "spellings",
    [
        ["2024-03-02", "2024-03-14"],
        ["2024-03-02T23:30:00+02:00", "2024/3/14 01:00:00.25"],
        ["02/03/2024", "14/03/2024"],
        ["3/2/24 9:05 PM", "3/14/24 9:05 AM"],
        ["2.3.2024", "14.03.2024"],
        ["2 Mar 2024", "Thursday, March 14th, 2024"],
        ["02-Mar-24", "14-Mar-24"],
        [20240302, 20240314],
        [1709380800, 1710417600],
        pd.to_datetime(["2024-03-02 23:30", "2024-03-14 00:30"]).tz_localize("Asia/Tokyo"),
    ],
)
def test_dates_as_people_write_them(spellings):
    assert days_of(spellings) == [date(2024, 3, 2), date(2024, 3, 14)]


def days_of(spellings, **options):
    rows = pd.DataFrame({"day": spellings}).merge(pd.DataFrame({"arm": ["A", "B"], "y": [0, 1]}), how="cross")
    return list(ab.analyze(rows, "arm", "y", time="day", **options).history["day"].drop_duplicates().dt.date)


def test_unclear_dates_are_refused():
    with pytest.raises(SuiteError, match="could be 2024-02-01 or 2024-01-02"):
        days_of(["01/02/2024", "02/02/2024"])
    assert days_of(["01/02/2024", "02/02/2024"], dayfirst=True)[0] == date(2024, 2, 1)
    with pytest.raises(SuiteError, match="Row 2 .*'March'"):
        days_of(["2024-01-01", "March"])


@given(st.lists(st.floats(-1e6, 1e6), min_size=2), st.sampled_from([0, 1e9]), st.integers(0, 10))
def test_tallies_add_and_agree_with_numpy(values, offset, cut):
    x = np.array(values) + offset
    grouped = Tallies.total([Tallies.of(np.array([7.0, *x, np.nan]), np.array([0, 1, 1, len(x) + 2]))]).split()
    assert list(grouped) == [0, 2]
    for found in (grouped[2], Tally.of(x[:cut]) + Tally.of([*x[cut:], np.nan])):
        assert (found.n, found.missing, found.low, found.high) == (len(x), 1, x.min(), x.max())
        assert found.mean == pytest.approx(x.mean(), abs=1e-6)
        assert found.variance == pytest.approx(x.var(ddof=1), rel=1e-5, abs=1e-6)


def test_a_space_in_a_title_may_stand_for_an_underscore(tmp_path):
    (tmp_path / "t.csv").write_text("Steps so far,\nNext State,Reward\nb,2\n")
    assert read_frame(tmp_path / "t.csv", ["next_state"], numbers=["reward"]).to_numpy().tolist() == [["b", 2]]


def test_the_order_of_categories_does_not_depend_on_the_rows(tmp_path):
    frame = read_frame(write(tmp_path, "answer,size\nyes,10\nno,2\nmaybe,\n"))
    assert list(frame["answer"].cat.categories) == ["maybe", "no", "yes"]
    assert list(frame["size"].cat.categories) == ["2", "10"]
    assert list(frame["answer"]) == ["yes", "no", "maybe"]
    ranked = pd.DataFrame({"size": pd.Categorical(["large", "small"], ["small", "large"])})
    assert list(read_frame(ranked)["size"].cat.categories) == ["small", "large"]
