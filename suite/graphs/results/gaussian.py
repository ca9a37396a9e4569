"""A Gaussian network's answers: conditionals, explanations and samples."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd
import scipy

from suite.core.arguments import tails
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.display import number
from suite.core.errors import counted
from suite.core.figures import GREY, canvas, colour, short
from suite.core.names import Label
from suite.graphs.drawing import draw
from suite.graphs.gaussian.findings import weigh_findings
from suite.graphs.gaussian.queries import Conditions, conditional
from suite.graphs.results.findings import Explained, Findings
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PANELS, ACROSS = 12, 4


def interval(mean: Array, sd: Array, level: float) -> dict[str, Array]:
    """The columns that describe normal distributions."""
    reach = scipy.special.ndtri(tails(level)[1]) * sd
    return {"mean": mean, "sd": sd, "low": mean - reach, "high": mean + reach}


def cautioned(checks: Sequence[Check]) -> str:
    """A sentence to follow a headline, if any check failed."""
    names = [check.name for check in checks if not check.passed]
    return f" Read the failed checks before relying on this: {', '.join(names)}." * bool(names)


def _index(conditions: Conditions, variables: Sequence[int]) -> pd.Index:
    return pd.Index(conditions.network.graph.names(variables), dtype=object, name="variable", tupleize_cols=False)


def _titled(axes: Sequence[Axes], names: Sequence[Label]) -> None:
    for axis, name in zip(axes, names, strict=False):
        axis.set(title=short(name, 22), yticks=[])
        axis.locator_params(axis="x", nbins=4 if len(axes) > 2 else 8)
        axis.spines["left"].set_visible(False)
    for axis in axes[len(names) :]:
        axis.set_axis_off()


def _grid(count: int) -> tuple[int, int]:
    return math.ceil(count / ACROSS), min(count, ACROSS)


@dataclass(frozen=True, eq=False, repr=False)
class GaussianDistribution(Result):
    """The joint normal distribution of some variables, given evidence and interventions."""

    kind: ClassVar[str] = "graphs.GaussianDistribution"
    _conditions: Conditions
    _asked: tuple[int, ...]
    _mean: Array
    _covariance: Array

    @classmethod
    def _of(cls, conditions: Conditions, asked: Sequence[int], engine: str) -> GaussianDistribution:
        return cls(conditions, tuple(asked), *conditional(conditions, asked, engine))

    @property
    def variables(self) -> tuple[Label, ...]:
        """The variables' names, in order."""
        return tuple(self.mean.index)

    @property
    def mean(self) -> pd.Series:
        """Each variable's mean, which is also its likeliest value."""
        return pd.Series(self._mean, _index(self._conditions, self._asked), name="mean", copy=True)

    @property
    def sd(self) -> pd.Series:
        """Each variable's standard deviation. It is 0 for one that was observed or set."""
        return pd.Series(np.sqrt(self._covariance.diagonal()), self.mean.index, name="sd")

    @property
    def covariance(self) -> pd.DataFrame:
        """A row and a column for each variable."""
        return pd.DataFrame(self._covariance, self.mean.index, self.mean.index.rename(None), copy=True)

    @property
    def evidence(self) -> dict[Label, float]:
        """The evidence in the network's own spelling."""
        return self._conditions.named(self._conditions.seen)

    @property
    def checks(self) -> tuple[Check, ...]:
        """The fit's failed checks, and one more if a given value is far outside its variable's usual range."""
        return self._conditions.checks

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The distribution as a table.

        Args:
            level: The probability within each interval.

        Returns:
            One row per variable, with its ``mean`` and ``sd`` and the interval from ``low`` to ``high``.

        Raises:
            SuiteError: If ``level`` is not between 0 and 1.
        """
        return pd.DataFrame(interval(self._mean, self.sd.to_numpy(), level), self.mean.index)

    def plot(self) -> Figure:
        """The density of each variable (the first 12), over its density with no evidence and no intervention."""
        network, sds = self._conditions.network, self.sd.to_numpy()
        places = np.argsort(sds == 0, kind="stable")[:MOST_PANELS]
        steps = np.linspace(-4, 4, 161)
        with canvas(*_grid(len(places)), height=2.6 if len(places) <= ACROSS else 1.8) as (figure, axes):
            for axis, place in zip(axes, places, strict=False):
                at, mean, sd = self._asked[place], self._mean[place], sds[place]
                usual, bell = np.linalg.norm(network.loadings[at]), np.exp(-(steps**2) / 2)
                axis.plot(network.means[at] + usual * steps, bell, color=GREY, linestyle=":")
                if sd:
                    axis.fill_between(mean + sd * steps, bell * usual / sd, color=colour(0), alpha=0.6, linewidth=0)
                else:
                    axis.axvline(mean, color=colour(1))
                axis.set_ylim(bottom=0)
            _titled(axes, [self.variables[place] for place in places])
        return figure

    def _drawn(self) -> Figure:
        """The network after any interventions, with each variable's mean and sd on its box."""
        conditions, graph = self._conditions, self._conditions.model.graph
        mean, covariance = conditional(conditions, range(len(graph.variables)), "compiled")
        texts = {
            name: number(x) + (f" ± {number(float(f'{sd:.2g}'))}" if sd else " (set)" * (at in conditions.forced))
            for at, (name, x, sd) in enumerate(zip(graph.variables, mean, np.sqrt(covariance.diagonal()), strict=True))
        }
        given: Mapping[Label, object] = {name: texts[name] for name in graph.names(conditions.fixed)}
        focus = list(self.variables) if len(self._asked) < len(texts) else None
        return draw(replace(graph, states={name: (text,) for name, text in texts.items()}), texts, given, focus)

    def _headline(self) -> str:
        if len(self._asked) > 1:
            answer = f"{counted(len(self._asked), 'variable')}, with their means and 95% intervals."
        else:
            mean, _, low, high = map(number, self.summary().iloc[0])
            answer = f"{self.variables[0]} has a mean of {mean}, and is between {low} and {high} with probability 95%."
        return self._conditions.described("Given {}: ") + answer + cautioned(self.checks)

    def _page(self) -> Page:
        densities = {"Each variable's density. The dotted line is that with nothing given.": self.plot()}
        sections = [
            Section("Distribution", table=self.summary(), figures=densities),
            Section("The network", figures={"Each variable's mean and sd, with the evidence marked.": self._drawn()}),
        ]
        title = f"Query: {short(', '.join(map(str, self.variables)), 60)}"
        return Page(title, self._headline(), sections, self.checks, self._conditions.method())


