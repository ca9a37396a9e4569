"""Feeding a rule its steps, a slice at a time: from a model, a live environment or a log."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from suite.core.arrays import Array
from suite.core.errors import SuiteError, shown
from suite.mdp import MDP, Episodes
from suite.mdp.environment import Environment, Info
from suite.mdp.simulation import Dynamics
from suite.rl.actors import shares_in
from suite.rl.features import Network
from suite.rl.learner_state import Budget, latest_return
from suite.rl.live import LARGEST_REWARD, Reader, reward_of
from suite.rl.loops import kernels
from suite.rl.loops.kernels import ACTION, AFTER, ENDING, REWARD, STATE
from suite.rl.loops.setup import Setup
from suite.rl.masks import noted
from suite.rl.rules.agent import STEPS, TIME, WORLD, Agent, Rule
from suite.rl.rules.gradients import Critic, Reinforce

WORTH_COMPILING = 5000  # Steps of a log, or of a live environment.
QUICK_SLICE = 0.05  # Seconds. Slices of a live environment grow while they take less.
_NUMBERS = float, int


class Driver(ABC):
    """``ended`` gathers a row for each episode that ends, and ``logged`` one for each step that is recorded."""

    def __init__(self, setup: Setup, rule: Rule, budget: Budget) -> None:
        self.setup, self.task, self.record = setup, setup.task, budget.record
        self.steps, self.episodes = budget.steps, budget.episodes
        self.by_steps = budget.steps <= budget.episodes * setup.task.limit
        self.total = budget.steps if self.by_steps else budget.episodes
        self.largest_reward, self.ended, self.logged = 0.0, [np.empty((0, 4))], [np.empty((0, 7))]
        self.compiled = isinstance(rule, tuple) and not isinstance(setup.features, Network)
        planning, tracing = min(getattr(rule, "planning", 0), 100), 20 * bool(getattr(rule, "lam", 0))
        work = 1 + planning + setup.slots[0].shape[1] * (1 + tracing)
        self._size, self._largest = 500, max(10**6 // work, 500) if self.compiled and not setup.source.copies else 500

    def next_size(self) -> int:
        """Slices start small, so that divergence is caught early."""
        self._size = min(2 * self._size, self._largest)
        return min(self._size, self.steps) if self.episodes else 0

    @abstractmethod
    def run(self, rule: Rule, size: int) -> int:
        """Feed the rule up to so many steps, and return the progress toward ``total``."""

    def note(self) -> str:
        return latest_return(self.ended[-1])

    def _count(self, steps: int, ended: Array, logged: Array) -> int:
        self.steps, self.episodes = self.steps - steps, self.episodes - len(ended)
        if len(ended):
            self.ended.append(ended.copy())
        if self.record:
            self.logged.append(logged)
        return steps if self.by_steps else len(ended)


class Simulated(Driver):
    def __init__(self, setup: Setup, rule: Rule, budget: Budget, model: MDP) -> None:
        super().__init__(setup, rule, budget)
        self._anywhere = bool(getattr(setup.options, "exploring_starts", False))
        self._world = Dynamics.of(model, self._anywhere or model.start is None)
        self._cursor = np.array([0.0, -1, 1, 0])
        self.largest_reward = float(np.abs(self._world.payoffs).max())

    def run(self, rule: Rule, size: int) -> int:
        ended, logged = np.empty((min(size, self.episodes), 4)), np.empty((size * self.record, 7))
        loop, final = kernels.compiled_simulate if self.compiled else kernels.simulate, size == self.steps
        steps, episodes = loop(
            rule, self._world, self._cursor, size, final, self.task.limit, self._anywhere, ended, logged
        )
        return self._count(steps, ended[:episodes], logged[:steps])


class Replayed(Driver):
    def __init__(self, setup: Setup, rule: Rule, log: Episodes) -> None:
        super().__init__(setup, rule, Budget(len(log.state), len(log.state) + 1))
        chances = np.ones(len(log.state)) if log.propensity is None else log.propensity
        last, lengths = log.terminated | log.truncated, np.bincount(log.episode)
        columns = log.state, log.action, chances, log.reward, log.next_state, log.terminated, last
        self._columns = tuple(np.array(column, kind) for column, kind in zip(columns, "qqddq??", strict=True))
        self.largest_reward, finished = float(np.abs(log.reward).max()), rule.agent.clock[STEPS] + lengths.cumsum()
        self.ended.append(np.column_stack([log.returns(), lengths, log.terminated[last], finished]))

    def run(self, rule: Rule, size: int) -> int:
        loop = kernels.compiled_replay if self.compiled and self.total > WORTH_COMPILING else kernels.replay
        loop(rule, self._columns, self.total - self.steps, self.total - self.steps + size)
        self.steps -= size
        return size


class Live(Driver):
    def __init__(self, setup: Setup, rule: Rule, budget: Budget, env: Environment) -> None:
        super().__init__(setup, rule, budget)
        self._env, self._reader = env, Reader(env, self.task, setup.source.mask)
        self._given, self._gain = np.array([0.0, -1, 1, 0, 0, 0, 0]), 0.0
        self._seed: int | None = (int(rule.agent.streams[WORLD]) + int(rule.agent.clock[STEPS])) % 2**31
        self._masks: list[Array | None] = [None] * len(rule.agent.legal)
        self.compiled &= min(budget.steps, budget.episodes * self.task.limit) > WORTH_COMPILING

    def run(self, rule: Rule, size: int) -> int:
        env, task, agent, given, started = self._env, self.task, rule.agent, self._given.data, time.monotonic()
        logged, ended, before = np.empty((size, 7)), list[tuple[float, int, bool, int]](), int(agent.clock[STEPS])
        turn = (kernels.compiled_converse if self.compiled else kernels.converse)(rule, self._given, logged).__next__
        enter, move, step = self._entrance(agent), self._mover(rule), env.step
        action, length, gain, done = int(given[ACTION]), int(agent.clock[TIME]), self._gain, 0
        limit, final = task.limit, self.steps
        while done < size:
            if action < 0:
                if len(ended) >= self.episodes:
                    break
                observation, info = env.reset(seed=self._seed)
                given[AFTER], length, gain, self._seed = enter(observation, info, 0), 0, 0.0, None
                action = turn()
            reward: Any
            observation, reward, terminated, truncated, info = step(move(action))
            done, length = done + 1, length + 1
            if not (isinstance(reward, _NUMBERS) and -LARGEST_REWARD < reward < LARGEST_REWARD):
                reward = reward_of(reward, before + done)
            given[REWARD], gain = reward, gain + reward
            if terminated:  # What follows the end is never used, and may lie outside the space.
                here = int(given[STATE])
                given[AFTER], given[ENDING] = here if task.states is None else self._reader.slot(observation, here), 2
            else:
                given[AFTER] = enter(observation, info, length)
                given[ENDING] = 1 if truncated or length >= limit or done == final else 0
            if terminated or truncated or length >= limit:
                ended.append((gain, length, bool(terminated), before + done))
            action = turn()
        self._gain, self.largest_reward = gain, max(self.largest_reward, np.abs(logged[:done, 2]).max(initial=0))
        if time.monotonic() - started < QUICK_SLICE:
            self._largest = min(max(self._largest, 2 * size), 10**5)
        return self._count(done, np.array(ended).reshape(-1, 4), logged[:done])

    def _mover(self, rule: Rule) -> Callable[[int], object]:
        """From the rule's action to the environment's."""
        task, space = self.task, self.task.action_space
        if task.actions is None:
            assert isinstance(rule, Reinforce | Critic)
            return lambda _: task.scaled_action(rule.actor.taken[int(self._given[STATE])])
        return task.actions.tolist().__getitem__ if space and space.family == "Discrete" else task.move

    def _entrance(self, agent: Agent) -> Callable[[object, Info, int], int]:
        """A function that makes an observation's slot ready. In a table, that takes work only when a mask changes."""
        setup, task, masks, slots = self.setup, self.task, self._masks, self._reader.slots
        slot_of, legal_in, listed, fixed = self._reader.slot, self._reader.legal, task.states is not None, setup.fixed

        def enter(observation: object, info: Info, length: int) -> int:
            if listed:
                slot = slots[observation] if type(observation) is int and observation in slots else slot_of(observation)
            else:
                assert setup.encoder is not None
                slot = length
                setup.slots[0][slot], setup.slots[1][slot] = setup.encoder.encode([task.shaped(observation)])
            if (legal := legal_in(observation, info)) is not masks[slot] or not (listed or legal is None):
                self._obey(agent, slot, observation, legal)
            if fixed:
                self._ask(agent, slot, observation)
            return slot

        return enter

    def _obey(self, agent: Agent, slot: int, observation: object, legal: Array | None) -> None:
        self._masks[slot], agent.legal[slot] = legal, True if legal is None else legal
        agent.options[slot] = np.count_nonzero(agent.legal[slot])
        for _, table in self.setup.fixed:
            table[slot] = 0
        if legal is not None:
            self.setup.masks = noted(self.setup.masks, self.task, self._reader.by_part, observation, legal)

    def _ask(self, agent: Agent, slot: int, observation: object) -> None:
        """Fill in the slot of each fixed policy."""
        task = self.task
        for policy, table in self.setup.fixed:
            if task.states is None or not table[slot].any():
                table[slot] = shares_in(policy, observation, agent.legal[slot], task, guess=False)
        if agent.weighted and len(agent.behaviour):
            wanted = agent.target[slot] if len(agent.target) else agent.legal[slot]
            if (wanted * (agent.behaviour[slot] == 0)).any():
                raise SuiteError(f"The behaviour doesn't cover the target policy in state {shown(observation)}.")


def driver_for(setup: Setup, rule: Rule, budget: Budget) -> Driver:
    source = setup.source
    if source.model is not None:
        return Simulated(setup, rule, budget, source.model)
    if source.copies is not None:
        return Live(setup, rule, budget, source.copies.envs[0])
    assert source.log is not None
    return Replayed(setup, rule, source.log)
