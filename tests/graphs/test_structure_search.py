import itertools
import subprocess
import sys
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy
from hypothesis import given, settings
from hypothesis import strategies as st

from suite import SuiteError, TooLarge, graphs
from suite.core.quiet import quiet
from suite.graphs.learning import structure
from suite.graphs.learning.records import Block
from suite.graphs.learning.search import methods
from suite.graphs.learning.search.discrete import SCORES, DiscreteScorer
from suite.graphs.learning.search.gaussian import GaussianScorer
from suite.graphs.learning.search.graph import bits, edges_of, graph_of
from suite.graphs.learning.search.methods import METHODS, Search
from suite.graphs.learning.search.patterns import pattern_of
from tests.graphs.enumeration import SEEDS
from tests.graphs.simulated import distances, labelled, measured, random_edges, skeleton

with quiet():
    from pgmpy import structure_score

    from suite.graphs._pgmpy import dag

SPARSE = [method for method in METHODS if method != "chow-liu"]  # A tree joins every column.


def search(size, method="order", required=(), forbidden=(), max_parents=None):
    return Search.of(list(range(size)), method, required, forbidden, max_parents, 0.01, 10)


def gaussian(values, method="order", bootstrap=0):
    find, size = partial(structure.find_gaussian, values, "bic"), len(values)
    return structure.learn_with(find, list(range(size)), np.ones(values.shape[1]), search(size, method), bootstrap, 0)


def copy(column, rng, flips=0.2):
    return column ^ (rng.random(len(column)) < flips)


def labels(**columns):
    return pd.DataFrame({name: np.where(column, "on", "off") for name, column in columns.items()})


def plain_score(codes, weights, cards, child, parents, kind):
    counts = np.zeros([cards[at] for at in (*parents, child)])
    np.add.at(counts, tuple(codes[[*parents, child]]), weights)
    n = counts.reshape(-1, cards[child])
    if kind in ("bic", "aic"):
        return scipy.special.xlogy(n, n / n.sum(axis=1, keepdims=True).clip(1e-300)).sum(), n.size - len(n)
    alpha, log_gamma = 10 / n.size if kind == "bdeu" else 1, scipy.special.gammaln
    rows = log_gamma(alpha * n.shape[1]) - log_gamma(n.sum(axis=1) + alpha * n.shape[1])
    return (log_gamma(n + alpha) - log_gamma(alpha)).sum() + rows.sum(), n.size - len(n)


@settings(max_examples=150)
@given(SEEDS, st.sampled_from(SCORES), st.sampled_from([0, 0.2]), st.sampled_from(["one", "whole", "huge", "part"]))
def test_a_gain_equals_plain_counting_on_the_larger_family_s_whole_rows(seed, kind, share, weighing):
    rng = np.random.default_rng(seed)
    cards, rows = rng.choice([1, 2, 3, 5, 20], 5).tolist(), int(rng.integers(40, 400))
    codes = np.array([rng.integers(card, size=rows) for card in cards], np.int8)
    codes[rng.random(codes.shape) < share * rng.integers(2, size=(5, 1))] = -1
    drawn = {"whole": rng.poisson(2, rows), "huge": 2 ** rng.integers(20, size=rows), "part": 1 + rng.random(rows)}
    weights = drawn.get(weighing, np.ones(rows)).astype(float)
    parents = list(range(2, 2 + rng.integers(4)))
    whole = codes[[0, 1, *parents]].min(axis=0) >= 0
    after, before = (plain_score(codes[:, whole], weights[whole], cards, 0, x, kind) for x in ([1, *parents], parents))
    lacking = np.log(weights.sum() / weights[whole].sum()) / 2
    price = {"bic": np.log(weights.sum()) / 2, "aic": 1}.get(kind, lacking)
    expected = pytest.approx(after[0] - before[0] - price * (after[1] - before[1]), abs=1e-5)
    scorer = DiscreteScorer(Block(codes, weights), cards, kind)
    assert scorer.measures(0, bits(parents), 1).gain == expected
    assert scorer.change({0: bits(parents)}, {0: bits([1, *parents])}) == expected


@settings(max_examples=100)
@given(SEEDS)
def test_the_pattern_is_pgmpy_s(seed):
    edges = random_edges(9, np.random.default_rng(seed), 4)
    with quiet():
        assert edges_of(pattern_of(graph_of(9, edges))) == sorted(dag(9, edges).to_pdag().edges())


