"""How much each finding moved an answer, against enumeration of every order."""

import itertools
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from hypothesis import assume, given

import suite
from suite import SuiteError, TooLarge, graphs
from suite.graphs.inference.exact import findings, shapley
from tests.commands import data, run
from tests.graphs.enumeration import NETWORKS, SEEDS, posterior, random_evidence, weights
from tests.saved import FOLDER

ASIA = graphs.examples.asia()
SEEN = {"smoke": "yes", "xray": {"yes": 0.9, "no": 0.1}, "dysp": "yes", "asia": "no"}


def enumerated(network, asked, evidence, state):
    """For each finding: the answer without it, with it alone, and its mean gain over all orders."""
    answer = cache(lambda names: posterior(network, asked, {name: evidence[name] for name in names})[state])
    rows = {}
    for name in evidence:
        befores = [frozenset(order[: order.index(name)]) for order in itertools.permutations(evidence)]
        gain = np.mean([answer(before | {name}) - answer(before) for before in befores])
        rows[name] = [answer(frozenset(evidence) - {name}), answer(frozenset([name])), gain]
    return np.array([rows[name] for name in evidence]).reshape(-1, 3)


def figures(table, evidence):
    return table.set_index("variable").loc[list(evidence), ["without", "alone", "contribution"]].to_numpy()


def symptoms(accuracies):
    cpds = {f"s{at} | D": {"yes": {"yes": p, "no": 1 - p}, "no": [1 - p, p]} for at, p in enumerate(accuracies)}
    return graphs.BayesianNetwork({"D": {"yes": 0.3, "no": 0.7}, **cpds})


@given(NETWORKS, SEEDS)
def test_contributions_are_the_mean_gain_over_all_orders(network, seed):
    evidence, rng = random_evidence(network, seed), np.random.default_rng(seed)
    assume(weights(network, evidence).any())
    asked = rng.permutation(network.variables)[: rng.integers(1, 3)].tolist()
    state = tuple(rng.integers(len(network.states[name])) for name in asked)
    why = network.explain(asked, evidence, engine="compiled")
    table = why.findings_for([network.states[name][at] for name, at in zip(asked, state, strict=True)])
    assert figures(table, evidence) == pytest.approx(enumerated(network, asked, evidence, state), abs=1e-10)
    moved = (why.posterior.values - why.prior.values).flat[why.posterior.values.argmax()]
    assert why.findings["contribution"].sum() == pytest.approx(moved, abs=1e-10)


@pytest.mark.parametrize("way", ["numpy", "compiled", "in turn"])
@pytest.mark.parametrize("network", [ASIA, ASIA.moralize()], ids=["directed", "markov"])
def test_every_way_of_answering_agrees_with_evidence_on_the_target(network, way, monkeypatch):
    def refuse(*_, **__):
        raise TooLarge("Too wide.")

    monkeypatch.setattr(findings, "MOST_UNCOMPILED", 10**9 * (way == "numpy"))
    if way == "in turn":
        monkeypatch.setattr(findings, "Cases", refuse)
    asked, evidence = ["lung", "bronc"], SEEN | {"bronc": "no"}
    table = network.explain(asked, evidence, engine="compiled").findings_for(("yes", "no"))
    assert figures(table, evidence) == pytest.approx(enumerated(network, asked, evidence, (0, 1)), abs=1e-10)


@pytest.mark.parametrize("copies", [2, 200])
def test_findings_that_say_the_same_share_the_credit(copies):
    table = symptoms([1.0] * copies).explain("D", {f"s{at}": "yes" for at in range(copies)}, engine="compiled").findings
    assert table["contribution"].to_numpy() == pytest.approx(0.7 / copies)
    assert table["without"].to_numpy() == pytest.approx(1)


def test_estimates_add_up_repeat_and_lie_within_their_errors(monkeypatch):
    network = symptoms([0.5, *np.linspace(0.55, 0.9, 11)])
    evidence = {f"s{at}": "yes" if at % 3 else "no" for at in range(12)}

    def table():
        return network.explain("D", evidence, engine="compiled").findings.set_index("variable").sort_index()

    exact = table()
    monkeypatch.setattr(shapley, "MOST_EXACT", 4)
    estimated = table()
    assert "error" not in exact and estimated.equals(table()) and estimated["error"].max() < 0.02
    assert estimated["contribution"].sum() == pytest.approx(exact["contribution"].sum())
    assert (abs(estimated["contribution"] - exact["contribution"]) <= 4 * estimated["error"]).all()
    assert estimated.loc["s0", "contribution"] == exact.loc["s0", "contribution"] == 0


def test_a_query_that_only_its_evidence_brings_within_reach_is_still_explained(tmp_path):
    names = [f"v{at}" for at in range(30)]
    network = graphs.MarkovNetwork([(pair, [[1.1, 1], [1, 1.1]]) for pair in itertools.combinations(names, 2)])
    why = network.explain("v0", dict.fromkeys(names[1:], 0), engine="compiled")
    assert why.posterior[0] == pytest.approx(1 / (1 + 1.1**-29)) and why.prior is None
    assert why.findings["without"].iloc[0] == pytest.approx(network.query("v0", dict.fromkeys(names[2:], 0))[0])
    assert why.findings["contribution"].isna().all() and not why.checks[0].passed
    why.save(tmp_path / "why.suite")
    assert "too densely" in suite.load(tmp_path / "why.suite").report(tmp_path / "why.html").read_text()


def test_no_evidence_gives_an_empty_table_and_an_unknown_state_is_refused():
    why = ASIA.explain("lung", engine="compiled")
    assert why.findings.empty and not why.checks and "findings" not in repr(why) and why.plot_findings().axes
    with pytest.raises(SuiteError, match="Unknown state 'maybe'"):
        why.findings_for("maybe")
    with pytest.raises(SuiteError, match="one state for each"):
        why.findings_for(["yes", "no"])


def test_an_explanation_that_was_saved_without_findings_has_them():
    why = suite.load(FOLDER / "explanation.suite")
    expected = enumerated(graphs.examples.student(), ["Grade"], why.evidence, why.posterior.values.argmax())
    assert figures(why.findings, why.evidence) == pytest.approx(expected)


def test_the_command_shows_the_findings(tmp_path):
    ASIA.write(file := tmp_path / "asia.bif")
    evidence = {"smoke": "yes", "xray": "yes", "dysp": "yes"}
    asking = ["query", file, "lung", *(f"--given={name}={state}" for name, state in evidence.items())]
    expected = dict(zip(evidence, enumerated(ASIA, ["lung"], evidence, 0)[:, 2], strict=True))
    assert {row["variable"]: row["contribution"] for row in data(*asking)["findings"]} == pytest.approx(expected)
    assert "The findings moved P(lung = yes) from 0.055" in run(*asking, "--report", tmp_path / "why.html").out
    assert "Why this answer" in (tmp_path / "why.html").read_text()


def test_dozens_of_findings_in_a_small_network_load_no_compiler(tmp_path):
    symptoms([0.6] * 40).write(file := tmp_path / "symptoms.bif")
    asking = ["query", str(file), "D", *(f"--given=s{at}=yes" for at in range(40))]
    code = f"import sys; from tests.commands import run; print(run(*{asking}).out, 'numba' in sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "256 orders" in printed and printed.split()[-1] == "False"
