"""Effects within segments, pooled by a hierarchical model so that noise in a small segment isn't taken for news."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import special

from suite.ab.checks import FEWEST_PER_ARM
from suite.ab.comparison.contrast import Contrast
from suite.ab.comparison.engines import relative
from suite.ab.comparison.scores import gap_variance
from suite.ab.design import rule
from suite.ab.design.options import Design
from suite.ab.metrics import Metric
from suite.ab.posteriors.hierarchy import Z95, Population, comparisons_of, prior_scales
from suite.conjugate import Beta
from suite.core.checks import Check
from suite.core.errors import SuiteError, counted, listing, shown
from suite.core.names import Label
from suite.core.posterior import Posterior
from suite.core.progress import tracked
from suite.core.saving import Stored

BORROWED_OBSERVATIONS = 10  # A segment's variance is steadied by so many observations' worth of the overall one.


@dataclass(frozen=True, eq=False)
class Segmentation(Stored):
    """The column, a row per metric, arm and segment, and the draws of each effect's mean and spread."""

    kind: ClassVar[str] = "ab.Segmentation"
    column: str
    table: pd.DataFrame
    posterior: Posterior


def estimates(
    column: str, parts: Sequence[Mapping[Label, Metric]], totals: Sequence[Metric], design: Design
) -> tuple[pd.DataFrame, list[Check]]:
    """Each segment's own difference and its variance, and a caution about the segments that lack an arm."""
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
                        "raw_difference": (gap := treated.mean - base.mean),
                        "raw_low": gap - Z95 * np.sqrt(variance),
                        "raw_high": gap + Z95 * np.sqrt(variance),
                        "variance": variance,
                        "variance_control": variance / (1 + spreads[1] / treated.n * base.n / spreads[0]),
                        "own": metric,
                    }
                )
    if len({row["segment"] for row in rows}) < 2:
        raise SuiteError(
            f"Column {shown(column)} needs at least two segments that hold both the control and another arm."
        )
    message = f"{counted(len(lacking), 'segment')} of {column} left out wherever an arm has no data"
    return pd.DataFrame(rows), [Check("segments", False, f"{message}: {listing(lacking, 8)}.")] if lacking else []


def _steadied(metric: Metric, arm: Label, overall: float) -> float:
    """An arm's variance within a segment. Where a few units hold most rows, it is widened as Student's t would be."""
    values = metric.arms[arm]
    variance = (values.squares + BORROWED_OBSERVATIONS * overall) / (values.n - 1 + BORROWED_OBSERVATIONS)
    if arm not in metric.freedom:
        return variance
    return variance * float(special.stdtrit(max(metric.freedom[arm], 2), 0.975) / Z95) ** 2


def pool(
    column: str, raw: pd.DataFrame, totals: Sequence[Metric], design: Design, fitted: Posterior | None
) -> tuple[Segmentation, list[Check]]:
    """Pool the ``estimates``. Each hierarchy's mean and spread come from a grid, unless PyMC has ``fitted`` them."""
    (group, names), rng, populations = comparisons_of(raw), np.random.default_rng(design.seed), []
    for at in tracked(range(len(names)), "Pooling the segments"):
        own = raw[["raw_difference", "variance"]].to_numpy()[group == at].T
        if fitted is None:
            populations.append(Population.fit(own[0], own[1], rng))
        else:
            mean, spread = fitted["segment_mean"][:, at], fitted["segment_spread"][:, at]
            populations.append(Population(mean, spread, prior_scales(*own)[0]))
    draws = {name: np.column_stack([getattr(x, name) for x in populations]) for name in ("mean", "spread")}
    posterior = Posterior.from_draws(draws, {"effect": names}, chains=fitted.draws.sizes["chain"] if fitted else 1)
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
    return Segmentation(column, table, posterior), _harmed(column, table, totals, design)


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
) -> dict[str, object]:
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
    levels = [0.5, 0.025, 0.975]
    return {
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
    return Contrast(row.own, pair).evidence(leader, 1 - leader) >= threshold
