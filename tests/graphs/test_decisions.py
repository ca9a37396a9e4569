from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import suite
from suite import SuiteError, graphs
from suite.graphs import DecisionNetwork
from tests.commands import data, run
from tests.optional import optional

OIL = graphs.examples.oil_wildcatter()
RAIN = {"Rain": {"yes": 0.3, "no": 0.7}}
GO = {"Go": ["yes", "no"]}
JOY = {"Joy | Go, Rain": {"yes": {"yes": -5, "no": 3}, "no": 0}}


def random_network(seed, zeros=0.2):
    """Nodes in a causal order, each with random earlier parents."""
    rng = np.random.default_rng(seed)
    names = [f"N{at}" for at in range(rng.integers(3, 8))]
    order = sorted(rng.choice(names, rng.integers(1, 4), replace=False).tolist())
    states = {name: [f"s{at}" for at in range(rng.integers(2, 4))] for name in names}
    parents = {
        name: [x for x in rng.permutation(names[:at]).tolist() if rng.random() < 0.4] for at, name in enumerate(names)
    }
    tables, utilities = {}, {}
    for name in names:
        weights = rng.random([len(states[x]) for x in (*parents[name], name)])
        weights *= (rng.random(weights.shape) > zeros) | (weights == weights.max(axis=-1, keepdims=True))
        tables[name] = weights / weights.sum(axis=-1, keepdims=True)
    for at in range(rng.integers(1, 4)):
        scope = rng.choice(names, rng.integers(1, 4), replace=False).tolist()
        utilities[f"U{at}", *scope] = rng.normal(size=[len(states[x]) for x in scope])
    chance = graphs.BayesianNetwork.from_arrays(states, parents, tables)
    return DecisionNetwork(chance, {(name, *parents[name]): None for name in order}, utilities, order=order)


def enumerated(network, evidence=None, early=None):
    """The decision tree, rolled back from a list of every outcome."""
    names, outcomes = list(network.states), []
    for codes in product(*(range(len(states)) for states in network.states.values())):
        at = dict(zip(names, codes, strict=True))
        if all(network.states[name][at[name]] == state for name, state in (evidence or {}).items()):
            chances = [
                f.values[tuple(at[x] for x in f.variables)]
                for f in network.model.chance.factors
                if f.variables[-1] not in network.decisions
            ]
            worth = sum(table[tuple(at[x] for x in network.parents[u])] for u, table in network.utilities.items())
            outcomes.append((at, np.prod(chances), worth))
    steps = [x for d in network.decisions for x in (*network.parents[d], *(early or {}).get(d, ()), d)]

    def rolled(rows, steps):
        if not steps:
            return sum(p * worth for _, p, worth in rows), sum(p for _, p, _ in rows)
        groups = {}
        for row in rows:
            groups.setdefault(row[0][steps[0]], []).append(row)
        branches = [rolled(group, steps[1:]) for group in groups.values()]
        return max(branches) if steps[0] in network.decisions else tuple(np.sum(branches, axis=0))

    total, mass = rolled(outcomes, steps)
    return total / mass if mass else None


def assert_same(one, other):
    assert (one.name, dict(one.parents), dict(one.states)) == (other.name, dict(other.parents), dict(other.states))
    assert one.kinds == other.kinds and all(np.array_equal(x, other.utilities[u]) for u, x in one.utilities.items())
    assert all(
        np.array_equal(x.values, other.model.chance.factors[other.model.chance.position(x.variables[-1])].values)
        for x in one.model.chance.factors
    )


def test_the_oil_wildcatter():
    best = OIL.solve()
    assert best.expected_utility == pytest.approx(22.5) and best.options.to_dict() == pytest.approx(
        {"yes": 22.5, "no": 20}
    )
    drill = best.policy("Drill")
    assert drill["choice"].tolist() == ["yes", "yes", "no", "yes"] and drill.index[-1] == ("no", "none")
    assert np.allclose(drill["probability"], [0.24, 0.35, 0.41, 0])
    assert np.allclose(drill["margin"], [21 / 0.24, 11.5 / 0.35, 12.5 / 0.41, 20])
    assert best.choose() == "yes" and best.choose("Drill", {"Test": "yes", "Result": "diffuse"}) == "no"
    assert OIL.solve({"Test": "no"}).expected_utility == pytest.approx(20)
    assert OIL.solve({"Test": "no", "Drill": "no"}).summary().empty
    ranking = OIL.value_of_information()
    assert (ranking.best, ranking["Result"]) == ("Oil", 0) and ranking["Oil"] == pytest.approx(32.5)
    assert ranking.summary()["expected_utility"][0] == pytest.approx(55)
    assert OIL.value_of_information("Oil", {"Test": "no"})["Oil"] == pytest.approx(35)
    assert OIL.value_of_information("Oil", {"Oil": "dry"})["Oil"] == 0
    assert OIL.value_of_information(costs={"Oil": 33}).best is None
    assert OIL.value_of_information(before="Test").unavailable == ("Result",)


