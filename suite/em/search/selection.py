"""The choice of k, for mixtures and HMMs alike."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Generic

import numpy as np
import pandas as pd

from suite.core.arguments import non_negative, whole
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.em import Climb
from suite.core.errors import NotApplicable, SuiteError, counted, listing
from suite.core.names import as_list, option
from suite.core.progress import progress
from suite.em.families.gaussian import COVARIANCES
from suite.em.models.components import Model
from suite.em.rows.observations import refuse_size
from suite.em.search.restarts import RESTARTS, Attempt, Fitted, Problem, Search

MOST_COMPONENTS = 200
CONTENDING = 10  # In BIC, beyond twice the most that a further search has gained.
GLANCE = 0.05  # The effort that goes to a k which is far behind.
MOSTLY = 0.6
SEPARATED = 10  # Log odds for each standard deviation of a covariate.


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
class Choice(Generic[Model]):
    """The chosen fit, its checks, a row for each k, and how its rows are assigned."""

    climb: Fitted[Model]
    checks: list[Check]
    candidates: pd.DataFrame
    assignments: Array


def choose(
    problem: Problem[Model],
    sizes: Sequence[int],
    restarts: int | None,
    once: bool,
    assign: Callable[[Model], Sequence[Array]],
) -> Choice[Model]:
    """The sound fit with the lowest BIC. With ``once``, the first start is all there is."""
    data = problem.data
    restarts = None if restarts is None else whole(restarts, "restarts", 1, 10_000)
    problem = replace(problem, max_iter=whole(problem.max_iter, "max_iter", 1), tol=non_negative(problem.tol, "tol"))
    refuse_size(20 * sizes[-1], len(data.sample.layout.measures) ** 2, "Fitting the covariances")
    if len(sizes) > 1 and data.unit < 0.5:
        raise SuiteError(
            f"BIC takes weights as numbers of rows, but these average {data.unit:.3g}. Scale them up to sum "
            "to the size of the sample, or give one k."
        )
    searches = {} if once else _searched(problem, sizes, restarts)
    fits = [searches[k].finished() for k in sizes] if searches else [_from_the_start(problem, sizes[0])]
    rows, assignments = zip(*(_described(x, searches.get(x.climb.model.k), assign) for x in fits), strict=True)
    at = min(range(len(fits)), key=lambda at: (_standing(fits[at]), rows[at]["bic"]))
    model = replace(fits[at].climb.model, missing=data.sample.layout.missing)
    checks = fits[at].faults.checks(model.noun) + _covariate_checks(model)
    if (search := searches.get(model.k)) and len(search.attempts) > 1:
        checks.append(_agreement(search, model.noun))
    if len(sizes) > 1:
        checks.append(_choice_of_k(sizes, at, fits, [row["bic"] for row in rows]))
    return Choice(replace(fits[at].climb, model=model), checks, pd.DataFrame(rows), assignments[at])


def _standing(fit: Attempt[Model]) -> int:
    """Sound fits come first. Where a column follows from others, none is, and BIC still has a real choice to make."""
    return (not fit.faults.sound) + fit.faults.accidental


def _from_the_start(problem: Problem[Model], k: int) -> Attempt[Model]:
    found = problem.finish(Climb(problem.start(k, 0, np.random.default_rng(problem.seed))))
    if found.climb.abandoned:
        raise NotApplicable(f"No start gave a usable fit: {found.climb.message}")
    return found


def _searched(problem: Problem[Model], sizes: Sequence[int], restarts: int | None) -> dict[int, Search[Model]]:
    """Restarts for each k. Then a further search where they disagree, which is thorough where k might be chosen."""
    scale = problem.data.weight / problem.tried

    def bic(k: int) -> float:
        best = searches[k].best
        assert best
        return -2 * scale * best.score + best.climb.model.parameter_count * math.log(problem.data.weight)

    def rank(k: int) -> tuple[int, float]:
        return (_standing(best) if (best := searches[k].best) else 0), bic(k)

    with progress("Trying starts") as advance:
        searches = {k: Search(problem, k, advance) for k in sizes}
        for search in searches.values():
            search.restart(restarts)
        unsettled, effort, gain = [k for k in sizes if not searches[k].settled], (restarts or RESTARTS) / RESTARTS, 0.0

        def search_on(k: int, share: float) -> None:
            nonlocal gain
            before = bic(k)
            searches[k].split_and_merge(share * effort, [searches[x] for x in (k - 1, k + 1) if x in searches])
            gain = max(gain, before - bic(k))

        for k in unsettled if len(sizes) > 1 else ():
            search_on(k, GLANCE)
        while near := [k for k in unsettled if bic(k) <= bic(min(sizes, key=rank)) + CONTENDING + 2 * gain]:
            unsettled.remove(k := min(near, key=rank))
            search_on(k, 1)
    return searches


def _described(
    fit: Attempt[Model], search: Search[Model] | None, assign: Callable[[Model], Sequence[Array]]
) -> tuple[Mapping[str, float], Array]:
    model, rows, deviance = fit.climb.model, fit.data.weight, -2 * fit.score
    entropy, assignments = assign(model) if model.k > 1 else (np.zeros(()), np.array([[rows]]))
    bic = deviance + model.parameter_count * math.log(rows)
    return {
        "k": model.k,
        "log_likelihood": fit.score,
        "parameters": model.parameter_count,
        "bic": bic,
        "aic": deviance + 2 * model.parameter_count,
        "icl": float(bic + 2 * entropy),
        "entropy": float(1 - entropy / (rows * math.log(model.k))) if model.k > 1 else math.nan,
        "starts": len(search.attempts) if search else 1,
        "found_best": search.found_best if search else 1,
        "converged": fit.climb.converged,
        "sound": fit.faults.sound,
    }, assignments


def _agreement(search: Search[Model], noun: str) -> Check:
    found, moved = search.found_best, len(search.attempts) - search.fresh
    text = f"{found:,} of {len(search.attempts):,} starts found the best fit."
    if moved:
        text += f" Splitting and merging {noun}s made {moved:,} of the starts."
    if aside := search.set_aside:
        text += f" Set aside as likelier but unsound: {counted(len(aside), 'start')}."
    if mostly := len(aside) > MOSTLY * len(search.attempts):
        text += f" In the likeliest: {max(aside, key=lambda x: x.score).faults.collapses(noun)[0]}"
    return Check("starts", found > 1 and not mostly, text + " A better fit may exist: raise restarts." * (found < 2))


def _choice_of_k(sizes: Sequence[int], at: int, fits: Sequence[Attempt[Model]], bics: Sequence[float]) -> Check:
    among = " sound" * (fits[at].faults.sound and not all(x.faults.sound for x in fits))
    text = f"k={sizes[at]} has the lowest BIC of the{among} fits with k={listing(sizes)}."
    if edge := at == len(sizes) - 1 or (at == 0 and sizes[0] > 1):
        text += " That is the end of the range: widen it."
    if passed := [x for x, bic in zip(fits, bics, strict=True) if bic < bics[at] and _standing(x) == 1]:
        model = passed[0].climb.model
        text += (
            f" k={model.k} has a lower one, but was passed over. {passed[0].faults.collapses(model.noun)[0]} If "
            "many rows share one value, such as 0, give it a column of labels and leave those cells empty."
        )
    return Check("choice of k", not (edge or passed), text)


def _covariate_checks(model: Model) -> list[Check]:
    if not (logit := model.logit) or model.k == 1:
        return []
    slopes = np.where(logit.allowed[:, :, None], logit.coefficients, np.nan)
    spans = (np.nanmax(slopes, axis=1) - np.nanmin(slopes, axis=1)).max(axis=0)
    # A label's term takes two values, so its whole effect is what counts.
    labelled = np.array([term not in logit.covariates for term in logit.terms])
    spans = np.where(labelled, spans / logit.scales, spans)
    if not (terms := [term for term, span in zip(logit.terms[1:], spans[1:], strict=True) if span > SEPARATED]):
        return []
    text = (
        f"The data sets no limit to the effect of {listing(terms)}, since it all but rules out some {model.noun}. "
        "Read its interval, and not its estimate."
    )
    return [Check("separation", False, text)]
