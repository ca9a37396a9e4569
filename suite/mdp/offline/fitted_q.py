"""Fitted Q iteration that stays near the logged behaviour.

Trees divide the states, and a ridge regression on their leaves and on the features fits each iteration's targets. The
trees are grown again only between rounds, so an iteration is a few matrix products. A round starts from the logged
behaviour's values, and takes a limited number of iterations: a regression that is iterated for ever may diverge.
"""

import numpy as np
from scipy import sparse

from suite.core.arrays import Array
from suite.core.progress import tracked
from suite.mdp.backups import Sparse, rows_scaled
from suite.mdp.offline.counts import POOLING
from suite.mdp.offline.draws import value_bounds
from suite.mdp.offline.features import Steps
from suite.mdp.offline.forest import Basis, Forest
from suite.mdp.offline.rules import ActionValues, Habit, departed
from suite.mdp.offline.settings import Settings

TREES, MOST_LEAVES, ROUNDS, ITERATIONS = 12, 48, 2, 20
OVERFITTING = 1.4  # The trees have seen the goals, so a term counts for more than one degree of freedom.
RIDGES = 10.0 ** np.arange(-1, 4.1, 0.5)


def fitted_habit(steps: Steps, actions: int, rng: np.random.Generator) -> Habit:
    """Of trees of several sizes, those that best predict actions that they weren't grown on."""
    from suite.mdp.offline._sklearn import grown

    def habit(part: Steps, leaves: int, trees: int) -> Habit:
        forest = Forest.stump() if leaves == 1 else grown(part.state, taken[part.action], trees, leaves, 20, rng, sharp=True)
        counts = forest.tallies(forest.leaves(part.state), part.action, actions)
        return Habit(forest, counts / counts.sum(axis=1, keepdims=True))

    taken, order = np.eye(actions), rng.permutation(len(steps))[:20_000]
    trial, growing = steps.select(order[::3]), steps.select(np.delete(order, np.s_[::3]))
    best, least = 1, np.inf
    for at, leaves in enumerate((1, 2, 4, 8, 16, 32, 64, 128, 256)):
        loss = ((habit(growing, leaves, 4)(trial.state) - taken[trial.action]) ** 2).mean()
        if loss < least:
            best, least = leaves, loss
        elif leaves >= 4 * best and at > 3:
            break
    return habit(steps, best, TREES)


def gram(left: Sparse, right: Sparse) -> Array:
    return np.asarray(sparse.csr_array(left.T @ right).toarray())


def fitted_values(steps: Steps, habit: Habit, settings: Settings, rng: np.random.Generator) -> tuple[ActionValues, Array]:
    """The new policy's action values, and the weights of the logged behaviour's state values on the same basis."""
    here, there = habit(steps.state), habit(steps.after)
    going, bounds = settings.discount * ~steps.terminated, value_bounds(steps.reward, steps.terminated, settings.discount)
    goals = _returns(steps, going)
    gaps = goals - goals.mean()
    for _ in tracked(range(ROUNDS), "Fitting action values"):
        fit = _Regression(steps, _basis(steps, goals, gaps, here, settings.support, rng), here.shape[1], going)
        for _ in range(2):  # The penalty suits the goals, which depend on it.
            usual = fit.settled(goals)
            goals = steps.reward + going * (fit.after @ usual).clip(*bounds)
        evidence = fit.tuned(goals, settings).evidence(fit.next_leaves, there)
        for _ in range(ITERATIONS if going.any() else 0):
            q = fit.after @ fit(goals)
            goals = steps.reward + going * (departed(q, there, *evidence) * q).sum(axis=1).clip(*bounds)
        found = fit.tuned(goals, settings)
        gaps = goals - ((fit.state @ found.weights) * here).sum(axis=1)
    return found, usual


def _returns(steps: Steps, going: Array) -> Array:
    """What followed each step, as far as its record goes, with the mean reward after that."""
    links = sparse.diags_array([np.ones(len(steps)), -(going * ~steps.ends)[:-1]], offsets=[0, 1], format="csr")
    return np.asarray(sparse.linalg.spsolve_triangular(links, steps.reward - steps.reward.mean() * steps.truncated.any(), lower=False))


