"""Exact inference that plans each row apart.

One plan for all rows must allow for every cell that is empty in any of them. Where the empty cells are scattered, that
is the whole network, though each row needs only a few small steps.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from suite.core.arrays import Array
from suite.core.compiled import sparing
from suite.core.errors import TooLarge
from suite.graphs.inference.exact import rowwise_kernel
from suite.graphs.inference.exact.cases import Cases
from suite.graphs.inference.exact.rowwise_kernel import Layout, Wishes
from suite.graphs.model.network import Model, logarithm

FIRST_ROOM, TRIED_ROOM, MOST_ROOM = 2**16, 2**18, 2**26  # Entries for one row's steps.
SLICE_WORK = 2 * 10**7  # About a tenth of a second, so that Ctrl-C is prompt.
CHEAP_PLAN = 5000  # Operations a row, up to which one plan is always used.
MANY_TABLES, LITTLE_WORK = 150, 10**9  # Planning for so many tables takes longer than so many operations.
SLOWER, TRIED_ROWS = 20, 32  # A step here takes as long as so many of a plan's, which runs many rows side by side.


class Rowwise:
    """The product of some of a network's tables. Codes have a row for each of its variables, and -1 is unobserved."""

    def __init__(self, network: Model, factors: Sequence[int] | None = None) -> None:
        self._network, self.factors = network, range(len(network.scopes)) if factors is None else factors
        scopes, cards = [network.scopes[at] for at in self.factors], network.cards
        members = [variable for scope in scopes for variable in scope]
        parts = (
            cards,
            sorted({*members, *network.alone}),
            np.cumsum([0, *(network.tables[at].size for at in self.factors)]),
            np.cumsum([0, *map(len, scopes)]),
            members,
            [math.prod(cards[x] for x in scope[axis + 1 :]) for scope in scopes for axis in range(len(scope))],
        )
        self._layout = Layout(*(np.array(part, np.int64) for part in parts))

    def posteriors(self, codes: Array, variables: Sequence[int]) -> tuple[Array, list[Array]]:
        """Each row's log mass, and rows by states for each of these variables, with zeros where it is observed."""
        place, ends = np.full(len(codes), -1), np.cumsum([0, *(self._network.cards[at] for at in variables)])
        place[list(variables)] = ends[:-1]
        beliefs = np.zeros((codes.shape[1] * bool(variables), ends[-1]))
        return self._run(codes, place=place, beliefs=beliefs)[0], np.split(beliefs, ends[1:], axis=1)[:-1]

    def expect(self, codes: Array, weights: Array, tables: Sequence[Array]) -> tuple[Array, list[Array]]:
        """Each row's log mass under these values of the network's tables, and the expected counts of the factors."""
        counts = np.zeros(self._layout.starts[-1])
        log_mass, _ = self._run(codes, tables, weights=np.ascontiguousarray(weights, float), counts=counts)
        parts = zip(np.split(counts, self._layout.starts[1:-1]), self.factors, strict=True)
        return log_mass, [part.reshape(tables[at].shape) for part, at in parts]

    def completed(self, codes: Array, uniforms: Array) -> tuple[Array, Array]:
        """Each row's log mass, and exact joint draws of its empty cells. Both arrays are draws by rows by variables."""
        drawn = np.repeat(codes.T[None].astype(np.int32), len(uniforms), axis=0)
        return self._run(codes, uniforms=uniforms, drawn=drawn)[0], drawn

    def work(self, codes: Array) -> float:
        """The cost of a row, in a plan's operations, judged from a few of these."""
        some = codes[:, :: math.ceil(codes.shape[1] / TRIED_ROWS)]
        try:
            return SLOWER * self._run(some, most=TRIED_ROOM)[1] / len(some.T)
        except TooLarge:
            return math.inf

    def _run(
        self, codes: Array, tables: Sequence[Array] | None = None, most: int = MOST_ROOM, **asked: Array
    ) -> tuple[Array, int]:
        none, rows = np.empty(0), np.ascontiguousarray(codes.T, np.int32)
        nothing = (np.empty(0, np.int64), np.empty((0, 0)), np.empty((0, 0, 0)), np.empty((0, 0, 0), np.int32))
        wishes = Wishes(np.empty(len(rows)), none, none, *nothing)._replace(**asked)
        logs = logarithm(np.concatenate([none, *((tables or self._network.tables)[at].ravel() for at in self.factors)]))
        run = sparing(rowwise_kernel.run, 100 * rows.size)
        memory, row, total = np.append(logs, np.empty(FIRST_ROOM)), 0, 0
        while row < len(rows):
            row, work, cramped = run(self._layout, memory, rows, row, SLICE_WORK, wishes)
            total += work
            if cramped and (room := 4 * (len(memory) - len(logs))) > most:
                raise TooLarge(
                    f"Exact inference on a row with {(rows[row] < 0).sum():,} unobserved variables needs tables of "
                    f"over {most:,} entries. Use a sparser network, with max_parents= or fewer bins."
                )
            if cramped:
                memory, run = np.append(logs, np.empty(room)), rowwise_kernel.run
        return wishes.log_mass, total


def cheaper(plan: Callable[[], Cases], network: Model, factors: Sequence[int], codes: Array) -> Cases | Rowwise:
    """One ``plan`` for all these rows, or a plan for each."""
    apart = cache(lambda: Rowwise(network, factors))
    work = cache(lambda: apart().work(codes) if codes.shape[1] else math.inf)
    if len(factors) > MANY_TABLES and work() * codes.shape[1] < LITTLE_WORK:
        return apart()
    try:
        cases = plan()
    except TooLarge:
        return apart()
    return apart() if cases.program.operations > CHEAP_PLAN and work() < cases.program.operations else cases
