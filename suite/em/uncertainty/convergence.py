"""R-hat and the effective sample size. ArviZ has them too, but printing a fit must not wait for it to load."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from suite.core.arrays import Array

BLOCK = 500  # Scalars at a time.


def convergence(variables: Iterable[Array]) -> tuple[float, float]:
    """The largest split R-hat and the least effective size of the ranks, for arrays of chains x draws x anything."""
    found = [(1.0, np.inf)]
    for values in variables:
        flat = values.reshape(*values.shape[:2], -1)
        moving = np.flatnonzero(np.ptp(flat, axis=(0, 1)) > 0)
        found += [_of_ranks(flat[..., moving[at : at + BLOCK]]) for at in range(0, len(moving), BLOCK)]
    return max(x for x, _ in found), min(x for _, x in found)


def _of_ranks(values: Array) -> tuple[float, float]:
    half = values.shape[1] // 2
    pooled = np.ascontiguousarray(values[:, : 2 * half].reshape(-1, values.shape[2]).T)
    # Equal draws share a rank, as those at a floor do.
    ranks = np.array([np.searchsorted(np.sort(x), x) for x in pooled], dtype=float).reshape(len(pooled), -1, half)
    means = ranks.mean(axis=2, keepdims=True)
    lagged = np.fft.irfft((abs(np.fft.rfft(ranks - means, 2 * half)) ** 2).mean(axis=1))[:, :half] / half
    within = np.maximum(lagged[:, :1] * half / (half - 1), 1e-9)
    total = np.maximum(lagged[:, :1] + means.var(axis=1, ddof=1), 1e-9)
    correlations = 1 - (within - lagged) / total
    pairs = correlations[:, : half // 2 * 2].reshape(len(pooled), -1, 2).sum(axis=2)
    times = 2 * np.maximum(np.minimum.accumulate(pairs, axis=1), 0).sum(axis=1) - 1  # Geyer's monotone sequence.
    return float(np.sqrt(total / within).max()), float(pooled.shape[1] / max(times.max(), 1))
