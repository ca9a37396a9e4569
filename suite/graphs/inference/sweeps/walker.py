"""One chain of sweeps."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from suite.core.arrays import Array
from suite.graphs.inference.sweeps import kernel
from suite.graphs.inference.sweeps.blocks import find_blocks, layout
from suite.graphs.model.logs import LogModel

SLICE_OPERATIONS = 10**7  # A few hundredths of a second, so that time limits and Ctrl-C are prompt.


class Walker:
    """One chain's ``state``, and the ``best`` assignment that it has passed through.

    With ``block``, coupled variables are redrawn together as far as that is affordable. Variables that a zero ties
    together always are, and the chain ``reaches_all`` possible assignments if they all fit. It must first be moved to
    a possible assignment, and then never leaves them.
    """

    def __init__(self, model: LogModel, block: bool, deadline: float = math.inf) -> None:
        self._flat, self._constant = model.flat, model.constant
        self.blocks, self.reaches_all = find_blocks(model, block, deadline)
        self._layout = layout(model, self.blocks)
        singles, flat = self._layout.singles, self._flat
        self.independent = all(block.closed for block in self.blocks) and not any(
            np.isin(group.scopes[:, 0], singles).any() or np.isin(group.scopes[:, 1:], singles).any()
            for group in model.groups
            if group.scopes.shape[1] > 1
        )
        self.operations = 20 + int((np.diff(flat.first) + 4) @ flat.cards)
        self.operations += sum(4 * block.cost for block in self.blocks if not block.closed)
        self._setup = sum(4 * block.cost for block in self.blocks if block.closed)
        self.state = np.zeros(len(model.cards), np.int64)
        self._entries = self._flat.starts.copy()
        self.best, self._record = self.state.copy(), np.array([-math.inf])

    @property
    def slice_sweeps(self) -> int:
        return max(1, max(SLICE_OPERATIONS, 4 * self._setup) // self.operations)

    def move_to(self, state: Array) -> None:
        kernel.move_to(self._flat, self.state, self._entries, state.astype(np.int64))

    def sweep(self, betas: Array, rng: np.random.Generator, record: bool = False) -> tuple[Array, Array]:
        """One sweep for each inverse temperature: 0 is uniform over what is possible, and infinity is greedy.

        Returns the score after each sweep and, with ``record``, the state.
        """
        scores, path = np.empty(len(betas)), np.empty((len(betas) * record, len(self.state)), np.int32)
        kernel.sweeps(
            self._flat, self._layout, self.state, self._entries, betas, rng, scores, path, self.best, self._record
        )
        return scores + self._constant, path

    def draw(self, sweeps: int, rng: np.random.Generator, record: bool) -> Iterator[tuple[Array, Array]]:
        """Gibbs sweeps, a slice at a time."""
        for start in range(0, sweeps, self.slice_sweeps):
            yield self.sweep(np.ones(min(self.slice_sweeps, sweeps - start)), rng, record)

    def scatter(self, rng: np.random.Generator) -> None:
        """Forget the weights for a sweep. A chain that reaches all possible assignments lands evenly among them."""
        self.sweep(np.zeros(1), rng)
