"""Effects within segments, pooled by a hierarchical model so that noise in a small segment isn't taken for news."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import special

from suite.ab import rule
from suite.ab.checks import FEWEST_PER_ARM
from suite.ab.comparison import relative
from suite.ab.design import Design
from suite.ab.metric import Metric, gap_variance
from suite.ab.population import Population
from suite.ab.reading import Reading
from suite.conjugate import Beta
from suite.core.checks import Check
from suite.core.errors import SuiteError, counted, listing, shown
from suite.core.posterior import Posterior
from suite.core.progress import tracked
from suite.core.saving import Stored

BORROWED_OBSERVATIONS = 10  # A segment's variance is steadied by so many observations' worth of the overall one.
Z95 = float(special.ndtri(0.975))


@dataclass(frozen=True, eq=False)
class Segmentation(Stored):
    """The column, a row per metric, arm and segment, and the draws of each effect's mean and spread."""

    kind: ClassVar[str] = "ab.Segmentation"
    column: str
    table: pd.DataFrame
    posterior: Posterior


def estimates(
    parts: Sequence[Mapping[Any, Metric]], totals: Sequence[Metric], design: Design
) -> tuple[pd.DataFrame, list[Any]]:
    """Each segment's own difference and its variance, and the segments that lack an arm."""
    control, rows, lacking = design.arms[0], [], {}
    for segments, total in zip(parts, totals, strict=True):
        overall = total.pooled.variance or 1e-20
        for arm in design.arms[1:]:
            for segment, metric in segments.items():
                if not (metric.size(arm) and metric.size(control)):
                    lacking[segment] = True
                    continue
                base, treated = metric.arms[control], metric.arms[arm]
                spreads = [_steadied(metric, x, overall) for x in (control, arm)]
                variance = gap_variance(spreads[0], base.n, spreads[1], treated.n)
                rows.append(
                    {
                        "metric": total.name,
                        "segment": segment,
                        "arm": arm,
                        "n": metric.size(arm),
                        "n_control": metric.size(control),
                        "mean": treated.mean,
                        "mean_control": base.mean,
                        "raw_difference": treated.mean - base.mean,
                        "variance": variance,
                        "variance_control": variance / (1 + spreads[1] / treated.n * base.n / spreads[0]),
                        "own": metric,
                    }
                )
    return pd.DataFrame(rows), list(lacking)


def _steadied(metric: Metric, arm: Any, overall: float) -> float:
    """An arm's variance within a segment. Where a few units hold most rows, it is widened as Student's t would be."""
    values = metric.arms[arm]
    variance = (values.squares + BORROWED_OBSERVATIONS * overall) / (values.n - 1 + BORROWED_OBSERVATIONS)
    if arm not in metric.freedom:
        return variance
    return variance * float(special.stdtrit(max(metric.freedom[arm], 2), 0.975) / Z95) ** 2


def pool(
    column: str, parts: Sequence[Mapping[Any, Metric]], totals: Sequence[Metric], design: Design
) -> tuple[Segmentation, list[Check]]:
    """Each metric and arm has a hierarchy of its own."""
    raw, lacking = estimates(parts, totals, design)
    if raw.empty or raw["segment"].nunique() < 2:
        raise SuiteError(
            f"Column {shown(column)} needs at least two segments that hold both the control and another arm."
        )
    group, names = pd.factorize(raw["metric"] + ": " + raw["arm"].map(str))
    rng = np.random.default_rng(design.seed)
    populations = [
        Population.fit(rows["raw_difference"].to_numpy(), rows["variance"].to_numpy(), rng)
        for _, rows in tracked(list(raw.groupby(group)), "Pooling the segments")
    ]
    draws = {name: np.column_stack([getattr(x, name) for x in populations]) for name in ("mean", "spread")}
    posterior = Posterior.from_draws(draws, {"effect": list(names)})
    comparisons = raw.groupby("metric")["arm"].transform("size")
    pooled = [
        _pooled_row(row, populations[at], count, design, rng)
        for row, at, count in zip(raw.itertuples(), group, comparisons, strict=True)
    ]
    table = pd.concat([raw.drop(columns=["variance", "variance_control", "own"]), pd.DataFrame(pooled)], axis=1)
    for total in totals:  # The model is normal, but a metric that is never negative can't lose more than everything.
        if total.is_rate or total.pooled.low >= 0:
            rows, lifts = table["metric"] == total.name, ["lift", "lift_low", "lift_high"]
            table.loc[rows, lifts] = table.loc[rows, lifts].clip(lower=-1)
    checks = _harmed(column, table, totals, design)
    if lacking:
        message = (
            f"{counted(len(lacking), 'segment')} of {column} left out wherever an arm has no data: "
            f"{listing(lacking, 8)}."
        )
        checks.append(Check("segments", False, message))
    return Segmentation(column, table, posterior), checks


def _harmed(column: str, table: pd.DataFrame, totals: Sequence[Metric], design: Design) -> list[Check]:
    """A caution for segments that are worse off under an arm that looks better overall."""
    found = []
    for total in totals:
        sign, base = -1 if total.name in design.lower_is_better else 1, total.arms[design.arms[0]].mean
        worse = table[(table["metric"] == total.name) & (table["outcome"] == "worse")]
        found += [
            f"{arm} is worse on {total.name} where {column} is {listing(rows['segment'], 8)}."
            for arm, rows in worse.groupby("arm", sort=False)
            if sign * (total.arms[arm].mean - base) > 0
        ]
    return [Check("harmed_segments", False, " ".join(found))] if found else []


def _pooled_row(
    row: Any, population: Population, comparisons: int, design: Design, rng: np.random.Generator
) -> dict[str, Any]:
    effect, positive = population.effect(row.raw_difference, row.variance, rng)
    share = row.variance_control / row.variance  # Of what the effect doesn't explain, this was the control's noise.
    base = rng.normal(
        row.mean_control + share * (row.raw_difference - effect),
        np.sqrt(row.variance_control * (1 - share) + row.own.level_variance),
    )
    sign = -1 if row.metric in design.lower_is_better else 1
    better = positive if sign > 0 else 1 - positive
    threshold = float(rule.critical_score(rule.information(row.n, row.n_control), comparisons, design.planned))
    outcome = "undecided"
    if min(row.n, row.n_control) >= FEWEST_PER_ARM:
        if _stands_alone(row, sign, threshold, design):
            outcome = "better" if sign * row.raw_difference > 0 else "worse"
        elif min(better, 1 - better) <= special.ndtr(-threshold):
            outcome = "better" if better > 0.5 else "worse"
    reach = Z95 * np.sqrt(row.variance)
    levels = [0.5, 0.025, 0.975]
    return {
        "raw_low": row.raw_difference - reach,
        "raw_high": row.raw_difference + reach,
        **dict(zip(("difference", "difference_low", "difference_high"), np.quantile(effect, levels), strict=True)),
        **dict(zip(("lift", "lift_low", "lift_high"), np.quantile(relative(base + effect, base), levels), strict=True)),
        "p_beats_control": better,
        "outcome": outcome,
    }


def _stands_alone(row: Any, sign: int, threshold: float, design: Design) -> bool:
    """Whether the segment's own data settles it, by the evidence that a verdict would ask for."""
    if abs(row.raw_difference) < Z95 * np.sqrt(row.variance):
        return False
    pair = replace(design, arms=(design.arms[0], row.arm), prior=Beta(1, 1), lift_prior=None)
    leader = int(sign * row.raw_difference > 0)
    return Reading(row.own, pair).evidence(leader, 1 - leader) >= threshold
