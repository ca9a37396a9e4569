"""Broken, unsupported and oversized network files."""

import gzip
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from suite import SuiteError, graphs
from suite.graphs import formats
from suite.graphs.formats import files
from tests.graphs.format_samples import NAMED, SAMPLES, XDSL, assert_same, load, three

STATES = '<state id="c0"/><state id="c1"/><parents>A</parents>'
NOISY = XDSL.format(
    f'<noisymax id="C">{STATES}<strengths>1 0</strengths><parameters>0.8 0.2 0 1 0.1 0.9</parameters></noisymax>\n'
    f'<deterministic id="D">{STATES}<resultingstates>c1 c0</resultingstates></deterministic>'
)
TEXTS = {**SAMPLES, "noisy.xdsl": NOISY, "markov.uai": SAMPLES["uai"].replace("BAYES", "MARKOV")}
EDITS = [
    ("bif", "(a1, b0)", "(a1, b9)", "Line 10: Unknown state 'b9' of 'B'.* 'b0', 'b1', 'b2'"),
    ("bif", "(a1, b0)", "(a0, b0)", "Line 10: The row of 'C' given A = a0, B = b0 is already on line 9"),
    ("bif", "(a1, b0)", "(a1)", "Line 10: .* one state for each of the parents"),
    ("bif", "C | A, B", "C | A, Z", "Line 8: Unknown variable 'Z'.* 'A', 'B', 'C'"),
    ("bif", "C | A, B", "C, A | B", "Line 8: A table is for one variable"),
    ("bif", "0.4, 0.6", "0.4, 0.5", "Line 10: The probabilities of 'C' given A = a1, B = b0 sum to 0.9"),
    ("bif", "0.4, 0.6", "0,4, 0,6", "Line 10: A row of 'C' needs 2 values, not 4"),
    ("bif", "0.4, 0.6", "-0.4, 1.4", "Line 10: .* not '-0.4'"),
    ("bif", "0.4, 0.6", "nan, 0.6", "Line 10: .* not 'nan'"),
    ("bif", "0.4, 0.6", "1e999, 0.6", "Line 10: .* not '1e999'"),
    ("bif", "0.01, 0.99", "0.01, 0.5", "Line 14: The probabilities of 'C' given A = a1, B = b2 sum to 0.51"),
    ("bif", "(a0, b2)", "default", "Line 14: 'C' has two default rows"),
    ("bif", "default", "table", "Line 14: 'C' has a whole 'table' and other entries"),
    ("bif", "[ 3 ]", "[ 4 ]", "Line 4: 'B' declares 4 states"),
    ("bif", "c0, c1", "c0, c0", "Line 5: .* states with different names"),
    ("bif", "variable B", "variable A", "Line 4: Variable 'A' is declared twice"),
    ("bif", "probability ( B ) { table 0.1, 0.2, 0.7", "probability ( A ) { table 1, 0", "Line 7: .* two tables"),
    ("bif", "( A ) { table 0.3, 0.7", "( A | C ) { default 0.3, 0.7", "cycle: (A -> C -> A|C -> A -> C)"),
    ("bif", "discrete [ 2 ] { a0, a1 }", "continuous", "Line 3: 'A' is a continuous node"),
    ("bif", "variable C", "network other { } variable C", "Line 5: A second network"),
    ("xmlbif", '"nature"', '"decision"', "Line 3: 'A' is a decision node"),
    ("xmlbif", '"nature"', '"utility"', "Line 3: 'A' is a utility node"),
    ("xmlbif", '"0.3"', '"0.5"', "Line 1: XMLBIF version '0.5'"),
    ("xmlbif", "<GIVEN>A</GIVEN>", "<ENTRY/>", "Line 8: The element 'entry' is not supported"),
    ("xmlbif", "<GIVEN>A", "<GIVEN>Z", "Line 8: Unknown variable 'Z'"),
    ("xmlbif", "0.3 0.7<", "0.3<", "Line 6: The table of 'A' needs 2 values, not 1"),
    ("xmlbif", "0.3 0.7<", "30 70<", "Line 6: The probabilities of 'A' sum to 100"),
    ("xmlbif", "BIF", "smile", "Line 1: The root element is 'smile'"),
    ("xmlbif", "<BIF ", '<?xml version="1.0" encoding="none"?><BIF ', "Line 1: The declared encoding"),
    ("net", "node A", "decision A", "Line 2: 'A' is a decision node"),
    ("net", "node A", "utility A", "Line 2: 'A' is a utility node"),
    ("net", "node A", "continuous node A", "Line 2: 'A' is a continuous node"),
    ("net", "node A", "discrete function A", "Line 2: 'A' is a function node"),
    ("net", "node A", "instance A : Other ()", "Line 2: 'A' is declared with 'instance'"),
    ("net", "data = (0.3 0.7);", "model_data = (Distribution (1, 2));", "Line 5: 'A' is defined by expressions"),
    ("net", "data = (0.3 0.7);", "", "Line 5: The potential of 'A' has no 'data'"),
    ("net", "data = (0.3 0.7);", "data = (0 0);", "Line 5: The weights of 'A' sum to 0"),
    ("net", "(C | A B)", "(C A | B)", "Line 7: The joint potential"),
    ("net", "(0.4 0.6) (0.45", "(0.4 0.6 0.45) (", "Line 9: A row of 'C' needs 2 values, not 3"),
    ("net", "0.99)))", "0.99))", "Line 8: The brackets of 'data' must match"),
    ("xdsl", "A B<", "A Z<", "Line 5: Unknown parent 'Z' of 'C'"),
    ("xdsl", 'id="B"', 'id="B" dynamic="plate"', "Line 4: 'B' is a dynamic node"),
    ("xdsl", "</nodes>", '</nodes><dynamic numslices="3"/>', "Line 7: The element 'dynamic' is not supported"),
    ("xdsl", "</nodes>", '<equation id="E"/></nodes>', "Line 7: 'E' is an equation node"),
    ("noisy.xdsl", "noisymax", "noisyadder", "Line 5: 'C' is a noisyadder node"),
    ("noisy.xdsl", ">1 0<", ">1 1<", "Line 5: The strengths of 'C' must list 0 to 1 once"),
    ("noisy.xdsl", "0.8 0.2", "0.8 0.1", "Line 5: Row 1 of the parameters of 'C' sums to 0.9"),
    ("noisy.xdsl", "c1 c0", "c1 c7", "Line 6: Unknown state 'c7' of 'D'"),
    ("uai", "BAYES", "CREDAL", "Line 1: Expected BAYES or MARKOV, not 'CREDAL'"),
    ("uai", "3 0 1 2", "3 0 1 3", "Line 7: Expected a variable .* not '3'"),
    ("uai", "\n12\n", "\n11\n", r"Line 13: Expected the size .*\(12\), not '11'"),
    ("uai", "0.45", "0,45", "Line 14: .* not '0,45'"),
    ("uai", "0.45", "4.5", "Line 14: .* sum to 5.05, not 1.*change BAYES to MARKOV"),
    ("uai", "0.99\n", "0.99\n0.5\n", "Line 15: Expected the end of the file"),
]


