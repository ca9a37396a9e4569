"""A table as state codes, with the states found or checked along the way."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from suite.core.arguments import finite, whole
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import SuiteError, listing, shown, unknown
from suite.core.names import Label, Names, as_list, label, several
from suite.core.parts import Parts
from suite.data import TableLike, Wanted
from suite.data.encoding import kinds
from suite.data.encoding.bins import Bins, bin_names, fine_edges
from suite.data.parsing.numbers import GLANCE
from suite.data.sources.frames import in_pandas
from suite.data.table.columns import Columns
from suite.data.table.reading import read_parts
from suite.graphs.model.cells import coded, with_bins
from suite.graphs.model.fitted import Rows
from suite.graphs.model.network import bins_of
from suite.prob.factor import ByLabel, States, checked_states

Weights: TypeAlias = str | ArrayLike | None
Binned: TypeAlias = int | ByLabel[int | Iterable[float]] | None
USUAL_BINS, MOST_BINS, FINE_BINS = 10, 100, 60
MOST_SAMPLED = 2**18  # The rows that place a measurement's fine edges.
FEWEST_QUANTILES, MOST_QUANTILES, ALL_QUANTILES = 3, 15, 150  # Of one bin, and of a measurement.
NO_WEIGHT = "Every row has a weight of 0, so there is nothing to learn from."
ROWS_PER_STATE = 30  # With this many, a state that is seen once looks like a slip.


class Block(NamedTuple):
    """A row of codes per variable, with -1 for an empty cell, and a weight per case."""

    codes: Array
    weights: Array

    def distinct(self) -> Block:
        """Equal cases merged."""
        if not self.codes.size:
            return self
        keys, room = np.zeros(len(self.weights), np.int64), 1
        for row, radix in zip(self.codes, (self.codes.max(axis=1).astype(int) + 2).tolist(), strict=True):
            if room * radix >= 2**62:  # The cases' ranks so far take fewer digits.
                found, keys = np.unique(keys, return_inverse=True)
                if (room := len(found)) == len(keys):
                    break
            keys *= radix
            keys += row
            room *= radix
        found, member = np.unique(keys, return_inverse=True)
        chosen = np.empty(len(found), np.intp)
        chosen[member] = np.arange(len(member))
        return Block(self.codes.take(chosen, axis=1), np.bincount(member, self.weights))

    def merged(self, cuts: Mapping[int, Array], cards: Sequence[int]) -> Block:
        """With some variables' states merged. A cut at k parts the states k and k + 1."""
        codes = self.codes.copy()
        for at, own in cuts.items():
            codes[at] = merged_codes(codes[at], own, cards[at])
        return Block(codes, self.weights)

    @staticmethod
    def joined(blocks: Sequence[Block]) -> Block:
        return Block(np.hstack([block.codes for block in blocks]), np.concatenate([block.weights for block in blocks]))


def merged_codes(codes: Array, cuts: Array, card: int) -> Array:
    return np.asarray(np.append(np.searchsorted(cuts, np.arange(card)), -1).astype(codes.dtype).take(codes))


