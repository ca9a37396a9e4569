"""Rewards totalled over short runs of choices, so that arms can be compared where they were played together.

If every arm's rewards rise over time, the arm that was played most lately has the best average without being better.
``Totals`` has a row for each period and arm: the period's first choice, the arm, the number of rewards, their sum, and
the sum of each feature.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from suite.bandits.ordering import LEAST_MIXING
from suite.bandits.priors import Memory
from suite.bandits.strategies.base import Strategy
from suite.core.arrays import Array
from suite.core.names import Label

Totals: TypeAlias = Array

SHORTEST = 32
PER_AGE = 32  # A period lasts this fraction of the choices since the arms last changed, so there are few of them.
BATCH_REACH = 8  # A batch has one allocation, so one that is large beside a period starts its own.
LOOSE_TIE = 0.01  # In rewards. Arms that never met are tied this loosely to their plain averages.


class Period(NamedTuple):
    """Its first choice's id, and the last id before the arms last changed.

    ``chosen`` is how often each arm had been chosen before it, and ``time`` is that of its first choice, once made.
    """

    first: int = 1
    origin: int = 0
    chosen: Sequence[int] = ()
    time: float | None = None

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


def described(periods: Iterable[Period], choices: Iterable[Array], arms: int) -> list[Period]:
    """The periods with ``chosen`` and ``time`` filled in, from blocks of rows of each choice's id, arm and time."""
    periods = list(periods)
    firsts = [period.first for period in periods]
    counts, times = np.zeros((len(firsts) + 1, arms), int), dict[int, float]()
    for block in choices:
        within = np.searchsorted(firsts, block[:, 0], side="right")
        np.add.at(counts, (within, block[:, 1].astype(int)), 1)
        found, rows = np.unique(within - 1, return_index=True)
        times = dict(zip(found.tolist(), block[rows, 2].tolist(), strict=True)) | times
    before = counts.cumsum(axis=0).tolist()
    return [period._replace(chosen=before[at], time=times.get(at)) for at, period in enumerate(periods)]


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


def timeline(periods: Sequence[Period], totals: Totals, arms: Sequence[Label], chosen: Sequence[int]) -> pd.DataFrame:
    """The table that ``Status.timeline`` describes. ``chosen`` is how often each arm has been, in all."""
    before = [[*period.chosen, *[0] * (len(arms) - len(period.chosen))] for period in periods]
    counts, firsts = np.diff([*before, list(chosen)], axis=0), np.array([period.first for period in periods], int)
    sums, own = np.zeros((2, *counts.shape)), totals[np.isin(totals[:, 0], firsts)]
    sums[:, np.searchsorted(firsts, own[:, 0]), own[:, 1].astype(int)] = own[:, 2:4].T
    times = np.array([period.time or 0 for period in periods], float)
    period, arm = np.nonzero(np.broadcast_to(counts.any(axis=1, keepdims=True), counts.shape))
    n, total = sums[:, period, arm]
    columns = {
        "first": firsts[period],
        "time": moments(times[period]),
        "arm": pd.Index(list(arms)).take(arm),
        "chosen": counts[period, arm],
        "share": counts[period, arm] / counts.sum(axis=1)[period],
        "n": n.astype(int),
        "average": total / np.where(n > 0, n, np.nan),
    }
    return pd.DataFrame(columns)


def moments(seconds: Array) -> pd.DatetimeIndex:
    """A clock's readings as times in UTC."""
    return pd.DatetimeIndex((seconds * 1e6).round().astype("int64").view("M8[us]"), tz="UTC")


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
