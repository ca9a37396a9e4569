"""The model, stored sparsely: states have pairs (their actions), and pairs have outcomes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from suite.core.arguments import finite, whole
from suite.core.arrays import Array
from suite.core.display import Shown
from suite.core.errors import SuiteError, counted, shown
from suite.core.files import Sheet, file_of
from suite.core.saving import Saveable
from suite.data import TableLike
from suite.mdp.labels import as_index, position, stored
from suite.mdp.planning.backups import Problem

MOST_EPISODE_STEPS = 10_000_000


def checked_discount(discount: Any) -> float:
    if not 0 <= (value := finite(discount, "discount")) <= 1:
        raise SuiteError(f"discount must lie from 0 to 1, not {shown(discount)}.")
    return value


@dataclass(frozen=True, eq=False, repr=False)
class MDP(Shown, Saveable):
    """Make one with ``from_table``, ``from_arrays``, ``from_gymnasium`` or ``reward_process``.

    State s has the pairs from ``first_pair[s]`` up to the next state's, and likewise a pair's outcomes. A state with no
    pair is terminal, and is worth its entry of ``final``. An outcome that ``ends`` the episode has no future.
    """

    kind: ClassVar[str] = "mdp.MDP"
    states: pd.Index
    actions: pd.Index
    discount: float
    first_pair: Array
    pair_action: Array
    first_outcome: Array
    targets: Array
    probabilities: Array
    rewards: Array
    ends: Array
    final: Array
    start: Array | None = None
    time_limit: int | None = None
    layout: Mapping[str, Any] | None = None  # For plots: each state's "cells", and the actions' "arrows".

    def __post_init__(self) -> None:
        object.__setattr__(self, "discount", checked_discount(self.discount))
        if self.time_limit is not None:
            whole(self.time_limit, "time_limit", 1, MOST_EPISODE_STEPS)
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)

    @staticmethod
    def from_table(
        table: TableLike,
        discount: float,
        *,
        start: Any = None,
        terminal: Any = (),
        state_rewards: Mapping[Any, float] | None = None,
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> MDP:
        """From rows of state, action, next_state, probability, reward and, optionally, terminal.

        ``state_rewards`` are paid in each state that is occupied, a terminal one included.
        """
        from suite.mdp import building

        return building.from_table(file_of(table, encoding, sheet), discount, start, terminal, state_rewards)

    @staticmethod
    def from_arrays(
        P: Any,
        R: Any,
        discount: float,
        *,
        start: Any = None,
        terminal: Any = (),
        states: Any = None,
        actions: Any = None,
    ) -> MDP:
        """``P`` is (S, A, S), or sparse (S * A, S). ``R`` is (S, A), (S, A, S), or (S,) for state rewards.

        A state lacks an action whose row of ``P`` is all zero, or whose reward is minus infinity.
        """
        from suite.mdp import building

        return building.from_arrays(P, R, discount, start, terminal, states, actions)

    @staticmethod
    def from_gymnasium(env: Any, discount: float, *, mask: bool = False) -> MDP:
        """From an environment, or its id, that publishes its table as ``P``. ``mask`` drops the masked actions."""
        from suite.mdp import tabulating

        return tabulating.from_gymnasium(env, discount, mask)

    @staticmethod
    def reward_process(
        P: Any, R: Any, discount: float, *, start: Any = None, terminal: Any = (), states: Any = None
    ) -> MDP:
        """A Markov reward process: one action, with ``P`` of shape (S, S) and ``R`` of shape (S,) or (S, S)."""
        if not sparse.issparse(P) and np.ndim(P) != 2:
            raise SuiteError(f"P needs the shape (S, S), not {np.shape(P)}.")
        matrix, rewards = P if sparse.issparse(P) else np.asarray(P)[:, None], np.asarray(R)
        return MDP.from_arrays(
            matrix,
            rewards[:, None] if rewards.ndim == 2 else rewards,
            discount,
            start=start,
            terminal=terminal,
            states=states,
            actions=["go"],
        )

    def with_discount(self, discount: float) -> MDP:
        return replace(self, discount=discount)

    def with_start(self, start: Any) -> MDP:
        """``start`` is a state, a dict or Series of probabilities, or a probability for each state."""
        if start is None:
            return replace(self, start=None)
        if isinstance(start, list | np.ndarray) and np.ndim(start):
            start = dict(zip(self.states, start, strict=True)) if len(start) == len(self.states) else {}
        shares = np.zeros(len(self.states))
        for state, share in start.items() if isinstance(start, Mapping | pd.Series) else [(start, 1)]:
            shares[position(self.states, state)] += finite(share, "A start probability")
        if shares.min() < 0 or abs(shares.sum() - 1) > 1.001e-3:
            raise SuiteError(
                f"start needs a probability for each state, and they must sum to 1, not {shares.sum():.6g}."
            )
        return replace(self, start=shares / shares.sum())

    def require_start(self) -> Array:
        if self.start is None:
            raise SuiteError("The model has no start. Pass start= (a state or a distribution), or use with_start().")
        return self.start

    def actions_in(self, state: Any) -> list[Any]:
        """The actions that a state has. A terminal state has none."""
        at = position(self.states, state)
        return list(self.actions[self.pair_action[self.first_pair[at] : self.first_pair[at + 1]]].tolist())

    @cached_property
    def is_terminal(self) -> Array:
        return np.asarray(np.diff(self.first_pair) == 0)

    @cached_property
    def pair_state(self) -> Array:
        return np.repeat(np.arange(len(self.states)), np.diff(self.first_pair))

    @cached_property
    def payoffs(self) -> Array:
        """Each outcome's reward, with the discounted worth of a terminal state that it reaches."""
        return self.rewards + self.discount * self.final[self.targets] if self.final.any() else self.rewards

    @cached_property
    def problem(self) -> Problem:
        """What planning needs."""
        starts, ending = self.first_outcome[:-1], bool(self.ends.any())
        going = self.probabilities * ~self.ends if ending else self.probabilities
        leaving = np.add.reduceat(self.probabilities * self.ends, starts) if ending else np.zeros(len(starts))
        rewards = np.add.reduceat(self.probabilities * self.payoffs, starts)
        return Problem.of(self.first_pair, self.first_outcome, self.targets, going, rewards, leaving, self.discount)

    def by_action(self, values: Array, absent: Any) -> Array:
        """Values of pairs as an array of states by actions."""
        if (cells := len(self.states) * len(self.actions)) > 2**28:
            raise SuiteError(f"A table of every state and action would have {cells:,} cells. The limit is {2**28:,}.")
        table = np.full((len(self.states), len(self.actions)), absent)
        table[self.pair_state, self.pair_action] = values
        return table

    def to_frame(self) -> pd.DataFrame:
        """One row per outcome, as ``from_table`` takes it. Rewards include the worth of terminal states."""
        pair = np.repeat(np.arange(len(self.pair_action)), np.diff(self.first_outcome))
        return pd.DataFrame(
            {
                "state": self.states[self.pair_state[pair]],
                "action": self.actions[self.pair_action[pair]],
                "next_state": self.states[self.targets],
                "probability": self.probabilities,
                "reward": self.payoffs,
                "terminal": self.ends,
            }
        )

    def summary(self) -> pd.DataFrame:
        """The same as ``to_frame``."""
        return self.to_frame()

    def to_gymnasium(self) -> Any:
        """An environment whose observations and actions are positions in ``states`` and ``actions``."""
        from suite.mdp.environment import TableEnv

        return TableEnv(self)

    def _headline(self) -> str:
        sizes = (
            counted(len(self.states), "state"),
            counted(len(self.actions), "action"),
            counted(len(self.targets), "transition"),
        )
        return f"An MDP of {sizes[0]}, {sizes[1]} and {sizes[2]}, with discount {self.discount:g}."

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"states": stored(self.states), "actions": stored(self.actions)}

    @classmethod
    def _restore(cls, state: dict[str, Any]) -> Any:
        model = cls(
            **state | {"states": as_index(state["states"], "state"), "actions": as_index(state["actions"], "action")}
        )
        # Kernels check no bounds, so a damaged file must not reach them.
        for starts, columns, width in (
            (model.first_outcome, model.targets, len(model.states)),
            (model.first_pair, model.pair_action, len(model.actions)),
        ):
            sparse.csr_array((np.ones(len(columns)), columns, starts), (len(starts) - 1, width)).check_format()
        if (len(model.first_pair), len(model.first_outcome)) != (len(model.states) + 1, len(model.pair_action) + 1):
            raise ValueError("The arrays don't fit together.")
        return model
