"""Solving the linear equations of one policy."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from suite.core.arrays import Array
from suite.mdp.backups import Bellman, Sparse, action_values, largest
from suite.mdp.planning import krylov

ALWAYS_FACTORISED = 2000
LONGEST_FACTORISED = 1e10  # Expected steps. Beyond this, subtracting from 1 loses the small chance of ending.
FEW, SOME, MOST = 4, 30, 5000  # Iterations before trying another order, weighing a factorisation, and giving up.
STALLED = 500  # Iterations with no progress.
WIDEST, MOST_BAND = 3, 4e9  # A factorisation's bandwidth: as a multiple of the root of the states, and times them.
REFINEMENTS = 8


class _Band(NamedTuple):
    """An order of the states that keeps moves short, and the longest move. Any ``hubs`` come last."""

    order: Array
    width: int
    hubs: bool


class Solver:
    """Solves x = wanted + discount P x for one policy after another, and learns which way suits the model.

    It iterates. Where that proves slow and the factors would stay sparse, SuperLU factorises from then on.
    """

    def __init__(self, direct: bool = False) -> None:
        self._direct, self._compared, self._downstream = direct, False, False
        self._order: Array | None = None  # Where the user's order of the states is not the best.
        self._band: _Band | None = None
        self._factors: sparse.linalg.SuperLU[np.float64] | None = None
        self._policy: tuple[Bellman, Array] | None = None

    def use(self, bellman: Bellman, chosen: Array) -> None:
        """Take the policy of these pairs."""
        if self._policy and self._policy[0] is bellman and np.array_equal(self._policy[1], chosen):
            return
        self._policy = bellman, chosen.copy()
        self._factors = None
        if self._downstream and not self._direct:
            self._order = krylov.downstream_first(bellman, chosen)
        order = np.arange(bellman.size, dtype=np.uint32) if self._order is None else self._order
        self._system, self._dropped = krylov.system_of(bellman, chosen, order)

    def solve(self, wanted: Array, share: float) -> Array | None:
        """A solution that leaves at most this share of the residual, or None if there is no way to find one."""
        if not (unit := largest(wanted)):
            return np.zeros(len(wanted))
        ordered = (wanted if self._order is None else wanted[self._order]) / unit
        if self._direct:
            found = self._factorised(ordered)
        else:
            found, best, since = np.zeros(len(wanted)), math.inf, 0
            for count, left in enumerate(krylov.iterates(self._system, ordered, found, share), 1):
                if left <= share:
                    break
                best, since = (left, count) if left < best / 2 else (best, since)
                failed = not left < 1e12 or count - since > STALLED or count > MOST
                if self._changed_course(math.inf if failed else count):
                    return self.solve(wanted, share)
                if failed:
                    return None
        if found is not None and self._order is not None:
            found[self._order] = found.copy()
        return None if found is None or not np.isfinite(found).all() else found * unit

    def _changed_course(self, iterations: float) -> bool:
        """After this many iterations, try another order of the states, or turn to factorising."""
        assert self._policy
        if iterations >= FEW and not self._compared:
            self._compared, self._downstream = True, self._reordered(krylov.downstream_first(*self._policy))
            if self._downstream:
                return True
        if iterations >= SOME and self._band is None:
            self._band = _band(self._system.matrix)
            order = self._band.order if self._order is None else self._order[self._band.order]
            if self._reordered(order.astype(np.uint32)):
                self._downstream = False
                return True
        if self._band is not None:
            size, width = len(self._band.order), self._band.width
            fits = size <= ALWAYS_FACTORISED or (width <= WIDEST * math.sqrt(size) and width * size <= MOST_BAND)
            # As measured on grids and bands: the iterations that take as long as one factorisation.
            self._direct = fits and iterations >= max(
                60 * math.sqrt(width) * size / (len(self._system.moves) + size), SOME
            )
        return self._direct

    def _reordered(self, order: Array) -> bool:
        """Take this order if the incomplete factorisation then drops clearly less."""
        assert self._policy
        system, dropped = krylov.system_of(*self._policy, order)
        if better := dropped < 0.8 * self._dropped:
            self._order, self._system, self._dropped = order, system, dropped
        return better

    def _factorised(self, wanted: Array) -> Array | None:
        if self._factors is None:
            # The diagonal dominates, so no pivoting is needed. Minimum degree fills least, but is slow with hubs.
            hubs = self._band is None or self._band.hubs
            try:
                self._factors = sparse.linalg.splu(
                    self._system.matrix.tocsc(),
                    "COLAMD" if hubs else "MMD_AT_PLUS_A",
                    0.0,
                    relax=1,
                    panel_size=4,
                    options={"SymmetricMode": True},
                )
            except RuntimeError:  # Singular after rounding.
                return None
        return np.asarray(self._factors.solve(wanted))


def _band(matrix: Sparse) -> _Band:
    links = sparse.csr_array(abs(matrix) + abs(matrix.T))
    degrees = np.diff(links.indptr)
    ordinary = degrees <= max(10 * degrees.mean(), np.sqrt(len(degrees)))
    links = links if ordinary.all() else links[ordinary][:, ordinary]
    order = sparse.csgraph.reverse_cuthill_mckee(sparse.csr_matrix(links), symmetric_mode=True)
    rank, (rows, columns), hubs = np.argsort(order), links.nonzero(), np.flatnonzero(~ordinary)
    width = int(np.abs(rank[rows] - rank[columns]).max(initial=0)) + len(hubs)
    return _Band(np.append(np.flatnonzero(ordinary)[order], hubs), width, bool(len(hubs)))


def _refined(chain: Bellman, solver: Solver, enough: float) -> Array | None:
    """The chain's values, corrected until the residual is within ``enough``, or is only rounding."""
    values, residual, precision = np.zeros(chain.size), chain.rewards, chain.precision
    for done in range(REFINEMENTS):
        if (size := largest(residual)) <= (goal := max(enough, precision * largest(values) / 2)) and done > (
            not enough
        ):
            return values
        if (change := solver.solve(residual, float(np.clip(goal / (size or 1) / 10, 1e-9, 0.1)))) is None:
            return None
        values += change
        residual = action_values(chain, values) - values
    return values if largest(residual) <= 10 * chain.rounding(values) else None


