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
from suite.mdp import building, reachable
from suite.mdp.building import ByState, Matrices, Matrix, Start
from suite.mdp.labels import Labelled, position
from suite.mdp.model import Model, actions_of, described, outcome_table
from suite.mdp.reachable import MAX_STATES, Actions, OutcomeFunction

if TYPE_CHECKING:
    from suite.mdp.environment import Environment


@dataclass(frozen=True, eq=False, repr=False)
class MDP(Model, Labelled, Shown, Saveable):
    """A Markov decision process, from ``from_table``, ``from_function``, ``from_arrays`` or ``from_gymnasium``.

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
        rewards: What each outcome pays. A cost is held as a negative reward.
        ends: Whether each outcome ends the episode, so that it has no future.
        final: The value of each terminal state, and 0 for the others.
        start: The chance of starting in each state, or None.
        time_limit: The steps after which a simulated episode is cut, or None. Planning ignores it.
        layout: Where plots draw each state of a grid, or None.
        costs: Whether the model was given as costs. Its table and its solutions are then in costs too.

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
        costs: bool = False,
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
            costs: Whether the numbers are costs, so that less is better. A cost column in place of reward says so too.
            encoding: A text file's encoding. The default is UTF-8.
            sheet: A workbook's sheet.

        Returns:
            The model, in which a state has only the actions listed for it.

        Raises:
            SuiteError: A column is missing, an action's probabilities don't sum to 1, or an action leads to a state
                that has no action and isn't terminal.
        """
        table = file_of(table, encoding, sheet)
        return as_mdp(building.from_table(table, discount, start, terminal, state_rewards, costs))

    @staticmethod
    def from_function(
        outcomes: OutcomeFunction,
        *,
        start: object,
        actions: Actions,
        discount: float,
        costs: bool = False,
        max_states: int = MAX_STATES,
    ) -> MDP:
        """Make a model of every state that can be reached from the start.

        Args:
            outcomes: ``outcomes(state, action)`` yields (probability, next_state, reward). A state is any hashable
                value, and a list stands for a tuple. Outcomes with the same next state merge, with their mean reward.
            start: A state, or a dict or Series of states with their probabilities.
            actions: A list, or a function that gives a state's list. A state with no actions is terminal.
            discount: What a reward one step later is worth now, from 0 to 1.
            costs: Whether the third number is a cost, so that less is better.
            max_states: The search is refused once it finds more states than this.

        Returns:
            The model. Its states are sorted if they are numbers or have parts that can be compared.

        Raises:
            TooLarge: There are more than ``max_states`` states, or more than 100 million transitions.
            SuiteError: A function fails, a state can't be hashed, or an action's probabilities don't sum to 1.

        Examples:
            >>> from suite import mdp
            >>> def outcomes(stock, order):
            ...     for demand in (0, 1):
            ...         yield 0.5, max(stock + order - demand, 0), order + stock + 9 * (demand > stock + order)
            >>> model = mdp.MDP.from_function(
            ...     outcomes, start=0, actions=lambda stock: range(3 - stock), discount=0.9, costs=True
            ... )
            >>> model.states.tolist(), mdp.solve(model).policy(0)
            ([0, 1, 2], 1)
        """
        return as_mdp(reachable.from_function(outcomes, start, actions, discount, costs, max_states))

    @staticmethod
    def from_arrays(
        P: Matrices,
        R: Matrices,
        discount: float,
        *,
        start: Start = None,
        terminal: Names = (),
        states: Iterable[Label] | None = None,
        actions: Iterable[Label] | None = None,
        costs: bool = False,
    ) -> MDP:
        """Make a model from arrays over S states and A actions.

        Args:
            P: Probabilities of shape (S, A, S), or sparse (S * A, S), or a list with a sparse (S, S) matrix for each
                action. A state lacks an action whose row is all zero.
            R: Rewards of shape (S, A), (S, A, S), or (S,) for state rewards. With a list for P, it may be a list with
                each action's (S,) array or (S, S) matrix. Minus infinity also removes an action.
            discount: What a reward one step later is worth now, from 0 to 1.
            start: Where episodes begin, as for ``with_start``.
            terminal: A state, or a list of states, that ends an episode.
            states: The states' names. By default they count from 0.
            actions: The actions' names. By default they count from 0.
            costs: Whether R holds costs, so that less is better. Plus infinity then removes an action.

        Returns:
            The model.

        Raises:
            SuiteError: The shapes or the names don't fit, a row doesn't sum to 1, or a reward isn't finite.
        """
        return as_mdp(building.from_arrays(P, R, discount, start, terminal, states, actions, costs))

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
        """One row per outcome, as ``from_table`` takes it. Rewards, or costs, include the value of terminal states."""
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
