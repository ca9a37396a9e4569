"""How choices enter a ledger: each with its propensity, and once for a unit."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from suite.bandits.features import Contexts, Labels
from suite.bandits.ledger.base import Ledger
from suite.bandits.ledger.records import Choice, Entry
from suite.bandits.strategies.base import Context
from suite.core.names import Label


class Batch(NamedTuple):
    """What ``choose_many`` was asked for."""

    size: int
    contexts: Contexts | None
    units: Sequence[str] | None
    eligible: Sequence[Label] | None


def one(ledger: Ledger, now: float, request: tuple[Context, Labels, str | None, Sequence[Label] | None]) -> Choice:
    """Choose for one context, its labels, a unit and the eligible arms."""
    context, labels, unit, eligible = request
    held = () if unit is None else ledger.held([unit]).get(unit, ())
    chooser, state = ledger.chooser(), ledger.state
    allowed = None if eligible is None else chooser.allowed(eligible)
    if not (held and (entry := _standing(held, allowed or chooser.active))):
        arm, propensity = chooser.choose(context, allowed)
        priority = None if unit is None else _priority(held, chooser.active)
        entry = Entry(0, arm, now, context, propensity, None, None, labels, len(state.changes), allowed, unit, priority)
        ledger.append([entry])
    return Choice(entry.id, ledger.state.arms[entry.arm])


def many(ledger: Ledger, now: float, batch: Batch) -> list[Entry]:
    """Each row's choice, all from one state."""
    size, contexts, units, eligible = batch
    held = {} if units is None else ledger.held(units)
    chooser, lineup = ledger.chooser(), len(ledger.state.changes)
    allowed = chooser.allowed(eligible)
    found = {unit: x for unit, own in held.items() if (x := _standing(own, allowed or chooser.active))}
    firsts: dict[str, int] = {}
    for row, unit in enumerate(units or ()):
        if unit not in found:
            firsts.setdefault(unit, row)
    rows = range(size) if units is None else list(firsts.values())
    if contexts is None:
        drawn = chooser.choose_many(len(rows), allowed)
        fresh = [Entry(0, arm, now, None, chance, None, None, (), lineup, allowed) for arm, chance in drawn]
    else:
        fresh = []
        for row in rows:
            arm, chance = chooser.choose(context := contexts.terms[row : row + 1], allowed)
            fresh.append(Entry(0, arm, now, context, chance, None, None, contexts.labels[row], lineup, allowed))
    for unit, entry in zip(firsts, fresh, strict=False):
        entry.unit, entry.priority, found[unit] = unit, _priority(held.get(unit, ()), chooser.active), entry
    if fresh:
        ledger.append(fresh)
    return fresh if units is None else [found[unit] for unit in units]


def _standing(held: Sequence[Entry], allowed: Container[int]) -> Entry | None:
    return max((entry for entry in held if entry.arm in allowed), key=lambda entry: entry.priority or 0, default=None)


def _priority(held: Sequence[Entry], active: Container[int]) -> int:
    """A new arm replaces a retired one for good, but only stands in for one that isn't eligible this time."""
    priorities = [entry.priority or 0 for entry in held] or [-1]
    return min(priorities) - 1 if any(entry.arm in active for entry in held) else max(priorities) + 1
