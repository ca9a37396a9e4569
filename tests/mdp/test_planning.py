import itertools
import json

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from suite import SuiteError, mdp
from suite.mdp import MDP, Policy, problems
from suite.mdp.planning.methods import METHODS
from suite.mdp.process import from_outcomes
from tests.mdp.models import best_values, linear_values, random_arrays, random_model, sepsis

SEEDS = st.integers(0, 10**6)


@pytest.fixture(scope="module")
def book(shared):
    return json.loads((shared / "reference/textbook.json").read_text())


@given(SEEDS, st.sampled_from([0, 0.5, 0.99, 1]), st.booleans(), st.sampled_from([1, 3, 10**5]))
def test_every_planner_is_within_its_own_bound(seed, discount, ending, cap):
    ending |= discount == 1
    (P, R), model = random_arrays(seed, ending=ending), random_model(seed, discount, ending=ending)
    truth = best_values(P, R, discount, ending)
    for method in METHODS:
        found = mdp.solve(model, method=method, max_iter=cap)
        assert np.abs(found.values - truth).max() <= found.error_bound + 1e-11
        assert found.converged == (found.error_bound <= 1e-6) and (found.converged or cap < 10)
        earned = linear_values(P, R, discount, found.policy.matrix.argmax(axis=1), ending)
        assert not found.converged or np.abs(earned - truth).max() <= 2e-6
    for method in ("direct", "iterative"):
        evaluated = mdp.evaluate(model, found.policy, method=method)
        assert np.abs(evaluated.values - earned).max() <= evaluated.error_bound + 1e-11 < 2e-6


@given(SEEDS)
def test_discount_one_with_free_loops_is_the_limit_of_discounts(seed):
    rng = np.random.default_rng(seed)
    rows = [
        (s, a, to, 0.5, rng.choice([0, 0, 0, -1]) + 3 * (to == 5) * (seed % 2), to == 5)
        for s in range(5)
        for a in range(2)
        for to in rng.integers(6, size=2)
    ]
    model = from_outcomes(rows, 1.0, 0)
    near = mdp.solve(model.with_discount(1 - 1e-7), method="policy-iteration").values
    if near.min() < -1e4:
        with pytest.raises(SuiteError, match="unbounded"):
            mdp.solve(model)
        return
    found = mdp.solve(model)
    assert found.converged and np.abs(found.values - near).max() < 1e-3
    np.testing.assert_allclose(mdp.evaluate(model, found.policy).values, found.values, atol=1e-9)


@pytest.mark.parametrize(("rewards", "discount"), list(itertools.product(["state", "transition"], [1, 0.9])))
def test_the_four_by_three_world(book, rewards, discount):
    found, known = (
        mdp.solve(problems.four_by_three(discount, rewards=rewards), tol=1e-9),
        book["aima_4x3"][f"{rewards}_gamma{discount}"],
    )
    assert {str(state): value for state, value in found.values.items()} == pytest.approx(known["U"], abs=1e-8)
    assert {state: found.policy(state)[0].upper() for state in known["policy"]} == known["policy"]


def test_the_grids_and_walks(book):
    for name, model in (("sb_4x4", problems.small_grid()), ("sb_5x5", problems.jumping_grid())):
        np.testing.assert_allclose(
            mdp.evaluate(model, Policy.uniform(model)).values, np.ravel(book[name]["v_random"]), atol=1e-8
        )
        np.testing.assert_allclose(mdp.solve(model).values, np.ravel(book[name]["v_star"]), atol=1e-6)
    cliff, walks = problems.cliff_walking(), book["sb_random_walks"]
    best = mdp.solve(cliff)
    greedy = Policy({state: best.best_actions(state)[0] for state in cliff.states[~cliff.is_terminal]})
    assert (best.start_value, mdp.solve(problems.windy_grid()).start_value) == pytest.approx((-13, -15))
    assert mdp.evaluate(cliff, greedy.softened(cliff, 0.1)).start_value == pytest.approx(-45.803322245)
    assert mdp.solve(problems.dyna_maze()).start_value == pytest.approx(0.95**13, abs=1e-6)
    assert list(mdp.evaluate(problems.random_walk()).values[1:-1]) == pytest.approx(walks["5"])
    assert list(mdp.evaluate(problems.random_walk(19, left=-1)).values[1:-1]) == pytest.approx(walks["19"])
    assert mdp.evaluate(problems.random_walk(1000, reach=100, left=-1)).values[1] == pytest.approx(walks["1000"]["v1"])