def _totals_and_steps(chain: Bellman, rewards: Array) -> tuple[Array, Array]:
    """Also the expected number of steps, roughly."""
    solver = Solver(direct=chain.size <= ALWAYS_FACTORISED)
    steps: Array | None
    solver.use(chain, np.arange(chain.size))
    if chain.discount < 1 and not chain.leaving.any():
        steps = np.full(chain.size, 1 / (1 - chain.discount))
    else:
        steps = _refined(chain._replace(rewards=np.ones(chain.size)), solver, 0.01)
    if steps is not None and largest(steps) < LONGEST_FACTORISED:
        columns = [_refined(chain._replace(rewards=np.array(column, float)), solver, 0.0) for column in rewards.T]
        if len(solved := [column for column in columns if column is not None]) == len(columns):
            return np.column_stack(solved), steps
    from suite.prob.chains.long_run import expected_totals

    leaving = 1 - chain.discount + chain.discount * chain.leaving
    parts = np.column_stack([rewards.clip(0), (-rewards).clip(0), np.ones(chain.size)])
    both = expected_totals(chain.discount * chain.matrix, leaving, parts)
    gains, losses = np.split(both[:, :-1], 2, axis=1)
    return gains - losses, both[:, -1]


def totals(chain: Bellman, rewards: Array) -> Array:
    """Solve x = rewards + discount P x for each column of rewards. From every state, the sum must die out."""
    return _totals_and_steps(chain, rewards)[0]


def exact(chain: Bellman) -> tuple[Array, float]:
    """The values, and a bound on their error: the residual, times the expected number of steps that it counts for."""
    found, steps = _totals_and_steps(chain, chain.rewards[:, None])
    values, steps = np.ascontiguousarray(found[:, 0]), np.ascontiguousarray(steps)
    residual = largest(action_values(chain, values) - values) + chain.rounding(values)
    slack = (steps - action_values(chain._replace(rewards=np.zeros(chain.size)), steps)).min()
    return values, float(residual * steps.max() / slack) if slack > 0.5 and steps.min() > 0 else np.inf


def reaching(matrix: Sparse, goals: Array) -> Array:
    """Which states can reach one of the goals."""
    if not goals.any():
        return goals
    steps = sparse.csgraph.dijkstra(matrix.T, indices=np.flatnonzero(goals), unweighted=True, min_only=True)
    return np.isfinite(steps)
