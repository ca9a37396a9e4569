"""The default planner where sweeps are slow, the tolerance in other units, and average reward round long cycles."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from suite import mdp
from suite.mdp import MDP, Policy
from suite.mdp.planning import linear
from suite.mdp.planning.methods import METHODS
from tests.commands import data
from tests.mdp import shapes
from tests.mdp.models import best_values, random_arrays

SEEDS = st.integers(0, 10**6)
SHAPES = {
    "replacement": lambda: shapes.replacement(3000, 0.01),
    "two queues": lambda: shapes.queues(50),
    "three queues": lambda: shapes.queues(13, 3),
    "inventory": lambda: shapes.inventory(2100),
    "grid": lambda: shapes.slippery_grid(46),
    "ring": lambda: shapes.ring(2500),
    "ring with jumps": lambda: shapes.ring(2100, 0.01),
}


def values_of(P, R, discount, choice):
    rows = np.arange(len(R)) * R.shape[1] + choice
    return sparse.linalg.spsolve((sparse.eye_array(len(R)) - discount * P[rows]).tocsc(), R.ravel()[rows])


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_slow_model_is_solved_in_few_rounds_within_its_bound(shape, shuffle):
    P, R = shapes.shuffled(*SHAPES[shape]()) if shuffle else SHAPES[shape]()
    found = mdp.solve(model := MDP.from_arrays(P, R, 0.9999))
    truth = values_of(P, R, 0.9999, found.policy.matrix.argmax(axis=1))
    assert found.converged and found.iterations < 40
    assert ((R + 0.9999 * (P @ truth).reshape(R.shape)).max(axis=1) - truth).max() < 1e-12 * np.abs(truth).max()
    for result in (found, mdp.evaluate(model, found.policy)):
        assert result.converged and np.abs(result.values - truth).max() <= 2 * result.error_bound


def test_a_move_to_any_state_is_solved_with_the_rest():
    P, R = shapes.shuffled(*shapes.ring(600))
    P = sparse.vstack([sparse.csr_array(np.full((2, 600), 1 / 600)), P[2:]], format="csr")
    found = mdp.solve(MDP.from_arrays(P, R, 0.9999))
    assert np.abs(found.values - values_of(P, R, 0.9999, found.policy.matrix.argmax(axis=1))).max() < 1e-6
    assert found.converged and found.iterations < 40


def test_two_queues_agree_with_quantecon():
    P, R = shapes.queues(30)
    peer = pytest.importorskip("quantecon").markov.DiscreteDP(R.ravel(), P, 0.9999, *np.divmod(np.arange(R.size), 2))
    np.testing.assert_allclose(mdp.solve(MDP.from_arrays(P, R, 0.9999)).values, peer.solve("pi").v, rtol=1e-9)


@given(SEEDS, st.sampled_from([0.95, 0.9999]), st.booleans(), st.sampled_from([2, 4, 10**5]))
def test_sticky_models_are_within_their_bound_at_any_cap(seed, discount, ending, cap):
    P, R = random_arrays(seed, ending=ending)
    P = 0.01 * P + 0.99 * np.eye(4)[np.random.default_rng(seed).integers(4, size=(4, 3))]
    found = mdp.solve(MDP.from_arrays(P, R, discount, terminal=[3] * ending), max_iter=cap)
    assert np.abs(found.values - best_values(P, R, discount, ending)).max() <= found.error_bound + 1e-8
    assert found.converged or cap < 10


def test_sweeps_finish_the_job_if_the_equations_cannot_be_solved(monkeypatch):
    model = MDP.from_arrays(*shapes.queues(8), 0.99)
    truth = mdp.solve(model).values
    monkeypatch.setattr(linear.Solver, "solve", lambda *_: None)
    assert np.abs(mdp.solve(model).values - truth).max() < 2e-6


@pytest.mark.parametrize("unit", [1e-30, 1e-8, 1e8, 1e30])
@pytest.mark.parametrize("discount", [0.99, 1])
def test_every_planner_follows_the_unit(unit, discount):
    P, R = random_arrays(3, ending=True)
    plain, scaled = (MDP.from_arrays(P, k * R, discount, start=0, terminal=3) for k in (1, unit))
    calls = [lambda model, method=method: mdp.solve(model, method=method) for method in METHODS]
    calls += [lambda model: mdp.solve(model, horizon=50), lambda model: mdp.solve(model, objective="average-reward")]
    calls += [lambda model, way=way: mdp.evaluate(model, lambda _: 0, method=way) for way in ("direct", "iterative")]
    for call in calls:
        expected, found = call(plain), call(scaled)
        assert found.converged and np.array_equal(found.shares, expected.shares)
        np.testing.assert_allclose(found.values / unit, expected.values, atol=1e-4)
    assert mdp.solve(scaled, tol=1e-12).converged == (unit < 1)


def test_the_command_follows_the_unit(tmp_path):
    P, R = random_arrays(0)
    MDP.from_arrays(P, 1e12 * R, 0.99).to_frame().to_csv(path := tmp_path / "m.csv", index=False)
    assert data("solve", path, "--discount", 0.99)["converged"]


@pytest.mark.parametrize("unit", [1, 1e-8])
@pytest.mark.parametrize(
    "options", [*({"method": x} for x in METHODS), {"horizon": 30}, {"objective": "average-reward"}]
)
@pytest.mark.parametrize("discount", [0.99, 1])
def test_a_huge_penalty_on_a_bad_action_costs_no_accuracy(unit, options, discount):
    P, R = random_arrays(1, ending=True)
    models = (
        MDP.from_arrays(P, np.c_[unit * R[:, :2], [x] * 4], discount, start=0, terminal=3) for x in (-1e15, -np.inf)
    )
    found, expected = (mdp.solve(model, **options) for model in models)
    assert found.converged and found.error_bound <= 3e-6 * unit
    np.testing.assert_allclose(found.values, expected.values, atol=1e-5 * unit)


@given(SEEDS)
def test_the_best_average_of_a_deterministic_model_is_its_best_cycle(seed):
    rng, size = np.random.default_rng(seed), 6
    after, R = np.c_[(np.arange(size) + 1) % size, rng.integers(size, size=size)], rng.normal(size=(size, 2))
    gains = []
    for choice in itertools.product(range(2), repeat=size):
        for path in ([state] for state in range(size)):
            while (state := after[path[-1], choice[path[-1]]]) not in path:
                path.append(state)
            gains.append(np.mean([R[x, choice[x]] for x in path[path.index(state) :]]))
    found = mdp.solve(MDP.from_arrays(np.eye(size)[after], R, 1, start=0), objective="average-reward")
    assert found.converged and abs(found.average_reward - max(gains)) <= found.error_bound + 1e-12


@pytest.mark.parametrize("episodic", [False, True])
@pytest.mark.parametrize("period", [2, 97, 20_000])
def test_a_long_period_settles(period, episodic):
    state, R = np.arange(period), np.random.default_rng(0).random((period, 2))
    step = sparse.csr_array((np.ones(period), (state, (state + 1) % period)))
    model = MDP.from_arrays([step, step], R, 1, start=0, terminal=[period - 1] * episodic)
    found, best = mdp.solve(model, objective="average-reward"), R.max(axis=1)[: period - episodic].mean()
    assert found.converged and found.iterations < 50 and abs(found.average_reward - best) <= found.error_bound + 1e-12


@pytest.mark.parametrize("shape", ["replacement", "two queues", "inventory", "ring"])
def test_the_best_average_of_a_slow_model_is_the_limit_of_discounts(shape):
    model = MDP.from_arrays(*SHAPES[shape](), 1 - 1e-8, start=0)
    found = mdp.solve(model, objective="average-reward")
    assert found.converged and found.iterations < 100
    assert found.average_reward == pytest.approx(1e-8 * mdp.solve(model).start_value, rel=1e-4)


def test_states_with_different_averages_are_reported_promptly():
    model = MDP.from_arrays(np.eye(2)[:, None], [[1], [2]], 1)
    found = mdp.solve(model, objective="average-reward")
    assert (
        not found.converged and found.iterations < 50 and found.error_bound >= 1 and "use a discount" in found.message
    )
    assert mdp.solve(model.with_start(0), objective="average-reward").converged


def test_a_large_episodic_model_is_evaluated_within_its_bound():
    model = mdp.problems.random_walk(3001)
    found = mdp.evaluate(model, Policy.uniform(model))
    assert np.abs(found.values.to_numpy()[1:-1] - np.arange(1, 3002) / 3002).max() <= found.error_bound < 1e-6
