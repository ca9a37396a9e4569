"""Structure search, on rows simulated from published and from random networks."""

import subprocess
import sys

import pyagrum as gum

from suite import graphs
from suite.core.quiet import quiet
from tests.benchmarks.measuring import race, ratio, seconds, span
from tests.benchmarks.networks import path
from tests.conftest import ROOT
from tests.graphs.simulated import distances, labelled

WIDE = """
import time
from suite import graphs
from tests.graphs.simulated import distances, labelled
graphs.learn_structure(labelled(5, 100, 0)[1])
edges, table = labelled({columns}, 20_000, 0)
started = time.process_time()
found = graphs.learn_structure(table)
print(time.process_time() - started, len(edges), distances(table, found.edges, edges)[0])
print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])
"""


def published(name, rows=20_000):
    network = graphs.read(path(name))
    return network.edges, network.sample(rows, rng=0).to_frame()


def pyagrum(table, miic=False):
    learner = gum.BNLearner(table)
    if miic:
        learner.useMIIC()
    else:
        learner.useGreedyHillClimbing()
        learner.useScoreBIC()
        learner.useNoPrior()
    return [(learner.nameFromId(a), learner.nameFromId(b)) for a, b in learner.learnDAG().arcs()]


def bic(table, edges):
    return graphs.fit({name: [a for a, b in edges if b == name] for name in table}, table, prior=None).bic(table)


def speed():
    for name in ("alarm", "hepar2", "andes"):
        table, found = published(name)[1], {}
        times = race(
            lambda t=table, f=found: f.update(ours=graphs.learn_structure(t).edges),
            lambda t=table, f=found: f.update(theirs=pyagrum(t)),
            2 if name == "andes" else 5,
        )
        yield f"The default search on 20,000 rows of {name}, against pyAgrum's hill climb", "5×", ratio(*times)
        yield "Its BIC, and pyAgrum's", "no higher", " and ".join(f"{bic(table, x):,.0f}" for x in found.values())
    with quiet():
        from pgmpy.causal_discovery import HillClimbSearch

        table, peer = published("alarm")[1], HillClimbSearch("bic-d", return_type="dag", show_progress=False)
        times = race(lambda: graphs.learn_structure(table), lambda: peer.fit(table), 2)
    yield "The default search on alarm, against pgmpy's hill climb", "1×", ratio(*times)


def _compared(cases, target):
    totals = [[0] * 3, [0] * 3]

    def shown(both):
        return " against ".join("{} ({}, {})".format(*one) for one in both)

    for label, (edges, table) in cases:
        both = [distances(table, x, edges) for x in (graphs.learn_structure(table).edges, pyagrum(table, miic=True))]
        totals = [[a + b for a, b in zip(*pair, strict=True)] for pair in zip(totals, both, strict=True)]
        yield label, "", shown(both)
    yield "In total", target, shown(totals)


def accuracy():
    """Structural Hamming distance between CPDAGs (and DAGs, skeletons): ours against that of pyAgrum's MIIC."""
    names = ("alarm", "child", "hepar2", "win95pts", "andes")
    yield from _compared(((f"{name}, 20,000 rows", published(name)) for name in names), "lower")


def elsewhere():
    """The same, on other sizes and on random networks."""
    sizes = [(name, rows) for name in ("alarm", "child") for rows in (500, 200_000)]
    cases = [(f"{name}, {rows:,} rows", published(name, rows)) for name, rows in sizes]
    for rows, states in ((500, (2, 4)), (20_000, (2, 4)), (200_000, (2, 4)), (20_000, (8, 8)), (200_000, (8, 8))):
        label = f"30 random variables of up to {states[1]} states, {rows:,} rows"
        cases.append((label, labelled(30, rows, rows + states[1], states)))
    yield from _compared([case for case in cases if len(case[1][1]) < 200_000], "")
    for label, (edges, table) in cases:
        if len(table) == 200_000:  # MIIC takes minutes on so many rows.
            yield label, "", "{} ({}, {})".format(*distances(table, graphs.learn_structure(table).edges, edges))


def scale():
    for columns in (250, 500, 1000):
        script = [sys.executable, "-c", WIDE.format(columns=columns)]
        time, edges, distance, peak = map(float, subprocess.check_output(script, text=True, cwd=ROOT).split())
        result = f"{span(time)} and {peak / 1024:,.0f} MB; a distance of {distance:.0f} from {edges:,.0f} edges"
        yield f"{columns:,} random columns, 20,000 rows", "under 2 GB", result
    for method, columns in (("hill-climb", 1000), ("chow-liu", 1000), ("ges", 300), ("pc", 300)):
        table = labelled(columns, 20_000, 0)[1]
        time = seconds(lambda t=table, m=method: graphs.learn_structure(t, method=m))
        yield f"'{method}' on {columns:,} columns", "", span(time)
