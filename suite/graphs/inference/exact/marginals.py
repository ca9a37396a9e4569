"""Every variable's posterior at once."""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np

from suite.core.arrays import Array
from suite.core.errors import TooLarge
from suite.graphs.inference.exact import engines, queries
from suite.graphs.inference.exact.cases import Cases
from suite.graphs.model.evidence import Observed
from suite.graphs.model.network import Model

REUSABLE_OPERATIONS = 5_000_000  # Up to here, one program for all evidence beats planning for each.


def marginals(observed: Observed, engine: str = "compiled") -> list[Array]:
    network = observed.network
    if engines.checked(engine) == "compiled":
        try:
            return _in_one_pass(observed)
        except TooLarge:  # Too wide as a whole, a Bayesian network may still be narrow above each variable.
            if not network.directed:
                raise
    return [queries.query(observed, (at,), engine=engine).values for at in range(len(network.cards))]


def _in_one_pass(observed: Observed) -> list[Array]:
    network, reusable = observed.network, _reusable(observed.network)
    cases = reusable or Cases.cached(network, sorted(observed.variables), observed.hard, beliefs="variables")
    if reusable:
        starts = np.cumsum([0, *network.cards])
        likelihoods = [np.ones(starts[-1])]
        for at in observed.variables:
            likelihoods[0][starts[at] : starts[at + 1]] = observed.likelihood(at)
    else:
        likelihoods = [observed.likelihood(at) for at in cases.observed]
    log_mass, (_, *beliefs) = cases.run(likelihoods, 1)
    if log_mass[0] == -math.inf:
        raise observed.impossible()
    found, fixed = iter(beliefs), () if reusable else observed.hard
    return [observed.likelihood(at) if at in fixed else next(found)[:, 0] for at in range(len(network.cards))]


def _reusable(network: Model) -> Cases | None:
    """The program that takes any evidence, if the network is small enough for it."""
    if "any evidence" not in network.cache:
        cases = None
        with suppress(TooLarge):
            cases = Cases(network, range(len(network.cards)), beliefs="variables")
        network.cache["any evidence"] = cases if cases and cases.program.operations <= REUSABLE_OPERATIONS else None
    found: Cases | None = network.cache["any evidence"]
    return found
