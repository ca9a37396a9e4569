"""Keeping the fit's numbering of the components in every draw."""

from __future__ import annotations

import numpy as np

from suite.core.arrays import Array
from suite.em.uncertainty.variables import Stack, renumber


def align(stack: Stack, agreement: Array) -> bool:
    """Renumber each set to hold the rows as the fit does, and say if any changed. Structural zeros stay in place."""
    changed = False
    for at in np.flatnonzero(_gains(agreement).max(axis=(1, 2)) > 1e-9).tolist():
        order = _best(agreement[at])
        if "transitions" in stack:
            starts, moves = stack["initial"][at] > 0, stack["transitions"][at] > 0
            if (starts != starts[order]).any() or (moves != moves[np.ix_(order, order)]).any():
                continue
        renumber(stack, at, order)
        changed = True
    return changed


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
