"""A table or a linear function, with eligibility traces that cost only as much as are active."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from suite.core.arrays import Array
from suite.rl.approximation import linear_outputs
from suite.rl.rules.compiling import compiled_methods, leaf

FORGOTTEN = 1e-6  # A trace this much smaller than the latest one is dropped.


@compiled_methods
class Linear(NamedTuple):
    """``weights`` has a row per feature and a column per output. A slot has the ``amounts`` of its ``features``.

    With no features it is a table. Steps are multiplied by ``scale``, one over a feature vector's squared length.
    ``marked`` lists the positions of the active traces; ``book`` holds their number and the size of the latest.
    """

    weights: Array
    features: Array
    amounts: Array
    scale: float
    traces: Array
    marked: Array
    book: Array

    def predict(self, features: Array, amounts: Array) -> Array:
        return linear_outputs(self.weights, features, amounts)

    def output(self, slot: int, column: int) -> float:
        return _dot(self, slot, column) if len(self.features) else float(self.weights[slot, column])

    def nudge(self, slot: int, column: int, step: float) -> None:
        if len(self.features):
            _nudge(self, slot, column, step)
        else:
            self.weights[slot, column] += step

    def mark(self, slot: int, column: int, size: float, replacing: bool) -> None:
        _mark(self, slot, column, size, replacing)

    def credit(self, error: float, fade: float) -> None:
        _credit(self, error, fade)


def linear(weights: Array, features: Array, amounts: Array, scale: float) -> Linear:
    traces, marked = np.zeros(weights.shape), np.zeros((weights.size, 2), np.int32)
    return Linear(weights, features, amounts, scale, traces, marked, np.zeros(2))


@leaf
def _dot(q: Linear, slot: int, column: int) -> float:
    total = 0.0
    for k in range(q.features.shape[1]):
        total += q.weights[q.features[slot, k], column] * q.amounts[slot, k]
    return total


@leaf
def _nudge(q: Linear, slot: int, column: int, step: float) -> None:
    for k in range(q.features.shape[1]):
        q.weights[q.features[slot, k], column] += step * q.scale * q.amounts[slot, k]


@leaf
def _mark(q: Linear, slot: int, column: int, size: float, replacing: bool) -> None:
    table = len(q.features) == 0
    for k in range(1 if table else q.features.shape[1]):
        row, amount = (slot, size) if table else (q.features[slot, k], size * q.scale * q.amounts[slot, k])
        old = q.traces[row, column]
        if amount != 0:
            if old == 0:
                q.marked[int(q.book[0]), 0], q.marked[int(q.book[0]), 1] = row, column
                q.book[0] += 1
            new = old + amount if not replacing else amount if table or abs(amount) > abs(old) else old
            q.traces[row, column] = new if new != 0 else 1e-300  # Zero means unlisted.
    q.book[1] = abs(size) * q.scale


@leaf
def _credit(q: Linear, error: float, fade: float) -> None:
    kept = 0
    for at in range(int(q.book[0])):
        row, column = q.marked[at, 0], q.marked[at, 1]
        q.weights[row, column] += error * q.traces[row, column]
        q.traces[row, column] *= fade
        if abs(q.traces[row, column]) > FORGOTTEN * q.book[1]:
            q.marked[kept, 0], q.marked[kept, 1] = row, column
            kept += 1
        else:
            q.traces[row, column] = 0.0
    q.book[0] = kept
