import random
import sys
import zipfile
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import suite
from suite import SuiteError, mdp, rl
from suite.mdp.process import from_outcomes
from suite.rl.deep.adapter import Adapter, Ledger
from suite.rl.inputs import Inputs
from suite.rl.perceptron import Perceptron, for_own_observations
from suite.rl.source import Source
from suite.rl.spaces import Task
from tests.optional import optional
from tests.rl.environments import Toy
from tests.saved import FOLDER

needs_torch = pytest.mark.usefixtures("sb3")
SMALL = {"hidden": 16, "checkpoint_every": 200, "checkpoint_episodes": 2, "evaluation_episodes": 10}
DQN = rl.DQN(alpha=0.02, batch_size=32, warmup=100, target_period=20, exploration_steps=600, **SMALL)
A2C = rl.A2C(alpha=0.01, copies=4, rollout=5, activation="tanh", **SMALL)
PPO = rl.PPO(alpha=0.02, copies=4, rollout=25, batch_size=100, epochs=4, **SMALL)
each_learner = pytest.mark.parametrize("learner", [DQN, A2C, PPO], ids=lambda learner: learner.algorithm)
# Waiting twice is worth 0.9 ** 2 * 10 = 8.1, and cashing in at once 1. With rewards clipped to 1, waiting loses.
PATIENCE = from_outcomes(
    [(at, "cash", "out", 1, 1, True) for at in "ab"]
    + [("a", "wait", "b", 1, 0, False), ("b", "wait", "c", 1, 0, False)]
    + [("c", "cash", "out", 1, 10, True), ("c", "wait", "out", 1, 0, True)],
    0.9,
    "a",
)


@pytest.fixture(scope="session")
def sb3():
    return optional("stable_baselines3")


def aiming():
    """The best action is 12 plus the observation's distance from 100."""
    return Toy(spaces.Box(99, 101, (1, 1)), spaces.Box(10, 16, (1,)), lambda x, a: -(float(a[0] - x[0, 0] + 88) ** 2))


@needs_torch
@each_learner
def test_it_finds_the_optimum_of_a_small_mdp_and_keeps_it_in_a_file(learner, tmp_path):
    run = rl.train(learner, PATIENCE, steps=1000, rng=0)
    assert run.start_value == pytest.approx(8.1) and run.steps == 1000
    assert run.value("a") == pytest.approx(8.1, abs=0.8)
    assert run.evaluation.mean == 10 and "earns 10 on average over 10 fresh episodes" in str(run)
    run.save(tmp_path / "run")
    assert {name.split(".")[-1] for name in zipfile.ZipFile(tmp_path / "run").namelist()} == {"json", "npy"}
    loaded = suite.load(tmp_path / "run")
    assert [loaded.policy(state) for state in "abc"] == ["wait", "wait", "cash"] and loaded.learner == learner
    model, states = loaded.to_sb3(), PATIENCE.states.get_indexer(list("abc"))
    assert list(PATIENCE.actions[model.predict(states, deterministic=True)[0]]) == ["wait", "wait", "cash"]
    more = loaded.resume(steps=200)
    assert more.steps == 1200 and more.values.equals(run.resume(steps=200).values)
    assert more.value("a") == pytest.approx(8.1, abs=0.8) and more.history["step"].is_monotonic_increasing


@needs_torch
@pytest.mark.parametrize("name", ["deep_dqn", "deep_a2c", "deep_ppo", "deep_td3"])
def test_a_stored_run_goes_on_and_exports(name, sb3):
    run = suite.load(FOLDER / f"{name}.suite")
    more = run.resume(steps=128)
    assert more.steps == run.steps + 128 and "learned nothing" not in str(more)
    assert type(more.to_sb3()) is getattr(sb3, run.learner.algorithm)


@needs_torch
def test_dqn_takes_the_steps_and_makes_the_updates_that_sb3s_own_does(sb3):
    """With no action held, our warm-up and our own stepping change nothing."""
    from stable_baselines3.common.logger import Logger

    from suite.rl.deep._sb3 import models
    from suite.rl.deep._sb3.session import Session

    def cart():
        return gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda x: x, spaces.Box(-1, 1, (4,)))

    source = Source.of(cart, DQN._listing, 0.9)
    inputs = Inputs(source.task)
    ours, theirs = (Adapter(cart(), inputs, Ledger(source, 0, None, None, False), False) for _ in range(2))
    with models.isolated():
        session = Session(DQN, [ours], False, 0, 300, 5)
        session.learn(lambda: None, lambda: True)
        stock = sb3.DQN(env=theirs, seed=5, **models.settings(DQN, inputs, False, 0, 300, 1))
        stock.set_logger(Logger(None, []))
        weights = stock.learn(300).policy.state_dict()
    assert all(np.array_equal(part, weights[name]) for name, part in session.weights().items())


