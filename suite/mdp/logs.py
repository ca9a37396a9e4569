"""``mdp.from_log``, ``mdp.evaluate_from_log`` and their results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, overload

import pandas as pd

from suite.core.arrays import Array
from suite.core.errors import SuiteError
from suite.core.files import Sheet, file_of
from suite.core.names import as_list
from suite.core.posterior import Posterior
from suite.core.random import Seed, generator
from suite.data import TableLike
from suite.mdp.episodes import Episodes
from suite.mdp.model import proportion
from suite.mdp.offline import pages
from suite.mdp.offline.draws import p_first_higher, quantities, value_table
from suite.mdp.offline.feature_improvement import FittedImprovement, fitted
from suite.mdp.offline.features import read_log
from suite.mdp.offline.importance import WeightedEstimates, estimate_table, weighted_estimates
from suite.mdp.offline.improvement import Improvement, held_out_values, improved
from suite.mdp.offline.plots import plot_estimates, plot_two_values
from suite.mdp.offline.posterior import drawn_model
from suite.mdp.offline.settings import Settings
from suite.mdp.policy import PolicyLike
from suite.mdp.process import MDP, as_mdp
from suite.report import Page, Result

if TYPE_CHECKING:
    import arviz as az
    import xarray as xr
    from matplotlib.figure import Figure


class _Valued(Result):
    """What draws of a new policy's value and of the logged behaviour's say."""

    draws: Array

    @property
    def posterior(self) -> Posterior:
        """The policy's value, the logged behaviour's, and their difference."""
        return Posterior.from_draws(quantities(self.draws))

    @property
    def value(self) -> Posterior:
        """The policy's expected return from the start."""
        return Posterior.from_draws({"value": self.draws[:, 0]})

    @property
    def improvement(self) -> Posterior:
        """The policy's value minus the logged behaviour's."""
        return self.posterior.only("improvement")

    def to_arviz(self) -> az.InferenceData | xr.DataTree:
        """The draws of ``posterior``, in the installed ArviZ's own container."""
        return self.posterior.to_arviz()

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate the policy's value, the logged behaviour's, and the improvement.

        Args:
            level: The probability within each equal-tailed interval.

        Returns:
            A row for each, with ``mean``, ``low`` and ``high``.

        Raises:
            SuiteError: The level isn't between 0 and 1.
        """
        return value_table(self.draws, level)

    def plot(self) -> Figure:
        """The posterior of both values."""
        return plot_two_values(self.draws)


@dataclass(frozen=True, eq=False, repr=False)
class PolicyImprovement(Improvement, _Valued):
    """A policy that ``from_log`` chose on one part of a log, and valued on the rest.

    Attributes:
        policy: The new policy. It has no action in a state that the log lacks.
        behaviour: How often the log took each action in each state.
        draws: Draws of the value of the policy and of the behaviour, in two columns.
        log: The whole log. A long run is cut into stretches.
        held_out: Whether each episode or stretch was kept apart for valuing.
        discount: What a reward one step later is worth now.
        support: The steps that an action needed before it was judged.
        checks: Whether the log can compare actions and covers the policy, and cautions about the log.
        seed: The ``rng`` that repeats this result.
        from_any_step: Whether the start is a step drawn at random from the log, as it is for a long run.
    """

    kind: ClassVar[str] = "mdp.Advice"

    def value_of(self, policy: PolicyLike, *, rng: Seed = 0) -> Posterior:
        """Value any policy on the held-out episodes.

        Args:
            policy: A ``Policy``, a dict or a function of the state.
            rng: A seed or a generator for the draws.

        Returns:
            Its expected return from the start. That is as wide as the returns where the log doesn't cover the policy.

        Raises:
            NotApplicable: The policy and the log have no state and action in common.
        """
        return Posterior.from_draws({"value": held_out_values(self, [policy], rng)[:, 0]})

    def p_beats(self, one: PolicyLike | None = None, other: PolicyLike | None = None, *, rng: Seed = 0) -> float:
        """Compare two policies on the held-out episodes.

        Args:
            one: The first policy. The default is ``policy``.
            other: The second policy. The default is the logged behaviour.
            rng: A seed or a generator for the draws, where a policy is given.

        Returns:
            The probability that the first is worth more. A tie counts half.

        Raises:
            NotApplicable: A policy and the log have no state and action in common.
        """
        pair = [self.policy if one is None else one, other]
        return p_first_higher(self.draws if one is other is None else held_out_values(self, pair, rng))

    def sample_model(self, rng: Seed = None) -> MDP:
        """Draw one model from the posterior given the whole log.

        Args:
            rng: A seed or a generator.

        Returns:
            An MDP in which each state has only its logged actions.
        """
        return as_mdp(drawn_model(self.log, self.discount, self.from_any_step, generator(rng)))

    def _headline(self) -> str:
        return pages.improvement_headline(self)

    def _page(self) -> Page:
        return pages.improvement_page(self)


@dataclass(frozen=True, eq=False, repr=False)
class FeatureImprovement(FittedImprovement, _Valued):
    """A policy over feature columns that ``from_log`` chose on one part of a log, and valued on the rest.

    Attributes:
        policy: The new policy.
        draws: Draws of the value of the policy and of the behaviour, in two columns.
        changes: Each action's logged and new share, in each label or fifth of each feature.
        changed: The share of the logged steps in whose state the policy differs from the behaviour.
        steps: How many steps were used.
        held_out: Whether each episode or stretch was kept apart for valuing.
        discount: What a reward one step later is worth now.
        checks: Whether the log can compare actions and covers the policy, and cautions about the log.
        seed: The ``rng`` that repeats this result.
        from_any_step: Whether the start is a step drawn at random from the log, as it is for a long run.
    """

    kind: ClassVar[str] = "mdp.FeatureImprovement"

    def p_beats(self) -> float:
        """The probability that the policy is worth more than the logged behaviour. A tie counts half."""
        return p_first_higher(self.draws)

    def _headline(self) -> str:
        return pages.feature_headline(self)

    def _page(self) -> Page:
        return pages.feature_page(self)


@dataclass(frozen=True, eq=False, repr=False)
class LogEstimate(WeightedEstimates, Result):
    """A policy's value by importance weights, from ``evaluate_from_log``.

    Attributes:
        means: The ordinary, weighted, per-decision and doubly robust estimates.
        errors: Their standard errors.
        effective_size: How many equally weighted episodes the weights are worth.
        return_range: The least and the greatest return that the log makes plausible.
        checks: Whether the weights can be trusted, and cautions about the log.
    """

    kind: ClassVar[str] = "mdp.LogEstimate"

    @property
    def value(self) -> float:
        """The doubly robust estimate of the expected return from the start."""
        return float(self.summary()["mean"].iloc[-1])

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """Give the confidence interval of ``value``.

        Args:
            level: The share of logs whose interval should hold the truth.

        Returns:
            Its two ends. Unless the estimate is ``reliable``, they are the whole range of the returns.

        Raises:
            SuiteError: The level isn't between 0 and 1.
        """
        row = self.summary(level).iloc[-1]
        return float(row["low"]), float(row["high"])

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Tabulate the estimates.

        Args:
            level: The share of logs whose interval should hold the truth.

        Returns:
            A row per method, with ``mean``, ``low``, ``high`` and the effective number of episodes, ``ess``.

        Raises:
            SuiteError: The level isn't between 0 and 1.
        """
        return estimate_table(self, level)

    def plot(self) -> Figure:
        """Each estimate with its 95% interval."""
        return plot_estimates(self.summary())

    def _headline(self) -> str:
        return pages.estimate_headline(self)

    def _page(self) -> Page:
        return pages.estimate_page(self)


