"""Choosing the tree that joins the features of a tree-augmented classifier."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import scipy

from suite.core.arrays import Array
from suite.graphs.classification.features import Feature
from suite.graphs.classification.logit import sampled

FEWEST_ROWS, MOST_ROWS, MOST_CELLS_READ = 5000, 50_000, 10**6  # Of the sample that compares the pairs.
MOST_CELLS = 2**14  # In a pair's table.
FALSE_PAIRS = 0.2  # How many interactions may be found by chance, among all the pairs.


def _some(weights: Array, features: int) -> tuple[Array, Array]:
    """A sample of the rows, weighing no more than its own size, so that tests on it stay honest."""
    rows, own = sampled(weights, int(np.clip(MOST_CELLS_READ // features, FEWEST_ROWS, MOST_ROWS)))
    return rows, own * min(1, len(rows) / own.sum()) if len(rows) < len(weights) else own


def _stacked(features: Sequence[Feature], bases: Sequence[Array], rows: Array) -> tuple[Array, Array]:
    """Rows by all the bases' columns, with zeros for an empty cell, and those columns by the features that own them."""
    parts = zip(features, bases, strict=True)
    design = np.hstack([np.pad(basis, ((0, 1), (0, 0))).astype(np.float32)[x.codes[rows]] for x, basis in parts])
    return design, np.repeat(np.eye(len(bases), dtype=np.float32), [x.shape[1] for x in bases], axis=0)


def dependence(features: Sequence[Feature], classes: Array, weights: Array) -> Array:
    """For each pair, its mutual information given the class, times the rows, less what chance would give twice over."""
    rows, weights = _some(weights, len(features))
    design, owner = _stacked(features, [np.eye(x.groups.max() + 1)[x.groups] for x in features], rows)
    total = np.zeros((len(features), len(features)))
    for own in np.unique(classes[rows]):
        part = design[chosen := classes[rows] == own] * np.sqrt(weights[chosen, None], dtype=np.float32)
        joint = (part.T @ part).astype(float)
        sides = joint @ owner
        cells, margins, whole = (scipy.special.xlogy(x, x) for x in (joint, sides, owner.T @ sides))
        freedom = (owner.T @ (sides > 0) - 1).clip(0)
        total += owner.T @ cells @ owner - (alone := owner.T @ margins) - alone.T + whole - freedom * freedom.T
    return total


def interactions(features: Sequence[Feature], classes: Array, weights: Array, probabilities: Array) -> Array:
    """For each pair, how clearly it explains what single features left, by a score test. It is 0 if not clearly."""
    rows, own = _some(weights, len(features))
    design, owner = _stacked(features, [x.contrasts for x in features], rows)
    count, squares = probabilities.shape[1], design**2
    total = np.zeros((design.shape[1], design.shape[1]))
    for at in range(count == 2, count):
        errors = (classes[rows] == at) - (chances := probabilities[rows, at])
        # The larger of the two variances, so that one surprising row is not taken for a pattern.
        spread = np.maximum(chances * (1 - chances), errors**2) / 2 + chances * (1 - chances) / 2
        score = design.T @ (design * (own * errors)[:, None].astype(np.float32))
        total += score**2 / (squares.T @ (squares * (own * spread)[:, None].astype(np.float32)) + 1e-9)
    sizes, pairs = owner.sum(axis=0), len(features) * (len(features) - 1) / 2
    statistic = owner.T @ total @ owner * (1 if count == 2 else (count - 1) / count)
    needed = scipy.special.chdtri(np.outer(sizes, sizes).clip(1) * (count - 1), FALSE_PAIRS / max(pairs, 10))
    return np.asarray((statistic - needed).clip(0))


def forest(features: Sequence[Feature], worth: Array) -> dict[int, int]:
    """The parent of each feature that has one, in the forest of greatest worth. Parents come before their children."""
    cards = np.array([x.card for x in features])
    allowed = np.triu((worth > 0) & (np.outer(cards, cards) <= MOST_CELLS), 1)
    tree = scipy.sparse.csgraph.minimum_spanning_tree(np.where(allowed, -worth, 0))
    _, component = scipy.sparse.csgraph.connected_components(tree, directed=False)
    parents = dict[int, int]()
    for root in np.unique(component, return_index=True)[1]:
        order, above = scipy.sparse.csgraph.breadth_first_order(tree, root, directed=False)
        parents |= {int(x): int(above[x]) for x in order[1:]}
    return parents
