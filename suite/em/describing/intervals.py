"""Estimates with their intervals, as numbers and as text."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd

from suite.core.arguments import tails
from suite.core.arrays import Array
from suite.core.display import number

Draws: TypeAlias = Mapping[str, Array]  # By variable, with the draws on the first axis. It is empty if there are none.
ENDS = ("estimate", "low", "high")


def bounded(estimate: Array, drawn: Array | None, level: float) -> Array:
    """The estimate and, if there are draws, its low and high, on a new first axis.

    An interval reaches its estimate. Otherwise none could hold a probability of 0 or 1, which no draw ever is.
    """
    ends = tails(level)
    if drawn is None:
        return np.asarray(estimate, dtype=float)[None]
    low, high = np.quantile(drawn, ends, axis=0).reshape(2, *estimate.shape)
    return np.array([estimate, np.minimum(low, estimate), np.maximum(high, estimate)])


def named(values: Array) -> dict[str, Array]:
    """What ``bounded`` gave, as flat columns."""
    return {name: x.ravel() for name, x in zip(ENDS, values, strict=False)}


def worded(values: Array, share: bool = False, least: int = 0) -> list[str]:
    """What ``bounded`` gave for one row, as in '0.36 (0.30 to 0.42)'. The digits are those that the intervals merit.

    A ``share`` is a probability, and ``least`` the fewest decimals.
    """
    if len(values) == 1:
        return [f"{x:.3f}" if share else number(x) for x in values[0]]
    finite = np.isfinite(values).all(axis=0)
    widths = (values[2, finite] - values[1, finite]).tolist()
    width = max(widths, default=0) if share else min(filter(None, widths), default=0)
    places = 1 - math.floor(math.log10(width)) if width > 0 else None
    if share:
        places = 2 if width >= 0.03 else min(max(places or 2, 2), 6 if (values[0].round(9) % 1).any() else 3)
    elif least and places is not None:
        places = max(places, least)
    texts = [[_digits(x, places) for x in own] for own in values.T]
    return [
        x if own[1] == own[2] else f"{x} ({low} to {high})" for own, (x, low, high) in zip(values.T, texts, strict=True)
    ]


def folded(table: pd.DataFrame, shares: tuple[str, ...] = ()) -> pd.DataFrame:
    """A table for reading, in which each 'x low' and 'x high' has joined its 'x'. ``shares`` hold probabilities."""
    found = table.copy()
    for name in table.columns:
        if (ends := [f"{name} low", f"{name} high"])[0] in table:
            values = table[[name, *ends]].to_numpy(float).T
            cells = worded(values, True) if name in shares else [worded(x[:, None])[0] for x in values.T]
            found = found.drop(columns=ends).assign(**{name: cells})
    return found


def _digits(value: float, places: int | None) -> str:
    if math.isinf(value):
        return "inf"
    if places is None or places > 7 or abs(value) >= 1e15:
        figures = 4 if places is None or not value else math.floor(math.log10(abs(value))) + 1 + places
        return f"{value:.{min(max(figures, 2), 15)}g}"
    return f"{round(value, max(places, 0)) + 0.0:,.{max(places, 0)}f}"