@overload
def from_log(
    table: TableLike | Episodes,
    discount: float,
    *,
    features: None = ...,
    holdout: float = ...,
    support: int = ...,
    confidence: float = ...,
    draws: int = ...,
    rng: Seed = ...,
    encoding: str | None = ...,
    sheet: Sheet = ...,
) -> PolicyImprovement: ...
@overload
def from_log(
    table: TableLike | Episodes,
    discount: float,
    *,
    features: Sequence[str],
    holdout: float = ...,
    support: int = ...,
    confidence: float = ...,
    draws: int = ...,
    rng: Seed = ...,
    encoding: str | None = ...,
    sheet: Sheet = ...,
) -> FeatureImprovement: ...
def from_log(
    table: TableLike | Episodes,
    discount: float,
    *,
    features: Sequence[str] | None = None,
    holdout: float = 0.3,
    support: int = 10,
    confidence: float = 0.7,
    draws: int = 500,
    rng: Seed = None,
    encoding: str | None = None,
    sheet: Sheet = None,
) -> PolicyImprovement | FeatureImprovement:
    """Improve on a log's behaviour where the log supports it, and value the result on other episodes.

    Args:
        table: Steps, as ``Episodes.from_frame`` takes them: at least 20 episodes, or else 400 steps. Fewer than 20
            episodes are cut into stretches, and valued from a step drawn at random from the log.
        discount: What a reward one step later is worth now, from 0 to 1.
        features: Columns of numbers or labels that describe the state, in place of state and next_state. What followed
            a step is in the column named next_ and the feature, or else in the episode's next row.
        holdout: The share of the episodes that is kept apart for valuing.
        support: The steps that each of two actions needs, in a state or near it, before one may replace the other.
        confidence: How likely an action must be to beat another before it replaces it.
        draws: How many values to draw, from 20 to a million.
        rng: A seed or a generator, for the split, the trees and the draws.
        encoding: A text file's encoding. The default is UTF-8.
        sheet: A workbook's sheet.

    Returns:
        The policy, with draws of its value and of its gain over the logged behaviour: a ``PolicyImprovement``, or with
        features a ``FeatureImprovement``.

    Raises:
        NotApplicable: The log is too short, most of its states come only once and there are no features, the discount
            is 1 and no episode terminates, or there are features and over 50 actions.
        TooLarge: With features, there are over 500,000 steps, 500 columns or 20 million cells. Each value of a label
            counts as a column.
        SuiteError: The log is malformed, or a setting is invalid.

    Examples:
        >>> from suite import mdp
        >>> world = mdp.problems.grid_world("S.G")
        >>> log = mdp.simulate(world, mdp.Policy.uniform(world), 200, rng=0)
        >>> mdp.from_log(log, 0.9, draws=20, rng=0).policy((0, 0))
        'right'
    """
    settings = Settings.of(discount, holdout, support, confidence, draws, rng)
    table = file_of(table, encoding, sheet)
    if features is not None:
        return FeatureImprovement(**vars(fitted(read_log(table, as_list(features)), settings)))
    try:
        log = Episodes.from_frame(table)
    except SuiteError as error:
        if not str(error).startswith("Unknown column 'state'"):
            raise
        raise SuiteError(f"{error} If several columns make up the state, name them in features=.") from error
    return PolicyImprovement(**vars(improved(log, settings)))


