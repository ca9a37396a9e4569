"""Planning with a discount below 1.

Every method stops on the same bound. If a backup changes each value by between ``low`` and ``high``, the true values
lie between the new ones plus ``low`` and plus ``high``, each times discount / (1 - discount). The methods differ only
in how they move the values between one such backup and the next.
"""

import math

import numpy as np

from suite.core.arrays import Array
from suite.core.progress import progress
from suite.mdp.backups import Bellman, backup_error, improve, largest, residuals
from suite.mdp.planning import linear
from suite.mdp.planning.bounds import ROUNDED, TOLERANCE, BoundedValues, tolerance
from suite.mdp.planning.sweeps import Packed, improve_packed, sweep

FEWEST_SWEEPS, MOST_SWEEPS = 3, 30
MOST_PASSES = 20  # Of improvement in place, in one round.
SLOW = 0.9  # If a sweep leaves more than this share of the span, the states mix slowly.
PATIENCE = 30  # Rounds after which they count as slow in any case.
ROUGH, FINE = 3e-3, 1e-9  # The most and the least of the residual that solving a policy's equations may leave.


def solve(bellman: Bellman, method: str, tol: float | None, max_iter: int) -> BoundedValues:
    horizon, acting = 1 / (1 - bellman.discount), np.diff(bellman.first_pair) > 0
    episodic, modified = bool(bellman.leaving.any()) or not acting.all(), method == "modified-policy-iteration"
    values, out, chosen = np.zeros(bellman.size), np.empty(bellman.size), np.full(bellman.size, -1)
    precision, reward, noise = bellman.precision, largest(bellman.rewards), 0.0
    packed, solver = Packed.of(bellman) if modified else None, None
    rough, best, stalled, iteration = ROUGH, math.inf, 0, 0
    with progress("Solving") as advance:
        while True:
            iteration, size, old = iteration + 1, largest(values), chosen.copy()
            noise = max(noise, backup_error(precision, reward, size))
            margin = 4 * backup_error(precision, reward, size) if method == "policy-iteration" else 0.0
            if packed and not solver:
                low, high = improve_packed(bellman, packed, values, out, chosen, noise, episodic)
            else:
                low, high = improve(bellman, values, out, chosen, margin, False)
            noise, changed = backup_error(precision, reward, max(size, largest(out))), np.count_nonzero(old != chosen)
            low, high = (min(low, 0), max(high, 0)) if episodic else (low, high)
            gap = (horizon - 1) * (high - low)
            bound = gap / 2 + 2 * horizon * noise
            stalled, best = 0 if gap < best else stalled + 1, min(best, gap)
            # Near the rounding error, go on only while there is progress and the tolerance is within reach.
            floor = 8 if stalled > 3 else 2 if 2 * horizon * noise > (tol or TOLERANCE) else 0
            stuck = high - low <= floor * noise or (method == "policy-iteration" and not changed)
            # The whole gap is held to the tolerance, so that the policy is that good too.
            close = gap / 2 + bound <= (tol or TOLERANCE) and gap / 2 + bound <= tolerance(bellman, chosen, tol)
            if close or stuck or iteration >= max_iter:
                break
            values, out = out, values
            # Moving to the lower bound starts the values rising, which makes any mixture of these steps converge.
            if iteration == 1 or not (episodic or solver):
                values += (horizon - 1) * low * acting
            needed = max((tol or TOLERANCE) / horizon, noise / 2)
            if method == "policy-iteration":
                values = linear.exact(bellman.following(bellman.shares(chosen)))[0]
            elif method == "in-place" or solver:
                _improve_in_place(bellman, values, chosen, MOST_PASSES if solver else 1, needed)
            if solver:
                rough = max(rough / 3 if stalled else rough, FINE)  # Rough values can make the policies cycle.
                share = rough if (old != chosen).any() else max(min(needed / (high - low) / 10, rough), FINE)
                solver.use(bellman, chosen)
                if (change := solver.solve(residuals(bellman, chosen, values, noise / 2), share)) is None:
                    solver, packed = None, None  # What is left is value iteration, which is slow but sure.
                else:
                    values += change
            elif packed:
                # A policy is worth evaluating closely only once few of its actions are changing.
                goal = max((high - low) * 5 * changed / bellman.size, needed if needed < high - low else noise)
                values, out, slow = _followed(packed, values, out, bellman.discount, goal)
                solver = linear.Solver() if slow or iteration >= PATIENCE else None
            advance(1)
    continuing = np.bincount(bellman.owners, bellman.leaving < 1, bellman.size) > 0 if episodic else acting
    out += (horizon - 1) * (low + high) / 2 * continuing
    return BoundedValues(out, chosen, bound, iteration, ROUNDED * stuck)


def _improve_in_place(bellman: Bellman, values: Array, chosen: Array, passes: int, goal: float) -> None:
    """Sweep there and back for as long as that is quick progress, as it is where moves follow the states' order."""
    size = math.inf
    for _ in range(passes):
        improve(bellman, values, values, chosen, 0.0, True)
        low, high = improve(bellman, values, values, chosen, 0.0, False)
        before, size = size, high - low
        if not goal < size < SLOW * before:
            return


def _followed(packed: Packed, values: Array, out: Array, discount: float, goal: float) -> tuple[Array, Array, bool]:
    """Sweep until the span is within the goal. Returns the values, the spare array, and whether states mix slowly."""
    span = math.inf
    for done in range(1, MOST_SWEEPS + 1):
        before, span = span, sweep(packed, values, out, discount)
        values, out = out, values
        if (slow := span > max(SLOW * before, goal)) or (span <= goal and done >= FEWEST_SWEEPS):
            break
    return values, out, slow
