"""Scores and independence tests of labelled variables, from compiled counts.

Each state has a bit for each row, so a count is an AND and a popcount over 64 rows at a time. A row of weight 5 has one
bit in a word that counts once, and one in a word that counts four times. Large families and fractional weights are
counted row by row.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import scipy

from suite.core.arrays import Array
from suite.core.compiled import inlined, kernel
from suite.graphs.learning.counting import count
from suite.graphs.learning.records import Block
from suite.graphs.learning.search.scorer import Scorer

SCORES = ("bic", "aic", "bdeu", "k2")
BDEU, K2 = SCORES.index("bdeu"), SCORES.index("k2")
BDEU_STRENGTH = 10
LARGEST_FAMILY = 2**22
REFUSED = -1e100  # For each parent of a family that is too large, so that losing one is a gain.
MOST_PACKED_STATES, MOST_PACKED_CELLS, MOST_BITS_PER_ROW = 16, 512, 8
WORDS_PER_ROW = 4  # Counting one row takes about as long as this many words.
TABULATED = 2**16


class DiscreteScorer(Scorer):
    def __init__(self, block: Block, cards: Sequence[int], kind: str, resampled: bool = False) -> None:
        codes, weights = block
        if not weights.all():
            codes, weights = codes[:, weights > 0], weights[weights > 0]
        codes, weights = np.ascontiguousarray(codes), np.ascontiguousarray(weights, float)
        holed = codes.min(axis=1, initial=0) < 0
        empty = np.array([weights @ (row < 0) if gaps else 0.0 for row, gaps in zip(codes, holed, strict=True)])
        super().__init__(empty, weights, kind, resampled)
        self.cards, self._block, self._cards = cards, Block(codes, weights), np.array(cards, np.int64)
        sets, first, shifts = _packed(self._block, cards)
        whole_numbers = np.arange(min(self.rows + 1, TABULATED) if len(shifts) else 0, dtype=float)
        entropies = whole_numbers * np.log(whole_numbers.clip(1))
        self._data = (codes, weights, self._cards, holed, sets, first, shifts, entropies, SCORES.index(kind))

    def _measure(self, child: int, parents: Array, candidates: Array, whole: Array, exact: bool) -> Array:
        return _measure(*self._data, self._price, self.rows, child, parents, candidates, whole, exact)

    def _deviance(self, one: int, other: int, given: Sequence[int]) -> tuple[float, int]:
        """The G-test's. A table too large to count gives no evidence of dependence."""
        scope = [*given, one, other]
        shape = [self.cards[at] for at in scope]
        if math.prod(shape) > LARGEST_FAMILY:
            return 0.0, 0
        if self.holed:
            codes = self._block.codes[scope]
            n = count(Block(codes.clip(0), self.weights * (codes.min(axis=0) >= 0)), range(len(scope)), shape)
        else:
            n = count(self._block, scope, self.cards)
        n = n.reshape(-1, *shape[-2:])
        left, right = n.sum(axis=2), n.sum(axis=1)
        terms = [scipy.special.xlogy(x, x).sum() for x in (n, left.sum(axis=1), left, right)]
        freedom = ((left > 0).sum(axis=1) - 1).clip(0) @ ((right > 0).sum(axis=1) - 1).clip(0)
        return max(2 * (terms[0] + terms[1] - terms[2] - terms[3]), 0.0), int(freedom)

    def freedom(self, one: int, other: Array | int) -> Array | int:
        return np.asarray((self._cards[one] - 1) * (self._cards[other] - 1))

    def strata(self) -> tuple[Block, Sequence[int]]:
        return self._block, self.cards

    def reweighted(self, variables: Sequence[int], weights: Array) -> DiscreteScorer:
        block = Block(self._block.codes[list(variables)], weights)
        return DiscreteScorer(block, [self.cards[at] for at in variables], "bic", self.resampled)


