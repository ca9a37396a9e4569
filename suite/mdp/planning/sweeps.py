"""The two steps of modified policy iteration, for a model whose states mix fast. Reading memory is what they cost."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from suite.core.arrays import Array
from suite.core.compiled import kernel
from suite.mdp.backups import Bellman, pair_value


class Packed(NamedTuple):
    """Copies of the chosen pairs, side by side for the cache's sake. Each state has room for its longest pair.

    ``leads`` has how far each was at least ahead of its state's other pairs, when the values were those ``seen``.
    """

    starts: Array
    ends: Array
    targets: Array
    going: Array
    rewards: Array
    leads: Array
    seen: Array

    @classmethod
    def of(cls, bellman: Bellman) -> Packed:
        starts, size = _starts(bellman), bellman.size
        rows = np.empty(starts[-1], np.uint32), np.empty(starts[-1])
        return cls(starts, starts.copy(), *rows, np.zeros(size), np.zeros(size), np.zeros(size))


@kernel
def _starts(bellman: Bellman) -> Array:
    starts = np.zeros(len(bellman.first_pair), np.uint32)
    for state in range(len(starts) - 1):
        longest = 0
        for pair in range(bellman.first_pair[state], bellman.first_pair[state + 1]):
            longest = max(longest, int(bellman.first_outcome[pair + 1]) - int(bellman.first_outcome[pair]))
        starts[state + 1] = starts[state] + longest
    return starts


def _copied_value(packed: Packed, state: int, values: Array, discount: float) -> float:
    total = 0.0
    for at in range(packed.starts[state], packed.ends[state]):
        total += packed.going[at] * values[packed.targets[at]]
    return float(packed.rewards[state] + discount * total)


_packed_value = kernel(_copied_value, forceinline=True, _nrt=False, fastmath={"contract"})


@kernel
def improve_packed(
    bellman: Bellman, packed: Packed, values: Array, out: Array, chosen: Array, noise: float, episodic: bool
) -> tuple[float, float]:
    """Back up every state, and return the least and greatest change. ``noise`` bounds a backup's rounding.

    Two pairs' values can have closed in by no more than the span of the changes in value since they were compared. So
    a pair with a longer lead than that is still the best, and the others aren't read.
    """
    least, most, blank = 0.0 if episodic else np.inf, 0.0 if episodic else -np.inf, True
    for state in range(len(values)):
        least, most = min(least, values[state] - packed.seen[state]), max(most, values[state] - packed.seen[state])
        packed.seen[state], blank = values[state], blank & (values[state] == 0)
    drift, low, high, one = most - least + 8 * noise, np.inf, -np.inf, np.uint32(1)
    for state in range(np.uint32(len(values))):
        first, end = bellman.first_pair[state], bellman.first_pair[state + one]
        if packed.leads[state] > drift or first == end:
            packed.leads[state] -= drift
            best = _packed_value(packed, state, values, bellman.discount)
        else:
            best, second, winner = -np.inf, -np.inf, first
            for pair in range(first, end):
                value = bellman.rewards[pair] if blank else pair_value(bellman, pair, values)
                winner = pair if value > best else winner
                best, second = max(best, value), max(second, min(best, value))
            packed.leads[state] = best - second
            if winner != chosen[state]:
                chosen[state], packed.rewards[state], at = winner, bellman.rewards[winner], packed.starts[state]
                source, last = bellman.first_outcome[winner], bellman.first_outcome[winner + one]
                while source < last:
                    packed.targets[at], packed.going[at] = bellman.targets[source], bellman.going[source]
                    at, source = at + one, source + one
                packed.ends[state] = at
        low, high = min(low, best - values[state]), max(high, best - values[state])
        out[state] = best
    return low, high


@kernel
def sweep(packed: Packed, values: Array, out: Array, discount: float) -> float:
    """Back up the chosen pairs alone, and return the span of the changes."""
    low, high = np.inf, -np.inf
    for state in range(np.uint32(len(values))):
        out[state] = _packed_value(packed, state, values, discount)
        low, high = min(low, out[state] - values[state]), max(high, out[state] - values[state])
    return high - low
