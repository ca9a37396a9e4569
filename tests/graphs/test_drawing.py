from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from suite import SuiteError, graphs
from suite.core._matplotlib import png
from suite.graphs import MarkovNetwork, examples
from suite.graphs.drawing import draw
from suite.graphs.drawing.layout import arrange
from suite.prob import Distribution


def parts(figure, kind):
    return [patch for patch in figure.axes[0].patches if patch.get_gid() == kind]


def texts(figure):
    return [text.get_text() for text in figure.axes[0].texts]


def uniform(net):
    return {name: Distribution({name: s}, np.full(len(s), 1 / len(s))) for name, s in net.states.items()}


def assert_clear(figure):
    """No box touches another, and no edge enters a box."""
    boxes = [box.get_bbox() for box in parts(figure, "box")]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    for edge in parts(figure, "edge"):
        points = np.concatenate([curve(np.linspace(0, 1, 30)) for curve, _ in edge.get_path().iter_bezier()])
        assert not any(box.padded(-0.01).count_contains(points) for box in boxes)


@settings(max_examples=12)
@given(st.integers(1, 16), st.floats(0, 0.5), st.integers(0, 999))
def test_boxes_and_edges_keep_clear(size, density, seed):
    rng = np.random.default_rng(seed)
    cards = dict(enumerate(rng.integers(1, 9, size)))
    edges = [pair for pair in combinations(cards, 2) if rng.random() < density]
    net = MarkovNetwork([((a, b), np.ones((cards[a], cards[b]))) for a, b in edges], states=cards)
    figure = draw(net, uniform(net))
    assert [len(parts(figure, kind)) for kind in ("box", "edge", "arrow")] == [size, len(edges), 0]
    assert_clear(figure)


def test_a_tree_has_no_crossings_and_points_down():
    names = np.random.default_rng(0).permutation(15).tolist()
    edges = [(names[(at - 1) // 2], names[at]) for at in range(1, 15)]
    tops = arrange([20] * 15, 40, edges, 600, 20).tops
    assert all(tops[a][1] < tops[b][1] for a, b in edges)
    for (a, b), (c, d) in combinations(edges, 2):
        assert tops[a][1] != tops[c][1] or (tops[a][0] - tops[c][0]) * (tops[b][0] - tops[d][0]) >= 0


def test_alarm_fits_a_report_with_every_name_whole(shared):
    net = graphs.read(shared / "data/networks/alarm.bif.gz")
    figure = draw(net, uniform(net), {"BP": "LOW"}, "LVFAILURE")
    assert figure.get_figwidth() <= 8.61 and len(parts(figure, "arrow")) == 46
    assert {*net.variables, "ESOPHAGEAL", "= LOW"} <= set(texts(figure))
    assert_clear(figure)


def test_bars_evidence_labels_and_arrowheads():
    grade = Distribution({"Grade": ["C", "B", "A"]}, [0.5, 0.3, 0.2])
    evidence = {"sat": "HIGH", "Letter": {"weak": 1, "strong": 2}}
    figure = draw(
        examples.student(),
        {"Grade": grade},
        evidence,
        "Grade",
        {("Grade", "Letter"): "0.93"},
        [("SAT", "Intelligence")],
    )
    full = parts(figure, "box")[0].get_width()
    assert [bar.get_width() / full for bar in parts(figure, "bar")] == pytest.approx([0.2, 0.3, 0.5])
    assert {"= high", "observed", "soft evidence", "in focus", "0.93", "20.0%"} <= set(texts(figure))
    assert len(parts(figure, "arrow")) == 3


def test_awkward_names_and_many_states():
    net = MarkovNetwork([], states={"$\\frac{$ 中\n" + "long " * 50: 100, "": ["W" * 99, "$1 - $2"]})
    figure = draw(net, uniform(net))
    assert {"95 others", "95.0%", "$1 - $2"} <= set(texts(figure))
    assert png(figure) == png(draw(net, uniform(net)))


@pytest.mark.parametrize("edges", [list(pairwise(range(1000))), [(500, at) for at in range(1000) if at != 500]])
def test_a_large_network_shows_the_neighbourhood_and_says_so(edges):
    net = MarkovNetwork([(edge, np.ones((2, 2))) for edge in edges])
    written = texts(draw(net, evidence=dict.fromkeys(range(100), 1), focus=500))
    assert "500" in written and "= 1" in written
    assert written[0].startswith("Showing 40 of 1,000") and "of the 100 variables in the evidence" in written[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"focus": "lungs"}, "Unknown variable"),
        ({"evidence": {"lung": "maybe"}}, "Unknown state"),
        ({"evidence": ["lung"]}, "dict"),
        ({"undirected": [("asia", "dysp")]}, "isn't an edge"),
        ({"marginals": {"lung": [0.5, 0.5]}}, "Distribution"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(SuiteError, match=message):
        draw(examples.asia(), **options)
