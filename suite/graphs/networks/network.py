"""What both kinds of network can do. Methods import what a plain query doesn't need, for a quick start."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Self, overload

import pandas as pd

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.files import FilePath, Sheet, file_of
from suite.core.names import Label, Names
from suite.core.random import Seed
from suite.data import TableLike
from suite.graphs import independence
from suite.graphs.drawing import draw
from suite.graphs.formats.files import write
from suite.graphs.inference.exact import queries
from suite.graphs.inference.exact.marginals import marginals
from suite.graphs.model.evidence import Evidence, Intervention, Observed
from suite.graphs.model.network import Edge, Model, model_of
from suite.graphs.results.elimination import Elimination, listed
from suite.graphs.results.queries import Explanation, Marginals, explain
from suite.prob import Distribution, Factor
from suite.prob.factor import ByLabel
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    import networkx as nx
    from matplotlib.figure import Figure
    from pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork

    from suite.graphs.results.assignment import Assignment
    from suite.graphs.results.samples import Samples
    from suite.graphs.results.scores import Scores


LISTED_BINS = 12


class Network(Result):
    """Discrete variables, and factors whose product is proportional to their joint. ``model`` is the plain data."""

    model: Model
    checks: tuple[Check, ...] = ()

    @classmethod
    def _of(cls, model: Model) -> Self:
        network = cls.__new__(cls)
        network.model = model
        return network

    @property
    def name(self) -> str:
        """The title, which may be empty."""
        return self.model.name

    @property
    def variables(self) -> tuple[Label, ...]:
        """The variables' names, in order."""
        return self.model.variables

    @property
    def states(self) -> Mapping[Label, tuple[Label, ...]]:
        """Each variable's states, in order."""
        return MappingProxyType(self.model.states)

    @property
    def bins(self) -> Mapping[Label, Array]:
        """The inner edges of each variable whose states are intervals. Such a variable also takes raw numbers."""
        return {name: bins.edges.copy() for name, bins in self.model.bins.items()}

    @property
    def factors(self) -> tuple[Factor, ...]:
        """The tables. In a Bayesian network each is a variable's CPD, with that variable on its last axis."""
        return self.model.factors

    @property
    def edges(self) -> list[Edge]:
        """Pairs of variables: (parent, child) in a Bayesian network."""
        return self.model.edges

    @property
    def parameter_count(self) -> int:
        """The free parameters of a Bayesian network, or the entries of a Markov network's factors."""
        return self.model.parameter_count

    @property
    def missing(self) -> tuple[Label, ...]:
        """The further spellings of an empty cell that a fit was told of."""
        return self.model.missing

    def _observed(self, variables: Names, evidence: Evidence, do: Intervention) -> Observed:
        """What a question about these variables is given. A fitted network adds its checks."""
        return Observed.of(self.model, evidence, do)

    def position(self, variable: Label) -> int:
        """Find a variable by its name, as a user would type it.

        Args:
            variable: The name. Letter case and outer spaces needn't match.

        Returns:
            Its position in ``variables``.

        Raises:
            SuiteError: If there is no such variable.
        """
        return self.model.position(variable)

    def query(
        self,
        variables: Names,
        evidence: Evidence = None,
        *,
        do: Intervention = None,
        order: queries.Order = "auto",
        engine: str = "auto",
    ) -> Distribution:
        """The exact posterior of one variable or of several, by variable elimination.

        Args:
            variables: A name, or a list of names for their joint.
            evidence: ``{variable: state}``. In place of a state, ``{state: likelihood}`` is soft evidence.
            do: ``{variable: state}`` to set by intervention, which cuts each off from its causes.
            order: 'min-fill', 'min-weight', 'min-neighbours' or a list of variables. 'auto' finds a cheap one.
            engine: 'pgmpy' or 'compiled'. 'auto' is pgmpy wherever that is sound.

        Returns:
            The distribution, with an axis for each variable.

        Raises:
            SuiteError: If a variable or a state is unknown.
            ImpossibleEvidence: If the evidence has a probability of 0.
            TooLarge: If the network is too densely connected for an exact answer.
            NotApplicable: If pgmpy is asked for where it could be wrong, or a Markov network is given ``do``.

        Examples:
            >>> from suite import graphs
            >>> round(graphs.examples.asia().query("lung", {"xray": "yes"})["yes"], 4)
            0.4887
        """
        return queries.query(Observed.of(self.model, evidence, do), self.model.targets(variables), order, engine)

    def explain(
        self, variables: Names, evidence: Evidence = None, *, do: Intervention = None, engine: str = "auto"
    ) -> Explanation:
        """Answer a query, and say how much each finding moved the answer.

        Args:
            variables: A name, or a list of names for their joint.
            evidence: ``{variable: state}``. In place of a state, ``{state: likelihood}`` is soft evidence.
            do: ``{variable: state}`` to set by intervention, which cuts each off from its causes.
            engine: 'pgmpy' or 'compiled'. 'auto' is pgmpy wherever that is sound.

        Returns:
            The posterior beside its prior, the table of ``findings``, and a report.

        Raises:
            SuiteError: If a variable or a state is unknown.
            ImpossibleEvidence: If the evidence has a probability of 0.
            TooLarge: If the network is too densely connected for an exact answer.
            NotApplicable: If pgmpy is asked for where it could be wrong, or a Markov network is given ``do``.
        """
        return explain(self._observed(variables, evidence, do), self.model.targets(variables), engine)

    def elimination(
        self,
        variables: Names,
        evidence: Evidence = None,
        *,
        do: Intervention = None,
        order: queries.Order = "auto",
        prune: bool = True,
    ) -> Elimination:
        """List the steps of a variable elimination, without running it.

        Args:
            variables: A name, or a list of names for their joint.
            evidence: ``{variable: state}``. In place of a state, ``{state: likelihood}`` is soft evidence.
            do: ``{variable: state}`` to set by intervention, which cuts each off from its causes.
            order: 'min-fill', 'min-weight', 'min-neighbours' or a list of variables. 'auto' finds a cheap one.
            prune: False keeps the variables that can't affect the answer, as textbooks do.

        Returns:
            The steps and their cost.

        Raises:
            SuiteError: If a variable or a state is unknown, or the order leaves a variable out.
            TooLarge: If the network is too densely connected for an exact answer.
        """
        tables = Observed.of(self.model, evidence, do).conditioned(keep := self.model.targets(variables), prune)
        return listed(self.model, queries.planned(self.model, tables, keep, order))

    def log_evidence(self, evidence: Evidence, *, engine: str = "auto") -> float:
        """Weigh the evidence itself.

        Args:
            evidence: ``{variable: state}``. In place of a state, ``{state: likelihood}`` is soft evidence.
            engine: 'pgmpy' or 'compiled'. 'auto' is pgmpy wherever that is sound.

        Returns:
            Its log probability, which is minus infinity if it is impossible.

        Raises:
            SuiteError: If a variable or a state is unknown.
            ImpossibleEvidence: If a Markov network's factors give every assignment a weight of 0.
            TooLarge: If the network is too densely connected for an exact answer.
            NotApplicable: If pgmpy is asked for where it could be wrong.
        """
        return queries.log_mass(Observed.of(self.model, evidence), engine) - self.log_partition()

    def log_partition(self) -> float:
        """The log of the factors' product, summed over every assignment. It is 0 for a Bayesian network.

        Raises:
            ImpossibleEvidence: If the factors give every assignment a weight of 0.
            TooLarge: If the network is too densely connected for an exact answer.
        """
        return queries.log_partition(self.model)

    def marginals(self, evidence: Evidence = None, *, do: Intervention = None, engine: str = "compiled") -> Marginals:
        """Every variable's exact posterior.

        Args:
            evidence: ``{variable: state}``. In place of a state, ``{state: likelihood}`` is soft evidence.
            do: ``{variable: state}`` to set by intervention, which cuts each off from its causes.
            engine: 'compiled' takes one pass. 'pgmpy' and 'auto' ask one question for each variable.

        Returns:
            A mapping from each variable to its ``Distribution``.

        Raises:
            SuiteError: If a variable or a state is unknown.
            ImpossibleEvidence: If the evidence has a probability of 0.
            TooLarge: If the network is too densely connected for an exact answer.
            NotApplicable: If pgmpy is asked for where it could be wrong, or a Markov network is given ``do``.
        """
        return Marginals(observed := self._observed(self.variables, evidence, do), marginals(observed, engine))

    def joint(self) -> Distribution:
        """The whole joint table: the product of the factors.

        Raises:
            ImpossibleEvidence: If the factors give every assignment a weight of 0.
            TooLarge: If it would pass 2^27 entries.
        """
        return queries.joint(self.model)

    def mpe(
        self,
        evidence: Evidence = None,
        *,
        do: Intervention = None,
        method: str = "auto",
        time_limit: float = 60,
        rng: Seed = None,
    ) -> Assignment:
        """Find the most probable states of all the unobserved variables together.

        Args:
            evidence: ``{variable: state}``. In place of a state, ``{state: likelihood}`` is soft evidence.
            do: ``{variable: state}`` to set by intervention, which cuts each off from its causes.
            method: 'auto', 'elimination', 'graph-cut', 'ilp', 'lp', 'branch-and-bound', 'local-search', 'annealing' or
                'gibbs'.
            time_limit: The seconds after which the best answer so far is returned.
            rng: The seed of the random methods.

        Returns:
            The assignment, its score, and whether it is proven to be the best.

        Raises:
            SuiteError: If a name is unknown, or the method finds no possible assignment.
            ImpossibleEvidence: If the evidence has a probability of 0.
            TooLarge: If the network is past the named method's limit.
            NotApplicable: If a graph cut can't solve these factors.
        """
        from suite.graphs.inference.map.methods import mpe
        from suite.graphs.results.assignment import Assignment

        states, found = mpe(observed := Observed.of(self.model, evidence, do), method, time_limit, rng)
        return Assignment._of(self.model.named(states), found, observed)

    def marginal_map(self, variables: Names, evidence: Evidence = None, *, do: Intervention = None) -> Assignment:
        """Find the most probable joint state of some variables, with the others summed out.

        Args:
            variables: A name, or a list of names for their joint.
            evidence: ``{variable: state}``. In place of a state, ``{state: likelihood}`` is soft evidence.
            do: ``{variable: state}`` to set by intervention, which cuts each off from its causes.

        Returns:
            The assignment, which is proven to be the best.

        Raises:
            SuiteError: If a variable or a state is unknown.
            ImpossibleEvidence: If the evidence has a probability of 0.
            TooLarge: If the network is too densely connected for an exact answer.
        """
        from suite.graphs.inference.map.methods import marginal_map
        from suite.graphs.results.assignment import Assignment

        states, found = marginal_map(observed := Observed.of(self.model, evidence, do), self.model.targets(variables))
        return Assignment._of(self.model.named(states), found, observed)

    def sample(
        self,
        n: int,
        evidence: Evidence = None,
        *,
        do: Intervention = None,
        method: str = "auto",
        proposal: Network | ByLabel[object] | None = None,
        chains: int = 8,
        burn_in: int = 500,
        block: bool = True,
        rng: Seed = None,
    ) -> Samples:
        """Draw assignments, given the evidence.

        Args:
            n: How many to keep.
            evidence: ``{variable: state}``. In place of a state, ``{state: likelihood}`` is soft evidence.
            do: ``{variable: state}`` to set by intervention, which cuts each off from its causes.
            method: 'auto', 'forward', 'rejection', 'likelihood-weighting', 'importance' or 'gibbs'.
            proposal: For importance sampling, a Bayesian network or a dict of its tables, over any of the variables.
            chains: The number of Gibbs chains.
            burn_in: The sweeps that each chain drops.
            block: False redraws one variable at a time, except where zeros tie several together.
            rng: The seed of the draws.

        Returns:
            The draws. ``to_frame()`` lists them, and ``estimate(variable)`` has standard errors.

        Raises:
            SuiteError: If a name is unknown, the settings conflict, or the evidence is too rare for the method.
            ImpossibleEvidence: If the sampler proves the evidence impossible.
            TooLarge: If the network is too dense for the named method.
        """
        from suite.graphs.inference.sampling.methods import sample
        from suite.graphs.results.samples import Samples

        return Samples(sample(Observed.of(self.model, evidence, do), n, method, proposal, chains, burn_in, block, rng))

    def predict_proba(
        self,
        table: TableLike,
        target: Label,
        *,
        engine: str = "compiled",
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> pd.DataFrame:
        """The target's posterior for each row, given the row's other cells.

        Args:
            table: A column for each observed variable. Other columns are ignored, and an empty cell is unobserved.
            target: The variable to predict. Its own column is not used.
            engine: 'compiled' plans once for all the rows. 'pgmpy' and 'auto' ask one question for each distinct row.
            encoding: A text file's encoding, if it is not Unicode.
            sheet: A workbook's sheet.

        Returns:
            A column for each of the target's states, on the table's own index.

        Raises:
            SuiteError: If the table can't be read, has no variable's column, or holds an unknown state.
            ImpossibleEvidence: If a row has a probability of 0.
            TooLarge: If the network is too densely connected for an exact answer.
            NotApplicable: If pgmpy is asked for where it could be wrong.
        """
        from suite.graphs.inference.exact import rows

        return pd.concat([x for _, x in rows.posteriors(self.model, file_of(table, encoding, sheet), target, engine)])

    def predict(
        self,
        table: TableLike,
        target: Label,
        *,
        engine: str = "compiled",
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> pd.Series:
        """The target's most probable state for each row.

        Args:
            table: A column for each observed variable. Other columns are ignored, and an empty cell is unobserved.
            target: The variable to predict. Its own column is not used.
            engine: 'compiled' plans once for all the rows. 'pgmpy' and 'auto' ask one question for each distinct row.
            encoding: A text file's encoding, if it is not Unicode.
            sheet: A workbook's sheet.

        Returns:
            The states, on the table's own index.

        Raises:
            SuiteError: If the table can't be read, has no variable's column, or holds an unknown state.
            ImpossibleEvidence: If a row has a probability of 0.
            TooLarge: If the network is too densely connected for an exact answer.
            NotApplicable: If pgmpy is asked for where it could be wrong.
        """
        chances = self.predict_proba(table, target, engine=engine, encoding=encoding, sheet=sheet)
        return pd.Series(chances.idxmax(axis=1), name=self.variables[self.position(target)])

    def score(
        self,
        table: TableLike,
        target: Label,
        out: FilePath | None = None,
        *,
        engine: str = "compiled",
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> Scores:
        """Score a table of any length in flat memory.

        Args:
            table: A column for each observed variable. Other columns are ignored, and an empty cell is unobserved.
            target: The variable to predict. Its own column is not used.
            out: A CSV, Excel or Parquet file for the table with its predictions added.
            engine: 'compiled' plans once for all the rows. 'pgmpy' and 'auto' ask one question for each distinct row.
            encoding: A text file's encoding, if it is not Unicode.
            sheet: A workbook's sheet.

        Returns:
            The totals and the first rows, with a report.

        Raises:
            SuiteError: If the table can't be read, has no variable's column, or holds an unknown state.
            ImpossibleEvidence: If a row has a probability of 0.
            TooLarge: If the network is too densely connected for an exact answer.
            NotApplicable: If pgmpy is asked for where it could be wrong.
        """
        from suite.graphs.inference.exact import rows
        from suite.graphs.results.scores import scored

        table = file_of(table, encoding, sheet)
        return scored(
            self.model, table, target, out, rows.posteriors(self.model, table, target, engine, out is not None)
        )

    @overload
    def impute(
        self, table: TableLike, *, draws: None = ..., rng: Seed = ..., encoding: str | None = ..., sheet: Sheet = ...
    ) -> pd.DataFrame: ...
    @overload
    def impute(
        self, table: TableLike, *, draws: int, rng: Seed = ..., encoding: str | None = ..., sheet: Sheet = ...
    ) -> list[pd.DataFrame]: ...
    def impute(
        self,
        table: TableLike,
        *,
        draws: int | None = None,
        rng: Seed = None,
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> pd.DataFrame | list[pd.DataFrame]:
        """Fill the empty cells of the variables' columns, given the rest of each row.

        Args:
            table: The rows. Columns that are not variables are left as they are.
            draws: How many tables of random draws to make. None gives each label its likeliest state, and each
                measurement its median.
            rng: The seed of the draws.
            encoding: A text file's encoding, if it is not Unicode.
            sheet: A workbook's sheet.

        Returns:
            A filled copy of the table or, with ``draws``, a list of them.

        Raises:
            SuiteError: If the table can't be read, has no variable's column, or holds an unknown state.
            ImpossibleEvidence: If a row has a probability of 0.
            TooLarge: If a row's empty cells are too densely connected, or the draws would pass 500 million cells.
        """
        from suite.graphs.inference.imputation import impute

        tables = impute(self.model, file_of(table, encoding, sheet), draws, rng)
        return tables[0] if draws is None else tables

    def log_likelihood(
        self, table: TableLike, *, engine: str = "compiled", encoding: str | None = None, sheet: Sheet = None
    ) -> pd.Series:
        """Weigh each row's filled cells.

        Args:
            table: A column for each observed variable. Other columns are ignored, and an empty cell is unobserved.
            engine: 'compiled' plans once for all the rows. 'pgmpy' and 'auto' ask one question for each distinct row.
            encoding: A text file's encoding, if it is not Unicode.
            sheet: A workbook's sheet.

        Returns:
            Each row's log probability, which is minus infinity for an impossible row.

        Raises:
            SuiteError: If the table can't be read, has no variable's column, or holds an unknown state.
            TooLarge: If the network is too densely connected for an exact answer.
            NotApplicable: If pgmpy is asked for where it could be wrong.
        """
        from suite.graphs.inference.exact import rows

        return rows.log_likelihoods(self.model, file_of(table, encoding, sheet), engine)

    def log_loss(self, table: TableLike, *, encoding: str | None = None, sheet: Sheet = None) -> float:
        """Judge the network on held-out rows.

        Args:
            table: A column for each observed variable. Other columns are ignored, and an empty cell is unobserved.
            encoding: A text file's encoding, if it is not Unicode.
            sheet: A workbook's sheet.

        Returns:
            Minus the rows' mean log likelihood. Lower is better.

        Raises:
            SuiteError: If the table can't be read, has no variable's column, or holds an unknown state.
            TooLarge: If the network is too densely connected for an exact answer.
        """
        return float(-self.log_likelihood(table, encoding=encoding, sheet=sheet).mean())

    def kl_divergence(self, other: Network) -> float:
        """Measure how far another network is from this one, exactly.

        Args:
            other: A network of either kind, with the same variables and states.

        Returns:
            KL(self || other), in nats.

        Raises:
            SuiteError: If the variables or the states differ.
            TooLarge: If the network is too densely connected for an exact answer.
        """
        return queries.kl_divergence(self.model, model_of(other))

    def active_path(self, one: Names, other: Names, given: Names = ()) -> independence.Trail | None:
        """Find a shortest path that carries influence between two sides.

        Args:
            one: A variable or several.
            other: The variables on the other side.
            given: The observed variables, or a dict of hard evidence.

        Returns:
            The variables along it, or None if the sides are separated.

        Raises:
            SuiteError: If a variable is unknown or on two sides, or a side is empty.
        """
        return independence.active_path(self.model, one, other, given)

    def markov_blanket(self, variable: Label) -> list[Label]:
        """The variables that shield one from all the others.

        Args:
            variable: Its name.

        Returns:
            Its neighbours or, in a Bayesian network, its parents, its children and their other parents.

        Raises:
            SuiteError: If there is no such variable.
        """
        return independence.markov_blanket(self.model, variable)

    def skeleton(self) -> set[frozenset[Label]]:
        """The edges without their directions."""
        return independence.skeleton(self.model)

    def i_equivalent(self, other: Network) -> bool:
        """Compare the independencies that two graphs imply.

        Args:
            other: A network of the same kind, over the same variables.

        Returns:
            Whether they have the same skeleton and, if they are directed, the same v-structures.

        Raises:
            SuiteError: If the kinds or the variables differ.
        """
        return independence.i_equivalent(self.model, other)

    def is_imap(self, distribution: Distribution, *, tol: float = 1e-9) -> bool:
        """Check the graph against a distribution.

        Args:
            distribution: A joint over the same variables.
            tol: The relative error that still counts as independence.

        Returns:
            Whether every independence that the graph implies holds in it.

        Raises:
            SuiteError: If the variables differ.
            TooLarge: For a Markov network of over 12 variables, if the distribution has zeros.
        """
        return independence.is_imap(self.model, distribution, tol)

    def factor_graph(self) -> nx.Graph[Label]:
        """A bipartite NetworkX graph of the variables and the nodes ('factor', i), each with its ``factor``."""
        return independence.factor_graph(self.model)

    def to_pgmpy(self) -> DiscreteBayesianNetwork | DiscreteMarkovNetwork:
        """The same model in pgmpy, which shares no memory with this one."""
        from suite.graphs import _pgmpy

        return _pgmpy.to_pgmpy(self.model)

    def write(self, path: FilePath) -> None:
        """Write a network file, at full precision.

        Args:
            path: A name that ends in .bif, .xmlbif, .net, .xdsl or .uai, with or without .gz.

        Raises:
            SuiteError: If the format can't hold this network or its names, or the file can't be written.
        """
        write(self.model, path)

    def summary(self) -> pd.DataFrame:
        """One row per variable, with its states and its parents or neighbours."""
        model = self.model
        linked = model.parents.values() if model.directed else map(model.names, independence.neighbours(model))
        many = {x: [f"{len(y.edges) + 1} bins"] for x, y in model.bins.items() if len(y.edges) >= LISTED_BINS}
        texts = (
            [", ".join(map(str, names)) for names in column] for column in ((model.states | many).values(), linked)
        )
        columns = ["variable", "states", "parents" if model.directed else "neighbours"]
        return pd.DataFrame(list(zip(model.variables, *texts, strict=True)), columns=columns)

    def plot(self) -> Figure:
        """The graph. ``marginals(evidence).plot()`` adds posterior bars to its nodes."""
        return draw(self.model)

    def _headline(self) -> str:
        return self.model.described()

    def _page(self) -> Page:
        sections = [Section("Graph", figures={"The network.": self.plot()}), Section("Variables", table=self.summary())]
        return Page(self.name or "Network", self._headline(), sections)
