"""Checking tables and arrays, and turning them into a model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from suite.core.arguments import finite
from suite.core.arrays import Array
from suite.core.errors import SuiteError, listing, shown
from suite.core.names import label
from suite.data import TableLike, Wanted
from suite.data.table.reading import read
from suite.mdp.labels import as_index, coded, flags, position, positions, spelling_checks
from suite.mdp.model import MDP

ROUNDING = 1.001e-3  # Thirds typed as 0.333 sum to 0.999.
LARGEST_REWARD = 1e100


def from_table(
    table: TableLike, discount: float, start: Any, terminal: Any, state_rewards: Mapping[Any, float] | None
) -> MDP:
    optional = ["terminal", "reward"] if state_rewards is not None else ["terminal"]
    names, numbers = ["state", "action", "next_state"], ["probability", "reward", "terminal"]
    frame = read(table, Wanted(names, numbers, optional, ["probability", "reward"]))
    (states, (source, target)), (actions, (action,)) = (
        coded(frame, ["state", "next_state"], "state"),
        coded(frame, ["action"], "action"),
    )
    ends = flags(frame, "terminal")
    if (blank := (target < 0) & ~ends).any():
        raise SuiteError(f"Row {shown(frame.rows[blank.argmax()])} has no next_state, and isn't terminal.")
    states, source, target = _respelled(states, source, np.where(target < 0, source, target), ends, terminal)
    paid = None
    if state_rewards is not None:
        paid = np.zeros(len(states))
        for state, reward in state_rewards.items():
            paid[position(states, state)] = finite(reward, f"The reward of {shown(state)}")
    rewards = frame.numbers.get("reward", np.zeros(len(frame))).astype(float)
    outcomes = (
        source * len(actions) + action,
        target,
        frame.numbers["probability"].astype(float),
        rewards,
        ends,
    )
    return assemble(states, actions, discount, *outcomes, terminal=terminal, paid=paid).with_start(start)


def _respelled(
    states: pd.Index, source: Array, target: Array, ends: Array, terminal: Any
) -> tuple[pd.Index, Array, Array]:
    """A next state that would be a dead end is taken for the one state that differs only in letter case or spaces."""
    acting = np.bincount(source, minlength=len(states)) > 0
    if not len(loose := np.setdiff1d(target[~(ends | acting[target])], _terminal_positions(states, terminal))):
        return states, source, target
    found, meant = positions(states[acting], states[loose], strict=False), np.arange(len(states))
    meant[loose[found >= 0]] = np.flatnonzero(acting)[found[found >= 0]]
    kept, code = np.unique(meant, return_inverse=True)
    return states[kept], code[source], code[target]


def _terminal_positions(states: pd.Index, terminal: Any) -> list[int]:
    several = isinstance(terminal, list | set | range | np.ndarray) or (
        isinstance(terminal, tuple) and terminal not in states and label(terminal) not in states
    )
    return [position(states, state) for state in (terminal if several else [terminal])]


def from_arrays(P: Any, R: Any, discount: float, start: Any, terminal: Any, states: Any, actions: Any) -> MDP:
    try:
        shape, rewards = np.shape(P), np.asarray(R, dtype=float)
        square = (
            len(shape) == 2 and shape[0] % shape[1] == 0
            if sparse.issparse(P)
            else len(shape) == 3 and shape[0] == shape[2]
        )
        matrix = (
            sparse.csr_array(P if sparse.issparse(P) else np.reshape(P, (-1, shape[-1])), dtype=float)
            if square
            else None
        )
    except (TypeError, ValueError, ZeroDivisionError) as error:
        raise SuiteError("P and R must be regular arrays of numbers.") from error
    if matrix is None or not matrix.shape[0]:
        raise SuiteError(f"P needs the shape (S, A, S), or (S * A, S) if it is sparse, not {shape}.")
    size, width = shape[-1], matrix.shape[0] // shape[-1]
    names, moves = (
        as_index(size if states is None else states, "state"),
        as_index(width if actions is None else actions, "action"),
    )
    if (len(names), len(moves)) != (size, width):
        raise SuiteError(
            f"P has {size:,} states and {width:,} actions, but {len(names):,} and {len(moves):,} are named."
        )
    if rewards.shape not in ((size,), (size, width), (size, width, size)):
        raise SuiteError(f"R needs the shape {(size, width)}, {(size, width, size)} or {(size,)}, not {rewards.shape}.")
    pair, target = np.repeat(np.arange(size * width), np.diff(matrix.indptr)), matrix.indices
    each = (
        np.zeros(len(pair))
        if rewards.ndim == 1
        else rewards.ravel()[pair]
        if rewards.ndim == 2
        else rewards.reshape(-1, size)[pair, target]
    )
    chance = np.where(each == -np.inf, 0, matrix.data)
    paid = rewards if rewards.ndim == 1 else None
    return assemble(
        names,
        moves,
        discount,
        pair,
        target,
        chance,
        each,
        np.zeros(len(pair), bool),
        terminal=terminal,
        paid=paid,
        drop_empty=True,
    ).with_start(start)


def assemble(
    states: pd.Index,
    actions: pd.Index,
    discount: float,
    pair: Array,
    target: Array,
    chance: Array,
    rewards: Array,
    ends: Array,
    *,
    terminal: Any = (),
    paid: Array | None = None,
    drop_empty: bool = False,
) -> MDP:
    """From outcomes in any order. ``pair`` is state x number of actions + action, and ``paid`` has state rewards."""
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
    order: Any = slice(None) if kept.all() else np.flatnonzero(kept)
    if (pair[1:] < pair[:-1]).any():
        order = np.flatnonzero(kept)[np.argsort(pair[kept], kind="stable")]
    pair, target, chance, rewards, ends = (x[order] for x in (pair, target, chance, rewards, ends))
    if not len(pair):
        raise SuiteError("The model has no transitions.")
    if paid is not None:
        rewards = rewards + paid[pair // width]
    if (odd := ~(np.abs(rewards) <= LARGEST_REWARD)).any():
        raise SuiteError(f"A reward of {named(pair[odd.argmax()])} is {rewards[odd][0]:g}. Rewards are finite.")
    starts = np.flatnonzero(np.concatenate([[True], pair[1:] != pair[:-1], [True]]))
    pairs, totals = pair[starts[:-1]], np.add.reduceat(chance, starts[:-1])
    if (odd := np.abs(totals - 1) > ROUNDING).any():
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
            f"{named(pair[stuck.argmax()])} "
            "leads there. Give it an action, or mark it as terminal."
        )
    final = np.zeros(len(states)) if paid is None else np.where(counts == 0, paid, 0.0)
    finite(final.sum(), "The reward of a terminal state")
    return MDP(
        states,
        actions,
        discount,
        np.concatenate([[0], np.cumsum(counts)]),
        (pairs % width).astype(np.int32),
        starts,
        target.astype(np.int32),
        chance / np.repeat(totals, np.diff(starts)),
        rewards.astype(float),
        ends.copy(),
        final,
    )


def from_outcomes(rows: Any, discount: float, start: Any, **options: Any) -> MDP:
    """From (state, action, next_state, probability, reward, terminal) tuples."""
    frame = pd.DataFrame(list(rows), columns=["state", "action", "next_state", "probability", "reward", "terminal"])
    return MDP.from_table(frame, discount, start=start, **options)
