"""A ledger's choices as a table, and as the arrays of a saved file."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from suite.bandits.ledger.base import Entry
from suite.core.arrays import Array
from suite.core.names import Label

FIXED = 6


def to_array(entries: Iterable[Entry], features: int) -> Array:
    """A row per choice: id, arm, time, propensity, received, reward, then the context. NaN stands for none."""
    rows = (
        (x.id, x.arm, x.time, x.propensity, x.received, x.reward, *(() if x.context is None else x.context[0]))
        for x in entries
    )
    return np.fromiter(rows, np.dtype((float, FIXED + features)))


def from_array(rows: Array) -> list[Entry]:
    """The reverse of ``to_array``."""
    return [
        Entry(
            int(row[0]),
            int(row[1]),
            row[2],
            np.array([row[FIXED:]]) if len(row) > FIXED else None,
            *(None if math.isnan(value) else value for value in row[3:FIXED]),
        )
        for row in rows.tolist()
    ]


def to_frame(rows: Array, arms: Sequence[Label], features: Sequence[str]) -> pd.DataFrame:
    """The table that ``Bandit.log`` describes."""
    ids, arm, time, propensity, received, reward = rows[:, :FIXED].T
    waiting, silent = np.isnan(reward), np.isnan(received)
    cases = {"pending": waiting & silent, "held": waiting, "expired": silent, "late": received != reward}
    columns = {
        "id": ids.astype(int),
        "arm": pd.Index(list(arms)).take(arm.astype(int)),
        "propensity": propensity,
        "reward": reward,
        "received": received,
        "status": np.select(list(cases.values()), list(cases), "rewarded"),
        "time": pd.to_datetime((time * 1e6).round().astype("int64"), unit="us", utc=True),
    }
    return pd.DataFrame(columns | dict(zip(features, rows[:, FIXED:].T, strict=True)))
