"""pgmpy's structure searches, run on our counts. Variables are positions, so no result depends on string hashing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from suite.core.quiet import quiet, quiet_import
from suite.graphs._pgmpy import graph
from suite.graphs.learning.scoring import Scorer

with quiet_import():
    from pgmpy.base import PDAG
    from pgmpy.causal_discovery import GES, PC, ExpertKnowledge, HillClimbSearch
    from pgmpy.estimators import TreeSearch
    from pgmpy.structure_score import BaseStructureScore

Edge = tuple[int, int]
METHODS = ("hill-climb", "pc", "ges", "chow-liu")


class _Score(BaseStructureScore):  # type: ignore[misc]
    def __init__(self, local_score: Any) -> None:
        self.local_score = local_score


class _GES(GES):  # type: ignore[misc]
    def insert(self, u: int, v: int, T: Any, current_model: Any) -> Any:
        """pgmpy builds and re-checks the graph for every valid candidate. Only the chosen one needs building."""
        build = super().insert

        def to_cpdag() -> Any:
            pattern = build(u, v, T, current_model).to_cpdag()
            pattern.has_semidirected_path = partial(_reaches, nx.to_dict_of_lists(pattern))
            return pattern

        return SimpleNamespace(has_acyclic_extension=lambda: True, to_cpdag=to_cpdag)


def _reaches(
    after: dict[int, list[int]], source: int, target: int, blocked_nodes: Any = (), ignore_direct_edge: bool = False
) -> bool:
    """``PDAG.has_semidirected_path``, without the copy of the graph that takes most of a search's time."""
    if source in blocked_nodes or target in blocked_nodes:
        return False
    seen = {source, *blocked_nodes}
    waiting = [node for node in after[source] if node != target or not ignore_direct_edge]
    while waiting:
        if (node := waiting.pop()) == target:
            return True
        if node not in seen:
            seen.add(node)
            waiting += after[node]
    return False


@dataclass(frozen=True)
class Search:
    method: str
    required: frozenset[Edge]
    forbidden: frozenset[Edge]
    max_parents: int | None
    significance: float
    restarts: int

    def run(self, scorer: Scorer, rng: np.random.Generator) -> list[Edge]:
        """The edges of an acyclic graph that obeys the constraints."""
        size = len(scorer.cards)
        frame = pd.DataFrame(np.zeros((2, size), int), columns=list(range(size)))  # pgmpy reads only its columns.
        if size < 2:
            return []
        with quiet():
            if self.method == "hill-climb":
                return self._climb(scorer, frame, rng)
            return self._oriented(
                {"pc": self._pc, "ges": self._ges, "chow-liu": self._tree}[self.method](scorer, frame)
            )

    def undetermined(self, size: int, edges: Sequence[Edge]) -> set[Edge]:
        """The edges that point the other way in some equivalent graph that obeys the constraints."""
        with quiet():
            pattern = self._constrained(graph(size, edges, directed=True).to_pdag())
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
            start = graph(size, [edge for edge in best if not loose.intersection(edge)], directed=True)
            for a, b in (edge for edge in best if loose.issuperset(edge)):
                start.add_edges_from(self.required)
                fits = self.max_parents is None or start.in_degree(a) < self.max_parents
                if fits and (b, a) not in self.forbidden and not nx.has_path(start, a, b):
                    start.add_edge(b, a)
            knowledge = ExpertKnowledge(set(self.forbidden), set(self.required))
            search = HillClimbSearch(
                _Score(scorer.family), start, 0, self.max_parents, knowledge, "dag", show_progress=False
            )
            found = sorted(search.fit(frame).causal_graph_.edges())
            if not attempt or scorer.graph(found) > scorer.graph(best) + 1e-6:
                best = found
        return best

    def _pc(self, scorer: Scorer, frame: pd.DataFrame) -> Any:
        def independent(one: int, other: int, given: Sequence[int], **_: Any) -> bool:
            wish = self._wish(one, other)
            return wish < 0 if wish else scorer.p_value(one, other, given) >= self.significance

        return PC("stable", independent, show_progress=False).fit(frame).causal_graph_

    def _ges(self, scorer: Scorer, frame: pd.DataFrame) -> Any:
        # GES takes no constraints. A bonus that depends only on the skeleton keeps equivalent graphs' scores equal.
        bonus = 10 * (1 + abs(scorer.graph([])))

        def score(child: int, parents: Sequence[int]) -> float:
            return scorer.family(child, parents) + bonus * sum(self._wish(child, parent) for parent in parents)

        return _GES(_Score(score), min_improvement=1e-4).fit(frame).causal_graph_

    def _tree(self, scorer: Scorer, frame: pd.DataFrame) -> Any:
        def weight(one: pd.Series, other: pd.Series) -> float:
            return 100 * (2 + self._wish(one.name, other.name)) + scorer.information(one.name, other.name)

        tree = TreeSearch(frame, root_node=0, n_jobs=1).estimate(
            "chow-liu", edge_weights_fn=weight, show_progress=False
        )
        return PDAG(undirected_ebunch=list(tree.edges()))

    def _constrained(self, pattern: Any) -> Any:
        for a, b in sorted(self.required | {(b, a) for a, b in self.forbidden if (b, a) not in self.forbidden}):
            if pattern.has_edge(a, b) and pattern.has_edge(b, a):
                pattern.orient_undirected_edge(a, b, inplace=True)
                pattern = pattern.apply_meeks_rules(apply_r4=True)
        return pattern

    def _oriented(self, pattern: Any) -> list[Edge]:
        """Tests can contradict each other or the constraints, so an edge that can't stand is turned or dropped."""
        result = nx.DiGraph(sorted(self.required))
        for a, b in sorted(self._constrained(pattern).to_dag().edges()):
            result.add_nodes_from((a, b))
            for one, other in ((a, b), (b, a)):
                if (one, other) not in self.forbidden and not nx.has_path(result, other, one):
                    result.add_edge(one, other)
                    break
        return sorted(result.edges())
