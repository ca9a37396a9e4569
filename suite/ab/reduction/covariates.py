"""Covariate adjustment (CUPED): take out of a metric what was predictable before the experiment began."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from suite.ab.checks import ALARM
from suite.ab.reduction.cells import scatter_within, with_means
from suite.core.checks import Check
from suite.core.errors import NotApplicable, listing, shown
from suite.data import Table, tally

FEWEST_PER_COVARIATE = 10


class Adjustment(NamedTuple):
    """The share of variance ``saved``, the variance of what was taken out, and its covariance with the rest, by arm."""

    saved: float = 0.0
    variance: float = 0.0
    covariance: Mapping[int, float] = {}


def screen(table: Table, observations: str, key: str, covariates: Mapping[str, str]) -> tuple[Check, dict[str, str]]:
    """Drop constant covariates, and fail one that differs between arms within ``key``: the treatment may move it."""
    usable, constant, moved, empty = {}, [], [], 0
    for column, name in covariates.items():
        cells = tally(table, column, ["arm", key], observations)
        empty += sum(values.missing for values in cells.values())
        filled = {cell: values for cell, values in cells.items() if values.n}
        if len({end for values in filled.values() for end in (values.low, values.high)}) < 2:
            constant.append(name)
            continue
        usable[column] = name
        n, mean, squares = np.array([(values.n, values.mean, values.squares) for values in filled.values()]).T
        groups, member = np.unique([group for _, group in filled], return_inverse=True)
        between = n @ (mean - (np.bincount(member, n * mean) / np.bincount(member, n))[member]) ** 2
        statistic = n.sum() * between / (between + squares.sum() or 1)
        lost_arm = {arm for arm, _ in filled} != {arm for arm, _ in cells}
        if lost_arm or special.chdtrc(max(len(n) - len(groups), 1), statistic) < ALARM:
            moved.append(name)
    parts = [
        moved and f"The arms differ on {listing(moved)}. A covariate must be measured before the experiment.",
        constant and f"Left out for being constant: {listing(constant)}.",
        empty and f"{empty:,} empty covariate cells were given the mean.",
    ]
    message = " ".join(str(part) for part in parts if part)
    return Check("covariates", not message, message or "The covariates are balanced across arms.", bool(moved)), usable


def adjust(
    table: Table, source: str, value: str, columns: Sequence[str], key: str, name: str
) -> tuple[str, Adjustment]:
    """A query with the column ``adjusted``, and what was taken out of it.

    The slopes are fitted within arms, so the treatment's effect doesn't leak into them. Covariates are centred within
    each value of ``key``, so a segment keeps its own level.
    """
    centred = ", ".join(f"coalesce({column} - mean_{column}, 0) AS centred_{column}" for column in columns)
    source = f"(SELECT *, {centred} FROM {with_means(table, source, columns, [key], value)})"
    terms = [*(f"centred_{column}" for column in columns), value]
    by_arm, freedom = scatter_within(table, source, terms, ["arm", key], value)
    scatter = sum((sums for sums, _ in by_arm.values()), np.zeros((len(terms), len(terms))))
    scale = np.sqrt(np.where(np.diag(scatter) > 0, np.diag(scatter), 1))
    correlation = scatter / np.outer(scale, scale)
    slopes = np.linalg.lstsq(correlation[:-1, :-1], correlation[:-1, -1], rcond=1e-10)[0]
    if freedom < FEWEST_PER_COVARIATE * len(columns):
        slopes *= 0  # Fitted to so few rows, they would explain noise and narrow the interval.
    if (saved := float(slopes @ correlation[:-1, -1])) > 1 - 1e-9:
        raise NotApplicable(f"The covariates determine {shown(name)} exactly. Use columns from before the experiment.")
    weights = (slopes * scale[-1] / scale[:-1]).tolist()
    shift = " + ".join(f"'{weight!r}'::DOUBLE * {term}" for weight, term in zip(weights, terms, strict=False))
    taken, left = np.append(weights, 0), np.append(np.negative(weights), 1)
    covariance = {arm: float(taken @ sums @ left / n) for arm, (sums, n) in by_arm.items()}
    adjustment = Adjustment(saved, float(taken @ scatter @ taken / max(freedom, 1)), covariance)
    return f"(SELECT *, {value} - ({shift}) AS adjusted FROM {source})", adjustment
