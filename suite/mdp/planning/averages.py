"""The long run, in which an episode that ends is followed by a new one."""

import math

import numpy as np
from scipy import sparse

from suite.core.arrays import Array
from suite.core.errors import NotApplicable
from suite.core.progress import progress
from suite.mdp.backups import Bellman, backup_error, improve, largest, rows_scaled
from suite.mdp.model import Model, bellman_of, in_own_terms, start_of
from suite.mdp.planning import linear
from suite.mdp.planning.bounds import ROUNDED, BoundedValues, tolerance

UNSETTLED = "If states that can't reach each other differ in their best average, use a discount."
NEARLY_ONE = 1 - 1e-11  # A discount that keeps any policy's equations solvable, even if its states fall apart.
WINDOW, SLOW = 10, 0.3  # If so many sweeps leave more than this share of the span, the states mix slowly.
PATIENCE = 4  # Solves of one policy's equations that may fail to narrow the span.
MOST_SOLVES = 1000


def occupancy(model: Model, shares: Array) -> Array:
    """The share of its steps that a policy spends in each state."""
    from suite.prob.chains.long_run import stationary_distribution
    from suite.prob.chains.structure import communicating_classes, members

    chain, size = bellman_of(model).following(shares), len(model.states)
    start = start_of(model) if chain.leaving.any() or model.start is not None else np.full(size, 1 / size)
    # One more state stands for starting again. It takes no time, so it is left out of the shares.
    moves = sparse.vstack([chain.matrix, sparse.csr_array(start[None])], format="csr")
    matrix = sparse.hstack([moves, sparse.csr_array(np.append(chain.leaving, 0)[:, None])], format="csr")
    classes, closed = communicating_classes(matrix)
    if closed.sum() > 1:
        start_of(model)
    passing, origin = ~closed[classes], np.append(np.zeros(size), 1)
    if closed[classes[size]]:
        arrivals = origin
    elif closed.sum() > 1:
        arrivals = sparse.linalg.spsolve((sparse.eye_array(size + 1) - rows_scaled(matrix, passing).T).tocsc(), origin)
    else:
        arrivals = ~passing / (~passing).sum()
    found = np.zeros(size + 1)
    for inside in (group for group, shut in zip(members(classes), closed, strict=True) if shut):
        if (weight := arrivals[inside].sum()) > 0:
            time = stationary_distribution(matrix[inside][:, inside]) * np.append(~model.is_terminal, False)[inside]
            found[inside] = weight * time / max(time.sum(), 1e-300)
    return found[:size]


def per_step(model: Model, shares: Array, time: Array) -> float:
    """A policy's mean reward, or cost, given the share of its ``time`` that it spends in each state."""
    return float(time[model.pair_state] @ (shares * in_own_terms(model, bellman_of(model).rewards)))


def solve(model: Model, tol: float | None, max_iter: int) -> BoundedValues:
    """Relative value iteration. The best average reward lies between a backup's least and greatest change."""
    bellman = bellman_of(model)._replace(discount=1.0)
    start = start_of(model) if bellman.leaving.any() else None
    acting = reached = ~model.is_terminal
    if model.start is not None:
        moves = bellman.following(np.ones(len(bellman.rewards))).matrix
        reached = acting & linear.reaching(moves.T.tocsr(), model.start > 0)
    if not reached.any():
        raise NotApplicable("Every episode starts in a terminal state, so there is no reward per step.")
    found = _relative(bellman, start, acting, tol, max_iter)
    if found.bound > tolerance(bellman, found.chosen, tol) and (acting != reached).any():
        return _relative(bellman, start, reached, tol, max_iter)  # The others may have an average of their own.
    return found


def _relative(bellman: Bellman, start: Array | None, active: Array, tol: float | None, max_iter: int) -> BoundedValues:
    """The bound covers the ``active`` states. Where they mix slowly or go round, each policy's equations are solved."""
    values, out, chosen = np.zeros(bellman.size), np.empty(bellman.size), np.full(bellman.size, -1)
    precision, reward, solver = bellman.precision, largest(bellman.rewards), None
    spans, solves, stalled, why = list[float](), 0, 0, "Raise max_iter or tol."
    with progress("Solving") as advance:
        while True:
            restart, old = 0.0 if start is None else math.fsum(start[start > 0] * values[start > 0]), chosen.copy()
            size = largest(values[active])
            margin = 4 * backup_error(precision, reward, size) if solver else 0.0
            improve(bellman._replace(rewards=bellman.rewards + bellman.leaving * restart), values, out, chosen, margin, False)
            change, noise = out - values, backup_error(precision, reward + abs(restart), max(size, largest(out[active])))
            spans.append(span := float(np.ptp(change[active])))
            bound = span + 2 * noise + margin
            stalled = stalled + 1 if solves and (old == chosen)[active].all() and span > spans[-2] / 2 else 0
            if bound <= tolerance(bellman, np.where(active, chosen, -1), tol) or len(spans) >= max_iter:
                break
            if span <= 4 * noise or stalled >= PATIENCE or solves >= MOST_SOLVES:
                why = ROUNDED if span <= 100 * noise else UNSETTLED
                break
            change = (change - change[active].mean()) * (chosen >= 0)
            if solver is None and len(spans) % WINDOW == 0 and span > SLOW * spans[-WINDOW]:
                solver = linear.Solver()
            step = None if solver is None else _step(solver, bellman, chosen, change * active, start)
            solves += solver is not None
            values += change / 2 if step is None else step  # Half a sweep's change, so that a short period settles.
            values -= values[active].mean() * (chosen >= 0)
            advance(1)
    return BoundedValues(values, chosen, bound, len(spans), why)


def _step(solver: linear.Solver, bellman: Bellman, chosen: Array, change: Array, start: Array | None) -> Array | None:
    """What to add to the values so that the chosen pairs change them all alike: the total of the change less its mean."""
    solver.use(bellman._replace(discount=NEARLY_ONE), chosen)
    totals = solver.solve(change, 1e-4)
    if start is None or totals is None:
        return totals
    steps = solver.solve((chosen >= 0) * 1.0, 1e-4)
    return None if steps is None else totals - steps * (start @ totals) / (start @ steps)
