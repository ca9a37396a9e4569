"""A table's measurements as floats, with NaN for an empty cell."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from suite.core.arguments import whole
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import SuiteError, listing, shown
from suite.core.names import Label, Names, as_list, label, several
from suite.core.parts import Parts
from suite.data import TableLike, Wanted
from suite.data.encoding import kinds
from suite.data.parsing.numbers import values_of
from suite.data.table.columns import Columns
from suite.data.table.reading import read_parts
from suite.graphs.gaussian.model import MAX_VARIABLES
from suite.graphs.learning.records import NO_WEIGHT, Weights, with_weights

BATCH_CELLS = 2**22
LABELS = (
    "A Gaussian network takes only numbers. If the column holds labels, leave it out, code it as 0 and 1, or use the "
    "discrete kind. If that cell is empty, say so with missing=."
)


class Rows(NamedTuple):
    """A row of values per variable, and a weight per case."""

    values: Array
    weights: Array

    def where(self, chosen: Array) -> Rows:
        return self if chosen.all() else Rows(np.compress(chosen, self.values, axis=1), self.weights[chosen])

    def whole(self, variables: Sequence[int] | None = None) -> Rows:
        """These variables, or all, in the rows where none of them is empty."""
        values = self.values if variables is None else self.values[list(variables)]
        return Rows(values, self.weights).where(np.asarray(~np.isnan(values).any(axis=0)))

    @staticmethod
    def joined(parts: Sequence[Rows]) -> Rows:
        return Rows(np.hstack([part.values for part in parts]), np.concatenate([part.weights for part in parts]))


@dataclass(frozen=True)
class Measurements:
    """``parts`` follow the order of ``names``, and stay where they are. Rows with a weight of 0 are left out."""

    names: tuple[Label, ...]
    parts: Parts[Rows]
    checks: tuple[Check, ...]
    missing: tuple[Label, ...]

    def gathered(self) -> Rows:
        """All the rows, in this process."""
        return Rows.joined(self.parts.gather(Rows._make))


def read_measurements(
    table: TableLike,
    variables: Sequence[Label] | None = None,
    weights: Weights = None,
    missing: Names = (),
    exclude: Names = (),
) -> Measurements:
    """Read these variables or, with None, every column of numbers that varies. A check names the others."""
    table, weights = with_weights(table, weights)
    marks, weighted, checks = tuple(dict.fromkeys(several(missing))), as_list(weights), list[Check]()
    if variables is None:
        variables, checks = _measured(
            table, Wanted((), weighted, missing=marks, skipped=[*map(label, several(exclude))])
        )
    columns = list(map(label, variables))
    if len(set(columns)) < whole(len(columns), "The number of variables", 1, MAX_VARIABLES):
        raise SuiteError(f"The variables need different names, not [{listing(variables)}].")
    if weights in columns:
        raise SuiteError(f"Column {shown(weights)} can't be both the weights and a variable.")
    parts = read_numbers(table, Wanted((), [*columns, *weighted], (), weighted, marks)).apply(_rows, columns, weights)
    if not any(parts.gather(_size)):
        raise SuiteError(NO_WEIGHT)
    return Measurements(tuple(variables), parts, tuple(checks), marks)


def read_numbers(table: TableLike, wanted: Wanted) -> Parts[Columns]:
    try:
        return read_parts(table, replace(wanted, rows=min(wanted.rows, BATCH_CELLS // len(wanted.numbers))))
    except SuiteError as error:
        if not str(error).endswith("is not a number."):
            raise
        raise SuiteError(f"{error} {LABELS}") from None


def stacked(part: Columns, columns: Sequence[str]) -> Array:
    return np.array([part.numbers[name] for name in columns], dtype=float)


def _measured(table: TableLike, wanted: Wanted) -> tuple[list[Label], list[Check]]:
    wanted = replace(wanted, others=True, glance=True)
    found: list[kinds.Profile] = read_parts(table, wanted).total(kinds.profiles)
    reasons = {column.name: _left_out(column) for column in found}
    notes = [f"{shown(x.name)} ({reasons[x.name]})" for x in found if reasons[x.name] and not x.incidental]
    listed = ", ".join(notes[:10]) + f" and {len(notes) - 10:,} more" * (len(notes) > 10)
    if all(reasons.values()):
        raise SuiteError(f"A Gaussian network needs columns of numbers that vary, and the table has only {listed}.")
    check = Check(
        "columns",
        False,
        f"Left out: {listed}. A Gaussian network takes only numbers. To use yes and no as 1 and 0, name the columns.",
    )
    return [name for name, reason in reasons.items() if not reason], [check] if notes else []


def _left_out(column: kinds.Profile) -> str:
    if not column.counts:
        return "empty"
    if column.unused or not column.numeric:
        return column.unused or ("dates" if column.kind == "date" else "labels")
    values = values_of(list(column.counts))
    return "constant" * bool(np.nanmin(values) == np.nanmax(values))


def _rows(part: Columns, columns: Sequence[str], weighted: str | None) -> Rows:
    if weighted is None:
        return Rows(stacked(part, columns), np.ones(len(part)))
    part.require(weighted, (weights := part.numbers[weighted]) >= 0, "which is a negative weight")
    return Rows(stacked(part, columns), weights.astype(float)).where(weights > 0)


def _size(rows: Rows) -> int:
    return len(rows.weights)
