"""Checking tables and arrays, and turning them into a model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from suite.core.arguments import ROUNDING, finite, not_one
from suite.core.arrays import Array
from suite.core.errors import SuiteError, listing, shown
from suite.core.names import Label, Names, label
from suite.data import TableLike, Wanted
from suite.data.table.reading import read
from suite.mdp.labels import as_index, coded, flags, position, positions, spelling_checks
from suite.mdp.model import Model

LARGEST_REWARD = 1e100
Matrix: TypeAlias = ArrayLike | sparse.sparray | sparse.spmatrix
ByState: TypeAlias = Mapping[Any, float]  # With Label for its keys, a dict[str, float] would not be one.
Start: TypeAlias = Label | ByState | pd.Series | Sequence[float] | Array


class Outcomes(NamedTuple):
    """Arrays with an entry per outcome, in any order. ``pair`` is state x number of actions + action."""

    pair: Array
    target: Array
    chance: Array
    rewards: Array
    ends: Array


def from_table(
    table: TableLike, discount: float, start: Start, terminal: Names, state_rewards: ByState | None
) -> Model:
    optional = ["terminal", "reward"] if state_rewards is not None else ["terminal"]
    names, numbers = ["state", "action", "next_state"], ["probability", "reward", "terminal"]
    frame = read(table, Wanted(names, numbers, optional, ["probability", "reward"]))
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
    rewards = frame.numbers.get("reward", np.zeros(len(frame))).astype(float)
    outcomes = Outcomes(
        source * len(actions) + action, target, frame.numbers["probability"].astype(float), rewards, ends
    )
    return assemble(states, actions, discount, outcomes, start, terminal, paid)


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


def from_arrays(
    P: Matrix,
    R: ArrayLike,
    discount: float,
    start: Start,
    terminal: Names,
    states: Iterable[Label] | None,
    actions: Iterable[Label] | None,
) -> Model:
    try:
        given, rewards = P if sparse.issparse(P) else np.asarray(P, dtype=float), np.asarray(R, dtype=float)
    except (TypeError, ValueError) as error:
        raise SuiteError("P and R must be regular arrays of numbers.") from error
    shape, dense = given.shape, isinstance(given, np.ndarray)
    if len(shape) != 2 + dense or not all(shape) or (shape[0] != shape[2] if dense else shape[0] % shape[1]):
        raise SuiteError(f"P needs the shape (S, A, S), or (S * A, S) if it is sparse, not {shape}.")
    matrix = sparse.csr_array(given.reshape(-1, shape[-1]) if dense else given, dtype=float)
    size, width = shape[-1], matrix.shape[0] // shape[-1]
    names = as_index(size if states is None else states, "state")
    moves = as_index(width if actions is None else actions, "action")
    if (len(names), len(moves)) != (size, width):
        raise SuiteError(
            f"P has {size:,} states and {width:,} actions, but {len(names):,} and {len(moves):,} are named."
        )
    if rewards.shape not in ((size,), (size, width), (size, width, size)):
        raise SuiteError(f"R needs the shape {(size, width)}, {(size, width, size)} or {(size,)}, not {rewards.shape}.")
    pair, target = np.repeat(np.arange(size * width), np.diff(matrix.indptr)), matrix.indices
    if rewards.ndim == 1:
        each, paid = np.zeros(len(pair)), rewards
    else:
        each, paid = rewards.ravel()[pair if rewards.ndim == 2 else pair * size + target], None
    outcomes = Outcomes(pair, target, np.where(each == -np.inf, 0, matrix.data), each, np.zeros(len(pair), bool))
    return assemble(names, moves, discount, outcomes, start, terminal, paid, drop_empty=True)


def assemble(
    states: pd.Index,
    actions: pd.Index,
    discount: float,
    outcomes: Outcomes,
    start: Start = None,
    terminal: Names = (),
    paid: Array | None = None,
    drop_empty: bool = False,
) -> Model:
    """``paid`` has state rewards. With ``drop_empty``, a state lacks an action whose probabilities are all 0."""
    pair, target, chance, rewards, ends = outcomes
    width, stops = len(actions), np.zeros(len(states), bool)

    def named(code: int) -> str:
        return f"action {shown(actions[code % width])} in state {shown(states[code // width])}"

    stops[_terminal_positions(states, terminal)] = True
    if (odd := ~((chance >= 0) & (chance <= 1 + ROUNDING))).any():
        raise SuiteError(
            f"A probability of {named(pair[odd.argmax()])} is {chance[odd][0]:g}, which is not from 0 to 1."
            + " Write a percentage with its % sign." * bool(1 < chance[odd][0] <= 100)
        )
    if not drop_empty and len(unlisted := np.setdiff1d(pair[chance == 0], pair[chance > 0])):
        raise SuiteError(f"The probabilities of {named(unlisted[0])} sum to 0, not 1.")
    kept = (chance > 0) & ~stops[pair // width] if stops.any() else chance > 0
    order = slice(None) if kept.all() else np.flatnonzero(kept)
    if (pair[1:] < pair[:-1]).any():
        order = np.flatnonzero(kept)[np.argsort(pair[kept], kind="stable")]
    pair, target, chance, rewards, ends = (x[order] for x in outcomes)
    if not len(pair):
        raise SuiteError("The model has no transitions.")
    if paid is not None:
        rewards = rewards + paid[pair // width]
    if (odd := ~(np.abs(rewards) <= LARGEST_REWARD)).any():
        raise SuiteError(f"A reward of {named(pair[odd.argmax()])} is {rewards[odd][0]:g}. Rewards are finite.")
    starts = np.flatnonzero(np.concatenate([[True], pair[1:] != pair[:-1], [True]]))
    pairs, totals = pair[starts[:-1]], np.add.reduceat(chance, starts[:-1])
    if (odd := not_one(totals)).any():
        hints = "".join(f" {check.message}" for check in spelling_checks(states, actions))
        raise SuiteError(
            f"The probabilities of {named(pairs[odd.argmax()])} sum to {totals[odd][0]:.6g}, not 1.{hints}"
        )
    counts = np.bincount(pairs // width, minlength=len(states))
    if stops.any():
        ends = ends | stops[target]
    if not counts.all() and (stuck := (counts[target] == 0) & ~ends).any():
        raise SuiteError(
            f"State {listing(states[np.unique(target[stuck])], 5)} has no actions and isn't terminal, but "
            f"{named(pair[stuck.argmax()])} leads there. Give it an action, or mark it as terminal."
        )
    final = np.zeros(len(states)) if paid is None else np.where(counts == 0, paid, 0.0)
    finite(final.sum(), "The reward of a terminal state")
    pair_arrays = np.concatenate([[0], np.cumsum(counts)]), (pairs % width).astype(np.int32), starts
    chance = chance / np.repeat(totals, np.diff(starts))
    outcome_arrays = target.astype(np.int32), chance, rewards.astype(float), ends.copy()
    return Model(states, actions, discount, *pair_arrays, *outcome_arrays, final, start_shares(states, start))


def check_structure(model: Model) -> None:
    """Kernels check no bounds, so a damaged file must not reach them."""
    for starts, columns, width in (
        (model.first_outcome, model.targets, len(model.states)),
        (model.first_pair, model.pair_action, len(model.actions)),
    ):
        sparse.csr_array((np.ones(len(columns)), columns, starts), (len(starts) - 1, width)).check_format()
    if (len(model.first_pair), len(model.first_outcome)) != (len(model.states) + 1, len(model.pair_action) + 1):
        raise ValueError("The arrays don't fit together.")
