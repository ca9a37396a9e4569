"""Linear Gaussian networks."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING, ClassVar, overload

import numpy as np
import pandas as pd

from suite.core.arguments import finite, whole
from suite.core.arrays import Array
from suite.core.checks import Check, failures
from suite.core.display import number
from suite.core.em import MAX_ITER, TOL
from suite.core.errors import NotApplicable, SuiteError, listing, shown
from suite.core.files import FilePath, Sheet, file_of
from suite.core.names import Label, Names
from suite.core.posterior import MAX_DRAWS
from suite.core.random import Seed, generator, seed_of
from suite.core.saving import State
from suite.data import TableLike
from suite.graphs import independence
from suite.graphs.causal import adjustment
from suite.graphs.causal.identification import direction_check, path_checks, presumed_later, timing_checks
from suite.graphs.drawing import draw
from suite.graphs.gaussian import coefficients, fitting, queries, rows
from suite.graphs.gaussian.model import CoefficientPosterior, Equations, Estimation
from suite.graphs.gaussian.queries import Conditions
from suite.graphs.learning.records import Weights
from suite.graphs.model.evidence import Evidence
from suite.graphs.model.network import Edge
from suite.graphs.results.effect import Effect
from suite.graphs.results.gaussian import (
    GaussianDistribution,
    GaussianExplanation,
    GaussianSamples,
    cautioned,
    interval,
)
from suite.graphs.results.gaussian_scores import GaussianScores, scored
from suite.prob.factor import ByLabel
from suite.report import Page, Result, Section
from suite.report.fit import plot_history

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pgmpy.models import LinearGaussianBayesianNetwork

MOST_LABELLED = 40  # Edges.


class GaussianNetwork(Result):
    """Measurements, each of which is a linear function of its parents plus normal noise.

    ``graphs.fit(edges, table, kind="gaussian")`` learns one.

    Args:
        cpds: For each variable, a dict of the noise's ``sd``, the ``intercept`` (0 by default) and the ``slopes`` by
            parent.
        name: A title for reports.

    Attributes:
        model: The plain data of the equations.
        estimation: What a fit remembers of its rows, or None.
        undetermined: The edges whose direction the data didn't determine.
        checks: What a fit left out, and where the rows are far from linear Gaussian.

    Raises:
        SuiteError: If a parent is unknown, an sd isn't above 0, or the edges make a cycle.
        TooLarge: If there are more than 1,000 variables.

    Examples:
        >>> from suite import graphs
        >>> net = graphs.GaussianNetwork({"A": {"intercept": 1, "sd": 2}, "B": {"slopes": {"A": 3}, "sd": 8}})
        >>> net.query("A", {"B": 13}).mean.round(4).tolist()
        [2.2]
    """

    kind: ClassVar[str] = "graphs.GaussianNetwork"
    estimation: Estimation | None = None
    undetermined: tuple[Edge, ...] = ()
    _stated: tuple[Edge, ...] | None = None  # Where the edges were learned, those whose direction the user gave.
    checks: tuple[Check, ...] = ()

    def __init__(self, cpds: ByLabel[object], *, name: str = "") -> None:
        self.model = Equations.of(cpds, name)

    @classmethod
    def _of(
        cls,
        model: Equations,
        estimation: Estimation | None,
        checks: tuple[Check, ...],
        undetermined: tuple[Edge, ...],
        stated: tuple[Edge, ...] | None = None,
    ) -> GaussianNetwork:
        network = cls.__new__(cls)
        network.model, network.estimation, network.checks, network.undetermined = (
            model,
            estimation,
            checks,
            undetermined,
        )
        network._stated = stated
        return network

    @property
    def name(self) -> str:
        """The title, which may be empty."""
        return self.model.name

    @property
    def variables(self) -> tuple[Label, ...]:
        """The variables' names, in order."""
        return self.model.graph.variables

    @property
    def edges(self) -> list[Edge]:
        """The (parent, child) pairs."""
        return self.model.graph.edges

    @property
    def parents(self) -> Mapping[Label, tuple[Label, ...]]:
        """Each variable's parents."""
        return MappingProxyType(self.model.parents)

    @property
    def parameter_count(self) -> int:
        """A slope for each edge, and an intercept and an sd for each variable."""
        return self.model.parameter_count

    @property
    def missing(self) -> tuple[Label, ...]:
        """The further spellings of an empty cell that a fit was told of."""
        return self.model.missing

    @property
    def converged(self) -> bool:
        """False if EM stopped at its cap."""
        return all(check.passed for check in self.checks if check.name == "convergence")

    @property
    def _posterior(self) -> CoefficientPosterior | None:
        return self.estimation.posterior if self.estimation else None

    @property
    def _cautions(self) -> tuple[Check, ...]:
        return tuple(check for check in self.checks if not check.passed and check.name != "columns")

    def _conditions(self, evidence: Evidence, do: Evidence, asked: Sequence[int] | None = None) -> Conditions:
        conditions, graph = Conditions.of(self.model, evidence, do, self._cautions), self.model.graph
        if not conditions.forced or not self.undetermined:
            return conditions
        outcomes = {*(range(len(graph.cards)) if asked is None else asked), *conditions.seen} - {*conditions.forced}
        check = direction_check(self.parents, self.undetermined, graph.names(conditions.forced), graph.names(outcomes))
        return replace(conditions, cautions=(check, *conditions.cautions))

    def _fitted(self, what: str) -> Estimation:
        if self.estimation is None:
            raise NotApplicable(
                f"{what} needs the rows behind the coefficients, and this network's are fixed numbers. Learn it with "
                "graphs.fit(edges, table, kind='gaussian')."
            )
        return self.estimation

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Every variable's equation.

        Args:
            level: The probability within each interval.

        Returns:
            A row for each intercept, slope and sd, with its ``estimate`` and, after a fit, ``low`` and ``high``.

        Raises:
            SuiteError: If ``level`` is not between 0 and 1.
        """
        return coefficients.tabulated(self.model, self._posterior, range(len(self.variables)), level)

    def cpd(self, variable: Label, level: float = 0.95) -> pd.DataFrame:
        """One variable's equation.

        Args:
            variable: Its name.
            level: The probability within each interval.

        Returns:
            Its rows of the ``summary``, by term: '(intercept)', each parent, and '(sd)'.

        Raises:
            SuiteError: If there is no such variable.
        """
        table = coefficients.tabulated(self.model, self._posterior, [self.model.graph.position(variable)], level)
        return table.drop(columns="variable").set_index("term")

    def query(
        self, variables: Names, evidence: Evidence = None, *, do: Evidence = None, engine: str = "auto"
    ) -> GaussianDistribution:
        """The exact conditional of one variable or of several.

        Args:
            variables: A name, or a list of names for their joint.
            evidence: ``{variable: value}`` for what was observed.
            do: ``{variable: value}`` for what is set from outside, which says nothing about its causes.
            engine: 'pgmpy' or 'compiled'. 'auto' is pgmpy wherever that is sound.

        Returns:
            Their ``mean``, ``sd`` and ``covariance``, with intervals in ``summary()``.

        Raises:
            SuiteError: If a variable is unknown or in both ``evidence`` and ``do``, or a value isn't a number.
            NotApplicable: If pgmpy is asked for where it would round the answer away.
            TooLarge: If pgmpy is asked for with over 100 variables.
        """
        asked = self.model.graph.targets(variables)
        return GaussianDistribution._of(self._conditions(evidence, do, asked), asked, engine)

    def marginals(
        self, evidence: Evidence = None, *, do: Evidence = None, engine: str = "compiled"
    ) -> GaussianDistribution:
        """Every variable's exact conditional.

        Args:
            evidence: ``{variable: value}`` for what was observed.
            do: ``{variable: value}`` for what is set from outside, which says nothing about its causes.
            engine: 'pgmpy' or 'compiled'. 'auto' is pgmpy wherever that is sound.

        Returns:
            The joint of all the variables.

        Raises:
            SuiteError: If a variable is unknown or in both ``evidence`` and ``do``, or a value isn't a number.
            NotApplicable: If pgmpy is asked for where it would round the answer away.
            TooLarge: If pgmpy is asked for with over 100 variables.
        """
        return GaussianDistribution._of(self._conditions(evidence, do), range(len(self.variables)), engine)

    def explain(
        self, variables: Names, evidence: Evidence = None, *, do: Evidence = None, engine: str = "auto"
    ) -> GaussianExplanation:
        """Answer a query about one variable, and say how much each finding moved its mean.

        Args:
            variables: The variable's name.
            evidence: ``{variable: value}`` for what was observed.
            do: ``{variable: value}`` for what is set from outside, which says nothing about its causes.
            engine: 'pgmpy' or 'compiled'. 'auto' is pgmpy wherever that is sound.

        Returns:
            The posterior beside its prior, the table of ``findings``, and a report.

        Raises:
            SuiteError: If several variables are named, or as ``query`` does.
        """
        if len((posterior := self.query(variables, evidence, do=do, engine=engine)).variables) > 1:
            raise SuiteError(f"Each mean has its own explanation. Name one of {listing(posterior.variables)}.")
        return GaussianExplanation(posterior)

    def sample(self, n: int, evidence: Evidence = None, *, do: Evidence = None, rng: Seed = None) -> GaussianSamples:
        """Draw rows from the exact conditional.

        Args:
            n: How many.
            evidence: ``{variable: value}`` for what was observed.
            do: ``{variable: value}`` for what is set from outside, which says nothing about its causes.
            rng: The seed of the draws.

        Returns:
            The draws, which ``to_frame()`` lists.

        Raises:
            SuiteError: If a variable is unknown or in both ``evidence`` and ``do``, or a value isn't a number.
            TooLarge: If the draws would pass 2^27 cells.
        """
        conditions = self._conditions(evidence, do)
        return GaussianSamples(conditions, queries.sample(conditions, whole(n, "n", 1), generator(rng)))

    def effect(
        self,
        treatment: Label,
        outcome: Label,
        *,
        treated: float = 1,
        untreated: float = 0,
        draws: int = 4000,
        rng: Seed = None,
    ) -> Effect:
        """How much the outcome's mean changes when the treatment is set to one value in place of another.

        Args:
            treatment: The variable that is set.
            outcome: The variable that responds.
            treated: The value that the treatment is set to.
            untreated: The value to compare it with.
            draws: How many draws of the coefficients to make.
            rng: The seed of the draws.

        Returns:
            The ``Posterior`` of the ``difference``, with checks and a report.

        Raises:
            SuiteError: If a variable is unknown, or the two are the same.
            NotApplicable: If the network wasn't fitted, or the rows don't determine a slope on the way.
        """
        cause, result = map(self.model.graph.position, (treatment, outcome))
        if cause == result:
            raise SuiteError(f"{shown(treatment)} can't be both the treatment and the outcome.")
        levels, count = (
            (finite(treated, "treated"), finite(untreated, "untreated")),
            whole(draws, "draws", 1, MAX_DRAWS),
        )
        estimation, stream = self._fitted("An effect's interval"), generator(seed := seed_of(rng))
        effects = coefficients.unit_effects(self.model, estimation.posterior, cause, result, count, stream)
        # Each treatment's mean lies on a line of that slope through the two variables' means.
        joint = self.query(names := self.model.graph.names([cause, result]), engine="compiled")
        (centre, level), line = joint.mean.to_numpy(), np.array([-effects.mean(), 1])
        error = np.sqrt(max(line @ joint.covariance.to_numpy() @ line, 0) / estimation.rows)
        means = stream.normal(level, error, count) + np.outer(np.subtract(levels, centre), effects)
        checks = (
            direction_check(self.parents, self.undetermined, names[:1], names[1:]),
            *path_checks(self.parents, *names),
            *self._timing(names[0], names[1], effects, levels[0] - levels[1]),
        )
        # The default of 1 against 0 asks for a slope, wherever the treatment's values lie.
        settings = [{}] if levels == (1, 0) else [{names[0]: x} for x in levels]
        cautions = dict.fromkeys(
            x for do in settings for x in Conditions.of(self.model, None, do, self._cautions).checks
        )
        how = {
            "Model": self.model.described(),
            "Method": "The slopes along every path, under each draw.",
            "Seed": str(seed),
        }
        return Effect._drawn(means, 1, names, levels, None, self.parents[names[0]], (*checks, *cautions), how)

    def _timing(self, treatment: Label, outcome: Label, slopes: Array, change: float) -> list[Check]:
        if (
            self._stated is None
            or not slopes.any()
            or not (later := presumed_later(self.parents, self._stated, treatment, outcome))
        ):
            return []
        joint = self.query([outcome, treatment, *self.parents[treatment], *later], engine="compiled")
        scale = joint.sd.to_numpy()
        related = joint.covariance.to_numpy() / np.outer(scale, scale)
        weights = np.linalg.lstsq(related[1:, 1:], related[1:, 0])[0]
        named = [name for name, x in zip(joint.variables[1:], weights, strict=True) if name in later and abs(x) > 1e-6]
        return timing_checks(named, change * slopes, change * weights[0] * scale[0] / scale[1]) if named else []

    def adjustment_sets(
        self, treatment: Label, outcome: Label, *, hidden: Names = (), limit: int = adjustment.LIMIT
    ) -> list[list[Label]]:
        """Find what to adjust for, so that the treatment's association with the outcome is its effect.

        Args:
            treatment: The variable that would be set.
            outcome: The variable that it may change.
            hidden: Variables that can't be measured.
            limit: The most sets to list, up to 10,000.

        Returns:
            The minimal sets that block every back-door path, as for a ``BayesianNetwork``.

        Raises:
            SuiteError: If a variable is unknown, or the treatment is the outcome.
        """
        unseen = self.model.graph.names(self.model.graph.positions(hidden))
        return adjustment.minimal_sets(self.parents, *adjustment.ends(self.parents, treatment, outcome), unseen, limit)

    def predict(
        self, table: TableLike, target: Label, *, encoding: str | None = None, sheet: Sheet = None
    ) -> pd.Series:
        """The target's mean for each row, given the row's other cells.

        Args:
            table: A column for each observed variable. Other columns are ignored, and an empty cell is unobserved.
            target: The variable to predict. Its own column is not used.
            encoding: A text file's encoding, if it is not Unicode.
            sheet: A workbook's sheet.

        Returns:
            The means, on the table's own index.

        Raises:
            SuiteError: If the table can't be read, has no variable's column, or holds a cell that isn't a number.
        """
        found = rows.predictions(self.model, file_of(table, encoding, sheet), at := self.model.graph.position(target))
        return pd.concat([pd.Series(x.mean, x.chunk.rows, name=self.variables[at]) for x in found])

    def predict_interval(
        self, table: TableLike, target: Label, *, level: float = 0.95, encoding: str | None = None, sheet: Sheet = None
    ) -> pd.DataFrame:
        """The target's conditional for each row, given the row's other cells.

        Args:
            table: A column for each observed variable. Other columns are ignored, and an empty cell is unobserved.
            target: The variable to predict. Its own column is not used.
            level: The probability within an interval.
            encoding: A text file's encoding, if it is not Unicode.
            sheet: A workbook's sheet.

        Returns:
            The ``mean``, ``sd``, ``low`` and ``high``, on the table's own index.

        Raises:
            SuiteError: If the table can't be read, has no variable's column, or holds a cell that isn't a number.
        """
        found = rows.predictions(self.model, file_of(table, encoding, sheet), self.model.graph.position(target))
        return pd.concat([pd.DataFrame(interval(x.mean, x.sd, level), x.chunk.rows) for x in found])

    def score(
        self,
        table: TableLike,
        target: Label,
        out: FilePath | None = None,
        *,
        level: float = 0.95,
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> GaussianScores:
        """Predict every row, and judge the predictions where the target's own cell is filled.

        Args:
            table: A column for each observed variable. Other columns are ignored, and an empty cell is unobserved.
            target: The variable to predict.
            out: A CSV, Excel or Parquet file for the table with its predictions added.
            level: The probability within an interval.
            encoding: A text file's encoding, if it is not Unicode.
            sheet: A workbook's sheet.

        Returns:
            The totals and the first rows, with a report.

        Raises:
            SuiteError: If the table can't be read, has no variable's column, or holds a cell that isn't a number.
        """
        at = self.model.graph.position(target)
        return scored(self.model, file_of(table, encoding, sheet), at, out, level, self._cautions)

    @overload
    def impute(
        self, table: TableLike, draws: None = None, rng: Seed = None, *, encoding: str | None = ..., sheet: Sheet = ...
    ) -> pd.DataFrame: ...
    @overload
    def impute(
        self, table: TableLike, draws: int, rng: Seed = None, *, encoding: str | None = ..., sheet: Sheet = ...
    ) -> list[pd.DataFrame]: ...
    def impute(
        self,
        table: TableLike,
        draws: int | None = None,
        rng: Seed = None,
        *,
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> pd.DataFrame | list[pd.DataFrame]:
        """Fill the empty cells of the variables' columns, given each row's other cells.

        Args:
            table: A column for any of the variables. Other columns are left as they are.
            draws: None gives the conditional means. A number gives so many tables of joint draws, which allow for the
                doubt about a fitted network's coefficients too.
            rng: The seed of the draws.
            encoding: A text file's encoding, if it is not Unicode.
            sheet: A workbook's sheet.

        Returns:
            A filled copy of the table or, with ``draws``, a list of them.

        Raises:
            SuiteError: If the table can't be read, has no variable's column, or holds a cell that isn't a number.
            NotApplicable: If there are draws, and the fit's rows didn't determine some coefficient.
            TooLarge: If the draws would pass 2^27 cells.
        """
        count = 0 if draws is None else whole(draws, "draws", 1, 10_000)
        tables = rows.imputed(self.model, self._posterior, file_of(table, encoding, sheet), count, generator(rng))
        return tables if count else tables[0]

    def log_likelihood(self, table: TableLike, *, encoding: str | None = None, sheet: Sheet = None) -> pd.Series:
        """Weigh each row's filled cells.

        Args:
            table: A column for each observed variable. Other columns are ignored, and an empty cell is unobserved.
            encoding: A text file's encoding, if it is not Unicode.
            sheet: A workbook's sheet.

        Returns:
            Each row's log density.

        Raises:
            SuiteError: If the table can't be read, has no variable's column, or holds a cell that isn't a number.
        """
        return rows.log_likelihoods(self.model, file_of(table, encoding, sheet))

    def log_loss(self, table: TableLike, *, encoding: str | None = None, sheet: Sheet = None) -> float:
        """Judge the network on held-out rows.

        Args:
            table: A column for each observed variable. Other columns are ignored, and an empty cell is unobserved.
            encoding: A text file's encoding, if it is not Unicode.
            sheet: A workbook's sheet.

        Returns:
            Minus the rows' mean log density. Lower is better.

        Raises:
            SuiteError: If the table can't be read, has no variable's column, or holds a cell that isn't a number.
        """
        return float(-self.log_likelihood(table, encoding=encoding, sheet=sheet).mean())

    def bic(self, table: TableLike, *, encoding: str | None = None, sheet: Sheet = None) -> float:
        """Judge the network by the Bayesian information criterion.

        Args:
            table: A column for each observed variable. Other columns are ignored, and an empty cell is unobserved.
            encoding: A text file's encoding, if it is not Unicode.
            sheet: A workbook's sheet.

        Returns:
            -2 log likelihood + parameters x log rows. Lower is better.

        Raises:
            SuiteError: If the table can't be read, has no variable's column, or holds a cell that isn't a number.
        """
        logs = self.log_likelihood(table, encoding=encoding, sheet=sheet)
        return float(-2 * logs.sum() + self.parameter_count * math.log(len(logs)))

    def update(
        self,
        table: TableLike,
        *,
        weights: Weights = None,
        missing: Names = (),
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> GaussianNetwork:
        """Learn from more rows.

        Args:
            table: A column for each variable. Cells may be empty.
            weights: A column's name, or a number for each row of a DataFrame: how many cases a row stands for.
            missing: Further spellings of an empty cell.
            max_iter: The most iterations of EM.
            tol: EM stops when the gain that is still to come, per row, is below this.
            encoding: A text file's encoding, if it is not Unicode.
            sheet: A workbook's sheet.

        Returns:
            A new network, fitted to the earlier rows and these together.

        Raises:
            SuiteError: If the table can't be read as numbers, or lacks a column.
            NotApplicable: If the network wasn't fitted.
            TooLarge: If the earlier rows with empty cells were too many to keep.
        """
        before = fitting.Fit(self.model, self._fitted("An update"), self.checks)
        after = fitting.update(before, file_of(table, encoding, sheet), weights, missing, max_iter, tol)
        return GaussianNetwork._of(*after, self.undetermined, self._stated)

    def d_separated(self, one: Names, other: Names, given: Names = ()) -> bool:
        """Ask whether the graph makes two sides independent.

        Args:
            one: A variable or several.
            other: The variables on the other side.
            given: The observed variables, or a dict of evidence.

        Returns:
            Whether no path between them is active once ``given`` is observed.

        Raises:
            SuiteError: If a variable is unknown or on two sides, or a side is empty.
        """
        return independence.d_separated(self.model.graph, one, other, given)

    def markov_blanket(self, variable: Label) -> list[Label]:
        """The variables that shield one from all the others.

        Args:
            variable: Its name.

        Returns:
            Its parents, its children and their other parents.

        Raises:
            SuiteError: If there is no such variable.
        """
        return independence.markov_blanket(self.model.graph, variable)

    def to_pgmpy(self) -> LinearGaussianBayesianNetwork:
        """The same model in pgmpy, which shares no memory with this one."""
        from suite.graphs import _pgmpy

        model = self.model
        terms = zip(model.coefficients, model.sds.tolist(), model.parents.values(), strict=True)
        return _pgmpy.gaussian(dict(zip(model.parents, terms, strict=True)), self.name)

    def plot(self) -> Figure:
        """The graph, with each slope's sign on up to 40 edges. An edge with no arrowhead could point either way."""
        signs = ["+" if x > 0 else "−" if x else "0" for terms in self.model.coefficients for x in terms[1:]]
        labels = dict(zip(self.edges, signs, strict=True)) if len(signs) <= MOST_LABELLED else None
        return draw(self.model.graph, edge_labels=labels, undirected=self.undetermined)

    def _described(self) -> str:
        fitted = f" It was fitted to {number(self.estimation.rows)} rows." if self.estimation else ""
        return self.model.described() + fitted

    def _headline(self) -> str:
        return self._described() + failures(self.checks, "\n")

    def _sections(self) -> list[Section]:
        text = "Each variable is its intercept, plus each slope times that parent, plus normal noise with this sd."
        return [Section("Coefficients", text + " The intervals hold 95%." * bool(self.estimation), self.summary())]

    def _page(self) -> Page:
        caption = "The network." + " A label is the sign of the edge's slope." * (0 < len(self.edges) <= MOST_LABELLED)
        caption += " An edge with no arrowhead could point either way." * bool(self.undetermined)
        sections = [Section("Graph", figures={caption: self.plot()}), *self._sections()]
        method = {}
        if self.estimation:
            history = self.estimation.history
            method = {"Fit": "EM" if len(history) else "Least squares", "Prior": "Flat in the coefficients and log sd"}
            if len(history):
                sections.append(Section("Convergence", figures={"EM's objective.": plot_history(history)}))
        return Page(
            self.name or "Gaussian network", self._described() + cautioned(self.checks), sections, self.checks, method
        )

    def _state(self) -> State:
        return {name: getattr(self, name) for name in ("model", "estimation", "checks", "undetermined")} | {
            "stated": self._stated
        }

    @classmethod
    def _restore(cls, state: State) -> GaussianNetwork:
        return cls._of(**state)


def fit_gaussian(
    edges: object, table: TableLike, weights: Weights, missing: Names, max_iter: int, tol: float
) -> GaussianNetwork:
    undetermined = tuple((parent, child) for parent, child in getattr(edges, "undetermined", ()))
    return GaussianNetwork._of(
        *fitting.fit(edges, table, weights, missing, max_iter, tol), undetermined, getattr(edges, "stated", None)
    )
