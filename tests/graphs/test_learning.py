import itertools
import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from suite import SuiteError, em, graphs
from suite.core.quiet import quiet
from tests.commands import data, run
from tests.graphs.enumeration import SEEDS, posterior, random_network, weights

with quiet():
    from pgmpy import causal_discovery, parameter_estimator, structure_score
    from pgmpy.models import DiscreteBayesianNetwork

STUDENT = graphs.examples.student()
ROWS = STUDENT.sample(6000, rng=0).to_frame()
METHODS = ["hill-climb", "pc", "ges", "chow-liu"]


def holed(frame, share, seed=0):
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < share)


@pytest.mark.parametrize(
    ("options", "peer"),
    [
        ({"prior": None}, lambda: parameter_estimator.DiscreteMLE()),
        ({}, lambda: parameter_estimator.DiscreteBayesianEstimator(prior_type="K2")),
        ({"prior": "BDeu", "strength": 5}, lambda: parameter_estimator.DiscreteBayesianEstimator(prior_type="BDeu")),
    ],
)
def test_complete_fits_equal_pgmpy(options, peer):
    with quiet():
        model = DiscreteBayesianNetwork(STUDENT.edges).fit(ROWS.head(200).astype(str), estimator=peer())
    ours = graphs.fit(STUDENT.edges, ROWS.head(200), **options).joint()
    np.testing.assert_allclose(ours.values, graphs.from_pgmpy(model).joint().aligned(ours.states), atol=1e-12)


@pytest.mark.parametrize("share", [0, 0.2])
def test_updates_weights_and_files_give_the_same_fit(share, tmp_path):
    edges, rows = [("SAT", "Grade"), ("Difficulty", "Grade")], holed(ROWS.head(900), share)
    whole = graphs.fit(edges, rows, tol=1e-12)
    counts = rows.groupby(list(rows), dropna=False, observed=True).size().reset_index(name="n")
    counts.to_csv(tmp_path / "t.csv", sep=";", index=False)
    for other in (
        graphs.fit(edges, rows.head(300)).update(rows.iloc[300:, ::-1].astype(object), tol=1e-12),
        graphs.fit(edges, counts, weights=counts["n"], tol=1e-12),
        graphs.fit(edges, tmp_path / "t.csv", weights="n", tol=1e-12),
    ):
        np.testing.assert_allclose(other.joint().aligned(whole.states), whole.joint().values, atol=1e-5)
    assert ("EM was used" in repr(whole)) == bool(share) and whole.counts("Grade").sum().sum() == pytest.approx(900)


def test_an_expert_s_network_is_a_prior_and_unseen_states_stay():
    rows = pd.DataFrame(
        {"Letter": "weak", "Grade": ["A"] * 10, "SAT": "low", "Intelligence": "low", "Difficulty": "easy"}
    )
    assert graphs.fit(STUDENT.edges, rows, prior=STUDENT).cpd("Letter").loc["A", "weak"] == pytest.approx(11 / 20)
    ordered = pd.DataFrame({"A": pd.Categorical(["x"] * 7, ["z", "x", "y"])})
    for fitted in (graphs.fit([], ordered), graphs.fit([], ordered.astype(str), states={"A": ["z", "x", "y"]})):
        assert fitted.query("A").to_series().to_dict() == pytest.approx({"z": 0.1, "x": 0.8, "y": 0.1})
        assert fitted.states["A"] == ("z", "x", "y")


def test_rows_with_empty_cells_are_not_dropped():
    rows = pd.DataFrame({"A": ["x"] * 100 + ["y"] * 100, "B": ["p", "q"] * 60 + [None] * 80})
    assert graphs.fit([("A", "B")], rows).query("A")["x"] == pytest.approx(0.5)


def test_states_from_a_file(tmp_path):
    (tmp_path / "t.csv").write_text("a,B,C\nNA,10,x\nNone,2, x\n?,NA,y\n")
    assert dict(graphs.fit([("A", "B")], tmp_path / "t.csv").states) == {"A": ("NA", "None"), "B": ("2", "10")}
    assert graphs.fit([], tmp_path / "t.csv", missing="NA").states == {
        "a": ("None",),
        "B": ("2", "10"),
        "C": ("x", "y"),
    }