@needs_torch
def test_clipping_changes_what_is_learned_but_not_what_is_reported():
    run = rl.train(replace(DQN, clip_rewards=1, checkpoint_every=1000), PATIENCE, steps=700, rng=0)
    assert run.policy("a") == "cash" and run.q.loc["c", "cash"] == pytest.approx(1, abs=0.1)
    assert run.history["return"].max() == 10


@needs_torch
def test_compare_takes_deep_learners():
    scores = rl.compare(
        {"learns": PPO, "too slow": replace(PPO, alpha=1e-9)}, PATIENCE, steps=400, seeds=2, rng=0
    ).scores
    assert scores["learns"].tolist() == pytest.approx([8.1, 8.1]) and scores["too slow"].mean() < 8


@needs_torch
def test_continuous_actions_are_learned_and_sb3_gives_the_same_in_the_environments_units(tmp_path):
    import torch

    run = rl.train(replace(PPO, alpha=0.01, checkpoint_episodes=8), aiming(), steps=2000, discount=0.9, rng=0)
    run.save(tmp_path / "run")
    loaded, model, points = suite.load(tmp_path / "run"), run.to_sb3(), np.array([99.2, 100, 100.8]).reshape(3, 1, 1)
    actions = np.array([loaded.policy(point) for point in points])
    assert actions[:, 0] == pytest.approx([11.2, 12, 12.8], abs=0.4)
    assert np.array_equal(actions, [run.policy(point) for point in points])
    assert model.predict(points, deterministic=True)[0] == pytest.approx(actions, abs=1e-3)
    values = model.policy.predict_values(torch.tensor(points)).detach().numpy()[:, 0]
    assert values == pytest.approx([run.value(point) for point in points], abs=1e-3)
    assert "data:image/png" in run.report(tmp_path / "run.html").read_text()


@needs_torch
def test_the_exported_model_goes_on_in_sb3(tmp_path, monkeypatch):
    monkeypatch.setenv("SB3_LOGDIR", str(tmp_path / "logs"))
    run = rl.train(DQN, "CartPole-v1", steps=200, discount=0.99, max_steps=20, rng=0)
    assert not (tmp_path / "logs").exists()
    model, points = run.to_sb3(), np.random.default_rng(0).normal(size=(50, 4)) * 0.2
    assert model.predict(points, deterministic=True)[0].tolist() == [run.policy(point) for point in points]
    model.set_env(gym.make("CartPole-v1"))
    assert model.learn(8, reset_num_timesteps=False).num_timesteps == 208


@needs_torch
@pytest.mark.parametrize("learner", [DQN, replace(A2C, rollout=2)], ids=["DQN", "A2C"])
def test_truncation_bootstraps_and_termination_on_the_last_step_wins(learner):
    def value(length):
        env = gym.wrappers.TimeLimit(Toy(spaces.Discrete(1), spaces.Discrete(1), length=length), 2)
        return rl.train(learner, env, steps=600, discount=0.6, rng=0).value(0)

    # Unable to tell the two steps apart, a learner that sees the end settles from 1 / 0.7 to 1.3.
    assert value(None) == pytest.approx(2.5, abs=0.3) and value(2) == pytest.approx(1.4, abs=0.3)


@needs_torch
@each_learner
def test_tuple_observations_and_actions_that_start_below_zero(learner):
    observations = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Discrete(2, start=5)])
    env = Toy(observations, spaces.Discrete(3, start=-1), lambda state, action: float(action == state[0]))
    run = rl.train(learner, env, steps=400, discount=0.9, rng=0)
    assert set(env.received) == {-1, 0, 1} and [run.policy((x, 6)) for x in (-1, 0, 1)] == [-1, 0, 1]


@needs_torch
def test_blackjack_an_episode_budget_and_a_log():
    run = rl.train(PPO, "Blackjack-v1", episodes=150, discount=1, record=True, rng=0)
    assert len(run.history) == 150 and run.policy((20, 10, 0)) in (0, 1) and len(run.log.state) == run.steps
    assert run.log.reward.sum() == pytest.approx(run.history["return"].sum(), abs=PPO.copies)
    assert len(mdp.Episodes.from_frame(run.log.to_frame()).state) == run.steps


