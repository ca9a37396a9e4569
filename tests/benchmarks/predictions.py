"""Whole calls, from an array or a DataFrame to the answer, against the peer's fastest way, on simulated rows."""

import math
import time
from collections import defaultdict
from functools import partial

import numpy as np
import pandas as pd
from hmmlearn import hmm
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from suite import em
from tests.benchmarks.measuring import ratio

SIZES = (1_000, 30_000, 1_000_000)
MIXTURES = [(2, 1, "full"), (2, 2, "diag"), (4, 2, "tied"), (8, 10, "full"), (16, 1, "spherical"), (2, 10, "diag")]
MIXTURES += [(16, 10, "diag"), (2, 40, "full"), (4, 40, "tied"), (16, 40, "diag"), (4, 40, "spherical")]
# States, emission, columns and sequences.
CHAINS = [(k, emission, 1, 1) for k in (2, 4, 8, 16) for emission in ("diag", "Poisson", "categorical")]
CHAINS += [(2, "full", 2, 1), (4, "full", 10, 1), (2, "diag", 40, 1), (4, "diag", 1, 10), (2, "categorical", 1, 10)]
STATES = 6


def fastest(calls, budget=0.02):
    """Each call's least processor time, taken in turns."""
    times, spent = [math.inf] * len(calls), 0.0
    for turn in range(200):
        for at, call in enumerate(calls):
            started = time.process_time()
            call()
            times[at] = min(times[at], took := time.process_time() - started)
            spent += took
        if turn and spent > budget:
            break
    return times


def gaussians(k, d, form, stream):
    """Means, whole covariances, and the covariances as the peers take them."""
    roots, variances = stream.normal(0, 0.5 / d**0.5, (k, d, d)), stream.uniform(0.5, 2, (k, d))
    full = roots @ roots.swapaxes(1, 2) + np.eye(d)
    whole, own = {
        "full": (full, full),
        "tied": (full[[0] * k], full[0]),
        "diag": (variances[:, :, None] * np.eye(d), variances),
        "spherical": (variances[:, :1, None] * np.eye(d), variances[:, 0]),
    }[form]
    return stream.normal(0, 3, (k, d)), whole, own


def mixture_calls(rows, k, d, form):
    stream, names = np.random.default_rng(0), [f"x{at}" for at in range(d)]
    (means, whole, own), peer = gaussians(k, d, form, stream), GaussianMixture(k, covariance_type=form)
    x = means[stream.integers(k, size=rows)] + stream.normal(size=(rows, d))
    peer.weights_, peer.means_ = np.full(k, 1 / k), means
    whole_form = form in ("full", "tied")
    peer.precisions_cholesky_ = np.linalg.inv(np.linalg.cholesky(own)).swapaxes(-1, -2) if whole_form else own**-0.5
    model = em.Mixture.of(peer.weights_, columns=names, means=means, covariances=whole)
    inputs, name = {"array": x, "DataFrame": pd.DataFrame(x, columns=names)}, f"k = {k}, d = {d}, {form}"
    for ours, theirs in (
        ("labels", "predict"),
        ("responsibilities", "predict_proba"),
        ("log_density", "score_samples"),
    ):
        yield (
            f"`{ours}` against scikit-learn's `{theirs}`",
            name,
            getattr(model, ours),
            inputs,
            [partial(getattr(peer, theirs), x)],
        )
    yield (
        "`density` against the exponential of that",
        name,
        model.density,
        inputs,
        [lambda: np.exp(peer.score_samples(x))],
    )