@pytest.mark.parametrize(("ending", "old", "new", "message"), EDITS)
def test_a_refusal_gives_the_file_the_line_and_the_cause(tmp_path, ending, old, new, message):
    with pytest.raises(SuiteError, match=f"sample.{ending}.*{message}"):
        load(tmp_path, ending, TEXTS[ending].replace(old, new))


@pytest.mark.parametrize("ending", SAMPLES)
def test_a_file_cut_anywhere_is_refused_with_a_line_near_the_cut(tmp_path, ending):
    # UAI has no closing mark, so a cut inside its last number can't be seen.
    text = SAMPLES[ending].rstrip().removesuffix(".99")
    for end in range(1, len(text)):
        with pytest.raises(SuiteError, match=r"Line \d+") as refused:
            load(tmp_path, ending, text[:end])
        last = text[:end].count("\n") + 1
        assert last - 2 <= int(re.findall(r"[Ll]ine (\d+)", str(refused.value))[-1]) <= last, text[:end]
        assert end < 6 or "cut short" in str(refused.value), text[:end]


def test_uai_with_only_some_of_pyagrums_marks_is_refused_since_its_order_is_unknown(tmp_path):
    with pytest.raises(SuiteError, match="Line 14: .* from pyAgrum as .bifxml"):
        load(tmp_path, "uai", SAMPLES["uai"].replace("1 0\n1 1\n3 0 1 2", "1 0   # A\n1 1   # B\n3 0 1 2   # C"))


