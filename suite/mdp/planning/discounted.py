"""Planning with a discount below 1.

Every method stops on the same bound. If a backup changes each value by between ``low`` and ``high``, the true values
lie between the new ones plus ``low`` and plus ``high``, each times discount / (1 - discount).
"""

import math

import numpy as np

from suite.core.progress import progress
from suite.mdp.backups import Bellman, follow, improve
from suite.mdp.planning import linear
from suite.mdp.planning.bounds import ROUNDED, BoundedValues

SWEEPS = 12
EARLY_ROUNDS, EARLY_SWEEPS = 5, 3  # The first policies change too much to be worth more.
PATIENCE = 2000  # Rounds after which the default method solves for each policy's values, as near a discount of 1.
SLOW = 0.93  # If a sweep shrinks the span by less than this, the states mix slowly, and working in place pays.


def solve(bellman: Bellman, method: str, tol: float | None, max_iter: int) -> BoundedValues:
    tol = tol or 1e-6
    horizon, episodic = 1 / (1 - bellman.discount), bool(bellman.leaving.any())
    # From below, values only rise, which makes every mixture of these sweeps converge.
    floor = min(bellman.rewards.min(), 0 if episodic else math.inf) * horizon
    values = np.where(np.diff(bellman.first_pair) > 0, floor, 0.0)
    out, chosen = np.empty(bellman.size), np.full(bellman.size, -1)
    largest = max(bellman.rewards.max(), -bellman.rewards.min())
    unit = bellman.rounding(np.ones(1)) / (1 + largest)
    in_place, best, stalled, iteration = method == "in-place", math.inf, 0, 0
    with progress("Solving") as advance:
        while True:
            iteration += 1
            if iteration > PATIENCE and method == "modified-policy-iteration":
                method, chosen = "policy-iteration", np.full(bellman.size, -1)
            noise = unit * (max(values.max(), -values.min()) + largest)
            old = chosen.copy() if method == "policy-iteration" else None
            low, high = improve(bellman, values, out, chosen, 4 * noise if old is not None else 0.0, False)
            low, high = (min(low, 0), max(high, 0)) if episodic else (low, high)
            gap = (horizon - 1) * (high - low)
            bound = gap / 2 + 2 * horizon * noise
            stalled = 0 if gap < best else stalled + 1
            best = min(best, gap)
            stuck = (high - low <= 8 * noise and stalled > 3) or (old is not None and (old == chosen).all())
            # The whole gap is held to the tolerance, so that the policy is that good too.
            if gap / 2 + bound <= tol or stuck or iteration >= max_iter:
                break
            values, out = out, values
            if method == "policy-iteration":
                values = linear.exact(bellman.following(bellman.shares(chosen)))[0]
            elif method != "value-iteration":
                if in_place:
                    for backward in (True, False):
                        improve(bellman, values, values, chosen, 0.0, backward)
                if method == "modified-policy-iteration":
                    sweeps = SWEEPS if in_place or iteration > EARLY_ROUNDS else EARLY_SWEEPS
                    values, shrinking = follow(bellman, chosen, values, sweeps, in_place)
                    in_place |= shrinking > SLOW * bellman.discount
            advance(1)
    continuing = np.bincount(bellman.owners, bellman.leaving < 1, bellman.size) > 0 if episodic else chosen >= 0
    out += (horizon - 1) * (low + high) / 2 * continuing
    return BoundedValues(out, chosen, bound, iteration, ROUNDED if stuck and bound > tol else "")
