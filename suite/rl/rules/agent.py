"""What every rule shares: its estimates, the policy that it follows, and the policy that it learns about."""

from __future__ import annotations

import math
from typing import NamedTuple, Protocol

import numpy as np

from suite.core.arrays import Array
from suite.rl.rules.compiling import compiled_methods, leaf, shared, uniform, unsigned
from suite.rl.schedules import Encoded

STEPS, TIME, EPISODES = range(3)  # The entries of ``clock``. TIME is the step within the episode.
ACTING, LEARNING, WORLD = range(3)  # Separate random streams, so that a replayed log meets the same learning draws.


@shared
def scheduled(schedule: Encoded, count: float) -> float:
    start, end, speed, power, _ = schedule
    if power == 0:
        return end + (start - end) * max(1 - count * speed, 0.0)
    left = 1 / (1 + count * speed)
    return end + (start - end) * (left if power == 1 else math.sqrt(left) if power == 0.5 else math.pow(left, power))


@leaf
def draw(shares: Array, threshold: float) -> int:
    """The position at which the running total of the shares passes the threshold."""
    chosen = 0
    for at in range(len(shares)):
        if shares[at] > 0:
            chosen = at
            threshold -= shares[at]
            if threshold < 0:
                break
    return chosen


class Estimator(Protocol):
    """A table, a linear function or a network, with an output for each slot and column."""

    @property
    def weights(self) -> Array: ...

    def predict(self, features: Array, amounts: Array) -> Array:
        """All the outputs, for a row of features per state."""

    def output(self, slot: int, column: int) -> float: ...

    def nudge(self, slot: int, column: int, step: float) -> None:
        """Move along the output's gradient."""

    def mark(self, slot: int, column: int, size: float, replacing: bool) -> None:
        """Add the gradient to the traces."""

    def credit(self, error: float, fade: float) -> None:
        """Move along the traces, and then shrink them."""


