"""Improving on the logged behaviour only where the log supports it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.display import chance
from suite.core.random import Seed, generator
from suite.mdp.backups import Sparse
from suite.mdp.episodes import Episodes
from suite.mdp.labels import spelling_checks
from suite.mdp.offline.counts import CountedModel, by_pair, frequencies, on_log, require_repeats, visits
from suite.mdp.offline.settings import Settings, evidence_check
from suite.mdp.offline.splitting import split
from suite.mdp.offline.valuation import MOST_UNCOVERED, Valuation, uncovered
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
    from_any_step: bool = False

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


def held_out_values(found: Improvement, policies: Sequence[PolicyLike | None], rng: Seed) -> Array:
    """Draws of the value of each policy. None stands for whatever made the log."""
    valuation = Valuation(found.log, found.held_out, found.discount, found.from_any_step)
    matrices = [None if policy is None else on_log(policy, found.log) for policy in policies]
    return valuation.draws(matrices, len(found.draws), generator(rng))


def improved(log: Episodes, settings: Settings) -> Improvement:
    """A policy chosen on one part of the log, and valued on the other."""
    discount, source = settings.discount, generator(settings.seed)
    truncated, held_out, from_any_step = split(log.terminated, log.truncated, discount, settings.holdout, source)
    require_repeats(log)
    # Frequencies from a part of the log would trap the policy in a state whose only step there went nowhere.
    log, logged = replace(log, truncated=truncated), frequencies(log)
    model = CountedModel(log.select(~held_out), discount)
    moved = _moved(model, logged[model.state, model.action], settings)
    matrix, valuation = logged + moved, Valuation(log, held_out, discount, from_any_step)
    values = valuation.draws([matrix if moved.count_nonzero() else None, None], settings.draws, source)
    astray = uncovered(log, discount, matrix, from_any_step)
    straying = f"The policy has a {chance(astray)} chance of reaching a state that the log never leaves."
    compared = np.bincount(model.state, model.count >= settings.support, len(log.states)) > 1
    remedy = "If the state is a measurement, or joins several columns, name the columns in features=."
    checks = (
        Check("behaviour", True, "The logged behaviour is estimated from how often each state saw each action."),
        evidence_check(compared[log.state].mean(), log.reward, log.terminated, settings.support, remedy),
        Check("coverage", astray <= MOST_UNCOVERED, straying),
        *log.checks,
        *spelling_checks(log.states, log.actions),
    )
    policy, behaviour = (Policy.from_matrix(log.states, log.actions, x) for x in (matrix, logged))
    return Improvement(
        policy, behaviour, values, log, held_out, discount, settings.support, checks, settings.seed, from_any_step
    )


def _moved(model: CountedModel, behaviour: Array, settings: Settings) -> Sparse:
    """Policy iteration from the logged frequencies, and how much of a share each pair gains or loses by it.

    In each state, the candidate is the supported action with the best lower bound. It takes over the share of every
    supported action that it beats by ``margin`` standard errors. Other actions keep their shares.
    """
    state, size, margin = model.state, len(model.log.states), settings.margin
    shares, supported, first = behaviour, model.count >= settings.support, np.searchsorted(state, state)
    for _ in range(ROUNDS):
        q, error = model.evaluate(shares)
        best = np.lexsort((-np.where(supported, q - margin * error, -np.inf), state))[first]
        beaten = supported & (q[best] - q > margin * np.hypot(error, error[best]) + 1e-9 * np.abs(q).max())
        won = (best == np.arange(len(best))) * np.bincount(state, behaviour * beaten, size)[state]
        before, shares = shares, np.where(beaten, 0, behaviour) + won
        if np.array_equal(before, shares):
            break
    return by_pair(model.log, shares - behaviour, state, model.action)
