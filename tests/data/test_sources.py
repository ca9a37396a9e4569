"""What is particular to text files, workbooks and Parquet sets."""

import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from suite import SuiteError, ab, em, graphs, prob
from suite.core import spool
from suite.data import read_frame
from suite.data.sources import text
from tests.data.areas import rewritten, table, workbook

CELLS = st.sampled_from(["a", "", "1.5", '13"', '"x,y"', '"two\nlines"', '"say ""no""\r\nnow"', '""', "é", 'a"b"c'])


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.lists(CELLS, min_size=1, max_size=3), max_size=30), st.sampled_from(["\n", "\r\n"]), st.integers(8, 99)
)
def test_blocks_of_any_size_give_the_rows_of_python_s_reader(tmp_path_factory, rows, newline, size):
    content = newline.join(["id,a,b,c", "1,a,a,a", *(",".join(["1", *row]) for row in rows)])
    (path := tmp_path_factory.mktemp("blocks") / "t.csv").write_bytes(content.encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_BYTES", size)
        found = read_frame(path, ["id", "a", "b", "c"])
    expected = [[*row, "", ""][:4] for row in csv.reader(io.StringIO(content, newline=""))][1:]
    assert found.astype(object).fillna("").to_numpy().tolist() == expected
    assert list(found.index) == list(range(2, len(expected) + 2))


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([0, 7, 0.5, 1.234, 1234, -12.75, 1e6 + 0.25, None]), min_size=1, max_size=40),
    st.sampled_from(["{:.10g}", "{:,.10g}", "{:.10g} €"]),
    st.booleans(),
    st.integers(8, 200),
)
def test_the_quick_and_the_careful_way_read_the_same_numbers(tmp_path_factory, values, form, comma, size):
    marks, values = str.maketrans(".,", ",." if comma else ".,"), [*values, 2.5]
    lines = [f"a;{'NA' if x is None else form.format(x).translate(marks)}\n" for x in values]
    (path := tmp_path_factory.mktemp("numbers") / "t.csv").write_text("k;x\n" + "".join(lines), encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_BYTES", size)
        np.testing.assert_array_equal(read_frame(path, numbers=["x"])["x"], np.array(values, float))


@pytest.mark.parametrize("size", [50, 10**6])
@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("oops", "'oops'"),
        ('"1,5"', "like the other"),
        ("1,5", "3 cells"),
        ('"1', "quotation"),
        ("0x10", "not a number"),
    ],
)
def test_a_fault_in_a_late_block_is_named_by_its_row(tmp_path, monkeypatch, size, cell, message):
    monkeypatch.setattr(text, "BLOCK_BYTES", size)
    (path := tmp_path / "t.csv").write_text('k,x\n"a\nb",1.5\n' + "a,2.5\nb,3\n" * 50 + f"a,{cell}\n" + "b,1\n" * 30)
    with pytest.raises(SuiteError, match=f"Row 103 .*{message}"):
        ab.analyze(path, "k", "x")


def test_a_long_file_spills_and_gives_the_same_answer(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"user": (users := rng.integers(900, size=3000)), "arm": users % 3, "y": rng.normal(size=3000)}
    )
    frame.sort_values("arm").to_csv(path := tmp_path / "t.csv", index=False)
    monkeypatch.setattr(text, "BLOCK_BYTES", 5000)
    monkeypatch.setattr(spool, "HELD_BYTES", 20_000)
    found = ab.analyze(path, "arm", "sum(y)", unit="user").summary()
    np.testing.assert_allclose(found["mean"], frame.groupby(["arm", "user"])["y"].sum().groupby("arm").mean())


def test_an_address_of_two_lines_and_a_row_with_only_other_cells_are_kept(tmp_path):
    (path := tmp_path / "t.csv").write_text('id,address\n1,"12 Main St\nSpringfield, IL"\n,Elm St\n')
    assert list(read_frame(path, ["id"]).index) == [2, 3]


def test_qualtrics_header_rows_are_passed_over(tmp_path):
    ids = ",".join(f'"{{""ImportId"":""QID{number}""}}"' for number in (1, 2))
    (path := tmp_path / "t.csv").write_text(f"Q1,Q2\nHow old?,Why?\n{ids}\n31,a\n")
    assert read_frame(path).to_numpy().tolist() == [["31", "a"]]


