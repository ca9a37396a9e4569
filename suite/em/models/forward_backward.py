"""Forward, backward and Viterbi over a batch of steps, from ``begin``. ``first`` marks where a sequence starts.

``moves`` holds the transitions into each step of the batch, or one matrix for them all.
"""

import math

import numpy as np

from suite.core.arrays import Array
from suite.core.compiled import kernel

SAFE = 1e-60  # While every state keeps this much probability, what underflows can never matter later.


def unrolled(k: int) -> tuple[int, ...]:
    """A tuple's length is known when a kernel compiles, so with one of length k the short loops unroll."""
    return (0,) * k if k <= 6 else ()


@kernel
def forward(
    likelihoods: Array, initial: Array, moves: Array, first: Array, begin: int, filtered: Array, fixed: tuple[int, ...]
) -> float:
    """Fill ``filtered`` and return the batch's log likelihood, or NaN if only logarithms would be exact."""
    k, size = len(fixed) or len(initial), likelihoods.shape[1]
    ahead, product, log_likelihood = np.empty(k), 1.0, 0.0
    for step in range(size):
        t, total, least, at = begin + step, 0.0, 1.0, step if len(moves) > 1 else 0
        for j in range(k):
            chance = 0.0
            if first[t]:
                chance = initial[j]
            else:
                for i in range(k):
                    chance += filtered[t - 1, i] * moves[at, i, j]
                least = min(least, chance)
            ahead[j] = chance * likelihoods[j, step]
            total += ahead[j]
        if not min(least, total) > SAFE:
            return math.nan
        scale = 1 / total
        for j in range(k):
            filtered[t, j] = ahead[j] * scale
        product *= total
        if product < 1e-200:
            log_likelihood, product = log_likelihood + math.log(product), 1.0
    return log_likelihood + math.log(product)


@kernel
def backward(size: int, moves: Array, first: Array, begin: int, beliefs: Array, fixed: tuple[int, ...]) -> Array:
    """Smooth the filtered ``beliefs``, and return the expected counts of the moves into these steps, like ``moves``."""
    k = len(fixed) or moves.shape[1]
    counts, ratios = np.zeros(moves.shape), np.empty(k)
    for t in range(begin + size - 1, begin - 1, -1):
        if first[t]:
            continue
        at = t - begin if len(moves) > 1 else 0
        for j in range(k):
            predicted = 0.0
            for i in range(k):
                predicted += beliefs[t - 1, i] * moves[at, i, j]
            ratios[j] = beliefs[t, j] / predicted
        for i in range(k):
            total = 0.0
            for j in range(k):
                share = beliefs[t - 1, i] * moves[at, i, j] * ratios[j]
                counts[at, i, j] += share
                total += share
            beliefs[t - 1, i] = total
    return counts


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
    """``backward`` for ``moves`` and filtered ``beliefs`` in logarithms. What it leaves is in probabilities."""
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
def best_moves(scores: Array, initial: Array, moves: Array, first: Array, begin: int, best: Array, back: Array) -> int:
    """Viterbi's forward pass, in logarithms. Returns the first impossible step, or -1.

    ``back[t, j]`` is the best state before j: at the start of a sequence, the best end of the one before.
    """
    k, size = scores.shape
    ahead = np.empty(k)
    for t in range(begin, begin + size):
        at = t - begin if len(moves) > 1 else 0
        for j in range(k):
            top, source = -math.inf, 0
            for i in range(k):
                score = best[i] + (initial[j] if first[t] else moves[at, i, j])
                if score > top:
                    top, source = score, i
            ahead[j], back[t, j] = top + scores[j, t - begin], source
        top = ahead.max()
        if top == -math.inf:
            return t
        for j in range(k):
            best[j] = ahead[j] - top
    return -1


@kernel
def trace(back: Array, last: int) -> Array:
    """The path that ends in the state ``last``."""
    path = np.full(len(back), last)
    for t in range(len(back) - 1, 0, -1):
        path[t - 1] = back[t, path[t]]
    return path
