"""Simulated networks that are full of zeros."""

from itertools import combinations_with_replacement, product

import numpy as np

from suite import graphs


def pedigree(width, generations, alleles=3, seed=0, typed=1.0):
    """Random mating with Mendelian tables, and the simulated genotypes of a share of those who have no children."""
    rng, genotypes = np.random.default_rng(seed), list(combinations_with_replacement(range(alleles), 2))
    mendel = np.zeros([len(genotypes)] * 3)
    for (i, mother), (j, father) in product(enumerate(genotypes), repeat=2):
        for pair in product(mother, father):
            mendel[i, j, genotypes.index(tuple(sorted(pair)))] += 0.25
    founder = np.array([1 + (a != b) for a, b in genotypes]) / alleles**2
    names = [f"p{g}_{k}" for g in range(generations) for k in range(width)]
    parents = {
        f"p{g}_{k}": [f"p{g - 1}_{x}" for x in rng.choice(width, 2, replace=False)]
        for g in range(1, generations)
        for k in range(width)
    }
    states = {name: [f"{a}/{b}" for a, b in genotypes] for name in names}
    network = graphs.BayesianNetwork.from_arrays(
        states, parents, {x: mendel if x in parents else founder for x in names}
    )
    return network, leaf_evidence(network, seed, typed)


def leaf_evidence(network, seed=0, share=1.0):
    case, rng = network.sample(1, rng=seed).to_frame().iloc[0], np.random.default_rng(seed)
    inner = dict(network.edges)
    return {name: case[name] for name in network.variables if name not in inner and rng.random() < share}


def colouring(size, degree, colours, seed=0):
    """Neighbours must differ, in a random graph that has some colouring."""
    rng = np.random.default_rng(seed)
    planted, edges = rng.integers(colours, size=size), set()
    while len(edges) < size * degree / 2:
        one, other = sorted(rng.choice(size, 2, replace=False).tolist())
        if planted[one] != planted[other]:
            edges.add((one, other))
    return graphs.MarkovNetwork([(edge, 1 - np.eye(colours)) for edge in sorted(edges)])


def all_possible(network, draws):
    """Whether no factor is 0 at any draw that has weight."""
    frame = draws.to_frame()
    frame = frame[frame["weight"] > 0] if "weight" in frame else frame
    codes = {name: np.array([states.index(x) for x in frame[name]]) for name, states in network.states.items()}
    return len(frame) > 0 and all(x.values[tuple(codes[name] for name in x.variables)].all() for x in network.factors)
