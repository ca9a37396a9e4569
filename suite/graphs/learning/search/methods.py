"""The choice of a search, and its constraints."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy

from suite.core.arguments import fraction, whole
from suite.core.errors import SuiteError, TooLarge, listing, shown
from suite.core.names import Label, as_list, match
from suite.core.progress import progress
from suite.core.quiet import quiet
from suite.graphs.learning.search import climbing, ordering, patterns
from suite.graphs.learning.search.climbing import Advance
from suite.graphs.learning.search.graph import Constraints, Edge, Graph, edges_of, graph_of
from suite.graphs.learning.search.scorer import Scorer
from suite.graphs.learning.search.selection import Selection
from suite.graphs.model.building import families, pair

METHODS = ("order", "hill-climb", "pc", "ges", "chow-liu")
MAX_THROUGH_PGMPY = 300  # Variables.
MAX_TESTS, MAX_TESTED_ROWS = 10**6, 5 * 10**10
MOST_CORRECTIONS = 3


@dataclass(frozen=True)
class Search:
    method: str
    required: frozenset[Edge]
    forbidden: frozenset[Edge]
    max_parents: int | None
    significance: float
    restarts: int

    @classmethod
    def of(
        cls,
        names: list[Label],
        method: str,
        required: object,
        forbidden: object,
        max_parents: int | None,
        significance: float,
        restarts: int,
    ) -> Search:
        if max_parents is not None and method not in ("order", "hill-climb"):
            raise SuiteError("max_parents is for method='order' and method='hill-climb'.")
        if method in ("pc", "ges") and len(names) > MAX_THROUGH_PGMPY:
            raise TooLarge(
                f"method={method!r} takes at most {MAX_THROUGH_PGMPY} columns, not {len(names):,}. Use method='order'."
            )

        def position(name: Label) -> int:
            return names.index(match(name, names, "column"))

        needed, barred = (
            frozenset((position(a), position(b)) for a, b in map(pair, as_list(edges)))
            for edges in (required, forbidden)
        )
        if both := needed & barred:
            raise SuiteError(f"The edge {listing(names[at] for at in min(both))} is both required and forbidden.")
        families([(names[a], names[b]) for a, b in needed])
        most = None if max_parents is None else whole(max_parents, "max_parents", 1)
        for child, count in Counter(child for _, child in needed).items():
            if most is not None and count > most:
                raise SuiteError(f"{shown(names[child])} has {count} required parents, but max_parents is {most}.")
        return cls(method, needed, barred, most, fraction(significance, "significance"), whole(restarts, "restarts"))

    def run(self, scorer: Scorer, rng: np.random.Generator, start: Sequence[Edge] = ()) -> list[Edge]:
        """The edges of an acyclic graph that obeys the constraints. 'order' and 'hill-climb' begin at ``start``."""
        if scorer.size < 2:
            return []
        with progress("Searching") as advance:
            search, graph = self, self._graph(scorer, rng, start, advance)
            if scorer.holed:
                selection = Selection(scorer)
                for _ in range(MOST_CORRECTIONS):
                    if not (spurious := [edge for edge in selection.spurious(graph) if edge not in self.required]):
                        break
                    search = replace(search, forbidden=search.forbidden.union(spurious, _turned(spurious)))
                    graph = search._graph(scorer, rng, edges_of(graph), advance)
        return edges_of(graph)

    def undetermined(self, size: int, edges: Sequence[Edge]) -> set[Edge]:
        """The edges that point the other way in some equivalent graph that obeys the constraints."""
        pattern = self._constrained(patterns.pattern_of(graph_of(size, edges)))
        return {(a, b) for a, b in edges if pattern[a] >> b & 1}

    def _graph(self, scorer: Scorer, rng: np.random.Generator, start: Sequence[Edge], advance: Advance) -> Graph:
        constraints = Constraints.of(scorer.size, self.required, self.forbidden, self.max_parents)
        if self.method in ("order", "hill-climb"):
            search = ordering.search if self.method == "order" else climbing.restarted
            return search(scorer, constraints, constraints.obeying(start), self.restarts, rng, advance)
        pattern = {"pc": self._pc, "ges": self._ges, "chow-liu": self._tree}[self.method](scorer, advance)
        # Tests can contradict each other or the constraints, so an edge that can't stand is turned or dropped.
        graph = constraints.obeying(patterns.extension(self._constrained(pattern))[0], turning=True)
        if self.method == "ges" and (self.required or self.forbidden):
            # An edge that a constraint turned round leaves other edges worth adding.
            return climbing.climb(scorer, constraints, graph, advance)
        return graph

    def _wish(self, one: int, other: int) -> int:
        """1 if the two must be joined, and -1 if they can't be."""
        pair = {(one, other), (other, one)}
        return 1 if pair & self.required else -(pair <= self.forbidden)

    def _pc(self, scorer: Scorer, advance: Advance) -> Graph:
        from suite.graphs._pgmpy import PC

        most, tests = min(MAX_TESTS, MAX_TESTED_ROWS // len(scorer.weights)), 0

        def independent(one: int, other: int, given: Sequence[int], **_: object) -> bool:
            nonlocal tests
            if (tests := tests + 1) > most:
                raise TooLarge(
                    f"These columns are so closely linked that method='pc' needs more than {most:,} tests, its limit "
                    "for this many rows. Use method='order', fewer columns or a lower significance."
                )
            advance(1)
            wish = self._wish(one, other)
            return wish < 0 if wish else scorer.independent(int(one), int(other), [*map(int, given)], self.significance)

        frame = pd.DataFrame(np.zeros((2, scorer.size), int), columns=list(range(scorer.size)))  # Only for its names.
        with quiet():
            return graph_of(
                scorer.size, PC("stable", independent, show_progress=False).fit(frame).causal_graph_.edges()
            )

    def _ges(self, scorer: Scorer, advance: Advance) -> Graph:
        from suite.graphs.learning.search import ges

        # GES takes no constraints. A bonus that depends only on the skeleton keeps equivalent graphs' scores equal.
        bonus = 10 * (scorer.rows + abs(scorer.graph([])))
        with quiet():
            return ges.search(scorer, lambda one, other: bonus * self._wish(one, other), advance)

    def _tree(self, scorer: Scorer, advance: Advance) -> Graph:
        information = np.full((scorer.size, scorer.size), np.nan)
        for one in range(scorer.size - 1):
            information[one, one + 1 :] = scorer.information(one, np.arange(one + 1, scorer.size))
            advance(1)
        for a, b in self.required | self.forbidden:
            if wish := self._wish(a, b):
                information[min(a, b), max(a, b)] = np.inf if wish > 0 else np.nan
        # Only the ranks matter, and SciPy takes a length of 0 for no edge.
        ranks = np.argsort(-information, axis=None, kind="stable").argsort().reshape(information.shape) + 1
        tree = scipy.sparse.csgraph.minimum_spanning_tree(ranks * ~np.isnan(information))
        edges = list(zip(*(ends.tolist() for ends in tree.nonzero()), strict=True))
        return graph_of(scorer.size, edges + _turned(edges))

    def _constrained(self, pattern: Graph) -> Graph:
        return patterns.directed(pattern, sorted(self.required | (set(_turned(self.forbidden)) - self.forbidden)))


def _turned(edges: Iterable[Edge]) -> list[Edge]:
    return [(b, a) for a, b in edges]
