"""One network, typed out in each file format, for the tests of reading and writing."""

import numpy as np

from suite import graphs

NAMED = ["bif", "xmlbif", "net", "xdsl"]
TABLE = "0.1 0.9 0.2 0.8 0.3 0.7 0.4 0.6 0.45 0.55 0.01 0.99"
XDSL = """<smile version="1.0" id="three">
<nodes>
<cpt id="A"><state id="a0"/><state id="a1"/><probabilities>0.3 0.7</probabilities></cpt>
<cpt id="B"><state id="b0"/><state id="b1"/><state id="b2"/><probabilities>0.1 0.2 0.7</probabilities></cpt>
{}
</nodes>
</smile>
"""
SAMPLES = {
    "bif": """network three {
}
variable A { type discrete [ 2 ] { a0, a1 }; }
variable B { type discrete [ 3 ] { b0, b1, b2 }; }
variable C { type discrete [ 2 ] { c0, c1 }; }
probability ( A ) { table 0.3, 0.7; }
probability ( B ) { table 0.1, 0.2, 0.7; }
probability ( C | A, B ) { // Rows may come in any order.
  (a0, b0) 0.1, 0.9;
  (a1, b0) 0.4, 0.6;
  (a0, b1) 0.2, 0.8;
  (a1, b1) 0.45, 0.55;
  (a0, b2) 0.3, 0.7;
  default 0.01, 0.99;
}
""",
    "xmlbif": f"""<BIF VERSION="0.3">
<NETWORK><NAME>three</NAME>
<VARIABLE TYPE="nature"><NAME>A</NAME><OUTCOME>a0</OUTCOME><OUTCOME>a1</OUTCOME></VARIABLE>
<VARIABLE><NAME>B</NAME><OUTCOME>b0</OUTCOME><OUTCOME>b1</OUTCOME><OUTCOME>b2</OUTCOME></VARIABLE>
<VARIABLE><NAME>C</NAME><OUTCOME>c0</OUTCOME><OUTCOME>c1</OUTCOME></VARIABLE>
<DEFINITION><FOR>A</FOR><TABLE>0.3 0.7</TABLE></DEFINITION>
<DEFINITION><FOR>B</FOR><TABLE>0.1 0.2 0.7</TABLE></DEFINITION>
<DEFINITION><FOR>C</FOR><GIVEN>A</GIVEN><GIVEN>B</GIVEN>
<TABLE>{TABLE}</TABLE></DEFINITION>
</NETWORK>
</BIF>
""",
    "net": """net { node_size = (80 40); }
node A { states = ("a0" "a1"); }
node B { states = ("b0" "b1" "b2"); }
node C { label = "C"; states = ("c0" "c1"); }
potential (A) { data = (0.3 0.7); }
potential (B) { data = (0.1 0.2 0.7); }
potential (C | A B) {
  data = (((0.1 0.9) (0.2 0.8) (0.3 0.7))  % A = a0
          ((0.4 0.6) (0.45 0.55) (0.01 0.99)));
}
""",
    "xdsl": XDSL.format(
        f"""<cpt id="C"><state id="c0"/><state id="c1"/><parents>A B</parents>
<probabilities>{TABLE}</probabilities></cpt>"""
    ),
    "uai": f"BAYES\n3\n2 3 2\n3\n1 0\n1 1\n3 0 1 2\n\n2\n0.3 0.7\n3\n0.1 0.2 0.7\n12\n{TABLE}\n",
}


def three():
    states = {"A": ["a0", "a1"], "B": ["b0", "b1", "b2"], "C": ["c0", "c1"]}
    child = [[[0.1, 0.9], [0.2, 0.8], [0.3, 0.7]], [[0.4, 0.6], [0.45, 0.55], [0.01, 0.99]]]
    tables = {"A": [0.3, 0.7], "B": [0.1, 0.2, 0.7], "C": child}
    return graphs.BayesianNetwork.from_arrays(states, {"C": ["A", "B"]}, tables)


def load(folder, ending, content):
    path = folder / f"sample.{ending}"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return graphs.read(path)


def assert_same(found, expected, names=True):
    """Equal to the last bit, and in the same order."""
    assert (type(found), found.model.cards, found.model.scopes) == (
        type(expected),
        expected.model.cards,
        expected.model.scopes,
    )
    assert all(map(np.array_equal, found.model.tables, expected.model.tables))
    assert not names or list(found.states.items()) == list(expected.states.items())
