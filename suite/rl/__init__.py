"""Reinforcement learning: tables, features, policy gradients and deep learners behind one ``train``."""

from suite.mdp import Episodes, Policy
from suite.rl.comparison import Comparison, compare
from suite.rl.deep.imported import SB3Policy, from_sb3
from suite.rl.evaluation import Evaluation, evaluate
from suite.rl.features import Aggregation, Fourier, Network, OneHot, Radial, TileCoding
from suite.rl.learners.control import (
    SARSA,
    DoubleQLearning,
    ExpectedSARSA,
    MonteCarloControl,
    QLambda,
    QLearning,
    SARSALambda,
)
from suite.rl.learners.custom import Learner
from suite.rl.learners.deep import A2C, DQN, PPO, SAC, TD3
from suite.rl.learners.gradients import REINFORCE, ActorCritic
from suite.rl.learners.models import ADP, DynaQ, PassiveADP, PosteriorSampling, PrioritizedSweeping
from suite.rl.learners.prediction import TD, LambdaReturn, MonteCarloPrediction, TDLambda
from suite.rl.policies import FunctionPolicy, TablePolicy
from suite.rl.run import Run, train
from suite.rl.schedules import Decay, Ramp

__all__ = [
    "A2C",
    "ADP",
    "DQN",
    "PPO",
    "REINFORCE",
    "SAC",
    "SARSA",
    "TD",
    "TD3",
    "ActorCritic",
    "Aggregation",
    "Comparison",
    "Decay",
    "DoubleQLearning",
    "DynaQ",
    "Episodes",
    "Evaluation",
    "ExpectedSARSA",
    "Fourier",
    "FunctionPolicy",
    "LambdaReturn",
    "Learner",
    "MonteCarloControl",
    "MonteCarloPrediction",
    "Network",
    "OneHot",
    "PassiveADP",
    "Policy",
    "PosteriorSampling",
    "PrioritizedSweeping",
    "QLambda",
    "QLearning",
    "Radial",
    "Ramp",
    "Run",
    "SARSALambda",
    "SB3Policy",
    "TDLambda",
    "TablePolicy",
    "TileCoding",
    "compare",
    "evaluate",
    "from_sb3",
    "train",
]
