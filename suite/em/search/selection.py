"""Restarts, the choice of k and the checks, for mixtures and HMMs alike."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, TypeAlias

import numpy as np
import pandas as pd

from suite.core.arguments import whole
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.em import Climb, Degenerate, Steps
from suite.core.errors import NotApplicable, SuiteError, counted, listing
from suite.core.names import as_list, option
from suite.em.families.gaussian import COVARIANCES
from suite.em.models.components import Components, Model
from suite.em.rows.data_summary import DataSummary
from suite.em.rows.observations import refuse_size
from suite.em.search.squarem import leap

RESTARTS = 10
MOST_COMPONENTS = 200
MERGED = 0.005  # Bhattacharyya's distance: equal spreads with means 0.2 standard deviations apart.
FEW = 3  # Rows per Gaussian column, plus one. Resting on the floor with fewer is an accident, not a pattern.
ROUGH_TOL, ROUGH_ITER = 1e-6, 300

Expect: TypeAlias = Callable[[Model], tuple[float, Sequence[Array]]]
Start: TypeAlias = Callable[[int, int, np.random.Generator], Model]  # Of k, the start's number and its stream.
Fitted: TypeAlias = Climb[Model, Sequence[Array]]


def sizes(k: int | Iterable[int] | None, given: int | None) -> list[int]:
    """The values of k to try. ``given`` is that of the start, if there is one."""
    if k is None and given is None:
        raise SuiteError("Give k=, such as k=3, or k=range(1, 7) to choose by BIC.")
    if isinstance(k, range) and k:
        whole(k[-1], "k", 1, MOST_COMPONENTS)
    found = sorted({whole(size, "k", 1, MOST_COMPONENTS) for size in as_list(given if k is None else k)})
    if not found:
        raise SuiteError(f"k={k} holds no values.")
    if given is not None and found != [given]:
        raise SuiteError(f"start has {given} components or states, but k is {listing(found)}.")
    return found


def form_of(covariance: str) -> str:
    """The form of the covariances. scikit-learn's 'diag' is understood."""
    return option("diagonal" if covariance == "diag" else covariance, COVARIANCES, "covariance")


