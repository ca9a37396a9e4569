"""A plan compiled to contractions of two tables, to run on any number of rows.

The program is a product of tables, summed down to the variables to keep. Some tables vary by row: evidence as indicator
vectors, or CPDs drawn from a posterior. Differentiating it in reverse gives the belief over any table's
variables, which is how one pass yields all marginals, or the expected counts of EM.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from suite.core.arrays import Array
from suite.core.compiled import sparing
from suite.core.errors import TooLarge
from suite.graphs.inference.exact import kernel, ordering
from suite.graphs.inference.exact.plan import Plan
from suite.graphs.model.network import Scope, logarithm
from suite.prob.factor import refuse_large

MAX_BYTES = 4 * 2**30
CACHE_ENTRIES = 2**20  # A block of rows should fit in the processor's cache.
MOST_LANES, FEWEST_LANES = 128, 16
SLICE_OPERATIONS = 3 * 10**8  # About a tenth of a second, so that Ctrl-C is prompt.
SLICE_ENTRIES = 2**21
LOWEST_LOG = -700  # Of a double at full precision.


class Program:
    """``scopes`` are the tables' variables, and ``varying`` the positions of the tables that differ by row.

    ``beliefs`` asks for the posterior of (table, variables of it) pairs, and can't be combined with ``keep``. ``cut``
    gives the indicator table of each variable that is always observed; such a variable no longer joins its tables.
    """

    def __init__(
        self,
        cards: Sequence[int],
        scopes: Sequence[Scope],
        varying: Sequence[int],
        keep: Scope = (),
        beliefs: Sequence[tuple[int, Scope]] = (),
        cut: Mapping[int, int] | None = None,
    ) -> None:
        self._cards, cut = cards, cut or {}
        wide = set(varying)
        self._scopes, self._wide = [*scopes, (), ()], [*(at in wide for at in range(len(scopes))), False, True]
        self._one, wide_one = len(scopes), len(scopes) + 1
        self._steps: list[list[int]] = []
        self._axes: list[tuple[int, int, int, int]] = []
        self._used_by: dict[int, tuple[int, int]] = {}
        self._shared = [at for at in range(len(scopes)) if at not in wide]
        self.operations = 1
        indicators, live = set(cut.values()), []
        for at, scope in enumerate(scopes):
            if at not in indicators:
                live.append(at)
                for variable in filter(cut.__contains__, scope):
                    rest = tuple(other for other in self._scopes[live[-1]] if other != variable)
                    live[-1] = self._contract(live[-1], cut[variable], rest)
        order = ordering.best_order(cards, [self._scopes[at] for at in live], keep).affordable()
        root = self._contract(self._forward(live, order), wide_one, keep)
        results, self._gradients = [root], {root: self._one}
        results += [self._contract(at, self._gradient(at), scope, forward=False) for at, scope in beliefs]
        self._assemble([*varying, wide_one], results)

    def _size(self, scope: Collection[int]) -> int:
        return math.prod([self._cards[variable] for variable in scope])

    def _contract(self, a: int, b: int, scope: Scope, forward: bool = True) -> int:
        """A new tensor: a x b, summed down to ``scope``."""
        out = len(self._scopes)
        self._scopes.append(scope)
        self._wide.append(self._wide[a] or self._wide[b])
        if forward:
            self._used_by[a], self._used_by[b] = (out, b), (out, a)
        if self._wide[b] and not self._wide[a]:
            a, b = b, a
        strides = []
        for tensor in (out, a, b):
            stride, found = 1, {}
            for variable in reversed(self._scopes[tensor]):
                found[variable] = stride
                stride *= self._cards[variable]
            strides.append(found)
        into, left, right = strides
        union = sorted(left | right)
        refuse_large([self._cards[variable] for variable in union], "Exact inference", ordering.ADVICE)
        self._steps.append([out, a, b, len(self._axes), len(union), forward, -1])
        self._axes += [(self._cards[v], into.get(v, 0), left.get(v, 0), right.get(v, 0)) for v in union]
        self.operations += self._size(union)
        return out

    def _forward(self, live: Sequence[int], order: Sequence[int]) -> int:
        plan, tensors = Plan(self._cards, [self._scopes[at] for at in live], order), list(live)
        for variable, inputs, _, _ in [*plan.buckets, (-1, plan.left, (), -1)]:
            bucket = sorted(
                [tensors[at] for at in inputs], key=lambda at: (self._size(self._scopes[at]), self._wide[at])
            )
            product, *others = bucket or [self._one]
            for count, other in enumerate(others or [self._one], 1):
                union = {*self._scopes[product], *self._scopes[other]} - {variable if count >= len(others) else -1}
                product = self._contract(product, other, tuple(sorted(union)))
            tensors.append(product)
        return product

    def _gradient(self, tensor: int) -> int:
        """The product of all the other tables, summed down to this tensor's variables."""
        path = [tensor]
        while path[-1] not in self._gradients:
            path.append(self._used_by[path[-1]][0])
        for at in reversed(path[:-1]):
            out, other = self._used_by[at]
            above = self._gradients[out]
            scope = {*self._scopes[above], *self._scopes[other]} & {*self._scopes[at]}
            self._gradients[at] = self._contract(above, other, tuple(sorted(scope)), forward=False)
        return self._gradients[tensor]

    def _assemble(self, varying: Sequence[int], results: Sequence[int]) -> None:
        """Lay the tensors out in memory, where each takes the place of one that is no longer needed."""
        sizes = [self._size(scope) for scope in self._scopes]
        self.shapes = [tuple(self._cards[variable] for variable in self._scopes[at]) for at in results]
        self._ends = np.cumsum([0, *(sizes[at] for at in results)]).tolist()
        inputs = self._one + 2
        for at, start in zip(results, self._ends, strict=False):
            self._steps[at - inputs][kernel.OUTPUT] = start
        last_use = {tensor: step[0] for step in self._steps for tensor in step[:3]}
        pinned = {b for out, _, b, *_ in self._steps if self._wide[out] and not self._wide[b]}  # Read by every block.
        offsets, totals, free = [], [0, 0], dict[tuple[int, bool], list[int]]()
        for at, (size, wide) in enumerate(zip(sizes, self._wide, strict=True)):
            if spare := free.get((size, wide)):
                offsets.append(spare.pop())
            else:
                offsets.append(totals[wide])
                totals[wide] += size
            for tensor in set(self._steps[at - inputs][:3]) if at >= inputs else ():
                if last_use[tensor] == at and tensor not in pinned:
                    free.setdefault((sizes[tensor], self._wide[tensor]), []).append(offsets[tensor])
        if 8 * sum(totals) > MAX_BYTES:
            raise TooLarge(
                f"Exact inference needs {8 * sum(totals) / 2**30:,.1f} GB, and the limit is {MAX_BYTES >> 30}. "
                f"{ordering.ADVICE}"
            )
        self._shared_size, self._wide_size = totals
        self._input_size = sum(sizes[at] for at in varying)
        loads = [
            (at, start)
            for group in ([*self._shared, self._one], varying)
            for at, start in zip(group, np.cumsum([0, *(sizes[at] for at in group)]).tolist(), strict=False)
        ]
        steps = np.array(self._steps, dtype=np.int64)
        self._loads = np.array(loads, dtype=np.int64)
        tensors = np.ascontiguousarray(np.array([offsets, sizes, self._wide], dtype=np.int64).T)
        axes = np.array(self._axes, dtype=np.int64).reshape(-1, 4)
        self._program = (tensors, steps, *sparing(kernel.tabulate, self.operations)(steps, axes))

    @property
    def slice_rows(self) -> int:
        """How many rows to pass to ``run`` at a time, to keep memory flat and Ctrl-C prompt."""
        return max(
            FEWEST_LANES, min(SLICE_OPERATIONS // self.operations, SLICE_ENTRIES // (self._input_size + self._ends[-1]))
        )

    def pack(self, tables: Sequence[Array] | Mapping[int, Array], logs: bool = False) -> Array:
        """The tables that don't vary, by position, as ``run`` takes them."""
        return np.concatenate([*(tables[at].ravel() for at in self._shared), [float(not logs)]])

    def run(self, shared: Array, varying: Sequence[Array], rows: int, logs: bool = False) -> tuple[Array, list[Array]]:
        """Each row's log mass, and the posterior over ``keep`` followed by each belief. The row axis is always last.

        A row with no mass gets minus infinity, and zeros. With ``logs``, the tables are given as logarithms.
        """
        ones = np.full((1, rows), float(not logs))
        inputs = np.concatenate([*(table.reshape(-1, rows) for table in varying), ones], dtype=float)
        assert len(inputs) == self._input_size
        plain = (np.exp(shared), np.exp(inputs)) if logs else (shared, inputs)
        log_mass, outputs, risky = self._execute(plain[0], plain[1], logs=False)
        for x in (shared, inputs) if logs else ():
            risky |= ((x < LOWEST_LOG) & (x > -np.inf)).any(axis=0)
        if risky.any():
            shared, inputs = (x if logs else logarithm(x) for x in (shared, np.ascontiguousarray(inputs[:, risky])))
            log_mass[risky], outputs[:, risky], _ = self._execute(shared, inputs, logs=True)
        parts = zip(self._ends, self._ends[1:], self.shapes, strict=False)
        return log_mass, [outputs[start:end].reshape(*shape, rows) for start, end, shape in parts]

    def _execute(self, shared: Array, inputs: Array, logs: bool) -> tuple[Array, Array, Array]:
        rows = inputs.shape[1]
        lanes = max(FEWEST_LANES, min(MOST_LANES, CACHE_ENTRIES // self._wide_size // 8 * 8))
        lanes = max(1, min(lanes, rows, MAX_BYTES // 64 // self._wide_size))
        memory = np.empty(self._shared_size + lanes * self._wide_size)
        found = np.empty((self._ends[-1], rows)), np.empty(rows), np.empty(rows, dtype=bool)
        run = sparing(kernel.run, self.operations * rows)
        run(*self._program, self._shared_size, memory, lanes, logs, self._loads, shared, inputs, *found)
        return found[1], found[0], found[2]
