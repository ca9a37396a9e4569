"""Labels and measurements as the terms of an additive regression."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, combinations
from typing import NamedTuple

import numpy as np

from suite.core.arrays import Array
from suite.core.errors import TooLarge
from suite.graphs.causal.regression import Term, design_of, regress

FREE, LOOSE = 0.01, 0.1  # Prior precisions that leave a coefficient to the data.
MOST_KNOTS, KNOTS_IN_ALL, FEWEST_KNOTS, COARSE_PARTS = 60, 150, 6, 4
MOST_PRODUCTS, MOST_COLUMNS = 80, 1000
JUMP_ROUNDS, CLEAR_JUMP = 3, 3.5  # In standard errors.


class Column(NamedTuple):
    """Raw numbers if ``states`` is 0, or else the codes of that many states."""

    values: Array
    states: int = 0

    @property
    def known(self) -> Array:
        return np.asarray(self.values >= 0 if self.states else ~np.isnan(self.values))

    def at(self, rows: Array | slice) -> Column:
        return Column(self.values[rows], self.states)


class Scale(NamedTuple):
    """A measurement's standard units, and knots that part its values into equal counts."""

    centre: float
    spread: float
    knots: Array

    @classmethod
    def of(cls, values: Array, parts: int) -> Scale:
        knots = np.unique(np.quantile(values, np.linspace(0, 1, parts + 1), method="inverted_cdf"))
        return cls(float(values.mean()), float(values.std()) or 1.0, knots)

    def coarse(self) -> Scale:
        """With few enough knots to cross with another measurement's."""
        places = np.linspace(0, len(self.knots) - 1, COARSE_PARTS + 1).round().astype(int)
        return self._replace(knots=np.unique(self.knots[places]))

    def standard(self, values: Array) -> Array:
        return (values[:, None] - self.centre) / self.spread

    def ramps(self, values: Array) -> Array:
        """Each rises by 1 between two knots. A ridge on them is a linear spline with a penalty on its steps."""
        return np.asarray(((values[:, None] - self.knots[:-1]) / np.diff(self.knots)).clip(0, 1) - 0.5)

    def ranks(self, values: Array) -> Array:
        """From -1.7 to 1.7, so that the variance is about 1 whatever the tails."""
        return np.asarray(np.interp(values, self.knots, np.linspace(-1.7, 1.7, len(self.knots)))[:, None])


class Basis:
    """A curve for each measurement, a level for each label, and the products of pairs."""

    def __init__(self, columns: Sequence[Column], cases: float) -> None:
        measured = max(sum(not column.states for column in columns), 1)
        self.parts = int(max(min(1.5 * cases ** (1 / 3), MOST_KNOTS, KNOTS_IN_ALL / measured), FEWEST_KNOTS))
        self._scales = [None if column.states else Scale.of(column.values, self.parts) for column in columns]
        self._jumps: list[tuple[int, float]] = []
        self.width = self._width(columns)
        if self.width > MOST_COLUMNS:
            raise TooLarge(
                f"Adjusting for these variables takes {self.width:,} terms, and the limit is {MOST_COLUMNS:,}. Merge "
                "rare labels, or give the treatment and the outcome fewer parents."
            )

    def add_jumps(self, columns: Sequence[Column], targets: Array, weights: Array, beside: Array) -> None:
        """Find the thresholds at which the targets jump, given the columns ``beside`` too.

        A spline blurs a threshold. Where one decides both the treatment and the outcome, that leaves confounding.
        """
        orders = {at: np.argsort(column.values) for at, column in enumerate(columns) if not column.states}
        for _ in range(JUMP_ROUNDS if orders else 0):
            terms = [*self.terms(columns, len(targets)), Term(beside, FREE)]
            fit, design = regress(terms, targets, weights, False), design_of(terms)
            residuals, known = weights * (targets - fit.mean(design)), len(self._jumps)
            for at, order in orders.items():
                values = columns[at].values[order]
                sums = abs(residuals[order].cumsum()[:-1]) * (np.diff(values) > 0)
                below = weights * (columns[at].values <= (edge := values[sums.argmax()]))
                variance = fit.noise * below.sum() - (told := below @ design) @ fit.covariance @ told
                if sums.max() ** 2 > CLEAR_JUMP**2 * variance > 0:
                    self._jumps.append((at, edge))
            if len(self._jumps) == known:
                break
        self.width = self._width(columns)

    def terms(self, columns: Sequence[Column], rows: int) -> list[Term]:
        jumps = [(columns[at].values[:, None] > edge) - 0.5 for at, edge in self._jumps]
        terms, plain, coarse = [Term(np.ones((rows, 1)), FREE), *(Term(x, LOOSE) for x in jumps)], [*jumps], []
        for (values, states), scale in zip(columns, self._scales, strict=True):
            if scale is None:
                plain.append((values[:, None] == np.arange(states)) - 1 / states)
                terms.append(Term(plain[-1], LOOSE if states <= FEWEST_KNOTS else None))
            else:
                line = scale.standard(values)
                plain.append(line.clip(-4, 4))
                coarse.append(scale.coarse().ramps(values))
                terms += [Term(line, LOOSE), Term(scale.ranks(values)), Term(plain[-1] ** 2), Term(scale.ramps(values))]
        room = MOST_PRODUCTS
        for one, other in chain(combinations(plain, 2), combinations(coarse, 2)):
            if 0 < (size := one.shape[1] * other.shape[1]) <= room:
                terms.append(Term((one[:, :, None] * other[:, None]).reshape(rows, size)))
                room -= size
        return terms

    def _width(self, columns: Sequence[Column]) -> int:
        return design_of(self.terms([column.at(slice(1)) for column in columns], 1)).size
