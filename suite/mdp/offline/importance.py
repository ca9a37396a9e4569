"""Off-policy evaluation by importance weights."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import NotApplicable, counted
from suite.core.intervals import student_margin
from suite.mdp.backups import Sparse
from suite.mdp.episodes import Episodes
from suite.mdp.labels import spelling_checks
from suite.mdp.offline.counts import CountedModel, by_pair, frequencies, on_log, require_repeats
from suite.mdp.offline.splitting import FEWEST_EPISODES, require_ends
from suite.mdp.offline.valuation import MOST_UNCOVERED, return_range, uncovered
from suite.mdp.policy import PolicyLike
from suite.prob import weights

METHODS = ("ordinary", "weighted", "per-decision", "doubly-robust")
MOST_UNSEEN = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class WeightedEstimates:
    """The fields of a ``LogEstimate``, whose docstring describes each."""

    means: Array
    errors: Array
    effective_size: float
    return_range: tuple[float, float]
    checks: tuple[Check, ...]

    @property
    def reliable(self) -> bool:
        """Whether the weights can be trusted. If not, every interval is the whole range of the returns."""
        return not any(check.invalidates for check in self.checks)


def estimate_table(found: WeightedEstimates, level: float = 0.95) -> pd.DataFrame:
    margin = student_margin(found.errors, found.effective_size, level)
    low, high = (found.means - margin, found.means + margin) if found.reliable else found.return_range
    means = found.means if found.reliable else found.means.clip(*found.return_range)
    columns = {"mean": means, "low": low, "high": high, "ess": found.effective_size}
    return pd.DataFrame(columns, pd.Index(METHODS, name="method"))


def weighted_estimates(log: Episodes, policy: PolicyLike, discount: float) -> WeightedEstimates:
    if len(log) < FEWEST_EPISODES:
        raise NotApplicable(
            f"The log has {counted(len(log), 'episode')}, and needs {FEWEST_EPISODES} for importance weights. For one "
            "long run, use mdp.from_log(...).value_of(policy)."
        )
    require_ends(log.terminated, discount)
    if log.propensity is None:
        require_repeats(log)
    target = on_log(policy, log)
    chances = frequencies(log)[log.state, log.action] if log.propensity is None else log.propensity
    with np.errstate(over="ignore", invalid="ignore"):
        weight = pd.Series(target[log.state, log.action] / chances).groupby(log.episode).cumprod().to_numpy()
    if not weight.max() < 1e100:
        raise NotApplicable(
            "The importance weights overflow. Check the propensities, or use mdp.from_log(...).value_of(policy)."
        )
    final, returns, fading = weight[log.terminated | log.truncated], log.returns(discount), discount**log.step
    cut = (discount * fading * log.truncated)[log.terminated | log.truncated]
    unseen, size = float(cut @ (final / final.sum()) if final.any() else 0), weights.effective_size(final)
    if unseen > MOST_UNSEEN and size >= FEWEST_EPISODES:
        raise NotApplicable(
            f"Under this policy, about {unseen:.0%} of the discounted future lies beyond where episodes were cut "
            "short, and weights can't see it. Use mdp.from_log(...).value_of(policy), or mark those steps terminal to "
            "value only what was logged."
        )
    q, v = _cross_fitted(log, target, discount)
    corrected = weight * (log.reward - q) + np.where(log.step == 0, 1, np.roll(weight, 1)) * v
    share = final / (final.mean() or 1)
    centre = float((share * returns).mean())
    stepwise = (np.add.reduceat(fading * x, log.starts) for x in (weight * log.reward, corrected))
    terms = np.array([final * returns, centre + share * (returns - centre), *stepwise])
    errors, checks = terms.std(axis=1, ddof=1) / np.sqrt(len(log)), _checks(log, discount, target, final)
    return WeightedEstimates(terms.mean(axis=1), errors, size, return_range(log, discount), checks)


def _checks(log: Episodes, discount: float, target: Sparse, final: Array) -> tuple[Check, ...]:
    total, known = final.mean(), log.propensity is not None
    # The weights average 1 only if the log has met everything that the policy does.
    short = bool(total < 1 - 5 * final.std() / np.sqrt(len(log)) - 0.01)
    missing = short or (not known and uncovered(log, discount, target) > MOST_UNCOVERED)
    estimated = "The log has no propensities, so the behaviour is estimated from each state's frequencies."
    average = f"The weights average {total:.3g}; they average 1 where the log covers the policy."
    cut = f"Episodes that were cut short count only as far as they go: {log.truncated.sum():,} of {len(log):,}."
    return (
        Check("behaviour", known, "The logged propensities are used." if known else estimated),
        weights.check_collapse(final),
        Check("coverage", not missing, average, invalidates=missing),
        Check("truncation", not log.truncated.any(), cut),
        *log.checks,
        *spelling_checks(log.states, log.actions),
    )


def _cross_fitted(log: Episodes, target: Sparse, discount: float) -> tuple[Array, Array]:
    """Each step's action and state values, from a model of the other half of the episodes."""
    q, v = np.empty(len(log.state)), np.empty(len(log.state))
    for half in (0, 1):
        model = CountedModel(log.select(np.arange(len(log)) % 2 != half), discount)
        shares = target[model.state, model.action] + 1e-9
        values, steps = model.evaluate(shares)[0], log.episode % 2 == half
        mass = np.bincount(model.state, shares, len(log.states))
        totals = np.bincount(model.state, shares * values, len(mass))
        usual = np.where(mass > 0, totals / np.maximum(mass, 1e-300), values.mean())
        # A pair that the other half lacks gets its state's value.
        above = by_pair(log, values - usual[model.state], model.state, model.action)
        q[steps] = usual[log.state[steps]] + above[log.state[steps], log.action[steps]]
        v[steps] = (usual * target.sum(axis=1) + (above * target).sum(axis=1))[log.state[steps]]
    return q, v
