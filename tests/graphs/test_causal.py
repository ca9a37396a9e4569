"""Interventions, adjustment sets and effects, against enumeration, pgmpy and simulated truths."""

from itertools import combinations, permutations, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from scipy.special import expit

import suite
from suite import NotApplicable, SuiteError, graphs
from suite.core.quiet import quiet
from suite.graphs.causal import identification, pooling, robust
from tests.commands import data, run
from tests.conftest import SHARED
from tests.graphs import enumeration
from tests.graphs.confounding import LABELS, LINEAR, MEASUREMENTS, Design, covered, normal
from tests.graphs.enumeration import SEEDS, random_evidence, random_network

TRIANGLE = [("a", "x"), ("a", "y"), ("x", "y")]


def truncated(network, variables, evidence, do):
    """The product of every CPD but those of the set variables, which are held at their states."""
    factors = [factor for factor in network.factors if factor.variables[-1] not in do]
    return enumeration.posterior(graphs.MarkovNetwork(factors, states=network.states), variables, evidence | do)


def question(seed, zeros=0.15):
    network, rng = random_network(seed, True, zeros, size=6), np.random.default_rng(seed)
    names = rng.permutation(network.variables).tolist()
    do = {name: str(rng.choice(network.states[name])) for name in names[: rng.integers(1, 3)]}
    return network, names[-1], {k: x for k, x in random_evidence(network, seed).items() if k not in do}, do


def failed(result):
    return [check.name for check in result.checks if not check.passed]


def rows(design=LINEAR, n=2000, seed=0):
    return design.rows(n, np.random.default_rng(seed))


@given(SEEDS)
def test_do_gives_the_truncated_product(seed):
    network, target, evidence, do = question(seed)
    with np.errstate(invalid="ignore"):
        expected = truncated(network, [target], evidence, do)
    if np.isnan(expected).any():
        with pytest.raises(suite.ImpossibleEvidence, match=r"probability of 0, with .* set to"):
            network.query(target, evidence, do=do)
        return
    for engine in ("auto", "compiled"):
        assert network.query(target, evidence, do=do, engine=engine).values == pytest.approx(expected)
    assert network.explain(target, evidence, do=do).posterior.values == pytest.approx(expected)
    assert network.marginals(evidence, do=do)[target].values == pytest.approx(expected)
    assert network.marginal_map(target, evidence, do=do).probability == pytest.approx(expected.max())
    best = truncated(network, network.variables, evidence, do).max()
    assert network.mpe(evidence, do=do).probability == pytest.approx(best)


def test_do_agrees_with_pgmpy():
    """pgmpy is asked only where it is right: one variable set, no evidence, and a target that follows it."""
    from pgmpy.inference import CausalInference

    asked = 0
    for seed in range(12):
        network = random_network(seed, True, zeros=0, size=6)
        with quiet():
            peer = CausalInference(model := network.to_pgmpy())
            for cause in network.variables:
                for target in nx.descendants(model, cause):
                    do = {cause: network.states[cause][0]}
                    expected = peer.query([target], do=do, show_progress=False).values
                    assert network.query(target, do=do).values == pytest.approx(expected)
                    asked += 1
    assert asked > 50


@pytest.mark.parametrize("method", ["auto", "forward", "rejection", "likelihood-weighting", "importance", "gibbs"])
def test_samples_follow_the_intervention(method):
    student, do = graphs.examples.student(), {"Grade": "C"}
    evidence = {} if method == "forward" else {"SAT": "high"}
    drawn = student.sample(4000, evidence, do=do, method=method, rng=0)
    assert set(drawn.to_frame()["Grade"]) == {"C"} and "Grade set to C" in repr(drawn)
    table = drawn.summary().query("variable in ('Intelligence', 'Letter')")
    expected = np.concatenate([truncated(student, [name], evidence, do) for name in table["variable"].unique()])
    assert (abs(table["probability"] - expected) < 4 * table["se"]).all()


