"""Exports that are imported when they are first used, so that a program pays only for what it calls."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module


def on_use(package: str, homes: Mapping[str, str]) -> Callable[[str], object]:
    """A package's ``__getattr__``. ``homes`` gives each name's module within it, or '' if it is a module itself.

    The package also imports the names under ``TYPE_CHECKING``, for type checkers and for the search for circles.
    """

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(f"{package}.{homes[name] or name}")
        setattr(sys.modules[package], name, value := getattr(module, name) if homes[name] else module)
        return value

    vars(sys.modules[package])["__dir__"] = lambda: sorted({*vars(sys.modules[package]), *homes})  # For completion.
    return find
