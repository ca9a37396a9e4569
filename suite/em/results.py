"""The results of fits by EM."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from suite.core.arrays import Array, frozen
from suite.core.checks import Check, failures
from suite.core.display import number
from suite.core.em import Climb, Model, Statistics
from suite.core.random import Seed
from suite.core.saving import State
from suite.em.describing import plots
from suite.em.hmm import HMM
from suite.em.mixture import Mixture
from suite.em.models.components import Absent
from suite.report import Page, Result, Section
from suite.report.fit import plot_history

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from suite.core.posterior import Posterior

MOST_TABLES = 12


def fit_fields(climb: Climb[Model, Statistics], rows: float, seed: int, checks: Sequence[Check] = ()) -> State:
    """The fields that every ``Fit`` has, from the loop's result."""
    starts = f" It is the best of {len(climb.rivals):,} starts." * (len(climb.rivals) > 1)
    checks = (Check("convergence", climb.converged, climb.message + starts), *checks)
    same = {name: getattr(climb, name) for name in ("model", "log_likelihood", "converged", "message")}
    return same | {"history": frozen(climb.history), "rows": rows, "checks": checks, "seed": seed}


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """A fit by EM.

    Attributes:
        model: The fitted model.
        log_likelihood: The total over rows.
        history: The objective at the start and after each iteration: the log likelihood, plus any log prior.
        converged: Whether the gain still to come fell below ``tol``. Reaching ``max_iter`` is not convergence.
        message: Why the fit stopped.
        rows: The number of rows, or their total weight.
        checks: What to be wary of. The first is convergence.
        seed: The ``rng`` that repeats the fit.
    """

    kind: ClassVar[str] = "em.Fit"
    model: Any  # With a user's own steps, it is whatever they make.
    log_likelihood: float
    history: Array
    converged: bool
    message: str
    rows: float
    checks: tuple[Check, ...]
    seed: int

    @property
    def bic(self) -> float:
        """-2 log likelihood + parameters x log rows. Lower is better. Your own model needs a ``parameter_count``."""
        if not hasattr(self.model, "parameter_count"):
            raise Absent(f"BIC needs a model with a parameter_count, and a {type(self.model).__name__} has none.")
        return float(-2 * self.log_likelihood + self.model.parameter_count * math.log(self.rows))

    def summary(self) -> pd.DataFrame:
        """The model's own summary, or the history if it has none."""
        return self.model.summary() if hasattr(self.model, "summary") else pd.DataFrame({"objective": self.history})

    def plot_history(self) -> Figure:
        """The objective at each iteration."""
        return plot_history(self.history)

    def plot(self) -> Figure:
        """The objective at each iteration."""
        return self.plot_history()

    def _headline(self) -> str:
        failed = failures(self.checks[1:])
        return f"The log likelihood is {self.log_likelihood:,.3f} on {number(self.rows)} rows. {self.message}{failed}"

    def _page(self) -> Page:
        return self._page_of("Fitted model", [Section("The model", table=self.summary())])

    def _page_of(self, title: str, sections: Sequence[Section]) -> Page:
        history = Section("Convergence", figures={"The objective, which EM never lowers.": self.plot_history()})
        method = {"Method": "Expectation-maximisation", "Seed": str(self.seed)}
        return Page(title, self._headline(), [*sections, history], self.checks, method)


