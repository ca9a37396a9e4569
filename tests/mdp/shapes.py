"""Large models as arrays: a sparse (S * A, S) matrix, and rewards by state and action."""

import numpy as np
from scipy import sparse, stats

from suite import mdp
from suite.mdp.model import bellman_of


def _matrix(chances, pairs, targets, rewards):
    return sparse.csr_array((chances, (pairs, targets)), (rewards.size, len(rewards))), rewards


def random_mdp(states):
    rng, pairs = np.random.default_rng(0), 4 * states
    chances = rng.dirichlet(np.ones(5), pairs).ravel()
    P = sparse.csr_array(
        (chances, rng.integers(states, size=5 * pairs, dtype=np.int32), np.arange(0, 5 * pairs + 1, 5)), (pairs, states)
    )
    return P, rng.random((states, 4))


def slippery_grid(side):
    """The goal is absorbing, since QuantEcon has no terminal states."""
    model = mdp.problems.grid_world(("." * side + "\n") * (side - 1) + "." * (side - 1) + "G", 0.99, slip=0.2)
    size = len(model.states)
    P = sparse.csr_array((model.probabilities, model.targets, model.first_outcome), (4 * size - 4, size), copy=True)
    goal = sparse.csr_array((np.ones(4), (range(4), [size - 1] * 4)), (4, size))
    return sparse.vstack([P, goal], format="csr"), np.append(bellman_of(model).rewards, np.zeros(4)).reshape(size, 4)


def replacement(size, wear=0.001, price=10.0):
    """A machine wears until it is replaced."""
    state, action, jump = (x.ravel() for x in np.indices((size, 2, 3)))
    targets, rewards = (
        np.minimum(state * (1 - action) + jump, size - 1),
        np.c_[-wear * np.arange(size), [-price] * size],
    )
    return _matrix(np.array([0.35, 0.6, 0.05])[jump], 2 * state + action, targets, rewards)


def queues(room, count=2, arrival=0.3):
    """Jobs pass through queues in a row, and the action says at which of them a spare server works."""
    shape, size = (room,) * count, room**count
    state, action, event = (x.ravel() for x in np.indices((size, count, count + 1)))
    lengths, steps = np.array(np.unravel_index(state, shape)), np.eye(count, count + 1) - np.eye(count, count + 1, 1)
    after = lengths + steps.astype(int)[:, event]
    after = np.where(((after >= 0) & (after < room)).all(axis=0), after, lengths)
    rates = np.c_[[arrival] * count, 0.275 + 0.15 * np.eye(count)]
    waiting = np.arange(1, count + 1) @ np.array(np.unravel_index(np.arange(size), shape))
    chances, rewards = (rates / rates.sum(axis=1, keepdims=True))[action, event], -1.0 * waiting[:, None] - range(count)
    return _matrix(chances, count * state + action, np.ravel_multi_index(after, shape), rewards)


def inventory(size, orders=(0, 10, 20, 40, 80)):
    """Stock is ordered in lots, at a fixed cost, and sold to a Poisson demand."""
    state, action, demand = (x.ravel() for x in np.indices((size, len(orders), 20)))
    chances, stock = stats.poisson.pmf(range(20), 6), np.minimum(state + np.array(orders)[action], size - 1)
    chances, pairs = (chances / chances.sum())[demand], len(orders) * state + action
    paid = 5 * np.minimum(stock, demand) - 0.05 * stock - 20 * (action > 0) - 2 * np.array(orders)[action]
    return _matrix(chances, pairs, (stock - demand).clip(0), np.bincount(pairs, chances * paid).reshape(size, -1))


def ring(size, jump=0.0):
    """Each step goes on by one or two places or, with the chance ``jump``, to a far place that is fixed at random."""
    rng, (state, action) = np.random.default_rng(0), (x.ravel() for x in np.indices((size, 2)))
    targets = np.r_[(state + 1 + action) % size, rng.integers(size, size=2 * size)]
    P, R = _matrix(np.repeat([1 - jump, jump], 2 * size), np.tile(range(2 * size), 2), targets, rng.random((size, 2)))
    P.eliminate_zeros()
    return P, R


def shuffled(P, R):
    """The same model, with its states in a random order."""
    order = np.random.default_rng(0).permutation(len(R))
    return P[(order[:, None] * R.shape[1] + range(R.shape[1])).ravel()][:, order], R[order]
