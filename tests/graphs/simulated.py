"""Simulated tables with a known graph, and distances between graphs."""

import numpy as np
import pandas as pd

from suite.graphs.learning.search.graph import edges_of, graph_of
from suite.graphs.learning.search.patterns import pattern_of


def random_edges(size, rng, most=3):
    """Up to ``most`` parents each. The variables' numbers say nothing of their order."""
    order = rng.permutation(size).tolist()
    return [
        (order[parent], order[at])
        for at in range(1, size)
        for parent in rng.choice(at, min(at, rng.integers(most + 1)), replace=False)
    ]


def _families(size, edges):
    """Parents first, given edges in the order of ``random_edges``."""
    parents = {}
    for parent, child in edges:
        parents.setdefault(child, []).append(parent)
    return {child: [] for child in range(size) if child not in parents} | parents


def labelled(size, rows, seed, states=(2, 4), most=3):
    """The edges, and a table of categories whose columns are named by their numbers."""
    rng = np.random.default_rng(seed)
    edges, cards = random_edges(size, rng, most), rng.integers(states[0], states[1] + 1, size)
    codes = np.zeros((size, rows), np.int8)
    for child, parents in _families(size, edges).items():
        table = rng.dirichlet([0.5 if parents else 5] * cards[child], cards[parents]).cumsum(axis=-1)
        codes[child] = (rng.random((rows, 1)) > table[tuple(codes[parents])][..., :-1]).sum(axis=1)
    columns = {str(at): pd.Categorical.from_codes(codes[at], list("abcdefgh"[: cards[at]])) for at in range(size)}
    return [(str(a), str(b)) for a, b in edges], pd.DataFrame(columns)


def measured(size, rows, seed, most=3):
    """The edges of a linear Gaussian network, and a row of values for each variable."""
    rng = np.random.default_rng(seed)
    edges, values = random_edges(size, rng, most), rng.normal(size=(size, rows))
    for child, parents in _families(size, edges).items():
        values[child] += (rng.uniform(0.4, 1, len(parents)) * rng.choice([-1, 1], len(parents))) @ values[parents]
        values[child] /= values[child].std()
    return edges, values


def skeleton(edges):
    return set(map(frozenset, edges))


def distances(names, one, other):
    """The pairs that differ between the CPDAGs, between the DAGs, and between the skeletons."""
    at = {name: place for place, name in enumerate(names)}
    one, other = ({(at[a], at[b]) for a, b in edges} for edges in (one, other))
    first, second = (set(edges_of(pattern_of(graph_of(len(at), edges)))) for edges in (one, other))
    return len(skeleton(first ^ second)), len(skeleton(one ^ other)), len(skeleton(one) ^ skeleton(other))
