"""Fitting CPDs: by counting, or by EM where cells are empty or variables are hidden."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from suite.core.arguments import positive
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.em import Climb, Steps
from suite.core.errors import SuiteError, counted, listing, shown, unknown
from suite.core.names import Names, option, several
from suite.core.parts import Parts
from suite.data import TableLike
from suite.graphs.learning import counting
from suite.graphs.learning.binning import with_bins_for
from suite.graphs.learning.records import NO_WEIGHT, Binned, Block, Records, Weights
from suite.graphs.model.building import bayesian, families, uniform
from suite.graphs.model.fitted import Experience, Fitted, Rows
from suite.graphs.model.network import Model, normalised
from suite.prob.factor import GivenStates, checked_states

MOST_KEPT_CELLS = 50_000_000
HIDDEN_RESTARTS = 10
EXPERT_STRENGTH = 10
COUNTED = "The counts are complete, so no iteration was needed."


def fit(
    edges: object,
    table: TableLike,
    prior: object,
    strength: float | None,
    states: GivenStates | None,
    weights: Weights,
    missing: Names,
    max_iter: int,
    tol: float,
    seed: int,
    hidden: GivenStates | None = None,
    start: object = None,
    restarts: int | None = None,
    bins: Binned = None,
) -> Climb[Fitted, None]:
    given, unseen, parents = checked_states(states or {}), checked_states(hidden or {}), families(edges)
    for name in unseen:
        if name not in parents:
            raise unknown("hidden variable", name, parents, "in the edges")
    known = {name: x for source in (start, prior, edges) for name, x in getattr(source, "states", {}).items() if x}
    known = {name: x for name, x in known.items() if not (isinstance(bins, Mapping) and name in bins)}
    variables = list(dict.fromkeys([*parents, *given])) if parents else None
    marks = [*getattr(edges, "missing", ()), *several(missing)]
    records = Records.read(table, variables, known | given | unseen, list(unseen), weights, marks, bins)
    records = with_bins_for(records, [(*listed, child) for child, listed in parents.items()])
    shape = uniform(records.states, parents)
    pseudo = _pseudo_counts(shape, prior, strength)
    first = None if start is None else _aligned(start, shape, "start")
    if restarts is None:
        restarts = 1 if first or not unseen or hasattr(prior, "model") else HIDDEN_RESTARTS
    nothing = Experience(pseudo, [np.zeros(x.shape) for x in pseudo], None, 0.0, 0.0, tuple(unseen))
    nothing = replace(nothing, undetermined=tuple(getattr(edges, "undetermined", ())))
    nothing = replace(nothing, learned=hasattr(edges, "undetermined"), stated=getattr(edges, "stated", ()))
    return _learn(shape, nothing, records, first, restarts, max_iter, tol, seed)


def update(fitted: Fitted, table: TableLike, weights: Weights, missing: Names, max_iter: int, tol: float) -> Fitted:
    model, before = fitted.model, fitted.experience
    records = Records.read(
        table, model.variables, model.states, before.hidden, weights, [*before.missing, *several(missing)]
    )
    # A zero from an unsmoothed fit would make a new row impossible before EM could move it.
    first = [normalised(x + 1e-6 * (not prior.any())) for x, prior in zip(model.tables, before.prior, strict=True)]
    updated = _learn(model, before, records, first, 1, max_iter, tol, 0).model
    return replace(updated, rows=fitted.rows and updated.rows and _kept(Rows.joined([fitted.rows, updated.rows])))


def _kept(rows: Rows | None) -> Rows | None:
    return rows if rows and rows.codes.size <= MOST_KEPT_CELLS else None


def _pseudo_counts(shape: Model, prior: object, strength: float | None) -> list[Array]:
    if hasattr(prior, "model"):
        size = positive(EXPERT_STRENGTH if strength is None else strength, "strength")
        return [size * table for table in _aligned(prior, shape, "prior")]
    kind, size = (
        option(prior, ("uniform", "bdeu", "none"), "prior"),
        positive(1 if strength is None else strength, "strength"),
    )
    return [np.full(x.shape, {"uniform": size, "bdeu": size / x.size, "none": 0.0}[kind]) for x in shape.tables]


def _aligned(given: object, shape: Model, what: str) -> list[Array]:
    """Another network's tables on these axes, matched by name. It may have fewer edges, but not more."""
    if not isinstance(other := getattr(given, "model", None), Model) or not other.directed:
        raise SuiteError(f"{what} must be a BayesianNetwork, not {shown(given)}.")
    tables = []
    for name, factor in zip(shape.variables, shape.factors, strict=True):
        theirs = other.factors[other.position(name)]
        if extra := [parent for parent in theirs.variables if parent not in factor.variables]:
            raise SuiteError(
                f"In the {what}, {shown(name)} depends on {listing(extra)}, which the edges don't give it."
            )
        tables.append(np.broadcast_to(theirs.aligned(factor.states), factor.values.shape).copy())
    return tables


