import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from suite import SuiteError, graphs, mdp, prob
from suite.data import Encoder, read_frame
from tests.conftest import SHARED
from tests.optional import optional

# Each label with its other spellings.
WORDS = [["north", "North ", "NORTH"], ["NA"], ["a, b"], ['x"y'], ["two\nlines"], ["東京"], ["None"], ["größe"], ["=1"]]


def random_table(seed):
    """A table, and the codes that its columns of labels should get."""
    rng = np.random.default_rng(seed)
    rows, words = int(rng.integers(60, 150)), sorted(WORDS[at] for at in rng.choice(len(WORDS), 3, replace=False))
    words = [word for word in words if word != ["=1"]]  # pandas would save it in a workbook as a formula.
    codes = pd.DataFrame(
        {name: rng.permutation(rows) % size for name, size in [("word", len(words)), ("rating", 5), ("ill", 2)]}
    )
    frame = pd.DataFrame(
        {
            "word": [rng.choice(words[code]) if rng.random() < 0.2 else words[code][0] for code in codes["word"]],
            "rating": codes["rating"] * 3 - 1.0,
            "ill": codes["ill"].astype(bool).astype(object),
            "spend": rng.lognormal(5, 2, rows).round(2),
            "day": pd.Timestamp("2024-03-01") + pd.to_timedelta(rng.integers(4, size=rows), "D"),
        }
    )
    gaps = pd.DataFrame(rng.random(frame.shape) < 0.1, columns=frame.columns)
    frame = frame.mask(gaps).assign(user_id=rng.permutation(rows), zone=np.sort(rng.choice(["e w", "n/s"], rows)))
    return frame.assign(ill=frame["ill"].where(~gaps["ill"], None)), codes.mask(gaps[codes.columns], -1)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 10**6))
def test_every_format_gives_the_same_codes(tmp_path_factory, seed):
    (frame, expected), folder = random_table(seed), tmp_path_factory.mktemp("formats")
    frame.to_csv(folder / "t.csv", index=False)
    frame.to_csv(folder / "t.txt", index=False, sep=";", decimal=",", date_format="%d.%m.%Y")
    frame.to_excel(folder / "t.xlsx", index=False)
    frame.to_parquet(folder / "t.parquet")
    frame.to_parquet(folder / "set", partition_cols=["zone"])
    encoder = Encoder.fit(frame)
    codes = encoder.codes(frame)
    assert list(encoder.kinds.values()) == ["label", "coded", "label", "measurement", "date", "identifier", "label"]
    np.testing.assert_array_equal(codes[expected.columns], expected)
    np.testing.assert_array_equal(
        codes["spend"], pd.cut(frame["spend"], [0, *encoder.edges["spend"], np.inf]).cat.codes
    )
    others = [pl.from_pandas(frame), pl.from_pandas(frame).lazy(), optional("dask.dataframe").from_pandas(frame, 3)]
    for table in [*folder.iterdir(), *others]:
        own = Encoder.fit(table)
        assert own.kinds == encoder.kinds
        np.testing.assert_array_equal(own.codes(table), codes)


@given(st.lists(st.integers(-50, 500), min_size=2).filter(lambda x: len(set(x)) > 1), st.integers(2, 9))
def test_no_bin_is_empty_and_any_new_value_has_one(values, bins):
    encoder = Encoder.fit(frame := pd.DataFrame({"x": np.array(values) + 0.5}), bins=bins)
    count = len(encoder.states["x"])
    assert 2 <= count <= bins and set(encoder.codes(frame)["x"]) == set(range(count))
    assert list(encoder.codes(pd.DataFrame({"x": [-1e9, 1e9, None]}))["x"]) == [0, count - 1, -1]


def test_bins_hold_equal_counts():
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=1000)})
    assert list(Encoder.fit(frame, bins=4).codes(frame)["x"].value_counts()) == [250] * 4


@pytest.mark.parametrize(
    "states",
    [["aBc", "AbC", "abc"], ["AaBb", "AABB", "aabb"], ["X  ", " X ", "  X", "   "], ["1.1", "1.10"], ["7", "007"]],
)
def test_spellings_that_may_mean_different_things_stay_apart(states):
    frame = pd.DataFrame({"state": states * 2})
    assert sorted(prob.MarkovChain.fit(frame, "state").states) == sorted(states)
    log = frame.assign(episode=frame.index, action=0, reward=0, next_state=None, terminal=True)
    assert list(mdp.Episodes.from_frame(log).states) == states


def test_listed_states_are_taken_as_listed():
    cells = ["a", "A", "?"] * 2
    ordered = pd.DataFrame({"x": pd.Categorical(cells, cells[:3], ordered=True)})
    assert graphs.fit([], ordered).states["x"] == ("a", "A", "?")
    assert graphs.fit([], pd.DataFrame({"x": cells}), states={"x": cells[:3]}).counts("x").iloc[0].tolist() == [2, 2, 2]
    assert sorted(prob.MarkovChain.fit(list("aA? aA? a")).states) == [" ", "?", "A", "a"]
    with pytest.raises(SuiteError, match="Unknown state 'aa'"):
        graphs.fit([], pd.DataFrame({"x": ["AA", "AB"]})).log_likelihood(pd.DataFrame({"x": ["aa"]}))


def test_words_from_an_array_are_words():
    assert prob.MarkovChain.fit(list(np.array(["sun", "rain", "sun"]))).states == ("rain", "sun")


def test_every_public_table_is_read_as_pandas_reads_it(shared):
    files = [*(SHARED / "data/tables").iterdir(), *(SHARED / "data/experiments").iterdir()]
    assert len(files) >= 12
    for path in files:
        options = {"sep": "\t" if ".tsv" in path.name else ",", "skiprows": [1] * ("steak" in path.name)}
        expected = pd.read_csv(path, dtype=object, keep_default_na=False, **options)
        found = read_frame(path).astype(object).fillna("")
        assert list(found) == list(expected)
        np.testing.assert_array_equal(found, expected.replace(" ", ""))
        assert len(Encoder.fit(path).codes(path)) == len(expected)
