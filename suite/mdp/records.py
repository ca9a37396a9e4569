"""States and actions that have parts, such as NamedTuples and dataclasses, and how a saved file holds them."""

from __future__ import annotations

import dataclasses
from collections import namedtuple
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np

from suite.core.arrays import Array
from suite.core.names import Label
from suite.core.saving import Stored


@cache
def field_names(kind: type) -> tuple[str, ...]:
    """The fields of a NamedTuple or a dataclass. Other types have none."""
    if dataclasses.is_dataclass(kind):
        return tuple(field.name for field in dataclasses.fields(kind) if field.compare)
    return tuple(getattr(kind, "_fields", ())) if issubclass(kind, tuple) else ()


def parts(name: object) -> tuple[Label, ...]:
    """The values in a tuple or a dataclass. Other names have none."""
    kind: type = type(name)
    return name if isinstance(name, tuple) else tuple(getattr(name, field) for field in field_names(kind))


def as_tuples(name: Label) -> Label:
    """A name with a plain tuple for each record in it, so that it compares equal whichever class made it."""
    return tuple(map(as_tuples, inside)) if (inside := parts(name)) else name


@dataclass(frozen=True, eq=False)
class Records(Stored):
    """Names as a column for each field. A file holds no code, so they come back as NamedTuples of the same fields.

    ``among`` says which of the names are of this class, and ``rest`` holds the others.
    """

    kind: ClassVar[str] = "mdp.Records"
    title: str
    fields: tuple[str, ...]
    columns: list[Records | Array]
    among: Array
    rest: Records | Array

    def __iter__(self) -> Iterator[Label]:
        made = namedtuple(self.title, self.fields, rename=True)  # type: ignore[misc]
        own, rest = map(made._make, zip(*self.columns, strict=True)), iter(self.rest)
        return iter([next(own if ours else rest) for ours in self.among.tolist()])


def packed(names: Sequence[Label]) -> Records | Array:
    """Names in a form that keeps their fields' names in a file."""
    kinds: dict[type, None] = dict.fromkeys(map(type, names))
    if (kind := next(filter(field_names, kinds), None)) is None:
        return np.fromiter(names, object, len(names))
    columns = zip(*(parts(name) for name in names if type(name) is kind), strict=True)
    among, rest = np.array([type(name) is kind for name in names]), [name for name in names if type(name) is not kind]
    title = kind.__name__ if kind.__name__.isidentifier() else "Record"
    return Records(title, field_names(kind), [packed(column) for column in columns], among, packed(rest))
