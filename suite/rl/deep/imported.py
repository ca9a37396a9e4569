"""``rl.from_sb3``."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from copy import copy
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from gymnasium import spaces

from suite.core.arrays import Array
from suite.core.errors import NotApplicable, SuiteError, shown
from suite.core.files import FilePath
from suite.mdp.environment import Environment
from suite.rl.deep.networks import batch_of
from suite.rl.gym_spaces import MISFIT
from suite.rl.inputs import Inputs
from suite.rl.masks import SeenMasks
from suite.rl.policies import UntabledPolicy
from suite.rl.spaces import Task, task_of

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm


class SB3Policy(UntabledPolicy):
    """A Stable-Baselines3 model as a policy, from ``from_sb3``. It takes the model's best or likeliest action.

    Attributes:
        model: The model.
    """

    kind: ClassVar[str] = ""

    def __init__(self, model: BaseAlgorithm) -> None:
        blank = Environment()
        blank.observation_space, blank.action_space = model.observation_space, model.action_space
        self.model, self.softmax = model, False
        self.task = task_of(blank, 1.0, 1, lambda _, done: (False, done.family == "Discrete"))
        self.masks = SeenMasks(True, [], None) if "Maskable" in type(model.policy).__name__ else None
        self._enter: Callable[[object], object] | None = None

    def _acting_in(self, task: Task) -> SB3Policy:
        """SB3 counts from 0 and nests nothing, so a model may see an environment's spaces in another form."""
        super()._acting_in(task)
        bound, space, seen = copy(self), self.model.observation_space, task.observation_space
        bound.task = task
        if seen is None or seen.to_gymnasium() == space or (seen.family == "Box" and isinstance(space, spaces.Box)):
            return bound
        inputs, keyed = Inputs(task), isinstance(space, spaces.Dict)
        if inputs.size != spaces.flatdim(space):
            raise SuiteError(f"The model takes {shown(space)}, and the environment gives {shown(seen.to_gymnasium())}.")

        def enter(observation: object) -> object:
            own = inputs.native(observation)
            if isinstance(own, dict) and not keyed:
                own = np.concatenate([part.ravel() for part in own.values()])
            return own if isinstance(own, dict) else own.reshape(space.shape or ())

        bound._enter = enter
        return bound

    def _outputs(self, observations: Sequence[object]) -> Array:
        from suite.rl.deep._sb3.models import outputs

        normalised = self.model.get_vec_normalize_env()
        observations = list(map(self._enter, observations)) if self._enter else observations
        try:
            batch = normalised.normalize_obs(batch_of(observations)) if normalised else batch_of(observations)
            if self.task.action_bounds is None:
                return outputs(self.model.policy, batch, "action")
            return self.model.predict(batch, deterministic=True)[0].reshape(len(observations), -1)
        except (*MISFIT, AssertionError, RuntimeError) as error:
            raise SuiteError(f"The model can't take the observation {shown(observations[0])}: {error}") from error

    def __repr__(self) -> str:
        return f"The policy of a Stable-Baselines3 {type(self.model).__name__}."

    def save(self, path: FilePath) -> None:
        """Refused, since a saved file holds no code. Use ``policy.model.save``.

        Args:
            path: Unused.

        Raises:
            NotApplicable: Always.
        """
        raise NotApplicable("Can't save an SB3 model, since saved files hold no code. Use policy.model.save.")


def from_sb3(model: BaseAlgorithm) -> SB3Policy:
    """Use a model that was trained in Stable-Baselines3 as a policy, for ``evaluate`` and as a baseline.

    Args:
        model: A model of SB3's or sb3-contrib's. If its environment is a ``VecNormalize``, that scales observations.

    Returns:
        A policy that takes the model's best action among the legal ones. It follows any further training.

    Raises:
        NotApplicable: The model is recurrent.
        SuiteError: It is not an SB3 model.

    Examples:
        >>> from suite import rl
        >>> run = rl.train(rl.A2C(hidden=4, evaluation_episodes=2), "CartPole-v1", steps=40, discount=0.9, rng=0)
        >>> rl.from_sb3(run.to_sb3())([0, 0, 0.1, 0]) == run.policy([0, 0, 0.1, 0])
        True
    """
    theirs = sys.modules.get("stable_baselines3.common.base_class")
    if not (theirs and isinstance(model, theirs.BaseAlgorithm)):
        raise SuiteError(f"Expected a Stable-Baselines3 model, such as PPO.load(path) gives, not {shown(model)}.")
    if hasattr(model.policy, "lstm_actor"):
        raise NotApplicable("A recurrent model's action depends on the episode so far, and a policy sees one state.")
    return SB3Policy(model)
