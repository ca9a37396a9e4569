"""A DuckDB connection that keeps within this process's means."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from suite.core.errors import SuiteError
from suite.core.parallel import worker
from suite.core.scratch import scratch_folder

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MEMORY_LIMIT = 2 * 10**9  # Bytes. Past this, DuckDB spills to the temporary folder.
WORKER_SHARE = 0.4  # The rest is for Python and the partitions. Dask starts to spill at 0.6.


@contextmanager
def open_engine() -> Iterator[tuple[DuckDBPyConnection, Path]]:
    """A connection, and a temporary folder that lasts as long."""
    import duckdb

    with scratch_folder() as scratch:
        settings = {"temp_directory": str(scratch), "autoinstall_known_extensions": False, **_means()}
        with duckdb.connect(config={**settings}) as engine:
            try:
                engine.execute("SET enable_progress_bar = false; SET python_enable_replacements = false")
                yield engine, scratch
            except BaseException as error:
                engine.interrupt()  # Otherwise closing waits for the query's other threads to finish it.
                if interruption := _interruption(error, duckdb.Error):
                    raise interruption from None
                raise


def _interruption(error: BaseException | None, own: type[Exception]) -> BaseException | None:
    """What a signal's handler raised. DuckDB 1 wraps that in an error; DuckDB 2 drops it, so Ctrl-C is assumed."""
    while error is not None:
        if type(error) is RuntimeError and str(error) == "Query interrupted":
            return error.__cause__ or error.__context__ or KeyboardInterrupt()
        if isinstance(error, own) and "KeyboardInterrupt" in str(error).partition("\n")[0].split(": "):
            return KeyboardInterrupt()
        error = error.__cause__
    return None


def _means() -> dict[str, str | int]:
    """A task on a Dask worker has one of the worker's threads, and that thread's share of its memory."""
    if not (here := worker()):
        return {"memory_limit": f"{MEMORY_LIMIT}B"}
    share = WORKER_SHARE * (here.memory_manager.memory_limit or 0) / here.state.nthreads
    return {"memory_limit": f"{int(share) or MEMORY_LIMIT}B", "threads": 1}


@contextmanager
def readable_as(name: str) -> Iterator[None]:
    """Files are read as queries run, so that is when damage shows."""
    import duckdb

    try:
        yield
    except (duckdb.IOException, duckdb.InvalidInputException, duckdb.OutOfRangeException) as error:
        raise SuiteError(f"Can't read {name}: {str(error).splitlines()[0]}") from error
