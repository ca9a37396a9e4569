"""Learning a network's edges from a table."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Unpack

import pandas as pd

from suite.core.arguments import whole
from suite.core.arrays import Array
from suite.core.checks import Check, failures
from suite.core.errors import SuiteError, counted
from suite.core.files import Sheet, file_of
from suite.core.names import Label, Names, option, several
from suite.core.random import Seed, seed_of
from suite.data import TableLike
from suite.graphs.drawing import draw
from suite.graphs.gaussian.reading import read_measurements
from suite.graphs.learning.records import Binned, Records, Weights
from suite.graphs.learning.search.discrete import SCORES
from suite.graphs.learning.search.methods import METHODS, Search
from suite.graphs.learning.structure import find_gaussian, learn, learn_with
from suite.graphs.model.building import outline
from suite.graphs.model.network import Edge, bins_of
from suite.graphs.networks.fitted import KINDS, FitOptions, FittedNetwork, fit
from suite.graphs.networks.gaussian import GaussianNetwork
from suite.graphs.results.tables import bin_sections
from suite.prob.factor import GivenStates, checked_states
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_VARIABLES = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Structure(Result):
    """A learned graph.

    Attributes:
        states: Each variable's states. In a Gaussian network they have none.
        edges: The (parent, child) pairs.
        undetermined: The edges whose direction the data can't tell.
        score: The graph's score, of which higher is better. With empty cells, each family's log likelihood is scaled up
            from its whole rows to all the rows.
        confidence: With a bootstrap, each pair's share of the resampled graphs, and the share of those that have this
            direction.
        checks: Cautions about the table.
        method: The search's settings.
        missing: The further spellings of an empty cell, which ``fit`` keeps to.
        stated: The edges whose direction was given by ``required`` or ``forbidden``.
        network: In a command's report, the network that was fitted with these edges.
    """

    kind: ClassVar[str] = "graphs.Structure"
    states: Mapping[Label, tuple[Label, ...]]
    edges: list[Edge]
    undetermined: list[Edge]
    score: float
    confidence: pd.DataFrame | None
    checks: tuple[Check, ...]
    method: Mapping[str, object]
    missing: tuple[Label, ...] = ()
    stated: tuple[Edge, ...] = ()
    network: FittedNetwork | GaussianNetwork | None = None

    @property
    def bins(self) -> Mapping[Label, Array]:
        """The inner edges of each measurement."""
        return {name: bins.edges for name, bins in bins_of(self.states).items()}

    @property
    def parents(self) -> dict[Label, list[Label]]:
        """Each variable's parents."""
        parents: dict[Label, list[Label]] = {name: [] for name in self.states}
        for parent, child in self.edges:
            parents[child].append(parent)
        return parents

    def fit(self, table: TableLike, **options: Unpack[FitOptions]) -> FittedNetwork | GaussianNetwork:
        """Learn CPDs for these edges and states, or equations if the search was for a Gaussian network.

        Args:
            table: The rows to learn from.
            **options: Any keyword of ``graphs.fit``.

        Returns:
            The fitted network.

        Raises:
            SuiteError: As ``graphs.fit`` does.
        """
        return fit(self, table, **options, kind="discrete" if any(self.states.values()) else "gaussian")

    def summary(self) -> pd.DataFrame:
        """One row per edge."""
        table = pd.DataFrame(self.edges, columns=["parent", "child"], dtype=object)
        loose = set(self.undetermined)
        table["determined"] = [edge not in loose for edge in self.edges]
        if self.confidence is None:
            return table
        return table.merge(
            self.confidence.astype({"parent": object, "child": object}), "left", ["parent", "child"]
        ).fillna(0.0)

    def plot(self) -> Figure:
        """The graph. An edge with no arrowhead could point either way, and a label is its bootstrap confidence."""
        shares = self.summary().get("confidence", pd.Series())
        labels = {edge: f"{share:.0%}" for edge, share in zip(self.edges, shares, strict=False)}
        return draw(outline(self.parents), edge_labels=labels, undirected=self.undetermined)

    def _headline(self) -> str:
        notes = "".join(f" {check.message}" for check in self.checks)
        loose = f" The data can't tell the direction of {len(self.undetermined):,} of them." * bool(self.undetermined)
        return f"Found {counted(len(self.edges), 'edge')} among {counted(len(self.states), 'variable')}.{loose}{notes}"

    def _page(self) -> Page:
        caption = (
            "An edge with no arrowhead could point either way. An arrow is the direction that fits best, which can"
        )
        caption += " still be wrong, and is a cause only if no cause is unrecorded."
        caption += " A label is the share of resamples that join the pair." * (self.confidence is not None)
        sections = [Section("Graph", figures={caption: self.plot()}), Section("Edges", table=self.summary())]
        sections += self.network._sections() if self.network else bin_sections(bins_of(self.states))
        return Page(
            "Learned structure", self._headline(), sections, self.checks, {**self.method, "Score": f"{self.score:,.2f}"}
        )


