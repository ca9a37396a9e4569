"""The sampler's loops over rows. Random numbers come from the caller."""

import math

import numpy as np

from suite.core.arrays import Array
from suite.core.compiled import kernel


@kernel
def draw_labels(shares: Array, uniforms: Array, labels: Array) -> None:
    """Draw each row's component from its column of ``shares``."""
    k, n = shares.shape
    for t in range(n):
        labels[t] = 0
    for j in range(k - 1):
        for t in range(n):
            uniforms[t] -= shares[j, t]
            labels[t] += uniforms[t] >= 0


@kernel
def draw_path(filtered: Array, logs: bool, moves: Array, first: Array, uniforms: Array, labels: Array) -> None:
    """Draw the states backwards from the ``filtered`` beliefs. With ``logs``, those and ``moves`` are logarithms."""
    n, k = filtered.shape
    chances = np.empty(k)
    for t in range(n - 1, -1, -1):
        last, at = t + 1 == n or first[t + 1], t + 1 if len(moves) > 1 else 0
        top, total = -math.inf, 0.0
        for i in range(k):
            chance = filtered[t, i]
            if not last:
                move = moves[at, i, labels[t + 1]]
                chance = chance + move if logs else chance * move
            chances[i], top = chance, max(top, chance)
        for i in range(k):
            total += math.exp(chances[i] - top) if logs else chances[i]
            chances[i] = total
        label, mark = 0, uniforms[t] * total
        for i in range(k - 1):
            label += chances[i] <= mark
        labels[t] = label


@kernel
def tally(cells: Array, weights: Array, size: int) -> Array:
    """For each chain, the total weight of the rows in each cell."""
    totals = np.zeros((len(cells), size))
    for c in range(len(cells)):
        for t in range(len(weights)):
            totals[c, cells[c, t]] += weights[t]
    return totals


@kernel
def label_scores(codes: Array, logs: Array, scores: Array) -> None:
    """Add the log probabilities of all the categorical columns. ``codes`` (rows x columns) find rows of ``logs``."""
    row = np.empty(logs.shape[1])
    for t in range(len(codes)):
        for j in range(len(row)):
            row[j] = 0.0
        for code in codes[t]:
            for j in range(len(row)):
                row[j] += logs[code, j]
        for j in range(len(row)):
            scores[j, t] += row[j]


@kernel
def label_counts(codes: Array, labels: Array, weights: Array, k: int, size: int) -> Array:
    """The weight of each code in each component of each chain."""
    counts = np.zeros((len(labels), k, size))
    for c in range(len(labels)):
        for t in range(len(codes)):
            for code in codes[t]:
                counts[c, labels[c, t], code] += weights[t]
    return counts


@kernel
def drawn_moments(
    x: Array, labels: Array, weights: Array, means: Array, precisions: Array, diagonal: bool, normals: Array
) -> Array:
    """``gaussian_moments`` for each chain's labels of ``x`` (rows x columns), with each empty cell drawn."""
    (n, d), (chains, k) = x.shape, means.shape[:2]
    moments = np.zeros((chains, k, d + 1, d + 1))
    z, absent, pull, factor = np.empty(d), np.empty(d, np.int64), np.empty(d), np.empty((d, d))
    for c in range(chains):
        used = 0
        for t in range(n):
            j, m = labels[c, t], 0
            for a in range(d):
                z[a] = x[t, a] - means[c, j, a]
                if math.isnan(z[a]):
                    z[a], absent[m] = 0.0, a
                    m += 1
            if not weights[t]:
                continue
            if diagonal:
                for a in range(m):
                    z[absent[a]] = normals[c, used + a] / math.sqrt(precisions[c, j, absent[a], absent[a]])
            else:
                for a in range(m):  # Cholesky's factor of the empty cells' precision, and the forward solve.
                    pull[a] = 0.0
                    for b in range(d):
                        pull[a] -= precisions[c, j, absent[a], b] * z[b]
                    for b in range(a + 1):
                        rest = precisions[c, j, absent[a], absent[b]]
                        for e in range(b):
                            rest -= factor[a, e] * factor[b, e]
                        factor[a, b] = rest / factor[b, b] if b < a else math.sqrt(rest)
                    for b in range(a):
                        pull[a] -= factor[a, b] * pull[b]
                    pull[a] /= factor[a, a]
                for a in range(m - 1, -1, -1):
                    rest = pull[a] + normals[c, used + a]
                    for b in range(a + 1, m):
                        rest -= factor[b, a] * z[absent[b]]
                    z[absent[a]] = rest / factor[a, a]
            used += m
            moments[c, j, 0, 0] += weights[t]
            for a in range(d):
                weighted = weights[t] * z[a]
                moments[c, j, a + 1, 0] += weighted
                for b in range(a if diagonal else 0, a + 1):
                    moments[c, j, a + 1, b + 1] += weighted * z[b]
    return moments


@kernel
def simulate_path(initial: Array, moves: Array, first: Array, uniforms: Array, labels: Array) -> None:
    """Draw the states forwards, with no observations."""
    for t in range(len(labels)):
        label, mark, at = 0, uniforms[t], t if len(moves) > 1 else 0
        for j in range(len(initial) - 1):
            mark -= initial[j] if first[t] else moves[at, labels[t - 1], j]
            label += mark >= 0
        labels[t] = label