@settings(max_examples=25, deadline=None)
@given(st.integers(0, 10**6))
def test_random_networks_agree_with_enumeration(seed):
    network = random_network(seed)
    best, first = network.solve(), network.decisions[0]
    assert best.expected_utility == pytest.approx(enumerated(network), abs=1e-9)
    earned = sum(
        (best.network.query(list(network.parents[u])).values * table).sum() for u, table in network.utilities.items()
    )
    assert earned == pytest.approx(best.expected_utility, abs=1e-9)
    for choice, worth in best.options.items():
        assert worth == pytest.approx(enumerated(network, {first: choice}), abs=1e-9)
    assert np.allclose(best.summary().groupby("decision")["probability"].sum(), 1)
    for row in network.value_of_information().summary().itertuples():
        assert row.expected_utility == pytest.approx(enumerated(network, early={row.before: [row.variable]}), abs=1e-9)
        causes = [
            network.model.chance.variables[at]
            for at in network.model.chance.relevant([network.model.chance.position(row.variable)])
        ]
        evidence = {name: "s1" for name in network.decisions if name in causes} | {row.variable: "s0"}
        if (expected := enumerated(network, evidence)) is None:
            with pytest.raises(SuiteError, match="impossible"):
                network.solve(evidence)
        else:
            assert network.solve(evidence).expected_utility == pytest.approx(expected, abs=1e-9)


def test_pyagrum_solves_our_files_alike_and_we_read_its_own(tmp_path):
    gum = optional("pyagrum")
    diagrams = optional("pyagrum.influence_diagram") if not hasattr(gum, "loadID") else gum
    for network in [OIL, *(random_network(seed, zeros=0) for seed in range(25))]:
        network.write(tmp_path / "ours.bifxml")
        diagram = diagrams.loadID(str(tmp_path / "ours.bifxml"))
        diagram.saveBIFXML(str(tmp_path / "theirs.bifxml"))
        inference = diagrams.ShaferShenoyLIMIDInference(diagram)
        inference.addNoForgettingAssumption(list(network.decisions))
        inference.makeInference()
        assert network.solve().expected_utility == pytest.approx(inference.MEU()["mean"], abs=1e-6)
        assert graphs.read(tmp_path / "theirs.bifxml").solve().expected_utility == pytest.approx(
            inference.MEU()["mean"], abs=1e-4
        )


def test_a_long_sequence_matches_backward_induction():
    rng, steps = np.random.default_rng(0), 60
    moves, rewards, values = rng.dirichlet(np.ones(3), (3, 2)), rng.normal(size=(3, 2)), np.zeros(3)
    rows = {(s, a): list(moves[s, a]) for s in range(3) for a in range(2)}
    network = DecisionNetwork(
        {"S0": [1, 0, 0]} | {f"S{t + 1} | S{t}, A{t}": rows for t in range(steps)},
        {f"A{t} | S{t}": 2 for t in range(steps)},
        {f"R{t} | S{t}, A{t}": rewards for t in range(steps)},
        states={f"S{t}": 3 for t in range(steps + 1)},
    )
    for _ in range(steps):
        values = (rewards + moves @ values).max(axis=1)
    best = network.solve()
    assert best.expected_utility == pytest.approx(values[0]) and best.policy("A30").index.names == ["S30"]
    assert "Showing 40 of 181" in network.plot().axes[0].texts[0].get_text()


