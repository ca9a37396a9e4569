"""Improving on the behaviour in a log with feature columns."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.random import generator
from suite.mdp.offline.doubly_robust import Guess, corrected, estimate_draws, guess_of
from suite.mdp.offline.draws import value_bounds
from suite.mdp.offline.feature_policy import FeaturePolicy
from suite.mdp.offline.features import FeatureLog
from suite.mdp.offline.fitted_q import fitted_habit, fitted_values
from suite.mdp.offline.settings import Settings, evidence_check
from suite.mdp.offline.splitting import episode_of, split

FEWEST_EFFECTIVE = 30
BANDS = 5
TOO_THIN = Check("evidence", False, "It has too few steps like those that a changed policy would take.")


@dataclass(frozen=True, eq=False, repr=False)
class FittedImprovement:
    """The fields of a ``FeatureImprovement``, whose docstring describes each."""

    policy: FeaturePolicy
    draws: Array
    changes: pd.DataFrame
    changed: float
    steps: int
    held_out: Array
    discount: float
    checks: tuple[Check, ...]
    seed: int
    from_any_step: bool

    @property
    def behaviour(self) -> FeaturePolicy:
        """The logged behaviour, as it was estimated."""
        return replace(self.policy, values=None)


def fitted(log: FeatureLog, settings: Settings) -> FittedImprovement:
    """A policy chosen on one part of the log, and valued on the other."""
    steps, discount, source = log.steps, settings.discount, generator(settings.seed)
    truncated, held_out, from_any_step = split(steps.terminated, steps.truncated, discount, settings.holdout, source)
    steps = replace(steps, truncated=truncated)
    apart = held_out[episode_of(steps.ends)]
    choosing, judging = steps.select(~apart), steps.select(apart)
    habit = fitted_habit(choosing, len(log.actions), source)
    values, usual = fitted_values(choosing, habit, settings, from_any_step, source)
    logged = habit(steps.state)
    shares = values(steps.state, logged)[1]
    changed = float((np.abs(shares - logged).max(axis=1) > 1e-9).mean())
    here, there = (values.basis.terms(x) @ usual for x in (judging.state, judging.after))
    carrying_on = Guess(np.ones(len(judging)), here, here, there)
    guesses = (
        [guess_of(judging, values, logged[apart], habit(judging.after)), carrying_on] if changed else [carrying_on]
    )
    estimates = [corrected(judging, values.basis, guess, discount, from_any_step) for guess in guesses]
    draws = estimate_draws(estimates, value_bounds(steps.reward, steps.terminated, discount), settings.draws, source)
    compared = values.evidence(steps.state, values.basis.forest.leaves(steps.state), logged)[0].sum(axis=1) > 1
    checks = (
        Check("behaviour", True, "The logged behaviour is estimated from the features."),
        evidence_check(compared.mean(), steps.reward, steps.terminated, settings.support) if values.reach else TOO_THIN,
        Check("restraint", True, f"An action that is beaten gives up {values.reach:.0%} of its share."),
        _coverage(estimates[0].effective_size, len(judging)),
        *log.checks,
    )
    policy = FeaturePolicy(log.features, log.actions, habit, values if changed else None)
    changes = _changes(log.features.table(steps.state), log.actions, logged, shares)
    return FittedImprovement(
        policy,
        draws[:, [0, -1]],
        changes,
        changed,
        len(steps),
        held_out,
        discount,
        checks,
        settings.seed,
        from_any_step,
    )


def _coverage(effective: float, steps: int) -> Check:
    message = f"Weighted for the policy, the {steps:,} held-out steps count as {effective:,.0f}."
    if effective >= FEWEST_EFFECTIVE:
        return Check("coverage", True, message)
    return Check("coverage", False, f"{message} That is too few to trust the interval.", invalidates=True)


def _changes(states: pd.DataFrame, actions: pd.Index, logged: Array, shares: Array) -> pd.DataFrame:
    """Each action's share of the logged steps, before and after, in each label or fifth of each feature."""
    rows = []
    for name, column in states.items():
        numeric = column.dtype != "category"
        bands = (
            pd.qcut(column, BANDS, labels=False, duplicates="drop") if numeric and column.nunique() > BANDS else column
        )
        for _, part in column.groupby(bands, observed=True):
            ends = dict.fromkeys(f"{x:.4g}" for x in (part.min(), part.max())) if numeric else [str(part.iloc[0])]
            old, new = logged[part.index].mean(axis=0), shares[part.index].mean(axis=0)
            rows += [(name, " to ".join(ends), *x, len(part)) for x in zip(actions, old, new, strict=True)]
    return pd.DataFrame(rows, columns=["feature", "values", "action", "logged_share", "new_share", "steps"])
