"""Data augmentation: draw the empty cells given the CPDs, and the CPDs given the filled cells, in turn."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy

from suite.core.arrays import Array
from suite.core.progress import progress
from suite.graphs.intervals.completions import Completions
from suite.graphs.intervals.dirichlet import log_rows
from suite.graphs.learning.records import Block
from suite.graphs.model.fitted import Fitted

CHAINS = 4
SPREAD = 9  # Chains start as if from this many times fewer rows, so that ones which don't mix disagree.
MOST_SWAPPED_STATES = 12


class Swap(NamedTuple):
    """Two states of a hidden variable change names. ``codes`` and ``entries`` are the permutations that follow."""

    variable: int
    codes: Array
    entries: Array


class Chains:
    """Gibbs chains over a fitted network's CPDs. ``nameless`` has the hidden variables whose states can be swapped
    with no change to the posterior."""

    def __init__(self, fitted: Fitted, gaps: Block, rng: np.random.Generator) -> None:
        network = fitted.model
        prior, complete = _joined(fitted.experience.prior), _joined(fitted.experience.counts)
        self._network, self._alpha, self._rng = network, prior + complete, rng
        self._allowed = self._alpha > 0
        self.completions = Completions(network, gaps, zeros=not self._allowed.all())
        self._bounds = np.cumsum([0, *_joined([np.full(x.shape[:-1], x.shape[-1]) for x in network.tables])])
        self.nameless, self._swaps = set[int](), list[Swap]()
        for variable in [] if complete.any() else np.flatnonzero(gaps.codes.max(axis=1) < 0).tolist():
            for pair in combinations(range(min(network.cards[variable], MOST_SWAPPED_STATES)), 2):
                swap = self._swap(variable, list(pair))
                if np.allclose(prior[swap.entries], prior, rtol=1e-9, atol=0):
                    self.nameless.add(variable)
                else:
                    self._swaps.append(swap)
        self._start = (prior + _joined(fitted.expected) / SPREAD + 1e-3) * self._allowed
        self._states: list[tuple[Array, Array]] = []

    def _swap(self, variable: int, pair: list[int]) -> Swap:
        codes = np.arange(self._network.cards[variable])
        codes[pair] = pair[::-1]
        tables = zip(self.completions.tables(np.arange(len(self._alpha))), self._network.scopes, strict=True)
        moved = [x.take(codes, scope.index(variable)) if variable in scope else x for x, scope in tables]
        return Swap(variable, codes, _joined(moved))

    def _log_marginal(self, counts: Array) -> float:
        """The log probability of filled rows with the CPDs integrated out, but for a constant."""
        if counts[~self._allowed].any():
            return -np.inf
        total = self._alpha + counts
        rows = np.add.reduceat(total, self._bounds[:-1])
        return float(scipy.special.gammaln(total[self._allowed]).sum() - scipy.special.gammaln(rows).sum())

    def _sweep(self, logs: Array, rows: Array) -> None:
        counts, rng = self.completions.redraw(rows, logs, self._rng), self._rng
        # Gibbs steps alone never cross between two namings of a hidden variable's states, so propose the jump.
        if self._swaps and rng.random() < 0.5:
            swap = self._swaps[rng.integers(len(self._swaps))]
            if self._log_marginal(counts[swap.entries]) - self._log_marginal(counts) > -rng.standard_exponential():
                counts, rows[:, swap.variable] = counts[swap.entries], swap.codes[rows[:, swap.variable]]
        logs[:] = log_rows(self._alpha + counts, self._bounds, 1, rng)[:, 0]

    def run(self, factors: Sequence[int], length: int, thin: int, burn_in: int) -> dict[int, Array]:
        """Carry each chain on for ``length`` draws, one in ``thin`` sweeps. The last axis has each chain in turn."""
        while len(self._states) < CHAINS:
            logs = log_rows(self._start, self._bounds, 1, self._rng)[:, 0]
            self._states.append((logs, self.completions.start(logs, self._rng)))
        places = self.completions.tables(np.arange(len(self._alpha)))
        wanted = _joined([places[at] for at in factors])
        kept = np.empty((len(wanted), CHAINS * length))
        with progress("Filling the empty cells", CHAINS * (burn_in + length * thin)) as advance:
            for chain, (logs, rows) in enumerate(self._states):
                for draw in range(length):
                    for _ in range(thin + burn_in * (not draw)):
                        self._sweep(logs, rows)
                        advance(1)
                    kept[:, chain * length + draw] = logs[wanted]
        parts = np.split(kept, np.cumsum([places[at].size for at in factors])[:-1])
        return {at: part.reshape(*places[at].shape, -1) for at, part in zip(factors, parts, strict=True)}


def _joined(tables: Sequence[Array]) -> Array:
    return np.concatenate([np.ravel(table) for table in tables])
