"""Fitting a Markov network's potentials."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import optimize

from suite.core.arguments import non_negative
from suite.core.arrays import Array
from suite.core.errors import SuiteError, listing
from suite.core.files import Sheet, file_of
from suite.core.names import as_list
from suite.core.parts import Parts
from suite.data import TableLike
from suite.graphs.learning import counting
from suite.graphs.learning.records import Block, Records
from suite.graphs.markov import MarkovNetwork
from suite.prob.factor import checked_states, refuse_large

MISMATCH = 1e-5  # Between the model's marginals and the data's.


def fit_markov(
    cliques: Any,
    table: TableLike,
    *,
    strength: float = 1,
    states: Mapping[Any, Any] | None = None,
    weights: Any = None,
    missing: Any = (),
    encoding: str | None = None,
    sheet: Sheet = None,
) -> MarkovNetwork:
    """Potentials over these groups of variables, such that the model's marginal on each matches the table's.

    ``strength`` rows, spread evenly over all assignments, smooth the fit. With 0 it is maximum likelihood.
    """
    scopes, known, strength = (
        [as_list(clique) for clique in as_list(cliques)],
        checked_states(states or {}),
        non_negative(strength, "strength"),
    )
    if not scopes or not all(scopes):
        raise SuiteError("List the variables of each factor, such as [('A', 'B'), ('B', 'C')].")
    records = Records.read(
        file_of(table, encoding, sheet),
        list(dict.fromkeys(name for scope in scopes for name in scope)),
        known,
        (),
        weights,
        missing,
    )
    shapes = [[len(records.states[name]) for name in scope] for scope in scopes]
    for scope, shape in zip(scopes, shapes, strict=True):
        refuse_large(shape, f"The factor over {listing(scope)}")
    model = MarkovNetwork(
        [(scope, np.ones(shape)) for scope, shape in zip(scopes, shapes, strict=True)], states=records.states
    )
    *counts, (rows, _) = records.blocks.total(counting.complete_counts, model)
    if not (total := rows + strength) or not rows:
        raise SuiteError("Every row has a weight of 0, so there is nothing to learn from.")
    counts, gaps = (
        [n + strength / n.size for n in counts],
        records.blocks.apply(counting.incomplete).apply(counting.Gaps, model),
    )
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

    options = {"maxiter": 20_000, "maxfun": 50_000, "ftol": 0, "gtol": 1e-9, "maxcor": 30}
    best = optimize.minimize(loss, np.zeros(model.parameter_count), jac=True, method="L-BFGS-B", options=options)
    if (mismatch := np.abs(best.jac).max()) > MISMATCH:
        raise SuiteError(f"The fit didn't converge: a marginal is off by {mismatch:.2g}. Raise strength to smooth it.")
    return MarkovNetwork(list(zip(scopes, potentials(best.x), strict=True)), states=records.states)
