"""Environments as people write them, with the learners that need no torch."""

import itertools
import subprocess
import sys
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from gymnasium.envs.toy_text import FrozenLakeEnv
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import suite
from suite import NotApplicable, SuiteError, mdp, rl
from suite.rl.copies import Copies
from suite.rl.gym_spaces import Space
from tests.rl.environments import Lucky, Shop, Toy

WHOLE = [
    spaces.Discrete(3, start=-1),
    spaces.MultiDiscrete([2, 3], start=[1, -1]),
    spaces.MultiDiscrete([[2, 1], [1, 2]]),
    spaces.MultiBinary(2),
    spaces.Box(1, 2, (2,), np.int32),
    spaces.Box(0, 2, (), np.int64),
    spaces.Tuple([spaces.Discrete(2), spaces.MultiBinary(2)]),
    spaces.Dict({"b": spaces.Discrete(2), "a": spaces.Dict({"c": spaces.Box(0, 1, (1,), int)})}),
]
LEAVES = st.sampled_from([*WHOLE, spaces.Box(-1, 1, (2, 2), np.float64)])
TREES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("xyz"), inner, min_size=1).map(spaces.Dict)
    ),
    max_leaves=4,
)


def total(space, value):
    return float(Space.of(space, "any").numbers(value).sum())


@given(TREES, st.integers(0, 99))
def test_a_space_and_its_values_survive_being_rows(space, seed):
    space.seed(seed)
    ours, sample = Space.of(space, "any"), space.sample()
    back = ours.value(ours.numbers(sample))
    assert ours.to_gymnasium() == space and back in space
    assert np.array_equal(spaces.flatten(space, back), spaces.flatten(space, sample))
    if ours.count < 500:
        assert np.array_equal(np.ravel(ours.names("any")[ours.position(sample)]), ours.numbers(sample))


@pytest.mark.parametrize("space", WHOLE, ids=str)
def test_a_table_learns_on_any_space_of_integers_and_acts_in_its_type(space, tmp_path):
    """The best action is the observation itself. Toy asserts that each action is in the space."""
    flat = lambda value: spaces.flatten(space, value).tolist()  # noqa: E731
    env = Toy(space, space, lambda state, action: np.array([flat(state) == flat(action)], float))
    rl.train(rl.QLearning(), env, steps=600, discount=0, rng=0).save(tmp_path / "run")
    run, samples = suite.load(tmp_path / "run"), [space.sample() for _ in range(8)]
    for sample, batched in zip(samples, run.policy.many(samples), strict=True):
        action = run.policy(sample)
        assert flat(action) == flat(sample) == flat(batched) and run.value(sample) == 1
        assert isinstance(
            action, int if isinstance(space, spaces.Discrete) else np.ndarray if space.shape == () else type(sample)
        )
    assert run.evaluate(env, rng=0).mean == rl.evaluate(lambda seen: seen, env, rng=0).mean == 1
    assert "data:image" in run.report(tmp_path / "run.html").read_text()


def test_features_take_a_dict_and_a_wide_box_of_integers():
    space = spaces.Dict({"stock": spaces.Box(0, 10**6, (1,), int), "open": spaces.Discrete(2)})
    env = Toy(space, spaces.Discrete(2), lambda seen, action: float(action == (seen["stock"][0] > 500_000)))
    for features in (rl.Aggregation(2), lambda seen: [seen["stock"][0] > 500_000, seen["stock"][0] <= 500_000]):
        run = rl.train(rl.QLearning(features=features), env, steps=400, discount=0, rng=0)
        assert run.policy.many(pd.DataFrame({"stock": [9, 900_000], "open": 1})).tolist() == [0, 1]
    assert run.policy.many({"stock": np.array([[9], [900_000]]), "open": [0, 0]}).tolist() == [0, 1]
    with pytest.raises(SuiteError, match="under the keys open, stock"):
        run.policy({"stock": 3})
    with pytest.raises(NotApplicable, match="over 2,000,000"):
        rl.train(rl.QLearning(), env, discount=0)


