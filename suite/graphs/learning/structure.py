"""Learning which variables depend on which."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from suite.core.arguments import fraction, whole
from suite.core.checks import Check
from suite.core.errors import SuiteError, counted, listing, shown
from suite.core.files import Sheet, file_of
from suite.core.names import as_list, match, option
from suite.core.parallel import spread
from suite.core.random import Seed, generator, seed_of
from suite.data import TableLike
from suite.graphs.bayesian import BayesianNetwork
from suite.graphs.evidence import Observed
from suite.graphs.learning import counting, parameters
from suite.graphs.learning.fitted import FittedNetwork
from suite.graphs.learning.records import Block, Records
from suite.graphs.learning.scoring import SCORES, Scorer
from suite.graphs.logmodel import LogModel
from suite.prob.factor import checked_states
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from suite.graphs.learning.searches import Edge, Search

MAX_VARIABLES = 300
MAX_FILLED_CELLS = 2 * 10**8
FILLING_ROUNDS, FILLING_SWEEPS = 4, 10


@dataclass(frozen=True, eq=False, repr=False)
class Structure(Result):
    """A learned graph. The data can't tell the direction of the ``undetermined`` edges. A higher ``score`` is better.

    ``confidence`` has each pair's share of the bootstrap graphs, and the share of those with that direction.
    """

    kind: ClassVar[str] = "graphs.Structure"
    states: Mapping[Any, tuple[Any, ...]]
    edges: list[tuple[Any, Any]]
    undetermined: list[tuple[Any, Any]]
    score: float
    confidence: pd.DataFrame | None
    checks: tuple[Check, ...]
    method: Mapping[str, Any]
    missing: tuple[Any, ...] = ()

    @property
    def parents(self) -> dict[Any, list[Any]]:
        return {name: [parent for parent, child in self.edges if child == name] for name in self.states}

    def fit(self, table: TableLike, **options: Any) -> FittedNetwork:
        """``graphs.fit`` with these edges and states."""
        return parameters.fit(self, table, **options)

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
        from suite.graphs import drawing

        shares = self.summary().get("confidence", [])
        labels = {edge: f"{share:.0%}" for edge, share in zip(self.edges, shares, strict=False)}
        return drawing.draw(
            parameters.uniform_network(self.states, self.parents), edge_labels=labels, undirected=self.undetermined
        )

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
    columns: Sequence[Any] | None = None,
    required: Any = (),
    forbidden: Any = (),
    max_parents: int | None = None,
    significance: float = 0.01,
    restarts: int = 10,
    bootstrap: int = 0,
    states: Mapping[Any, Any] | None = None,
    weights: Any = None,
    missing: Any = (),
    rng: Seed = 0,
    encoding: str | None = None,
    sheet: Sheet = None,
) -> Structure:
    """Search for a Bayesian network's edges with 'hill-climb', 'pc', 'ges' or 'chow-liu'.

    ``required`` and ``forbidden`` list (parent, child) edges, and ``bootstrap`` is the number of resampled tables.
    """
    from suite.graphs.learning.searches import METHODS, Search

    method, score, seed = option(method, METHODS, "search"), option(score, SCORES, "score"), seed_of(rng)
    if max_parents is not None and method != "hill-climb":
        raise SuiteError("max_parents is for method='hill-climb'.")
    records = Records.read(
        file_of(table, encoding, sheet),
        None if columns is None else as_list(columns),
        checked_states(states or {}),
        (),
        weights,
        missing,
    )
    names, cards = list(records.states), [len(listed) for listed in records.states.values()]
    whole(len(names), "The number of columns", 1, MAX_VARIABLES)
    needed, barred = (frozenset(_edge(edge, names) for edge in as_list(edges)) for edges in (required, forbidden))
    if both := needed & barred:
        raise SuiteError(f"The edge {listing(names[at] for at in min(both))} is both required and forbidden.")
    parameters.families([(names[a], names[b]) for a, b in needed])
    most = None if max_parents is None else whole(max_parents, "max_parents", 1)
    for child, count in Counter(child for _, child in needed).items():
        if most is not None and count > most:
            raise SuiteError(f"{shown(names[child])} has {count} required parents, but max_parents is {most}.")
    search = Search(method, needed, barred, most, fraction(significance, "significance"), whole(restarts, "restarts"))
    first, *streams = generator(seed).spawn(1 + whole(bootstrap, "bootstrap", 0, 10_000))
    block, checks = Block.joined(records.blocks.gather(Block.distinct)).distinct(), records.checks
    if not len(block.weights):
        raise SuiteError("Every row has a weight of 0, so there is nothing to learn from.")
    if empty := float((block.codes < 0).sum(axis=0) @ block.weights):
        block = _filled(block, cards, replace(search, restarts=0), score, first)
        checks += (
            Check("empty cells", True, f"{counted(empty, 'empty cell')} were drawn from the graph as it was learned."),
        )
    edges = search.run(scorer := Scorer(block, cards, score), first)
    loose = search.undetermined(len(names), edges)
    replicas = spread(
        partial(_replica, block, cards, score, replace(search, restarts=search.restarts // 3)),
        streams,
        "Resampling",
        compiled=False,
    )
    return Structure(
        records.states,
        [(names[a], names[b]) for a, b in edges],
        [(names[a], names[b]) for a, b in edges if (a, b) in loose],
        scorer.graph(edges),
        _confidence(replicas, names) if replicas else None,
        checks,
        {"Search": method, "Criterion": score, "Resamples": bootstrap, "Seed": str(seed)},
        records.missing,
    )


def _edge(edge: Any, names: list[Any]) -> Edge:
    if isinstance(edge, str) or len(ends := as_list(edge)) != 2:
        raise SuiteError(f"An edge is a pair (parent, child), not {shown(edge)}.")
    return names.index(match(ends[0], names, "column")), names.index(match(ends[1], names, "column"))


def _filled(block: Block, cards: list[int], search: Search, score: str, rng: np.random.Generator) -> Block:
    """Stochastic structural EM: draw the empty cells from the current graph, and learn the graph again."""
    holed = block.codes.min(axis=0) < 0
    copies = np.where(holed, np.ceil(block.weights), 1)
    copies = np.ceil(copies * min(1, MAX_FILLED_CELLS / len(cards) / copies.sum())).astype(int)
    cases, weights = np.repeat(block.codes.T, copies, axis=0), np.repeat(block.weights / copies, copies)
    gaps, edges = cases < 0, list[tuple[int, int]]()
    for column, card in zip(cases.T, cards, strict=True):
        shares = np.bincount(column[column >= 0], weights[column >= 0], card) + 1e-9
        column[column < 0] = rng.choice(card, (column < 0).sum(), p=shares / shares.sum())
    for _ in range(FILLING_ROUNDS):
        edges = search.run(Scorer(Block(np.ascontiguousarray(cases.T), weights), cards, score), rng)
        parents = {child: [a for a, b in edges if b == child] for child in range(len(cards))}
        for _ in range(FILLING_SWEEPS):
            filled = Block(np.ascontiguousarray(cases.T), weights)
            counts = {child: counting.count(filled, [*listed, child], cards) for child, listed in parents.items()}
            tables = {child: parameters.normalised(n + 1 / n.size) for child, n in counts.items()}
            network = BayesianNetwork.from_arrays(dict(enumerate(cards)), parents, tables)
            counting.redraw(LogModel.of(Observed.of(network, None)).flat, cases, gaps, rng)
    return Block(cases.T, weights).distinct()


def _replica(block: Block, cards: list[int], score: str, search: Search, rng: np.random.Generator) -> dict[Edge, float]:
    """One resample's edges. An undetermined edge counts half each way."""
    rows = block.weights.sum()
    drawn = rng.multinomial(max(round(rows), 1), block.weights / rows).astype(float)
    edges = search.run(
        Scorer(Block(np.ascontiguousarray(block.codes[:, drawn > 0]), drawn[drawn > 0]), cards, score), rng
    )
    loose = search.undetermined(len(cards), edges)
    return dict.fromkeys(edges, 1.0) | {edge: 0.5 for a, b in loose for edge in ((a, b), (b, a))}


def _confidence(replicas: list[dict[Edge, float]], names: list[Any]) -> pd.DataFrame:
    votes: Counter[Edge] = Counter()
    for replica in replicas:
        votes.update(replica)
    pairs = sorted({edge for a, b in votes for edge in ((a, b), (b, a))})
    joined = {(a, b): votes[a, b] + votes[b, a] for a, b in pairs}
    rows = [(names[a], names[b], n / len(replicas), votes[a, b] / n) for (a, b), n in joined.items()]
    return pd.DataFrame(rows, columns=["parent", "child", "confidence", "direction"])