@given(SEEDS, st.sampled_from([None, "uniform"]), st.booleans())
def test_an_em_step_equals_enumeration_and_the_objective_never_falls(seed, prior, hide):
    truth = random_network(seed, True, zeros=0, size=4)
    rows = holed(truth.sample(25, rng=seed).to_frame(), 0.3, seed)
    hidden = {"v0": truth.states["v0"]} if hide else {}
    cases = [row.drop(list(hidden)).dropna().to_dict() for _, row in rows.iterrows()]
    options = {"hidden": hidden, "start": truth, "prior": prior, "tol": 0}
    step = em.fit_network(truth, rows, max_iter=1, **options)
    assert not step.converged and step.log_likelihood == pytest.approx(
        sum(math.log(weights(step.model, case).sum()) for case in cases)
    )
    for factor, table in zip(truth.factors, step.model.model.tables, strict=True):
        counts = sum(posterior(truth, factor.variables, case) for case in cases) + bool(prior)
        np.testing.assert_allclose(table * counts.sum(axis=-1, keepdims=True), counts, atol=1e-9)
    assert np.diff(em.fit_network(truth, rows, max_iter=15, **options).history).min() > -1e-9


def test_the_candy_example_step_by_step():
    rows = pd.DataFrame([(a, b, c) for a in (1, 0) for b in (1, 0) for c in (1, 0)], columns=list("FWH"))
    rows["n"], edges = [273, 93, 104, 90, 79, 100, 94, 167], [("Bag", name) for name in "FWH"]
    start = graphs.BayesianNetwork(
        {"Bag": {1: 0.6, 2: 0.4}} | {f"{name} | Bag": {1: {1: 0.6, 0: 0.4}, 2: [0.4, 0.6]} for name in "FWH"}
    )
    for steps, expected in {
        1: [0.6124306106, 0.6684082743, 0.3827408052, -2021.026239],
        10: [0.5598527045, 0.8060310153, 0.2728404669, -1982.017785],
    }.items():
        fit = em.fit_network(edges, rows, hidden={"Bag": [1, 2]}, weights="n", prior=None, start=start, max_iter=steps)
        assert [
            fit.model.model.tables[0][0],
            fit.model.cpd("F").loc[1, 1],
            fit.model.cpd("H").loc[2, 1],
            fit.log_likelihood,
        ] == pytest.approx(expected, abs=1e-6)
        assert fit.history[0] == pytest.approx(-2044.260365)
    fit = em.fit_network(edges, rows, hidden={"Bag": 2}, weights="n", rng=0)
    assert fit.converged and fit.log_likelihood == pytest.approx(-1979.3601, abs=0.005)


def test_a_hidden_variable_saves_parameters():
    causes, symptoms = list("abc"), list("xyz")
    rows = pd.DataFrame({name: [0, 1, 2] for name in causes + symptoms})
    through = em.fit_network(
        {"H": causes} | dict.fromkeys(symptoms, "H"), rows, hidden={"H": 3}, restarts=1, max_iter=1
    )
    direct = graphs.fit({name: causes + symptoms[:at] for at, name in enumerate(symptoms)}, rows)
    assert (through.model.parameter_count, direct.parameter_count) == (78, 708)


def test_your_own_steps_reach_the_published_linkage_estimate():
    def expect(p):
        return 125 * math.log(2 + p) + 38 * math.log(1 - p) + 34 * math.log(p), 125 * p / (2 + p)

    fit = em.fit(expect, lambda x: (x + 34) / (x + 72), lambda rng: rng.random(), restarts=3, rng=0)
    assert fit.converged and fit.model == pytest.approx((15 + math.sqrt(53809)) / 394, abs=1e-5)
    assert "fell" in em.fit(expect, lambda x: x / 200, 0.6).message


def test_potentials_match_the_marginals_and_survive_empty_cells():
    cliques = [("Grade", "SAT"), ("SAT", "Letter"), ("Letter", "Grade")]
    fitted = graphs.fit_markov(cliques, ROWS, strength=0)
    for clique in cliques:
        np.testing.assert_allclose(
            fitted.query(list(clique)).values, pd.crosstab(*(ROWS[name] for name in clique), normalize=True), atol=1e-6
        )
    rows = holed(ROWS, 0.3)
    chain = graphs.fit([("Grade", "SAT"), ("SAT", "Letter")], rows, prior=None, tol=1e-12)
    assert chain.kl_divergence(graphs.fit_markov(cliques[:2], rows, strength=0)) < 1e-8


def test_divergence_loss_and_bic():
    other = graphs.fit(
        [("SAT", "Letter"), ("Grade", "Difficulty")], ROWS.astype(str), states={"Intelligence": ["high", "low"]}
    )
    assert STUDENT.kl_divergence(other) == pytest.approx(STUDENT.joint().kl_divergence(other.joint()))
    assert STUDENT.log_loss(ROWS) == pytest.approx(
        -np.log([STUDENT.joint()[row] for row in map(tuple, ROWS.head(6000).to_numpy())]).mean()
    )
    best = graphs.fit(STUDENT, ROWS, prior=None)
    assert best.bic(ROWS) == pytest.approx(-2 * structure_score.BIC(ROWS).score(best.to_pgmpy()))