class Masked(Toy):
    """The last action pays most, and its mask comes in one of the three ways."""

    def __init__(self, way, allowed):
        super().__init__(spaces.Discrete(3), spaces.Discrete(3), lambda state, action: action, length=5)
        self.way, self.allowed, self.states = way, allowed, spaces.Discrete(3)
        if way == "method":
            self.action_masks = lambda: self.legal
        if way == "observation":
            self.observation_space = spaces.Dict({"at": self.states, "action_mask": spaces.MultiBinary(3)})

    def draw(self):
        self.state = int(self.np_random.integers(2))
        self.legal = [True, True, self.allowed(self)]
        seen = {"at": self.state, "action_mask": np.int8(self.legal)} if self.way == "observation" else self.state
        return seen, {"action_mask": np.array(self.legal)} if self.way == "info" else {}

    def step(self, action):
        assert self.legal[action]
        return super().step(action)


@pytest.mark.parametrize("learner", [rl.QLearning(), rl.ActorCritic(), rl.SARSA(features=rl.Aggregation(3))], ids=repr)
@pytest.mark.parametrize("way", ["method", "info"])
def test_a_masked_policy_never_guesses_what_is_legal(way, learner, tmp_path):
    env = gym.wrappers.TimeLimit(Masked(way, lambda env: env.state == 1), 9)
    rl.train(learner, env, steps=1500, discount=0, rng=0).policy.save(tmp_path / "policy")
    policy = suite.load(tmp_path / "policy")
    assert 2 not in policy.probabilities(0) and policy.probabilities(1)[2] > 0.5 and policy(1, mask=[1, 0, 0]) == 0
    assert policy.many([1, 2], masks=[[0, 1, 0], [0, 0, 1]]).tolist() == [1, 2]
    with pytest.raises(SuiteError, match="can't tell which actions are legal in 2"):  # Training never met it.
        policy(2)
    hidden = rl.train(learner, Masked(way, lambda env: env.np_random.random() < 0.5), steps=300, discount=0, rng=0)
    with pytest.raises(SuiteError, match=r"mask=env.action_masks\(\)"):
        hidden.policy(0)


def test_a_mask_in_the_observation_is_read_from_it():
    run = rl.train(rl.QLearning(), Masked("observation", lambda env: env.state == 1), steps=300, discount=0, rng=0)
    assert [run.policy({"at": at, "action_mask": mask}) for at, mask in ((1, [1, 1, 1]), (2, [0, 1, 0]))] == [2, 1]


@pytest.mark.parametrize("sizes", [[2, 2], [3, 4]])
@pytest.mark.parametrize("nested", [False, True])
def test_a_mask_of_parts_is_obeyed(sizes, nested):
    env, parts = Toy(spaces.Discrete(1), spaces.MultiDiscrete(sizes), lambda _, x: x.sum()), [np.ones(n) for n in sizes]
    parts[0][-1] = 0
    env.action_masks = lambda: tuple(parts) if nested else np.concatenate(parts)
    run = rl.train(rl.QLearning(), env, steps=300, discount=0, rng=0)
    assert set(map(tuple, env.received)) == set(itertools.product(range(sizes[0] - 1), range(sizes[1])))
    assert run.policy(0).tolist() == run.policy(0, mask=env.action_masks()).tolist() == [sizes[0] - 2, sizes[1] - 1]


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Toy(spaces.Discrete(1), spaces.Discrete(2), lambda *_: np.ones(2)), r"reward of \[1. 1.\] at step 1"),
        (Toy(spaces.Discrete(1), spaces.Discrete(2), lambda *_: None), "reward of None"),
        (Toy(spaces.Discrete(1), spaces.Discrete(2), mask=lambda _: [0, 0]), "must allow some of the 2 actions"),
        (Toy(spaces.Text(3), spaces.Discrete(2)), "observation space .* isn't supported"),
        (lambda: 3, "must return a gymnasium.Env, not 3"),
        (3, "its id or a function that makes one"),
    ],
)
def test_a_faulty_environment_is_explained(env, message):
    with pytest.raises(SuiteError, match=message):
        rl.train(rl.QLearning(), env, steps=10, discount=0.9)


