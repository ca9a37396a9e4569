"""Learners of action values."""

from dataclasses import dataclass
from typing import ClassVar

from suite.mdp.policy import PolicyLike
from suite.rl.learners.base import RuleLearner
from suite.rl.schedules import Schedule


@dataclass(frozen=True, kw_only=True, repr=False)
class Controller(RuleLearner):
    """It acts epsilon-greedily, or by a fixed ``behaviour``."""

    epsilon: Schedule | None = None
    behaviour: PolicyLike | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class SARSA(Controller):
    """n-step SARSA, which learns the action values of the policy that it follows.

    Args:
        n: How many rewards an update waits for.
        off_policy: Whether to learn about the greedy policy instead of the one that is followed.
        policy: A fixed policy to learn about instead.
        epsilon: The share of steps that explore: a number, a ``Decay`` or a ``Ramp``. The default falls over time.
        behaviour: A fixed policy to follow, instead of acting epsilon-greedily.
        alpha: The step size: a number, a ``Decay`` or a ``Ramp``. The default suits the learner, and falls over time.
        initial: The first estimates: one value, or the weights themselves.
        features: What stands in for a table, such as ``TileCoding()`` or your own function from a state to a vector.

    Examples:
        >>> from suite import mdp, rl
        >>> run = rl.train(rl.SARSA(), mdp.problems.grid_world("S..G"), steps=2000, rng=0)
        >>> run.start_value
        -3.0
    """

    kind: ClassVar[str] = "rl.SARSA"
    n: int = 1
    off_policy: bool = False
    policy: PolicyLike | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class ExpectedSARSA(SARSA):
    """SARSA that averages over the last action.

    Args:
        n: How many rewards an update waits for.
        off_policy: Whether to learn about the greedy policy instead of the one that is followed.
        policy: A fixed policy to learn about instead.
        epsilon: The share of steps that explore: a number, a ``Decay`` or a ``Ramp``. The default falls over time.
        behaviour: A fixed policy to follow, instead of acting epsilon-greedily.
        alpha: The step size: a number, a ``Decay`` or a ``Ramp``. The default suits the learner, and falls over time.
        initial: The first estimates: one value, or the weights themselves.
        features: What stands in for a table, such as ``TileCoding()`` or your own function from a state to a vector.
    """

    kind: ClassVar[str] = "rl.ExpectedSARSA"


@dataclass(frozen=True, kw_only=True, repr=False)
class QLearning(Controller):
    """One-step Q-learning, which learns the greedy policy's action values whatever it follows.

    Args:
        epsilon: The share of steps that explore: a number, a ``Decay`` or a ``Ramp``. The default falls over time.
        behaviour: A fixed policy to follow, instead of acting epsilon-greedily.
        alpha: The step size: a number, a ``Decay`` or a ``Ramp``. The default suits the learner, and falls over time.
        initial: The first estimates: one value, or the weights themselves.
        features: What stands in for a table, such as ``TileCoding()`` or your own function from a state to a vector.

    Examples:
        >>> from suite import mdp, rl
        >>> run = rl.train(rl.QLearning(), mdp.problems.grid_world("S..G"), steps=2000, rng=0)
        >>> run.start_value
        -3.0
    """

    kind: ClassVar[str] = "rl.QLearning"


@dataclass(frozen=True, kw_only=True, repr=False)
class DoubleQLearning(Controller):
    """Q-learning with two estimates, which removes the upward bias of a maximum.

    Args:
        epsilon: The share of steps that explore: a number, a ``Decay`` or a ``Ramp``. The default falls over time.
        behaviour: A fixed policy to follow, instead of acting epsilon-greedily.
        alpha: The step size: a number, a ``Decay`` or a ``Ramp``. The default suits the learner, and falls over time.
        initial: The first estimates: one value, or the weights themselves.
        features: What stands in for a table, such as ``TileCoding()`` or your own function from a state to a vector.
    """

    kind: ClassVar[str] = "rl.DoubleQLearning"


@dataclass(frozen=True, kw_only=True, repr=False)
class SARSALambda(Controller):
    """SARSA with eligibility traces.

    Args:
        lam: From 0, for one-step updates, to 1, for Monte Carlo returns.
        traces: 'replacing' or 'accumulating'.
        epsilon: The share of steps that explore: a number, a ``Decay`` or a ``Ramp``. The default falls over time.
        behaviour: Refused where there is a choice of actions, since it learns about the policy that it follows.
        alpha: The step size: a number, a ``Decay`` or a ``Ramp``. The default suits the learner, and falls over time.
        initial: The first estimates: one value, or the weights themselves.
        features: What stands in for a table, such as ``TileCoding()`` or your own function from a state to a vector.
    """

    kind: ClassVar[str] = "rl.SARSALambda"
    lam: float = 0.9
    traces: str = "replacing"


@dataclass(frozen=True, kw_only=True, repr=False)
class QLambda(Controller):
    """Q-learning with eligibility traces.

    Args:
        lam: From 0, for one-step updates, to 1, for Monte Carlo returns.
        variant: 'watkins' cuts the traces after a non-greedy action. 'peng' and 'naive' don't.
        traces: 'replacing' or 'accumulating'.
        epsilon: The share of steps that explore: a number, a ``Decay`` or a ``Ramp``. The default falls over time.
        behaviour: A fixed policy to follow, instead of acting epsilon-greedily.
        alpha: The step size: a number, a ``Decay`` or a ``Ramp``. The default suits the learner, and falls over time.
        initial: The first estimates: one value, or the weights themselves.
        features: What stands in for a table, such as ``TileCoding()`` or your own function from a state to a vector.
    """

    kind: ClassVar[str] = "rl.QLambda"
    lam: float = 0.8
    variant: str = "watkins"
    traces: str = "replacing"


@dataclass(frozen=True, kw_only=True, repr=False)
class MonteCarloControl(Controller):
    """Action values from whole episodes. By default it is on-policy, with a soft policy.

    Args:
        first_visit: Whether only an episode's first visit counts. With features, every visit does.
        exploring_starts: Whether episodes begin with any state and action, which needs an MDP.
        off_policy: Whether to learn about the greedy policy, by importance sampling.
        sampling: 'weighted' or 'ordinary' importance sampling, where it learns off-policy.
        leak: The weight of a one-step update where the importance weight is 0. The textbook method has 0.
        patience: The steps of an episode after which updates look one step ahead. None is the textbook method.
        epsilon: The share of steps that explore: a number, a ``Decay`` or a ``Ramp``. The default falls over time.
        behaviour: A fixed policy to follow, instead of acting epsilon-greedily.
        alpha: The step size: a number, a ``Decay`` or a ``Ramp``. The default suits the learner, and falls over time.
        initial: The first estimates: one value, or the weights themselves.
        features: What stands in for a table, such as ``TileCoding()`` or your own function from a state to a vector.
    """

    kind: ClassVar[str] = "rl.MonteCarloControl"
    first_visit: bool = True
    exploring_starts: bool = False
    off_policy: bool = False
    sampling: str = "weighted"
    leak: float = 0.2
    patience: int | None = 30
