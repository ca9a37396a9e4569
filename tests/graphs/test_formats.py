"""Valid network files: what they mean, and that writing loses nothing."""

import gzip
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from suite import SuiteError, graphs
from suite.core.quiet import quiet
from suite.graphs import formats
from tests.graphs.enumeration import SEEDS, posterior, random_network
from tests.graphs.format_samples import NAMED, SAMPLES, XDSL, assert_same, load, three
from tests.optional import optional

ENDINGS = [*NAMED, "uai"]
# Variables and arcs, as published.
SIZES = {
    "networks/alarm.bif.gz": (37, 46),
    "networks/andes.bif.gz": (223, 338),
    "networks/asia.bif.gz": (8, 8),
    "networks/cancer.bif.gz": (5, 4),
    "networks/child.bif.gz": (20, 25),
    "networks/hepar2.bif.gz": (70, 123),
    "networks/munin.bif.gz": (1041, 1397),
    "networks/munin1.bif.gz": (186, 273),
    "networks/pathfinder.bif.gz": (109, 195),
    "networks/sachs.bif.gz": (11, 17),
    "networks/survey.bif.gz": (6, 6),
    "networks/win95pts.bif.gz": (76, 112),
    "formats/alarm.bifxml": (37, 46),
    "formats/alarm.net": (37, 46),
    "formats/bn_with_xp.net": (20, 52),
    "formats/dog.bifxml": (5, 4),
    "formats/test1.net": (4, 4),
}
MARKOV = {"DBN_11": 40, "Grids_11": 100, "Grids_12": 100, "Grids_15": 400, "Promedus_24": 200, "Segmentation_11": 228}


def assert_survives(network, path):
    network.write(path)
    assert_same(back := graphs.read(path), network, names=".uai" not in path.name)
    return back


def test_no_published_file_is_left_out(shared):
    files = [file for folder in ("networks", "formats") for file in (shared / "data" / folder).iterdir()]
    assert {f"{file.parent.name}/{file.name}" for file in files} == {*SIZES, "formats/Pinball.xdsl"}
    assert {file.stem for file in (shared / "data/uai").glob("*.uai")} == set(MARKOV)


@pytest.mark.parametrize("name", SIZES)
def test_a_published_bayesian_network_survives_every_format(shared, tmp_path, name):
    network = graphs.read(shared / "data" / name)
    assert (len(network.variables), len(network.edges)) == SIZES[name]
    for ending in ENDINGS:
        assert_survives(network, tmp_path / f"copy.{ending}")


@pytest.mark.parametrize("name", MARKOV)
def test_a_published_markov_network_and_its_evidence_survive(shared, tmp_path, name):
    network = graphs.read(shared / f"data/uai/{name}.uai")
    assert isinstance(network, graphs.MarkovNetwork) and len(network.variables) == MARKOV[name]
    assert_survives(network, tmp_path / "copy.uai.gz")
    evidence = graphs.read_evidence(shared / f"data/uai/{name}.uai.evid", network)
    assert evidence == ({63: 1, 25: 1, 66: 1, 44: 1} if name == "Promedus_24" else {})
    formats.write_evidence(evidence, tmp_path / "copy.evid", network)
    assert graphs.read_evidence(tmp_path / "copy.evid", network) == evidence


def test_every_spelling_of_the_tiny_network(shared):
    files = [file for file in (shared / "cases/networks").iterdir() if not file.name.startswith("refuse-")]
    assert len(files) == 9
    for file in files:
        network = graphs.read(file)
        a, b = network.variables[0], network.variables[-1]
        assert network.query(a, {b: network.states[b][0]}).values[0] == pytest.approx(27 / 41, abs=1e-12), file


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("bad-sum", "Line 14: The probabilities of 'B' given A = a1 sum to 0.8"),
        ("missing-row", "Line 12: There is no row for 'B' given A = a1"),
    ],
)
def test_the_broken_tiny_networks(shared, name, message):
    with pytest.raises(SuiteError, match=message):
        graphs.read(shared / f"cases/networks/refuse-{name}.bif")


def test_alarm_is_the_same_in_bif_and_net(shared):
    assert_same(graphs.read(shared / "data/formats/alarm.net"), graphs.read(shared / "data/networks/alarm.bif.gz"))


@pytest.mark.parametrize("name", ["alarm.bifxml", "alarm.net", "bn_with_xp.net", "dog.bifxml", "test1.net"])
def test_pyagrum_reads_the_same_tables(shared, name):
    path = shared / "data/formats" / name
    network, peer = graphs.read(path), optional("pyagrum").loadBN(str(path))
    for variable, table in zip(network.variables, network.model.tables, strict=True):
        theirs = peer.cpt(variable).reorganize([variable, *network.parents[variable][::-1]]).toarray()
        assert table == pytest.approx(theirs / theirs.sum(-1, keepdims=True), abs=1e-6)  # It reads single precision.