@settings(max_examples=60)
@given(SEEDS)
def test_undetermined_edges_are_those_that_an_equivalent_graph_within_the_constraints_turns(seed):
    def colliders(edges):
        pairs = itertools.permutations(edges, 2)
        return {(a, b, c) for (a, b), (c, d) in pairs if b == d and frozenset((a, c)) not in skeleton(edges)}

    rng = np.random.default_rng(seed)
    edges = random_edges(5, rng, 4)
    fixed = [edge for edge in edges if rng.random() < 0.25]
    turned = set()
    for other in itertools.product(*([edge] if edge in fixed else [edge, edge[::-1]] for edge in edges)):
        if colliders(other) == colliders(edges) and nx.is_directed_acyclic_graph(nx.DiGraph(list(other))):
            turned |= set(edges) - set(other)
    assert search(5, "order", fixed[::2], [(b, a) for a, b in fixed[1::2]]).undetermined(5, edges) == turned


@pytest.mark.parametrize("seed", range(8))
def test_the_default_search_reaches_the_best_of_all_graphs(seed):
    table = labelled(7, 3000, seed)[1]
    codes, cards = np.array([table[x].cat.codes for x in table]), [len(table[x].cat.categories) for x in table]
    scorer, best = DiscreteScorer(Block(codes, np.ones(3000)), cards, "bic"), {0: 0.0}
    for among in range(1, 2**7):  # Silander and Myllymäki's recursion over the last variable.
        best[among] = max(
            best[rest := among ^ 1 << last] + max(scorer.family(last, x) for x in range(rest + 1) if not x & ~rest)
            for last in range(7)
            if among >> last & 1
        )
    assert graphs.learn_structure(table).score == pytest.approx(best[2**7 - 1], abs=1e-6)


def test_orders_escape_what_traps_hill_climbing(shared):
    network = graphs.read(shared / "data/networks/alarm.bif.gz")
    table = network.sample(20_000, rng=1).to_frame()
    found, climbed = graphs.learn_structure(table), graphs.learn_structure(table, method="hill-climb", restarts=0)
    assert found.score > max(climbed.score, -graphs.fit(network, table, prior=None).bic(table) / 2)
    assert 2 * distances(table, found.edges, network.edges)[0] < distances(table, climbed.edges, network.edges)[0]


@settings(max_examples=60)
@given(SEEDS, st.sampled_from(METHODS), st.sampled_from([0, 0.3, 0.7]), st.booleans())
def test_every_search_ends_with_an_acyclic_graph_within_the_constraints(seed, method, share, numbers):
    rng = np.random.default_rng(seed)
    values = measured(7, 400, seed)[1]
    values[rng.random(values.shape) < share * rng.random((7, 1))] = np.nan
    required = random_edges(7, rng, 1)[:3]
    forbidden = [x for x in itertools.permutations(range(7), 2) if x not in required and rng.random() < 0.2]
    most = int(rng.integers(1, 4)) if method in ("order", "hill-climb") else None
    block = Block(np.where(np.isnan(values), -1, values > 0).astype(np.int8), np.ones(400))
    scorer = (
        GaussianScorer(values, block.weights, "bic") if numbers else DiscreteScorer(block, [2] * 7, SCORES[seed % 4])
    )
    edges = search(7, method, required, forbidden, most).run(scorer, rng, start=random_edges(7, rng))
    assert nx.is_directed_acyclic_graph(nx.DiGraph(edges)) and set(required) <= set(edges) <= set(edges) - {*forbidden}
    assert max(parents.bit_count() for parents in graph_of(7, edges)) <= (most or 7)


def test_a_warm_start_keeps_what_no_single_edge_would_show():
    a, b = np.random.default_rng(0).integers(2, size=(2, 500), dtype=np.int8)
    scorer, rng = DiscreteScorer(Block(np.array([a, b, a ^ b]), np.ones(500)), [2] * 3, "bic"), np.random.default_rng(0)
    assert not search(3).run(scorer, rng) and len(search(3).run(scorer, rng, start=[(0, 2), (1, 2)])) == 2


