"""The long run, in which an episode that ends is followed by a new one."""

import numpy as np
from scipy import sparse

from suite.core.arrays import Array
from suite.core.errors import SuiteError
from suite.core.progress import progress
from suite.mdp.model import MDP
from suite.mdp.planning import linear
from suite.mdp.planning.backups import Problem, improve
from suite.mdp.planning.outcome import Outcome
from suite.prob.chains.long_run import stationary_distribution
from suite.prob.chains.structure import communicating_classes, members

UNSETTLED = (
    "Raise max_iter or tol; but if states that can't reach each other differ in their best average, use a discount."
)


def occupancy(model: MDP, shares: Array) -> Array:
    """The share of its steps that a policy spends in each state."""
    chain, size = model.problem.following(shares), len(model.states)
    start = model.require_start() if chain.leaving.any() or model.start is not None else np.full(size, 1 / size)
    # One more state stands for starting again. It takes no time, so it is left out of the shares.
    matrix = sparse.block_array(
        [[chain.matrix, sparse.csr_array(chain.leaving[:, None])], [sparse.csr_array(start[None]), None]], format="csr"
    )
    classes, closed = communicating_classes(matrix)
    if closed.sum() > 1:
        model.require_start()
    passing, origin = ~closed[classes], np.append(np.zeros(size), 1)
    moves = sparse.csr_array(sparse.diags_array(passing * 1.0) @ matrix)
    arrivals = (
        origin
        if closed[classes[size]]
        else sparse.linalg.spsolve((sparse.eye_array(size + 1) - moves.T).tocsc(), origin)
        if closed.sum() > 1
        else ~passing / (~passing).sum()
    )
    found = np.zeros(size + 1)
    for inside in (group for group, shut in zip(members(classes), closed, strict=True) if shut):
        if (weight := arrivals[inside].sum()) > 0:
            time = stationary_distribution(matrix[inside][:, inside]) * np.append(~model.is_terminal, False)[inside]
            found[inside] = weight * time / max(time.sum(), 1e-300)
    return found[:size]


def solve(model: MDP, tol: float, max_iter: int) -> Outcome:
    """Relative value iteration. The best average reward lies between a backup's least and greatest change."""
    problem: Problem = model.problem._replace(discount=1.0)
    start = model.require_start() if problem.leaving.any() else np.zeros(problem.size)
    values, out, chosen, active = (
        np.zeros(problem.size),
        np.empty(problem.size),
        np.full(problem.size, -1),
        ~model.is_terminal,
    )
    if model.start is not None:
        moves = problem.following(np.ones(len(problem.rewards))).matrix
        active &= linear.reaching(moves.T, model.start > 0)
    if not active.any():
        raise SuiteError("Every episode starts in a terminal state, so there is no reward per step.")
    iteration, bound = 0, np.inf
    with progress("Solving") as advance:
        while iteration < max_iter and bound > tol:
            restarting = problem._replace(rewards=problem.rewards + problem.leaving * (start @ values))
            improve(restarting, values, out, chosen, 0.0, False)
            change = out - values
            iteration, bound = iteration + 1, float(np.ptp(change[active])) + 2 * problem.rounding(values)
            values = values + (change - change[active].mean()) / 2  # Half a step, so that a periodic policy settles.
            advance(1)
    return Outcome(values, chosen, bound, iteration, UNSETTLED)