@compiled_methods
class Agent(NamedTuple):
    """``q`` has a column per action, or one if it ``predicts`` state values, or two per action if ``doubled``.

    ``target`` and ``behaviour`` are fixed probabilities, or empty. Without them the behaviour is epsilon-greedy, and
    so is the target unless it is ``greedy``. ``options`` counts a state's legal actions, and ``visits`` each column's
    updates and, last, the state's visits.
    """

    q: Estimator
    legal: Array
    options: Array
    visits: Array
    target: Array
    behaviour: Array
    row: Array
    clock: Array
    streams: Array
    alpha: Encoded
    epsilon: Encoded
    discount: float
    predicts: bool
    doubled: bool
    greedy: bool
    weighted: bool

    def column(self, action: int) -> int:
        return 0 if self.predicts else action

    def estimate(self, state: int, action: int) -> float:
        value = self.q.output(state, self.column(action))
        return (value + self.q.output(state, action + len(self.row))) / 2 if self.doubled else value

    def leader(self, state: int) -> tuple[float, int, bool]:
        """The best value, an action that has it, and whether another does too."""
        best, second, winner, state = -np.inf, -np.inf, 0, unsigned(state)
        direct = len(self.visits) and not self.doubled and not self.predicts
        for action in range(len(self.row)):
            value = self.q.weights[state, action] if direct else self.estimate(state, action)
            value = value if self.legal[state, action] else -np.inf
            winner = action if value > best else winner
            second, best = max(second, min(best, value)), max(best, value)
        return best, winner, not second < best

    def fill_row(self, state: int) -> tuple[float, int, int]:
        """Put the action values in ``row``. Returns the best, how many tie for it, and how many are legal."""
        best, ties = -np.inf, 0
        for action in range(len(self.row)):
            self.row[action] = self.estimate(state, action) if self.legal[state, action] else -np.inf
            ties = 1 if self.row[action] > best else ties + (self.row[action] == best)
            best = max(best, self.row[action])
        return best, max(ties, 1), self.options[state]

    def setting(self, schedule: Encoded, state: int, column: int) -> float:
        count = self.visits[state, column] if schedule[4] and len(self.visits) else float(self.clock[STEPS])
        return scheduled(schedule, count)

    def step_size(self, state: int, column: int) -> float:
        """The size of the next update, which is counted."""
        size = self.setting(self.alpha, state, column)
        if len(self.visits):
            self.visits[state, column] += 1
        return size

    def act(self, state: int) -> tuple[int, float]:
        """An action, and the probability that it had. Ties are broken at random."""
        number = uniform(self.streams, ACTING)
        if len(self.behaviour):
            chosen = draw(self.behaviour[state], number)
            return chosen, self.behaviour[state, chosen]
        epsilon = self.setting(self.epsilon, unsigned(state), -1)
        best, chosen, tied = self.leader(state)
        if number >= epsilon and not tied:
            return chosen, 1 - epsilon + epsilon / self.options[unsigned(state)]
        best, ties, options = self.fill_row(state)
        skip = int(uniform(self.streams, ACTING) * (options if number < epsilon else ties))
        for action in range(len(self.row)):
            wanted = self.legal[state, action] and (number < epsilon or not self.row[action] < best)
            chosen = action if wanted and skip >= 0 else chosen
            skip -= wanted
        return chosen, epsilon / options + (1 - epsilon) * (self.row[chosen] == best) / ties

    def chance(self, state: int, action: int) -> float:
        """The action's probability under the target policy."""
        if len(self.target):
            return float(self.target[state, action])
        best, ties, options = self.fill_row(state)
        epsilon = 0.0 if self.greedy else self.setting(self.epsilon, state, -1)
        return epsilon / options + (1 - epsilon) * bool(self.row[action] == best) / ties

    def importance(self, state: int, action: int, propensity: float) -> float:
        return self.chance(state, action) / propensity if self.weighted else 1.0

    def state_value(self, state: int) -> float:
        """Under the target policy."""
        if self.predicts:
            return self.q.output(state, 0)
        if self.greedy:
            return self.leader(state)[0]
        best, _, options = self.fill_row(state)
        epsilon, total = 1.0 if len(self.target) else self.setting(self.epsilon, state, -1), 0.0
        for action in range(len(self.row)):
            if self.legal[state, action]:
                total += self.row[action] * (self.target[state, action] if len(self.target) else 1 / options)
        return epsilon * total + (1 - epsilon) * best

    def onward(self, state: int, action: int, terminated: bool) -> float:
        """The value of what follows. With no action, as after truncation, it is the state's."""
        return 0.0 if terminated else self.state_value(state) if action < 0 else self.estimate(state, action)

    def update(self, state: int, action: int, goal: float, weight: float) -> None:
        """Move an estimate toward a goal. A large importance weight never carries it past."""
        state, column = unsigned(state), unsigned(self.column(action))
        size = self.step_size(state, column)
        self.q.nudge(state, column, min(size * weight, max(size, 1.0)) * (goal - self.q.output(state, column)))

    def tick(self, state: int, last: bool) -> None:
        if len(self.visits):
            self.visits[unsigned(state), -1] += 1
        self.clock[STEPS] += 1
        self.clock[TIME] = 0 if last else self.clock[TIME] + 1
        self.clock[EPISODES] += last


class Step(NamedTuple):
    """A transition, with the action that follows it: -1 where the episode has ended either way."""

    state: int
    action: int
    propensity: float
    reward: float
    next_state: int
    next_action: int
    next_propensity: float
    terminated: bool


class Rule(Protocol):
    """What a loop drives. One that is a NamedTuple with ``compiled_methods`` can run compiled."""

    @property
    def agent(self) -> Agent: ...

    def act(self, state: int) -> tuple[int, float]:
        """An action, and the probability that it had."""

    def observe(self, step: Step) -> None: ...


@compiled_methods
class Path(NamedTuple):
    """The current episode."""

    states: Array
    actions: Array
    propensities: Array
    rewards: Array

    def keep(self, time: int, step: Step) -> None:
        self.states[time], self.actions[time] = step.state, step.action
        self.propensities[time], self.rewards[time] = step.propensity, step.reward


def empty_path(limit: int) -> Path:
    return Path(np.zeros(limit, np.int64), np.zeros(limit, np.int64), np.zeros(limit), np.zeros(limit))
