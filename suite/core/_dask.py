"""Parts that Dask holds. Each is remade from its source if its worker dies, so an answer is whole or refused."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import getitem
from typing import TYPE_CHECKING, ClassVar

from suite.core.errors import SuiteError
from suite.core.extras import require
from suite.core.parallel import cluster, whole_or_refused
from suite.core.parts import Answer, Part, Parts

if TYPE_CHECKING:
    from dask.delayed import Delayed

dask = require("dask", "dask", "Work over partitions")


class _Job:
    """A plain object, so that Dask doesn't take the arguments apart."""

    def __init__(self, function: Callable[..., object], arguments: Sequence[object], name: str) -> None:
        self.function, self.arguments, self.name = function, arguments, name

    def __call__(self, *part: object) -> object:
        try:
            return self.function(*part, *self.arguments)
        except SuiteError as error:
            if (not self.name.isdigit() and self.name in str(error)) or "partition " in str(error):
                raise
            raise type(error)(f"In the partition {self.name}: {error}") from None


def deferred(function: Callable[..., object], arguments: Sequence[object], name: str, *part: object) -> Delayed:
    task: Delayed = dask.delayed(_Job(function, arguments, name), traverse=False)(*part)
    return task


def held(item: object) -> Delayed:
    """A value inside the graph. Scattered data would be lost with its worker."""
    return deferred(_itself, [item], "")


def _itself(item: Part) -> Part:
    return item


@dataclass(frozen=True, eq=False)
class DaskParts(Parts[Part]):
    """``items`` are delayed values, and ``names`` say which partition each is."""

    remote: ClassVar[bool] = True
    names: Sequence[str]

    def lazily(self, function: Callable[..., Answer], *arguments: object) -> DaskParts[Answer]:
        return DaskParts(
            [deferred(function, arguments, name, item) for item, name in zip(self.items, self.names, strict=True)],
            self.names,
        )

    def apply(self, function: Callable[..., Answer], *arguments: object) -> Parts[Answer]:
        if cluster() is None:
            return Parts(self.gather(function, *arguments))
        return DaskParts(dask.persist(*self.lazily(function, *arguments).items), self.names)

    def gather(self, function: Callable[..., Answer], *arguments: object) -> list[Answer]:
        with whole_or_refused():
            try:
                return list(dask.compute(*self.lazily(function, *arguments).items))
            except KeyError as error:  # Dask picks the columns before any job of ours can check them.
                if "not in index" not in str(error) and "[columns]" not in str(error):
                    raise
                raise SuiteError(f"A partition has a different schema: it lacks a column ({error}).") from error

    def stream(self, function: Callable[..., Answer], *arguments: object) -> Iterator[Answer]:
        size = 2 * max(sum(client.nthreads().values()), 1) if (client := cluster()) else 2
        names, start = self.names, 0
        while start < len(self.items):
            end = start + size
            while end < len(names) and names[end] and names[end] == names[end - 1]:  # A partition is read just once.
                end += 1
            yield from DaskParts[Part](self.items[start:end], names[start:end]).gather(function, *arguments)
            start = end

    def extended(self, items: Sequence[Part]) -> Parts[Part]:
        return DaskParts([*self.items, *map(held, items)], [*self.names, *["of earlier rows"] * len(items)])

    def flattened(self: DaskParts[list[Answer]], sizes: Sequence[int]) -> Parts[Answer]:
        places = [
            (item, name, at)
            for item, name, size in zip(self.items, self.names, sizes, strict=True)
            for at in range(size)
        ]
        return DaskParts(
            [deferred(getitem, [at], name, item) for item, name, at in places], [name for _, name, _ in places]
        )
