"""Draws that follow an elimination backwards, so that each variable already takes the evidence into account.

They are exact where the elimination is affordable. Elsewhere its buckets are split, and weights make up the difference.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from suite.core.arrays import Array
from suite.core.progress import progress
from suite.core.random import generator
from suite.graphs.inference.exact import elimination, minibuckets, ordering
from suite.graphs.inference.exact.plan import Plan
from suite.graphs.inference.sampling.ancestral import draw_rows, log_product
from suite.graphs.inference.sampling.draws import Draws, empty_codes
from suite.graphs.model.evidence import Observed
from suite.graphs.model.network import Table, logarithm, topological
from suite.prob import weights

MOST_ENTRIES = 6 * 10**7  # Of all the buckets together.
MOST_TABLES = 30_000  # Past this, even ordering them is slow.
SLICE_DRAWS = 2**13


def sample(observed: Observed, n: int, seed: int, weighted: bool) -> Draws | None:
    """None if the draws would need weights, and those aren't wanted or collapse."""
    network, tables = observed.network, observed.conditioned()
    if len(tables) > MOST_TABLES:
        return None
    scopes = [table.scope for table in tables]
    order = ordering.best_order(network.cards, scopes)
    exact = not order.excess and order.cost <= MOST_ENTRIES
    if not exact and not weighted:
        return None
    variables, most = minibuckets.completed(order, scopes), 0 if exact else MOST_ENTRIES // 16
    while sum((plan := Plan(network.cards, scopes, variables, most)).sizes) > MOST_ENTRIES and most > 4:
        most //= 4
    buckets = minibuckets.eliminate(plan, elimination.as_logs(tables), maximise=False)
    assert buckets
    steps = dict(reversed(buckets.used.items()))
    for at in network.positions(topological(network.parents)) if network.directed else ():
        if at not in steps and at not in observed.hard:  # With no evidence below it, its own CPD is its posterior.
            steps[at] = elimination.as_logs([network.scoped[at]])
    codes, log_proposal, rng = empty_codes(network, n), np.zeros(n), generator(seed)
    for at, state in observed.hard.items():
        codes[at] = state
    with progress("Sampling", n) as advance:
        for start in range(0, n, SLICE_DRAWS):
            part = slice(start, start + SLICE_DRAWS)
            for at, logs in steps.items():
                log_proposal[part] += _draw(at, logs, codes[:, part], rng)
            advance(min(SLICE_DRAWS, n - start))
    if exact:
        note = "The variables are drawn as one block, by elimination, so the draws are exact and independent."
        return Draws(observed, "gibbs", seed, codes, n, note=note)
    log_weights = log_product(network, [*network.scoped, *observed.likelihoods], codes) - log_proposal
    if log_weights.max() == -math.inf or weights.check_collapse(weights.normalised(log_weights)).invalidates:
        return None
    return Draws(observed, "importance", seed, codes, n, log_weights, note="The proposal comes from mini-buckets.")


def _draw(variable: int, logs: Sequence[Table], codes: Array, rng: np.random.Generator) -> Array:
    """Draw a variable from the product of tables whose other variables are drawn. Returns each draw's log chance."""
    total = np.zeros((codes.shape[1], 1))
    for table in logs:
        others = [at for at in table.scope if at != variable]
        total = total + table.over((*others, variable))[tuple(codes[at] for at in others)]
    total[total.max(axis=1) == -np.inf] = 0  # A dead end gets a weight of 0, whatever is drawn next.
    chances = np.exp(total - total.max(axis=1, keepdims=True))
    sums, rows = chances.cumsum(axis=1), np.arange(len(total))
    draw_rows(sums / sums[:, -1:], rows, rng, codes[variable])
    return logarithm(chances[rows, codes[variable]] / sums[:, -1])
