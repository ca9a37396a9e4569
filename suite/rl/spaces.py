"""The states and actions of a problem: names where they are listed, and otherwise bounds."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, TypeAlias

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.errors import SuiteError, shown
from suite.mdp.environment import Environment
from suite.mdp.labels import Labelled, plain, position
from suite.rl.gym_spaces import MISFIT, Space

MOST_LISTED = 2_000_000  # States, or actions.
Listing: TypeAlias = Callable[[Space, Space], tuple[bool, bool]]  # Whether to list the observations, and the actions.


@dataclass(frozen=True, eq=False)
class Task(Labelled):
    """``states`` and ``actions`` are names, or None where they aren't listed. Bounds are a low and a high array.

    Actions with neither names nor bounds are chosen part by part. Only an environment's task has its spaces.
    ``usual_bounds`` are the least and greatest numbers that random steps observed, where a network needs a scale.
    """

    kind: ClassVar[str] = "rl.Task"
    states: pd.Index | None
    actions: pd.Index | None
    observation_bounds: Array | None
    action_bounds: Array | None
    discount: float
    limit: int
    observation_space: Space | None = None
    action_space: Space | None = None
    usual_bounds: Array | None = None

    def same_spaces(self, other: "Task") -> bool:
        names = "states", "actions", "observation_bounds", "action_bounds", "part_sizes"
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in names)

    @cached_property
    def part_sizes(self) -> Array | None:
        """The number of choices in each part of an action, where parts are chosen apart."""
        apart = self.actions is None and self.action_bounds is None
        return self.action_space.counts if apart and self.action_space else None

    @property
    def choices(self) -> int:
        """How many numbers decide an action: one for each listed action, each choice of each part, or each axis."""
        if self.actions is not None:
            return len(self.actions)
        return len(self.action_range[0]) if self.part_sizes is None else int(self.part_sizes.sum())

    def slot(self, state: object) -> int:
        """A listed state's position, from its name or its observation."""
        assert self.states is not None
        found = self.observation_space.position(state) if self.observation_space else -1
        if found < 0 and (space := self.observation_space) and space.parts:
            raise SuiteError(f"The observation {shown(state)} is not in the space {space.to_gymnasium()}.")
        return found if found >= 0 else position(self.states, state)

    def point(self, observation: object) -> Array:
        """An observation that isn't listed, checked and flattened."""
        assert self.observation_bounds is not None
        size, space = self.observation_bounds.size // 2, self.observation_space
        try:
            point = space.numbers(observation) if space else np.asarray(observation, dtype=float).reshape(size)
        except MISFIT:
            point = np.array([np.nan])
        if not math.isfinite(point.dot(point)):  # Much quicker than testing each, and this runs at every step.
            form = f", under the keys {', '.join(map(str, space.keys))}" if space and space.keys else ""
            raise SuiteError(f"An observation is {size} finite numbers{form}, not {shown(observation)}.")
        return point

    def shaped(self, observation: object) -> Array:
        """An observation that isn't listed, checked and in the shape of its bounds."""
        assert self.observation_bounds is not None
        return self.point(observation).reshape(self.observation_bounds.shape[1:])

    def move(self, action: int) -> object:
        """A listed action as its environment takes it."""
        assert self.actions is not None
        name, space = self._action_names[action], self.action_space
        return name if space is None or space.family == "Discrete" else space.value(np.array(name))

    @cached_property
    def _action_names(self) -> list[object]:
        assert self.actions is not None
        return [plain(name) for name in self.actions.tolist()]

    def scaled_action(self, action: Array) -> object:
        """From -1 to 1 onto the action's range, as its environment takes it. An axis with no bounds is left alone."""
        assert self.action_bounds is not None
        centre, radius, low, high = self.action_range
        numbers = np.minimum(np.maximum(centre + radius * action.ravel(), low), high)
        if self.action_space is None:
            return numbers.astype(self.action_bounds.dtype).reshape(self.action_bounds.shape[1:])
        return self.action_space.value(numbers)

    @cached_property
    def action_range(self) -> tuple[Array, Array, Array, Array]:
        """Each axis's centre, half-width, least value and greatest value."""
        bounds = np.asarray(self.action_bounds, float).reshape(2, -1)
        low, high = np.where(np.isfinite(bounds).all(axis=0), bounds, [[-1], [1]])
        return (low + high) / 2, (high - low) / 2, bounds[0], bounds[1]

    def joined_action(self, choices: Array) -> object:
        """From the position chosen in each part."""
        assert self.action_space is not None
        return self.action_space.value(self.action_space.limits[0] + choices)


def task_of(env: Environment, discount: float, limit: int, listing: Listing) -> Task:
    seen, done = Space.of(env.observation_space, "observation"), Space.of(env.action_space, "action")
    lists_states, lists_actions = listing(seen, done)
    states = seen.names("state") if lists_states and seen.count <= MOST_LISTED else None
    actions = done.names("action") if lists_actions and done.count <= MOST_LISTED else None
    observed = None if states is not None else seen.bounds if seen.family == "Box" else seen.limits
    ranged = done.bounds if actions is None and done.has_box else None
    return Task(states, actions, observed, ranged, discount, limit, seen, done)