def test_draws_of_a_query_leave_out_the_cpd_that_was_set():
    student = graphs.examples.student()
    fitted = graphs.fit(student, student.sample(300, rng=0).to_frame())
    draws = fitted.query_posterior("Letter", do={"Grade": "B"}, draws=20_000, rng=0)["probability"][:, 0]
    a, b = fitted.dirichlet("Letter").loc["B"]
    assert draws.mean() == pytest.approx(a / (a + b), abs=4 * draws.std() / 20_000**0.5)
    assert draws.var() == pytest.approx(a * b / (a + b) ** 2 / (a + b + 1), rel=0.04)
    result = fitted.uncertainty("Letter", {"SAT": "high"}, do={"Grade": "B"}, rng=0)
    assert set(result.sources["variable"]) == {"Letter"} and "Given Grade set to B, SAT = high" in repr(result)


def test_what_was_set_is_told_apart_from_what_was_seen(tmp_path):
    graphs.examples.student().explain("Letter", {"SAT": "high"}, do={"grade": "a"}).save(tmp_path / "x.suite")
    result = suite.load(tmp_path / "x.suite")
    assert repr(result).startswith("Given Grade set to A, SAT = high") and result.evidence == {"SAT": "high"}
    assert "Intervention" in result.report(tmp_path / "x.html").read_text()


def test_a_measurement_is_set_by_a_number():
    fitted = graphs.fit(TRIANGLE, rows(), bins={"a": [0, 1]})
    assert fitted.query("x", do={"a": 0.4}).values == pytest.approx(fitted.cpd("x").loc["(0, 1]"].to_numpy())


def test_a_senseless_intervention_is_refused():
    student = graphs.examples.student()
    with pytest.raises(NotApplicable, match="needs a Bayesian network"):
        student.moralize().query("Letter", do={"Grade": "A"})
    for evidence, do, message in [
        ({"Grade": "B"}, {"Grade": "A"}, "can't also be observed"),
        (None, {"Grade": "Z"}, "Unknown state"),
        (None, {"Grade": None}, "Unknown state"),
        (None, {"Grade": "A", "grade": "B"}, "twice"),
        (None, "Grade", "do is a dict"),
    ]:
        with pytest.raises(SuiteError, match=message):
            student.query("Letter", evidence, do=do)
    same = student.query("Intelligence", {"Grade": "A"}, do={"Grade": "A"})
    assert same.values == pytest.approx(student.query("Intelligence").values)


def blocks(graph, treatment, outcome, names):
    back = nx.restricted_view(graph, [], list(graph.out_edges(treatment)))
    return nx.descendants(graph, treatment).isdisjoint(names) and nx.is_d_separator(back, treatment, outcome, {*names})


def test_adjustment_sets_are_those_of_brute_force():
    counts = []
    for seed in range(150):
        network, rng = random_network(seed, True, size=8), np.random.default_rng(seed)
        graph = nx.DiGraph(network.edges)
        graph.add_nodes_from(network.variables)
        treatment, outcome = rng.permutation(["v5", "v6", "v7"])[:2].tolist()
        hidden = [f"v{at}" for at in range(5) if rng.random() < 0.15]
        free, expected = [name for name in network.variables if name not in (treatment, outcome, *hidden)], []
        for names in (x for size in range(7) for x in combinations(free, size)):
            if not any({*found} <= {*names} for found in expected) and blocks(graph, treatment, outcome, names):
                expected.append(list(names))
        assert network.adjustment_sets(treatment, outcome, hidden=hidden) == expected
        assert [*map(len, network.adjustment_sets(treatment, outcome, hidden=hidden, limit=1))] == [
            *map(len, expected[:1])
        ]
        counts.append(len(expected))
    assert {0, 1, 2, 3} <= set(counts)


