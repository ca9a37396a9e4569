import math

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from suite import SuiteError, graphs
from suite.graphs.inference.exact import marginals
from suite.graphs.inference.exact.cases import Cases
from tests.commands import data, run
from tests.graphs.enumeration import NETWORKS, SEEDS, posterior, random_evidence, weights

TINY = graphs.BayesianNetwork({"A": {"a0": 0.3, "a1": 0.7}, "B | A": {"a0": {"b0": 0.9, "b1": 0.1}, "a1": [0.2, 0.8]}})


def every_way(network, variable, evidence):
    """One posterior by elimination, by the plan in reverse, and as a row."""
    row = network.predict_proba(pd.DataFrame([evidence]), variable).to_numpy()[0] if evidence else None
    found = [network.query(variable, evidence).values, network.marginals(evidence)[variable].values, row]
    return [list(values) for values in found if values is not None]


@settings(max_examples=150)
@given(NETWORKS, SEEDS, st.sampled_from(["auto", "min-fill", "min-weight", "min-neighbours", "own"]), st.booleans())
def test_queries_equal_enumeration(network, seed, order, one_plan):
    evidence, asked = random_evidence(network, seed), list(network.variables[::-1][: 1 + seed % 3])
    order = list(network.variables) if order == "own" else order
    mass, total = weights(network, evidence).sum(), weights(network).sum()
    assert math.exp(network.log_partition()) == pytest.approx(total)
    assert math.exp(network.log_evidence(evidence)) == pytest.approx(mass / total)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(marginals, "REUSABLE_OPERATIONS", 10**9 * one_plan)
        if not mass:
            for ask in (lambda: network.query(asked, evidence, order=order), lambda: network.marginals(evidence)):
                with pytest.raises(SuiteError, match="impossible"):
                    ask()
            return
        np.testing.assert_allclose(
            network.query(asked, evidence, order=order).values, posterior(network, asked, evidence), atol=1e-12
        )
        for name, found in network.marginals(evidence).items():
            np.testing.assert_allclose(found.values, posterior(network, [name], evidence), atol=1e-12)


@settings(max_examples=80)
@given(NETWORKS.filter(lambda network: len(network.variables) > 1), SEEDS)
def test_rows_equal_enumeration(network, seed):
    target, complete, *_ = network.variables
    cases = [
        random_evidence(network, seed + i, soft=False) | {complete: network.states[complete][-1]} for i in range(20)
    ]
    cases = [{name: state for name, state in case.items() if name != target} for case in cases]
    frame = pd.DataFrame(cases, index=range(20, 0, -1))
    masses = np.array([weights(network, case).sum() for case in cases])
    np.testing.assert_allclose(np.exp(network.log_likelihood(frame)), masses / weights(network).sum(), atol=1e-12)
    if masses.any():
        found = network.predict_proba(frame[masses > 0], target)
        expected = [posterior(network, [target], case) for case, mass in zip(cases, masses, strict=True) if mass]
        np.testing.assert_allclose(found, expected, atol=1e-12)
        assert list(found.index) == list(frame.index[masses > 0]) and tuple(found.columns) == network.states[target]


@given(NETWORKS, SEEDS)
def test_the_plan_gives_each_factor_s_belief_for_tables_that_vary(network, seed):
    evidence = random_evidence(network, seed, soft=False)
    observed = network.model.positions(list(evidence))
    cases = Cases(network.model, observed, observed[:1], beliefs="factors", drawn=True)
    codes = np.array([[network.states[name].index(state)] * 2 for name, state in evidence.items()]).reshape(-1, 2)
    log_mass, (_, *beliefs) = cases.run(
        cases.indicators(codes), 2, [np.stack([x, 3 * x], axis=-1) for x in network.model.tables]
    )
    mass = weights(network, evidence).sum()
    np.testing.assert_allclose(np.exp(log_mass), [mass, mass * 3 ** len(network.model.tables)])
    for factor, belief in zip(network.factors, beliefs, strict=True) if mass else ():
        np.testing.assert_allclose(belief[..., 1], posterior(network, factor.variables, evidence), atol=1e-12)


@pytest.mark.parametrize("likelihoods", [[(0.1, 0.1)] * 1100, [(0.9, 0.1)] * 550 + [(0.1, 0.9)] * 550])
def test_long_evidence_does_not_underflow(likelihoods):
    children = {f"c{i} | A": {"x": {"on": p, "off": 1 - p}, "y": [q, 1 - q]} for i, (p, q) in enumerate(likelihoods)}
    network = graphs.BayesianNetwork({"A": {"x": 0.3, "y": 0.7}, **children})
    evidence = {f"c{i}": "on" for i in range(1100)}
    assert every_way(network, "A", evidence) == [pytest.approx([0.3, 0.7])] * 3
    expected = np.log(likelihoods)[:, 0].sum()
    assert [network.log_evidence(evidence), *network.log_likelihood(pd.DataFrame([evidence]))] == pytest.approx(
        [expected] * 2
    )


