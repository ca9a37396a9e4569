"""Stationary distributions and expected totals for a transition matrix in CSR form.

A large chain that mixes quickly is iterated, since elimination would fill its matrix. An iterate is accepted only when
two bounds or two starts agree: a small step proves nothing in a nearly decomposable chain.
"""

import math

import numpy as np
from scipy import sparse

from suite.core.arrays import Array
from suite.core.errors import NotApplicable
from suite.prob.chains.state_reduction import UNDERFLOW, StateReduction, without_diagonal
from suite.prob.chains.structure import Sparse, strong_components

ALWAYS_ELIMINATED = 500
TOLERANCE = 1e-12
ROUNDS, SWEEPS = 200, 25
LAZINESS = 0.2  # Staying put now and then removes any period.
WEAK = 1e-3


def stationary_distribution(matrix: Sparse) -> Array:
    """For an irreducible chain, periodic or not. For another chain, pass the rows and columns of a closed class."""
    moves = without_diagonal(matrix)
    if moves.shape[0] > ALWAYS_ELIMINATED and (found := _iterated_stationary(moves)) is not None:
        return found
    return StateReduction(moves, np.zeros((moves.shape[0], 1))).stationary()


def expected_totals(matrix: Sparse, leaving: Array, rewards: Array) -> Array:
    """Solve x = rewards + matrix @ x, for columns of non-negative rewards.

    ``leaving`` is what each row lacks of 1, which subtraction would lose. Every state must be able to reach a row
    that leaves.
    """
    moves, carried = without_diagonal(matrix), np.column_stack([leaving, rewards])
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        found = _iterated_totals(moves, carried) if len(leaving) > ALWAYS_ELIMINATED else None
        found = StateReduction(moves, carried).totals() if found is None else found
    if not np.isfinite(found).all():
        raise NotApplicable(UNDERFLOW)
    return found


def _lazy_jumps(moves: Sparse, outflow: Array) -> Sparse:
    return (sparse.diags_array((1 - LAZINESS) / outflow) @ moves + LAZINESS * sparse.eye_array(len(outflow))).tocsr()


def _hopeless(gaps: list[float]) -> bool:
    """Whether the gap, shrinking as it lately has, would still be open after the last round."""
    if len(gaps) < 8:
        return False
    if not gaps[-1] < gaps[-4]:
        return True
    return math.log(gaps[-1] / TOLERANCE) > (ROUNDS - len(gaps)) * math.log(gaps[-4] / gaps[-1]) / 3


def _iterated_stationary(moves: Sparse) -> Array | None:
    """Power iteration from three starts, with the mass of weakly coupled blocks solved exactly between rounds."""
    outflow: Array = moves.sum(axis=1)
    if outflow.min() < 1e-290:
        return None
    n, jumps = len(outflow), _lazy_jumps(moves, outflow)
    count, block = strong_components(jumps, WEAK)
    grouping = sparse.csr_array((np.ones(n), (np.arange(n), block)))
    backward, to_block, gaps = jumps.T.tocsr(), jumps @ grouping, list[float]()
    starts = np.random.default_rng(0).exponential(size=(n, 3))
    while len(gaps) < ROUNDS and not _hopeless(gaps):
        for start in starts.T if 1 < count <= ALWAYS_ELIMINATED else ():
            start /= (grouping.T @ start)[block]
            start *= stationary_distribution(grouping.T @ sparse.diags_array(start) @ to_block)[block]
        for _ in range(SWEEPS):
            before, starts = starts, np.asarray(backward @ starts)
        if not starts.min() > 1e-290:
            return None
        step = np.abs(before / starts - 1).max()
        starts /= starts.sum(axis=0)
        gaps.append(max(step, (np.ptp(starts, axis=1) / starts[:, 0]).max()))
        if gaps[-1] < TOLERANCE:
            mass = starts[:, 0] / outflow
            return np.asarray(mass / mass.sum())
    return None


def _iterated_totals(moves: Sparse, carried: Array) -> Array | None:
    """Sum the series. What is left lies between the least and greatest ratio of reward to leaving, times survival."""
    outflow: Array = moves.sum(axis=1) + carried[:, 0]
    jumps, gaps = _lazy_jumps(moves, outflow), list[float]()
    terms = np.column_stack([np.ones(len(outflow)), carried * ((1 - LAZINESS) / outflow[:, None])])
    totals = np.zeros_like(terms[:, 2:])
    while len(gaps) < ROUNDS and not _hopeless(gaps):
        for _ in range(SWEEPS):
            totals += terms[:, 2:]
            terms = jumps @ terms
        ratios = terms[:, 2:] / terms[:, 1:2]
        low, high = (np.nan_to_num(pick.reduce(ratios), posinf=np.inf) for pick in (np.fmin, np.fmax))
        found = totals + terms[:, :1] * low
        gaps.append(float(np.nan_to_num(terms[:, :1] * (high - low) / np.maximum(found, 1e-290), nan=np.inf).max()))
        if gaps[-1] < TOLERANCE:
            return np.asarray(found)
    return None
