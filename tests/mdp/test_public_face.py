"""Kinds of refusal, the tolerance for probabilities, saved results, and what the commands import."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from scipy import stats

import suite
from suite import NotApplicable, SuiteError, TooLarge, mdp
from suite.mdp import MDP, Policy, problems
from tests.mdp.imports import BACK_ENDS, imported_by

WORLD = problems.four_by_three()
RANDOM = Policy.uniform(WORLD)


def test_thirds_rounded_to_two_decimals_are_rescaled_everywhere():
    model = MDP.from_arrays(np.full((3, 1, 3), 0.33), [0, 3, 6], 0.5, start=[0.33] * 3)
    assert mdp.evaluate(model).start_value == pytest.approx(3 / (1 - 0.5))
    assert Policy({0: dict.fromkeys("abc", 0.33)}).probabilities(0)["a"] == pytest.approx(1 / 3)
    for call in (
        lambda: MDP.from_arrays(np.full((3, 1, 3), 0.32), [0, 3, 6], 0.5),
        lambda: model.with_start([0.32] * 3),
        lambda: Policy({0: dict.fromkeys("abc", 0.32)}),
    ):
        with pytest.raises(SuiteError, match="0.96"):
            call()


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        (lambda: mdp.solve(WORLD, horizon=10**8), TooLarge),
        (lambda: mdp.simulate(problems.baird(), lambda _: "solid", 10**5), TooLarge),
        (lambda: mdp.solve(problems.jumping_grid(1)), NotApplicable),
        (lambda: mdp.evaluate(problems.cliff_walking(), lambda _: "up"), NotApplicable),
        (lambda: MDP.from_gymnasium("CartPole-v1", 0.9), NotApplicable),
        (lambda: mdp.from_log(mdp.simulate(WORLD, RANDOM, 3, rng=0), 1), NotApplicable),
        (lambda: mdp.evaluate(WORLD, lambda _: "jump"), SuiteError),
        (lambda: mdp.simulate("Taxi-v4"), SuiteError),
    ],
)
def test_a_refusal_says_whether_another_method_might_do(call, kind):
    with pytest.raises(SuiteError) as caught:
        call()
    assert caught.type is kind


@pytest.mark.parametrize("limits", [(), (7,), (7, 30), (30, 7)])
@pytest.mark.parametrize("registered", [False, True])
def test_the_time_limit_is_the_step_at_which_the_environment_truncates(limits, registered):
    env = gym.make("FrozenLake-v1", is_slippery=False) if registered else FrozenLakeEnv(is_slippery=False)
    for limit in limits:
        env = gym.wrappers.TimeLimit(env, limit)
    found, _ = MDP.from_gymnasium(env, 0.9).time_limit, env.reset(seed=0)
    assert found == next((step for step in range(1, 200) if env.step(0)[3]), None)


def test_an_estimate_of_the_logged_policy_is_the_mean_return():
    log = mdp.simulate(WORLD, RANDOM, 200, rng=0)
    estimate, returns = mdp.evaluate_from_log(log, RANDOM, 1), log.returns()
    student = stats.t.interval(0.9, len(returns) - 1, returns.mean(), stats.sem(returns))
    assert tuple(estimate.summary(0.9).loc["ordinary", ["low", "high"]]) == pytest.approx(student)
    low, high = estimate.interval(0.999)
    assert low < mdp.evaluate(WORLD, RANDOM).start_value < high and estimate.value == pytest.approx((low + high) / 2)


@pytest.mark.parametrize(
    "make",
    [
        lambda log: mdp.solve(WORLD, horizon=3),
        lambda log: mdp.from_log(log, 1, draws=20, rng=0),
        lambda log: mdp.evaluate_from_log(log, RANDOM, 1),
    ],
)
def test_a_loaded_result_says_and_reports_the_same(make, tmp_path):
    result = make(mdp.simulate(WORLD, RANDOM, 60, rng=0))
    result.save(tmp_path / "result")
    loaded = suite.load(tmp_path / "result")
    assert (type(loaded), repr(loaded), loaded.checks) == (type(result), repr(result), result.checks)
    assert "data:image/png" in loaded.report(tmp_path / "result.html").read_text()


def test_importing_the_area_loads_no_back_end():
    assert not imported_by() & (BACK_ENDS | {"numba", "gymnasium"})


def test_the_commands_import_only_what_they_use(tmp_path):
    WORLD.to_frame().to_csv(model := tmp_path / "model.csv", index=False)
    mdp.simulate(WORLD, RANDOM, 30, rng=0).to_frame().to_csv(log := tmp_path / "log.csv", index=False)
    RANDOM.summary().to_csv(policy := tmp_path / "policy.csv", index=False)
    for command in (["solve", model], ["advise", log], ["advise", log, "--policy", policy]):
        assert not imported_by(*command, "--discount", 0.9) & (BACK_ENDS | {"gymnasium"})
