"""Learners of a fixed policy's values."""

from dataclasses import dataclass
from typing import ClassVar

from suite.mdp.policy import PolicyLike
from suite.rl.learners.base import RuleLearner


@dataclass(frozen=True, repr=False)
class Predictor(RuleLearner):
    """It learns the state values of ``policy``, which is uniform by default, or on a log the logged one."""

    policy: PolicyLike | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class MonteCarloPrediction(Predictor):
    """State values as averages of returns: direct utility estimation or, with features, gradient Monte Carlo.

    Args:
        policy: The policy to value. The default is uniform or, on a log, the logged frequencies.
        first_visit: Whether only an episode's first visit counts. With features, every visit does.
        behaviour: Another policy to follow, which must cover ``policy``. Steps are then weighted by importance.
        sampling: 'weighted' or 'ordinary' importance sampling, where it learns off-policy.
        alpha: The step size: a number, a ``Decay`` or a ``Ramp``. The default suits the learner, and falls over time.
        initial: The first estimates: one value, or the weights themselves.
        features: What stands in for a table, such as ``TileCoding()`` or your own function from a state to a vector.
    """

    kind: ClassVar[str] = "rl.MonteCarloPrediction"
    first_visit: bool = True
    behaviour: PolicyLike | None = None
    sampling: str = "weighted"


@dataclass(frozen=True, kw_only=True, repr=False)
class TD(Predictor):
    """State values by n-step TD, which is TD(0) by default and semi-gradient with features.

    Args:
        policy: The policy to value. The default is uniform or, on a log, the logged frequencies.
        n: How many rewards an update waits for.
        behaviour: Another policy to follow, which must cover ``policy``. Steps are then weighted by importance.
        alpha: The step size: a number, a ``Decay`` or a ``Ramp``. The default suits the learner, and falls over time.
        initial: The first estimates: one value, or the weights themselves.
        features: What stands in for a table, such as ``TileCoding()`` or your own function from a state to a vector.

    Examples:
        >>> from suite import mdp, rl
        >>> run = rl.train(rl.TD(), mdp.problems.random_walk(), steps=20_000, rng=0)
        >>> round(run.value(3), 1)
        0.5
    """

    kind: ClassVar[str] = "rl.TD"
    n: int = 1
    behaviour: PolicyLike | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class TDLambda(Predictor):
    """State values by TD with eligibility traces.

    Args:
        policy: The policy to value. The default is uniform or, on a log, the logged frequencies.
        lam: From 0, for one-step updates, to 1, for Monte Carlo returns.
        traces: 'replacing' or 'accumulating'.
        alpha: The step size: a number, a ``Decay`` or a ``Ramp``. The default suits the learner, and falls over time.
        initial: The first estimates: one value, or the weights themselves.
        features: What stands in for a table, such as ``TileCoding()`` or your own function from a state to a vector.
    """

    kind: ClassVar[str] = "rl.TDLambda"
    lam: float = 0.8
    traces: str = "replacing"


@dataclass(frozen=True, kw_only=True, repr=False)
class LambdaReturn(Predictor):
    """The forward view: after each episode, every state's value moves toward its lambda-return.

    Args:
        policy: The policy to value. The default is uniform or, on a log, the logged frequencies.
        lam: From 0, for one-step updates, to 1, for Monte Carlo returns.
        alpha: The step size: a number, a ``Decay`` or a ``Ramp``. The default suits the learner, and falls over time.
        initial: The first estimates: one value, or the weights themselves.
        features: What stands in for a table, such as ``TileCoding()`` or your own function from a state to a vector.
    """

    kind: ClassVar[str] = "rl.LambdaReturn"
    lam: float = 0.8
