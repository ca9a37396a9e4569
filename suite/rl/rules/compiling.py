"""Letting one update rule run both compiled and interpreted.

A rule is a NamedTuple of arrays with plain methods. Python runs those as they are, and numba finds them through
``compiled_methods``. Nothing in a rule allocates, so numba's reference counting is off, and nothing reorders
arithmetic, so that both ways give the same bits.
"""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba import types
from numba.extending import overload, overload_method, register_jitable

from suite.core.arrays import Array
from suite.core.compiled import Function, jitted

Class = TypeVar("Class", bound=type)
OPTIONS: dict[str, Any] = {"_nrt": False, "forceinline": True, "fastmath": False, "error_model": "numpy"}
_METHODS: dict[str, dict[type, Callable[..., object]]] = {}


def leaf(function: Function) -> Function:
    """A kernel, which is compiled even when Python calls it."""
    return jitted(function, **OPTIONS)


def shared(function: Function) -> Function:
    """A plain function that compiled code can call too."""
    register_jitable(**OPTIONS)(function)
    return function


def compiled_methods(cls: Class) -> Class:
    """Let compiled code call the class's public methods."""
    for name, method in vars(cls).items():
        if inspect.isfunction(method) and not name.startswith("_"):
            if name not in _METHODS:
                _expose(name, inspect.signature(method), _METHODS.setdefault(name, {}))
            _METHODS[name][cls] = method
    return cls


def _expose(name: str, signature: inspect.Signature, by_class: dict[type, Callable[..., object]]) -> None:
    def find(self: types.NamedTuple, *arguments: object) -> object:
        return by_class.get(self.instance_class)

    find.__signature__ = signature  # type: ignore[attr-defined]
    overload_method(types.BaseNamedTuple, name, strict=False, jit_options=OPTIONS)(find)


@leaf
def uniform(streams: Array, stream: int) -> float:
    """The next number of a SplitMix64 stream, whose whole state is one integer."""
    streams[stream] += np.uint64(0x9E3779B97F4A7C15)
    x = streams[stream]
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((x ^ (x >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53)


def unsigned(index: int) -> int:
    """An index that compiled code needn't test for wrapping round."""
    return index


overload(unsigned, jit_options=OPTIONS)(lambda index: lambda index: np.uint64(index))
