"""Many inputs of a general CRF, laid out so that those with the same graph share one run of one program."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from suite.core.arrays import Array
from suite.core.errors import SuiteError, TooLarge, listing, shown
from suite.core.names import Label, match
from suite.core.progress import tracked
from suite.graphs.crf.features import FeatureRows, checked_label, listed
from suite.graphs.inference.exact.program import Program
from suite.graphs.model.network import Model, Scope
from suite.prob.factor import ByLabel

# An input, and what is known of its variables and labels, may be of any type.
Cliques: TypeAlias = Callable[[Any], object]
Features: TypeAlias = Callable[[Any, Any, Any], object]
LabelSets: TypeAlias = tuple[Label, ...] | dict[Label, tuple[Label, ...]]
MOST_ENTRIES = 2 * 10**7
FLOOR = -700.0  # The log of the smallest entry that a table holds, relative to its largest.


@dataclass(frozen=True)
class Graph:
    """One input's variables and cliques. Its tables lie end to end among all the entries, from ``start``."""

    states: dict[Label, tuple[Label, ...]]
    scopes: tuple[Scope, ...]
    start: int

    @cached_property
    def cards(self) -> tuple[int, ...]:
        return tuple(map(len, self.states.values()))

    @cached_property
    def shapes(self) -> list[tuple[int, ...]]:
        return [tuple(self.cards[at] for at in scope) for scope in self.scopes]

    @cached_property
    def bounds(self) -> Array:
        return np.cumsum([self.start, *map(math.prod, self.shapes)])

    def model(self, potentials: Array) -> Model:
        """The Markov network of this input's part of a vector over all entries."""
        parts = zip(self.bounds, self.bounds[1:], self.shapes, strict=False)
        return Model(self.states, self.scopes, tuple(potentials[a:b].reshape(shape) for a, b, shape in parts), False)

    def entries_of(self, labels: ByLabel[object], where: str) -> Array:
        """The entry that a labelling selects in each table."""
        codes = [
            own.index(value if value in own else match(value, own, "label", f"of {shown(name)} in {where}"))
            for (name, own), value in zip(self.states.items(), self.ordered(labels, where), strict=True)
        ]
        parts = zip(self.scopes, self.shapes, strict=True)
        return np.asarray(self.bounds[:-1] + [np.ravel_multi_index([codes[v] for v in s], shape) for s, shape in parts])

    def ordered(self, labels: ByLabel[object], where: str) -> list[object]:
        """The labels in the order of the variables."""
        if absent := [name for name in self.states if name not in labels]:
            raise SuiteError(
                f"There is no label for {listing(absent)} in {where}. Its labels are for {listing(labels)}."
            )
        if extra := [name for name in labels if name not in self.states]:
            raise SuiteError(f"No clique of {where} holds {listing(extra)}, which has a label.")
        return [labels[name] for name in self.states]


def labelling(given: object, where: str) -> dict[Label, Label]:
    """A dict of labels. A list labels the variables 0, 1 and so on, and a 2-D array the variables (row, column)."""
    if hasattr(given, "items"):
        pairs = given.items()
    elif isinstance(given, np.ndarray) and given.ndim > 1:
        pairs = np.ndenumerate(given)
    else:
        pairs = enumerate(listed(given, f"The labels of {where}"))
    return {name: checked_label(value, f"{shown(name)} in {where}") for name, value in pairs}


