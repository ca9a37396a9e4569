"""What the four families share: the summary, draws, the plot and the report."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from itertools import islice
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, TypeVar

import numpy as np
import pandas as pd

from suite.core.arguments import tails, whole
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.display import chance, number
from suite.core.errors import SuiteError, shown
from suite.core.figures import GREY, canvas, colour, short
from suite.core.names import Label
from suite.core.posterior import MAX_DRAWS, Posterior
from suite.core.random import Seed, generator
from suite.report import Page, Result, Section, posterior_section

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from suite.core._pymc import pm

Declared = TypeVar("Declared")
MOST_PANELS = 12
REPORT_SEED = 0
REPORT_DRAWS = 4000
MOST_PRIOR_WEIGHT = 0.2


class Marginal(Protocol):
    """The part of a frozen SciPy distribution that summaries and plots use."""

    def mean(self) -> float: ...

    def ppf(self, probability: Array, /) -> Array: ...

    def logpdf(self, x: Array, /) -> Array: ...


@dataclass(frozen=True, repr=False)
class Family(Result):
    """A belief about a parameter. ``prior`` is the belief before the first update, and takes no part in ``==``."""

    _title: ClassVar[str]
    _model: ClassVar[str]
    prior: Self | None = field(default=None, kw_only=True, compare=False)

    @abstractmethod
    def _marginals(self) -> dict[Label, Marginal]:
        """Each quantity's distribution."""

    @abstractmethod
    def _draw(self, rng: np.random.Generator, draws: int) -> Posterior:
        """Independent draws through PyMC."""

    def _formula(self) -> str:
        """The family and its parameters."""
        parameters = (f"{part.name}={getattr(self, part.name):.10g}" for part in fields(self) if part.compare)
        return f"{type(self).__name__}({', '.join(parameters)})"

    @abstractmethod
    def _answer(self) -> str:
        """The estimate in a plain sentence."""

    @property
    @abstractmethod
    def _weight(self) -> float:
        """How much data this belief is worth."""

    @property
    def _proper(self) -> bool:
        return True

    def _updated(self, **parameters: Any) -> Self:
        return replace(self, prior=self.prior or self, **parameters)

    def sample(self, draws: int = 4000, *, rng: Seed = None) -> Posterior:
        """Exact, independent draws, made by PyMC.

        Args:
            draws: How many, up to 10 million.
            rng: A seed or a generator.

        Returns:
            A ``Posterior`` of the family's parameters.

        Raises:
            SuiteError: If ``draws`` is below 1, or the belief is improper or too vague to draw from.
            TooLarge: If there are too many.
        """
        return self._draw(generator(rng), whole(draws, "draws", 1, MAX_DRAWS))

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Exact figures for each quantity.

        Args:
            level: The probability that each equal-tailed interval holds, between 0 and 1.

        Returns:
            A row per quantity, with its ``mean`` (None if it has none), ``low``, ``high`` and ``median``.

        Raises:
            SuiteError: If ``level`` is out of range, or the belief is improper or too extreme.
        """
        marginals = self._marginals()
        means = [float(marginal.mean()) for marginal in marginals.values()]
        rows = [[*bounds(marginal, level), float(marginal.ppf(np.array(0.5)))] for marginal in marginals.values()]
        index = pd.Index(list(marginals), name="quantity", tupleize_cols=False)
        table = pd.DataFrame(rows, index, ["low", "high", "median"])
        table.insert(0, "mean", np.array([mean if math.isfinite(mean) else None for mean in means]))
        return table

    def plot(self) -> Figure:
        """The prior and the posterior of each quantity (the first 12), with the 95% interval shaded."""
        marginals = dict(islice(self._marginals().items(), MOST_PANELS))
        priors = self.prior._marginals() if self.prior and self.prior._proper else {}
        columns = 2 if len(marginals) == 4 else min(3, len(marginals))
        rows = math.ceil(len(marginals) / columns)
        with canvas(rows, columns, height=3.2 if rows == 1 else 2.3) as (figure, axes):
            for axis, (name, marginal) in zip(axes, marginals.items(), strict=False):
                _plot_density(axis, name, marginal, priors.get(name), "posterior" if self.prior else "prior")
            for axis in axes[len(marginals) :]:
                axis.set_visible(False)
            figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
        return figure

    def _headline(self) -> str:
        return f"{self._formula()}, with 95% intervals"

    def _page(self) -> Page:
        prior, caption = self.prior or self, "The band holds 95% of the probability."
        if not prior._proper:
            caption += " The prior is improper, so it has no curve."
        draws = self.sample(min(REPORT_DRAWS, 4 * (MAX_DRAWS // 4 // len(self._marginals()))), rng=REPORT_SEED)
        text = "Exact figures. Each quantity lies between low and high with 95% probability."
        method = {
            "Model": self._model,
            "Prior": prior._formula(),
            "Posterior": self._formula(),
            "Draws": "Independent draws from the exact posterior, made by PyMC",
            "Seed": REPORT_SEED,
        }
        sections = [Section("Estimate", text, self.summary(), {caption: self.plot()}), posterior_section(draws)]
        return Page(self._title, self._answer(), sections, self.checks, method)

    @property
    def checks(self) -> tuple[Check, ...]:
        """One check, which cautions when the prior carries over a fifth of the weight."""
        share = (self.prior or self)._weight / self._weight if self._weight else 1
        if share == 1:
            return (Check("prior_weight", False, "No data has been added: this is the prior alone."),)
        message = f"The prior carries {chance(share) if share else 'none'} of the weight in the estimate."
        light = bool(share <= MOST_PRIOR_WEIGHT)
        return (
            Check("prior_weight", light, message if light else f"{message} Another prior could change the answer."),
        )


def in_pymc(name: str, declare: Callable[[], Declared]) -> Declared | pm.Model:
    """What ``declare`` adds to the open PyMC model or, outside one, a new model that holds it."""
    from suite.core._pymc import pm

    if not isinstance(name, str) or not name or "/" in name:
        raise SuiteError(f"name must be text without a slash, not {shown(name)}.")
    if pm.Model.get_context(error_if_none=False) is None:
        model = pm.Model()
        with model:
            declare()
        return model
    try:
        return declare()
    except ValueError as error:
        raise SuiteError(f"Can't add {shown(name)} to the model: {error} Pass another name.") from error


def bounds(marginal: Marginal, level: float) -> tuple[float, float]:
    """The equal-tailed interval."""
    low, high = marginal.ppf(np.array(tails(level)))
    if not (math.isfinite(low) and math.isfinite(high)):
        raise SuiteError(f"The parameters are too extreme to compute an interval at level {level}.")
    return float(low), float(high)


def estimate(centre: float, interval: tuple[float, float], *, percent: bool = False) -> str:
    """'about 3, and between 2 and 4 with 95% probability', with enough digits to tell the three apart."""
    values = [value * (100 if percent else 1) for value in (centre, *interval)]
    texts = [number(value) for value in values]
    for digits in range(5, 16):
        if len(set(texts)) < len(set(values)):
            texts = [f"{value:,.{digits}g}" for value in values]
    middle, low, high = (text + "%" * percent for text in texts)
    return f"about {middle}, and between {low} and {high} with 95% probability"


def _grid(marginal: Marginal) -> Array:
    # The quartiles bound the view, or a heavy tail would squeeze the body into a line.
    first, lower, upper, last = marginal.ppf(np.array([0.0002, 0.25, 0.75, 0.9998]))
    reach = 6 * (upper - lower)
    return np.linspace(max(first, lower - reach), min(last, upper + reach), 400)


def _plot_density(axis: Axes, name: Label, marginal: Marginal, prior: Marginal | None, role: str) -> None:
    def density(of: Marginal, points: Array) -> Array:
        # Through the log, since SciPy's beta density raises where it is unbounded.
        return np.asarray(np.exp(of.logpdf(points)))

    points, (low, high) = _grid(marginal), bounds(marginal, 0.95)
    body = points
    if prior is not None:
        wide = np.union1d(points, _grid(prior))
        if np.ptp(wide) < 15 * np.ptp(points):
            points = np.union1d(wide, np.linspace(wide[0], wide[-1], 400))
        axis.plot(points, density(prior, points), color=GREY, linestyle="--", label="prior")
    heights = density(marginal, points)
    axis.plot(points, heights, color=colour(0), label=role)
    axis.fill_between(points, heights, where=(points >= low) & (points <= high), color=colour(0), alpha=0.15, lw=0)
    # A density that is unbounded at an edge must not set the scale.
    top = 1.5 * float(np.max(density(marginal, body[4:-4])))
    axis.set_ylim(0, min(top, axis.get_ylim()[1]) if math.isfinite(top) and top > 0 else None)
    axis.set_title(f"{short(name)}\n95%: {number(low)} to {number(high)}", fontsize=10)
    axis.locator_params(axis="x", nbins=5)
    axis.set_yticks([])
    axis.spines["left"].set_visible(False)