def evaluate_from_log(
    table: TableLike | Episodes,
    policy: PolicyLike,
    discount: float,
    *,
    encoding: str | None = None,
    sheet: Sheet = None,
) -> LogEstimate:
    """Estimate a policy's value by importance weights.

    Args:
        table: At least 20 episodes, as ``Episodes.from_frame`` takes them. Without propensities, the behaviour is
            estimated from each state's frequencies.
        policy: A ``Policy``, a dict or a function of the state. It must not have been chosen on this log.
        discount: What a reward one step later is worth now, from 0 to 1.
        encoding: A text file's encoding. The default is UTF-8.
        sheet: A workbook's sheet.

    Returns:
        Four estimates, with intervals and whether they are reliable.

    Raises:
        NotApplicable: There are too few episodes, the log shares nothing with the policy, the weights overflow, or
            over 5% of the discounted future lies beyond where episodes were cut.
        SuiteError: The log or the policy is malformed.

    Examples:
        >>> from suite import mdp
        >>> world = mdp.problems.grid_world("S.G")
        >>> log = mdp.simulate(world, mdp.Policy.uniform(world), 1000, rng=0)
        >>> round(mdp.evaluate_from_log(log, lambda state: "right", 1).value, 2)
        -2.0
    """
    log, discount = Episodes.from_frame(table, encoding=encoding, sheet=sheet), proportion(discount, "discount")
    return LogEstimate(**vars(weighted_estimates(log, policy, discount)))