@needs_torch
@pytest.mark.parametrize(
    ("learner", "observations"), [(DQN, spaces.Discrete(2)), (PPO, spaces.Box(0, 2, ()))], ids=["DQN", "PPO"]
)
def test_a_mask_is_obeyed(learner, observations):
    env = Toy(observations, spaces.Discrete(3), lambda state, action: action, mask=lambda x: np.array([1, 1, x >= 1]))
    run = rl.train(learner, env, steps=400, discount=0.9, rng=0)
    assert set(run.evaluate(episodes=30, rng=0).returns) == {1, 2}


@needs_torch
def test_states_may_lack_actions():
    model = mdp.problems.gambler(0.4, 4)
    run = rl.train(DQN, model.with_start(2), steps=400, record=True, rng=0)
    assert run.q.loc[1, 2] == -np.inf and run.q.loc[2, 2] > 0 and run.policy(1) == run.policy(3) == 1
    assert set(run.log.to_frame().query("state != 2")["action"]) == {1}


@needs_torch
def test_the_best_checkpoint_outlives_a_collapse_and_is_reported_on_other_episodes():
    def pay(state, action):  # Training is misled after 400 steps. The copy that tries checkpoints isn't.
        return float(action == state) * (-1 if len(envs[0].received) > 400 else 1)

    envs = [Toy(spaces.Discrete(2), spaces.Discrete(2), x) for x in (pay, lambda state, action: float(action == state))]
    learner = replace(DQN, replay_size=50, checkpoint_episodes=8)
    run = rl.train(learner, iter(envs).__next__, steps=800, discount=0.5, rng=0)
    assert run.trained.memory["scores"][-1, 1] == 0 and run.evaluation.mean == 1 and "from step 400" in str(run)

    noise = Toy(spaces.Box(-1, 1, ()), spaces.Discrete(1), lambda state, action: float(state))
    run = rl.train(replace(A2C, evaluation_episodes=2), noise, steps=20, discount=0.5, rng=0)
    assert run.evaluation.mean != run.trained.memory["scores"][-1, 1]


@needs_torch
@pytest.mark.parametrize(("hold", "varied", "held"), [(None, False, True), (None, True, False), (1, False, False)])
def test_random_actions_are_held_where_dithering_finds_nothing(hold, varied, held):
    envs = [Toy(spaces.Discrete(1), spaces.Discrete(50), lambda _, action: action * varied, length=40) for _ in "ab"]
    learner = replace(DQN, hold=hold, epsilon=1, train_every=50)
    rl.train(learner, iter(envs).__next__, steps=400, discount=0.5, baselines=False, rng=0)
    assert (np.mean(np.diff(envs[0].received[100:]) == 0) > 0.25) == held  # By chance, 0.02.


@needs_torch
def test_it_stops_at_a_confirmed_score():
    env = Toy(spaces.Discrete(2), spaces.Discrete(2), lambda state, action: float(action == state))
    run = rl.train(replace(A2C, stop_at=1, checkpoint_episodes=8), env, steps=10_000, discount=0.5, rng=0)
    assert run.steps < 1000 and run.evaluation.mean == 1 and "stopped on reaching" in str(run)


@needs_torch
def test_an_interrupted_run_keeps_its_best_and_goes_on():
    def pay(state, action):
        if len(env.received) == 305 and keys:
            raise keys.pop()
        return float(action == state)

    env, keys = Toy(spaces.Discrete(2), spaces.Discrete(2), pay), [KeyboardInterrupt]
    run = rl.train(replace(A2C, copies=1, checkpoint_every=101), env, steps=5000, discount=0.5, rng=0)
    assert run.steps == 300 and "interrupted" in str(run) and [run.policy(0), run.policy(1)] == [0, 1]
    more = run.resume(steps=50)
    assert more.steps == 350 and "interrupted" not in str(more) and more.evaluation.mean == 1


@needs_torch
def test_one_instance_is_tried_only_between_episodes_so_that_training_sees_them_whole():
    env = Toy(spaces.Discrete(2), spaces.Discrete(2), length=70)
    run = rl.train(replace(A2C, checkpoint_every=30), env, steps=220, discount=0.5, rng=0)
    assert run.steps == 220 and run.history["length"].tolist() == [70] * 3
    assert run.trained.memory["scores"][:, 0].tolist() == [70, 140, 210, 220]


