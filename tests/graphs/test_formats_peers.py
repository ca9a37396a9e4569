"""Files as other programs write them, and ours in those programs."""

from itertools import product

import numpy as np
import pytest

from suite import SuiteError, graphs
from suite.core.quiet import quiet
from tests.graphs.enumeration import posterior, random_network, weights
from tests.graphs.format_samples import NAMED, SAMPLES, TABLE, XDSL, assert_same, load, three
from tests.optional import optional


def pgmpy_class(name):
    with quiet():
        from pgmpy import readwrite

    return getattr(readwrite, name)


def assert_as_pyagrum_has_it(network, peer, by_position=False):
    for at in peer.nodes():
        variable = at if by_position else peer.variable(at).name()
        family = [peer.variable(x).name() for x in (*network.parents[variable], variable)]
        table = network.model.tables[network.variables.index(variable)]
        assert table == pytest.approx(peer.cpt(at).reorganize(family[::-1]).toarray(), abs=2e-6)


@pytest.mark.parametrize("ending", ["bif", "net", "xdsl", "bifxml", "uai"])
def test_every_kind_of_variable_that_pyagrum_writes(tmp_path, ending):
    gum = optional("pyagrum")
    gum.initRandom(1)
    peer = gum.fastBN("L{x|y};R[-1,1];I{1|5|7|9};N{-0.5|2.5};D[0,5,12.5];E+[-1,5,6,1000000];I->D;L->D;R->D;N->E;D->E")
    gum.saveBN(peer, path := str(tmp_path / f"a.{ending}"), allowModificationWhenSaving=True)
    assert_as_pyagrum_has_it(network := graphs.read(path), peer, ending == "uai")
    if ending == "net":
        assert network.states["D"] == ("[0, 5)", "[5, 12.5]")
        assert network.states["E"] == ("[-1, 5)", "[5, 6)", "[6, 1e+06]")
    if ending in ("xdsl", "bifxml"):
        assert network.states["D"] == ("[0;5[", "[5;12.5]")


def test_pyagrums_unquoted_names_in_net(tmp_path):
    gum = optional("pyagrum")
    peer = gum.BayesNet()
    for name, states in {"blood pressure": ["<5", "50%", "a=b"], "heart rate": ["low", "high"]}.items():
        peer.add(gum.LabelizedVariable(name, "", states))
    peer.addArc(0, 1)
    peer.generateCPTs()
    gum.saveBN(peer, path := str(tmp_path / "a.net"))
    assert_as_pyagrum_has_it(graphs.read(path), peer)
    peer.changeVariableLabel(1, "low", "very low")
    gum.saveBN(peer, path)
    with pytest.raises(SuiteError, match="one with a space reads as two"):
        graphs.read(path)


def test_a_markov_network_by_pyagrum(tmp_path):
    gum, rng = optional("pyagrum"), np.random.default_rng(0)
    peer, cards, expected = gum.MarkovRandomField(), [2, 3, 4, 2, 3], []
    for at, card in enumerate(cards):
        peer.add(f"v{at}", card)
    for scope in [2, 0, 1], [0, 3], [4, 1], [3, 4, 2, 0], [1]:
        factor = peer.addFactor([f"v{at}" for at in scope])
        factor.fillWith(rng.integers(1, 99, factor.domainSize()).tolist())
        expected += [factor.toarray(), [int(name[1]) for name in reversed(factor.names)]]
    gum.saveMRF(peer, str(path := tmp_path / "a.uai"))
    assert weights(graphs.read(path)) == pytest.approx(np.einsum(*expected, range(5)))
    with pytest.raises(SuiteError, match="from pyAgrum.*don't match"):
        load(tmp_path, "uai", path.read_text().replace("# {", "# [", 1))


def test_an_influence_diagram_by_pyagrum(tmp_path):
    gum = optional("pyagrum")
    gum.initRandom(2)
    peer = gum.fastID("A[0,5,7,9]->*D{go|wait|stop}->$U<-B[4]<-A;D->B->$V;B->*E->V")
    gum.saveID(peer, path := str(tmp_path / "a.bifxml"))
    inference = gum.ShaferShenoyLIMIDInference(peer)
    inference.addNoForgettingAssumption(["D", "E"])
    inference.makeInference()
    assert graphs.read(path).solve().expected_utility == pytest.approx(inference.MEU()["mean"], rel=1e-5)


