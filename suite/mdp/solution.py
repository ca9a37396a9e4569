"""``mdp.solve``, ``mdp.evaluate`` and their result."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from suite.core.arguments import whole
from suite.core.arrays import Array
from suite.core.names import Label
from suite.core.saving import State
from suite.mdp import pages, tables
from suite.mdp.labels import position
from suite.mdp.model import bellman_of, by_action, checked_model, in_own_terms, start_of
from suite.mdp.planning import baselines as compared
from suite.mdp.planning.horizons import FinalValues, final_array
from suite.mdp.planning.methods import MAX_ITER, bounded, evaluated, mean_value, optimal
from suite.mdp.planning.plan import Plan, pair_values, tied_actions
from suite.mdp.policy import Policy, PolicyLike, pair_shares, policy_of_pairs
from suite.mdp.policy_maps import Fixed, Variable, policy_map
from suite.mdp.process import MDP
from suite.report import Page, Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STORED_AS = {"state_values": "worth", "next_values": "ahead"}


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Plan, Result):
    """A policy with its values, from ``solve`` or ``evaluate``.

    For a model of costs, the values and every figure made from them are costs, and less is better.

    Attributes:
        model: The model that was solved.
        state_values: Each state's value as the planner left it, with costs negative and 0 if terminal. See ``values``.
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
        final_values: Each state's value at the horizon, with costs negative, or None for 0.
        named_values: The value of each policy that was named in ``baselines``.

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
        """The value of each action in each state. Where the state lacks it, that is minus infinity, or plus for costs.

        Raises:
            TooLarge: The table would have more than 2 ** 28 cells.
        """
        table = in_own_terms(self.model, by_action(self.model, self._pair_values, -np.inf))
        return pd.DataFrame(table, self.model.states, self.model.actions)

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

    @property
    def baselines(self) -> pd.DataFrame:
        """The value of this policy, of one that acts at random, and of each that was named.

        It is the value from the start or, with no start, the mean over the states that have actions. For the
        average-reward objective it is the reward per step. A policy that may pay costs for ever gets an infinite value,
        and one whose value is undefined or too large a job gets NaN.
        """
        return self._baselines.copy()

    def summary(self) -> pd.DataFrame:
        """One row per state, with its value and likeliest action. A solved horizon has these rows for every step.

        Raises:
            TooLarge: There would be more than 20 million rows. Use ``policy_at``.
        """
        return tables.state_table(self) if self.schedule is None else tables.step_table(self)

    def policy_table(self) -> pd.DataFrame:
        """One row for each state and each action that it may take. A solved horizon has these rows for every step.

        Raises:
            TooLarge: There would be more than 20 million rows. Use ``policy_at``.
        """
        return self.policy.summary() if self.schedule is None else tables.schedule_table(self)

    def plot_policy(self, x: Variable = None, y: Variable = None, *, at: Fixed = None, step: int = 0) -> Figure:
        """Draw the policy as a heat map over two of the states' variables.

        Args:
            x: The name or position of the variable that goes across. By default it is the first that varies.
            y: The one that goes up. By default it is the next.
            at: The values of other variables, by name or position. By default, those that the most states share.
            step: With a horizon, the steps already taken.

        Returns:
            The figure, whose title gives the values of the other variables.

        Raises:
            NotApplicable: The states aren't tuples, NamedTuples or dataclasses with two or more parts.
            TooLarge: The map would have more than 4 million cells.
            SuiteError: A variable is unknown, no state has the values in ``at``, or the step is out of range.
        """
        return policy_map(self.policy_at(step), x, y, at)

    def plot(self) -> Figure:
        """A map of the values with the policy's arrows for a grid, and otherwise the values coloured by action."""
        return pages.values_figure(self)

    @cached_property
    def _pair_values(self) -> Array:
        return pair_values(self)

    @cached_property
    def _baselines(self) -> pd.DataFrame:
        return compared.table(self)

    def _table(self) -> pd.DataFrame:
        return tables.state_table(self) if self.schedule is None else tables.spans_table(self)

    def _headline(self) -> str:
        return pages.plan_headline(self)

    def _page(self) -> Page:
        return pages.plan_page(self, self._baselines)

    def _state(self) -> State:
        return {_STORED_AS.get(name, name): value for name, value in super()._state().items()}

    @classmethod
    def _restore(cls, state: State) -> Solution:
        return cls(**{name: state.pop(stored) for name, stored in _STORED_AS.items()}, **state)


def solve(
    model: MDP,
    *,
    method: str = "modified-policy-iteration",
    tol: float | None = None,
    max_iter: int = MAX_ITER,
    horizon: int | None = None,
    final_values: FinalValues = None,
    objective: str = "value",
    baselines: Mapping[str, PolicyLike] | None = None,
) -> Solution:
    """Find an optimal policy and its values.

    Args:
        model: The MDP.
        method: 'modified-policy-iteration', 'policy-iteration', 'value-iteration' or 'in-place' (value iteration).
        tol: The largest error allowed in any value, in the rewards' units. The default is a millionth, or a millionth
            of the policy's largest reward if that is less. Where values are large, it is what rounding allows.
        max_iter: The most rounds of improvement. At the cap, ``converged`` is false and the bound is still true.
        horizon: Plan for this many steps only, by backward induction.
        final_values: What each state is worth at the horizon, or for a model of costs what it costs. It is a function
            of the state, or a dict in which an absent state counts 0. An episode that has ended gets nothing more.
        objective: 'value' for the expected return, or 'average-reward' for the reward per step in the long run.
        baselines: Other policies by name, to value beside this one in ``Solution.baselines`` and in the report.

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
    others, final = compared.shares_of(model, baselines), final_array(model, final_values, horizon)
    plan = optimal(model, method, tol, max_iter, horizon, objective, final)
    return Solution(**vars(compared.beside(plan, others)))


def evaluate(
    model: MDP,
    policy: PolicyLike | None = None,
    *,
    method: str = "direct",
    tol: float | None = None,
    max_iter: int = MAX_ITER,
    horizon: int | None = None,
    final_values: FinalValues = None,
    baselines: Mapping[str, PolicyLike] | None = None,
) -> Solution:
    """Find the values of a given policy.

    Args:
        model: The MDP.
        policy: A ``Policy``, a dict or a function of the state. None will do where no state has a choice.
        method: 'direct' for a linear solve, or 'iterative' for sweeps. A discount of 1 is always solved directly.
        tol: The largest error allowed in any value, in the rewards' units. The default is that of ``solve``.
        max_iter: The most sweeps of the iterative method.
        horizon: Count only this many steps.
        final_values: What each state is worth at the horizon, as for ``solve``.
        baselines: Other policies by name, to value beside this one.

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
    others, final = compared.shares_of(model, baselines), final_array(model, final_values, horizon)
    plan = bounded(evaluated(model, pair_shares(policy, model), horizon, final, method, tol, max_iter))
    return Solution(**vars(compared.beside(plan, others)))
