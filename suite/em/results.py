"""The results of fits by EM."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd
from numpy.typing import ArrayLike

from suite.core.arrays import Array, frozen
from suite.core.checks import Check, failures
from suite.core.display import number
from suite.core.em import Climb, Model, Statistics
from suite.core.files import Sheet, file_of
from suite.core.random import Seed
from suite.core.saving import State
from suite.em.describing import dwelling, effects, pages, plots, profiles, regimes, residuals, tables
from suite.em.describing.intervals import Draws
from suite.em.describing.profiles import Feature
from suite.em.hmm import HMM
from suite.em.mixture import Mixture
from suite.em.models.components import Absent
from suite.em.rows.columns import Data
from suite.report import Page, Result, Section
from suite.report.fit import plot_history

if TYPE_CHECKING:
    import pymc as pm
    from matplotlib.figure import Figure

    from suite.core.posterior import Posterior

BAND_DRAWS = 400
LINE = 120
OLDER = "An older release saved this fit, so it has no {}. Fit it again with start=fit."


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
        return -2 * self.log_likelihood + self._parameter_count("BIC") * math.log(self.rows)

    @property
    def aic(self) -> float:
        """-2 log likelihood + 2 x parameters. Lower is better. It tends to favour more components than BIC does."""
        return -2 * self.log_likelihood + 2 * self._parameter_count("AIC")

    def summary(self) -> pd.DataFrame:
        """The model's own summary, or the history if it has none."""
        return self.model.summary() if hasattr(self.model, "summary") else pd.DataFrame({"objective": self.history})

    def plot_history(self) -> Figure:
        """The objective at each iteration."""
        return plot_history(self.history)

    def plot(self) -> Figure:
        """The objective at each iteration."""
        return self.plot_history()

    def _parameter_count(self, need: str) -> float:
        if not hasattr(self.model, "parameter_count"):
            raise Absent(f"{need} needs a model with a parameter_count, and a {type(self.model).__name__} has none.")
        return float(self.model.parameter_count)

    def _all_checks(self) -> tuple[Check, ...]:
        return self.checks

    def _headline(self) -> str:
        failed = failures(self._all_checks()[1:])
        return f"The log likelihood is {self.log_likelihood:,.3f} on {number(self.rows)} rows. {self.message}{failed}"

    def _page(self) -> Page:
        return self._page_of("Fitted model", [Section("The model", table=self.summary())])

    def _page_of(self, title: str, sections: Sequence[Section]) -> Page:
        history = Section("Convergence", figures={"The objective, which EM never lowers.": self.plot_history()})
        method = {"Method": "Expectation-maximisation", "Seed": str(self.seed)}
        return Page(title, self._headline(), [*sections, history], self._all_checks(), method)


