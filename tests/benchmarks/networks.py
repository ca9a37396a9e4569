import gzip
import subprocess
import sys
import tempfile
from unittest import mock

import numpy as np
import pandas as pd
import pyagrum as gum
from scipy.sparse import csgraph

from suite import graphs
from suite.core.quiet import quiet
from tests.benchmarks.measuring import race, ratio, seconds, span
from tests.conftest import SHARED

with quiet():
    from pgmpy.factors.discrete import State
    from pgmpy.inference import VariableElimination
    from pgmpy.readwrite import BIFReader
    from pgmpy.sampling import BayesianModelSampling

ROWS = 10_000
TARGETS = {"alarm": "LVFAILURE", "hepar2": "Cirrhosis", "win95pts": "PrtOn", "pathfinder": "Fault", "andes": "GOAL_2"}


def path(name):
    return SHARED / f"data/networks/{name}.bif.gz"


def to_agrum(network):
    model = gum.BayesNet()
    for name, states in network.states.items():
        model.add(gum.LabelizedVariable(name, "", list(map(str, states))))
    for edge in network.edges:
        model.addArc(*edge)
    for name, factor in zip(network.variables, network.factors, strict=True):
        order = [factor.variables.index(variable) for variable in reversed(model.cpt(name).names)]
        model.cpt(name).fillWith(factor.values.transpose(order).ravel().tolist())
    return model


def leaf_evidence(network, rows):
    leaves = sorted(set(network.variables) - {parent for parent, _ in network.edges})
    frame = network.sample(rows, rng=0).to_frame()[leaves].astype(object)
    return frame.mask(np.random.default_rng(0).random(frame.shape) < 0.2)


def as_dicts(frame):
    return [{name: state for name, state in row.items() if not pd.isna(state)} for row in frame.to_dict("records")]


def scoring(name):
    network, target = graphs.read(path(name)), TARGETS[name]
    frame = leaf_evidence(network, ROWS)
    cases, answers = as_dicts(frame.head(200)), {}
    elimination, lazy = VariableElimination(network.to_pgmpy()), gum.LazyPropagation(to_agrum(network))
    lazy.addTarget(target)

    def ours():
        network.model.cache.clear()
        answers["ours"] = network.predict_proba(frame, target).to_numpy()[: len(cases)]

    def pgmpy():
        answers["peer"] = [elimination.query([target], case, show_progress=False).values for case in cases]

    def pyagrum():
        answers["peer"] = []
        for case in cases:
            lazy.setEvidence(case)
            answers["peer"].append(lazy.posterior(target).tolist())

    small = name in ("alarm", "hepar2", "win95pts")
    for peer, label, goal in [(pgmpy, "pgmpy", "500×")] * small + [(pyagrum, "pyAgrum", "75×" if small else "12×")]:
        mine, theirs = race(ours, peer)
        np.testing.assert_allclose(answers["ours"], answers["peer"], atol=1e-6)
        yield f"{name}: 10,000 rows, against {label}", goal, ratio(mine, theirs * ROWS / len(cases))
    lazy.addAllTargets()

    def all_marginals():
        for case in cases[:50]:
            lazy.setEvidence(case)
            [lazy.posterior(variable) for variable in network.variables]

    times = race(lambda: [dict(network.marginals(case)) for case in cases[:50]], all_marginals)
    yield f"{name}: all marginals 50 times, against pyAgrum", "1×", ratio(*times)
    if small:
        times = race(lambda: [network.query(target, case, engine="compiled") for case in cases], pgmpy)
        yield f"{name}: 200 single queries on the compiled engine, against pgmpy", "0.5×", ratio(*times)


def single_queries(name):
    network, rng = graphs.read(path(name)), np.random.default_rng(0)
    picks = (rng.choice(network.variables, 6, replace=False).tolist() for _ in range(200))
    cases = network.sample(200, rng=0).to_frame().to_dict("records")
    jobs = [(target, {x: case[x] for x in seen}) for (target, *seen), case in zip(picks, cases, strict=True)]
    lazy = gum.LazyPropagation(to_agrum(network))

    def theirs():
        for target, evidence in jobs:
            lazy.setEvidence(evidence)
            lazy.setTargets({target})
            yield lazy.posterior(target).toarray()[0]

    def ours():
        return [network.query(*job, engine="compiled").values[0] for job in jobs]

    np.testing.assert_allclose(ours(), list(theirs()), atol=1e-6)
    return (
        f"{name}: 200 different queries with five findings, against pyAgrum",
        "2×",
        ratio(*race(ours, lambda: list(theirs()), 5)),
    )


