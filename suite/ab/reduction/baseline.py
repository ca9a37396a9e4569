"""A metric's level and spread in a past table, for planning."""

import math

from suite.ab.checks import FEWEST_PER_ARM
from suite.ab.design.metric_list import MetricList
from suite.ab.reduction.experiment import Experiment
from suite.ab.reduction.opening import observed
from suite.ab.reduction.question import Question
from suite.core.arguments import fraction
from suite.core.errors import SuiteError, shown
from suite.core.names import label
from suite.data import TableLike


def baseline_of(
    table: TableLike, listed: MetricList, unit: str | None, time: str | None, exposures: TableLike | None
) -> tuple[float, float | None, float]:
    """The first metric's mean, a unit's deviation before covariates (None for a plain rate), and what those save."""
    metrics, covariates = [*listed.metrics.values()], [*listed.covariates.values()]
    caps = {name: fraction(share, "cap") for name, share in listed.settings["cap"].items()}
    unit, time = (None if name is None else label(name) for name in (unit, time))
    question = Question(None, metrics, unit, covariates=covariates, time=time, caps=caps)
    with observed(table, question, exposures) as observations:
        past = Experiment(observations, question).metrics()[0]
    if not past.arms or past.pooled.n < FEWEST_PER_ARM or not past.pooled.variance > 0:
        raise SuiteError(
            f"The past table can't show the spread of {shown(past.name)}: that takes {FEWEST_PER_ARM} observations or "
            "more, which are not all the same."
        )
    spread = None if past.is_binary else math.sqrt(past.pooled.variance / (1 - past.variance_saved))
    return float(past.pooled.mean), spread, past.variance_saved
