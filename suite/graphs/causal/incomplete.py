"""Rows with empty cells, in an effect that is estimated from the whole ones."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from suite.core.arrays import Array
from suite.graphs.causal.robust import predicted
from suite.graphs.causal.splines import Basis, Column

LEAST_CHANCE = 0.02  # Of being whole.


class Incomplete:
    """Each whole row also stands for the incomplete ones that are like it in the columns that are always filled.

    The first column is the treatment, and a row without it is left out. ``weights`` are those of the other rows, and
    ``whole_weights`` those to fit the whole ones by.
    """

    def __init__(self, columns: Sequence[Column], whole: Array, weights: Array) -> None:
        kept = columns[0].known
        self._whole, self.weights, self.whole_weights = whole[kept], weights[kept], weights[whole]
        if not self._whole.all():
            self._filled = [column.at(kept) for column in columns if column.known[kept].all()]
            self._basis = Basis(self._filled, min(self.weights.sum(), len(self.weights)))
            chances = predicted(self._basis, self._filled, self._whole.astype(float), self.weights, True)
            self._inverse = self._whole / chances.clip(LEAST_CHANCE)
            self.whole_weights = self.whole_weights * self._inverse[self._whole] * self._whole.mean()

    def completed(self, values: Array) -> Array:
        """Influence values for all the rows, from those of the whole ones."""
        if self._whole.all():
            return values
        found = np.zeros((len(values), len(self.weights)))
        found[:, self._whole] = values
        weights = self.weights * self._whole
        expected = np.array([predicted(self._basis, self._filled, x, weights, False) for x in found])
        return np.asarray(expected + self._inverse * (found - expected))
