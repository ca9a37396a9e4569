"""Any problem as an environment that SB3 can take, and the record of what happens in it."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from suite.core.arrays import Array
from suite.mdp import Episodes
from suite.mdp.environment import Environment, Info
from suite.rl.inputs import Inputs, action_space
from suite.rl.learner_state import recorded
from suite.rl.live import LARGEST_REWARD, Reader, reward_of
from suite.rl.masks import SeenMasks, noted
from suite.rl.source import Source

_NUMBERS = float, int


class Ledger:
    """What the copies of an environment share. Returns are recorded as the environment paid them.

    Rewards are taught in a unit: a fixed ``unit`` or, with ``sizes``, one that follows the returns.
    """

    def __init__(
        self, source: Source, steps: int, clip: float | None, sizes: Sequence[float] | None, record: bool
    ) -> None:
        self.source, self.steps, self.clip, self.record = source, steps, clip, record
        self.sizes: list[float] | None = None if sizes is None else list(sizes)  # Squared returns' sum and count.
        self.unit: float | None = None
        self.paid = [0.0, 0]  # Until there is a unit: the sum and the count of the squared rewards that aren't 0.
        self.legal = None if source.task.states is None or source.task.actions is None else source.legal
        self.masks: SeenMasks | None = None
        self.ended: list[tuple[float, int, bool, int]] = []
        self.logged: list[list[tuple[float, ...]]] = []
        self.largest_reward = 0.0

    @property
    def reward_unit(self) -> float:
        """With ``sizes``, the root mean square of the discounted running return."""
        return math.sqrt(self.sizes[0] / self.sizes[1]) if self.sizes and self.sizes[0] else self.unit or 1.0

    def log(self) -> Episodes | None:
        """Episode after episode. One that training cut off counts as truncated."""
        rows = [(*row, at == len(steps), np.nan) for steps in self.logged for at, row in enumerate(steps, 1)]
        return recorded(self.source.task, np.array(rows))


class Adapter(gym.Wrapper[Any, Any, Any, Any]):
    """Unless it is ``native``, it scales observations and actions.

    A learner that takes no mask has its illegal choice replaced by a random legal one, which is then never better than
    the best legal action. ``between`` is called between episodes, and says whether it used the environment.
    ``enter`` prepares an observation that isn't listed.
    """

    def __init__(self, env: Environment, inputs: Inputs, ledger: Ledger, native: bool) -> None:
        super().__init__(env)
        self.inputs, self.ledger, self.task, self.native = inputs, ledger, inputs.task, native
        self.observation_space, self.action_space = inputs.space(native), action_space(self.task, native)
        self.between: Callable[[], bool] | None = None
        self.observation: Any = None
        self.enter: Callable[[Any], object] = inputs.native if native else inputs.scaled
        self._live = ledger.source.model is None  # Otherwise, states and actions are positions already.
        self._reader, self._rng = Reader(env, self.task, ledger.source.mask or not self._live), np.random.default_rng(0)
        listed = self.task.actions is not None and (
            self.task.action_space is None or self.task.action_space.family == "Discrete"
        )
        self._moves = [self._move(np.array(at)) for at in range(self.task.choices)] if listed else []
        self._slot, self._length, self._gain, self._running = -1, 0, 0.0, 0.0
        self._legal: Array | None = None
        self._seen: object = None
        self._rows: list[tuple[float, ...]] = []

    def action_masks(self) -> Array:
        return np.ones(self.task.choices, bool) if self._legal is None else self._legal

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[object, Info]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        reseeding = seed is not None or (self.between is not None and self.between())
        self._length, self._gain, self._running, self._rows = 0, 0.0, 0.0, []
        self._enter(*self.env.reset(seed=int(self._rng.integers(2**31)) if reseeding else None))
        return self._seen, {}

    def step(self, action: Array) -> tuple[object, float, bool, bool, Info]:
        ledger, task, before = self.ledger, self.task, self._slot
        if self._legal is not None:
            action = self._made_legal(action, self._legal)
        reward: Any
        observation, reward, terminated, truncated, info = self.env.step(
            self._moves[action] if self._moves else self._move(action)
        )
        usual = isinstance(reward, _NUMBERS) and -LARGEST_REWARD < reward < LARGEST_REWARD
        reward, terminated = reward if usual else reward_of(reward, ledger.steps + 1), bool(terminated)
        ledger.steps, self._length, self._gain = ledger.steps + 1, self._length + 1, self._gain + reward
        truncated, told = not terminated and bool(truncated or self._length >= task.limit), dict(info)
        if not terminated:
            self._enter(observation, info)
        elif task.states is not None:  # What follows the end is never used, and may lie outside the space.
            self._slot = self._reader.slot(observation, before) if self._live else observation
        if terminated or truncated:
            ledger.ended.append((self._gain, self._length, terminated, ledger.steps))
            told["episode"] = {"r": self._gain, "l": self._length}  # SB3's logs read this.
        if ledger.record:
            if not self._rows:
                ledger.logged.append(self._rows)
            self._rows.append((before, int(action), reward, self._slot, terminated))
        return self._seen, self._taught(reward), terminated, truncated, told

    def _made_legal(self, action: Array, legal: Array) -> Array:
        if (sizes := self.task.part_sizes) is None:
            return action if legal[action] else np.asarray(self._rng.choice(np.flatnonzero(legal)))
        parts = zip(action, np.split(legal, sizes.cumsum()[:-1]), strict=True)
        return np.array([x if part[x] else self._rng.choice(np.flatnonzero(part)) for x, part in parts])

    def _move(self, action: Array) -> object:
        task = self.task
        if task.actions is not None:
            return task.move(int(action)) if self._live else int(action)
        if task.action_bounds is None:
            return task.joined_action(action)
        centre, radius, *_ = task.action_range
        return task.scaled_action((action.ravel() - centre) / np.where(radius, radius, 1) if self.native else action)

    def _taught(self, reward: float) -> float:
        """The reward as the learner sees it."""
        ledger = self.ledger
        if ledger.clip is not None:
            reward = min(max(reward, -ledger.clip), ledger.clip)
        if abs(reward) > ledger.largest_reward:
            ledger.largest_reward = abs(reward)
        if ledger.sizes is not None:
            self._running = self.task.discount * self._running + reward
            ledger.sizes[0] += self._running**2
            ledger.sizes[1] += 1
        elif ledger.unit is None and reward:
            ledger.paid = [ledger.paid[0] + reward**2, ledger.paid[1] + 1]
        return reward / ledger.reward_unit

    def _enter(self, observation: Any, info: Info) -> None:
        ledger, inputs = self.ledger, self.inputs
        self.observation, self._legal = observation, self._reader.legal(observation, info)
        if self.task.states is None:
            self._seen = self.enter(observation)
        else:
            self._slot = self._reader.slot(observation) if self._live else observation
            self._seen = inputs.code(self._slot)
        if self._legal is not None and self._live:
            ledger.masks = noted(ledger.masks, self.task, self._reader.by_part, observation, self._legal)
            if ledger.legal is not None:
                ledger.legal[self._slot] = self._legal