def test_a_long_chain_does_not_overflow():
    chain = graphs.MarkovNetwork({(i, i + 1): np.exp([[5, 0], [0, 5]]) for i in range(200)})
    assert every_way(chain, 100, {}) == [pytest.approx([0.5, 0.5])] * 2
    assert chain.log_partition() == pytest.approx(math.log(2) + 200 * np.logaddexp(5, 0))


def test_duplicate_factors_both_count():
    network = graphs.MarkovNetwork([("A", [2, 1]), ("A", [2, 1]), (("A", "B"), [[1, 1], [3, 2.9]])])
    assert [values[0] for values in every_way(network, "A", {})] == pytest.approx([8 / 13.9] * 2)


def test_impossible_evidence_is_refused_and_its_rows_named():
    asia, evidence = graphs.examples.asia(), {"tub": "yes", "either": "no"}
    with pytest.raises(SuiteError, match="impossible.*tub = yes, either = no"):
        asia.query("smoke", evidence)
    with pytest.raises(SuiteError, match="impossible in 1 row: 'second'"):
        asia.predict(pd.DataFrame([{"tub": "no"}, evidence], index=["first", "second"]), "smoke")


@pytest.mark.parametrize("states", [("1", "0"), ("TRUE", "FALSE"), ("None", "NA"), ("Aa", "AA")])
def test_states_are_matched_by_name_through_a_file(states, tmp_path):
    network = graphs.BayesianNetwork.from_arrays(
        {"A": ["a0", "a1"], "B": states}, TINY.parents, dict(zip("AB", TINY.model.tables, strict=True))
    )
    (tmp_path / "t.csv").write_text(f"id, b\n9,{states[1]}\n3,\n5,{states[0]}\n")
    assert list(network.predict_proba(tmp_path / "t.csv", "a")["a0"]) == pytest.approx([3 / 59, 0.3, 27 / 41])
    assert list(network.predict(tmp_path / "t.csv", "A")) == ["a1", "a1", "a0"]