def test_car_rental_the_gambler_and_blackjack(book):
    rental = mdp.solve(problems.car_rental())
    np.testing.assert_allclose(rental.values, np.ravel(book["sb_jack"]["v"]), atol=2e-6)
    assert list(rental.summary()["action"]) == list(np.ravel(book["sb_jack"]["policy"]))
    for heads in ("0.4", "0.25", "0.55"):
        found, known = mdp.solve(problems.gambler(float(heads))), book["sb_gambler"][heads]
        assert found.converged and {state: found.values[int(state)] for state in known["v"]} == pytest.approx(
            known["v"], abs=1e-9
        )
        assert all(found.best_actions(state) == stakes for state, stakes in known.get("optimal_stakes", {}).items())
    cards, known = problems.blackjack(), book["sb_blackjack"]
    timid = mdp.evaluate(cards, lambda state: "stick" if state[0] in (20, 21, "natural") else "hit")
    assert timid.values[13, 2, True] == pytest.approx(known["v_stick20_soft13_dealer2"])
    assert (timid.start_value, mdp.solve(cards).start_value) == pytest.approx(
        (known["start_stick20"], known["start_optimal"])
    )


@pytest.mark.parametrize(
    "name",
    ["FrozenLake-v1", "FrozenLake8x8-v1", "CliffWalking-v1", "CliffWalkingSlippery-v1", "Taxi-v4", "Taxi-v4 rainy"],
)
def test_gymnasium_start_values(book, name):
    known = book["gymnasium_1.4_start_values"][name]
    model = MDP.from_gymnasium(gym.make("Taxi-v4", is_rainy=True) if "rainy" in name else name, 1)
    for discount in (0.9, 0.99, 1):
        found = mdp.solve(model.with_discount(discount))
        assert found.converged and found.start_value == pytest.approx(known[f"gamma{discount}"], abs=1e-6)
    if limit := known["time_limit"]:
        assert mdp.solve(model, horizon=model.time_limit).start_value == pytest.approx(known["finite_horizon_optimum"])
        policy = mdp.solve(model.with_discount(0.99)).policy
        assert mdp.evaluate(model, policy, horizon=limit).start_value == pytest.approx(
            known["gamma099_policy_within_limit"], abs=1e-3
        )


def test_icu_sepsis(shared):
    model, expert = sepsis(shared)
    best = mdp.solve(model)
    assert best.converged and (best.start_value, mdp.evaluate(model, expert).start_value) == pytest.approx(
        (0.8751417, 0.7818449)
    )


def test_the_known_traps():
    assert mdp.solve(MDP.from_arrays([[[1]]], [[1]], 0.999)).values[0] == pytest.approx(1000, abs=1e-6)
    assert mdp.solve(MDP.from_gymnasium("Taxi-v4", 0.99), method="policy_iteration").iterations < 20
    lake = MDP.from_gymnasium(gym.make("FrozenLake-v1", is_slippery=False), 1)
    assert mdp.simulate(lake, mdp.solve(lake).policy).returns().tolist() == [1]
    capped = mdp.solve(MDP.from_gymnasium("FrozenLake-v1", 0.99), method="value-iteration", max_iter=5)
    assert not capped.converged and "did not converge" in repr(capped)


def test_a_large_sparse_model_agrees_across_methods():
    rng, size = np.random.default_rng(0), 2500
    P = sparse.csr_array(
        (np.full(size * 6, 1 / 3), rng.integers(size, size=size * 6), np.arange(0, size * 6 + 1, 3)), (size * 2, size)
    )
    for model in (
        MDP.from_arrays(P, rng.normal(size=(size, 2)), 0.95),
        problems.grid_world("G" + "." * 49 + ("\n" + "." * 50) * 49, slip=0.2),
    ):
        found = mdp.solve(model)
        assert found.converged and np.abs(mdp.evaluate(model, found.policy).values - found.values).max() < 2e-6


@given(SEEDS)
def test_long_run_objectives_equal_enumeration(seed):
    P, R = random_arrays(seed, 3, 2)
    P = 0.9 * P + 0.1 / 3
    model, gains = MDP.from_arrays(P, R, 0.9), {}
    for choice in itertools.product(range(2), repeat=3):
        gains[choice] = np.linalg.matrix_power(P[range(3), choice], 500)[0] @ R[range(3), choice]
    found = mdp.evaluate(model, dict(enumerate(choice)))
    assert (found.average_reward, found.average_value) == pytest.approx((gains[choice], gains[choice] / 0.1))
    assert mdp.solve(model, objective="average-reward").average_reward == pytest.approx(max(gains.values()), abs=1e-6)