def test_a_cut_or_misnamed_archive(tmp_path):
    packed = gzip.compress(SAMPLES["bif"].encode())
    for end in range(1, len(packed), 7):
        with pytest.raises(SuiteError, match="damaged or cut short"):
            load(tmp_path, "bif.gz", packed[:end])
    with pytest.raises(SuiteError, match="end its name in .gz"):
        load(tmp_path, "bif", packed)


PIECES = [
    *'{}()[];,|"<>/=%#&\\ \n\0é-.',
    "",
    "/*",
    "//",
    "0",
    "7",
    "1e308",
    "1e-400",
    "9" * 5000,
    "A",
    "property ",
    "²",
]


@pytest.mark.parametrize("ending", TEXTS)
@settings(max_examples=100)
@given(rng=st.randoms(use_true_random=True))
def test_a_mutated_file_gives_a_sound_model_or_a_refusal(tmp_path, ending, rng):
    words = re.findall(r"[\w.]+|\W", TEXTS[ending])
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, source = rng.randrange(len(words)), rng.randrange(len(words))
        new = [rng.choice(PIECES)] if rng.random() < 0.6 else words[source : source + rng.choice([1, 1, 20])]
        words[at : at + rng.choice([0, 1, 1, 5])] = new
    raw = bytearray("".join(words).encode())
    if rng.random() < 0.1:
        raw[rng.randrange(len(raw))] = rng.randrange(256)
    try:
        network = load(tmp_path, ending, bytes(raw[: rng.randrange(len(raw))] if rng.random() < 0.1 else raw))
    except SuiteError as error:
        assert f"sample.{ending}" in str(error)
    else:
        assert all(np.isfinite(table).all() and table.min() >= 0 for table in network.model.tables)
        assert not network.model.directed or all(np.allclose(table.sum(-1), 1) for table in network.model.tables)


@pytest.mark.parametrize("ending", ["xmlbif", "xdsl"])
@pytest.mark.parametrize("entity", ['x "a0"', 'x SYSTEM "{}"', '% x SYSTEM "{}"'])
def test_xml_entities_are_not_expanded(tmp_path, ending, entity):
    (other := tmp_path / "other.txt").write_text("a0")
    head = f"<!DOCTYPE root [\n<!ENTITY {entity.format(other.as_uri())}>]>\n"
    with pytest.raises(SuiteError, match="Line 2: XML entities are not expanded"):
        load(tmp_path, ending, head + SAMPLES[ending].replace("a0", "&x;"))


@pytest.mark.parametrize("ending", ["xmlbif", "xdsl"])
def test_an_outside_dtd_is_not_read_and_its_entities_are_not_dropped(tmp_path, ending):
    (other := tmp_path / "other.dtd").write_text('<!ENTITY x "0">')
    text = f'<!DOCTYPE root SYSTEM "{other.as_uri()}">\n' + SAMPLES[ending]
    assert_same(load(tmp_path, ending, text), three())
    with pytest.raises(SuiteError, match=r"Line \d+: .*entit"):
        load(tmp_path, ending, text.replace("0.3 0.7<", "&x;.3 0.7<"))


