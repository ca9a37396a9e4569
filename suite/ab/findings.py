"""What an analysis found, as plain data, and the comparisons and draws that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from suite.ab.comparison.contrast import Contrast, spelled_change
from suite.ab.comparison.engines import relative
from suite.ab.comparison.segments import Segmentation
from suite.ab.design.options import Design
from suite.ab.metrics import Metric
from suite.ab.posteriors.means import draw_means, shared_level, variable_names
from suite.ab.verdict.decision import Verdict
from suite.ab.verdict.scorecard import outcomes
from suite.core.checks import Check
from suite.core.errors import NotApplicable
from suite.core.names import Label
from suite.core.posterior import Posterior


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """The fields of an ``ExperimentResult``, which describes them."""

    verdict: Verdict
    checks: tuple[Check, ...]
    metrics: tuple[Metric, ...]
    design: Design
    rows: list[dict[str, Any]]
    by_difference: tuple[str, ...] = ()
    source: str = ""
    history: pd.DataFrame | None = None
    segmentation: Segmentation | None = None
    fitted: Posterior | None = None
    outcomes: tuple[str, ...] = ()

    @property
    def control(self) -> Label:
        """The arm that the others are measured against."""
        return self.design.arms[0]

    @property
    def variance_saved(self) -> dict[str, float]:
        """The share of each metric's variance that the covariates removed."""
        return {metric.name: metric.variance_saved for metric in self.metrics}

    @property
    def waiting(self) -> dict[str, int]:
        """For each metric, the units that don't count yet because their window is still open."""
        return {metric.name: sum(metric.waiting.values()) for metric in self.metrics}

    @cached_property
    def _cells(self) -> list[dict[str, Any]]:
        """The treatments' rows, each with its outcome on the scorecard."""
        rows = [row for row in self.rows if row["arm"] != self.control]
        if self.verdict.outcome == "invalid":
            return [row | {"outcome": "invalid"} for row in rows]
        found = self.outcomes or outcomes([Contrast(metric, self.design) for metric in self.metrics], self.checks)
        return [row | {"outcome": outcome} for row, outcome in zip(rows, found, strict=True)]

    @property
    def segments(self) -> pd.DataFrame:
        """A row per metric, arm and segment, with the raw and the pooled effect."""
        if self.segmentation is None:
            raise NotApplicable("This result has no segments. Pass by='column' to ab.analyze.")
        segments = self.segmentation.table.copy()
        if self.verdict.outcome == "invalid":
            segments["outcome"] = "invalid"
        return segments


def scorecard_grid(found: Findings) -> dict[str, list[tuple[str, str]]]:
    """By metric, each treatment's cell in words, and its outcome."""
    metrics, grid = {metric.name: metric for metric in found.metrics}, dict[str, list[tuple[str, str]]]()
    for cell in found._cells:
        name, outcome = cell["metric"], cell["outcome"]
        effect = spelled_change(cell, metrics[name], name in found.by_difference)
        grid.setdefault(name, []).append((effect if outcome == "undecided" else f"{effect} {outcome}", outcome))
    return grid


def contrasts(
    metrics: Sequence[Metric], design: Design, by_difference: Sequence[str], fitted: Posterior | None, level: float
) -> list[Contrast]:
    """Each metric's arms compared, by PyMC's draws if that is the engine."""
    return [
        Contrast(metric, design, level, draws=fitted[name] if fitted and design.engine == "pymc" else None)
        for metric, (name, _) in zip(metrics, variable_names(metrics, by_difference), strict=True)
    ]


def draws_of(found: Findings) -> Posterior:
    """The draws that the summary rests on, or else independent ones."""
    if found.fitted is not None:
        return found.fitted
    rng, design, levels, effects = np.random.default_rng(found.design.seed), found.design, {}, {}
    for metric, (name, effect) in zip(found.metrics, variable_names(found.metrics, found.by_difference), strict=True):
        x = draw_means(metric, design, rng)
        if metric.level_variance:
            slopes, rest = shared_level(metric, design, x)
            x += ((x - x.mean(axis=0)) @ slopes + rest * rng.standard_normal(len(x)))[:, None]
        levels[name] = x
        effects[effect] = x[:, 1:] - x[:, :1] if metric.name in found.by_difference else relative(x[:, 1:], x[:, :1])
    treatments = Posterior.from_draws(effects, {"treatment": design.arms[1:]})
    return Posterior(Posterior.from_draws(levels, {"arm": design.arms}).draws.merge(treatments.draws))