def test_episodes_restart_in_the_long_run_and_a_horizon_changes_the_policy():
    assert mdp.evaluate(problems.random_walk()).average_reward == pytest.approx(0.5 / 9)
    model = from_outcomes(
        [(0, "cash", 0, 1, 1, False), (0, "invest", 1, 1, 0, False), (1, "cash", 1, 1, 3, False)], 1, 0
    )
    found = mdp.solve(model, horizon=3)
    assert (found.start_value, found.policy(0), found.policy_at(2)(0), list(found.q.loc[0])) == (
        6,
        "invest",
        "cash",
        [4, 6],
    )
    assert mdp.evaluate(MDP.reward_process([[0.5, 0.5], [0, 1]], [1, 0], 1)).values.tolist() == pytest.approx([2, 0])


@pytest.mark.parametrize("model", [problems.four_by_three(), problems.gambler(), problems.river_swim()])
def test_a_model_is_an_environment(model):
    check_env(model.to_gymnasium(), skip_render_check=True)
    assert MDP.from_gymnasium(model.to_gymnasium(), 0.5).states.equals(model.states)


def test_tables_and_episodes_survive_a_file(tmp_path):
    model = random_model(0, 0.9)
    model.to_frame().sample(frac=1, random_state=0).rename(columns=str.upper).to_csv(
        tmp_path / "m.csv", sep=";", decimal=",", index=False
    )
    pd.testing.assert_series_equal(
        mdp.solve(MDP.from_table(tmp_path / "m.csv", 0.9)).values, mdp.solve(model).values, check_index_type=False
    )
    episodes = mdp.simulate(model, Policy.uniform(model), 4000, max_steps=60, rng=0)
    returns = episodes.returns(0.9)
    assert abs(returns.mean() - mdp.evaluate(model, Policy.uniform(model)).start_value) < 4 * returns.std() / 4000**0.5
    episodes.to_frame().assign(step=episodes.step).sample(frac=1, random_state=0).to_csv(
        tmp_path / "e.csv", index=False
    )
    pd.testing.assert_frame_equal(
        mdp.Episodes.from_frame(tmp_path / "e.csv").to_frame(), episodes.to_frame(), check_dtype=False
    )


LOG = pd.DataFrame(
    {"episode": 1, "state": ["a", "b"], "action": "x", "reward": 0, "next_state": ["b", "c"], "terminal": [False, True]}
)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: from_outcomes([("a", "x", "a", 0.9, 0, False)], 0.9, None), "action 'x' in state 'a' sum to 0.9"),
        (lambda: from_outcomes([("a", "x", "b", 1, 0, False)], 0.9, None), "'b' has no actions and isn't terminal"),
        (lambda: mdp.solve(MDP.from_arrays([[[1]]], [[1]], 1)), "unbounded"),
        (
            lambda: mdp.solve(from_outcomes([(0, 0, 0, 1, 1, False), (0, 1, 1, 1, 0, True)], 1, 0)),
            "unbounded.*loop pays",
        ),
        (lambda: mdp.evaluate(problems.cliff_walking(), lambda _: "left"), "may never end"),
        (lambda: mdp.evaluate(problems.gambler(), lambda _: 2), "other than 1"),
        (lambda: mdp.evaluate(problems.gambler(), {1: 1}), "no action in state 2"),
        (lambda: mdp.solve(MDP.from_arrays([[[1]]], [[1]], 0.5)).start_value, "no start"),
        (lambda: MDP.from_arrays([[[1]]], [[np.nan]], 0.5), "Rewards are finite"),
        (lambda: MDP.from_arrays([[[1]]], [[1]], 1.5), "discount"),
        (lambda: MDP.from_gymnasium(gym.make("Taxi-v4", fickle_passenger=True), 0.9), "fickle"),
        (lambda: MDP.from_gymnasium(gym.wrappers.ClipReward(gym.make("Taxi-v4"), -1, 1), 0.9), "ClipReward"),
        (lambda: MDP.from_gymnasium("CartPole-v1", 0.9), "no table"),
        (lambda: mdp.Episodes.from_frame(LOG.assign(next_state="c")), "doesn't chain"),
        (lambda: mdp.Episodes.from_frame(LOG.assign(terminal=False)), "neither terminal nor truncated"),
        (lambda: problems.grid_world("S?G"), "letter '\\?'"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(SuiteError, match=message):
        call()
