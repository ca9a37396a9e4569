"""Whole default fits, beside a peer with just enough restarts to reach the same likelihood."""

import logging
import math
import warnings
from functools import partial

import numpy as np
import pandas as pd
from hmmlearn import hmm
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from suite import em
from tests.benchmarks.measuring import ratio, seconds
from tests.conftest import SHARED

CLOSE, SURE = 0.1, 0.95  # In log likelihood, and the chance with which the peer's restarts must get that close.
PEER_SECONDS, PEER_STARTS = 4, (5, 40)  # For each tolerance.


def clusters(n, k, d, apart, seed=0):
    stream = np.random.default_rng(seed)
    labels, shapes = stream.choice(k, n, p=stream.dirichlet(np.full(k, 5))), stream.normal(size=(k, d, d))
    x = stream.normal(size=(n, d))
    for j, (centre, shape) in enumerate(zip(stream.normal(0, apart, (k, d)), shapes, strict=True)):
        x[labels == j] = centre + x[labels == j] @ (np.eye(d) + 0.5 * shape / d**0.5)
    return x


def regimes(n, k, d, apart, seed=0):
    stream = np.random.default_rng(seed)
    moves, means = 0.9 * np.eye(k) + 0.1 * stream.dirichlet(np.ones(k), k), stream.normal(0, 1, (k, d))
    means[:, 0] = apart * np.arange(k)
    spreads = stream.uniform(0.5, 1.5, (k, 1, 1)) * np.eye(d)
    model = em.HMM.of(np.full(k, 1 / k), moves, means=means, covariances=spreads)
    return model.sample(n, rng=seed)[list(model.columns)].to_numpy()


def scikit_learn(x, k, tol, seed):
    model = GaussianMixture(k, tol=tol, max_iter=2000, random_state=seed)
    return seconds(partial(model.fit, x)), model.score(x) * len(x)


def hmmlearn(kind, x, k, tol, seed):
    model = kind(k, tol=tol * len(x), n_iter=2000, random_state=seed, implementation="scaling")
    if kind is hmm.GaussianHMM and x.shape[1] > 1:
        model.covariance_type = "full"
    return seconds(partial(model.fit, x)), model.score(x)


def needed(peer, wanted):
    """The peer's least time to get there, with its restarts, at the tolerance that suits it best.

    If no start gets there, it is the time that they took, and None.
    """
    found, spent = [], 0
    for tol in (1e-3, 1e-5, 1e-7):
        runs = []
        while len(runs) < PEER_STARTS[0] or (len(runs) < PEER_STARTS[1] and sum(x for x, _ in runs) < PEER_SECONDS):
            runs.append(peer(tol, len(runs)))
        times, scores = np.array(runs).T
        spent = max(spent, times.sum())
        if share := np.mean(scores > wanted - CLOSE):
            restarts = 1 if share >= SURE else math.ceil(math.log(1 - SURE) / math.log(1 - share))
            found.append((restarts * times.mean(), restarts))
        if found and found[-1][1] == 1:
            break
    return min(found) if found else (spent, None)


def quickest_threads(peer):
    """On small data, the peers are several times faster on one thread than on their default number."""

    def took(threads):
        with threadpool_limits(threads):
            return min(peer(1e-3, 0)[0] for _ in range(2))

    return min((1, None), key=took)


def compared(name, ours, peer):
    ours(rng=0)
    fits = []
    time = np.mean([seconds(lambda seed=seed: fits.append(ours(rng=seed))) for seed in range(3)])
    with threadpool_limits(quickest_threads(peer)):
        theirs, restarts = needed(peer, min(fit.log_likelihood for fit in fits))
    if restarts is None:
        return name, "5×", f"over {ratio(time, theirs)}, since no start got there"
    return name, "5×", f"{ratio(time, theirs)}, with {restarts} start{'s' * (restarts > 1)}"


def mixtures():
    faithful, iris = (
        pd.read_csv(SHARED / f"data/em/{name}.csv").select_dtypes("number") for name in ("faithful", "iris")
    )
    cases = {"Old Faithful, 272 rows, k = 2": (faithful.to_numpy(), 2), "Iris, 150 rows, k = 3": (iris.to_numpy(), 3)}
    for n, k, d, apart in [
        (2000, 5, 2, 3),
        (10_000, 3, 4, 4),
        (10_000, 8, 10, 1),
        (100_000, 6, 4, 3),
        (300_000, 8, 10, 2),
    ]:
        cases[f"{n:,} simulated rows, k = {k}, d = {d}"] = clusters(n, k, d, apart), k
    for name, (x, k) in cases.items():
        yield compared(f"{name}, against scikit-learn", partial(em.fit_mixture, x, k), partial(scikit_learn, x, k))


def chains():
    counts = pd.read_csv(SHARED / "data/em/earthquakes.csv")[["count"]].to_numpy()
    ours, peer = partial(em.fit_hmm, counts, 3, "poisson"), partial(hmmlearn, hmm.PoissonHMM, counts, 3)
    yield compared("Earthquakes, 107 counts, k = 3, against hmmlearn", ours, peer)
    for n, k, d, apart in [
        (1000, 2, 1, 3),
        (10_000, 4, 1, 2.5),
        (10_000, 3, 3, 2),
        (100_000, 5, 2, 2),
        (300_000, 3, 1, 3),
    ]:
        x = regimes(n, k, d, apart)
        name = f"{n:,} simulated steps, k = {k}, d = {d}, against hmmlearn"
        yield compared(name, partial(em.fit_hmm, x, k), partial(hmmlearn, hmm.GaussianHMM, x, k))


def speed():
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        yield from mixtures()
        yield from chains()