@pytest.mark.parametrize("seed", range(24))
def test_uai_by_pgmpy(tmp_path, seed):
    network = random_network(seed, directed=seed % 3, size=5)
    if not network.model.directed and (network.model.alone or not network.edges):
        network = three()
    with quiet():
        pgmpy_class("UAIWriter")(network.to_pgmpy()).write(path := str(tmp_path / "a.uai"))
    order = sorted(network.variables, key=lambda name: (len(network.states[name]), name))  # How it numbers them.
    assert posterior(graphs.read(path), range(len(order))) == pytest.approx(posterior(network, order))


def test_uai_that_is_valid_in_two_orders_is_refused_only_in_pgmpys_layout(tmp_path):
    turn = [[0.7, 0.2, 0.1], [0.1, 0.7, 0.2], [0.2, 0.1, 0.7]]
    network = graphs.BayesianNetwork.from_arrays({"A": 3, "B": 3}, {"B": ["A"]}, {"A": [0.5, 0.3, 0.2], "B": turn})
    with quiet():
        text = str(pgmpy_class("UAIWriter")(network.to_pgmpy()))
    with pytest.raises(SuiteError, match="both in pgmpy's order and in the format's"):
        load(tmp_path, "uai", text + "\n")
    assert load(tmp_path, "uai", text + " # standard").model.tables[1].T.tolist() == turn
    network.write(tmp_path / "ours.uai")
    assert graphs.read(tmp_path / "ours.uai").model.tables[1].tolist() == turn


@pytest.mark.parametrize("ending", ["bif", "net", "xdsl"])
def test_bins_and_labels_that_pgmpy_leaves_unquoted(tmp_path, ending):
    states = {
        "length (mm)": ["(-inf, 5]", "(5.0, 1e+06]"],
        "Paid by": ["Bank transfer (automatic)", "[0, 5)", "by hand"],
        "Result": ["[0, 5)", "[5, 9]"],
    }
    tables = dict(zip(states, three().model.tables, strict=True))
    network = graphs.BayesianNetwork.from_arrays(states, {"Result": ["length (mm)", "Paid by"]}, tables)
    with quiet():
        pgmpy_class(f"{ending.upper()}Writer")(network.to_pgmpy()).write(path := str(tmp_path / f"a.{ending}"))
    assert (back := graphs.read(path)).states == network.states
    assert posterior(back, states) == pytest.approx(posterior(network, states))


def raw_names():
    states = {
        "bill length (mm)": ["(-inf, 5]", "(5, 12.5]", "(12.5, 1e+06]", "(1e+06, inf]"],
        "lymph node status": ["[-5, 0)", "[0, 5)", "(-5, 0]", "one node only"],
        "Contract": ["Month-to-month", "No internet service", "Bank transfer (automatic)"],
        '2nd "größe"; a/b\n%20': [" é ", "50%", "a=b|c:d\\", "-1", "2.5", "table"],
    }
    names, rng = list(states), np.random.default_rng(0)
    parents = {names[2]: names[:2], names[3]: names[2:3]}
    shapes = {name: [len(states[parent]) for parent in parents.get(name, [])] for name in names}
    tables = {name: rng.dirichlet(np.ones(len(states[name])), shapes[name]) for name in names}
    return graphs.BayesianNetwork.from_arrays(states, parents, tables, "Telco (raw)")