def test_long_and_soft_evidence_and_too_much_of_it_to_remember():
    signs = {f"S{at} | Rain": {"yes": {"a": 0.999, "b": 0.001}, "no": [0.001, 0.999]} for at in range(400)}
    network = DecisionNetwork(RAIN | signs, GO, JOY)
    assert network.solve({f"S{at}": "ab"[at // 200] for at in range(400)}).expected_utility == pytest.approx(0.6)
    assert network.solve({"Rain": {"yes": 1, "no": 3}}).expected_utility == pytest.approx((6.3 - 1.5) / 2.4)
    with pytest.raises(SuiteError, match="The limit is 16,777,216"):
        DecisionNetwork(RAIN | signs, {("Go", *(f"S{at}" for at in range(40))): ["yes", "no"]}, JOY).solve()


def test_every_way_to_write_a_utility():
    flat = {("yes", "yes"): -5, ("yes", "no"): 3, ("no", "yes"): 0, ("no", "no"): 0}
    series = pd.Series(flat).rename_axis(["Go", "Rain"]).swaplevel()
    for table in (flat, series, [[-5, 3], [0, 0]], lambda go, rain: flat[go, rain]):
        assert DecisionNetwork(RAIN, GO, {"Joy | Go, Rain": table}).utilities["Joy"].tolist() == [[-5, 3], [0, 0]]


def test_a_fitted_network_says_how_sure_each_choice_is(tmp_path):
    trial = pd.DataFrame({"Drug": ["old"] * 20 + ["new"] * 8, "Cured": [1] * 12 + [0] * 8 + [1] * 6 + [0] * 2})
    network = DecisionNetwork(graphs.fit([("Drug", "Cured")], trial), {"Drug": None}, {"Health | Cured": {0: 0, 1: 10}})
    network.save(tmp_path / "trial.suite")
    best, old, new = suite.load(tmp_path / "trial.suite").solve(draws=8000), stats.beta(13, 9), stats.beta(7, 3)
    assert best.p_best()["new"][0] == pytest.approx(new.expect(old.cdf), abs=4 * 0.5 / 8000**0.5)
    # The value is that of the chosen drug, not of the better one in each draw.
    assert stats.kstest(best.value["expected_utility"] / 10, new.cdf).pvalue > 0.001
    found = data("decide", tmp_path / "trial.suite", "--report", tmp_path / "r.html")
    assert found["summary"][0]["choice"] == "new" and found["value"]["low"] < found["expected_utility"]
    assert "How sure is Drug?" in (tmp_path / "r.html").read_text()
    bare = graphs.fit([("Drug", "Cured")], trial.head(26), prior=None)
    unsure = DecisionNetwork(bare, {"Drug": None}, {"Health | Cured": [0, 10]}).solve()
    assert "is not known" in repr(unsure) and "p_best" not in unsure.summary()
    with pytest.raises(SuiteError, match="no prior"):
        unsure.p_best()


@pytest.mark.parametrize("ending", ["xdsl", "xmlbif.gz", "suite"])
def test_a_network_survives_a_file(tmp_path, ending):
    odd = DecisionNetwork(
        RAIN, {"Go out? | Rain": ["<yes>", "no way"]}, {"Net joy | Go out?": [-0.1, 1e-30], "Base": 4}
    )
    for network in (OIL, odd, *map(random_network, range(8))):
        (network.save if ending == "suite" else network.write)(file := tmp_path / f"copy.{ending}")
        assert_same(network, (suite.load if ending == "suite" else graphs.read)(file))


def test_pinball_is_solved(shared):
    network = graphs.read(shared / "data/formats/Pinball.xdsl")
    best = network.solve()
    assert best.expected_utility == pytest.approx(enumerated(network)) == pytest.approx(0.25 * 490 + 0.75 * 205)
    assert best.choose() == "Rentals" and best.options["Sell"] == pytest.approx(200)


def test_weighted_utilities_and_damaged_files(tmp_path):
    OIL.write(file := tmp_path / "oil.xdsl")
    text = file.read_text()
    mau = '<mau id="All"><parents>Cost Payoff</parents><weights>0.5 2</weights></mau></nodes>'
    file.write_text(text.replace("</nodes>", mau))
    assert graphs.read(file).solve().expected_utility == pytest.approx(2 * 32.5 - 5)
    for old, new, message in [
        ("-10.0 0.0", "-10.0", r"Line \d+: The table of 'Cost' needs 2 values"),
        ("-10.0 0.0", "-1e999 0", r"Line \d+: Expected a finite number, such"),
        ("<parents>Test Result</parents>", "", "'Test' and 'Drill' have no order|'Drill' and 'Test' have no order"),
        ("</nodes>", mau.replace("Cost", "Oil"), "can add only utilities, not 'Oil'"),
    ]:
        file.write_text(text.replace(old, new))
        with pytest.raises(SuiteError, match=message):
            graphs.read(file)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: DecisionNetwork(RAIN, GO | {"Hat": 2}, JOY), "have no order"),
        (lambda: DecisionNetwork(RAIN, GO | {"Hat | Go": 2}, JOY, order=["Hat", "Go"]), "cycle"),
        (lambda: DecisionNetwork(RAIN, GO | {"Hat": 2}, JOY, order=["Hat"]), "each of 'Go', 'Hat' once"),
        (lambda: DecisionNetwork(RAIN, {"Go | Rian": 2}, JOY), "Unknown parent 'Rian' of 'Go'. Did you mean"),
        (lambda: DecisionNetwork(RAIN, {"Rain": 2}, JOY), "can't have a probability table"),
        (lambda: DecisionNetwork(RAIN, GO, {}), "needs utilities"),
        (lambda: DecisionNetwork(RAIN, GO, {"Rain | Go": [1, 2]}), "has the name of a variable"),
        (lambda: DecisionNetwork(RAIN, GO, {"Joy | Go": {"yes": 1}}), "no entry for 'no'"),
        (lambda: DecisionNetwork(RAIN, GO, {"Joy | Go": [1, np.nan]}), "numbers between"),
        (lambda: DecisionNetwork(RAIN, GO, {"Joy | Go": [1, 2, 3]}), "needs the shape"),
        (lambda: OIL.solve({"Result": "open"}), "can't be known before 'Test'"),
        (lambda: OIL.solve({"Test": "no", "Result": "open"}), "impossible"),
        (lambda: OIL.solve().choose("Drill", {"Test": "yes"}), "depends on 'Result'"),
        (lambda: OIL.solve().choose("Drill", {"Test": "no", "Result": "open"}), "impossible"),
        (lambda: OIL.solve().choose("Test", {"Oil": "dry"}), "without that knowledge of 'Oil'"),
        (lambda: OIL.solve().value, "needs a fitted network"),
        (lambda: OIL.value_of_information("Result", before="Test"), "can't be observed before 'Test'"),
        (lambda: OIL.value_of_information("Drill"), "is a decision"),
        (lambda: OIL.value_of_information(costs={"Oil": -1}), "0 or more"),
        (lambda: OIL.write("oil.bif"), "no decisions or utilities"),
        (lambda: OIL.query("Oil"), "decision network, and query needs a plain one"),
    ],
)
def test_bad_input(act, message):
    with pytest.raises(SuiteError, match=message):
        act()


