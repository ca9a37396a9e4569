"""Bandits that run live, are compared by simulation, and are judged from logs."""

from suite.bandits.evaluation.result import Evaluation, evaluate
from suite.bandits.ledger.base import Choice, Receipt
from suite.bandits.live import Bandit
from suite.bandits.simulation import Simulation, simulate
from suite.bandits.status import Status
from suite.bandits.strategies.base import Strategy
from suite.bandits.strategies.greedy import UCB, EpsilonGreedy, Greedy
from suite.bandits.strategies.model import ModelThompson
from suite.bandits.strategies.thompson import LinearThompson, Thompson
from suite.bandits.testbeds import BernoulliTestbed, DriftingTestbed, GaussianTestbed, LinearTestbed, PoissonTestbed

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
    "ModelThompson",
    "PoissonTestbed",
    "Receipt",
    "Simulation",
    "Status",
    "Strategy",
    "Thompson",
    "evaluate",
    "simulate",
]
