"""``rl.evaluate`` and its result."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import pandas as pd

from suite.core.random import Seed
from suite.mdp.policy import PolicyLike
from suite.report import Page, Result
from suite.rl import pages
from suite.rl.plots import plot_returns
from suite.rl.source import World
from suite.rl.trials import Trial, trial_table, tried

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Trial, Result):
    """A policy's returns on fresh episodes, from ``evaluate``.

    Attributes:
        returns: Each episode's total reward, not discounted.
        lengths: Each episode's number of steps.
        capped: How many episodes were cut short at the step limit.
    """

    kind: ClassVar[str] = "rl.Evaluation"

    @property
    def value(self) -> float:
        """The estimate of the expected total reward, which is ``mean``."""
        return self.mean

    @property
    def reliable(self) -> bool:
        """Whether no episode was capped. Otherwise ``value`` counts only the rewards up to the step limit."""
        return not self.capped

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """Give Student's interval for ``value``.

        Args:
            level: The share of evaluations whose interval should hold the truth.

        Returns:
            Its two ends.

        Raises:
            SuiteError: The level isn't between 0 and 1.
        """
        row = self.summary(level).iloc[0]
        return float(row["low"]), float(row["high"])

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate the mean return.

        Args:
            level: The share of evaluations whose interval should hold the truth.

        Returns:
            One row, with ``mean``, ``low``, ``high``, the mean ``length``, ``episodes`` and ``capped``.

        Raises:
            SuiteError: The level isn't between 0 and 1.
        """
        return trial_table(self, level)

    def plot(self) -> Figure:
        """How the returns are spread."""
        return plot_returns(self.returns)

    def _headline(self) -> str:
        return pages.trial_headline(self)

    def _page(self) -> Page:
        return pages.trial_page(self)


def evaluate(
    policy: PolicyLike,
    problem: World,
    *,
    episodes: int = 100,
    max_steps: int | None = None,
    mask: bool = True,
    rng: Seed = None,
) -> Evaluation:
    """Follow a policy for some fresh episodes.

    Args:
        policy: A ``Policy``, a dict or a function of the state.
        problem: An MDP, or a gymnasium environment in any form that ``train`` takes.
        episodes: How many to run, at least 2.
        max_steps: The steps after which an episode is cut. The default is the problem's time limit, or 10,000.
        mask: Whether to obey an environment's action masks.
        rng: A seed or a generator, for the episodes and the policy's choices.

    Returns:
        Each episode's total reward, not discounted, and their mean with an interval.

    Raises:
        NotApplicable: The problem is a log, or its spaces aren't supported.
        SuiteError: The id is unknown, the model has no start, or the policy gives no valid action in some state.

    Examples:
        >>> from suite import mdp, rl
        >>> rl.evaluate(lambda state: "right", mdp.problems.grid_world("S..G"), rng=0).interval()
        (-3.0, -3.0)
    """
    return Evaluation(**vars(tried(policy, problem, episodes, max_steps, mask, rng)))
