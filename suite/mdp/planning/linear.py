"""Exact values of a problem with one pair per state."""

from contextlib import suppress

import numpy as np
from scipy import sparse

from suite.core.arrays import Array
from suite.mdp.backups import Bellman, Sparse, action_values

ALWAYS_FACTORISED = 2000
LONGEST_FACTORISED = 1e10  # Expected steps. Beyond this, subtracting from 1 loses the small chance of ending.


def totals(chain: Bellman, rewards: Array) -> Array:
    """Solve x = rewards + discount P x for each column of rewards. From every state, the sum must die out."""
    matrix = chain.discount * chain.matrix
    if chain.size <= ALWAYS_FACTORISED or _banded(matrix):
        system = sparse.eye_array(chain.size) - matrix
        with suppress(RuntimeError):  # Singular after rounding.
            factors = sparse.linalg.splu(system.tocsc())
            if np.abs(factors.solve(np.ones(chain.size))).max() < LONGEST_FACTORISED:
                found = factors.solve(rewards)
                return np.asarray(found + factors.solve(rewards - system @ found))
    from suite.prob.chains.long_run import expected_totals

    leaving = 1 - chain.discount + chain.discount * chain.leaving
    both = expected_totals(matrix, leaving, np.hstack([rewards.clip(0), (-rewards).clip(0)]))
    gains, losses = np.split(both, 2, axis=1)
    return np.asarray(gains - losses)


def _banded(matrix: Sparse) -> bool:
    """Whether the states can be ordered so that moves are short, as on a grid. Then a factorisation stays sparse."""
    rank = np.argsort(sparse.csgraph.reverse_cuthill_mckee(sparse.csr_matrix(matrix)))
    rows, columns = matrix.nonzero()
    return bool(np.abs(rank[rows] - rank[columns]).max(initial=0) <= 3 * np.sqrt(len(rank)))


def exact(chain: Bellman) -> tuple[Array, float]:
    """The values, and a bound on their error: the residual, times the expected number of steps that it counts for."""
    values, steps = np.ascontiguousarray(totals(chain, np.column_stack([chain.rewards, np.ones(chain.size)])).T)
    residual = np.abs(action_values(chain, values) - values).max() + chain.rounding(values)
    slack = (steps - chain.discount * (chain.matrix @ steps)).min()
    return values, float(residual * steps.max() / slack) if slack > 0.5 and steps.min() > 0 else np.inf


def reaching(matrix: Sparse, goals: Array) -> Array:
    """Which states can reach one of the goals."""
    if not goals.any():
        return goals
    steps = sparse.csgraph.dijkstra(matrix.T, indices=np.flatnonzero(goals), unweighted=True, min_only=True)
    return np.isfinite(steps)
