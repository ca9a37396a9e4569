"""One metric's arms compared, as rows and as sentences."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from suite.ab.comparison.engines import Integrated, Sampled
from suite.ab.comparison.scores import plain_score
from suite.ab.design import rule
from suite.ab.design.options import Design
from suite.ab.metrics import Metric
from suite.ab.posteriors.means import arm_posteriors, draw_means
from suite.conjugate import Beta
from suite.core.arguments import tails
from suite.core.arrays import Array
from suite.core.display import chance, number, percent

DRAWS_UNDER_LIFT_PRIOR = 20_000


class Contrast:
    """Arms are positions in the design, and the control is 0.

    A sampler's ``draws`` give the rows. The evidence and the bounds lie too far out for them, and never use them.
    """

    def __init__(self, metric: Metric, design: Design, level: float = 0.95, *, draws: Array | None = None) -> None:
        self.metric, self.design, lower = metric, design, metric.name in design.lower_is_better
        joint = metric.draws
        if metric.lift_prior(design):  # A fixed stream, so that these figures don't move with the seed either.
            joint = draw_means(metric, design, np.random.default_rng(0), DRAWS_UNDER_LIFT_PRIOR)
        self.comparison = Integrated(arm_posteriors(metric, design), lower) if joint is None else Sampled(joint, lower)
        self._reported = self.comparison if draws is None else Sampled(draws, lower)
        self.sign = -1 if lower else 1
        self._scores = special.ndtri([0.5, *tails(level)])
        self._control = metric.arms[design.arms[0]].mean

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """The summary's rows."""
        return [self._row(arm) for arm in range(len(self.design.arms))]

    @property
    def by_difference(self) -> bool:
        """Whether the control may be so near 0 that a lift means little."""
        return self.comparison.control_may_be_zero or abs(self._control) <= 3 * self.metric.level_variance**0.5

    def _row(self, arm: int) -> dict[str, Any]:
        metric, compared, values = self.metric, self._reported, self.metric.arms[self.design.arms[arm]]
        lift, difference = np.zeros((2, 3))
        if arm:
            lift = (self._lift if compared is self.comparison else compared.lift)(arm, self._scores)
            difference = compared.difference(arm, self._scores)
            if not metric.has_prior(self.design):  # A skewed posterior's median isn't what was observed.
                gap = values.mean - self._control
                difference = _around(gap, difference)
                lift = _around(gap / abs(self._control), lift) if self._control else lift
        return {
            "metric": metric.name,
            "arm": self.design.arms[arm],
            "n": values.n,
            "mean": values.mean,
            **dict(zip(("lift", "lift_low", "lift_high"), lift.tolist(), strict=True)),
            "p_beats_control": compared.beats(arm, 0) if arm else 0.5,
            "p_best": float(compared.best[arm]),
            "expected_loss": float(compared.loss[arm]),
            **dict(zip(("difference", "difference_low", "difference_high"), difference.tolist(), strict=True)),
        }

    def _lift(self, arm: int, scores: Array) -> Array:
        """Quantiles of the lift. Noise that all arms share cancels in a difference, but a lift is divided by it."""
        metric = self.metric
        if not (metric.level_variance and self._control):
            return self.comparison.lift(arm, scores)
        found = self.comparison.lift(arm, np.append(0, scores))
        middle, reach = found[0], found[1:] - found[0]
        own, base = (metric.level_covariance[self.design.arms[at]] for at in (arm, 0))
        # Fieller's method: solve (L - middle)² = reach² + curve L² - 2 slope L.
        per_score = (scores / self._control) ** 2
        curve = np.minimum(per_score * (metric.level_variance + 2 * base), 0.99)
        centre = middle - per_score * np.sign(self._control) * (own - base)
        root = np.sqrt(np.maximum(centre**2 - (1 - curve) * (middle**2 - reach**2), 0))
        return np.asarray((centre + np.sign(scores) * root) / (1 - curve))

    def information(self, arm: int, other: int) -> float:
        return rule.information(*(self.metric.size(self.design.arms[position]) for position in (arm, other)))

    def threshold(self, arm: int, other: int, comparisons: int) -> float:
        return float(self.metric.critical_score(self.design, self.information(arm, other), comparisons))

    def evidence(self, arm: int, other: int) -> float:
        """The z score of one arm over another. The data alone must agree, so that no prior can make a winner."""
        metric, score = self.metric, self.comparison.score(arm, other)
        if (logs := self._log_ratios(arm, other)) is not None:
            return float(self.sign * logs.mean() / logs.std())
        if metric.draws is not None:
            return score
        if metric.is_binary or metric.summarised:
            return min(score, max(self.sign * plain_score(metric, self.design.arms[arm], self.design.arms[other]), -99))
        return min(score, self.unaided.comparison.score(arm, other))

    def _log_ratios(self, arm: int, other: int) -> Array | None:
        """A ready model's draws of those. Too few reach the rule's tails, so their mean and spread stand in."""
        draws = self.metric.draws
        return None if draws is None or not self.metric.model else np.log(draws[:, arm] / draws[:, other])

    def contest(self, arm: int, other: int) -> tuple[float, float]:
        """The evidence that one arm is better than another, and what the rule asks for."""
        return self.evidence(arm, other), self.threshold(arm, other, len(self.design.arms) - 1)

    def beats(self, arm: int, other: int) -> bool:
        """Whether one arm is clearly better than another."""
        evidence, threshold = self.contest(arm, other)
        return evidence >= threshold

    @cached_property
    def unaided(self) -> Contrast:
        """The same data under flat priors. A narrow prior must not be what shows a change to be small."""
        flat = replace(self.design, prior=Beta(1, 1), lift_prior=None)
        return self if flat == self.design else Contrast(self.metric, flat)

    def gain_bounds(self, arm: int) -> tuple[float, float]:
        """Bounds on the lift, signed so that more is better, that hold under the rule's pattern of looks."""
        scores = self.threshold(arm, 0, 1) * np.array([-1, 1])
        logs = self._log_ratios(arm, 0)
        lifts = self.unaided._lift(arm, scores) if logs is None else np.expm1(logs.mean() + scores * logs.std())
        low, high = sorted(self.sign * lifts)
        return float(low), float(high)

    def effect(self, arm: int) -> str:
        """'B changes revenue by +5% against A (95% interval ...)'."""
        row = self.rows[arm]
        middle, low, high = spelled_effect(row, self.metric, self.by_difference)
        unit = " percentage points" * (self.by_difference and self.metric.is_rate)
        return (
            f"{row['arm']} changes {self.design.title(row['metric'])} by {middle}{unit} against {self.design.arms[0]} "
            f"(95% interval {low} to {high})"
        )

    def standing(self, arm: int) -> str:
        """'a 97.0% chance of being best'."""
        share = chance(self._reported.best[arm])
        return f"{'an' if share.startswith(('8', '11.', '18.')) else 'a'} {share} chance of being best"


