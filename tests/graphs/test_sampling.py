import math

import numpy as np
import pytest

from suite import SuiteError, graphs
from suite.core._arviz import az
from suite.graphs.inference.sweeps import blocks
from tests.commands import data
from tests.graphs.enumeration import posterior, random_evidence, random_network, weights
from tests.graphs.test_exact import TINY

ASIA = graphs.examples.asia()
SAMPLERS = {
    "forward": {"method": "forward"},
    "rejection": {"method": "rejection"},
    "weighting": {"method": "likelihood_weighting"},
    "importance": {"method": "importance"},
    "blocked": {"method": "gibbs"},
    "single": {"method": "gibbs", "block": False},
}


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_estimates_are_within_four_errors_and_intervals_cover(sampler):
    covered = []
    for seed in range(160):
        network = random_network(seed, directed=seed % 2, zeros=0.1 * (seed % 3 == 0), size=5)
        evidence = {} if sampler == "forward" else random_evidence(network, seed)
        free = [name for name, states in network.states.items() if name not in evidence and len(states) > 1]
        mass = weights(network, evidence).sum()
        if not free or mass < 0.01 * weights(network).sum():
            continue
        draws = network.sample(4000, evidence, rng=seed, **SAMPLERS[sampler])
        row, truth = draws.estimate(free[0]).summary().iloc[0], posterior(network, free[:1], evidence)[0]
        assert abs(row["probability"] - truth) <= 4 * row["se"]
        if 0 < truth < 1:
            covered.append(row["low"] <= truth <= row["high"])
        if sampler in ("rejection", "weighting", "importance"):
            assert abs(draws.log_z - math.log(mass)) <= 4 * draws.log_z_error + 1e-3
    assert len(covered) > 80 and abs(np.mean(covered) - 0.95) < 3 * math.sqrt(0.95 * 0.05 / len(covered))


def test_importance_sampling_with_a_proposal_plain_and_normalised():
    draws = TINY.sample(20_000, {"B": "b0"}, proposal={"A": {"a1": 0.4, "a0": 0.6}}, rng=0)
    plain, normalised = draws.estimate("A", normalised=False), draws.estimate("A")
    assert plain.standard_error["a0"] == pytest.approx(0.27 / 0.6 * math.sqrt(0.24 / 20_000), rel=0.02)
    assert abs(plain["a0"] - 0.27) < 4 * plain.standard_error["a0"]
    assert abs(normalised["a0"] - 27 / 41) < 4 * normalised.standard_error["a0"]
    frame = draws.to_frame()
    assert frame["weight"][frame["A"] == "a0"].sum() == pytest.approx(normalised["a0"])


@pytest.mark.parametrize("block", [True, False])
def test_gibbs_crosses_a_logical_or(block):
    draws = ASIA.sample(20_001, method="gibbs", block=block, rng=0)
    found = draws.estimate("either")
    assert abs(found["yes"] - 0.064828) < 4 * found.standard_error["yes"] < 0.02 and len(draws.to_frame()) == 20_001
    assert az.summary(draws.to_arviz("either"), round_to="none")["mean"].iloc[0] == pytest.approx(
        found["yes"], rel=1e-4
    )


def test_open_blocks_give_the_exact_marginals(shared, monkeypatch):
    monkeypatch.setattr(blocks, "LARGEST_COST", 700)
    monkeypatch.setattr(blocks, "OPTIONAL_COST", 700)
    alarm, evidence = graphs.read(shared / "data/networks/alarm.bif.gz"), {"BP": "LOW", "CVP": "HIGH"}
    draws = alarm.sample(40_000, evidence, method="gibbs", rng=0)
    table = draws.summary(variables=["LVFAILURE", "HYPOVOLEMIA", "TPR", "CO", "HR", "CATECHOL"]).merge(
        alarm.marginals(evidence).summary(), on=["variable", "state"]
    )
    assert draws.posterior("HR").from_chains and len(table) == 15
    assert (abs(table["probability_x"] - table["probability_y"]) < 4.5 * table["se"]).all()


def test_stuck_chains_are_refused_and_blocking_frees_them(tmp_path):
    sticky = graphs.MarkovNetwork({"A": [1, 3], ("A", "B"): [[1, 1e-9], [1e-9, 1]]})
    draws = sticky.sample(2000, method="gibbs", block=False, rng=0)
    with pytest.raises(SuiteError, match="chains disagree"):
        draws.estimate("A")
    assert "support no estimate" in draws.report(tmp_path / "r.html").read_text()
    assert sticky.sample(2000, method="gibbs", rng=0).estimate("A")[1] == pytest.approx(0.75, abs=4 * 0.0097)


@pytest.mark.parametrize(("prior", "message"), [(1e-7, "of the weight that there is"), (2e-3, "count as")])
def test_weights_that_miss_or_collapse_are_refused(prior, message):
    rare = graphs.BayesianNetwork({"A": {"y": prior, "n": 1 - prior}, "B | A": {"y": {"y": 1, "n": 0}, "n": [1e-9, 1]}})
    with pytest.raises(SuiteError, match=message):
        rare.sample(2000, {"B": "y"}, method="likelihood-weighting", rng=0).estimate("A")
    assert rare.sample(2000, {"B": "y"}, rng=0).estimate("A")["y"] > 0.98


@pytest.mark.parametrize("method", ["auto", "rejection", "likelihood-weighting", "importance", "gibbs"])
def test_impossible_evidence_is_refused(method):
    with pytest.raises(SuiteError, match="impossible"):
        ASIA.sample(100, {"tub": "yes", "either": "no"}, method=method, rng=0)


def test_bad_input_is_refused():
    with pytest.raises(SuiteError, match="rules out a case"):
        TINY.sample(10, proposal={"A": {"a0": 1, "a1": 0}})
    with pytest.raises(SuiteError, match="takes no evidence"):
        TINY.sample(10, {"B": "b0"}, method="forward")


def test_the_command(tmp_path):
    TINY.write(tmp_path / "n.bif")
    found = data(
        "query", tmp_path / "n.bif", "A", "--given", "B=b0", "--samples", 4000, "--report", tmp_path / "r.html"
    )
    assert abs(found["summary"][0]["probability"] - 27 / 41) < 4 * found["summary"][0]["se"] < 0.04
