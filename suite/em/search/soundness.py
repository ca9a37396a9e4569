"""Whether a fit describes groups of rows, or has only found a way to inflate the likelihood."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import counted, listing
from suite.em.families.densities import normalise
from suite.em.families.discrete import logs_of
from suite.em.families.gaussian import Gaussian
from suite.em.models.chain import Chain
from suite.em.models.components import Components
from suite.em.models.mixing import Mixing
from suite.em.rows.data_summary import DataSummary

MERGED = 0.005  # Bhattacharyya's distance: equal spreads with means 0.2 standard deviations apart.
FEW, SMALL = 3, 10  # Rows for each Gaussian column, plus one.
FLAT, THIN = 0.01, 0.05  # Of the pooled variance, in some direction. So few rows can lie that close by chance.
NARROW, TIED = 0.1, 0.25  # Of the column's standard deviation, and the chance that two of a component's rows are equal.


@dataclass(frozen=True)
class Faults:
    """The components that have ``collapsed``, each with its columns, the ``empty`` ones, and the ``merged`` pairs.

    Like states that a chain's shape keeps apart have not merged.
    """

    rows: Array
    collapsed: dict[int, list[str]]
    empty: list[int]
    merged: list[tuple[int, int]]
    accidental: bool  # Whether one stands for no group, as opposed to many rows that share a value or a line.

    @classmethod
    def of(cls, model: Components, counts: Array, data: DataSummary) -> Faults:
        """``counts`` are the components' weights in all the data."""
        rows, collapsed = counts / data.unit, model._collapsed(data)
        size = len(model._layout.measures) + 1
        few = np.flatnonzero(rows < FEW * size).tolist()
        for family in model._all(Gaussian):
            flat = _flat(family, counts, np.flatnonzero(rows < SMALL * size).tolist())
            chance = {
                j: names
                for j, (ratio, names) in flat.items()
                if (j in few and ratio < FLAT) or _by_chance(model, j, counts, data)
            }
            collapsed, few = _on_repeats(model, family, counts, data) | chance | collapsed, [*few, *chance]
        empty = [j for j in few if rows[j] < 0.5]
        collapsed = {j: names for j, names in sorted(collapsed.items()) if j not in empty}
        merged = [
            (i, j)
            for i in range(model.k - 1)
            for j in np.flatnonzero(sum(family.distances(i) for family in model.families) < MERGED).tolist()
            if i < j and (not isinstance(model, Chain) or model.transitions[i, j] or model.transitions[j, i])
        ]
        return cls(rows, collapsed, empty, merged, bool(empty or merged or collapsed.keys() & few))

    @property
    def severity(self) -> int:
        """How many components have collapsed or emptied. Merging inflates no likelihood, so it doesn't count."""
        return len(self.collapsed) + len(self.empty)

    @property
    def sound(self) -> bool:
        """Whether nothing is at fault."""
        return not self.components

    @property
    def components(self) -> list[int]:
        """Those at fault."""
        return sorted({*self.collapsed, *self.empty, *(j for _, j in self.merged)})

    def collapses(self, noun: str) -> list[str]:
        """A sentence on each component that has collapsed or emptied."""
        return [
            f"{noun.title()} {j} has collapsed: it holds {counted(round(self.rows[j]), 'row')} with almost no spread "
            f"in {'a combination of ' * (len(names) > 1)}{listing(names, 5)}."
            for j, names in self.collapsed.items()
        ] + [f"{noun.title()} {j} is empty." for j in self.empty]

    def checks(self, noun: str) -> list[Check]:
        """A fit is sound if both pass."""
        flat = self.collapses(noun)
        merged = [
            f"{noun.title()}s {i} and {j} have merged: they are nearly the same distribution." for i, j in self.merged
        ]
        advice = "Look for outliers, repeated values or a column that follows from others, or lower k."
        return [
            Check("collapse", not flat, _first(flat, advice) or f"No {noun} has collapsed.", bool(flat)),
            Check("merging", not merged, _first(merged, "Lower k.") or f"The {noun}s all differ.", bool(merged)),
        ]


def _flat(family: Gaussian, counts: Array, small: Sequence[int]) -> dict[int, tuple[float, list[str]]]:
    """Those of the small components that are thin, each with how thin, and in which columns."""
    if not small:
        return {}
    pooled = np.average(family.covariances, axis=0, weights=counts)
    units = np.outer(deviations := np.sqrt(np.diag(pooled)), deviations)
    values, vectors = np.linalg.eigh(pooled / units)
    whitener, found = vectors / np.sqrt(np.maximum(values, 1e-12)), {}
    for j in small:
        ratios, directions = np.linalg.eigh(whitener.T @ (family.covariances[j] / units) @ whitener)
        if ratios[0] < THIN:
            loadings = abs(whitener @ directions[:, ratios < THIN]).max(axis=1)
            found[j] = ratios[0], [family.columns[a] for a in np.flatnonzero(loadings > 0.1 * loadings.max())]
    return found


def _by_chance(model: Components, j: int, counts: Array, data: DataSummary) -> bool:
    """Whether the other components explain its rows so nearly as well that it doesn't pay for its parameters."""
    if not isinstance(model, Mixing):  # In a series, a few steps in a row are evidence of their own.
        return False
    normalise(shares := model._scores(data.sample, logs_of(counts)[:, None]))
    others, weights = np.delete(shares, j, axis=0).sum(axis=0), data.sample.weighting()
    gain = -weights @ np.log(np.maximum(others, 1e-300) / (1 - counts[j] / counts.sum()))
    return bool(2 * gain / data.unit < model.parameter_count / model.k * np.log(data.weight / data.unit))


def _on_repeats(model: Components, family: Gaussian, counts: Array, data: DataSummary) -> dict[int, list[str]]:
    """Narrow components whose rows are equal far more often than rounding explains, as with a few set prices."""
    at, found = data.at(family.columns), dict[int, list[str]]()
    suspects = np.argwhere(family.deviations < NARROW * data.deviations[at] * data.repeating[at])
    if len(suspects):
        normalise(shares := model._scores(data.sample, logs_of(counts)[:, None]))
    for j, a in suspects.tolist():
        values, weights = data.sample.cells[family.columns[a]], data.sample.weighting()
        seen = ~np.isnan(values)
        _, codes = np.unique(values[seen], return_inverse=True)
        own = (shares[j] * weights)[seen]
        alone = (own**2).sum()  # A row that is paired with itself shows nothing.
        tied = ((np.bincount(codes, own) ** 2).sum() - alone) / max(own.sum() ** 2 - alone, 1e-300)
        if tied > max(TIED, 2 * data.steps[at[a]] / (2 * np.pi**0.5 * family.deviations[j, a])):
            found.setdefault(j, []).append(family.columns[a])
    return found


def _first(found: Sequence[str], advice: str) -> str:
    return " ".join([*found[:2], *[f"Findings not shown: {len(found) - 2}."] * (len(found) > 2), advice]) * bool(found)
