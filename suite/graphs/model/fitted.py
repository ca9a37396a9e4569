"""What a fitted network remembers of its data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.names import Label
from suite.core.saving import Stored
from suite.graphs.model.network import Model


@dataclass(frozen=True, eq=False)
class Experience(Stored):
    """The ``prior`` and the ``counts`` of each CPD, and the distinct cases with empty cells: their codes and weights.

    Where those ``gaps`` were too many to keep, ``counts`` includes their expected counts.
    """

    kind: ClassVar[str] = "graphs.Experience"
    prior: Sequence[Array]
    counts: Sequence[Array]
    gaps: tuple[Array, ...] | None
    rows: float
    empty: float
    hidden: tuple[Label, ...]
    missing: tuple[Label, ...] = ()


@dataclass(frozen=True, eq=False)
class Fitted:
    """A model, with the ``expected`` counts behind its CPDs and the objective after each iteration."""

    model: Model
    experience: Experience
    expected: Sequence[Array]
    history: Array
    checks: tuple[Check, ...]
