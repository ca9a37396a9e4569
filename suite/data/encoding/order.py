"""The rows of a long table as sequences in time."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.errors import SuiteError, shown
from suite.data.parsing.dates import parse_times
from suite.data.table.columns import Columns


class Order(NamedTuple):
    """The ``rows`` in order, which of them are the ``first`` of a sequence, and their ``times``."""

    rows: Array
    first: Array
    times: Array
    dayfirst: bool | None


def in_time(
    table: Columns, sequence: str | None, time: str | None, dayfirst: bool | None, backwards: bool = False
) -> Order:
    """Sequences come in order of their first rows. With no ``time``, each follows the rows, or ``backwards``."""
    runs = np.zeros(len(table), int) if sequence is None else pd.factorize(table.labels[sequence].codes)[0]
    times = np.arange(len(table))[:: -1 if backwards else 1]
    if time is not None:
        times = (column := table.labels[time]).codes
        if not column.ordered:
            distinct, dayfirst = parse_times(column.values, dayfirst, f"column {shown(time)}")
            times = distinct[times]
    rows = np.lexsort((times, runs))
    first, times = np.diff(runs[rows], prepend=-1) != 0, times[rows]
    if len(tied := np.flatnonzero(~first[1:] & (times[1:] == times[:-1]))):
        one, other = (shown(table.rows[at]) for at in rows[tied[0] : tied[0] + 2])
        raise SuiteError(
            f"Rows {one} and {other} have the same {shown(time)} in one sequence, so their order is unknown. "
            "Name the column that tells sequences apart with sequence=, or leave time= out to follow the rows."
        )
    return Order(rows, first, times, dayfirst)
