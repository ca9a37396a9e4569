"""The answer to a MAP query on a network."""

from __future__ import annotations

import math
from abc import ABC
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Generic, Self, TypeVar

import pandas as pd

from suite.core.checks import Check
from suite.core.names import Label
from suite.graphs.drawing import draw
from suite.graphs.inference.exact.queries import log_mass
from suite.graphs.inference.map.candidate import Candidate
from suite.graphs.model.evidence import Observed
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

States = TypeVar("States")


@dataclass(frozen=True, eq=False, repr=False)
class Best(Result, ABC, Generic[States]):
    """What the answers to MAP queries share."""

    assignment: States
    log_score: float
    bound: float
    optimal: bool
    method: str
    timed_out: bool

    @classmethod
    def _of(cls, assignment: States, found: Candidate, *own: object) -> Self:
        bound, late = float(max(found.bound, found.score)), found.timed_out and not found.optimal
        return cls(assignment, found.score, bound, found.optimal, found.method, late, *own)

    @property
    def checks(self) -> tuple[Check, ...]:
        """Whether the assignment is proven to be the best."""
        return (Check("optimality", self.optimal, self._proof()),)

    def _proof(self) -> str:
        if self.optimal:
            return f"Its log score is {self.log_score:.7g}, proven optimal by {self.method}."
        late = " within the time limit" if self.timed_out else ""
        return (
            f"Its log score is {self.log_score:.7g}, the best that {self.method} found{late}. It is not proven "
            f"optimal: the optimum may be as high as {self.bound:.7g}."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Assignment(Best[dict[Label, Label]]):
    """The most probable states of a network's variables.

    Attributes:
        assignment: A state for each variable that was asked about.
        log_score: The sum of the factors' natural logs.
        bound: No assignment scores higher.
        optimal: Whether this one is proven to be the best.
        method: The method that found it.
        timed_out: Whether the time limit ended the search.
    """

    kind: ClassVar[str] = "graphs.Assignment"
    _observed: Observed

    @property
    def probability(self) -> float:
        """The assignment's exact probability, given the evidence."""
        return math.exp(min(self.log_score - log_mass(self._observed), 0))

    def summary(self) -> pd.DataFrame:
        """One row per variable."""
        return pd.DataFrame(list(self.assignment.items()), columns=["variable", "state"], dtype=object)

    def plot(self) -> Figure:
        """The network with each variable's chosen state, and the evidence marked."""
        return draw(self._observed.network, self.assignment, self._observed.named())

    def _headline(self) -> str:
        return f"The most probable assignment{self._observed.described(' given {}')}. {self._proof()}"

    def _page(self) -> Page:
        sections = [
            Section("The network", figures={"The chosen states.": self.plot()}),
            Section("Assignment", table=self.summary()),
        ]
        return Page(
            "Most probable assignment", self._headline(), sections, self.checks, self._observed.method(self.method)
        )
