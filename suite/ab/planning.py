"""How large an experiment must be, under the rule that its verdict will use."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd
import scipy

from suite.ab.checks import FEWEST_PER_ARM
from suite.ab.design import rule
from suite.ab.design.options import MAX_ARMS
from suite.core.arguments import finite, fraction, positive, whole
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.display import number, percent
from suite.core.errors import SuiteError, TooLarge, counted
from suite.core.figures import GREY, canvas
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PATHS = 20_000  # The power is then good to about 0.3 points.
MOST_LOOKS = 100
MAX_PER_ARM = 10**12


@dataclass(frozen=True, repr=False)
class Plan(Result):
    """How large an experiment must be.

    Attributes:
        baseline: The control's rate or, with ``sd``, its mean.
        lift: The relative change to find. 0.05 is +5%.
        sd: The standard deviation, for a metric that isn't a rate.
        arms: How many arms, the control included.
        per_day: The daily traffic to all arms together. With it, the default rule is taken to be checked every day.
        planned: True for one look, at the end.
        n: The observations that each arm needs.
        power: The chance of naming the better arm with that many.
    """

    kind: ClassVar[str] = "ab.Plan"
    checks: ClassVar[tuple[Check, ...]] = ()
    baseline: float
    lift: float
    sd: float | None
    arms: int
    per_day: float | None
    planned: bool
    n: int = 0
    power: float = 0.0

    @property
    def total(self) -> int:
        """Observations in all arms together."""
        return self.n * self.arms

    @property
    def days(self) -> int | None:
        """The duration, where the traffic is known."""
        return math.ceil(self.total / self.per_day) if self.per_day else None

    @cached_property
    def _walks(self) -> tuple[Array, Array, Array]:
        """The summed noise at each look of the changed arm, the control and the best of all its rivals.

        Reusing them makes power smooth in n.
        """
        shape = (MOST_LOOKS if self.per_day and not self.planned else 1, PATHS)
        walks = (
            np.random.default_rng(arm).standard_normal(shape, dtype=np.float32).cumsum(axis=0)
            for arm in range(self.arms)
        )
        own, control = next(walks), next(walks)
        return own, control, reduce(np.maximum, walks, control)

    def power_at(self, n: float) -> float:
        """The power at another size.

        Args:
            n: The observations in each arm.

        Returns:
            The chance that the changed arm has been named by then, if the rest are at the baseline.

        Raises:
            SuiteError: If ``n`` is not above 0.
        """
        daily = self.per_day and not self.planned
        looks = min(math.ceil(n * self.arms / self.per_day), MOST_LOOKS) if daily and self.per_day else 1
        sizes = positive(n, "n") * np.arange(1, looks + 1) / looks
        gap = self.lift * abs(self.baseline)
        if self.sd is None:
            changed, middle = self.baseline + gap, self.baseline + gap / 2
            spreads = [math.sqrt(rate * (1 - rate)) for rate in (changed, self.baseline, middle)]
        else:
            spreads = [self.sd] * 3

        own, *rivals = (walk[:looks] for walk in self._walks)
        step = (math.sqrt(n / looks) / sizes)[:, None]
        over_control, over_all = (abs(gap) + (spreads[0] * own - spreads[1] * rival) * step for rival in rivals)
        score = over_control / (spreads[2] * np.sqrt(2 / sizes))[:, None]
        needed = np.where(sizes >= FEWEST_PER_ARM, rule.critical_score(sizes / 2, self.arms - 1, self.planned), np.inf)
        return float(((score >= needed[:, None]) & (over_all > 0)).any(axis=0).mean())

    def summary(self) -> pd.DataFrame:
        """The plan as one row."""
        row = {"baseline": self.baseline, "lift": self.lift, "arms": self.arms, "n": self.n, "total": self.total}
        return pd.DataFrame([row | ({"days": self.days} if self.days else {}) | {"power": self.power}])

    def plot(self) -> Figure:
        """Power against size."""
        sizes = np.linspace(0.05, 2, 20) * self.n
        with canvas() as (figure, (axis,)):
            axis.plot(sizes, [self.power_at(n) for n in sizes])
            axis.plot([0, self.n, self.n], [self.power, self.power, 0], ":", color=GREY)
            axis.set(xlabel="observations an arm", ylabel="chance of naming the winner", ylim=(0, 1), xlim=(0, None))
        return figure

    def _headline(self) -> str:
        duration = f", which takes {counted(self.days, 'day')}" if self.days else ""
        return (
            f"Plan for {self.n:,} an arm ({self.total:,} in all){duration}. That finds a lift of {percent(self.lift)} "
            f"on a baseline of {number(self.baseline)} with probability {self.power:.0%}."
        )

    def _page(self) -> Page:
        section = Section("The plan", table=self.summary(), figures={"Power grows with size.": self.plot()})
        method = {
            "Rule": rule.describe(self.arms - 1, self.planned).removeprefix("Rule: "),
            "Looks": "One a day." if self.per_day and not self.planned else "One, at the end.",
            "Method": f"{PATHS:,} simulated experiments with an equal split, by the normal approximation.",
        }
        return Page("Experiment plan", self._headline(), [section], method=method)


def plan(
    baseline: float,
    lift: float,
    *,
    sd: float | None = None,
    power: float = 0.8,
    arms: int = 2,
    per_day: float | None = None,
    planned: bool = False,
) -> Plan:
    """Find the size that an experiment needs, by simulating the rule that its verdict will use.

    Args:
        baseline: The control's rate or, with ``sd``, its mean.
        lift: The relative change to find. 0.05 is +5%.
        sd: The standard deviation, for a metric that isn't a rate.
        power: The wanted chance of naming the better arm.
        arms: How many arms, the control included.
        per_day: The daily traffic to all arms together. With it, the default rule is taken to be checked every day.
        planned: True for one look, at the end.

    Returns:
        The size of each arm and, with ``per_day``, the days that it takes.

    Raises:
        SuiteError: If there is no effect to find, or a figure is out of range.
        TooLarge: If an arm would need over 10^12 observations.

    Examples:
        >>> from suite import ab
        >>> round(ab.plan(0.10, 0.20, planned=True).n, -3)
        4000
    """
    if sd is None and not 0 < finite(baseline, "baseline") < 1:
        raise SuiteError(f"A baseline of {baseline} is not a rate between 0 and 1. For a mean, give its sd too.")
    if not finite(baseline, "baseline") * finite(lift, "lift"):
        raise SuiteError("The baseline and the lift can't be 0: there would be no effect to find.")
    if sd is None:
        fraction(baseline * (1 + lift), "The rate after the lift")
    wanted = fraction(power, "power")
    spread = None if sd is None else positive(sd, "sd")
    traffic = None if per_day is None else positive(per_day, "per_day")
    unsized = Plan(float(baseline), float(lift), spread, whole(arms, "arms", 2, MAX_ARMS), traffic, bool(planned))
    if replace(unsized, per_day=None).power_at(MAX_PER_ARM) < wanted:
        raise TooLarge(f"A lift of {lift} would take more than {MAX_PER_ARM:,} observations an arm to find.")
    n = FEWEST_PER_ARM
    if unsized.power_at(n) < wanted:
        bounds = math.log(n), math.log(MAX_PER_ARM)
        n = math.ceil(
            math.exp(scipy.optimize.brentq(lambda x: unsized.power_at(math.exp(x)) - wanted, *bounds, xtol=1e-3))
        )
    return replace(unsized, n=n, power=unsized.power_at(n))