@needs_torch
def test_an_untrained_policy_is_capped_and_flagged():
    run = rl.train(DQN, "CliffWalking-v1", steps=10, discount=0.99, max_steps=30, rng=0)
    assert run.evaluation.capped == 10 and "capped" in str(run) and "learned nothing" in str(run)


@needs_torch
@each_learner
def test_global_state_is_untouched_and_a_seed_repeats(learner, capfd):
    import torch

    def state():
        numpy = np.random.get_state()
        return random.getstate(), numpy[1].tolist(), numpy[2], torch.get_rng_state().tolist(), torch.get_num_threads()

    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    before = state()
    runs = [rl.train(learner, PATIENCE, steps=120, rng=seed) for seed in (0, 0, 1)]
    runs[0].to_sb3()
    after = state()
    torch.set_num_threads(threads)
    assert after == before and capfd.readouterr() == ("", "")
    assert runs[0].values.equals(runs[1].values) and not runs[0].values.equals(runs[2].values)


@needs_torch
@each_learner
def test_divergence_is_explained(learner):
    with pytest.raises(SuiteError, match="diverged .* Lower alpha"):
        rl.train(replace(learner, alpha=1e30), "CartPole-v1", steps=400, discount=0.9, rng=0)


@needs_torch
def test_divergence_after_a_sound_checkpoint_keeps_it():
    run = rl.train(replace(DQN, alpha=1e30, checkpoint_every=50), PATIENCE, steps=400, rng=0)
    assert run.steps < 400 and "diverged" in str(run) and np.isfinite(run.values).all()


@needs_torch
@pytest.mark.parametrize("reward", [np.nan, np.inf])
def test_a_reward_must_be_a_number(reward):
    with pytest.raises(SuiteError, match=f"reward of {reward} at step 1"):
        rl.train(DQN, Toy(spaces.Discrete(1), spaces.Discrete(1), lambda *_: reward), steps=10, discount=0.9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rl.train(DQN, "Pendulum-v1", discount=0.9), "discrete actions.* rl.PPO or rl.A2C"),
        (lambda: rl.train(PPO, mdp.simulate(PATIENCE, mdp.Policy.uniform(PATIENCE), 3), discount=1), "rl.QLearning"),
        (lambda: rl.train(PPO, "CartPole-v1", discount=1, record=True), "discrete states"),
        (lambda: rl.train(DQN, Toy(spaces.Discrete(60_000), spaces.Discrete(2)), discount=1), "50,000 inputs"),
        (lambda: rl.train(rl.DQN(), Toy(spaces.Box(0, 1, (99, 99)), spaces.Discrete(2)), discount=1), "replay_size"),
        (lambda: rl.train(rl.PPO(hidden=[4096] * 5), PATIENCE), "Lower hidden"),
        (lambda: rl.DQN(replay_size=0), "replay_size must be a whole number of at least 1, not 0"),
        (lambda: rl.DQN(epsilon=2), "epsilon must lie from 0 to 1"),
        (lambda: rl.A2C(hidden="big"), "hidden .*'big'"),
        (lambda: rl.A2C(clip_rewards=-1), "clip_rewards must be above 0"),
        (lambda: rl.PPO(batch_size=1), "batch_size .* at least 2"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(SuiteError, match=message):
        call()


@each_learner
def test_without_the_extra_it_says_what_to_install(learner, monkeypatch):
    monkeypatch.setitem(sys.modules, "stable_baselines3", None)
    with pytest.raises(SuiteError, match=rf'rl.{learner.algorithm} needs .* pip install "\.\[deep\]"'):
        rl.train(learner, PATIENCE)


@given(st.integers(0, 999), st.sampled_from([0, 0.1, 5, 2000, np.inf]))
def test_folding_the_scaling_into_the_weights_changes_no_output(seed, width):
    rng = np.random.default_rng(seed)
    low, point = rng.normal(size=(2, 3))
    inputs = Inputs(Task(None, PATIENCE.actions, np.stack([low, low + width]), None, 0.9, 10))
    shapes = {"0.weight": (4, 3), "0.bias": 4, "2.weight": (2, 4), "2.bias": 2}
    weights = {f"q_net.q_net.{name}": rng.normal(size=shape) for name, shape in shapes.items()}
    first, bias, second, last = for_own_observations(weights, inputs).values()
    expected = second @ np.maximum(first @ point + bias, 0) + last
    assert Perceptron.of(weights, "action", inputs, True)(point) == pytest.approx(expected, abs=1e-4)
