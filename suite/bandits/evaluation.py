"""Judging a policy from a log."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from suite.bandits import estimators, inputs, policies
from suite.bandits.ledger import stream
from suite.bandits.live import Bandit
from suite.bandits.strategies import Strategy
from suite.bandits.thompson import MOST_FEATURES
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.display import number
from suite.core.errors import SuiteError, counted, shown
from suite.core.figures import GREY, canvas, colour
from suite.core.files import Sheet, file_of, is_database
from suite.core.names import as_list
from suite.core.random import Seed, seed_of
from suite.prob.montecarlo.tails import check_tail
from suite.prob.weights import FEWEST_EFFECTIVE, WeightedMean, effective_size, weighted_mean
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from suite.data import TableLike

LEAST_PROPENSITY = 1e-50


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result):
    """``estimates`` of the policy's mean reward by method, beside the mean that the log itself earned."""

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
        return self.estimates[self.method].value

    @property
    def reliable(self) -> bool:
        return not any(check.invalidates for check in self.checks)

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        return self.estimates[self.method].interval(level, share=self.binary)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """A row per method: the ``mean`` reward from ``low`` to ``high``, and the effective sample size ``ess``."""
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
        return "\n".join([self._answer(), *(f"! {check.message}" for check in self.checks if not check.passed)])

    def _page(self) -> Page:
        text = "ess is how many rows chosen by the policy itself would be as informative as this log."
        section = Section("Estimates", text, self.summary(), {"The policy against the log.": self.plot()})
        method = {"Policy": self.policy, "Rows": f"{self.rows:,}", "Seed": self.seed}
        return Page("A policy judged from a log", self._answer(), [section], self.checks, method)


def evaluate(
    log: TableLike | Bandit,
    policy: Any = "uniform",
    *,
    arm: str = "arm",
    reward: str = "reward",
    propensity: str = "propensity",
    features: Sequence[str] = (),
    rng: Seed = None,
    encoding: str | None = None,
    sheet: Sheet = None,
) -> Evaluation:
    """What ``policy`` would have earned per choice, from a log in time order, a bandit or a store.

    ``policy`` is 'uniform', an arm, or a dict of arms and probabilities. One that varies is an arm for each row, a
    DataFrame with a column of probabilities per arm, or a function from the table of ``features`` to either. A strategy
    is replayed, learning as it goes. The numeric ``features`` also feed the doubly robust estimate's regression.
    """
    log = file_of(log, encoding, sheet)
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
    table = inputs.read(log, [arm], [reward, propensity, *names], gaps=[reward])
    frame = inputs.numbers_of(table, list(table.numbers))
    valid = frame[propensity].between(LEAST_PROPENSITY, 1 + 1e-9)
    table.require(
        propensity, valid, "which must be above 0 and at most 1: it is the chance that the logged arm was chosen"
    )
    known = frame[reward].notna().to_numpy()
    if known.sum() < 2:
        raise SuiteError(f"Column {shown(reward)} has {counted(known.sum(), 'reward')}. An estimate needs two or more.")
    arms, codes, merged = inputs.arm_codes(table, arm, None)
    if len(names) > MOST_FEATURES:
        raise SuiteError(f"There are {len(names):,} features. The limit is {MOST_FEATURES}.")
    columns = (frame[column].to_numpy(dtype=float)[known] for column in (reward, propensity, names))
    logged, source = estimators.Logged(len(arms), codes[known], *columns), stream(seed)
    kind, checks = inputs.kind_of(logged.reward), _reading_checks(known, merged)
    if isinstance(policy, Strategy):
        rule = policy.suited(kind, names)
        inputs.require_rewards(table, reward, rule.reward_kind)
        words, earned = repr(policy), estimators.replay(logged, rule, arms, source)
        estimates = {"replay": weighted_mean(earned)} if len(earned) > 1 else {}
        checks += [_enough(len(earned), len(logged.arm)), _even(logged)]
    else:
        words, chances = policies.probabilities(policy, arms, frame[names])
        estimates, weights = estimators.of_fixed_policy(logged, chances[known] if len(chances) > 1 else chances, source)
        checks += _weight_checks(weights) if estimates else []
    if not estimates:
        raise SuiteError(
            f"Too few of the log's rows agree with {words} to judge it. It needs a log that explores more."
        )
    overall = weighted_mean(logged.reward)
    return Evaluation(words, estimates, overall, len(logged.arm), kind == "binary", tuple(checks), seed)


def _reading_checks(known: Array, merged: str) -> list[Check]:
    checks = []
    if not known.all():
        message = (
            f"{counted((~known).sum(), 'row')} with no reward left out, of {len(known):,}. If silence means no, "
            "fill those with 0: otherwise the estimates are too high."
        )
        checks.append(Check("rewards", False, message))
    if merged:
        checks.append(Check("arms", False, merged))
    return checks


def _enough(size: float, rows: int) -> Check:
    message = f"For this policy, the log's {rows:,} rows are worth {size:,.0f} (floor {FEWEST_EFFECTIVE})."
    return Check("effective size", size >= FEWEST_EFFECTIVE, message, invalidates=size < FEWEST_EFFECTIVE)


def _weight_checks(weights: Array) -> list[Check]:
    tail = replace(check_tail(weights, "weights"), invalidates=False)
    return [_enough(effective_size(weights), len(weights)), _overlap(weights), tail]


def _even(log: estimators.Logged) -> Check:
    """A strategy may choose any arm, so the log must have been able to."""
    return _overlap(1 / (log.arms * log.propensity))


def _overlap(weights: Array) -> Check:
    """The weights average 1 if the propensities are right and the log could choose whatever the policy does."""
    mean = weighted_mean(weights)
    # Rare, huge weights leave a sound log somewhat short of 1, so only a wide gap invalidates.
    gap = abs(mean.value - 1) if abs(mean.value - 1) > 4 * mean.standard_error else 0
    message = f"The importance weights average {number(mean.value)}, and should average 1."
    if gap > 0.01:
        message += " Either the propensities are wrong, or the log seldom or never made choices that the policy makes."
    return Check("overlap", gap <= 0.01, message, invalidates=gap > 0.2)
