"""Off-policy evaluation by importance weights."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from suite.core.arguments import tails
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.display import number
from suite.core.errors import SuiteError
from suite.core.figures import canvas
from suite.core.files import Sheet, file_of
from suite.data import TableLike
from suite.mdp.episodes import Episodes
from suite.mdp.labels import spelling_checks
from suite.mdp.offline.advice import FEWEST_EPISODES, MOST_UNCOVERED, checked_log, on_log
from suite.mdp.offline.beliefs import Beliefs, by_row, visits
from suite.mdp.offline.improving import Counted
from suite.prob import weights
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METHODS = ("ordinary", "weighted", "per-decision", "doubly-robust")
MOST_UNSEEN = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class LogEstimate(Result):
    """A policy's value by each method. Unless it is ``reliable``, every interval is the whole range of the returns."""

    means: Array
    errors: Array
    effective_size: float
    range: tuple[float, float]
    checks: tuple[Check, ...]

    @property
    def reliable(self) -> bool:
        return not any(check.invalidates for check in self.checks)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """One row per method: ``mean``, the interval from ``low`` to ``high``, and the effective number of episodes."""
        margin = special.stdtrit(max(self.effective_size - 1, 1), tails(level)[1]) * self.errors
        low, high = (self.means - margin, self.means + margin) if self.reliable else self.range
        return pd.DataFrame(
            {
                "mean": self.means if self.reliable else self.means.clip(*self.range),
                "low": low,
                "high": high,
                "ess": self.effective_size,
            },
            pd.Index(METHODS, name="method"),
        )

    def plot(self) -> Figure:
        """Each estimate with its 95% interval."""
        table = self.summary()
        with canvas(height=2.4) as (figure, (axis,)):
            axis.errorbar(
                table["mean"],
                METHODS,
                xerr=[table["mean"] - table["low"], table["high"] - table["mean"]],
                fmt="o",
                capsize=3,
            )
            axis.set(xlabel="expected return from the start", ylim=(3.5, -0.5))
        return figure

    def _headline(self) -> str:
        mean, low, high, _ = map(number, self.summary().iloc[-1])
        notes = "".join(f" {check.message}" for check in self.checks if not check.passed)
        if not self.reliable:
            return (
                f"The log says almost nothing about this policy: its value may be anywhere from {low} to {high}.{notes}"
            )
        return f"The policy is worth {mean} (95% interval {low} to {high}), by the doubly robust estimate.{notes}"

    def _page(self) -> Page:
        section = Section("Estimates", table=self.summary(), figures={"With 95% intervals.": self.plot()})
        return Page(
            "A policy's value from a log", self._headline(), [section], self.checks, {"Method": "Importance sampling"}
        )


def evaluate_from_log(
    table: TableLike | Episodes, policy: Any, discount: float, *, encoding: str | None = None, sheet: Sheet = None
) -> LogEstimate:
    """Estimate the value of a policy that wasn't chosen on this log.

    Without propensities, the behaviour is estimated.
    """
    log, discount = checked_log(file_of(table, encoding, sheet), discount)
    target = on_log(policy, log)
    chances = by_row(visits(log))[log.state, log.action] if log.propensity is None else log.propensity
    with np.errstate(over="ignore", invalid="ignore"):
        weight = pd.Series(target[log.state, log.action] / chances).groupby(log.episode).cumprod().to_numpy()
    if not weight.max() < 1e100:
        raise SuiteError(
            "The importance weights overflow. Check the propensities, or use mdp.from_log(...).value_of(policy)."
        )
    final, returns, fading = weight[log.terminated | log.truncated], log.returns(discount), discount**log.step
    cut = (discount * fading * log.truncated)[log.terminated | log.truncated]
    if (unseen := float(cut @ (final / final.sum()) if final.any() else 0)) > MOST_UNSEEN and weights.effective_size(
        final
    ) >= FEWEST_EPISODES:
        raise SuiteError(
            f"Under this policy, about {unseen:.0%} of the discounted future lies beyond where episodes were cut "
            f"short, and weights "
            "can't see it. Use mdp.from_log(...).value_of(policy), or mark those steps terminal to value only what was "
            "logged."
        )
    q, v = _cross_fitted(log, target, discount)
    corrected = weight * (log.reward - q) + np.where(log.step == 0, 1, np.roll(weight, 1)) * v
    share = final / (final.mean() or 1)
    centre = float((share * returns).mean())
    terms = np.array(
        [
            final * returns,
            centre + share * (returns - centre),
            *(np.add.reduceat(fading * x, log.starts) for x in (weight * log.reward, corrected)),
        ]
    )
    beliefs, total, count = Beliefs(log, log, discount), final.mean(), len(log)
    # The weights average 1 only if the log has met everything that the policy does.
    missing = total < 1 - 5 * final.std() / np.sqrt(count) - 0.01 or (
        log.propensity is None and beliefs.uncovered(target) > MOST_UNCOVERED
    )
    estimated = "The log has no propensities, so the behaviour is estimated from each state's frequencies."
    checks = (
        Check(
            "behaviour",
            log.propensity is not None,
            estimated if log.propensity is None else "The logged propensities are used.",
        ),
        weights.check_collapse(final),
        Check(
            "coverage",
            not missing,
            f"The weights average {total:.3g}; they average 1 where the log covers the policy.",
            invalidates=bool(missing),
        ),
        Check(
            "truncation",
            not log.truncated.any(),
            f"Episodes that were cut short count only as far as they go: {log.truncated.sum():,} of {count:,}.",
        ),
        *log.checks,
        *spelling_checks(log.states, log.actions),
    )
    return LogEstimate(
        terms.mean(axis=1),
        terms.std(axis=1, ddof=1) / np.sqrt(count),
        weights.effective_size(final),
        beliefs.range,
        checks,
    )


def _cross_fitted(log: Episodes, target: Any, discount: float) -> tuple[Array, Array]:
    """Each step's action and state values, from a model of the other half of the episodes."""
    q, v = np.empty(len(log.state)), np.empty(len(log.state))
    for half in (0, 1):
        model = Counted(log.select(np.arange(len(log)) % 2 != half), discount)
        shares = target[model.state, model.action] + 1e-9
        values, steps = model.evaluate(shares)[0], log.episode % 2 == half
        mass = np.bincount(model.state, shares, len(log.states))
        usual = np.where(
            mass > 0, np.bincount(model.state, shares * values, len(mass)) / np.maximum(mass, 1e-300), values.mean()
        )
        above = model.matrix(values - usual[model.state])  # A pair that the other half lacks gets its state's value.
        q[steps] = usual[log.state[steps]] + above[log.state[steps], log.action[steps]]
        v[steps] = (usual * target.sum(axis=1) + (above * target).sum(axis=1))[log.state[steps]]
    return q, v
