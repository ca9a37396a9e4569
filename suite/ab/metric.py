"""One metric's statistics in every arm, and the posterior that they give."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import add
from typing import Any, ClassVar

import numpy as np
from scipy import special

from suite.ab.beliefs import Belief, Bootstrap, Rate, Student
from suite.ab.comparison import Comparison, Exact, Sampled
from suite.ab.design import Design
from suite.ab.lift_prior import LiftPrior
from suite.core.arrays import Array
from suite.core.errors import SuiteError, shown
from suite.core.saving import Stored
from suite.data import Tally

DRAWS = 4000
DRAWS_UNDER_LIFT_PRIOR = 20_000
FEW_EVENTS = 30  # Expected in the smaller arm. Below this, the normal approximation to their count fails.


@dataclass(frozen=True, eq=False)
class Metric(Stored):
    """``summarised`` is true when only each arm's n, mean and variance are known.

    ``informative`` counts the units that a ratio rests on, where that is fewer than all. ``draws`` replaces the
    built-in posterior with that of the user's own model. ``note`` says how the values were derived, and
    ``from_binary`` that they were 0 or 1 before that. ``freedom`` gives an arm's degrees of freedom, where they aren't
    n - 1. ``rows_per_unit`` is a ratio's mean denominator.

    Covariates leave out noise that all the arms share: it has ``level_variance``, and ``level_covariance`` with each
    arm's mean. ``period_counts`` has the values present and missing, by period and arm, where the split changed.
    """

    kind: ClassVar[str] = "ab.Metric"
    name: str
    arms: Mapping[Any, Tally]
    summarised: bool = False
    informative: Mapping[Any, int] = field(default_factory=dict)
    draws: Array | None = None
    note: str = ""
    variance_saved: float = 0.0
    from_binary: bool = False
    freedom: Mapping[Any, float] = field(default_factory=dict)
    rows_per_unit: float = 1.0
    level_variance: float = 0.0
    level_covariance: Mapping[Any, float] = field(default_factory=dict)
    period_counts: Array | None = None

    @cached_property
    def pooled(self) -> Tally:
        return reduce(add, self.arms.values())

    @cached_property
    def is_binary(self) -> bool:
        return not self.summarised and self.pooled.is_binary

    @property
    def is_rate(self) -> bool:
        """Whether its mean reads best as a percentage."""
        return self.is_binary or self.from_binary

    def lift_prior(self, design: Design) -> LiftPrior | None:
        """A guardrail is there to catch a surprise, so no prior pulls its lift back."""
        return None if self.name in design.guardrails else design.lift_prior

    def has_prior(self, design: Design) -> bool:
        """Whether anything but the data moves the estimate."""
        return self.is_binary or self.draws is not None or self.lift_prior(design) is not None

    def freedom_of(self, arm: Any) -> float:
        """The degrees of freedom of the arm's standard error."""
        return self.freedom.get(arm, max(self.arms[arm].n - 1, 2))

    def size(self, arm: Any) -> int:
        """How many independent observations the arm's mean rests on."""
        return self.informative.get(arm, self.arms[arm].n) if arm in self.arms else 0

    def refuse_empty_arms(self, design: Design) -> None:
        for arm in design.arms:
            if not self.size(arm):
                raise SuiteError(f"Arm {shown(arm)} has no values of {shown(self.name)}, or its denominator is 0.")

    def beliefs(self, design: Design) -> list[Belief]:
        """Each arm's own posterior, before any prior on lift."""
        self.refuse_empty_arms(design)
        arms, pooled = [self.arms[arm] for arm in design.arms], self.pooled
        if self.is_binary:
            ones = [round(arm.mean * arm.n) for arm in arms]
            return [
                Rate(design.prior.alpha + s, design.prior.beta + arm.n - s) for arm, s in zip(arms, ones, strict=True)
            ]
        # Values that never vary still need some width to integrate over.
        floor = 1e-13 * max(abs(pooled.low), abs(pooled.high)) or 1e-13
        if self.summarised or math.sqrt(pooled.variance / pooled.n) < floor:
            errors = [math.sqrt((arm.variance if arm.n > 1 else pooled.variance) / arm.n) for arm in arms]
            return [
                Student(arm.mean, max(error, floor), max(arm.n - 1, 2)) for arm, error in zip(arms, errors, strict=True)
            ]
        freedoms = _in_comparison(np.array([self.freedom_of(arm) for arm in design.arms]))
        return [Bootstrap.widened(arm, pooled, freedom) for arm, freedom in zip(arms, freedoms, strict=True)]

    def compare(self, design: Design) -> Comparison:
        lower = self.name in design.lower_is_better
        if self.draws is not None:
            return Sampled(self.draws, lower)
        if self.lift_prior(design):  # A fixed stream, so that these headline figures don't move with the seed either.
            return Sampled(self._sample(design, np.random.default_rng(0), DRAWS_UNDER_LIFT_PRIOR), lower)
        return Exact(self.beliefs(design), lower)

    def sample(self, design: Design, rng: np.random.Generator) -> Array:
        """Draws of each arm's mean, one column per arm."""
        means = self._sample(design, rng, DRAWS)
        if not self.level_variance:
            return means
        covariance = np.array([self.level_covariance[arm] for arm in design.arms])
        slopes = covariance / np.maximum(means.var(axis=0), 1e-300)
        rest = math.sqrt(max(self.level_variance - slopes @ covariance, 0)) * rng.standard_normal(DRAWS)
        return np.asarray(means + ((means - means.mean(axis=0)) @ slopes + rest)[:, None])

    def _sample(self, design: Design, rng: np.random.Generator, draws: int) -> Array:
        if prior := self.lift_prior(design):
            return prior.sample_means(*self.log_means(design), draws, rng)
        beliefs = self.beliefs(design)
        if rates := [belief for belief in beliefs if isinstance(belief, Rate)]:
            from suite.core import _pymc

            return _pymc.draw("Beta", rng, (draws,), alpha=[r.alpha for r in rates], beta=[r.beta for r in rates])
        return np.column_stack([belief.at(rng.standard_normal(draws)) for belief in beliefs])

    def log_means(self, design: Design) -> tuple[Array, Array]:
        """The log of each arm's mean, and its standard error."""
        points = np.array([belief.at(np.array([-1.0, 1.0])) for belief in self.beliefs(design)])
        if (points <= 0).any():
            raise SuiteError(f"A prior on lift needs means that are clearly above 0, and {shown(self.name)}'s are not.")
        low, high = np.log(points).T
        return (low + high) / 2, (high - low) / 2

    def plain_score(self, arm: Any, other: Any) -> float:
        """The z score of arm - other from counts or summaries alone."""
        one, two = self.arms[arm], self.arms[other]
        if self.is_binary:
            rate = (one.mean * one.n + two.mean * two.n) / (one.n + two.n)
            variance = rate * (1 - rate) * (1 / one.n + 1 / two.n)
        else:
            variance = gap_variance(one.variance, one.n, two.variance, two.n)
        gap = one.mean - two.mean
        score = gap / math.sqrt(variance) if variance > 0 else math.copysign(math.inf, gap) if gap else 0.0
        if self.is_binary and abs(score) > 1 and min(rate, 1 - rate) * min(one.n, two.n) < FEW_EVENTS:
            return math.copysign(min(abs(score), _exact_score(one, two)), score)
        return score

    def model(self, design: Design) -> str:
        """The model and prior, in words."""
        if self.draws is not None:
            text = "Your own PyMC model, sampled with NUTS."
        elif self.is_binary:
            text = f"Binomial, with a Beta({design.prior.alpha:g}, {design.prior.beta:g}) prior on each arm's rate."
        elif self.summarised:
            text = "Student t posterior of each mean, from n, mean and variance."
        else:
            text = "Bayesian bootstrap of each mean, widened for tails that the arm may not have shown yet."
        prior = self.lift_prior(design)
        return " ".join(filter(None, [text, self.note, prior.describe() if prior else ""]))


