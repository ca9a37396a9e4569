"""Reading what a live environment gives: its observations as slots, its rewards as numbers, and its masks."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping
from typing import cast

import numpy as np

from suite.core.arrays import Array
from suite.core.errors import SuiteError, shown
from suite.mdp.environment import Environment, Info
from suite.rl.gym_spaces import MISFIT
from suite.rl.masks import legal_of
from suite.rl.spaces import Task

MOST_CACHED = 100_000
LARGEST_REWARD = 1e30  # A network's floats end not far above.


def reward_of(given: object, step: int) -> float:
    """A number, or an array of one."""
    try:
        reward = float(given.item() if isinstance(given, np.ndarray) else np.asarray(given).item())
    except MISFIT:
        reward = math.nan
    if not abs(reward) < LARGEST_REWARD:
        raise SuiteError(f"The environment gave a reward of {given} at step {step:,}. A reward is one finite number.")
    return reward


def key_of(value: object) -> Hashable:
    """Something to look a value up by, much more quickly than by working it out."""
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if isinstance(value, dict):
        return (*value, *map(key_of, value.values()))
    return tuple(map(key_of, value)) if isinstance(value, list | tuple) else value


class Reader:
    """Equal masks are given as one array, so ``is`` tells that nothing changed. ``obey`` is false to ignore masks."""

    def __init__(self, env: Environment, task: Task, obey: bool) -> None:
        self.task, self.obey = task, obey and task.action_bounds is None
        self.slots: dict[object, int] = {}
        self._masks: dict[Hashable, Array] = {}
        self._method: Callable[[], object] | None = None
        if (
            self.obey
            and env.has_wrapper_attr("action_masks")
            and callable(found := env.get_wrapper_attr("action_masks"))
        ):
            self._method = found
        self._observed = bool(task.observation_space and "action_mask" in task.observation_space.keys)
        self.by_part = self._method is not None

    def slot(self, observation: object, otherwise: int = -1) -> int:
        """A listed state's position. One outside the space is refused, unless there is a slot to give ``otherwise``."""
        key = observation if type(observation) is int else key_of(observation)
        try:
            return self.slots[key]
        except (KeyError, TypeError):
            pass
        space = self.task.observation_space
        if space and (found := space.position(observation)) >= 0:
            self.slots[key] = found
            return found
        return otherwise if otherwise >= 0 else self.task.slot(observation)

    def legal(self, observation: object, info: Info) -> Array | None:
        """The present state's mask, from ``action_masks()``, the info or the observation. None if there is none."""
        if self._method:
            mask = self._method()
        elif not self.obey:
            return None
        elif (mask := info.get("action_mask")) is None:
            if not self._observed:
                return None
            mask = cast(Mapping[str, object], observation)["action_mask"]
        key = mask.tobytes() if type(mask) is np.ndarray else key_of(mask)
        try:
            return self._masks[key]
        except KeyError:
            if len(self._masks) >= MOST_CACHED:
                self._masks.clear()
        except TypeError:
            raise SuiteError(f"An action mask is an array of true and false, not {shown(mask)}.") from None
        legal = self._masks[key] = legal_of(mask, self.task, self.by_part, observation)
        return legal
