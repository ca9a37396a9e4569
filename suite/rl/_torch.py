"""A torch network that is a ``rules.agent.Estimator``, so that the same rules train it."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from suite.core.arguments import whole
from suite.core.arrays import Array
from suite.core.extras import require
from suite.core.names import as_list, fold
from suite.rl.features import Network

if TYPE_CHECKING:
    import torch
else:
    torch = require("torch", "deep", "rl.Network")


class Neural:
    """``weights`` is one flat array that torch shares. A step is divided by the gradient's running squared length."""

    def __init__(self, shape: Network, inputs: int, outputs: int, features: Array, amounts: Array, seed: int) -> None:
        self.features, self.amounts, self._activation = features, amounts, getattr(torch, fold(shape.activation))
        hidden = (whole(size, "hidden", 1, 4096) for size in as_list(shape.hidden))
        self._layers, rng, parts = list(pairwise([inputs, *hidden, outputs])), np.random.default_rng(seed), []
        for number, (wide, narrow) in enumerate(self._layers):
            # Outputs start at 0.
            size = (number < len(self._layers) - 1) / np.sqrt(wide if number else features.shape[1])
            parts += [size * rng.normal(size=wide * narrow), size * rng.uniform(-1, 1, narrow)]
        self.weights = np.concatenate([*parts, [0.0]])[:, None]  # The last entry is that running length.
        self._flat = torch.from_numpy(self.weights[:-1, 0])
        self._traces, self._marks, self._known = torch.zeros_like(self._flat), dict[int, Array](), dict[bytes, Array]()

    def _forward(self, flat: torch.Tensor, features: Array, amounts: Array) -> torch.Tensor:
        pieces = flat.split([size for wide, narrow in self._layers for size in (wide * narrow, narrow)])
        rows = pieces[0].view(self._layers[0])[torch.tensor(features)]
        signal: torch.Tensor = (rows * torch.tensor(amounts)[..., None]).sum(dim=-2) + pieces[1]
        for layer, matrix, bias in zip(self._layers[1:], pieces[2::2], pieces[3::2], strict=True):
            signal = self._activation(signal) @ matrix.view(layer) + bias
        return signal

    def predict(self, features: Array, amounts: Array) -> Array:
        return np.asarray(self._forward(self._flat, features, amounts).numpy())

    def output(self, slot: int, column: int) -> float:
        if (key := self.features[slot].tobytes() + self.amounts[slot].tobytes()) not in self._known:
            self._known = dict(list(self._known.items())[-3:])
            self._known[key] = self.predict(self.features[slot], self.amounts[slot])
        return float(self._known[key][column])

    def _gradient(self, slot: int, sizes: Array) -> torch.Tensor:
        flat, norm = self._flat.detach().requires_grad_(), float(np.linalg.norm(sizes))
        with torch.enable_grad():
            outputs = self._forward(flat, self.features[slot], self.amounts[slot])
            (gradient,) = torch.autograd.grad(outputs, flat, torch.from_numpy(sizes / (norm or 1)))
        length, running = float(gradient @ gradient), self.weights[-1, 0]
        self.weights[-1, 0] = running + 0.01 * (length - running) if running and norm else running or length
        return gradient * float(norm / max(self.weights[-1, 0], length / 2, 1e-12))

    def nudge(self, slot: int, column: int, step: float) -> None:
        self._flat += self._gradient(slot, step * (np.arange(self._layers[-1][1]) == column))
        self._known.clear()

    def mark(self, slot: int, column: int, size: float, replacing: bool) -> None:
        self._marks.setdefault(slot, np.zeros(self._layers[-1][1]))[column] += size

    def credit(self, error: float, fade: float) -> None:
        while self._marks:
            self._traces += self._gradient(*self._marks.popitem())
        self._flat += float(error) * self._traces
        self._traces *= fade
        self._known.clear()
