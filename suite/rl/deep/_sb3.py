"""Everything that touches Stable-Baselines3, and the torch beneath it."""

import random
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv

from suite.core.arrays import Array
from suite.core.quiet import quiet
from suite.mdp.environment import Environment
from suite.rl.deep.adapter import action_space
from suite.rl.learners.deep import DeepLearner
from suite.rl.perceptron import Inputs, Weights, in_own_units
from suite.rl.spaces import Task

WORTH_THREADS = 10**6  # Weights.
TARGET = "q_net_target."
_TRAINING = threading.RLock()


@contextmanager
def isolated() -> Iterator[None]:
    """SB3 seeds, and draws from, every global generator. So one thread trains at a time, and they are put back."""
    with _TRAINING:
        threads, python_state, numpy_state = torch.get_num_threads(), random.getstate(), np.random.get_state()
        try:
            with quiet(), torch.random.fork_rng(devices=[]), torch.enable_grad():
                yield
        finally:
            torch.set_num_threads(threads)
            random.setstate(python_state)
            np.random.set_state(numpy_state)


def settings(learner: DeepLearner, discount: float, taken: int, steps: int) -> dict[str, Any]:
    options: dict[str, Any] = {
        **learner._options(taken, steps),
        "policy": "MlpPolicy",
        "gamma": discount,
        "device": "cpu",
    }
    if learner.algorithm != "A2C":  # The same Adam, in one call.
        adam = {"fused": True, "eps": 1e-5 if learner.algorithm == "PPO" else 1e-8}
        options["policy_kwargs"] = options.get("policy_kwargs", {}) | {"optimizer_kwargs": adam}
    return options


def _load(model: BaseAlgorithm, weights: Weights) -> None:
    names = model.policy.state_dict()
    model.policy.load_state_dict({name: torch.tensor(weights[name.replace(TARGET, "q_net.", 1)]) for name in names})


class _HoldingDQN(sb3.DQN):
    """SB3's DQN, which can repeat a random action. Its own warm-up doesn't ask ``predict``, so that is done here."""

    def prepare(self, taken: int, rollout: int) -> None:
        self.warmup, self.learning_starts = self.learning_starts, 0
        # A resumed run refills its memory, with its own policy, before it learns again.
        refilled = taken + self.warmup + rollout if taken else 0
        self.first_update, self.odds, self.held, self.left = max(self.warmup + 1, refilled), np.ones(1), np.zeros(1), 0

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        if self.num_timesteps >= self.first_update:
            super().train(gradient_steps, batch_size)

    def predict(
        self,
        observation: Array | dict[str, Array],
        state: tuple[Array, ...] | None = None,
        episode_start: Array | None = None,
        deterministic: bool = False,
    ) -> tuple[Array, tuple[Array, ...] | None]:
        free = not self.left and self.num_timesteps >= self.warmup
        if deterministic or (free and np.random.random() >= self.exploration_rate):
            return super().predict(observation, deterministic=True)
        if not self.left:
            self.held, self.left = np.array([self.action_space.sample()]), 1
            if len(self.odds) > 1:
                self.left += int(self.odds.searchsorted(np.random.random() * self.odds[-1]))
        self.left -= 1
        return self.held, None


class _Paused(Exception):
    pass


class Session:
    """An SB3 model that is to take so many more ``steps``. Use it inside ``isolated``."""

    def __init__(
        self, learner: DeepLearner, task: Task, envs: Sequence[Environment], taken: int, steps: int, seed: int
    ) -> None:
        threads, self.end, self.updated = torch.get_num_threads(), taken + steps, False
        torch.set_num_threads(1)
        self.envs = DummyVecEnv([partial(envs.__getitem__, at) for at in range(len(envs))])
        kind: Any = _HoldingDQN if learner.algorithm == "DQN" else getattr(sb3, learner.algorithm)
        model = self.model = kind(env=self.envs, seed=seed, **settings(learner, task.discount, taken, steps))
        model.set_logger(Logger(None, []))  # The default one makes a folder.
        model.num_timesteps = taken
        model.policy.optimizer.register_step_post_hook(self._note_update)
        rollout = model.train_freq.frequency if kind is _HoldingDQN else model.n_steps
        if kind is _HoldingDQN:
            model.prepare(taken, rollout)
        # SB3 would finish its rollout past the budget. One that ends on the budget is left to make its update.
        self._cut = self.end if -(-steps // len(envs)) % rollout else np.inf
        if sum(part.numel() for part in model.policy.parameters()) > WORTH_THREADS:
            torch.set_num_threads(threads)

    def _note_update(self, *_: object) -> None:
        self.updated = True

    def weights(self) -> dict[str, Array]:
        state = self.model.policy.state_dict()
        return {name: part.numpy().copy() for name, part in state.items() if not name.startswith(TARGET)}

    def optimizer_state(self) -> dict[int, dict[str, Array]]:
        state = self.model.policy.optimizer.state_dict()["state"]
        return {at: {name: part.numpy().copy() for name, part in parts.items()} for at, parts in state.items()}

    def restore(self, weights: Weights, moments: Mapping[int, Weights]) -> None:
        _load(self.model, weights)
        optimizer = self.model.policy.optimizer
        state = {at: {name: torch.tensor(part) for name, part in parts.items()} for at, parts in moments.items()}
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})

    def hold_random_actions(self, longest: int) -> None:
        """From now on DQN repeats a random action n times, with a chance proportional to 1 / n."""
        self.model.odds = (1 / np.arange(1, longest + 1)).cumsum()

    def restart(self, seed: int) -> None:
        """Begin new episodes. Between updates, what was cut off has already been bootstrapped."""
        self.envs.seed(seed)
        self.model.set_env(self.envs, force_reset=True)

    def learn(self, pause: Callable[[], bool], going: Callable[[], bool]) -> bool:
        """Train on, and say whether ``pause`` stopped it. That is asked between updates, and ``going`` at each step."""
        hooks = _Hooks(pause, lambda: self.model.num_timesteps < self._cut and going())
        try:
            self.model.learn(self.end - self.model.num_timesteps, hooks, log_interval=None, reset_num_timesteps=False)
        except _Paused:
            return True
        return False


class _Hooks(BaseCallback):
    """SB3 documents these two methods as the ones that a callback writes."""

    def __init__(self, pause: Callable[[], bool], going: Callable[[], bool]) -> None:
        super().__init__()
        self._pause, self._going = pause, going

    def _on_rollout_start(self) -> None:
        if self._pause():
            raise _Paused

    def _on_step(self) -> bool:
        if isinstance(self.model, _HoldingDQN) and self.locals["dones"][0]:
            self.model.left = 0
        return self._going()


def exported(learner: DeepLearner, task: Task, weights: Weights, steps: int) -> BaseAlgorithm:
    """A model with these weights, for the environment's own observations and actions."""
    inputs, spaces = Inputs(task), Environment()
    spaces.observation_space, spaces.action_space = inputs.space(), action_space(task, own_units=True)
    with isolated():
        if task.observation_bounds is not None:
            low, high = task.observation_bounds.astype(np.float32)
            spaces.observation_space = gym.spaces.Box(np.atleast_1d(low), np.atleast_1d(high))
        options = settings(learner, task.discount, 0, max(steps, 1))
        model: BaseAlgorithm = getattr(sb3, learner.algorithm)(env=spaces, **options)
        _load(model, in_own_units(weights, inputs))
    model.env, model.num_timesteps = None, steps
    if isinstance(model, sb3.DQN):
        model.exploration_rate = model.exploration_schedule(0.0)
    return model