@pytest.mark.parametrize("ending", ["bif", "bifxml", "net"])
def test_files_pass_to_pyagrum_and_back(tmp_path, ending):
    gum = optional("pyagrum")
    three().write(ours := tmp_path / f"ours.{ending}")
    peer = gum.loadBN(str(ours))
    assert peer.cpt("C")[{"A": "a1", "B": "b0", "C": "c0"}] == pytest.approx(0.4)
    gum.saveBN(peer, theirs := str(tmp_path / f"theirs.{ending}"))
    assert posterior(graphs.read(theirs), "ABC") == pytest.approx(posterior(three(), "ABC"), abs=1e-6)


@pytest.mark.parametrize("kind", ["XMLBIF", "NET", "XDSL"])
def test_files_pass_to_pgmpy_and_back(tmp_path, kind):
    three().write(ours := tmp_path / f"ours.{kind}")
    with quiet():
        from pgmpy import readwrite

        peer = getattr(readwrite, f"{kind}Reader")(str(ours)).get_model()
        getattr(readwrite, f"{kind}Writer")(peer).write(theirs := str(tmp_path / f"theirs.{kind}"))
    for network in graphs.from_pgmpy(peer), graphs.read(theirs):
        assert posterior(network, "ABC") == pytest.approx(posterior(three(), "ABC"), abs=1e-12)


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_order_of_a_table_with_two_parents(tmp_path, ending):
    assert_same(load(tmp_path, ending, SAMPLES[ending]), three(), names=ending != "uai")


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", " \t\n\n").encode(),
        lambda text: text.rstrip().encode(),
    ],
    ids=["windows", "old mac", "utf-16", "blank lines", "no final newline"],
)
def test_how_an_editor_saved_it_changes_nothing(tmp_path, ending, saved):
    assert_same(load(tmp_path, ending.upper(), saved(SAMPLES[ending])), three(), names=ending != "uai")


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("small", [1e-6, 1 / 3, 1e-300, 5e-324])
def test_a_probability_keeps_every_digit(tmp_path, ending, small):
    network = graphs.BayesianNetwork({"A": {"rare": small, "usual": 1 - small}})
    assert assert_survives(network, path := tmp_path / f"a.{ending}.gz").model.tables[0][0] == small
    assert repr(small).encode() in gzip.decompress(path.read_bytes())


@given(SEEDS, st.booleans(), st.sampled_from(ENDINGS))
def test_random_networks_survive(tmp_path, seed, directed, ending):
    network = random_network(seed, directed or ending != "uai")
    if ending == "xdsl" and 1 in network.model.cards:
        with pytest.raises(SuiteError, match="two or more states"):
            network.write(tmp_path / "a.xdsl")
    else:
        assert_survives(network, tmp_path / f"a.{ending}")


AWKWARD = [
    "a b",
    "<5",
    ">=7.5",
    "x/y",
    "//",
    "/*",
    "*/",
    "50%",
    "é",
    "日本",
    "a,b",
    "a|b",
    "(a)",
    "{",
    "};",
    "&amp;",
    "1",
    "a_b",
]
AWKWARD += ["table", "Table", "property x", "property", "node", "Node", "it's", "a#b", "]]>", "-"]


@pytest.mark.parametrize("ending", NAMED)
def test_awkward_names_survive(tmp_path, ending):
    for name, other in zip(AWKWARD, AWKWARD[1:] + AWKWARD[:1], strict=True):
        states = {name: [name, other], other: [other, name]}
        tables = {name: [[0.1, 0.9], [0.6, 0.4]], other: [0.3, 0.7]}
        network = graphs.BayesianNetwork.from_arrays(states, {name: [other]}, tables, name)
        assert assert_survives(network, tmp_path / f"a.{ending}").name == name


@pytest.mark.parametrize("ending", NAMED)
@given(names=st.lists(st.text(min_size=1, max_size=5) | st.sampled_from(AWKWARD), min_size=2, max_size=2, unique=True))
def test_any_name_survives_or_is_refused_on_writing(tmp_path, ending, names):
    tables = {names[0]: [0.3, 0.7], names[1]: [[0.1, 0.9], [0.6, 0.4]]}
    network = graphs.BayesianNetwork.from_arrays(dict.fromkeys(names, names), {names[1]: names[:1]}, tables)
    try:
        network.write(path := tmp_path / f"a.{ending}")
    except SuiteError as error:
        assert "Rename it" in str(error)
    else:
        assert_same(graphs.read(path), network)


def test_bif_as_javabayes_writes_it(tmp_path):
    text = """// Quoted names, no commas, no bar, and tables in which the child changes slowest.
    network "three" { property "see http://example.org; or {ask}"; }
    probability ( "C" "A" "B" ) { table .1 .2 .3 .4 .45 1E-2  .9 .8 .7 .6 .55 .99 ; }
    variable "A" { //2 values
        type discrete[2] { "a0" "a1" };
        property "position = (73, 165)" ;
    }
    variable "B" { property weight = None; type discrete[3] { "b0" "b1" "b2" }; }
    variable "C" { type discrete[2] { "c0" "c1" }; }
    probability ( "A" ) { table 0.3 0.7 ; }
    probability ( "B" ) { default 0.1 0.2 0.7 ; }
    """
    assert_same(network := load(tmp_path, "bif", text), three())
    assert network.name == "three"


