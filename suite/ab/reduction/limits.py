"""The range that a column's numbers must keep to."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.compiled import kernel, sparing
from suite.core.errors import SuiteError
from suite.data.parsing.numbers import FINITE, LARGEST
from suite.data.sources.source import cell_name


class Limits(NamedTuple):
    """Where some numbers are from, and which of their columns can't be negative.

    Reading them from memory takes as long as tallying them, so rows are checked as they are first used.
    """

    source: str
    rows: pd.Index
    denominators: Collection[str]

    def is_odd(self, name: str, values: Array) -> bool:
        """Whether any value is other than 0, 1 or NaN. One that is out of range is refused."""
        least = 0.0 if name in self.denominators else -LARGEST
        odd, beyond = _counts(values, least)
        if beyond:
            value = values[at := int(((values < least) | (values > LARGEST)).argmax())].item()
            wanted = FINITE if abs(value) > LARGEST else "a denominator of 0 or more"
            raise SuiteError(f"{cell_name(self.rows[at], self.source, value, name)}, which is not {wanted}.")
        return bool(odd)


def has_odd(values: Array) -> bool:
    """Whether any value is other than 0, 1 or NaN."""
    return bool(_counts(values, 0.0)[0])


def _counts(values: Array, least: float) -> tuple[int, int]:
    if values.dtype == bool:
        return 0, 0
    doubles = np.ascontiguousarray(values, float).view()
    doubles.flags.writeable = False  # As Arrow's are, so that one compiled form serves both.
    return sparing(_counted, len(values))(doubles, least, LARGEST)


@kernel
def _counted(values: Array, least: float, most: float) -> tuple[int, int]:
    odd = beyond = 0
    for i in range(len(values)):
        x = values[i]
        odd += (x != 0) & (x != 1) & (x == x)
        beyond += (x < least) | (x > most)
    return odd, beyond
