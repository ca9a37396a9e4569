"""Feeding a rule its steps, a slice at a time: from a model, a live environment or a log."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np

from suite.core.arrays import Array
from suite.core.errors import SuiteError, shown
from suite.mdp import MDP, Episodes
from suite.mdp.environment import Environment
from suite.mdp.labels import plain, position
from suite.mdp.policy import choices_of
from suite.mdp.simulation import Dynamics
from suite.rl.features import Network
from suite.rl.learner_state import Budget
from suite.rl.loops import kernels
from suite.rl.loops.setup import Setup
from suite.rl.policies import legal_shares
from suite.rl.rules.agent import STEPS, TIME, WORLD, Agent, Rule
from suite.rl.rules.gradients import Critic, Reinforce

WORTH_COMPILING = 20_000  # Steps of a log.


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
        self._size, self._largest = 500, max(10**6 // work, 500) if self.compiled and setup.source.env is None else 500

    def next_size(self) -> int:
        """Slices start small, so that divergence is caught early."""
        self._size = min(2 * self._size, self._largest)
        return min(self._size, self.steps) if self.episodes else 0

    @abstractmethod
    def run(self, rule: Rule, size: int) -> int:
        """Feed the rule up to so many steps, and return the progress toward ``total``."""

    def _count(self, steps: int, ended: Array, logged: Array) -> int:
        self.steps, self.episodes = self.steps - steps, self.episodes - len(ended)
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
        self._env, self._cursor = env, (0, -1, 1.0, 0.0)
        self._seed: int | None = (int(rule.agent.streams[WORLD]) + int(rule.agent.clock[STEPS])) % 2**31

    def run(self, rule: Rule, size: int) -> int:
        env, task, agent, clock = self._env, self.task, rule.agent, rule.agent.clock
        taken = rule.actor.taken if isinstance(rule, Reinforce | Critic) else np.empty(0)
        (state, action, propensity, gain), ended, logged = self._cursor, list[object](), list[object]()
        while len(logged) < size and len(ended) < self.episodes:
            if action < 0:
                observation, info = env.reset(seed=self._seed)
                state, gain, self._seed = self._enter(agent, observation, info, 0, False), 0.0, None
                action, propensity = rule.act(state)
            move = task.scaled_action(taken[state]) if task.actions is None else plain(task.actions[action])
            observation, reward, terminated, truncated, info = env.step(move)
            if not math.isfinite(reward := float(reward)):
                raise SuiteError(f"The environment gave a reward of {reward} at step {clock[STEPS] + 1:,}.")
            length, terminated = int(clock[TIME]) + 1, bool(terminated)
            unused = terminated and task.states is None
            after = state if unused else self._enter(agent, observation, info, length, terminated)
            over = bool(terminated or truncated or length >= task.limit)
            last, gain = over or len(logged) + 1 == self.steps, gain + reward
            self.largest_reward = max(self.largest_reward, abs(reward))
            logged.append((state, action, reward, after, terminated, last, propensity))
            if over:
                ended.append((gain, length, terminated, clock[STEPS] + 1))
            action, propensity = kernels.advance(rule, state, action, propensity, reward, after, terminated, last)
            state = after
        self._cursor = state, action, propensity, gain
        return self._count(len(logged), np.array(ended).reshape(-1, 4), np.array(logged, dtype=float))

    def _enter(self, agent: Agent, observation: object, info: Mapping[str, object], time: int, terminated: bool) -> int:
        """The observation's slot, made ready."""
        setup, task = self.setup, self.task
        if task.states is not None:
            slot = position(task.states, observation := plain(observation))
        else:
            assert setup.encoder is not None
            slot = time
            setup.slots[0][slot], setup.slots[1][slot] = setup.encoder.encode([task.shaped(observation)])
        if terminated or task.actions is None:
            return slot
        if (mask := setup.source.allowed(info, observation)) is not None:
            agent.legal[slot], agent.options[slot] = mask, mask.sum()
        for policy, table in setup.fixed:
            if task.states is None or not table[slot].any():
                choices = choices_of(policy, observation)
                table[slot] = legal_shares(choices, task.actions, agent.legal[slot], observation, guess=False)
        if agent.weighted and len(agent.behaviour):
            wanted = agent.target[slot] if len(agent.target) else agent.legal[slot]
            if (wanted * (agent.behaviour[slot] == 0)).any():
                raise SuiteError(f"The behaviour doesn't cover the target policy in state {shown(observation)}.")
        return slot


def driver_for(setup: Setup, rule: Rule, budget: Budget) -> Driver:
    source = setup.source
    if source.model is not None:
        return Simulated(setup, rule, budget, source.model)
    if source.env is not None:
        return Live(setup, rule, budget, source.env)
    assert source.log is not None
    return Replayed(setup, rule, source.log)