def test_a_metric_s_own_column_comes_before_its_terms():
    frame = pd.DataFrame({"arm": [0, 1] * 10, "spend/user": np.arange(20.0), "user": "someone"})
    assert list(ab.analyze(frame, "arm", "spend/user").summary()["mean"]) == pytest.approx([9, 10])


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (b"><f>E2+4</f><v>5</v>", 5),
        (b' t="str"><f>""</f><v></v>', np.nan),
        (b'><f t="shared" si="0"/>', None),
        (b"><f>E2+4</f><v>0</v>", None),
    ],
)
def test_a_formula_gives_its_stored_value_or_is_refused(tmp_path, cell, expected):
    path = workbook(table(), tmp_path / "t.xlsx", lambda book: book["Data"].cell(3, 5, "=E2+4"))
    rewritten(path, rb'<c r="E3".*?</c>', b'<c r="E3"' + cell + b"</c>")
    assert len(read_frame(path, ["state"])) == 40
    if expected is None:
        with pytest.raises(SuiteError, match="Cell E3 .*formula"):
            read_frame(path, numbers=["reward"])
    else:
        np.testing.assert_equal(read_frame(path, numbers=["reward"])["reward"][3], expected)


def test_empty_formatted_rows_are_passed_over_and_a_far_stray_cell_is_refused(tmp_path):
    empty = b"".join(b'<row r="%d"><c r="XFD%d" s="0"/></row>' % (row, row) for row in range(50, 100_000))
    path = rewritten(workbook(table(), tmp_path / "t.xlsx"), b"</sheetData>", empty + b"</sheetData>")
    assert read_frame(path).shape == (40, 8)
    with pytest.raises(SuiteError, match="stray cell"):
        read_frame(workbook(table(), path, lambda book: book["Data"].cell(10**6, 16_000, "x")))


def test_a_merged_title_and_a_header_of_two_levels(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Sales"], ["shop", "2024"], [None, "in", "out"], ["a", 1, 2], [None, 3, None]):
        book.active.append(row)
    for cells in ("A1:C1", "A2:A3", "B2:C2", "A4:A5", "B5:C5"):
        book.active.merge_cells(cells)
    book.save(path := tmp_path / "t.xlsx")
    for columns in (None, ["shop"]):
        assert read_frame(path, columns, numbers=["in", "out"]).to_numpy().tolist() == [["a", 1, 2], ["a", 3, 3]]
    assert read_frame(path, sheet=0).shape == (2, 3)
    with pytest.raises(SuiteError, match="Unknown sheet 'Other'"):
        read_frame(path, sheet="Other")


def test_folders_above_the_named_place_give_a_column_only_by_name(tmp_path):
    frame = pd.DataFrame({"year": [2023, 2024, 2024], "land": ["a b/c", None, "x"], "y": [1, 2, 4]})
    frame.to_parquet(tmp_path / "set", partition_cols=["year", "land"])
    assert graphs.fit([], tmp_path / "set").states == {"y": (1, 2, 4), "year": (2023, 2024), "land": ("a b/c", "x")}
    assert list(read_frame(tmp_path / "set" / "year=2024")) == ["y", "land"]
    assert list(read_frame(tmp_path / "set" / "year=2024", ["year"])["year"]) == ["2024", "2024"]
    (tmp_path / "set" / "_delta_log").mkdir()
    with pytest.raises(SuiteError, match="Delta table"):
        read_frame(tmp_path / "set")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoding": "klingon"}, "Unknown encoding"),
        ({"encoding": "hex"}, "Unknown encoding"),
        ({"sheet": "a"}, "isn't one"),
    ],
)
def test_a_wrong_option_is_refused(tmp_path, options, message):
    table().to_csv(path := tmp_path / "t.csv")
    with pytest.raises(SuiteError, match=message):
        read_frame(path, **options)
    with pytest.raises(SuiteError, match="path of a file"):
        em.fit_mixture(table(), **options)


