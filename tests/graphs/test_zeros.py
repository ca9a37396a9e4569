"""Networks full of zeros: possible evidence is always answered, and only impossible evidence is called so."""

import math
from itertools import combinations

import numpy as np
import pytest

from suite import ImpossibleEvidence, SuiteError, TooLarge, graphs
from suite.graphs.inference.map import local
from suite.graphs.inference.sampling import evidence as sampling_evidence
from suite.graphs.inference.sampling import guided
from suite.graphs.inference.sweeps import blocks, starts
from suite.graphs.model.evidence import Observed
from suite.graphs.model.logs import LogModel
from tests.graphs.constrained import all_possible, colouring, leaf_evidence, pedigree
from tests.graphs.enumeration import posterior, random_evidence, random_network, weights

SEARCHES = ["local-search", "annealing", "gibbs", "lp", "branch-and-bound"]


@pytest.fixture(autouse=True)
def short_searches(monkeypatch):
    monkeypatch.setattr(local, "MOST_SWEEPS", 20)


@pytest.fixture
def no_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "LARGEST_COST", 1)
    monkeypatch.setattr(blocks, "OPTIONAL_COST", 1)


def clique(size, colours):
    return graphs.MarkovNetwork([(pair, 1 - np.eye(colours)) for pair in combinations(range(size), 2)])


@pytest.mark.parametrize("steps", [1, starts.SLICE_STEPS], ids=["eliminating", "backtracking"])
def test_a_start_is_found_exactly_when_enumeration_has_one(monkeypatch, steps):
    monkeypatch.setattr(starts, "SLICE_STEPS", steps)
    monkeypatch.setattr(LogModel, "entries", 0)
    outcomes = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        scopes = [rng.permutation(9)[: rng.integers(2, 4)].tolist() for _ in range(20)]
        network = graphs.MarkovNetwork([(x, 1.0 * (rng.random([3] * len(x)) > 0.36)) for x in scopes])
        model = LogModel.of(Observed.of(network.model))
        start = starts.possible_start(model, rng, math.inf, np.zeros(len(model.cards), int) if seed % 2 else None)
        joint = weights(network)
        assert not joint.any() if start is None else joint[tuple(start)] > 0
        outcomes.append(start is None)
    assert 20 < sum(outcomes) < 80


@pytest.mark.parametrize("dense", [False, True])
def test_every_method_against_enumeration(request, dense):
    if dense:
        request.getfixturevalue("no_blocks")
    impossible = 0
    for seed in range(40):
        network = random_network(seed, directed=seed % 2, zeros=0.7, size=7)
        evidence = random_evidence(network, seed)
        calls = [lambda x=x, n=network, e=evidence: n.mpe(e, method=x, rng=0).log_score > -math.inf for x in SEARCHES]
        calls += [
            lambda x=x, n=network, e=evidence: all_possible(n, n.sample(50, e, method=x, burn_in=5, rng=0))
            for x in ("auto", "gibbs")
        ]
        if weights(network, evidence).any():
            assert all(call() for call in calls)
            continue
        impossible += 1
        for call in [*calls, lambda n=network, e=evidence: n.sample(50, e, method="likelihood-weighting", rng=0)]:
            with pytest.raises(ImpossibleEvidence):
                call()
    assert 5 < impossible < 35


@pytest.mark.parametrize("method", ["auto", "local-search", "annealing"])
def test_a_proof_that_takes_many_restarts(method):
    with pytest.raises(ImpossibleEvidence):
        clique(7, 6).mpe(method=method, rng=0)


def test_a_search_that_runs_out_of_time_proves_nothing(monkeypatch):
    monkeypatch.setattr(sampling_evidence, "SEARCH_SECONDS", 0)
    monkeypatch.setattr(starts, "FIRST_SLICES", 1)
    with pytest.raises(SuiteError, match="neither found") as refused:
        clique(16, 15).mpe(method="annealing", time_limit=0.01, rng=0)
    assert not isinstance(refused.value, ImpossibleEvidence)
    with pytest.raises(TooLarge, match="neither found"):
        clique(16, 15).sample(10, rng=0)


@pytest.mark.parametrize("name", ["munin", "munin1", "pathfinder", "win95pts", "pedigree", "colouring"])
def test_large_networks(shared, name):
    if name in ("pedigree", "colouring"):
        network, evidence = pedigree(40, 5, 4) if name == "pedigree" else (colouring(120, 8, 4), {})
    else:
        evidence = leaf_evidence(network := graphs.read(shared / f"data/networks/{name}.bif.gz"))
    found = network.mpe(evidence, method="annealing", rng=0)
    case = evidence | found.assignment
    assert all(factor[tuple(case[x] for x in factor.variables)] > 0 for factor in network.factors)
    assert all_possible(network, network.sample(40, evidence, method="gibbs", burn_in=5, rng=0))


@pytest.mark.parametrize(("entries", "method"), [(guided.MOST_ENTRIES, "gibbs"), (8000, "importance")])
def test_a_pedigree_too_dense_for_blocks_gets_the_exact_marginals(no_blocks, monkeypatch, entries, method):
    monkeypatch.setattr(guided, "MOST_ENTRIES", entries)
    network, evidence = pedigree(7, 4, typed=0.7)
    draws, exact = network.sample(10_000, evidence, rng=0), network.marginals(evidence)
    table = draws.summary().merge(exact.summary(), on=["variable", "state"])
    assert draws.method == method and len(table) > 80
    assert (abs(table["probability_x"] - table["probability_y"]) < 4.5 * table["se"]).all()
    if method == "importance":
        assert abs(draws.log_z - network.log_evidence(evidence)) < 4 * draws.log_z_error < 0.5


def test_chains_among_dense_zeros_are_right_or_refused(no_blocks, monkeypatch):
    monkeypatch.setattr(guided, "MOST_ENTRIES", 1)
    loose = graphs.MarkovNetwork([*clique(4, 6).factors, (0, np.arange(1.0, 7))])
    draws = loose.sample(8000, method="gibbs", rng=0)
    found = draws.estimate(1).summary()
    assert (abs(found["probability"] - posterior(loose, [1])) < 4 * found["se"]).all()
    assert [(check.name, check.passed) for check in draws.checks] == [("chains", True), ("reach", False)]
    with pytest.raises(SuiteError, match="chains disagree"):
        clique(4, 4).sample(800, method="gibbs", rng=0).estimate(1)


@pytest.mark.parametrize("method", ["likelihood-weighting", "importance"])
def test_a_sampler_that_finds_nothing_says_that_the_evidence_is_possible(method):
    network, evidence = pedigree(20, 3, 4)
    with pytest.raises(SuiteError, match="is possible, but too rare for this method"):
        network.sample(100, evidence, method=method, rng=0)