@pytest.mark.parametrize("ending", NAMED)
def test_bins_and_real_labels_survive_in_a_file_that_peers_open(tmp_path, ending):
    (network := raw_names()).write(path := tmp_path / f"a.{ending.replace('xmlbif', 'bifxml')}")
    assert_same(back := graphs.read(path), network)
    assert back.name == network.name
    with quiet():
        peer = graphs.from_pgmpy(pgmpy_class(f"{ending.upper()}Reader")(str(path)).get_model())
    expected = np.sort(weights(network), axis=None)
    assert np.sort(weights(peer), axis=None) == pytest.approx(expected, abs=1e-4 if ending == "xdsl" else 1e-12)
    peer = optional("pyagrum").loadBN(str(path))
    assert [peer.variable(at).domainSize() for at in peer.nodes()] == [4, 4, 3, 6]
    if ending != "xdsl":  # pyAgrum reads its rows in another order.
        joint = peer.cpt(0) * peer.cpt(1) * peer.cpt(2) * peer.cpt(3)
        assert np.sort(joint.toarray(), axis=None) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("ending", "edits"),
    [
        (
            "xmlbif",
            {"<OUTCOME>a1</OUTCOME>": "<OUTCOME>a1</OUTCOME><OBS>a1</OBS><PROPERTY>position = (1, 2)</PROPERTY>"},
        ),
        ("xmlbif", {'<BIF VERSION="0.3">': "", "</BIF>": ""}),
        ("xmlbif", {"<NETWORK>": "<AUTHOR>Me</AUTHOR><NETWORK><VIEW><ZOOM/></VIEW>", "<FOR>": "<COMMENT/><FOR>"}),
        ("xdsl", {"</nodes>": '<utility id="U"><parents>A</parents><utilities>1 -2</utilities></utility></nodes>'}),
        ("net", {"node B": "utility U { } potential (U | A) { data = (1 -2); } node B"}),
        ("bif", {"table 0.3, 0.7": "table (0.3, 0.7)", "(a1, b0) 0.4, 0.6": "(a1, b0) [0.4, 0.6]"}),
    ],
)
def test_what_leaves_the_distribution_as_it_is(tmp_path, ending, edits):
    text = SAMPLES[ending]
    for old, new in edits.items():
        text = text.replace(old, new)
    assert_same(load(tmp_path, ending, text), three())


@pytest.mark.parametrize("element", ["<TYPE>decision</TYPE>", "<SLICE><TABLE>1 0</TABLE></SLICE>"])
def test_an_element_that_could_matter_is_still_refused(tmp_path, element):
    with pytest.raises(SuiteError, match="Line 3: The element .* is not supported"):
        load(tmp_path, "xmlbif", SAMPLES["xmlbif"].replace("<NAME>A</NAME>", "<NAME>A</NAME>" + element))


@pytest.mark.parametrize("brackets", ["()", "[]", "{}"])
@pytest.mark.parametrize("axes", [(2, 3, 2), (6, 2), "child first", "child first, by parent"])
def test_nested_tables_in_bif(tmp_path, brackets, axes):
    table = np.array(TABLE.split(), float).reshape(2, 3, 2)
    slowest = np.moveaxis(table, -1, 0)
    table = table.reshape(axes) if isinstance(axes, tuple) else slowest if "parent" in axes else slowest.reshape(2, 6)
    nested = str(table.tolist()).translate(str.maketrans("[]", brackets))
    text = SAMPLES["bif"].partition("// Rows")[0] + f"table {nested};\n}}"
    assert_same(load(tmp_path, "bif", text), three())


@pytest.mark.parametrize(
    ("table", "message"),
    [("((.7 .2 .1) (.1 .7 .2) (.2 .1 .7))", "can't be told"), ("((1 0) (0 1 0 0) (1 0 0))", "hold equal counts")],
)
def test_a_nested_table_with_no_clear_order(tmp_path, table, message):
    head = SAMPLES["bif"].partition("probability ( C")[0].replace("[ 2 ] { c0, c1 }", "[ 3 ] { c0, c1, c2 }")
    with pytest.raises(SuiteError, match=f"Line 8: .*{message}"):
        load(tmp_path, "bif", head + f"probability ( C | B ) {{ table {table}; }}")


@pytest.mark.parametrize("ending", SAMPLES)
def test_a_rounding_error_below_zero_is_zero(tmp_path, ending):
    text = SAMPLES[ending].replace("0.99", "1.0000001")
    assert load(tmp_path, ending, text.replace("0.01", "-1e-7")).model.tables[2][1, 2].tolist() == [0, 1]
    with pytest.raises(SuiteError, match="not '-0.001'"):
        load(tmp_path, ending, text.replace("0.01", "-0.001"))


