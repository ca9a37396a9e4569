"""Temporary files and folders. Those that a killed process left are removed by the next one."""

import errno
import os
import re
import shutil
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from suite.core.errors import SuiteError

# DuckDB sets max_temp_directory_size from the free space, and names it when a query has spilled that much.
NO_ROOM = ("max_temp_directory_size", *map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)))
ADVICE = "Make room there, or name another folder in the environment variable TMPDIR."
SWEEP_PAUSE = 20  # Times as long as the last sweep took, so that a crowded folder doesn't slow every write.
_NEXT_SWEEP: dict[str, tuple[Path, float]] = {}


@contextmanager
def temporary(folder: Path, form: str, create: Callable[[Path], None]) -> Iterator[Path]:
    """A new path named by ``form``, which is locked while it is in use and removed afterwards."""
    _sweep(folder, form)
    with ExitStack() as stack:
        while True:  # Another process's sweep can come between making it and locking it.
            create(path := folder / form.format(uuid.uuid4().hex))
            stack.callback(_remove, path)
            with suppress(FileNotFoundError, BlockingIOError):
                _lock(path, stack)
                if path.exists():
                    break
        yield path


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private temporary folder. Running out of room in it is refused by name, whichever library notices."""
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(temporary(Path(tempfile.gettempdir()), "suite-{}", lambda x: x.mkdir(0o700)))
        except OSError as error:
            raise SuiteError(f"Can't use the temporary folder: {error}. {ADVICE}") from error
        try:
            yield folder
        except Exception as error:
            cause = error.__cause__ if isinstance(error, SuiteError) else error
            # An output file's own trouble has been named already.
            if any(words in str(cause) for words in NO_ROOM) and not str(error).startswith("Can't write"):
                raise out_of_room() from error
            raise


def out_of_room() -> SuiteError:
    """The refusal for a full temporary folder."""
    return SuiteError(f"The temporary folder {tempfile.gettempdir()} is full. {ADVICE}")


def _lock(path: Path, stack: ExitStack) -> bool:
    """Hold a lock that ends with the stack or with the process. False if this file system has none."""
    if sys.platform == "win32":
        return False
    import fcntl

    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    stack.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise
    except OSError:
        return False
    return True


def _sweep(folder: Path, form: str) -> None:
    last, due = _NEXT_SWEEP.get(form, (None, 0.0))
    if (started := time.monotonic()) < due and last == folder:
        return
    pattern = re.compile("[0-9a-f]{32}".join(map(re.escape, form.split("{}"))))
    with suppress(OSError):
        for name in filter(pattern.fullmatch, os.listdir(folder)):
            with suppress(OSError), ExitStack() as stack:
                if _lock(folder / name, stack):
                    _remove(folder / name)
    now = time.monotonic()
    _NEXT_SWEEP[form] = folder, now + min(SWEEP_PAUSE * (now - started), 1)


def _remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()
