"""Rewards totalled over short runs of choices, so that arms can be compared where they were played together.

If every arm's rewards rise over time, the arm that was played most lately has the best average without being better.
``Totals`` has a row for each period and arm: the period's first choice, the arm, the number of rewards, their sum, and
the sum of each feature.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from suite.bandits.priors import Memory
from suite.bandits.strategies.base import Strategy
from suite.core.arrays import Array

Totals: TypeAlias = Array

SHORTEST = 32
PER_AGE = 32  # A period lasts this fraction of the choices since the arms last changed, so there are few of them.
BATCH_REACH = 8  # A batch has one allocation, so one that is large beside a period starts its own.
LOOSE_TIE = 0.01  # In rewards. Arms that never met are tied this loosely to their plain averages.
LEAST_MIXING = 0.1


class Period(NamedTuple):
    """Its first choice's id, and the number of choices that had been made when the arms last changed."""

    first: int = 1
    origin: int = 0

    def is_over(self, choices: int, batch: int) -> bool:
        """Whether the next batch of choices, after so many, starts a new period."""
        length = choices + 1 - self.first
        reach = length + BATCH_REACH * (batch - 1)
        return length > 0 and reach >= SHORTEST and reach * PER_AGE >= choices - self.origin


def regular(choices: int) -> list[Period]:
    """Periods for choices that came with none."""
    periods = [Period()]
    while (first := periods[-1].first + max(SHORTEST, periods[-1].first // PER_AGE)) <= choices:
        periods.append(Period(first))
    return periods


def added(rows: Totals) -> Totals:
    """One row for each period and arm."""
    if len(rows) < 2:
        return rows
    rows = rows[np.lexsort((rows[:, 1], rows[:, 0]))]
    starts = np.flatnonzero(np.append(True, (rows[1:, :2] != rows[:-1, :2]).any(axis=1)))
    return np.hstack([rows[starts, :2], np.add.reduceat(rows[:, 2:], starts)])


def totals_of(rewards: Array, firsts: list[int]) -> Totals:
    """The totals of rows of a choice's id, its arm, its reward and its features."""
    first = np.array(firsts)[np.searchsorted(firsts, rewards[:, 0], side="right") - 1]
    return added(np.column_stack([first, rewards[:, 1], np.ones(len(rewards)), rewards[:, 2:]]))


def of_history(arms: Array, rewards: Array, contexts: Array) -> Totals | None:
    """Totals that end just before the first choice. Rows that are sorted by arm show no order in time."""
    if np.count_nonzero(np.diff(arms)) < max(LEAST_MIXING * (len(arms) - np.bincount(arms).max()), len(set(arms))):
        return None
    rows = np.column_stack([np.arange(1, len(arms) + 1), arms, rewards, contexts])
    totals = totals_of(rows, [period.first for period in regular(len(arms))])
    totals[:, 0] -= len(arms)
    return totals


def trend(totals: Totals, strategy: Strategy, memory: Memory) -> float:
    """The z score of a rise in rewards over time, within arms."""
    arm, n = totals[:, 1].astype(int), totals[:, 2]
    when = totals[:, 0] - (np.bincount(arm, n * totals[:, 0]) / np.maximum(np.bincount(arm, n), 1))[arm]
    errors = totals[:, 3] - strategy.expected(memory, arm, n, totals[:, 4:])
    return float(when @ errors / max(np.sqrt(_spread(memory) * (n @ when**2)), 1e-100))


def _spread(memory: Memory) -> float:
    return float(memory.get("residuals", memory["squares"]).sum() / max(memory["weight"].sum(), 1))


def correction(
    totals: Totals, strategy: Strategy, memory: Memory, counted: list[int], choices: int, active: Array
) -> tuple[Array, Array]:
    """How far each arm's mean moves, and the variance that it gains, when each period has a level of its own.

    This is least squares with effects for arms and for periods, measured from the arm that met the others most.
    """
    firsts, period = np.unique(totals[:, 0], return_inverse=True)
    arm = totals[:, 1].astype(int)
    n, errors = np.zeros((2, len(firsts) + 1, len(counted)))
    n[period + 1, arm] = totals[:, 2]
    errors[period + 1, arm] = totals[:, 3] - strategy.expected(memory, arm, totals[:, 2], totals[:, 4:])
    n[0] = np.maximum(counted - n.sum(axis=0), 0)  # A start that came as plain totals is one period.
    if (discount := strategy.discount) < 1:
        ages = choices + 1 - np.concatenate([[firsts[0] - max(n[0].sum(), 1)], firsts, [choices + 1]])
        weights = (np.diff(discount**ages) / -np.diff(ages) / (1 - discount))[:, None]
        n, errors = n * weights, errors * weights
    else:
        errors[0] = np.where(n[0] > 0, -errors.sum(axis=0), 0)
    sizes = np.maximum(n.sum(axis=0), LOOSE_TIE)
    errors -= n * errors.sum(axis=0) / sizes
    shares = n / np.maximum(n.sum(axis=1, keepdims=True), 1e-300)
    information = np.diag(n.sum(axis=0)) - shares.T @ n
    base = active[np.diag(information)[active].argmax()]
    others = np.arange(len(counted)) != base
    inverse = np.linalg.inv(information[np.ix_(others, others)] + LOOSE_TIE * np.eye(others.sum()))
    shift, extra = np.zeros((2, len(counted)))
    shift[others] = inverse @ (errors - shares * errors.sum(axis=1, keepdims=True)).sum(axis=0)[others]
    extra[others] = np.maximum(np.diag(inverse) - 1 / sizes[others] - 1 / sizes[base], 0)
    return shift, extra * _spread(memory) * (n.sum(axis=0) > LOOSE_TIE)
