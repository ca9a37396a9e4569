"""A checkpoint's weights as a function of the observation: in NumPy where the layers are plain, and else by SB3."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from suite.core.arrays import Array
from suite.core.extras import require
from suite.core.saving import Stored
from suite.rl.inputs import Inputs
from suite.rl.learners.deep import DeepLearner, Squashed
from suite.rl.perceptron import Perceptron, Weights
from suite.rl.policies import BATCH
from suite.rl.spaces import Task

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm


def network_of(learner: DeepLearner, inputs: Inputs, weights: Weights, head: str, masked: bool) -> Perceptron | Rebuilt:
    """``head`` is "action" or "value"."""
    if learner._has_plain_layers(inputs) and not (head == "value" and isinstance(learner, Squashed)):
        return Perceptron.of(weights, head, inputs, learner.activation == "relu")
    return Rebuilt(learner, inputs.task, dict(weights), head, masked)


def model_of(learner: DeepLearner, task: Task, weights: Weights, masked: bool, steps: int | None) -> BaseAlgorithm:
    require("stable_baselines3", "deep", f"rl.{learner.algorithm}")
    from suite.rl.deep._sb3.models import rebuilt

    return rebuilt(learner, Inputs(task), weights, masked, steps)


def batch_of(observations: Sequence[object]) -> Array | dict[str, Array]:
    """Observations stacked, as SB3 takes them."""
    if isinstance(first := observations[0], dict):
        return {key: np.array([x[key] for x in observations]) for key in first}  # type: ignore[index]
    return np.array(observations)


@dataclass(frozen=True, eq=False)
class Rebuilt(Stored):
    """Call it with an observation to get the outputs of an SB3 model, which it builds on first use."""

    kind: ClassVar[str] = "rl.Rebuilt"
    learner: DeepLearner
    task: Task
    weights: Weights
    head: str
    masked: bool

    @cached_property
    def _parts(self) -> tuple[BaseAlgorithm, Inputs]:
        return model_of(self.learner, self.task, self.weights, self.masked, None), Inputs(self.task)

    def __call__(self, observation: object) -> Array:
        return np.asarray(self.many([observation])[0])

    def many(self, observations: Sequence[object]) -> Array:
        inputs, listed = self._parts[1], self.task.states is not None
        return self._outputs([inputs.code(self.task.slot(x)) if listed else inputs.native(x) for x in observations])

    def table(self) -> Array:
        """The outputs in every listed state."""
        codes = list(map(self._parts[1].code, range(len(self._parts[1].codes))))
        return np.concatenate([self._outputs(codes[at : at + BATCH]) for at in range(0, len(codes), BATCH)])

    def _outputs(self, rows: Sequence[object]) -> Array:
        from suite.rl.deep._sb3.models import outputs

        return outputs(self._parts[0].policy, batch_of(rows), self.head)
