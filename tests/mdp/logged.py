"""Simulated problems for logs, and the true values of what ``from_log`` makes of them."""

import numpy as np
import pandas as pd
from scipy import stats

from suite import mdp
from suite.mdp.process import from_outcomes
from tests.mdp.models import random_model


def inventory(most=20, discount=0.95):
    """An endless shop. Demand is Poisson, and an order of 0, 3, 6 or 9 arrives overnight."""
    demand = stats.poisson.pmf(np.arange(13), 4)
    rows = []
    for stock in range(most + 1):
        for order in (0, 3, 6, 9):
            for wanted, chance in enumerate(demand / demand.sum()):
                sold = min(wanted, stock)
                profit = 5 * sold - 2 * order - 3 * (order > 0) - 0.2 * stock
                rows.append((stock, order, min(stock - sold + order, most), chance, profit, False))
    return from_outcomes(rows, discount, 0)


def noisy_model(seed, states=30):
    """A random MDP whose rewards are mostly noise."""
    rows = random_model(seed, 0.95, states=states, actions=4).to_frame().to_numpy().tolist()
    return from_outcomes([(*x[:3], x[3] / 2, 0.2 * x[4] + noise, x[5]) for x in rows for noise in (-1, 1)], 0.95, 0)


def completed(policy, habit):
    """A log's policy, with the habit in the states that the log lacks."""
    own = policy.to_frame().reindex(index=habit.states, columns=habit.actions).fillna(0).to_numpy()
    matrix = np.where(own.any(axis=1, keepdims=True), own, habit.matrix.toarray())
    return mdp.Policy.from_matrix(habit.states, habit.actions, matrix)


def exact_value(model, policy, advice):
    """From the start that the advice means."""
    found = mdp.evaluate(model, policy)
    return found.values[advice.log.states[advice.log.state]].mean() if advice.from_any_step else found.start_value


class Simulator:
    """A problem with features, stepped for many states at once. The habit follows a rule of thumb, or else explores."""

    def habit(self, states, epsilon):
        return (1 - epsilon) * np.eye(self.actions)[self.rule(states)] + epsilon / self.actions

    def walk(self, states, shares, steps, rng):
        """Ended episodes go on drawing numbers, so that two policies with one seed meet the same luck."""
        going, action = np.arange(len(states)), np.zeros(len(states), int)
        for _ in range(steps):
            action[going] = (shares(states[going]).cumsum(axis=1)[:, :-1] < rng.random((len(states), 1))[going]).sum(
                axis=1
            )
            reward, after, ends = self.step(states, action, rng)
            yield going, *(x[going] for x in (states, action, reward, after, ends))
            going, states = going[~ends[going]], after
            if not len(going):
                break

    def log(self, episodes, steps, epsilon, seed):
        rng = np.random.default_rng(seed)
        walk = self.walk(self.start(episodes, rng), lambda x: self.habit(x, epsilon), steps, rng)
        episode, states, action, reward, after, ends = map(np.concatenate, zip(*walk, strict=True))
        table = pd.DataFrame(np.hstack([states, after]), columns=[*self.names, *(f"next_{x}" for x in self.names)])
        table = table.assign(action=action, reward=reward)
        if episodes == 1:
            return table
        table = table.assign(episode=episode, terminal=ends).sort_values("episode", kind="stable", ignore_index=True)
        return table.assign(truncated=table["episode"].diff(-1) != 0)

    def value(self, shares, starts, rng):
        """The mean return of rollouts, and its standard error."""
        totals = np.zeros(len(starts))
        for at, (episode, _, _, reward, _, _) in enumerate(self.walk(starts, shares, self.horizon, rng)):
            totals[episode] += self.discount**at * reward
        return totals.mean(), totals.std() / np.sqrt(len(totals))


class Treatment(Simulator):
    """One step. Which of three treatments is best depends on two measurements, and a third is idle."""

    names, actions, discount, horizon = ("fever", "age", "height"), 3, 1.0, 1

    def start(self, count, rng):
        return rng.normal(size=(count, 3))

    def rule(self, states):
        return (states[:, 1] > 0.5).astype(int)

    def step(self, states, action, rng):
        fever, age, _ = states.T
        effect = np.choose(action, [0 * age, fever, 0.8 * (age < 0) - 0.4])
        return np.sin(2 * age) - fever**2 / 2 + effect + rng.normal(size=len(age)), states, np.ones(len(age), bool)


class Subscribers(Simulator):
    """Short episodes. An offer costs money and raises interest, and subscribers with little interest leave."""

    names, actions, discount, horizon = ("interest", "fee"), 2, 0.99, 70

    def start(self, count, rng):
        return np.column_stack([rng.normal(size=count), rng.uniform(1, 5, count)])

    def rule(self, states):
        return (states[:, 0] > 0.5).astype(int)

    def step(self, states, action, rng):
        interest = 0.7 * states[:, 0] + action + 0.5 * rng.normal(size=len(states))
        leaves = rng.random(len(states)) < 0.1 + 0.5 / (1 + np.exp(2 * interest))
        return states[:, 1] - 2 * action, np.column_stack([interest, states[:, 1]]), leaves


class Depot(Simulator):
    """Endless. Stock is bought at a price that wanders, and costs money to hold."""

    names, actions, discount, horizon = ("stock", "price"), 3, 0.95, 160

    def start(self, count, rng):
        return np.column_stack([rng.uniform(0, 10, count), rng.normal(2, 0.5, count)])

    def rule(self, states):
        return 2 * (states[:, 0] < 3)

    def step(self, states, action, rng):
        (stock, price), order = states.T, 4.0 * action
        sold = np.minimum(stock, rng.gamma(4, 0.75, len(stock)))
        after = np.minimum(stock - sold + order, 25), 2 + 0.8 * (price - 2) + 0.3 * rng.normal(size=len(stock))
        return 4 * sold - price * order - 0.15 * stock, np.column_stack(after), np.zeros(len(stock), bool)


class Pole(Simulator):
    """Long episodes without noise: a pole on a cart. A good policy outlasts every logged episode."""

    names, actions, discount, horizon = ("place", "speed", "angle", "spin"), 2, 0.98, 300

    def start(self, count, rng):
        return rng.uniform(-0.05, 0.05, (count, 4))

    def rule(self, states):
        return (states[:, 2] + states[:, 3] > 0).astype(int)

    def habit(self, states, epsilon):
        return super().habit(states, (1 + epsilon) / 2)

    def step(self, states, action, rng):
        _, speed, angle, spin = states.T
        push = (20 * action - 10 + 0.05 * spin**2 * np.sin(angle)) / 1.1
        turn = (9.8 * np.sin(angle) - np.cos(angle) * push) / (2 / 3 - np.cos(angle) ** 2 / 22)
        after = (states + 0.02 * np.column_stack([speed, push - turn * np.cos(angle) / 22, spin, turn])).clip(-9, 9)
        return np.ones(len(after)), after, (abs(after[:, 0]) > 2.4) | (abs(after[:, 2]) > 0.21)


def rolled_out(world, table, advice, epsilon, count, seed):
    """The policy's value and the habit's, each with its standard error, from the start that the advice means."""
    rng = np.random.default_rng([seed, 1])
    logged = table[list(world.names)].to_numpy()
    starts = logged[rng.integers(len(logged), size=count)] if advice.from_any_step else world.start(count, rng)
    policies = lambda x: advice.policy.to_frame(x).to_numpy(), lambda x: world.habit(x, epsilon)
    return [world.value(shares, starts, np.random.default_rng([seed, 2])) for shares in policies]
