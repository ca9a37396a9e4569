"""How much each finding moved an answer: the table, the picture and the report's section."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from suite.core.checks import Check
from suite.core.display import Shown, number
from suite.core.figures import GREY, canvas, colour, name_rows, short
from suite.core.names import Label
from suite.graphs.inference.exact.shapley import Shares
from suite.report import Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_BARS = 15


@dataclass(frozen=True, eq=False, repr=False)
class Findings(Shown):
    """The ``shares`` of the ``evidence`` in moving a ``quantity`` from its ``prior`` to its ``posterior``."""

    quantity: str
    evidence: Mapping[Label, object]
    prior: float
    posterior: float
    shares: Shares

    def summary(self) -> pd.DataFrame:
        """One row per finding, with the largest contribution first."""
        without, alone, contribution, error, orders = self.shares
        names = {"variable": list(self.evidence), "value": list(self.evidence.values())}
        table = pd.DataFrame({name: pd.Series(cells, dtype=object) for name, cells in names.items()})
        table = table.assign(without=without, alone=alone, contribution=contribution)
        order = np.lexsort((-np.abs(without - self.posterior), -np.abs(contribution)))
        return (table.assign(error=error) if orders else table).iloc[order].reset_index(drop=True)

    @property
    def checks(self) -> tuple[Check, ...]:
        if not np.isnan(self.shares.contribution).any():
            return ()
        message = (
            "The answer is exact, but the network is too densely connected to answer again for enough subsets of the "
            "findings. Their contributions, and any other figure that is out of reach, are left empty."
        )
        return (Check("findings", False, message),)

    def plot(self) -> Figure:
        """Bars that lead from the prior to the posterior or, with no contributions, the move that each adds last."""
        table, whole = self.summary(), not self.checks
        names = [
            f"{name} (soft)" if isinstance(x, Mapping) else f"{name} = {_text(x)}" for name, x in table.values[:, :2]
        ]
        moves = (table["contribution"] if whole else self.posterior - table["without"]).to_numpy(dtype=float)
        if whole and len(moves) > MOST_BARS:
            last = MOST_BARS - 1
            names, moves = [*names[:last], f"{len(moves) - last:,} others"], np.append(moves[:last], moves[last:].sum())
        names, moves = names[:MOST_BARS], moves[:MOST_BARS]
        starts = self.prior + np.cumsum(moves) - moves if whole else self.posterior - moves
        with canvas(height=1.3 + 0.3 * max(len(moves), 2)) as (figure, (axis,)):
            axis.use_sticky_edges = False
            for row in np.flatnonzero(np.isfinite(moves)):
                bar = axis.barh(row, moves[row], 0.6, starts[row], color=colour(int(moves[row] < 0)), zorder=2)
                axis.bar_label(bar, ["+" * int(moves[row] > 0) + number(moves[row])], padding=3, fontsize=8)
            for name, value, line in (("prior", self.prior, ":"), ("posterior", self.posterior, "--")):
                if not np.isnan(value):
                    axis.axvline(value, color=GREY, linestyle=line, linewidth=1, label=f"{name} {number(value)}")
            axis.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
            axis.margins(x=0.14)
            axis.set(xlabel=short(self.quantity, 80))
            name_rows(axis, names, 36)
        return figure

    def sections(self) -> list[Section]:
        if not self.evidence:
            return []
        text = (
            f"{self._headline()} Without is the answer from all the other findings, and alone is the answer from this "
            "one only. A contribution is what the finding adds, averaged over the orders in which they could have "
            "arrived (its Shapley value)."
        )
        caption = "What each finding adds to all the others." if self.checks else "From the prior to the posterior."
        return [Section("Why this answer", text, self._table(), {caption: self.plot()})]

    def _table(self) -> pd.DataFrame:
        return (table := self.summary()).assign(value=table["value"].map(_text))

    def _headline(self) -> str:
        if self.checks:
            return f"How the findings bear on {self.quantity}. {self.checks[0].message}"
        moved = f"The findings moved {self.quantity} from {number(self.prior)} to {number(self.posterior)}."
        orders = self.shares.orders
        return moved + f" Contributions are estimated from {orders} orders, with this standard error." * bool(orders)


def _text(value: object) -> str:
    if isinstance(value, Mapping):
        return short(", ".join(f"{state}: {number(x)}" for state, x in value.items()), 40)
    return f"{value:.10g}" if isinstance(value, float) else str(value)


class Explained(Shown, ABC):
    """An answer that prints with its findings beneath it."""

    @abstractmethod
    def _weighed(self) -> Findings:
        """Worked out on first use and never stored."""

    @cached_property
    def _findings(self) -> Findings:
        return self._weighed()

    @property
    def findings(self) -> pd.DataFrame:
        """One row per finding, with the largest ``contribution`` first. Those add up from the prior to the posterior.

        ``without`` is the answer from all the other findings, and ``alone`` is the answer from this one only. Where
        contributions are estimates, ``error`` is their standard error.
        """
        return self._findings.summary()

    def plot_findings(self) -> Figure:
        """A bar for each finding's contribution, leading from the prior to the posterior."""
        return self._findings.plot()

    def __repr__(self) -> str:
        return super().__repr__() + (f"\n\n{self._findings!r}" if self._findings.evidence else "")

    def _repr_html_(self) -> str:
        return super()._repr_html_() + (self._findings._repr_html_() if self._findings.evidence else "")
