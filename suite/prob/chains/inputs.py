"""From a user's matrix or sequences to checked arrays."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TypeAlias, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from suite.core.arguments import non_negative, not_one
from suite.core.arrays import Array
from suite.core.errors import SuiteError, shown
from suite.core.names import Label, as_list, label, match
from suite.data import TableLike, Wanted
from suite.data.encoding.labels import encode, factorize
from suite.data.encoding.order import in_time
from suite.data.sources.frames import collected
from suite.data.table.reading import read
from suite.prob.chains.structure import Sparse
from suite.prob.factor import ByLabel, Factor, checked_states

Start: TypeAlias = Label | ByLabel[float] | pd.Series | Factor | Sequence[float] | Array
Transitions: TypeAlias = ByLabel[ByLabel[float] | float] | TableLike | ArrayLike | sparse.sparray | sparse.spmatrix
BARE = "(states)"
NO_TRANSITIONS = "There are no transitions to count: a sequence needs two states in a row."


class StateNames:
    """A chain's states, and the way from a name to a position."""

    def __init__(self, states: Iterable[Label]) -> None:
        self.names = tuple(states) if isinstance(states, range) else checked_states({"state": as_list(states)})["state"]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {label(name): at for at, name in enumerate(self.names)}

    def position(self, state: object) -> int:
        found = self._positions.get(label(state))
        return self._positions[label(match(state, self.names, "state"))] if found is None else found

    def distribution(self, start: Start) -> Array:
        """A state, or probabilities by state, as a vector."""
        vector = np.zeros(len(self.names))
        start = start.to_series() if isinstance(start, Factor) else start
        if isinstance(start, list | np.ndarray):
            if len(start) != len(vector):
                raise SuiteError(f"start has {len(start):,} probabilities, and there are {len(vector):,} states.")
            start = dict(zip(self.names, start, strict=True))
        for state, share in start.items() if isinstance(start, Mapping | pd.Series) else [(start, 1)]:
            vector[self.position(state)] += non_negative(share, f"The probability of starting in {shown(state)}")
        if not_one(vector.sum()):
            raise SuiteError(f"The probabilities of start sum to {vector.sum():.6g}, not 1.")
        return np.asarray(vector / vector.sum())


def transition_matrix(given: Transitions, states: Iterable[Label] | None) -> tuple[Sparse, StateNames]:
    """A CSR matrix with no stored zeros, whose rows sum to one."""
    given = collected(given) if hasattr(type(given), "columns") else given
    if isinstance(given, Mapping):
        matrix, names = _from_dict(given, states)
    elif isinstance(given, pd.DataFrame):
        unlabelled = isinstance(given.index, pd.RangeIndex) and given.shape[0] == given.shape[1]
        if unlabelled and set(map(label, given.columns)) != set(map(label, given.index)):
            given = given.set_axis(given.columns)
        names = StateNames(given.index if states is None else states)
        rows, columns = ([names.position(state) for state in axis] for axis in (given.index, given.columns))
        if len(set(rows)) < len(rows) or len(set(columns)) < len(columns):
            raise SuiteError("The table names a state twice among its rows or its columns.")
        cells = _numeric(given).tocoo()
        where = (np.take(rows, cells.row), np.take(columns, cells.col))
        matrix = sparse.csr_array((cells.data, where), shape=(len(names.names),) * 2)
    else:
        matrix = _numeric(given)
        names = StateNames(range(matrix.shape[0]) if states is None else states)
    if matrix.shape != (len(names.names),) * 2:
        raise SuiteError(
            f"The matrix needs a row and a column for each of {len(names.names):,} states, not the shape "
            f"{matrix.shape}."
        )
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if len(bad := np.flatnonzero(~(np.isfinite(matrix.data) & (matrix.data > 0)))):
        source, target = (shown(names.names[ends[bad[0]]]) for ends in (matrix.tocoo().row, matrix.indices))
        raise SuiteError(f"The probability from {source} to {target} is {matrix.data[bad[0]]}. It must be from 0 to 1.")
    sums: Array = matrix.sum(axis=1)
    if len(off := np.flatnonzero(not_one(sums))):
        hint = "" if not_one(matrix.sum(axis=0)).any() else " The columns do: pass the transpose."
        hint = hint or ("" if sums[off[0]] else " A state that is never left goes to itself with probability 1.")
        raise SuiteError(
            f"The row of state {shown(names.names[off[0]])} sums to {sums[off[0]]:.6g}. Rows must sum to 1.{hint}"
        )
    matrix.data /= np.repeat(sums, np.diff(matrix.indptr))
    return matrix, names


