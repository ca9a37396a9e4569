"""How observations enter a deep learner's network, and the spaces that Stable-Baselines3 is shown."""

import math
from collections.abc import Sequence
from contextlib import suppress

import gymnasium as gym
import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.errors import SuiteError, TooLarge, shown
from suite.rl.gym_spaces import MISFIT, Space
from suite.rl.spaces import Task

MOST_STATES, MOST_INPUTS, MOST_ACTIONS = 100_000, 50_000, 10_000
WIDEST_RANGE = 1000  # A wider one is taken to mean "no bound".
LARGEST_UNSCALED = 10
FAR = 1e30  # SB3 refuses an action with no bounds.


def unbounded(task: Task) -> Array:
    """Which of an observation's numbers have no range to be scaled by."""
    low, high = np.asarray(task.observation_bounds, dtype=float).reshape(2, -1)
    with np.errstate(all="ignore"):
        return np.asarray(~((low < high) & (high - low <= WIDEST_RANGE)))


class Inputs:
    """A listed state, or a Discrete part of an observation, enters one-hot. A number enters with its range at -1 and 1.

    ``centre`` and ``radius`` have an entry for each input.
    """

    def __init__(self, task: Task) -> None:
        self.task, space = task, task.observation_space
        self.images = task.states is None and space is not None and space.has_image
        if task.states is None:
            self._lay_out(space or Space("Box", np.asarray(task.observation_bounds)))
        else:
            _within(len(task.states), MOST_STATES, "discrete states")
            self.codes = _parts(task.states)
            self.counts = self.codes.max(axis=0) + 1
            self.size = int(self.counts.sum())
        _within(0 if self.images else self.size, MOST_INPUTS, "inputs")
        _within(task.choices, MOST_ACTIONS, "actions")

    def _lay_out(self, space: Space) -> None:
        self._space, self._named, open_ended = space, space.categorical, unbounded(self.task)
        low, high = np.where(open_ended, [[-1], [1]], space.limits)
        centre, radius = (low + high) / 2, (high - low) / 2
        if (usual := self.task.usual_bounds) is not None:
            measured = open_ended & ((largest := np.abs(usual).max(axis=0)) > LARGEST_UNSCALED)
            centre = np.where(measured, usual.mean(axis=0), centre)
            radius = np.where(measured, np.maximum(np.ptp(usual, axis=0) / 2, largest / LARGEST_UNSCALED), radius)
        widths = np.where(self._named, space.counts if self._named.any() else 1, 1)
        self.size, self._starts, self._one_hot = int(widths.sum()), widths.cumsum() - widths, bool(self._named.any())
        _within(0 if self.images else self.size, MOST_INPUTS, "inputs")
        self.centre, self.radius = (np.where(self._named, *x).repeat(widths) for x in ((0, centre), (1, radius)))

    @property
    def bytes(self) -> int:
        """About what SB3 holds for one step."""
        if self.task.states is not None:
            return 8 * len(self.counts) + 16
        return (
            16 + sum(x.size if x.is_image else 4 * x.size for x in self._space.leaves.values())
            if self.images
            else 16 + 4 * self.size
        )

    def space(self, native: bool) -> gym.Space[object]:
        """A flat row of scaled numbers or, if ``native``, the nearest to the environment's own that SB3 takes."""
        if self.task.states is not None:
            return gym.spaces.MultiDiscrete(self.counts) if len(self.counts) > 1 else gym.spaces.Discrete(self.size)
        if not native:
            return gym.spaces.Box(-np.inf, np.inf, (self.size,))
        leaves = [(name, _native(leaf)) for name, leaf in self._space.leaves.items()]
        return gym.spaces.Dict(leaves) if self._space.parts else leaves[0][1]

    def scaled(self, observation: object) -> Array:
        point = self.task.point(observation)
        if self._one_hot:
            spread, named = np.zeros(self.size), self._named
            spread[self._starts + self._positions(point, observation)] = np.where(named, 1, point)
            point = spread
        return np.asarray((point - self.centre) / self.radius)

    def all_scaled(self, observations: Sequence[object]) -> Array:
        with suppress(*MISFIT):  # One at a time, the faulty one is named.
            rows = np.asarray(observations, float).reshape(len(observations), self.size)
            if not self._one_hot and math.isfinite(np.vdot(rows, rows)):
                return np.asarray((rows - self.centre) / self.radius)
        return np.array(list(map(self.scaled, observations)))

    def native(self, observation: object) -> Array | dict[str, Array]:
        """A copy of the observation, as ``space`` has it."""
        point, found, at = self.task.point(observation), {}, 0
        if self._one_hot:
            point = np.where(self._named, self._positions(point, observation), point)
        for name, leaf in self._space.leaves.items():
            shape = leaf.bounds.shape[1:] or (1,) if leaf.family == "Box" else () if leaf.family == "Discrete" else -1
            found[name], at = point[at : at + leaf.size].astype(leaf.bounds.dtype).reshape(shape), at + leaf.size
        return found if self._space.parts else found[""]

    def _positions(self, point: Array, observation: object) -> Array:
        """Each Discrete part's position, and 0 for other numbers."""
        found = np.where(self._named, point - self._space.limits[0], 0).astype(int)
        if (self._named & ((found < 0) | (found >= self._space.counts))).any():
            raise SuiteError(f"The observation {shown(observation)} has a discrete part outside its space.")
        return found

    def code(self, slot: int) -> Array | int:
        return self.codes[slot] if len(self.counts) > 1 else slot


