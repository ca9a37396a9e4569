"""Sharing the move from a prior to a posterior among the findings, by their Shapley values.

A finding's value is what it adds to the answer, averaged over the orders in which the findings could have arrived.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from suite.core.arrays import Array
from suite.core.random import generator

MOST_EXACT = 12  # Findings. Their 4,096 subsets cost about as much as the orders would.
FEWEST_ORDERS, MOST_ORDERS = 4, 256
ROUNDING = 1e-13  # Relative to the answers.
Answers = Callable[
    [Array], Array
]  # Takes a row of flags for each subset of the findings, and gives an answer for each.


class Shares(NamedTuple):
    """For each finding: the answer ``without`` it and with it ``alone``, and its value with a standard error.

    ``orders`` is 0 unless the values are estimates. Whatever was too costly is NaN.
    """

    without: Array
    alone: Array
    contribution: Array
    error: Array
    orders: int = 0


def shares(answers: Answers, count: int, affordable: int) -> Shares:
    """As much as ``affordable`` subsets allow: exact values, estimates, or only each finding's two answers."""
    unknown = np.full(count, np.nan)
    if count and count <= MOST_EXACT and 2**count <= affordable:
        return _exact(answers, count)
    if not count or affordable < 2 * count:
        return Shares(unknown, unknown, unknown, unknown)
    single = np.eye(count, dtype=bool)
    without, alone = answers(~single), answers(single)
    if (orders := min(MOST_ORDERS, affordable // count - 2) // 2 * 2) < FEWEST_ORDERS:
        return Shares(without, alone, unknown, unknown)
    places, steps = shuffled(count, orders), np.arange(count + 1)[:, None]
    batches = np.array_split(places, min(orders, 1 + orders * count**2 // 2**24))
    paths = np.concatenate([answers((x[:, None] < steps).reshape(-1, count)) for x in batches])
    return estimated(places, paths.reshape(orders, -1), without, alone)


def _exact(answers: Answers, count: int) -> Shares:
    subsets, bits = np.arange(2**count), 1 << np.arange(count)
    flags = (subsets[:, None] & bits) > 0
    found, sizes = answers(flags), flags.sum(axis=1)
    chances = np.array([1 / (count * math.comb(count - 1, size)) for size in range(count)])
    values = np.empty(count)
    for at, bit in enumerate(bits):
        before = subsets[~flags[:, at]]
        values[at] = chances[sizes[before]] @ (found[before | bit] - found[before])
    return Shares(found[subsets[-1] ^ bits], found[bits], _tidied(values, found), 0 * values)


def shuffled(count: int, orders: int) -> Array:
    """Each finding's place in each order. The second half reverses the first, and all are the same on every call."""
    places = generator(0).permuted(np.tile(np.arange(count), (orders // 2, 1)), axis=1)
    return np.vstack([places, count - 1 - places])


def estimated(places: Array, paths: Array, without: Array, alone: Array) -> Shares:
    """``paths`` has the answers along each of the ``shuffled`` orders, from the prior to the posterior.

    What a finding adds in the first and the last place is known, so the orders stand only for the places between.
    That way, each of any number of findings that say the same thing gets its share.
    """
    (orders, count), (prior, posterior) = places.shape, paths[0, [0, -1]]
    gains = np.take_along_axis(np.diff(paths), places, axis=1)
    between, outer = (places > 0) & (places < count - 1), (alone - prior + posterior - without) / 2
    seen, share = between.sum(axis=0), (count - 2) / count
    inner = np.where(seen, (gains * between).sum(axis=0) / np.maximum(seen, 1), outer)
    pairs = ((gains - inner) * between).reshape(2, -1, count).sum(axis=0)  # An order and its reverse are one draw.
    error = share * np.sqrt(pairs.var(axis=0, ddof=1) * len(pairs)) / np.maximum(seen, 1)
    values = share * inner + (1 - share) * outer
    doubt = error**2 + (ROUNDING * values) ** 2
    if doubt.any():  # What the estimates leave over goes to the least certain of them.
        values += (posterior - prior - values.sum()) * doubt / doubt.sum()
    return Shares(without, alone, _tidied(values, paths), _tidied(error, paths), 0 if np.isnan(paths).any() else orders)


def _tidied(values: Array, answers: Array) -> Array:
    """With 0 for a finding that changed nothing but the rounding."""
    return np.where(np.abs(values) < ROUNDING * np.abs(answers).max(), 0.0, values)
