"""How rewards enter a ledger: once each, a batch whole or not at all, and by a window's rules."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TypeAlias

import pandas as pd

from suite.bandits.inputs import choice_id
from suite.bandits.ledger.base import Ledger
from suite.bandits.ledger.records import Choice, Entry, Receipt
from suite.core.errors import SuiteError, shown

Rewards: TypeAlias = tuple[Sequence[object], Sequence[float], pd.Index | None]  # Ids, values, and any table's rows.
_receipt = lru_cache(64)(Receipt)


def receive(ledger: Ledger, now: float, rewards: Rewards) -> Receipt:
    """Take each id's reward. Nothing changes until all of them have been checked."""
    ids, values, rows = rewards
    fresh: dict[int, float] = {}
    entries: list[Entry] = []
    for at, entry in enumerate(ledger.find(list(map(choice_id, ids)))):
        if entry is None:
            valid = f"The ids run from 1 to {last}." if (last := ledger.last_id()) else "No choice has been made yet."
            valid = "Pass the choice's id, as in reward(choice.id, 1)." if isinstance(ids[at], Choice) else valid
            raise SuiteError(f"Unknown choice id {shown(ids[at])}{_where(rows, at)}. {valid}")
        if (earlier := fresh.get(entry.id, entry.received)) is None:
            fresh[entry.id] = values[at]
            entries.append(entry)
        elif earlier != values[at]:
            returning = " A unit that returns keeps its choice, which takes one reward." if entry.unit else ""
            raise SuiteError(
                f"Choice {entry.id} already has the reward {earlier:.15g}, so it can't have "
                f"{values[at]:.15g}{_where(rows, at)}.{returning}"
            )
    late, window = 0, ledger.window
    for entry in entries:
        entry.received = fresh[entry.id]
        if window is not None and (entry.reward is not None or entry.time <= now - window):
            entry.reward, late = entry.reward or 0.0, late + 1
    if entries:
        ledger.accept(entries)
    return _receipt(len(entries) - late, len(ids) - len(entries), late)


def _where(rows: pd.Index | None, at: int) -> str:
    return "" if rows is None else f" in row {shown(rows[at])}"
