"""A deep learner's trained network in NumPy, and how observations enter it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.errors import TooLarge
from suite.core.saving import Stored
from suite.mdp.labels import position
from suite.rl.spaces import Task

MOST_STATES, MOST_INPUTS, MOST_ACTIONS = 100_000, 50_000, 10_000
WIDEST_RANGE = 1000  # A wider one is taken to mean "no bound".
Weights = Mapping[str, Array]  # By SB3's names.


class Inputs:
    """A discrete state enters one-hot, part by part if it is a tuple. A number enters with its bounds at -1 and 1."""

    def __init__(self, task: Task) -> None:
        self.task = task
        if task.states is None:
            low, high = np.asarray(task.observation_bounds, dtype=float).reshape(2, -1)
            with np.errstate(all="ignore"):
                bounded = (low < high) & (high - low <= WIDEST_RANGE)
                self.centre, self.radius = np.where(bounded, (low + high) / 2, 0), np.where(bounded, high - low, 2) / 2
            self.size = len(low)
        else:
            _within(len(task.states), MOST_STATES, "discrete states")
            self.codes = _parts(task.states)
            self.counts = self.codes.max(axis=0) + 1
            self.size = int(self.counts.sum())
        _within(self.size, MOST_INPUTS, "inputs")
        _within(0 if task.actions is None else len(task.actions), MOST_ACTIONS, "actions")

    def space(self) -> gym.Space[object]:
        if self.task.states is None:
            return gym.spaces.Box(-np.inf, np.inf, (self.size,))
        return gym.spaces.MultiDiscrete(self.counts) if len(self.counts) > 1 else gym.spaces.Discrete(self.size)

    def scaled(self, observation: object) -> Array:
        return np.asarray((self.task.point(observation) - self.centre) / self.radius)

    def code(self, slot: int) -> Array | int:
        return self.codes[slot] if len(self.counts) > 1 else slot


def _within(count: int, most: int, what: str) -> None:
    if count > most:
        raise TooLarge(
            f"A deep learner takes at most {most:,} {what}, and this problem has {count:,}. Describe it with a short "
            f"Box of numbers, or use a tabular learner such as rl.QLearning."
        )


def _parts(states: pd.Index) -> Array:
    """A column for each part, where the states are all the combinations of their parts, and otherwise one column."""
    if all(isinstance(state, tuple) for state in states) and len(set(map(len, states))) == 1 and len(states[0]) > 1:
        codes = np.column_stack([pd.factorize(pd.Series(part))[0] for part in zip(*states, strict=True)])
        if codes.min() == 0 and math.prod((codes.max(axis=0) + 1).tolist()) == len(states):
            return codes
    return np.arange(len(states))[:, None]


def layer_names(weights: Weights, head: str) -> list[str]:
    """The layers, in order, that lead to the ``"action"`` or the ``"value"``. In DQN they are the same."""
    body = "mlp_extractor.policy_net." if head == "action" else "mlp_extractor.value_net."
    starts = ("q_net.", body, f"{head}_net")
    names = [name.removesuffix(".weight") for name in weights if name.endswith(".weight")]
    return [name for start in starts for name in names if name.startswith(start)]


@dataclass(frozen=True, eq=False)
class Perceptron(Stored):
    """Call it with an observation to get its outputs, followed by ``constants``: a Gaussian's log spreads."""

    kind: ClassVar[str] = "rl.Perceptron"
    task: Task
    layers: tuple[tuple[Array, Array], ...]
    relu: bool
    constants: Array

    @classmethod
    def of(cls, weights: Weights, head: str, inputs: Inputs) -> Perceptron:
        names = layer_names(weights, head)
        layers = tuple((weights[f"{name}.weight"], weights[f"{name}.bias"]) for name in names)
        constants = weights["log_std"] if head == "action" and "log_std" in weights else np.zeros(0)
        made = cls(inputs.task, layers, names[0].startswith("q_net"), constants)
        vars(made)["_inputs"] = inputs
        return made

    @cached_property
    def _inputs(self) -> Inputs:
        return Inputs(self.task)

    def __call__(self, observation: object) -> Array:
        if self.task.states is None:
            outputs = self._onward(self.layers[0][0] @ self._inputs.scaled(observation).astype(np.float32))
        else:
            outputs = self._rows(self._inputs.codes[[position(self.task.states, observation)]])[0]
        return np.concatenate([outputs, self.constants], dtype=float)

    def table(self) -> Array:
        """The outputs in every discrete state."""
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
    last = layer_names(weights, head)[-1]
    return dict(weights) | {
        f"{last}.weight": (weights[f"{last}.weight"].T * scale).T.astype(np.float32),
        f"{last}.bias": (weights[f"{last}.bias"] * scale + shift).astype(np.float32),
    }


def in_own_units(weights: Weights, inputs: Inputs) -> dict[str, Array]:
    """The weights that take observations, and give actions, as the environment has them."""
    task, weights = inputs.task, dict(weights)
    if task.states is None:
        for first in {layer_names(weights, head)[0] for head in ("action", "value")}:
            weights[f"{first}.weight"] = weights[f"{first}.weight"] / inputs.radius
            weights[f"{first}.bias"] = weights[f"{first}.bias"] - weights[f"{first}.weight"] @ inputs.centre
    if task.action_bounds is not None:
        bounds = task.action_bounds.reshape(2, -1)
        low, high = np.where(np.isfinite(bounds).all(axis=0), bounds, [[-1], [1]])
        weights = with_outputs_moved(weights, "action", (high - low) / 2, (low + high) / 2)
        weights["log_std"] = weights["log_std"] + np.log(np.maximum((high - low) / 2, 1e-30))
    return weights
