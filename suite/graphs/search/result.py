"""The answer to a MAP query on a network."""

from __future__ import annotations

import math
from abc import ABC
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from suite.core.checks import Check
from suite.core.errors import SuiteError, listing
from suite.core.random import Seed
from suite.graphs import search
from suite.graphs.evidence import Observed
from suite.graphs.exact import elimination, ordering
from suite.graphs.exact.marginals import method
from suite.graphs.logmodel import LogModel
from suite.graphs.sampling.ancestral import likely_case
from suite.graphs.search.found import Found
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from suite.graphs.network import Evidence, Network


@dataclass(frozen=True, eq=False, repr=False)
class Best(Result, ABC):
    """``log_score`` is the sum of the factors' logs, and no assignment scores above ``bound``.

    ``optimal`` is true only where that is proven, and ``timed_out`` where the time limit ended the search.
    """

    assignment: Any
    log_score: float
    bound: float
    optimal: bool
    method: str
    timed_out: bool

    @staticmethod
    def _outcome(found: Found) -> tuple[float, float, bool, str, bool]:
        return (
            found.score,
            float(max(found.bound, found.score)),
            found.optimal,
            found.method,
            found.timed_out and not found.optimal,
        )

    def _proof(self) -> str:
        if self.optimal:
            return f"Its log score is {self.log_score:.7g}, proven optimal by {self.method}."
        late = " within the time limit" if self.timed_out else ""
        return (
            f"Its log score is {self.log_score:.7g}, the best that {self.method} found{late}. It is not proven "
            f"optimal: the optimum may be as high as {self.bound:.7g}."
        )

    def _check(self) -> Check:
        return Check("optimality", self.optimal, self._proof())


@dataclass(frozen=True, eq=False, repr=False)
class Assignment(Best):
    """``assignment`` gives a state for each variable that was asked about."""

    observed: Observed

    @property
    def probability(self) -> float:
        """The assignment's exact probability, given the evidence."""
        return math.exp(min(self.log_score - elimination.log_mass(self.observed.network, self.observed.named()), 0))

    def summary(self) -> pd.DataFrame:
        """One row per variable."""
        return pd.DataFrame(list(self.assignment.items()), columns=["variable", "state"], dtype=object)

    def plot(self) -> Figure:
        """The network with each variable's chosen state, and the evidence marked."""
        from suite.graphs import drawing

        return drawing.draw(self.observed.network, self.assignment, self.observed.named())

    def _headline(self) -> str:
        given = f" given {self.observed.described()}" if self.observed.variables else ""
        return f"The most probable assignment{given}. {self._proof()}"

    def _page(self) -> Page:
        sections = [
            Section("The network", figures={"The chosen states.": self.plot()}),
            Section("Assignment", table=self.summary()),
        ]
        return Page(
            "Most probable assignment", self._headline(), sections, [self._check()], method(self.observed, self.method)
        )


def mpe(network: Network, evidence: Evidence, how: str, time_limit: float, rng: Seed) -> Assignment:
    observed = Observed.of(network, evidence)
    model = replace(LogModel.of(observed), guess=partial(likely_case, observed))
    found = search.search(model, how, time_limit, rng, observed.impossible())
    codes = {at: state for at, state in enumerate(found.states.tolist()) if at not in observed.hard}
    return Assignment(_named(network, codes), *Best._outcome(found), observed)


def marginal_map(network: Network, variables: Any, evidence: Evidence) -> Assignment:
    observed = Observed.of(network, evidence)
    if not (asked := network.positions(variables)):
        raise SuiteError(f"Name the variables to maximise over, among {listing(network.variables)}, or use mpe().")
    pairs = observed.conditioned(asked)
    order = ordering.best_order(network.cards, [scope for scope, _ in pairs], late=set(asked)).affordable()
    best, chosen = elimination.eliminate(pairs, order, maximise=set(asked))
    if best == -math.inf:
        raise observed.impossible()
    return Assignment(
        _named(network, {at: chosen[at] for at in asked}),
        float(best),
        float(best),
        True,
        "elimination",
        False,
        observed,
    )


def _named(network: Network, codes: dict[int, int]) -> dict[Any, Any]:
    return {network.variables[at]: network.states[network.variables[at]][code] for at, code in codes.items()}
