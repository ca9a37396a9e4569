"""Reading and checking a log of choices."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from suite.bandits import inputs
from suite.bandits.features import MOST_FEATURES, MOST_TERMS, Coding, categories_in
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import SuiteError, TooLarge, counted, shown
from suite.core.names import Label, candidates, label

if TYPE_CHECKING:
    from suite.data import TableLike
    from suite.data.table.columns import Columns

LEAST_PROPENSITY = 1e-50
ELIGIBLE = "eligible"  # The column that a bandit's own log has.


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
    """A whole log, in which a reward may be NaN. ``features`` is the table that a policy's function takes."""

    log: Logged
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
    table: TableLike, arm: str, reward: str, propensity: str, eligible: str | None, windowed: bool, coding: Coding
) -> Reading:
    """With no ``eligible``, a column of that name is used if it holds lists."""
    offers = eligible or (None if ELIGIBLE in (arm, reward, propensity, *coding.names) else ELIGIBLE)
    if isinstance(table, pd.DataFrame) and offers in table.columns and table[offers].dtype == object:
        table = table.assign(**{str(offers): table[offers].map(_as_text)})
    named = [offers] if offers else []
    found = coding.read(table, [arm, *named], [reward, propensity], [reward, *named], [] if eligible else named)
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
        checks.insert(0, Check("rewards", windowed, f"{left_out} {'Their windows are open.' if windowed else advice}"))
    allowed = _eligible(found, offers, arms, codes, bool(eligible)) if offers in found.labels and offers else None
    contexts = coding.rows(found)
    log = Logged(len(arms), codes, rewards, chances, contexts.terms, allowed)
    return Reading(log, arms, pd.DataFrame(coding.columns(contexts), found.rows), found, checks)


def _as_text(cell: object) -> object:
    if isinstance(cell, list | tuple | set | frozenset | np.ndarray):
        return json.dumps(list(map(label, cell)))
    return cell


def _eligible(table: Columns, name: str, arms: list[Label], played: Array, asked: bool) -> ByRow | None:
    """An empty cell allows every arm. An arm that the log never played can't be judged, so it is passed over."""
    column = table.labels[name]
    texts = [label(spelling).strip() for spelling in column.spellings]
    if not asked and not any(text.startswith("[") for text in texts):
        return None
    places: dict[str, list[int]] = {}
    masks = np.ones((len(texts) + 1, len(arms)), bool)
    for at, text in enumerate(texts):
        masks[at] = not text
        for arm in map(label, _listed(text, arms)):
            if arm not in places:
                places[arm] = [arms.index(x) for x in candidates(arm, arms)[:1]]
            masks[at, places[arm]] = True
    allowed = ByRow(masks, column.codes.astype(int) % len(masks))
    if not (valid := allowed.of(played)).all():
        at = int(valid.argmin())
        raise SuiteError(
            f"Row {shown(table.rows[at])} chose {shown(arms[played[at]])}, but column {shown(name)} allows only "
            f'{shown(texts[column.codes[at]])}. A cell lists arms as ["a", "c"] or as a|c, or is empty for all of them.'
        )
    return allowed


def _listed(text: str, arms: list[Label]) -> Iterable[object]:
    if text in arms:
        return [text]
    if text.startswith(("[", "(", "{")):
        try:
            return list(json.loads(text))
        except (ValueError, TypeError, RecursionError):
            text = text[1:-1]  # As Python or PostgreSQL prints a list.
    separator = next((mark for mark in "|;," if mark in text), "|")
    return [re.sub(r"""^(['"])(.*)\1$""", r"\2", part.strip()) for part in text.split(separator)]
