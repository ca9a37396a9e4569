"""``rl.train`` and its result."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from suite import mdp
from suite.core.arrays import Array
from suite.core.errors import NotApplicable, SuiteError, shown
from suite.core.files import Sheet, file_of
from suite.core.random import Seed, seed_of
from suite.core.saving import State
from suite.mdp.model import in_own_terms
from suite.mdp.policy_maps import Fixed, Variable
from suite.report import Page, Result
from suite.rl import pages, training
from suite.rl.baselines import LEARNED, RANDOM, Baselines, checked, named_trials
from suite.rl.deep.training import exported
from suite.rl.evaluation import Evaluation
from suite.rl.learners.base import Trainable
from suite.rl.maps import run_map
from suite.rl.plots import plot_learning, plot_policy
from suite.rl.record import RunRecord, by_tenth, estimate
from suite.rl.source import Problem, Source, World
from suite.rl.trials import tried

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from stable_baselines3.common.base_class import BaseAlgorithm


@dataclass(frozen=True, eq=False, repr=False)
class Run(RunRecord, Result):
    """A trained learner, from ``train``.

    Attributes:
        learner: The learner's options.
        task: The ``states`` and ``actions``, or their bounds, with the ``discount`` and an episode's step ``limit``.
        model: The MDP, where there was one.
        name: The gymnasium id, where one was given.
        mask: Whether an environment's action mask is obeyed.
        trained: The estimates, and whatever else ``resume`` needs.
        seed: The ``rng`` that repeats this run.
        copies: The live environments, and what makes more. They are not saved.

    Examples:
        >>> from suite import mdp, rl
        >>> run = rl.train(rl.QLearning(), mdp.problems.grid_world("S..G"), steps=1000, rng=0)
        >>> run.resume(steps=500).steps, run.evaluate(rng=0).mean
        (1500, -3.0)
    """

    kind: ClassVar[str] = "rl.Run"

    @property
    def q(self) -> pd.DataFrame:
        """The estimate of each action's value. It is minus infinity where the state lacks the action.

        Raises:
            NotApplicable: The states are continuous, or the learner estimates only the values of states.
        """
        table, actions = self.trained.table, self.task.actions
        if table is None or actions is None or table.shape[1] != len(actions):
            raise NotApplicable("This run has no table of action values.")
        return pd.DataFrame(
            in_own_terms(self.model, table) if self.model else table, self.task.states, actions, copy=True
        )

    @property
    def weights(self) -> Array:
        """The value function's weights, with a row per feature.

        Raises:
            NotApplicable: The learner is a deep one.
        """
        if "weights" not in self.trained.memory:
            raise NotApplicable("This learner's weights are in to_sb3().")
        return np.array(self.trained.memory["weights"])

    @property
    def log(self) -> mdp.Episodes:
        """The steps of the latest training.

        Raises:
            SuiteError: It didn't have ``record=True``.
        """
        if self.trained.log is None:
            raise SuiteError("Train with record=True to keep the steps.")
        return self.trained.log

    @property
    def evaluation(self) -> Evaluation:
        """For a deep learner, the kept checkpoint's returns on fresh episodes that played no part in choosing it.

        Raises:
            NotApplicable: The learner is not a deep one, or its evaluation was interrupted.
        """
        if "evaluation" not in self.trained.memory:
            raise NotApplicable("This run wasn't evaluated as it trained. Use run.evaluate().")
        return Evaluation(**self.trained.memory["evaluation"])

    def value(self, state: object) -> float:
        """Give the learner's estimate for one state.

        Args:
            state: A state's name, or a continuous observation.

        Returns:
            The estimate of the discounted return from there.

        Raises:
            SuiteError: The state is unknown, or the observation has the wrong size.
        """
        return estimate(self, state)

    def evaluate(
        self, problem: World | None = None, *, episodes: int = 100, max_steps: int | None = None, rng: Seed = None
    ) -> Evaluation:
        """Follow the learned policy for some fresh episodes.

        Args:
            problem: An MDP, a gymnasium environment or its id. The default is the one that was trained on.
            episodes: How many to run, at least 2.
            max_steps: The steps after which an episode is cut. The default is the limit in training.
            rng: A seed or a generator.

        Returns:
            Each episode's total reward, not discounted, and their mean with an interval.

        Raises:
            SuiteError: The problem doesn't fit the policy, or none is given and the run has none, as after a log.
        """
        if (world := self.model or self.copies or self.name if problem is None else problem) is None:
            raise SuiteError("Pass the environment or the MDP to evaluate on.")
        limit = max_steps or self.task.limit
        return Evaluation(**vars(tried(self.policy, world, episodes, limit, self.mask, rng)))

    def resume(
        self,
        problem: Problem | None = None,
        *,
        steps: int | None = None,
        episodes: int | None = None,
        record: bool = False,
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> Run:
        """Go on training, from the start of a new episode.

        Args:
            problem: Anything that ``train`` takes, with the same states and actions. The default is the same one.
            steps: How many more steps to take. With no ``episodes`` either, it is 100,000.
            episodes: How many more episodes to run. Training stops at whichever limit comes first.
            record: Whether to keep the new steps as ``log``.
            encoding: The encoding of a log's text file. The default is UTF-8.
            sheet: The sheet of a log's workbook.

        Returns:
            A new run. This one is unchanged.

        Raises:
            TooLarge: More than 100 million steps would be recorded.
            SuiteError: The problem has other spaces, none is given and the run has none, or the weights diverge.
        """
        source = training.same_source(self, file_of(problem, encoding, sheet))
        named = self.trained.memory.get("trials", {})
        if named is not None:  # On another problem, the baselines' figures no longer hold.
            named = {name: x for name, x in named.items() if name not in (LEARNED, RANDOM) and problem is None}
        trained = training.trained(self.learner, source, self.trained, self.seed, steps, episodes, record, named)
        trained = replace(trained, ended=np.vstack([self.trained.ended, trained.ended]))
        return replace(self, task=source.task, model=source.model, trained=trained, copies=source.copies)

    def to_sb3(self) -> BaseAlgorithm:
        """A deep learner's best checkpoint, as a Stable-Baselines3 model with no environment.

        Raises:
            NotApplicable: The learner is not a deep one.
            SuiteError: The extra 'deep' isn't installed.
        """
        return exported(self.learner, self.task, self.trained)

    def summary(self) -> pd.DataFrame:
        """The episodes' mean return in each tenth of the training."""
        return by_tenth(self)

    def plot(self) -> Figure:
        """The learning curve."""
        return plot_learning(self)

    def plot_policy(self, x: Variable = None, y: Variable = None, *, at: Fixed = None) -> Figure:
        """Draw the policy: arrows on a grid, a heat map over two variables, or else the values coloured by action.

        Args:
            x: The variable across a heat map, by name or position. The default is the first.
            y: The variable up it. The default is the next.
            at: Values for other variables. By default each is at a typical value.

        Returns:
            The figure.

        Raises:
            NotApplicable: The observations are images or one continuous number, or there are no variables to name.
            SuiteError: A variable is unknown.
        """
        return plot_policy(self) if (x, y, at) == (None, None, None) else run_map(self, x, y, at)

    def _headline(self) -> str:
        return pages.run_headline(self)

    def _page(self) -> Page:
        return pages.run_page(self)

    def _state(self) -> State:
        return {name: value for name, value in super()._state().items() if name != "copies"}


