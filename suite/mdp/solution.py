"""``mdp.solve``, ``mdp.evaluate`` and their result."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from suite.core.arguments import whole
from suite.core.arrays import Array
from suite.core.names import Label
from suite.core.saving import State
from suite.mdp import pages
from suite.mdp.labels import position
from suite.mdp.model import bellman_of, by_action, checked_model, start_of
from suite.mdp.planning.methods import MAX_ITER, evaluated, mean_value, optimal
from suite.mdp.planning.plan import Plan, pair_values, state_table, tied_actions
from suite.mdp.plots import plot_values
from suite.mdp.policy import Policy, PolicyLike, pair_shares, policy_of_pairs
from suite.mdp.process import MDP
from suite.report import Page, Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STORED_AS = {"state_values": "worth", "next_values": "ahead"}


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Plan, Result):
    """A policy with its values, from ``solve`` or ``evaluate``.

    Attributes:
        model: The model that was solved.
        state_values: Each state's value as the planner left it, with 0 for a terminal state. See ``values``.
        next_values: The values one step later, which differ only where there is a horizon.
        shares: The policy's probability of each of the model's pairs.
        error_bound: No value is further from the truth. It is infinite where no bound could be proven.
        converged: Whether the bound is within the tolerance.
        iterations: The rounds of improvement, or the steps of the horizon.
        method: The planner that ran.
        message: How close the answer is and, if it didn't converge, why.
        optimised: True from ``solve``, and false from ``evaluate``.
        horizon: The number of steps planned for, or None for no limit.
        schedule: From ``solve`` with a horizon, the pair that each state takes at each step.

    Examples:
        >>> from suite import mdp
        >>> solution = mdp.solve(mdp.problems.grid_world("S..G"))
        >>> solution.values.tolist(), solution.best_actions((0, 0))
        ([-3.0, -2.0, -1.0, 0.0], ['right'])
    """

    kind: ClassVar[str] = "mdp.Solution"
    model: MDP

    def policy_at(self, step: int) -> Policy:
        """Give the policy for one step, which changes only where there is a horizon.

        Args:
            step: The steps already taken, from 0.

        Returns:
            The policy for the next one.

        Raises:
            SuiteError: The step is not within the horizon.
        """
        if self.schedule is None:
            return self.policy
        chosen = self.schedule[whole(step, "step", 0, len(self.schedule) - 1)]
        return policy_of_pairs(self.model, bellman_of(self.model).shares(chosen))

    @property
    def q(self) -> pd.DataFrame:
        """The value of each action in each state. It is minus infinity where the state lacks the action.

        Raises:
            TooLarge: The table would have more than 2 ** 28 cells.
        """
        return pd.DataFrame(by_action(self.model, self._pair_values, -np.inf), self.model.states, self.model.actions)

    def best_actions(self, state: Label) -> list[Label]:
        """List the actions that tie for the best, as far as the error bound can tell.

        Args:
            state: The state's name.

        Returns:
            The actions' names. A terminal state has none.

        Raises:
            SuiteError: The state is unknown.
        """
        return tied_actions(self, self._pair_values, position(self.model.states, state))

    @property
    def start_value(self) -> float:
        """The expected return from the model's start.

        Raises:
            SuiteError: The model has no start.
        """
        return mean_value(self, start_of(self.model))

    @property
    def average_value(self) -> float:
        """The values, weighted by ``occupancy``. It is refused where that is."""
        return mean_value(self, self.occupancy.to_numpy())

    def summary(self) -> pd.DataFrame:
        """One row per state, with its value and its likeliest action."""
        return state_table(self)

    def plot(self) -> Figure:
        """A map of the values with the policy's arrows for a grid, and otherwise the values coloured by action."""
        return plot_values(self.values, self.policy, self.model.layout)

    @cached_property
    def _pair_values(self) -> Array:
        return pair_values(self)

    def _headline(self) -> str:
        return pages.plan_headline(self)

    def _page(self) -> Page:
        return pages.plan_page(self)

    def _state(self) -> State:
        return {_STORED_AS.get(name, name): value for name, value in super()._state().items()}

    @classmethod
    def _restore(cls, state: State) -> Solution:
        return cls(**{name: state.pop(stored) for name, stored in _STORED_AS.items()}, **state)


def solve(
    model: MDP,
    *,
    method: str = "modified-policy-iteration",
    tol: float = 1e-6,
    max_iter: int = MAX_ITER,
    horizon: int | None = None,
    objective: str = "value",
) -> Solution:
    """Find an optimal policy and its values.

    Args:
        model: The MDP.
        method: 'modified-policy-iteration', 'policy-iteration', 'value-iteration' or 'in-place' (value iteration).
        tol: The largest error allowed in any value, in the rewards' units.
        max_iter: The most rounds of improvement. At the cap, ``converged`` is false and the bound is still true.
        horizon: Plan for this many steps only, by backward induction.
        objective: 'value' for the expected return, or 'average-reward' for the reward per step in the long run.

    Returns:
        The policy, its values and a bound on their error.

    Raises:
        NotApplicable: The discount is 1 and the value is unbounded.
        TooLarge: The horizon times the number of states is over 200 million.
        SuiteError: A setting is invalid, or the average reward is asked of an episodic model with no start.

    Examples:
        >>> from suite import mdp
        >>> solution = mdp.solve(mdp.problems.four_by_three())
        >>> solution.policy((1, 1)), round(solution.start_value, 3)
        ('up', 0.705)
    """
    checked_model(model)
    return Solution(**vars(optimal(model, method, tol, max_iter, horizon, objective)))


def evaluate(
    model: MDP,
    policy: PolicyLike | None = None,
    *,
    method: str = "direct",
    tol: float = 1e-6,
    max_iter: int = MAX_ITER,
    horizon: int | None = None,
) -> Solution:
    """Find the values of a given policy.

    Args:
        model: The MDP.
        policy: A ``Policy``, a dict or a function of the state. None will do where no state has a choice.
        method: 'direct' for a linear solve, or 'iterative' for sweeps. A discount of 1 is always solved directly.
        tol: The largest error allowed in any value, in the rewards' units.
        max_iter: The most sweeps of the iterative method.
        horizon: Count only this many steps.

    Returns:
        The policy, its values and a bound on their error.

    Raises:
        NotApplicable: The discount is 1, and the policy may loop for ever with rewards or costs.
        SuiteError: A setting is invalid, or the policy lacks a state or takes an action that its state lacks.

    Examples:
        >>> from suite import mdp
        >>> mdp.evaluate(mdp.problems.grid_world("S..G"), lambda state: "right").start_value
        -3.0
    """
    checked_model(model)
    return Solution(**vars(evaluated(model, pair_shares(policy, model), method, tol, max_iter, horizon)))
