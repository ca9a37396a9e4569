"""Reading a log, checking that it can judge a policy, and the result."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from suite.bandits import inputs
from suite.bandits.evaluation import estimators, policies
from suite.bandits.ledger.base import stream
from suite.bandits.live import Bandit
from suite.bandits.strategies.base import Strategy
from suite.bandits.strategies.thompson import MOST_FEATURES
from suite.core.arrays import Array
from suite.core.checks import Check, failures
from suite.core.display import number
from suite.core.errors import NotApplicable, SuiteError, TooLarge, counted, shown
from suite.core.figures import GREY, canvas, colour
from suite.core.files import Sheet, file_of, is_database
from suite.core.names import as_list
from suite.core.random import Seed, seed_of
from suite.core.saving import State as Saved
from suite.prob.montecarlo.tails import check_tail
from suite.prob.weights import FEWEST_EFFECTIVE, WeightedMean, effective_size, weighted_mean
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from suite.data import TableLike

LEAST_PROPENSITY = 1e-50


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result):
    """What a policy would have earned per choice, by the evidence of a log.

    Attributes:
        policy: The policy, in words.
        estimates: Its mean reward, standard error and effective size, by method.
        logged: The same for what the log itself earned.
        rows: The rows that had a reward.
        binary: Whether every reward was 0 or 1.
        checks: Whether the log can judge this policy.
        seed: The seed that repeats the replay.
    """

    kind: ClassVar[str] = "bandits.Evaluation"
    policy: str
    estimates: Mapping[str, WeightedMean]
    logged: WeightedMean
    rows: int
    binary: bool
    checks: tuple[Check, ...]
    seed: int

    @property
    def method(self) -> str:
        """The estimate that ``value`` and ``interval`` give: doubly robust, or replay for a strategy that learns."""
        return "doubly robust" if "doubly robust" in self.estimates else "replay"

    @property
    def value(self) -> float:
        """The estimate of the policy's mean reward."""
        return self.estimates[self.method].value

    @property
    def reliable(self) -> bool:
        """Whether no check invalidates the estimate."""
        return not any(check.invalidates for check in self.checks)

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The interval of ``value``: Student's t, or Wilson's for rewards of 0 and 1.

        Args:
            level: The probability that the interval holds, between 0 and 1.

        Returns:
            The low end and the high end.

        Raises:
            SuiteError: If ``level`` is not between 0 and 1.
        """
        return self.estimates[self.method].interval(level, share=self.binary)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Every method's estimate.

        Args:
            level: The probability that each equal-tailed interval holds, between 0 and 1.

        Returns:
            A row per method: the ``mean`` reward from ``low`` to ``high``, its ``standard_error``, and the effective
            sample size ``ess``.

        Raises:
            SuiteError: If ``level`` is not between 0 and 1.
        """
        rows = [
            (name, x.value, *x.interval(level, share=self.binary), x.standard_error, x.effective_size)
            for name, x in self.estimates.items()
        ]
        return pd.DataFrame(rows, columns=["method", "mean", "low", "high", "standard_error", "ess"])

    def plot(self) -> Figure:
        """Each estimate with its 95% interval, against what the log earned."""
        table = self.summary().replace([np.inf, -np.inf], np.nan)
        with canvas(height=1.6 + 0.35 * len(table)) as (figure, (axis,)):
            axis.axvline(self.logged.value, color=GREY, linestyle="--", label="what the log earned")
            axis.hlines(-table.index, table["low"], table["high"], color=colour(0), lw=2)
            axis.scatter(table["mean"], -table.index, color=colour(0), label="the policy, with 95% interval")
            axis.set(
                yticks=-table.index, yticklabels=table["method"], xlabel="mean reward", ylim=(0.5 - len(table), 0.5)
            )
            figure.legend(loc="outside lower center", ncols=2)
        return figure

    def _answer(self) -> str:
        if not self.reliable:
            return f"This log can't give a reliable estimate for {self.policy}."
        low, high = map(number, self.interval())
        return (
            f"The mean reward of {self.policy} is about {number(self.value)} (95% interval {low} to {high}, "
            f"{self.method}). The log itself earned {number(self.logged.value)}."
        )

    def _headline(self) -> str:
        return self._answer() + failures(self.checks, "\n! ")

    def _page(self) -> Page:
        text = "ess is how many rows chosen by the policy itself would be as informative as this log."
        section = Section("Estimates", text, self.summary(), {"The policy against the log.": self.plot()})
        method = {"Policy": self.policy, "Rows": f"{self.rows:,}", "Seed": self.seed}
        return Page("A policy judged from a log", self._answer(), [section], self.checks, method)

    @classmethod
    def _restore(cls, state: Saved) -> Evaluation:
        estimates = {method: WeightedMean(*figures) for method, figures in state["estimates"].items()}
        state.update(estimates=estimates, logged=WeightedMean(*state["logged"]))
        return cls(**state)