def _numeric(given: object) -> Sparse:
    try:
        array = cast(Sparse, given if sparse.issparse(given) else np.asarray(given, dtype=float))
        if array.ndim == 2 and min(array.shape):
            return sparse.csr_array(array).astype(np.float64, copy=True)
    except (TypeError, ValueError):
        pass
    raise SuiteError(
        "A transition matrix is a square array, sparse matrix or DataFrame of numbers, or a dict {from: {to: "
        "probability}}. To estimate one from data, use MarkovChain.fit."
    )


def _from_dict(given: ByLabel[object], states: Iterable[Label] | None) -> tuple[Sparse, StateNames]:
    entries = []
    for key, row in given.items():
        if isinstance(row, Mapping):
            entries += [(key, target, share) for target, share in row.items()]
        elif isinstance(key, tuple) and len(key) == 2:
            entries.append((*key, row))
        else:
            raise SuiteError(f"The entry {shown(key)} must be from: {{to: probability}}, or (from, to): probability.")
    if not entries:
        raise SuiteError("The dict holds no transitions.")
    seen = dict.fromkeys(entry[end] for end in (0, 1) for entry in entries)
    names = StateNames(seen if states is None else states)
    shares = [non_negative(p, f"The probability from {shown(a)} to {shown(b)}") for a, b, p in entries]
    rows, columns = ([names.position(entry[end]) for entry in entries] for end in (0, 1))
    return sparse.csr_array((shares, (rows, columns)), shape=(len(names.names),) * 2), names


def joined_sequences(sequences: object) -> pd.DataFrame:
    """One sequence or several as a table of one column, with a gap after each."""
    if isinstance(sequences, str | pd.DataFrame) or not isinstance(sequences, Iterable):
        raise SuiteError("Pass a list of sequences of states, or a table with state= naming its column of states.")
    if not (isinstance(sequences, pd.Series | np.ndarray) and sequences.ndim == 1 and sequences.dtype != object):
        items = list(sequences.values() if isinstance(sequences, Mapping) else sequences)
        nested = {
            issubclass(x, Sequence | np.ndarray | pd.Series) and not issubclass(x, str) for x in set(map(type, items))
        }
        if len(nested) > 1:
            raise SuiteError("The list mixes states with sequences. Pass one sequence, or a list of sequences.")
        sequences = pd.Series([x for item in items for x in (*item, None)] if True in nested else items, dtype=object)
    if not len(sequences):
        raise SuiteError(NO_TRANSITIONS)
    return pd.DataFrame({BARE: sequences})


def transition_counts(
    table: TableLike,
    state: str,
    sequence: str | None,
    time: str | None,
    dayfirst: bool | None,
    states: Iterable[Label] | None,
    exact: bool,
) -> tuple[Sparse, StateNames]:
    """How often each state came straight after each other. Nothing is counted across a missing value."""
    keys = [name for name in (sequence, time) if name is not None]
    found = read(table, Wanted([state, *keys], complete=keys, steps=not keys))
    if states is None:
        states, (codes,), _ = factorize(found.labels[state], exact=exact)
        states = states if state == BARE else list(map(label, states))
    else:
        codes = encode(found.labels[state], StateNames(states).names).astype(int)
    order = in_time(found, sequence, time, dayfirst)
    before, after = codes[order.rows][:-1], codes[order.rows][1:]
    if not (counted := (before >= 0) & (after >= 0) & ~order.first[1:]).any():
        raise SuiteError(NO_TRANSITIONS)
    size = len((names := StateNames(states)).names)
    return sparse.csr_array((np.ones(counted.sum()), (before[counted], after[counted])), shape=(size, size)), names
