"""Forward, backward and Viterbi over a batch of steps, from ``begin``. ``first`` marks where a sequence starts.

``moves`` holds the transitions into each step of the batch, or one matrix for them all.
"""

import math
from collections.abc import Iterable

import numpy as np

from suite.core.arrays import Array
from suite.core.compiled import kernel


def unrolled(k: int) -> tuple[int, ...]:
    """An entry for each state that a kernel takes at once. A tuple's length is known when it compiles."""
    return (0,) * (4 if k <= 4 else 8 if k <= 8 else 16)


def forward(
    likelihoods: Array, initial: Array, moves: Array, first: Array, begin: int, filtered: Array, width: tuple[int, ...]
) -> float:
    """Fill ``filtered`` and return the batch's log likelihood, or NaN if only logarithms would be exact."""
    from suite.em.models import recursions

    return recursions.forward(likelihoods, initial.copy(), moves, first, begin, filtered, width)


def backward(
    size: int, moves: Array, first: Array, begin: int, beliefs: Array, width: tuple[int, ...]
) -> tuple[Array, Array]:
    """Smooth the filtered ``beliefs``, and return two factors for each step and state.

    The expected count of a move is its probability, times the first factor of its origin and the second of its end.
    """
    from suite.em.models import recursions

    before, ratios = recursions.backward(size, moves, moves.transpose(0, 2, 1).copy(), first, begin, beliefs, width)
    return before.reshape(size, -1), ratios.reshape(size, -1)[:, : moves.shape[1]]


def counts_of(factors: tuple[Array, Array], moves: Array) -> Array:
    """The expected counts of the moves into the steps, like ``moves``."""
    before, ratios = factors
    return np.asarray(moves * (before.T @ ratios if len(moves) == 1 else before[:, :, None] * ratios[:, None, :]))


@kernel
def _log_dot(one: Array, other: Array) -> float:
    top, total = -math.inf, 0.0
    for i in range(len(one)):
        top = max(top, one[i] + other[i])
    for i in range(len(one)):
        if one[i] + other[i] > top - 40:
            total += math.exp(one[i] + other[i] - top)
    return top + np.log(total)  # type: ignore[no-any-return]


@kernel
def log_forward(scores: Array, initial: Array, moves: Array, first: Array, begin: int, filtered: Array) -> float:
    """``forward`` with every argument in logarithms. At an impossible step it stops, leaving a row of -inf."""
    k, size = scores.shape
    zeros, log_likelihood = np.zeros(k), 0.0
    for t in range(begin, begin + size):
        into = moves[t - begin if len(moves) > 1 else 0].T
        for j in range(k):
            filtered[t, j] = scores[j, t - begin] + (initial[j] if first[t] else _log_dot(filtered[t - 1], into[j]))
        total = _log_dot(filtered[t], zeros)
        if total == -math.inf:
            return total
        for j in range(k):
            filtered[t, j] -= total
        log_likelihood += total
    return log_likelihood


@kernel
def log_backward(size: int, moves: Array, first: Array, begin: int, beliefs: Array) -> Array:
    """``backward`` from logarithms. It leaves probabilities, and returns the counts of the moves, like ``moves``."""
    k = moves.shape[1]
    counts, smoothed = np.zeros(moves.shape), np.empty(k)
    for t in range(begin + size - 1, begin - 1, -1):
        if t + 1 == len(first) or first[t + 1]:
            for i in range(k):
                beliefs[t, i] = math.exp(beliefs[t, i])
        if first[t]:
            continue
        at = t - begin if len(moves) > 1 else 0
        smoothed[:] = 0.0
        for j in range(k):
            if beliefs[t, j] > 0:
                predicted = _log_dot(beliefs[t - 1], moves[at, :, j])
                for i in range(k):
                    share = beliefs[t, j] * math.exp(beliefs[t - 1, i] + moves[at, i, j] - predicted)
                    counts[at, i, j] += share
                    smoothed[i] += share
        for i in range(k):  # A loop compiles in a fraction of the time of an array assignment.
            beliefs[t - 1, i] = smoothed[i]
    return counts


def best_path(batches: Iterable[tuple[int, Array, Array]], initial: Array, first: Array) -> Array | int:
    """Viterbi's path, or the first impossible step, from each batch's ``begin``, scores and moves in logarithms."""
    from suite.em.models import recursions

    k, width = len(initial), (0, 0) if len(initial) <= 2 else unrolled(len(initial))
    best, back = np.zeros(k), np.empty(len(first) * k + len(width), np.uint8 if k <= 256 else np.int32)
    for begin, scores, moves in batches:
        if (step := recursions.best_moves(scores, initial, moves, first, begin, best, back, width)) >= 0:
            return step
    recursions.trace(back, k, int(best.argmax()), path := np.empty(len(first), np.int64))
    return path