@pytest.mark.parametrize("method", SPARSE)
def test_plain_edges_survive_beside_columns_that_are_nearly_or_wholly_empty(method):
    rng, n = np.random.default_rng(0), 20_000
    a = rng.random(n) < 0.5
    b = copy(a, rng, 0.45)
    table = labels(A=a, B=b, M=copy(a, rng, 0.02), N=copy(b, rng, 0.02), K=copy(b, rng), Z=rng.random(n) < 0.5)
    for name, share in (("M", 0.98), ("N", 0.98), ("K", 0.77), ("Z", 0.999)):
        table[name] = table[name].mask(rng.random(n) < share)
    found = graphs.learn_structure(table.assign(E=None), method=method, states={"E": ["x", "y"]})
    assert skeleton(found.edges) == skeleton(["AB", "AM", "BN", "BK"])


@pytest.mark.parametrize("method", METHODS)
def test_a_chain_is_found_through_a_column_that_is_mostly_empty(method):
    rng = np.random.default_rng(1)
    middle = copy(first := rng.random(20_000) < 0.5, rng)
    table = labels(A=first, B=middle, C=copy(middle, rng))
    table = table.assign(B=table["B"].mask(rng.random(20_000) < 0.77), E=None)
    found = graphs.learn_structure(table, method=method, states={"E": ["x", "y"]})
    assert skeleton(found.edges) == skeleton(["AB", "BC"])


@pytest.mark.parametrize("score", ["bic", "bdeu", "k2"])
def test_a_few_whole_rows_invent_no_edge(score):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.choice(["x", "y"], (20_000, 8))).mask(rng.random((20_000, 8)) < 0.98)
    assert not graphs.learn_structure(table, score=score).edges
    assert not gaussian(np.where(table.isna(), np.nan, rng.normal(size=table.shape)).T).edges


@pytest.mark.parametrize("method", SPARSE)
@pytest.mark.parametrize("linked", [False, True])
def test_emptiness_that_depends_on_a_common_effect_neither_links_nor_parts_its_causes(method, linked):
    rng, n = np.random.default_rng(0), 20_000
    a = rng.random(n) < 0.5
    b = copy(a, rng, 0.35 if linked else 0.5)
    table = labels(A=a, B=b, C=(c := copy(a | b, rng, 0.1)))
    table["A"] = table["A"].mask(rng.random(n) < np.where(c, 0.8, 0.05))
    assert skeleton(graphs.learn_structure(table, method=method).edges) == skeleton(["AC", "BC"] + ["AB"] * linked)
    values = rng.normal(size=(3, n))
    values[1] += 0.4 * linked * values[0]
    values[2] += values[0] + values[1]
    values[0, rng.random(n) < np.where(values[2] > 0, 0.8, 0.05)] = np.nan
    assert skeleton(gaussian(values, method).edges) == skeleton([(0, 2), (1, 2)] + [(0, 1)] * linked)


def test_the_score_with_holes_estimates_that_of_the_whole_table():
    table = graphs.examples.student().sample(20_000, rng=0).to_frame()
    holes = table.mask(np.random.default_rng(0).random(table.shape) < 0.3)
    # Each family's mean log likelihood, with a deviation under 1, rests on 6,800 rows or more.
    error = 20_000 * np.sqrt(5 / 6800)
    assert graphs.learn_structure(holes).score == pytest.approx(graphs.learn_structure(table).score, abs=3 * error)


def test_confidence_with_holes_is_the_chance_of_finding_the_edge_in_a_new_table():
    def table(seed):
        rng = np.random.default_rng(seed)
        a = rng.random(2000) < 0.5
        return labels(A=a, B=copy(a, rng, 0.35)).mask(rng.random((2000, 2)) < 0.8)

    found = [graphs.learn_structure(table(seed), restarts=0, bootstrap=15, rng=seed) for seed in range(60)]
    confidence = np.array([x.confidence["confidence"].max() if len(x.confidence) else 0 for x in found])
    # About half the tables show the edge, so the share has an error of 0.065. Filled cells would give 0 or 1.
    assert confidence.mean() == pytest.approx(np.mean([len(x.edges) for x in found]), abs=0.15)
    assert np.mean((confidence > 0) & (confidence < 1)) > 0.6


@pytest.mark.parametrize("options", [{}, {"score": "aic"}, {"method": "pc"}])
def test_repeated_rows_give_no_confidence_to_independent_columns(options):
    table = pd.DataFrame(np.random.default_rng(0).choice(list("abcdefgh"), (2000, 5)))
    confidence = graphs.learn_structure(table, bootstrap=20, **options).confidence["confidence"]
    assert confidence.sum() / (5 * 4) < 0.15  # Uncorrected, AIC gives about a half and the G-test nine tenths.


