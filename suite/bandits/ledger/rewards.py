"""How rewards enter a ledger: once each, a batch whole or not at all, and by a window's rules."""

from collections.abc import Iterable
from itertools import takewhile

from suite.bandits.inputs import choice_id
from suite.bandits.ledger.base import Entry, Ledger, Receipt
from suite.core.errors import SuiteError, shown


def receive(ledger: Ledger, rewards: Iterable[tuple[object, float, object]]) -> Receipt:
    """Take each (id, reward, row of its table or None). Nothing changes until all of them have been checked."""
    fresh: dict[int, tuple[Entry, float]] = {}
    repeated = late = 0
    for given, value, row in rewards:
        if (entry := ledger.find(choice_id(given))) is None:
            made = ledger.state.choices
            valid = f"The ids run from 1 to {made}." if made else "No choice has been made yet."
            raise SuiteError(f"Unknown choice id {shown(given)}{_where(row)}. {valid}")
        earlier = fresh[entry.id][1] if entry.id in fresh else entry.received
        if earlier is None:
            fresh[entry.id] = entry, value
        elif earlier == value:
            repeated += 1
        else:
            raise SuiteError(
                f"Choice {entry.id} already has the reward {earlier:.15g}, so it can't have {value:.15g}{_where(row)}."
            )
    entries = [entry for entry, _ in fresh.values()]
    for entry, value in fresh.values():
        entry.received = value
        if ledger.window is None:
            entry.reward = value
        elif entry.reward is not None:
            late += 1
    if ledger.window is None:
        ledger.count(entries)
    ledger.update(entries)
    return Receipt(len(entries) - late, repeated, late)


def close_windows(ledger: Ledger, now: float) -> None:
    """Count each choice whose window has closed, as zero if no reward came.

    A reward that comes early waits for this too. Otherwise clicks would count sooner than silences, and whichever arm
    was played most lately would look best.
    """
    if ledger.window is None:
        return
    cutoff = now - ledger.window
    if due := list(takewhile(lambda entry: entry.time <= cutoff, ledger.after(ledger.state.closed))):
        for entry in due:
            entry.reward = entry.received or 0.0
        ledger.count(due)
        ledger.update(due)


def _where(row: object) -> str:
    return "" if row is None else f" in row {shown(row)}"
