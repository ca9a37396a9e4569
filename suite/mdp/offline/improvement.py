"""Improving on the logged behaviour only where the log supports it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

from suite.core.arguments import fraction, tails, whole
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.display import chance
from suite.core.posterior import Posterior
from suite.core.random import Seed, generator
from suite.mdp.backups import Sparse, rows_scaled
from suite.mdp.episodes import Episodes
from suite.mdp.labels import spelling_checks
from suite.mdp.offline.counts import CountedModel, by_pair, frequencies, on_log, visits
from suite.mdp.offline.posterior import MOST_UNCOVERED, ModelPosterior
from suite.mdp.policy import Policy, PolicyLike

ROUNDS = 8


@dataclass(frozen=True, eq=False, repr=False)
class Improvement:
    """The fields of a ``PolicyImprovement``, whose docstring describes each."""

    policy: Policy
    behaviour: Policy
    draws: Array
    log: Episodes
    held_out: Array
    discount: float
    support: int
    checks: tuple[Check, ...]
    seed: int

    @property
    def posterior(self) -> Posterior:
        """The policy's value, the logged behaviour's, and their difference."""
        return Posterior.from_draws(_quantities(self.draws))

    @property
    def unsupported(self) -> pd.DataFrame:
        """The logged pairs with too few steps to judge, which keep their logged share. Busy states come first."""
        counts, used = visits(self.log).tocoo(), visits(self.log.select(~self.held_out))
        thin = used[counts.row, counts.col] < self.support
        return _pair_table(self.log, counts.row[thin], counts.col[thin], steps=counts.data[thin].astype(int))

    @property
    def changes(self) -> pd.DataFrame:
        """The states in which the policy favours an action more than the log did. The busiest come first."""
        gains = (self.policy.matrix - self.behaviour.matrix).tocoo()
        row, column = gains.row[gains.data > 1e-9], gains.col[gains.data > 1e-9]
        old, new = (x.matrix[row, column] if len(row) else np.zeros(0) for x in (self.behaviour, self.policy))
        return _pair_table(self.log, row, column, logged_share=old, new_share=new)


def _pair_table(log: Episodes, state: Array, action: Array, **columns: Array) -> pd.DataFrame:
    steps = np.bincount(log.state)[state]
    table = pd.DataFrame({"state": log.states[state], "action": log.actions[action], **columns, "state_steps": steps})
    return table.sort_values("state_steps", ascending=False, kind="stable").reset_index(drop=True)


def _quantities(draws: Array) -> dict[str, Array]:
    return {"policy": draws[:, 0], "logged behaviour": draws[:, 1], "improvement": draws[:, 0] - draws[:, 1]}


def value_table(found: Improvement, level: float = 0.95) -> pd.DataFrame:
    draws = pd.DataFrame(_quantities(found.draws))
    low, high = np.quantile(draws, tails(level), axis=0)
    return pd.DataFrame({"mean": draws.mean(), "low": low, "high": high}).rename_axis("quantity")


def held_out_values(found: Improvement, policies: Sequence[PolicyLike], rng: Seed) -> Array:
    """The start value of each policy, in each model drawn from the held-out episodes."""
    posterior = ModelPosterior(found.log, found.log.select(found.held_out), found.discount)
    return posterior.values([on_log(policy, found.log) for policy in policies], len(found.draws), generator(rng))


def p_first_higher(draws: Array) -> float:
    """The share of rows whose first value is above the second. A tie counts half."""
    gap = draws[:, 0] - draws[:, 1]
    return float((np.sign(gap * (np.abs(gap) > 1e-6 * np.abs(draws).max())).mean() + 1) / 2)


def improved(
    log: Episodes, discount: float, holdout: float, support: int, confidence: float, draws: int, seed: int
) -> Improvement:
    """A policy chosen on one part of the log, and valued on the other."""
    margin, source = max(float(scipy.special.ndtri(fraction(confidence, "confidence"))), 0.0), generator(seed)
    held_out = source.permutation(len(log)) < np.clip(round(fraction(holdout, "holdout") * len(log)), 1, len(log) - 1)
    choosing, support = log.select(~held_out), whole(support, "support", 1)
    known = frequencies(choosing)
    elsewhere = rows_scaled(frequencies(log), known.sum(axis=1) == 0)
    matrices = _iterated(CountedModel(choosing, discount), support, margin) + elsewhere, known + elsewhere
    posterior = ModelPosterior(log, log.select(held_out), discount)
    uncovered = posterior.uncovered(matrices[0])
    straying = f"The policy has a {chance(uncovered)} chance of reaching a state that the log never leaves."
    checks = (
        Check("behaviour", True, "The logged behaviour is estimated from how often each state saw each action."),
        Check("coverage", uncovered <= MOST_UNCOVERED, straying),
        *log.checks,
        *spelling_checks(log.states, log.actions),
    )
    policy, behaviour = (Policy.from_matrix(log.states, log.actions, matrix) for matrix in matrices)
    values = posterior.values(matrices, whole(draws, "draws", 20, 10**6), source)
    return Improvement(policy, behaviour, values, log, held_out, discount, support, checks, seed)


def _iterated(model: CountedModel, support: int, margin: float) -> Sparse:
    """Policy iteration from the logged frequencies.

    In each state, the candidate is the supported action with the best lower bound. It takes over the share of every
    supported action that it beats by ``margin`` standard errors. Other actions keep their shares.
    """
    state, size = model.state, len(model.log.states)
    behaviour = model.count / np.bincount(state, model.count)[state]
    shares, supported, first = behaviour, model.count >= support, np.searchsorted(state, state)
    for _ in range(ROUNDS):
        q, error = model.evaluate(shares)
        best = np.lexsort((-np.where(supported, q - margin * error, -np.inf), state))[first]
        beaten = supported & (q[best] - q > margin * np.hypot(error, error[best]) + 1e-9 * np.abs(q).max())
        won = (best == np.arange(len(best))) * np.bincount(state, behaviour * beaten, size)[state]
        before, shares = shares, np.where(beaten, 0, behaviour) + won
        if np.array_equal(before, shares):
            break
    return by_pair(model.log, shares, state, model.action)
