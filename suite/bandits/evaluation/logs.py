"""Reading and checking a log of choices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from suite.bandits import inputs, offers, ordering
from suite.bandits.features import MOST_FEATURES, MOST_TERMS, Coding, categories_in
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import SuiteError, TooLarge, counted, shown
from suite.core.names import Label, candidates, fold

if TYPE_CHECKING:
    from suite.bandits.live import Bandit
    from suite.data import TableLike
    from suite.data.table.columns import Columns

LEAST_PROPENSITY = 1e-50


class ByRow(NamedTuple):
    """A figure for each row of a log and each arm, as a table of the distinct rows and each row's place in it."""

    table: Array
    places: Array

    def at(self, rows: slice | Array) -> Array:
        """Some rows."""
        return np.asarray(self.table[self.places[rows]])

    def of(self, arms: Array) -> Array:
        """Each row's figure for one arm."""
        return np.asarray(self.table[self.places, arms])

    def only(self, rows: Array) -> ByRow:
        """Without the other rows."""
        return ByRow(self.table, self.places[rows])

    def beside(self, other: ByRow) -> tuple[Array, Array, Array]:
        """The two tables, lined up, and each row's place in them."""
        pairs, places = np.unique(self.places * len(other.table) + other.places, return_inverse=True)
        return self.table[pairs // len(other.table)], other.table[pairs % len(other.table)], places


@dataclass(frozen=True)
class Logged:
    """Checked columns, with a row per choice. ``arm`` holds positions among so many ``arms``."""

    arms: int
    arm: Array
    reward: Array
    propensity: Array
    context: Array
    eligible: ByRow | None = None

    def only(self, rows: Array) -> Logged:
        """Without the other rows."""
        columns = {name: getattr(self, name)[rows] for name in ("arm", "reward", "propensity", "context")}
        return replace(self, **columns, eligible=self.eligible and self.eligible.only(rows))


class Reading(NamedTuple):
    """A whole log. ``order`` has the rows with a reward, in time, and ``features`` is for a policy's function."""

    log: Logged
    order: Array
    arms: list[Label]
    features: pd.DataFrame
    columns: Columns
    checks: list[Check]


def coding_for(table: TableLike, names: Sequence[str], known: Coding | None) -> Coding:
    """Features that hold labels get their categories from the bandit that wrote the log, or else from the table."""
    if len(names) > MOST_FEATURES:
        raise TooLarge(f"There are {len(names):,} features. The limit is {MOST_FEATURES}.")
    given = {name: known.categories[name] for name in names if name in known.categories} if known else {}
    coding = Coding(names, given | categories_in(table, (name for name in names if name not in given)))
    if coding.width > MOST_TERMS:
        raise TooLarge(
            f"The features and their labels make {coding.width:,} terms. The limit is {MOST_TERMS}: leave out a column "
            "of ids, or group the rare labels."
        )
    return coding


def read(
    table: TableLike, arm: str, reward: str, propensity: str, eligible: str | None, live: Bandit | None, coding: Coding
) -> Reading:
    """With no ``eligible``, a column of that name is used if it holds lists. ``live`` is any bandit whose log it is."""
    taken = {*map(fold, (arm, reward, propensity, eligible, *coding.names))}
    optional = [x for x in (*[offers.ELIGIBLE] * (not eligible), *ordering.COLUMNS * (not live)) if x not in taken]
    offered = eligible or (offers.ELIGIBLE if offers.ELIGIBLE in optional else None)
    more = [*filter(None, [eligible]), *optional]
    found = coding.read(offers.readable(table, offered), [arm, *more], [reward, propensity], [reward, *more], optional)
    rewards, chances = (found.numbers[name].astype(float) for name in (reward, propensity))
    rule = "which must be above 0 and at most 1: it is the chance that the logged arm was chosen"
    found.require(propensity, (chances >= LEAST_PROPENSITY) & (chances <= 1 + 1e-9), rule)
    if (known := int(np.isfinite(rewards).sum())) < 2:
        raise SuiteError(f"Column {shown(reward)} has {counted(known, 'reward')}. An estimate needs two or more.")
    arms, codes, merged = inputs.arm_codes(found, arm, None)
    checks = [Check("arms", False, merged)] if merged else []
    if known < len(rewards):
        left_out = f"{counted(len(rewards) - known, 'row')} with no reward left out, of {len(rewards):,}."
        advice = "If silence means no, fill those with 0: otherwise the estimates are too high."
        windowed = live is not None and live.window is not None
        checks.insert(0, Check("rewards", windowed, f"{left_out} {'Their windows are open.' if windowed else advice}"))
    lists = offers.in_column(found, offered, bool(eligible))
    allowed = lists and _eligible(lists, arms, codes, found.rows, str(offered))
    contexts = coding.rows(found)
    log = Logged(len(arms), codes, rewards, chances, contexts.terms, allowed)
    order, trouble = ordering.in_time(found)
    order = order[np.isfinite(rewards[order])]
    if not live and (ordering.by_reward(rewards[order]) or ordering.by_arm(codes[order], chances[order])):
        order, trouble = np.random.default_rng(0).permutation(order), "They seem to be sorted by reward or by arm."
    if trouble:
        advice = "If the log's policy learned as it went, the interval needs them in order, or their dates in 'time'."
        checks.append(Check("order", False, f"The rows' order in time is unknown. {trouble} {advice}"))
    return Reading(log, order, arms, pd.DataFrame(coding.columns(contexts), found.rows), found, checks)


def _eligible(lists: offers.Offers, arms: list[Label], played: Array, rows: pd.Index, column: str) -> ByRow:
    """An arm that the log never played can't be judged, so it is passed over."""
    place = cache(lambda name: [arms.index(arm) for arm in candidates(name, arms)[:1]])
    masks = np.zeros((len(lists.texts), len(arms)), bool)
    for mask, text in zip(masks, lists.texts, strict=True):
        names = offers.listed(text, arms)
        mask[slice(None) if names is None else [at for name in names for at in place(name)]] = True
    if not (valid := (allowed := ByRow(masks, lists.places)).of(played)).all():
        at = int(valid.argmin())
        raise SuiteError(
            f"Row {shown(rows[at])} chose {shown(arms[played[at]])}, but column {shown(column)} allows only "
            f'{shown(lists.texts[lists.places[at]])}. A cell lists arms as ["a", "c"] or as a|c, or is empty for all.'
        )
    return allowed
