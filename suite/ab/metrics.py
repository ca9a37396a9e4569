"""One metric's statistics in every arm."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import add
from typing import ClassVar

import numpy as np

from suite.ab.design import rule
from suite.ab.design.lift_prior import LiftPrior
from suite.ab.design.options import Design
from suite.core.arrays import Array
from suite.core.errors import SuiteError, shown
from suite.core.names import Label
from suite.core.saving import Stored
from suite.data import Tally


@dataclass(frozen=True, eq=False)
class Metric(Stored):
    """``summarised`` is true when only each arm's n, mean and variance are known.

    ``informative`` counts the units that a ratio rests on, where that is fewer than all. ``draws`` replaces the
    built-in posterior with that of the user's own model. ``note`` says how the values were derived, and
    ``from_binary`` that they were 0 or 1 before that. ``freedom`` gives an arm's degrees of freedom, where they aren't
    n - 1. ``rows_per_unit`` is a ratio's mean denominator.

    Covariates leave out noise that all the arms share: it has ``level_variance``, and ``level_covariance`` with each
    arm's mean. ``period_counts`` has the values present and missing, by period and arm, where the split changed.

    ``waiting`` counts each arm's units whose window is still open. A ``growing`` metric's values still change after a
    unit has been counted. ``model`` names a ready PyMC model, and ``quantile`` the share that a quantile lies above.
    """

    kind: ClassVar[str] = "ab.Metric"
    name: str
    arms: Mapping[Label, Tally]
    summarised: bool = False
    informative: Mapping[Label, int] = field(default_factory=dict)
    draws: Array | None = None
    note: str = ""
    variance_saved: float = 0.0
    from_binary: bool = False
    freedom: Mapping[Label, float] = field(default_factory=dict)
    rows_per_unit: float = 1.0
    level_variance: float = 0.0
    level_covariance: Mapping[Label, float] = field(default_factory=dict)
    period_counts: Array | None = None
    waiting: Mapping[Label, int] = field(default_factory=dict)
    growing: bool = False
    model: str = ""
    quantile: float | None = None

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

    def critical_score(self, design: Design, informed: Array | float, comparisons: int) -> Array:
        """The z score that a difference must reach, among so many comparisons."""
        return rule.critical_score(informed, comparisons, design.planned, design.alpha, self.progress(design))

    @cached_property
    def units(self) -> int:
        """The units that count so far, in all arms, with a value or without."""
        return sum(values.n + values.missing for values in self.arms.values())

    def final_size(self, design: Design) -> int | None:
        """The design's, unless the values keep growing: then no number of units bounds what can be learned."""
        return None if self.growing else design.final_size

    def is_final(self, design: Design) -> bool:
        """Whether it has a final size, and has reached it."""
        return 0 < (self.final_size(design) or 0) <= self.units

    def progress(self, design: Design) -> float | None:
        """The share of the final size's information so far. Under a ramp, that of the treatment furthest from 1."""
        if (final := self.final_size(design)) is None:
            return None
        if not design.ramp and self.period_counts is None:
            return self.units / final
        periods = [{arm: values.n + values.missing for arm, values in self.arms.items()}]
        if self.period_counts is not None:
            periods = [dict(zip(self.arms, row, strict=True)) for row in self.period_counts.sum(axis=2).tolist()]

        def informed(sizes: Mapping[Label, float], arm: Label) -> float:
            return rule.information(sizes.get(arm, 0), sizes.get(design.arms[0], 0))

        shares = []
        for arm in design.arms[1:]:
            rates = [informed(stage, arm) / sum(stage.values()) for stage in design.ramp or periods]
            shares.append(rule.progress_of_ramp(sum(informed(x, arm) for x in periods), self.units, final, rates))
        return min(shares) if self.units <= final else max(shares)

    def freedom_of(self, arm: Label) -> float:
        """The degrees of freedom of the arm's standard error."""
        return self.freedom.get(arm, max(self.arms[arm].n - 1, 2))

    def size(self, arm: Label) -> int:
        """How many independent observations the arm's mean rests on."""
        return self.informative.get(arm, self.arms[arm].n) if arm in self.arms else 0

    def refuse_empty_arms(self, design: Design) -> None:
        for arm in design.arms:
            if not self.size(arm):
                raise SuiteError(f"Arm {shown(arm)} has no values of {shown(self.name)}, or its denominator is 0.")


def moments(n: int, mean: float, variance: float) -> Tally:
    """A tally that has only these three figures."""
    return Tally(np.array([[0, n, mean, variance * (n - 1), mean, mean]], dtype=float)) if n else Tally()
