"""A Bayesian network as a file gives it, piece by piece, with the line of each piece."""

import math
from collections.abc import Callable, Sequence, Sized

import numpy as np

from suite.core.arguments import not_one
from suite.core.arrays import Array
from suite.core.errors import SuiteError, TooLarge, counted, listing, shown, unknown
from suite.core.names import Label
from suite.graphs.formats.scanning import refusal
from suite.graphs.model.building import bayesian
from suite.graphs.model.influence import Diagram, diagram
from suite.graphs.model.network import Model
from suite.prob.factor import MAX_ENTRIES, refuse_large

MAX_STATES = 1_000_000  # Of all the variables together.


def unsupported(line: int, construct: str, name: str) -> SuiteError:
    return refusal(
        line,
        f"{shown(name)} is {construct}, which is not supported. Discrete chance nodes are read from every format, and "
        "decisions and utilities from XDSL, XMLBIF and NET.",
    )


class Builder:
    """Declare the variables, then ``link`` each to its parents and ``fill`` its table."""

    def __init__(self) -> None:
        self.states: dict[Label, Sequence[Label]] = {}
        self._parents: dict[Label, Sequence[Label]] = {}
        self._shapes: dict[Label, tuple[int, ...]] = {}
        self._tables: dict[Label, Array] = {}
        self._lines: dict[Label, int] = {}
        self._line_of: dict[Label, Callable[[int], int] | None] = {}
        self._state_count = self._entries = 0
        self._decisions: dict[tuple[Label, ...], Sequence[Label]] = {}
        self._utilities: dict[tuple[Label, ...], Array] = {}

    def declare(self, name: Label, states: Sequence[Label], line: int) -> None:
        self._state_count += len(states)
        if self._state_count > MAX_STATES:
            raise TooLarge(
                f"Line {line}: The variables have more than {MAX_STATES:,} states in all, which is the limit."
            )
        if name == "":
            raise refusal(line, "A variable has no name.")
        if name in self.states:
            raise refusal(line, f"Variable {shown(name)} is declared twice, first on line {self._lines[name]}.")
        if not states or len(distinct := set(states)) < len(states) or "" in distinct:
            raise refusal(line, f"Variable {shown(name)} needs states with different names, not [{listing(states)}].")
        self.states[name], self._lines[name] = states, line

    def reserve(self, scope: Sequence[Label], line: int) -> tuple[int, ...]:
        """The shape of a table over these variables, once it is known to fit."""
        for name in scope:
            if name not in self.states:
                raise refusal(line, unknown("variable", name, self.states))
        if len(set(scope)) < len(scope):
            raise refusal(line, f"A table names a variable twice: {listing(scope)}.")
        shape = tuple(len(self.states[name]) for name in scope)
        refuse_large(shape, f"Line {line}: The file")
        self._entries += math.prod(shape)
        if self._entries > MAX_ENTRIES:
            raise TooLarge(
                f"Line {line}: The tables have more than {MAX_ENTRIES:,} entries in all, which is the limit."
            )
        return shape

    def link(self, child: Label, parents: Sequence[Label], line: int) -> tuple[int, ...]:
        """Set a variable's parents, and give the shape of its table."""
        if child in self._parents:
            raise refusal(line, f"Variable {shown(child)} has two tables. The first is on line {self._lines[child]}.")
        self._shapes[child] = self.reserve([*parents, child], line)
        self._parents[child], self._lines[child] = parents, line
        return self._shapes[child]

    def fill(self, child: Label, values: Sequence[float] | Array, line_of: Callable[[int], int] | None = None) -> None:
        """Set a table from a flat list, in which the child's state changes fastest and then its last parent's.

        ``line_of`` gives the line of a row, should that row be refused.
        """
        require_count(values, math.prod(self._shapes[child]), f"The table of {shown(child)}", self._lines[child])
        self._tables[child] = np.asarray(values, dtype=float).reshape(self._shapes[child])
        self._line_of[child] = line_of

    def decision(self, name: Label, parents: Sequence[Label], line: int) -> None:
        """Make a declared variable a decision, taken when its parents are known."""
        for parent in parents:
            self.reserve([parent, name], line)
        self._decisions[name, *parents] = self.states[name]
        self._tables[name] = np.full(len(self.states[name]), 1 / len(self.states[name]))

    def utility(self, name: Label, parents: Sequence[Label], values: Sequence[float] | Array, line: int) -> None:
        """Add a utility, in whose values the last parent changes fastest."""
        if name == "" or name in self._lines:
            raise refusal(line, f"A utility needs a name of its own, not {shown(name)}.")
        shape, self._lines[name] = self.reserve(parents, line), line
        require_count(values, math.prod(shape), f"The table of {shown(name)}", line)
        self._utilities[name, *parents] = np.reshape(values, shape)

    def model(self, name: str, last_line: int) -> Model | Diagram:
        """A decision network if there are decisions. With none, utilities change nothing, and are left out."""
        network = self.network(name, last_line)
        if self._decisions and not self._utilities:
            node = next(iter(self._decisions))[0]
            raise refusal(self._lines[node], f"{shown(node)} is a decision node, but the file has no utility node.")
        return diagram(network, self._decisions, self._utilities) if self._decisions else network

    def case(self, child: Label, row: int) -> str:
        """A row of a table, as a message names it."""
        indices = map(int, np.unravel_index(row, self._shapes[child][:-1]))
        given = ", ".join(
            f"{name} = {self.states[name][at]}" for name, at in zip(self._parents[child], indices, strict=True)
        )
        return shown(child) + (given and f" given {given}")

    def network(self, name: str, last_line: int, advice: str = "") -> Model:
        if not self.states:
            raise refusal(last_line, "The file ends with no variable declared. It may be cut short.")
        if absent := [variable for variable in self.states if variable not in self._tables]:
            raise refusal(last_line, f"The file ends with no table for {listing(absent, 5)}. It may be cut short.")
        try:
            # 'unknown' is what published files, and ours, call a network that has no name.
            return bayesian(self.states, self._parents, self._tables, "" if name == "unknown" else name)
        except SuiteError:
            self._refuse_bad_sum(advice)
            raise

    def _refuse_bad_sum(self, advice: str) -> None:
        """Find the line of a row that the model refused. Valid files don't pay for the search."""
        for child, table in self._tables.items():
            with np.errstate(over="ignore"):
                sums = table.sum(axis=-1).ravel()
            if (bad := not_one(sums)).any():
                row = int(bad.argmax())
                line = line_of(row) if (line_of := self._line_of[child]) else self._lines[child]
                raise refusal(
                    line, f"The probabilities of {self.case(child, row)} sum to {sums[row]:.6g}, not 1.{advice}"
                )


def first_fastest(values: Sequence[float] | Array, shape: tuple[int, ...], axes: int) -> Array:
    """The table of this shape, from values in which the first so many axes come in reverse."""
    order = (*reversed(range(axes)), *range(axes, len(shape)))
    return np.reshape(values, [shape[axis] for axis in order]).transpose(order)


def are_distributions(table: Array) -> bool:
    with np.errstate(over="ignore"):
        return not not_one(table.sum(axis=-1)).any()


def require_count(values: Sized, count: int, what: str, line: int) -> None:
    if len(values) != count:
        raise refusal(line, f"{what} needs {counted(count, 'value')}, not {len(values):,}.")
