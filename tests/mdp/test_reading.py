"""Horizons, baselines and maps of a policy."""

import itertools
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import suite
from suite import NotApplicable, SuiteError, mdp
from suite.mdp import MDP, Policy, problems
from suite.mdp.policy_maps import mappable, policy_map
from suite.mdp.process import from_outcomes
from tests.commands import run
from tests.mdp.models import random_arrays
from tests.mdp.test_awkward import MACHINE
from tests.mdp.test_building import Place

MODEL = from_outcomes(MACHINE, 1, "good")


@given(st.integers(0, 10**6), st.booleans())
def test_every_step_equals_plain_recursion(seed, costs):
    (P, R), final = random_arrays(seed, ending=True), {0: 5.0, 2: -3.0}

    @cache
    def q(step, state):
        return [R[state, a] + 0.9 * sum(P[state, a, to] * v(step + 1, to) for to in range(3)) for a in range(3)]

    def v(step, state):
        return final.get(state, 0) if step == 4 else (min if costs else max)(q(step, state))

    model = MDP.from_arrays(P, R, 0.9, terminal=3, costs=costs)
    found = mdp.solve(model, horizon=4, final_values=final if seed % 2 else lambda state: final.get(state, 0))
    table = found.summary()
    assert len(table) == 16
    for step, state, action, value in table[table["state"] < 3].itertuples(index=False):
        assert (value, q(step, state)[action]) == pytest.approx((v(step, state),) * 2)
    assert found.q.loc[0].tolist() == pytest.approx(q(0, 0))
    once = mdp.evaluate(model, lambda _: 1, horizon=1, final_values=final)
    assert once.values[0] == pytest.approx(q(3, 0)[1])


def test_the_file_and_the_report_hold_every_step(tmp_path):
    MODEL.to_frame().to_csv(path := tmp_path / "m.csv", index=False)
    run("solve", path, "--discount", 1, "--horizon", 10, "--out", tmp_path / "p.csv", "--report", tmp_path / "r.html")
    found, table = mdp.solve(MODEL, horizon=10), pd.read_csv(tmp_path / "p.csv")
    assert len(table) == 20 and all(found.policy_at(x.step)(x.state) == x.action for x in table.itertuples())
    last = table.loc[table["action"] == "repair", "step"].max()
    assert f"worn 0 {last} repair" in " ".join(repr(found).split()) and "to step" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    "options", [{}, {"horizon": 5, "final_values": {"good": 9}}, {"objective": "average-reward"}], ids=str
)
@pytest.mark.parametrize("start", ["worn", None])
def test_baselines_are_measured_as_the_solution_is(options, start, tmp_path):
    model, never = MODEL.with_discount(0.9).with_start(start), {"good": "run", "worn": "run"}
    (found := mdp.solve(model, baselines={"never": never}, **options)).save(tmp_path / "s")
    others = (mdp.evaluate(model, x, **options if "horizon" in options else {}) for x in (Policy.uniform(model), never))
    expected = [
        x.average_reward if "objective" in options else x.start_value if start else x.values.mean()
        for x in (found, *others)
    ]
    for table in (found.baselines, suite.load(tmp_path / "s").baselines):
        assert table.to_dict("list") == {"policy": ["this policy", "random", "never"], "value": pytest.approx(expected)}


def test_a_baseline_that_never_ends_has_no_finite_value(tmp_path):
    rows = [(0, "end", 0, 1, 1, True), (0, "fall", 1, 1, 0, False), (1, "stay", 1, 1, -1, False)]
    found = mdp.evaluate(from_outcomes(rows, 1, 0), {0: "end", 1: "stay"})
    assert found.baselines["value"].tolist() == [1, -np.inf]
    assert "may never end" in found.report(tmp_path / "r.html").read_text()


def cells(figure):
    return figure.axes[0].images[0].get_array().filled(-1).tolist()


CUBE = Policy({(a, b, c): a + 10 * b + 0.5 * c for a, b, c in itertools.product(range(2), range(2), range(3))})


def test_a_map_has_each_state_in_its_place():
    figure = policy_map(CUBE, names=["a", "b", "c"])
    assert cells(figure) == [[0.5, 1.5], [10.5, 11.5]] and figure.axes[0].get_title() == "The action taken at c = 1"
    assert cells(policy_map(CUBE, "c", 0, {"b": 1}, ["a", "b", "c"])) == [[10, 10.5, 11], [11, 11.5, 12]]
    assert cells(policy_map(CUBE, at={0: 0})) == [[0, 10], [0.5, 10.5], [1, 11]]
    axis = policy_map(Policy({Place(0, 0): "up", Place(1, 1): "down", "done": "up"})).axes[0]
    assert (axis.get_xlabel(), axis.get_ylabel()) == ("row", "column")
    assert [text.get_text() for text in axis.get_legend().texts] == ["up", "down"]
    assert mappable(CUBE.states) and not any(map(mappable, (MODEL.states, pd.RangeIndex(3), CUBE.states[:3])))
    world = mdp.solve(problems.four_by_three(), horizon=9)
    assert cells(world.plot_policy()) != cells(world.plot_policy(step=8))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mdp.solve(MODEL, final_values={}), "pass horizon="),
        (lambda: mdp.solve(MODEL, horizon=2, final_values={"god": 1}), "Did you mean 'good'"),
        (lambda: mdp.solve(MODEL, horizon=2, final_values=lambda _: None), "final value of 'good'"),
        (lambda: mdp.solve(MODEL, horizon=2, final_values=[1, 2]), "function of the state, or a dict"),
        (lambda: mdp.solve(problems.four_by_three(), horizon=2, final_values={(4, 3): 1}), "is terminal"),
        (lambda: mdp.solve(MODEL, baselines={"mine": {"good": "run"}}), "baseline 'mine'.*'worn'"),
        (lambda: mdp.solve(MODEL, baselines={"random": Policy.uniform(MODEL)}), "another name"),
        (lambda: mdp.solve(MODEL, baselines=[1]), "dict of names"),
        (lambda: policy_map(CUBE, 0, 0), "two different"),
        (lambda: policy_map(CUBE, 0, 1, {1: 0}), "two different"),
        (lambda: policy_map(CUBE, "stock"), "Unknown variable 'stock'"),
        (lambda: policy_map(CUBE, at={2: 7}), "choices are 0, 1, 2"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(SuiteError, match=message):
        call()


def test_states_with_no_parts_have_no_map():
    with pytest.raises(NotApplicable, match="two or more parts"):
        mdp.solve(MODEL, horizon=2).plot_policy()
