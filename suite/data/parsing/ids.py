"""Identifiers as 64-bit keys, which are the same whichever kind of table holds them.

A whole number is its own key, also when a file spells it as '17' or '17.0'. Other text is hashed as it is typed. Among
10 million such ids, the chance that any two share a key is 3 in a million.
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from suite.core.arrays import Array
from suite.core.compiled import kernel, sparing
from suite.data.parsing.marks import Cells, buffer_of

NO_ID = -(2**63)
MIXER = 0x9E3779B97F4A7C15
MOST_DIGITS = 20
SPACE, MINUS, POINT, ZERO = b" -.0"


def keys_of(cells: Cells) -> Array:
    """The key of each cell of numbers, text or bytes, with ``NO_ID`` for an empty one."""
    if pa.types.is_floating(cells.type):
        x = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
        whole = (np.floor(x) == x) & (np.abs(x) < 2.0**63)
        return np.where(whole, np.where(whole, x, 0).astype(np.int64), np.where(np.isnan(x), NO_ID, x.view(np.int64)))
    if pa.types.is_integer(cells.type) or pa.types.is_boolean(cells.type):
        numbers = cells.cast(pa.int64(), safe=False)
        return np.asarray((numbers.fill_null(NO_ID) if numbers.null_count else numbers).to_numpy())
    text = cells.cast(pa.large_binary())
    ends = buffer_of(text, 1)[8 * text.offset : 8 * (text.offset + len(text) + 1)].view(np.int64)
    keys = sparing(_keys, int(ends[-1] - ends[0]))(ends.copy(), buffer_of(text, 2))
    return np.where(text.is_valid().to_numpy(zero_copy_only=False), keys, NO_ID) if text.null_count else keys


def scrambled(keys: Array) -> Array:
    """A fraction for each key that has nothing to do with its order or its last digits."""
    mixed = keys.view(np.uint64) * np.uint64(MIXER)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(MIXER)
    return np.asarray((mixed ^ (mixed >> np.uint64(29))) * np.uint64(MIXER) / 2.0**64)


@kernel
def _keys(ends: Array, data: Array) -> Array:
    keys = np.empty(len(ends) - 1, np.uint64)
    for i in range(len(keys)):
        text = data[ends[i] : ends[i + 1]]
        first, last = int(len(text) > 1 and text[0] == MINUS), len(text)
        if last > 2 and text[last - 2] == POINT and text[last - 1] == ZERO:
            last -= 2
        key, plain = np.uint64(0), 0 < last - first <= MOST_DIGITS and (text[first] != ZERO or last == 1)
        for at in range(first, last if plain else 0):
            if not ZERO <= text[at] <= ZERO + 9:
                plain = False
                break
            key = key * np.uint64(10) + np.uint64(text[at] - ZERO)
        if plain:
            keys[i] = np.uint64(0) - key if first else key
            continue
        key, blank = np.uint64(MIXER), True
        for at in range(len(text)):
            key = (key ^ np.uint64(text[at])) * np.uint64(MIXER)
            key ^= key >> np.uint64(29)
            blank &= text[at] == SPACE
        keys[i] = np.uint64(2**63) if blank else key
    return keys.view(np.int64)
