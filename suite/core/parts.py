"""Data in parts that stay where they are. Work goes to them, and only small results come back."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

Part = TypeVar("Part")
Answer = TypeVar("Answer")


@dataclass(frozen=True, eq=False)
class Parts(Generic[Part]):
    """Parts in this process."""

    remote: ClassVar[bool] = False
    items: Sequence[Any]  # The parts themselves, or what stands for each where they are remote.

    def apply(self, function: Callable[..., Answer], *arguments: object) -> Parts[Answer]:
        """New parts, made beside the old ones by ``function(part, *arguments)``."""
        return Parts(self.gather(function, *arguments))

    def gather(self, function: Callable[..., Answer], *arguments: object) -> list[Answer]:
        """``function(part, *arguments)`` for each part, in order."""
        return [function(item, *arguments) for item in self.items]

    def lazily(self, function: Callable[..., Answer], *arguments: object) -> Parts[Answer]:
        """``apply`` for cheap work, which may be repeated in place of being kept."""
        return self.apply(function, *arguments)

    def settled(self) -> Parts[Part]:
        """These parts, with any lazy work done now if that takes little room."""
        return self

    def stream(self, function: Callable[..., Answer], *arguments: object) -> Iterator[Answer]:
        """The answers of ``gather``, of which only a few are in memory at a time."""
        return (function(item, *arguments) for item in self.items)

    def extended(self, items: Sequence[Part]) -> Parts[Part]:
        """These parts and some more."""
        return Parts([*self.items, *items])

    def flattened(self: Parts[list[Answer]], sizes: Sequence[int]) -> Parts[Answer]:
        """Each entry of each part, where the parts are lists of these sizes."""
        return Parts([entry for item in self.items for entry in item])

    def total(self, function: Callable[..., Sequence[Any]], *arguments: object) -> list[Any]:
        """The sums over the parts, for a function that returns several statistics which add."""
        return [sum(rest, first) for first, *rest in zip(*self.gather(function, *arguments), strict=True)]
