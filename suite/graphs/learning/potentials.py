"""Fitting a Markov network's potentials."""

from __future__ import annotations

import numpy as np
import scipy

from suite.core.arguments import non_negative
from suite.core.arrays import Array
from suite.core.errors import SuiteError, listing
from suite.core.names import Names, as_list
from suite.core.parts import Parts
from suite.data import TableLike
from suite.graphs.learning import counting
from suite.graphs.learning.binning import with_bins_for
from suite.graphs.learning.records import NO_WEIGHT, Block, Records, Weights
from suite.graphs.model.building import markov
from suite.graphs.model.network import Model
from suite.prob.factor import GivenStates, checked_states, refuse_large

MISMATCH = 1e-5  # Between the model's marginals and the data's.


def fit(
    cliques: object, table: TableLike, strength: float, states: GivenStates | None, weights: Weights, missing: Names
) -> Model:
    scopes, strength = [as_list(clique) for clique in as_list(cliques)], non_negative(strength, "strength")
    if not scopes or not all(scopes):
        raise SuiteError("List the variables of each factor, such as [('A', 'B'), ('B', 'C')].")
    variables = list(dict.fromkeys(name for scope in scopes for name in scope))
    records = Records.read(table, variables, checked_states(states or {}), (), weights, missing)
    records = with_bins_for(records, scopes)
    shapes = [[len(records.states[name]) for name in scope] for scope in scopes]
    for scope, shape in zip(scopes, shapes, strict=True):
        refuse_large(shape, f"The factor over {listing(scope)}")
    model = markov([(scope, np.ones(shape)) for scope, shape in zip(scopes, shapes, strict=True)], records.states)
    *counts, (rows, _) = records.blocks.total(counting.complete_counts, model)
    if not (total := rows + strength) or not rows:
        raise SuiteError(NO_WEIGHT)
    counts = [n + strength / n.size for n in counts]
    gaps = records.blocks.apply(counting.incomplete).apply(counting.Gaps, model)
    unseen = Parts[counting.Gaps](
        [counting.Gaps(Block(np.full((len(model.cards), 1), -1, np.int8), np.ones(1)), model)]
    )
    ends = np.cumsum([n.size for n in counts])[:-1]

    def potentials(logs: Array) -> list[Array]:
        return [
            np.exp(np.maximum(x - x.max(), -300)).reshape(shape)
            for x, shape in zip(np.split(logs, ends), shapes, strict=True)
        ]

    def loss(logs: Array) -> tuple[float, Array]:
        mass, observed = counting.expected_counts(counts, gaps, tables := potentials(logs))
        *expected, log_z = unseen.total(counting.Gaps.expect, tables)
        return float(log_z - mass / total), np.concatenate(
            [(p - n / total).ravel() for p, n in zip(expected, observed, strict=True)]
        )

    best = scipy.optimize.minimize(
        loss,
        np.zeros(model.parameter_count),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": 20_000, "maxfun": 50_000, "ftol": 0, "gtol": 1e-9, "maxcor": 30},
    )
    if (mismatch := np.abs(best.jac).max()) > MISMATCH:
        raise SuiteError(f"The fit didn't converge: a marginal is off by {mismatch:.2g}. Raise strength to smooth it.")
    return markov(list(zip(scopes, potentials(best.x), strict=True)), records.states)