def _learn(
    shape: Model,
    before: Experience,
    records: Records,
    first: Sequence[Array] | None,
    restarts: int,
    max_iter: int,
    tol: float,
    seed: int,
) -> Climb[Fitted, None]:
    """Add the records to earlier experience. The climb's model is the fitted network."""
    *added, (rows, empty) = records.blocks.total(counting.complete_counts, shape)
    rows, empty, pseudo = float(before.rows + rows), float(before.empty + empty), before.prior
    if not rows:
        raise SuiteError(NO_WEIGHT)
    complete = [a + b for a, b in zip(before.counts, added, strict=True)]
    checks, kept, hidden = list(records.checks), None, set(shape.positions(list(before.hidden)))

    def maximise(counts: Sequence[Array], _: object = None) -> Sequence[Array]:
        return [normalised(n + alpha) for n, alpha in zip(counts, pseudo, strict=True)]

    def start(number: int, rng: np.random.Generator) -> Sequence[Array]:
        if first is not None and not number:
            return first
        base = maximise(
            [
                n + 1e-3 * ~n.any(axis=-1, keepdims=True) + 1e-3 * (alpha == 0)
                for n, alpha in zip(complete, pseudo, strict=True)
            ]
        )
        return [
            normalised(x * rng.gamma(2, size=x.shape)) if number or hidden.intersection(scope) else x
            for x, scope in zip(base, shape.scopes, strict=True)
        ]

    if empty:
        holes = records.blocks.apply(counting.incomplete)
        earlier = [Block(*before.gaps)] if before.gaps else []
        if not holes.remote:
            holes = Parts([Block.joined([*earlier, *holes.items]).distinct()])
            kept = holes.items[0] if holes.items[0].codes.size <= MOST_KEPT_CELLS else None
        elif earlier:
            holes = holes.extended(earlier)
        gaps = holes.apply(counting.Gaps, shape)
        steps = Steps(
            lambda tables: counting.expected_counts(complete, gaps, tables),
            maximise,
            rows,
            lambda tables: counting.log_mass(pseudo, tables),
        )
        climb = steps.run(start, restarts, max_iter, tol, seed, here=holes.remote)
        if blanks := empty - rows * len(before.hidden):
            checks.append(
                Check(
                    "empty cells", True, f"EM was used for {counted(blanks, 'empty cell')}, taken as missing at random."
                )
            )
    else:
        total = counting.log_mass(complete, tables := maximise(complete))
        history = [total + counting.log_mass(pseudo, tables)]
        climb = Climb(tables, complete, total, history, True, COUNTED)
    expected = climb.statistics or complete
    unseen = sum(int((n.sum(axis=-1) < 1e-9).sum()) for n in expected)
    if unseen:
        checks.append(Check("coverage", False, f"{counted(unseen, 'CPD row')} had no data, and kept the prior."))
    informed = shape.relevant(set(range(len(shape.cards))) - hidden)
    if blind := [name for name in before.hidden if shape.position(name) not in informed]:
        message = f"No observed variable depends on {listing(blind)}, so the data says nothing about it."
        checks.append(Check("hidden", False, message))
    counts = complete if kept else expected
    experience = Experience(pseudo, counts, tuple(kept) if kept else None, rows, empty, before.hidden, records.missing)
    quantiles = records.quantiles()
    for name, earlier_values in shape.quantiles.items():
        quantiles[name] = np.where(np.isnan(earlier_values), quantiles.get(name, np.nan), earlier_values)
    experience = replace(experience, undetermined=before.undetermined, learned=before.learned, stated=before.stated)
    if empty:
        checks.insert(0, Check("convergence", climb.converged, climb.message))
    model = bayesian(shape.states, shape.parents, dict(zip(shape.variables, climb.model, strict=True)))
    fitted = Fitted(
        replace(model, missing=records.missing, quantiles=quantiles),
        experience,
        expected,
        np.array(climb.history),
        tuple(checks),
        None if records.blocks.remote else _kept(records.rows or (records.label_rows() if before.learned else None)),
    )
    return Climb(fitted, None, climb.log_likelihood, climb.history, climb.converged, climb.message, rivals=climb.rivals)
