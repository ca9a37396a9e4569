"""What a planner returns, which is values with a bound on their error, and how small that bound should be."""

from dataclasses import dataclass

import numpy as np

from suite.core.arrays import Array
from suite.mdp.backups import Bellman

ROUNDED = "Rounding allows no closer answer."
TOLERANCE = 1e-6


@dataclass(frozen=True)
class BoundedValues:
    """``values`` are within ``bound`` of the truth. ``chosen`` is each state's pair, or -1."""

    values: Array
    chosen: Array
    bound: float
    iterations: int
    message: str = ""
    next_values: Array | None = None  # With a horizon, the values one step later.
    average: float = 0.0  # For relative values, the reward per step. The bound is then on this.


def tolerance(bellman: Bellman, chosen: Array, tol: float | None) -> float:
    """The user's own, or else a millionth, scaled down where the policy's rewards are all below 1.

    Only the chosen pairs count, so a huge penalty on an action that is never taken changes nothing.
    """
    if tol is not None:
        return tol
    if not (size := np.abs(bellman.rewards[chosen[chosen >= 0]]).max(initial=0)):
        size = np.abs(bellman.rewards[bellman.rewards != 0]).min(initial=1)
    return TOLERANCE * min(float(size), 1)
