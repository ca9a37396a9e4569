"""How large an experiment must be, under the rule that its verdict will use."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import scipy

from suite.ab.checks import FEWEST_PER_ARM
from suite.ab.design import rule
from suite.ab.design.control import find_control
from suite.ab.design.metric_list import Given, MetricList
from suite.ab.design.options import MAX_ARMS, error_rate
from suite.ab.reduction.baseline import baseline_of
from suite.core.arguments import finite, fraction, positive, whole
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.display import number, percent
from suite.core.errors import SuiteError, TooLarge, counted, shown
from suite.core.figures import GREY, canvas
from suite.core.files import Sheet, file_of
from suite.core.names import as_list, option
from suite.data import TableLike
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PATHS = 20_000  # The power is then good to about 0.3 points.
MOST_LOOKS = 100
USUAL_LOOKS = 30  # On the way to a final size, where the traffic isn't known.
MAX_PER_ARM = 10**12


@dataclass(frozen=True, repr=False)
class Plan(Result):
    """How large an experiment must be.

    Attributes:
        baseline: The control's rate or, with ``sd``, its mean.
        lift: The relative change to find. 0.05 is +5%.
        sd: The standard deviation, for a metric that isn't a rate.
        arms: How many arms, the control included.
        per_day: The daily traffic to all arms together. With it, a sequential rule is taken to be checked every day.
        planned: True for one look, at the end.
        n: The observations that each arm needs, or their mean under an unequal split.
        power: The chance of naming the better arm with that many.
        looks: 'any' for any number of looks on the way to ``final_size``.
        alpha: How often equal arms may get a winner.
        split: Each arm's share, the control's first. It is empty for an equal split.
        variance_saved: The share of the variance that covariates remove.
        cluster_size: The observations in each unit that is randomised.
        icc: The correlation between two observations of one cluster.
        size: The observations in all arms together, if that was given and the lift was found.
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
    looks: str | None = None
    alpha: float = rule.ERROR_RATE
    split: tuple[float, ...] = ()
    variance_saved: float = 0.0
    cluster_size: float = 1.0
    icc: float = 0.0
    size: int | None = None

    @property
    def total(self) -> int:
        """Observations in all arms together."""
        return self.size or self.n * self.arms

    @property
    def sizes(self) -> tuple[int, ...]:
        """Observations in each arm, the control first."""
        return tuple(round(self.total / self.arms * ratio) for ratio in self._ratios)

    @property
    def units(self) -> int:
        """What is randomised, in all arms together: the clusters if there are any, or else the observations."""
        return math.ceil(self.total / self.cluster_size)

    @property
    def final_size(self) -> int | None:
        """What to give the analysis as ``final_size``, in ``units``. Only a plan for ``looks="any"`` has one."""
        return self.units if self.looks else None

    @property
    def days(self) -> int | None:
        """The duration, where the traffic is known."""
        return math.ceil(self.total / self.per_day) if self.per_day else None

    @property
    def _ratios(self) -> list[float]:
        """Each arm's size over the mean size."""
        return [share * self.arms for share in self.split] or [1.0] * self.arms

    @property
    def _fewest(self) -> int:
        """The least ``n`` at which the checks allow a verdict."""
        return math.ceil(FEWEST_PER_ARM * self.cluster_size / min(self._ratios))

    def _looks_until(self, n: float) -> int:
        if self.per_day and not self.planned:
            return math.ceil(min(n * self.arms / self.per_day, MOST_LOOKS))
        return USUAL_LOOKS if self.looks else 1

    @cached_property
    def _walks(self) -> tuple[Array, Array, Array]:
        """The summed noise at each look of the changed arm, the control and the best of all its rivals.

        The changed arm is the smallest treatment. Reusing the noise makes power smooth in n.
        """
        shape, (first, *others) = (self._looks_until(math.inf), PATHS), self._ratios
        smallest, *rest = sorted(others)
        walks = (
            np.random.default_rng(arm).standard_normal(shape, dtype=np.float32).cumsum(axis=0) / math.sqrt(ratio)
            for arm, ratio in enumerate([smallest, first, *rest])
        )
        own, control = next(walks), next(walks)
        return own, control, reduce(np.maximum, walks, control)

    def power_at(self, n: float) -> float:
        """The power at another size, which for ``looks="any"`` is then the final one.

        Args:
            n: The observations in each arm, or their mean under an unequal split.

        Returns:
            The chance that the changed arm has been named by then, if the rest are at the baseline.

        Raises:
            SuiteError: If ``n`` is not above 0.
        """
        return self._power(positive(n, "n"), self.lift)

    def _power(self, n: float, lift: float) -> float:
        looks, gap = self._looks_until(n), lift * abs(self.baseline)
        sizes = n * np.arange(1, looks + 1) / looks
        own_spread, spread, true_error, judged_error = self._spreads(gap)
        own, *rivals = (walk[:looks] for walk in self._walks)
        step = (math.sqrt(n / looks) / sizes)[:, None]
        over_control, over_all = (abs(gap) + (own_spread * own - spread * rival) * step for rival in rivals)
        needed = self._thresholds(sizes) * judged_error / np.sqrt(sizes)
        passed = over_control >= needed[:, None]
        power = float((passed & (over_all > 0)).any(axis=0).mean())
        if not self.looks:
            return power
        # The last look decides most runs, and its chance is known exactly, so most of the noise can be taken out.
        exact = float(scipy.special.ndtr((abs(gap) - needed[-1]) * math.sqrt(n) / true_error))
        return min(max(power + exact - float(passed[-1].mean()), 0.0), 1.0)

    def _spreads(self, gap: float) -> tuple[float, float, float, float]:
        """The changed arm's spread, a rival's, and their difference's at n = 1: as it is, and as it is judged."""
        control, changed = self._ratios[0], min(self._ratios[1:])
        scale = (1 - self.variance_saved) * (1 + (self.cluster_size - 1) * self.icc)
        rates = self.baseline + gap, self.baseline, self.baseline + gap * changed / (changed + control)
        own, rival, pooled = (scale * (rate * (1 - rate) if self.sd is None else self.sd**2) for rate in rates)
        true = own / changed + rival / control
        return own**0.5, rival**0.5, true**0.5, max(true, pooled / rule.information(changed, control)) ** 0.5

    def _thresholds(self, sizes: Array) -> Array:
        """The z score that each look asks for."""
        informed = sizes / self.cluster_size * rule.information(self._ratios[0], min(self._ratios[1:]))
        scores = [
            rule.critical_score(
                x, self.arms - 1, self.planned, self.alpha, (at + 1) / len(sizes) if self.looks else None
            )
            for at, x in enumerate(informed)
        ]
        return np.where(sizes >= self._fewest, scores, np.inf)

    def summary(self) -> pd.DataFrame:
        """The plan as one row."""
        row = {"baseline": self.baseline, "lift": self.lift, "arms": self.arms, "n": self.n, "total": self.total}
        extras = {"clusters": self.cluster_size > 1 and self.units, "final_size": self.final_size, "days": self.days}
        return pd.DataFrame([row | {name: value for name, value in extras.items() if value} | {"power": self.power}])

    def plot(self) -> Figure:
        """Power against size."""
        sizes = np.linspace(0.05, 2, 20) * self.n
        text = "observations an arm" + ", on average" * bool(self.split)
        with canvas() as (figure, (axis,)):
            axis.plot(sizes, [self.power_at(n) for n in sizes])
            axis.plot([0, self.n, self.n], [self.power, self.power, 0], ":", color=GREY)
            axis.set(xlabel=text, ylabel="chance of naming the winner", ylim=(0, 1), xlim=(0, None))
        return figure

    def _headline(self) -> str:
        each = f"{self.n:,} an arm"
        if self.split:
            each = f"{self.sizes[0]:,} in the control and {', '.join(f'{size:,}' for size in self.sizes[1:])} beside it"
        clusters = f", in {counted(self.units, 'cluster')}" * (self.cluster_size > 1)
        duration = f", which takes {counted(self.days, 'day')}" if self.days else ""
        text = (
            f"Plan for {each} ({self.total:,} in all{clusters}){duration}. That finds a lift of {percent(self.lift)}"
            f"{' or more' * bool(self.size)} on a baseline of {number(self.baseline)} with probability "
            f"{self.power:.0%}."
        )
        if self.looks:
            alpha = f" and alpha={self.alpha:g}" * (self.alpha != rule.ERROR_RATE)
            text += (
                f" Analyse it with final_size={self.final_size} (--final-size){alpha}, and look as often as you like."
            )
        return text

    def _page(self) -> Page:
        section = Section("The plan", table=self.summary(), figures={"Power grows with size.": self.plot()})
        looks = f"{USUAL_LOOKS}, evenly spaced." if self.looks else "One, at the end."
        split = f"a split of {'/'.join(f'{100 * x:.3g}' for x in self.split)}" if self.split else "an equal split"
        method = {
            "Rule": rule.describe(self.arms - 1, self.planned, self.alpha, self.final_size).removeprefix("Rule: "),
            "Looks": "One a day." if self.per_day and not self.planned else looks,
            "Method": f"{PATHS:,} simulated experiments with {split}, by the normal approximation.",
        }
        if self.variance_saved:
            method["Covariates"] = f"They remove {self.variance_saved:.1%} of the variance."
        if self.cluster_size > 1:
            method["Clusters"] = f"Of {self.cluster_size:g} observations, with a correlation of {self.icc:g}."
        return Page("Experiment plan", self._headline(), [section], method=method)


