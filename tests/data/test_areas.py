"""Each way in which people keep a table, in every area that takes one."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from suite import SuiteError, ab, em, graphs, prob
from tests.commands import run
from tests.data.areas import AREAS, STATES, counts, table, workbook

EXPECTED = Counter(STATES)
everywhere = pytest.mark.parametrize("area", AREAS)


def saved(frame, folder, name="t.csv", **options):
    (frame.to_csv if name.endswith(".csv") else frame.to_parquet)(folder / name, **{"index": False} | options)
    return folder / name


def edited(folder, change):
    lines = saved(table(), folder).read_text().splitlines()
    change(lines)
    (folder / "t.csv").write_text("\n".join(lines) + "\n")
    return folder / "t.csv"


def with_copy(book, state="visible"):
    old = book.copy_worksheet(book["Data"])
    old["C2"], old.sheet_state = "elsewhere", state
    book.move_sheet(old, -1)
    book.active = 1


def merged(book):
    for cells in ("C2:C13", "C14:C33", "C34:C41"):
        book["Data"].merge_cells(cells)


def nested(folder):
    for number, rows in enumerate((slice(0, 5), slice(5, 40))):
        (deep := folder / "set" / str(number) / "more").mkdir(parents=True)
        saved(table()[rows], deep, "part.parquet")
    (folder / "set" / "_temporary").mkdir()
    saved(table(), folder / "set" / "_temporary", "draft.parquet")
    return folder / "set"


READ = {
    "hidden sheet": lambda folder: workbook(table(), folder / "t.xlsx", lambda book: with_copy(book, "hidden")),
    "merged cells": lambda folder: workbook(table(), folder / "t.xlsx", merged),
    "partition folders": lambda folder: saved(table(), folder, "set", partition_cols=["state"]),
    "a glob of partitions": lambda folder: saved(table(), folder, "set", partition_cols=["state"]) / "*" / "*.parquet",
    "subfolders": nested,
    "named index": lambda _: table().set_index("state"),
    "levels of an index": lambda _: table().set_index(["state", "episode", "reward"]),
    "index in Parquet": lambda folder: saved(table().set_index("state"), folder, "t.parquet", index=None),
    "range in Parquet": lambda folder: saved(
        table().drop(columns="episode").rename_axis("episode"), folder, "t.parquet", index=None
    ),
    "untitled column": lambda folder: saved(table(), folder, index=True),
    "survey header": lambda folder: edited(folder, lambda lines: lines.insert(1, ",," + ",".join(["Response"] * 6))),
    "inch marks": lambda folder: saved(table().assign(note='13"'), folder, quoting=3, quotechar="|"),
    "notes of several lines": lambda folder: saved(table().assign(note='one, two\n"three"\n\nfour'), folder),
    "NumPy's strings": lambda _: table().assign(state=pd.Series(list(np.array(STATES)), dtype=object)),
}


@everywhere
@pytest.mark.parametrize("kind", READ)
def test_nothing_is_dropped(area, kind, tmp_path):
    assert counts(area, READ[kind](tmp_path)) == EXPECTED


def stray_quotes(lines):
    lines[4], lines[30] = lines[4].replace("fine", '"great'), lines[30].replace("fine", 'screen of 13"')


REFUSED = {
    "Row 5 .*quotation": lambda folder: edited(folder, stray_quotes),
    "Row 2 .*second header": lambda folder: edited(folder, lambda lines: lines.insert(1, "text,no.,name,,EUR,,,share")),
    "Cell C3 .*formula": lambda folder: workbook(table(), folder / "t.xlsx", lambda x: x["Data"].cell(3, 3, "=C2")),
    "sheet=": lambda folder: workbook(table(), folder / "t.xlsx", with_copy),
    "encoding=": lambda folder: saved(table().replace("west", "côte"), folder, encoding="cp1252"),
}


@everywhere
@pytest.mark.parametrize("cause", REFUSED)
def test_what_can_t_be_read_is_refused_by_name(area, cause, tmp_path):
    with pytest.raises(SuiteError, match=cause):
        counts(area, REFUSED[cause](tmp_path))


@everywhere
def test_a_sheet_and_an_encoding_can_be_named(area, tmp_path):
    assert counts(area, workbook(table(), tmp_path / "t.xlsx", with_copy), sheet="data") == EXPECTED
    for encoding, word in (("cp1252", "côte"), ("shift_jis", "東京")):
        path = saved(table().replace("west", word), tmp_path, encoding=encoding)
        assert counts(area, path, encoding=encoding)[word] == 8


LABELS = [
    (["NA", "EU", "APAC"], {"NA": 10, "EU": 10, "APAC": 10}),
    (["Yes", "Yes", "yes ", "Ｙｅｓ", "No"], {"Yes": 40, "No": 10}),
    (["New York", "New York", "NEW  YORK", "Köln", "Köln", "Ko\u0308ln"], {"New York": 30, "Köln": 30}),
    (["AA", "Aa", "aa"], {"AA": 10, "Aa": 10, "aa": 10}),
    (["1", "1.0", "2.0"], {"1": 20, "2": 10}),
    (["+", "=", "'-x"], {"+": 10, "=": 10, "'-x": 10}),
]


@everywhere
@pytest.mark.parametrize(("spellings", "expected"), LABELS)
def test_a_column_has_the_same_labels_everywhere_and_our_own_file_reads_back(area, spellings, expected, tmp_path):
    frame = table([spelling for spelling in spellings for _ in range(10)])
    graphs.BayesianNetwork({"action": {"go": 1.0}, "z": [0.5, 0.5]}, states={"z": 2}).score(
        frame, "z", tmp_path / "t.csv"
    )
    if area == "bandit" and "aa" in spellings:
        with pytest.raises(SuiteError, match="same name"):
            counts(area, tmp_path / "t.csv")
    else:
        assert counts(area, tmp_path / "t.csv") == expected


@everywhere
@pytest.mark.parametrize(("labels", "mark"), [("ab", "?"), ("ab", "NaN"), ("12", "NA"), ("ab", "R")])
def test_a_mark_for_an_empty_cell_is_no_label(area, labels, mark, tmp_path):
    frame = table([labels[0]] * 10 + [labels[1]] * 10 + [mark])
    path = saved(frame, tmp_path, quoting=2 * (mark == "R"))
    path.write_text(path.read_text().replace('"R"', "NA"))
    if area in ("log", "bandit"):  # A step needs its state, and a reward its arm.
        with pytest.raises(SuiteError, match="Row 22 .* no value in column 'state'"):
            counts(area, path)
    else:
        assert counts(area, path) == dict.fromkeys(labels, 10)


@everywhere
def test_intervals_are_labels(area):
    ages = pd.cut(np.repeat([5, 20, 110], 10), [0, 9, 100, 120])
    assert counts(area, table(ages)) == {"(0, 9]": 10, "(9, 100]": 10, "(100, 120]": 10}


def test_intervals_keep_their_order_through_a_file_and_a_saved_network(tmp_path):
    frame = table(pd.cut(np.repeat([110, 20, 5], 10), [-np.inf, 9, 100, np.inf]))
    for rows in (frame, saved(frame, tmp_path)):
        (fitted := graphs.fit([("state", "reward")], rows)).save(tmp_path / "net.suite")
        assert list(fitted.states["state"]) == list(map(str, frame["state"].cat.categories))
        assert fitted.query("reward", {"state": frame["state"][0]})[fitted.states["reward"][1]] == pytest.approx(5 / 12)


@pytest.mark.parametrize(
    "text", ["x\n1\n2\n\n\n9\n2\n\n", 'x\n1\n2\n""\n""\n9\n2\n', "x,y\n1,1\n\n2,1\n,\n,\n9,1\n2,1\n"]
)
def test_an_empty_row_among_steps_is_a_step(text, tmp_path):
    (tmp_path / "t.csv").write_text(text)
    series = pd.DataFrame({"x": [1, 2, None, None, 9, 2]})
    model = em.HMM.of([1, 0], [[0.9, 0.1], [0.2, 0.8]], rates=[2, 9], columns="x")
    for rows in (tmp_path / "t.csv", workbook(series, tmp_path / "t.xlsx")):
        assert model.log_likelihood(rows) == pytest.approx(model.log_likelihood(series))
        assert prob.MarkovChain.fit(rows, "x", absorbing=2).transitions()["count"].sum() == 2


IDS = {
    "customer_id": np.random.default_rng(0).integers(1000, 1100, 300),
    "account": np.sort(np.random.default_rng(0).choice(10**6, 300, replace=False)),
    "line": np.random.default_rng(0).permutation(300),
    "name": [f"u{number}" for number in range(300)],
    "seen": pd.date_range("2024-01-01", periods=300).strftime("%d %b %Y"),
}
MODELS = [
    lambda rows: (fit := em.fit_mixture(rows, 1, rng=0), fit.model.columns),
    lambda rows: (fit := em.fit_hmm(rows, 1, rng=0), fit.model.columns),
    lambda rows: (fit := graphs.fit([], rows), fit.variables),
    lambda rows: (fit := graphs.learn_structure(rows), tuple(fit.states)),
]


@pytest.mark.parametrize("model", MODELS)
def test_identifiers_are_left_out_and_an_index_of_labels_is_not(model, tmp_path):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"zone": rng.choice(["a", "b"], 300), "size": rng.integers(1, 6, 300), **IDS})
    frame = frame.set_axis(np.arange(300) ** 2).set_index("zone", append=True)
    for rows in (frame, saved(frame, tmp_path, index=True), saved(frame, tmp_path, "t.parquet", index=True)):
        fit, columns = model(rows)
        assert sorted(columns) == ["size", "zone"]
        assert all(repr(name) in str(fit.checks) for name in IDS)


TIMES = [
    lambda times: times.strftime("%m/%d/%Y %I:%M %p"),
    lambda times: times.strftime("%d.%m.%Y %H:%M:%S"),
    lambda times: times.strftime("%b %d, %Y at %H:%M"),
    lambda times: times.tz_localize("Asia/Tokyo"),
    lambda times: times.tz_localize("Asia/Tokyo").strftime("%d/%m/%Y %H:%M %z"),
]


@pytest.mark.parametrize("spell", TIMES)
def test_times_order_steps_and_fall_on_their_own_day_in_every_format(spell, tmp_path):
    times, rng = pd.date_range("2023-12-20 00:30", periods=120, freq="6h"), np.random.default_rng(0)
    clean = pd.DataFrame({"at": times, "arm": ["a", "b"] * 60, "y": rng.poisson(np.repeat([2, 9, 2], 40))})
    frame = clean.assign(at=spell(times)).sample(frac=1, random_state=0)
    for rows in (frame, saved(frame, tmp_path), saved(frame, tmp_path, "t.parquet")):
        assert prob.MarkovChain.fit(rows, "arm", time="at").matrix.toarray().tolist() == [[0, 1], [1, 0]]
        fits = [em.fit_hmm(x, 2, emission="poisson", columns="y", time="at", restarts=1, rng=0) for x in (rows, clean)]
        assert fits[0].log_likelihood == pytest.approx(fits[1].log_likelihood)
        histories = [ab.analyze(x, "arm", "y", time="at").history for x in (rows, clean)]
        pd.testing.assert_frame_equal(*histories)


def test_a_model_keeps_what_its_fit_decided(tmp_path):
    from suite import load

    days, x = pd.date_range("2024-01-01", periods=60), np.where(np.arange(60) % 3 == 1, -99, np.linspace(1, 8, 60))
    past = pd.DataFrame({"day": days.strftime("%d/%m/%Y"), "x": x, "a": ["p", "q", "skip"] * 20})
    new = pd.DataFrame({"day": ["01/02/2024", "02/01/2024"], "x": [-99, 7.0], "a": ["SKIP", "Q"]})
    clean = pd.DataFrame({"day": [2, 1], "x": [None, 7.0], "a": [None, "q"]})
    options = {"missing": [-99, "skip"], "rng": 0}
    for model in (
        em.fit_hmm(past, 1, time="day", **options).model,
        em.fit_mixture(past, 1, columns=["x", "a"], **options).model,
        graphs.learn_structure(past, columns=["a"], **options).fit(past),
    ):
        model.save(tmp_path / "model.suite")
        score = getattr(loaded := load(tmp_path / "model.suite"), "log_density", None) or loaded.log_likelihood
        np.testing.assert_allclose(score(new), score(clean))
    with pytest.raises(SuiteError, match="dayfirst="):
        prob.MarkovChain.fit(new, "a", time="day")


def test_every_command_takes_an_encoding_and_a_sheet(tmp_path):
    frame = table().replace("west", "côte").assign(arm=lambda x: x["state"], id=1, probability=1 / 40)
    frame["probability"] = 1 / frame.groupby("state")["state"].transform("size")
    graphs.fit([("state", "reward")], frame).write(net := tmp_path / "net.bif")
    files = {
        ("--encoding", "cp1252"): saved(frame, tmp_path, encoding="cp1252"),
        ("--sheet", "Data"): workbook(frame, tmp_path / "t.xlsx", with_copy),
    }
    for number, (flag, path) in enumerate(files.items()):
        for command in (
            ("ab", path, "--arm", "state", "--metric", "reward"),
            ("fit", path, "--edge", "state:reward"),
            ("predict", net, path, "--target", "reward", "--out", tmp_path / "out.csv"),
            ("cluster", path, "--k", 1, "--column", "state", "--out", tmp_path / "out.csv"),
            ("solve", path, "--discount", 0.9),
            ("train", path, "--log", "--discount", 0.9),
            ("advise", path, "--discount", 0.9),
            ("bandit", "create", tmp_path / f"{number}.db", "--history", path),
            ("bandit", "evaluate", path),
        ):
            assert (done := run(*command, *flag)).code == 0, done.err
            assert flag[0] in run(*command).err
    for name in ("old.bif", "old.xdsl"):
        graphs.read(net).write(path := tmp_path / name)
        path.write_bytes(path.read_text(encoding="utf-8").encode("cp1252"))
        assert "côte" in run("query", path, "state", "--encoding", "cp1252").out
