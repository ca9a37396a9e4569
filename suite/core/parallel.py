"""Independent jobs through joblib: on the Dask cluster if a client is open, and otherwise on this machine's cores."""

from __future__ import annotations

import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from itertools import chain, islice
from typing import TYPE_CHECKING, TypeVar, cast

from suite.core.errors import SuiteError
from suite.core.progress import progress

if TYPE_CHECKING:
    from distributed import Client, Worker

Item = TypeVar("Item")
Answer = TypeVar("Answer")
# Seconds of remaining work. A new process must import the back ends again.
WORTH_THREADS, WORTH_PROCESSES = 1.0, 30.0
WORTH_HANDING = 0.0006  # Seconds.
THREADS = min(os.cpu_count() or 1, 8)


def cluster() -> Client | None:
    """The open ``distributed.Client``, or None. A job that is already on a worker stays there."""
    if (distributed := sys.modules.get("distributed")) and not worker():
        with suppress(ValueError):
            return cast("Client", distributed.default_client())
    return None


def worker() -> Worker | None:
    """The Dask worker that this code runs on, if any."""
    with suppress(KeyError, AttributeError, ValueError):  # Not imported, still being imported, or not a worker.
        return cast("Worker", sys.modules["distributed"].get_worker())
    return None


@contextmanager
def whole_or_refused() -> Iterator[None]:
    """Dask reruns a dead worker's tasks. If it gives up, there is no answer."""
    try:
        yield
    except BaseException as error:
        if type(error).__name__ in ("KilledWorker", "FutureCancelledError", "CancelledError", "TerminatedWorkerError"):
            raise SuiteError(
                f"Workers kept dying or lost their data, so there is no answer. Give them more memory, or use smaller "
                f"partitions. {error}"
            ) from error
        raise


def ahead(
    job: Callable[[Item], Answer], items: Iterable[Item], threads: ThreadPoolExecutor | None = None
) -> Iterator[Answer]:
    """Each item's answer in order, from threads that keep only a few items ahead of the caller."""
    waiting = iter(items)
    if len(head := list(islice(waiting, 2))) < 2:  # Starting a thread can take longer than one small job.
        yield from map(job, head)
        return
    with nullcontext(threads) if threads else ThreadPoolExecutor(THREADS) as pool:
        pending: deque[Future[Answer]] = deque()
        for item in chain(head, waiting):
            pending.append(pool.submit(job, item))
            if len(pending) > THREADS + 1:
                yield pending.popleft().result()
        yield from (answer.result() for answer in pending)


def while_quick(job: Callable[[Item], Answer], items: Iterator[Item]) -> Iterator[Answer]:
    """Answers from this thread, until an item takes long enough to be worth handing to another."""
    for item in items:
        started = time.perf_counter()
        answer = job(item)
        slow = time.perf_counter() - started > WORTH_HANDING
        yield answer
        if slow:
            return


def spread(job: Callable[[Item], Answer], items: Sequence[Item], description: str, *, compiled: bool) -> list[Answer]:
    """Each item's answer, in order. ``compiled`` jobs release the GIL, so they run in threads."""
    with progress(description, len(items)) as advance:
        answers: list[Answer] = []
        if not (remote := cluster() is not None and len(items) > 1):
            for done, item in enumerate(items, 1):
                started = time.monotonic()
                answers.append(job(item))
                advance(1)
                left = len(items) - done
                # The first job also pays for imports and compiling.
                if (
                    done > 1
                    and left > 1
                    and (time.monotonic() - started) * left > (WORTH_THREADS if compiled else WORTH_PROCESSES)
                ):
                    break
        if rest := items[len(answers) :]:
            import joblib

            backend = "dask" if remote else "threading" if compiled else "loky"
            with joblib.parallel_config(backend=backend, n_jobs=-1), whole_or_refused():
                pool = joblib.Parallel(return_as="list" if remote else "generator")
                for answer in pool(joblib.delayed(job)(item) for item in rest):
                    answers.append(answer)
                    advance(1)
    return answers
