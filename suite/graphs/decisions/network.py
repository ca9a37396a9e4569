"""A Bayesian network with decisions and utilities."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.errors import SuiteError, counted, listing, shown
from suite.core.files import FilePath
from suite.core.names import as_list, label, match
from suite.core.random import Seed
from suite.graphs.bayesian import BayesianNetwork
from suite.graphs.decisions import notation
from suite.graphs.learning.fitted import DRAWS, FittedNetwork
from suite.graphs.network import Evidence
from suite.graphs.notation import family, parse_cpds
from suite.prob.factor import checked_states
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from suite.graphs.decisions.information import Information
    from suite.graphs.decisions.strategy import Strategy


class _NotPlain(SuiteError, AttributeError):
    """A plain network's method, asked of a decision network."""


class DecisionNetwork(Result):
    """An influence diagram::

        DecisionNetwork(
            {"Rain": {"yes": 0.3, "no": 0.7}, "Forecast | Rain": {"yes": {"wet": 0.8, "dry": 0.2}, "no": [0.1, 0.9]}},
            decisions={"Umbrella | Forecast": ["take", "leave"]},
            utilities={"Comfort | Umbrella, Rain": {"take": -1, "leave": {"yes": -10, "no": 0}}},
        )

    ``chance`` is a ``BayesianNetwork``, fitted or not, or its notation. A decision's parents are known when it is
    made, as is all that earlier decisions knew and chose. A decision named after a network's variable replaces that
    variable's CPD. Utilities are added. ``order`` lists the decisions, where the arcs leave their order open.

    ``model`` has the chance nodes and the decisions, each decision as a variable with no parents.
    """

    kind: ClassVar[str] = "graphs.DecisionNetwork"

    def __init__(
        self,
        chance: BayesianNetwork | Mapping[Any, Any],
        decisions: Mapping[Any, Any],
        utilities: Mapping[Any, Any],
        *,
        order: Sequence[Any] | None = None,
        states: Mapping[Any, Any] | None = None,
        name: str = "",
    ) -> None:
        known, choices = notation.headed(decisions, "decisions", "{'Treat | Test': ['yes', 'no']}")
        scopes, payoffs = notation.headed(utilities, "utilities", "{'Cost | Treat': {'yes': -10, 'no': 0}}")
        every, causes, tables = _chance(chance, choices, states)
        tables |= {decision: np.full(len(every[decision]), 1 / len(every[decision])) for decision in choices}
        self.name = name or getattr(chance, "name", "")
        self.model = BayesianNetwork.from_arrays(every, causes | dict.fromkeys(choices, ()), tables, self.name)
        self.fitted = chance if isinstance(chance, FittedNetwork) else None
        if taken := [utility for utility in scopes if label(utility) in map(label, every)]:
            raise SuiteError(f"The utility {shown(taken[0])} has the name of a variable. Give it another.")
        parents = {node: list(listed) for node, listed in causes.items() if node not in known}
        for node, listed in (known | scopes).items():
            parents[node] = [match(parent, every, "parent", f"of {shown(node)}") for parent in listed]
        if order is not None:
            notation.chained(parents, known, as_list(order))
        self.decisions = notation.sequence(parents, known)
        self._parents = {node: tuple(listed) for node, listed in parents.items()}
        self._utilities = {
            node: notation.utility_table(node, {parent: every[parent] for parent in parents[node]}, given)
            for node, given in payoffs.items()
        }

    @property
    def parents(self) -> Mapping[Any, tuple[Any, ...]]:
        """The parents of every node: chance nodes, then decisions, then utilities."""
        return MappingProxyType(self._parents)

    @property
    def states(self) -> Mapping[Any, tuple[Any, ...]]:
        """Each chance node's states, and each decision's choices."""
        return self.model.states

    @property
    def utilities(self) -> Mapping[Any, Array]:
        """Each utility's table, with an axis per parent."""
        return MappingProxyType(self._utilities)

    @property
    def kinds(self) -> dict[Any, str]:
        """'chance', 'decision' or 'utility', for every node."""
        others = dict.fromkeys(self.decisions, "decision") | dict.fromkeys(self._utilities, "utility")
        return dict.fromkeys(self._parents, "chance") | others

    def solve(self, evidence: Evidence = None, *, level: float = 0.95, draws: int = DRAWS, rng: Seed = 0) -> Strategy:
        """The policy with the highest expected utility. Evidence on a decision fixes its choice.

        With a fitted network, ``draws`` of its CPDs give an interval, and the probability that each choice is the
        best. ``draws=0`` leaves those out.
        """
        from suite.graphs.decisions.strategy import Strategy

        return Strategy.of(self, evidence, level, draws, rng)

    def value_of_information(
        self,
        variables: Any = None,
        evidence: Evidence = None,
        *,
        costs: Mapping[Any, float] | None = None,
        before: Any = None,
    ) -> Information:
        """What knowing each variable for certain would add to the expected utility, ranked net of its cost.

        ``variables`` are by default those with ``costs``, or else all. Each is learned as early as it can be, or just
        ``before`` a decision.
        """
        from suite.graphs.decisions.information import Information

        return Information.of(self, variables, evidence, costs, before)

    def write(self, path: FilePath) -> None:
        """Write .xdsl or .xmlbif, with or without .gz. Only ``save`` keeps a fitted network's counts."""
        from suite.graphs import formats

        formats.write(self, path)

    def summary(self) -> pd.DataFrame:
        """One row per node."""
        rows = [
            (node, kind, ", ".join(map(str, self.states.get(node, ()))), ", ".join(map(str, self._parents[node])))
            for node, kind in self.kinds.items()
        ]
        return pd.DataFrame(rows, columns=["node", "kind", "states", "parents"])

    def plot(self) -> Figure:
        """Ovals are chance nodes, rectangles decisions and diamonds utilities. Dashed arcs carry information."""
        from suite.graphs.decisions.diagram import draw

        return draw(self)

    def _headline(self) -> str:
        chance, utilities = len(self.states) - len(self.decisions), counted(len(self._utilities), "utility node")
        decisions = counted(len(self.decisions), "decision")
        return f"A decision network of {counted(chance, 'chance node')}, {decisions} and {utilities}."

    def _page(self) -> Page:
        sections = [Section("Graph", figures={"The network.": self.plot()}), Section("Nodes", table=self.summary())]
        return Page(self.name or "Decision network", self._headline(), sections)

    def _state(self) -> dict[str, Any]:
        kinds = self.kinds
        return {
            "chance": self.fitted or self.model,
            "decisions": {(x, *self._parents[x]): self.states[x] for x in kinds if kinds[x] == "decision"},
            "utilities": {(x, *self._parents[x]): table for x, table in self._utilities.items()},
            "name": self.name,
        }

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_") or not hasattr(BayesianNetwork, name):
                raise AttributeError(f"'DecisionNetwork' object has no attribute {name!r}")
            raise _NotPlain(
                f"This is a decision network, and {name} needs a plain one. Use solve(), whose .network is the "
                "Bayesian network of following the best policy."
            )


