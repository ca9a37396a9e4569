"""The long run, in which an episode that ends is followed by a new one."""

import numpy as np
from scipy import sparse

from suite.core.arrays import Array
from suite.core.errors import NotApplicable
from suite.core.progress import progress
from suite.mdp.backups import Bellman, Sparse, action_values, backup_error, improve, largest, rows_scaled
from suite.mdp.model import Model, bellman_of, in_own_terms, start_of
from suite.mdp.planning import discounted, linear
from suite.mdp.planning.bounds import ROUNDED, TOLERANCE, BoundedValues, tolerance

UNSETTLED = "If states that can't reach each other differ in their best average, use a discount."
WINDOW, SLOW = 10, 0.3  # If so many sweeps leave more than this share of the span, the states mix slowly.
FIRST_REACH, LAST_REACH = 1e4, 1e12  # Steps that a correction looks ahead, which is 1 / (1 - its discount).
PATIENCE = 2  # Corrections at the last reach that may fail to narrow the span.
MOST_OCCUPIED = 5000  # States above which a policy's average is quicker to iterate than its occupancy is to find.
CLOSE = 1e-3  # The share of the default tolerance to which that average is found.
ROUNDS = 300  # The most that one correction takes.


def occupancy(model: Model, shares: Array) -> Array:
    """The share of its steps that a policy spends in each state."""
    from suite.prob.chains.long_run import stationary_distribution
    from suite.prob.chains.structure import communicating_classes, members

    chain, size = bellman_of(model).following(shares), len(model.states)
    start = start_of(model) if chain.leaving.any() or model.start is not None else np.full(size, 1 / size)
    matrix = _with_restart(chain, start)  # Starting again takes no time, so it is left out of the shares.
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


def per_step(model: Model, shares: Array) -> float:
    """A policy's mean reward, or cost, in the long run."""
    chain = bellman_of(model).following(shares)
    if chain.size > MOST_OCCUPIED:
        found = _solved(model, chain, CLOSE * tolerance(chain, np.arange(chain.size), None), 10 * ROUNDS)
        if found.bound <= TOLERANCE * abs(found.average):
            return model.sign * found.average
    return float(occupancy(model, shares) @ in_own_terms(model, chain.rewards))


def solve(model: Model, tol: float | None, max_iter: int) -> BoundedValues:
    """Relative value iteration. The best average reward lies between a backup's least and greatest change."""
    return _solved(model, bellman_of(model), tol, max_iter)


def _solved(model: Model, bellman: Bellman, tol: float | None, max_iter: int) -> BoundedValues:
    bellman, acting = bellman._replace(discount=1.0), ~model.is_terminal
    start, reached = start_of(model) * acting if bellman.leaving.any() else None, acting
    if model.start is not None:
        moves = bellman.following(np.ones(len(bellman.rewards))).matrix
        reached = acting & linear.reaching(moves.T.tocsr(), model.start > 0)
    if not reached.any():
        raise NotApplicable("Every episode starts in a terminal state, so there is no reward per step.")
    start = None if start is None else start / start.sum()
    found = _relative(bellman, start, acting, tol, max_iter)
    if found.bound > tolerance(bellman, found.chosen, tol) and (acting != reached).any():
        return _relative(bellman, start, reached, tol, max_iter)  # The others may have an average of their own.
    return found


def _relative(bellman: Bellman, start: Array | None, active: Array, tol: float | None, max_iter: int) -> BoundedValues:
    """The bound covers the ``active`` states. Where they mix slowly or go round, corrections take over from sweeps."""
    values, out, chosen = np.zeros(bellman.size), np.empty(bellman.size), np.full(bellman.size, -1)
    precision, reward = bellman.precision, largest(bellman.rewards)
    spans, reach, stalled, why = list[float](), 0.0, 0, "Raise max_iter or tol."
    with progress("Solving") as advance:
        while True:
            restart = 0.0 if start is None else start @ values
            restarting = bellman._replace(rewards=bellman.rewards + bellman.leaving * restart)
            improve(restarting, values, out, chosen, 0.0, False)
            change, size = out - values, max(largest(values[active]), largest(out[active]))
            span, noise = float(np.ptp(change[active])), backup_error(precision, reward + size, size)
            spans.append(span)
            bound, wanted = span + 2 * noise, tolerance(bellman, np.where(active, chosen, -1), tol)
            if bound <= wanted or len(spans) >= max_iter:
                break
            if reach:
                stalled += reach == LAST_REACH and span > 0.8 * spans[-2]
                reach = min(reach * 100, LAST_REACH) if span > spans[-2] / 10 else reach
            elif len(spans) % WINDOW == 0 and span > SLOW * spans[-WINDOW]:
                reach = FIRST_REACH
            if span <= 2 * noise or stalled >= PATIENCE:
                why = ROUNDED if span <= 100 * noise else UNSETTLED
                break
            if reach:
                gains = action_values(restarting, values) - values[bellman.owners] - np.median(change[active])
                enough = max(span / 1000, wanted / 4, noise)
                values += _correction(bellman._replace(rewards=gains * active[bellman.owners]), start, reach, enough)
            else:
                values += change / 2  # Half a step, so that a short period settles.
            values -= values[active].mean() * (chosen >= 0)
            advance(1)
    return BoundedValues(values, chosen, bound, len(spans), why, average=float(np.median(change[active])))


def _correction(gains: Bellman, start: Array | None, reach: float, enough: float) -> Array:
    """What the relative values lack: the best total of each pair's gain over the average, under a discount near 1.

    A discount needs no assumption about periods or classes. Its bias is left for the next correction to remove.
    """
    size, problem = gains.size, gains._replace(discount=1 - 1 / reach)
    if start is not None:  # One more state stands for starting again.
        matrix, owners = _with_restart(gains, start), np.append(gains.owners, size)
        rewards = np.append(gains.rewards, 0)
        problem = Bellman.of_matrix(owners, matrix, rewards, np.zeros(len(rewards)), problem.discount)
    return discounted.solve(problem, "modified-policy-iteration", enough * reach, ROUNDS).values[:size]


def _with_restart(bellman: Bellman, start: Array) -> Sparse:
    """The matrix with one more state and pair, which follows every ending and leads to the start."""
    moves = sparse.vstack([bellman.matrix, sparse.csr_array(start[None])], format="csr")
    return sparse.csr_array(sparse.hstack([moves, sparse.csr_array(np.append(bellman.leaving, 0)[:, None])], "csr"))
