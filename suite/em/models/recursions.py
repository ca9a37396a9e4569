"""The quick kernels behind ``forward_backward``, which says what they do. Importing this loads numba.

They work on lanes of states, so their own arrays are flat, with each row padded to whole lanes.
"""

import math
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np

from suite.core.arrays import Array
from suite.core.compiled import jitted
from suite.em.families import densities
from suite.em.models import lanes
from suite.em.models.lanes import (
    WIDEST,
    Code,
    entry,
    if_above,
    larger,
    largest,
    load,
    over,
    plus,
    repeated,
    store,
    times,
    total,
)

SAFE = 1e-60  # While every state keeps this much probability, what underflows can never matter later.
Width: TypeAlias = tuple[int, ...]
kernel = partial(jitted, others=[Path(lanes.__file__), Path(densities.__file__)])
inlined = partial(kernel, forceinline=True)
_aligned = kernel(densities.aligned)


@inlined
def _sizes(k: int, width: Width) -> tuple[int, int | np.intp, int | np.intp]:
    """The sets of lanes in a row, the length of a padded row, and the number of those in a matrix, which is even."""
    if len(width) < WIDEST:  # Then all are constants, and the loops unroll.
        return 1, np.intp(len(width)), np.intp(len(width))
    blocks = -(-k // WIDEST)
    return blocks, blocks * WIDEST, k + k % 2


@kernel
def _padded(moves: Array, initial: Array, rows: int, span: int, fill: float) -> Array:
    """The moves, padded, and then a matrix that leads from any state to the ``initial`` ones."""
    count, k, _ = moves.shape
    padded, place = _aligned((count + 1) * rows * span), 0
    for at in range(count + 1):
        for i in range(rows):
            for j in range(span):
                if i >= k or j >= k:
                    padded[place] = fill
                else:
                    padded[place] = initial[j] if at == count else moves[at, i, j]
                place += 1
    return padded


@kernel
def _by_step(values: Array, span: int) -> Array:
    """States x steps as steps x states, with room at the end to read whole lanes."""
    k, size = values.shape
    found = _aligned(size * k + span)
    for pair in range((k + 1) // 2):
        j, other = 2 * pair, min(2 * pair + 1, k - 1)
        for t in range(size):  # With no sign, an index needs no test.
            found[np.uint64(t * k + j)], found[np.uint64(t * k + other)] = values[j, t], values[other, t]
    for j in range(span):
        found[size * k + j] = 0.0
    return found


@inlined
def _product(held: Code, vector: Array, start: int, matrix: Array, at: int, rows: int, span: int, width: Width) -> Code:
    """Some lanes of a vector times a matrix, from these places in each. Two sums wait half as long as one."""
    even = times(entry(held, vector, start, 0), load(matrix, at, width))
    odd = times(entry(held, vector, start, 1), load(matrix, at + span, width))
    for pair in range(1, rows // 2):
        i = 2 * pair
        even = plus(even, times(entry(held, vector, start, i), load(matrix, at + i * span, width)))
        odd = plus(odd, times(entry(held, vector, start, i + 1), load(matrix, at + (i + 1) * span, width)))
    return plus(even, odd)


@kernel
def forward(
    likelihoods: Array, initial: Array, moves: Array, first: Array, begin: int, filtered: Array, width: Width
) -> float:
    """The filtered beliefs and their log likelihood."""
    (k, size), count, starts = likelihoods.shape, len(moves), first[begin:]
    blocks, span, rows = _sizes(k, width)
    padded, seen = _padded(moves, initial, rows, span, 0.0), _by_step(likelihoods, span)
    state, unused, found = _aligned(2 * span), _aligned(span), _aligned(size * k + span)
    for j in range(span):
        unused[j], state[j] = j >= k, 0.0 if j >= k else filtered[begin - 1, j] if begin else j == 0
    weight, log_likelihood, now, short, held = 1.0, 0.0, np.intp(0), repeated(0.0, width), load(state, 0, width)
    for t in range(size):
        at, least = (count if starts[t] else t if count > 1 else 0) * rows * span, SAFE * weight
        sums, bound, before, now = repeated(0.0, width), repeated(-1.0 if starts[t] else least, width), now, span - now
        for block in range(blocks):
            j = block * len(width)
            ahead = _product(held, state, before, padded, at + j, rows, span, width)
            short = if_above(plus(ahead, load(unused, j, width)), bound, short, repeated(1.0, width))
            held = times(ahead, load(seen, t * k + j, width))
            store(state, now + j, held)
            sums = plus(sums, held) if block else held
        weight = total(sums)
        if not weight > least:
            return math.nan
        scale = repeated(1 / weight, width)
        for block in range(blocks):
            j = block * len(width)
            store(found, t * k + j, times(load(state, now + j, width), scale))
        if weight < 1e-25:  # Scaling at every step would make the next one wait for the division.
            for block in range(blocks):
                held = load(found, t * k + block * len(width), width)
                store(state, now + block * len(width), held)
            log_likelihood, weight = log_likelihood + math.log(weight), 1.0
    _copy(found[: size * k], filtered[begin:].ravel())
    return math.nan if largest(short) else log_likelihood + math.log(weight)


@kernel
def _copy(source: Array, target: Array) -> None:
    for at in range(len(source)):  # A loop compiles in a fraction of the time of an array assignment.
        target[at] = source[at]


@kernel
def backward(
    size: int, moves: Array, turned: Array, first: Array, begin: int, beliefs: Array, width: Width
) -> tuple[Array, Array]:
    """The smoothed beliefs, and the factors of the moves' counts, of which the second has padded rows."""
    (count, k, _), starts = moves.shape, first[begin:]
    blocks, span, rows = _sizes(k, width)
    padded, into = _padded(moves, moves[0, 0], rows, span, 0.0), _padded(turned, moves[0, 0], rows, span, 0.0)
    before, ratios, found = _aligned(size * k + span), _aligned(size * span), _aligned(size * span)
    for j in range(span):
        before[j] = before[size * k + j] = 0.0
    skipped, zero = 0 if begin else k, repeated(0.0, width)
    earlier = beliefs[max(begin - 1, 0) : begin + size - 1].ravel()
    _copy(earlier, before[skipped:])
    for t in range(size):
        at, held = (t if count > 1 else 0) * rows * span, load(before, t * k, width)
        for block in range(blocks):
            j = block * len(width)
            ahead = _product(held, before, t * k, padded, at + j, rows, span, width)
            inverse = if_above(ahead, zero, over(repeated(1.0, width), ahead), zero)
            store(ratios, t * span + j, zero if starts[t] else inverse)
    for j in range(k):
        ratios[(size - 1) * span + j] *= beliefs[begin + size - 1, j]
    held = load(ratios, (size - 1) * span, width)
    for back in range(size):
        t = size - 1 - back
        for block in range(blocks):
            j = block * len(width)
            smoothed = load(before, t * k + j, width)
            if not starts[np.uint64(t)]:
                at = (t if count > 1 else 0) * rows * span + j
                smoothed = times(smoothed, _product(held, ratios, t * span, into, at, rows, span, width))
            store(found, t * span + j, smoothed)
            if t:
                held = times(smoothed, load(ratios, (t - 1) * span + j, width))
                store(ratios, (t - 1) * span + j, held)
    for t in range(size):
        for block in range(blocks):
            store(found, t * k + block * len(width), load(found, t * span + block * len(width), width))
    _copy(found[skipped : size * k], earlier)
    return before[: size * k], ratios


@kernel
def best_moves(
    scores: Array, initial: Array, moves: Array, first: Array, begin: int, best: Array, back: Array, width: Width
) -> int:
    """Viterbi's forward pass. ``back`` is flat, with room for one more set of lanes."""
    (k, size), count, starts = scores.shape, len(moves), first[begin:]
    blocks, span, rows = _sizes(k, width)
    padded, seen = _padded(moves, initial, rows, span, -math.inf), _by_step(scores, span)
    state, now = _aligned(2 * span), 0
    for j in range(span):
        state[j] = best[j] if j < k else -math.inf
    held = load(state, 0, width)
    for t in range(size):
        at = (count if starts[t] else t if count > 1 else 0) * rows * span
        tops, before, now = repeated(-math.inf, width), now, span - now
        for block in range(blocks):
            j = block * len(width)
            ahead = plus(entry(held, state, before, 0), load(padded, at + j, width))
            source = origin = repeated(0.0, width)
            for i in range(1, rows):
                score = plus(entry(held, state, before, i), load(padded, at + i * span + j, width))
                origin = plus(origin, repeated(1.0, width))
                ahead, source = larger(score, ahead), if_above(score, ahead, origin, source)
            held = plus(ahead, load(seen, t * k + j, width))
            store(state, now + j, held)
            store(back, (begin + t) * k + j, source)
            tops = larger(held, tops)
        top = largest(tops)
        if abs(top) > 1e4:  # A large score would leave few digits for the differences.
            if top == -math.inf:
                return begin + t
            for j in range(k):
                state[now + j] -= top
            held = load(state, now, width)
    for j in range(k):
        best[j] = state[now + j]
    return -1


@kernel
def trace(back: Array, k: int, last: int, path: Array) -> None:
    """Fill in the path that ends in the state ``last``."""
    for step in range(len(path)):
        t = len(path) - 1 - step
        path[np.uint64(t)] = last
        last = back[np.uint64(t * k + last)]