def train(
    learner: Trainable,
    problem: Problem,
    *,
    steps: int | None = None,
    episodes: int | None = None,
    discount: float | None = None,
    max_steps: int | None = None,
    live: bool = False,
    mask: bool = True,
    record: bool = False,
    baselines: Baselines = None,
    rng: Seed = None,
    encoding: str | None = None,
    sheet: Sheet = None,
) -> Run:
    """Train a learner by acting, or by one pass over a log.

    Args:
        learner: Its options, such as ``rl.QLearning()``.
        problem: An MDP; a gymnasium environment, its id, a function that makes one, or a vector of them; or logged
            ``Episodes`` or their table.
        steps: How many steps to take. With no ``episodes`` either, it is 100,000. A log takes neither.
        episodes: How many episodes to run. Training stops at whichever limit comes first.
        discount: What a reward one step later is worth now, from 0 to 1. Only an MDP has a default, its own.
        max_steps: The steps after which an episode is truncated. The default is the problem's time limit, or 10,000.
        live: Whether to step one of gymnasium's own tabular environments, instead of running compiled from its table.
        mask: Whether to obey an environment's action masks.
        record: Whether to keep the steps as ``run.log``. States and actions must be discrete.
        baselines: Policies by name, to value beside the learned one and a random one. False tries none of the three.
        rng: A seed or a generator.
        encoding: The encoding of a log's text file. The default is UTF-8.
        sheet: The sheet of a log's workbook.

    Returns:
        The run, with its policy, its estimates and its history.

    Raises:
        NotApplicable: The learner doesn't suit the problem, as a table doesn't suit continuous states.
        TooLarge: The table, the features, the network or the record would pass a limit.
        SuiteError: An option is invalid, the environment misbehaves, or the weights diverge.

    Examples:
        >>> from suite import mdp, rl
        >>> run = rl.train(rl.QLearning(), mdp.problems.cliff_walking(), steps=50_000, rng=0)
        >>> run.start_value
        -13.0
    """
    if not isinstance(learner, Trainable):
        raise SuiteError(f"The first argument is a learner, such as rl.QLearning(), not {shown(learner)}.")
    source = Source.of(file_of(problem, encoding, sheet), learner._listing, discount, max_steps, live, mask)
    seed = seed_of(rng)
    # Baselines are tried first, so that a faulty one costs no training.
    named = None if baselines is False else named_trials(checked(baselines), source, seed)
    source = training.first_source(learner, source, seed)
    trained = training.trained(learner, source, None, seed, steps, episodes, record, named)
    return Run(learner, source.task, source.model, source.name, mask, trained, seed, source.copies)
