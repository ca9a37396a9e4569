"""Effects within segments, pooled by a hierarchical model so that noise in a small segment isn't taken for news."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy import special

from suite.ab.checks import FEWEST_PER_ARM
from suite.ab.comparison.contrast import Contrast
from suite.ab.comparison.scores import gap_variance, plain_score
from suite.ab.design import rule
from suite.ab.design.options import Design
from suite.ab.metrics import Metric
from suite.ab.posteriors.effects import Effects
from suite.ab.posteriors.hierarchy import Z95, Population, comparisons_of
from suite.conjugate import Beta
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import SuiteError, counted, listing, shown
from suite.core.names import Label
from suite.core.posterior import Posterior
from suite.core.progress import tracked
from suite.core.saving import Stored

BORROWED_OBSERVATIONS = 10  # A segment's variance is steadied by so many observations' worth of the overall one.
MOST_BORROWED = 4  # Times the segment's own variance, for a quantile, whose variance differs widely between segments.
OUTCOMES = np.array(["worse", "undecided", "better"])
ENDS = ("", "_low", "_high")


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
    for segments, total in tracked(list(zip(parts, totals, strict=True)), "Measuring the segments"):
        overall = total.pooled.variance or 1e-20
        for arm in design.arms[1:]:
            for segment, metric in segments.items():
                if not (metric.size(arm) and metric.size(control)):
                    lacking[segment] = True
                    continue
                base, treated = metric.arms[control], metric.arms[arm]
                borrowed = overall
                if total.quantile is not None and (own := max(base.variance, treated.variance)):
                    borrowed = min(overall, MOST_BORROWED * own)
                spreads = _steadied(metric, control, borrowed), _steadied(metric, arm, borrowed)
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
                        "raw_low": gap - Z95 * variance**0.5,
                        "raw_high": gap + Z95 * variance**0.5,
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
    (group, names), rng = comparisons_of(raw), np.random.default_rng(design.seed)
    columns, by_name = {name: raw[name].to_numpy() for name in raw.columns}, {total.name: total for total in totals}
    comparisons, figures, outcomes = Counter(columns["metric"]), np.empty((len(raw), 7)), np.empty(len(raw), int)
    means, spreads = [], []
    for at in tracked(range(len(names)), "Pooling the segments"):
        places = np.flatnonzero(group == at)
        rows = {name: values[places] for name, values in columns.items()}
        total, own = by_name[rows["metric"][0]], (rows["raw_difference"], rows["variance"])
        if fitted is None:
            mean, spread = (population := Population.fit(*own)).draws(rng)
        else:
            mean, spread = fitted["segment_mean"][:, at], fitted["segment_spread"][:, at]
            population = Population.of_draws(mean, spread, *own)
        means.append(mean)
        spreads.append(spread)
        effects = population.effects(*own)
        better = effects.chance_of_sign(-1 if total.name in design.lower_is_better else 1)
        figures[places] = np.column_stack([effects.differences(), _lifts(rows, effects, total), better])
        outcomes[places] = _outcomes(rows, better, total, design, comparisons[total.name])
    draws = {"mean": np.column_stack(means), "spread": np.column_stack(spreads)}
    posterior = Posterior.from_draws(draws, {"effect": names}, chains=fitted.draws.sizes["chain"] if fitted else 1)
    headings = [*(name + end for name in ("difference", "lift") for end in ENDS), "p_beats_control"]
    pooled = pd.DataFrame(figures, columns=headings).assign(outcome=OUTCOMES[outcomes + 1])
    table = pd.concat([raw.drop(columns=["variance", "variance_control", "own"]), pooled], axis=1)
    return Segmentation(column, table, posterior), _harmed(column, table[outcomes < 0], totals, design)


def _lifts(rows: Mapping[str, Array], effects: Effects, total: Metric) -> Array:
    share = rows["variance_control"] / rows["variance"]  # Of what the effect doesn't explain, the control's noise.
    noise = rows["variance_control"] * (1 - share) + [metric.level_variance for metric in rows["own"]]
    lifts = effects.lifts(rows["mean_control"] + share * rows["raw_difference"], share, noise)
    # The model is normal, but a metric that is never negative can't lose more than everything.
    return np.maximum(lifts, -1) if total.is_rate or total.pooled.low >= 0 else lifts


def _outcomes(rows: Mapping[str, Array], better: Array, total: Metric, design: Design, comparisons: int) -> Array:
    """1 where a segment is better off, -1 where it is worse off, and otherwise 0."""
    informed = np.array(list(map(rule.information, rows["n"].tolist(), rows["n_control"].tolist())))
    thresholds = total.critical_score(design, informed, comparisons)
    enough = np.minimum(rows["n"], rows["n_control"]) >= FEWEST_PER_ARM
    outcomes = np.sign(better - 0.5) * (enough & (np.minimum(better, 1 - better) <= special.ndtr(-thresholds)))
    leaning = np.sign(rows["raw_difference"]) * (-1 if total.name in design.lower_is_better else 1)
    open_ = enough & (outcomes != leaning) & (abs(rows["raw_difference"]) >= Z95 * np.sqrt(rows["variance"]))
    if open_.any():
        pair = replace(design, arms=(design.arms[0], rows["arm"][0]), prior=Beta(1, 1), lift_prior=None)
        for at in np.flatnonzero(open_):
            if _stands_alone(rows["own"][at], pair, int(leaning[at] > 0), thresholds[at]):
                outcomes[at] = leaning[at]
    return np.asarray(outcomes)


def _stands_alone(metric: Metric, pair: Design, leader: int, threshold: float) -> bool:
    """Whether the segment's own data settles it, by the evidence that a verdict would ask for."""
    if (metric.is_binary or metric.summarised) and abs(plain_score(metric, *pair.arms)) < threshold:
        return False  # The evidence is never more than this score, which needs no integral.
    return Contrast(metric, pair).evidence(leader, 1 - leader) >= threshold


def _harmed(column: str, worse: pd.DataFrame, totals: Sequence[Metric], design: Design) -> list[Check]:
    """A caution for segments that are ``worse`` off under an arm that looks better overall."""
    segments: dict[tuple[str, Label], list[Label]] = {}
    for name, arm, segment in zip(worse["metric"], worse["arm"], worse["segment"], strict=True):
        segments.setdefault((name, arm), []).append(segment)
    by_name, found = {total.name: total.arms for total in totals}, []
    for (name, arm), harmed in segments.items():
        sign = -1 if name in design.lower_is_better else 1
        if sign * (by_name[name][arm].mean - by_name[name][design.arms[0]].mean) > 0:
            found.append(f"{arm} is worse on {name} where {column} is {listing(harmed, 8)}.")
    return [Check("harmed_segments", False, " ".join(found))] if found else []
