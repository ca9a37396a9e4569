"""Filling the empty cells of a fitted network's rows at random, given its CPDs. CPDs lie end to end here."""

from __future__ import annotations

import numpy as np
import scipy

from suite.core.arrays import Array
from suite.core.errors import NotApplicable, TooLarge
from suite.graphs.inference.exact.cases import Cases
from suite.graphs.learning import counting
from suite.graphs.learning.records import Block
from suite.graphs.model.logs import Group, LogModel
from suite.graphs.model.network import Model

MOST_CELLS = 10_000_000  # Visited in one sweep.
CHEAP_CELLS, WAYS_PER_ROW = 100_000, 4
IMPOSSIBLE = -1e200


class Completions:
    """A case with few completions for its weight has them listed, and its copies dealt among them in one exact draw.

    Each copy of another case is a row of its own, in which a Gibbs sweep redraws a cell at a time. A zero in a CPD
    could trap such a row, so with ``zeros`` every case is listed.
    """

    def __init__(self, network: Model, gaps: Block, zeros: bool) -> None:
        codes, weights, cards = gaps.codes, np.round(gaps.weights), np.array(network.cards)
        if np.abs(weights - gaps.weights).max() > 1e-6:
            raise NotApplicable(
                "Intervals need whole-number weights on rows with empty cells. Round them, and fit again."
            )
        codes, weights = codes[:, weights > 0], weights[weights > 0]
        ways = np.ones(len(weights))
        for row, card in zip(codes, cards, strict=True):
            ways = np.minimum(ways * np.where(row < 0, card, 1), 1e30)
        ranked = np.argsort(ways / weights, kind="stable")
        listed = (ways <= WAYS_PER_ROW * weights) | zeros
        listed[ranked[np.cumsum(ways[ranked]) * len(cards) <= CHEAP_CELLS]] = True
        self.cells = float(np.where(listed, ways, weights).sum()) * len(cards)
        if self.cells > MOST_CELLS:
            advice = "Use a prior with no zeros, or fit" if zeros else "Fit"
            raise TooLarge(
                f"Intervals would redraw {self.cells:,.0f} cells in each sweep over the incomplete rows, and the limit "
                f"is {MOST_CELLS:,}. {advice} fewer such rows, or fewer variables."
            )
        self._network, self._starts = network, np.cumsum([0, *(table.size for table in network.tables)])
        self._groups = [
            (weights[chosen].astype(np.int64), self._entries(codes[:, chosen], int(size)))
            for size in np.unique(ways[listed])
            for chosen in [listed & (ways == size)]
        ]
        self._loose = np.repeat(codes[:, ~listed], weights[~listed].astype(np.int64), axis=1)
        self._gaps, self._ones = np.ascontiguousarray(self._loose.T < 0), np.ones(self._loose.shape[1])
        tables = [Group(np.array([scope]), x[None]) for scope, x in zip(network.scopes, network.tables, strict=True)]
        self._flat = LogModel(cards, tables, 0.0, str).flat

    def _entries(self, codes: Array, ways: int) -> tuple[scipy.sparse.csr_array, scipy.sparse.csc_array]:
        """Which entries of the CPDs each completion of each case uses, and the transpose."""
        network, rest, filled = self._network, np.tile(np.arange(ways), codes.shape[1]), []
        for row, card in zip(np.repeat(codes, ways, axis=1), network.cards, strict=True):
            rest, state = np.divmod(rest, np.where(row < 0, card, 1))
            filled.append(np.where(row < 0, state, row))
        used = np.column_stack(
            [
                start + np.ravel_multi_index([filled[variable] for variable in scope], table.shape)
                for start, scope, table in zip(self._starts, network.scopes, network.tables, strict=False)
            ]
        )
        bounds = np.arange(0, used.size + 1, used.shape[1])
        matrix = scipy.sparse.csr_array((np.ones(used.size), used.ravel(), bounds), (len(used), self._starts[-1]))
        return matrix, matrix.T

    def tables(self, entries: Array) -> list[Array]:
        """Views of each CPD's part of the entries."""
        parts = zip(self._starts, self._starts[1:], self._network.tables, strict=False)
        return [entries[start:end].reshape(table.shape) for start, end, table in parts]

    def start(self, logs: Array, rng: np.random.Generator) -> Array:
        """A chain's rows, filled by an exact draw: cells that nearly decide each other are slow to leave a bad one."""
        codes, everything = self._loose.copy(), range(len(self._loose))
        if codes.size:
            unknown = np.flatnonzero(self._gaps.any(axis=0)).tolist()
            cases = Cases(self._network, everything, set(everything).difference(unknown), beliefs="variables")
            shared = cases.pack(self.tables(np.exp(np.maximum(logs, -100))))
            for slot, variable in enumerate(unknown):
                rows = np.flatnonzero(self._gaps[:, variable])
                for part, _, (_, *beliefs) in cases.slices(codes[:, rows], shared):
                    below = beliefs[slot].cumsum(axis=0)[:-1] < rng.random(part.stop - part.start)
                    codes[variable, rows[part]] = below.sum(axis=0)
        return np.ascontiguousarray(codes.T)

    def redraw(self, rows: Array, logs: Array, rng: np.random.Generator) -> Array:
        """Fill the cells again, changing ``rows`` in place, and count the entries that all the cases then use."""
        logs, counts = np.maximum(logs, IMPOSSIBLE), np.zeros(len(logs))
        for weights, (matrix, transposed) in self._groups:
            scores = (matrix @ logs).reshape(len(weights), -1)
            top = scores.max(axis=1, keepdims=True)
            if top.min() <= IMPOSSIBLE:
                raise NotApplicable(
                    "The prior's zeros rule out a row with empty cells. Fit with a prior that allows it."
                )
            chances = np.exp(scores - top)
            counts += transposed @ rng.multinomial(weights, chances / chances.sum(axis=1, keepdims=True)).ravel()
        if len(rows):
            counting.redraw(self._flat._replace(logs=logs), rows, self._gaps, rng)
            block, network = Block(np.ascontiguousarray(rows.T), self._ones), self._network
            counts += np.concatenate([counting.count(block, scope, network.cards).ravel() for scope in network.scopes])
        return counts
