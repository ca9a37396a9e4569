"""How often the 95% intervals of mixtures and HMMs hold the truth, on simulated data."""

import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from itertools import permutations
from multiprocessing import get_context

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from suite import em
from tests.benchmarks.measuring import span
from tests.conftest import SHARED

AHEAD, FUTURES, SLOPE = 5, 400, 1.0
TILTED = [[1, 0.5], [0.5, 1]]
STICKY = [[0.9, 0.1], [0.2, 0.8]]


@dataclass
class Design:
    model: object
    rows: int
    replicates: int
    holes: float = 0
    covariate: bool = False  # It adds SLOPE to the log odds of component 1.


def pair(gap):
    return em.Mixture.of([0.6, 0.4], means=[0, gap], covariances=[1, 1])


def regimes(gap):
    return em.HMM.of([2 / 3, 1 / 3], STICKY, means=[0, gap], covariances=[1, 1])


CLUSTERS = em.Mixture.of([0.5, 0.3, 0.2], means=[[0, 0], [5, 1], [1, 6]], covariances=[TILTED] * 3)
ANSWERS = {f"q{at}": [[p, 1 - p], [q, 1 - q]] for at, (p, q) in enumerate([(0.9, 0.2), (0.8, 0.1), (0.7, 0.3)] * 2)}
DESIGNS = {
    "3 separate clusters, 150 rows": Design(CLUSTERS, 150, 250),
    "3 clusters with 15% of cells empty, 300 rows": Design(CLUSTERS, 300, 150, holes=0.15),
    "2 components 3 sd apart, 300 rows": Design(pair(3), 300, 150),
    "2 latent classes, 300 rows": Design(em.Mixture.of([0.6, 0.4], probabilities=ANSWERS), 300, 300),
    "2 components and a covariate, 300 rows": Design(pair(5), 300, 250, covariate=True),
    "2 components 2.5 sd apart, 50,000 rows": Design(pair(2.5), 50_000, 200),
    "2 Gaussian states, 100 steps": Design(regimes(3), 100, 300),
    "2 Poisson states, 100 steps": Design(em.HMM.of([2 / 3, 1 / 3], STICKY, rates=[15, 26]), 100, 250),
    "2 states and a covariate, 300 steps": Design(regimes(4), 300, 150, covariate=True),
    "2 states 2 sd apart, 30,000 steps": Design(regimes(2), 30_000, 100),
}


def simulated(design, stream):
    """A table, the true parameters, and for a chain its last state."""
    model, n, chain = design.model, design.rows, isinstance(design.model, em.HMM)
    truth = {x: getattr(model, x) for x in ("weights", "transitions", "means", "rates") if hasattr(model, x)}
    if "means" in truth:
        truth["spreads"] = np.sqrt(np.diagonal(model.covariances, axis1=1, axis2=2))
    if hasattr(model, "probabilities"):
        truth["probabilities"] = np.hstack(list(model.probabilities.values()))
    if not design.covariate:
        table = model.sample(n, rng=stream)
        cells = table[list(model.columns)]
        return cells.mask(stream.random(cells.shape) < design.holes), truth, table[model.noun].iloc[-1]
    u, shares = stream.normal(size=n), model.transitions if chain else model.weights[None]
    odds, labels = np.log(shares[:, 1] / shares[:, 0]), [0]
    for chances, mark in zip(1 / (1 + np.exp(-odds - SLOPE * u[:, None])), stream.random(n), strict=True):
        labels.append(int(mark < chances[labels[-1] * chain]))
    truth["coefficients"] = np.array([[odds[0], SLOPE], [-odds[-1], -SLOPE]])[: 1 + chain]
    del truth["transitions" if chain else "weights"]
    return pd.DataFrame({"value": model.means[labels[1:], 0] + stream.normal(size=n), "u": u}), truth, labels[-1]


