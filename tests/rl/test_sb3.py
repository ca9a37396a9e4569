"""Stable-Baselines3 in full: every space, masks, SAC and TD3, its own options and callbacks, and its own models."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import suite
from suite import NotApplicable, SuiteError, rl
from tests.optional import optional
from tests.rl.environments import Lucky, Shop, Toy
from tests.rl.test_deep import A2C, DQN, PPO, SMALL, aiming

OFF = {"alpha": 0.01, "batch_size": 64, "warmup": 100, **SMALL, "checkpoint_episodes": 8}
SAC, TD3 = rl.SAC(**OFF), rl.TD3(**OFF | {"alpha": 0.003, "noise": 0.3})
BRIEF = {"discount": 0.9, "baselines": False, "rng": 0}


def by_name(learner):
    return getattr(learner, "algorithm", None)


@pytest.fixture(autouse=True)
def sb3():
    return optional("stable_baselines3")


def reloaded(run, folder):
    run.save(folder / "run")
    return suite.load(folder / "run")


@pytest.mark.parametrize("learner", [DQN, PPO], ids=by_name)
@pytest.mark.parametrize("form", ["instance", "factory", "seeded", "id", "vector", "sb3"])
def test_no_luck_is_replayed(learner, form):
    draws = []

    def note(draw):
        draws.append(draw)

    gym.register("Lucky-v0", Lucky, kwargs={"note": note}) if form == "id" else None
    problem = {
        "instance": Lucky(note),
        "factory": lambda: Lucky(note),
        "seeded": lambda: Lucky(note, 0),
        "id": "Lucky-v0",
        "vector": gym.vector.SyncVectorEnv([lambda: Lucky(note)] * 2),
        "sb3": optional("stable_baselines3.common.vec_env").DummyVecEnv([lambda: Lucky(note)] * 2),
    }[form]
    run = rl.train(learner, problem, steps=400, discount=1, rng=0)
    gym.registry.pop("Lucky-v0", None)
    assert len(draws) == len(set(draws)) > run.steps == 400 and run.policy(0) == 0


def test_ppo_learns_a_dict_with_a_mask_and_is_never_illegal(tmp_path):
    illegal = []
    run = reloaded(rl.train(replace(PPO, alpha=0.01), lambda: Shop(illegal), steps=3000, discount=0, rng=0), tmp_path)
    env, model = Shop(illegal), run.to_sb3()
    assert run.evaluate(env, rng=0).mean > 6.2 and run.checks[0].passed  # At random, 4.1 of 7.
    assert type(model).__name__ == "MaskablePPO" and rl.evaluate(rl.from_sb3(model), env, rng=0).mean > 6.2
    seen, masks = zip(*((env.reset(seed=seed)[0], env.action_masks()) for seed in range(50)), strict=True)
    actions = [run.policy(x, mask=mask) for x, mask in zip(seen, masks, strict=True)]
    theirs = [model.predict(x, action_masks=m, deterministic=True)[0] for x, m in zip(seen, masks, strict=True)]
    assert actions == run.policy.many(seen, masks=masks).tolist() == theirs and not illegal
    for policy in (run.policy, rl.from_sb3(model)):
        with pytest.raises(SuiteError, match="can't tell which actions are legal"):
            policy(seen[0])
    assert run.resume(env, steps=100).steps == 3100 and "before any mask" in run.plot_policy().axes[0].get_title()


@pytest.mark.parametrize("learner", [A2C, PPO], ids=by_name)
@pytest.mark.parametrize("space", [spaces.MultiBinary(12), spaces.MultiDiscrete([3] * 6, start=[1] * 6)], ids=str)
def test_many_parts_are_chosen_apart_within_their_masks(learner, space):
    def pay(state, action):
        assert action[0] == getattr(space, "start", [0])[0]
        return action[1:].sum()

    env, size = Toy(spaces.Discrete(1), space, pay), 2 + isinstance(space, spaces.MultiDiscrete)
    env.action_masks = lambda: [True, *[False] * (size - 1), *[True] * (size * (space.shape[0] - 1))]
    run = rl.train(learner, env, steps=600, discount=0, rng=0)
    assert run.policy(0)[1:].tolist() == [2 * size - 3] * (space.shape[0] - 1) and run.policy(0) in space
    assert run.checks[0].passed and run.to_sb3().predict(0)[0].shape == space.shape


@pytest.mark.parametrize("learner", [SAC, TD3], ids=by_name)
def test_sac_and_td3_learn_to_aim_and_agree_with_sb3(learner, sb3, tmp_path):
    run = reloaded(rl.train(learner, aiming, steps=700, discount=0.9, rng=0), tmp_path)
    points, model = np.array([99.3, 100, 100.7]).reshape(3, 1, 1), run.to_sb3()
    actions = run.policy.many(points)
    assert actions[:, 0] == pytest.approx([11.3, 12, 12.7], abs=0.6) and run.value(points[1]) == pytest.approx(0, abs=1)
    assert type(model) is getattr(sb3, learner.algorithm) and run.policy(points[0]) == pytest.approx(actions[0])
    assert model.predict(points, deterministic=True)[0] == pytest.approx(actions, abs=1e-3)
    assert rl.from_sb3(model).many(points) == pytest.approx(actions, abs=1e-3)
    assert (run.policy(points[0], rng=1) != run.policy(points[0])).all() == (learner is SAC)
    more = run.resume(aiming, steps=150)
    assert more.steps == 850 and more.evaluation.mean > -0.25 and "learned nothing" not in str(more)
    with pytest.raises(NotApplicable, match="needs continuous actions"):
        rl.train(learner, "CartPole-v1", discount=0.9)


@pytest.mark.parametrize("learner", [DQN, PPO], ids=by_name)
@pytest.mark.parametrize("unit", [1e-5, 1e5])
def test_units_of_observations_and_rewards_do_not_matter(learner, unit):
    class Unbounded(Toy):
        def draw(self):
            self.state = np.array([self.np_random.uniform(20_000, 30_000)])
            return self.state, {}

    env = Unbounded(
        spaces.Box(0, np.inf, (1,), np.float64), spaces.Discrete(2), lambda x, a: unit * (a == (x[0] > 25_000))
    )
    run = rl.train(replace(learner, checkpoint_episodes=7), env, steps=800, **BRIEF)
    model, points = run.to_sb3(), np.array([[21_000.0], [29_000]])
    assert run.policy.many(points).tolist() == model.predict(points, deterministic=True)[0].tolist() == [0, 1]
    assert run.value(points[0]) == pytest.approx(unit, rel=0.3)
    model.set_env(env)  # It refuses a space of another type.


def test_integer_and_mixed_actions_arrive_in_their_spaces():
    """Toy asserts that."""
    orders = Toy(spaces.Discrete(1), spaces.Box(0, 10, (1,), int), lambda _, x: -abs(x[0] - 10))
    assert rl.train(PPO, orders, steps=1000, **BRIEF).policy(0).tolist() == [10]
    assert rl.train(DQN, orders, steps=300, **BRIEF).policy(0).tolist() == [10]
    mixed = spaces.Dict({"price": spaces.Box(1, 2, (1,)), "open": spaces.Discrete(2)})
    run = rl.train(SAC, Toy(spaces.MultiBinary(2), mixed, lambda _, x: x["open"]), steps=200, discount=0, rng=0)
    assert run.policy([0, 1])["open"] == 1 and run.policy([0, 1]) in mixed


@pytest.mark.parametrize("keyed", [False, True])
def test_images_go_through_convolutions(keyed, tmp_path):
    class Lamp(Toy):
        def draw(self):
            self.state, image = int(self.np_random.integers(2)), np.zeros((36, 40, 3), np.uint8)
            image[:, 20 * self.state :][:, :20] = 255
            return {"camera": image, "speed": [0.5]} if keyed else image, {}

    camera = spaces.Box(0, 255, (36, 40, 3), np.uint8)
    space = spaces.Dict({"camera": camera, "speed": spaces.Box(0, 1, (1,))}) if keyed else camera
    env = Lamp(space, spaces.Discrete(2), lambda state, action: float(state == action))
    learner = rl.PPO(copies=1, rollout=32, batch_size=32, epochs=4, checkpoint_episodes=2, evaluation_episodes=2)
    run = reloaded(rl.train(learner, env, steps=256, **BRIEF), tmp_path)
    assert run.evaluate(env, episodes=20, rng=0).mean == 1 and "NatureCNN" in str(run.to_sb3().policy)
    assert rl.evaluate(rl.from_sb3(run.to_sb3()), env, episodes=20, rng=0).mean == 1


def test_options_reach_sb3_and_survive_saving(tmp_path):
    import torch
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    network = {"activation_fn": torch.nn.ELU, "net_arch": {"pi": [5], "vf": [6]}}
    options = {"tensorboard_log": tmp_path / "runs", "device": "auto", "learning_rate": lambda left: 0.01 * left}
    learner = replace(PPO, sb3=options | {"policy_kwargs": network, "use_sde": True})
    run = rl.train(learner, aiming, steps=300, **BRIEF)
    loaded, point = reloaded(run, tmp_path), np.array([[99.5]])
    assert "ELU" in str(loaded.to_sb3().policy) and loaded.policy(point) == pytest.approx(run.policy(point))
    assert loaded.to_sb3().predict(point, deterministic=True)[0] == pytest.approx(run.policy(point), abs=1e-3)
    events = EventAccumulator(str(tmp_path / "runs" / "PPO_1")).Reload()
    assert events.Scalars("rollout/ep_rew_mean")[0].value == pytest.approx(run.history["return"][:100].mean())
    assert [x.value for x in events.Scalars("train/learning_rate")] == pytest.approx([0.02 / 3, 0.01 / 3, 0])
    with pytest.raises(SuiteError, match="learning_rate held code"):
        loaded.resume(aiming, steps=100)
    assert replace(loaded, learner=learner).resume(aiming, steps=100).steps == 400


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sb3": {"n_stpes": 3}}, "n_stpes.*n_steps"),
        ({"sb3": {"gamma": 0.5}}, "discount="),
        ({"sb3": {"device": "abacus"}}, "refused the sb3 options"),
        ({"sb3": {"policy_kwargs": {"activation_fn": "init"}}}, "class of torch.nn"),
        ({"sb3": "fast"}, "a dict"),
        ({"callbacks": [3]}, "3 isn't one"),
    ],
)
def test_a_faulty_option_is_explained(options, message):
    with pytest.raises(SuiteError, match=message):
        rl.train(rl.PPO(**options), aiming, steps=8, **BRIEF)


@pytest.mark.parametrize("learner", [replace(PPO, alpha=0.01), SAC], ids=by_name)
def test_a_callback_sees_a_model_of_the_real_observations_and_actions(learner, sb3, tmp_path):
    from stable_baselines3.common.callbacks import EvalCallback

    steps = 2000 if learner.algorithm == "PPO" else 600
    judge = EvalCallback(
        aiming(),
        eval_freq=steps // 2 // getattr(learner, "copies", 1),
        n_eval_episodes=30,
        best_model_save_path=tmp_path,
        verbose=0,
    )
    run = rl.train(replace(learner, callbacks=[judge], checkpoint_episodes=8), aiming, steps=steps, **BRIEF)
    saved = getattr(sb3, learner.algorithm).load(tmp_path / "best_model.zip")
    # An untrained policy earns -1.33.
    assert min(judge.best_mean_reward, run.evaluation.mean, rl.evaluate(rl.from_sb3(saved), aiming, rng=0).mean) > -0.25
    assert reloaded(run, tmp_path).learner.callbacks == ()


def test_a_callback_begins_once_and_may_stop_the_run():
    from stable_baselines3.common.callbacks import BaseCallback

    class Counting(BaseCallback):
        starts = 0

        def _on_training_start(self):
            self.starts += 1

        def _on_step(self):
            return self.num_timesteps < 500

    run = rl.train(replace(PPO, callbacks=(counting := Counting())), Shop, steps=5000, **BRIEF)
    assert (counting.starts, run.steps) == (1, 500) and "A callback stopped it" in str(run)


def test_an_sb3_model_is_evaluated_through_its_normalisation(sb3, tmp_path):
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    vector = VecNormalize(make_vec_env("CartPole-v1", 2, seed=0))
    model, points = sb3.A2C("MlpPolicy", vector, seed=0), np.random.default_rng(0).normal(size=(40, 4)).astype("f")
    model.set_logger(sb3.common.logger.Logger(None, []))
    policy = rl.from_sb3(model.learn(100))
    assert policy.many(points).tolist() == model.predict(vector.normalize_obs(points), deterministic=True)[0].tolist()
    assert "data:image" in rl.evaluate(policy, "CartPole-v1", episodes=3, rng=0).report(tmp_path / "r.html").read_text()
    assert rl.train(A2C, vector, steps=40, discount=0.9, rng=0).steps == 40
    for call in (lambda: rl.from_sb3("model.zip"), lambda: policy([1, 2]), lambda: policy.save(tmp_path / "policy")):
        with pytest.raises(SuiteError, match="model"):
            call()


@pytest.mark.parametrize("learner", [DQN, PPO], ids=by_name)
@pytest.mark.parametrize(
    ("seen", "done"),
    [
        (spaces.Dict({"x": spaces.Box(0, 1), "day": spaces.Discrete(7, start=1)}), spaces.Discrete(3, start=1)),
        (spaces.Tuple([spaces.Discrete(2, start=4), spaces.Discrete(3)]), spaces.MultiDiscrete([2, 3], start=[1, 0])),
        (spaces.Dict({"a": spaces.Tuple([spaces.Box(0, 9), spaces.MultiBinary(2)])}), spaces.MultiBinary(2)),
        (spaces.Discrete(5, start=-2), spaces.Discrete(2)),
    ],
)
def test_a_round_trip_through_sb3_acts_the_same_where_its_spaces_differ(learner, seen, done):
    from stable_baselines3.common.callbacks import EvalCallback

    env = Toy(seen, done, lambda x, a: spaces.flatten(seen, x)[:2].sum() * np.sum(a) - np.ravel(a)[0] / 2, length=9)
    run = rl.train(learner, env, steps=200, **BRIEF)
    ours, theirs = (rl.evaluate(x, env, episodes=5, rng=0).returns for x in (run.policy, rl.from_sb3(run.to_sb3())))
    assert theirs == pytest.approx(ours)
    with pytest.raises(SuiteError, match="other actions"):
        rl.evaluate(rl.from_sb3(run.to_sb3()), "Taxi-v4" if done.shape != (2,) else "CartPole-v1")
    with pytest.raises(NotApplicable, match="can't try the model"):
        rl.train(replace(learner, callbacks=EvalCallback(gym.make("CartPole-v1"))), env, steps=200, **BRIEF)


def test_progress_shows_the_current_return(monkeypatch):
    notes = []
    monkeypatch.setattr("suite.core.progress.QUIET_SECONDS", 0)
    monkeypatch.setattr("rich.progress.Progress.update", lambda *_, description, completed: notes.append(description))
    for learner in (A2C, rl.QLearning()):
        rl.train(learner, Toy(spaces.Discrete(1), spaces.Discrete(1), length=3), steps=100, **BRIEF)
        assert notes.pop() == "Training, return 3"
