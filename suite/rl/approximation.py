"""A learned function of a continuous observation, over features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from suite.core.arrays import Array
from suite.core.saving import Stored
from suite.rl.features import Encoder, Features, Network
from suite.rl.spaces import Task

NO_SLOTS: tuple[Array, Array] = np.zeros((0, 1), np.int64), np.zeros((0, 1))


def linear_outputs(weights: Array, features: Array, amounts: Array) -> Array:
    """The outputs for a row of features per state. A table has no features, and its outputs are its weights."""
    if not len(features):
        return np.array(weights)
    if len(features) == 1:
        return np.asarray(amounts @ weights[features[0]])
    return np.asarray(sum(weights[features[:, k]] * amounts[:, k, None] for k in range(features.shape[1])))


@dataclass(frozen=True, eq=False)
class Approximation(Stored):
    """Call it with a continuous observation to get its outputs."""

    kind: ClassVar[str] = "rl.Approximation"
    features: Features
    task: Task
    weights: Array
    outputs: int

    @cached_property
    def _parts(self) -> tuple[Encoder, Callable[[Array, Array], Array]]:
        encoder = self.features._encoder(self.task, None)
        if not isinstance(self.features, Network):
            return encoder, partial(linear_outputs, self.weights)
        from suite.rl._torch import Neural

        network = Neural(self.features, encoder.size, self.outputs, *NO_SLOTS, 0)
        network.weights[:] = self.weights
        return encoder, network.predict

    def __call__(self, observation: object) -> Array:
        return np.asarray(self.many([observation])[0])

    def many(self, observations: Sequence[object]) -> Array:
        encoder, predict = self._parts
        return predict(*encoder.encode(list(map(self.task.shaped, observations))))
