"""Fitting a network's tables, and the Bayesian network that remembers its data."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, Literal, TypedDict, Unpack, overload

import pandas as pd

from suite.core.arguments import fraction
from suite.core.display import number
from suite.core.em import MAX_ITER, TOL
from suite.core.errors import NotApplicable, SuiteError
from suite.core.files import FilePath, Sheet, file_of
from suite.core.names import Label, Names, option
from suite.core.posterior import Posterior
from suite.core.random import Seed, seed_of
from suite.core.saving import State
from suite.data import TableLike
from suite.data.table.columns import Columns
from suite.graphs.causal import effects, identification
from suite.graphs.causal.contrast import Contrast
from suite.graphs.drawing import draw
from suite.graphs.inference.exact import engines, rows
from suite.graphs.intervals import queries
from suite.graphs.intervals.sources import sources
from suite.graphs.learning import parameters, potentials
from suite.graphs.learning.records import Binned, Weights
from suite.graphs.model.evidence import Evidence, Intervention, Observed
from suite.graphs.model.fitted import Fitted
from suite.graphs.networks.bayesian import BayesianNetwork
from suite.graphs.networks.gaussian import GaussianNetwork, fit_gaussian
from suite.graphs.networks.markov import MarkovNetwork
from suite.graphs.results.effect import Effect
from suite.graphs.results.scores import Scores, scored
from suite.graphs.results.tables import fit_sections
from suite.graphs.results.uncertainty import Uncertainty
from suite.prob.factor import GivenStates
from suite.report import Page, Section
from suite.report.fit import plot_history

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KINDS = ("discrete", "gaussian")
DRAWS, ROW_DRAWS, EFFECT_DRAWS = 2000, 1000, 4000


class FittedNetwork(BayesianNetwork):
    """A Bayesian network whose CPDs are the means of Dirichlet posteriors. ``graphs.fit`` makes one.

    Attributes:
        fitted: The plain data of the fit.
        experience: The prior, the counts and the number of ``rows`` behind the CPDs.
        history: EM's objective after each iteration.
        checks: Whether EM was used and converged, and what had no data.
    """

    kind: ClassVar[str] = "graphs.FittedNetwork"

    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.model, self.experience = fitted, fitted.model, fitted.experience
        self.history, self.checks = fitted.history, fitted.checks
        self._hidden = fitted.experience.hidden

    def _observed(self, variables: Names, evidence: Evidence, do: Intervention) -> Observed:
        return identification.checked(self.fitted, variables, Observed.of(self.model, evidence, do))

    @property
    def converged(self) -> bool:
        """False if EM stopped at its cap."""
        return all(check.passed for check in self.checks if check.name == "convergence")

    @property
    def message(self) -> str:
        """Why the fit stopped."""
        return next((check.message for check in self.checks if check.name == "convergence"), parameters.COUNTED)

    def counts(self, variable: Label) -> pd.DataFrame:
        """The data behind a variable's CPD.

        Args:
            variable: Its name.

        Returns:
            The weight of the rows behind each entry: expected, where cells were empty.

        Raises:
            SuiteError: If there is no such variable.
        """
        return self.model.laid_out(at := self.position(variable), self.fitted.expected[at])

    def dirichlet(self, variable: Label) -> pd.DataFrame:
        """The posterior of a variable's CPD.

        Args:
            variable: Its name.

        Returns:
            Each row's Dirichlet parameters: the prior plus the counts.

        Raises:
            SuiteError: If there is no such variable.
        """
        return self.model.laid_out(at := self.position(variable), self.fitted.expected[at] + self.experience.prior[at])

    def query_posterior(
        self,
        variables: Names,
        evidence: Evidence = None,
        *,
        do: Intervention = None,
        draws: int = DRAWS,
        rng: Seed = None,
    ) -> Posterior:
        """Answer a query exactly under each draw of the CPDs.

        Args:
            variables: A name, or a list of names for their joint.
            evidence: ``{variable: state}``. In place of a state, ``{state: likelihood}`` is soft evidence.
            do: ``{variable: state}`` to set by intervention, which cuts each off from its causes.
            draws: How many draws of the CPDs to make, from 100 to 1,000,000.
            rng: The seed of the draws.

        Returns:
            The draws of its probabilities. ``summary()`` has a row for each state.

        Raises:
            SuiteError: If a variable or a state is unknown.
            ImpossibleEvidence: If the evidence has a probability of 0.
            NotApplicable: If the draws would mislead: chains don't mix, hidden states can be swapped, or the fit has no
                prior.
            TooLarge: If the draws would pass 1 GB, or there are too many empty cells to redraw.
        """
        keep, observed = self.model.targets(variables), Observed.of(self.model, evidence, do)
        return queries.as_posterior(self.model, keep, queries.query(self.fitted, keep, observed, draws, rng))

    def uncertainty(
        self,
        variables: Names,
        evidence: Evidence = None,
        *,
        do: Intervention = None,
        level: float = 0.95,
        draws: int = DRAWS,
        rng: Seed = None,
    ) -> Uncertainty:
        """The draws of ``query_posterior``, as a result with a report.

        Args:
            variables: A name, or a list of names for their joint.
            evidence: ``{variable: state}``. In place of a state, ``{state: likelihood}`` is soft evidence.
            do: ``{variable: state}`` to set by intervention, which cuts each off from its causes.
            level: The probability within an interval.
            draws: How many draws of the CPDs to make, from 100 to 1,000,000.
            rng: The seed of the draws.

        Returns:
            The intervals, and the CPD rows that more data would help most.

        Raises:
            SuiteError: If a variable or a state is unknown.
            ImpossibleEvidence: If the evidence has a probability of 0.
            NotApplicable: If the draws would mislead: chains don't mix, hidden states can be swapped, or the fit has no
                prior.
            TooLarge: If the draws would pass 1 GB, or there are too many empty cells to redraw.
        """
        keep, observed = self.model.targets(variables), self._observed(variables, evidence, do)
        level, seed, names = fraction(level, "level"), seed_of(rng), tuple(self.model.names(keep))
        posterior = queries.as_posterior(
            self.model, keep, drawn := queries.query(self.fitted, keep, observed, draws, seed)
        )
        return Uncertainty(
            names,
            posterior,
            sources(self.fitted, drawn),
            level,
            (*observed.checks, drawn.check, *self.checks),
            seed,
            observed,
        )

    def effect(
        self,
        treatment: Label,
        outcome: Label,
        *,
        treated: object = None,
        untreated: object = None,
        state: object = None,
        table: TableLike | None = None,
        weights: Weights = None,
        draws: int = EFFECT_DRAWS,
        rng: Seed = None,
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> Effect:
        """Estimate how the outcome would differ if everyone were treated, rather than no one.

        Args:
            treatment: The variable to set.
            outcome: The variable that it may change.
            treated: The state to set, or a number for a measurement. Pairs such as yes and no need none.
            untreated: The state or number to compare it with. By default it is the other of two states.
            state: The outcome's state whose probability is compared. With none, numbers are compared by their mean.
            table: The rows to adjust on, with a column for each variable. A loaded network has none of its own.
            weights: For ``table``, a column's name or a number for each row: how many cases a row stands for.
            draws: How many draws to make, from 100 to 1,000,000.
            rng: The seed of the draws.
            encoding: A text file's encoding, if it is not Unicode.
            sheet: A workbook's sheet.

        Returns:
            The posterior of the difference, with the two ``risks`` and the ``checks``.

        Raises:
            SuiteError: If a name is unknown, or the states to compare aren't clear.
            NotApplicable: If a hidden variable confounds the effect, or raw values are needed and there are none.
            TooLarge: If the draws would pass 1 GB, or there is too much to adjust for.
        """
        contrast = Contrast.of(self.model, treatment, outcome, treated, untreated, state)
        table = None if table is None else file_of(table, encoding, sheet)
        return Effect._of(effects.estimate(self.fitted, contrast, table, weights, draws, seed_of(rng)))

    def predict_proba(
        self,
        table: TableLike,
        target: Label,
        *,
        level: float | None = None,
        draws: int = ROW_DRAWS,
        engine: str = "compiled",
        rng: Seed = None,
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> pd.DataFrame:
        """The target's posterior for each row, given the row's other cells.

        Args:
            table: A column for each observed variable. Other columns are ignored, and an empty cell is unobserved.
            target: The variable to predict. Its own column is not used.
            level: The probability within an interval. None gives no intervals.
            draws: How many draws of the CPDs an interval rests on, from 100 to 1,000,000.
            engine: 'compiled' plans once for all the rows. 'pgmpy' and 'auto' ask one question for each distinct row.
            rng: The seed of the draws.
            encoding: A text file's encoding, if it is not Unicode.
            sheet: A workbook's sheet.

        Returns:
            A column for each state or, with a ``level``, those columns under each of 'mean', 'low' and 'high'.

        Raises:
            SuiteError: If the table can't be read, has no variable's column, or holds an unknown state.
            ImpossibleEvidence: If a row has a probability of 0.
            NotApplicable: If the draws would mislead: chains don't mix, hidden states can be swapped, or the fit has no
                prior.
            TooLarge: If the draws would pass 1 GB, or there are too many empty cells to redraw.
        """
        return pd.concat(
            [x for _, x in self._answers(file_of(table, encoding, sheet), target, level, draws, engine, rng)]
        )

    def score(
        self,
        table: TableLike,
        target: Label,
        out: FilePath | None = None,
        *,
        level: float | None = None,
        draws: int = ROW_DRAWS,
        engine: str = "compiled",
        rng: Seed = None,
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> Scores:
        """Score a table of any length in flat memory.

        Args:
            table: A column for each observed variable. Other columns are ignored, and an empty cell is unobserved.
            target: The variable to predict. Its own column is not used.
            out: A CSV, Excel or Parquet file for the table with its predictions added.
            level: The probability within an interval. None gives no intervals.
            draws: How many draws of the CPDs an interval rests on, from 100 to 1,000,000.
            engine: 'compiled' plans once for all the rows. 'pgmpy' and 'auto' ask one question for each distinct row.
            rng: The seed of the draws.
            encoding: A text file's encoding, if it is not Unicode.
            sheet: A workbook's sheet.

        Returns:
            The totals and the first rows, with a report.

        Raises:
            SuiteError: If the table can't be read, has no variable's column, or holds an unknown state.
            ImpossibleEvidence: If a row has a probability of 0.
            NotApplicable: If the draws would mislead: chains don't mix, hidden states can be swapped, or the fit has no
                prior.
            TooLarge: If the draws would pass 1 GB, or there are too many empty cells to redraw.
        """
        answers = self._answers(
            table := file_of(table, encoding, sheet), target, level, draws, engine, rng, out is not None
        )
        return scored(self.model, table, target, out, answers, level is not None)

    def _answers(
        self,
        table: TableLike,
        target: Label,
        level: float | None,
        draws: int,
        engine: str,
        rng: Seed,
        carry: bool = False,
    ) -> Iterator[tuple[Columns, pd.DataFrame]]:
        if level is None:
            return rows.posteriors(self.model, table, target, engine, carry)
        if engines.checked(engine) == "pgmpy":
            raise NotApplicable("pgmpy would answer each row once for every draw. Intervals use the compiled engine.")
        return queries.intervals(self.fitted, table, target, level, draws, rng, carry)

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
    ) -> FittedNetwork:
        """Learn from more rows.

        Args:
            table: A column for each variable that isn't hidden. Cells may be empty.
            weights: A column's name, or a number for each row of a DataFrame: how many cases a row stands for.
            missing: Further spellings of an empty cell.
            max_iter: The most iterations of EM.
            tol: EM stops when the gain that is still to come, per row, is below this.
            encoding: A text file's encoding, if it is not Unicode.
            sheet: A workbook's sheet.

        Returns:
            A new network, fitted to the earlier rows and these together.

        Raises:
            SuiteError: If the table can't be read, lacks a column, or holds a state that the network doesn't have.
        """
        return FittedNetwork(
            parameters.update(self.fitted, file_of(table, encoding, sheet), weights, missing, max_iter, tol)
        )

    def _headline(self) -> str:
        notes = "".join(f" {check.message}" for check in self.checks if not check.passed or check.name == "empty cells")
        return f"{super()._headline()} It was fitted to {number(self.experience.rows)} rows.{notes}"

    def plot(self) -> Figure:
        """The graph. A learned edge with no arrowhead could point either way."""
        return draw(self.model, undirected=list(self.experience.undetermined))

    def _sections(self) -> list[Section]:
        return fit_sections(self.fitted)

    def _page(self) -> Page:
        page, tables = super()._page(), self._sections()
        climb = (
            [Section("Convergence", figures={"EM's objective.": plot_history(self.history)})]
            if len(self.history) > 1
            else []
        )
        prior = sum(float(x.sum()) for x in self.experience.prior)
        method = {
            "Prior": f"Dirichlet, with {number(prior)} pseudo-counts in all" if prior else "None: maximum likelihood"
        }
        return replace(
            page, title="Fitted network", sections=[*page.sections, *tables, *climb], checks=self.checks, method=method
        )

    def _state(self) -> State:
        return super()._state() | {
            name: value for name, value in vars(self.fitted).items() if name not in ("model", "rows")
        }

    @classmethod
    def _restore(cls, state: State) -> FittedNetwork:
        model = cls._restored_model(state)
        return cls(Fitted(replace(model, missing=state["experience"].missing), **state))


class FitOptions(TypedDict, total=False):
    prior: str | BayesianNetwork | None
    strength: float | None
    states: GivenStates | None
    bins: Binned
    weights: Weights
    missing: Names
    max_iter: int
    tol: float
    rng: Seed
    encoding: str | None
    sheet: Sheet


@overload
def fit(
    edges: object, table: TableLike, *, kind: Literal["discrete"] = ..., **options: Unpack[FitOptions]
) -> FittedNetwork: ...
@overload
def fit(
    edges: object, table: TableLike, *, kind: Literal["gaussian"], **options: Unpack[FitOptions]
) -> GaussianNetwork: ...
@overload
def fit(
    edges: object, table: TableLike, *, kind: str, **options: Unpack[FitOptions]
) -> FittedNetwork | GaussianNetwork: ...
def fit(
    edges: object,
    table: TableLike,
    *,
    kind: str = "discrete",
    prior: str | BayesianNetwork | None = "uniform",
    strength: float | None = None,
    states: GivenStates | None = None,
    bins: Binned = None,
    weights: Weights = None,
    missing: Names = (),
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    rng: Seed = 0,
    encoding: str | None = None,
    sheet: Sheet = None,
) -> FittedNetwork | GaussianNetwork:
    """Learn a Bayesian network's CPDs: by counting or least squares, or by EM where cells are empty.

    Args:
        edges: (parent, child) pairs, a dict of each child's parents, or a network or structure whose edges and states
            to use. With none, every column is a variable.
        table: A column for each variable.
        kind: 'discrete', or 'gaussian' for measurements that are linear in their parents. That takes no ``prior``,
            ``strength`` or ``states``.
        prior: 'uniform', 'bdeu', an expert's network, or None for maximum likelihood.
        strength: The pseudo-counts in each cell for 'uniform' (1), each table for 'bdeu' (1), or each row for an
            expert's network (10).
        states: The states of any columns, in order. The others have their labels or, if they are measurements, bins.
        bins: The most bins of a measurement (10), or a dict that gives some columns their own most or their edges.
        weights: A column's name, or a number for each row of a DataFrame: how many cases a row stands for.
        missing: Further spellings of an empty cell.
        max_iter: The most iterations of EM.
        tol: EM stops when the gain that is still to come, per row, is below this.
        rng: The seed of any random start.
        encoding: A text file's encoding, if it is not Unicode.
        sheet: A workbook's sheet.

    Returns:
        The network, which keeps its counts or its moments.

    Raises:
        SuiteError: If the table can't be read or lacks a column, or the edges make a cycle. For the Gaussian kind,
            also if a column is constant or has too few cells, or parents are collinear.
        TooLarge: If a CPD would pass 2^27 entries, or EM needs inference that is too dense.

    Examples:
        >>> import pandas as pd
        >>> from suite import graphs
        >>> rows = pd.DataFrame({"Rain": ["yes", "no", "no"], "Grass": ["wet", "dry", "dry"]})
        >>> graphs.fit([("Rain", "Grass")], rows).cpd("Grass").loc["no"].tolist()
        [0.75, 0.25]
    """
    table = file_of(table, encoding, sheet)
    if option(kind, KINDS, "kind") == "gaussian":
        if prior not in ("uniform", "none", None) or strength is not None or states or bins:
            raise SuiteError("prior, strength, states and bins are for kind='discrete'. Leave them out.")
        return fit_gaussian(edges, table, weights, missing, max_iter, tol)
    return FittedNetwork(
        parameters.fit(
            edges, table, prior, strength, states, weights, missing, max_iter, tol, seed_of(rng), bins=bins
        ).model
    )


def fit_markov(
    cliques: Iterable[Names],
    table: TableLike,
    *,
    strength: float = 1,
    states: GivenStates | None = None,
    weights: Weights = None,
    missing: Names = (),
    encoding: str | None = None,
    sheet: Sheet = None,
) -> MarkovNetwork:
    """Learn potentials such that the model's marginal on each clique matches the table's.

    Args:
        cliques: The variables of each factor.
        table: A column for each variable. Cells may be empty.
        strength: This many rows, spread evenly over all assignments, smooth the fit. 0 is maximum likelihood.
        states: The states of any columns, in order. Those of the others are their labels.
        weights: A column's name, or a number for each row of a DataFrame: how many cases a row stands for.
        missing: Further spellings of an empty cell.
        encoding: A text file's encoding, if it is not Unicode.
        sheet: A workbook's sheet.

    Returns:
        The fitted network.

    Raises:
        SuiteError: If the table can't be read as labels, or the fit doesn't converge.
        TooLarge: If the network is too densely connected for an exact answer.

    Examples:
        >>> from suite import graphs
        >>> rows = graphs.examples.student().sample(500, rng=0).to_frame()
        >>> graphs.fit_markov([("Grade", "Letter")], rows).edges
        [('Grade', 'Letter')]
    """
    return MarkovNetwork._of(
        potentials.fit(cliques, file_of(table, encoding, sheet), strength, states, weights, missing)
    )