def chain_calls(rows, k, emission, d, sequences):
    stream, names, states = np.random.default_rng(0), [f"x{at}" for at in range(d)], np.arange(rows) // 25 % k
    if emission == "Poisson":
        rates = 2.0 + 5 * np.arange(k)[:, None]
        x, own, kind, theirs = stream.poisson(rates[states]), {"rates": rates}, hmm.PoissonHMM, {"lambdas_": rates}
    elif emission == "categorical":
        table = stream.dirichlet(np.ones(STATES), k)
        x = (table.cumsum(axis=1)[states, :-1] < stream.random((rows, 1))).sum(axis=1, keepdims=True)
        own, kind, theirs = {"probabilities": table}, hmm.CategoricalHMM, {"emissionprob_": table}
    else:
        means, whole, spreads = gaussians(k, d, emission, stream)
        x, own = means[states] + stream.normal(size=(rows, d)), {"means": means, "covariances": whole}
        kind, theirs = partial(hmm.GaussianHMM, covariance_type=emission), {"means_": means, "covars_": spreads}
    initial, moves = np.full(k, 1 / k), 0.9 * np.eye(k) + 0.1 * stream.dirichlet(np.ones(k), k)
    model, peers = (
        em.HMM.of(initial, moves, columns=names, **own),
        [kind(k, implementation=x) for x in ("scaling", "log")],
    )
    for peer in peers:
        for attribute, value in {"startprob_": initial, "transmat_": moves, **theirs}.items():
            setattr(peer, attribute, value)
    inputs, lengths = {"array": x, "DataFrame": pd.DataFrame(x, columns=names)}, None
    name = f"k = {k}, d = {d}, {emission}"
    if sequences > 1:
        lengths, name = [rows // sequences] * sequences, f"{name}, {sequences} sequences"
        long = inputs["DataFrame"].assign(unit=np.repeat(range(sequences), lengths))
        inputs = {"list of arrays": np.split(x, sequences), "DataFrame": long}
    pairs = {"viterbi": "predict", "smooth": "predict_proba", "log_likelihood": "score", "filter": "score"}
    for ours, their in pairs.items():
        call = partial(_by_unit, getattr(model, ours)) if sequences > 1 else getattr(model, ours)
        # Viterbi is the same in both implementations. Otherwise logarithms can only win on short data.
        used = peers if ours != "viterbi" and rows <= SIZES[0] else peers[:1]
        yield (
            f"`{ours}` against hmmlearn's `{their}`",
            name,
            call,
            inputs,
            [partial(getattr(peer, their), x, lengths) for peer in used],
        )


def _by_unit(method, series):
    return method(series, sequence="unit" if isinstance(series, pd.DataFrame) else None)


def agree(measure, ours, theirs):
    if "filter" in measure:  # The peer has no such answer. The tests check it by enumeration.
        return np.allclose(ours.sum(axis=1), 1)
    if "viterbi" in measure:  # Paths through counts or labels can tie.
        return np.mean(ours.to_numpy() == theirs) > 0.99
    return np.allclose(ours, theirs, rtol=1e-7, atol=1e-5 if "smooth" in measure else 1e-10)


def races(rows, mixtures=MIXTURES, chains=CHAINS):
    """Each call, its shape, our time and theirs."""
    for calls, shapes in ((mixture_calls, mixtures), (chain_calls, chains)):
        for shape in shapes:
            for measure, name, call, inputs, peers in calls(rows, *shape):
                expected = peers[0]()
                assert all(agree(measure, call(x), expected) for x in inputs.values()), (measure, name)
                times = fastest([*(partial(call, x) for x in inputs.values()), *peers])
                for form, ours in zip(inputs, times, strict=False):
                    yield measure, f"{name}, {form}", ours, min(times[len(inputs) :])


def speed():
    found = defaultdict(list)
    with threadpool_limits(1):
        for rows in SIZES:
            for measure, name, ours, theirs in races(rows):
                found[measure, rows].append((theirs / ours, name, ours, theirs))
    for measure in dict.fromkeys(measure for measure, _ in found):
        for rows in SIZES:
            _, name, ours, theirs = min(own := found[measure, rows])
            result = f"{ratio(ours, theirs)}; the median is {np.median([x[0] for x in own]):.1f}×"
            yield f"{measure}, {rows:,} rows, at worst ({name})", "2×", result
