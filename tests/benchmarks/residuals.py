"""How often an HMM's residual check fails: on simulated series that follow the model, and on some that don't."""

import numpy as np
from scipy.signal import lfilter

from suite import em

MOVES = [[0.9, 0.1], [0.2, 0.8]]
RIGHT = {
    "Gaussian": ({"means": [0, 3], "covariances": [1, 2]}, "gaussian"),
    "three Gaussian columns": ({"means": [[0, 0, 0], [3, 1, 0]], "covariances": [np.eye(3) + 0.5] * 2}, "gaussian"),
    "Poisson": ({"rates": [0.5, 5]}, "poisson"),
    "labels, one of them rare": ({"probabilities": [[0.8, 0.15, 0.04, 0.01], [0.1, 0.3, 0.59, 0.01]]}, "categorical"),
}


def states(stream, steps):
    return em.HMM.of([0.5, 0.5], MOVES, rates=[1, 2]).sample(steps, rng=stream)["state"].to_numpy()


WRONG = {
    "AR(1) of 0.7": (lambda g, n: lfilter([1], [1, -0.7], g.normal(size=n)), "gaussian"),
    "Student's t with 3 degrees of freedom": (lambda g, n: 6 * states(g, n) + g.standard_t(3, n), "gaussian"),
    "negative binomial counts": (lambda g, n: g.poisson(g.gamma(5, (5 + 25 * states(g, n)) / 5)), "poisson"),
    "labels that repeat from 3 steps back": (
        lambda g, n: (g.random((n // 3, 3)) < 0.2).cumsum(axis=0).ravel() % 3,
        "categorical",
    ),
}


def fails(series, emission, k=2, **options):
    fit = em.fit_hmm(series, k, emission, restarts=3, rng=0, **options)
    return not next(check for check in fit.checks if check.name == "residuals").passed


def false_alarms(name, steps, runs, sequences=1):
    parameters, emission = RIGHT[name]
    truth = em.HMM.of([0.5, 0.5], MOVES, **parameters)
    tables = (truth.sample(steps, sequences=sequences, rng=seed) for seed in range(runs))
    return np.mean([fails(table, emission, columns=truth.columns, sequence="sequence") for table in tables])


def catches(name, steps, runs):
    series, emission = WRONG[name]
    return np.mean([fails(series(np.random.default_rng(seed), steps), emission) for seed in range(runs)])


def check(runs=400):
    for name in RIGHT:
        rates = [false_alarms(name, steps, runs, count) for steps, count in ((100, 1), (1000, 1), (5, 100))]
        measure = f"False alarms, {name}: 100 steps, 1,000 steps, 100 sequences of 5"
        yield measure, "5% or under", ", ".join(f"{x:.1%}" for x in rates)
    for name in WRONG:
        rates = [catches(name, steps, runs // 4) for steps in (200, 1000)]
        yield f"Caught, {name}: 200 steps, 1,000 steps", "Most", ", ".join(f"{x:.0%}" for x in rates)
