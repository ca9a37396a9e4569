"""Choosing a sampler, and running it."""

from __future__ import annotations

from suite.core.arguments import whole
from suite.core.errors import SuiteError
from suite.core.names import option
from suite.core.random import Seed, seed_of
from suite.graphs.inference.sampling import ancestral, gibbs
from suite.graphs.inference.sampling.draws import Draws
from suite.graphs.model.evidence import Observed

METHODS = ("auto", "forward", "rejection", "likelihood-weighting", "importance", "gibbs")
MAX_CELLS = 2 * 10**9


def sample(
    observed: Observed, n: int, method: str, proposal: object, chains: int, burn_in: int, block: bool, rng: Seed
) -> Draws:
    network, method = observed.network, option(method, METHODS, "sampling method")
    n, seed = whole(n, "n", 1, MAX_CELLS // max(len(network.cards), 20)), seed_of(rng)
    chains, burn_in = whole(chains, "chains", 2, 1000), whole(burn_in, "burn_in")
    if proposal is not None and method not in ("auto", "importance"):
        raise SuiteError(f"A proposal is for method='importance', not {method!r}.")
    if proposal is not None or method == "importance":
        return ancestral.importance(observed, n, proposal, seed)
    if method == "forward" and observed.variables:
        raise SuiteError("Forward sampling takes no evidence. Leave method= out, or use 'rejection' or 'gibbs'.")
    if method == "forward" or (method == "auto" and network.directed and not observed.variables):
        return ancestral.forward(observed, n, seed)
    if method == "rejection":
        return ancestral.rejection(observed, n, seed)
    if method == "likelihood-weighting":
        return ancestral.likelihood_weighting(observed, n, seed)
    return gibbs.sample(observed, n, chains, burn_in, block, seed, weighted=method == "auto")