def _basis(steps: Steps, goals: Array, gaps: Array, habit: Array, support: int, rng: np.random.Generator) -> Basis:
    """Trees that tell states apart by their returns, by how actions change those, and by which actions were taken."""
    from suite.mdp.offline._sklearn import grown

    effects = (np.eye(habit.shape[1])[steps.action] - habit) * gaps[:, None]
    parts = [(goals[:, None], 1), (steps.reward[:, None], 0.5), (effects, 2), (habit, 0.3)]
    targets = np.hstack([weight * x / (np.sqrt(x.var(axis=0).sum()) + 1e-9 * np.abs(x).max() or 1) for x, weight in parts])
    leaves = int(np.clip(np.sqrt(len(steps)) / 3, 2, MOST_LEAVES))
    return Basis.of(grown(steps.state, targets, TREES, leaves, 2 * support * min(habit.shape[1], 8), rng), steps.state)


class _Ridge:
    """Ridge regression on fixed terms, for any goals."""

    def __init__(self, terms: Sparse, products: Array, penalty: Array) -> None:
        root = np.sqrt(penalty)
        sizes, axes = np.linalg.eigh(products / np.outer(root, root))
        self.terms, self._sizes, self._axes, self.strength = terms, sizes.clip(0), axes / root[:, None], 1.0

    def __call__(self, goals: Array, tune: bool = False) -> Array:
        """The weights. Tuning chooses the strength of the penalty by generalised cross-validation."""
        seen = (self.terms.T @ goals) @ self._axes
        if tune:
            wide = self._sizes + RIDGES[:, None]
            squares = goals @ goals - (seen**2 * (wide + RIDGES[:, None]) / wide**2).sum(axis=1)
            free = np.maximum(len(goals) - OVERFITTING * (self._sizes / wide).sum(axis=1), 1e-9)
            self.strength = RIDGES[np.argmin(squares / free**2)]
        return np.asarray(self._axes @ (seen / (self._sizes + self.strength)))


class _Regression:
    """Returns as a part that all actions share, and each action's difference from it, which is shrunk toward 0."""

    def __init__(self, steps: Steps, basis: Basis, actions: int, going: Array) -> None:
        self.steps, self.basis = steps, basis
        self.leaves, self.next_leaves = basis.forest.leaves(steps.state), basis.forest.leaves(steps.after)
        self.state, self.after = basis.terms(steps.state, self.leaves), basis.terms(steps.after, self.next_leaves)
        self._rows = [np.flatnonzero(steps.action == action) for action in range(actions)]
        parts = [self.state[rows] for rows in self._rows]
        grams = [gram(part, part) for part in parts]
        self._own = [_Ridge(part, x, basis.penalty) for part, x in zip(parts, grams, strict=True)]
        self._shared = _Ridge(self.state, total := np.sum(grams, axis=0), basis.penalty)
        self._system = total - gram(self.state, rows_scaled(self.after, going))

    def __call__(self, goals: Array, tune: bool = False) -> Array:
        """A column of weights for each action."""
        shared = self._shared(goals - goals.mean(), tune)
        shared[-1] += goals.mean()
        gaps = goals - self.state @ shared
        return np.column_stack([shared + own(gaps[rows], tune) for rows, own in zip(self._rows, self._own, strict=True)])

    def tuned(self, goals: Array, settings: Settings) -> ActionValues:
        weights, forest, action = self(goals, tune=True), self.basis.forest, self.steps.action
        squares = (goals - (self.state @ weights)[np.arange(len(goals)), action]) ** 2
        counts, sums = (forest.tallies(self.leaves, action, weights.shape[1], x) for x in (None, squares))
        variances = (sums + POOLING * squares.mean()) / (counts + POOLING)
        return ActionValues(self.basis, weights, counts, variances, settings.support, settings.margin)

    def settled(self, goals: Array) -> Array:
        """The logged behaviour's state values, at which iteration would come to rest, penalised as suits these goals."""
        self._shared(goals - goals.mean(), tune=True)
        penalty = np.append(self._shared.strength * self.basis.penalty[:-1], 0)  # The constant is free.
        return np.linalg.solve(self._system + np.diag(penalty), self.state.T @ self.steps.reward)
