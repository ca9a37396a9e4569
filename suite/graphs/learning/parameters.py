"""Fitting CPDs: by counting, or by EM where cells are empty or variables are hidden."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from suite.core.arguments import positive
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.em import MAX_ITER, TOL, Climb, Steps
from suite.core.errors import SuiteError, counted, listing, shown, unknown
from suite.core.files import Sheet, file_of
from suite.core.names import as_list, option
from suite.core.parts import Parts
from suite.core.random import Seed, seed_of
from suite.data import TableLike
from suite.graphs.bayesian import BayesianNetwork, topological
from suite.graphs.learning import counting
from suite.graphs.learning.fitted import Experience, FittedNetwork
from suite.graphs.learning.records import Block, Records
from suite.prob.factor import checked_states, refuse_large

MOST_KEPT_CELLS = 50_000_000
HIDDEN_RESTARTS = 10
EXPERT_STRENGTH = 10


def fit(
    edges: Any,
    table: TableLike,
    *,
    prior: str | BayesianNetwork | None = "uniform",
    strength: float | None = None,
    states: Mapping[Any, Any] | None = None,
    weights: Any = None,
    missing: Any = (),
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    rng: Seed = 0,
    encoding: str | None = None,
    sheet: Sheet = None,
) -> FittedNetwork:
    """A Bayesian network with these (parent, child) edges, and CPDs learned from the table. Empty cells go to EM.

    ``prior`` is 'uniform' (``strength`` in each cell), 'bdeu' (``strength`` in each table), an expert's network
    (``strength`` in each row), or None for maximum likelihood. ``missing`` lists more spellings of an empty cell.
    """
    network: FittedNetwork = fit_with_hidden(
        edges,
        file_of(table, encoding, sheet),
        {},
        prior,
        strength,
        states,
        weights,
        missing,
        None,
        None,
        max_iter,
        tol,
        rng,
    ).model
    return network


def fit_with_hidden(
    edges: Any,
    table: TableLike,
    hidden: Mapping[Any, Any],
    prior: Any,
    strength: float | None,
    states: Mapping[Any, Any] | None,
    weights: Any,
    missing: Any,
    start: BayesianNetwork | None,
    restarts: int | None,
    max_iter: int,
    tol: float,
    rng: Seed,
) -> Climb:
    given, hidden = checked_states(states or {}), checked_states(hidden)
    parents = families(edges)
    for name in hidden:
        if name not in parents:
            raise unknown("hidden variable", name, parents, "in the edges")
    known: dict[Any, Any] = {}
    for source in (start, prior, edges):
        known |= getattr(source, "states", {})
    known |= given | hidden
    variables = list(dict.fromkeys([*parents, *given])) if parents else None
    records = Records.read(
        table, variables, known, list(hidden), weights, [*getattr(edges, "missing", ()), *as_list(missing)]
    )
    shape = uniform_network(records.states, parents)
    pseudo = pseudo_counts(shape, prior, strength)
    first = None if start is None else _aligned(start, shape, "start")
    random = 1 if first or not hidden or isinstance(prior, BayesianNetwork) else HIDDEN_RESTARTS
    nothing = Experience(pseudo, [np.zeros(x.shape) for x in pseudo], None, 0.0, 0.0, tuple(hidden))
    return learn(shape, nothing, records, first, random if restarts is None else restarts, max_iter, tol, seed_of(rng))


def families(edges: Any) -> dict[Any, list[Any]]:
    """Each variable's parents, from (parent, child) pairs, {child: parents}, or anything with ``parents``."""
    edges = getattr(edges, "parents", edges)
    parents: dict[Any, list[Any]] = {}
    if isinstance(edges, Mapping):
        parents = {child: [] for child in edges}
        edges = [(parent, child) for child, listed in edges.items() for parent in as_list(listed)]
    for edge in as_list(edges):
        if isinstance(edge, str) or len(ends := as_list(edge)) != 2:
            raise SuiteError(f"An edge is a pair (parent, child), not {shown(edge)}.")
        parents.setdefault(ends[0], [])
        parents[ends[1]] = list(dict.fromkeys([*parents.get(ends[1], []), ends[0]]))
    topological(parents)
    return parents