WILDCATTER = """net { }
node Oil { states = ("dry" "wet" "soaking"); }
node Result { states = ("closed" "open" "diffuse"); }
decision Test { states = ("yes" "no"); }
decision Drill { label = "Drill?"; states = ("yes" "no"); }
utility Cost { } utility Payoff { position = (1 2); }
potential (Oil) { data = (0.5 0.3 0.2); }
potential (Result | Oil Test) { data = (((0.1 0.3 0.6) (1 1 1)) ((0.3 0.4 0.3) (1 1 1)) ((0.5 0.4 0.1) (1 1 1))); }
potential (Drill | Test Result) { }
potential (Cost | Test) { data = (-10 0); }
potential (Payoff | Drill Oil) { data = ((-70 50 200) (0 0 0)); }
"""


@pytest.mark.parametrize("more", ["", "potential (Test) { data = (1 1); }"])
def test_hugin_decisions_give_raiffas_answer(tmp_path, more):
    assert load(tmp_path, "net", WILDCATTER + more).solve().expected_utility == pytest.approx(22.5)
    with pytest.raises(SuiteError, match="no potential for 'Payoff'"):
        load(tmp_path, "net", WILDCATTER.partition("potential (Payoff")[0])
    with pytest.raises(SuiteError, match="Line 12: 'Drill' has two potentials"):
        load(tmp_path, "net", WILDCATTER + "potential (Drill) { }")


def with_maux(folder, parents, *expressions):
    listed = "".join(f"<expression>{expression}</expression>" for expression in expressions)
    nodes = f"""<decision id="D"><state id="d0"/><state id="d1"/></decision>
    <utility id="U"><parents>A D</parents><utilities>1 9 6 2</utilities></utility>
    <utility id="in"><parents>D B</parents><utilities>3 1 4 8 5 2</utilities></utility>
    <maux id="Total"><parents>{parents}</parents>{listed}</maux>"""
    return load(folder, "xdsl", XDSL.format(nodes))


@pytest.mark.parametrize(
    ("parents", "expressions", "function"),
    [
        ("U in", ["U+in"], lambda u, v, a: u + v),
        ("in U", ["2*(U - in/4) + 1e1"], lambda u, v, a: 2 * (u - v / 4) + 10),
        ("U in", ["U*in"], lambda u, v, a: u * v),
        ("U in", ["Min(U, in, 3)^2 - Exp(-U)"], lambda u, v, a: min(u, v, 3) ** 2 - np.exp(-u)),
        ("U A in", ["U", "3*in"], lambda u, v, a: 3 * v if a else u),
    ],
)
def test_maux_against_enumeration(tmp_path, parents, expressions, function):
    u, v, cases = (
        [[1, 9], [6, 2]],
        [[3, 1, 4], [8, 5, 2]],
        list(product(enumerate([0.3, 0.7]), enumerate([0.1, 0.2, 0.7]))),
    )
    best = max(sum(p * q * function(u[a][d], v[d][b], a) for (a, p), (b, q) in cases) for d in (0, 1))
    (network := with_maux(tmp_path, parents, *expressions)).write(tmp_path / "copy.xdsl")
    for found in network, graphs.read(tmp_path / "copy.xdsl"):
        assert found.solve().expected_utility == pytest.approx(best)


@pytest.mark.parametrize("expression", ["U +", "Other", "Normal(U, 1)", "U.real", "U/(in-in)", "(" * 300 + "U", "_0"])
def test_an_expression_that_cannot_be_worked_out(tmp_path, expression):
    with pytest.raises(SuiteError, match="Line 8: .*'Total'"):
        with_maux(tmp_path, "U in", expression)


def test_decisions_and_utilities_with_no_chance_node(tmp_path):
    text = """<smile id="a"><nodes><decision id="D"><state id="x"/><state id="y"/></decision>
    <utility id="U"><parents>D</parents><utilities>1 4</utilities></utility></nodes></smile>"""
    assert load(tmp_path, "xdsl", text).solve().expected_utility == 4


def test_a_comment_with_single_dashes_is_passed_over(tmp_path):
    (network := graphs.examples.asia()).write(tmp_path / "asia.xmlbif")
    text = (tmp_path / "asia.xmlbif").read_text().replace("<OUTCOME>", "\n<!- a remark (in brackets)->\n<OUTCOME>")
    assert "a remark" in text
    assert_same(load(tmp_path, "xmlbif", text), network)