def test_a_million_adjustment_sets_are_cut_to_the_limit():
    parents = {"x": [f"a{at}" for at in range(20)], "y": ["x", "c"], "c": [], "d": []}
    parents |= {f"a{at}": [f"b{at}"] for at in range(20)} | {f"b{at}": ["c"] for at in range(20)}
    tables = {name: np.broadcast_to(0.5, [2] * (1 + len(listed))) for name, listed in parents.items()}
    found = graphs.BayesianNetwork.from_arrays(dict.fromkeys(parents, 2), parents, tables).adjustment_sets("x", "y")
    assert found[0] == ["c"] and len({*map(tuple, found)}) == 100 and {*map(len, found[1:])} == {20}


@pytest.mark.parametrize("name", ["alarm", "andes", "munin"])
def test_adjustment_sets_of_large_networks(name, shared):
    network = graphs.read(SHARED / f"data/networks/{name}.bif.gz")
    graph = nx.DiGraph(network.edges)
    treatment, outcome = max(network.edges, key=lambda edge: len(nx.ancestors(graph, edge[0])))
    found = network.adjustment_sets(treatment, outcome)
    assert found and all(blocks(graph, treatment, outcome, names) for names in found[:10])


def equivalents(edges, required):
    def colliders(graph):
        return {(a, b, c) for a, c in graph for b, d in graph if c == d and a < b and not {(a, b), (b, a)} & graph}

    for turns in product([False, True], repeat=len(edges)):
        graph = {(b, a) if turned else (a, b) for (a, b), turned in zip(edges, turns, strict=True)}
        alike = required <= graph and colliders(graph) == colliders({*edges})
        if alike and nx.is_directed_acyclic_graph(nx.DiGraph(list(graph))):
            yield graph


def linear_effects(size, graph, covariance):
    slopes = np.zeros((size, size))
    for child in range(size):
        parents = [a for a, b in graph if b == child]
        slopes[parents, child] = np.linalg.solve(covariance[np.ix_(parents, parents)], covariance[parents, child])
    return np.linalg.inv(np.eye(size) - slopes)


def test_an_edge_is_named_exactly_when_equivalent_graphs_disagree():
    size, seen = 5, set()
    for seed in range(80):
        rng = np.random.default_rng(seed)
        edges = [pair for pair in combinations(range(size), 2) if rng.random() < 0.55]
        slopes = np.zeros((size, size))
        for edge in edges:
            slopes[edge] = rng.uniform(0.5, 1.5)
        total = np.linalg.inv(np.eye(size) - slopes)
        covariance = total.T @ np.diag(rng.uniform(0.5, 1.5, size)) @ total
        rivals = list(equivalents(edges, {edge for edge in edges if rng.random() < 0.2}))
        loose = [edge for edge in edges if any(edge not in graph for graph in rivals)]
        differs = np.ptp([linear_effects(size, graph, covariance) for graph in rivals], axis=0) > 1e-9
        parents = {child: [a for a, b in edges if b == child] for child in range(size)}
        for x, y in permutations(range(size), 2):
            named = identification.deciding_edges(parents, loose, [x], [y])
            assert bool(named) == differs[x, y]
            seen.add((bool(named), any(x in edge for edge in loose)))
    assert seen == {(True, True), (False, True), (False, False)}


@pytest.mark.parametrize(
    ("edges", "identified"),
    [
        ("ux uy xy", False),
        ("ux uy xm my", True),  # The front door.
        ("zx ux uy xy", False),  # An instrument gives only bounds.
        ("ua ux ay xy", True),
        ("wz zx xy uw ux vw vy", True),  # The napkin.
        ("xm my ux um", False),
        ("xu uy", True),
        ("zx zy xy ux uz vz vy", False),
    ],
)
def test_identification_follows_the_textbook_graphs(edges, identified):
    parents = {name: [a for a, b in edges.split() if b == name] for name in edges.replace(" ", "")}
    hidden = [name for name in "uv" if name in parents]
    assert (not identification.confounders(parents, hidden, ["x"], ["y"])) == identified