@dataclass(frozen=True, eq=False, repr=False)
class GaussianExplanation(Explained, Result):
    """One variable's conditional beside what was believed before, and each finding's part in its mean.

    Attributes:
        posterior: The distribution given the evidence.
    """

    kind: ClassVar[str] = "graphs.GaussianExplanation"
    posterior: GaussianDistribution

    @cached_property
    def prior(self) -> GaussianDistribution:
        """The distribution with the same interventions and no evidence."""
        return GaussianDistribution._of(replace(self.posterior._conditions, seen={}), self.posterior._asked, "compiled")

    @property
    def evidence(self) -> dict[Label, float]:
        """The evidence in the network's own spelling."""
        return self.posterior.evidence

    @property
    def checks(self) -> tuple[Check, ...]:
        """The posterior's checks."""
        return self.posterior.checks

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The answer as a table.

        Args:
            level: The probability within the interval.

        Returns:
            The posterior's one row, with the prior's mean and sd added.

        Raises:
            SuiteError: If ``level`` is not between 0 and 1.
        """
        return self.posterior.summary(level).assign(prior=self.prior.mean, prior_sd=self.prior.sd)

    def plot(self) -> Figure:
        """The network, with each variable's mean and sd and the evidence marked."""
        return self.posterior._drawn()

    def _weighed(self) -> Findings:
        posterior = self.posterior
        found, ends = weigh_findings(posterior._conditions, posterior._asked[0]), (self.prior._mean, posterior._mean)
        return Findings(f"the mean of {posterior.variables[0]}", self.evidence, ends[0][0], ends[1][0], found)

    def _headline(self) -> str:
        return self.posterior._headline()

    def _page(self) -> Page:
        first, *others = (page := self.posterior._page()).sections
        return replace(page, sections=[first, *self._findings.sections(), *others], checks=self.checks)


@dataclass(frozen=True, eq=False, repr=False)
class GaussianSamples(Result):
    """Independent draws of every variable, given evidence and interventions."""

    kind: ClassVar[str] = "graphs.GaussianSamples"
    _conditions: Conditions
    _values: Array

    def __len__(self) -> int:
        return int(self._values.shape[1])

    @property
    def checks(self) -> tuple[Check, ...]:
        """The fit's failed checks, and one more if a given value is far outside its variable's usual range."""
        return self._conditions.checks

    def to_frame(self) -> pd.DataFrame:
        """A row for each draw, and a column for each variable."""
        names = _index(self._conditions, range(len(self._values))).rename(None).infer_objects()
        return pd.DataFrame(self._values.T, columns=names, copy=True)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The draws as a table.

        Args:
            level: The share of the draws within each interval.

        Returns:
            One row per variable, with its ``mean`` and ``sd`` and the interval from ``low`` to ``high``.

        Raises:
            SuiteError: If ``level`` is not between 0 and 1.
        """
        values, (low, high) = self._values, np.quantile(self._values, tails(level), axis=1)
        columns = {"mean": values.mean(axis=1), "sd": (values - values[:, :1]).std(axis=1), "low": low, "high": high}
        return pd.DataFrame(columns, _index(self._conditions, range(len(values))))

    def plot(self) -> Figure:
        """A histogram of each variable that was drawn (the first 12)."""
        places = sorted(range(len(self._values)), key=self._conditions.fixed.__contains__)[:MOST_PANELS]
        with canvas(*_grid(len(places)), height=2.6 if len(places) <= ACROSS else 1.8) as (figure, axes):
            for axis, values in zip(axes, self._values[places], strict=False):
                if np.ptp(values):
                    axis.hist(values, 30, color=colour(0))
                else:
                    axis.axvline(values[0], color=colour(1))
            _titled(axes, self._conditions.network.graph.names(places))
        return figure

    def _headline(self) -> str:
        given = self._conditions.described(", given {}")
        return (
            f"{counted(len(self), 'draw')} of {counted(len(self._values), 'variable')}{given}.{cautioned(self.checks)}"
        )

    def _page(self) -> Page:
        sections = [Section("The draws", table=self.summary(), figures={"Each variable's draws.": self.plot()})]
        method = self._conditions.method("Independent draws from the exact conditional.")
        return Page("Samples", self._headline(), sections, self.checks, method)
