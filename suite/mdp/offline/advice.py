"""``mdp.from_log``: a safe policy, and a value that choosing it didn't inflate."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse, special

from suite.core.arguments import fraction, whole
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.display import chance, number
from suite.core.errors import SuiteError, counted
from suite.core.figures import canvas, colour
from suite.core.files import Sheet, file_of
from suite.core.posterior import Posterior
from suite.core.random import Seed, generator, seed_of
from suite.data import TableLike
from suite.mdp.episodes import Episodes
from suite.mdp.labels import positions, spelling_checks
from suite.mdp.model import MDP, checked_discount
from suite.mdp.offline.beliefs import Beliefs, by_row, visits
from suite.mdp.offline.improving import Counted, improved
from suite.mdp.policy import Policy, choices_of
from suite.report import Page, Result, Section, posterior_section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FEWEST_EPISODES = 20
MOST_UNCOVERED = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class Advice(Result):
    """A ``policy`` chosen on one part of the log. Its ``value`` rests on the episodes that were ``held_out``."""

    kind: ClassVar[str] = "mdp.Advice"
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
    def value(self) -> Posterior:
        """The policy's expected return from the start."""
        return Posterior.from_draws({"value": self.draws[:, 0]})

    @property
    def improvement(self) -> Posterior:
        """Its value minus the logged behaviour's."""
        return Posterior.from_draws({"improvement": self.draws[:, 0] - self.draws[:, 1]})

    @property
    def posterior(self) -> Posterior:
        """Both values and their difference."""
        ours, logged = self.draws.T
        return Posterior.from_draws({"policy": ours, "logged behaviour": logged, "improvement": ours - logged})

    def to_arviz(self) -> Any:
        return self.posterior.to_arviz()

    def value_of(self, policy: Any, *, rng: Seed = 0) -> Posterior:
        """Any policy's value, on the held-out episodes. It is as wide as the returns where the log doesn't cover it."""
        return Posterior.from_draws({"value": self._values([policy], rng)[:, 0]})

    def p_beats(self, one: Any = None, other: Any = None, *, rng: Seed = 0) -> float:
        """The probability that one policy (by default ours) is worth more than another (by default the logged one)."""
        draws = (
            self.draws
            if one is other is None
            else self._values([self.policy if one is None else one, self.behaviour if other is None else other], rng)
        )
        gap = draws[:, 0] - draws[:, 1]
        return float((np.sign(gap * (np.abs(gap) > 1e-6 * np.abs(draws).max())).mean() + 1) / 2)

    def sample_model(self, rng: Seed = None) -> MDP:
        """One MDP drawn from the posterior given the whole log."""
        return self._whole.model(generator(rng))

    @property
    def unsupported(self) -> pd.DataFrame:
        """The logged pairs with too few steps to judge, which keep their logged share.

        The busiest states come first.
        """
        counts, used = visits(self.log).tocoo(), visits(self.log.select(~self.held_out))
        table = pd.DataFrame(
            {
                "state": self.log.states[counts.row],
                "action": self.log.actions[counts.col],
                "steps": counts.data.astype(int),
                "state_steps": counts.sum(axis=1)[counts.row].astype(int),
            }
        )
        return (
            table[used[counts.row, counts.col] < self.support]
            .sort_values("state_steps", ascending=False, kind="stable")
            .reset_index(drop=True)
        )

    @property
    def changes(self) -> pd.DataFrame:
        """The states in which the policy favours an action more than the log did. The busiest come first."""
        gains, steps = (self.policy.matrix - self.behaviour.matrix).tocoo(), visits(self.log).sum(axis=1)
        row, column = gains.row[gains.data > 1e-9], gains.col[gains.data > 1e-9]
        shares: dict[str, Any] = {
            name: policy.matrix[row, column] if len(row) else []
            for name, policy in (("logged_share", self.behaviour), ("new_share", self.policy))
        }
        table = pd.DataFrame(
            {
                "state": self.log.states[row],
                "action": self.log.actions[column],
                **shares,
                "state_steps": steps[row].astype(int),
            }
        )
        return table.sort_values("state_steps", ascending=False, kind="stable").reset_index(drop=True)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The policy's value, the logged behaviour's, and the improvement."""
        return self.posterior.summary(level)[["mean", "low", "high"]]

    def plot(self) -> Figure:
        """The posterior of both values."""
        with canvas() as (figure, (axis,)):
            edges = np.histogram_bin_edges(self.draws, 50)
            for at, name in enumerate(("policy", "logged behaviour")):
                axis.hist(self.draws[:, at], edges, density=True, alpha=0.55, color=colour(at), label=name)
            axis.set(xlabel="expected return from the start", yticks=[])
            axis.legend()
        return figure

    @cached_property
    def _whole(self) -> Beliefs:
        return Beliefs(self.log, self.log, self.discount)

    def _values(self, policies: list[Any], rng: Seed) -> Array:
        beliefs = Beliefs(self.log, self.log.select(self.held_out), self.discount)
        return beliefs.values([on_log(policy, self.log) for policy in policies], len(self.draws), generator(rng))

    def _headline(self) -> str:
        (mean, low, high), (logged, _, _), _ = self.summary().to_numpy()
        value, changed = (
            f"{number(mean)} (95% interval {number(low)} to {number(high)})",
            self.changes["state"].nunique(),
        )
        cautions = "".join(f" {check.message}" for check in self.checks if not check.passed)
        if not changed:
            return f"The log supports no change, so the policy is the logged behaviour. It is worth {value}.{cautions}"
        return (
            f"The policy changes the logged behaviour in {counted(changed, 'state')}. It is worth {value}, against "
            f"{number(logged)}, and is better with probability {chance(self.p_beats())}.{cautions}"
        )

    def _page(self) -> Page:
        thin = self.unsupported
        sections = [
            Section(
                "Value",
                "Judged on episodes that played no part in choosing the policy.",
                self.summary(),
                {"The two posteriors.": self.plot()},
            ),
            Section("What changes", table=self.changes.head(25)),
            Section(
                "Where more data would help",
                f"{counted(len(thin), 'logged pair')} had too few steps to judge.",
                thin.head(15),
            ),
            posterior_section(self.posterior),
        ]
        method = {
            "Log": self.log._headline(),
            "Held out": counted(self.held_out.sum(), "episode"),
            "Discount": self.discount,
            "Seed": str(self.seed),
            "Prior": "Dirichlet, with up to one step for each pair drawn from its state's steps",
            "Assumes": "The state holds everything that affected both the logged action and what followed",
        }
        return Page("A policy from a log", self._headline(), sections, self.checks, method)


def on_log(policy: Any, log: Episodes) -> Any:
    """A policy's probabilities over the log's states and actions. Whatever the log never names is left out."""
    if type(policy) is not Policy:
        states = log.states[np.unique(log.state)].tolist()
        policy = Policy({state: choices_of(policy, state) for state in states} if callable(policy) else policy)
    entries = policy.matrix.tocoo()
    rows, columns = (
        positions(log.states, policy.states, strict=False)[entries.row],
        positions(log.actions, policy.actions, strict=False)[entries.col],
    )
    if not (kept := (rows >= 0) & (columns >= 0)).any():
        raise SuiteError("The log doesn't cover the policy: they have no state and action in common.")
    return sparse.csr_array((entries.data[kept], (rows[kept], columns[kept])), (len(log.states), len(log.actions)))


def checked_log(table: TableLike | Episodes, discount: float) -> tuple[Episodes, float]:
    log, discount = Episodes.from_frame(table), checked_discount(discount)
    if len(log) < FEWEST_EPISODES:
        raise SuiteError(
            f"The log has {counted(len(log), 'episode')}, and needs {FEWEST_EPISODES}. Cut one long run into pieces, "
            f"each marked truncated."
        )
    if discount == 1 and not log.terminated.any():
        raise SuiteError(
            "No episode in the log terminates, so with a discount of 1 there is no value. Use a discount below 1."
        )
    return log, discount


def from_log(
    table: TableLike | Episodes,
    discount: float,
    *,
    holdout: float = 0.3,
    support: int = 10,
    confidence: float = 0.7,
    draws: int = 500,
    rng: Seed = None,
    encoding: str | None = None,
    sheet: Sheet = None,
) -> Advice:
    """A policy from logged episodes, with an honest value.

    An action gives way to another only if both have ``support`` steps and the other is better with probability
    ``confidence``. A ``holdout`` share of the episodes is kept apart, to value the result.
    """
    (log, discount), seed = checked_log(file_of(table, encoding, sheet), discount), seed_of(rng)
    margin, source = max(float(special.ndtri(fraction(confidence, "confidence"))), 0.0), generator(seed)
    held_out = source.permutation(len(log)) < np.clip(round(fraction(holdout, "holdout") * len(log)), 1, len(log) - 1)
    choosing = log.select(~held_out)
    known = by_row(visits(choosing))
    elsewhere = sparse.diags_array((known.sum(axis=1) == 0) * 1.0) @ by_row(visits(log))
    policy, behaviour = (
        improved(Counted(choosing, discount), whole(support, "support", 1), margin) + elsewhere,
        known + elsewhere,
    )
    beliefs = Beliefs(log, log.select(held_out), discount)
    uncovered = beliefs.uncovered(policy)
    checks = (
        Check("behaviour", True, "The logged behaviour is estimated from how often each state saw each action."),
        Check(
            "coverage",
            uncovered <= MOST_UNCOVERED,
            f"The policy has a {chance(uncovered)} chance of reaching a state that the log never leaves.",
        ),
        *log.checks,
        *spelling_checks(log.states, log.actions),
    )
    policies = [Policy.from_matrix(log.states, log.actions, matrix) for matrix in (policy, behaviour)]
    values = beliefs.values([policy, behaviour], whole(draws, "draws", 20, 10**6), source)
    return Advice(policies[0], policies[1], values, log, held_out, discount, int(support), checks, seed)
