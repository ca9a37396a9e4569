"""Keeping the back ends' chatter from the caller, without touching what other threads log or are warned of."""

import logging
import random
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from typing import cast

BACK_ENDS = ("arviz", "matplotlib", "pgmpy", "pymc", "pytensor")
SPEAK_ON_IMPORT = (
    "arviz",
    "arviz.preview",
    "matplotlib.font_manager",
    "pytensor.configdefaults",
    "pytensor.tensor.blas",
)
_ONE_AT_A_TIME = threading.RLock()
_QUIET = ContextVar("quiet", default=False)


class _WhileQuiet(type):
    def __subclasscheck__(cls, _: type) -> bool:
        return _QUIET.get()


class _Chatter(Warning, metaclass=_WhileQuiet):
    """A category that holds every warning of a quiet thread, and none of any other."""


def _audible(_: logging.LogRecord) -> bool:
    return not _QUIET.get()


@lru_cache(maxsize=1)
def _filter_loggers(_how_many: int) -> None:
    """A logger's filter doesn't cover its children, so this runs again whenever there are new loggers."""
    for name in (*SPEAK_ON_IMPORT, *list(logging.root.manager.loggerDict)):
        if name.split(".")[0].split("_")[0] in BACK_ENDS:
            logging.getLogger(name).addFilter(_audible)


@contextmanager
def quiet() -> Iterator[None]:
    """Silence this thread's warnings, and its log lines from the back ends."""
    _filter_loggers(len(logging.root.manager.loggerDict))
    # catch_warnings would replace the list for every thread, and put back a stale one.
    filters = cast(list[object], warnings.filters)
    entry, token = ("ignore", None, _Chatter, None, 0), _QUIET.set(True)
    filters.insert(0, entry)
    try:
        yield
    finally:
        _QUIET.reset(token)
        with suppress(ValueError):
            filters.remove(entry)


@contextmanager
def exclusive() -> Iterator[None]:
    """Quiet, and one thread at a time: Matplotlib and ArviZ swap the warning filters, and share fonts and caches."""
    with _ONE_AT_A_TIME, quiet():
        yield


@contextmanager
def quiet_import() -> Iterator[None]:
    """Imports add warning filters and draw random numbers. That is undone, unless another thread may have done it."""
    alone, filters, state = threading.active_count() == 1, list(warnings.filters), random.getstate()
    with quiet():
        yield
    if alone:
        warnings.filters[:] = filters  # type: ignore[index]
        random.setstate(state)
