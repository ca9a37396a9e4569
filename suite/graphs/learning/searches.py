"""pgmpy's structure searches, run on our counts. Variables are positions, so no result depends on string hashing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import cast

import networkx as nx
import numpy as np
import pandas as pd

from suite.core.arguments import fraction, whole
from suite.core.errors import SuiteError, listing, shown
from suite.core.names import Label, as_list, match
from suite.core.quiet import quiet
from suite.graphs._pgmpy import DAG, PC, PDAG, BaseStructureScore, ExpertKnowledge, HillClimbSearch, TreeSearch, dag
from suite.graphs.learning import ges
from suite.graphs.learning.scoring import Scorer
from suite.graphs.model.building import families, pair

Edge = tuple[int, int]


class _Score(BaseStructureScore):
    """pgmpy's way to plug in a score. Ours has its own counts, so it takes no table."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer

    def local_score(self, variable: object, parents: Collection[object]) -> float:
        return self._scorer.family(variable, parents)  # type: ignore[arg-type]  # pgmpy expects names.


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

    def run(self, scorer: Scorer, rng: np.random.Generator) -> list[Edge]:
        """The edges of an acyclic graph that obeys the constraints."""
        size = len(scorer.cards)
        frame = pd.DataFrame(np.zeros((2, size), int), columns=list(range(size)))  # pgmpy reads only its columns.
        if size < 2:
            return []
        with quiet():
            if self.method == "hill-climb":
                return self._climb(scorer, frame, rng)
            search = {"pc": self._pc, "ges": self._ges, "chow-liu": self._tree}[self.method]
            edges = self._oriented(search(scorer, frame))
            if self.method == "ges" and (self.required or self.forbidden):
                # An edge that a constraint turned round leaves other edges worth adding.
                return self._climbed(scorer, frame, dag(size, edges))
            return edges

    def undetermined(self, size: int, edges: Sequence[Edge]) -> set[Edge]:
        """The edges that point the other way in some equivalent graph that obeys the constraints."""
        with quiet():
            pattern = self._constrained(dag(size, edges).to_pdag())
        return {(a, b) for a, b in edges if pattern.has_edge(b, a)}

    def _wish(self, one: int, other: int) -> int:
        """1 if the two must be joined, and -1 if they can't be."""
        pair = {(one, other), (other, one)}
        return 1 if pair & self.required else -(pair <= self.forbidden)

    def _climb(self, scorer: Scorer, frame: pd.DataFrame, rng: np.random.Generator) -> list[Edge]:
        """Climb, then repeatedly cut a few neighbours loose and climb again, which escapes early wrong turns."""
        size, best = len(scorer.cards), list[Edge]()
        for attempt in range(1 + self.restarts):
            loose = set(best[rng.integers(len(best))]) if best else set()
            loose |= {end for edge in best if loose.intersection(edge) and rng.random() < 0.5 for end in edge}
            start = dag(size, [edge for edge in best if not loose.intersection(edge)])
            for a, b in (edge for edge in best if loose.issuperset(edge)):
                start.add_edges_from(self.required)
                fits = self.max_parents is None or start.in_degree(a) < self.max_parents
                if fits and (b, a) not in self.forbidden and not nx.has_path(start, a, b):
                    start.add_edge(b, a)
            found = self._climbed(scorer, frame, start)
            if not attempt or scorer.graph(found) > scorer.graph(best) + 1e-6:
                best = found
        return best

    def _climbed(self, scorer: Scorer, frame: pd.DataFrame, start: DAG) -> list[Edge]:
        knowledge = ExpertKnowledge(set(self.forbidden), set(self.required))
        search = HillClimbSearch(_Score(scorer), start, 0, self.max_parents, knowledge, "dag", show_progress=False)
        return sorted(search.fit(frame).causal_graph_.edges())

    def _pc(self, scorer: Scorer, frame: pd.DataFrame) -> PDAG:
        def independent(one: int, other: int, given: Sequence[int], **_: object) -> bool:
            wish = self._wish(one, other)
            return wish < 0 if wish else scorer.p_value(one, other, given) >= self.significance

        return cast(PDAG, PC("stable", independent, show_progress=False).fit(frame).causal_graph_)

    def _ges(self, scorer: Scorer, frame: pd.DataFrame) -> PDAG:
        # GES takes no constraints. A bonus that depends only on the skeleton keeps equivalent graphs' scores equal.
        bonus = 10 * (1 + abs(scorer.graph([])))

        def score(child: int, parents: Collection[int]) -> float:
            return scorer.family(child, parents) + bonus * sum(self._wish(child, parent) for parent in parents)

        return ges.search(len(scorer.cards), score)

    def _tree(self, scorer: Scorer, frame: pd.DataFrame) -> PDAG:
        def weight(one: pd.Series, other: pd.Series) -> float:
            ends = cast(Edge, (one.name, other.name))
            return 100 * (2 + self._wish(*ends)) + scorer.information(*ends)

        tree = TreeSearch(frame, root_node=0, n_jobs=1).estimate(
            "chow-liu", edge_weights_fn=weight, show_progress=False
        )
        return PDAG(undirected_ebunch=list(tree.edges()))

    def _constrained(self, pattern: PDAG) -> PDAG:
        for a, b in sorted(self.required | {(b, a) for a, b in self.forbidden if (b, a) not in self.forbidden}):
            if pattern.has_edge(a, b) and pattern.has_edge(b, a):
                pattern.orient_undirected_edge(a, b, inplace=True)
                pattern = pattern.apply_meeks_rules(apply_r4=True)
        return pattern

    def _oriented(self, pattern: PDAG) -> list[Edge]:
        """Tests can contradict each other or the constraints, so an edge that can't stand is turned or dropped."""
        result = nx.DiGraph(sorted(self.required))
        for a, b in sorted(self._constrained(pattern).to_dag().edges()):
            result.add_nodes_from((a, b))
            for one, other in ((a, b), (b, a)):
                if (one, other) not in self.forbidden and not nx.has_path(result, other, one):
                    result.add_edge(one, other)
                    break
        return sorted(result.edges())
