"""Blackjack with an infinite deck."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from suite.core.names import Label
from suite.mdp.model import Layout
from suite.mdp.process import MDP, from_outcomes

CARDS = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}
Hand = tuple[int, bool]


def blackjack() -> MDP:
    """Blackjack by Sutton and Barto's rules, with the actions 'stick' and 'hit'.

    States are (total, dealer's card, usable ace). A natural is the state ('natural', dealer's card): it wins unless the
    dealer has one too.

    Examples:
        >>> from suite import mdp
        >>> mdp.solve(mdp.problems.blackjack()).policy((20, 10, False))
        'stick'
    """
    hands = [(total, False) for total in range(4, 22)] + [(total, True) for total in range(12, 22)]
    rows: list[tuple[object, ...]] = []
    start = defaultdict[Label, float](float)
    for (total, soft), shown in product(hands, CARDS):
        state = (total, shown, soft)
        for end, p in _dealer(_drawn((0, False), shown)).items():
            rows.append((state, "stick", "end", p, 1 if end > 21 else np.sign(total - end), True))
        for card, p in CARDS.items():
            after, usable = _drawn((total, soft), card)
            outcome = ("end", p, -1, True) if after > 21 else ((after, shown, usable), p, 0, False)
            rows.append((state, "hit", *outcome))
    for shown in CARDS:
        tie = CARDS[11 - shown] if shown in (1, 10) else 0
        rows += [(("natural", shown), "stick", "end", p, reward, True) for p, reward in ((1 - tie, 1), (tie, 0))]
    for one, other, shown in product(CARDS, repeat=3):
        total, soft = _drawn(_drawn((0, False), one), other)
        start[("natural", shown) if total == 21 else (total, shown, soft)] += CARDS[one] * CARDS[other] * CARDS[shown]
    model = from_outcomes(rows, 1.0, start)
    cells = [
        (21 - s[0], s[1] - 1 + 11 * s[2]) if isinstance(s[0], int) and s[0] >= 12 else (-1, -1) for s in model.states
    ]
    dealer = ["A", *range(2, 11)]
    axes: dict[str, tuple[str, list[object]]] = {
        "y": ("total", list(range(21, 11, -1))),
        "x": ("dealer's card: with no usable ace, and with one", [*dealer, "", *dealer]),
    }
    return replace(model, layout=Layout(cells=np.array(cells), arrows=["S", "H"], axes=axes))


def _drawn(hand: Hand, card: int) -> Hand:
    hard = hand[0] - 10 * hand[1] + card
    soft = (hand[1] or card == 1) and hard <= 11
    return hard + 10 * soft, soft


@cache
def _dealer(hand: Hand) -> dict[int, float]:
    """The distribution of the dealer's final total, in which 22 is any bust."""
    if hand[0] >= 17:
        return {min(hand[0], 22): 1.0}
    ends = dict.fromkeys(range(17, 23), 0.0)
    for card, chance in CARDS.items():
        for total, p in _dealer(_drawn(hand, card)).items():
            ends[total] += chance * p
    return ends