def test_a_hidden_confounder_is_refused():
    table = rows(LABELS["one label"], 300).drop(columns="a")
    fitted = suite.em.fit_network(TRIANGLE, table, hidden={"a": 2}, restarts=1, rng=0).model
    assert fitted.adjustment_sets("x", "y") == []
    with pytest.raises(NotApplicable, match="isn't identified, since 'a' was never observed"):
        fitted.effect("x", "y")


def test_an_effect_of_labels_is_the_standardised_difference():
    table = rows(LABELS["one label"], 20_000)
    cells = table.groupby(["x", "a"])["y"].agg(["mean", "count"])
    shares = table["a"].value_counts(normalize=True).sort_index()
    risks = [shares @ cells["mean"][x] for x in (1, 0)]
    error = sum(shares**2 @ (cells["mean"] * (1 - cells["mean"]) / cells["count"])[x] for x in (0, 1)) ** 0.5
    fitted = graphs.fit(TRIANGLE, table)
    for effect in (fitted.effect("x", "y", rng=0), fitted.effect("x", "y", table=table, rng=0)):
        assert isinstance(effect, suite.Posterior) and not failed(effect)
        assert effect.risks.summary()["mean"].tolist() == pytest.approx(risks, abs=0.15 * error)
        assert effect["difference"].std() == pytest.approx(error, rel=0.05)


def calibrated(design, n, studies, learned=False):
    """The mean error is within 3.5 of its standard errors of 0, and the coverage within 3 of its own of 95%."""
    found = design.intervals(n, studies, learned)
    unbiased = abs(found[:, 2].mean()) < 3.5 * found[:, 2].std() / studies**0.5
    return unbiased and covered(found).mean() > 0.95 - 3 * (0.95 * 0.05 / studies) ** 0.5


@pytest.mark.parametrize(
    "name", ["labels that interact", "threshold", "cells emptied by the outcome", "weights", "a dose"]
)
def test_intervals_cover_the_true_effect(name):
    assert calibrated((LABELS | MEASUREMENTS)[name], 1000, 40)


def test_sparse_cpds_need_the_pooled_prior(monkeypatch):
    assert calibrated(LABELS["four labels"], 500, 20)
    monkeypatch.setattr(pooling, "_may_pool", lambda *_: False)
    assert not calibrated(LABELS["four labels"], 500, 20)


def test_confounders_that_a_search_dropped_are_adjusted_for(tmp_path):
    design = LABELS["labels that interact"]
    table = rows(design, 1500)
    forbidden = [(a, b) for a in "xy" for b in "abc"]
    fitted = graphs.learn_structure(table, required=[("x", "y")], forbidden=forbidden, max_parents=1).fit(table)
    effect = fitted.effect("x", "y", rng=0)
    assert effect.adjusted == ("a", "b", "c")
    assert effect["difference"].mean() == pytest.approx(design.truth(), abs=3 * effect["difference"].std())
    fitted.save(tmp_path / "x.suite")
    assert "confounders" in failed(suite.load(tmp_path / "x.suite").effect("x", "y", rng=0))


def test_a_long_table_is_fitted_on_a_sample_and_corrected_on_every_row(monkeypatch):
    fitted = graphs.fit(TRIANGLE, rows(n=20_000))
    whole = fitted.effect("x", "y", rng=0)["difference"]
    monkeypatch.setattr(robust, "MOST_CELLS", 2**18)
    sliced = fitted.effect("x", "y", rng=0)["difference"]
    assert sliced.mean() == pytest.approx(whole.mean(), abs=whole.std() / 2)
    assert sliced.std() == pytest.approx(whole.std(), rel=0.15)


