"""Gibbs sampling."""

import math

import numpy as np

from suite.core.progress import progress
from suite.core.random import generator
from suite.graphs.inference.sampling.draws import Draws, empty_codes
from suite.graphs.inference.sweeps.walker import Walker
from suite.graphs.model.evidence import Observed
from suite.graphs.model.logs import LogModel


def sample(observed: Observed, n: int, chains: int, burn_in: int, block: bool, seed: int) -> Draws:
    """Chains start evenly over the possible assignments, so that ones which get stuck disagree."""
    walker, length = Walker(LogModel.of(observed), block), math.ceil(n / chains)
    codes, scores, done = empty_codes(observed.network, chains * length), np.empty(chains * length), 0
    runs, kept, dropped = (1, chains * length, 0) if walker.independent else (chains, length, burn_in)
    with progress("Sampling", runs * (kept + dropped)) as advance:
        for stream in generator(seed).spawn(runs):
            if not walker.scatter(stream):
                raise observed.impossible()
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
    return Draws(observed, "gibbs", seed, codes, n, chain_scores=scores.reshape(chains, length), note=note)
