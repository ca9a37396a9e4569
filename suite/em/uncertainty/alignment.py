"""Keeping the fit's numbering of the components in every draw."""

from __future__ import annotations

import numpy as np

from suite.core.arrays import Array
from suite.em.uncertainty.variables import PROBABILITIES, Stack, renumbered


def switched(stack: Stack, agreement: Array) -> dict[int, Array]:
    """The sets whose components hold the rows otherwise than the fit's, each with the order that puts that right.

    An order that would move a structural zero gives another model, and is left out.
    """
    orders = {at: _best(agreement[at]) for at in np.flatnonzero(_gains(agreement).max(axis=(1, 2)) > 1e-9).tolist()}
    for at, order in list(orders.items()):
        before = {name: x[at : at + 1] > 0 for name, x in stack.items() if name in PROBABILITIES}
        if any((x != before[name]).any() for name, x in renumbered(before, {0: order}).items()):
            del orders[at]
    return orders


def _gains(agreement: Array) -> Array:
    """What each exchange of two numbers would add. If none adds anything, no other renumbering adds much."""
    own = np.diagonal(agreement, axis1=-2, axis2=-1)
    return np.asarray(agreement + agreement.swapaxes(-1, -2) - own[..., None] - own[..., None, :])


def _best(agreement: Array) -> Array:
    order = np.arange(len(agreement))
    while (gains := _gains(agreement[:, order])).max() > 1e-9:
        pair = np.array(np.unravel_index(gains.argmax(), gains.shape))
        order[pair] = order[pair[::-1]]
    return order