@pytest.mark.parametrize(
    ("content", "titles", "first"),
    [
        ("x;y\n1,5;2,5\n2,1;3,6\n3,2;4,7\n", ["x", "y"], ["1,5", "2,5"]),
        ("Sales, March\nx\ty\n1\t2,5\n2\t3,6\n", ["x", "y"], ["1", "2,5"]),
        ("x\n1,5\n2,5\n", ["x"], ["1,5"]),
        ("x,tags\n1,a;b\n2,c;d\n", ["x", "tags"], ["1", "a;b"]),
        (",,score\nA,u,1\nA,v,2\nB,u,3\n", ["(column 1)", "(column 2)", "score"], ["A", "u", "1"]),
        ('"a" "b"\n"1" "x" "u"\n"2" "y" "u"\n'.replace(" ", "\t"), ["(column 1)", "a", "b"], ["1", "x", "u"]),
        ("Made,today\nland,2020,2021\nFR,1,2\nDE,3,4\n", ["land", "2020", "2021"], ["FR", "1", "2"]),
        (
            "id,a,Colours?,\n,Response,Red,Blue\n1,x,Red,Blue\n2,y,Red,Blue\n",
            ["id", "a", "Colours?", "(column 4)"],
            ["1", "x", "Red", "Blue"],
        ),
        ("StartDate,Q1\nStart Date,Why?\n2024-01-01,a\n2024-01-02,b\n", ["StartDate", "Q1"], ["2024-01-01", "a"]),
    ],
)
def test_the_separator_and_the_header_are_found_with_no_names_to_go_by(tmp_path, content, titles, first):
    (path := tmp_path / "t.csv").write_text(content)
    assert (list(found := read_frame(path)), found.iloc[0].tolist()) == (titles, first)


@pytest.mark.parametrize(
    "foot", [[["Summe", 9]], [["TOTAL (7)", 9]], [[None, 28]], [["Total", 28], ["Source: shop", None]]]
)
def test_totals_are_refused(tmp_path, foot):
    frame = pd.DataFrame([*(["a", x] for x in range(1, 8)), *foot], columns=["k", "x"])
    frame.to_csv(tmp_path / "t.csv", index=False)
    for path in (tmp_path / "t.csv", workbook(frame, tmp_path / "t.xlsx")):
        with pytest.raises(SuiteError, match="Row 9 .*totals"):
            em.fit_mixture(path, 1, columns="x")


def test_a_number_never_gains_a_factor_of_a_thousand(tmp_path):
    (path := tmp_path / "t.tsv").write_text("x\ty\n1.125\t1,5\n375\t2\n")
    mixed = pd.DataFrame({"x": [1.125, "1,5", 2], "y": 1})
    for rows in (path, mixed, workbook(mixed, tmp_path / "t.xlsx")):
        with pytest.raises(SuiteError, match="thousands separator|like the other"):
            read_frame(rows, numbers=["x", "y"])
    money = pd.DataFrame({"x": ["$1,200", "$300", " $ -  "], "y": ["(5%)", "5 %", "1"]})
    assert read_frame(money, numbers=["x", "y"]).to_numpy().tolist() == [[1200, -0.05], [300, 0.05], [0, 1]]
    marked = pd.DataFrame({"x": ["1,5", "2,5", "-99,0", "3,5"]})
    assert em.fit_mixture(marked, 1, missing=-99).model.means[0, 0] == pytest.approx(2.5)


@pytest.mark.parametrize(
    "times",
    [
        ["2024-01-01 10:00 CET", "2024-01-01 09:00 EST", "2024-01-01 08:00 PST"],
        ["2024/01/13 9:00:00 AM GMT+1", "2024/01/13 12:30:00 PM GMT+1", "2024/01/13 1:00:00 PM GMT+1"],
        ["12.2023", "01.2024", "02.2024"],
        ["Dec 2023", "Jan 2024", "Feb 2024"],
        ["2023-W52", "2024-W9", "2024-W10"],
        ["31/12/99", "01/01/00", "02/01/00"],
        pd.Categorical(["start", "middle", "end"], ["start", "middle", "end"], ordered=True),
    ],
)
def test_steps_are_ordered_by_their_times(times):
    chain = prob.MarkovChain.fit(pd.DataFrame({"at": times, "x": [*"abc"]})[::-1], "x", time="at", absorbing="c")
    assert chain.matrix.toarray().tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 1]]


def test_a_set_with_hive_s_names_is_whole_and_its_long_ids_are_never_rounded(tmp_path):
    pd.DataFrame({"id": [2**60 + 1], "y": 1}).to_parquet(tmp_path / "000000_0")
    pd.DataFrame({"id": [np.nan], "y": 2}).to_parquet(tmp_path / "more.parquet")
    assert list(read_frame(tmp_path, numbers=["y"], columns=[])["y"]) == [1, 2]
    with pytest.raises(SuiteError, match="one type"):
        read_frame(tmp_path)
