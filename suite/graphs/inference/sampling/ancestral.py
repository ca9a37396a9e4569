"""Samplers that draw parents before children: forward, rejection, likelihood weighting and importance."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from suite.core.arrays import Array
from suite.core.compiled import kernel
from suite.core.errors import SuiteError, TooLarge, listing, shown
from suite.core.progress import progress
from suite.core.random import generator
from suite.graphs.inference.exact import queries
from suite.graphs.inference.sampling.draws import Draws, empty_codes
from suite.graphs.inference.sampling.evidence import too_rare
from suite.graphs.model.building import bayesian
from suite.graphs.model.evidence import Observed
from suite.graphs.model.network import Model, Scope, Table, topological
from suite.graphs.model.notation import parse_cpds

SLICE_CELLS = 2**21
TRIAL_CELLS = 3 * 10**7  # After this much work, the acceptance rate is judged.
REJECTION_CELLS = 10**9


@kernel
def draw_rows(cumulative: Array, rows: Array, rng: np.random.Generator, out: Array) -> None:
    for i in range(len(out)):
        uniform, chosen = rng.random(), 0
        for k in range(cumulative.shape[1] - 1):
            chosen += cumulative[rows[i], k] <= uniform
        out[i] = chosen


def _entries(network: Model, scope: Scope, codes: Array) -> Array:
    """Each draw's flat position in a table over the scope."""
    found = np.zeros(codes.shape[1], np.int32)
    for variable in scope:
        found *= network.cards[variable]
        found += codes[variable]
    return found


def _slices(network: Model, n: int, fixed: Mapping[int, int], rng: np.random.Generator) -> Iterator[Array]:
    """Draws in which the ``fixed`` variables are set, not drawn."""
    sums = [table.reshape(-1, table.shape[-1]).cumsum(axis=1) for table in network.tables]
    cumulative = [table / table[:, -1:] for table in sums]  # Exactly 1 from the last possible state on.
    size = min(max(SLICE_CELLS // len(network.cards), 1000), 2**15)
    order = network.positions(topological(network.parents))
    with progress("Sampling", n) as advance:
        for start in range(0, n, size):
            codes = empty_codes(network, min(size, n - start))
            for variable in order:
                if variable in fixed:
                    codes[variable] = fixed[variable]
                else:
                    rows = _entries(network, network.scopes[variable][:-1], codes)
                    draw_rows(cumulative[variable], rows, rng, codes[variable])
            yield codes
            advance(codes.shape[1])


def log_product(network: Model, pairs: Iterable[Table], codes: Array) -> Array:
    total = np.zeros(codes.shape[1])
    with np.errstate(divide="ignore"):
        for scope, table in pairs:
            total += np.log(table).ravel().take(_entries(network, scope, codes))
    return total


def _directed(network: Model) -> Model:
    try:
        return network if network.directed else queries.as_directed(network)
    except TooLarge as error:
        raise TooLarge(f"Can't draw this Markov network's variables in turn, so use method='gibbs'. {error}") from None


def forward(observed: Observed, n: int, seed: int) -> Draws:
    codes = np.hstack(list(_slices(_directed(observed.network), n, {}, generator(seed))))
    return Draws(observed, "forward", seed, codes, n)


def rejection(observed: Observed, n: int, seed: int) -> Draws:
    network, rng, kept, accepted, tried = _directed(observed.network), generator(seed), [], 0, 0
    if any(not likelihood.any() for likelihood in observed.soft.values()):
        raise observed.impossible()
    most = max(REJECTION_CELLS // len(network.cards), 10 * n)
    for codes in _slices(network, 2 * most, {}, rng):
        fits = np.ones(codes.shape[1], dtype=bool)
        for variable, state in observed.hard.items():
            fits &= codes[variable] == state
        for variable, likelihood in observed.soft.items():
            fits &= rng.random(len(fits)) * likelihood.max() < likelihood[codes[variable]]
        kept.append(codes[:, fits])
        accepted, tried = accepted + kept[-1].shape[1], tried + len(fits)
        if accepted >= n:
            break
        if tried >= most or (tried * len(network.cards) > TRIAL_CELLS and accepted * most < n * tried):
            raise too_rare(observed, f"{accepted:,} of {tried:,} draws matched {observed.described()}", bool(accepted))
    rate = accepted / tried
    scale = queries.log_partition(observed.network) + sum(math.log(x.max()) for x in observed.soft.values())
    estimate = math.log(rate) + scale, math.sqrt((1 - rate) / accepted)
    note = f"{rate:.3%} of draws were accepted."
    return Draws(observed, "rejection", seed, np.hstack(kept)[:, :n], n, mass=estimate, note=note)


def likelihood_weighting(observed: Observed, n: int, seed: int) -> Draws:
    network = _directed(observed.network)
    pairs = [*(network.scoped[at] for at in observed.hard), *observed.likelihoods]
    parts = list(_slices(network, n, observed.hard, generator(seed)))
    log_weights = np.concatenate([log_product(network, pairs, codes) for codes in parts])
    tops = [table.given(observed.hard).values.max() for table in pairs]
    if not all(tops):
        raise observed.impossible()
    scale = queries.log_partition(observed.network)
    return _weighted(
        observed, "likelihood-weighting", seed, parts, log_weights + scale, float(np.log(tops).sum()) + scale
    )


def importance(observed: Observed, n: int, proposal: object, seed: int) -> Draws:
    network, proposed = observed.network, _completed(observed, proposal)
    target = [*network.scoped, *observed.likelihoods]
    drawn = [table for at, table in enumerate(proposed.scoped) if at not in observed.hard]
    parts = list(_slices(proposed, n, observed.hard, generator(seed)))
    log_weights = [log_product(network, target, codes) - log_product(network, drawn, codes) for codes in parts]
    return _weighted(observed, "importance", seed, parts, np.concatenate(log_weights), math.inf)


def _weighted(
    observed: Observed, method: str, seed: int, parts: list[Array], log_weights: Array, ceiling: float
) -> Draws:
    if log_weights.max() == -math.inf:
        raise too_rare(observed, f"all {len(log_weights):,} draws have a weight of 0")
    return Draws(observed, method, seed, np.hstack(parts), len(log_weights), log_weights, log_ceiling=ceiling)


def _completed(observed: Observed, proposal: object) -> Model:
    """The proposal over all the variables. Those that it leaves out keep their CPD or, having none, are uniform."""
    network = observed.network
    given = (
        bayesian(*parse_cpds(proposal, {})) if isinstance(proposal, Mapping) else getattr(proposal, "model", proposal)
    )
    if given is not None and not (isinstance(given, Model) and given.directed):
        raise SuiteError(f"A proposal is a BayesianNetwork or a dict of its tables, not {shown(proposal)}.")
    if network.directed:
        parents, tables = dict(network.parents), dict(zip(network.variables, network.tables, strict=True))
    else:
        parents = {}
        tables = {name: np.full(card, 1 / card) for name, card in zip(network.variables, network.cards, strict=True)}
    for factor in given.factors if given else ():
        family = [network.variables[network.position(name)] for name in factor.variables]
        table = factor.aligned({own: network.states[name] for own, name in zip(factor.variables, family, strict=True)})
        parents[family[-1]], tables[family[-1]] = tuple(family[:-1]), table
        needed = not table.all() and network.position(family[-1]) not in observed.hard
        if needed and queries.query(observed, network.targets(family)).values[table == 0].any():
            raise SuiteError(
                f"The proposal's table over {listing(family)} rules out a case that the network allows, which would "
                "bias every estimate. Give that case a probability above 0."
            )
    return bayesian(network.states, parents, tables)
