"""Checking tables and arrays, and turning them into a model."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from suite.core.arguments import ROUNDING, finite, not_one
from suite.core.arrays import Array
from suite.core.compiled import kernel, sparing
from suite.core.errors import SuiteError, listing, shown
from suite.core.names import Label, Names, label
from suite.data import TableLike, Wanted
from suite.data.table.columns import Columns
from suite.data.table.reading import read
from suite.mdp.backups import Sparse
from suite.mdp.labels import as_index, coded, flags, plain, position, positions, spelling_checks
from suite.mdp.model import Model

LARGEST_REWARD = 1e100
Matrix: TypeAlias = ArrayLike | sparse.sparray | sparse.spmatrix
Matrices: TypeAlias = Matrix | Sequence[Matrix]
ByState: TypeAlias = Mapping[Any, float]  # With Label for its keys, a dict[str, float] would not be one.
Start: TypeAlias = Label | ByState | pd.Series | Sequence[float] | Array


class Outcomes(NamedTuple):
    """Arrays with an entry per outcome, in any order. ``pair`` is state x number of actions + action."""

    pair: Array
    target: Array
    chance: Array
    rewards: Array
    ends: Array


class _Pairs(NamedTuple):
    """Outcomes in order of their pairs. ``codes`` and ``starts`` give each pair and where its outcomes begin."""

    codes: Array
    starts: Array
    target: Array
    chance: Array
    rewards: Array  # For each pair, or for each outcome.
    ends: Array


def _read(table: TableLike, costs: bool, by_state: bool) -> tuple[Columns, Array, bool]:
    """The table, what each row pays, and whether that is a cost. Only one of 'reward' and 'cost' is read."""

    def having(column: str, needed: bool) -> Columns:
        names, numbers = ["state", "action", "next_state"], ["probability", column, "terminal"]
        return read(table, Wanted(names, numbers, ["terminal", *[column] * (not needed)], ["probability", column]))

    for column in ["cost", "reward"] if costs else ["reward"] if by_state else ["reward", "cost"]:
        if column in (frame := having(column, False)).numbers:
            return frame, frame.numbers[column].astype(float), costs or column == "cost"
    return frame if by_state else having("cost" if costs else "reward", True), np.zeros(len(frame)), costs


def from_table(
    table: TableLike, discount: float, start: Start, terminal: Names, state_rewards: ByState | None, costs: bool
) -> Model:
    frame, rewards, costs = _read(table, costs, state_rewards is not None)
    states, (source, target) = coded(frame, ["state", "next_state"], "state")
    actions, (action,) = coded(frame, ["action"], "action")
    ends = flags(frame, "terminal")
    if (blank := (target < 0) & ~ends).any():
        raise SuiteError(f"Row {shown(frame.rows[int(blank.argmax())])} has no next_state, and isn't terminal.")
    states, source, target = _respelled(states, source, np.where(target < 0, source, target), ends, terminal)
    paid = None
    if state_rewards is not None:
        paid = np.zeros(len(states))
        for state, reward in state_rewards.items():
            paid[position(states, state)] = finite(reward, f"The reward of {shown(state)}")
    outcomes = Outcomes(
        source * len(actions) + action, target, frame.numbers["probability"].astype(float), rewards, ends
    )
    return assemble(states, actions, discount, outcomes, start, terminal, paid, costs=costs)


def _respelled(
    states: pd.Index, source: Array, target: Array, ends: Array, terminal: Names
) -> tuple[pd.Index, Array, Array]:
    """A next state that would be a dead end is taken for the one state that differs only in letter case or spaces."""
    acting = np.bincount(source, minlength=len(states)) > 0
    if not len(loose := np.setdiff1d(target[~(ends | acting[target])], _terminal_positions(states, terminal))):
        return states, source, target
    found, meant = positions(states[acting], states[loose], strict=False), np.arange(len(states))
    meant[loose[found >= 0]] = np.flatnonzero(acting)[found[found >= 0]]
    kept, code = np.unique(meant, return_inverse=True)
    return states[kept], code[source], code[target]


def _terminal_positions(states: pd.Index, terminal: Names) -> list[int]:
    if isinstance(terminal, list | set | range | np.ndarray) or (
        isinstance(terminal, tuple) and terminal not in states and label(terminal) not in states
    ):
        return [position(states, state) for state in terminal]
    return [position(states, terminal)]


def start_shares(states: pd.Index, start: Start) -> Array | None:
    """The chance of starting in each state."""
    if start is None:
        return None
    if isinstance(start, list | np.ndarray) and np.ndim(start):
        if states.dtype == object and plain(start) in states.tolist():  # A list may spell a state that is a tuple.
            start = plain(start)
        else:
            start = dict(zip(states, start, strict=True)) if len(start) == len(states) else {}
    shares = np.zeros(len(states))
    for state, share in start.items() if isinstance(start, Mapping | pd.Series) else [(start, 1)]:
        shares[position(states, state)] += finite(share, "A start probability")
    if shares.min() < 0 or not_one(shares.sum()):
        raise SuiteError(f"start needs a probability for each state, and they must sum to 1, not {shares.sum():.6g}.")
    return np.asarray(shares / shares.sum())


def with_one_action(P: Matrix, R: ArrayLike) -> tuple[Matrix, Array]:
    """A reward process's arrays, with an axis for its action."""
    rewards = np.asarray(R)
    if not sparse.issparse(P):
        if np.ndim(P := np.asarray(P)) != 2:
            raise SuiteError(f"P needs the shape (S, S), not {P.shape}.")
        P = P[:, None]
    return P, rewards[:, None] if rewards.ndim == 2 else rewards


