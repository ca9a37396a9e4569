"""A DuckDB connection that keeps within this process's means."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from suite.core.errors import SuiteError
from suite.core.scratch import scratch_folder

MEMORY_LIMIT = 2 * 10**9  # Bytes. Past this, DuckDB spills to the temporary folder.
WORKER_SHARE = 0.4  # The rest is for Python and the partitions. Dask starts to spill at 0.6.


@contextmanager
def open_engine() -> Iterator[tuple[Any, Path]]:
    """A connection, and a temporary folder that lasts as long."""
    with scratch_folder() as scratch:
        settings = {"temp_directory": str(scratch), "autoinstall_known_extensions": False, **_means()}
        with duckdb.connect(config=settings) as engine:
            try:
                engine.execute("SET enable_progress_bar = false; SET python_enable_replacements = false")
                yield engine, scratch
            except BaseException as error:
                engine.interrupt()  # Otherwise closing waits for the query's other threads to finish it.
                if interruption := _interruption(error):
                    raise interruption from None
                raise


def _interruption(error: BaseException | None) -> BaseException | None:
    """What a signal's handler raised. DuckDB 1 wraps that in an error; DuckDB 2 drops it, so Ctrl-C is assumed."""
    while error is not None:
        if type(error) is RuntimeError and str(error) == "Query interrupted":
            return error.__cause__ or error.__context__ or KeyboardInterrupt()
        if isinstance(error, duckdb.Error) and "KeyboardInterrupt" in str(error).partition("\n")[0].split(": "):
            return KeyboardInterrupt()
        error = error.__cause__
    return None


def _means() -> dict[str, Any]:
    """A task on a Dask worker has one of the worker's threads, and that thread's share of its memory."""
    try:
        worker = sys.modules["distributed"].get_worker()
    except (KeyError, AttributeError, ValueError):  # Not imported, still being imported, or not a worker.
        return {"memory_limit": f"{MEMORY_LIMIT}B"}
    share = WORKER_SHARE * (worker.memory_manager.memory_limit or 0) / worker.state.nthreads
    return {"memory_limit": f"{int(share) or MEMORY_LIMIT}B", "threads": 1}


@contextmanager
def readable_as(name: str) -> Iterator[None]:
    """Files are read as queries run, so that is when damage shows."""
    try:
        yield
    except (duckdb.IOException, duckdb.InvalidInputException, duckdb.OutOfRangeException) as error:
        raise SuiteError(f"Can't read {name}: {str(error).splitlines()[0]}") from error
