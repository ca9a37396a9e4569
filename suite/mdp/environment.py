"""A model as a gymnasium environment."""

from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np

from suite.core.arrays import Array
from suite.core.errors import SuiteError, listing, shown
from suite.mdp.model import Model, pairs_of
from suite.mdp.simulation import Dynamics, pick

Environment: TypeAlias = gym.Env[Any, Any]  # The types of observations and actions are the user's.
Info: TypeAlias = dict[str, object]


class TableEnv(Environment):
    """Where states have different actions, ``info["action_mask"]`` and ``action_masks()`` mark them."""

    def __init__(self, model: Model, dynamics: Dynamics | None = None) -> None:
        self.model, self._dynamics = model, dynamics or Dynamics.of(model)
        self.observation_space = gym.spaces.Discrete(len(model.states))
        masked = len(model.pair_action) < (~model.is_terminal).sum() * len(model.actions)
        self.action_space = _Offered(len(model.actions)) if masked else gym.spaces.Discrete(len(model.actions))
        self._state, self._steps = -1, 0
        if masked:
            self.action_masks = self._offered

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[int, Info]:
        super().reset(seed=seed)
        self._state, self._steps = pick(self._dynamics.start, 0, len(self.model.states), self.np_random.random()), 0
        return self._state, self._info()

    def step(self, action: int) -> tuple[int, float, bool, bool, Info]:
        model = self.model
        if self._state < 0:
            raise SuiteError("Call reset() before step().")
        pairs = pairs_of(model, self._state)
        if not len(found := np.flatnonzero(model.pair_action[pairs] == action)):
            offered = listing(model.pair_action[pairs])
            raise SuiteError(f"State {shown(model.states[self._state])} has the actions [{offered}], not {action}.")
        low, high = model.first_outcome[pairs.start + found[0] :][:2].tolist()
        outcome = pick(self._dynamics.cumulative, low, high, self.np_random.random())
        self._state, self._steps, ended = int(model.targets[outcome]), self._steps + 1, bool(model.ends[outcome])
        truncated = not ended and self._steps == model.time_limit
        return self._state, float(model.payoffs[outcome]), ended, truncated, self._info()

    def _offered(self) -> Array:
        mask = np.zeros(len(self.model.actions), bool)
        mask[self.model.pair_action[pairs_of(self.model, self._state)]] = True
        return mask

    def _info(self) -> Info:
        if not isinstance(self.action_space, _Offered):
            return {}
        mask = self.action_space.offered = self._offered().astype(np.int8)
        return {"action_mask": mask.copy()}


class _Offered(gym.spaces.Discrete[np.int64]):
    """By default, it samples among the actions of the current state."""

    offered: Array | None = None

    def sample(self, mask: Array | None = None, probability: Array | None = None) -> np.int64:
        return super().sample(self.offered if mask is None and probability is None else mask, probability)
