"""Learning a network's edges from a table."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, TypedDict, Unpack

import pandas as pd

from suite.core.arguments import whole
from suite.core.checks import Check
from suite.core.errors import SuiteError, counted
from suite.core.files import Sheet, file_of
from suite.core.names import Label, Names, option, several
from suite.core.random import Seed, seed_of
from suite.data import TableLike
from suite.graphs.drawing import draw
from suite.graphs.learning.binning import Binning
from suite.graphs.learning.records import Binned, Block, Records, Weights
from suite.graphs.learning.scoring import SCORES
from suite.graphs.learning.structure import learn
from suite.graphs.model.building import uniform
from suite.graphs.model.network import Edge
from suite.graphs.networks.bayesian import BayesianNetwork
from suite.graphs.networks.fitted import FittedNetwork, fit
from suite.prob.factor import GivenStates, checked_states
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METHODS = ("hill-climb", "pc", "ges", "chow-liu")
MAX_VARIABLES = 300


class FitOptions(TypedDict, total=False):
    prior: str | BayesianNetwork | None
    strength: float | None
    states: GivenStates | None
    weights: Weights
    missing: Names
    max_iter: int
    tol: float
    rng: Seed
    encoding: str | None
    sheet: Sheet


@dataclass(frozen=True, eq=False, repr=False)
class Structure(Result):
    """A learned graph.

    Attributes:
        states: Each variable's states.
        edges: The (parent, child) pairs.
        undetermined: The edges whose direction the data can't tell.
        score: The graph's score, of which higher is better.
        confidence: With a bootstrap, each pair's share of the resampled graphs, and the share of those that have this
            direction.
        checks: Cautions about the table.
        method: The search's settings.
        missing: The further spellings of an empty cell, which ``fit`` keeps to.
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

    @property
    def parents(self) -> dict[Label, list[Label]]:
        """Each variable's parents."""
        return {name: [parent for parent, child in self.edges if child == name] for name in self.states}

    def fit(self, table: TableLike, **options: Unpack[FitOptions]) -> FittedNetwork:
        """Learn CPDs for these edges and states.

        Args:
            table: The rows to learn from.
            **options: Any keyword of ``graphs.fit``.

        Returns:
            The fitted network.

        Raises:
            SuiteError: As ``graphs.fit`` does.
        """
        return fit(self, table, **options)

    def summary(self) -> pd.DataFrame:
        """One row per edge."""
        table = pd.DataFrame(self.edges, columns=["parent", "child"], dtype=object)
        table["determined"] = [edge not in self.undetermined for edge in self.edges]
        if self.confidence is None:
            return table
        return table.merge(
            self.confidence.astype({"parent": object, "child": object}), "left", ["parent", "child"]
        ).fillna(0.0)

    def plot(self) -> Figure:
        """The graph. An edge with no arrowhead could point either way, and a label is its bootstrap confidence."""
        shares = self.summary().get("confidence", pd.Series())
        labels = {edge: f"{share:.0%}" for edge, share in zip(self.edges, shares, strict=False)}
        return draw(uniform(self.states, self.parents), edge_labels=labels, undirected=self.undetermined)

    def _headline(self) -> str:
        notes = "".join(f" {check.message}" for check in self.checks)
        loose = f" The data can't tell the direction of {len(self.undetermined):,} of them." * bool(self.undetermined)
        return f"Found {counted(len(self.edges), 'edge')} among {counted(len(self.states), 'variable')}.{loose}{notes}"

    def _page(self) -> Page:
        caption = "An edge with no arrowhead could point either way. Arrows are causes only if no cause is unrecorded."
        caption += " A label is the share of resamples that join the pair." * (self.confidence is not None)
        sections = [Section("Graph", figures={caption: self.plot()}), Section("Edges", table=self.summary())]
        return Page(
            "Learned structure", self._headline(), sections, self.checks, {**self.method, "Score": f"{self.score:,.2f}"}
        )


def learn_structure(
    table: TableLike,
    *,
    method: str = "hill-climb",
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
        method: 'hill-climb', 'pc', 'ges' or 'chow-liu'.
        score: 'bic', 'aic', 'bdeu' or 'k2'.
        columns: The variables. By default they are all the columns but identifiers and dates.
        required: (parent, child) edges that the graph must have.
        forbidden: Edges that it must not have.
        max_parents: The most parents of a variable, for hill climbing.
        significance: The level of the tests of 'pc'.
        restarts: How often hill climbing starts again from a perturbed graph.
        bootstrap: How many resampled tables give each edge a confidence, up to 10,000.
        states: The states of any columns, in order. Those of the others are their labels.
        weights: A column's name, or a number for each row of a DataFrame, that says how many cases a row stands for.
        missing: Further spellings of an empty cell.
        rng: The seed of the restarts, the resamples and the filling of empty cells.
        encoding: A text file's encoding, if it is not Unicode.
        sheet: A workbook's sheet.

    Returns:
        The edges, and which of them have no certain direction.

    Raises:
        SuiteError: If the table can't be read as labels, or the constraints conflict.
        TooLarge: If there are more than 300 variables.

    Examples:
        >>> from suite import graphs
        >>> rows = graphs.examples.student().sample(5000, rng=0).to_frame()
        >>> len(graphs.learn_structure(rows).edges)
        4
    """
    from suite.graphs.learning.searches import Search

    method, score, seed = option(method, METHODS, "search"), option(score, SCORES, "score"), seed_of(rng)
    if max_parents is not None and method != "hill-climb":
        raise SuiteError("max_parents is for method='hill-climb'.")
    variables, known = None if columns is None else several(columns), checked_states(states or {})
    records = Records.read(file_of(table, encoding, sheet), variables, known, (), weights, missing, bins, exclude)
    if records.most and records.rows:
        records = records.merged(
            Binning(Block(records.rows.codes, records.rows.weights), records.cards, records.most).cuts
        )
    whole(len(records.states), "The number of columns", 1, MAX_VARIABLES)
    search = Search.of(list(records.states), method, required, forbidden, max_parents, significance, restarts)
    found = learn(records, search, score, whole(bootstrap, "bootstrap", 0, 10_000), seed)
    settings = {"Search": method, "Criterion": score, "Resamples": bootstrap, "Seed": str(seed)}
    return Structure(records.states, *found, settings, records.missing)
