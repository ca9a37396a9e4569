"""Experiments: from a table, counts or summaries to checks, a comparison of the arms and a verdict."""

from suite.ab.analysis.custom import compare_models, from_model
from suite.ab.analysis.many import analyze_many, learn_prior
from suite.ab.analysis.summaries import from_counts, from_summary
from suite.ab.analysis.tables import analyze
from suite.ab.design.events import EventMetric
from suite.ab.design.lift_prior import LiftPrior
from suite.ab.many_results import ManyResults
from suite.ab.planning import Plan, plan
from suite.ab.result import ExperimentResult
from suite.ab.verdict.decision import Verdict

__all__ = [
    "EventMetric",
    "ExperimentResult",
    "LiftPrior",
    "ManyResults",
    "Plan",
    "Verdict",
    "analyze",
    "analyze_many",
    "compare_models",
    "from_counts",
    "from_model",
    "from_summary",
    "learn_prior",
    "plan",
]
