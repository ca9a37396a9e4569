"""The public class of a Markov decision process."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, ClassVar, Self

import pandas as pd
from numpy.typing import ArrayLike

from suite.core.display import Shown
from suite.core.files import Sheet, file_of
from suite.core.names import Label, Names
from suite.core.saving import Saveable
from suite.data import TableLike
from suite.mdp import building
from suite.mdp.building import ByState, Matrix, Start
from suite.mdp.labels import Labelled, position
from suite.mdp.model import Model, actions_of, described, outcome_table

if TYPE_CHECKING:
    from suite.mdp.environment import Environment


@dataclass(frozen=True, eq=False, repr=False)
class MDP(Model, Labelled, Shown, Saveable):
    """A Markov decision process, from ``from_table``, ``from_arrays``, ``from_gymnasium`` or ``reward_process``.

    It is stored sparsely: a state has pairs, one for each of its actions, and a pair has outcomes.

    Attributes:
        states: The names of the states.
        actions: The names of the actions.
        discount: What a reward one step later is worth now, from 0 to 1.
        first_pair: Where each state's pairs begin, and then their number. A state with no pair is terminal.
        pair_action: The position of each pair's action.
        first_outcome: Where each pair's outcomes begin, and then their number.
        targets: The position of each outcome's next state.
        probabilities: Each outcome's chance within its pair.
        rewards: What each outcome pays.
        ends: Whether each outcome ends the episode, so that it has no future.
        final: The value of each terminal state, and 0 for the others.
        start: The chance of starting in each state, or None.
        time_limit: The steps after which a simulated episode is cut, or None. Planning ignores it.
        layout: Where plots draw each state of a grid, or None.

    Examples:
        >>> from suite import mdp
        >>> model = mdp.MDP.from_arrays([[[1, 0], [0, 1]], [[0, 1], [0, 0]]], [[1, 0], [2, 0]], 0.5, start=0)
        >>> model.actions_in(0), model.actions_in(1)
        ([0, 1], [0])
    """

    kind: ClassVar[str] = "mdp.MDP"

    @staticmethod
    def from_table(
        table: TableLike,
        discount: float,
        *,
        start: Start = None,
        terminal: Names = (),
        state_rewards: ByState | None = None,
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> MDP:
        """Read a model from a table with a row for each outcome.

        Args:
            table: A frame or a file with state, action, next_state, probability, reward and, optionally, terminal.
            discount: What a reward one step later is worth now, from 0 to 1.
            start: Where episodes begin, as for ``with_start``.
            terminal: A state, or a list of states, that ends an episode.
            state_rewards: What each state pays when it is occupied, terminal ones too. The reward column may then go.
            encoding: A text file's encoding. The default is UTF-8.
            sheet: A workbook's sheet.

        Returns:
            The model, in which a state has only the actions listed for it.

        Raises:
            SuiteError: A column is missing, an action's probabilities don't sum to 1, or an action leads to a state
                that has no action and isn't terminal.
        """
        return as_mdp(building.from_table(file_of(table, encoding, sheet), discount, start, terminal, state_rewards))

    @staticmethod
    def from_arrays(
        P: Matrix,
        R: ArrayLike,
        discount: float,
        *,
        start: Start = None,
        terminal: Names = (),
        states: Iterable[Label] | None = None,
        actions: Iterable[Label] | None = None,
    ) -> MDP:
        """Make a model from arrays over S states and A actions.

        Args:
            P: Probabilities of shape (S, A, S), or sparse (S * A, S). A state lacks an action whose row is all zero.
            R: Rewards of shape (S, A), (S, A, S), or (S,) for state rewards. Minus infinity also removes an action.
            discount: What a reward one step later is worth now, from 0 to 1.
            start: Where episodes begin, as for ``with_start``.
            terminal: A state, or a list of states, that ends an episode.
            states: The states' names. By default they count from 0.
            actions: The actions' names. By default they count from 0.

        Returns:
            The model.

        Raises:
            SuiteError: The shapes or the names don't fit, a row doesn't sum to 1, or a reward isn't finite.
        """
        return as_mdp(building.from_arrays(P, R, discount, start, terminal, states, actions))

    @staticmethod
    def from_gymnasium(env: Environment | str, discount: float, *, mask: bool = False) -> MDP:
        """Read the table that a gymnasium environment publishes as ``P``.

        Args:
            env: The environment, or its id.
            discount: What a reward one step later is worth now, from 0 to 1.
            mask: Whether to drop the actions that the environment masks.

        Returns:
            The model, with the environment's start and time limit.

        Raises:
            NotApplicable: There is no table, or it isn't the truth, as under a reward wrapper.
            SuiteError: The id is unknown, or the table is malformed.
        """
        from suite.mdp import tabulating

        return as_mdp(tabulating.from_gymnasium(env, discount, mask))

    @staticmethod
    def reward_process(
        P: Matrix,
        R: ArrayLike,
        discount: float,
        *,
        start: Start = None,
        terminal: Names = (),
        states: Iterable[Label] | None = None,
    ) -> MDP:
        """Make a Markov reward process over S states, which ``evaluate`` takes without a policy.

        Args:
            P: Probabilities of shape (S, S), dense or sparse.
            R: Rewards of shape (S,) for states, or (S, S) for transitions.
            discount: What a reward one step later is worth now, from 0 to 1.
            start: Where episodes begin, as for ``with_start``.
            terminal: A state, or a list of states, that ends an episode.
            states: The states' names. By default they count from 0.

        Returns:
            A model whose only action is 'go'.

        Raises:
            SuiteError: The shapes or the names don't fit, a row doesn't sum to 1, or a reward isn't finite.
        """
        return as_mdp(building.from_arrays(*building.with_one_action(P, R), discount, start, terminal, states, ["go"]))

    def with_discount(self, discount: float) -> MDP:
        """Change the discount.

        Args:
            discount: What a reward one step later is worth now, from 0 to 1.

        Returns:
            A model that shares this one's arrays.

        Raises:
            SuiteError: The discount is out of range.
        """
        return replace(self, discount=discount)

    def with_start(self, start: Start) -> MDP:
        """Change where episodes begin.

        Args:
            start: A state, a dict or Series of probabilities, a list with a probability for each state, or None.

        Returns:
            A model that shares this one's arrays.

        Raises:
            SuiteError: A state is unknown, or the probabilities don't sum to 1.
        """
        return replace(self, start=building.start_shares(self.states, start))

    def actions_in(self, state: Label) -> list[Label]:
        """List the actions that a state has.

        Args:
            state: The state's name.

        Returns:
            The actions' names. A terminal state has none.

        Raises:
            SuiteError: The state is unknown.
        """
        return actions_of(self, position(self.states, state)).tolist()

    def to_frame(self) -> pd.DataFrame:
        """One row per outcome, as ``from_table`` takes it. Rewards include the value of terminal states."""
        return outcome_table(self)

    summary = to_frame

    def to_gymnasium(self) -> Environment:
        """An environment whose observations and actions are positions in ``states`` and ``actions``.

        Raises:
            SuiteError: The model has no start, or may start in a terminal state.
        """
        from suite.mdp.environment import TableEnv

        return TableEnv(self)

    def _headline(self) -> str:
        return described(self)

    def _checked(self) -> Self:
        building.check_structure(self)
        return self


def as_mdp(model: Model) -> MDP:
    return MDP(**{field.name: getattr(model, field.name) for field in fields(Model)})


def from_outcomes(rows: Iterable[tuple[object, ...]], discount: float, start: Start, terminal: Names = ()) -> MDP:
    """From (state, action, next_state, probability, reward, terminal) tuples."""
    frame = pd.DataFrame(list(rows), columns=["state", "action", "next_state", "probability", "reward", "terminal"])
    return MDP.from_table(frame, discount, start=start, terminal=terminal)