def _listed(given: object) -> list[Matrix]:
    """The items of a list, or of an array of objects."""
    listed = isinstance(given, list | tuple) or (isinstance(given, np.ndarray) and given.dtype == object)
    return list(given) if listed else []  # type: ignore[call-overload]


def _stacked(matrices: list[Matrix], name: str) -> Sparse:
    """A matrix for each action, as one with a row for each state and action."""
    each = [sparse.csr_array(x if sparse.issparse(x) else np.asarray(x), dtype=float) for x in matrices]
    if len(shapes := {matrix.shape for matrix in each}) > 1 or each[0].shape != (size := each[0].shape[0], size):
        raise SuiteError(f"Each action's matrix in {name} needs the same shape (S, S), not {listing(sorted(shapes))}.")
    rows = np.arange(size * len(each)).reshape(len(each), size).T.ravel()
    return sparse.csr_array(sparse.vstack(each, format="csr")[rows])


def _transitions(P: Matrices) -> Sparse:
    if any(map(sparse.issparse, _listed(P))):
        return _stacked(_listed(P), "P")
    given = P if sparse.issparse(P) else np.asarray(P, dtype=float)
    shape, dense = given.shape, isinstance(given, np.ndarray)
    if len(shape) != 2 + dense or not all(shape) or (shape[0] != shape[2] if dense else shape[0] % shape[1]):
        raise SuiteError(
            f"P needs the shape (S, A, S), or (S * A, S) if it is sparse, not {shape}. It may also be a list with a "
            "sparse (S, S) matrix for each action."
        )
    return sparse.csr_array(given.reshape(-1, shape[-1]) if dense else given, dtype=float)


def _rewards(R: Matrices, matrix: Sparse, by_action: bool) -> tuple[Array, bool, Array | None]:
    """The rewards of the matrix's rows or entries, whether they are its entries', and any rewards of states."""
    size, width, items = matrix.shape[1], matrix.shape[0] // matrix.shape[1], _listed(R)
    if any(map(sparse.issparse, items)):
        R = _stacked(items, "R")
    if sparse.issparse(R) and R.shape == matrix.shape:
        return np.asarray(sparse.csr_array(R, dtype=float)[_rows(matrix), matrix.indices]), True, None
    given = R.toarray() if sparse.issparse(R) and R.shape == (size, width) else R
    rewards, shapes = np.asarray(given, dtype=float), [(size, width), (size, width, size), (size,)]
    if by_action and rewards.shape in ((width, size), (width, size, size)):
        arrays = bool(items) and not isinstance(items[0], list | tuple)  # This decides where S equals A.
        rewards = rewards.swapaxes(0, 1) if arrays or rewards.shape not in shapes else rewards
    if rewards.shape not in shapes:
        raise SuiteError(f"R needs the shape {shapes[0]}, {shapes[1]} or {shapes[2]}, not {rewards.shape}.")
    if rewards.ndim == 3:
        return rewards.ravel()[_rows(matrix) * size + matrix.indices], True, None
    return (rewards.ravel(), False, None) if rewards.ndim == 2 else (np.zeros(size * width), False, rewards)