@pytest.mark.parametrize("learner", [rl.QLearning(), rl.DynaQ()], ids=repr)
def test_a_live_run_learns_the_same_compiled_and_interpreted(learner, monkeypatch):
    def run():
        return rl.train(learner, "Taxi-v4", steps=3000, discount=0.9, live=True, record=True, baselines=False, rng=0)

    plain = run()
    monkeypatch.setattr("suite.rl.loops.drivers.WORTH_COMPILING", 0)
    compiled = run()
    assert compiled.log.to_frame().equals(plain.log.to_frame()) and compiled.values.equals(plain.values)


@pytest.mark.parametrize("form", ["instance", "factory", "same", "seeded", "shared", "vector"])
def test_no_luck_is_replayed_in_a_comparison(form):
    draws, shared = [], np.random.default_rng(0)
    one = Lucky(draws.append)
    problem = {
        "instance": one,
        "factory": lambda: Lucky(draws.append),
        "same": lambda: one,
        "seeded": lambda: Lucky(draws.append, 0),
        "shared": lambda: Lucky(draws.append, shared),
        "vector": gym.vector.SyncVectorEnv([lambda: Lucky(draws.append)] * 2),
    }[form]
    rl.compare([rl.QLearning()], problem, steps=50, seeds=3, episodes=10, discount=1, rng=0)
    assert len(draws) == len(set(draws)) == 3 * 60 + 10
    assert (Copies.of(problem).portable() is not None) == (form == "factory")


def test_an_id_that_the_user_registered_reaches_other_processes(tmp_path):
    (script := tmp_path / "mine.py").write_text("""
import gymnasium as gym, suite.core.parallel
from suite import rl
class Mine(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None): return 0, {}
    def step(self, action): return 0, action, True, False, {}
gym.register("Mine-v0", "__main__:Mine")
suite.core.parallel.WORTH_PROCESSES = 0
print(rl.compare([rl.QLearning()], "Mine-v0", steps=50, seeds=4, discount=1, rng=0).scores["QLearning"].tolist())
""")
    assert subprocess.check_output([sys.executable, script], text=True, timeout=120) == "[1.0, 1.0, 1.0, 1.0]\n"


@pytest.mark.parametrize("mode", ["sync", "async", "vector_entry_point", "wrapped", "same step"])
def test_a_vector_environment_gives_the_episodes_that_a_single_one_does(mode):
    options = {"vector_kwargs": {"autoreset_mode": "SameStep"}} if mode == "same step" else {}
    vector = gym.make_vec("CartPole-v1", 2, "sync" if mode in ("wrapped", "same step") else mode, **options)
    wrapped = mode in ("wrapped", "same step")
    vector = gym.wrappers.vector.TransformReward(vector, lambda x: 2 * x) if wrapped else vector
    found, single = (rl.evaluate(lambda x: int(x[2] > 0), x, episodes=5, rng=0) for x in (vector, "CartPole-v1"))
    vector.close()
    assert found.returns.tolist() == ((1 + wrapped) * single.returns).tolist()


def test_a_table_is_not_trusted_where_the_environment_departs_from_it():
    class Gusty(FrozenLakeEnv):
        def step(self, action):
            return super().step(0 if self.np_random.random() < 1e-6 else action)

    class Elsewhere(FrozenLakeEnv):
        def reset(self, **options):
            super().reset(**options)
            self.s = 4
            return 4, {}

    class Coin(Toy):
        P = ({0: [(0.5, 0, 0, True), (0.5, 0, 1, True)]},)

    def coin(heads):
        env = Coin(spaces.Discrete(1), spaces.Discrete(1), lambda *_: int(env.np_random.random() < heads))
        return env

    for env, message in ((Gusty(), "replaces the step"), (Elsewhere(), "began in state 4"), (coin(0.55), "more often")):
        with pytest.raises(NotApplicable, match=message):
            mdp.MDP.from_gymnasium(env, 0.9)
    assert mdp.evaluate(mdp.MDP.from_gymnasium(coin(0.5), 0.9)).values[0] == 0.5
    assert rl.train(rl.QLearning(), Gusty(), steps=10, discount=0.9).model is None