@pytest.mark.parametrize(("score", "peer"), [("bic", "BICGauss"), ("aic", "AICGauss")])
def test_gaussian_scores_equal_pgmpy_s_and_weights_equal_repeats(score, peer):
    edges, values = measured(6, 300, 0)
    values = values * np.logspace(-2, 3, 6)[:, None] + 50
    copies = np.random.default_rng(0).poisson(1, 300)
    with quiet():
        theirs = getattr(structure_score, peer)(pd.DataFrame(values.T.repeat(copies, axis=0), columns=list("abcdef")))
        expected = sum(
            theirs.local_score(name, tuple("abcdef"[a] for a, b in edges if b == at))
            for at, name in enumerate("abcdef")
        )
    assert GaussianScorer(values, copies.astype(float), score).graph(edges) == pytest.approx(expected)


def test_fisher_s_z_and_gaussian_information_equal_their_closed_forms_on_the_whole_rows():
    values = measured(4, 200, 3)[1]
    values[np.random.default_rng(0).random(values.shape) < 0.1] = np.nan
    whole = values[:, ~np.isnan(values).any(axis=0)]
    precision = np.linalg.inv(np.cov(whole))
    z = np.arctanh(precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1])) * np.sqrt(whole.shape[1] - 5)
    assert GaussianScorer(values, np.ones(200), "bic").p_value(0, 1, [2, 3]) == pytest.approx(
        2 * scipy.stats.norm.sf(abs(z))
    )
    information = GaussianScorer(whole, np.ones(whole.shape[1]), "bic").information(0, np.arange(1, 4))
    assert information == pytest.approx(-np.log1p(-(np.corrcoef(whole)[0, 1:] ** 2)) / 2)


@pytest.mark.parametrize("share", [0, 0.2])
def test_a_gaussian_graph_is_found_at_any_scale_with_its_confidence(share):
    edges, values = measured(8, 5000, 1, 2)
    values[np.random.default_rng(0).random(values.shape) < share] = np.nan
    found = gaussian((values + 1e6) * np.logspace(-200, 200, 8)[:, None], bootstrap=5)
    assert distances(range(8), found.edges, edges)[0] == 0
    assert found.confidence.set_index(["parent", "child"]).loc[edges, "confidence"].min() == 1


@pytest.mark.parametrize("method", METHODS)
def test_constant_copied_and_collinear_columns_are_safe(method):
    a, b, c, d = np.random.default_rng(0).normal(size=(4, 1000))
    found = gaussian(np.array([a, 3 * a + 1, b, c, b + c, np.full(1000, 0.1), d]), method)
    groups = sorted(map(sorted, nx.connected_components(nx.Graph(found.edges))))
    assert np.isfinite(found.score) and (groups == [[0, 1], [2, 3, 4]] or method == "chow-liu")


def test_limits_are_refused(monkeypatch):
    wide = pd.DataFrame(np.eye(2, dtype=int)[:, np.arange(1001) % 2])
    with pytest.raises(TooLarge, match="at most 1,000"):
        graphs.learn_structure(wide)
    with pytest.raises(TooLarge, match="at most 300 columns, not 301"):
        graphs.learn_structure(wide.iloc[:, :301], method="ges")
    monkeypatch.setattr(methods, "MAX_TESTS", 20)
    with pytest.raises(TooLarge, match="more than 20 tests"):
        graphs.learn_structure(labelled(8, 500, 0)[1], method="pc")
    with pytest.raises(SuiteError, match="'bic' or 'aic', not 'k2'"):
        GaussianScorer(np.eye(3), np.ones(3), "k2")


def test_the_default_search_does_not_load_pgmpy():
    script = (
        "import sys; from suite import graphs\n"
        "graphs.learn_structure(graphs.examples.student().sample(500, rng=0).to_frame(), bootstrap=2).summary()\n"
        "assert 'pgmpy' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script], timeout=100).returncode == 0


def test_edges_that_chance_gives_among_many_columns_are_pointed_out():
    noise = pd.DataFrame(np.random.default_rng(0).random((300, 60)) < 0.5)
    found = graphs.learn_structure(noise)
    assert len(found.edges) > 10 and [check.name for check in found.checks if not check.passed] == ["chance"]
    assert not graphs.learn_structure(noise.iloc[:, :8]).checks
