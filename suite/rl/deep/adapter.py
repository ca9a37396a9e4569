"""object problem as an environment that SB3 can take, and the record of what happens in it."""

import math
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from suite.core.arrays import Array
from suite.core.errors import SuiteError
from suite.mdp import Episodes
from suite.mdp.environment import Environment, Info
from suite.mdp.labels import plain, position
from suite.rl.learner_state import recorded
from suite.rl.perceptron import Inputs
from suite.rl.source import Source
from suite.rl.spaces import Task

FAR = 1e30  # SB3 refuses an action with no bounds.


class Ledger:
    """What the copies of an environment share. Returns are recorded as the environment paid them."""

    def __init__(
        self, source: Source, steps: int, clip: float | None, sizes: Sequence[float] | None, record: bool
    ) -> None:
        self.source, self.steps, self.clip, self.record = source, steps, clip, record
        self.sizes: list[float] | None = None if sizes is None else list(sizes)  # Squared returns' sum and count.
        self.legal = None if source.task.states is None else source.legal
        self.ended: list[tuple[float, int, bool, int]] = []
        self.logged: list[list[tuple[float, ...]]] = []
        self.largest_reward = 0.0

    @property
    def reward_unit(self) -> float:
        """The root mean square of the discounted running return, where rewards are measured in that."""
        return math.sqrt(self.sizes[0] / self.sizes[1]) if self.sizes and self.sizes[0] else 1.0

    def log(self) -> Episodes | None:
        """Episode after episode. One that training cut off counts as truncated."""
        rows = [(*row, at == len(steps), np.nan) for steps in self.logged for at, row in enumerate(steps, 1)]
        return recorded(self.source.task, np.array(rows))


def action_space(task: Task, own_units: bool = False) -> gym.Space[object]:
    """Actions count from 0, or run from -1 to 1 unless they are in their ``own_units``."""
    if task.actions is not None:
        return gym.spaces.Discrete(len(task.actions))
    bounds = np.asarray(task.action_bounds, dtype=float).reshape(2, -1)
    if not own_units:
        bounds = np.where(np.isfinite(bounds).all(axis=0), [[-1], [1]], bounds)
    low, high = bounds.clip(-FAR, FAR).astype(np.float32)
    return gym.spaces.Box(low, high)


class Adapter(Environment):
    """A masked action is replaced by a random legal one. It is then never better than the best legal action."""

    def __init__(self, env: Environment, inputs: Inputs, ledger: Ledger) -> None:
        self.env, self.inputs, self.ledger, self.task = env, inputs, ledger, inputs.task
        self.observation_space, self.action_space = inputs.space(), action_space(self.task)
        self._live = ledger.source.model is None  # Otherwise, states and actions are positions already.
        names = () if self.task.actions is None else self.task.actions
        self._moves = [plain(name) for name in names] if self._live else range(len(names))
        self._slot, self._length, self._gain, self._running = -1, 0, 0.0, 0.0
        self._legal: Array | None = None
        self._rows: list[tuple[float, ...]] = []
        self.observation: Any = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[object, Info]:
        super().reset(seed=seed)
        self._length, self._gain, self._running, self._rows = 0, 0.0, 0.0, []
        observation, info = self.env.reset(seed=None if seed is None else int(self.np_random.integers(2**31)))
        return self._enter(observation, info, False), {}

    def step(self, action: Array) -> tuple[object, float, bool, bool, Info]:
        ledger, task, before = self.ledger, self.task, self._slot
        if self._legal is not None and not self._legal[action]:
            action = self.np_random.choice(np.flatnonzero(self._legal))
        move = self._moves[action] if self._moves else task.scaled_action(action)
        observation, reward, terminated, truncated, info = self.env.step(move)
        if not abs(reward := float(reward)) < FAR:
            raise SuiteError(f"The environment gave a reward of {reward} at step {ledger.steps + 1:,}.")
        ledger.steps, self._length, self._gain = ledger.steps + 1, self._length + 1, self._gain + reward
        terminated = bool(terminated)
        truncated = not terminated and bool(truncated or self._length >= task.limit)
        # What follows the end is never used, and may lie outside the space.
        seen = self._enter(self.observation if terminated and task.states is None else observation, info, terminated)
        if terminated or truncated:
            ledger.ended.append((self._gain, self._length, terminated, ledger.steps))
        if ledger.record:
            if not self._rows:
                ledger.logged.append(self._rows)
            self._rows.append((before, int(action), reward, self._slot, terminated))
        return seen, self._taught(reward), terminated, truncated, {}

    def _taught(self, reward: float) -> float:
        """The reward as the learner sees it."""
        ledger = self.ledger
        if ledger.clip is not None:
            reward = min(max(reward, -ledger.clip), ledger.clip)
        ledger.largest_reward = max(ledger.largest_reward, abs(reward))
        if ledger.sizes is None:
            return reward
        self._running = self.task.discount * self._running + reward
        ledger.sizes[0] += self._running**2
        ledger.sizes[1] += 1
        return reward / ledger.reward_unit

    def _enter(self, observation: Any, info: Info, terminated: bool) -> object:
        self.observation = observation
        self._legal = None if terminated else self.ledger.source.allowed(info, observation)
        if self.task.states is None:
            return self.inputs.scaled(observation)
        self._slot = position(self.task.states, observation) if self._live else observation
        if self._legal is not None and self.ledger.legal is not None:
            self.ledger.legal[self._slot] = self._legal
        return self.inputs.code(self._slot)