def replicate(task):
    """The share of each variable's intervals, and of the futures, that hold the truth."""
    design, stream = DESIGNS[task[0]], np.random.default_rng([list(DESIGNS).index(task[0]), task[1]])
    (table, truth, last), model = simulated(design, stream), design.model
    fitter, counts = em.fit_hmm if isinstance(model, em.HMM) else em.fit_mixture, "value" if "rates" in truth else None
    with threadpool_limits(1):
        fit = fitter(table, model.k, counts=counts, covariates=["u"] * design.covariate, restarts=4, rng=stream)
        arrays = fit.model.uncertainty.arrays
    key = next(x for x in ("means", "rates", "probabilities") if x in truth)
    orders = map(list, permutations(range(model.k)))
    order = min(orders, key=lambda x: abs(arrays[key].mean(axis=0) - truth[key][x]).sum())
    found = {"check": fit.model.uncertainty.check.passed}
    for name, x in truth.items():
        x = x if name == "coefficients" else x[np.ix_(order, order)] if name == "transitions" else x[order]
        low, high = np.quantile(arrays[name], [0.025, 0.975], axis=0)
        found[name] = ((low <= x) & (x <= high)).mean()
    if isinstance(model, em.HMM) and not design.covariate:
        onwards = replace(model, initial=model.transitions[last]).sample(AHEAD, sequences=FUTURES, rng=stream)
        futures = onwards["value"].to_numpy().reshape(FUTURES, AHEAD)
        for name, own in (("forecast", fit.model), ("plug-in", replace(fit.model, uncertainty=None))):
            ends = own.forecast(table, AHEAD)
            inside = (ends["value low"].to_numpy() <= futures) & (futures <= ends["value high"].to_numpy())
            found |= {f"{name} {step}": inside[:, step - 1].mean() for step in (1, AHEAD)}
    return found


def coverage(names=tuple(DESIGNS), workers=2):
    def share(values):
        return f"{values.mean():.1%} ± {values.sem():.1%}"

    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        for name in names:
            tasks = [(name, number) for number in range(DESIGNS[name].replicates)]
            found = pd.DataFrame(pool.map(replicate, tasks, chunksize=10))
            variables = [x for x in found if not x.startswith(("check", "forecast", "plug-in"))]
            text = ", ".join(f"{x} {share(found[x])}" for x in variables)
            yield f"{name} ({len(found)} fits)", "92-98%", f"{text}; {found['check'].mean():.0%} pass the check"
            for step in (1, AHEAD) if "forecast 1" in found else ():
                note = " (whole counts at the ends add to it)" * ("rates" in found)
                text = f"{share(found[f'forecast {step}'])}; {found[f'plug-in {step}'].mean():.1%} plugged in"
                yield f"Its forecast, {step} ahead{note}", "92-98%", text


def seconds():
    """The time of a default posterior."""
    faithful, quakes = (pd.read_csv(SHARED / "data" / "em" / f"{name}.csv") for name in ("faithful", "earthquakes"))
    election = pd.read_csv(SHARED / "data" / "tables" / "election.csv.gz")
    ratings = list(election.columns[:12])
    fits = {
        "Old Faithful, 2 components": lambda: em.fit_mixture(faithful[["eruptions", "waiting"]], 2, rng=0),
        "Earthquake counts, 3 states": lambda: em.fit_hmm(quakes.iloc[:, -1], 3, "poisson", rng=0),
        "Election, 3 classes and a covariate": lambda: em.fit_mixture(
            election, 3, columns=ratings, covariates="PARTY", rng=0
        ),
        "1,000,000 simulated rows, 3 clusters": lambda: em.fit_mixture(
            CLUSTERS.sample(1_000_000, rng=0), 3, columns=CLUSTERS.columns, rng=0
        ),
    }
    for name, fit in fits.items():
        fit().posterior()  # It loads the compiled code.
        uncertainty, started = fit().model.uncertainty, time.process_time()
        passed = uncertainty.check.passed
        yield f"Posterior: {name}", "", span(time.process_time() - started) + ", and fails its check" * (not passed)


def against_nuts():
    """Gibbs sampling against PyMC's sampler on ``to_pymc``, in standard deviations of the posterior."""
    import pymc as pm

    table, *_ = simulated(Design(pair(4), 300, 1, covariate=True), np.random.default_rng(0))
    fit = em.fit_mixture(table, 2, covariates="u", rng=0)
    theirs = pm.sample(1000, chains=4, cores=1, model=fit.to_pymc(), random_seed=0, progressbar=False).posterior
    ours = fit.posterior(4000, rng=0)
    pairs = [(ours[x].reshape(4000, -1), theirs[x].to_numpy().reshape(4000, -1)) for x in ours.draws]
    a, b = (np.hstack(x) for x in zip(*pairs, strict=True))
    yield (
        "Largest gap from NUTS in a mean",
        "0.15 sd",
        f"{(abs(a.mean(axis=0) - b.mean(axis=0)) / b.std(axis=0)).max():.2f} sd",
    )
    yield "Largest gap from NUTS in a standard deviation", "10%", f"{abs(a.std(axis=0) / b.std(axis=0) - 1).max():.0%}"