def wide_bif(count):
    names = [f"v{i}" for i in range(count)]
    declared = "".join(f"variable {name} {{ type discrete [2] {{a, b}}; }}\n" for name in names)
    return declared + f"probability (v0 | {', '.join(names[1:])}) {{ default 0.5, 0.5; }}"


@pytest.mark.parametrize(
    ("ending", "text", "message"),
    [
        ("bif", wide_bif(40), "Line 41: .*1,099,511,627,776 entries"),
        ("uai", "MARKOV 2 900000 900000", "more than 1,000,000 states"),
        ("uai", "MARKOV 3 1000 1000 1000 1 3 0 1 2", "1,000,000,000 entries"),
        ("xmlbif", "<BIF>" * 1000, "nested at most 64 deep"),
        ("net", "net { a = " + "(" * 1000 + ")" * 1000 + "; }", "nest at most 64 deep"),
    ],
    ids=["default row", "states", "factor", "elements", "brackets"],
)
def test_a_small_file_that_asks_for_too_much(tmp_path, ending, text, message):
    with pytest.raises(SuiteError, match=message):
        load(tmp_path, ending, text)


def test_the_limit_of_size_counts_unpacked_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 200)
    with pytest.raises(SuiteError, match="more than 200 bytes"):
        load(tmp_path, "bif.gz", gzip.compress(b" " * 10_000))
    with pytest.raises(SuiteError, match="would pass 200 bytes"):
        three().write(tmp_path / "a.bif.gz")


def test_paths_that_lead_to_no_network(tmp_path):
    with pytest.raises(SuiteError, match="There is no file"):
        graphs.read(tmp_path / "absent.bif")
    with pytest.raises(SuiteError, match="is empty"):
        load(tmp_path, "bif", "")
    with pytest.raises(SuiteError, match=r"one of \.bif, \.xmlbif"):
        load(tmp_path, "dsc", SAMPLES["bif"])
    with pytest.raises(SuiteError, match="Name its encoding"):
        load(tmp_path, "net", SAMPLES["net"].replace("a0", "été").encode("latin-1"))


@pytest.mark.parametrize("ending", NAMED)
def test_a_refused_write_leaves_the_older_file(tmp_path, ending):
    (path := tmp_path / f"a.{ending}").write_text("older")
    with pytest.raises(SuiteError, match="Write a Markov network as .uai"):
        graphs.MarkovNetwork({"A": [1, 2]}).write(path)
    with pytest.raises(SuiteError, match="can't hold"):
        graphs.BayesianNetwork({"A": {"a\0b": 0.5, "b": 0.5}}).write(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["older"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 3 0", "Expected a variable .* not '3'"),
        ("1 1 3", "Expected a state of variable 1 .* not '3'"),
        ("2 0 0 0 1", "two different states"),
        ("2 0 0", "cut short"),
        ("2 0 0 1", "cut short"),
        ("2\n1 0 0\n1 0 1", "2 samples"),
        ("1 0 0 1 1", "Expected the end of the file"),
    ],
)
def test_bad_evidence_files(tmp_path, text, message):
    (path := tmp_path / "a.evid").write_text(text)
    with pytest.raises(SuiteError, match=rf"Line \d: .*{message}"):
        graphs.read_evidence(path, three())


@pytest.mark.parametrize(
    ("evidence", "message"), [({"A": {"a0": 1, "a1": 2}}, "soft evidence"), ({"A": "a7"}, "'a0', 'a1'"), ([], "a dict")]
)
def test_evidence_that_a_file_cannot_hold(tmp_path, evidence, message):
    with pytest.raises(SuiteError, match=message):
        formats.write_evidence(evidence, tmp_path / "a.evid", three())
