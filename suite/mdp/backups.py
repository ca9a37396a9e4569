"""Bellman backups over sparse arrays."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from suite.core.arrays import Array
from suite.core.compiled import kernel

Sparse: TypeAlias = "sparse.csr_array[np.float64]"
EPSILON = float(np.finfo(float).eps)


def rows_scaled(matrix: Sparse, factors: Array) -> Sparse:
    return sparse.csr_array(sparse.diags_array(factors * 1.0) @ matrix)


class Bellman(NamedTuple):
    """Each pair's expected reward, its chance of ``leaving`` for good, and its chance of ``going`` to each target.

    Indices are unsigned, so that kernels need no test for wrapping round. A state with no pair is worth 0.
    """

    first_pair: Array
    first_outcome: Array
    targets: Array
    going: Array
    rewards: Array
    leaving: Array
    discount: float

    @classmethod
    def of(
        cls,
        first_pair: Array,
        first_outcome: Array,
        targets: Array,
        going: Array,
        rewards: Array,
        leaving: Array,
        discount: float,
    ) -> Bellman:
        # The two long arrays are shared with the model. They are always read-only, so that kernels compile once.
        unsigned = targets.view(np.uint32) if targets.dtype == np.int32 else targets
        targets, going = np.ascontiguousarray(unsigned, np.uint32).view(), np.ascontiguousarray(going, float).view()
        targets.flags.writeable = going.flags.writeable = False
        rewards, leaving = (np.require(x, float, ["C", "W"]) for x in (rewards, leaving))
        firsts = first_pair.astype(np.uint32), first_outcome.astype(np.uint32)
        return cls(*firsts, targets, going, rewards, leaving, float(discount))

    @classmethod
    def of_matrix(cls, owners: Array, matrix: Sparse, rewards: Array, leaving: Array, discount: float) -> Bellman:
        """From a CSR matrix with a row per pair, and the state that owns each, in order."""
        first = np.searchsorted(owners, np.arange(matrix.shape[1] + 1))
        return cls.of(first, matrix.indptr, matrix.indices, matrix.data, rewards, leaving, discount)

    @classmethod
    def of_chain(cls, matrix: Sparse, rewards: Array, leaving: Array, discount: float) -> Bellman:
        """With one pair in every state."""
        return cls.of_matrix(np.arange(len(rewards)), matrix, rewards, leaving, discount)

    @property
    def size(self) -> int:
        return len(self.first_pair) - 1

    @property
    def owners(self) -> Array:
        return np.repeat(np.arange(self.size), np.diff(self.first_pair))

    @property
    def matrix(self) -> Sparse:
        """A row per pair and a column per state, with no stored zero."""
        entries = self.going, self.targets.astype(np.int32), self.first_outcome.astype(np.int32)
        found: Sparse = sparse.csr_array(entries, (len(self.rewards), self.size), copy=True)
        found.eliminate_zeros()
        return found

    def following(self, shares: Array) -> Bellman:
        """The problem with one pair in every state: the mixture that a policy gives. A terminal state just leaves."""
        used = np.flatnonzero(shares)
        mixing = sparse.csr_array((shares[used], (self.owners[used], used)), (self.size, len(shares)))
        leaving = mixing @ self.leaving + (np.diff(mixing.indptr) == 0)
        return Bellman.of_chain(mixing @ self.matrix, mixing @ self.rewards, leaving, self.discount)

    def shares(self, chosen: Array) -> Array:
        """The probability of each pair, from each state's chosen pair, or -1 where it has none."""
        found = np.zeros(len(self.rewards))
        found[chosen[chosen >= 0]] = 1
        return found

    @property
    def precision(self) -> float:
        """The rounding error of one pair's value, as a share of its reward plus the largest value."""
        return (int(np.diff(self.first_outcome).max(initial=0)) + 2) * EPSILON

    def rounding(self, *values: Array) -> float:
        """A bound on the rounding error of one backup, from the values before it and after it."""
        return backup_error(self.precision, largest(self.rewards), max(map(largest, values)))


def largest(numbers: Array) -> float:
    """The greatest size."""
    return float(max(numbers.max(initial=0), -numbers.min(initial=0)))


def backup_error(precision: float, reward: float, value: float) -> float:
    """From the largest reward and value. A pair whose reward is over twice that value is no state's best."""
    return precision * (value + min(reward, 2 * value))


def _pair_value(bellman: Bellman, pair: int | np.uint32, values: Array) -> float:
    total = 0.0
    for outcome in range(bellman.first_outcome[pair], bellman.first_outcome[pair + np.uint32(1)]):
        total += bellman.going[outcome] * values[bellman.targets[outcome]]
    return float(bellman.rewards[pair] + bellman.discount * total)


# With no freedom to reorder the sum, the compiler leaves these few terms as a plain loop, which is faster.
pair_value = kernel(_pair_value, forceinline=True, _nrt=False, fastmath={"contract"})


@kernel
def action_values(bellman: Bellman, values: Array) -> Array:
    q = np.empty(len(bellman.rewards))
    for pair in range(np.uint32(len(q))):
        q[pair] = pair_value(bellman, pair, values)
    return q


@kernel
def improve(
    bellman: Bellman, values: Array, out: Array, chosen: Array, margin: float, backward: bool
) -> tuple[float, float]:
    """Back up every state into ``out``, which may be ``values``, and return the least and greatest change.

    A state's ``chosen`` pair changes only for one that is better by ``margin``, so ties can't cycle.
    """
    low, high, size = np.inf, -np.inf, len(values)
    for step in range(size):
        state = np.uint32(size - 1 - step if backward else step)
        first, end = bellman.first_pair[state], bellman.first_pair[state + np.uint32(1)]
        best, kept, winner, current = -np.inf if end > first else 0.0, -np.inf, -1, chosen[state]
        for pair in range(first, end):
            value = pair_value(bellman, pair, values)
            kept = value if pair == current else kept
            winner = int(pair) if value > best else winner
            best = max(best, value)
        chosen[state] = winner if best > kept + margin else current
        low, high = min(low, best - values[state]), max(high, best - values[state])
        out[state] = best
    return low, high


@kernel
def residuals(bellman: Bellman, chosen: Array, values: Array, least: float) -> Array:
    """What a backup of each state's chosen pair would add to its value, or 0 where that is below ``least``.

    Solving for mere rounding would multiply it by the horizon.
    """
    found = np.zeros(len(values))
    for state in range(len(values)):
        change = (pair_value(bellman, np.uint32(chosen[state]), values) if chosen[state] >= 0 else 0) - values[state]
        found[state] = change if abs(change) > least else 0.0
    return found
