"""Ratios and adjusted means from summaries: each arm's means and covariances, computed elsewhere."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from suite.ab.checks import ALARM
from suite.ab.metrics import Metric, moments
from suite.ab.reduction.regression import fitted
from suite.core.arguments import finite, non_negative
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import SuiteError, listing, shown
from suite.core.names import Label
from suite.data import Tally

KINDS = ("covariate", "denominator")
COVARIATE, DENOMINATOR, VALUE = range(3)
FIGURES = ("mean", "variance", "covariance")
COLUMNS = (*(f"{kind}_{figure}" for kind in KINDS for figure in FIGURES), "cross_covariance", "covariance")
ROUNDING = 1e-6  # How far beyond 1 a correlation may be.


@dataclass(frozen=True, eq=False)
class Summary:
    """The means of an arm's covariate, denominator and value, and the sums of products of their deviations.

    ``kinds`` names those that were given. An absent covariate is always 0, and an absent denominator 1.
    """

    name: str
    n: int
    means: Array
    scatter: Array
    kinds: tuple[str, ...] = ()

    def __add__(self, other: Summary) -> Summary:
        if not (self.n and other.n):
            return self if self.n else other
        if odd := [kind for kind in KINDS if (kind in self.kinds) != (kind in other.kinds)]:
            raise SuiteError(f"Only some rows of {shown(self.name)} have a {odd[0]}. Give it in all of them, or none.")
        n, gap = self.n + other.n, other.means - self.means
        scatter = self.scatter + other.scatter + np.outer(gap, gap) * (self.n * other.n / n)
        return replace(self, n=n, means=self.means + gap * (other.n / n), scatter=scatter)


def summary_of(name: str, arm: Label, values: Tally, cells: Mapping[str, float]) -> Summary:
    """One row, checked: its ``values``, and its ``cells`` in ``COLUMNS``, where NaN is empty."""
    means, covariances = np.array([0.0, 1.0, 0.0]), np.zeros((3, 3))
    if not values.n:
        return Summary(name, 0, means, covariances)
    where = f"arm {shown(arm)} of {shown(name)}"
    given, kinds = _complete({column: x for column, x in cells.items() if not math.isnan(x)}, values.n, where)
    for column, cell in given.items():
        (non_negative if column.endswith("_variance") else finite)(cell, f"The {column} in {where}")
    means[VALUE], covariances[VALUE, VALUE] = values.mean, values.variance
    for kind in kinds:
        at = KINDS.index(kind)
        means[at], covariances[at, at], covariances[at, VALUE] = (given.get(f"{kind}_{x}", 0) for x in FIGURES)
    covariances[COVARIATE, DENOMINATOR] = given.get("cross_covariance", 0)
    covariances += np.triu(covariances, 1).T
    if values.n > 1:
        _refuse_impossible(covariances, where)
    return Summary(name, values.n, means, covariances * (values.n - 1), kinds)


def _complete(given: dict[str, float], n: int, where: str) -> tuple[dict[str, float], tuple[str, ...]]:
    """The cells, with a plain covariance under its full name, and the kinds that they describe."""
    kinds = tuple(kind for kind in KINDS if any(column.startswith(kind) for column in given))
    if "covariance" in given:
        if len(kinds) != 1 or f"{kinds[0]}_covariance" in given:
            raise SuiteError(
                f"It isn't clear what the covariance in {where} belongs to. Give denominator_covariance or "
                "covariate_covariance in its place, with that column's mean and variance."
            )
        given[f"{kinds[0]}_covariance"] = given.pop("covariance")
    kinds = KINDS if "cross_covariance" in given else kinds
    needed = [f"{kind}_{figure}" for kind in kinds for figure in (FIGURES if n > 1 else FIGURES[:1])]
    needed += ["cross_covariance"] * (kinds == KINDS and n > 1)
    if absent := [column for column in needed if column not in given]:
        raise SuiteError(f"The row for {where} has {listing(given)}, so it also needs {listing(absent)}.")
    return given, kinds


def _refuse_impossible(covariances: Array, where: str) -> None:
    spreads, advice = np.sqrt(covariances.diagonal()), "Compute them all from the same units, dividing by n - 1."
    pairs = {"covariate": (COVARIATE, VALUE), "denominator": (DENOMINATOR, VALUE), "cross": (COVARIATE, DENOMINATOR)}
    for kind, (one, other) in pairs.items():
        if abs(covariances[one, other]) > (1 + ROUNDING) * (most := spreads[one] * spreads[other]):
            raise SuiteError(
                f"The {kind}_covariance in {where} is {covariances[one, other]:g}, but the variances allow at most "
                f"±{most:g}. {advice}"
            )
    scale = np.where(spreads > 0, spreads, 1)
    if np.linalg.eigvalsh(covariances / scale / scale[:, None])[0] < -2 * ROUNDING:
        raise SuiteError(f"No data can have all three covariances of {where} at once. {advice}")


def metric_of(name: str, summaries: Mapping[Label, Summary]) -> Metric:
    """A mean or, by the delta method, a ratio of totals, less what any covariate predicts."""
    arms = {arm: summary for arm, summary in summaries.items() if summary.n}
    metric = Metric(name, dict.fromkeys(summaries, Tally()), summarised=True)
    if not arms:
        return metric
    whole, sizes = _pooled(arms), np.array([summary.n for summary in arms.values()])
    means, scatter = map(np.array, zip(*(_linearised(arm, x) for arm, x in arms.items()), strict=True))
    values, squares, notes = means[:, 1], scatter[:, 1, 1], []
    if "denominator" in whole.kinds:
        notes.append("A ratio of totals, with each unit as one observation (the delta method).")
        informative = {arm: summary.n for arm, summary in arms.items()}
        metric = replace(metric, informative=informative, rows_per_unit=float(whole.means[DENOMINATOR]))
    if whole.scatter[COVARIATE, COVARIATE]:
        adjustment = fitted(scatter, sizes, whole.n - len(arms), name)
        left = np.append(-adjustment.slopes, 1)
        values, squares = (means - [whole.means[COVARIATE], 0]) @ left, scatter @ left @ left
        notes.append(f"Adjusting for its covariate removed {adjustment.saved:.1%} of the variance.")
        metric = replace(
            metric,
            variance_saved=adjustment.saved,
            level_variance=adjustment.variance / whole.n,
            level_covariance=dict(zip(arms, (adjustment.covariance / whole.n).tolist(), strict=True)),
        )
    tallies = map(moments, sizes, values, np.maximum(squares, 0) / np.maximum(sizes - 1, 1))
    return replace(metric, arms={**metric.arms, **dict(zip(arms, tallies, strict=True))}, note=" ".join(notes))


def _pooled(arms: Mapping[Label, Summary]) -> Summary:
    first, *others = arms.values()
    return sum(others, first)


def _linearised(arm: Label, summary: Summary) -> tuple[Array, Array]:
    """The means and the scatter of the covariate and of the ratio."""
    covariate, denominator, value = summary.means
    if denominator <= 0:
        raise SuiteError(
            f"The denominator_mean in arm {shown(arm)} of {shown(summary.name)} must be above 0, not {denominator:g}."
        )
    gradient = np.array([[1, 0, 0], [0, -value / denominator**2, 1 / denominator]])
    return np.array([covariate, value / denominator]), gradient @ summary.scatter @ gradient.T


def balance(summaries: Mapping[str, Mapping[Label, Summary]]) -> list[Check]:
    """Fail a covariate that differs between arms, since the treatment may move it. Without covariates, no check."""
    adjusted = {name: x for name, arms in summaries.items() if "covariate" in (x := _pooled(arms)).kinds}
    moved, constant = [], []
    for name, whole in adjusted.items():
        within = [summary.scatter[COVARIATE, COVARIATE] for summary in summaries[name].values() if summary.n]
        if not (total := whole.scatter[COVARIATE, COVARIATE]):
            constant.append(name)
        elif special.chdtrc(max(len(within) - 1, 1), whole.n * max(1 - sum(within) / total, 0)) < ALARM:
            moved.append(name)
    parts = [
        moved and f"The arms differ on the covariate of {listing(moved)}. It must be measured before the experiment.",
        constant and f"The covariate of {listing(constant)} is left out for being constant.",
    ]
    message = " ".join(str(part) for part in parts if part)
    check = Check("covariates", not message, message or "The covariates are balanced across arms.", bool(moved))
    return [check] if adjusted else []
