"""Parts in this process that keep its memory flat: threads work on them, and those past a budget wait on disk."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import count
from operator import getitem
from pathlib import Path
from typing import Any

from suite.core.parallel import THREADS, ahead
from suite.core.parts import Answer, Part, Parts
from suite.core.progress import progress
from suite.core.scratch import scratch_folder

HELD_BYTES = 10**8  # For each stage of the work.


class Spool:
    """A private folder, made on first use, that lasts as long as the stack. It holds only our own pickles."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack, self._numbers = stack.enter_context(ExitStack()), count()
        self.threads = ThreadPoolExecutor(THREADS)  # They serve every pass, and end before the folder goes.
        stack.callback(self.threads.shutdown, cancel_futures=True)

    @cached_property
    def _folder(self) -> Path:
        return self._stack.enter_context(scratch_folder())

    def new_path(self, suffix: str = "") -> Path:
        return self._folder / f"{next(self._numbers)}{suffix}"

    def filed(self, value: Part) -> Callable[[], Part]:
        """Write a value, and give a function that reads it."""
        with (path := self.new_path()).open("wb") as stream:
            pickle.dump(value, stream, protocol=5)
        return _Filed(path)

    def kept(self, values: Iterable[Part], in_memory: bool = False) -> Spooled[Part]:
        """The values as parts. Those of a table that is ``in_memory`` anyway all stay there."""
        items, size = [], 0
        for value in values:
            size += 0 if in_memory or size > HELD_BYTES else _size(value)
            items.append(self.filed(value) if size > HELD_BYTES else partial(_itself, value))
        return Spooled(items, self, in_memory, size <= HELD_BYTES)


class _Filed:
    """A file goes when nothing can read it any more, so a finished stage gives its room back."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __call__(self) -> Any:
        with self._path.open("rb") as stream:
            return pickle.load(stream)

    def __del__(self) -> None:
        self._path.unlink(missing_ok=True)


def _itself(value: Part) -> Part:
    return value


def _size(value: object) -> int:
    buffers: list[pickle.PickleBuffer] = []
    return len(pickle.dumps(value, 5, buffer_callback=buffers.append)) + sum(x.raw().nbytes for x in buffers)


def _after(item: Callable[[], Part], function: Callable[..., Answer], arguments: Sequence[object]) -> Answer:
    return function(item(), *arguments)


def _called(item: Callable[[], Part]) -> Part:
    return item()


@dataclass(frozen=True, eq=False)
class Spooled(Parts[Part]):
    """``items`` are functions that give the parts. They are ``held`` if none rests on a file."""

    spool: Spool
    in_memory: bool = False
    held: bool = False

    def lazily(self, function: Callable[..., Answer], *arguments: object) -> Spooled[Answer]:
        items = [partial(_after, item, function, arguments) for item in self.items]
        return Spooled(items, self.spool, self.in_memory, self.held)

    def settled(self) -> Parts[Part]:
        return replace(self, items=[partial(_itself, item()) for item in self.items]) if self.held else self

    def stream(self, function: Callable[..., Answer], *arguments: object) -> Iterator[Answer]:
        with progress("Reducing", len(self.items)) as advance:
            for answer in ahead(_called, self.lazily(function, *arguments).items, self.spool.threads):
                yield answer
                advance(1)

    def gather(self, function: Callable[..., Answer], *arguments: object) -> list[Answer]:
        return list(self.stream(function, *arguments))

    def apply(self, function: Callable[..., Answer], *arguments: object) -> Parts[Answer]:
        return self.spool.kept(self.stream(function, *arguments), self.in_memory)


def shuffled(
    parts: Parts[Part], split: Callable[[Part, int], list[Answer]], join: Callable[[list[Answer]], Answer], count: int
) -> Parts[Answer]:
    """So many new parts. Each is the ``join`` of its piece of every old one, in order."""
    if not isinstance(parts, Spooled):
        from suite.core._dask import DaskParts, deferred

        cut = parts.lazily(split, count).items
        pieces = [[deferred(getitem, [at], "", item) for item in cut] for at in range(count)]
        return DaskParts([deferred(join, [], "", deferred(_listed, [], "", *own)) for own in pieces], [""] * count)
    filed, held, size = [list[Callable[[], Answer]]() for _ in range(count)], list[list[Answer]](), 0
    for answers in parts.stream(split, count):
        held.append(answers)
        if not parts.in_memory and (size := size + _size(answers)) > HELD_BYTES:
            for files, own in zip(filed, zip(*held, strict=True), strict=True):
                files.append(parts.spool.filed(join(list(own))))
            held, size = [], 0

    def whole(at: int) -> Answer:
        return join([*(read() for read in filed[at]), *(answers[at] for answers in held)])

    return Spooled([partial(whole, at) for at in range(count)], parts.spool, parts.in_memory)


def zipped(*several: Parts[Any]) -> Parts[list[Any]]:
    """Each part in a list with those at its position. If any are on a cluster, the others are sent there."""
    if len(local := [parts for parts in several if isinstance(parts, Spooled)]) == len(several):
        items = [partial(_all_called, own) for own in zip(*(parts.items for parts in local), strict=True)]
        return Spooled(items, local[0].spool, all(x.in_memory for x in local), all(x.held for x in local))
    from suite.core._dask import DaskParts, deferred, held

    columns = [parts.items if parts.remote else parts.gather(held) for parts in several]
    return DaskParts([deferred(_listed, [], "", *own) for own in zip(*columns, strict=True)], [""] * len(columns[0]))


def _listed(*parts: Part) -> list[Part]:
    """Dask would take a list of tasks itself, but then lets go of the data that its workers hold for them."""
    return list(parts)


def _all_called(items: Sequence[Callable[[], Part]]) -> list[Part]:
    return [item() for item in items]
