"""The order in time of a table of past choices, which may have been sorted or stacked since."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from suite.core.arrays import Array
from suite.core.errors import SuiteError

if TYPE_CHECKING:
    from suite.data.table.columns import Columns

COLUMNS = ("time", "id")  # As a bandit's own log has them. They are read as labels, where they exist.
LEAST_MIXING = 0.1  # The share of the changes from row to row that chance would bring.
FEWEST_CHANGES = 20


def in_time(table: Columns) -> tuple[Array, str]:
    """The rows by their dates, and then by their ids, or else as they are. The text is why dates couldn't be used."""
    from suite.data.parsing.dates import parse_times
    from suite.data.parsing.numbers import values_of

    rows, (times, ids) = np.arange(len(table)), map(table.labels.get, COLUMNS)
    # A time that is a plain number may be a duration, such as the seconds spent on a page.
    if times is None or not times.filled.all() or not np.isnan(values_of(times.values[:1].to_pylist())).all():
        return rows, ""
    try:
        moments = parse_times(times.values, None, "column 'time'")[0][times.codes]
    except SuiteError as error:
        return rows, str(error)
    if ids is not None and len(times.values) < len(ids.values) == len(rows) and ids.filled.all():
        return np.lexsort((values_of(ids.spellings)[ids.codes], moments)), ""
    return np.argsort(moments, kind="stable"), ""


def by_reward(rewards: Array) -> bool:
    """Whether the rows are sorted or stacked by their rewards, perhaps within arms, which no order in time would be."""
    steps, counts = np.diff(rewards), np.unique(rewards, return_counts=True)[1]
    expected = len(rewards) * (1 - ((counts / len(rewards)) ** 2).sum()) / 2
    return bool(expected >= FEWEST_CHANGES and min((steps > 0).sum(), (steps < 0).sum()) < LEAST_MIXING * expected)


def by_arm(arms: Array, propensities: Array) -> bool:
    """Whether the arm changes far less often than the propensities say that it must."""
    expected = (1 - propensities).sum() / 2
    return bool(expected >= FEWEST_CHANGES and np.count_nonzero(np.diff(arms)) < LEAST_MIXING * expected)
