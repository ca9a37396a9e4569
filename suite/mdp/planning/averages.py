"""The long run, in which an episode that ends is followed by a new one."""

import numpy as np
from scipy import sparse

from suite.core.arrays import Array
from suite.core.errors import NotApplicable
from suite.core.progress import progress
from suite.mdp.backups import improve, rows_scaled
from suite.mdp.model import Model, bellman_of, in_own_terms, start_of
from suite.mdp.planning import linear
from suite.mdp.planning.bounds import BoundedValues

UNSETTLED = (
    "Raise max_iter or tol; but if states that can't reach each other differ in their best average, use a discount."
)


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
    tol = tol or 1e-6
    bellman = bellman_of(model)._replace(discount=1.0)
    start = start_of(model) if bellman.leaving.any() else np.zeros(bellman.size)
    values, out, chosen = np.zeros(bellman.size), np.empty(bellman.size), np.full(bellman.size, -1)
    active = ~model.is_terminal
    if model.start is not None:
        moves = bellman.following(np.ones(len(bellman.rewards))).matrix
        active &= linear.reaching(moves.T.tocsr(), model.start > 0)
    if not active.any():
        raise NotApplicable("Every episode starts in a terminal state, so there is no reward per step.")
    iteration, bound = 0, np.inf
    with progress("Solving") as advance:
        while iteration < max_iter and bound > tol:
            restarting = bellman._replace(rewards=bellman.rewards + bellman.leaving * (start @ values))
            improve(restarting, values, out, chosen, 0.0, False)
            change = out - values
            iteration, bound = iteration + 1, float(np.ptp(change[active])) + 2 * bellman.rounding(values)
            values = values + (change - change[active].mean()) / 2  # Half a step, so that a periodic policy settles.
            advance(1)
    return BoundedValues(values, chosen, bound, iteration, UNSETTLED)
