"""The states and actions of a problem: names where they are discrete, and bounds where they are continuous."""

import math
from dataclasses import dataclass
from itertools import product
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.errors import NotApplicable, SuiteError, TooLarge, shown
from suite.mdp.environment import Environment
from suite.mdp.labels import Labelled, as_index

MOST_LISTED_STATES = 2_000_000


@dataclass(frozen=True, eq=False)
class Task(Labelled):
    """``states`` and ``actions`` are names, or None where they are continuous. Bounds are a low and a high array."""

    kind: ClassVar[str] = "rl.Task"
    states: pd.Index | None
    actions: pd.Index | None
    observation_bounds: Array | None
    action_bounds: Array | None
    discount: float
    limit: int

    def same_spaces(self, other: "Task") -> bool:
        names = "states", "actions", "observation_bounds", "action_bounds"
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in names)

    def point(self, observation: object) -> Array:
        """A continuous observation, checked and flattened."""
        assert self.observation_bounds is not None
        try:
            point = np.asarray(observation, dtype=float).reshape(self.observation_bounds.size // 2)
        except (TypeError, ValueError):
            point = np.array([np.nan])
        if not math.isfinite(point.dot(point)):  # Much quicker than testing each, and this runs at every step.
            raise SuiteError(
                f"An observation is {self.observation_bounds[0].size} finite numbers, not {shown(observation)}."
            )
        return point

    def shaped(self, observation: object) -> Array:
        """A continuous observation, checked and in its space's shape."""
        assert self.observation_bounds is not None
        return self.point(observation).reshape(self.observation_bounds.shape[1:])

    def scaled_action(self, action: Array) -> Array:
        """From -1 to 1 onto the action's range. An axis with no bounds is left as it is."""
        assert self.action_bounds is not None
        low, high = self.action_bounds
        bounded, action = np.isfinite(low) & np.isfinite(high), action.reshape(low.shape)
        start, width = np.where(bounded, low, -1), np.where(bounded, high, 1) - np.where(bounded, low, -1)
        return np.asarray(np.clip(start + (action + 1) * width / 2, low, high), dtype=low.dtype)


def task_of(env: Environment, discount: float, limit: int) -> Task:
    (states, seen), (actions, done) = _space(env.observation_space, "state"), _space(env.action_space, "action")
    return Task(states, actions, seen, done, discount, limit)


def _space(space: object, what: str) -> tuple[pd.Index | None, Array | None]:
    """A space's names if it is small and discrete, or else its bounds."""
    if isinstance(space, gym.spaces.Box):
        return None, np.stack([space.low, space.high])
    if isinstance(space, gym.spaces.Discrete):
        ranges = [range(space.start, space.start + space.n)]
    elif isinstance(space, gym.spaces.MultiDiscrete) and space.nvec.ndim == 1:
        ranges = [range(start, start + n) for start, n in zip(space.start, space.nvec, strict=True)]
    elif isinstance(space, gym.spaces.Tuple) and all(isinstance(part, gym.spaces.Discrete) for part in space):
        ranges = [range(part.start, part.start + part.n) for part in space]
    else:
        raise NotApplicable(
            f"The {what} space {shown(space)} isn't supported. Use Box, Discrete, or a Tuple or MultiDiscrete of them; "
            f"gymnasium's FlattenObservation makes a Box."
        )
    if (size := math.prod(map(len, ranges))) <= MOST_LISTED_STATES:
        return as_index(ranges[0] if isinstance(space, gym.spaces.Discrete) else product(*ranges), what), None
    if what == "action":
        raise TooLarge(f"There are {size:,} actions, and the limit is {MOST_LISTED_STATES:,}.")
    return None, np.array([[axis[0], axis[-1]] for axis in ranges], dtype=float).T
