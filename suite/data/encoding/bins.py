"""Bins of a measurement. They are states named as intervals, so every kind of model file keeps them."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from suite.core.arrays import Array
from suite.core.errors import SuiteError, shown
from suite.core.names import Label, label

_INTERVAL = re.compile(r"([(\[\]])([^,;]+)[,;]([^,;]+)([)\[\]])")


class Bins(NamedTuple):
    """Adjoining intervals between these ``bounds``. A bin includes its upper edge if ``right``, or else its lower."""

    bounds: Array
    right: bool

    @classmethod
    def of(cls, states: Sequence[Label]) -> Bins | None:
        """The bins that these states name, if they do: '(0, 5]' or '[0, 5)' as in pandas, or '[0;5[' as in pyAgrum."""
        found = []
        for state in states:
            if not (parts := _INTERVAL.fullmatch(str(state))):
                return None
            try:
                found.append((float(parts[2]), float(parts[3]), parts[4] == "]"))
            except ValueError:
                return None
        if not found:
            return None
        lows, highs, closed = zip(*found, strict=True)
        if lows[1:] != highs[:-1] or len({*closed[:-1]}) > 1 or not (np.diff([*lows, highs[-1]]) > 0).all():
            return None
        return cls(np.array([*lows, highs[-1]]), closed[0])

    @property
    def edges(self) -> Array:
        """The inner bounds."""
        return self.bounds[1:-1]

    def codes(self, values: Array) -> Array:
        """Each value's bin, or -1 for NaN."""
        codes = np.searchsorted(self.edges, values, "left" if self.right else "right")
        return np.where(np.isnan(values), -1, codes).astype(np.min_scalar_type(-len(self.bounds)))

    def outside(self, values: Array) -> Array:
        """Which values are in no bin. Learned bins are open at both ends, so that any new value has one."""
        return np.asarray((values < self.bounds[0]) | (values > self.bounds[-1]))

    @property
    def span(self) -> str:
        return f"{label(float(self.bounds[0]))} to {label(float(self.bounds[-1]))}"

    def code(self, value: object, variable: Label) -> int | None:
        """The bin of one number, which may be typed as text. None if it is no number."""
        try:
            number = float(value)  # type: ignore[arg-type]
        except (TypeError, ValueError, OverflowError):
            from suite.data.parsing.numbers import typed_number

            number = typed_number(value, f"the value of {shown(variable)}") if isinstance(value, str) else math.nan
        if isinstance(value, bool | np.bool_) or not math.isfinite(number):
            return None
        if self.outside(np.array(number)):
            raise SuiteError(f"{shown(value)} is outside the bins of {shown(variable)}, which run from {self.span}.")
        return int(self.codes(np.array(number)))

    def middles(self) -> Array:
        """A number in each bin, whole if the edges are. An open bin keeps close to its one edge."""
        known = self.bounds[np.isfinite(self.bounds)]
        if not len(known):
            return np.zeros(1)
        width = np.median(np.diff(known)) if len(known) > 1 else 1.0
        bounds = self.bounds.clip(known[0] - width * (not self.right), known[-1] + width * self.right)
        middles = (bounds[1:] + bounds[:-1]) / 2
        return np.asarray(middles if (known % 1).any() else np.ceil(middles) if self.right else np.floor(middles))


def bin_names(edges: Sequence[float] | Array) -> tuple[str, ...]:
    """The outer bins are open, so that any new value has one."""
    return tuple(f"({label(float(low))}, {label(float(high))}]" for low, high in pairwise([-np.inf, *edges, np.inf]))


def bin_edges(values: Array, bins: int) -> Array:
    """Values that cut these into about equal parts. A bin includes its upper edge, so tied values stay together."""
    seen = values[~np.isnan(values)].astype(float)
    edges = np.unique(np.quantile(seen, np.arange(1, bins) / bins, method="inverted_cdf"))
    return np.unique(np.minimum(edges, seen[seen < seen.max()].max())) if np.ptp(seen) else edges[:0]


def fine_edges(values: Array, weights: Array, parts: int) -> Array:
    """Round numbers that cut the values into about so many ``parts``, or a bin for each if they are few.

    A value that fills a part, as 0 often does, gets a bin of its own and leaves the other parts to the rest.
    """
    seen = ~np.isnan(values)
    distinct, member = np.unique(values[seen], return_inverse=True)
    if len(distinct) <= 2 * parts:
        return _roundest(distinct[:-1], distinct[1:], np.diff(distinct))
    mass = np.bincount(member, weights[seen])
    for _ in range(8):
        mass = np.minimum(mass, mass.sum() / parts)
    # The outer parts are the widest, so they are cut again.
    tails, shares = np.array([0.15, 0.5]), np.cumsum(mass) / mass.sum()
    levels = np.array([*tails, *range(1, parts), *(parts - tails[::-1])]) / parts
    slack = np.minimum(np.minimum(levels, 1 - levels), 1 / parts) / 4
    # An edge may move a quarter of a part either way, to reach a rounder number.
    first, last = (np.searchsorted(shares, levels + x).clip(max=len(distinct) - 2) for x in (-slack, slack))
    if len(spikes := np.flatnonzero(mass >= 0.99 * mass.sum() / parts)):
        apart = np.searchsorted(spikes, first) == np.searchsorted(spikes, last + 1, "right")
        beside = np.clip([*(spikes - 1), *spikes], 0, len(distinct) - 2)
        first, last = np.append(first[apart], beside), np.append(last[apart], beside)
    edges = np.unique(_roundest(distinct[first], distinct[last + 1], distinct[last + 1] - distinct[last]))
    return edges[np.unique(np.searchsorted(distinct, edges, "right"), return_index=True)[1]]


def _roundest(low: Array, high: Array, gap: Array) -> Array:
    """The numbers with the fewest digits from ``low`` to short of ``high``, which follows a ``gap`` in the values."""
    high = high - gap / 4  # A value stored in single precision must not be cut off from the same value as typed.
    digits = -np.floor(np.log10(np.maximum(high - low, 1e-200)))
    edges = low
    for fewer in range(-1, 3):
        power = 10.0 ** abs(digits - fewer)
        up, down = np.where(digits >= fewer, power, 1), np.where(digits >= fewer, 1, power)
        rounded = np.rint((low + high) / 2 * up / down) * down / up
        edges = np.where((low <= rounded) & (rounded < high), rounded, edges)
    return np.asarray(edges + 0.0)
