"""Everything that touches Stable-Baselines3, and the torch beneath it."""

from __future__ import annotations

import random
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv

from suite.core.arrays import Array
from suite.core.quiet import quiet
from suite.rl.deep.adapter import action_space
from suite.rl.deep.learners import DeepLearner
from suite.rl.deep.network import Inputs, Weights, in_own_units
from suite.rl.task import Task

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
    options: dict[str, Any] = learner._options(taken, steps) | {
        "policy": "MlpPolicy",
        "gamma": discount,
        "device": "cpu",
    }
    if learner.algorithm != "A2C":  # The same Adam, in one call.
        adam = {"fused": True, "eps": 1e-5 if learner.algorithm == "PPO" else 1e-8}
        options["policy_kwargs"] = options.get("policy_kwargs", {}) | {"optimizer_kwargs": adam}
    return options


def _load(model: Any, weights: Weights) -> None:
    model.policy.load_state_dict(
        {name: torch.tensor(weights[name.replace(TARGET, "q_net.", 1)]) for name in model.policy.state_dict()}
    )


class Agent:
    """An SB3 model that is to take so many more ``steps``. Use it inside ``isolated``."""

    def __init__(
        self, learner: DeepLearner, task: Task, envs: Sequence[Any], taken: int, steps: int, seed: int
    ) -> None:
        threads, self.taken, self.steps = torch.get_num_threads(), taken, steps
        torch.set_num_threads(1)
        together = DummyVecEnv([lambda env=env: env for env in envs])  # type: ignore[misc]
        options = settings(learner, task.discount, taken, steps)
        self.model = getattr(sb3, learner.algorithm)(env=together, seed=seed, **options)
        self.model.set_logger(Logger(None, []))  # The default one makes a folder.
        self.model.num_timesteps = taken
        if sum(part.numel() for part in self.model.policy.parameters()) > WORTH_THREADS:
            torch.set_num_threads(threads)

    @property
    def updated(self) -> bool:
        return bool(self.model._n_updates)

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
        model, cumulative = self.model, (1 / np.arange(1, longest + 1)).cumsum()
        held, left, episode = np.zeros(1, int), 0, -1

        def sample(learning_starts: int, *_: Any) -> tuple[Array, Array]:
            nonlocal held, left, episode
            if not left or episode != model._episode_num:
                if model.num_timesteps >= learning_starts and np.random.random() >= model.exploration_rate:
                    best = model.predict(model._last_obs, deterministic=True)[0]
                    return best, best
                held, episode = np.array([model.action_space.sample()]), model._episode_num
                left = 1 + int(cumulative.searchsorted(np.random.random() * cumulative[-1]))
            left -= 1
            return held, held

        model._sample_action = sample

    def restart(self, seed: int) -> None:
        """Begin new episodes. Between updates, what was cut off has already been bootstrapped."""
        self.model.env.seed(seed)
        self.model._last_obs = self.model.env.reset()
        self.model._last_episode_starts = np.ones(self.model.n_envs, bool)

    def learn(self, between_updates: Callable[[], None], going: Callable[[], bool]) -> None:
        hooks = _Hooks(self.model, self.taken, self.steps, between_updates, going)
        self.model.learn(self.steps, hooks, log_interval=None, reset_num_timesteps=False)


class _Hooks(BaseCallback):
    def __init__(
        self, model: Any, taken: int, steps: int, between_updates: Callable[[], None], going: Callable[[], bool]
    ) -> None:
        super().__init__()
        self._model, self._between_updates, self._going = model, between_updates, going
        replays = isinstance(model, sb3.DQN)
        rollout = model.train_freq.frequency if replays else model.n_steps
        # SB3 would finish its rollout past the budget. One that ends on the budget is left to make its update.
        self._end = taken + steps if -(-steps // model.n_envs) % rollout else np.inf
        # A resumed DQN refills its memory, with its own policy, before it learns again.
        self._refilled = taken + model.learning_starts if replays and taken else None

    def _on_rollout_start(self) -> None:
        if self._refilled is not None:
            self._model.gradient_steps = int(self._model.num_timesteps >= self._refilled)
        self._between_updates()

    def _on_step(self) -> bool:
        return self.num_timesteps < self._end and self._going()


def exported(learner: DeepLearner, task: Task, weights: Weights, steps: int) -> Any:
    """A model with these weights, for the environment's own observations and actions."""
    inputs, spaces = Inputs(task), gym.Env[Any, Any]()
    spaces.observation_space, spaces.action_space = inputs.space(), action_space(task, own_units=True)
    with isolated():
        if task.observation_bounds is not None:
            low, high = task.observation_bounds.astype(np.float32)
            spaces.observation_space = gym.spaces.Box(np.atleast_1d(low), np.atleast_1d(high))
        model = getattr(sb3, learner.algorithm)(env=spaces, **settings(learner, task.discount, 0, max(steps, 1)))
        _load(model, in_own_units(weights, inputs))
    model.env, model.num_timesteps = None, steps
    if isinstance(model, sb3.DQN):
        model.exploration_rate = model.exploration_schedule(0.0)
    return model
