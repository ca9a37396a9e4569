"""A table as state codes, with the states found or checked along the way."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import SuiteError, listing, shown
from suite.core.names import Label, Names, as_list, label, several
from suite.core.parts import Parts
from suite.data import TableLike, Wanted
from suite.data.encoding import kinds
from suite.data.encoding.labels import encode
from suite.data.sources.frames import in_pandas
from suite.data.table.columns import Columns
from suite.data.table.reading import read_parts
from suite.prob.factor import States, checked_states

Weights: TypeAlias = str | ArrayLike | None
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
        cases = np.ascontiguousarray(self.codes.T)
        keys = cases.view(np.dtype((np.void, cases.strides[0] if len(cases) > 1 else cases.nbytes))).ravel()
        _, first, member = np.unique(keys, return_index=True, return_inverse=True)
        return Block(np.ascontiguousarray(self.codes[:, first]), np.bincount(member, self.weights))

    @staticmethod
    def joined(blocks: Sequence[Block]) -> Block:
        return Block(np.hstack([block.codes for block in blocks]), np.concatenate([block.weights for block in blocks]))


@dataclass(frozen=True)
class Records:
    """``blocks`` follow the order of ``states``. A hidden variable's cells are all empty."""

    states: dict[Label, tuple[Label, ...]]
    blocks: Parts[Block]
    checks: tuple[Check, ...]
    missing: tuple[Label, ...]

    @classmethod
    def read(
        cls,
        table: TableLike,
        variables: Sequence[Label] | None,
        known: States,
        hidden: Sequence[Label] = (),
        weights: Weights = None,
        missing: Names = (),
    ) -> Records:
        """Read these variables, or all the columns. ``known`` gives the states of some, and the rest are found."""
        if weights is not None and not isinstance(weights, str):
            table = in_pandas(table)
            if not isinstance(table, pd.DataFrame) or np.shape(weights) != (len(table),):
                raise SuiteError("weights is the name of a column, or a number for each row of a DataFrame.")
            table, weights = table.assign(**{"(weights)": np.asarray(weights)}), "(weights)"
        seen = [name for name in (known if variables is None else variables) if name not in hidden]
        if variables is not None and not seen:
            raise SuiteError("Name one or more variables that have a column in the table.")
        if weights is not None and weights in map(label, seen):
            raise SuiteError(f"Column {shown(weights)} can't be both the weights and a variable.")
        marks, weighted = tuple(dict.fromkeys(several(missing))), as_list(weights)
        parts = read_parts(table, Wanted([*map(label, seen)], weighted, (), weighted, marks, others=variables is None))
        found = {x.name: x for x in parts.total(kinds.profiles)} if {*(variables or [None])} - {*known} else {}
        states, checks = {}, list[Check]()
        if variables is None:
            names, checks = kinds.variables(found.values(), [*map(label, known)])
            variables = [next((v for v in known if label(v) == name), name) for name in names]
        for name in variables:
            states[name] = known[name] if name in known else found[label(name)].states()
            checks += [] if name in known else _doubts(found[label(name)], weights is not None)
        states = checked_states(states)
        return cls(states, parts.apply(_coded, states, set(hidden), weights), tuple(checks), marks)


def _doubts(column: kinds.Profile, weighted: bool) -> list[Check]:
    uses, found = column.counts, []
    lone = [state for state, count in uses.items() if count == 1]
    if lone and not weighted and not column.declared and sum(uses.values()) >= ROWS_PER_STATE * len(uses):
        found.append(f"Only one row has {listing(lone, 4)} in column {shown(column.name)}. Correct any that is a slip.")
    if len(uses) == 1:
        found.append(f"Column {shown(column.name)} is always {listing(uses)}, so the network will take no other value.")
    return [*column.doubts(), *(Check("states", False, message) for message in found)]


def _coded(part: Columns, states: Mapping[Label, Sequence[Label]], hidden: set[Label], weighted: str | None) -> Block:
    codes = np.full((len(states), len(part)), -1, np.int8 if max(map(len, states.values())) < 128 else np.int32)
    for row, (name, listed) in zip(codes, states.items(), strict=True):
        if name not in hidden:
            row[:] = encode(part.labels[label(name)], listed)
    if weighted is None:
        return Block(codes, np.ones(len(part)))
    part.require(weighted, (weights := part.numbers[weighted]) >= 0, "which is a negative weight")
    return Block(np.ascontiguousarray(codes[:, weights > 0]), weights[weights > 0])