@dataclass(frozen=True, eq=False)
class Selection(Generic[Model]):
    """``expect`` is the E-step on all the data, and ``trial`` that on a sample of weight ``tried``."""

    data: DataSummary
    expect: Expect[Model]
    trial: Expect[Model]
    assign: Callable[[Model], Sequence[Array]]
    tried: float
    max_iter: int
    tol: float
    seed: int
    here: bool = False

    def best(
        self, sizes: Sequence[int], start: Start[Model], restarts: int, given: bool
    ) -> tuple[Fitted[Model], list[Check], pd.DataFrame, Array]:
        """The sound fit with the lowest BIC, its checks, and a row for each k.

        A ``given`` start keeps its numbering.
        """
        refuse_size(20 * sizes[-1], len(self.data.sample.layout.measures) ** 2, "Fitting the covariances")
        if len(sizes) > 1 and self.data.unit < 0.5:
            raise SuiteError(
                f"BIC takes weights as numbers of rows, but these average {self.data.unit:.3g}. Scale them up to sum "
                "to the size of the sample, or give one k."
            )
        found, rows = [], []
        for k in sizes:
            begin = partial(start, k)
            climb = self._run(begin, 1) if given else self._ordered(self._climb(begin, k, restarts))
            checks, count = self._checks(climb), climb.model.parameter_count
            bic = -2 * climb.log_likelihood + count * math.log(self.data.weight)
            entropy, assignments = self.assign(climb.model)
            found.append((climb, checks, assignments))
            clean = float(1 - entropy / (self.data.weight * math.log(k))) if k > 1 else math.nan
            scores = bic, -2 * climb.log_likelihood + 2 * count, float(bic + 2 * entropy), clean, restarts, 1
            sound = not any(x.invalidates for x in checks)
            rows.append((k, climb.log_likelihood, count, *scores, climb.converged, sound))
        names = "k log_likelihood parameters bic aic icl entropy starts found_best converged sound"
        table = pd.DataFrame(rows, columns=names.split())
        at = int(table.sort_values(["sound", "bic"], ascending=[False, True]).index[0])
        climb, checks, assignments = found[at]
        if len(sizes) > 1:
            edge, among = at == len(sizes) - 1 or (at == 0 and sizes[0] > 1), "" if table.sound.all() else " sound"
            text = f"k={sizes[at]} has the lowest BIC of the{among} fits with k={listing(sizes)}."
            checks.append(Check("choice of k", not edge, text + " That is the end of the range: widen it." * edge))
        model = replace(climb.model, missing=self.data.sample.layout.missing)
        return replace(climb, model=model), checks, table, assignments

    def _run(
        self, start: Callable[..., Model], restarts: int, *, sample: bool = False, strict: bool = False
    ) -> Fitted[Model]:
        def maximise(statistics: Sequence[Array], model: Model) -> Model:
            model = model._maximised(statistics, self.data)
            if strict and self._accidents(model, statistics[0] * scale):
                raise Degenerate(f"a {model.noun} collapsed.")
            return model

        scale = self.data.weight / self.tried if sample else 1
        if sample:
            steps, ending = Steps(self.trial, maximise, self.tried, leap=leap), (ROUGH_ITER, ROUGH_TOL)
        else:
            steps, ending = Steps(self.expect, maximise, self.data.weight, leap=leap), (self.max_iter, self.tol)
        return steps.run(start, restarts, *ending, self.seed, here=self.here)

    def _climb(self, start: Callable[..., Model], k: int, restarts: int) -> Fitted[Model]:
        """Starts that collapse are set aside. Only if all do is the floor left to hold them."""
        restarts, sample = min(whole(restarts, "restarts", 1, 10_000), 1 if k == 1 else 10_000), not self.data.whole
        whole(self.max_iter, "max_iter", 1)
        try:
            climb = self._run(start, restarts, sample=sample, strict=True)
        except NotApplicable:
            climb = self._run(start, restarts, sample=sample)
        return replace(self._run(lambda *_: climb.model, 1), rivals=climb.rivals) if sample else climb

    def _accidents(self, model: Components, counts: Array) -> list[int]:
        """The components that are empty, or that have closed in on a few rows."""
        rows = counts / self.data.unit
        few = rows < FEW * (len(model._layout.measures) + 1)
        collapsed = model._collapsed(self.data) if few.any() else {}
        return [j for j in range(model.k) if rows[j] < 0.5 or (few[j] and j in collapsed)]

    def _ordered(self, climb: Fitted[Model]) -> Fitted[Model]:
        """Number the components by their first numeric column, or else from the largest down."""
        model, (counts, *_) = climb.model, climb.statistics or ()
        key = model.means if model._layout.measures else model.rates if model._layout.counts else -counts
        order = np.argsort(key.reshape(model.k, -1)[:, 0], kind="stable")
        return replace(climb, model=(model := model._reordered(order)), statistics=self.expect(model)[1])

    def _checks(self, climb: Fitted[Model]) -> list[Check]:
        model, (counts, *_) = climb.model, climb.statistics or ()
        noun, collapsed, accidents = model.noun, model._collapsed(self.data), self._accidents(model, counts)
        flat = [
            f"{noun.title()} {j} has collapsed: it holds {counted(round(counts[j] / self.data.unit), 'row')} with "
            "almost no spread in "
            f"{'a combination of ' * (len(names) > 1)}{listing(names, 5)}, so its variance is held at a floor."
            for j, names in collapsed.items()
        ] + [f"{noun.title()} {j} is empty." for j in accidents if j not in collapsed]
        merged = [
            f"{noun.title()}s {i} and {j} have merged: they are nearly the same distribution."
            for i in range(model.k)
            for j in np.flatnonzero(sum(family.distances(i) for family in model.families) < MERGED)
            if i < j
        ]
        aside = sum(score == -math.inf for score in climb.rivals)
        fine = f"No {noun} has collapsed." + f" Starts set aside because one did: {aside}." * bool(aside)
        advice = "Look for outliers, ties or a column that follows from others, or lower k."
        return [
            Check("collapse", not flat, _first(flat, advice) or fine, bool(accidents)),
            Check("merging", not merged, _first(merged, "Lower k.") or f"The {noun}s all differ.", bool(merged)),
        ]


def _first(found: Sequence[str], advice: str) -> str:
    return " ".join([*found[:2], *[f"Findings not shown: {len(found) - 2}."] * (len(found) > 2), advice]) * bool(found)
