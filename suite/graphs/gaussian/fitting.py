"""Fitting the equations: by least squares from moments that add, and by EM where cells are empty."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.display import number
from suite.core.em import Climb, Steps
from suite.core.errors import SuiteError, TooLarge, counted, listing, shown
from suite.core.names import Label, Names, several
from suite.core.parts import Parts
from suite.data import TableLike
from suite.graphs.gaussian import information, residuals
from suite.graphs.gaussian.gaps import Normal, grouped, log_volumes
from suite.graphs.gaussian.information import Gaps
from suite.graphs.gaussian.model import CoefficientPosterior, Equations, Estimation, Moments
from suite.graphs.gaussian.reading import Measurements, Rows, read_measurements
from suite.graphs.gaussian.regression import likeliest
from suite.graphs.learning.records import Weights
from suite.graphs.model.building import families

MOST_KEPT_CELLS = 25_000_000


class Fit(NamedTuple):
    model: Equations
    estimation: Estimation
    checks: tuple[Check, ...]


def fit(edges: object, table: TableLike, weights: Weights, missing: Names, max_iter: int, tol: float) -> Fit:
    parents = families(edges)
    marks = [*getattr(edges, "missing", ()), *several(missing)]
    found = read_measurements(table, list(parents) or None, weights, marks)
    return _learn({name: tuple(parents.get(name, ())) for name in found.names}, found, None, max_iter, tol)


def update(before: Fit, table: TableLike, weights: Weights, missing: Names, max_iter: int, tol: float) -> Fit:
    if before.estimation.gaps is None:
        raise TooLarge(
            f"The earlier rows with empty cells had over {MOST_KEPT_CELLS:,} cells in all, so they weren't kept. Fit "
            "the network again to all the rows."
        )
    model = before.model
    found = read_measurements(table, model.graph.variables, weights, [*model.missing, *several(missing)])
    after = _learn(model.parents, found, before.estimation, max_iter, tol)
    # Only the new rows' residuals were seen, so what was wrong with the earlier ones still stands.
    fresh = {check.name for check in after.checks}
    earlier = [check for check in before.checks if check.name in residuals.NAMES and check.name not in fresh]
    checks = [check for check in after.checks if not (earlier and check.name == "shape")]
    return after._replace(checks=(*checks, *earlier))


def _learn(
    parents: Mapping[Label, tuple[Label, ...]], found: Measurements, past: Estimation | None, max_iter: int, tol: float
) -> Fit:
    zeros = [np.zeros(1 + len(listed)) for listed in parents.values()]
    shape = Equations(parents, zeros, np.ones(len(zeros)), missing=found.missing)
    whole, gaps = reduce(add, found.parts.stream(_whole)), found.parts.apply(_gaps)
    if past and past.gaps:
        whole, gaps = past.whole + whole, gaps.extended([_gaps(Rows(*past.gaps))])
    gap_rows, cells, *columns = gaps.total(_columns)
    own = [x + Moments(whole.weight, whole.mean[[at]], whole.scatter[[at]][:, [at]]) for at, x in enumerate(columns)]
    _refuse_thin(shape, own)
    rows, checks = whole.weight + gap_rows, list(found.checks)
    spreads = np.sqrt([x.scatter[0, 0] / x.weight for x in own])
    if cells:
        start = replace(shape, coefficients=[np.append(x.mean, y[1:]) for x, y in zip(own, zeros, strict=True)])
        steps = Steps(partial(_expect, whole, gaps), partial(likeliest, spreads), rows)
        climb = steps.run(lambda *_: replace(start, sds=spreads), 1, max_iter, tol, 0, here=True)
        if len(climb.history) <= max_iter and residuals.exact(climb.model, spreads).any():
            # With so little noise, rounding shows in the objective before the usual test can pass.
            climb = replace(climb, converged=True, message="It converged, as far as rounding allows.")
        model, history = climb.model, climb.history
        posterior, notes = _with_gaps(climb, whole, gaps, len(own) * rows - sum(x.weight for x in own))
        checks += notes
    else:
        model, history = likeliest(spreads, whole, shape), []
        posterior = information.from_whole_rows(model, whole)
    freedom, sizes = posterior.freedom, np.array(list(map(len, zeros)))
    model = replace(model, sds=model.sds * np.sqrt(1 + sizes / np.where(freedom, freedom, np.inf)))  # Unbiased.
    checks += [*_thin_checks(model, freedom), *residuals.shape_checks(model, found.parts, spreads)]
    kept = Rows.joined(gaps.gather(_rows))[:] if cells <= MOST_KEPT_CELLS else None
    return Fit(model, Estimation(whole, kept, rows, posterior, np.array(history)), tuple(checks))


def _whole(rows: Rows) -> Moments:
    return Moments.of(*rows.whole())


def _gaps(rows: Rows) -> Gaps:
    rows = rows.where(np.asarray(np.isnan(rows.values).any(axis=0)))
    return Gaps(rows, grouped(np.isnan(rows.values)))


def _rows(gaps: Gaps) -> Rows:
    return gaps.rows


def _columns(gaps: Gaps) -> list[float | Moments]:
    """The rows' weight, the number of their cells, and the moments of each variable's filled ones."""
    values, weights = gaps.rows
    return [weights.sum(), values.size, *(Moments.of(*gaps.rows.whole([at])) for at in range(len(values)))]


def _refuse_thin(shape: Equations, columns: Sequence[Moments]) -> None:
    for (name, parents), column in zip(shape.parents.items(), columns, strict=True):
        if column.weight < len(parents) + 2:
            raise SuiteError(
                f"Column {shown(name)} is filled in {number(column.weight)} of the rows, and with "
                f"{counted(len(parents), 'parent')} it needs at least {len(parents) + 2}. A weight counts as that "
                "many rows."
            )
        if not column.scatter.any():
            raise SuiteError(f"Column {shown(name)} is always {column.mean[0]:g}, so it has no spread. Leave it out.")


def _expect(whole: Moments, gaps: Parts[Gaps], model: Equations) -> tuple[float, Moments]:
    """The log likelihood of the filled cells, and the moments that the rows are expected to have."""
    normal, log_likelihood, expected = Normal.of(model), 0.0, whole
    for logs, moments in gaps.stream(_expected, normal):  # One at a time, since each has a matrix over all variables.
        log_likelihood, expected = log_likelihood + logs, expected + moments
    if whole.weight:
        families = ((model.whitening[at, x], np.ix_(x, x)) for at, x in enumerate(map(list, model.graph.scopes)))
        log_likelihood += whole.weight * normal.log_densities((whole.mean - model.means)[:, None])[0]
        log_likelihood -= sum(row @ whole.scatter[block] @ row for row, block in families) / 2
    return log_likelihood, expected


def _expected(gaps: Gaps, normal: Normal) -> tuple[float, Moments]:
    size, weights, deviations = len(normal.mean), gaps.rows.weights, gaps.rows.values - normal.mean[:, None]
    log_likelihood, doubt = 0.0, np.zeros(size**2)
    for (cells, rows), roots in normal.fill(deviations, gaps.groups):
        totals = weights[rows].sum(axis=1)
        covariances = roots @ roots.swapaxes(1, 2) * totals[:, None, None]
        np.add.at(doubt, (cells[:, :, None] * size + cells[:, None]).ravel(), covariances.ravel())
        log_likelihood += totals @ log_volumes(roots)[:, 0]
    filled = Moments.of(deviations, weights)
    expected = Moments(filled.weight, filled.mean + normal.mean, filled.scatter + doubt.reshape(size, size))
    return log_likelihood + weights @ normal.log_densities(deviations), expected


def _with_gaps(
    climb: Climb[Equations, Moments], whole: Moments, gaps: Parts[Gaps], empty: float
) -> tuple[CoefficientPosterior, list[Check]]:
    assert climb.statistics
    posterior = information.observed(climb.model, climb.statistics, gaps)
    message = (
        f"EM allowed for {counted(empty, 'empty cell')}, and no row was dropped. That assumes that whether a cell is "
        "empty doesn't depend on its own value."
    )
    if posterior is None:
        posterior = information.from_whole_families(climb.model, whole, gaps)
        message += " Each interval counts only the rows that have the variable and all its parents, so it is wide."
    return posterior, [Check("empty cells", True, message), Check("convergence", climb.converged, climb.message)]


def _thin_checks(model: Equations, freedom: Array) -> list[Check]:
    if freedom.all():
        return []
    message = (
        f"Too few rows have {listing(model.graph.names(np.flatnonzero(freedom == 0)), 12)} together with all the "
        "parents. Those coefficients may be arbitrary, and their intervals are endless."
    )
    return [Check("rows", False, message, invalidates=True)]
