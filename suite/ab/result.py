"""The result of one experiment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from suite.ab.checks import standard_checks
from suite.ab.comparison import relative
from suite.ab.design import Design
from suite.ab.metric import Metric
from suite.ab.reading import Reading
from suite.ab.segments import Segmentation
from suite.ab.verdict import Verdict, decide
from suite.core.checks import Check
from suite.core.errors import SuiteError
from suite.core.posterior import Posterior
from suite.report import Page, Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class ExperimentResult(Result):
    """The ``verdict``, the ``checks`` and the figures behind them. ``history`` is there when ``time`` was given."""

    kind: ClassVar[str] = "ab.ExperimentResult"
    verdict: Verdict
    checks: tuple[Check, ...]
    metrics: tuple[Metric, ...]
    design: Design
    rows: list[dict[str, Any]]
    by_difference: tuple[str, ...] = ()  # Metrics whose control may be zero, so that a lift means little.
    source: str = ""
    history: pd.DataFrame | None = None
    segmentation: Segmentation | None = None
    fitted: Posterior | None = None

    @classmethod
    def of(
        cls,
        metrics: Sequence[Metric],
        design: Design,
        checks: Sequence[Check] = (),
        split: Check | None = None,
        **extras: Any,
    ) -> ExperimentResult:
        """Compare the arms, run the standard checks and decide."""
        readings = [Reading(metric, design) for metric in metrics]
        every_check = (*standard_checks(metrics, design, split), *checks)
        rows = [row for reading in readings for row in reading.rows]
        near_zero = tuple(reading.metric.name for reading in readings if reading.by_difference)
        return cls(decide(readings, every_check), every_check, tuple(metrics), design, rows, near_zero, **extras)

    @property
    def control(self) -> Any:
        """The arm that the others are measured against."""
        return self.design.arms[0]

    @property
    def variance_saved(self) -> dict[str, float]:
        """The share of each metric's variance that the covariates removed."""
        return {metric.name: metric.variance_saved for metric in self.metrics}

    @property
    def segments(self) -> pd.DataFrame:
        """A row per metric, arm and segment, with the raw and the pooled effect."""
        if self.segmentation is None:
            raise SuiteError("This result has no segments. Pass by='column' to ab.analyze.")
        segments = self.segmentation.table.copy()
        if self.verdict.outcome == "invalid":
            segments["outcome"] = "invalid"
        return segments

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """One row per metric and arm. Lift is relative to the control: 0.05 is +5%."""
        if level == 0.95:
            return pd.DataFrame(self.rows)
        return pd.DataFrame([row for metric in self.metrics for row in Reading(metric, self.design, level).rows])

    @cached_property
    def posterior(self) -> Posterior:
        """Draws of each metric's mean in each arm, and of each other arm's lift (as ``<metric>_lift``)."""
        if self.fitted is not None:
            return self.fitted
        rng, arms = np.random.default_rng(self.design.seed), self.design.arms
        means = {metric.name: metric.sample(self.design, rng) for metric in self.metrics}
        effects = {
            f"{name}_difference" if name in self.by_difference else f"{name}_lift": (
                x[:, 1:] - x[:, :1] if name in self.by_difference else relative(x[:, 1:], x[:, :1])
            )
            for name, x in means.items()
        }
        treatments = Posterior.from_draws(effects, {"treatment": arms[1:]}).draws
        levels = Posterior.from_draws(
            {name + "_value" * (name in treatments): x for name, x in means.items()}, {"arm": arms}
        )
        return Posterior(levels.draws.merge(treatments), {}, self.fitted is not None)

    def to_arviz(self) -> Any:
        """The posterior draws, in the installed ArviZ's own container."""
        return self.posterior.to_arviz()

    def plot(self) -> Figure:
        """Each arm's effect on each metric, with its 95% interval."""
        from suite.ab import plots

        return plots.effects(self)

    def plot_segments(self, metric: str | None = None) -> Figure:
        """A forest plot of raw and pooled effects, for the first metric by default."""
        from suite.ab import plots

        return plots.forest(self, metric or self.metrics[0].name)

    def plot_history(self, metric: str | None = None) -> Figure:
        """The effect and the verdict day by day, for the first metric by default."""
        from suite.ab import plots

        return plots.history(self, metric or self.metrics[0].name)

    def _headline(self) -> str:
        return "\n".join([self.verdict.text, *(f"! {check.message}" for check in self.checks if not check.passed)])

    def _table(self) -> pd.DataFrame:
        from suite.ab.page import readable

        return readable(self)

    def _page(self) -> Page:
        from suite.ab.page import page

        return page(self)
