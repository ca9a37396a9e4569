"""Simulated experiments that are watched as they run, shared by the tests (a few runs) and the benchmarks (many)."""

import numpy as np

from suite import ab

# No rule asks for less than 1.96, or 3.02 among twenty cells, and no evidence exceeds the plain z score.
HOPELESS, HOPELESS_AMONG_TWENTY = 1.5, 3.0


def _watched(rng, rates, n, looks):
    """Each look's size an arm, its successes by metric and arm, and its largest plain z score."""
    sizes = np.linspace(0, n, looks + 1).round().astype(int)
    won = rng.binomial(np.diff(sizes)[:, None, None], rates).cumsum(axis=0)
    pooled = won.mean(axis=2) / sizes[1:, None]
    scores = np.abs(won[..., 1] - won[..., 0]) / np.sqrt(np.maximum(2 * sizes[1:, None] * pooled * (1 - pooled), 1e-9))
    return zip(sizes[1:], won, scores.max(axis=1), strict=True)


def stops(rates, n, runs, looks, **options):
    """Each run's first winner of two arms, or None, and the units that it had used by then."""
    rng, winners, used = np.random.default_rng(5), [], []
    for _ in range(runs):
        winner = None
        for size, (won,), score in _watched(rng, [rates], n, looks):
            if score >= HOPELESS:
                winner = ab.from_counts({"A": (won[0], size), "B": (won[1], size)}, **options).verdict.winner
                if winner is not None:
                    break
        winners.append(winner)
        used.append(2 * size)
    return winners, used


def false_findings(n, runs, looks, **options):
    """The share of runs in which a scorecard of twenty metrics and two equal arms shows a finding at any look."""
    rng, rates = np.random.default_rng(6), np.linspace(0.05, 0.5, 20).repeat(2).reshape(20, 2)

    def shows(size, won):
        counts = {f"m{at}": {"A": (a, size), "B": (b, size)} for at, (a, b) in enumerate(won)}
        return ab.from_counts(counts, **options).scorecard()["outcome"].isin(["better", "worse"]).any()

    return np.mean(
        [
            any(shows(size, won) for size, won, z in _watched(rng, rates, n, looks) if z >= HOPELESS_AMONG_TWENTY)
            for _ in range(runs)
        ]
    )