def _native(leaf: Space) -> gym.Space[object]:
    if leaf.family == "Discrete":
        return gym.spaces.Discrete(int(leaf.counts[0]))
    if leaf.family != "Box":
        return gym.spaces.MultiDiscrete(leaf.counts) if leaf.categorical[0] else gym.spaces.MultiBinary(leaf.size)
    bounds = leaf.bounds if leaf.bounds.ndim > 1 else leaf.bounds[:, None]
    # SB3 would take a small picture for an image too.
    small = bounds.dtype == np.uint8 and bounds.ndim == 4 and not leaf.is_image
    return Space("Box", bounds.astype(np.float32) if small else bounds).to_gymnasium()


def action_space(task: Task, native: bool) -> gym.Space[object]:
    """Actions count from 0, or run from -1 to 1 unless they are ``native``, in the environment's own units."""
    if task.actions is not None:
        return gym.spaces.Discrete(len(task.actions))
    if task.action_bounds is None:
        return gym.spaces.MultiDiscrete(np.asarray(task.part_sizes))
    bounds = task.action_bounds if task.action_bounds.ndim > 1 else task.action_bounds[:, None]
    if not native:
        bounds = bounds.reshape(2, -1)
        bounds = np.where(np.isfinite(bounds).all(axis=0), [[-1], [1]], bounds).astype(np.float32)
    return Space("Box", (bounds if bounds.dtype.kind == "f" else bounds.astype(float)).clip(-FAR, FAR)).to_gymnasium()


def is_as_sb3_has_it(task: Task) -> bool:
    """Whether a model's observations and actions mean just what the environment's do."""
    seen, done = task.observation_space, task.action_space
    if seen is None or done is None:
        return task.states is None or len(Inputs(task).counts) == 1
    flat = seen.family != "Tuple" and not done.parts and not any(part.parts for part in seen.parts)
    from_zero = not any(x.limits[0][x.categorical].any() for x in (seen, done))
    return flat and from_zero and (task.actions is None or done.family == "Discrete")


def _within(count: int, most: int, what: str) -> None:
    if count > most:
        raise TooLarge(
            f"A deep learner takes at most {most:,} {what}, and this problem has {count:,}. Describe it with a short "
            f"Box of numbers, or use a tabular learner such as rl.QLearning."
        )


def _parts(states: pd.Index) -> Array:
    """A column for each part, where the states are all the combinations of their parts, and otherwise one column."""
    if all(isinstance(state, tuple) for state in states) and len(set(map(len, states))) == 1 and len(states[0]) > 1:
        codes = np.column_stack([pd.factorize(pd.Series(part))[0] for part in zip(*states, strict=True)])
        if codes.min() == 0 and math.prod((codes.max(axis=0) + 1).tolist()) == len(states):
            return codes
    return np.arange(len(states))[:, None]
