"""A Bayesian network that remembers what it was fitted to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.display import number
from suite.core.em import MAX_ITER, TOL
from suite.core.files import FilePath, Sheet, file_of
from suite.core.names import as_list
from suite.core.posterior import Posterior
from suite.core.random import Seed
from suite.core.saving import Stored
from suite.graphs.bayesian import BayesianNetwork
from suite.report import Page, Section
from suite.report.fit import plot_history

if TYPE_CHECKING:
    from suite.data import TableLike
    from suite.graphs.exact.reports import Scores
    from suite.graphs.network import Evidence
    from suite.graphs.uncertain.result import Uncertainty

SHOWN_TABLES = 12
DRAWS, ROW_DRAWS = 2000, 1000


@dataclass(frozen=True, eq=False)
class Experience(Stored):
    """The ``prior`` and the ``counts`` of each CPD, and the distinct cases with empty cells: their codes and weights.

    Where those ``gaps`` were too many to keep, ``counts`` includes their expected counts.
    """

    kind: ClassVar[str] = "graphs.Experience"
    prior: Sequence[Array]
    counts: Sequence[Array]
    gaps: tuple[Array, ...] | None
    rows: float
    empty: float
    hidden: tuple[Any, ...]
    missing: tuple[Any, ...] = ()


class FittedNetwork(BayesianNetwork):
    """Its CPDs are the means of Dirichlet posteriors. ``checks`` says whether EM was used, and what had no data."""

    kind: ClassVar[str] = "graphs.FittedNetwork"

    def remember(
        self, experience: Experience, expected: Sequence[Array], history: Array, checks: tuple[Check, ...]
    ) -> None:
        self.experience, self._expected, self.history, self.checks = experience, list(expected), history, checks
        self.missing = experience.missing

    @property
    def converged(self) -> bool:
        """False if EM stopped at its cap."""
        return all(check.passed for check in self.checks if check.name == "convergence")

    def counts(self, variable: Any) -> pd.DataFrame:
        """The weight of the rows behind each entry of a CPD: expected, where cells were empty."""
        return self._laid_out(variable, self._expected[self.position(variable)])

    def dirichlet(self, variable: Any) -> pd.DataFrame:
        """The posterior's parameters for each row of a CPD: the prior plus the counts."""
        return self.counts(variable) + self._laid_out(variable, self.experience.prior[self.position(variable)])

    def query_posterior(  # type: ignore[override]
        self, variables: Any, evidence: Evidence = None, *, draws: int = DRAWS, rng: Seed = None
    ) -> Posterior:
        """A query's probabilities under draws of the CPDs. ``summary()`` has a row per state: mean, low and high."""
        from suite.graphs.evidence import Observed
        from suite.graphs.uncertain import queries

        keep = queries.targets(self, variables)
        return queries.as_posterior(
            self, keep, queries.query(self, keep, Observed.of(self, evidence), draws, rng).answers
        )

    def uncertainty(
        self, variables: Any, evidence: Evidence = None, *, level: float = 0.95, draws: int = DRAWS, rng: Seed = None
    ) -> Uncertainty:
        """The same draws as a result with a report, and the CPD rows that more data would help most."""
        from suite.graphs.uncertain.result import Uncertainty

        return Uncertainty.of(self, variables, evidence, level, draws, rng)

    def predict_proba(
        self,
        table: TableLike,
        target: Any,
        *,
        level: float | None = None,
        draws: int = ROW_DRAWS,
        rng: Seed = None,
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> pd.DataFrame:
        """The target's posterior for each row. With a ``level``, each state is under 'mean', 'low' and 'high'."""
        from suite.graphs.uncertain import queries

        table = file_of(table, encoding, sheet)
        if level is None:
            return super().predict_proba(table, target)
        return pd.concat([answer for _, answer in queries.intervals(self, table, target, level, draws, rng)])

    def score(
        self,
        table: TableLike,
        target: Any,
        out: FilePath | None = None,
        *,
        level: float | None = None,
        draws: int = ROW_DRAWS,
        rng: Seed = None,
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> Scores:
        """Score a table of any length in flat memory. A ``level`` adds an interval to each probability."""
        from suite.graphs.exact.reports import Scores
        from suite.graphs.uncertain import queries

        table = file_of(table, encoding, sheet)
        intervals = None if level is None else queries.intervals(self, table, target, level, draws, rng, bool(out))
        return Scores.of(self, table, target, out, intervals)

    def update(
        self,
        table: TableLike,
        *,
        weights: Any = None,
        missing: Any = (),
        max_iter: int = MAX_ITER,
        tol: float = TOL,
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> FittedNetwork:
        """A new network, fitted to the earlier rows and these together."""
        from suite.graphs.learning import parameters, records

        marks = [*self.missing, *as_list(missing)]
        new = records.Records.read(
            file_of(table, encoding, sheet), self.variables, self.states, self.experience.hidden, weights, marks
        )
        # A zero from an unsmoothed fit would make a new row impossible before EM could move it.
        first = [
            parameters.normalised(x + 1e-6 * (not prior.any()))
            for x, prior in zip(self.tables, self.experience.prior, strict=True)
        ]
        network: FittedNetwork = parameters.learn(self, self.experience, new, first, 1, max_iter, tol, 0).model
        return network

    def _headline(self) -> str:
        notes = "".join(f" {check.message}" for check in self.checks if not check.passed or check.name == "empty cells")
        return f"{super()._headline()} It was fitted to {number(self.experience.rows)} rows.{notes}"

    def _page(self) -> Page:
        page = super()._page()
        tables = [
            Section(
                f"P({name}{' | ' * bool(self.parents[name])}{', '.join(map(str, self.parents[name]))})",
                table=self.cpd(name).assign(**{"(rows)": self.counts(name).sum(axis=1)}),
            )
            for name in self.variables[:SHOWN_TABLES]
        ]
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

    def _state(self) -> dict[str, Any]:
        return super()._state() | {
            "experience": self.experience,
            "expected": self._expected,
            "history": self.history,
            "checks": self.checks,
        }

    @classmethod
    def _restore(cls, state: dict[str, Any]) -> Any:
        memory = [state.pop(name) for name in ("experience", "expected", "history", "checks")]
        network = cls.from_arrays(**state)
        network.remember(*memory)
        return network
