"""Random linear Gaussian networks, and their answers from the covariance matrix."""

import numpy as np
import pandas as pd

from suite import graphs


def random_cpds(seed, size=None):
    rng = np.random.default_rng(seed)
    names = [f"v{at}" for at in range(size or rng.integers(2, 8))]
    cpds = {}
    for at, name in enumerate(names):
        parents = [names[x] for x in rng.permutation(at)[: rng.integers(4)]]
        slopes = {x: rng.choice([-1, 1]) * rng.uniform(0.3, 0.9) for x in parents}
        cpds[name] = {"intercept": rng.normal(0, 3), "slopes": slopes, "sd": rng.uniform(0.5, 2)}
    return {name: cpds[name] for name in rng.permutation(names).tolist()}


def joint(cpds):
    names = list(cpds)
    slopes = np.array([[cpds[child].get("slopes", {}).get(parent, 0) for parent in names] for child in names])
    inverse = np.linalg.inv(np.eye(len(names)) - slopes)
    covariance = inverse * [cpd["sd"] ** 2 for cpd in cpds.values()] @ inverse.T
    mean = inverse @ [cpd.get("intercept", 0) for cpd in cpds.values()]
    return pd.Series(mean, names), pd.DataFrame(covariance, names, names)


def conditional(cpds, evidence, do=None):
    mean, covariance = joint(cpds | {name: {"intercept": x, "sd": 0} for name, x in (do or {}).items()})
    seen = list(evidence)
    gain = covariance[seen].to_numpy() @ np.linalg.inv(covariance.loc[seen, seen])
    shift = np.array([evidence[name] - mean[name] for name in seen])
    return mean + gain @ shift, covariance - gain @ covariance.loc[seen].to_numpy()


def simulated(cpds, n, seed, empty=0.0):
    rng, (mean, covariance) = np.random.default_rng(seed), joint(cpds)
    rows = pd.DataFrame(rng.multivariate_normal(mean, covariance, n, method="cholesky"), columns=list(cpds))
    return rows.mask(rng.random(rows.shape) < empty)


def fitted(cpds, rows, **options):
    return graphs.fit(
        {name: list(cpd.get("slopes", ())) for name, cpd in cpds.items()}, rows, kind="gaussian", **options
    )


def cpds_of(network):
    estimates = {name: network.cpd(name)["estimate"] for name in network.variables}
    return {
        name: {"intercept": x.iloc[0], "slopes": x.iloc[1:-1].to_dict(), "sd": x.iloc[-1]}
        for name, x in estimates.items()
    }


CONFOUNDED = {
    "age": {"intercept": 50, "sd": 10},
    "dose": {"intercept": 1, "slopes": {"age": 0.1}, "sd": 1},
    "level": {"slopes": {"dose": 2}, "sd": 1.5},
    "pressure": {"intercept": 90, "slopes": {"age": 0.8, "dose": -1, "level": -1.5}, "sd": 4},
}


def coverage(trials, n, empty):
    """How often the effect's interval, and each coefficient's, holds the truth."""
    effects, terms = [], []
    truth = graphs.GaussianNetwork(CONFOUNDED).summary()["estimate"]
    for seed in range(trials):
        network = fitted(CONFOUNDED, simulated(CONFOUNDED, n, seed, empty))
        low, high = np.quantile(network.effect("dose", "pressure", rng=seed)["difference"], [0.025, 0.975])
        effects.append(low < -4 < high)
        terms.append(truth.between((table := network.summary())["low"], table["high"]))
    return np.mean(effects), np.mean(terms)
