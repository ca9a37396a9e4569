"""Grown trees as plain arrays, which a saved file can hold, and the terms of a regression that they give."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import sparse

from suite.core.arrays import Array
from suite.core.saving import Stored
from suite.mdp.backups import Sparse

BATCH = 4096


@dataclass(frozen=True, eq=False)
class Forest(Stored):
    """A row goes to a node's second child if its ``column`` is above the ``threshold``. A leaf is its own child."""

    kind: ClassVar[str] = "mdp.Forest"
    roots: Array
    column: Array
    threshold: Array
    children: Array

    @classmethod
    def stump(cls) -> Forest:
        """One leaf, which holds every row."""
        return cls(np.zeros(1, int), np.zeros(1, int), np.zeros(1), np.zeros((1, 2), int))

    @cached_property
    def _leaf_numbers(self) -> Array:
        return np.asarray(np.cumsum(self.children[:, 0] == np.arange(len(self.children))) - 1)

    @property
    def size(self) -> int:
        """The number of leaves."""
        return int(self._leaf_numbers[-1]) + 1

    def leaves(self, inputs: Array) -> Array:
        """Each row's leaf in each tree."""
        found = np.empty((len(inputs), len(self.roots)), np.int32)
        for first in range(0, len(inputs), BATCH):
            part = inputs[first : first + BATCH]
            node, offsets = np.tile(self.roots, (len(part), 1)), np.arange(len(part))[:, None] * part.shape[1]
            for _ in self.column:
                above = part.take(offsets + self.column.take(node)) > self.threshold.take(node)
                node, before = self.children.take(2 * node + above), node
                if np.array_equal(node, before):
                    break
            found[first : first + BATCH] = self._leaf_numbers[node]
        return found

    def tallies(self, leaves: Array, action: Array, actions: int, amounts: Array | None = None) -> Array:
        """How often each leaf saw each action, or the total of those steps' amounts."""
        cells = (leaves.astype(np.int64) * actions + action[:, None]).ravel()
        weights = np.ones(len(cells)) if amounts is None else np.repeat(amounts, leaves.shape[1])
        return np.bincount(cells, weights, self.size * actions).reshape(-1, actions)


def summed(table: Array, leaves: Array) -> Array:
    """For each row, the sum of a table's rows at its leaves."""
    return np.asarray(sum(table[column] for column in leaves.T))


@dataclass(frozen=True, eq=False)
class Basis(Stored):
    """A term for each leaf, for each column of the inputs, and for a constant.

    Columns are held within the ``low`` and ``high`` that were logged, so that no trend is followed beyond the data.
    """

    kind: ClassVar[str] = "mdp.Basis"
    forest: Forest
    low: Array
    high: Array
    centre: Array
    scale: Array

    @classmethod
    def of(cls, forest: Forest, inputs: Array) -> Basis:
        low, high = np.quantile(inputs, [0.001, 0.999], axis=0)
        inside = inputs.clip(low, high)
        return cls(forest, low, high, inside.mean(axis=0), np.where(high > low, inside.std(axis=0), 1))

    @property
    def size(self) -> int:
        return self.forest.size + len(self.low) + 1

    @property
    def penalty(self) -> Array:
        """Each term's share of a ridge penalty. The trees together count as one term."""
        return np.concatenate([np.full(self.forest.size, len(self.forest.roots)), np.ones(len(self.low)), [0.1]])

    def trends(self, inputs: Array) -> Array:
        return np.column_stack([(inputs.clip(self.low, self.high) - self.centre) / self.scale, np.ones(len(inputs))])

    def terms(self, inputs: Array, leaves: Array | None = None) -> Sparse:
        """A row for each row of the inputs, whose leaves may be known."""
        leaves, trends = self.forest.leaves(inputs) if leaves is None else leaves, self.trends(inputs)
        columns = np.hstack([leaves, np.broadcast_to(np.arange(self.forest.size, self.size, dtype=np.int32), trends.shape)])
        parts = np.hstack([np.ones(leaves.shape), trends]).ravel(), columns.ravel()
        return sparse.csr_array((*parts, np.arange(len(inputs) + 1) * columns.shape[1]), (len(inputs), self.size))
