"""The result of one experiment."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from suite.ab import page, plots
from suite.ab.findings import Findings, contrasts, draws_of
from suite.core.checks import failures
from suite.core.posterior import Posterior
from suite.core.saving import State
from suite.report import Page, Result

if TYPE_CHECKING:
    import arviz as az
    import xarray as xr
    from matplotlib.figure import Figure

    from suite.core._pymc import pm

MOST_PRINTED = 40  # Rows of the summary. A longer one would be cut short, so the scorecard's grid stands in for it.


@dataclass(frozen=True, eq=False, repr=False)
class ExperimentResult(Findings, Result):
    """An experiment's verdict, its checks, and the figures behind them.

    Attributes:
        verdict: The decision, with its evidence.
        checks: Every check that was run. The first is of the arms' sizes.
        metrics: Each metric's statistics in every arm. The first decides.
        design: The checked options.
        rows: The rows of ``summary()``, as dicts.
        by_difference: The metrics whose control may be zero, so that a lift means little.
        source: Where the data came from, for the report.
        history: The summary and the outcome as of each day, with ``time``, for the metrics that can be replayed.
        segmentation: The segments' table and draws, if ``by`` was given.
        fitted: The sampler's or the user's draws, if the summary rests on them.
        outcomes: The scorecard's outcomes in order, if it has several. Use ``scorecard()``.

    Examples:
        >>> from suite import ab
        >>> result = ab.from_counts({"A": (100, 1000), "B": (160, 1000)})
        >>> result.verdict.winner, result.summary()["lift"].round(1).tolist()
        ('B', [0.0, 0.6])
    """

    kind: ClassVar[str] = "ab.ExperimentResult"
    _model: pm.Model | None = field(default=None, kw_only=True)  # The user's own. A saved file holds no code.

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Each arm against the control.

        Args:
            level: The probability that each equal-tailed interval holds, between 0 and 1.

        Returns:
            A row per metric and arm, with ``n``, ``mean``, the ``lift`` (0.05 is +5%) and the ``difference`` with their
            ``_low`` and ``_high`` ends, ``p_beats_control``, ``p_best`` and ``expected_loss``.

        Raises:
            SuiteError: If ``level`` is not between 0 and 1.
        """
        return pd.DataFrame(self._rows_at(level))

    def _rows_at(self, level: float) -> list[dict[str, Any]]:
        if level == 0.95:
            return self.rows
        return [
            row for x in contrasts(self.metrics, self.design, self.by_difference, self.fitted, level) for row in x.rows
        ]

    def scorecard(self) -> pd.DataFrame:
        """Each treatment's outcome on each metric. The chance of any false finding among them is at most ``alpha``.

        So a cell needs more evidence than the verdict, which rests on one metric.

        Returns:
            A row per metric and treatment, with the ``lift``, the ``lift_low`` and ``lift_high`` ends of its own 95%
            interval, and the ``outcome``: 'better', 'worse' or 'undecided', or 'invalid' if the verdict is. Higher is
            taken as better, except for the metrics in ``lower_is_better``.

        Examples:
            >>> from suite import ab
            >>> counts = {"bought": {"A": (100, 1000), "B": (170, 1000)}, "left": {"A": (50, 1000), "B": (52, 1000)}}
            >>> ab.from_counts(counts).scorecard()["outcome"].tolist()
            ['better', 'undecided']
        """
        return pd.DataFrame(self._cells, columns=["metric", "arm", "lift", "lift_low", "lift_high", "outcome"])

    @cached_property
    def posterior(self) -> Posterior:
        """Draws of each metric's mean in each arm, and of each other arm's lift (as ``<metric>_lift``)."""
        return draws_of(self)

    def to_arviz(self) -> az.InferenceData | xr.DataTree:
        """The draws of ``posterior``, in the installed ArviZ's own container."""
        return self.posterior.to_arviz()

    def to_pymc(self) -> pm.Model:
        """A PyMC model whose posterior is this result's, built on its sufficient statistics.

        Returns:
            A ``pm.Model`` with the variables of ``posterior``, in whose names a slash becomes ' per '. Segments add
            ``segment_mean``, ``segment_spread`` and ``segment_difference``. A result of ``from_model`` gives your own
            model or, if it was loaded or made from draws, one that resamples its draws.

        Examples:
            >>> from suite import ab
            >>> sorted(ab.from_counts({"A": (100, 1000), "B": (160, 1000)}).to_pymc().named_vars)
            ['conversion', 'conversion::successes', 'conversion_lift']
        """
        from suite.ab.posteriors.pymc_model import model_of

        segments = self.segmentation.table if self.segmentation else None
        return self._model or model_of(self.metrics, self.design, self.by_difference, segments)

    def plot(self) -> Figure:
        """Each arm's effect on each metric, with its 95% interval."""
        return plots.effects(self, self.metrics)

    def plot_scorecard(self) -> Figure:
        """The scorecard as a coloured grid, for the first 200 metrics and 12 treatments."""
        return plots.scorecard(self)

    def plot_segments(self, metric: str | None = None) -> Figure:
        """A forest plot of raw and pooled effects, for the 40 largest segments and the first 6 arms.

        Args:
            metric: The metric to show. The default is the first.

        Returns:
            A Matplotlib figure.

        Raises:
            NotApplicable: If the analysis had no ``by``.
            SuiteError: If the metric is unknown.
        """
        return plots.forest(self, metric or self.metrics[0].name)

    def plot_history(self, metric: str | None = None) -> Figure:
        """The effect and the verdict day by day, for the first 10 arms.

        Args:
            metric: The metric to show. The default is the first.

        Returns:
            A Matplotlib figure.

        Raises:
            NotApplicable: If the analysis had no ``time``, or the metric can't be replayed.
            SuiteError: If the metric is unknown.
        """
        return plots.history(self, metric or self.metrics[0].name)

    def _headline(self) -> str:
        return self.verdict.text + failures(self.checks, "\n! ")

    @property
    def _prints_grid(self) -> bool:
        return len(self.rows) > MOST_PRINTED and len(self.metrics) > 1

    def _table(self) -> pd.DataFrame:
        return page.readable_scorecard(self) if self._prints_grid else page.readable(self)

    def __repr__(self) -> str:
        if not self._prints_grid:
            return super().__repr__()
        return f"{self._headline()}\n{page.scorecard_legend(self)}\n{self._table().to_string(index=False)}"

    def _page(self) -> Page:
        return page.page(self)

    def _state(self) -> State:
        return {name: value for name, value in super()._state().items() if name != "_model"}

    def __getstate__(self) -> State:
        return self._state()  # A result may come back from a worker process, and a PyMC model doesn't pickle.
