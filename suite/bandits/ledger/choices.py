"""How choices enter a ledger: each with its propensity, and once for a unit."""

from collections import Counter
from collections.abc import Container, Sequence
from typing import NamedTuple

from suite.bandits.features import Contexts, Labels
from suite.bandits.ledger.base import Ledger
from suite.bandits.ledger.records import Choice, Entry
from suite.bandits.offers import Offers, listed
from suite.bandits.strategies.base import Context
from suite.core.names import Label


class Batch(NamedTuple):
    """What ``choose_many`` was asked for."""

    size: int
    contexts: Contexts | None
    units: Sequence[str] | None
    eligible: Sequence[Label] | Offers | None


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
    held = {} if units is None else {unit: list(own) for unit, own in ledger.held(units).items()}
    chooser, lineup = ledger.chooser(), len(ledger.state.changes)
    if isinstance(eligible, Offers):
        places = eligible.places.tolist()
        sizes: dict[int, int] = Counter(places)
        sets = {at: chooser.allowed(listed(eligible.texts[at], ledger.state.arms)) for at in sizes}
    else:
        places, sizes, sets = [0] * size, {0: size}, {0: chooser.allowed(eligible)}
    drawn = {} if contexts else {at: chooser.choose_many(count, sets[at]) for at, count in sizes.items()}
    answers, fresh = [], []
    for row, place in enumerate(places):
        allowed, own = sets[place], held.setdefault(units[row], []) if units else None
        if not (own and (entry := _standing(own, allowed or chooser.active))):
            context, labels = (contexts.terms[row : row + 1], contexts.labels[row]) if contexts else (None, ())
            arm, chance = chooser.choose(context, allowed) if contexts else next(drawn[place])
            fresh.append(entry := Entry(0, arm, now, context, chance, None, None, labels, lineup, allowed))
            if units and own is not None:
                entry.unit, entry.priority = units[row], _priority(own, chooser.active)
                own.append(entry)
        answers.append(entry)
    if fresh:
        ledger.append(fresh)
    return answers


def _standing(held: Sequence[Entry], allowed: Container[int]) -> Entry | None:
    return max((entry for entry in held if entry.arm in allowed), key=lambda entry: entry.priority or 0, default=None)


def _priority(held: Sequence[Entry], active: Container[int]) -> int:
    """A new arm replaces a retired one for good, but only stands in for one that isn't eligible this time."""
    priorities = [entry.priority or 0 for entry in held] or [-1]
    return min(priorities) - 1 if any(entry.arm in active for entry in held) else max(priorities) + 1