def test_the_drawing_has_the_usual_shapes():
    artists = [x for x in OIL.plot().axes[0].get_children() if x.get_gid()]
    shapes = {x.get_gid(): type(x).__name__ for x in artists}
    assert [shapes[kind] for kind in ("chance", "decision", "utility")] == ["Ellipse", "Rectangle", "Polygon"]
    assert sorted(x.get_linestyle() for x in artists if x.get_gid() == "edge") == ["-"] * 5 + ["--"] * 2


def test_the_command(tmp_path):
    OIL.write(file := tmp_path / "oil.xmlbif")
    assert data("decide", file)["options"] == pytest.approx({"yes": 22.5, "no": 20})
    assert data("decide", file, "--given", "Test=no", "--given", "Drill=yes")["expected_utility"] == pytest.approx(20)
    found = data("decide", file, "--cost", "Oil=30", "--report", tmp_path / "r.html")
    assert found["best"] == "Oil" and found["summary"][0]["net"] == pytest.approx(2.5)
    assert "data:image/png" in (tmp_path / "r.html").read_text()
    graphs.examples.asia().write(tmp_path / "asia.bif")
    for done, message in [
        (run("query", file), "Use suite decide"),
        (run("decide", tmp_path / "asia.bif"), "no decisions"),
    ]:
        assert done.code == 2 and message in done.err
