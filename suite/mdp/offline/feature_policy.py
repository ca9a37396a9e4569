"""A policy over rows of features."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.display import Shown
from suite.core.errors import listing
from suite.core.names import Label
from suite.core.random import Seed, generator
from suite.core.saving import Saveable, State
from suite.mdp.labels import as_index, plain
from suite.mdp.offline.features import Features, Row, Rows
from suite.mdp.offline.rules import ActionValues, Habit


@dataclass(frozen=True, eq=False, repr=False)
class FeaturePolicy(Shown, Saveable):
    """A policy that ``from_log`` fitted to feature columns. Call it with a row to get an action.

    A row is a dict or a Series with the features' names, or a sequence of their values in order.

    Attributes:
        features: The columns that it reads: their ``names``, and the ``levels`` of those that hold labels.
        actions: The names of the actions.
        habit: The trees that estimate the logged behaviour.
        values: The fitted action values by which it departs from that behaviour, or None if it doesn't.
    """

    kind: ClassVar[str] = "mdp.FeaturePolicy"
    features: Features
    actions: pd.Index
    habit: Habit
    values: ActionValues | None

    def probabilities(self, row: Row) -> dict[Label, float]:
        """Give the actions that may be taken in a state.

        Args:
            row: The state's features.

        Returns:
            Each of those actions, with its probability.

        Raises:
            SuiteError: A feature is absent or empty, isn't a number, or has a label that the log lacks.
        """
        shares = self._shares(self.features.of_row(row))[0]
        return {plain(self.actions[at]): float(shares[at]) for at in np.flatnonzero(shares).tolist()}

    def __call__(self, row: Row, rng: Seed = None) -> Label:
        """Choose an action.

        Args:
            row: The state's features.
            rng: A seed or a generator, for a state that has several actions.

        Returns:
            The action's name.

        Raises:
            SuiteError: A feature is absent or empty, isn't a number, or has a label that the log lacks.
        """
        return plain(self._chosen(self.features.of_row(row), rng)[0])

    def many(self, rows: Rows, rng: Seed = None) -> Array:
        """Choose an action for each of many states.

        Args:
            rows: A frame or a file with the features' columns, or an array with a column for each, in order.
            rng: A seed or a generator, for states that have several actions.

        Returns:
            The actions' names.

        Raises:
            SuiteError: A feature is absent or empty, isn't a number, or has a label that the log lacks.
        """
        return self._chosen(self.features.of_rows(rows), rng)

    def to_frame(self, rows: Rows) -> pd.DataFrame:
        """Give every action's probability in each of many states.

        Args:
            rows: A frame or a file with the features' columns, or an array with a column for each, in order.

        Returns:
            A row for each state and a column for each action.

        Raises:
            SuiteError: A feature is absent or empty, isn't a number, or has a label that the log lacks.
        """
        index = rows.index if isinstance(rows, pd.DataFrame) else None
        return pd.DataFrame(self._shares(self.features.of_rows(rows)), index, self.actions)

    def summary(self) -> pd.DataFrame:
        """One row for each feature, with its labels or else "numbers"."""
        holds = [listing(x) if (x := self.features.levels.get(name)) else "numbers" for name in self.features.names]
        return pd.DataFrame({"holds": holds}, pd.Index(self.features.names, name="feature"))

    def _shares(self, inputs: Array) -> Array:
        habit = self.habit(inputs)
        return habit if self.values is None else self.values(inputs, habit)[1]

    def _chosen(self, inputs: Array, rng: Seed) -> Array:
        sums = self._shares(inputs).cumsum(axis=1)
        drawn = (sums <= generator(rng).random((len(sums), 1)) * sums[:, -1:]).sum(axis=1)
        return np.asarray(self.actions.to_numpy()[drawn])

    def _headline(self) -> str:
        return f"A policy that chooses among {listing(self.actions.tolist())}."

    def _state(self) -> State:
        return super()._state() | {"actions": self.actions.to_numpy()}

    @classmethod
    def _restore(cls, state: State) -> Self:
        return cls(state["features"], as_index(state["actions"], "action"), state["habit"], state["values"])