def test_a_loaded_network_needs_the_raw_values_again(tmp_path):
    (table := rows()).to_csv(tmp_path / "rows.csv", index=False)
    (fitted := graphs.fit(TRIANGLE, table)).save(tmp_path / "x.suite")
    loaded = suite.load(tmp_path / "x.suite")
    with pytest.raises(NotApplicable, match=r"raw values of 'a'.*table="):
        loaded.effect("x", "y")
    again = loaded.effect("x", "y", table=tmp_path / "rows.csv", rng=0)
    assert again["difference"] == pytest.approx(fitted.effect("x", "y", rng=0)["difference"], abs=1e-6)
    assert failed(loaded.effect("x", "y", table=table[:900])) == ["table"]
    graphs.fit(TRIANGLE[1:], table).save(tmp_path / "x.suite")  # Now the measurement confounds nothing.
    assert not suite.load(tmp_path / "x.suite").effect("x", "y").adjusted


def test_a_mediator_is_not_adjusted_for():
    rng = np.random.default_rng(0)
    a = rng.normal(size=3000)
    x = rng.random(3000) < expit(a)
    m = 2 * x + rng.normal(size=3000)
    table = pd.DataFrame({"a": a, "x": x, "m": m, "y": 1000 + 50 * (m + a + rng.normal(size=3000))})
    effect = graphs.fit([("a", "x"), ("a", "y"), ("x", "m"), ("m", "y")], table).effect("x", "y", rng=0)
    assert effect.adjusted == ("a",) and "mean of y" in repr(effect)
    assert effect["difference"].mean() == pytest.approx(100, abs=3 * effect["difference"].std())


def test_poor_overlap_fails_a_check_unless_it_confounds_nothing():
    for causes in (normal("a"), LABELS["a label of 12 states"].causes):
        table = rows(Design(causes, lambda a: 6 * (a - a.mean()) / a.std(), lambda x, a: x + a / a.std() - 1))
        assert failed(graphs.fit(TRIANGLE, table).effect("x", "y")) == ["overlap"]
        table = rows(Design(causes, lambda a: 6 * (a - a.mean()) / a.std(), lambda x, a: x + 0 * a))
        assert not failed(graphs.fit(TRIANGLE[::2], table).effect("x", "y"))


def test_an_undetermined_direction_fails_a_check_until_it_is_settled():
    table = rows(LABELS["one label"], 5000)
    fitted = graphs.learn_structure(table, required=[("x", "y")]).fit(table)
    for result in (fitted.effect("x", "y"), fitted.uncertainty("y", do={"x": 1})):
        assert "direction" in failed(result) and "required=" in repr(result)
    assert not failed(fitted.uncertainty("y", {"x": 1}))
    assert not failed(graphs.learn_structure(table, required=TRIANGLE[::2]).fit(table).effect("x", "y"))


@pytest.mark.parametrize("design", [LINEAR, LABELS["one label"]])
def test_an_effect_against_the_arrows_is_zero_and_says_why(design):
    effect = graphs.fit(TRIANGLE, rows(design)).effect("y", "x", rng=0)
    assert effect["difference"] == pytest.approx(0, abs=1e-12) and failed(effect) == ["path"] and effect.plot()


def test_states_are_guessed_only_where_they_are_plain():
    table = rows(LABELS["one label"]).replace({"x": {0: "red", 1: "blue"}, "y": {0: "lost", 1: "won"}})
    fitted, dosed = graphs.fit(TRIANGLE, table), graphs.fit(TRIANGLE, rows(MEASUREMENTS["a dose"]))
    assert fitted.effect("x", "y", untreated="red", state="won").treated == "blue"
    for network, options, message in [
        (fitted, {"state": "won"}, "which states of 'x'"),
        (fitted, {"treated": "red"}, "which state of 'y'"),
        (fitted, {"treated": "red", "untreated": "RED"}, "must differ"),
        (dosed, {"treated": 1}, "is a measurement"),
        (dosed, {"treated": "much", "untreated": 0}, "much"),
        (dosed, {"treated": 50, "untreated": 0}, "values run from"),
    ]:
        with pytest.raises(SuiteError, match=message):
            network.effect("x", "y", **options)
    with pytest.raises(SuiteError, match="both the treatment and the outcome"):
        fitted.effect("x", "X")


