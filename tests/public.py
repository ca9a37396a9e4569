"""The public names, as the API reference shows them."""

import inspect
from functools import cached_property
from importlib import import_module

import suite

AREAS = [name for name in suite.__all__ if inspect.ismodule(getattr(suite, name))]


def exported(area):
    """Each class and function of an area by its public name, with those of the modules that it exports."""
    module = import_module(f"suite.{area}") if area else suite
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from exported(f"{area}.{name}") if area else ()
        elif inspect.isclass(value) or inspect.isfunction(value):
            yield f"{area or 'suite'}.{name}", value


def members(cls):
    """A class's public methods and properties, with those that it inherits from suite, as plain functions."""
    for name in dir(cls):
        value = inspect.getattr_static(cls, name)
        value = (
            value.fget if isinstance(value, property) else value.func if isinstance(value, cached_property) else value
        )
        value = getattr(value, "__func__", value)
        if not name.startswith("_") and inspect.isfunction(value) and value.__module__.startswith("suite"):
            yield name, value


def arguments(value):
    """The names that a caller passes."""
    return [name for name in inspect.signature(value).parameters if name not in ("self", "cls")]
