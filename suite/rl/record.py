"""A run as plain data, and what can be read off it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from suite import mdp
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import NotApplicable
from suite.mdp.environment import Environment
from suite.mdp.model import in_own_terms, start_of
from suite.rl.baselines import LEARNED, RANDOM, baseline_table, exact_value, random_check
from suite.rl.copies import Copies
from suite.rl.learner_state import LearnerState
from suite.rl.learners.base import Trainable
from suite.rl.learners.control import DoubleQLearning
from suite.rl.learners.custom import Learner
from suite.rl.learners.models import PassiveADP
from suite.rl.learners.prediction import Predictor
from suite.rl.spaces import Task


@dataclass(frozen=True, eq=False, repr=False)
class RunRecord:
    """The fields of a ``Run``, whose docstring describes each."""

    learner: Trainable
    task: Task
    model: mdp.MDP | None
    name: str | None
    mask: bool
    trained: LearnerState
    seed: int
    copies: Copies | None = None

    @property
    def env(self) -> Environment | None:
        """The live environment, or the first of its copies, where there was one. It is not saved."""
        return self.copies.envs[0] if self.copies else None

    @property
    def policy(self) -> mdp.Policy:
        """The learned policy, without exploration. For a learner of a fixed policy's values, it is that policy.

        Raises:
            NotApplicable: That fixed policy was a function of continuous observations.
        """
        if self.trained.policy is None:
            raise NotApplicable(
                "This learner estimated the values of the policy that you gave it, and learned no other."
            )
        return self.trained.policy

    @property
    def steps(self) -> int:
        """The steps taken, with those of any run that this one resumed."""
        return self.trained.steps

    @property
    def values(self) -> pd.Series:
        """The learner's estimate of each state's value.

        Raises:
            NotApplicable: The states are continuous.
        """
        if (values := self.trained.values) is None:
            raise NotApplicable("This run has no table of values. Use run.value(observation).")
        if self.model is not None:
            values = in_own_terms(self.model, np.where(self.model.is_terminal, self.model.final, values))
        return pd.Series(values, self.task.states, name="value", copy=True)

    @property
    def history(self) -> pd.DataFrame:
        """One row per training episode: its total ``return``, its ``length``, and the ``step`` at which it ended."""
        table = pd.DataFrame(self.trained.ended, columns=["return", "length", "terminated", "step"], copy=True)
        return table.astype({"length": int, "terminated": bool, "step": int}).rename_axis("episode")

    @cached_property
    def start_value(self) -> float:
        """The learned policy's exact value. It is infinite if the policy may go on for ever at a cost.

        Raises:
            NotApplicable: There is no MDP, or the policy loops for ever with rewards.
            SuiteError: The model has no start.
        """
        if self.model is None:
            raise NotApplicable("The exact value needs an MDP. Estimate it with run.evaluate().")
        start_of(self.model)
        try:
            return mdp.evaluate(self.model, self.policy).start_value
        except NotApplicable:
            if self.model.sign * mdp.evaluate(self.model, self.policy, horizon=self.task.limit).start_value < 0:
                return -self.model.sign * np.inf
            raise

    @cached_property
    def _trials(self) -> dict[str, Array]:
        """Each policy's returns. Exact values take no steps, so they wait until they are asked for."""
        kept: dict[str, Array] | None = self.trained.memory.get("trials", {})
        if kept is None or self.model is None:
            return dict(kept or {})
        policies = {LEARNED: self.policy, RANDOM: mdp.Policy.uniform(self.model)}
        return {name: np.array([exact_value(self.model, x, self.task.limit)]) for name, x in policies.items()} | kept

    @property
    def baselines(self) -> pd.DataFrame:
        """The learned policy's value, a random policy's, and those of the policies that ``train`` was given.

        In a model they are exact. Otherwise they are mean returns on fresh episodes, with 95% intervals.

        Raises:
            NotApplicable: Nothing was tried, as after a log or with ``baselines=False``.
        """
        if not self._trials:
            raise NotApplicable("This run wasn't set beside other policies. Use rl.evaluate on each.")
        return baseline_table(self._trials, self.model is not None)

    @property
    def checks(self) -> tuple[Check, ...]:
        """Whether the policy beats a random one, how a deep learner stopped, and whether episodes ended."""
        endless = self.task.discount == 1 and not self.trained.ended[:, 2].any()
        message = "No episode terminated, and with a discount of 1 the values of an endless task mean nothing."
        choice = chooses(self.learner, self.task) and (self.model is None or np.diff(self.model.first_pair).max() > 1)
        trials = self._trials if choice else {}
        sign = self.model.sign if self.model else 1.0
        beaten = [random_check(trials[LEARNED], trials[RANDOM], sign)] if RANDOM in trials else []
        return (
            *beaten,
            *self.trained.checks,
            *([Check("episodes", False, message, invalidates=True)] if endless else []),
        )


def chooses(learner: Trainable, task: Task) -> bool:
    """Whether it learns a policy of its own, among more than one action."""
    given = isinstance(learner, Predictor | PassiveADP) or (
        not isinstance(learner, Learner) and getattr(learner, "policy", None) is not None
    )
    return not given and (task.actions is None or len(task.actions) > 1)


def estimate(run: RunRecord, state: object) -> float:
    if run.trained.function is not None:
        outputs = run.trained.function(state).reshape(1 + isinstance(run.learner, DoubleQLearning), -1)
        return float(outputs.mean(axis=0).max())
    return float(run.values.iloc[run.task.slot(state)])


def by_tenth(run: RunRecord) -> pd.DataFrame:
    history = run.history
    ends = np.ceil(np.ceil(10 * history["step"] / run.steps) * run.steps / 10)
    groups = history.assign(steps=ends.astype(int)).groupby("steps")
    columns = {"episodes": groups.size(), "return": groups["return"].mean(), "length": groups["length"].mean()}
    return pd.DataFrame(columns).reset_index()