def test_the_commands(tmp_path):
    table, model = tmp_path / "rows.csv", tmp_path / "x.suite"
    rows().to_csv(table, index=False)
    edges = [part for a, b in TRIANGLE for part in ("--edge", f"{a}:{b}")]
    expected = graphs.fit(TRIANGLE, table).effect("x", "y", rng=0)["difference"].mean()
    assert run("fit", table, "--require", "x:y", "--out", model).code == 0
    found = data("effect", table, "x", "y", *edges, "--report", tmp_path / "x.html")
    assert found["summary"][0]["mean"] == pytest.approx(expected) and found["adjusted"] == ["a"]
    assert "data:image" in (tmp_path / "x.html").read_text()
    found = data("effect", table, "x", "y", "--require", "x:y", "--require", "a:x")
    assert found["summary"][0]["mean"] == pytest.approx(expected) and all(x["passed"] for x in found["checks"])
    assert "didn't determine" in run("effect", model, "x", "y", "--table", table).out
    assert "didn't determine" in run("query", model, "y", "--do", "x=1").out
    found = data("query", model, "y", "--do", "x=1")
    assert found["do"] == {"x": "1"} and not found["checks"][0]["passed"]
    assert [x["probability"] for x in found["summary"]] == pytest.approx(
        suite.load(model).query("y", do={"x": 1}).values
    )
    for wrong in ([model, *edges], [table, "--table", table], [table, *edges, "--require", "x:y"]):
        assert run("effect", wrong[0], "x", "y", *wrong[1:]).code == 2


def near_chain(seed, n=2000):
    """The effect is 2. Given the outcome, age says little of the treatment, so it can pass for a consequence."""
    rng = np.random.default_rng(seed)
    age = rng.normal(50, 10, n)
    treated = rng.random(n) < 1 / (1 + np.exp((50 - age) / 10))
    return pd.DataFrame({"age": age, "t": treated.astype(int), "y": 0.3 * age + 2 * treated + rng.normal(0, 2, n)})


@pytest.mark.parametrize("kind", ["discrete", "gaussian"])
def test_an_effect_that_a_searchs_order_decides_never_passes_in_silence(kind):
    wrong = 0
    for rows in map(near_chain, range(8)):
        effect = graphs.learn_structure(rows, kind=kind, required=[("t", "y")]).fit(rows).effect("t", "y", rng=0)
        if abs(effect["difference"].mean() - 2) > 4 * effect["difference"].std():
            wrong += 1
            assert {"timing", "direction"} & {check.name for check in effect.checks if not check.passed}
    assert wrong


@pytest.mark.parametrize("kind", ["discrete", "gaussian"])
def test_saying_what_came_before_settles_an_effect(kind, tmp_path):
    (rows := near_chain(0)).to_csv(path := tmp_path / "rows.csv", index=False)
    found = data("effect", path, "t", "y", "--require", "t:y", "--before", "age", "--kind", kind)
    assert abs(found["summary"][0]["mean"] - 2) < 3 * found["summary"][0]["sd"] and found["adjusted"] == ["age"]
    assert all(check["passed"] for check in found["checks"] if check["name"] in ("timing", "direction"))
    later = rows.assign(bill=rows["y"] + np.random.default_rng(1).normal(size=len(rows)))
    order = {"forbidden": [("t", "age"), ("y", "age")], "required": [("t", "y"), ("y", "bill")]}
    graphs.learn_structure(later, kind=kind, **order).fit(later).save(saved := tmp_path / "net.suite")
    later.to_csv(path, index=False)
    found = data("effect", saved, "t", "y", *["--table", path] * (kind == "discrete"))
    assert "timing" not in [check["name"] for check in found["checks"]]
