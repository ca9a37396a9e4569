"""The saved format: a zip file of one JSON document and the NumPy arrays that it points to."""

from __future__ import annotations

import dataclasses
import json
import math
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, ClassVar, TypeAlias

import numpy as np

from suite.core.arrays import Array
from suite.core.errors import SuiteError, TooLarge, shown
from suite.core.files import FilePath, atomic, readable

State: TypeAlias = dict[str, Any]  # A stored value's fields by name. What a file holds has no static type.
FORMAT = 1
DOCUMENT = "suite.json"
MAX_UNPACKED_BYTES = 8 * 2**30
HEADER_BYTES = 256  # Of an array's own file.
AREAS = ("ab", "bandits", "conjugate", "data", "em", "graphs", "mdp", "prob", "rl")  # A kind's prefix is one.
_UNPREFIXED = {"Check": "core.checks", "Posterior": "core.posterior", "Tally": "data.statistics"}
_MISSHAPEN = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, RuntimeError)
KINDS: dict[str, type[Stored]] = {}


class Stored:
    """A value that a saved file can hold. By default its state is its dataclass fields.

    ``kind`` is the class's name in a file. It is part of the format, so it stays when the class moves or is renamed.
    Importing an area's exports must define all of its kinds.
    """

    kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if vars(cls).get("kind") and cls.__module__.startswith("suite."):  # Never a user's class.
            KINDS[cls.kind] = cls

    def _state(self) -> State:
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return {field.name: getattr(self, field.name) for field in fields if field.init}

    @classmethod
    def _restore(cls, state: State) -> Stored:
        return cls(**state)


class Saveable(Stored):
    """A value that users save."""

    def save(self, path: FilePath) -> None:
        """Write this to one file, which ``suite.load`` opens. An interrupted save leaves an older file whole.

        Args:
            path: The file, by custom ending in ``.suite``.

        Raises:
            SuiteError: If the file can't be written, or a part of this, such as a function, has no saved form.
            TooLarge: If it holds more than 8 GB.
        """
        arrays: list[Array] = []
        document = json.dumps(
            {"format": FORMAT, "value": _encode(self, arrays, "which has no saved form")}, allow_nan=False
        )
        _refuse_unloadable(document, arrays)
        with atomic(path) as stream, zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr(DOCUMENT, document)
            for number, array in enumerate(arrays):
                with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)


def _refuse_unloadable(document: str, arrays: list[Array]) -> None:
    """The time to learn that a file won't open is while the value still exists."""
    if len(document) + sum(array.nbytes + HEADER_BYTES for array in arrays) > MAX_UNPACKED_BYTES:
        raise TooLarge(f"Can't save this: a saved file holds at most {MAX_UNPACKED_BYTES >> 30} GB.")
    try:
        _decode(json.loads(document)["value"], lambda number: arrays[number].view())
    except _MISSHAPEN as error:
        raise SuiteError(f"Can't save this, since suite.load couldn't open it again: {error}") from error


def read(path: FilePath) -> object:
    """The value in a saved file."""
    file = readable(path)
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise TooLarge(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB.")
            document = json.loads(archive.read(DOCUMENT))
            if document["format"] > FORMAT:
                raise SuiteError(f"a newer suite wrote it (format {document['format']}; this reads {FORMAT}). Upgrade.")
            return _decode(document["value"], partial(_array, archive))
    except SuiteError as error:
        raise type(error)(f"Can't load {file}: {error}") from error
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, *_MISSHAPEN) as error:
        raise SuiteError(f"Can't load {file}: it is damaged, cut short, or was not saved by suite.") from error


def _encode(value: object, arrays: list[Array], where: str) -> object:
    """A value as JSON holds it, with its arrays added to ``arrays``. ``where`` names its field for a refusal."""
    match value:
        case np.generic() if value.dtype.kind not in "mM":
            return _encode(float(value) if isinstance(value, np.floating) else value.item(), arrays, where)
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [_encode(part, arrays, where) for part in value]
        case Stored() if getattr(value, "kind", ""):
            owner, state = type(value).__name__, value._state()
            return {"kind": value.kind, "state": {x: _encode(state[x], arrays, f"in {owner}.{x}") for x in state}}
        case np.ndarray() if value.dtype.hasobject:
            return {"objects": _encode(value.ravel().tolist(), arrays, where), "shape": value.shape}
        case np.ndarray():
            arrays.append(value)
            return {"array": len(arrays) - 1}
    from suite.core.saved_forms import taken_apart

    if isinstance(value, Stored) or not (form := taken_apart(value)):
        raise SuiteError(
            f"Can't save {shown(value)}, a {type(value).__name__}, {where}. A saved file holds text, "
            "numbers, dates, arrays, tables and collections of those, and no code. Use text or numbers as labels."
        )
    return {form[0]: _encode(form[1], arrays, where)}


def _array(archive: zipfile.ZipFile, number: int) -> Array:
    with archive.open(f"{number}.npy") as member:
        return np.asarray(np.load(member, allow_pickle=False))


def _class_of(kind: str) -> type[Stored]:
    area = kind.partition(".")[0]
    if kind not in KINDS and (area in AREAS or kind in _UNPREFIXED):
        module = import_module(f"suite.{_UNPREFIXED.get(kind, area)}")
        for name in getattr(module, "__all__", ()) if kind not in KINDS else ():
            getattr(module, name)  # Some exports are imported on use.
    if kind not in KINDS:
        raise SuiteError(f"it holds a {shown(kind)}, which this suite doesn't know. Upgrade.")
    return KINDS[kind]


def _decode(node: object, array: Callable[[int], Array]) -> object:
    match node:
        case list():
            return [_decode(part, array) for part in node]
        case {"kind": kind, "state": dict(state)}:
            return _class_of(str(kind))._restore({key: _decode(part, array) for key, part in state.items()})
        case {"objects": list(items), "shape": list(shape)}:
            return np.fromiter((_decode(item, array) for item in items), dtype=object).reshape(shape)
        case {"array": int(number)}:
            return array(number)
        case {"float": str(text)}:
            return float(text)
        case dict() if node:
            from suite.core.saved_forms import BUILDERS

            # A frame of the first kind has its columns and its index under two keys.
            tag, parts = ("frame", [node["frame"], node.get("index")]) if "frame" in node else next(iter(node.items()))
            if tag not in BUILDERS:
                raise SuiteError(f"it holds a {shown(tag)}, which this suite doesn't know. Upgrade.")
            return BUILDERS[tag](*(_decode(part, array) for part in parts))
    return node
