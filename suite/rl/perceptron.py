"""A deep learner's trained layers in NumPy, and changing the units that they work in."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from suite.core.arrays import Array
from suite.core.saving import Stored
from suite.rl.inputs import Inputs
from suite.rl.spaces import Task

Weights = Mapping[str, Array]  # By SB3's names.
_TO_ACTIONS = re.compile(r"(q_net\.q_net|mlp_extractor\.policy_net|action_net|actor\.latent_pi|actor\.mu)\b")
_TO_VALUES = re.compile(r"(q_net\.q_net|mlp_extractor\.value_net|value_net)\b")


def _layers(weights: Weights, start: re.Pattern[str]) -> list[str]:
    return [name.removesuffix(".weight") for name in weights if name.endswith(".weight") and start.match(name)]


def chains(weights: Weights, head: str) -> list[list[str]]:
    """The layers, in order, of each network that gives the ``"action"`` or a ``"value"``. In DQN they are the same."""
    critics = dict.fromkeys(found[0] for name in weights if (found := re.match(r"critic\.qf\d+\.", name)))
    if head == "value" and critics:
        return [_layers(weights, re.compile(re.escape(critic))) for critic in critics]
    return [_layers(weights, _TO_ACTIONS if head == "action" else _TO_VALUES)]


@dataclass(frozen=True, eq=False)
class Perceptron(Stored):
    """Call it with an observation to get its outputs, followed by ``constants``: a Gaussian's log spreads."""

    kind: ClassVar[str] = "rl.Perceptron"
    task: Task
    layers: tuple[tuple[Array, Array], ...]
    relu: bool
    constants: Array

    @classmethod
    def of(cls, weights: Weights, head: str, inputs: Inputs, relu: bool) -> Perceptron:
        layers = [(weights[f"{name}.weight"], weights[f"{name}.bias"]) for name in chains(weights, head)[0]]
        constants = np.zeros(0)
        if "actor.log_std.weight" in weights:  # SAC's spreads depend on the state.
            spreads = weights["actor.log_std.weight"], weights["actor.log_std.bias"]
            layers[-1] = np.concatenate([layers[-1][0], spreads[0]]), np.concatenate([layers[-1][1], spreads[1]])
        elif head == "action" and inputs.task.action_bounds is not None:
            constants = weights.get("log_std", np.full(inputs.task.choices, -np.inf))
        made = cls(inputs.task, tuple(layers), relu, constants)
        vars(made)["_inputs"] = inputs
        return made

    @cached_property
    def _inputs(self) -> Inputs:
        return Inputs(self.task)

    def __call__(self, observation: object) -> Array:
        if self.task.states is not None:
            return np.asarray(self.many([observation])[0])
        outputs = self._onward(self.layers[0][0] @ self._inputs.scaled(observation).astype(np.float32))
        return np.concatenate([outputs, self.constants], dtype=float)

    def many(self, observations: Sequence[object]) -> Array:
        if self.task.states is None:
            outputs = self._onward(self._inputs.all_scaled(observations).astype(np.float32) @ self.layers[0][0].T)
        else:
            outputs = self._rows(self._inputs.codes[list(map(self.task.slot, observations))])
        return np.hstack([outputs, np.tile(self.constants, (len(outputs), 1))], dtype=float)

    def table(self) -> Array:
        """The outputs in every listed state."""
        codes = self._inputs.codes
        return np.concatenate([self._rows(codes[at : at + 1024]) for at in range(0, len(codes), 1024)], dtype=float)

    def _rows(self, codes: Array) -> Array:
        counts = self._inputs.counts
        return self._onward(self.layers[0][0].T[codes + counts.cumsum() - counts].sum(axis=1))

    def _onward(self, signal: Array) -> Array:
        signal = signal + self.layers[0][1]
        for matrix, bias in self.layers[1:]:
            signal = (np.maximum(signal, 0) if self.relu else np.tanh(signal)) @ matrix.T + bias
        return signal


def with_outputs_moved(
    weights: Weights, head: str, scale: float | Array, shift: float | Array = 0.0
) -> dict[str, Array]:
    """The weights whose outputs are ``scale`` times these, plus ``shift``."""
    moved = dict(weights)
    for last in (chain[-1] for chain in chains(weights, head) if chain):
        moved[f"{last}.weight"] = (weights[f"{last}.weight"].T * scale).T.astype(np.float32)
        moved[f"{last}.bias"] = (weights[f"{last}.bias"] * scale + shift).astype(np.float32)
    return moved


def for_own_observations(weights: Weights, inputs: Inputs) -> dict[str, Array]:
    """The weights that take observations unscaled. A critic's last inputs are an action, and stay as they are."""
    moved = dict(weights)
    firsts = {chain[0] for head in ("action", "value") for chain in chains(weights, head)}
    if firsts >= {"actor.mu"}:  # With no hidden layer, SAC's spreads come straight from the inputs too.
        firsts.add("actor.log_std")
    for first in firsts if inputs.task.states is None else ():
        matrix = moved[f"{first}.weight"] = weights[f"{first}.weight"].astype(float)
        matrix[:, : inputs.size] /= inputs.radius
        moved[f"{first}.bias"] = weights[f"{first}.bias"] - matrix[:, : inputs.size] @ inputs.centre
    return moved


def for_own_actions(weights: Weights, task: Task) -> dict[str, Array]:
    """The weights of a Gaussian policy that gives actions in the environment's units."""
    centre, radius, *_ = task.action_range
    moved = with_outputs_moved(weights, "action", radius, centre)
    return moved | {"log_std": weights["log_std"] + np.log(np.maximum(radius, 1e-30))}
