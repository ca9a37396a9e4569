"""Counts of each factor's entries, and their expected values where cells are empty."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import scipy

from suite.core.arrays import Array
from suite.core.compiled import kernel
from suite.core.parts import Parts
from suite.graphs.inference.exact.cases import Cases
from suite.graphs.inference.exact.rowwise import Rowwise, cheaper
from suite.graphs.learning.records import Block
from suite.graphs.model.logs import Flat
from suite.graphs.model.network import Model

STRETCH = 4096


@kernel
def _count(codes: Array, weights: Array, scope: Array, shape: Array, counts: Array) -> None:
    entries = np.empty(STRETCH, np.uint32)
    for start in range(0, len(weights), STRETCH):
        part = weights[start : start + STRETCH]
        entries[:] = 0
        for axis in range(len(scope)):
            row, card = codes[scope[axis], start : start + STRETCH], np.uint32(shape[axis])
            for i in range(len(row)):
                entries[i] = entries[i] * card + np.uint32(row[i])
        for i in range(len(part)):
            counts[entries[i]] += part[i]


def count(block: Block, scope: Sequence[int], cards: Sequence[int]) -> Array:
    """The table of counts over a scope in which no cell is empty."""
    shape = [cards[variable] for variable in scope]
    counts = np.zeros(math.prod(shape))
    _count(block.codes, block.weights, np.array(scope, np.int64), np.array(shape, np.int64), counts)
    return counts.reshape(shape)


def complete_counts(block: Block, network: Model) -> list[Array]:
    """Each factor's counts over the cases with no empty cell, then the weight of all cases and of the empty cells."""
    whole, empty = block, 0.0
    if block.codes.min(initial=0) < 0:
        gaps = (block.codes < 0).sum(axis=0)
        whole, empty = (
            Block(np.ascontiguousarray(block.codes[:, gaps == 0]), block.weights[gaps == 0]),
            gaps @ block.weights,
        )
    return [*(count(whole, scope, network.cards) for scope in network.scopes), np.array([block.weights.sum(), empty])]


def incomplete(block: Block) -> Block:
    """The distinct cases that have an empty cell."""
    gaps = block.codes.min(axis=0) < 0
    return Block(block.codes[:, gaps], block.weights[gaps]).distinct()


class Gaps:
    """The E-step for one block. Factors that are always observed are counted once, and the plan covers the rest."""

    def __init__(self, block: Block, network: Model) -> None:
        certain = block.codes.min(axis=1, initial=0) >= 0
        self._open = [at for at, scope in enumerate(network.scopes) if not certain[list(scope)].all()]
        self._counts = [
            count(block, scope, network.cards) if certain[list(scope)].all() else np.zeros(table.shape)
            for scope, table in zip(network.scopes, network.tables, strict=True)
        ]
        seen = sorted({v for at in self._open for v in network.scopes[at] if block.codes[v].max() >= 0})
        plan = partial(Cases, network, seen, set(np.flatnonzero(certain)), beliefs="factors", factors=self._open)
        self._cases = cheaper(plan, network, self._open, block.codes)
        self._block = block if isinstance(self._cases, Rowwise) else Block(block.codes[seen], block.weights).distinct()

    def expect(self, tables: Sequence[Array]) -> list[Array]:
        """The expected counts of each factor, then the log of the cases' total mass."""
        counts, total = list(self._counts), log_mass(self._counts, tables)
        if isinstance(self._cases, Rowwise):
            mass, expected = self._cases.expect(*self._block, tables)
            total += float(mass @ self._block.weights)
            for at, own in zip(self._open, expected, strict=True):
                counts[at] = own
        elif self._open:
            for part, mass, (_, *beliefs) in self._cases.slices(self._block.codes, self._cases.pack(tables)):
                weights = self._block.weights[part]
                total += float(mass @ weights)
                for at, belief in zip(self._open, beliefs, strict=True):
                    counts[at] = counts[at] + (belief.reshape(-1, len(weights)) @ weights).reshape(belief.shape[:-1])
        return [*counts, np.array(total)]


def log_mass(counts: Sequence[Array], tables: Sequence[Array]) -> float:
    return float(sum(scipy.special.xlogy(n, table).sum() for n, table in zip(counts, tables, strict=True)))


def expected_counts(complete: Sequence[Array], gaps: Parts[Gaps], tables: Sequence[Array]) -> tuple[float, list[Array]]:
    """The log mass and the counts of all the cases."""
    *counts, total = gaps.total(Gaps.expect, tables)
    return float(total) + log_mass(complete, tables), [a + b for a, b in zip(complete, counts, strict=True)]


@kernel
def redraw(flat: Flat, cases: Array, gaps: Array, rng: np.random.Generator) -> None:
    """One Gibbs sweep over each case's gaps, in place. Cases are rows here, and ``flat.logs`` has no minus infinity."""
    cards, logs, first, factors, strides = flat.cards, flat.logs, flat.first, flat.factors, flat.strides
    entries, row = np.empty_like(flat.starts), np.empty(cards.max())
    for case in range(len(cases)):
        entries[:] = flat.starts
        for variable in range(len(cards)):
            for link in range(first[variable], first[variable + 1]):
                entries[factors[link]] += strides[link] * cases[case, variable]
        for variable in range(len(cards)):
            if gaps[case, variable]:
                old, new = np.int64(cases[case, variable]), 0
                for state in range(cards[variable]):
                    row[state] = -np.log(rng.standard_exponential())
                    for link in range(first[variable], first[variable + 1]):
                        row[state] += logs[entries[factors[link]] + strides[link] * (state - old)]
                    new = state if row[state] > row[new] else new
                for link in range(first[variable], first[variable + 1]):
                    entries[factors[link]] += strides[link] * (new - old)
                cases[case, variable] = new
