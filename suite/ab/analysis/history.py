"""The experiment as it stood at the end of each day."""

from dataclasses import replace

import numpy as np
import pandas as pd

from suite.ab.checks import standard_checks
from suite.ab.comparison.contrast import Contrast
from suite.ab.design.options import Design
from suite.ab.reduction.allocation import Allocation
from suite.ab.reduction.experiment import Experiment
from suite.ab.verdict.decision import decide
from suite.core.errors import SuiteError
from suite.core.progress import tracked

MOST_LOOKS = 120


def day_by_day(experiment: Experiment, allocation: Allocation, design: Design) -> pd.DataFrame | None:
    """The summary's rows and the verdict for each day on which every arm had data for the metrics that decide.

    Only the last day can be a planned look, so the earlier ones are judged by the sequential rule.
    """
    deciding = {experiment.formulas[0].name, *design.guardrails}
    if not deciding <= {formula.name for formula in experiment.replayed}:
        return None
    days = allocation.days
    looks = np.unique(np.linspace(0, len(days) - 1, MOST_LOOKS).round().astype(int)).tolist()
    rows: list[dict[str, object]] = []
    for look, everything in zip(tracked(looks, "Replaying the days"), experiment.up_to(looks), strict=True):
        # A ready model would need its sampler for each day.
        metrics = [replace(x, model="") for x in everything if all(map(x.size, design.arms))]
        if deciding <= {metric.name for metric in metrics}:
            that_day = replace(design, planned=design.planned and look == looks[-1])
            contrasts = [Contrast(metric, that_day) for metric in metrics]
            checks = standard_checks(metrics, that_day, allocation.up_to(look).check())
            verdict = decide(contrasts, [*checks, *experiment.checks])
            day = days[look] if isinstance(days[look], int) else pd.Timestamp(days[look])
            judged = {"outcome": verdict.outcome, "leader": verdict.leader}
            rows += [{"day": day, **row, **judged} for contrast in contrasts for row in contrast.rows]
    if not rows:
        raise SuiteError("Some arm has no rows with a date, so there is no day on which to compare the arms.")
    return pd.DataFrame(rows)