def _packed(block: Block, cards: Sequence[int]) -> tuple[Array, Array, Array]:
    """The bit sets, where each variable's begin, and each word's power of 2. There are no words if they wouldn't pay.

    A variable's first set is the rows that have a value, and its states' follow unless they are too many.
    """
    codes, weights = block
    first = np.cumsum([0, *(1 + card * (card <= MOST_PACKED_STATES) for card in cards)], dtype=np.int64)
    copies = weights.clip(max=2**40).astype(np.int64)
    if (copies != weights).any() or np.bitwise_count(copies).sum() > MOST_BITS_PER_ROW * len(copies):
        return np.empty((first[-1], 0), np.uint64), first, np.empty(0, np.uint64)
    digits = [np.flatnonzero(copies >> digit & 1) for digit in range(int(copies.max(initial=1)).bit_length())]
    digits = [np.concatenate([rows, np.full(-len(rows) % 64, -1)]) for rows in digits]
    shifts = np.repeat(np.arange(len(digits), dtype=np.uint64), [len(rows) // 64 for rows in digits])
    rows = np.concatenate(digits)
    sets, padding = np.empty((first[-1], len(shifts)), np.uint64), np.flatnonzero(rows < 0)
    for column, start, stop in zip(codes, first, first[1:], strict=False):
        column = column.take(rows)
        column[padding] = -1
        sets[start] = np.packbits(column >= 0).view(np.uint64)
        states = np.arange(stop - start - 1, dtype=column.dtype)[:, None]
        sets[start + 1 : stop] = np.packbits(column == states, axis=1).view(np.uint64)
    return sets, first, shifts


@inlined
def _overlap(one: Array, row: int, other: Array, other_row: int, shifts: Array) -> float:
    """The weight of the rows in both sets. LLVM knows this way to count bits, and uses the processor's own."""
    total = np.uint64(0)
    for word in range(len(shifts)):
        x = one[row, word] & other[other_row, word]
        x -= (x >> np.uint64(1)) & np.uint64(0x5555555555555555)
        x = (x & np.uint64(0x3333333333333333)) + ((x >> np.uint64(2)) & np.uint64(0x3333333333333333))
        x = (x + (x >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
        total += ((x * np.uint64(0x0101010101010101)) >> np.uint64(56)) << shifts[word]
    return float(total)


@kernel
def _cell_sets(sets: Array, first: Array, cards: Array, scope: Array, whole: Array, cells: int) -> Array:
    """The rows in each cell of the family's table."""
    words = sets.shape[1]
    found, filled = np.empty((cells, words), np.uint64), 1
    for word in range(words):
        found[0, word] = sets[first[scope[0]], word]
    for variable in whole:
        for word in range(words):
            found[0, word] &= sets[first[variable], word]
    for axis in range(len(scope) - 1, -1, -1):
        variable = scope[axis]
        for state in range(cards[variable] - 1, -1, -1):
            rows = first[variable] + 1 + state
            for cell in range(filled):
                if state:
                    for word in range(words):
                        found[state * filled + cell, word] = found[cell, word] & sets[rows, word]
                else:  # Written in place, a plain assignment wouldn't be vectorised.
                    for word in range(words):
                        found[cell, word] &= sets[rows, word]
        filled *= cards[variable]
    return found


@kernel
def _row_cells(codes: Array, cards: Array, scope: Array, whole: Array, cells: int) -> Array:
    """Each row's cell in the family's table, or one past the last if it isn't whole."""
    found, signs = np.zeros(codes.shape[1], np.uint32), np.zeros(codes.shape[1], codes.dtype)
    for variable in scope:
        column, card = codes[variable], np.uint32(cards[variable])
        for row in range(len(found)):
            found[row] = found[row] * card + np.uint32(column[row])
            signs[row] |= column[row]
    for variable in whole:
        for row in range(len(found)):
            signs[row] |= codes[variable, row]
    for row in range(len(found)):
        found[row] = cells if signs[row] < 0 else found[row]
    return found


@inlined
def _term(n: float, entropies: Array) -> float:
    if n < len(entropies):
        return entropies[np.uint32(n)]  # type: ignore[no-any-return]
    return n * math.log(n) if n > 0 else 0.0


@kernel
def _fit(
    counts: Array, cases: int, card: int, entropies: Array, kind: int, price: float, all_rows: float
) -> tuple[float, float, float]:
    """The score, log likelihood and weight of a table with a row for each case of the parents."""
    likelihood, marginal, rows = 0.0, 0.0, 0.0
    alpha = BDEU_STRENGTH / (cases * card) if kind == BDEU else 1.0
    for case in range(cases):
        total = 0.0
        for state in range(card):
            n = counts[case * card + state]
            total += n
            likelihood += _term(n, entropies)
            if kind >= BDEU and n > 0:
                marginal += math.lgamma(n + alpha) - math.lgamma(alpha)
        rows += total
        likelihood -= _term(total, entropies)
        if kind >= BDEU and total > 0:
            marginal -= math.lgamma(total + alpha * card) - math.lgamma(alpha * card)
    if kind < BDEU:
        return likelihood - price * cases * (card - 1), likelihood, rows
    # A marginal likelihood's own penalty grows with the log of its rows, so the rest of the rows are added to it.
    price += max(math.log(all_rows / max(rows, 1.0)), 0.0) / 2
    return marginal - price * cases * (card - 1), likelihood, rows


@kernel
def _measure(
    codes: Array,
    weights: Array,
    cards: Array,
    holed: Array,
    sets: Array,
    first: Array,
    shifts: Array,
    entropies: Array,
    kind: int,
    price: float,
    all_rows: float,
    child: int,
    parents: Array,
    candidates: Array,
    whole: Array,
    exact: bool,
) -> Array:
    found, scope, card = np.zeros((5, len(candidates))), np.empty(len(parents) + 1, np.int64), cards[child]
    cells, packed = 1, len(shifts) > 0
    for axis in range(len(scope)):
        scope[axis] = parents[axis] if axis < len(parents) else child
        cells = min(cells * cards[scope[axis]], LARGEST_FAMILY + 1)
        packed = packed and cards[scope[axis]] <= MOST_PACKED_STATES and cells <= MOST_PACKED_CELLS
    for at in range(len(candidates)):
        found[0, at], found[1, at] = REFUSED, REFUSED * (len(parents) + (candidates[at] != child))
    if cells > LARGEST_FAMILY:
        return found

    totals, cases = np.zeros(cells + 1), cells // card
    cell_sets, row_cells = np.empty((0, 0), np.uint64), np.empty(0, np.uint32)
    if packed:
        cell_sets = _cell_sets(sets, first, cards, scope, whole, cells)
        for cell in range(cells):
            totals[cell] = _overlap(cell_sets, cell, cell_sets, cell, shifts)
    else:
        row_cells = _row_cells(codes, cards, scope, whole, cells)
        for row in range(len(weights)):
            totals[row_cells[row]] += weights[row]
    occupied = np.count_nonzero(totals)
    base = _fit(totals, cases, card, entropies, kind, price, all_rows)

    for at in range(len(candidates)):
        other = candidates[at]
        states, before, after = cards[other], base, base
        if other != child:
            hopeless = kind < BDEU and not exact and price * cases * (states - 1) * (card - 1) > -base[1]
            if hopeless or cells * states > LARGEST_FAMILY:
                continue
            # The candidate is the first axis. A last slab takes the rows that are not whole.
            counts, counted = np.zeros((states + 1) * cells), states - (not holed[other])
            quicker = occupied * counted * len(shifts) < WORDS_PER_ROW * len(weights)
            if packed and states <= MOST_PACKED_STATES and quicker:
                for cell in range(cells):
                    left = totals[cell]
                    for state in range(counted):
                        if left > 0:
                            n = _overlap(cell_sets, cell, sets, first[other] + 1 + state, shifts)
                            counts[state * cells + cell] = n
                            left -= n
                    counts[counted * cells + cell] = left
            else:
                if not len(row_cells):
                    row_cells = _row_cells(codes, cards, scope, whole, cells)
                column = codes[other]
                for row in range(len(weights)):
                    counts[np.uint32(_slot(column[row], row_cells[row], states, cells))] += weights[row]
            after = _fit(counts, cases * states, card, entropies, kind, price, all_rows)
            if holed[other]:
                for entry in range(cells, states * cells):
                    counts[entry % cells] += counts[entry]
                before = _fit(counts, cases, card, entropies, kind, price, all_rows)
        found[0, at], found[1, at] = after[0] - before[0], after[0]
        found[2, at], found[3, at], found[4, at] = after[1] - before[1], after[1], after[2]
    return found


@inlined
def _slot(state: int, cell: int, states: int, cells: int) -> int:
    return states * cells if (state < 0) | (cell == cells) else state * cells + cell