def learn_structure(
    table: TableLike,
    *,
    kind: str = "discrete",
    method: str = "order",
    score: str = "bic",
    columns: Names = None,
    exclude: Names = (),
    required: Iterable[Sequence[Label]] = (),
    forbidden: Iterable[Sequence[Label]] = (),
    max_parents: int | None = None,
    significance: float = 0.01,
    restarts: int = 10,
    bootstrap: int = 0,
    states: GivenStates | None = None,
    bins: Binned = None,
    weights: Weights = None,
    missing: Names = (),
    rng: Seed = 0,
    encoding: str | None = None,
    sheet: Sheet = None,
) -> Structure:
    """Search for a Bayesian network's edges.

    Args:
        table: A column for each variable. Cells may be empty.
        kind: 'discrete' cuts measurements into bins. 'gaussian' takes the measurements alone, as linear in each other.
        method: 'order', 'hill-climb', 'pc', 'ges' or 'chow-liu'.
        score: 'bic', 'aic', 'bdeu' or 'k2'. The last two are for the discrete kind.
        columns: The variables. By default they are all the columns but identifiers, free text and dates.
        exclude: Columns to leave out.
        required: (parent, child) edges that the graph must have.
        forbidden: Edges that it must not have.
        max_parents: The most parents of a variable, for 'order' and 'hill-climb'.
        significance: The level of the tests of 'pc'.
        restarts: How often those two may start again from a perturbed graph.
        bootstrap: How many resampled tables give each edge a confidence, up to 10,000.
        states: The states of any columns, in order. The others have their labels or, if they are measurements, bins.
        bins: The most bins of a measurement (10), or a dict that gives some columns their own most or their edges.
        weights: A column's name, or a number for each row of a DataFrame, that says how many cases a row stands for.
        missing: Further spellings of an empty cell.
        rng: The seed of the search and the resamples.
        encoding: A text file's encoding, if it is not Unicode.
        sheet: A workbook's sheet.

    Returns:
        The edges, and which of them have no certain direction.

    Raises:
        SuiteError: If the table can't be read, or the constraints conflict.
        TooLarge: If there are more than 1,000 variables (300 for 'pc' and 'ges'), or 'pc' needs too many tests.

    Examples:
        >>> from suite import graphs
        >>> rows = graphs.examples.student().sample(5000, rng=0).to_frame()
        >>> len(graphs.learn_structure(rows).edges)
        4
    """
    method, score, seed = option(method, METHODS, "search"), option(score, SCORES, "score"), seed_of(rng)
    variables, known = None if columns is None else several(columns), checked_states(states or {})
    table, bootstrap = file_of(table, encoding, sheet), whole(bootstrap, "bootstrap", 0, 10_000)
    settings = {"Search": method, "Criterion": score, "Resamples": bootstrap, "Seed": str(seed)}

    def search(names: Collection[Label], checks: Sequence[Check]) -> Search:
        whole(len(names), "The number of columns", 1, MAX_VARIABLES)
        try:
            return Search.of(list(names), method, required, forbidden, max_parents, significance, restarts)
        except SuiteError as error:  # A constraint may name a column that was left out.
            raise type(error)(f"{error}{failures(x for x in checks if x.name == 'columns')}") from None

    if variables is not None and several(exclude):
        raise SuiteError("Give the columns to use, or those to exclude, and not both.")
    if option(kind, KINDS, "kind") == "gaussian":
        if known or bins is not None:
            raise SuiteError("states and bins are for kind='discrete'. Leave them out.")
        read = read_measurements(table, variables, weights, missing, exclude)
        rows, names = read.gathered(), list(read.names)
        find = partial(find_gaussian, rows.values, score)
        found = learn_with(find, names, rows.weights, search(names, read.checks), bootstrap, seed, read.checks)
        return Structure(dict.fromkeys(names, ()), *found[:5], settings, read.missing, found.stated)
    records = Records.read(table, variables, known, (), weights, missing, bins, exclude)
    found = learn(records, search(records.states, records.checks), score, bootstrap, seed)
    return Structure(records.merged_states(found.cuts), *found[:5], settings, records.missing, found.stated)
