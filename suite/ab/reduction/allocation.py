"""How units were shared between the arms over time: the plan, the periods of constant allocation, and their check."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import special

from suite.ab.checks import ALARM, misfit, sample_ratio
from suite.ab.design.options import Split, is_schedule, shares_of
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import SuiteError, listing, shown
from suite.core.names import Label, candidates, label
from suite.data.parsing.dates import CLOCK, parse_days

Shares = Mapping[Label, float] | None
MOST_NAMED = 20
MIXED = 0.01  # A day beside a planned change that fits its own shares worse than this may be part old and part new.


def plan_of(split: Split, arms: Sequence[Label], days: Sequence[Any], dayfirst: bool | None) -> dict[int, Shares]:
    """The planned shares, by the position of the first day on which they hold."""
    if not is_schedule(split):
        return {0: shares_of(split, arms)}
    if absent := [arm for arm in arms if not any(candidates(arm, shares) for shares in split.values())]:
        raise SuiteError(f"The planned split never names {listing(absent)}.")
    firsts = _first_days(list(split), type(days[0]), dayfirst)
    if min(firsts) > days[0]:
        raise SuiteError(f"The planned split starts on {spelled(min(firsts))}, but the rows on {spelled(days[0])}.")
    return {
        bisect_left(days, first): _stage(shares, arms)
        for first, shares in sorted(zip(firsts, split.values(), strict=True), key=lambda pair: pair[0])
        if first <= days[-1]
    }


def stages_of(split: Split, arms: Sequence[Label]) -> tuple[Mapping[Label, float], ...]:
    """The shares of each stage of a split by day, also of those that are still to come."""
    return tuple(_stage(shares, arms) or {} for shares in split.values()) if is_schedule(split) else ()


def _stage(shares: Mapping[Label, float], arms: Sequence[Label]) -> Shares:
    return shares_of({arm: 0 for arm in arms if not candidates(arm, shares)} | {**shares}, arms)


def _first_days(keys: list[Label], kind: type, dayfirst: bool | None) -> list[Any]:
    texts = [re.sub(CLOCK, "", label(key.date() if isinstance(key, datetime) else key)) for key in keys]
    parsed, _ = parse_days(texts, dayfirst, "split")
    for key, text in zip(keys, texts, strict=True):
        if not isinstance(parsed[text], kind):
            wanted = "a full date" if kind is date else "a day number"
            raise SuiteError(f"{shown(key)} in split is not {wanted}, as the column of times has.")
    if len({parsed[text] for text in texts}) < len(keys):
        raise SuiteError(f"The planned split gives one day twice: {listing(keys)}.")
    return [parsed[text] for text in texts]


def spelled(day: date | int) -> str:
    """'day 8' or '2024-03-08'."""
    return f"day {day}" if isinstance(day, int) else day.isoformat()


@dataclass(frozen=True, eq=False)
class Allocation:
    """``entered`` counts the units first seen on each day (rows) in each arm (columns). ``undated`` has the rest."""

    days: Sequence[date | int]
    arms: Sequence[Label]
    entered: Array
    undated: Array
    plan: Mapping[int, Shares]

    def up_to(self, day: int) -> Allocation:
        """As it was known at the end of a day."""
        if day not in self._earlier:
            plan = {first: shares for first, shares in self.plan.items() if first <= day}
            self._earlier[day] = replace(self, entered=self.entered[: day + 1], undated=0 * self.undated, plan=plan)
        return self._earlier[day]

    @cached_property
    def _earlier(self) -> dict[int, Allocation]:
        return {}

    @cached_property
    def _planned(self) -> list[tuple[int, int]]:
        spans = pairwise([*self.plan, len(self.entered)])
        mixed = {day for first in list(self.plan)[1:] for day in (first - 1, first) if self._is_changeover(day, first)}
        trimmed = ((first + (first in mixed), end - (end - 1 in mixed)) for first, end in spans)
        return [(first, end) for first, end in trimmed if first < end]

    def _shares_on(self, day: int) -> Shares:
        return self.plan[max(first for first in self.plan if first <= day)]

    def _is_changeover(self, day: int, first: int) -> bool:
        """Whether a planned change came within this day. Its arms ran at different hours, so it is no period."""
        counts, old, new = self._counts((day, day + 1)), self._shares_on(first - 1) or {}, self._shares_on(first) or {}
        if misfit(counts, self._shares_on(day)) >= MIXED:
            return False
        arms = list({**old, **new})
        before, after = (np.array([shares.get(arm, 0) for arm in arms]) for shares in (old, new))
        seen, step = np.array([counts.get(arm, 0) for arm in arms]) / sum(counts.values()), after - before
        blend = before + step * np.clip((seen - before) @ step / (step @ step or 1), 0, 1)
        return misfit(counts, dict(zip(arms, blend, strict=True))) >= ALARM

    @property
    def is_constant(self) -> bool:
        """Whether all the days are one period."""
        return self.periods == [(0, len(self.entered))]

    @cached_property
    def periods(self) -> list[tuple[int, int]]:
        """Each period's first day and the day after its last. The plan's are split wherever the shares change."""
        return [
            (first + start, first + stop)
            for first, end in self._planned
            for start, stop in pairwise([0, *changes(self.entered[first:end], ALARM / len(self.plan)), end - first])
        ]

    def check(self) -> Check:
        """Whether each planned period fits its shares, with no change inside it."""
        moved = [(before, now) for before, now in pairwise(self.periods) if now[0] not in dict(self._planned)]
        if self.is_constant:
            return sample_ratio(
                dict(zip(self.arms, self.entered.sum(axis=0) + self.undated, strict=True)), self.plan[0]
            )
        if moved:
            named = "; ".join(
                f"on {spelled(self.days[now[0]])}, from {self._shares(before)} to {self._shares(now)}"
                for before, now in moved[:MOST_NAMED]
            )
            more = f"; and {len(moved) - MOST_NAMED:,} more times" * (len(moved) > MOST_NAMED)
            message = (
                f"The split between the arms changed {named}{more}. Assignment or logging may be broken. If the "
                "change was planned, give split={first_day: shares} (--split DAY:ARM=SHARE)."
            )
            return Check("sample_ratio", False, message, invalidates=True)
        fits = {
            period: len(self.plan) * misfit(self._counts(period), self._shares_on(period[0]))
            for period in self._planned
        }
        if wrong := [period for period, p in fits.items() if p < ALARM]:
            named = "; ".join(f"from {spelled(self.days[x[0]])} it is {self._shares(x)}" for x in wrong[:MOST_NAMED])
            message = (
                f"The arms' sizes don't fit the planned split (p = {min(fits.values()):.2g}): {named}. Assignment or "
                "logging may be broken."
            )
            return Check("sample_ratio", False, message, invalidates=True)
        return Check("sample_ratio", True, f"The arms' sizes fit the planned split in all {len(fits):,} periods.")

    def _counts(self, period: tuple[int, int]) -> dict[Label, int]:
        return dict(zip(self.arms, self.entered[slice(*period)].sum(axis=0).tolist(), strict=True))

    def _shares(self, period: tuple[int, int]) -> str:
        counts = self._counts(period)
        return " / ".join(f"{arm} {n / sum(counts.values()):.1%}" for arm, n in list(counts.items())[:12])


def changes(entered: Array, alarm: float) -> list[int]:
    """The days on which the arms' shares change. Constant shares give any with a chance of at most ``alarm``.

    The stretch that differs most from the rest is cut out, and each piece is searched again. A steady creep shows
    sooner as a trend, which is then cut where it differs most.
    """
    busy = np.flatnonzero(entered.sum(axis=1))
    totals = np.vstack([np.zeros(entered.shape[1]), entered[busy].cumsum(axis=0)])
    tests = np.array([max(len(_stretches(0, len(busy))), 1), 1])
    needed, needed_trend = special.chdtri(max(entered.shape[1] - 1, 1), alarm / 2 / tests)
    cuts, waiting = {0, len(busy)}, [(0, len(busy))]
    while waiting:
        first, end = waiting.pop()
        if len(stretches := _stretches(first, end)):
            inside = totals[stretches[:, 1]] - totals[stretches[:, 0]]
            contrast = _contrast(inside, totals[end] - totals[first] - inside)
            if contrast.max() > needed or _trend(entered[busy[first:end]]) > needed_trend:
                edges = sorted({first, *stretches[contrast.argmax()].tolist(), end})
                cuts.update(edges)
                waiting += pairwise(edges)
    edges = sorted(cuts)
    while len(edges) > 2:  # A stretch seldom ends on the very day, which leaves cuts between equal shares.
        sizes = np.diff(totals[edges], axis=0)
        if (contrast := _contrast(sizes[:-1], sizes[1:])).min() > needed / 3:
            break
        del edges[1 + int(contrast.argmin())]
    return [int(busy[at]) for at in edges[1:-1]]


def _stretches(first: int, end: int) -> Array:
    """The opening stretch of each length, and the inner ones of 1, 2, 4... days."""
    found = [np.column_stack([np.full(max(end - first - 1, 0), first), np.arange(first + 1, end)])]
    for power in range((end - first).bit_length()):
        starts = np.arange(first + 1, end - 2**power, max(2**power // 4, 1))
        found.append(np.column_stack([starts, starts + 2**power]))
    return np.vstack(found)


def _trend(counts: Array) -> float:
    """The Kruskal-Wallis statistic, in effect, for the arms' units having started equally early."""
    daily, sizes = counts.sum(axis=1), counts.sum(axis=0)
    ranks = daily.cumsum() - (daily + daily.sum()) / 2
    return float(((ranks @ counts) ** 2 / np.maximum(sizes, 1)).sum() / (ranks**2 @ daily / daily.sum()))


def _contrast(one: Array, other: Array) -> Array:
    """The likelihood-ratio statistic for each pair of rows having the same shares."""

    def fit(counts: Array) -> Array:
        return np.asarray(special.xlogy(counts, counts / counts.sum(axis=1, keepdims=True)).sum(axis=1))

    return np.asarray(2 * (fit(one) + fit(other) - fit(one + other)))
