"""Logged or simulated steps."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.display import Shown
from suite.core.errors import SuiteError, counted, shown
from suite.core.files import Sheet, file_of
from suite.core.names import fold
from suite.core.saving import Saveable
from suite.data import TableLike, Wanted
from suite.data.table.columns import Columns
from suite.data.table.reading import read
from suite.mdp.labels import Labelled, coded, flags
from suite.mdp.model import proportion

_STEP_FIELDS = ("state", "action", "reward", "next_state", "terminated", "truncated", "propensity")
_ENDINGS = ("done", "terminated", "terminals", "is_terminal", "is_done")


def wanted_steps(labels: Sequence[str], numbers: Sequence[str] = (), optional: Collection[str] = ()) -> Wanted:
    """The columns that every log has or may have, with those that hold its states."""
    extras = ["terminal", "truncated", "propensity", "step"]
    return Wanted(
        ["episode", *labels, "action"],
        ["reward", *extras, *numbers],
        ["episode", *extras, *optional],
        ["reward", "propensity", "step"],
    )


class StepOrder:
    """A table's rows, episode after episode, and the columns that don't depend on what a state is, in that order."""

    def __init__(self, frame: Columns) -> None:
        self._rows, self._names, step = frame.rows, None, frame.numbers.get("step", np.arange(len(frame)))
        if "terminal" not in frame.numbers and (alike := [x for x in frame.titles if fold(x) in _ENDINGS]):
            raise SuiteError(f"The log has no column named terminal. If {shown(alike[0])} marks the ends, rename it.")
        if "episode" in frame.labels:
            names, (episode,) = coded(frame, ["episode"], "episode")
            self._names = names[episode]
        elif len(np.unique(step)) < len(step):  # The count starts again with each episode.
            episode = np.append(0, np.cumsum(step[1:] < step[:-1]))
        else:
            episode = np.zeros(len(frame), int)
        self.order = order = np.lexsort((step, episode))
        self.reward = frame.numbers["reward"][order].astype(float)
        self.propensity = frame.numbers["propensity"][order].astype(float) if "propensity" in frame.numbers else None
        self.terminated, cut = flags(frame, "terminal")[order], flags(frame, "truncated")[order]
        self.last = np.append(np.diff(episode[order]) != 0, True)
        if self._names is None:
            self.last = cut = self.last | self.terminated | cut
        self.truncated = cut & ~self.terminated
        self.refuse((self.terminated | cut) & ~self.last, "ends the episode, but more steps follow.")
        unmarked = "is its last, but is neither terminal nor truncated. Mark it in a column with one of those names."
        self.refuse(self.last & ~self.terminated & ~cut, unmarked)
        if (chances := self.propensity) is not None:
            self.refuse((chances <= 0) | (chances > 1 + 1e-9), "has a propensity that isn't above 0 and at most 1.")

    def refuse(self, steps: Array, fault: str) -> None:
        """Name the row of the first of these steps, if there is one."""
        if steps.any():
            at = self.order[steps.argmax()]
            episode = "" if self._names is None else f", in episode {shown(self._names[at])},"
            raise SuiteError(f"Row {shown(self._rows[at])}{episode} {fault}")

    def require_chain(self, joined: Array, name: str) -> None:
        """Within an episode, each step must be ``joined`` to the next in the named column."""
        hint = " With no column named episode, the rows must be one run, in order." * (self._names is None)
        self.refuse(
            ~self.last & ~joined, f"doesn't chain: its next_{name} isn't the {name} of the step after it.{hint}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Episodes(Labelled, Shown, Saveable):
    """Logged or simulated steps, episode after episode. Each array has an entry per step.

    Attributes:
        states: The names of the states.
        actions: The names of the actions.
        state: The position of each step's state among the names.
        action: The position of each step's action.
        reward: What each step paid.
        next_state: The position of the state that followed.
        terminated: Whether nothing follows the step.
        truncated: Whether the record stops at the step, though more could follow.
        propensity: The probability with which each action was taken, or None if that isn't known.
        checks: Cautions about spellings that were merged.

    Examples:
        >>> from suite import mdp
        >>> log = mdp.simulate(mdp.problems.grid_world("S.G"), lambda state: "right", 3, rng=0)
        >>> len(log), log.returns(0.5).tolist()
        (3, [-1.5, -1.5, -1.5])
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
        """Read episodes from a table with a row for each step.

        Args:
            table: A frame or a file with state, action, reward and next_state and, optionally, episode, terminal,
                truncated and propensity. An episode's rows come in the table's order, or that of a column named step.
                Without an episode column, the rows are one run, which only terminal or truncated rows divide.
            encoding: A text file's encoding. The default is UTF-8.
            sheet: A workbook's sheet.

        Returns:
            The episodes.

        Raises:
            SuiteError: A column is missing, the steps don't chain, or a named episode's last step is neither terminal
                nor truncated.
        """
        table = file_of(table, encoding, sheet)
        if isinstance(table, Episodes):
            return table
        frame = read(table, wanted_steps(["state", "next_state"]))
        rows, checks = StepOrder(frame), list[Check]()
        states, (state, after) = coded(frame, ["state", "next_state"], "state", rows.order, checks)
        actions, (action,) = coded(frame, ["action"], "action", rows.order, checks)
        rows.refuse((after < 0) & ~rows.terminated, "has no next_state, and isn't terminal.")
        rows.require_chain(after == np.roll(state, -1), "state")
        after, ends = np.where(after < 0, state, after), (rows.terminated, rows.truncated)
        return Episodes(states, actions, state, action, rows.reward, after, *ends, rows.propensity, tuple(checks))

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
        """Add up each episode's rewards.

        Args:
            discount: What a reward one step later is worth now. The default gives the plain total.

        Returns:
            A return for each episode.

        Raises:
            SuiteError: The discount isn't from 0 to 1.
        """
        return np.add.reduceat(self.reward * proportion(discount, "discount") ** self.step, self.starts)

    def select(self, chosen: Array) -> Episodes:
        """Keep some of the episodes.

        Args:
            chosen: True or false for each episode.

        Returns:
            The chosen episodes, with the same names of states and actions.
        """
        steps = np.asarray(chosen, dtype=bool)[self.episode]
        return replace(self, **{name: x[steps] for name in _STEP_FIELDS if (x := getattr(self, name)) is not None})

    def to_frame(self) -> pd.DataFrame:
        """One row per step, as ``from_frame`` takes it."""
        columns = {
            "episode": self.episode,
            "state": self.states[self.state],
            "action": self.actions[self.action],
            "reward": self.reward,
            "next_state": self.states[self.next_state],
            "terminal": self.terminated,
            "truncated": self.truncated,
        }
        return pd.DataFrame(columns if self.propensity is None else columns | {"propensity": self.propensity})

    def summary(self) -> pd.DataFrame:
        """One row per episode."""
        cut = np.add.reduceat(self.truncated, self.starts) > 0
        table = {"steps": np.bincount(self.episode), "return": self.returns(), "truncated": cut}
        return pd.DataFrame(table).rename_axis("episode")

    def _headline(self) -> str:
        steps = counted(len(self.state), "step")
        return f"{counted(len(self), 'episode')} of {steps} in all; {self.truncated.sum():,} were cut short."

    def _checked(self) -> Self:
        self.to_frame()
        return self