@dataclass(frozen=True, eq=False, repr=False)
class ComponentFit(Fit):
    """What a fitted mixture and a fitted HMM share."""

    model: Mixture | HMM
    candidates: pd.DataFrame
    assignments: Array | None = field(default=None, kw_only=True)

    @property
    def entropy(self) -> float:
        """The relative entropy: 1 if each row's class is certain, 0 if all are equally likely, and NaN for k=1."""
        return self._figure("entropy")

    @property
    def icl(self) -> float:
        """BIC plus twice the entropy of the rows' classes. Lower is better. It favours classes that don't overlap."""
        return self._figure("icl")

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each component or state.

        Args:
            level: The probability inside each equal-tailed interval.

        Returns:
            The model's summary. If the fit has draws, each number is followed by its "low" and its "high".
        """
        return tables.summary(self.model.summary(), self.model, self._draws, level)

    def parameters(self, level: float = 0.95) -> pd.DataFrame:
        """A row for every parameter.

        Args:
            level: The probability inside each equal-tailed interval.

        Returns:
            The kind of "parameter", its component or state, its "term", the "estimate" and, if the fit has draws,
            "low" and "high".
        """
        return tables.parameters(self.model, self._draws, level)

    def coefficients(self, level: float = 0.95) -> pd.DataFrame:
        """The covariates' log odds: of each component against component 0, or of each move against staying.

        Args:
            level: The probability inside each equal-tailed interval.

        Returns:
            For each component or move, and each term: the "estimate" and the "odds ratio" and, if the fit has draws,
            their intervals and the estimate's "sd".

        Raises:
            NotApplicable: If the model has no covariates.
        """
        self.model._needed_logit()
        return tables.coefficients(self.model, self._draws, level)

    def profiles(self, level: float = 0.95) -> pd.DataFrame:
        """What sets each component or state apart, with its most telling row first.

        Args:
            level: The probability inside each equal-tailed interval.

        Returns:
            For each class, "column" and "label": the mean or probability as "estimate", "low" and "high", the
            "overall" one, and their "difference" in overall standard deviations. Of two labels, only the second
            has a row.
        """
        return profiles.table(self._features(level), self.model.noun)

    def sizes(self, level: float = 0.95) -> pd.DataFrame:
        """How large each component or state is, and how surely rows are assigned to it.

        Args:
            level: The probability inside each equal-tailed interval.

        Returns:
            Its "share", with an interval for a mixture, the "expected rows", the "assigned rows" for which it is
            likeliest, and their "average probability" of it.

        Raises:
            NotApplicable: If an older release saved the fit of an HMM.
        """
        if self.assignments is None and isinstance(self.model, HMM):
            raise Absent(OLDER.format("sizes"))
        return tables.sizes(self.model, self._draws, self.assignments, self.rows, level)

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
            raise Absent(OLDER.format("posterior"))
        return self.model.uncertainty.posterior(draws, rng)

    def plot_profiles(self, level: float = 0.95) -> Figure:
        """The classes side by side, in up to 24 of the most telling columns.

        Args:
            level: The probability inside each equal-tailed interval.

        Returns:
            The figure.
        """
        return profiles.plot(self.model, self._features(level))

    def plot_covariates(self, level: float = 0.95) -> Figure:
        """The probability of each component, or of each move, along each covariate with the others at their averages.

        Args:
            level: The probability inside each band.

        Returns:
            The figure.

        Raises:
            NotApplicable: If the model has no covariates.
        """
        self.model._needed_logit()
        drawn = []
        if self.model.uncertainty and self._draws:
            drawn = self.model.uncertainty.models(self.model, BAND_DRAWS, None)
        return effects.plot(self.model, [x._needed_logit() for x in drawn], level)

    def plot_bic(self) -> Figure:
        """The BIC, AIC and ICL of each k that was tried. The chosen one is ringed, and unsound ones are crossed."""
        return plots.criteria(self.candidates, self.model.k)

    def __repr__(self) -> str:
        table, note = pages.overview(self.model, self._draws, self._features())
        return "\n".join(filter(None, [self._headline(), table.to_string(line_width=LINE), note]))

    def _repr_html_(self) -> str:
        table, note = pages.overview(self.model, self._draws, self._features())
        return f"<p>{escape(self._headline())}</p>{table.to_html(border=0)}" + f"<p>{note}</p>" * bool(note)

    @property
    def _draws(self) -> Draws:
        return self.model.uncertainty.arrays if self.model.uncertainty else {}

    def _figure(self, name: str) -> float:
        if name not in self.candidates:
            raise Absent(OLDER.format(name))
        return float(self.candidates[name][self.candidates["k"] == self.model.k].iloc[0])

    def _features(self, level: float = pages.LEVEL) -> list[Feature]:
        if isinstance(self.model, Mixture):
            shares = self.model.weights
        elif self.assignments is None:
            shares = dwelling.long_run(self.model.initial, self.model.transitions)
        else:
            shares = self.assignments.sum(axis=0) / self.assignments.sum()
        return profiles.features(self.model, self._draws, shares, level)

    def _all_checks(self) -> tuple[Check, ...]:
        """That of the posterior needs the draws, so it is not among ``checks``."""
        return (*self.checks, self.model.uncertainty.check) if self.model.uncertainty else self.checks

    def _headline(self) -> str:
        chosen = " BIC chose that number." * (len(self.candidates) > 1)
        return f"{self.model._headline()}{chosen} {super()._headline()}"

    def _described(self, title: str, figures: Mapping[str, Figure], own: Sequence[Section] = ()) -> Page:
        model, found = self.model, self._features()
        sizes = None if self.assignments is None and isinstance(model, HMM) else self.sizes()
        sections = [
            pages.classes(model, sizes, getattr(self, "entropy", math.nan), figures),
            *pages.profile(model, self._draws, found),
            *pages.spreads(model, self._draws),
        ]
        if model.logit and model.logit.parameter_count:
            sections.append(pages.covariates(model, self.coefficients(), self.plot_covariates()))
        page = self._page_of(
            title, [*map(pages.unbroken, [*sections, *own]), pages.statistics(self.candidates, model.k)]
        )
        return replace(page, method={"Model": model._headline(), **page.method})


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
        candidates: A row for each k that was tried, with its BIC, AIC, ICL and entropy, and whether it is sound.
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

    def to_pymc(
        self,
        table: Data | None = None,
        *,
        weights: str | ArrayLike | None = None,
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> pm.Model:
        """The mixture as a PyMC model, which starts at the fit and has the priors of ``posterior``.

        Args:
            table: The rows to observe. By default they are the fit's, if it has up to 10,000 and was not loaded.
            weights: How many times each row of ``table`` counts, as a column's name or an array.
            encoding: A text file's encoding, if it is not UTF-8 or UTF-16.
            sheet: A workbook's sheet, by name or by position from 0.

        Returns:
            The model, with each row's component summed out.

        Raises:
            SuiteError: If there is no table and the fit doesn't hold its rows, or a cell doesn't suit its column.
        """
        from suite.em import _pymc

        rows = None if table is None else file_of(table, encoding, sheet)
        return _pymc.mixture_model(self.model, self.model.uncertainty, rows, weights)

    def _page(self) -> Page:
        caption = "Colour marks the likeliest component. An ellipse holds 95% of its component."
        if not len(self.points.columns):  # The profiles show labels better.
            return self._described("Clusters", {})
        figure = plots.clusters(self.model, self.points, self.point_labels, bars=False)
        return self._described("Clusters", {caption if self.points.shape[1] > 1 else "The components.": figure})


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
        candidates: A row for each k that was tried, with its BIC, AIC, ICL and entropy, and whether it is sound.
        assignments: The weight that each state (columns) has among the steps that are likeliest in each (rows).
        excerpt: The steps and their states, for the plot. Above 3,000 steps, it holds a bounded reduction of them.
        spells: Each state's number of spells on the most probable path, their total length and the longest: 3 x k.
        residuals: Quantiles and autocorrelations of each column's residuals, for their plot.
    """

    kind: ClassVar[str] = "em.HMMFit"
    model: HMM
    excerpt: State
    spells: Array | None = field(default=None, kw_only=True)
    residuals: State | None = field(default=None, kw_only=True)

    def dwell_times(self, level: float = 0.95) -> pd.DataFrame:
        """How many steps each state lasts. With covariates, the model's figures are for the average transitions.

        Args:
            level: The probability inside each equal-tailed interval.

        Returns:
            The "expected stay", which is infinite for a state that is never left, and the "long-run share", with their
            intervals. And from the most probable path, the number of "spells", the "mean spell" and the "longest
            spell".
        """
        return dwelling.dwell_times(self.model, self._draws, self.spells, level)

    def plot(self) -> Figure:
        """The whole series, with the most probable path shaded behind it."""
        return regimes.plot(self.model, self.excerpt)[0]

    def plot_residuals(self) -> Figure:
        """A QQ plot and the autocorrelations of the one-step-ahead residuals, for the four columns that fit worst."""
        if self.residuals is None:
            raise Absent(OLDER.format("residuals"))
        if not self.residuals:
            raise Absent(f"No column has the {residuals.FEWEST} observations that a plot of residuals needs.")
        return residuals.plot(self.residuals)

    def _page(self) -> Page:
        figure, caption = regimes.plot(self.model, self.excerpt)
        own = pages.moves(self.model, self._draws, self.dwell_times()) if self.model.k > 1 else []
        if self.residuals:
            own.append(pages.residuals(self.model, self.checks, self.plot_residuals()))
        return self._described("Regimes", {caption: figure}, own)
