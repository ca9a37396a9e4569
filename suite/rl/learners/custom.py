"""Learners written in plain Python."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from suite.core.arrays import Array
from suite.core.errors import SuiteError
from suite.core.saving import State
from suite.rl.learners.base import Trainable
from suite.rl.schedules import Schedule


class Learner(Trainable):
    """Subclass this for a tabular learner of your own. States and actions are positions, and it runs interpreted.

    Write ``observe``, and ``start`` or ``act`` if you need them. Training works on a copy.

    Attributes:
        epsilon: The share of steps that explore, where ``act`` leaves the choice. The default falls over time.
        initial: The first entries of ``q``.
        q: In training, an array of states by actions, whose best actions become the policy.
        discount: In training, the problem's discount.
        rng: In training, a generator that the run's seed determines.

    Examples:
        >>> from suite import mdp, rl
        >>> class Latest(rl.Learner):
        ...     def observe(self, state, action, reward, next_state, terminated, truncated):
        ...         self.q[state, action] = reward + (not terminated) * self.discount * self.q[next_state].max()
        >>> rl.train(Latest(), mdp.problems.grid_world("S..G"), steps=500, rng=0).start_value
        -3.0
    """

    kind: ClassVar[str] = ""
    epsilon: Schedule | None = None
    initial: ArrayLike = 0.0
    q: Array
    discount: float
    rng: np.random.Generator

    def start(self) -> None:
        """Called once, before the first step."""

    def act(self, state: int, legal: Array) -> int | None:
        """Choose an action.

        Args:
            state: The state's position.
            legal: Whether the state has each action.

        Returns:
            The position of a legal action, or None to act epsilon-greedily on ``q``.
        """
        return None

    def observe(
        self, state: int, action: int, reward: float, next_state: int, terminated: bool, truncated: bool
    ) -> None:
        """Learn from one step.

        Args:
            state: The position of the state that the step began in.
            action: The position of the action taken.
            reward: What the step paid.
            next_state: The position of the state that followed.
            terminated: Whether nothing follows, so that the next state has no value.
            truncated: Whether the episode was cut here, though more could follow.

        Raises:
            SuiteError: The subclass didn't write this method.
        """
        raise SuiteError(f"{type(self).__name__} needs an observe method.")

    def _state(self) -> State:
        raise SuiteError("Can't save a learner of your own, since saved files hold no code. Save run.policy instead.")