class Batch:
    """``design`` has a row for every entry of every clique's table, and a column per feature."""

    def __init__(
        self,
        inputs: Sequence[object],
        cliques: Cliques,
        features: Features,
        states: LabelSets,
        rows: FeatureRows,
    ) -> None:
        self.graphs: list[Graph] = []
        total = 0
        for number, x in enumerate(inputs):
            self.graphs.append(graph := _graph(cliques(x), states, total, f"input {number}"))
            if (total := total + sum(map(math.prod, graph.shapes))) > MOST_ENTRIES:
                raise TooLarge(
                    f"The cliques' tables pass {MOST_ENTRIES:,} entries at input {number}. Use fewer inputs, smaller "
                    "cliques or, for sequences, ChainCRF."
                )
        for number in tracked(range(len(inputs)), "Computing features"):
            graph = self.graphs[number]
            names = list(graph.states)
            for scope in graph.scopes:
                clique = tuple(names[at] for at in scope)
                where = f"clique {shown(clique)} of input {number}"
                for labels in product(*(graph.states[name] for name in clique)):
                    found = features(inputs[number], clique, labels)
                    rows.add({} if found is None else found, where)
        self.design = rows.matrix()
        self._bounds = np.concatenate([*(graph.bounds[:-1] for graph in self.graphs), [total]]).astype(np.int64)
        self._first_tables = np.cumsum([0, *(len(graph.scopes) for graph in self.graphs)])[:-1]

    @cached_property
    def _groups(self) -> list[tuple[Program, Array, list[int]]]:
        alike: dict[tuple[Scope, tuple[Scope, ...]], list[int]] = {}
        for number, graph in enumerate(self.graphs):
            alike.setdefault((graph.cards, graph.scopes), []).append(number)
        return [
            (
                Program(cards, scopes, range(len(scopes)), beliefs=list(enumerate(scopes))),
                first.bounds - first.start,
                group,
            )
            for (cards, scopes), group in alike.items()
            for first in [self.graphs[group[0]]]
        ]

    def _slices(self) -> Iterator[tuple[Program, list[int], Array]]:
        for program, bounds, group in self._groups:
            for low in range(0, len(group), program.slice_rows):
                part = group[low : low + program.slice_rows]
                yield program, part, np.arange(bounds[-1])[:, None] + [self.graphs[number].start for number in part]

    def scores(self, weights: Array) -> Array:
        """Each entry's log potential, shifted so that the largest in its table is 0."""
        scores = self.design @ weights
        if not np.abs(scores).max(initial=0) < 1e300:
            raise SuiteError("A feature's value is so large that its score overflows.")
        return np.asarray(scores - np.repeat(np.maximum.reduceat(scores, self._bounds[:-1]), np.diff(self._bounds)))

    def infer(self, scores: Array) -> tuple[Array, Array]:
        """Each input's log Z, and each entry's probability."""
        potentials = np.exp(np.maximum(scores, FLOOR))
        log_z, beliefs = np.empty(len(self.graphs)), np.empty(len(scores))
        for program, part, where in self._slices():
            log_z[part], (_, *tables) = program.run(program.pack([]), [potentials[where]], len(part))
            beliefs[where] = np.concatenate([table.reshape(-1, len(part)) for table in tables])
        return log_z, beliefs

    def infer_exactly(self, scores: Array) -> tuple[Array, Array]:
        """The same, refused if raising the faintest entries to the floor has changed the answer."""
        log_z, beliefs = self.infer(scores)
        if beliefs[scores < FLOOR].sum() > 1e-12:
            raise SuiteError(
                f"Cliques contradict each other by scores above {-FLOOR:.0f}, beyond what a float can weigh. "
                "Look for a feature value far larger than those in training."
            )
        return log_z, beliefs

    def observed(self, labels: Sequence[ByLabel[object]]) -> Array:
        """The entry that the labels select in each table."""
        pairs = enumerate(zip(self.graphs, labels, strict=True))
        return np.concatenate([graph.entries_of(given, f"input {number}") for number, (graph, given) in pairs])

    def slope(self, observed: Array, beliefs: Array) -> Array:
        """The observed features less the expected ones."""
        return np.asarray(self.design.T @ (np.bincount(observed, minlength=len(beliefs)) - beliefs))

    def models(self, weights: Array) -> list[Model]:
        """Each input's Markov network."""
        if (scores := self.scores(weights)).min() < FLOOR:
            self.infer_exactly(scores)
        potentials = np.exp(scores)
        return [graph.model(potentials) for graph in self.graphs]

    def log_likelihoods(self, scores: Array, observed: Array, log_z: Array) -> Array:
        """For each input."""
        return np.asarray(np.add.reduceat(scores[observed], self._first_tables) - log_z)


def _graph(cliques: object, states: LabelSets, start: int, where: str) -> Graph:
    positions: dict[Label, int] = {}
    scopes = []
    for clique in listed(cliques, f"The cliques of {where}"):
        if not isinstance(clique, tuple | list) or not clique or len(set(clique)) < len(clique):
            raise SuiteError(
                f"A clique of {where} is {shown(clique)}. Each is a tuple of different variables, such as (0,) or "
                "(0, 1)."
            )
        scopes.append(tuple(positions.setdefault(name, len(positions)) for name in clique))
    if not scopes:
        raise SuiteError(f"There are no cliques for {where}.")
    if not isinstance(states, Mapping):
        return Graph(dict.fromkeys(positions, states), tuple(scopes), start)
    if absent := [name for name in positions if name not in states]:
        raise SuiteError(f"states has no entry for {listing(absent)}, of {where}. It has {listing(states)}.")
    return Graph({name: states[name] for name in positions}, tuple(scopes), start)
