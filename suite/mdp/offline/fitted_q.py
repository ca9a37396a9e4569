"""Fitted Q iteration that stays near the logged behaviour.

Trees divide the states, and a ridge regression on their leaves and on the features fits each iteration's targets. The
trees are grown again only between rounds, so an iteration is a few matrix products. A round starts from the logged
behaviour's values, and takes a limited number of iterations: a regression that is iterated for ever may diverge.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from suite.core.arrays import Array
from suite.core.progress import tracked
from suite.mdp.backups import Sparse, rows_scaled
from suite.mdp.offline.counts import POOLING
from suite.mdp.offline.doubly_robust import corrected, guess_of
from suite.mdp.offline.draws import value_bounds
from suite.mdp.offline.features import Steps
from suite.mdp.offline.forest import Basis, Forest, gram
from suite.mdp.offline.rules import ActionValues, Habit, departed
from suite.mdp.offline.settings import Settings

TREES, MOST_LEAVES = 12, 48
ROUNDS, ITERATIONS = 2, 30
OVERFITTING = 1.4  # The trees have seen the goals, so a term counts for more than one degree of freedom.
SHARED_RIDGE = 0.1
LEAF = 1.2  # A leaf has room for this many times the steps that each action needs.
REACHES = (1.0, 0.7, 0.5, 0.3, 0.15)
FEWEST_EFFECTIVE, LEAST_EFFECTIVE = 200, 0.03  # Evenly weighted steps, and their share of the log.
RIDGES = 10.0 ** np.arange(-1, 4.1, 0.5)


def fitted_habit(steps: Steps, actions: int, rng: np.random.Generator) -> Habit:
    """Of trees of several sizes, those that best predict actions that they weren't grown on."""
    from suite.mdp.offline._sklearn import grown

    def habit(part: Steps, leaves: int, trees: int) -> Habit:
        forest = (
            Forest.stump() if leaves == 1 else grown(part.state, taken[part.action], trees, leaves, 20, rng, sharp=True)
        )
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


def fitted_values(
    steps: Steps, habit: Habit, settings: Settings, from_any_step: bool, rng: np.random.Generator
) -> tuple[ActionValues, Array]:
    """The new policy's action values, and the weights of the logged behaviour's state values on the same basis.

    The policy grows less bold until the log represents its steps well, and while that raises a cautious estimate.
    """
    here, there, going = habit(steps.state), habit(steps.after), settings.discount * ~steps.terminated
    goals = _returns(steps, going)
    gaps, needed = goals - goals.mean(), max(min(FEWEST_EFFECTIVE, len(steps) / 4), LEAST_EFFECTIVE * len(steps))
    for _ in tracked(range(ROUNDS), "Fitting action values"):
        fit = _Regression(steps, _basis(steps, goals, gaps, here, settings.support, rng), there, settings)
        found, goals = fit.iterated(1.0)
        gaps = goals - ((fit.state @ found.weights) * here).sum(axis=1)
    best, surest = replace(found, reach=0.0), -np.inf
    for reach in REACHES:
        found = found if reach == found.reach else fit.iterated(reach)[0]
        estimate = corrected(steps, fit.basis, guess_of(steps, found, here, there), settings.discount, from_any_step)
        if estimate.effective_size >= needed:
            if estimate.cautious <= surest:
                break
            best, surest = found, estimate.cautious
    return best, fit.usual


def _returns(steps: Steps, going: Array) -> Array:
    """What followed each step. Where records are cut, rewards count from their mean, so that the cut doesn't show."""
    links = sparse.csr_array(sparse.eye_array(len(steps)) - sparse.diags_array((going * ~steps.ends)[:-1], offsets=1))
    return np.asarray(
        sparse.linalg.spsolve_triangular(links, steps.reward - steps.reward.mean() * steps.truncated.any(), lower=False)
    )


def _basis(steps: Steps, goals: Array, gaps: Array, habit: Array, support: int, rng: np.random.Generator) -> Basis:
    """Trees that tell states apart by their returns, by how actions change those, and by which actions were taken."""
    from suite.mdp.offline._sklearn import grown

    effects = (np.eye(habit.shape[1])[steps.action] - habit) * gaps[:, None]
    parts = [(goals[:, None], 1), (steps.reward[:, None], 0.5), (effects, 2), (habit, 0.3)]
    targets = np.hstack(
        [weight * x / (np.sqrt(x.var(axis=0).sum()) + 1e-9 * np.abs(x).max() or 1) for x, weight in parts]
    )
    leaves = int(np.clip(np.sqrt(len(steps)) / 3, 2, MOST_LEAVES))
    return Basis.of(
        grown(steps.state, targets, TREES, leaves, round(LEAF * support * habit.shape[1]), rng), steps.state
    )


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
    """Returns as a part that all actions share, and each action's difference from it, which is shrunk toward 0.

    The shared part is hardly shrunk, since iteration would compound that.
    """

    def __init__(self, steps: Steps, basis: Basis, habit: Array, settings: Settings) -> None:
        self.steps, self.basis, self._habit, self._settings = steps, basis, habit, settings
        self._going = settings.discount * ~steps.terminated
        self._leaves, self._next_leaves = basis.forest.leaves(steps.state), basis.forest.leaves(steps.after)
        self.state, self._after = basis.terms(steps.state, self._leaves), basis.terms(steps.after, self._next_leaves)
        self._rows = [np.flatnonzero(steps.action == action) for action in range(habit.shape[1])]
        parts = [self.state[rows] for rows in self._rows]
        grams = [gram(part, part) for part in parts]
        self._own = [_Ridge(part, x, basis.penalty) for part, x in zip(parts, grams, strict=True)]
        system = np.sum(grams, axis=0) + np.diag(np.append(SHARED_RIDGE * basis.penalty[:-1], 0))
        self._shared = np.linalg.inv(system)
        # Where iteration under the logged behaviour would come to rest.
        system -= gram(self.state, rows_scaled(self._after, self._going))
        self.usual = np.linalg.solve(system + 1e-9 * np.eye(basis.size), self.state.T @ steps.reward)

    def iterated(self, reach: float) -> tuple[ActionValues, Array]:
        """The action values after a round of iteration, and the goals that they were fitted to."""
        reward, going = self.steps.reward, self._going
        bounds = value_bounds(reward, self.steps.terminated, self._settings.discount)
        goals = reward + going * (self._after @ self.usual).clip(*bounds)
        evidence = self._tuned(goals, reach).evidence(self.steps.after, self._next_leaves, self._habit)
        for _ in range(ITERATIONS if going.any() else 0):
            q = self._after @ self._weights(goals)
            goals = reward + going * (departed(q, self._habit, *evidence, reach) * q).sum(axis=1).clip(*bounds)
        return self._tuned(goals, reach), goals

    def _weights(self, goals: Array, tune: bool = False) -> Array:
        """A column for each action."""
        shared = self._shared @ (self.state.T @ goals)
        gaps = goals - self.state @ shared
        return np.column_stack(
            [shared + own(gaps[rows], tune) for rows, own in zip(self._rows, self._own, strict=True)]
        )

    def _tuned(self, goals: Array, reach: float) -> ActionValues:
        weights, forest, action = self._weights(goals, tune=True), self.basis.forest, self.steps.action
        squares = (goals - (self.state @ weights)[np.arange(len(goals)), action]) ** 2
        counts, sums = (forest.tallies(self._leaves, action, weights.shape[1], x) for x in (None, squares))
        variances = (sums + POOLING * squares.mean()) / (counts + POOLING)
        return ActionValues(
            self.basis, weights, counts, variances, self._settings.support, self._settings.margin, reach
        )
