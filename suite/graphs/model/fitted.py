"""What a fitted network remembers of its data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.names import Label
from suite.core.saving import Stored
from suite.graphs.model.network import Edge, Model


@dataclass(frozen=True, eq=False)
class Experience(Stored):
    """The ``prior`` and the ``counts`` of each CPD, and the distinct cases with empty cells: their codes and weights.

    Where those ``gaps`` were too many to keep, ``counts`` includes their expected counts. Among ``learned`` edges, the
    data couldn't tell the direction of the ``undetermined`` ones, and the user gave that of the ``stated`` ones.
    """

    kind: ClassVar[str] = "graphs.Experience"
    prior: Sequence[Array]
    counts: Sequence[Array]
    gaps: tuple[Array, ...] | None
    rows: float
    empty: float
    hidden: tuple[Label, ...]
    missing: tuple[Label, ...] = ()
    undetermined: tuple[Edge, ...] = ()
    learned: bool = False
    stated: tuple[Edge, ...] = ()


@dataclass(frozen=True, eq=False)
class Rows:
    """A table's rows: a row of ``codes`` for each variable with -1 for an empty cell, and a weight for each case.

    ``values`` has the raw numbers of each binned variable, by its position. NaN stands for an empty cell, and for one
    that gave only the name of its bin.
    """

    codes: Array
    weights: Array
    values: Mapping[int, Array]

    @staticmethod
    def joined(parts: Sequence[Rows]) -> Rows:
        values = {at: np.concatenate([x.values[at] for x in parts]) for at in parts[0].values}
        return Rows(np.hstack([x.codes for x in parts]), np.concatenate([x.weights for x in parts]), values)

    def every(self, step: int) -> Rows:
        return Rows(self.codes[:, ::step], self.weights[::step], {at: x[::step] for at, x in self.values.items()})


@dataclass(frozen=True, eq=False)
class Fitted:
    """A model, with the ``expected`` counts behind its CPDs and the objective after each iteration.

    A model with bins or learned edges keeps its ``rows`` in memory, where they fit. They are people's own data, so they
    are never saved.
    """

    model: Model
    experience: Experience
    expected: Sequence[Array]
    history: Array
    checks: tuple[Check, ...]
    rows: Rows | None = None