@pytest.mark.parametrize(("method", "share"), [("hill-climb", 0), ("pc", 0), ("ges", 0), ("hill-climb", 0.2)])
def test_searches_find_the_graph_and_what_is_undetermined(method, share):
    found = graphs.learn_structure(holed(ROWS, share), method=method)
    assert found.fit(ROWS).i_equivalent(STUDENT) and list(map(set, found.undetermined)) == [{"Intelligence", "SAT"}]


@pytest.mark.parametrize(("score", "peer"), [("bic", "BIC"), ("aic", "AIC"), ("bdeu", "BDeu"), ("k2", "K2")])
def test_scores_equal_pgmpy(score, peer):
    found = graphs.learn_structure(ROWS, score=score, restarts=0)
    assert found.score == pytest.approx(getattr(structure_score, peer)(ROWS).score(found.fit(ROWS).to_pgmpy()))


def test_ges_equals_stock_pgmpy_and_the_tree_is_the_best_one():
    rows = graphs.examples.asia().sample(3000, rng=0).to_frame()
    with quiet():
        stock = causal_discovery.GES("bic-d", return_type="dag").fit(rows).causal_graph_
    assert graphs.learn_structure(rows, method="ges").score == pytest.approx(structure_score.BIC(rows).score(stock))
    chain = graphs.fit([("SAT", "Grade"), ("Grade", "Letter"), ("Grade", "Difficulty")], ROWS)
    tree = graphs.learn_structure(chain.sample(20_000, rng=0).to_frame(), method="chow-liu")
    assert set(map(frozenset, tree.undetermined)) == chain.skeleton()


@pytest.mark.parametrize("method", METHODS)
def test_constraints_hold(method):
    required, forbidden = (
        [("SAT", "Difficulty"), ("Letter", "Grade")],
        [("Intelligence", "SAT"), ("Difficulty", "Grade"), ("Grade", "Difficulty")],
    )
    found = graphs.learn_structure(ROWS, method=method, required=required, forbidden=forbidden)
    assert set(required) <= set(found.edges) - set(found.undetermined) and not set(forbidden) & set(found.edges)
    assert found.fit(ROWS).edges


