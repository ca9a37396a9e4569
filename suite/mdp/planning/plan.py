"""A policy with its values as plain data, and what can be read off it."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import NotApplicable
from suite.core.names import Label
from suite.mdp.labels import spelling_checks
from suite.mdp.model import Model, actions_of, bellman_of, in_own_terms, pairs_of
from suite.mdp.planning import averages
from suite.mdp.policy import Policy, policy_of_pairs

RELATIVE = "relative-value-iteration"


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """The fields of a ``Solution``, whose docstring describes each."""

    model: Model
    state_values: Array
    next_values: Array
    shares: Array
    error_bound: float
    converged: bool
    iterations: int
    method: str
    message: str
    optimised: bool
    horizon: int | None
    schedule: Array | None
    final_values: Array | None = None
    named_values: dict[str, float] = field(default_factory=dict)

    @cached_property
    def policy(self) -> Policy:
        """The policy. With a horizon, it is the one for the first step."""
        return policy_of_pairs(self.model, self.shares)

    @property
    def values(self) -> pd.Series:
        """The expected return from each state or, in a model of costs, the expected cost."""
        values = np.where(self.model.is_terminal, self.model.final, self.state_values)
        return pd.Series(in_own_terms(self.model, values), self.model.states, name="value")

    @cached_property
    def occupancy(self) -> pd.Series:
        """The long-run share of steps in each state, where an episode that ends is followed by a new one.

        Raises:
            NotApplicable: The solution has a horizon.
            SuiteError: The answer depends on the start, and the model has none.
        """
        self._require_long_run()
        return pd.Series(averages.occupancy(self.model, self.shares), self.model.states, name="occupancy")

    @cached_property
    def average_reward(self) -> float:
        """The long-run reward, or cost, per step. It is refused where ``occupancy`` is."""
        self._require_long_run()
        return averages.per_step(self.model, self.shares)

    @cached_property
    def checks(self) -> tuple[Check, ...]:
        """Whether it converged, and cautions about names that may be one name typed two ways."""
        spelling = spelling_checks(self.model.states, self.model.actions)
        return Check("convergence", self.converged, self.message), *spelling

    def _require_long_run(self) -> None:
        if self.horizon is not None:
            raise NotApplicable("A solution with a horizon has no long run.")


def pair_values(plan: Plan) -> Array:
    """The value of taking each pair, and following the plan after that. Costs count as negative."""
    bellman, start, onward = bellman_of(plan.model), plan.model.start, bellman_of(plan.model).matrix @ plan.next_values
    if plan.method == RELATIVE:
        restart = 0 if start is None else np.average(plan.next_values, weights=start * ~plan.model.is_terminal)
        return np.asarray(bellman.rewards - plan.model.sign * plan.average_reward + onward + bellman.leaving * restart)
    return np.asarray(bellman.rewards + bellman.discount * onward)


def tied_actions(plan: Plan, values: Array, state: int) -> list[Label]:
    """The actions whose pairs' ``values`` are the best, as far as the error bound can tell."""
    q = values[pairs_of(plan.model, state)]
    slack = 2 * plan.error_bound if plan.error_bound < math.inf else 1e-9 * np.abs(q).max(initial=0)
    return list(actions_of(plan.model, state)[q >= q.max(initial=-np.inf) - slack])
