"""Models from a function or from a list of matrices, and models of costs."""

import runpy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import suite
from suite import SuiteError, TooLarge, mdp
from suite.mdp import MDP, Policy
from tests.commands import data, run
from tests.conftest import ROOT
from tests.mdp.models import best_values, random_arrays


class Place(NamedTuple):
    row: int
    column: int


@dataclass(frozen=True)
class Shelf:
    place: Place
    full: bool


NAMES = {
    "int": lambda x: 7 - x,
    "text": ["a", None, "c", "d"].__getitem__,
    "tuple": lambda x: (x / 4, 1 - x / 4),
    "named": lambda x: Place(x // 2, -(x % 2)),
    "dataclass": lambda x: Shelf(Place(x // 2, 0), x % 2 == 0),
    "mixed": [Place(0, 0), "done", None, frozenset([1])].__getitem__,
}


def build(outcomes, start=0, actions=("go",), **options):
    return MDP.from_function(outcomes, start=start, actions=actions, discount=0.9, **options)


def named_model(seed, kind, costs=False):
    """Every outcome comes in two halves, and the last state is terminal."""
    (P, R), names = random_arrays(seed, ending=True), [NAMES[kind](x) for x in range(4)]

    def outcomes(state, action):
        at = names.index(state)
        for noise in (-1, 1):
            yield from ((p / 2, name, R[at, action] + noise) for name, p in zip(names, P[at, action], strict=True))

    start = dict.fromkeys(names, 0.25)
    return build(outcomes, start, lambda state: range(3 * (state != names[3])), costs=costs), names, P, R


@given(st.integers(0, 10**6), st.sampled_from(list(NAMES)), st.booleans())
def test_a_function_gives_the_model_that_it_describes(seed, kind, costs):
    model, names, P, R = named_model(seed, kind, costs)
    found, truth = mdp.solve(model), model.sign * best_values(P, model.sign * R, 0.9, True)
    values = dict(found.values.items())
    assert [values[name] for name in names] == pytest.approx(truth, abs=1e-6)
    assert len(model.targets) == np.count_nonzero(P[:3]) and found.start_value == pytest.approx(truth.mean(), abs=1e-6)


@pytest.mark.parametrize("kind", NAMES)
def test_states_keep_their_fields_in_a_file(kind, tmp_path):
    model, names, *_ = named_model(0, kind)
    (found := mdp.solve(model)).save(tmp_path / "s")
    found.policy.save(tmp_path / "p")
    loaded, policy = suite.load(tmp_path / "s"), suite.load(tmp_path / "p")
    assert list(map(str, loaded.model.states)) == list(map(str, model.states))
    assert all(policy(name) == found.policy(name) for name in names[:3])
    assert mdp.evaluate(model, policy).start_value == mdp.evaluate(loaded.model, found.policy).start_value


@pytest.mark.parametrize("start", [(0.5, 0.5), [0.5, 0.5], np.array([0.5, 0.5])])
def test_a_state_that_looks_like_a_distribution_is_a_state(start):
    model = build(lambda state, _: [(1, [1, 0], 1), (0, "never", 0)], start)
    assert model.states.tolist() == [(0.5, 0.5), (1, 0)] and model.start.tolist() == [1, 0]
    assert model.with_start([1, 0]).start.tolist() == [0, 1]


def test_an_endless_model_with_many_outcomes_is_refused_in_few_calls():
    calls = []

    def outcomes(stock, order):
        calls.append(stock)
        return ((0.01, max(stock + order - demand, 0), 0) for demand in range(100))

    with pytest.raises(TooLarge, match="More than 20,000 states.*max_states"):
        build(outcomes, actions=range(3), max_states=20_000)
    assert len(calls) < 21_000


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: build(lambda x, _: [(1, x + 0.1, 0)], max_states=99), "floats, which drift"),
        (lambda: build(lambda x, _: [(1, (*x, 1), 0)], ()), "keep growing"),
        (lambda: build(lambda x, _: [(1, x * 7**99, 0)], 1), "keep growing"),
        (lambda: build(lambda x, _: [(1, (x, 1), 0)], ()), "keep growing"),
        (lambda: build(lambda x, _: [(0.5, 0, 0)]), "action 'go' in state 0 sum to 0.5"),
        (lambda: build(lambda x, _: [(1.1, 0, 0), (-0.1, 0, 0)]), "action 'go' in state 0 is 1.1"),
        (lambda: build(lambda x, _: [(1, 0, np.inf)], costs=True), "cost of action 'go' in state 0 is inf"),
        (lambda: build(lambda x, _: [(1, 0)]), "action 'go' in state 0 failed.*probability, next_state, reward"),
        (lambda: build(lambda x, _: [(1, 1, 1 / (1 - x))]), "in state 1 failed with ZeroDivisionError"),
        (lambda: build(lambda x, _: [("a", 1, 0)]), "action 'go' in state 0 failed"),
        (lambda: build(lambda x, _: [(1, {}, 0)]), "in state 0: The state {} can't be hashed"),
        (lambda: build(lambda x, _: []), "in state 0 has no outcome"),
        (lambda: build(lambda x, _: [], actions=lambda x: None), "actions in state 0 must be a list"),
        (lambda: build(lambda x, _: [], actions=3), "actions must be a list"),
        (lambda: build(lambda x, _: [], actions=[]), "has no actions"),
        (lambda: build(lambda x, _: [(1, 0, 0)], {0: 0.5}), "sum to 1"),
        (lambda: build("outcomes"), "Expected a function"),
        (lambda: MDP.from_arrays([sparse.eye(2), sparse.eye(3)], np.zeros((2, 2)), 0.5), "same shape"),
        (lambda: MDP.from_arrays([sparse.eye(2)], np.zeros((3, 2)), 0.5), "R needs the shape"),
        (lambda: MDP.from_arrays([[[2]]], [[0]], 0.5), "is 2, which is not from 0 to 1"),
    ],
)
def test_a_bad_model_is_refused_with_the_place(call, message):
    with pytest.raises(SuiteError, match=message):
        call()


