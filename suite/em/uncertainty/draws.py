"""Draws of a fitted model's parameters, which are made when they are first needed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.saving import Stored
from suite.em.models.components import Components, Model
from suite.em.rows.data_summary import DataSummary
from suite.em.rows.sequences import Sequences


@dataclass(frozen=True, eq=False)
class Uncertainty(Stored):
    """What the data left unsure about one model."""

    kind: ClassVar[str] = "em.Uncertainty"

    @classmethod
    def of(
        cls, model: Components, data: DataSummary, statistics: Sequence[Array], seed: int, steps: Sequences | None
    ) -> Uncertainty:
        """``statistics`` are the E-step's on all the data at ``model``. ``steps`` are all of an HMM's."""
        return cls()

    @property
    def arrays(self) -> Mapping[str, Array]:
        """Each of the posterior's variables, with the draws on the first axis. Empty if there can be no draws."""
        return {}

    @property
    def check(self) -> Check:
        """Whether the draws can be trusted, or why there are none."""
        return Check("posterior", False, "There are no draws.")

    def models(self, model: Model, count: int, stream: np.random.Generator) -> list[Model]:
        """So many copies of the model, each with a draw of the parameters, or as it is if there are no draws."""
        return [model] * count
