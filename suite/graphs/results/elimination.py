"""The steps of a variable elimination, as textbooks list them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import pandas as pd

from suite.core.display import Shown
from suite.core.errors import counted
from suite.core.names import Label
from suite.core.saving import Saveable
from suite.graphs.inference.exact.plan import Plan
from suite.graphs.model.network import Model


@dataclass(frozen=True, eq=False, repr=False)
class Elimination(Shown, Saveable):
    """The steps of a variable elimination.

    Attributes:
        order: The variables, as they are summed out.
        steps: The table that ``summary`` gives.
        cost: The entries of all the tables that are built.
        width: The induced width: the most variables that a step leaves joined.
    """

    kind: ClassVar[str] = "graphs.Elimination"
    order: tuple[Label, ...]
    steps: pd.DataFrame
    cost: int
    width: int

    def summary(self) -> pd.DataFrame:
        """One row per step: the factors that are multiplied, the size of their product, and the new factor."""
        return self.steps.copy()

    def _headline(self) -> str:
        steps = counted(len(self.order), "step")
        return f"{steps} that build {self.cost:,} entries in all. The induced width is {self.width}."


def listed(network: Model, plan: Plan) -> Elimination:
    def written(table: int) -> str:
        step = table + 1 - plan.buckets[0].output
        names = ", ".join(map(str, network.names(sorted(plan.scopes[table]) if step > 0 else plan.scopes[table])))
        return f"t{step}({names})" if step > 0 else f"f({names})"

    rows = [
        (step, network.variables[bucket.variable], " ".join(map(written, bucket.inputs)), size, written(bucket.output))
        for step, (bucket, size) in enumerate(zip(plan.buckets, plan.sizes, strict=True), 1)
    ]
    steps = pd.DataFrame(rows, columns=["step", "variable", "factors", "entries", "result"])
    width = max((len(bucket.rest) for bucket in plan.buckets), default=0)
    return Elimination(tuple(row[1] for row in rows), steps, sum(plan.sizes), width)
