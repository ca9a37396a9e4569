"""The decorator for numba kernels. numba takes a third of a second to import, so that waits for the first call."""

import sys
import threading
import zlib
from collections.abc import Callable, Iterable
from functools import cache, update_wrapper
from importlib import import_module
from pathlib import Path
from types import FunctionType
from typing import TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., object])
OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
MOST_INTERPRETED = 100_000  # Steps of an inner loop that Python runs in about the time that numba takes to load.
_LOADING = threading.RLock()
_interpreted = 0


def jitted(function: Function, others: Iterable[Path] = (), **options: object) -> Function:
    """numba's own dispatcher, which compiles on first use and caches on disk.

    The cache is named for the text of the function's file, and of the ``others`` whose code it compiles. numba misses
    an edit in another file, and fails on an older cache that names a class which has since moved.
    """
    import numba

    own = cast(FunctionType, function)
    named = FunctionType(own.__code__, own.__globals__, own.__name__, own.__defaults__, own.__closure__)
    text = b"".join(path.read_bytes() for path in (Path(own.__code__.co_filename), *others))
    named.__qualname__ = f"{own.__qualname__}_{zlib.crc32(text):08x}"
    function = cast(Function, named)
    njit: Callable[..., Callable[[Function], Function]] = numba.njit  # type: ignore[attr-defined]
    try:
        return njit(cache=True, **OPTIONS | options)(function)
    except RuntimeError:  # A read-only install with no writable home has nowhere to keep a cache.
        return njit(**OPTIONS | options)(function)


class _Waiting:
    """A kernel before numba is loaded. The first call puts dispatchers in place of all the kernels of its file."""

    def __init__(self, function: FunctionType, options: dict[str, object]) -> None:
        self.function, self.options = function, options
        self.dispatcher: Callable[..., object] | None = None
        update_wrapper(self, function)

    def __call__(self, *arguments: object) -> object:
        return (self.dispatcher or self._load())(*arguments)

    def _load(self) -> Callable[..., object]:
        with _LOADING:
            names = self.function.__globals__
            waiting = {name: value for name, value in list(names.items()) if isinstance(value, _Waiting)}
            imported = [value for value in waiting.values() if value.function.__globals__ is not names]
            others = sorted({Path(value.function.__code__.co_filename) for value in imported})
            for value in imported:
                value._load()
            loaded = {
                name: value.dispatcher or jitted(value.function, others, **value.options)
                for name, value in waiting.items()
            }
            names.update(loaded)
            for name, value in waiting.items():
                value.dispatcher = loaded[name]
            assert self.dispatcher
            return self.dispatcher

    def __reduce__(self) -> tuple[object, ...]:
        return _named, (self.function.__module__, self.function.__name__)


def _named(module: str, name: str) -> object:
    return getattr(import_module(module), name)


def kernel(function: Function, **options: object) -> Function:
    """Compile a module's function on first use. Kernels check no bounds, so their callers check the input.

    A kernel calls those of its own file. It may also call ones that the file imports by name from the same package, if
    they call none from a third file: the cache follows edits that far. numba can't type the walrus operator on an
    array's element.
    """
    return cast(Function, _Waiting(cast(FunctionType, function), options))


def sparing(function: Function, steps: int) -> Function:
    """A kernel as plain Python while all such work is quicker than loading numba would be, and otherwise as it is."""
    global _interpreted
    _interpreted += steps
    if "numba" in sys.modules or _interpreted > MOST_INTERPRETED or not isinstance(function, _Waiting):
        return function
    return cast(Function, np.errstate(all="ignore")(_plain(function.function)))


@cache
def _plain(function: FunctionType) -> FunctionType:
    """The function, calling other kernels as plain Python too."""
    names = dict(function.__globals__)
    for name, x in function.__globals__.items():
        if isinstance(x, _Waiting):
            own = x.function.__globals__ is function.__globals__
            names[name] = FunctionType(x.function.__code__, names) if own else _plain(x.function)
    return FunctionType(function.__code__, names)


def inlined(function: Function) -> Function:
    """A kernel that is copied into its callers, since a call that passes arrays is slow in an inner loop."""
    return kernel(function, inline="always")
