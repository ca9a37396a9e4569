"""Small subclasses, through the methods that SB3 leaves for that. SB3 still makes every update."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.utils import obs_as_tensor
from stable_baselines3.common.vec_env import DummyVecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from suite.core.arrays import Array
from suite.rl.deep.adapter import Adapter
from suite.rl.inputs import FAR


class Waiting(OffPolicyAlgorithm):
    """It makes no update before a given step, so that a resumed run can refill its memory with its own policy."""

    first_update = 0

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        if self.num_timesteps >= self.first_update:
            super().train(gradient_steps, batch_size)


class SAC(Waiting, sb3.SAC):
    pass


class TD3(Waiting, sb3.TD3):
    pass


class DQN(Waiting, sb3.DQN):
    """It can repeat a random action. SB3's own warm-up doesn't ask ``predict``, so that is done here."""

    warmup, left = 0, 0
    odds: Array = np.ones(1)
    held: Array = np.zeros(1)

    def predict(
        self,
        observation: Array | dict[str, Array],
        state: tuple[Array, ...] | None = None,
        episode_start: Array | None = None,
        deterministic: bool = False,
    ) -> tuple[Array, tuple[Array, ...] | None]:
        if deterministic or episode_start is not None:  # A callback is asking.
            return super().predict(observation, state, episode_start, deterministic)
        if not self.left and self.num_timesteps >= self.warmup and np.random.random() >= self.exploration_rate:
            with torch.no_grad():  # Checking an observation that the adapter made takes as long as the network.
                return self.q_net(obs_as_tensor(observation, self.device)).argmax(dim=1).cpu().numpy(), None
        if not self.left:
            self.held, self.left = np.array([self.action_space.sample()]), 1
            if len(self.odds) > 1:
                self.left += int(self.odds.searchsorted(np.random.random() * self.odds[-1]))
        self.left -= 1
        return self.held, None


class Scaling(BaseFeaturesExtractor):
    """Scales observations within the network, so that a model which a callback tries or saves takes the real ones."""

    def __init__(self, observation_space: gym.Space[object], centre: Array, radius: Array) -> None:
        super().__init__(observation_space, len(centre))
        self.keys = list(observation_space.spaces) if isinstance(observation_space, gym.spaces.Dict) else []
        self.centre, self.radius = (torch.tensor(x, dtype=torch.float32) for x in (centre, radius))

    def forward(self, observations: torch.Tensor | dict[str, torch.Tensor]) -> torch.Tensor:
        parts = [observations[key] for key in self.keys] if isinstance(observations, dict) else [observations]
        joined = torch.cat([part.flatten(1) for part in parts], dim=1)
        return (joined - self.centre.to(joined.device)) / self.radius.to(joined.device)


class InUnits(BasePolicy):
    """A Gaussian policy that works from -1 to 1, and gives actions in the environment's units."""

    @property
    def squash_output(self) -> bool:
        return True

    def unscale_action(self, scaled_action: Array) -> Array:
        space = self.action_space
        assert isinstance(space, gym.spaces.Box)
        bounded = (space.low > -FAR / 2) & (space.high < FAR / 2)
        low, high = np.where(bounded, space.low, -1), np.where(bounded, space.high, 1)
        scaled = scaled_action.reshape(-1, *space.shape)
        return np.asarray(np.clip(low + (scaled + 1) * (high - low) / 2, space.low, space.high))


class Together(DummyVecEnv):
    """Adapters give new arrays and infos at every step, so none is copied again. Boxes are scaled in one batch."""

    def __init__(self, adapters: list[Adapter]) -> None:
        super().__init__([partial(adapters.__getitem__, at) for at in range(len(adapters))])
        self.adapters, self.inputs, space = adapters, adapters[0].inputs, adapters[0].task.observation_space
        self.scales = len(adapters) > 1 and not adapters[0].native and space is not None and space.family == "Box"
        for adapter in adapters if self.scales else ():
            adapter.enter = np.array
        self._next_seeds: Sequence[int | None] = [None] * self.num_envs

    def reset(self) -> VecEnvObs:
        seeds, self._next_seeds = self._next_seeds, [None] * self.num_envs
        return self._batch([adapter.reset(seed=seed)[0] for adapter, seed in zip(self.adapters, seeds, strict=True)])

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        self._next_seeds = super().seed(seed)
        return self._next_seeds

    def step_wait(self) -> VecEnvStepReturn:
        seen, rewards, dones, infos = [], [], [], []
        actions = self.actions.tolist() if self.inputs.task.actions is not None else self.actions
        for adapter, action in zip(self.adapters, actions, strict=True):
            observation, reward, terminated, truncated, info = adapter.step(action)
            if done := terminated or truncated:
                last = self.inputs.scaled(observation) if self.scales else observation
                info["TimeLimit.truncated"], info["terminal_observation"] = truncated, last
                observation = adapter.reset()[0]
            seen.append(observation)
            rewards.append(reward)
            dones.append(done)
            infos.append(info)
        return self._batch(seen), np.array(rewards, np.float32), np.array(dones), infos

    def _batch(self, seen: list[Any]) -> VecEnvObs:
        space = self.observation_space
        if isinstance(space, gym.spaces.Dict):
            return {key: np.array([x[key] for x in seen], part.dtype) for key, part in space.items()}
        return np.array(self.inputs.all_scaled(seen) if self.scales else seen, space.dtype)