@dataclass(frozen=True)
class Records:
    """``blocks`` follow the order of ``states``. A hidden variable's cells are all empty.

    The measurements in ``most`` have fine bins, which are still to be merged into at most so many. Where any variable
    has bins, ``rows`` holds the raw values: all of them, or a sample of those that are on Dask's workers.
    """

    states: dict[Label, tuple[Label, ...]]
    blocks: Parts[Block]
    checks: tuple[Check, ...]
    missing: tuple[Label, ...]
    most: Mapping[int, int]
    rows: Rows | None

    @property
    def cards(self) -> list[int]:
        return list(map(len, self.states.values()))

    @classmethod
    def read(
        cls,
        table: TableLike,
        variables: Sequence[Label] | None,
        known: States,
        hidden: Sequence[Label] = (),
        weights: Weights = None,
        missing: Names = (),
        bins: Binned = None,
        exclude: Names = (),
        every_number: int = 0,
    ) -> Records:
        """Read these variables, or all the columns. ``known`` gives the states of some, and the rest are found.

        With ``every_number``, each column of numbers gets about so many fine bins, however few its values.
        """
        table, weights = with_weights(table, weights)
        usual, own, listed = _bins_asked(bins)
        known = {**known, **listed}
        seen = [name for name in ([*known, *own] if variables is None else variables) if name not in hidden]
        if variables is not None and not seen:
            raise SuiteError("Name one or more variables that have a column in the table.")
        if stray := [name for name in (*own, *listed) if name not in seen]:
            raise unknown("variable", stray[0], seen, "in bins=")
        if weights is not None and weights in map(label, seen):
            raise SuiteError(f"Column {shown(weights)} can't be both the weights and a variable.")
        marks, weighted = tuple(dict.fromkeys(several(missing))), as_list(weights)
        wanted = Wanted([*map(label, seen)], weighted, (), weighted, marks, skipped=[*map(label, several(exclude))])
        measured = [name for name in (*bins_of(known), *own) if name in seen]
        short = all(len(x) <= GLANCE / 2 for x in known.values())
        parts = read_parts(table, with_bins(replace(wanted, others=variables is None, glance=short), measured))
        open_ended = {*(variables or [None])} - {*known, *own}
        found = {x.name: x for x in parts.total(kinds.profiles)} if open_ended else {}
        checks = list[Check]()
        if variables is None:
            names, checks = kinds.variables(found.values(), [*map(label, seen)], as_states=True)
            variables = [next((v for v in seen if label(v) == name), name) for name in names]
        states, most = dict[Label, tuple[Label, ...]](), {}
        for at, name in enumerate(variables):
            if name in own or (name not in known and _measured(found[label(name)], every_number > 0)):
                states[name], most[at] = bin_names([]), own.get(name, usual)
            else:
                states[name] = known[name] if name in known else found[label(name)].states()
                checks += [] if name in known else _doubts(found[label(name)], weights is not None)
        if further := [variables[at] for at in most if variables[at] not in measured]:
            labels, measured = [label(name) for name in variables if name not in hidden], [*measured, *further]
            parts = read_parts(table, with_bins(replace(wanted, labels=labels), measured))
        return cls._coded(
            parts, checked_states(states), set(hidden), weights, measured, most, tuple(checks), marks, every_number
        )

    @classmethod
    def _coded(
        cls,
        parts: Parts[Columns],
        states: dict[Label, tuple[Label, ...]],
        hidden: set[Label],
        weights: str | None,
        measured: Sequence[Label],
        most: Mapping[int, int],
        checks: tuple[Check, ...],
        marks: tuple[Label, ...],
        fine: int,
    ) -> Records:
        names = list(states)
        if not measured:
            return cls(states, parts.apply(_block, states, hidden, weights, {}), checks, marks, {}, None)
        step = math.ceil(sum(parts.gather(len)) / MOST_SAMPLED)
        if most:
            unbinned = {names[at]: states[names[at]] for at in most}
            sample = _sample(parts, unbinned, set(), weights, list(unbinned), step)
            sample = sample if parts.remote else sample.every(step)
            for (name, limit), values in zip(
                zip(unbinned, most.values(), strict=True), sample.values.values(), strict=True
            ):
                if np.isnan(values).all():
                    raise SuiteError(f"Column {shown(name)} has no numbers to make bins from.")
                states[name] = bin_names(fine_edges(values, sample.weights, fine or max(FINE_BINS, limit)))
        rows = _sample(parts, states, hidden, weights, measured, step)
        if not parts.remote:
            return cls(states, Parts([Block(rows.codes, rows.weights)]), checks, marks, most, rows)
        binned = bins_of({name: states[name] for name in measured})
        return cls(states, parts.apply(_block, states, hidden, weights, binned), checks, marks, most, rows)

    def merged_states(self, cuts: Mapping[int, Array]) -> dict[Label, tuple[Label, ...]]:
        """With only these of each measurement's fine edges."""
        kept = {name: cuts[at] for at, name in enumerate(self.states) if at in cuts}
        fine = bins_of({name: self.states[name] for name in kept})
        return self.states | {name: bin_names(bins.edges[kept[name]]) for name, bins in fine.items()}

    def merged(self, cuts: Mapping[int, Array]) -> Records:
        if not cuts or not self.rows:
            return self
        states, cards = self.merged_states(cuts), self.cards
        rows = replace(self.rows, codes=Block(self.rows.codes, self.rows.weights).merged(cuts, cards).codes)
        local = Parts[Block]([Block(rows.codes, rows.weights)])
        blocks = self.blocks.apply(Block.merged, cuts, cards) if self.blocks.remote else local
        return replace(self, states=states, blocks=blocks, most={}, rows=rows)

    def label_rows(self) -> Rows:
        """The rows of a table that has no measurement."""
        return Rows(*Block.joined(self.blocks.gather(Block.distinct) if self.blocks.remote else self.blocks.items), {})

    def quantiles(self) -> dict[Label, Array]:
        """For each measurement, evenly spread values of each of its bins. A bin with no values has NaN."""
        if not self.rows:
            return {}
        rows, names = self.rows.every(math.ceil(len(self.rows.weights) / MOST_SAMPLED)), list(self.states)
        found = {}
        for at, values in rows.values.items():
            order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
            if len(order):
                mass = np.bincount(rows.codes[at, order], rows.weights[order], len(self.states[names[at]]))[:, None]
                count = np.clip(ALL_QUANTILES // len(mass), FEWEST_QUANTILES, MOST_QUANTILES)
                levels = mass.cumsum(axis=0) - mass * (np.arange(count, 0, -1) - 0.5) / count
                places = np.searchsorted(rows.weights[order].cumsum(), levels).clip(max=len(order) - 1)
                found[names[at]] = np.where(mass > 0, values[order][places], np.nan)
        return found


def with_weights(table: TableLike, weights: Weights) -> tuple[TableLike, str | None]:
    """A table that has its weights as a column, and that column's name."""
    if weights is None or isinstance(weights, str):
        return table, weights
    table = in_pandas(table)
    if not isinstance(table, pd.DataFrame) or np.shape(weights) != (len(table),):
        raise SuiteError("weights is the name of a column, or a number for each row of a DataFrame.")
    return table.assign(**{"(weights)": np.asarray(weights)}), "(weights)"


def _bins_asked(bins: Binned) -> tuple[int, dict[Label, int], dict[Label, tuple[Label, ...]]]:
    """The most bins as a rule, the most for some columns, and the states of those whose edges are given."""
    if not isinstance(bins, Mapping):
        return USUAL_BINS if bins is None else whole(bins, "bins", 2, MOST_BINS), {}, {}
    own, listed = {}, dict[Label, tuple[Label, ...]]()
    for name, asked in bins.items():
        if not isinstance(asked, Iterable):
            own[name] = whole(asked, f"The number of bins of {shown(name)}", 2, MOST_BINS)
            continue
        edges = [finite(x, f"An edge of {shown(name)}") for x in asked if x not in (-math.inf, math.inf)]
        if edges != sorted({*edges}):
            raise SuiteError(f"The edges of {shown(name)} must rise, and {listing(edges)} don't.")
        listed[name] = bin_names(edges)
    return USUAL_BINS, own, listed


def _measured(column: kinds.Profile, every_number: bool) -> bool:
    return column.needs_bins or (every_number and column.plain_numbers)


def _doubts(column: kinds.Profile, weighted: bool) -> list[Check]:
    uses, found = column.counts, []
    lone = [state for state, count in uses.items() if count == 1]
    if lone and not weighted and not column.declared and sum(uses.values()) >= ROWS_PER_STATE * len(uses):
        found.append(f"Only one row has {listing(lone, 4)} in column {shown(column.name)}. Correct any that is a slip.")
    if len(uses) == 1:
        found.append(f"Column {shown(column.name)} is always {listing(uses)}, so the network will take no other value.")
    return [*column.doubts(), *(Check("states", False, message) for message in found)]


def _block(
    part: Columns, states: States, hidden: set[Label], weighted: str | None, bins: Mapping[Label, Bins]
) -> Block:
    codes = np.full((len(states), len(part)), -1, np.int8 if max(map(len, states.values())) < 128 else np.int32)
    for row, (name, listed) in zip(codes, states.items(), strict=True):
        if name not in hidden:
            row[:] = coded(part, name, listed, bins)
    if weighted is None:
        return Block(codes, np.ones(len(part)))
    part.require(weighted, (weights := part.numbers[weighted]) >= 0, "which is a negative weight")
    return Block(np.ascontiguousarray(codes[:, weights > 0]), weights[weights > 0].astype(float))


def _rows(
    part: Columns, states: States, hidden: set[Label], weighted: str | None, bins: Mapping[Label, Bins], step: int
) -> Rows:
    kept = slice(None) if weighted is None else part.numbers[weighted] > 0
    values = {at: part.numbers[label(name)][kept].astype(float) for at, name in enumerate(states) if name in bins}
    return Rows(*_block(part, states, hidden, weighted, bins), values).every(step)


def _sample(
    parts: Parts[Columns], states: States, hidden: set[Label], weighted: str | None, binned: Sequence[Label], step: int
) -> Rows:
    """All the rows, or one in every ``step`` where they are elsewhere."""
    bins = bins_of({name: states[name] for name in binned})
    rows = Rows.joined(parts.gather(_rows, states, hidden, weighted, bins, step if parts.remote else 1))
    if not len(rows.weights):
        raise SuiteError(NO_WEIGHT)
    return rows
