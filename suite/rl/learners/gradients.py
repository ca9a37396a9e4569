"""Policy-gradient learners."""

from dataclasses import dataclass
from typing import ClassVar

from suite.rl.gym_spaces import Space
from suite.rl.learners.base import RuleLearner
from suite.rl.schedules import Schedule


@dataclass(frozen=True, kw_only=True, repr=False)
class PolicyGradient(RuleLearner):
    """It learns a softmax policy, or a Gaussian one for continuous actions."""

    actor_alpha: Schedule | None = None
    normalise: bool = True
    entropy: Schedule | None = None

    def _listing(self, seen: Space, done: Space) -> tuple[bool, bool]:
        lists_states = super()._listing(seen, done)[0]
        return lists_states, lists_states or not done.has_box


@dataclass(frozen=True, kw_only=True, repr=False)
class REINFORCE(PolicyGradient):
    """Monte Carlo policy gradient, for a softmax policy or, with continuous actions, a Gaussian one.

    Args:
        baseline: Whether to subtract learned state values from the returns.
        patience: The steps of an episode after which updates look one step ahead. None is the textbook method.
        actor_alpha: The policy's step size: a number, a ``Decay`` or a ``Ramp``. The default falls over time.
        normalise: Whether to divide advantages by their running size, so that ``actor_alpha`` has no unit.
        entropy: The weight of a bonus for keeping a softmax random. The default fades, and is 0 without ``normalise``.
        alpha: The step size of the learned values, in the same forms.
        initial: The first estimates: one value, or the weights themselves.
        features: What stands in for a table, such as ``TileCoding()`` or your own function from a state to a vector.
    """

    kind: ClassVar[str] = "rl.REINFORCE"
    baseline: bool = True
    patience: int | None = 50


@dataclass(frozen=True, kw_only=True, repr=False)
class ActorCritic(PolicyGradient):
    """One-step actor-critic, for a softmax policy or, with continuous actions, a Gaussian one.

    Args:
        critic: Whether it learns 'state' or 'action' values. The second needs discrete actions.
        lam: Above 0, and up to 1, it adds eligibility traces.
        actor_alpha: The policy's step size: a number, a ``Decay`` or a ``Ramp``. The default falls over time.
        normalise: Whether to divide advantages by their running size, so that ``actor_alpha`` has no unit.
        entropy: The weight of a bonus for keeping a softmax random. The default fades, and is 0 without ``normalise``.
        alpha: The step size of the learned values, in the same forms.
        initial: The first estimates: one value, or the weights themselves.
        features: What stands in for a table, such as ``TileCoding()`` or your own function from a state to a vector.

    Examples:
        >>> from suite import mdp, rl
        >>> run = rl.train(rl.ActorCritic(), mdp.problems.grid_world("S..G"), steps=2000, rng=0)
        >>> run.policy((0, 2), rng=0)
        'right'
    """

    kind: ClassVar[str] = "rl.ActorCritic"
    critic: str = "state"
    lam: float = 0.0