def _rows(matrix: Sparse) -> Array:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def from_arrays(
    P: Matrices,
    R: Matrices,
    discount: float,
    start: Start,
    terminal: Names,
    states: Iterable[Label] | None,
    actions: Iterable[Label] | None,
    costs: bool = False,
) -> Model:
    try:
        matrix = _transitions(P)
        rewards, by_entry, paid = _rewards(R, matrix, any(map(sparse.issparse, _listed(P))))
    except SuiteError:
        raise
    except (TypeError, ValueError) as error:
        raise SuiteError("P and R must be regular arrays of numbers, or lists with one for each action.") from error
    size, width = matrix.shape[1], matrix.shape[0] // matrix.shape[1]
    names = as_index(size if states is None else states, "state")
    moves = as_index(width if actions is None else actions, "action")
    if (len(names), len(moves)) != (size, width):
        raise SuiteError(
            f"P has {size:,} states and {width:,} actions, but {len(names):,} and {len(moves):,} are named."
        )
    ends, barred = np.zeros(matrix.nnz, bool), rewards == (np.inf if costs else -np.inf)
    whole = matrix.nnz and matrix.data.min() > 0 and (matrix.indptr[1:] > matrix.indptr[:-1]).all()
    if whole and paid is None and not barred.any() and not _terminal_positions(names, terminal):
        # Nothing is left out, so the matrix's rows are the pairs as they stand.
        pairs = _Pairs(np.arange(size * width), matrix.indptr, matrix.indices, matrix.data, rewards, ends)
        return _model(names, moves, discount, pairs, start, None, costs)
    pair = _rows(matrix)
    each = slice(None) if by_entry else pair
    outcomes = Outcomes(pair, matrix.indices, np.where(barred[each], 0, matrix.data), rewards[each], ends)
    return assemble(names, moves, discount, outcomes, start, terminal, paid, drop_empty=True, costs=costs)


def _named(states: pd.Index, actions: pd.Index, code: int) -> str:
    return f"action {shown(actions[code % len(actions)])} in state {shown(states[code // len(actions)])}"


def check_chances(chance: Array, named: Callable[[int], str]) -> None:
    """``named`` gives the action and the state of the outcome at a position."""
    if (odd := ~((chance >= 0) & (chance <= 1 + ROUNDING))).any():
        raise SuiteError(
            f"A probability of {named(int(odd.argmax()))} is {chance[odd][0]:g}, which is not from 0 to 1."
            + " Write a percentage with its % sign." * bool(1 < chance[odd][0] <= 100)
        )


