"""Logged or simulated steps."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.display import Shown
from suite.core.errors import SuiteError, counted, shown
from suite.core.files import Sheet, file_of
from suite.core.saving import Saveable
from suite.data import TableLike, Wanted
from suite.data.table.reading import read
from suite.mdp.labels import as_index, coded, flags, stored
from suite.mdp.model import checked_discount

_STEP_FIELDS = ("state", "action", "reward", "next_state", "terminated", "truncated", "propensity")


@dataclass(frozen=True, eq=False, repr=False)
class Episodes(Shown, Saveable):
    """Arrays with an entry per step, episode after episode. States and actions are positions among the names.

    An episode's last step is ``terminated`` (nothing follows) or ``truncated`` (the record stops), never both.
    ``propensity`` is the probability with which the action was taken, if that is known.
    """

    kind: ClassVar[str] = "mdp.Episodes"
    states: pd.Index
    actions: pd.Index
    state: Array
    action: Array
    reward: Array
    next_state: Array
    terminated: Array
    truncated: Array
    propensity: Array | None = None
    checks: tuple[Check, ...] = ()

    @staticmethod
    def from_frame(table: TableLike | Episodes, *, encoding: str | None = None, sheet: Sheet = None) -> Episodes:
        """From rows of episode, state, action, reward, next_state, terminal and, optionally, truncated and propensity.

        An episode's rows are taken in the table's order, or in that of a column named step.
        """
        table = file_of(table, encoding, sheet)
        if isinstance(table, Episodes):
            return table
        labels, optional = ["episode", "state", "action", "next_state"], ["truncated", "propensity", "step"]
        frame = read(table, Wanted(labels, ["reward", "terminal", *optional], optional, ["reward", *optional[1:]]))
        (names, (episode,)), checks = coded(frame, ["episode"], "episode"), list[Check]()
        order = np.lexsort((frame.numbers.get("step", np.zeros(len(frame))), episode))
        states, (state, after) = coded(frame, ["state", "next_state"], "state", order, checks)
        actions, (action,) = coded(frame, ["action"], "action", order, checks)
        episode, terminated = episode[order], flags(frame, "terminal")[order]
        truncated, last = flags(frame, "truncated")[order] & ~terminated, np.append(episode[1:] != episode[:-1], True)
        propensity = frame.numbers["propensity"][order].astype(float) if "propensity" in frame.numbers else None
        faults = {
            "has no next_state, and isn't terminal.": (after < 0) & ~terminated,
            "ends the episode, but more steps follow.": (terminated | truncated) & ~last,
            "doesn't chain: its next_state isn't the state of the step after it.": ~last
            & (after != np.roll(state, -1)),
            "is its last, but is neither terminal nor truncated. Mark it in a column named truncated.": last
            & ~terminated
            & ~truncated,
            "has a propensity that isn't above 0 and at most 1.": np.zeros(1, bool)
            if propensity is None
            else (propensity <= 0) | (propensity > 1 + 1e-9),
        }
        for fault, rows in faults.items():
            if rows.any():
                at = rows.argmax()
                raise SuiteError(f"Row {shown(frame.rows[order[at]])}, in episode {shown(names[episode[at]])}, {fault}")
        return Episodes(
            states,
            actions,
            state,
            action,
            frame.numbers["reward"][order].astype(float),
            np.where(after < 0, state, after),
            terminated,
            truncated,
            propensity,
            tuple(checks),
        )

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def starts(self) -> Array:
        """Where each episode's steps begin."""
        return np.flatnonzero(np.append(True, (self.terminated | self.truncated)[:-1]))

    @cached_property
    def episode(self) -> Array:
        """Each step's episode."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts, append=len(self.state)))

    @cached_property
    def step(self) -> Array:
        """Each step's number within its episode."""
        return np.asarray(np.arange(len(self.state)) - self.starts[self.episode])

    def returns(self, discount: float = 1.0) -> Array:
        """Each episode's total or discounted reward."""
        return np.add.reduceat(self.reward * checked_discount(discount) ** self.step, self.starts)

    def select(self, chosen: Array) -> Episodes:
        """The episodes for which ``chosen`` is true."""
        steps = np.asarray(chosen, dtype=bool)[self.episode]
        return replace(self, **{name: x[steps] for name in _STEP_FIELDS if (x := getattr(self, name)) is not None})

    def to_frame(self) -> pd.DataFrame:
        """One row per step, as ``from_frame`` takes it."""
        frame = pd.DataFrame(
            {
                "episode": self.episode,
                "state": self.states[self.state],
                "action": self.actions[self.action],
                "reward": self.reward,
                "next_state": self.states[self.next_state],
                "terminal": self.terminated,
                "truncated": self.truncated,
            }
        )
        return frame if self.propensity is None else frame.assign(propensity=self.propensity)

    def summary(self) -> pd.DataFrame:
        """One row per episode."""
        table = {
            "steps": np.bincount(self.episode),
            "return": self.returns(),
            "truncated": np.add.reduceat(self.truncated, self.starts) > 0,
        }
        return pd.DataFrame(table).rename_axis("episode")

    def _headline(self) -> str:
        steps = counted(len(self.state), "step")
        return f"{counted(len(self), 'episode')} of {steps} in all; {self.truncated.sum():,} were cut short."

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"states": stored(self.states), "actions": stored(self.actions)}

    @classmethod
    def _restore(cls, state: dict[str, Any]) -> Any:
        loaded = cls(
            **state | {"states": as_index(state["states"], "state"), "actions": as_index(state["actions"], "action")}
        )
        loaded.to_frame()  # This fails on arrays that don't fit together.
        return loaded
