"""The saved format: a zip file of one JSON document and the NumPy arrays that it points to."""

from __future__ import annotations

import dataclasses
import json
import math
import zipfile
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from typing import Any, ClassVar

import numpy as np

from suite.core.arrays import Array
from suite.core.errors import SuiteError, shown
from suite.core.files import FilePath, atomic, readable

FORMAT = 1
DOCUMENT = "suite.json"
MAX_UNPACKED_BYTES = 8 * 2**30
HEADER_BYTES = 256  # Of an array's own file.
AREAS = ("ab", "bandits", "conjugate", "em", "graphs", "mdp", "prob", "rl")  # A kind's prefix names its area.
_UNPREFIXED = {"Check": "core.checks", "Posterior": "core.posterior", "Tally": "data"}
KINDS: dict[str, type[Stored]] = {}


class Stored:
    """A value that a saved file can hold. By default its state is its dataclass fields.

    ``kind`` is the class's name in a file. It is part of the format, so it stays when the class moves or is renamed.
    Importing an area must define all of its kinds.
    """

    kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if (
            "kind" in vars(cls) and cls.kind and cls.__module__.startswith("suite.")
        ):  # Never a user's class.
            KINDS[cls.kind] = cls

    def _state(self) -> dict[str, Any]:
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return {field.name: getattr(self, field.name) for field in fields if field.init}

    @classmethod
    def _restore(cls, state: dict[str, Any]) -> Any:
        return cls(**state)


class Saveable(Stored):
    """A value that users save."""

    def save(self, path: FilePath) -> None:
        """Write this to one file, which ``suite.load`` opens. An interrupted save leaves an older file whole."""
        arrays: list[Array] = []
        document = json.dumps({"format": FORMAT, "value": _encode(self, arrays)}, allow_nan=False)
        _refuse_unloadable(document, arrays)
        with atomic(path) as stream, zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr(DOCUMENT, document)
            for number, array in enumerate(arrays):
                with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)


def _refuse_unloadable(document: str, arrays: list[Array]) -> None:
    """The time to learn that a file won't open is while the value still exists."""
    if len(document) + sum(array.nbytes + HEADER_BYTES for array in arrays) > MAX_UNPACKED_BYTES:
        raise SuiteError(f"Can't save this: a saved file holds at most {MAX_UNPACKED_BYTES >> 30} GB.")
    try:
        _decode(json.loads(document)["value"], lambda number: arrays[number].view())
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
        raise SuiteError(f"Can't save this, since suite.load couldn't open it again: {error}") from error


def read(path: FilePath) -> Any:
    """The value in a saved file."""
    file = readable(path)
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise SuiteError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB.")
            document = json.loads(archive.read(DOCUMENT))
            if document["format"] > FORMAT:
                raise SuiteError(f"a newer suite wrote it (format {document['format']}; this reads {FORMAT}). Upgrade.")
            return _decode(document["value"], partial(_array, archive))
    except SuiteError as error:
        raise SuiteError(f"Can't load {file}: {error}") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        OSError,
        EOFError,
        LookupError,
        TypeError,
        ValueError,
        RuntimeError,
    ) as error:
        raise SuiteError(f"Can't load {file}: it is damaged, cut short, or was not saved by suite.") from error


def _encode(value: Any, arrays: list[Array]) -> Any:
    import pandas as pd
    import xarray as xr

    def inner(part: Any) -> Any:
        return _encode(part, arrays)

    match value:
        case Stored():
            return {"kind": value.kind, "state": {name: inner(part) for name, part in value._state().items()}}
        case np.ndarray() if value.dtype == object:
            return {"objects": inner(value.ravel().tolist()), "shape": value.shape}
        case np.ndarray():
            arrays.append(value)
            return {"array": len(arrays) - 1}
        case np.generic():
            return inner(value.item())
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [inner(part) for part in value]
        case tuple():
            return {"tuple": inner(list(value))}
        case Mapping() if not isinstance(value, xr.Dataset):
            return {"dict": [[inner(key), inner(part)] for key, part in value.items()]}
        case pd.DataFrame():
            frame = {"frame": inner({name: column.to_numpy() for name, column in value.items()})}
            if value.index.equals(pd.RangeIndex(len(value))) and value.index.name is None:
                return frame
            return frame | {"index": inner([value.index.to_numpy(), list(value.index.names)])}
        case xr.Dataset():
            parts = (value.data_vars, value.coords)
            return {"dataset": inner([{name: (x.dims, x.to_numpy()) for name, x in part.items()} for part in parts])}
    raise SuiteError(f"Can't save {shown(value)}, a {type(value).__name__}. Use text or numbers as labels.")


def _array(archive: zipfile.ZipFile, number: int) -> Any:
    with archive.open(f"{number}.npy") as member:
        return np.load(member, allow_pickle=False)


def _class_of(kind: str) -> type[Stored]:
    area = kind.partition(".")[0]
    if kind not in KINDS and (area in AREAS or kind in _UNPREFIXED):
        import_module(f"suite.{_UNPREFIXED.get(kind, area)}")
    if kind not in KINDS:
        raise SuiteError(f"it holds a {shown(kind)}, which this suite doesn't know. Upgrade.")
    return KINDS[kind]


def _decode(node: Any, array: Callable[[int], Array]) -> Any:
    def inner(part: Any) -> Any:
        return _decode(part, array)

    match node:
        case {"kind": kind, "state": dict(state)}:
            return _class_of(str(kind))._restore({key: inner(part) for key, part in state.items()})
        case {"objects": items, "shape": shape}:
            return np.fromiter(inner(items), dtype=object).reshape(shape)
        case {"array": number}:
            return array(number)
        case {"float": text}:
            return float(text)
        case {"tuple": items}:
            return tuple(inner(items))
        case {"dict": pairs}:
            return {inner(key): inner(part) for key, part in pairs}
        case {"frame": columns, "index": index}:
            pd, (labels, names) = import_module("pandas"), inner(index)
            return pd.DataFrame(inner(columns), pd.Index(list(labels)).set_names(names))
        case {"frame": columns}:
            return import_module("pandas").DataFrame(inner(columns))
        case {"dataset": parts}:
            return import_module("xarray").Dataset(*inner(parts))
        case list():
            return [inner(part) for part in node]
        case dict():
            raise KeyError("unknown tag")
    return node
