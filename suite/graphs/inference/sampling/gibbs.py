"""Gibbs sampling."""

import math

import numpy as np

from suite.core.progress import progress
from suite.core.random import generator
from suite.graphs.inference.sampling import guided
from suite.graphs.inference.sampling.draws import Draws, empty_codes
from suite.graphs.inference.sampling.evidence import start_for
from suite.graphs.inference.sweeps.walker import Walker
from suite.graphs.model.evidence import Observed
from suite.graphs.model.logs import LogModel


def sample(observed: Observed, n: int, chains: int, burn_in: int, block: bool, seed: int, weighted: bool) -> Draws:
    """Chains start far apart among the possible assignments, so that ones which get stuck disagree.

    Where zeros could trap a chain, exact draws are made if they are affordable. Failing that, and if ``weighted``
    draws will do, importance sampling is tried first.
    """
    model, rng, length = LogModel.of(observed), generator(seed), math.ceil(n / chains)
    start, walker = start_for(observed, model, rng), Walker(model, block)
    if not walker.reaches_all and (draws := guided.sample(observed, n, seed, weighted)):
        return draws
    codes, scores, done = empty_codes(observed.network, chains * length), np.empty(chains * length), 0
    runs, kept, dropped = (1, chains * length, 0) if walker.independent else (chains, length, burn_in)
    with progress("Sampling", runs * (kept + dropped)) as advance:
        for stream in rng.spawn(runs):
            walker.move_to(start if walker.reaches_all else start_for(observed, model, stream))
            walker.scatter(stream)
            for part, _ in walker.draw(dropped, stream, record=False):
                advance(len(part))
            for part, path in walker.draw(kept, stream, record=True):
                codes[:, done : done + len(part)], scores[done : done + len(part)] = path.T, part
                done += len(part)
                advance(len(part))
    for variable, state in observed.hard.items():
        codes[variable] = state
    if walker.independent:
        note = "Every connected part fits in one block, so the draws are exact and independent."
        return Draws(observed, "gibbs", seed, codes[:, :n], n, note=note)
    blocked = sum(len(block.variables) for block in walker.blocks)
    note = f"{chains} chains, each after {burn_in:,} sweeps of burn-in; {blocked:,} variables are redrawn in blocks."
    by_chain = scores.reshape(chains, length)
    return Draws(observed, "gibbs", seed, codes, n, chain_scores=by_chain, note=note, reaches_all=walker.reaches_all)
