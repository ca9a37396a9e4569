"""The normal distribution of each row's empty cells, given its filled ones.

Everything comes from the precision's block for the empty cells, so a row costs the cube of their number.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from suite.core.arrays import Array
from suite.graphs.gaussian.model import Equations

SLICE_ENTRIES = 2**20
OWN_GROUP = 2000  # Entries. A pattern whose rows would repeat more than this is factored once for them all.
FEWEST_SPARSE = 200  # Variables.


class Group(NamedTuple):
    """Patterns with equally many empty ``cells``, and equally many ``rows``. Both have a line for each pattern."""

    cells: Array
    rows: Array


def grouped(empty: Array) -> list[Group]:
    """The rows that have empty cells, from a line of flags for each variable."""
    if not len(rows := np.flatnonzero(empty.any(axis=0))):
        return []
    packed = np.ascontiguousarray(np.packbits(empty[:, rows], axis=0).T)
    _, first, member, uses = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), True, True, True)
    sizes, groups = empty.sum(axis=0)[rows], []
    common = (uses - 1) * sizes[first] ** 2 > OWN_GROUP
    by_pattern, ends = rows[np.argsort(member, kind="stable")], np.cumsum(uses)
    for at in np.flatnonzero(common):
        groups.append(
            Group(np.flatnonzero(empty[:, rows[first[at]]])[None], by_pattern[None, ends[at] - uses[at] : ends[at]])
        )
    rows, sizes = rows[~common[member]], sizes[~common[member]]
    for size in np.unique(sizes).tolist():
        alike = rows[sizes == size]
        for part in np.array_split(alike, min(len(alike), 1 + len(alike) * size**2 // SLICE_ENTRIES)):
            groups.append(Group(np.nonzero(empty[:, part].T)[1].reshape(-1, size), part[:, None]))
    return groups


class Normal:
    """A joint normal. ``whitening`` turns deviations from the ``mean`` into independent standard noises."""

    def __init__(self, mean: Array, whitening: Array) -> None:
        self.mean, self.whitening = mean, whitening

    @classmethod
    def of(cls, model: Equations, kept: Sequence[int] | None = None) -> Normal:
        """A network's joint, or the marginal of some variables in this order, whose whitening is upper triangular."""
        if kept is None:
            return cls(model.means, model.whitening)
        others = sorted(set(range(len(model.sds))).difference(kept))
        triangle = np.asarray(np.linalg.qr(model.whitening[:, [*others, *kept]], mode="r"))
        return cls(model.means[list(kept)], triangle[len(others) :, len(others) :])

    @cached_property
    def _operator(self) -> Array | scipy.sparse.csr_array:
        sparse = len(self.mean) >= FEWEST_SPARSE and np.count_nonzero(self.whitening) < self.whitening.size / 50
        return scipy.sparse.csr_array(self.whitening) if sparse else self.whitening

    @cached_property
    def _precision(self) -> Array:
        return np.asarray(self._operator.T @ self.whitening)

    @cached_property
    def _log_height(self) -> float:
        return float(np.log(np.abs(self.whitening.diagonal())).sum()) - len(self.mean) * math.log(2 * math.pi) / 2

    def fill(self, deviations: Array, groups: Sequence[Group]) -> Iterator[tuple[Group, Array]]:
        """Put the conditional means in place of the NaNs, a group at a time.

        Each group comes with a root F for each pattern, such that F F' is its empty cells' covariance.
        """
        deviations[np.isnan(deviations)] = 0
        pulls = np.asarray(self._operator.T @ (self._operator @ deviations)) if groups else deviations
        for group in groups:
            cells, rows = group.cells[:, :, None], group.rows[:, None]
            roots = _inverse_roots(self._precision[cells, group.cells[:, None]])
            deviations[cells, rows] = -roots @ (roots.swapaxes(1, 2) @ pulls[cells, rows])
            yield group, roots

    def log_densities(self, filled: Array) -> Array:
        """Of rows at their conditional means. Add ``log_volumes`` for the density of the filled cells alone."""
        noises = np.asarray(self._operator @ filled)
        return np.asarray(self._log_height - np.einsum("ij,ij->j", noises, noises) / 2)


def log_volumes(roots: Array) -> Array:
    """What integrating each pattern's empty cells out adds to a log density, as a column."""
    logs = np.log(roots.diagonal(axis1=1, axis2=2)) + math.log(2 * math.pi) / 2
    return np.asarray(logs.sum(axis=1, keepdims=True))


def _inverse_roots(precisions: Array) -> Array:
    upper = np.linalg.cholesky(precisions).swapaxes(1, 2)
    if upper.shape[1] < 16:
        return np.asarray(np.linalg.inv(upper))
    return np.array([scipy.linalg.lapack.dtrtri(x)[0] for x in upper])