def plan(
    baseline: float | TableLike,
    lift: float | None = None,
    *,
    size: int | None = None,
    sd: float | None = None,
    power: float = 0.8,
    arms: int = 2,
    per_day: float | None = None,
    planned: bool = False,
    looks: str | None = None,
    alpha: float = rule.ERROR_RATE,
    split: Mapping[Any, float] | Sequence[float] | None = None,
    variance_saved: float = 0.0,
    cluster_size: float | None = None,
    icc: float | None = None,
    metric: Given | None = None,
    unit: str | None = None,
    covariates: Given | Sequence[Given] = (),
    time: str | None = None,
    exposures: TableLike | None = None,
    encoding: str | None = None,
    sheet: Sheet = None,
) -> Plan:
    """Find the size that an experiment needs, or the lift that a size can find, by simulating the verdict's rule.

    Args:
        baseline: The control's rate or, with ``sd``, its mean. With ``metric``, a past table or its path.
        lift: The relative change to find. 0.05 is +5%.
        size: In place of ``lift``, the observations in all arms together. The plan's ``lift`` is then the smallest
            rise that they find.
        sd: The standard deviation, for a metric that isn't a rate.
        power: The wanted chance of naming the better arm.
        arms: How many arms, the control included. A ``split`` sets it too.
        per_day: The daily traffic to all arms together. With it, a sequential rule is taken to be checked every day.
        planned: True for one look, at the end.
        looks: 'any' for any number of looks on the way to the plan's ``final_size``. Without ``per_day``, 30 are
            assumed.
        alpha: How often equal arms may get a winner.
        split: The arms' shares, the control's first, or by name, where the name can tell the control. The lift is
            taken to be in the smallest treatment.
        variance_saved: The share of the variance that covariates will remove.
        cluster_size: The observations in each unit that is randomised, such as a shop.
        icc: The correlation between two observations of one cluster.
        metric: The past table's metric, as ``analyze`` takes it. Of a file of metrics, it is the first.
        unit: The past table's column of what will be randomised. Sizes then count those units.
        covariates: The past table's columns that the analysis will adjust for.
        time: With ``exposures``, the column of times in both tables.
        exposures: For a past table of events, when each unit would have been exposed. It needs no arm.
        encoding: A text file's encoding, if it isn't UTF-8 or UTF-16.
        sheet: A workbook's sheet, by name or position.

    Returns:
        The size of each arm, the lift and, with ``per_day``, the days that it takes.

    Raises:
        SuiteError: If there is no effect to find, a figure is out of range, or two arguments conflict.
        TooLarge: If an arm would need over 10^12 observations.

    Examples:
        >>> from suite import ab
        >>> round(ab.plan(0.10, 0.20, planned=True).n, -3)
        4000
        >>> round(ab.plan(0.10, 0.20, looks="any").final_size, -3)
        9000
        >>> round(ab.plan(0.10, size=20_000, looks="any").lift, 2)
        0.13
    """
    if (lift is None) == (size is None):
        raise SuiteError("Give either lift, to find the size that it needs, or size, to find the smallest lift.")
    if looks is not None and planned:
        raise SuiteError(f"looks={shown(looks)} conflicts with planned=True (--planned), which is one look.")
    wanted, saved = fraction(power, "power"), _share(variance_saved, "variance_saved")
    if metric is not None:
        for name, twice in (
            ("sd", sd),
            ("variance_saved", covariates and saved),
            ("cluster_size", unit and cluster_size),
        ):
            if twice:
                raise SuiteError(f"The past table gives what {name}={shown(twice)} would. Leave {name} out.")
        if isinstance(baseline, int | float):
            raise SuiteError(f"metric={shown(metric)} names a column, so the baseline must be a table, not {baseline}.")
        listed = MetricList.of(metric, covariates)
        level, sd, measured = baseline_of(file_of(baseline, encoding, sheet), listed, unit, time, exposures)
        saved = saved or measured
    elif unit or covariates or time or encoding or sheet is not None or hasattr(baseline, "columns"):
        raise SuiteError("To plan from a past table, give it as the baseline, and name its column with metric=.")
    else:
        level = finite(baseline, "Without metric=, which names a past table's column, the baseline")
    if sd is None and not 0 < level < 1:
        raise SuiteError(f"A baseline of {level:g} is not a rate between 0 and 1. For a mean, give its sd too.")
    if not level or (lift is not None and not finite(lift, "lift")):
        raise SuiteError("The baseline and the lift can't be 0: there would be no effect to find.")
    if sd is None and lift is not None:
        fraction(level * (1 + lift), "The rate after the lift")
    shares = _shares(split, whole(arms, "arms", 2, MAX_ARMS))
    members, correlation = _clusters(cluster_size, icc)
    unsized = Plan(
        baseline=level,
        lift=float(lift or 0),
        sd=None if sd is None else positive(sd, "sd"),
        arms=len(shares) or int(arms),
        per_day=None if per_day is None else positive(per_day, "per_day"),
        planned=bool(planned),
        looks=None if looks is None else option(looks, ("any",), "choice of looks"),
        alpha=error_rate(alpha),
        split=shares if len(set(shares)) > 1 else (),
        variance_saved=saved,
        cluster_size=members,
        icc=correlation,
    )
    return _with_size(unsized, wanted) if size is None else _with_lift(unsized, whole(size, "size", 1), wanted)


