"""Rules that wait for the end of an episode."""

from typing import NamedTuple

from suite.core.arrays import Array
from suite.rl.rules.agent import EPISODES, TIME, Agent, Path, Step
from suite.rl.rules.compiling import compiled_methods


@compiled_methods
class Returns(NamedTuple):
    """Monte Carlo, or the lambda-return where ``lam`` is below 1. A truncated episode ends on the current estimate.

    ``stamps`` is empty for every-visit, and otherwise holds each pair's latest episode and first step in it. ``mass``
    holds the importance weights so far where the step is a weighted average, and is otherwise empty. A step whose
    weight is 0 gets a one-step update of weight ``leak``, without which a greedy loop would never be unlearned. An
    episode's returns are cut after ``patience`` steps, and each later step gets a one-step update.
    """

    agent: Agent
    path: Path
    lam: float
    ordinary: bool
    stamps: Array
    mass: Array
    leak: float
    patience: int

    def act(self, state: int) -> tuple[int, float]:
        return self.agent.act(state)

    def observe(self, step: Step) -> None:
        agent, path, now = self.agent, self.path, self.agent.clock[TIME]
        path.keep(now, step)
        column = agent.column(step.action)
        if len(self.stamps) and self.stamps[step.state, column, 0] <= agent.clock[EPISODES]:
            self.stamps[step.state, column, 0], self.stamps[step.state, column, 1] = agent.clock[EPISODES] + 1, now
        if step.next_action >= 0 and now + 1 < self.patience:
            return
        onward = agent.onward(step.next_state, -1, step.terminated)
        if now >= self.patience:
            agent.update(step.state, step.action, step.reward + agent.discount * onward, 1.0)
            return
        for time in range(now, -1, -1):  # Rewards become returns before any estimate moves.
            path.rewards[time] += agent.discount * onward
            onward = path.rewards[time]
            if self.lam < 1:
                onward = self.lam * onward + (1 - self.lam) * agent.estimate(path.states[time], path.actions[time])
        weight = 1.0
        for time in range(now, -1, -1):
            state, action = path.states[time], path.actions[time]
            if agent.predicts:
                weight *= agent.importance(state, action, path.propensities[time])
            if weight == 0 and not self.ordinary:
                if not self.leak:
                    break
                correction = agent.state_value(path.states[time + 1]) - path.rewards[time + 1]
                self.learn(state, action, path.rewards[time] + agent.discount * correction, self.leak)
                continue
            if not len(self.stamps) or self.stamps[state, agent.column(action), 1] == time:
                self.learn(state, action, path.rewards[time], weight)
            if not agent.predicts:
                weight *= agent.importance(state, action, path.propensities[time])

    def learn(self, state: int, action: int, gain: float, weight: float) -> None:
        agent, column = self.agent, self.agent.column(action)
        if len(self.mass):
            self.mass[state, column] += weight
            agent.q.nudge(state, column, weight / self.mass[state, column] * (gain - agent.q.output(state, column)))
        else:
            agent.update(state, action, gain * weight if self.ordinary else gain, 1.0 if self.ordinary else weight)
