"""Bandits that run live, are compared by simulation, and are judged from logs."""

from suite.bandits.evaluation.judging import evaluate
from suite.bandits.evaluation.result import Evaluation
from suite.bandits.ledger.records import Choice, Receipt, StoreUnavailable
from suite.bandits.live import Bandit
from suite.bandits.simulation import Simulation, simulate
from suite.bandits.status import Status
from suite.bandits.strategies.base import Strategy
from suite.bandits.strategies.contextual import LinearThompson, LogisticThompson
from suite.bandits.strategies.greedy import UCB, EpsilonGreedy, Greedy
from suite.bandits.strategies.model import ModelThompson
from suite.bandits.strategies.thompson import Thompson
from suite.bandits.testbeds import (
    BernoulliTestbed,
    DriftingTestbed,
    GaussianTestbed,
    LinearTestbed,
    LogisticTestbed,
    PoissonTestbed,
)

__all__ = [
    "UCB",
    "Bandit",
    "BernoulliTestbed",
    "Choice",
    "DriftingTestbed",
    "EpsilonGreedy",
    "Evaluation",
    "GaussianTestbed",
    "Greedy",
    "LinearTestbed",
    "LinearThompson",
    "LogisticTestbed",
    "LogisticThompson",
    "ModelThompson",
    "PoissonTestbed",
    "Receipt",
    "Simulation",
    "Status",
    "StoreUnavailable",
    "Strategy",
    "Thompson",
    "evaluate",
    "simulate",
]
