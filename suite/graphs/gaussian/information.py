"""How well the rows determine the coefficients, allowing for their empty cells."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from suite.core.arrays import Array
from suite.core.parts import Parts
from suite.graphs.gaussian.gaps import SLICE_ENTRIES, Group, Normal
from suite.graphs.gaussian.model import CoefficientPosterior, Equations, Moments
from suite.graphs.gaussian.reading import Rows
from suite.graphs.gaussian.regression import regress, regressions

MOST_PARAMETERS, MOST_WORK = 1500, 2 * 10**11  # Multiplications.
LEAST_KNOWN = 1e-4  # The share of the information that is left in some direction, below which there is none.


class Gaps(NamedTuple):
    """Rows with empty cells, and their groups."""

    rows: Rows
    groups: Sequence[Group]


def from_whole_rows(model: Equations, moments: Moments) -> CoefficientPosterior:
    """The exact posterior under the reference prior, which is flat in the coefficients and in the log of the sd."""
    freedom = np.array([moments.weight - len(x) for x in model.coefficients])
    pairs = zip(regressions(moments, model), freedom, strict=True)
    scales = [_unit_scale(moments.weight, x.inverse) * x.squares / left for x, left in pairs]
    return CoefficientPosterior(moments.mean, scales, freedom)


def _unit_scale(weight: float, inverse: Array) -> Array:
    scale = np.zeros((len(inverse) + 1, len(inverse) + 1))
    scale[0, 0], scale[1:, 1:] = 1 / weight, inverse
    return scale


def observed(model: Equations, expected: Moments, gaps: Parts[Gaps]) -> CoefficientPosterior | None:
    """From the observed information: that of whole rows, less the variance of the score over the empty cells (Louis).

    None if that is too costly, or if it leaves some coefficient undetermined.
    """
    count = model.parameter_count
    if count > MOST_PARAMETERS or sum(gaps.gather(_terms)) * count**2 > MOST_WORK:
        return None
    pairs = zip(regressions(expected, model), model.sds, strict=True)
    blocks = [_unit_scale(expected.weight, x.inverse) * sd**2 for x, sd in pairs]
    roots = scipy.linalg.block_diag(
        *map(np.linalg.cholesky, blocks), np.eye(len(blocks)) / (2 * expected.weight) ** 0.5
    )
    lost = sum(gaps.stream(_lost, model))
    shares, directions = np.linalg.eigh(np.eye(count) - roots.T @ lost @ roots)
    if shares[0] < LEAST_KNOWN:
        return None
    covariance = (root := roots @ directions / np.sqrt(shares)) @ root.T
    sizes = np.array([len(x) for x in blocks])
    rows = 1 / (2 * covariance.diagonal()[sizes.sum() :])  # So many whole rows would say as much about each sd.
    if (rows - sizes < 1).any():
        return None
    widening = np.repeat(np.sqrt(rows / (rows - sizes)), sizes)
    joint = covariance[: sizes.sum(), : sizes.sum()] * np.outer(widening, widening)
    scales = [joint[end - size : end, end - size : end] for size, end in zip(sizes, np.cumsum(sizes), strict=True)]
    return CoefficientPosterior(model.means, scales, rows - sizes, joint)


def _terms(gaps: Gaps) -> int:
    return sum(cells.size * (rows.shape[1] + (cells.shape[1] + 1) // 2) for cells, rows in gaps.groups)


def _lost(gaps: Gaps, model: Equations) -> Array:
    """The variance of the score, summed over rows. The coefficients come first, and then the logs of the sds.

    Each score is a product of two linear functions of the row: a standard noise, and a parent or that noise again.
    """
    size, weights = len(model.sds), gaps.rows.weights
    owners = np.repeat(np.arange(size), [len(x) for x in model.coefficients])
    parents = np.concatenate([[size, *x] for x in model.sources])  # The last column stands for the constant.
    left = model.whitening[np.concatenate([owners, np.arange(size)])].T
    right = np.hstack([np.eye(size, size + 1)[:, parents] / model.sds[owners], model.whitening.T])
    constant = np.concatenate([(parents == size) / model.sds[owners], np.zeros(size)])
    lost, deviations = np.zeros((len(constant), len(constant))), gaps.rows.values - model.means[:, None]
    for (cells, rows), roots in Normal.of(model).fill(deviations, gaps.groups):
        empty = cells.shape[1]
        for some in _slices(len(cells), empty**2 * len(constant)):
            a, b = (roots[some].swapaxes(1, 2) @ x[cells[some]] for x in (left, right))
            total = np.sqrt(weights[rows[some]].sum(axis=1))[:, None, None]
            for at in range(empty):  # The part that is quadratic in the empty cells.
                terms = total * (a[:, at, None] * b[:, at:] + b[:, at, None] * a[:, at:])
                terms[:, 0] /= 2**0.5
                lost += (flat := terms.reshape(-1, len(constant))).T @ flat
            for part in _slices(rows.shape[1], a.size):  # The linear part.
                filled = np.moveaxis(deviations[:, chosen := rows[some, part]], 0, -1)
                terms = (filled @ left)[:, :, None] * b[:, None] + (filled @ right + constant)[:, :, None] * a[:, None]
                lost += (
                    flat := (terms * np.sqrt(weights[chosen])[..., None, None]).reshape(-1, len(constant))
                ).T @ flat
    return lost


def _slices(count: int, entries: int) -> Iterator[slice]:
    step = 1 + SLICE_ENTRIES // entries
    return (slice(start, start + step) for start in range(0, count, step))


def from_whole_families(model: Equations, whole: Moments, gaps: Parts[Gaps]) -> CoefficientPosterior:
    """The spread that each variable's coefficients would have from only the rows with it and all its parents.

    The fit uses the other rows too, so this errs on the wide side.
    """
    scales, freedom = [], []
    for scope, moments in zip(model.graph.scopes, gaps.total(_families, model), strict=True):
        moments += Moments(whole.weight, whole.mean[list(scope)], whole.scatter[np.ix_(scope, scope)])
        left = moments.weight - len(scope)
        found = regress(moments, np.arange(len(scope) - 1), len(scope) - 1) if left >= 1 else None
        shift = np.eye(len(scope))
        shift[0, 1:] = (model.means[list(scope)] - moments.mean)[:-1]
        if found:
            variance = max(found.squares / left, model.sds[scope[-1]] ** 2)
            scales.append(shift @ _unit_scale(moments.weight, found.inverse) @ shift.T * variance)
        else:
            scales.append(np.zeros(shift.shape))
        freedom.append(left if found else 0.0)
    return CoefficientPosterior(model.means, scales, np.array(freedom))


def _families(gaps: Gaps, model: Equations) -> list[Moments]:
    return [Moments.of(*gaps.rows.whole(scope)) for scope in model.graph.scopes]