def _around(estimate: float, quantiles: Array) -> Array:
    return np.array([estimate, min(quantiles[1], estimate), max(quantiles[2], estimate)])


def spelled_effect(row: Mapping[str, Any], metric: Metric, by_difference: bool) -> list[str]:
    """A row's lift and its interval, or else its difference, which for a rate is in percentage points."""
    if not by_difference:
        return [percent(row[f"lift{end}"]) for end in ("", "_low", "_high")]
    values = [row[f"difference{end}"] * (100 if metric.is_rate else 1) for end in ("", "_low", "_high")]
    return ["+" * (value > 0) + number(float(f"{value:.3g}")) for value in values]


def spelled_change(row: Mapping[str, Any], metric: Metric, by_difference: bool) -> str:
    """A row's effect alone, with its unit."""
    return spelled_effect(row, metric, by_difference)[0] + " points" * (by_difference and metric.is_rate)


def spelled_loss(loss: float, metric: Metric, percent_sign: str = "%") -> str:
    """Two significant figures, down to about a hundredth of a standard error, below which the digits mean nothing."""
    scale, suffix = (100, percent_sign) if metric.is_rate else (1, "")
    if metric.draws is not None:
        error = float(metric.draws.std(axis=0).max())
    else:
        error = np.sqrt(metric.pooled.variance / metric.pooled.n)
    if not error and not metric.is_binary:
        return f"0{suffix}"  # Every value is the same, so any loss is rounding.
    least = 10 ** np.floor(np.log10(scale * error) - 2) if error > 0 else 0.0
    rounded = float(f"{max(scale * loss, least):.2g}")
    text = np.format_float_positional(rounded, trim="-") if 1e-7 <= rounded < 1 else number(rounded)
    return f"{'<' * bool(scale * loss < least)}{text}{suffix}"