@dataclass(frozen=True, eq=False, repr=False)
class ComponentFit(Fit):
    """What a fitted mixture and a fitted HMM share."""

    model: Mixture | HMM
    candidates: pd.DataFrame
    assignments: Array | None = field(default=None, kw_only=True)

    def posterior(self, draws: int | None = None, *, rng: Seed = None) -> Posterior:
        """Draws of the parameters, with the components numbered alike in all of them.

        Args:
            draws: How many. By default, those behind the fit's own intervals.
            rng: A seed or a NumPy Generator.

        Returns:
            Whichever the model has of "weights", "initial", "transitions", "means", "spreads", "correlations", "rates",
            "probabilities" and "coefficients".

        Raises:
            NotApplicable: If an older release saved the fit.
            TooLarge: If the model has too many parameters to draw.
        """
        if self.model.uncertainty is None:
            raise Absent("An older release saved this fit, so it has no posterior. Fit it again with start=fit.")
        return self.model.uncertainty.posterior(draws, rng)

    def plot_bic(self) -> Figure:
        """The BIC of each k that was tried, with the chosen one ringed."""
        return plots.bics(self.candidates, self.model.k, self.bic)

    def _headline(self) -> str:
        chosen = " BIC chose that number." * (len(self.candidates) > 1)
        return f"{self.model._headline()}{chosen} {super()._headline()}"

    def _page_of(self, title: str, sections: Sequence[Section]) -> Page:
        tables = list(getattr(self.model, "probabilities", {}).items())[:MOST_TABLES]
        more = [Section(f"Probabilities of {name}", table=x.T.round(6).rename_axis(name)) for name, x in tables]
        if len(self.candidates) > 1:
            text = "A fit is sound if nothing has merged, emptied or collapsed onto a few rows."
            more.append(Section("The choice of k", text, self.candidates, {"Lower is better.": self.plot_bic()}))
        page = super()._page_of(title, [*sections, *more])
        return replace(page, method={"Model": self.model._headline(), **page.method})


@dataclass(frozen=True, eq=False, repr=False)
class MixtureFit(ComponentFit):
    """A fitted mixture, from ``fit_mixture``.

    Attributes:
        model: The ``Mixture``, which labels and scores new rows.
        log_likelihood: The total over rows.
        history: The objective at the start and after each iteration: the log likelihood, plus any log prior.
        converged: Whether the gain still to come fell below ``tol``. Reaching ``max_iter`` is not convergence.
        message: Why the fit stopped.
        rows: The number of rows, or their total weight.
        checks: What to be wary of. The first is convergence.
        seed: The ``rng`` that repeats the fit.
        candidates: A row for each k that was tried, with its BIC and whether it is sound.
        assignments: The weight that each component (columns) has among the rows that are likeliest in each (rows).
        points: Up to 2,000 of the rows, in the first numeric columns, for the plot.
        point_labels: Their likeliest components.
    """

    kind: ClassVar[str] = "em.MixtureFit"
    model: Mixture
    points: pd.DataFrame
    point_labels: Array

    def plot(self) -> Figure:
        """The clusters with their ellipses, and the shares of each label in each."""
        return plots.clusters(self.model, self.points, self.point_labels)

    def _page(self) -> Page:
        caption = "Colour marks the likeliest component. An ellipse holds 95% of its component."
        figures = {caption if len(self.model._layout.measures) > 1 else "The components.": self.plot()}
        return self._page_of("Clusters", [Section("The components", table=self.summary(), figures=figures)])


@dataclass(frozen=True, eq=False, repr=False)
class HMMFit(ComponentFit):
    """A fitted hidden Markov model, from ``fit_hmm``.

    Attributes:
        model: The ``HMM``, which decodes and forecasts sequences.
        log_likelihood: The total over rows.
        history: The objective at the start and after each iteration: the log likelihood, plus any log prior.
        converged: Whether the gain still to come fell below ``tol``. Reaching ``max_iter`` is not convergence.
        message: Why the fit stopped.
        rows: The number of rows, or their total weight.
        checks: What to be wary of. The first is convergence.
        seed: The ``rng`` that repeats the fit.
        candidates: A row for each k that was tried, with its BIC and whether it is sound.
        assignments: The weight that each state (columns) has among the steps that are likeliest in each (rows).
        excerpt: The first 3,000 steps and their states, for the plot.
    """

    kind: ClassVar[str] = "em.HMMFit"
    model: HMM
    excerpt: State

    def plot(self) -> Figure:
        """The observations coloured by the most probable path, above the states' probabilities."""
        return plots.regimes(self.model, **self.excerpt)

    def _page(self) -> Page:
        caption = "Colour marks the most probable path. Below it is each state's probability, given the whole sequence."
        text = "The 'to' columns are the probabilities of the next state."
        return self._page_of("Regimes", [Section("The states", text, self.summary(), {caption: self.plot()})])