def test_tables_are_aligned_by_name():
    table = pd.DataFrame({"b1": [0.8, 0.1], "A": ["a1", "a0"], "b0": [0.2, 0.9]})
    for cpd in (table, TINY.cpd("B"), {"a1": {"b1": 0.8, "b0": 0.2}, "a0": {"b0": 0.9, "b1": 0.1}}):
        network = graphs.BayesianNetwork({"B | A": cpd, "A": TINY.cpd("A")})
        assert network.query("A", {"B": "b0"})["a0"] == pytest.approx(27 / 41)
    assert TINY.parameter_count == 3 and TINY.factor_graph().number_of_edges() == 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TINY.query("C"), "'A', 'B'"),
        (lambda: TINY.query_posterior("A"), "graphs.fit"),
        (lambda: TINY.score("t.csv", "A", "./t.csv"), "already used"),
        (lambda: TINY.query("A", {"B": 0}), "'b0', 'b1'"),
        (lambda: TINY.query("A", {"B": {"b0": 1}}), "no entry for 'b1'"),
        (lambda: TINY.query("B", order=[]), "leaves out 'A'"),
        (lambda: TINY.predict(pd.DataFrame({"B": ["b0", "b9"]}), "A"), "'b9' in column 'B', row 1"),
        (lambda: TINY.predict(pd.DataFrame({"Z": [1]}), "A"), "None of the table's columns"),
        (lambda: graphs.BayesianNetwork({"A | B": {"x": {"x": 1}}, "B | A": {"x": {"x": 1}}}), "cycle"),
        (lambda: graphs.BayesianNetwork({"A": {"x": 0.2, "y": 0.6}}), "sum to 0.8"),
        (lambda: graphs.BayesianNetwork({"A": {"x": 1}, "B | Z": {"x": {"x": 1}}}), "parent 'Z'"),
        (lambda: graphs.MarkovNetwork({"A": [1, -1]}), "at least 0"),
        (lambda: graphs.MarkovNetwork([("A", [1, 0]), ("A", [0, 1])]).log_partition(), "no distribution"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(SuiteError, match=message):
        call()


def test_a_query_that_is_too_wide_is_refused_before_allocating():
    side = 40
    edges = [(i, j) for i in range(side**2) for j in (i + 1, i + side) if j < side**2]
    grid = graphs.MarkovNetwork(dict.fromkeys(edges, np.array([[2, 1], [1, 2]])))
    for ask in (lambda: grid.query(0), grid.marginals):
        with pytest.raises(SuiteError, match=r"table of [\d,]+ entries.*sampl"):
            ask()


def test_the_steps_of_an_elimination():
    chain = graphs.MarkovNetwork({("A", "B"): np.ones((2, 3)), ("B", "C"): np.ones((3, 4))})
    good, bad = chain.elimination("C"), chain.elimination("C", order=["B", "A"])
    assert (good.order, good.cost, good.width, bad.cost, bad.width) == (("A", "B"), 6 + 12, 1, 24 + 8, 2)
    assert list(good.summary()["factors"]) == ["f(A, B)", "f(B, C) t1(B)"]


@pytest.mark.parametrize("name", ["DBN_11", "Grids_11", "Grids_12", "Promedus_24", "Segmentation_11"])
def test_marginals_match_the_published_ones(shared, name):
    path = shared / f"data/uai/{name}.uai"
    network = graphs.read(path)
    found = network.marginals(graphs.read_evidence(f"{path}.evid", network))
    published = [float(word) for word in path.with_suffix(".uai.MAR").read_text().split()[2:]]
    assert [x for d in found.values() for x in (len(d.values), *d.values)] == pytest.approx(published, abs=1e-5)


def test_the_query_command(shared, tmp_path):
    command = [
        "query",
        shared / "data/networks/alarm.bif.gz",
        "LVFAILURE",
        "--given",
        "HISTORY=TRUE",
        "--given",
        "CVP=HIGH",
        "--given",
        "BP=LOW",
    ]
    assert "TRUE    0.417165" in run(*command, "--steps", "--report", tmp_path / "r.html").out
    assert data(*command)["summary"][0]["probability"] == pytest.approx(0.417165, abs=5e-7)
    assert run(*command, "--given", "BP=lo").code == 2


def test_the_predict_command_keeps_text_as_text(tmp_path):
    TINY.write(tmp_path / "n.bif")
    (tmp_path / "t.csv").write_text("=note,B\n=1+1,b0\n-3,\n@x,b1\n")
    command = ["predict", tmp_path / "n.bif", tmp_path / "t.csv", "--target", "A"]
    assert data(*command, "--report", tmp_path / "r.html")["predictions"][0] == pytest.approx(
        {"row": 2, "a0": 27 / 41, "a1": 14 / 41}
    )
    for name in ("o.csv", "o.xlsx", "o.parquet"):
        assert run(*command, "--out", tmp_path / name).code == 0
    assert pd.read_csv(tmp_path / "o.csv")["'=note"].tolist() == ["'=1+1", "-3", "'@x"]
    assert [(cell.value, cell.data_type) for cell in openpyxl.load_workbook(tmp_path / "o.xlsx").active["A"][:2]] == [
        ("=note", "s"),
        ("=1+1", "s"),
    ]
    assert pd.read_parquet(tmp_path / "o.parquet")["predicted A"].tolist() == ["a0", "a1", "a1"]


def test_empty_evidence_is_unobserved_and_invisible_differences_are_forgiven():
    assert [TINY.query("A", {"B": empty})["a0"] for empty in (None, np.nan, pd.NA)] == pytest.approx([0.3] * 3)
    network = graphs.BayesianNetwork({"A": {"Süd Ost": 0.25, "x": 0.75}})
    assert network.log_likelihood(pd.DataFrame({"A": ["Su\u0308d\xa0Ost"]}))[0] == pytest.approx(math.log(0.25))


@pytest.mark.parametrize(("name", "read"), [("o.xlsx", pd.read_excel), ("o.parquet", pd.read_parquet)])
def test_scoring_writes_a_named_index_and_any_other_column(name, read, tmp_path):
    others = {"when": pd.to_datetime(["2020-01-01"] * 2, utc=True), "tags": [[1], [2]], "mixed": [1, "a"]}
    index = pd.MultiIndex.from_tuples([("p", 1), ("q", 2)], names=["patient", "visit"])
    scores = TINY.score(pd.DataFrame({"B": ["b0", None]} | others, index), "A", tmp_path / name)
    written = read(tmp_path / name)
    assert written["patient"].tolist() == ["p", "q"] and written["P(A=a0)"].tolist() == pytest.approx([27 / 41, 0.3])
    assert scores.checks[0].passed and list(map(str, written["mixed"])) == ["1", "a"]
