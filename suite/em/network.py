"""EM for Bayesian networks with hidden variables."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from suite.core.em import MAX_ITER, TOL
from suite.core.files import Sheet, file_of
from suite.core.random import Seed, seed_of
from suite.data import TableLike
from suite.graphs import BayesianNetwork
from suite.graphs.learning.parameters import fit_with_hidden
from suite.report import Page
from suite.report.fit import Fit


@dataclass(frozen=True, eq=False, repr=False)
class NetworkFit(Fit):
    """``model`` is a fitted Bayesian network."""

    kind: ClassVar[str] = "em.NetworkFit"

    def _page(self, title: str = "", model: str = "") -> Page:
        page: Page = self.model._page()
        return replace(
            page, answer=self._headline(), checks=self.checks, method={**page.method, "Seed": str(self.seed)}
        )


def fit_network(
    edges: Any,
    table: TableLike,
    *,
    hidden: Mapping[Any, Any] | None = None,
    prior: str | BayesianNetwork | None = "bdeu",
    strength: float | None = None,
    states: Mapping[Any, Any] | None = None,
    weights: Any = None,
    missing: Any = (),
    start: BayesianNetwork | None = None,
    restarts: int | None = None,
    max_iter: int = MAX_ITER,
    tol: float = TOL,
    rng: Seed = None,
    encoding: str | None = None,
    sheet: Sheet = None,
) -> NetworkFit:
    """``graphs.fit`` with ``hidden`` variables, each given as a number of states or as their names.

    The default prior is light, BDeu with a strength of 0.1, since smoothing pulls hidden states together.
    """
    seed, strength = seed_of(rng), 0.1 if prior == "bdeu" and strength is None else strength
    climb = fit_with_hidden(
        edges,
        file_of(table, encoding, sheet),
        hidden or {},
        prior,
        strength,
        states,
        weights,
        missing,
        start,
        restarts,
        max_iter,
        tol,
        seed,
    )
    return NetworkFit.of(
        climb, climb.model.experience.rows, seed, [check for check in climb.model.checks if check.name != "convergence"]
    )
