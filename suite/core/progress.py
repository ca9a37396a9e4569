"""A progress bar for long work: shown on a terminal or in a notebook, silent when piped."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

Item = TypeVar("Item")
QUIET_SECONDS = 1.0


class Advance(Protocol):
    def __call__(self, amount: float, /, note: str = "") -> None:
        """Count some work as done. A ``note`` is shown after the description."""


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Advance]:
    """Gives a function to call with each amount of work done. The bar appears only once the work proves slow."""
    started, done = time.monotonic(), 0.0
    bar: Progress | None = None

    def advance(amount: float, /, note: str = "") -> None:
        nonlocal bar, done
        done += amount
        if bar is None and time.monotonic() - started > QUIET_SECONDS:
            from rich.console import Console
            from rich.progress import Progress

            console = Console(stderr=True)
            watched = console.is_terminal or console.is_jupyter
            bar = Progress(console=console, transient=True, disable=not watched, redirect_stdout=False)
            bar.add_task(description, total=total)
            bar.start()
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done, description=f"{description}{note}")

    try:
        yield advance
    finally:
        if bar is not None and not bar.disable:
            bar.stop()


def tracked(items: Sequence[Item], description: str) -> Iterator[Item]:
    """The items, with a bar."""
    with progress(description, len(items)) as advance:
        for item in items:
            yield item
            advance(1)
