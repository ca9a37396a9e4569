import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from suite import SuiteError, graphs
from suite.graphs.inference.map import branching, local
from tests.commands import data, run
from tests.graphs.enumeration import NETWORKS, SEEDS, random_evidence, weights
from tests.graphs.test_exact import TINY

EXACT = ["auto", "elimination", "ilp", "branch-and-bound"]
INEXACT = ["lp", "local-search", "annealing", "gibbs"]


def weight_of(network, found, evidence):
    chosen = evidence | found.assignment
    return weights(network, evidence)[tuple(network.states[name].index(chosen[name]) for name in network.variables)]


def spin_glass(side, seed=0):
    rng = np.random.default_rng(seed)
    across, down = rng.normal(size=(side, side - 1)), rng.normal(size=(side - 1, side))
    return graphs.GridModel(0.3 * rng.normal(size=(side, side, 2)), 2, across, down)


@settings(max_examples=80)
@given(NETWORKS, SEEDS)
def test_every_method_against_enumeration(network, seed):
    evidence = random_evidence(network, seed)
    best = weights(network, evidence).max()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(local, "MOST_SWEEPS", 300)
        for method in EXACT + INEXACT:
            if not best:
                with pytest.raises(SuiteError, match="impossible"):
                    network.mpe(evidence, method=method, rng=seed)
                continue
            found = network.mpe(evidence, method=method, rng=seed)
            assert math.exp(found.log_score) == pytest.approx(weight_of(network, found, evidence))
            assert found.bound >= math.log(best) - 1e-6
            assert found.optimal or method in INEXACT
            assert not found.optimal or found.log_score == pytest.approx(math.log(best), abs=1e-6)


@given(NETWORKS, SEEDS)
def test_marginal_map_equals_enumeration(network, seed):
    evidence, count = random_evidence(network, seed), 1 + seed % len(network.variables)
    joint = weights(network, evidence)
    table = joint.sum(axis=tuple(range(count, joint.ndim)))
    if table.any():
        found = network.marginal_map(list(network.variables[:count]), evidence)
        chosen = table[tuple(network.states[name].index(state) for name, state in found.assignment.items())]
        assert [math.exp(found.log_score), chosen, found.probability * table.sum()] == pytest.approx([table.max()] * 3)


@settings(max_examples=100)
@given(SEEDS, st.sampled_from([1, 100]), st.booleans())
def test_graph_cuts_equal_enumeration(seed, scale, zeros):
    rng = np.random.default_rng(seed)
    factors = [(i, np.exp(rng.normal(size=2) * rng.choice([1e-5, 1, scale / 3]))) for i in range(6)]
    for _ in range(7):
        logs = rng.normal(size=(2, 2))
        table = np.exp(logs if logs.trace() > logs[::-1].trace() else logs[::-1])
        if zeros:
            table *= [[[1, 0], [1, 1]], [[1, 0], [0, 1]], [[0, 0], [1, 1]], [[1, 0], [1, 0]], np.ones((2, 2))][
                rng.integers(5)
            ]
        factors.append((rng.permutation(6)[:2].tolist(), table))
    network, evidence = graphs.MarkovNetwork(factors), {0: 1} if seed % 2 else {}
    if best := weights(network, evidence).max():
        found = network.mpe(evidence, method="graph_cut")
        assert found.optimal and found.log_score == pytest.approx(math.log(best), abs=1e-6)
    else:
        with pytest.raises(SuiteError, match="impossible|no distribution"):
            network.mpe(evidence, method="graph-cut")


def test_a_cut_is_exact_when_capacities_span_more_than_32_bits():
    unary = np.random.default_rng(0).normal(size=(3, 3, 2))
    unary[0, 0, 0] = -1e13
    grid = graphs.GridModel(unary, 0.8)
    best = max(grid.log_score(np.reshape(x, (3, 3))) for x in itertools.product((0, 1), repeat=9))
    found = grid.mpe(method="graph-cut")
    assert found.optimal and found.log_score == pytest.approx(best, abs=1e-9)


def test_branching_with_loose_bounds_and_annealing_reach_the_optimum(monkeypatch):
    monkeypatch.setattr(branching, "BOUND_ENTRIES", 400)
    grid = spin_glass(7)
    best, searched = grid.mpe(method="elimination"), grid.mpe(method="branch-and-bound", rng=0)
    assert searched.optimal and grid.mpe(method="local-search", rng=0).log_score < best.log_score - 0.01
    assert [searched.log_score, grid.mpe(method="annealing", rng=0).log_score] == pytest.approx([best.log_score] * 2)
    assert list(grid.to_network().mpe().assignment.values()) == best.assignment.ravel().tolist()