@pytest.mark.parametrize("actions", [2, 4])
def test_a_list_of_matrices_is_the_same_model(actions):
    P, R = random_arrays(0, 4, actions)
    each, moving = [sparse.csr_matrix(x) for x in P.swapaxes(0, 1)], np.random.default_rng(0).random(P.shape)
    by_action = list(moving.swapaxes(0, 1))
    forms = [(R, R), (R.tolist(), R), (list(R.T), R), (R[:, 0], R[:, 0]), (moving, moving), (by_action, moving)]
    for rewards, same in [*forms, ([sparse.coo_array(x) for x in by_action], moving)]:
        pd.testing.assert_frame_equal(*(MDP.from_arrays(*x, 0.9).to_frame() for x in ((each, rewards), (P, same))))


def test_a_model_does_not_change_with_the_arrays_it_came_from():
    P, R = sparse.csr_array(np.eye(2)), np.ones((2, 1))
    model = MDP.from_arrays(P, R, 0.5)
    P.data[:], P.indices[:], R[:] = 0, 0, 0
    assert mdp.solve(model).values.tolist() == pytest.approx([2, 2])


@pytest.mark.parametrize("options", [{}, {"horizon": 3}, {"objective": "average-reward"}])
def test_every_figure_of_costs_is_the_negative_of_rewards(options):
    P, R = random_arrays(2, ending=True)
    R[0, 1] = np.inf
    models = [MDP.from_arrays(P, k * R, 0.9, start=0, terminal=3, costs=k > 0) for k in (1, -1)]
    for work in (lambda x: mdp.solve(x, **options), lambda x: mdp.evaluate(x, Policy.uniform(x))):
        costs, rewards = map(work, models)
        for name in ["values", "q", "start_value", *["average_reward", "average_value"] * (not costs.horizon)]:
            np.testing.assert_allclose(getattr(costs, name), -getattr(rewards, name))
        for table in (lambda x: x.summary(), lambda x: x.baselines):
            np.testing.assert_allclose(table(costs)["value"], -table(rewards)["value"])
        assert costs.best_actions(1) == rewards.best_actions(1) and "policy costs" in repr(costs)


def test_costs_survive_a_table_and_reach_the_command(tmp_path):
    model = MDP.from_arrays(*random_arrays(0), 0.9, start=0, costs=True)
    table, value = model.to_frame(), pytest.approx(mdp.solve(model).start_value)
    assert mdp.solve(MDP.from_table(table, 0.9, start=0)).start_value == value
    assert not MDP.from_table(table.assign(reward=1, cost="high"), 0.9).costs
    table.rename(columns={"cost": "reward"}).to_csv(path := tmp_path / "m.csv", index=False)
    said = data("solve", path, "--discount", 0.9, "--start", 0, "--costs")
    assert said["costs"] and said["start_value"] == value
    assert "not one" in run("solve", "four_by_three", "--costs").err
    with pytest.raises(SuiteError, match="reward"):
        MDP.from_table(table.drop(columns="cost"), 0.9)


def test_the_recipe_gives_the_published_orders(shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [str(recipe := ROOT / "recipes/perishable_inventory.py")])
    policy = runpy.run_path(str(recipe))["solution"].policy
    published = pd.read_csv(shared / "data/mdp/perishable_policy.csv", index_col=0).stack()
    assert len(recipe.read_text().splitlines()) < 30 and len(published) == 81
    assert all(policy((fresh, int(old))) == order for (fresh, old), order in published.items())
