"""pgmpy's variable elimination and the compiled plan: who answers, and that they agree."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

from suite import ImpossibleEvidence, NotApplicable, SuiteError, TooLarge, graphs
from suite.core.quiet import quiet
from tests.commands import run
from tests.conftest import SHARED
from tests.graphs.enumeration import NETWORKS, SEEDS, posterior, random_evidence, weights

with quiet():
    from pgmpy import config
    from pgmpy.inference import VariableElimination

FOLDERS = ("data/networks", "data/formats", "data/uai", "cases/networks")
FILES = [
    file
    for folder in FOLDERS
    for file in sorted((SHARED / folder).glob("*"))
    if file.suffix not in (".MAR", ".evid") and not file.name.startswith("refuse-") and file.name != "Pinball.xdsl"
]
ASIA, SEEN = graphs.examples.asia(), {"xray": "yes", "smoke": "no"}


@pytest.fixture
def asked(monkeypatch):
    """The questions that reach pgmpy."""
    calls, query = [], VariableElimination.query
    monkeypatch.setattr(VariableElimination, "query", lambda *a, **k: calls.append(a[1]) or query(*a, **k))
    return calls


def test_the_default_query_on_alarm_is_pgmpy_s_own(shared, asked):
    alarm = graphs.read(shared / "data/networks/alarm.bif.gz")
    compiled = alarm.query("LVFAILURE", {"BP": "LOW"}, engine="compiled")
    assert not asked
    default = alarm.query("LVFAILURE", {"BP": "LOW"})
    assert len(asked) == 1
    stock = VariableElimination(alarm.to_pgmpy()).query(["LVFAILURE"], {"BP": "LOW"}, show_progress=False)
    np.testing.assert_allclose([default.values, compiled.values], [stock.values] * 2, rtol=1e-12)


@pytest.mark.parametrize(
    ("call", "default"),
    [
        (lambda **x: ASIA.log_evidence(SEEN, **x), True),
        (lambda **x: ASIA.explain("lung", SEEN, **x).posterior.values, True),
        (lambda **x: ASIA.marginals(SEEN, **x).summary()["probability"], False),
        (lambda **x: ASIA.predict_proba(pd.DataFrame([SEEN, {"dysp": "no"}, SEEN, {}]), "lung", **x), False),
        (lambda **x: ASIA.log_likelihood(pd.DataFrame([SEEN, {"either": "no", "tub": "yes"}]), **x), False),
        (lambda **x: ASIA.score(pd.DataFrame([SEEN]), "lung", **x).expected, False),
    ],
)
def test_each_call_takes_an_engine_and_bulk_jobs_default_to_the_compiled_one(call, default, asked):
    compiled = call(engine="compiled")
    assert not asked
    np.testing.assert_allclose(call(), compiled)
    assert bool(asked) == default
    asked.clear()
    np.testing.assert_allclose(call(engine="PGMPY"), compiled)
    assert asked
    with pytest.raises(SuiteError, match="Did you mean 'compiled'"):
        call(engine="compile")


@given(NETWORKS, SEEDS)
def test_both_engines_agree_with_enumeration(network, seed):
    evidence, names = random_evidence(network, seed), list(network.variables[: 1 + seed % 2])
    mass, total = weights(network, evidence).sum(), weights(network, {}).sum()
    for engine in ("auto", "compiled"):
        if mass:
            found = network.query(names, evidence, engine=engine).values
            np.testing.assert_allclose(found, posterior(network, names, evidence), atol=1e-12)
            assert network.log_evidence(evidence, engine=engine) == pytest.approx(math.log(mass / total), abs=1e-9)
        else:
            with pytest.raises(ImpossibleEvidence):
                network.query(names, evidence, engine=engine)


def test_the_shared_networks_are_found(shared):
    assert len(FILES) >= 29


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_the_engines_agree_on_every_shared_network(file):
    network, rng, compared = graphs.read(file), np.random.default_rng(0), 0
    names = list(network.variables)
    case = network.sample(1, rng=0).to_frame().iloc[0] if len(names) > 200 else network.mpe(rng=0).assignment
    for size in (0, 1, 2, 5, 5, 5, len(names) // 2, 9 * len(names) // 10):
        target, *seen = (names[at] for at in rng.permutation(len(names))[: size + 1])
        evidence = {name: case[name] for name in seen}
        try:
            theirs = network.query(target, evidence, engine="pgmpy")
        except (NotApplicable, TooLarge):
            continue
        np.testing.assert_allclose(theirs.values, network.query(target, evidence, engine="compiled").values, atol=1e-12)
        masses = [network.log_evidence(evidence, engine=engine) for engine in ("auto", "compiled")]
        assert masses[0] == pytest.approx(masses[1], abs=1e-9)
        compared += 1
    assert compared


def naive(features):
    tables = {f"F{at} | C": {"a": {0: 0.4, 1: 0.6}, "b": [0.6, 0.4]} for at in range(features)}
    return graphs.BayesianNetwork({"C": {"a": 0.5, "b": 0.5}, **tables})


def chain(length, strength):
    return graphs.MarkovNetwork([((at, at + 1), np.exp(strength * np.eye(2))) for at in range(length)])


DOUBLED = graphs.MarkovNetwork([("A", [2, 1]), ("A", [2, 1]), (("A", "B"), [[1, 1], [3, 2.9]])])


@pytest.mark.parametrize(
    ("network", "question", "expected", "refusal", "reason"),
    [
        (
            naive(1201),
            {"variables": "C", "evidence": {f"F{at}": 1 - at % 2 for at in range(1201)}},
            0.6,
            NotApplicable,
            "underflow",
        ),
        (chain(200, 5), {"variables": 0}, 0.5, NotApplicable, "overflow"),
        (DOUBLED, {"variables": "A"}, 8 / 13.9, NotApplicable, "duplicate"),
        (naive(1), {"variables": "F0", "order": ["C"]}, 0.5, NotApplicable, "order"),
        (naive(1), {"variables": "F0", "order": "min-fill"}, 0.5, NotApplicable, "order"),
    ],
)
def test_where_pgmpy_is_unsound_it_is_passed_over_or_refused(network, question, expected, refusal, reason, asked):
    assert network.query(**question).values[0] == pytest.approx(expected)
    with pytest.raises(refusal, match=reason):
        network.query(**question, engine="pgmpy")
    assert not asked


@pytest.mark.parametrize(("prior", "likelihood"), [(1e-200, 1e-200), (1e-250, 1e-90), (1e-30, 1e-30)])
@pytest.mark.parametrize("engine", ["auto", "compiled"])
def test_a_tiny_posterior_keeps_its_digits(prior, likelihood, engine):
    rows = {"a": {"x": likelihood, "y": 1}, "b": [likelihood, 1]}
    network = graphs.BayesianNetwork({"A": {"a": prior, "b": 1}, "B | A": rows})
    assert network.query("A", {"B": "x"}, engine=engine)["a"] == pytest.approx(prior, rel=1e-10, abs=0)


def test_an_order_that_is_too_large_for_pgmpy_is_seen_beforehand(asked):
    dense = graphs.MarkovNetwork([((a, b), [[1.1, 1], [1, 1.1]]) for a in range(32) for b in range(a)])
    with pytest.raises(TooLarge, match="pgmpy chooses"):
        dense.query(0, engine="pgmpy")
    with pytest.raises(TooLarge, match="sampling"):
        dense.query(0)
    assert not asked


def test_impossible_evidence_that_is_separated_from_the_question_is_refused(asked):
    with pytest.raises(ImpossibleEvidence):
        ASIA.query("bronc", {"smoke": "yes", "tub": "yes", "either": "no"}, engine="pgmpy")
    assert asked and ASIA.log_evidence({"tub": "yes", "either": "no"}, engine="pgmpy") == -math.inf


def test_a_program_s_own_pgmpy_settings_do_not_round_the_answer(asked):
    config.set_dtype("float32")
    try:
        assert ASIA.query("tub")["yes"] == pytest.approx(0.0104, rel=1e-14) and not asked
    finally:
        config.set_dtype("float64")


def test_commands_default_to_the_compiled_engine(tmp_path, asked):
    ASIA.write(file := tmp_path / "asia.bif")
    pd.DataFrame([SEEN]).to_csv(table := tmp_path / "cases.csv", index=False)
    for words in (["query", file, "lung"], ["query", file], ["predict", file, table, "--target", "lung"]):
        asked.clear()
        compiled = pd.DataFrame(json.loads(run(*words, "--json").out)["summary"])
        assert not asked
        pd.testing.assert_frame_equal(
            pd.DataFrame(json.loads(run(*words, "--json", "--engine", "pgmpy").out)["summary"]), compiled
        )
        assert asked
    assert "--engine is for" in run("query", file, "--map", "--engine", "pgmpy").err