def _chance(chance: Any, choices: Mapping[Any, Any], states: Any) -> tuple[dict[Any, Any], ...]:
    """The states of the chance nodes and the decisions, then the parents and tables of the former."""
    if isinstance(chance, BayesianNetwork):
        if states:
            raise SuiteError("states= goes with a dict of tables. A network has its own states.")
        own = dict(chance.states)
        options = checked_states({name: own.get(name) if given is None else given for name, given in choices.items()})
        for name in options:
            if name in own and set(map(label, options[name])) != set(map(label, own[name])):
                raise SuiteError(
                    f"The decision {shown(name)} replaces a variable, so its choices are {listing(own[name])}, not "
                    f"{listing(options[name])}."
                )
        every = own | {name: listed for name, listed in options.items() if name not in own}
        return every, dict(chance.parents), dict(zip(chance.variables, chance.tables, strict=True))
    if not isinstance(chance, Mapping):
        raise SuiteError(f"The chance nodes are a BayesianNetwork or a dict of tables, not a {type(chance).__name__}.")
    options = checked_states(choices)
    if both := [name for name, *_ in map(family, chance) if name in options]:
        raise SuiteError(f"{shown(both[0])} is a decision, so it can't have a probability table.")
    even = {(name,): dict.fromkeys(listed, 1 / len(listed)) for name, listed in options.items()}
    return parse_cpds({**chance, **even}, checked_states(states or {}))
