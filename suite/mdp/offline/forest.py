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
TAILS = (0.08, 0.25, 0.025)  # Shares of the rows, the most useful first.
MOST_TAILS, FEWEST_BEYOND = 48, 15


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


def gram(left: Sparse, right: Sparse) -> Array:
    """The product of each column of one matrix with each of the other."""
    return np.asarray(sparse.csr_array(left.T @ right).toarray())


def summed(table: Array, leaves: Array) -> Array:
    """For each row, the sum of a table's rows at its leaves."""
    return np.asarray(sum(table[column] for column in leaves.T))


@dataclass(frozen=True, eq=False)
class Basis(Stored):
    """A term for each leaf, some trends, and a constant.

    A trend is a ``column`` of the inputs, held between a ``low`` and a ``high``, and standardised. Each column has one
    for its logged range, beyond which nothing is followed, and some for its tails, where leaves are too coarse.
    """

    kind: ClassVar[str] = "mdp.Basis"
    forest: Forest
    column: Array
    low: Array
    high: Array
    centre: Array
    scale: Array

    @classmethod
    def of(cls, forest: Forest, inputs: Array) -> Basis:
        ordered, last = np.sort(inputs, axis=0), len(inputs) - 1
        edge, measured = last // 1000, int(((np.diff(ordered, axis=0) > 0).sum(axis=0) > 1).sum())
        knots = [
            max(int(share * last), min(FEWEST_BEYOND, last)) for share in TAILS[: MOST_TAILS // max(2 * measured, 1)]
        ]
        spans = [(edge, last - edge), *((edge, at) for at in knots), *((last - at, last - edge) for at in knots)]
        found = {(at, x[low], x[high]) for low, high in spans for at, x in enumerate(ordered.T) if x[low] < x[high]}
        column, low, high = np.array(sorted(found)).reshape(-1, 3).T
        inside = inputs[:, column.astype(int)].clip(low, high)
        return cls(forest, column.astype(int), low, high, inside.mean(axis=0), inside.std(axis=0))

    @property
    def size(self) -> int:
        return self.forest.size + len(self.low) + 1

    @property
    def penalty(self) -> Array:
        """Each term's share of a ridge penalty. The trees together count as one term, and so do a column's trends."""
        leaves = np.full(self.forest.size, len(self.forest.roots))
        return np.concatenate([leaves, np.bincount(self.column)[self.column], [0.1]])

    def within(self, inputs: Array) -> Array:
        """Whether each row lies in the logged range of every column that has a trend."""
        first = np.flatnonzero(np.diff(self.column, prepend=-1))
        cells = inputs[:, self.column[first]]
        low, high = np.minimum.reduceat(self.low, first), np.maximum.reduceat(self.high, first)
        return np.asarray(((low <= cells) & (cells <= high)).all(axis=1))

    def trends(self, inputs: Array) -> Array:
        """With the constant."""
        inside = inputs[:, self.column].clip(self.low, self.high)
        return np.column_stack([(inside - self.centre) / self.scale, np.ones(len(inputs))])

    def terms(self, inputs: Array, leaves: Array | None = None) -> Sparse:
        """A row for each row of the inputs, whose leaves may be known."""
        leaves, trends = self.forest.leaves(inputs) if leaves is None else leaves, self.trends(inputs)
        columns = np.hstack(
            [leaves, np.broadcast_to(np.arange(self.forest.size, self.size, dtype=np.int32), trends.shape)]
        )
        parts = np.hstack([np.ones(leaves.shape), trends]).ravel(), columns.ravel()
        return sparse.csr_array((*parts, np.arange(len(inputs) + 1) * columns.shape[1]), (len(inputs), self.size))
