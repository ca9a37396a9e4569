"""The logged behaviour as a function of the features, and the rule that departs from it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from suite.core.arrays import Array
from suite.core.saving import Stored
from suite.mdp.offline.forest import Basis, Forest, summed

LEAST_SHARE = 0.02  # An action that is rarer than this, among several, can't be told from one that is never taken.


@dataclass(frozen=True, eq=False)
class Habit(Stored):
    """How often the log took each action in each leaf."""

    kind: ClassVar[str] = "mdp.Habit"
    forest: Forest
    shares: Array

    def __call__(self, inputs: Array) -> Array:
        return summed(self.shares, self.forest.leaves(inputs)) / len(self.forest.roots)


@dataclass(frozen=True, eq=False)
class ActionValues(Stored):
    """Fitted action values, with each leaf's steps of each action and the variance of their returns."""

    kind: ClassVar[str] = "mdp.ActionValues"
    basis: Basis
    weights: Array
    counts: Array
    variances: Array
    support: int
    margin: float
    reach: float = 1.0  # How much of a beaten action's share is moved.

    def __call__(self, inputs: Array, habit: Array) -> tuple[Array, Array]:
        """Each action's value in each row, and its probability under the new policy."""
        leaves = self.basis.forest.leaves(inputs)
        q = summed(self.weights, leaves) + self.basis.trends(inputs) @ self.weights[self.basis.forest.size :]
        return q, departed(q, habit, *self.evidence(inputs, leaves, habit), self.reach)

    def evidence(self, inputs: Array, leaves: Array, habit: Array) -> tuple[Array, Array]:
        """Which actions have enough steps near each row to be judged, and the error that is allowed for in each."""
        counts, variances = (summed(x, leaves) / leaves.shape[1] for x in (self.counts, self.variances))
        # The outermost leaves reach to infinity, but their evidence doesn't.
        usual = (habit >= min(LEAST_SHARE, 0.25 / habit.shape[1])) & self.basis.within(inputs)[:, None]
        return (counts >= self.support) & usual, self.margin * np.sqrt(variances / np.maximum(counts, 1))


def departed(q: Array, habit: Array, supported: Array, error: Array, reach: float) -> Array:
    """The supported action with the best lower bound takes the share of each supported one that it clearly beats."""
    best = np.arange(len(q)), np.where(supported, q - error, -np.inf).argmax(axis=1)
    gap = q[best][:, None] - q - 1e-9 * np.abs(q)
    lost = reach * habit * (supported & (gap > np.sqrt(error**2 + error[best][:, None] ** 2)))
    shares = habit - lost
    shares[best] += lost.sum(axis=1)
    return np.asarray(shares)
