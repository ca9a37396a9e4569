"""Temporal-difference rules."""

from typing import NamedTuple

import numpy as np

from suite.rl.rules.agent import LEARNING, TIME, Agent, Path, Step
from suite.rl.rules.compiling import compiled_methods, uniform

PLAIN, WATKINS, PENG = range(3)


@compiled_methods
class NStep(NamedTuple):
    """TD, SARSA and, if it ``averages`` over the last action, expected SARSA.

    Q-learning is that with a greedy target.
    """

    agent: Agent
    path: Path
    n: int
    averages: bool

    def act(self, state: int) -> tuple[int, float]:
        return self.agent.act(state)

    def observe(self, step: Step) -> None:
        agent, path, now = self.agent, self.path, self.agent.clock[TIME]
        sampled = -1 if self.averages or agent.predicts else step.next_action
        if self.n == 1 and not agent.weighted:  # The commonest case needs no path.
            onward = agent.onward(step.next_state, sampled, step.terminated)
            agent.update(step.state, step.action, step.reward + agent.discount * onward, 1.0)
            return
        path.keep(now, step)
        for start in range(max(now - self.n + 1, 0), now + 1 if step.next_action < 0 else now - self.n + 2):
            goal, weight = agent.onward(step.next_state, sampled, step.terminated), 1.0
            for time in range(now, start - 1, -1):
                goal = path.rewards[time] + agent.discount * goal
            if agent.weighted:
                # The first action is weighted only for a state's value, and the next one only if it was sampled.
                for time in range(start + (not agent.predicts), now + 1):
                    weight *= agent.importance(path.states[time], path.actions[time], path.propensities[time])
                if sampled >= 0:
                    weight *= agent.importance(step.next_state, sampled, step.next_propensity)
            agent.update(path.states[start], path.actions[start], goal, weight)


@compiled_methods
class Double(NamedTuple):
    """One of two estimates picks the best next action, and the other values it."""

    agent: Agent

    def act(self, state: int) -> tuple[int, float]:
        return self.agent.act(state)

    def observe(self, step: Step) -> None:
        agent, width = self.agent, len(self.agent.row)
        own, best, onward = width * (uniform(agent.streams, LEARNING) < 0.5), -np.inf, 0.0
        for action in range(0 if step.terminated else width):
            value = agent.q.output(step.next_state, own + action)
            if agent.legal[step.next_state, action] and value > best:
                best, onward = value, agent.q.output(step.next_state, width - own + action)
        agent.update(step.state, own + step.action, step.reward + agent.discount * onward, 1.0)


@compiled_methods
class Traces(NamedTuple):
    """TD(lambda), SARSA(lambda) and, with a greedy target, Q(lambda). A trace carries its own pair's step size."""

    agent: Agent
    lam: float
    replacing: bool
    variant: int

    def act(self, state: int) -> tuple[int, float]:
        return self.agent.act(state)

    def observe(self, step: Step) -> None:
        agent, column = self.agent, self.agent.column(step.action)
        sampled = -1 if agent.greedy else step.next_action
        goal = step.reward + agent.discount * agent.onward(step.next_state, sampled, step.terminated)
        error, size = goal - agent.q.output(step.state, column), agent.step_size(step.state, column)
        fade = agent.discount * self.lam if step.next_action >= 0 else 0.0
        if self.variant == WATKINS and fade and agent.chance(step.next_state, step.next_action) == 0:
            fade = 0.0
        if self.variant == PENG:  # Earlier pairs assumed the best action here, whichever was taken.
            agent.q.credit(goal - agent.state_value(step.state), 1.0)
            agent.q.nudge(step.state, column, size * error)
            error = 0.0
        agent.q.mark(step.state, column, size, self.replacing)
        agent.q.credit(error, fade)