def assemble(
    states: pd.Index,
    actions: pd.Index,
    discount: float,
    outcomes: Outcomes,
    start: Start = None,
    terminal: Names = (),
    paid: Array | None = None,
    drop_empty: bool = False,
    costs: bool = False,
) -> Model:
    """``paid`` has state rewards. With ``drop_empty``, a state lacks an action whose probabilities are all 0."""
    pair, target, chance, rewards, ends = outcomes
    width, stops = len(actions), np.zeros(len(states), bool)
    stops[_terminal_positions(states, terminal)] = True
    check_chances(chance, lambda at: _named(states, actions, pair[at]))
    if not (drop_empty or chance.all()) and len(unlisted := np.setdiff1d(pair[chance == 0], pair[chance > 0])):
        raise SuiteError(f"The probabilities of {_named(states, actions, unlisted[0])} sum to 0, not 1.")
    kept = (chance > 0) & ~stops[pair // width] if stops.any() else chance > 0
    order = slice(None) if kept.all() else np.flatnonzero(kept)
    if (pair[1:] < pair[:-1]).any():
        order = np.flatnonzero(kept)[np.argsort(pair[kept], kind="stable")]
    pair, target, chance, rewards, ends = (x[order] for x in outcomes)
    if not len(pair):
        raise SuiteError("The model has no transitions.")
    if paid is not None:
        rewards = rewards + paid[pair // width]
    starts = np.flatnonzero(np.concatenate([[True], pair[1:] != pair[:-1], [True]]))
    ends = ends | stops[target] if stops.any() else ends.copy()
    return _model(
        states, actions, discount, _Pairs(pair[starts[:-1]], starts, target, chance, rewards, ends), start, paid, costs
    )


def _model(
    states: pd.Index, actions: pd.Index, discount: float, pairs: _Pairs, start: Start, paid: Array | None, costs: bool
) -> Model:
    codes, starts, target, chance, rewards, ends = pairs
    starts, width, what = starts.astype(np.int64), len(actions), "cost" if costs else "reward"

    def named(outcome: int | np.integer) -> str:
        return _named(states, actions, codes[np.searchsorted(starts, outcome, "right") - 1])

    if not -LARGEST_REWARD <= rewards.min() <= rewards.max() <= LARGEST_REWARD:
        at = (~(np.abs(rewards) <= LARGEST_REWARD)).argmax()
        where = named(at if len(rewards) == len(chance) else starts[at])
        raise SuiteError(f"A {what} of {where} is {rewards[at]:g}. {what.title()}s are finite.")
    rewards = 0.0 - rewards if costs else rewards
    chance, rewards = (np.require(x, float, ["C", "W"]) for x in (chance, rewards))
    # NumPy asks the system for large pages, so its arrays are quicker to fill than those that a kernel makes.
    scaled, each, totals = np.empty(len(chance)), np.empty(len(chance)), np.empty(len(codes))
    sparing(_rescale, len(chance))(starts, chance, rewards, scaled, each, totals)
    if not_one([totals.min(), totals.max()]).any():
        check_chances(chance, named)
        at, hints = not_one(totals).argmax(), "".join(f" {check.message}" for check in spelling_checks(states, actions))
        raise SuiteError(f"The probabilities of {named(starts[at])} sum to {totals[at]:.6g}, not 1.{hints}")
    if len(codes) == len(states) * width:
        counts, taken = np.full(len(states), width), np.tile(np.arange(width, dtype=np.int32), len(states))
    else:
        counts, taken = np.bincount(codes // width, minlength=len(states)), (codes % width).astype(np.int32)
    if not counts.all() and (stuck := (counts[target] == 0) & ~ends).any():
        raise SuiteError(
            f"State {listing(states[np.unique(target[stuck])], 5)} has no actions and isn't terminal, but "
            f"{named(stuck.argmax())} leads there. Give it an action, or mark it as terminal."
        )
    final = np.zeros(len(states)) if paid is None else np.where(counts == 0, 0.0 - paid if costs else paid, 0.0)
    finite(final.sum(), f"The {what} of a terminal state")
    arrays = np.concatenate([[0], np.cumsum(counts)]), taken, starts, target.astype(np.int32), scaled, each, ends
    return Model(states, actions, discount, *arrays, final, start_shares(states, start), costs=bool(costs))


@kernel
def _rescale(starts: Array, chance: Array, rewards: Array, scaled: Array, each: Array, totals: Array) -> None:
    """Fill in each pair's total, and each outcome's share of it and reward."""
    by_pair, one = len(rewards) < len(chance), np.uint64(1)
    for pair in range(len(totals)):
        total, at, end = 0.0, np.uint64(starts[pair]), np.uint64(starts[pair + 1])
        while at < end:
            total += chance[at]
            at += one
        totals[pair], at = total, np.uint64(starts[pair])
        while at < end:
            scaled[at], each[at] = chance[at] / total, rewards[pair] if by_pair else rewards[at]
            at += one


def check_structure(model: Model) -> None:
    """Kernels check no bounds, so a damaged file must not reach them."""
    for starts, columns, width in (
        (model.first_outcome, model.targets, len(model.states)),
        (model.first_pair, model.pair_action, len(model.actions)),
    ):
        sparse.csr_array((np.ones(len(columns)), columns, starts), (len(starts) - 1, width)).check_format()
    if (len(model.first_pair), len(model.first_outcome)) != (len(model.states) + 1, len(model.pair_action) + 1):
        raise ValueError("The arrays don't fit together.")
