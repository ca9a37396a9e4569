"""Bayesian networks."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import ClassVar

import pandas as pd

from suite.core.errors import NotApplicable
from suite.core.files import Sheet
from suite.core.names import Label, Names
from suite.core.posterior import Posterior
from suite.core.random import Seed
from suite.core.saving import State
from suite.data import TableLike
from suite.graphs import independence
from suite.graphs.causal import adjustment
from suite.graphs.model.building import bayesian
from suite.graphs.model.evidence import Evidence, Intervention
from suite.graphs.model.network import Model
from suite.graphs.model.notation import parse_cpds
from suite.graphs.networks.markov import MarkovNetwork
from suite.graphs.networks.network import Network
from suite.prob.factor import ByLabel, GivenStates, checked_states


class BayesianNetwork(Network):
    """A conditional probability table (CPD) for each variable, given its parents.

    Args:
        cpds: A table for each heading, such as ``'Child | A, B'``. Rows are keyed by the parents' states, as tuples if
            there are several. A table may also be a DataFrame with a column per parent and per state.
        states: The states of any variable whose table doesn't name them.
        name: A title for reports and files.

    Raises:
        SuiteError: If a row is absent or doesn't sum to one, a name is unknown, or the edges make a cycle.

    Examples:
        >>> from suite import graphs
        >>> net = graphs.BayesianNetwork(
        ...     {"Rain": {"yes": 0.2, "no": 0.8}, "Grass | Rain": {"yes": {"wet": 0.9, "dry": 0.1}, "no": [0.2, 0.8]}}
        ... )
        >>> round(net.query("Rain", {"Grass": "wet"})["yes"], 4)
        0.5294
    """

    kind: ClassVar[str] = "graphs.BayesianNetwork"
    _hidden: tuple[Label, ...] = ()

    def __init__(self, cpds: ByLabel[object], *, states: GivenStates | None = None, name: str = "") -> None:
        self.model = bayesian(*parse_cpds(cpds, checked_states(states or {})), name)

    @staticmethod
    def from_arrays(
        states: GivenStates, parents: ByLabel[object], tables: ByLabel[object], name: str = ""
    ) -> BayesianNetwork:
        """Make a network from arrays.

        Args:
            states: Each variable's states, or their number.
            parents: The parents of each variable that has any.
            tables: For each variable, an array with its parents' axes and then its own.
            name: A title for reports and files.

        Returns:
            The network.

        Raises:
            SuiteError: If a table is absent, misshapen or doesn't sum to one, or the edges make a cycle.
        """
        return BayesianNetwork._of(bayesian(states, parents, tables, name))

    @property
    def parents(self) -> Mapping[Label, tuple[Label, ...]]:
        """Each variable's parents, in the order of its CPD's axes."""
        return MappingProxyType(self.model.parents)

    def cpd(self, variable: Label) -> pd.DataFrame:
        """A variable's table.

        Args:
            variable: Its name.

        Returns:
            A row for each combination of its parents' states, and a column for each of its own.

        Raises:
            SuiteError: If there is no such variable.
        """
        return self.model.laid_out(at := self.position(variable), self.model.tables[at])

    def bic(self, table: TableLike, *, encoding: str | None = None, sheet: Sheet = None) -> float:
        """Judge the network by the Bayesian information criterion.

        Args:
            table: A column for each observed variable. Other columns are ignored, and an empty cell is unobserved.
            encoding: A text file's encoding, if it is not Unicode.
            sheet: A workbook's sheet.

        Returns:
            -2 log likelihood + parameters x log rows. Lower is better.

        Raises:
            SuiteError: If the table can't be read, has no variable's column, or holds an unknown state.
            TooLarge: If the network is too densely connected for an exact answer.
        """
        rows = self.log_likelihood(table, encoding=encoding, sheet=sheet)
        return float(-2 * rows.sum() + self.parameter_count * math.log(len(rows)))

    def query_posterior(
        self,
        variables: Names,
        evidence: Evidence = None,
        *,
        do: Intervention = None,
        draws: int = 2000,
        rng: Seed = None,
    ) -> Posterior:
        """Credible intervals need the data behind the tables, so only a ``FittedNetwork`` has them.

        Args:
            variables: A name, or a list of names for their joint.
            evidence: ``{variable: state}``. In place of a state, ``{state: likelihood}`` is soft evidence.
            do: ``{variable: state}`` to set by intervention, which cuts each off from its causes.
            draws: How many draws of the CPDs to make, from 100 to 1,000,000.
            rng: The seed of the draws.

        Returns:
            A fitted network's draws of the query's probabilities.

        Raises:
            NotApplicable: Always, for a network that wasn't fitted.
        """
        raise NotApplicable("This network's tables are fixed numbers. For intervals, learn it with graphs.fit.")

    def d_separated(self, one: Names, other: Names, given: Names = ()) -> bool:
        """Ask whether the graph makes two sides independent.

        Args:
            one: A variable or several.
            other: The variables on the other side.
            given: The observed variables, or a dict of hard evidence.

        Returns:
            Whether no path between them is active once ``given`` is observed.

        Raises:
            SuiteError: If a variable is unknown or on two sides, or a side is empty.
        """
        return independence.d_separated(self.model, one, other, given)

    def adjustment_sets(
        self, treatment: Label, outcome: Label, *, hidden: Names = (), limit: int = adjustment.LIMIT
    ) -> list[list[Label]]:
        """Find what to adjust for, so that the treatment's association with the outcome is its effect.

        Args:
            treatment: The variable that would be set.
            outcome: The variable that it may change.
            hidden: Variables that can't be measured. A fitted network adds its own hidden ones.
            limit: The most sets to list, up to 10,000. Where there are more, the first is still a smallest one.

        Returns:
            The minimal sets that block every back-door path, smallest first. That is ``[[]]`` if nothing needs
            adjusting for, and ``[]`` if no set will do.

        Raises:
            SuiteError: If a variable is unknown, or the treatment is the outcome.

        Examples:
            >>> from suite import graphs
            >>> graphs.examples.asia().adjustment_sets("lung", "dysp")
            [['smoke'], ['bronc']]
        """
        unseen = [*self._hidden, *self.model.names(self.model.positions(hidden))]
        return adjustment.minimal_sets(self.parents, *adjustment.ends(self.parents, treatment, outcome), unseen, limit)

    def v_structures(self) -> list[tuple[Label, Label, Label]]:
        """Each (parent, child, other parent) whose parents have no edge between them."""
        return independence.v_structures(self.model)

    def moralize(self) -> MarkovNetwork:
        """The Markov network with the same distribution. Each CPD becomes a factor, which links its parents."""
        return MarkovNetwork._of(replace(self.model, directed=False, missing=()))

    def _state(self) -> State:
        tables = dict(zip(self.variables, self.model.tables, strict=True))
        fitted = {"missing": self.model.missing, "quantiles": self.model.quantiles}
        state = {"states": self.model.states, "parents": self.model.parents, "tables": tables, "name": self.name}
        return state | {name: value for name, value in fitted.items() if value}

    @classmethod
    def _restore(cls, state: State) -> BayesianNetwork:
        return BayesianNetwork._of(cls._restored_model(state))

    @staticmethod
    def _restored_model(state: State) -> Model:
        """The model, whose fields are taken out of the state."""
        model = bayesian(*map(state.pop, ("states", "parents", "tables", "name")))
        return replace(model, missing=state.pop("missing", ()), quantiles=state.pop("quantiles", {}))