@pytest.mark.parametrize("discount", [1, 0.99])
@pytest.mark.parametrize("learner", [rl.REINFORCE(), rl.ActorCritic(), rl.MonteCarloControl()], ids=repr)
def test_the_defaults_cross_the_cliff(learner, discount):
    world = mdp.problems.cliff_walking().with_discount(discount)
    assert min(rl.train(learner, world, steps=500_000, rng=seed).start_value for seed in range(2)) > -20


def test_a_run_says_first_that_it_is_no_better_than_random():
    world = mdp.problems.grid_world("G..S", 0.9, step=0, goals={"G": 1})
    stuck = rl.train(rl.QLearning(alpha=0), world, steps=10, baselines={"left": lambda _: "left"}, rng=0)
    random = mdp.evaluate(world, mdp.Policy.uniform(world)).start_value
    assert str(stuck).startswith("The policy is no better than acting at random") and not stuck.checks[0].passed
    assert stuck.baselines.to_numpy().tolist() == [["learned", 0], ["random", random], ["left", pytest.approx(0.81)]]
    learned = rl.train(rl.QLearning(), world, steps=2000, rng=0)
    assert str(learned).startswith("QLearning") and learned.checks[0].passed
    found = rl.compare([rl.QLearning(alpha=0)], world, steps=10, seeds=2, rng=0)
    assert str(found).startswith("The best learner is no better") and found.random == random


def test_live_baselines_are_fresh_episodes_that_a_saved_run_keeps(tmp_path):
    def dearest(seen):
        return int((seen["prices"] * seen["stock"]).argmax())

    learner = rl.QLearning(features=lambda seen: [1], alpha=0)
    run = rl.train(learner, Shop, steps=10, discount=0, baselines={"dearest": dearest}, rng=0)
    table = run.baselines.set_index("policy")
    # One, two or three goods are in stock, with chances of 1/4, 1/2 and 1/4.
    assert table.loc["random", "value"] == pytest.approx(
        7 * 7 / 12, abs=4 * 1.31 / table.loc["random", "episodes"] ** 0.5
    )
    assert table.loc["dearest", "value"] == 7 and not run.env.illegal and not run.checks[0].passed
    env = Toy(spaces.Discrete(2), spaces.Discrete(2), lambda state, action: float(state == action))
    run = rl.train(rl.QLearning(), env, steps=200, discount=0, baselines={"first": {0: 0, 1: 0}}, rng=0)
    run.save(tmp_path / "run")
    assert suite.load(tmp_path / "run").baselines.equals(run.baselines) and run.checks[0].passed
    assert run.resume(steps=9).baselines["policy"].tolist() == ["learned", "random", "first"]
    before = len(env.received)
    assert not rl.train(rl.QLearning(), env, steps=9, discount=0, baselines=False).checks
    assert len(env.received) == before + 9


def test_a_policy_that_is_only_lucky_is_seldom_called_better():
    def passes():
        runs = (
            rl.train(
                rl.QLearning(),
                Toy(spaces.Discrete(99), spaces.Discrete(2), lambda x, _: x, 100),
                steps=1,
                discount=0,
                rng=seed,
            )
            for seed in range(30)
        )
        return sum(run.checks[0].passed for run in runs)

    assert passes() <= stats.binom.ppf(0.999, 30, 0.05)


def test_the_interquartile_mean_is_yuens():
    rng = np.random.default_rng(0)
    scores = pd.DataFrame({"a": rng.standard_cauchy(11), "b": np.full(11, 3.0)})
    found = rl.Comparison(scores, {x: np.zeros((11, 50)) for x in "ab"}, 1, "a score", None, 0).summary()
    # Against a constant, SciPy's two-sample test is the one-sample one.
    low, high = stats.ttest_ind(scores["a"], np.zeros(11), equal_var=False, trim=0.25).confidence_interval()
    expected = [stats.trim_mean(scores["a"], 0.25), low, high]
    assert found.loc[0, ["iqm", "iqm_low", "iqm_high"]].tolist() == pytest.approx(expected)


