"""A ledger's choices as a table."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from operator import attrgetter

import numpy as np
import pandas as pd

from suite.bandits.features import Coding, Contexts
from suite.bandits.ledger.records import Entry, State, terms_of
from suite.bandits.periods import moments
from suite.core.arrays import Array

AT_ONCE = 50_000
NUMBERS = ("id", "arm", "time", "propensity", "received", "reward")
STATUSES = ("pending", "held", "expired", "late", "rewarded")


def blocks(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    """A few at a time, since a long log's entries take more room than its table. The first block may be empty."""
    remaining = iter(entries)
    yield list(islice(remaining, AT_ONCE))
    while block := list(islice(remaining, AT_ONCE)):
        yield block


def numbers_of(entries: Sequence[Entry]) -> Array:
    """A row for each of ``NUMBERS``, with NaN for none."""
    return np.array([np.fromiter(map(attrgetter(name), entries), float, len(entries)) for name in NUMBERS])


def to_frame(entries: Iterable[Entry], state: State, coding: Coding) -> pd.DataFrame:
    """The table that ``Bandit.log`` describes."""

    @cache
    def offered(lineup: int | None, eligible: tuple[int, ...] | None) -> str | None:
        arms = eligible or (range(len(state.arms)) if lineup is None else state.lineup(lineup))
        names = [state.arms[arm] for arm in arms]
        return json.dumps(names, ensure_ascii=False) if len(names) < len(state.arms) else None

    numbers, terms, labels, units, eligible = [], [], [], [], []
    for block in blocks(entries):
        numbers.append(numbers_of(block))
        terms.append(terms_of(block, coding.width)[:, : len(coding.numeric)])
        labels += [entry.labels for entry in block] if coding.categories else []
        units += [entry.unit for entry in block]
        eligible += [offered(entry.lineup, entry.eligible) for entry in block]
    ids, arm, time, propensity, received, reward = np.hstack(numbers)
    waiting, silent = np.isnan(reward), np.isnan(received)
    status = np.select([waiting & silent, waiting, silent, received != reward], list(range(4)), 4)
    columns = {
        "id": ids.astype(int),
        "arm": pd.Index(list(state.arms)).take(arm.astype(int)),
        "propensity": propensity,
        "reward": reward,
        "received": received,
        "status": pd.Index(STATUSES).take(status),
        "time": moments(time),
    }
    used = {name: values for name, values in (("unit", units), ("eligible", eligible)) if any(values)}
    return pd.DataFrame(columns | used | coding.columns(Contexts(np.vstack(terms), labels)))
