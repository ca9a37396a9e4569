"""A policy with its values."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from suite.core.arguments import whole
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import SuiteError, counted
from suite.mdp.labels import position, spelling_checks
from suite.mdp.model import MDP
from suite.mdp.planning import averages, evaluate
from suite.mdp.planning.outcome import ROUNDED, Outcome
from suite.mdp.plots import plot_values
from suite.mdp.policy import Policy
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Result):
    """Every value is within ``error_bound`` of the truth. The bound is infinite where none could be proven."""

    kind: ClassVar[str] = "mdp.Solution"
    model: MDP
    worth: Array
    ahead: Array
    shares: Array
    error_bound: float
    converged: bool
    iterations: int
    method: str
    message: str
    optimised: bool
    horizon: int | None
    schedule: Array | None

    @classmethod
    def of(
        cls,
        model: MDP,
        found: Outcome,
        shares: Array,
        method: str,
        tol: float,
        optimised: bool,
        horizon: int | None,
        schedule: Array | None,
    ) -> Solution:
        subject = "The average reward is" if method == "relative-value-iteration" else "Every value is"
        message = (
            f"{subject} within {found.bound:.2g} of the truth."
            if found.bound < math.inf
            else "There is no error bound."
        )
        if not (converged := bool(found.bound <= tol)):
            why = found.message or "Raise max_iter or tol."
            message = f"It did not converge to {tol:g} in {counted(found.iterations, 'iteration')}. {why} {message}"
        ahead = found.values if found.ahead is None else found.ahead
        return cls(
            model,
            found.values,
            ahead,
            shares,
            float(found.bound),
            converged,
            found.iterations,
            method,
            message,
            optimised,
            horizon,
            schedule,
        )

    @cached_property
    def policy(self) -> Policy:
        """With a horizon, this is the policy for the first step."""
        return Policy.from_pairs(self.model, self.shares)

    def policy_at(self, step: int) -> Policy:
        """The policy after so many steps, which changes only where there is a horizon."""
        if self.schedule is None:
            return self.policy
        return Policy.from_pairs(
            self.model, self.model.problem.shares(self.schedule[whole(step, "step", 0, len(self.schedule) - 1)])
        )

    @property
    def values(self) -> pd.Series:
        """The expected return from each state."""
        return pd.Series(
            np.where(self.model.is_terminal, self.model.final, self.worth), self.model.states, name="value"
        )

    @property
    def q(self) -> pd.DataFrame:
        """The value of each action in each state. It is minus infinity where the state lacks the action."""
        return pd.DataFrame(self.model.by_action(self._pair_values, -np.inf), self.model.states, self.model.actions)

    def best_actions(self, state: Any) -> list[Any]:
        """The actions that tie for the best, as far as the error bound can tell."""
        at = position(self.model.states, state)
        q = self._pair_values[self.model.first_pair[at] : self.model.first_pair[at + 1]]
        slack = 2 * self.error_bound if self.error_bound < math.inf else 1e-9 * np.abs(q).max(initial=0)
        return [
            action for action, value in zip(self.model.actions_in(state), q, strict=True) if value >= q.max() - slack
        ]

    @property
    def start_value(self) -> float:
        """The expected return from the model's start."""
        return self._mean(self.model.require_start())

    @cached_property
    def occupancy(self) -> pd.Series:
        """The long-run share of steps in each state, where an episode that ends is followed by a new one."""
        if self.horizon is not None:
            raise SuiteError("A solution with a horizon has no long run.")
        return pd.Series(averages.occupancy(self.model, self.shares), self.model.states, name="occupancy")

    @property
    def average_value(self) -> float:
        """The values, weighted by ``occupancy``."""
        return self._mean(self.occupancy.to_numpy())

    @property
    def average_reward(self) -> float:
        """The long-run reward per step."""
        return float(self.occupancy.to_numpy() @ self.model.problem.following(self.shares).rewards)

    def summary(self) -> pd.DataFrame:
        """One row per state, with its value and its likeliest action."""
        actions = self.model.actions.to_numpy(object)[self.policy.matrix.argmax(axis=1)]
        actions[self.model.is_terminal] = "(end)"
        return pd.DataFrame({"state": self.model.states, "action": actions, "value": self.values.to_numpy()})

    def plot(self) -> Figure:
        """A map of the values with the policy's arrows for a grid, and otherwise the values coloured by action."""
        return plot_values(self.values, self.policy, self.model.layout)

    @cached_property
    def _pair_values(self) -> Array:
        problem = self.model.problem
        if self.method == "relative-value-iteration":
            restart = 0 if self.model.start is None else self.model.start @ self.ahead
            return np.asarray(
                problem.rewards - self.average_reward + problem.matrix @ self.ahead + problem.leaving * restart
            )
        return np.asarray(problem.rewards + problem.discount * (problem.matrix @ self.ahead))

    def _mean(self, weights: Array) -> float:
        exact = evaluate(self.model, self.policy) if self.method == "relative-value-iteration" else self
        return float(weights[weights > 0] @ exact.values.to_numpy()[weights > 0])

    def _headline(self) -> str:
        return " ".join([self._worth_in_words(), *(check.message for check in self._spelling)])

    @cached_property
    def _spelling(self) -> tuple[Check, ...]:
        return spelling_checks(self.model.states, self.model.actions)

    def _worth_in_words(self) -> str:
        settled = self.converged or ROUNDED in self.message
        subject = "The policy" if not self.optimised else "The best policy" if settled else "The policy so far"
        span = f" over {counted(self.horizon, 'step')}" if self.horizon else ""
        if self.method == "relative-value-iteration":
            return f"{subject} earns {self.average_reward:.7g} a step. Values are relative. {self.message}"
        if self.model.start is None:
            return (
                f"{subject} is worth {self.values.min():.7g} to {self.values.max():.7g}{span}, by state. {self.message}"
            )
        return f"{subject} is worth {self.start_value:.7g}{span} from the start. {self.message}"

    def _page(self) -> Page:
        section = Section(
            "Policy and values", table=self.summary(), figures={"Each state's value and action.": self.plot()}
        )
        method = {"Model": self.model._headline(), "Method": f"{self.method}, {counted(self.iterations, 'iteration')}"}
        title = "Optimal policy" if self.optimised else "Value of a policy"
        return Page(
            title,
            self._headline(),
            [section],
            [Check("convergence", self.converged, self.message), *self._spelling],
            method,
        )
