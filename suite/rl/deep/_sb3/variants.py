"""Small subclasses, through the methods that SB3 leaves for that. SB3 still makes every update."""

from functools import partial

import gymnasium as gym
import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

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
        free = not self.left and self.num_timesteps >= self.warmup
        if deterministic or (free and np.random.random() >= self.exploration_rate):
            return super().predict(observation, deterministic=True)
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
    """Adapters give new arrays and infos at every step, so nothing is copied again here."""

    def __init__(self, adapters: list[Adapter]) -> None:
        super().__init__([partial(adapters.__getitem__, at) for at in range(len(adapters))])
        self.adapters = adapters

    def step_wait(self) -> VecEnvStepReturn:
        seen, rewards, dones, infos = [], [], [], []
        for adapter, action in zip(self.adapters, self.actions, strict=True):
            observation, reward, terminated, truncated, info = adapter.step(action)
            if done := terminated or truncated:
                info["TimeLimit.truncated"], info["terminal_observation"] = truncated, observation
                observation = adapter.reset()[0]
            seen.append(observation)
            rewards.append(reward)
            dones.append(done)
            infos.append(info)
        batch = {key: np.array([x[key] if key else x for x in seen], part.dtype) for key, part in self.buf_obs.items()}  # type: ignore[index]
        return batch.get(None, batch), np.array(rewards, np.float32), np.array(dones), infos  # type: ignore[call-overload]
