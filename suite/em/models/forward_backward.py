"""Forward, backward and Viterbi over a batch of steps, from ``begin``. ``first`` marks where a sequence starts.

``moves`` holds the transitions into each step of the batch, or one matrix for them all.
"""

import math

import numpy as np

from suite.core.arrays import Array
from suite.core.compiled import inlined, kernel

SAFE = 1e-60  # While every state keeps this much probability, what underflows can never matter later.


def unrolled(k: int) -> tuple[int, ...]:
    """A tuple's length is known when a kernel compiles, so with one of length k the short loops unroll."""
    return (0,) * k if k <= 6 else ()


@inlined
def _times(matrices: Array, at: int | np.uint64, vector: Array, k: int, product: Array) -> None:
    """One of the matrices times a vector, four rows at a time so that the sums don't wait for one another."""
    for block in range(k // 4):
        j, s0, s1, s2, s3 = 4 * block, 0.0, 0.0, 0.0, 0.0
        for i in range(k):
            s0 += matrices[at, j, i] * vector[i]
            s1 += matrices[at, j + 1, i] * vector[i]
            s2 += matrices[at, j + 2, i] * vector[i]
            s3 += matrices[at, j + 3, i] * vector[i]
        product[j], product[j + 1], product[j + 2], product[j + 3] = s0, s1, s2, s3
    for j in range(k // 4 * 4, k):
        s0 = 0.0
        for i in range(k):
            s0 += matrices[at, j, i] * vector[i]
        product[j] = s0


@kernel
def _transposed(moves: Array) -> Array:
    into = np.empty(moves.shape)
    for at in range(len(moves)):
        for i in range(moves.shape[1]):
            for j in range(moves.shape[1]):
                into[at, j, i] = moves[at, i, j]
    return into


@kernel
def forward(
    likelihoods: Array, initial: Array, moves: Array, first: Array, begin: int, filtered: Array, fixed: tuple[int, ...]
) -> float:
    """Fill ``filtered`` and return the batch's log likelihood, or NaN if only logarithms would be exact."""
    k, size = len(fixed) or len(initial), likelihoods.shape[1]
    into, starts, found = _transposed(moves), first[begin:], filtered[begin:]
    now, ahead, total, log_likelihood = np.empty(k), np.empty(k), 1.0, 0.0
    for j in range(k if begin else 0):
        now[j] = filtered[begin - 1, j]
    for t in range(size):
        least, safe = SAFE * total, True
        if starts[t]:
            for j in range(k):
                ahead[j] = initial[j] * total
        else:
            _times(into, t if len(into) > 1 else 0, now, k, ahead)
            for j in range(k):
                safe &= ahead[j] > least
        total = 0.0
        for j in range(k):
            now[j] = ahead[j] * likelihoods[j, t]
            total += now[j]
        if not (safe and total > least):
            return math.nan
        scale = 1 / total
        for j in range(k):
            found[t, j] = now[j] * scale
        if total < 1e-25:  # Scaling at every step would make the next one wait for the division.
            for j in range(k):
                now[j] *= scale
            log_likelihood, total = log_likelihood + math.log(total), 1.0
    return log_likelihood + math.log(total)


@kernel
def backward(size: int, moves: Array, first: Array, begin: int, beliefs: Array, fixed: tuple[int, ...]) -> Array:
    """Smooth the filtered ``beliefs``, and return two factors for each step: 2 x steps x k.

    The expected count of a move is its probability, times the first factor of its origin and the second of its end.
    """
    k, into = len(fixed) or moves.shape[1], _transposed(moves)
    factors, before, ratios, sums = np.empty((2, size, k)), np.empty(k), np.empty(k), np.empty(k)
    for back in range(size):
        step = np.uint64(size - 1 - back)  # With no sign, an index needs no test.
        t, earlier = np.uint64(begin + size - 1 - back), np.uint64(begin + size - 2 - back)
        if first[t]:
            for j in range(k):
                factors[0, step, j] = factors[1, step, j] = 0.0
            continue
        at = step if len(moves) > 1 else np.uint64(0)
        for i in range(k):
            before[i] = factors[0, step, i] = beliefs[earlier, i]
        _times(into, at, before, k, sums)
        for j in range(k):
            ratios[j] = factors[1, step, j] = beliefs[t, j] / sums[j]
        _times(moves, at, ratios, k, sums)
        for i in range(k):
            beliefs[earlier, i] = before[i] * sums[i]
    return factors


def counts_of(factors: Array, moves: Array) -> Array:
    """The expected counts of the moves into the steps, like ``moves``."""
    before, ratios = factors[0], factors[1]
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


@kernel
def best_scores(
    scores: Array, initial: Array, moves: Array, first: Array, begin: int, best: Array, fixed: tuple[int, ...]
) -> int:
    """Viterbi's forward pass, in logarithms. Returns the first impossible step, or -1.

    ``best[t, j]`` becomes the score of the best path that reaches j at t, less a constant for each step.
    """
    k, size = len(fixed) or len(initial), scores.shape[1]
    starts, found, now, ahead = first[begin:], best[begin:], np.empty(k), np.empty(k)
    for j in range(k if begin else 0):
        now[j] = best[begin - 1, j]
    for t in range(size):
        at = t if len(moves) > 1 else 0
        if starts[t]:
            for j in range(k):
                ahead[j] = initial[j]
        else:
            for block in range(k // 4):
                j, s0, s1, s2, s3 = 4 * block, -math.inf, -math.inf, -math.inf, -math.inf
                for i in range(k):
                    s0, s1 = max(s0, now[i] + moves[at, i, j]), max(s1, now[i] + moves[at, i, j + 1])
                    s2, s3 = max(s2, now[i] + moves[at, i, j + 2]), max(s3, now[i] + moves[at, i, j + 3])
                ahead[j], ahead[j + 1], ahead[j + 2], ahead[j + 3] = s0, s1, s2, s3
            for j in range(k // 4 * 4, k):
                s0 = -math.inf
                for i in range(k):
                    s0 = max(s0, now[i] + moves[at, i, j])
                ahead[j] = s0
        top = -math.inf
        for j in range(k):
            now[j] = found[t, j] = ahead[j] + scores[j, t]
            top = max(top, now[j])
        if abs(top) > 1000:  # A large score would leave no digits for the differences.
            if top == -math.inf:
                return begin + t
            for j in range(k):
                now[j] = found[t, j] = now[j] - top
    return -1


@kernel
def trace(size: int, moves: Array, first: Array, begin: int, best: Array, path: Array) -> None:
    """Fill in the state before each of these steps, going back from the last, whose state ``path`` holds."""
    for t in range(begin + size - 1, max(begin - 1, 0), -1):
        at, state, top, source = t - begin if len(moves) > 1 else 0, path[t], -math.inf, 0
        for i in range(best.shape[1]):
            score = best[t - 1, i] + (0.0 if first[t] else moves[at, i, state])
            if score > top:
                top, source = score, i
        path[t - 1] = source