def test_the_bootstrap_tells_strong_edges_from_forced_ones(tmp_path):
    found = graphs.learn_structure(ROWS, bootstrap=8, method="pc")
    table = found.summary().set_index(["parent", "child"])
    assert (table["confidence"] == 1).all() and table.loc[found.undetermined[0], "direction"] == pytest.approx(
        0.5, abs=0.13
    )
    assert graphs.learn_structure(ROWS.head(25), bootstrap=20).summary()["confidence"].min() < 0.9
    assert "data:image" in found.report(tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: graphs.fit([("Grade", "id")], ROWS.assign(id=range(6000))), "'id' has over 1,000.*identifier"),
        (lambda: graphs.fit([("Grade", "x")], ROWS.assign(x=np.inf)), "'x' holds an infinity"),
        (lambda: graphs.fit([("Grade", "x")], ROWS.assign(x=None)), "'x' is empty"),
        (lambda: graphs.fit([("Grade", "Leter")], ROWS), "Did you mean 'Letter'"),
        (lambda: graphs.fit([("Grade", "SAT"), ("SAT", "Grade")], ROWS), "cycle"),
        (lambda: graphs.fit({0: range(1, 40)}, pd.DataFrame(np.eye(40, dtype=int))), "CPD of 0 needs"),
        (lambda: graphs.fit(STUDENT, ROWS.assign(w=-1), weights="w"), "negative weight"),
        (lambda: graphs.fit(STUDENT, ROWS).update(ROWS.assign(Grade="F")), "'F' in column 'Grade'"),
        (lambda: graphs.fit([("Grade", "SAT"), ("sat", "Letter")], ROWS), "'SAT' and 'sat' both name one column"),
        (lambda: graphs.fit([("Grade", "w")], ROWS.assign(w=1), weights="w"), "both the weights and a variable"),
        (lambda: graphs.fit([], pd.DataFrame({"x": [[1], [2]]})), "'x' holds lists"),
        (lambda: em.fit_network([("G", "H")], ROWS, hidden={"G": 2, "H": 2}), "have a column"),
        (
            lambda: graphs.learn_structure(ROWS, required=[("SAT", "Grade"), ("Letter", "Grade")], max_parents=1),
            "'Grade' has 2 required parents",
        ),
        (lambda: em.fit_network(STUDENT, ROWS, hidden={"Z": 2}), "hidden variable 'Z'"),
        (lambda: graphs.learn_structure(ROWS, required=[("SAT", "Grade"), ("Grade", "SAT")]), "cycle"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(SuiteError, match=message):
        call()


def test_the_command(tmp_path):
    holed(ROWS, 0.05).to_csv(tmp_path / "t.csv", index=False)
    assert (
        len(data("fit", tmp_path / "t.csv", "--out", tmp_path / "n.suite", "--report", tmp_path / "r.html")["edges"])
        == 4
    )
    assert data("query", tmp_path / "n.suite", "SAT")["summary"][0]["probability"] == pytest.approx(
        0.275, abs=4 * 0.006
    )
    hidden = data(
        "fit",
        tmp_path / "t.csv",
        "--edge",
        "H:SAT",
        "--edge",
        "H->Grade",
        "--hidden",
        "H=2",
        "--report",
        tmp_path / "h.html",
    )
    assert set(hidden["cpds"]) == {"H", "SAT", "Grade"} and run("fit", tmp_path / "t.csv", "--edge", "SAT").code == 2


def test_spellings_are_merged_only_where_they_can_mean_one_thing(tmp_path):
    columns = {
        "ill": ["Yes", "yes ", "YES", "Yes", "No", "no"],
        "gene": ["AA", "Aa", "aa"] * 2,
        "visits": ["1", "1.0", "2.0"] * 2,
        "area": ["Süd Ost", "Su\u0308d\xa0Ost", "West", "WEST", "West", "West"],
    }
    pd.DataFrame(columns).to_csv(path := tmp_path / "t.csv", index=False)
    fitted = graphs.fit([], path, prior=None)
    assert list(fitted.states.values()) == [("No", "Yes"), ("AA", "Aa", "aa"), ("1", "2"), ("Süd Ost", "West")]
    assert [fitted.query("ill")["Yes"], fitted.query("visits")["1"]] == pytest.approx([4 / 6] * 2)
    assert "'WEST', 'West' as 'West'" in str(data("fit", path)["checks"])
    assert "WEST" not in str(data("fit", path, "--states", "area=West, Süd Ost"))
    assert "both name one column" in run("fit", path, "--edge", "ill:gene", "--edge", "Gene:area").err
    assert "whole number" in run("fit", path, "--edge", "H:ill", "--hidden", "H=2.5").err


def test_slips_constants_and_idle_hidden_variables_get_a_caution():
    rows = pd.DataFrame({"a": ["0", "1"] * 50 + ["#DIV/0!"], "k": "same", "b": ["x", "y"] * 50 + ["x"]})
    first, second = (check.message for check in graphs.fit([], rows).checks)
    assert "one row has '#DIV/0!' in column 'a'" in first and "'k' is always 'same'" in second
    for edges, idle in (([("b", "H")], True), ([("H", "b")], False)):
        fit = em.fit_network(edges, rows, hidden={"H": 2}, restarts=1, max_iter=1, rng=0)
        assert any(check.name == "hidden" for check in fit.checks) == idle


def test_ges_on_alarm_reaches_the_score_of_pgmpy_s_own(shared):
    rows = graphs.read(shared / "data/networks/alarm.bif.gz").sample(5000, rng=0).to_frame()
    # pgmpy 1.1.2 takes most of a minute to reach this.
    assert graphs.learn_structure(rows, method="ges").score == pytest.approx(-54473.036, abs=0.01)


@pytest.mark.parametrize("seed", range(6))
def test_ges_finds_as_good_a_graph_as_pgmpy_s_own_on_random_networks(seed):
    rng, names = np.random.default_rng(seed), list("ABCDEFG")
    parents = {name: [x for x in names[:at] if rng.random() < 0.4] for at, name in enumerate(names)}
    tables = {name: rng.dirichlet([0.7, 0.7], [2] * len(parents[name])) for name in names}
    network = graphs.BayesianNetwork.from_arrays(dict.fromkeys(names, ("x", "y")), parents, tables)
    rows = network.sample(2000, rng=0).to_frame()
    with quiet():
        stock = causal_discovery.GES("bic-d", return_type="dag").fit(rows).causal_graph_
    assert graphs.learn_structure(rows, method="ges").score == pytest.approx(structure_score.BIC(rows).score(stock))


@pytest.mark.parametrize("kind", ["required", "forbidden"])
@pytest.mark.parametrize("edge", [("Grade", "Letter"), ("Difficulty", "Grade")])
def test_no_allowed_edge_improves_what_ges_finds_under_a_constraint(kind, edge):
    found = graphs.learn_structure(ROWS, method="ges", **{kind: [edge if kind == "forbidden" else edge[::-1]]})
    assert edge not in found.edges
    for extra in set(itertools.permutations(found.states, 2)) - {edge, *found.edges}:
        if nx.is_directed_acyclic_graph(nx.DiGraph([*found.edges, extra])):
            assert -graphs.fit([*found.edges, extra], ROWS, prior=None).bic(ROWS) / 2 <= found.score + 1e-6
