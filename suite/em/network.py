"""EM for Bayesian networks with hidden variables."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import ClassVar

from suite.core.em import MAX_ITER, TOL
from suite.core.files import Sheet, file_of
from suite.core.names import Label, Names
from suite.core.random import Seed, seed_of
from suite.data import TableLike
from suite.em.results import Fit, fit_fields
from suite.graphs import BayesianNetwork, FittedNetwork
from suite.graphs.learning import parameters
from suite.graphs.learning.records import Binned
from suite.prob.factor import ByLabel, GivenStates
from suite.report import Page


@dataclass(frozen=True, eq=False, repr=False)
class NetworkFit(Fit):
    """A Bayesian network fitted by EM, from ``fit_network``.

    Attributes:
        model: The fitted network, with its hidden variables.
        log_likelihood: The total over rows.
        history: The objective at the start and after each iteration: the log likelihood, plus any log prior.
        converged: Whether the gain still to come fell below ``tol``. Reaching ``max_iter`` is not convergence.
        message: Why the fit stopped.
        rows: The number of rows, or their total weight.
        checks: What to be wary of. The first is convergence.
        seed: The ``rng`` that repeats the fit.
    """

    kind: ClassVar[str] = "em.NetworkFit"

    def _page(self) -> Page:
        page: Page = self.model._page()
        method = {**page.method, "Seed": str(self.seed)}
        return replace(page, answer=self._headline(), checks=self.checks, method=method)


def fit_network(
    edges: Iterable[tuple[Label, Label]] | ByLabel[Names] | BayesianNetwork,
    table: TableLike,
    *,
    hidden: GivenStates | None = None,
    prior: str | BayesianNetwork | None = "bdeu",
    strength: float | None = None,
    states: GivenStates | None = None,
    bins: Binned = None,
    weights: str | None = None,
    missing: Names = (),
    start: BayesianNetwork | None = None,
    restarts: int | None = None,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    rng: Seed = None,
    encoding: str | None = None,
    sheet: Sheet = None,
) -> NetworkFit:
    """Fit a Bayesian network's tables by EM, where some variables are never observed.

    Args:
        edges: The structure, in any form that ``graphs.fit`` takes.
        table: A frame or a file with a column for each observed variable. Cells may be empty.
        hidden: Each hidden variable's number of states, or their names.
        prior: "bdeu", "uniform", a network to shrink towards, or None for maximum likelihood.
        strength: The prior's weight in rows. For BDeu it is 0.1 here, since smoothing pulls hidden states together.
        states: The states of some observed variables, with any that were never seen.
        bins: The most bins of a measurement (10), or a dict that gives some columns their own most or their edges.
        weights: A column that says how many times each row counts.
        missing: One or more further spellings of an empty cell.
        start: A network whose tables EM starts from.
        restarts: The starts to try. By default, several if there are hidden variables and no ``start``.
        max_iter: The most iterations. Reaching it leaves ``converged`` false.
        tol: The fit stops when the gain in log likelihood still to come is below this for each row.
        rng: A seed or a NumPy Generator, for the starts.
        encoding: A text file's encoding, if it is not UTF-8 or UTF-16.
        sheet: A workbook's sheet, by name or by position from 0.

    Returns:
        The fit, whose ``model`` answers queries about hidden and observed variables alike.

    Raises:
        SuiteError: If the edges have a cycle, a column is absent, or a cell is not one of its variable's states.
        TooLarge: If a table, or the inference for a row, would not fit in memory.

    Examples:
        >>> import pandas as pd
        >>> from suite import em
        >>> table = pd.DataFrame([list("yyy"), list("nnn")] * 20, columns=list("ABC"))
        >>> fit = em.fit_network([("H", "A"), ("H", "B"), ("H", "C")], table, hidden={"H": 2}, rng=0)
        >>> round(fit.model.query("B", {"A": "y"})["y"], 1)
        1.0
    """
    seed, strength = seed_of(rng), 0.1 if prior == "bdeu" and strength is None else strength
    table = file_of(table, encoding, sheet)
    climb = parameters.fit(
        edges, table, prior, strength, states, weights, missing, max_iter, tol, seed, hidden, start, restarts, bins
    )
    checks = [check for check in climb.model.checks if check.name != "convergence"]
    fields = fit_fields(climb, climb.model.experience.rows, seed, checks)
    fields["model"] = FittedNetwork(climb.model)
    return NetworkFit(**fields)