def _in_comparison(freedom: Array) -> Array:
    """Satterthwaite's degrees of freedom for each arm's difference from the control, if more than its own."""
    share = 1 / (freedom + 1)
    paired = (share[0] + share[1:]) ** 2 / (share[0] ** 2 / freedom[0] + share[1:] ** 2 / freedom[1:])
    return np.asarray(np.maximum(freedom, np.append(paired.min(), paired)))


def gap_variance(variance: float, n: int, other_variance: float, other_n: int) -> float:
    """The variance of a difference of means. A small arm that missed the tail looks calm, so the pooled one counts."""
    pooled = (n * variance + other_n * other_variance) / (n + other_n)
    return max(variance / n + other_variance / other_n, pooled * (1 / n + 1 / other_n))


def _exact_score(one: Tally, two: Tally) -> float:
    """The size of the z score that has the mid-p of Fisher's exact test."""
    small, large = sorted((one, two), key=lambda arm: arm.n)
    seen, total = round(small.mean * small.n), round(small.mean * small.n + large.mean * large.n)
    if 2 * total > small.n + large.n:
        seen, total = small.n - seen, small.n + large.n - total
    k = np.arange(max(total - large.n, 0), min(total, small.n, seen + 10 * FEW_EVENTS) + 1)
    logs = -sum(special.gammaln(1 + x) for x in (k, small.n - k, total - k, large.n - total + k))
    side = np.sign(k - seen) * np.sign(seen - total * small.n / (small.n + large.n))
    return float(-special.ndtri_exp(special.logsumexp(logs, b=(1 + side) / 2) - special.logsumexp(logs)))


def moments(n: int, mean: float, variance: float) -> Tally:
    """A tally that has only these three figures."""
    return Tally(np.array([[0, n, mean, variance * (n - 1), mean, mean]], dtype=float)) if n else Tally()
