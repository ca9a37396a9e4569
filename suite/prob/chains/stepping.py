"""Following a chain for some steps: its distribution exactly, and its paths at random."""

import numpy as np

from suite.core.arrays import Array
from suite.core.compiled import kernel
from suite.core.errors import TooLarge
from suite.core.progress import tracked
from suite.prob.chains.state_reduction import MOST_DENSE
from suite.prob.chains.structure import Sparse

SLICE = 2**20
MOST_OPERATIONS = 3 * 10**10


def distribution_after(matrix: Sparse, start: Array, steps: int) -> Array:
    """The distribution ``steps`` later, by stepping or by squaring, whichever is cheaper."""
    n = len(start)
    stepping = steps * (matrix.nnz + n + 5000)
    if n <= MOST_DENSE and n**3 * steps.bit_length() / 20 < stepping:
        power = matrix.toarray()
        while steps:
            start = start @ power if steps & 1 else start
            if steps := steps >> 1:
                power = power @ power
                power /= power.sum(axis=1, keepdims=True)  # Squaring doubles any error in a row's sum.
    elif stepping > MOST_OPERATIONS:
        raise TooLarge(
            f"A chain of this size can be followed for {MOST_OPERATIONS * steps // stepping:,} steps, not {steps:,}. "
            "For the long run, use stationary() or absorption()."
        )
    else:
        backward = matrix.T.tocsr()
        for _ in tracked(range(steps), "Stepping"):
            start = backward @ start
    return np.asarray(start / start.sum())


def sample_paths(matrix: Sparse, firsts: Array, steps: int, rng: np.random.Generator) -> Array:
    """A row of ``steps`` + 1 states for each first state."""
    paths = np.empty((len(firsts), steps + 1), dtype=np.int32)
    paths[:, 0] = firsts
    starts, targets = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
    cumulative = _row_sums(starts, matrix.data.copy())
    for begin in tracked(range(0, paths.size, SLICE), "Simulating"):
        _walk(starts, targets, cumulative, paths.ravel(), steps + 1, begin, rng.random(min(SLICE, paths.size - begin)))
    return paths


@kernel
def _row_sums(starts: Array, shares: Array) -> Array:
    for row in range(len(starts) - 1):
        for at in range(starts[row] + 1, starts[row + 1]):
            shares[at] += shares[at - 1]
    return shares


@kernel
def _walk(starts: Array, targets: Array, sums: Array, paths: Array, length: int, begin: int, uniforms: Array) -> None:
    for at in range(begin, begin + len(uniforms)):
        if at % length:
            low, high = starts[paths[at - 1]], starts[paths[at - 1] + 1]
            paths[at] = targets[low + np.searchsorted(sums[low : high - 1], uniforms[at - begin], side="right")]
