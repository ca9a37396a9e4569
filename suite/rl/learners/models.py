"""Learners that build a model."""

from dataclasses import dataclass
from typing import ClassVar

from suite.mdp.policy import PolicyLike
from suite.rl.learners.base import RuleLearner
from suite.rl.learners.control import Controller


@dataclass(frozen=True, kw_only=True, repr=False)
class DynaQ(Controller):
    """Q-learning on each real step, and on steps drawn from the transitions seen so far.

    Args:
        planning: How many drawn steps follow each real one.
        epsilon: The share of steps that explore: a number, a ``Decay`` or a ``Ramp``. The default falls over time.
        behaviour: A fixed policy to follow, instead of acting epsilon-greedily.
        alpha: The step size: a number, a ``Decay`` or a ``Ramp``. The default suits the learner, and falls over time.
        initial: The first estimates: one value, or an array of states by actions.
        features: Must be None, since transitions are counted in a table.

    Examples:
        >>> from suite import mdp, rl
        >>> run = rl.train(rl.DynaQ(), mdp.problems.grid_world("S..G"), steps=2000, rng=0)
        >>> run.start_value
        -3.0
    """

    kind: ClassVar[str] = "rl.DynaQ"
    planning: int = 10


@dataclass(frozen=True, kw_only=True, repr=False)
class PrioritizedSweeping(Controller):
    """Backups in the counted model, of the states whose successors changed most.

    Args:
        planning: The most backups after each step.
        threshold: The least change that is passed on, as a share of the largest reward.
        epsilon: The share of steps that explore: a number, a ``Decay`` or a ``Ramp``. The default falls over time.
        behaviour: A fixed policy to follow, instead of acting epsilon-greedily.
        alpha: Unused, since values come from the counts.
        initial: The first estimates: one value, or an array of states by actions.
        features: Must be None, since transitions are counted in a table.
    """

    kind: ClassVar[str] = "rl.PrioritizedSweeping"
    planning: int = 10
    threshold: float = 1e-5


@dataclass(frozen=True, kw_only=True, repr=False)
class ADP(Controller):
    """Active adaptive dynamic programming: it solves its counted model again after each step.

    Args:
        optimism: The value of an action that has had too few tries. It explores instead of epsilon.
        tries: How many tries an action keeps that value for.
        epsilon: The share of steps that explore: a number, a ``Decay`` or a ``Ramp``. The default falls over time.
        behaviour: A fixed policy to follow, instead of acting epsilon-greedily.
        alpha: Unused, since values come from the counts.
        initial: The first estimates: one value, or an array of states by actions.
        features: Must be None, since transitions are counted in a table.
    """

    kind: ClassVar[str] = "rl.ADP"
    optimism: float | None = None
    tries: int = 10


@dataclass(frozen=True, repr=False)
class PassiveADP(RuleLearner):
    """The values of a fixed policy, in the model that its steps have shown.

    Args:
        policy: The policy to value. The default is uniform or, on a log, the logged frequencies.
        alpha: Unused, since values come from the counts.
        initial: The first estimates: one value, or an array of states by actions.
        features: Must be None, since transitions are counted in a table.
    """

    kind: ClassVar[str] = "rl.PassiveADP"
    policy: PolicyLike | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class PosteriorSampling(RuleLearner):
    """Thompson sampling for MDPs: it draws a model from its posterior, and acts best for that.

    Transitions are Dirichlet, and mean rewards are normal about 0.

    Args:
        period: The most steps between draws. Each episode also starts with one.
        reward_scale: The prior's size of a reward. A larger reward that is seen takes its place.
        alpha: Unused, since values come from the counts.
        initial: The first estimates: one value, or an array of states by actions.
        features: Must be None, since transitions are counted in a table.
    """

    kind: ClassVar[str] = "rl.PosteriorSampling"
    period: int = 100
    reward_scale: float = 1.0
