import numpy as np

from suite import graphs
from suite.core.quiet import quiet
from tests.benchmarks.measuring import race, ratio, seconds, span
from tests.graphs.linear import coverage, fitted, random_cpds, simulated

with quiet():
    from pgmpy.models import LinearGaussianBayesianNetwork


def theirs_fitted(network, rows):
    model = LinearGaussianBayesianNetwork(network.edges)
    model.add_nodes_from(network.variables)
    return model.fit(rows)


def fit_and_predict(size, n):
    cpds = random_cpds(0, size)
    rows, network, answers = simulated(cpds, n, 0), graphs.GaussianNetwork(cpds), {}
    others = rows.drop(columns="v0")
    times = race(
        lambda: answers.update(ours=fitted(cpds, rows).predict(others, "v0")),
        lambda: answers.update(theirs=theirs_fitted(network, rows).predict(others)["v0"]),
    )
    assert np.allclose(answers["ours"], answers["theirs"], atol=1e-4)
    return ratio(*times)


def predict_with_holes(size, n):
    """pgmpy takes one pattern of empty cells at a time."""
    cpds = random_cpds(0, size)
    rows, network = simulated(cpds, n, 0, empty=0.1).drop(columns="v0"), graphs.GaussianNetwork(cpds)
    model, theirs = network.to_pgmpy(), np.empty(n)

    def by_pattern():
        for _, alike in rows.groupby([rows[name].isna() for name in rows]):
            theirs[alike.index] = model.predict(alike.dropna(axis=1))["v0"]

    times = race(lambda: network.predict(rows, "v0"), by_pattern)
    assert np.allclose(network.predict(rows, "v0"), theirs, atol=1e-4)
    return ratio(*times)


def sample(size, n):
    model = (network := graphs.GaussianNetwork(random_cpds(0, size))).to_pgmpy()
    return ratio(*race(lambda: network.sample(n, rng=0).to_frame(), lambda: model.simulate(n, seed=0)))


def fit_with_holes(size, n, empty):
    rows = simulated(cpds := random_cpds(0, size), n, 0, empty)
    return span(seconds(lambda: fitted(cpds, rows)))


def covered(empty, trials=2000):
    effect, terms = coverage(trials, 100, empty)
    return f"{effect:.1%} (standard error {(effect * (1 - effect) / trials) ** 0.5:.1%}); coefficients {terms:.1%}"


def speed():
    with quiet():
        yield "Fit and predict, 20 variables and 200,000 rows, against pgmpy", "1×", fit_and_predict(20, 200_000)
        yield "The same with 1,000 variables and 20,000 rows", "1×", fit_and_predict(1000, 20_000)
        yield "Predict 5,000 rows of 20 variables with 10% of cells empty", "10×", predict_with_holes(20, 5000)
        yield "Draw 100,000 rows of 100 variables", "1×", sample(100, 100_000)
    yield "Fit 20 variables and 100,000 rows with 10% of cells empty", "", fit_with_holes(20, 100_000, 0.1)
    yield "Fit 1,000 variables and 20,000 rows with 2% of cells empty", "", fit_with_holes(1000, 20_000, 0.02)
    yield "Coverage of an effect's 95% interval under confounding, 100 simulated rows", "93-97%", covered(0)
    yield "The same with 30% of cells empty", "93-97%", covered(0.3)
