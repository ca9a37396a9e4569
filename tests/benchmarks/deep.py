import time
from unittest import mock

import gymnasium as gym
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import Logger

from suite import rl
from suite.rl.deep._sb3 import models
from suite.rl.deep.checkpoints import Checkpoints
from suite.rl.inputs import Inputs
from suite.rl.source import Source
from tests.rl.environments import Shop

TASK, STEPS, SEEDS, TARGET, BEST = "CartPole-v1", 100_000, range(5), 475, 500


class Stock:
    """SB3's default settings, with our checkpoints and scaling, so that only the settings differ."""

    def _options(self, taken, steps, copies):
        return {"policy_kwargs": {"activation_fn": "ReLU" if self.activation == "relu" else "Tanh"}}


class StockDQN(Stock, rl.DQN):
    pass


class StockA2C(Stock, rl.A2C):
    pass


# A run stops once a checkpoint is confirmed at the best return that there is.
ENTRANTS = [
    ("DQN, our defaults", rl.DQN(stop_at=BEST), f"{TARGET} on 4 seeds of 5"),
    ("A2C, our defaults", rl.A2C(stop_at=BEST), f"{TARGET} on 4 seeds of 5"),
    ("A2C, SB3's default settings", StockA2C(copies=1, activation="tanh", stop_at=BEST), ""),
    ("DQN, SB3's default settings", StockDQN(stop_at=BEST), ""),
]


def learning(entrants=ENTRANTS):
    for name, learner, target in entrants:
        runs = [rl.train(learner, TASK, steps=STEPS, discount=0.99, rng=seed) for seed in SEEDS]
        means = [run.evaluation.mean for run in runs]
        yield (
            f"{name}: best checkpoint on {TASK} within {STEPS:,} steps, over 100 fresh episodes",
            target,
            f"{sum(mean >= TARGET for mean in means)} of {len(runs)}: {', '.join(f'{mean:.0f}' for mean in means)}, "
            f"after {', '.join(f'{run.steps / 1000:.0f}k' for run in runs)} steps",
        )


SWINGERS = [
    (rl.SAC(), 20_000, "-200 on 4 seeds of 5"),
    (rl.TD3(), 20_000, ""),
    (rl.PPO(), 100_000, ""),
    (rl.A2C(), 100_000, "Better than random"),
]


def pendulum(entrants=SWINGERS):
    for learner, steps, target in entrants:
        runs = [rl.train(learner, "Pendulum-v1", steps=steps, discount=0.99, rng=seed) for seed in SEEDS]
        means = ", ".join(f"{run.evaluation.mean:.0f}" for run in runs)
        beaten = f"{sum(run.checks[0].passed for run in runs)} of {len(runs)} beat a random policy"
        yield f"{learner.algorithm} on Pendulum-v1 after {steps:,} steps", target, f"{means}; {beaten}"


def masked():
    illegal = []
    runs = [rl.train(rl.PPO(), lambda: Shop(illegal), steps=20_000, discount=0.99, rng=seed) for seed in SEEDS]
    yield (
        "PPO with Dict observations and a mask, after 20,000 steps: 4.08 is random, and 7 the best",
        "Learns on 4 seeds of 5, never illegal",
        f"{', '.join(f'{run.evaluation.mean:.2f}' for run in runs)}; {len(illegal)} illegal actions",
    )


def bare(steps=50_000):
    for kind in (sb3.DQN, sb3.A2C):
        with models.isolated():
            torch.set_num_threads(1)
            trained = (kind("MlpPolicy", TASK, seed=seed).learn(steps) for seed in range(3))
            means = [evaluate_policy(model, model.get_env(), 30)[0] for model in trained]
        yield (
            f"SB3's {kind.__name__} as it comes: its last policy after {steps:,} steps",
            "",
            ", ".join(f"{mean:.0f}" for mean in means),
        )


def adapted_seconds(learner, task, steps, evaluates):
    trial, aside = Checkpoints.trial, []

    def timed(*arguments):
        started = time.perf_counter()
        found = trial(*arguments)
        aside.append(time.perf_counter() - started)
        return found

    with mock.patch.object(Checkpoints, "trial", timed):
        started = time.perf_counter()
        rl.train(learner, task, steps=steps, discount=0.99, baselines=None if evaluates else False, rng=0)
        return time.perf_counter() - started - (not evaluates) * sum(aside)


def plain_seconds(learner, task, steps, evaluates):
    copies, inputs = getattr(learner, "copies", 1), Inputs(Source.of(task, learner._listing, 0.99).task)
    with models.isolated():
        torch.set_num_threads(1)
        started = time.perf_counter()
        env = make_vec_env(lambda: gym.make(task), copies)
        model = getattr(sb3, learner.algorithm)(
            env=env, seed=0, **models.settings(learner, inputs, False, 0, steps, copies)
        )
        model.set_logger(Logger(None, []))
        if evaluates:
            judge = make_vec_env(lambda: gym.make(task), 4)
            every = learner.checkpoint_every // copies
            model.learn(steps, EvalCallback(judge, None, None, learner.checkpoint_episodes, every, verbose=0))
            evaluate_policy(model, judge, learner.evaluation_episodes)
        else:
            model.learn(steps)
        return time.perf_counter() - started


def overhead(
    runs=((rl.DQN, TASK, 5120), (rl.PPO, TASK, 10_240), (rl.A2C, TASK, 10_240), (rl.SAC, "Pendulum-v1", 1500)),
):
    for kind, task, steps in runs:
        figures = []
        for evaluates in (False, True):
            job = kind() if evaluates else kind(checkpoint_episodes=2, evaluation_episodes=2), task, steps, evaluates
            times = [(adapted_seconds(*job), plain_seconds(*job)) for _ in range(2 if evaluates else 5)]
            ours, plain = map(min, zip(*times, strict=True))
            figures.append(f"{ours / plain - 1:+.0%} ({ours:.2f} s against {plain:.2f} s)")
        yield f"{kind.algorithm}, {steps:,} steps of {task}: training alone", "At most +5%", figures[0]
        yield "The same, with checkpoints and evaluation", "At most +5%", figures[1]
