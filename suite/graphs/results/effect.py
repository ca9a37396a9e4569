"""The average effect of a treatment."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import pandas as pd

from suite.core.arrays import Array
from suite.core.checks import Check, failures
from suite.core.display import chance, number
from suite.core.figures import GREY, canvas, colour, name_rows, short
from suite.core.names import Label, label
from suite.core.posterior import Posterior
from suite.core.saving import State
from suite.graphs.causal.effects import Estimated
from suite.report import Page, Result, Section

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Effect(Posterior, Result):
    """The posterior of a treatment's average effect. ``effect["difference"]`` gives its draws.

    Attributes:
        draws: The draws of the ``difference``: the outcome if all were treated, less the outcome if none were.
        groups: ArviZ's other groups, of which there are none.
        from_chains: Whether the draws came from MCMC, which is used for empty cells.
        treatment: The variable that was set.
        outcome: The variable that was compared.
        treated: The state or number that was set.
        untreated: The one that it was compared with.
        state: The outcome's state whose probability was compared, or None for its mean.
        risks: The posterior of that probability or mean, as ``treated`` and ``untreated``.
        adjusted: The variables that were adjusted for.
        checks: Whether the edges' directions are known, whether the treatments overlap, and the fit's own failures.
        method: The model, the method and the seed.
    """

    kind: ClassVar[str] = "graphs.Effect"
    treatment: Label
    outcome: Label
    treated: Label
    untreated: Label
    state: Label | None
    risks: Posterior
    adjusted: tuple[Label, ...]
    checks: tuple[Check, ...]
    method: Mapping[str, object]

    @classmethod
    def _of(cls, found: Estimated) -> Effect:
        contrast = found.contrast
        state = None if contrast.state is None else contrast.model.states[contrast.names[1]][contrast.state]
        method = {"Model": contrast.model.described(), "Method": found.method, "Seed": str(found.seed)}
        return cls._drawn(
            found.risks, found.chains, contrast.names, contrast.settings, state, found.adjusted, found.checks, method
        )

    @classmethod
    def _drawn(
        cls,
        risks: Array,
        chains: int,
        names: Sequence[Label],
        settings: Sequence[Label],
        state: Label | None,
        adjusted: Sequence[Label],
        checks: tuple[Check, ...],
        method: Mapping[str, object],
    ) -> Effect:
        """From a row of draws for each of the treatment's two ``settings``."""
        difference = Posterior.from_draws({"difference": risks[0] - risks[1]}, chains=chains)
        return cls(
            difference.draws,
            from_chains=difference.from_chains,
            treatment=names[0],
            outcome=names[1],
            treated=settings[0],
            untreated=settings[1],
            state=state,
            risks=Posterior.from_draws({"treated": risks[0], "untreated": risks[1]}, chains=chains),
            adjusted=tuple(adjusted),
            checks=checks,
            method=method,
        )

    @classmethod
    def _restore(cls, state: State) -> Effect:
        return cls(**state)

    def plot(self) -> Figure:
        """The outcome under each treatment, above the draws of the difference. Intervals are 95%."""
        table, (mean, low, high) = self._table().iloc[1:], self._table().iloc[0]
        with canvas(2, height=1.9) as (figure, (above, below)):
            above.hlines([0, 1], table["low"], table["high"], color=colour(0), linewidth=5, alpha=0.4)
            above.plot(table["mean"], [0, 1], "o", color=colour(0))
            name_rows(above, table.index, 40)
            above.set(xlabel=short(self._measure, 90))
            below.hist(self["difference"], 50, color=colour(1), alpha=0.5)
            below.hlines(0, low, high, color=colour(1), linewidth=5, clip_on=False, zorder=3)
            below.plot(mean, 0, "o", color="white", markeredgecolor=colour(1), clip_on=False, zorder=4)
            below.axvline(0, color=GREY, linestyle="--", linewidth=1)
            below.set(xlabel="difference", yticks=[])
            below.spines["left"].set_visible(False)
        return figure

    @property
    def _measure(self) -> str:
        return f"mean of {self.outcome}" if self.state is None else f"probability of {self.outcome} = {self.state}"

    def _table(self) -> pd.DataFrame:
        names = ["difference", *(f"{self.treatment} set to {label(x)}" for x in (self.treated, self.untreated))]
        table = pd.concat([self.summary(), self.risks.summary()])[["mean", "low", "high"]]
        return table.set_axis(pd.Index(names, name="quantity"))

    def _headline(self) -> str:
        table, scale = self._table(), 1 if self.state is None else 100
        mean, low, high = (f"{'+' * (x > 0)}{number(float(f'{scale * x:.3g}'))}" for x in table.iloc[0])
        treated, untreated = map(number if self.state is None else chance, table["mean"].iloc[1:])
        adjusted = f" It is adjusted for {', '.join(map(str, self.adjusted)) or 'nothing'}."
        return (
            f"Setting {self.treatment} to {label(self.treated)}, rather than {label(self.untreated)}, changes the "
            f"{self._measure} by {mean}{' points' * (scale > 1)} (95% interval {low} to {high}), from {untreated} to "
            f"{treated}.{adjusted}{failures(self.checks)}"
        )

    def _page(self) -> Page:
        text = (
            f"The {self._measure} if every case had one treatment, and if every case had the other. This is a cause's "
            "effect only if the edges point from causes to effects, and no common cause is left out of the network."
        )
        section = Section("Effect", text, self._table(), {"With 95% intervals.": self.plot()})
        title = f"Effect of {self.treatment} on {self.outcome}"
        return Page(title, self._headline(), [section], self.checks, self.method)
