"""The single environments within a vector one, gymnasium's or Stable-Baselines3's."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, SupportsFloat, TypeAlias

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from suite.core.errors import NotApplicable
from suite.mdp.environment import Environment, Info

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv

Vector: TypeAlias = "VectorEnv[Any, Any, Any] | VecEnv"
Outcome: TypeAlias = tuple[object, SupportsFloat, bool, bool, Info]
_UNCHANGING = ("RecordEpisodeStatistics", "VecMonitor")
_MASKED = (
    "The masks of a wrapped vector environment can't be obeyed. Wrap each single environment, and pass the function "
    "that makes one."
)


def members(vector: Vector) -> list[Environment] | Callable[[], Environment]:
    """Its environments, or a function that makes one like them. A wrapper that may change them is stepped whole."""
    while type(vector).__name__ in _UNCHANGING:
        vector = vector.env if isinstance(vector, VectorEnv) else vector.venv  # type: ignore[attr-defined]
    if isinstance(vector, SyncVectorEnv):
        return list(vector.envs)
    if isinstance(vector, AsyncVectorEnv):
        return [make() for make in vector.env_fns]
    if not isinstance(vector, VectorEnv):
        if type(vector).__name__ in ("DummyVecEnv", "SubprocVecEnv"):
            return [_Remote(vector, at) for at in range(vector.num_envs)]
        return [_FirstOfSB3(vector)]
    if vector.unwrapped is vector and (spec := vector.spec) and spec.entry_point:
        options = {name: x for name, x in spec.kwargs.items() if name not in ("num_envs", "vectorization_mode")}
        return partial(gym.make, spec.id, **options)
    return [_First(vector)]


class _Remote(Environment):
    """One of SB3's, which may be in another process."""

    def __init__(self, vector: VecEnv, at: int) -> None:
        self.observation_space, self.action_space = vector.observation_space, vector.action_space
        self._vector, self._at = vector, at
        if vector.has_attr("action_masks"):
            self.action_masks = partial(self._call, "action_masks")

    def _call(self, name: str, *given: object, **named: int | None) -> Any:
        return self._vector.env_method(name, *given, indices=[self._at], **named)[0]

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[object, Info]:
        observation, info = self._call("reset", seed=seed)
        return observation, info

    def step(self, action: object) -> Outcome:
        outcome: Outcome = self._call("step", action)
        return outcome


class _First(Environment):
    """The first environment of a vector. The others take the same actions, and are ignored."""

    def __init__(self, vector: VectorEnv[Any, Any, Any]) -> None:
        self.vector = vector
        self.observation_space, self.action_space = vector.single_observation_space, vector.single_action_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[object, Info]:
        observations, info = self.vector.reset(seed=seed)
        inner = getattr(self.vector.unwrapped, "envs", ())
        if "action_mask" in info or any(env.has_wrapper_attr("action_masks") for env in inner):
            raise NotApplicable(_MASKED)
        return next(iterate(self.vector.observation_space, observations)), {}

    def step(self, action: object) -> Outcome:
        observations, rewards, ended, cut, info = self.vector.step(_repeated(self, action, self.vector.num_envs))
        seen = next(iterate(self.vector.observation_space, observations))
        if "final_obs" in info and (ended[0] or cut[0]):
            seen = info["final_obs"][0]
        return seen, rewards[0], bool(ended[0]), bool(cut[0]), {}


class _FirstOfSB3(Environment):
    """As ``_First``."""

    def __init__(self, vector: VecEnv) -> None:
        if vector.has_attr("action_masks"):
            raise NotApplicable(_MASKED)
        self.vector, self.observation_space, self.action_space = vector, vector.observation_space, vector.action_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[object, Info]:
        if seed is not None:
            self.vector.seed(seed)
        return _first(self.vector.reset()), {}

    def step(self, action: object) -> Outcome:
        observations, rewards, done, infos = self.vector.step(np.asarray(_repeated(self, action, self.vector.num_envs)))
        info, cut = infos[0], bool(infos[0].get("TimeLimit.truncated"))
        if "action_mask" in info:
            raise NotApplicable(_MASKED)
        return info.get("terminal_observation", _first(observations)), rewards[0], bool(done[0]) and not cut, cut, {}


def _repeated(env: Environment, action: object, count: int) -> object:
    batch = create_empty_array(env.action_space, count)
    assert batch is not None
    return concatenate(env.action_space, [action] * count, batch)


def _first(batch: object) -> object:
    if isinstance(batch, dict):
        return {key: _first(part) for key, part in batch.items()}
    return tuple(map(_first, batch)) if isinstance(batch, tuple) else np.asarray(batch)[0]
