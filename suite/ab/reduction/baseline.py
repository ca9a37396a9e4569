"""A metric's level and spread in a past table, for planning."""

from collections.abc import Sequence

from suite.ab.metrics import Metric
from suite.ab.reduction.experiment import Experiment
from suite.ab.reduction.opening import observed
from suite.ab.reduction.question import Question
from suite.core.errors import SuiteError, shown
from suite.data import TableLike


def baseline_of(table: TableLike, metric: str, unit: str | None, covariates: Sequence[str]) -> Metric:
    """The metric with all the rows as one arm, clustered and adjusted as an analysis would have it."""
    question = Question(None, [metric], unit, covariates=covariates)
    with observed(table, question) as observations:
        (found,) = Experiment(observations, question).metrics()
    if sum(map(found.size, found.arms)) < 2:
        raise SuiteError(f"A baseline needs two or more observations of {shown(metric)}.")
    return found
