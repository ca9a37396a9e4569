"""Feeding a rule its steps, a slice at a time: from a model, a live environment or a log."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from suite.core.arrays import Array
from suite.core.errors import SuiteError, shown
from suite.mdp import Episodes
from suite.mdp.labels import plain, position
from suite.mdp.policy import choices_of
from suite.mdp.simulation import Dynamics
from suite.rl.learners.base import Budget
from suite.rl.rules import loops
from suite.rl.rules.core import STEPS, TIME, WORLD

if TYPE_CHECKING:
    from suite.rl.trainer import Trainer

WORTH_COMPILING = 20_000  # Steps of a log.


class Driver(ABC):
    """``run`` takes up to so many steps, and returns its progress toward ``total``."""

    def __init__(self, trainer: Trainer, budget: Budget) -> None:
        self.trainer, self.task, self.record = trainer, trainer.task, budget.record
        self.steps, self.episodes, self.by_steps = (
            budget.steps,
            budget.episodes,
            budget.steps <= budget.episodes * trainer.task.limit,
        )
        self.total = budget.steps if self.by_steps else budget.episodes
        self.largest_reward, self._ended, self._logged, self._size = 0.0, [np.empty((0, 4))], list[Array](), 500
        work = (
            1
            + min(getattr(trainer.rule, "planning", 0), 100)
            + trainer.slots[0].shape[1] * (1 + 20 * bool(getattr(trainer.rule, "lam", 0)))
        )
        self._largest = max(10**6 // work, 500) if trainer.compiled and trainer.source.env is None else 500
        if budget.record and (self.task.states is None or self.task.actions is None):
            raise SuiteError("record=True needs discrete states and actions.")

    def next_size(self) -> int:
        """Slices start small, so that divergence is caught early."""
        self._size = min(2 * self._size, self._largest)
        return min(self._size, self.steps) if self.episodes else 0

    @abstractmethod
    def run(self, rule: Any, size: int) -> int:
        """Feed the rule one slice."""

    def _count(self, steps: int, ended: Array, logged: Array) -> int:
        self.steps, self.episodes = self.steps - steps, self.episodes - len(ended)
        self._ended.append(ended.copy())
        if self.record:
            self._logged.append(logged)
        return steps if self.by_steps else len(ended)

    def ended(self) -> Array:
        return np.concatenate(self._ended)

    def log(self) -> Episodes | None:
        if not self._logged:
            return None
        state, action, reward, after, terminated, last, chance = np.concatenate(self._logged).T
        codes, known = [x.astype(np.int64) for x in (state, action, after)], None if np.isnan(chance).any() else chance
        return Episodes(
            self.task.states,
            self.task.actions,
            codes[0],
            codes[1],
            reward,
            codes[2],
            terminated == 1,
            last > terminated,
            known,
        )


class Simulated(Driver):
    def __init__(self, trainer: Trainer, budget: Budget) -> None:
        super().__init__(trainer, budget)
        assert trainer.source.model is not None
        self._anywhere = bool(getattr(trainer.learner, "exploring_starts", False))
        self._world = Dynamics.of(trainer.source.model, self._anywhere or trainer.source.model.start is None)
        self._cursor = np.array([0.0, -1, 1, 0])
        self.largest_reward = float(np.abs(self._world.payoffs).max())

    def run(self, rule: Any, size: int) -> int:
        ended, logged = np.empty((min(size, self.episodes), 4)), np.empty((size * self.record, 7))
        loop = loops.simulate if self.trainer.compiled else loops.simulate.py_func  # type: ignore[attr-defined]
        steps, episodes = loop(
            rule, self._world, self._cursor, size, size == self.steps, self.task.limit, self._anywhere, ended, logged
        )
        return self._count(steps, ended[:episodes], logged[:steps])


class Replayed(Driver):
    def __init__(self, trainer: Trainer, budget: Budget) -> None:
        log = trainer.source.log
        assert log is not None
        super().__init__(trainer, Budget(len(log.state), len(log.state) + 1))
        chances, last = (
            np.ones(len(log.state)) if log.propensity is None else log.propensity,
            log.terminated | log.truncated,
        )
        columns = zip(
            (log.state, log.action, chances, log.reward, log.next_state, log.terminated, last), "qqddq??", strict=True
        )
        self._columns = tuple(np.array(column, kind) for column, kind in columns)
        self.largest_reward, lengths = float(np.abs(log.reward).max()), np.bincount(log.episode)
        self._ended.append(
            np.column_stack(
                [log.returns(), lengths, log.terminated[last], trainer.rule.core.clock[STEPS] + lengths.cumsum()]
            )
        )

    def run(self, rule: Any, size: int) -> int:
        start = self.total - self.steps
        (loops.compiled_replay if self.trainer.compiled and self.total > WORTH_COMPILING else loops.replay)(
            rule, self._columns, start, start + size
        )
        self.steps -= size
        return size


class Live(Driver):
    def __init__(self, trainer: Trainer, budget: Budget) -> None:
        super().__init__(trainer, budget)
        core = trainer.rule.core
        self._seed: int | None = int((int(core.streams[WORLD]) + int(core.clock[STEPS])) % 2**31)
        self._cursor: tuple[int, int, float, float] = 0, -1, 1.0, 0.0

    def run(self, rule: Any, size: int) -> int:
        env, task, clock = self.trainer.source.env, self.task, rule.core.clock
        (state, action, propensity, gain), ended, logged = self._cursor, list[Any](), list[Any]()
        while len(logged) < size and len(ended) < self.episodes:
            if action < 0:
                observation, info = env.reset(seed=self._seed)
                state, gain, self._seed = self._enter(observation, info, 0, False), 0.0, None
                action, propensity = rule.act(state)
            move = task.scaled_action(rule.actor.taken[state]) if task.actions is None else plain(task.actions[action])
            observation, reward, terminated, truncated, info = env.step(move)
            if not math.isfinite(reward := float(reward)):
                raise SuiteError(f"The environment gave a reward of {reward} at step {clock[STEPS] + 1:,}.")
            length, terminated = int(clock[TIME]) + 1, bool(terminated)
            after, over = (
                state if terminated and task.states is None else self._enter(observation, info, length, terminated),
                terminated or truncated or length >= task.limit,
            )
            last, gain, self.largest_reward = (
                over or len(logged) + 1 == self.steps,
                gain + reward,
                max(self.largest_reward, abs(reward)),
            )
            logged.append((state, action, reward, after, terminated, last, propensity))
            if over:
                ended.append((gain, length, terminated, clock[STEPS] + 1))
            action, propensity = loops.advance(rule, state, action, propensity, reward, after, terminated, bool(last))
            state = after
        self._cursor = state, action, propensity, gain
        return self._count(len(logged), np.reshape(ended, (-1, 4)), np.array(logged, dtype=float))

    def _enter(self, observation: Any, info: dict[str, Any], time: int, terminated: bool) -> int:
        """The observation's slot, made ready."""
        trainer, task = self.trainer, self.task
        if task.states is not None:
            slot, observation = trainer.source.slot(observation), plain(observation)
        else:
            assert trainer.encoder is not None
            slot, point = time, task.point(observation).reshape(np.asarray(task.observation_bounds).shape[1:])
            trainer.slots[0][slot], trainer.slots[1][slot] = trainer.encoder.encode([point])
        if terminated:
            return slot
        if trainer.source.mask and "action_mask" in info:
            trainer.legal[slot] = checked_mask(info["action_mask"], trainer.legal.shape[1], observation)
            trainer.rule.core.options[slot] = trainer.legal[slot].sum()
        for policy, table in trainer.fixed:
            if task.states is None or not table[slot].any():
                table[slot] = 0
                for action, share in choices_of(
                    policy if callable(policy) else policy.__getitem__, observation
                ).items():
                    table[slot, position(task.actions, action)] = share
                table[slot] = masked_shares(table[slot], trainer.legal[slot], observation)
        core = trainer.rule.core
        if (
            core.weighted
            and len(core.behaviour)
            and ((core.target[slot] if len(core.target) else trainer.legal[slot]) * (core.behaviour[slot] == 0)).any()
        ):
            raise SuiteError(f"The behaviour doesn't cover the target policy in state {shown(observation)}.")
        return slot


def checked_mask(mask: Any, width: int, observation: Any) -> Array:
    if np.shape(mask) != (width,) or not np.any(mask):
        raise SuiteError(
            f"The action mask in state {shown(observation)} must allow some of the {width} actions, not {shown(mask)}."
        )
    return np.asarray(mask, dtype=bool)


def masked_shares(shares: Array, legal: Array, observation: Any) -> Array:
    """A policy's probabilities among the legal actions."""
    if not (shares.min() >= 0 and abs(shares.sum() - 1) < 1e-3 and (shares * legal).any()):
        raise SuiteError(
            f"In state {shown(observation)}, the policy must give probabilities that sum to 1, and allow a legal "
            f"action."
        )
    return np.asarray(shares * legal / (shares * legal).sum())


def driver(trainer: Trainer, budget: Budget) -> Driver:
    source = trainer.source
    return (Simulated if source.model is not None else Live if source.env is not None else Replayed)(trainer, budget)
