"""What both kinds of network can do. The work is in the modules that these methods call."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from suite.core.arrays import Array
from suite.core.errors import SuiteError, counted, listing
from suite.core.files import FilePath, Sheet, file_of
from suite.core.names import as_list, label, match
from suite.core.random import Seed
from suite.prob import Distribution, Factor
from suite.prob.factor import States
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from suite.data import TableLike
    from suite.graphs.exact.elimination import Elimination
    from suite.graphs.exact.marginals import Marginals
    from suite.graphs.exact.reports import Explanation, Scores
    from suite.graphs.sampling.samples import Samples
    from suite.graphs.search.result import Assignment

Evidence = Mapping[Any, Any] | None


class Network(Result):
    """Discrete variables, and factors whose product is proportional to their joint distribution.

    Evidence is ``{variable: state}``. In place of a state, ``{state: likelihood}`` gives soft evidence.
    Inside the package a variable is its position, and ``cards``, ``scopes`` and ``tables`` are the model.
    """

    directed: ClassVar[bool]
    name: str
    missing: tuple[Any, ...] = ()  # Further spellings of an empty cell, which a fit was told of.

    def _assemble(self, states: dict[Any, tuple[Any, ...]], factors: Iterable[Factor], name: str) -> None:
        if not states or len(set(map(label, states))) < len(states):
            raise SuiteError(f"A network needs one or more variables with different names, not [{listing(states)}].")
        self._states, self._factors, self.name = states, tuple(factors), name
        self._position = {variable: at for at, variable in enumerate(states)}
        self._plans: dict[Any, Any] = {}

    @cached_property
    def variables(self) -> tuple[Any, ...]:
        return tuple(self._states)

    @property
    def states(self) -> States:
        """Each variable's states, in order."""
        return MappingProxyType(self._states)

    @property
    def factors(self) -> tuple[Factor, ...]:
        return self._factors

    @cached_property
    def cards(self) -> tuple[int, ...]:
        return tuple(map(len, self._states.values()))

    @cached_property
    def scopes(self) -> tuple[tuple[int, ...], ...]:
        return tuple(tuple(self._position[name] for name in factor.variables) for factor in self._factors)

    @cached_property
    def tables(self) -> tuple[Array, ...]:
        return tuple(factor.values for factor in self._factors)

    @property
    @abstractmethod
    def edges(self) -> list[tuple[Any, Any]]:
        """Pairs of variables: (parent, child) in a Bayesian network."""

    @property
    @abstractmethod
    def parameter_count(self) -> int:
        """How many numbers the model takes to write down."""

    @abstractmethod
    def relevant(self, variables: Iterable[int]) -> list[int]:
        """The positions of the factors that a question about these variables depends on."""

    @abstractmethod
    def log_partition(self) -> float:
        """The log of the factors' product, summed over every assignment."""

    def position(self, variable: Any) -> int:
        """A variable's position in ``variables``, from its name as a user would type it."""
        if isinstance(variable, str) and variable in self._position:
            return self._position[variable]
        return self._position[match(variable, self._states, "variable")]

    def positions(self, variables: Any) -> list[int]:
        """The positions of one variable or of several."""
        lone = isinstance(variables, tuple) and variables in self._position
        return list(dict.fromkeys(map(self.position, [variables] if lone else as_list(variables))))

    def query(self, variables: Any, evidence: Evidence = None, *, order: str | Sequence[Any] = "auto") -> Distribution:
        """The exact posterior of one variable, or the joint of several, by variable elimination.

        ``order`` is 'min-fill', 'min-weight', 'min-neighbours', 'auto' (the cheapest found), or a list of variables.
        """
        from suite.graphs.exact import elimination

        return elimination.query(self, variables, evidence, order)

    def explain(self, variables: Any, evidence: Evidence = None) -> Explanation:
        """The same posterior as a result with a report: beside its prior, and with the network drawn."""
        from suite.graphs.evidence import Observed
        from suite.graphs.exact.reports import Explanation

        return Explanation(Observed.of(self, evidence), self.query(variables, evidence), self.query(variables))

    def elimination(
        self, variables: Any, evidence: Evidence = None, *, order: str | Sequence[Any] = "auto", prune: bool = True
    ) -> Elimination:
        """The steps that ``query`` would take, and their cost. ``prune=False`` keeps the variables that it drops."""
        from suite.graphs.exact import elimination

        return elimination.steps_of(self, variables, evidence, order, prune)

    def log_evidence(self, evidence: Evidence) -> float:
        """The log probability of the evidence, which is minus infinity if it is impossible."""
        from suite.graphs.exact import elimination

        return elimination.log_mass(self, evidence) - self.log_partition()

    def marginals(self, evidence: Evidence = None) -> Marginals:
        """Every variable's posterior, from one pass: a mapping from variable to ``Distribution``."""
        from suite.graphs.exact import marginals

        return marginals.of(self, evidence)

    def mpe(
        self, evidence: Evidence = None, *, method: str = "auto", time_limit: float = 60, rng: Seed = None
    ) -> Assignment:
        """The most probable states of all the unobserved variables together.

        ``method`` is 'auto', 'elimination', 'graph-cut', 'ilp', 'lp', 'branch-and-bound', 'local-search', 'annealing'
        or 'gibbs'. After ``time_limit`` seconds, the best assignment so far is returned.
        """
        from suite.graphs.search import result

        return result.mpe(self, evidence, method, time_limit, rng)

    def marginal_map(self, variables: Any, evidence: Evidence = None) -> Assignment:
        """The most probable joint state of some variables, with the others summed out."""
        from suite.graphs.search import result

        return result.marginal_map(self, variables, evidence)

    def sample(
        self,
        n: int,
        evidence: Evidence = None,
        *,
        method: str = "auto",
        proposal: Any = None,
        chains: int = 8,
        burn_in: int = 500,
        block: bool = True,
        rng: Seed = None,
    ) -> Samples:
        """Draws given the evidence: ``to_frame()`` lists them, and ``estimate(variable)`` has standard errors.

        ``method`` is 'auto', 'forward', 'rejection', 'likelihood-weighting', 'importance' (from ``proposal``) or
        'gibbs'. With ``block=False``, Gibbs redraws one variable at a time, except where zeros tie several together.
        """
        from suite.graphs import sampling

        return sampling.sample(self, n, evidence, method, proposal, chains, burn_in, block, rng)

    def predict_proba(
        self, table: TableLike, target: Any, *, encoding: str | None = None, sheet: Sheet = None
    ) -> pd.DataFrame:
        """The target's posterior for each row, given the row's other cells. An empty cell is unobserved."""
        from suite.graphs.exact import rows

        return pd.concat([answer for _, answer in rows.posteriors(self, file_of(table, encoding, sheet), target)])

    def predict(self, table: TableLike, target: Any, *, encoding: str | None = None, sheet: Sheet = None) -> pd.Series:
        """The target's most probable state for each row."""
        return (
            self.predict_proba(file_of(table, encoding, sheet), target)
            .idxmax(axis=1)
            .rename(self.variables[self.position(target)])
        )

    def score(
        self,
        table: TableLike,
        target: Any,
        out: FilePath | None = None,
        *,
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> Scores:
        """Score a table of any length in flat memory, and write it to ``out`` with the predictions added."""
        from suite.graphs.exact.reports import Scores

        return Scores.of(self, file_of(table, encoding, sheet), target, out)

    def log_likelihood(self, table: TableLike, *, encoding: str | None = None, sheet: Sheet = None) -> pd.Series:
        """The log probability of each row's filled cells."""
        from suite.graphs.exact import rows

        return rows.log_likelihoods(self, file_of(table, encoding, sheet))

    def log_loss(self, table: TableLike, *, encoding: str | None = None, sheet: Sheet = None) -> float:
        """Minus the mean log likelihood of the rows. On held-out rows, lower is better."""
        return float(-self.log_likelihood(file_of(table, encoding, sheet)).mean())

    def kl_divergence(self, other: Network) -> float:
        """KL(self || other) in nats, exactly. The two need the same variables and states, but not the same edges."""
        from suite.graphs.learning.divergence import kl_divergence

        return kl_divergence(self, other)

    def factor_graph(self) -> Any:
        """A bipartite NetworkX graph of the variables and the nodes ('factor', i), each with its ``factor``."""
        import networkx as nx

        graph = nx.Graph()
        graph.add_nodes_from(self._states, bipartite=0)
        for at, factor in enumerate(self._factors):
            graph.add_node(("factor", at), bipartite=1, factor=factor)
            graph.add_edges_from((("factor", at), variable) for variable in factor.variables)
        return graph

    def to_pgmpy(self) -> Any:
        """The same model in pgmpy."""
        from suite.graphs import _pgmpy

        return _pgmpy.to_pgmpy(self)

    def write(self, path: FilePath) -> None:
        """Write the format that the name ends in: .bif, .xmlbif, .net, .xdsl or .uai, with or without .gz."""
        from suite.graphs import formats

        formats.write(self, path)

    def summary(self) -> pd.DataFrame:
        """One row per variable."""
        linked: dict[Any, list[str]] = {variable: [] for variable in self._states}
        for one, other in self.edges:
            linked[other].append(str(one))
            if not self.directed:
                linked[one].append(str(other))
        column = "parents" if self.directed else "neighbours"
        rows = [(name, ", ".join(map(str, states)), ", ".join(linked[name])) for name, states in self._states.items()]
        return pd.DataFrame(rows, columns=["variable", "states", column])

    def plot(self) -> Figure:
        """The graph. ``marginals(evidence).plot()`` adds posterior bars to its nodes."""
        from suite.graphs import drawing

        return drawing.draw(self)

    def _headline(self) -> str:
        sizes = (
            counted(len(self._states), "variable"),
            counted(len(self.edges), "edge"),
            counted(self.parameter_count, "parameter"),
        )
        return f"A {'Bayesian' if self.directed else 'Markov'} network of {sizes[0]}, {sizes[1]} and {sizes[2]}."

    def _page(self) -> Page:
        sections = [Section("Graph", figures={"The network.": self.plot()}), Section("Variables", table=self.summary())]
        return Page(self.name or "Network", self._headline(), sections)