def interactive():
    yield from map(single_queries, TARGETS)
    network = graphs.read(path("alarm"))
    cases, elimination = as_dicts(leaf_evidence(network, 200)), VariableElimination(network.to_pgmpy())
    times = race(
        lambda: [network.query("LVFAILURE", case) for case in cases],
        lambda: [elimination.query(["LVFAILURE"], case, show_progress=False) for case in cases],
    )
    yield "alarm: 200 queries on the default engine, against pgmpy alone", "", ratio(*times)

    def command(*words):
        return lambda: subprocess.run([sys.executable, "-c", *map(str, words)], check=True, capture_output=True)

    suite, pandas = "from suite.cli import main; main()", command("import pandas")
    yield (
        "`suite query` on alarm, against importing pandas",
        "0.5×",
        ratio(*race(command(suite, "query", path("alarm"), "BP"), pandas, 7)),
    )
    with tempfile.TemporaryDirectory() as folder:
        command(suite, "bandit", "create", store := f"{folder}/offers.db", "a", "b")()
        yield (
            "`suite bandit choose`, against importing pandas",
            "0.5×",
            ratio(*race(command(suite, "bandit", "choose", store), pandas, 7)),
        )


def exact():
    for name in TARGETS:
        yield from scoring(name)
    for name in ("alarm", "munin"):
        text = gzip.decompress(path(name).read_bytes()).decode()
        with quiet():
            times = race(
                lambda name=name: graphs.read(path(name)), lambda text=text: BIFReader(string=text).get_model(), 2
            )
        yield f"{name}: loading, against pgmpy", "20×", ratio(*times)


def approximate():
    for name in TARGETS:
        network = graphs.read(path(name))
        evidence = leaf_evidence(network, 1).iloc[0].dropna().head(8)
        assert network.mpe(evidence).optimal
        yield f"{name}: exact MPE", "under 1 s", span(seconds(lambda n=network, e=evidence: n.mpe(e)))
    alarm, evidence = graphs.read(path("alarm")), {"HISTORY": "TRUE", "CVP": "HIGH", "BP": "LOW"}
    sampler, given, n = BayesianModelSampling(alarm.to_pgmpy()), [State(*item) for item in evidence.items()], 100_000
    with quiet():
        times = race(lambda: alarm.sample(n, rng=0).to_frame(), lambda: sampler.forward_sample(n, show_progress=False))
        yield "100,000 forward draws, against pgmpy", "30×", ratio(*times)
        times = race(
            lambda: alarm.sample(n, evidence, method="likelihood-weighting", rng=0).to_frame(),
            lambda: sampler.likelihood_weighted_sample(given, n, show_progress=False),
        )
        yield "100,000 likelihood-weighted draws, against pgmpy", "30×", ratio(*times)
    model, sweeps = to_agrum(alarm), 3000

    def pyagrum():
        gibbs = gum.GibbsSampling(model)
        gibbs.setEvidence(evidence)
        gibbs.setNbrDrawnVar(len(alarm.variables) - len(evidence))
        gibbs.setDrawnAtRandom(False)
        gibbs.setBurnIn(0)
        gibbs.setEpsilon(1e-300)
        gibbs.setMinEpsilonRate(1e-300)
        gibbs.setMaxIter(sweeps)
        gibbs.makeInference()
        assert gibbs.nbrIterations() >= sweeps

    for block, label in ((False, "one variable at a time"), (True, "with the default blocks")):
        mine, theirs = race(
            lambda b=block: alarm.sample(n, evidence, method="gibbs", burn_in=0, block=b, rng=0).to_frame(), pyagrum
        )
        yield f"100,000 Gibbs sweeps {label}, against pyAgrum", "100×", ratio(mine, theirs * n / sweeps)
    y, x = np.mgrid[:512, :512]
    clean = np.sin(x / 25) * np.cos(y / 35) > 0.2
    noisy = clean + np.random.default_rng(0).normal(0, 0.7, clean.shape)
    unary = -((noisy[..., None] - [0, 1]) ** 2) / (2 * 0.7**2)
    with mock.patch.object(csgraph, "maximum_flow", wraps=csgraph.maximum_flow) as flow:
        assert graphs.GridModel(unary, 1.0).mpe().optimal
    times = race(lambda: graphs.GridModel(unary, 1.0).mpe(), lambda: csgraph.maximum_flow(*flow.call_args_list[0].args))
    yield "A 512 by 512 graph cut, against the bare max-flow call", "0.33×", ratio(*times)