class Cell(NamedTuple):
    age: int
    load: int


def test_a_model_of_costs_is_learned_and_reported_in_costs():
    def outcomes(state, action):
        yield (
            1,
            Cell(0 if action == "fix" else min(state.age + 1, 3), 1 - state.load),
            4 if action == "fix" else state.age * 2,
        )

    model = mdp.MDP.from_function(outcomes, start=Cell(0, 0), actions=["run", "fix"], discount=0.5, costs=True)
    best, run = mdp.solve(model), rl.train(rl.QLearning(), model, steps=20_000, rng=0)
    assert run.start_value == pytest.approx(best.start_value) and run.start_value > 0 and run.checks[0].passed
    np.testing.assert_allclose(run.q.loc[[Cell(0, 0)]], best.q.loc[[Cell(0, 0)]], rtol=0.01)
    assert run.value(Cell(0, 0)) == pytest.approx(best.start_value, rel=0.01) and "costs exactly" in str(run)
    assert run.plot_policy().axes[0].get_xlabel() == "age"
    found = rl.compare({"learns": rl.QLearning(), "idle": rl.QLearning(alpha=0)}, model, steps=9000, seeds=4, rng=0)
    assert str(found).startswith("learns costs least") and found.p_beats("learns", "idle") > 0.9


def test_a_map_over_continuous_observations_shows_the_policy():
    space = spaces.Dict({"price": spaces.Box(0, 10, ()), "cost": spaces.Box(0, 10, ()), "shop": spaces.Discrete(2)})
    env = Toy(space, spaces.Discrete(2), lambda x, action: action * (x["price"] - x["cost"]))
    run = rl.train(rl.QLearning(features=lambda x: [x["price"] - x["cost"]]), env, steps=500, discount=0, rng=0)
    axis = run.plot_policy("price", "cost", at={"shop": 1}).axes[0]
    image = axis.images[0].get_array()
    assert (axis.get_xlabel(), axis.get_title()) == ("price", "The action at shop = 1")
    assert (image[0, -1], image[-1, 0]) == (1, 0)


def test_many_matches_a_frames_columns_to_the_fields_of_states():
    policy = mdp.Policy({Cell(1, 0): "old", Cell(0, 1): "loaded"})
    assert policy.many(pd.DataFrame({"note": ["a"], "load": [0], "Age": [1]})).tolist() == ["old"]
    with pytest.raises(SuiteError, match="Unknown column 'age'"):
        policy.many(pd.DataFrame({"x": [0], "y": [1]}))


def test_a_functions_action_takes_the_spaces_type_or_is_explained():
    env = Toy(spaces.Discrete(1), spaces.Box(10, 50, (1,)), lambda _, action: action[0])
    assert rl.evaluate(lambda _: 25, env, rng=0).mean == 25
    with pytest.raises(SuiteError, match=r"gave \[1, 2\]"):
        rl.evaluate(lambda _: [1, 2], env)
    with pytest.raises(SuiteError, match="baseline 'last': .* takes 2, but the mask allows only 0, 1"):
        rl.train(rl.QLearning(), Masked("method", lambda _: False), discount=0, baselines={"last": lambda _: 2})


def test_many_draws_as_the_probabilities_say():
    policy = mdp.Policy({"a": {"x": 0.2, "y": 0.8}, "b": "z", (1, 2): {"z": 0.5, "x": 0.5}})
    drawn = policy.many(["a", "B", (1, 2)] * 3000, rng=0)
    assert set(drawn[1::3]) == {"z"} and set(drawn[2::3]) == {"x", "z"} and not len(policy.many([]))
    assert (drawn[::3] == "x").mean() == pytest.approx(0.2, abs=4 * 0.4 / 3000**0.5)
    with pytest.raises(SuiteError, match="nowhere"):
        policy.many(["a", "nowhere"])
