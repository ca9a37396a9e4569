"""A gymnasium space as plain data: its values as flat rows of numbers, and back."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import ClassVar, cast

import gymnasium as gym
import numpy as np
import pandas as pd
from gymnasium import spaces

from suite.core.arrays import Array
from suite.core.errors import NotApplicable, TooLarge, shown
from suite.core.saving import Stored
from suite.mdp.labels import as_index

DEEPEST = 20
SMALLEST_IMAGE = 36  # Pixels on a side, below which SB3's convolutions leave nothing.
MISFIT = (TypeError, ValueError, LookupError)  # What a value of another form raises.


@dataclass(frozen=True, eq=False)
class Space(Stored):
    """``family`` is gymnasium's class. A Tuple or a Dict has ``parts``, and any other its low and high ``bounds``."""

    kind: ClassVar[str] = "rl.Space"
    family: str
    bounds: Array
    parts: tuple[Space, ...] = ()
    keys: tuple[str, ...] = ()

    @classmethod
    def of(cls, space: object, what: str, depth: int = 0) -> Space:
        if depth > DEEPEST:
            raise TooLarge(f"The {what} space is nested more than {DEEPEST} deep.")
        match space:
            case spaces.Box():
                return cls("Box", np.stack([space.low, space.high]))
            case spaces.Discrete():
                return cls("Discrete", np.array([space.start, space.start + space.n - 1], np.int64))
            case spaces.MultiDiscrete():
                return cls("MultiDiscrete", np.stack([space.start, space.start + space.nvec - 1]).astype(space.dtype))
            case spaces.MultiBinary():
                return cls("MultiBinary", np.stack([np.zeros(space.shape), np.ones(space.shape)]).astype(np.int8))
            case spaces.Tuple() | spaces.Dict() if len(space):
                keys = tuple(space.spaces) if isinstance(space, spaces.Dict) else ()
                inner = space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces
                parts = tuple(cls.of(part, what, depth + 1) for part in inner)
                bounds = np.hstack([part.limits for part in parts])
                return cls("Dict" if keys else "Tuple", bounds, parts, keys)
        raise NotApplicable(
            f"The {what} space {shown(space)} isn't supported. Use Box, Discrete, MultiDiscrete or MultiBinary, or a "
            f"Tuple or Dict of them."
        )

    @cached_property
    def limits(self) -> Array:
        """A row of the least numbers, and one of the greatest."""
        return self.bounds.reshape(2, -1).astype(float)

    @property
    def size(self) -> int:
        return self.bounds.size // 2

    @cached_property
    def leaves(self) -> dict[str, Space]:
        """The parts that have none of their own, in order. Their names are paths, such as 'shop/stock'."""
        if not self.parts:
            return {"": self}
        return {
            f"{key}/{name}" if name else str(key): leaf
            for key, part in zip(self.keys or range(len(self.parts)), self.parts, strict=True)
            for name, leaf in part.leaves.items()
        }

    @cached_property
    def whole(self) -> Array:
        """Which numbers are integers."""
        return np.concatenate([np.full(x.size, x.bounds.dtype.kind != "f") for x in self.leaves.values()])

    @cached_property
    def categorical(self) -> Array:
        """Which numbers name something, and have no order."""
        return np.concatenate([np.full(x.size, "Discrete" in x.family) for x in self.leaves.values()])

    @cached_property
    def counts(self) -> Array:
        """How many values each integer takes."""
        return np.asarray((self.limits[1] - self.limits[0] + 1).clip(0, 2**53), np.int64)

    @cached_property
    def count(self) -> float:
        """How many values there are."""
        return math.prod(self.counts.astype(float).tolist()) if self.whole.all() else math.inf

    @property
    def is_choice(self) -> bool:
        """Whether it is a Discrete, or one row of them. Such a value is its own name."""
        if self.family == "Tuple":
            return all(part.family == "Discrete" for part in self.parts)
        return "Discrete" in self.family and self.bounds.ndim <= 2

    @property
    def has_box(self) -> bool:
        return any(leaf.family == "Box" for leaf in self.leaves.values())

    @property
    def is_image(self) -> bool:
        """As SB3 takes it: bytes from 0 to 255, with channels first or last."""
        shape, (low, high) = self.bounds.shape[1:], self.bounds
        bytewise = self.bounds.dtype == np.uint8 and len(shape) == 3 and not low.any() and (high == 255).all()
        return bool(bytewise and sorted(shape)[1] >= SMALLEST_IMAGE)

    @property
    def has_image(self) -> bool:
        return any(leaf.is_image for leaf in self.leaves.values())

    def variables(self) -> list[str]:
        """A name for each number."""
        names = (f"observation[{x}]" if x.isdigit() and not self.keys else x or "observation" for x in self.leaves)
        return [
            name if leaf.size == 1 else f"{name}[{at}]"
            for name, leaf in zip(names, self.leaves.values(), strict=True)
            for at in range(leaf.size)
        ]

    def pieces(self, value: object) -> list[Array]:
        """An array for each leaf. A value of another form raises one of ``MISFIT``."""
        if not self.parts:
            return [np.asarray(value, float).reshape(self.size)]
        given = [cast(Mapping[str, object], value)[key] for key in self.keys] or cast(Sequence[object], value)
        return [piece for part, x in zip(self.parts, given, strict=True) for piece in part.pieces(x)]

    def numbers(self, value: object) -> Array:
        """A value as one row. That row itself will do for a value too."""
        if not self.parts:
            return np.asarray(value, float).reshape(self.size)
        nested = isinstance(value, Mapping | pd.Series) if self.keys else len(cast(Sized, value)) == len(self.parts)
        return np.concatenate(self.pieces(value)) if nested else np.asarray(value, float).reshape(self.size)

    def value(self, numbers: Array) -> object:
        """A row as the type that the space's own samples have, except that a Discrete gives an int."""
        if self.parts:
            rows = np.split(numbers, np.cumsum([part.size for part in self.parts[:-1]], dtype=int))
            values = [part.value(row) for part, row in zip(self.parts, rows, strict=True)]
            return dict(zip(self.keys, values, strict=True)) if self.keys else tuple(values)
        if self.family == "Discrete":
            return round(float(numbers[0]))
        rounded = numbers if self.bounds.dtype.kind == "f" else np.rint(numbers)
        return rounded.astype(self.bounds.dtype).reshape(self.bounds.shape[1:])

    def names(self, what: str) -> pd.Index:
        """Every value of a space of integers: as itself for a Discrete, and otherwise as a flat tuple."""
        ranges = [range(int(low), int(high) + 1) for low, high in self.limits.T]
        return as_index(ranges[0] if self.family == "Discrete" else product(*ranges), what)

    @cached_property
    def _span(self) -> range:
        return range(int(self.bounds[0]), int(self.bounds[1]) + 1)

    def position(self, value: object) -> int:
        """Where a value is among the ``names``, or -1."""
        if type(value) is int and self.family == "Discrete":
            return value - self._span.start if value in self._span else -1
        try:
            digits = (self.numbers(value) - self.limits[0]).tolist()
        except MISFIT:
            return -1
        found = 0
        for digit, count in zip(digits, self.counts.tolist(), strict=True):
            if not (0 <= digit < count and digit.is_integer()):
                return -1
            found = found * count + int(digit)
        return found

    def to_gymnasium(self) -> gym.Space[object]:
        low, high = (np.asarray(x) for x in self.bounds)
        parts = [part.to_gymnasium() for part in self.parts]
        match self.family:
            case "Box":
                return spaces.Box(low, high, low.shape, low.dtype.type)
            case "Discrete":
                return spaces.Discrete(int(self.counts[0]), start=int(low))
            case "MultiDiscrete":
                return spaces.MultiDiscrete(high - low + 1, low.dtype.type, start=low)
            case "MultiBinary":
                return spaces.MultiBinary(len(low) if low.ndim == 1 else low.shape)
        return spaces.Dict(list(zip(self.keys, parts, strict=True))) if self.keys else spaces.Tuple(parts)
