"""Weighted k-means, for starts. Points run along the last axis."""

import numpy as np

from suite.core.arrays import Array
from suite.core.compiled import inlined, kernel


@inlined
def _distances(points: Array, centre: Array, into: Array) -> None:
    into[:] = 0.0
    for a in range(len(centre)):
        for t in range(len(into)):
            into[t] += (points[a, t] - centre[a]) ** 2


@kernel
def k_means(points: Array, weights: Array, uniforms: Array, rounds: int) -> Array:
    """Each point's label after Lloyd's rounds from greedy k-means++ seeds. ``uniforms`` are k x tries for a seed."""
    (d, n), (k, tries) = points.shape, uniforms.shape
    centres, labels = np.empty((k, d)), np.zeros(n, np.int64)
    nearest, distances, running = np.full(n, np.inf), np.empty(n), np.empty(n)
    for j in range(k):
        total, least, chosen = 0.0, np.inf, 0
        for t in range(n):
            total += weights[t] * (nearest[t] + 1e-12 if j else 1.0)
            running[t] = total
        for attempt in range(tries if j else 1):
            at, cost = 0, 0.0
            while at < n - 1 and running[at] <= uniforms[j, attempt] * total:
                at += 1
            _distances(points, points[:, at], distances)
            for t in range(n):
                cost += weights[t] * min(nearest[t], distances[t])
            if cost < least * (1 - 1e-9):
                least, chosen = cost, at
        _distances(points, points[:, chosen], distances)
        for t in range(n):
            if distances[t] < nearest[t] - 1e-9:  # So that rounding breaks no tie.
                nearest[t], labels[t] = distances[t], j
    for _ in range(rounds):
        sizes, before = np.zeros(k), labels.copy()
        centres[:] = 0.0
        for t in range(n):
            sizes[labels[t]] += weights[t]
            for a in range(d):
                centres[labels[t], a] += weights[t] * points[a, t]
        nearest[:] = np.inf
        for j in range(k):
            if sizes[j] > 0:
                for a in range(d):
                    centres[j, a] /= sizes[j]
                _distances(points, centres[j], distances)
                for t in range(n):
                    if distances[t] < nearest[t] - 1e-9:
                        nearest[t], labels[t] = distances[t], j
        moved = 0
        for t in range(n):
            moved += labels[t] != before[t]
        if moved <= n // 1000:
            break
    return labels
