"""The result of training."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from suite import mdp
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.display import number
from suite.core.errors import SuiteError, counted
from suite.core.files import Sheet, file_of
from suite.core.random import Seed
from suite.mdp.labels import position
from suite.mdp.plots import plot_values
from suite.report import Page, Result, Section
from suite.rl.curves import binned, plot_curves
from suite.rl.evaluation import Evaluation, evaluate
from suite.rl.learners.base import Trainable, Trained
from suite.rl.task import Task

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Run(Result):
    """A trained learner. ``model`` is the MDP, where there was one."""

    kind: ClassVar[str] = "rl.Run"
    learner: Trainable
    task: Task
    model: mdp.MDP | None
    name: str | None
    mask: bool
    trained: Trained
    seed: int
    _env: Any = field(default=None)

    @property
    def policy(self) -> mdp.Policy:
        """The learned policy, without exploration. For a learner of a fixed policy's values, it is that policy."""
        if self.trained.policy is None:
            raise SuiteError("This learner estimated the values of the policy that you gave it, and learned no other.")
        return self.trained.policy

    @property
    def steps(self) -> int:
        return self.trained.steps

    @property
    def values(self) -> pd.Series:
        """The learner's estimate of each state's value."""
        if self.trained.values is None:
            raise SuiteError("This run has no table of values. Use run.value(observation).")
        values = (
            self.trained.values
            if self.model is None
            else np.where(self.model.is_terminal, self.model.final, self.trained.values)
        )
        return pd.Series(values, self.task.states, name="value", copy=True)

    @property
    def q(self) -> pd.DataFrame:
        """The estimate of each action's value. It is minus infinity where the state lacks the action."""
        if (
            (table := self.trained.table) is None
            or self.task.actions is None
            or table.shape[1] != len(self.task.actions)
        ):
            raise SuiteError("This run has no table of action values.")
        return pd.DataFrame(table, self.task.states, self.task.actions, copy=True)

    @property
    def weights(self) -> Array:
        """The value function's weights, with a row per feature."""
        if "weights" not in self.trained.memory:
            raise SuiteError("This learner's weights are in to_sb3().")
        return np.array(self.trained.memory["weights"])

    def value(self, state: Any) -> float:
        """The learner's estimate for one state or observation."""
        if self.trained.values is not None:
            return float(self.values.iloc[position(self.task.states, state)])
        if self.trained.function is None:
            raise SuiteError("This learner keeps no estimate of values.")
        outputs = self.trained.function(state)
        return float(outputs.reshape(1 + getattr(self.learner, "doubled", False), -1).mean(axis=0).max())

    @property
    def history(self) -> pd.DataFrame:
        """One row per training episode: its total ``return``, its ``length``, and the ``step`` at which it ended."""
        table = pd.DataFrame(self.trained.ended, columns=["return", "length", "terminated", "step"], copy=True)
        return table.astype({"length": int, "terminated": bool, "step": int}).rename_axis("episode")

    @property
    def log(self) -> mdp.Episodes:
        """The steps of the latest training, if it had ``record=True``."""
        if self.trained.log is None:
            raise SuiteError("Train with record=True to keep the steps.")
        return self.trained.log

    @cached_property
    def start_value(self) -> float:
        """The learned policy's exact value, where the model is known. It is minus infinity if it may never end."""
        if self.model is None:
            raise SuiteError("The exact value needs an MDP. Estimate it with run.evaluate().")
        self.model.require_start()
        try:
            return mdp.evaluate(self.model, self.policy).start_value
        except SuiteError:
            if mdp.evaluate(self.model, self.policy, horizon=self.task.limit).start_value < 0:
                return -np.inf
            raise

    @property
    def checks(self) -> tuple[Check, ...]:
        ended = self.trained.ended
        endless = self.task.discount == 1 and not ended[:, 2].any()
        message = "No episode terminated, and with a discount of 1 the values of an endless task mean nothing."
        return (*self.trained.checks, *([Check("episodes", False, message, invalidates=True)] if endless else []))

    def evaluate(
        self, problem: Any = None, *, episodes: int = 100, max_steps: int | None = None, rng: Seed = None
    ) -> Evaluation:
        """The policy's total reward on fresh episodes."""
        problem = (self.model or self._env or self.name) if problem is None else problem
        if problem is None:
            raise SuiteError("Pass the environment or the MDP to evaluate on.")
        return evaluate(
            self.policy, problem, episodes=episodes, max_steps=max_steps or self.task.limit, mask=self.mask, rng=rng
        )

    @property
    def evaluation(self) -> Evaluation:
        """For a deep learner, the kept checkpoint's returns on fresh episodes that played no part in choosing it."""
        if "evaluation" not in self.trained.memory:
            raise SuiteError("This run wasn't evaluated as it trained. Use run.evaluate().")
        return Evaluation(**self.trained.memory["evaluation"])

    def to_sb3(self) -> Any:
        """A deep learner's Stable-Baselines3 model."""
        if not hasattr(self.learner, "_to_sb3"):
            raise SuiteError(f"{type(self.learner).__name__} doesn't use Stable-Baselines3. DQN, A2C and PPO do.")
        return self.learner._to_sb3(self)

    def resume(
        self,
        problem: Any = None,
        *,
        steps: int | None = None,
        episodes: int | None = None,
        record: bool = False,
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> Run:
        """A new run that goes on from this one, starting with a new episode."""
        from suite.rl.training import resume

        return resume(self, file_of(problem, encoding, sheet), steps, episodes, record)

    def summary(self) -> pd.DataFrame:
        """The episodes' mean return in each tenth of the training."""
        history = self.history
        tenth = np.ceil(np.ceil(10 * history["step"] / self.steps) * self.steps / 10).astype(int).rename("steps")
        groups = history.groupby(tenth)
        return pd.DataFrame(
            {"episodes": groups.size(), "return": groups["return"].mean(), "length": groups["length"].mean()}
        ).reset_index()

    def plot(self) -> Figure:
        """The learning curve."""
        return plot_curves({type(self.learner).__name__: binned(self.trained.ended, self.steps)[None]}, self.steps)

    def plot_policy(self) -> Figure:
        """The estimated values with the policy: a map with arrows, for a grid."""
        return plot_values(self.values, self.policy, self.model.layout if self.model else None)

    def _headline(self) -> str:
        text = f"{self.learner!r} took {counted(self.steps, 'step')} and {counted(len(self.trained.ended), 'episode')}."
        if self.model is not None and self.model.start is not None:
            try:
                text += (
                    f" Its policy is worth exactly {self.start_value:.6g} from the start."
                    if self.start_value > -np.inf
                    else " Its policy may never end an episode."
                )
            except SuiteError as error:
                text += f" {error}"
        elif len(self.trained.ended):
            text += f" Its latest training episodes averaged {number(self.summary()['return'].iloc[-1])}."
        if self.model is not None and self.model.start is None:
            text += " The model has no start, so episodes began in any state."
        return " ".join(
            [text, *(check.message for check in self.checks if not check.passed or check in self.trained.checks)]
        )

    def _page(self) -> Page:
        sections = [
            Section(
                "Learning",
                "Returns are total rewards in training, so they include exploration.",
                self.summary(),
                {"The learning curve.": self.plot()},
            )
        ]
        if self.trained.values is not None:
            sections.append(
                Section("Policy", figures={"The learner's own estimates, and its actions.": self.plot_policy()})
            )
        problem = self.name or (self.model._headline() if self.model else "An environment or a log")
        method = {
            "Learner": repr(self.learner),
            "Problem": problem,
            "Discount": self.task.discount,
            "Seed": str(self.seed),
        }
        return Page("Training run", self._headline(), sections, self.checks, method)

    def _state(self) -> dict[str, Any]:
        return {name: value for name, value in super()._state().items() if name != "_env"}
