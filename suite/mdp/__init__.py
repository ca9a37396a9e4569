"""Markov decision processes: models, policies, episodes and planning."""

from suite.mdp import problems
from suite.mdp.episodes import Episodes
from suite.mdp.logs import FeatureImprovement, LogEstimate, PolicyImprovement, evaluate_from_log, from_log
from suite.mdp.offline.feature_policy import FeaturePolicy
from suite.mdp.policy import Policy
from suite.mdp.process import MDP
from suite.mdp.simulation import simulate
from suite.mdp.solution import Solution, evaluate, solve

__all__ = [
    "MDP",
    "Episodes",
    "FeatureImprovement",
    "FeaturePolicy",
    "LogEstimate",
    "Policy",
    "PolicyImprovement",
    "Solution",
    "evaluate",
    "evaluate_from_log",
    "from_log",
    "problems",
    "simulate",
    "solve",
]