def uniform_network(states: Mapping[Any, Sequence[Any]], parents: Mapping[Any, Sequence[Any]]) -> BayesianNetwork:
    """The structure, once its tables are known to fit in memory."""
    shapes = {name: [len(states[other]) for other in (*parents.get(name, ()), name)] for name in states}
    for name, shape in shapes.items():
        refuse_large(shape, f"The CPD of {shown(name)}", "Give it fewer parents, or merge some of their states.")
    return BayesianNetwork.from_arrays(states, parents, {name: np.full(x, 1 / x[-1]) for name, x in shapes.items()})


def pseudo_counts(shape: BayesianNetwork, prior: Any, strength: float | None) -> list[Array]:
    if isinstance(prior, BayesianNetwork):
        size = positive(EXPERT_STRENGTH if strength is None else strength, "strength")
        return [size * table for table in _aligned(prior, shape, "prior")]
    kind, size = (
        option(prior, ("uniform", "bdeu", "none"), "prior"),
        positive(1 if strength is None else strength, "strength"),
    )
    return [np.full(x.shape, {"uniform": size, "bdeu": size / x.size, "none": 0.0}[kind]) for x in shape.tables]


def _aligned(other: BayesianNetwork, shape: BayesianNetwork, what: str) -> list[Array]:
    """Another network's tables on these axes, matched by name. It may have fewer edges, but not more."""
    if not isinstance(other, BayesianNetwork):
        raise SuiteError(f"{what} must be a BayesianNetwork, not {shown(other)}.")
    tables = []
    for name, factor in zip(shape.variables, shape.factors, strict=True):
        theirs = other.factors[other.position(name)]
        if extra := [parent for parent in theirs.variables if parent not in factor.variables]:
            raise SuiteError(
                f"In the {what}, {shown(name)} depends on {listing(extra)}, which the edges don't give it."
            )
        tables.append(np.broadcast_to(theirs.aligned(factor.states), factor.values.shape).copy())
    return tables


def normalised(counts: Array) -> Array:
    """Rows that sum to one. A row with no counts is uniform."""
    counts = counts + ~counts.any(axis=-1, keepdims=True)
    return np.asarray(counts / counts.sum(axis=-1, keepdims=True))


def learn(
    shape: BayesianNetwork,
    before: Experience,
    records: Records,
    first: Sequence[Array] | None,
    restarts: int,
    max_iter: int,
    tol: float,
    seed: int,
) -> Climb:
    """Add the records to earlier experience. The climb's model is the fitted network."""
    *added, (rows, empty) = records.blocks.total(counting.complete_counts, shape)
    rows, empty, pseudo = float(before.rows + rows), float(before.empty + empty), before.prior
    if not rows:
        raise SuiteError("Every row has a weight of 0, so there is nothing to learn from.")
    complete = [a + b for a, b in zip(before.counts, added, strict=True)]
    checks, kept = list(records.checks), None

    def maximise(counts: Sequence[Array], _: Any = None) -> list[Array]:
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
        blind = set(shape.positions(list(before.hidden)))
        return [
            normalised(x * rng.gamma(2, size=x.shape)) if number or blind.intersection(scope) else x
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
        climb = Climb(
            tables,
            complete,
            total,
            [total + counting.log_mass(pseudo, tables)],
            True,
            "The counts are complete, so no iteration was needed.",
        )
    unseen = sum(int((n.sum(axis=-1) < 1e-9).sum()) for n in climb.statistics)
    if unseen:
        checks.append(Check("coverage", False, f"{counted(unseen, 'CPD row')} had no data, and kept the prior."))
    informed = shape.relevant(set(range(len(shape.cards))).difference(shape.positions(list(before.hidden))))
    if blind := [name for name in before.hidden if shape.position(name) not in informed]:
        message = f"No observed variable depends on {listing(blind)}, so the data says nothing about it."
        checks.append(Check("hidden", False, message))
    experience = Experience(
        pseudo,
        complete if kept else climb.statistics,
        kept and tuple(kept),
        rows,
        empty,
        before.hidden,
        records.missing,
    )
    if empty:
        checks.insert(0, Check("convergence", climb.converged, climb.message))
    network = FittedNetwork.from_arrays(
        shape.states, shape.parents, dict(zip(shape.variables, climb.model, strict=True))
    )
    network.remember(experience, climb.statistics, np.array(climb.history), tuple(checks))
    return Climb(
        network, None, climb.log_likelihood, climb.history, climb.converged, climb.message, rivals=climb.rivals
    )