def evaluate(
    table: TableLike | Bandit,
    policy: policies.Policy | Strategy = "uniform",
    *,
    arm: str = "arm",
    reward: str = "reward",
    propensity: str = "propensity",
    features: Sequence[str] = (),
    rng: Seed = None,
    encoding: str | None = None,
    sheet: Sheet = None,
) -> Evaluation:
    """Estimate from a log what another policy would have earned per choice.

    Args:
        table: A log in time order, as a file's path or a frame, or else a bandit or its store's path.
        policy: 'uniform', an arm, or a dict of arms and probabilities. One that varies is an arm for each row, a
            DataFrame with a column of probabilities per arm, or a function from the table of ``features`` to either. A
            strategy is replayed, learning as it goes.
        arm: The column of chosen arms.
        reward: The column of rewards. Rows with none are left out.
        propensity: The column of the chance that the logged arm had.
        features: Numeric columns, for the policy and for the doubly robust estimate's regression.
        rng: A seed or a generator, for the replay.
        encoding: A text file's encoding, if it isn't UTF-8 or UTF-16.
        sheet: A workbook's sheet, by name or position.

    Returns:
        The estimates, with checks of whether the log supports them.

    Raises:
        SuiteError: If a propensity is not in (0, 1], there are under two rewards, or the policy is malformed or names
            an arm that was never played.
        NotApplicable: If too few rows agree with the policy.
        TooLarge: If there are over 200 features, or a varying policy has over 200 million rows times arms.

    Examples:
        >>> import pandas as pd
        >>> from suite import bandits
        >>> log = pd.DataFrame({"arm": ["a", "b"] * 200, "reward": [0, 1, 0, 0] * 100, "propensity": 0.5})
        >>> round(bandits.evaluate(log, "b", rng=0).value, 1)
        0.5
    """
    log = file_of(table, encoding, sheet)
    seed, names = seed_of(rng), as_list(features)
    if isinstance(log, str | PathLike) and is_database(log):
        with Bandit.open(log) as live:
            return evaluate(live, policy, arm=arm, reward=reward, propensity=propensity, features=names, rng=seed)
    if isinstance(log, Bandit):
        log, names = log.log(), names or list(log.strategy.context_names)
        if not len(log):
            raise SuiteError("This bandit has made no choices yet, so it has no log to judge from.")
    if isinstance(policy, Strategy) and policy.context_names:
        names = list(policy.context_names)
    read = inputs.read(log, [arm], [reward, propensity, *names], gaps=[reward])
    frame = inputs.numbers_of(read, list(read.numbers))
    valid = frame[propensity].between(LEAST_PROPENSITY, 1 + 1e-9)
    read.require(
        propensity, valid, "which must be above 0 and at most 1: it is the chance that the logged arm was chosen"
    )
    known = frame[reward].notna().to_numpy()
    if known.sum() < 2:
        raise SuiteError(f"Column {shown(reward)} has {counted(known.sum(), 'reward')}. An estimate needs two or more.")
    arms, codes, merged = inputs.arm_codes(read, arm, None)
    if len(names) > MOST_FEATURES:
        raise TooLarge(f"There are {len(names):,} features. The limit is {MOST_FEATURES}.")
    columns = (frame[column].to_numpy(dtype=float)[known] for column in (reward, propensity, names))
    logged, source = estimators.Logged(len(arms), codes[known], *columns), stream(seed)
    kind, checks = inputs.kind_of(logged.reward), list(_reading_checks(known, merged))
    if isinstance(policy, Strategy):
        rule = policy.suited(kind, names)
        inputs.require_rewards(read, reward, rule.reward_kind)
        words, earned = repr(policy), estimators.replay(logged, rule, arms, source)
        estimates = {"replay": weighted_mean(earned)} if len(earned) > 1 else {}
        # A strategy may choose any arm, so the log must have been able to.
        checks += [_enough(len(earned), len(logged.arm)), _overlap(1 / (logged.arms * logged.propensity))]
    else:
        words, chances = policies.probabilities(policy, arms, frame[names])
        estimates, weights = estimators.of_fixed_policy(logged, chances[known] if len(chances) > 1 else chances, source)
        checks += _weight_checks(weights) if estimates else []
    if not estimates:
        raise NotApplicable(
            f"Too few of the log's rows agree with {words} to judge it. It needs a log that explores more."
        )
    overall = weighted_mean(logged.reward)
    return Evaluation(words, estimates, overall, len(logged.arm), kind == "binary", tuple(checks), seed)


def _reading_checks(known: Array, merged: str) -> Iterator[Check]:
    if not known.all():
        left_out = f"{counted((~known).sum(), 'row')} with no reward left out, of {len(known):,}."
        advice = "If silence means no, fill those with 0: otherwise the estimates are too high."
        yield Check("rewards", False, f"{left_out} {advice}")
    if merged:
        yield Check("arms", False, merged)


def _enough(size: float, rows: int) -> Check:
    message = f"For this policy, the log's {rows:,} rows are worth {size:,.0f} (floor {FEWEST_EFFECTIVE})."
    return Check("effective size", size >= FEWEST_EFFECTIVE, message, invalidates=size < FEWEST_EFFECTIVE)


def _weight_checks(weights: Array) -> list[Check]:
    tail = replace(check_tail(weights, "weights"), invalidates=False)
    return [_enough(effective_size(weights), len(weights)), _overlap(weights), tail]


def _overlap(weights: Array) -> Check:
    """The weights average 1 if the propensities are right and the log could choose whatever the policy does."""
    mean = weighted_mean(weights)
    # Rare, huge weights leave a sound log somewhat short of 1, so only a wide gap invalidates.
    gap = abs(mean.value - 1) if abs(mean.value - 1) > 4 * mean.standard_error else 0
    message = f"The importance weights average {number(mean.value)}, and should average 1."
    if gap > 0.01:
        message += " Either the propensities are wrong, or the log seldom or never made choices that the policy makes."
    return Check("overlap", gap <= 0.01, message, invalidates=gap > 0.2)
