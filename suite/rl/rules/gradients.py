"""Policy-gradient rules. They climb the discounted start value."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from suite.core.arrays import Array
from suite.rl.policies import FIRST_SPREAD, LEAST_LOG, MOST_LOG, spread
from suite.rl.rules.agent import ACTING, TIME, Agent, Estimator, Path, Step, draw
from suite.rl.rules.compiling import compiled_methods, shared, uniform
from suite.rl.schedules import Encoded

MEMORY = 5000  # Steps over which the size of the advantages is averaged.
shared(spread)


@compiled_methods
class Actor(NamedTuple):
    """A softmax over the outputs of ``h`` or, where ``taken`` has columns, a Gaussian with their means and log spreads.

    ``taken`` holds each slot's continuous action, and ``moments`` the advantages' mean square and their number.
    Step t is weighted by ``discount ** t``.
    """

    h: Estimator
    shares: Array
    taken: Array
    moments: Array
    alpha: Encoded
    normalises: bool
    entropy: Encoded
    discount: float

    def softmax(self, agent: Agent, state: int) -> None:
        top, total = -np.inf, 0.0
        for action in range(len(self.shares)):
            self.shares[action] = self.h.output(state, action) if agent.legal[state, action] else -np.inf
            top = max(top, self.shares[action])
        for action in range(len(self.shares)):
            self.shares[action] = math.exp(self.shares[action] - top)
            total += self.shares[action]
        for action in range(len(self.shares)):
            self.shares[action] /= total

    def choose(self, agent: Agent, state: int) -> tuple[int, float]:
        width = self.taken.shape[1]
        for axis in range(width):
            radius = math.sqrt(-2 * math.log(1 - uniform(agent.streams, ACTING)))
            noise = radius * math.cos(2 * math.pi * uniform(agent.streams, ACTING))
            self.taken[state, axis] = self.h.output(state, axis) + spread(self.h.output(state, width + axis)) * noise
        if width:
            return 0, 1.0
        self.softmax(agent, state)
        action = draw(self.shares, uniform(agent.streams, ACTING))
        return action, self.shares[action]

    def score(self, agent: Agent, state: int, action: int, size: float) -> None:
        """Add the gradient of the action's log probability to the traces."""
        width = self.taken.shape[1]
        for axis in range(width):
            log = self.h.output(state, width + axis)
            z = (self.taken[state, axis] - self.h.output(state, axis)) / spread(log)
            self.h.mark(state, axis, size * z / spread(log), False)
            self.h.mark(state, width + axis, size * (z * z - 1) * (LEAST_LOG < log < MOST_LOG), False)
        if not width:
            self.softmax(agent, state)
            for other in range(len(self.shares)):
                self.h.mark(state, other, size * ((other == action) - self.shares[other]), False)

    def notice(self, advantage: float) -> None:
        self.moments[1] = min(self.moments[1] + 1, MEMORY)
        self.moments[0] += (advantage * advantage - self.moments[0]) / self.moments[1]

    def climb(self, agent: Agent, state: int, action: int, time: int, advantage: float, fade: float) -> None:
        """Dividing by the advantages' running size makes the step the same in any unit of reward."""
        size, width = agent.setting(self.alpha, state, -1) * self.discount**time, self.taken.shape[1]
        narrowest = FIRST_SPREAD
        for axis in range(width * self.normalises):  # A narrow Gaussian's score is large, and would throw its mean off.
            narrowest = min(narrowest, spread(self.h.output(state, width + axis)))
        self.score(agent, state, action, size * (narrowest / FIRST_SPREAD) ** 2)
        unit = math.sqrt(self.moments[0]) if self.normalises and self.moments[0] else 1.0
        self.h.credit(advantage / unit + (0.0 if width else self.bonus(agent, state, action)), fade)

    def bonus(self, agent: Agent, state: int, action: int) -> float:
        """What climbs the entropy of the ``shares``: how much more surprising the action was than is usual."""
        weight = agent.setting(self.entropy, state, -1)
        if weight == 0:
            return 0.0
        surprise = -math.log(self.shares[action] + 1e-300)
        for other in range(len(self.shares)):
            surprise += self.shares[other] * math.log(self.shares[other] + 1e-300)
        return weight * surprise


@compiled_methods
class Reinforce(NamedTuple):
    """State values are always learned, to value what follows a truncation, but are subtracted only as a baseline.

    An episode's returns are cut after ``patience`` steps, and each later step is a return of its own.
    """

    agent: Agent
    actor: Actor
    path: Path
    baseline: bool
    patience: int

    def act(self, state: int) -> tuple[int, float]:
        return self.actor.choose(self.agent, state)

    def observe(self, step: Step) -> None:
        agent, path, now = self.agent, self.path, self.agent.clock[TIME]
        path.keep(now, step)
        if step.next_action >= 0 and now + 1 < self.patience:
            return
        gain, advantages = agent.onward(step.next_state, -1, step.terminated), path.propensities
        first = 0 if now < self.patience else now
        for time in range(now, first - 1, -1):  # A baseline that had seen this episode would bias the gradient.
            gain = path.rewards[time] = path.rewards[time] + agent.discount * gain
            advantages[time] = gain - self.baseline * agent.q.output(path.states[time], 0)
            self.actor.notice(advantages[time])
        for time in range(first, now + 1):
            agent.update(path.states[time], 0, path.rewards[time], 1.0)
            self.actor.climb(agent, path.states[time], path.actions[time], time, advantages[time], 0.0)


@compiled_methods
class Critic(NamedTuple):
    """Actor-critic with traces. The advantage is the TD error, or the action's value above the policy's mean."""

    agent: Agent
    actor: Actor
    lam: float

    def act(self, state: int) -> tuple[int, float]:
        return self.actor.choose(self.agent, state)

    def mean_value(self, state: int) -> float:
        if self.agent.predicts:
            return self.agent.q.output(state, 0)
        self.actor.softmax(self.agent, state)
        total = 0.0
        for action in range(len(self.actor.shares)):
            total += self.actor.shares[action] * self.agent.q.output(state, action)
        return total

    def observe(self, step: Step) -> None:
        agent, column = self.agent, self.agent.column(step.action)
        before, fade = agent.q.output(step.state, column), agent.discount * self.lam if step.next_action >= 0 else 0.0
        error = step.reward + (0.0 if step.terminated else agent.discount * self.mean_value(step.next_state)) - before
        advantage = error if agent.predicts else before - self.mean_value(step.state)
        agent.q.mark(step.state, column, agent.step_size(step.state, column), True)
        agent.q.credit(error, fade)
        self.actor.notice(advantage)
        self.actor.climb(agent, step.state, step.action, agent.clock[TIME], advantage, fade * agent.predicts)
