"""Markov networks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import ClassVar

from suite.core.names import Names
from suite.core.saving import State
from suite.graphs.model.building import markov
from suite.graphs.networks.network import Network
from suite.prob.factor import ByLabel, GivenStates


class MarkovNetwork(Network):
    """A product of non-negative factors.

    Args:
        factors: A dict from a variable, or a tuple of them, to its table: an array, or a dict of entries such as
            ``{('a0', 'b0'): 30}``. A list of ``Factor`` objects, DataFrames or (variables, table) pairs allows two on
            the same variables.
        states: Each variable's states. Those that are named nowhere are 0, 1 and so on.
        name: A title for reports and files.

    Raises:
        SuiteError: If a table is malformed or negative, or two disagree about a variable's states.

    Examples:
        >>> from suite import graphs
        >>> pair = graphs.MarkovNetwork({("A", "B"): [[30, 5], [1, 10]]}, states={"A": ["a0", "a1"]})
        >>> round(pair.query("A")["a0"], 4)
        0.7609
    """

    kind: ClassVar[str] = "graphs.MarkovNetwork"

    def __init__(
        self, factors: ByLabel[object] | Iterable[object], *, states: GivenStates | None = None, name: str = ""
    ) -> None:
        self.model = markov(factors, states, name)

    def separated(self, one: Names, other: Names, given: Names = ()) -> bool:
        """Ask whether the graph makes two sides independent.

        Args:
            one: A variable or several.
            other: The variables on the other side.
            given: The observed variables, or a dict of hard evidence.

        Returns:
            Whether every path between them passes through ``given``.

        Raises:
            SuiteError: If a variable is unknown or on two sides, or a side is empty.
        """
        return self.active_path(one, other, given) is None

    def _state(self) -> State:
        return {
            "factors": [(x.variables, x.values) for x in self.factors],
            "states": self.model.states,
            "name": self.name,
        }