@pytest.mark.parametrize("method", ["auto", "ilp", "lp", "branch-and-bound", "annealing", "gibbs", "local-search"])
def test_a_time_limit_gives_the_best_so_far(method):
    grid = spin_glass(40)
    found = grid.mpe(method=method, time_limit=1e-4, rng=0)
    assert found.timed_out and not found.optimal and "not proven" in repr(found)
    assert found.bound > found.log_score == pytest.approx(grid.log_score(found.assignment))


def test_the_known_cases():
    assert TINY.mpe({"B": "b0"}).assignment == {"A": "a0"}
    network = graphs.BayesianNetwork({"A": {0: 0.4, 1: 0.6}, "B | A": {0: {0: 0.99, 1: 0.01}, 1: [0.5, 0.5]}})
    assert (network.marginal_map("A").assignment, network.mpe().assignment) == ({"A": 1}, {"A": 0, "B": 0})
    twice = graphs.MarkovNetwork([("A", [2, 1]), ("A", [2, 1]), (("A", "B"), [[1, 1], [3, 2.9]])])
    assert twice.marginal_map("A").assignment == {"A": 0}
    chain = graphs.MarkovNetwork({(i, i + 1): [[1, 3], [2, 1]] for i in range(39)})
    assert chain.mpe().log_score == pytest.approx(20 * math.log(3) + 19 * math.log(2))


@pytest.mark.parametrize(
    ("name", "best"), [("Grids_11", 387.8948), ("Grids_12", 695.8249), ("Segmentation_11", -56.0368)]
)
def test_the_published_optima_are_proven(shared, name, best):
    found = graphs.read(shared / f"data/uai/{name}.uai").mpe()
    assert found.optimal and found.log_score == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize("name", ["alarm", "hepar2", "win95pts", "andes"])
def test_two_exact_methods_agree_on_real_networks(shared, name):
    network = graphs.read(shared / f"data/networks/{name}.bif.gz")
    evidence = network.sample(1, rng=0).to_frame().iloc[0, -8:]
    found, other = network.mpe(evidence), network.mpe(evidence, method="branch-and-bound", rng=0)
    assert found.optimal and other.optimal and found.log_score == pytest.approx(other.log_score)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: graphs.MarkovNetwork({("A", "B"): [[1, 2], [2, 1]]}).mpe(method="graph-cut"),
            "'A', 'B' is not submodular",
        ),
        (
            lambda: graphs.MarkovNetwork({("A", "B"): np.ones((2, 3))}).mpe(method="graph-cut"),
            "over 'A', 'B' has the shape",
        ),
        (lambda: TINY.mpe(method="anealing"), "Did you mean 'annealing'"),
        (lambda: TINY.mpe(time_limit=0), "time_limit"),
        (lambda: graphs.GridModel(np.ones((2, 2))), "rows, columns, labels"),
        (lambda: graphs.GridModel(np.full((2, 2, 2), np.nan)), r"nan at \(0, 0, 0\)"),
        (lambda: graphs.GridModel(np.ones((2, 2, 2)), across=np.ones((2, 2))), r"\(2, 1\)"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(SuiteError, match=message):
        call()


def test_the_command(tmp_path):
    TINY.write(tmp_path / "n.bif")
    found = data("query", tmp_path / "n.bif", "--map", "--given", "B=b0", "--report", tmp_path / "r.html")
    assert (found["assignment"], found["optimal"], found["log_score"]) == (
        {"A": "a0"},
        True,
        pytest.approx(math.log(0.27)),
    )
    assert run("query", tmp_path / "n.bif", "--map", "--samples", 5).code == 2


@pytest.mark.parametrize("method", ["local-search", "elimination"])
def test_a_search_among_many_zeros_finds_a_possible_assignment(shared, method):
    network = graphs.read(shared / "data/networks/munin1.bif.gz")
    leaves = [name for name in network.variables if name not in dict(network.edges)]
    evidence = network.sample(1, rng=1).to_frame().iloc[0][leaves[::2]].to_dict()
    found = network.mpe(evidence, method=method, time_limit=1e-4, rng=0)
    assert found.log_score == pytest.approx(network.log_evidence(evidence | found.assignment))
