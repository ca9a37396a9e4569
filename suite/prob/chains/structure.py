"""The graph of a transition matrix in CSR form. Stored zeros are not edges."""

from typing import TypeAlias

import numpy as np
from scipy.sparse import csgraph, csr_array

from suite.core.arrays import Array

Sparse: TypeAlias = "csr_array[np.float64]"


def strong_components(matrix: Sparse, floor: float) -> tuple[int, Array]:
    """How many groups of states reach each other by entries above ``floor``, and each state's group."""
    return csgraph.connected_components(matrix > floor, connection="strong")  # type: ignore[arg-type]


def communicating_classes(matrix: Sparse) -> tuple[Array, Array]:
    """Each state's class, numbered in order of first state, and whether each class is closed."""
    count, found = strong_components(matrix, 0)
    classes = np.argsort(np.argsort(np.unique(found, return_index=True)[1]))[found]
    sources, targets = (classes[ends] for ends in matrix.nonzero())
    closed = np.ones(count, dtype=bool)
    closed[sources[sources != targets]] = False
    return classes, closed


def members(classes: Array) -> list[Array]:
    """The states of each class."""
    return np.split(np.argsort(classes, kind="stable"), np.cumsum(np.bincount(classes))[:-1])


def periods(matrix: Sparse, classes: Array) -> Array:
    """Each class's period, or 0 for a lone state that can't return to itself."""
    inside = csr_array(matrix.sign()).tocoo()
    inside.data *= classes[inside.row] == classes[inside.col]
    inside.eliminate_zeros()
    roots = np.unique(classes, return_index=True)[1]
    depth = csgraph.dijkstra(inside.tocsr(), indices=roots, unweighted=True, min_only=True).astype(np.int64)
    found = np.zeros(len(roots), dtype=np.int64)
    np.gcd.at(found, classes[inside.row], depth[inside.row] + 1 - depth[inside.col])
    return found