def test_bif_with_unquoted_spaces(tmp_path):
    text = SAMPLES["bif"].replace("b0", "very low").replace("B", "Blood pressure")
    network = load(tmp_path, "bif", text)
    assert network.states["Blood pressure"] == ("very low", "b1", "b2")
    assert_same(network, three(), names=False)


def test_rounded_rows_are_normalised(tmp_path):
    network = load(tmp_path, "bif", SAMPLES["bif"].replace("0.1, 0.2, 0.7", "0.33, 0.33, 0.33"))
    assert network.model.tables[1] == pytest.approx([1 / 3] * 3, abs=1e-15)


def test_hugin_weights_classes_and_typed_nodes(tmp_path):
    text = """class Typed {
        inputs = (); HR_Desc = "100% of a; {text}";
        discrete node N { subtype = number; states = ("" ""); state_values = (1 2.5); }
        node I { subtype = interval; states = ("" ""); state_values = (0 5 infinity); }
        node T { subtype = boolean; states = ("" ""); }
        potential (N) { data = (10 90); experience = 5; }
        potential (I | N) { model_nodes = (); model_data = (); data = ((1 3) (2 0)); }
        potential (T |) { data = (1 1); }
    } % class Typed
    """
    network = load(tmp_path, "net", text)
    assert network.states == {"N": ("1", "2.5"), "I": ("0 - 5", "5 - infinity"), "T": ("false", "true")}
    assert [table.tolist() for table in network.model.tables] == [[0.1, 0.9], [[0.25, 0.75], [1, 0]], [0.5, 0.5]]


def test_xml_declares_its_own_encoding_and_may_have_a_dtd(tmp_path):
    head = '<?xml version="1.0" encoding="ISO-8859-1"?>\n<!DOCTYPE BIF [ <!ELEMENT BIF ( NETWORK )*> ]>\n'
    text = head + SAMPLES["xmlbif"].replace("c0", "été &lt; 5")
    assert load(tmp_path, "xml", text.encode("latin-1")).states["C"] == ("été < 5", "c1")


def child_of_a_and_b(folder, kind, body):
    states = '<state id="high"/><state id="mid"/><state id="none"/>'
    node = f'<{kind} id="C">{states}<parents>A B</parents>{body}</{kind}>'
    return load(folder, "xdsl", XDSL.format(node)).model.tables[2]


def test_a_deterministic_node(tmp_path):
    table = child_of_a_and_b(
        tmp_path, "deterministic", "<resultingstates>high mid none none high high</resultingstates>"
    )
    assert np.array_equal(table, np.eye(3)[[[0, 1, 2], [2, 0, 0]]])


@given(SEEDS, st.booleans())
def test_noisy_max_against_enumeration(tmp_path, seed, with_strengths):
    rng = np.random.default_rng(seed)
    a, b, (leak,) = (rng.dirichlet(np.ones(3), size) for size in (2, 3, 1))
    first, second = (rng.permutation(size) if with_strengths else np.arange(size) for size in (2, 3))
    a[first[-1]] = b[second[-1]] = [0, 0, 1]  # A parent's weakest state has no effect.
    expected = np.zeros((2, 3, 3))
    for i, j, x, y, z in product(range(2), *[range(3)] * 4):
        expected[i, j, min(x, y, z)] += a[i, x] * b[j, y] * leak[z]
    body = f"<strengths>{' '.join(map(str, [*first, *second]))}</strengths>" if with_strengths else ""
    body += f"<parameters>{' '.join(map(str, np.vstack([a[first], b[second], leak]).ravel()))}</parameters>"
    assert child_of_a_and_b(tmp_path, "noisymax", body) == pytest.approx(expected, abs=1e-14)


def test_uai_keeps_repeated_factors_and_lone_variables(tmp_path):
    network = load(tmp_path, "uai", "MARKOV 3 2 2 4 3  1 0  1 0  2 0 1  2 2 1  2 2 1  4 1 1 3 2.9 # The end.")
    assert posterior(network, [0])[0] == pytest.approx(8 / 13.9)
    assert assert_survives(network, tmp_path / "copy.uai").model.cards == (2, 2, 4)


@pytest.mark.parametrize("text", ["2 1 2 0 1", "1\n2 1 2 0 1\n", "2\n1 2\n0 1\n", "1\n2\n1 2\n0 1\n"])
def test_each_layout_of_evidence(tmp_path, text):
    (path := tmp_path / "a.evid").write_text(text)
    assert graphs.read_evidence(path, three()) == {"B": "b2", "A": "a1"}


@pytest.mark.parametrize(("sample_count", "text"), [(False, "2 1 2 0 1\n"), (True, "1\n2 1 2 0 1\n")])
def test_writing_evidence(tmp_path, sample_count, text):
    formats.write_evidence({"B": "b2", "A": "a1"}, path := tmp_path / "a.evid", three(), sample_count=sample_count)
    assert path.read_text() == text
