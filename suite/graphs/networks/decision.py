"""A Bayesian network with decisions and utilities."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, ClassVar

import pandas as pd

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import NotApplicable
from suite.core.files import FilePath
from suite.core.names import Label, Names
from suite.core.random import Seed
from suite.core.saving import State
from suite.graphs.decisions.information import gains
from suite.graphs.decisions.problem import Problem
from suite.graphs.drawing.influence import draw
from suite.graphs.formats.files import write
from suite.graphs.model.evidence import Evidence, Observed
from suite.graphs.model.influence import Diagram, diagram
from suite.graphs.networks.bayesian import BayesianNetwork
from suite.graphs.networks.fitted import DRAWS, FittedNetwork
from suite.graphs.networks.strategy import Strategy
from suite.graphs.results.information import Information
from suite.prob.factor import ByLabel, GivenStates
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class _NotPlain(NotApplicable, AttributeError):
    """A plain network's method, asked of a decision network."""


class DecisionNetwork(Result):
    """An influence diagram. ``model`` is its plain data, and ``fitted`` the chance network if that was fitted.

    Args:
        chance: A ``BayesianNetwork``, fitted or not, or its notation.
        decisions: The choices of each heading, such as ``'Treat | Test'``. A decision knows its parents, and all that
            earlier decisions knew and chose. One that is named after a variable replaces that variable's CPD.
        utilities: A table for each heading: a dict, a Series, an array or a function. Utilities are added.
        order: The decisions in turn, where the arcs leave their order open.
        states: The states of any chance node whose table doesn't name them.
        name: A title for reports and files.

    Raises:
        SuiteError: If a table is malformed, a name is unknown, or the decisions have no order.

    Examples:
        >>> from suite import graphs
        >>> walk = graphs.DecisionNetwork(
        ...     {"Rain": {"yes": 0.3, "no": 0.7}},
        ...     decisions={"Umbrella": ["take", "leave"]},
        ...     utilities={"Comfort | Umbrella, Rain": {"take": -1, "leave": {"yes": -10, "no": 0}}},
        ... )
        >>> walk.solve().choose()
        'take'
    """

    kind: ClassVar[str] = "graphs.DecisionNetwork"
    fitted: FittedNetwork | None = None

    def __init__(
        self,
        chance: BayesianNetwork | ByLabel[object],
        decisions: ByLabel[object],
        utilities: ByLabel[object],
        *,
        order: Sequence[Label] | None = None,
        states: GivenStates | None = None,
        name: str = "",
    ) -> None:
        self.model = diagram(getattr(chance, "model", chance), decisions, utilities, order, states, name)
        self.fitted = chance if isinstance(chance, FittedNetwork) else None

    @classmethod
    def _of(cls, model: Diagram) -> DecisionNetwork:
        network = cls.__new__(cls)
        network.model = model
        return network

    @property
    def name(self) -> str:
        """The title, which may be empty."""
        return self.model.name

    @property
    def decisions(self) -> tuple[Label, ...]:
        """The decisions, in the order that they are made."""
        return self.model.decisions

    @property
    def parents(self) -> Mapping[Label, tuple[Label, ...]]:
        """The parents of every node: chance nodes, then decisions, then utilities."""
        return MappingProxyType(self.model.parents)

    @property
    def states(self) -> Mapping[Label, tuple[Label, ...]]:
        """Each chance node's states, and each decision's choices."""
        return MappingProxyType(self.model.chance.states)

    @property
    def utilities(self) -> Mapping[Label, Array]:
        """Each utility's table, with an axis per parent."""
        return MappingProxyType(self.model.utilities)

    @property
    def kinds(self) -> dict[Label, str]:
        """'chance', 'decision' or 'utility', for every node."""
        return self.model.kinds

    @property
    def checks(self) -> tuple[Check, ...]:
        """Those of the fitted network, if there is one."""
        return self.fitted.checks if self.fitted else ()

    def solve(self, evidence: Evidence = None, *, level: float = 0.95, draws: int = DRAWS, rng: Seed = 0) -> Strategy:
        """Find the policy with the highest expected utility, exactly.

        Args:
            evidence: What is known now. On a decision, it fixes the choice.
            level: The probability within the interval that a fitted network gives.
            draws: How many draws of a fitted network's CPDs say how sure each choice is. 0 leaves that out.
            rng: The seed of the draws.

        Returns:
            The policy and its expected utility.

        Raises:
            SuiteError: If a name is unknown, or the evidence follows a decision that is still open.
            ImpossibleEvidence: If the evidence has a probability of 0.
            TooLarge: If a table would pass 2^24 entries or 30 variables.
        """
        return Strategy._of(self._problem(evidence), self.fitted.fitted if self.fitted else None, level, draws, rng)

    def value_of_information(
        self,
        variables: Names = None,
        evidence: Evidence = None,
        *,
        costs: ByLabel[object] | None = None,
        before: Label = None,
    ) -> Information:
        """Work out what knowing each variable for certain would add to the expected utility.

        Args:
            variables: Those to value, one at a time. By default they are those with ``costs``, or else all.
            evidence: What is known now. On a decision, it fixes the choice.
            costs: The price of observing each variable, in units of utility.
            before: The decision just before which each is learned. By default that is as early as it can be.

        Returns:
            The gains, ranked net of their costs.

        Raises:
            SuiteError: If no decision is open, or a named variable is a decision or comes too late.
            ImpossibleEvidence: If the evidence has a probability of 0.
            TooLarge: If a table would pass 2^24 entries or 30 variables.
        """
        base, late, found = gains(problem := self._problem(evidence), variables, costs, before)
        return Information(base, late, self.checks, found, self.model, problem.observed)

    def write(self, path: FilePath) -> None:
        """Write a network file. Only ``save`` keeps a fitted network's counts.

        Args:
            path: A name that ends in .xdsl or .xmlbif, with or without .gz.

        Raises:
            SuiteError: If the format can't hold this network or its names, or the file can't be written.
        """
        write(self.model, path)

    def _problem(self, evidence: Evidence) -> Problem:
        return Problem(self.model, Observed.of(self.model.chance, evidence))

    def summary(self) -> pd.DataFrame:
        """One row per node."""
        rows = [
            (node, kind, ", ".join(map(str, self.states.get(node, ()))), ", ".join(map(str, self.parents[node])))
            for node, kind in self.kinds.items()
        ]
        return pd.DataFrame(rows, columns=["node", "kind", "states", "parents"])

    def plot(self) -> Figure:
        """Ovals are chance nodes, rectangles decisions and diamonds utilities. Dashed arcs carry information."""
        return draw(self.model)

    def _headline(self) -> str:
        return self.model.described()

    def _page(self) -> Page:
        sections = [Section("Graph", figures={"The network.": self.plot()}), Section("Nodes", table=self.summary())]
        return Page(self.name or "Decision network", self._headline(), sections)

    def _state(self) -> State:
        kinds = self.kinds
        return {
            "chance": self.fitted or BayesianNetwork._of(self.model.chance),
            "decisions": {(x, *self.parents[x]): self.states[x] for x in kinds if kinds[x] == "decision"},
            "utilities": {(x, *self.parents[x]): table for x, table in self.utilities.items()},
            "name": self.name,
        }

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            if name.startswith("_") or not hasattr(BayesianNetwork, name):
                raise AttributeError(f"'DecisionNetwork' object has no attribute {name!r}")
            raise _NotPlain(
                f"This is a decision network, and {name} needs a plain one. Use solve(), whose .network is the "
                "Bayesian network of following the best policy."
            )