def _with_size(unsized: Plan, wanted: float) -> Plan:
    if replace(unsized, per_day=None).power_at(MAX_PER_ARM) < wanted:
        raise TooLarge(f"A lift of {unsized.lift} would take more than {MAX_PER_ARM:,} observations an arm to find.")
    n = unsized._fewest
    if unsized.power_at(n) < wanted:
        n = math.ceil(_reaching(wanted, unsized.power_at, n, MAX_PER_ARM))
    return replace(unsized, n=n, power=unsized.power_at(n))


def _with_lift(unsized: Plan, size: int, wanted: float) -> Plan:
    if (n := size / unsized.arms) < unsized._fewest:
        raise SuiteError(
            f"A size of {size:,} is too small for a verdict, which needs {unsized._fewest * unsized.arms:,}."
        )
    spread = (unsized.sd or math.sqrt(unsized.baseline)) / abs(unsized.baseline)
    least, most = 1e-15 * spread, 1e9 * spread if unsized.sd else (1 - 1e-9) * (1 / unsized.baseline - 1)
    if unsized._power(n, most) < wanted:
        raise SuiteError(f"A size of {size:,} can't find any rise with a power of {wanted:g}. Give a larger size.")
    if unsized._power(n, least) >= wanted:
        raise SuiteError(f"A power of {wanted:g} is reached by chance, with no lift at all. Ask for more, such as 0.8.")
    lift = _reaching(wanted, lambda lift: unsized._power(n, lift), least, most)
    return replace(unsized, lift=lift, n=size // unsized.arms, size=size, power=unsized._power(n, lift))


def _reaching(wanted: float, power: Callable[[float], float], least: float, most: float) -> float:
    """Where a rising power reaches what is wanted."""
    bounds = math.log(least), math.log(most)
    return math.exp(scipy.optimize.brentq(lambda x: power(math.exp(x)) - wanted, *bounds, xtol=1e-3))


def _share(value: float, name: str) -> float:
    if not 0 <= (share := finite(value, name)) < 1:
        raise SuiteError(f"{name} must be 0 or more and below 1 (0.3 means 30%), not {shown(value)}.")
    return share


def _shares(split: Mapping[Any, float] | Sequence[float] | None, arms: int) -> tuple[float, ...]:
    """The shares, which add up to 1, with the control's first."""
    if split is None:
        return ()
    named = dict(split) if isinstance(split, Mapping) else dict(enumerate(as_list(split)))
    if not 2 <= len(named) <= MAX_ARMS or arms not in (2, len(named)):
        raise SuiteError(f"split needs a share for each of the {arms} arms, such as [90, 10], not {shown(split)}.")
    control = find_control(list(named))[0] if isinstance(split, Mapping) else 0
    order = sorted(named, key=lambda arm: arm != control)
    weights = [positive(named[arm], f"The share of arm {shown(arm)}") for arm in order]
    return tuple(weight / sum(weights) for weight in weights)


def _clusters(size: float | None, icc: float | None) -> tuple[float, float]:
    if size is None and icc is None:
        return 1.0, 0.0
    if size is None or icc is None:
        raise SuiteError("Clusters need both cluster_size and icc, the correlation within one, such as 0.05.")
    if finite(size, "cluster_size") < 1 or not 0 <= finite(icc, "icc") <= 1:
        raise SuiteError(f"cluster_size must be 1 or more and icc from 0 to 1, not {shown(size)} and {shown(icc)}.")
    return float(size), float(icc)
