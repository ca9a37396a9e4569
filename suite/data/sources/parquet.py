"""A Parquet file, or a set of them with any columns that their folders' names hold."""

from __future__ import annotations

import glob
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa

from suite.core.errors import SuiteError, shown
from suite.core.files import FilePath, as_path, readable
from suite.data.parsing.marks import Cells, is_numeric, is_text, texts_of
from suite.data.sources.frames import as_array
from suite.data.sources.source import Batch, Source, common_type, metadata_of
from suite.data.sources.wanted import Wanted

SUFFIXES = (".parquet", ".pq", ".parq")


class File(NamedTuple):
    """One file of a set, with its rows' numbers, the values in its folders' names, and any index kept as a range."""

    path: Path
    rows: range
    folders: Mapping[str, int | str | None]
    ranges: Mapping[str, range]


@dataclass(frozen=True)
class Dataset:
    """Files that agree on a ``schema``. ``outer`` are its columns from folders above the place that the user named."""

    name: str
    files: Sequence[File]
    schema: pa.Schema
    outer: Sequence[str]


class Parquet(Source):
    def __init__(self, dataset: Dataset, wanted: Wanted) -> None:
        self.dataset, titles, stored = dataset, dataset.schema.names, dataset.schema.pandas_metadata or {}
        levels = [x if isinstance(x, str) else x["name"] for x in stored.get("index_columns", ())]
        indexed = [x for x in stored.get("index_columns", ()) if isinstance(x, str)]
        keys = [at for at, title in enumerate(titles) if title in levels]
        super().__init__(dataset.name, titles, wanted, keys, list(map(titles.index, dataset.outer)))
        self.metadata = {b"pandas": json.dumps(stored | {"index_columns": indexed}).encode()} if stored else None

    def batches(self) -> Iterator[Batch]:
        import pyarrow.parquet as pq

        fields = [self.dataset.schema.field(at) for at in self.positions.values()]
        groups = [x.name for name, x in zip(self.positions, fields, strict=True) if name in self.wanted.groups]
        for file in self.dataset.files:
            try:
                metadata = pq.read_metadata(file.path)
                coded = [x.name for x in metadata.schema.to_arrow_schema() if x.name in groups and is_text(x.type)]
                with pq.ParquetFile(
                    file.path, metadata=metadata, read_dictionary=coded, pre_buffer=False, buffer_size=2**20
                ) as reader:
                    stored, done = reader.schema_arrow.names, 0
                    titles = list({field.name for field in fields}.intersection(stored)) or stored[:1]
                    for batch in reader.iter_batches(self.wanted.rows, columns=titles):
                        rows = slice(done, done := done + len(batch))
                        yield (
                            pd.Index(file.rows[rows], name="row"),
                            [batch[x.name] if x.name in coded else _cells(batch, x, file, rows) for x in fields],
                        )
            except (pa.ArrowException, OSError) as error:
                raise _damaged(file.path) from error


def _cells(batch: pa.RecordBatch, field: pa.Field[pa.DataType], file: File, rows: slice) -> Cells:
    if field.name in batch.schema.names:
        try:
            return as_array(cells if (cells := batch[field.name]).type == field.type else cells.cast(field.type))
        except pa.ArrowInvalid as error:
            raise SuiteError(
                f"Column {shown(field.name)} of {file.path} would be changed by the type that it has in other "
                f"partitions, {field.type}. Write them all with one type."
            ) from error
    if field.name in file.ranges:
        return pa.array(np.array(file.ranges[field.name][rows]), pa.int64())
    return pa.array([file.folders.get(field.name)], field.type).take(np.zeros(len(batch), np.int8))


def _is_parquet(path: Path) -> bool:
    """In a set, Hive and Athena number their files and give them no suffix."""
    return path.suffix.lower() in SUFFIXES or bool(re.fullmatch(r"\d+_[\w-]+", path.name))


def _damaged(path: Path) -> SuiteError:
    return SuiteError(f"Can't read {path} as Parquet: it is damaged or cut short.")


def dataset_of(table: object, first_row: int = 1) -> Dataset | None:
    """What a Parquet file, a folder or a glob stands for, or None if the table is none of these."""
    if not isinstance(table, str | os.PathLike) or not (found := _paths(as_path(table))):
        return None
    import pyarrow.parquet as pq

    root, paths = found
    folders = [dict(unquote(x).split("=", 1) for x in path.parent.parts if "=" in x[1:]) for path in paths]
    named = {key: _typed([folder.get(key) for folder in folders]) for key in {k: 0 for x in folders for k in x}}
    files, schemas, kinds = [], [], dict[str, str]()
    for number, path in enumerate(paths):
        try:
            metadata = pq.read_metadata(readable(path))
        except (pa.ArrowException, OSError) as error:
            raise _damaged(path) from error
        schemas.append(schema := metadata.schema.to_arrow_schema())
        kinds = agreeing(kinds, {x.name: _kind(x.type) for x in schema if not x.name.startswith("__")}, str(path))
        levels = [x for x in (schema.pandas_metadata or {}).get("index_columns", ()) if isinstance(x, dict)]
        ranges = {str(x["name"]): range(x["start"], x["stop"], x["step"]) for x in levels if x["name"] is not None}
        rows = range(first_row, first_row := first_row + metadata.num_rows)
        values = {key: column[number].as_py() for key, column in named.items() if key not in schema.names}
        files.append(File(path, rows, values, {x: y for x, y in ranges.items() if len(y) == len(rows)}))
    fields = list(schemas[0])
    if len(schemas) > 1:
        types = (
            {x.field(field.name).type if field.name in x.names else field.type for x in schemas} for field in fields
        )
        fields = [field.with_type(common_type(found)) for field, found in zip(fields, types, strict=True)]
    fields += [pa.field(name, pa.int64()) for name in files[0].ranges if name not in schemas[0].names]
    fields += [pa.field(key, named[key].type) for key in files[0].folders]
    outer = [key for key in files[0].folders if any(unquote(x).startswith(f"{key}=") for x in root.parts)]
    return Dataset(
        str(table), [x for x in files if x.rows] or files[:1], pa.schema(fields, metadata_of(schemas[0])), outer
    )


def refuse_overwrite(table: object, out: FilePath) -> None:
    """Refuse to write over a table's file, or where the new file would become a part of it."""
    if not isinstance(table, str | os.PathLike):
        return
    source, target = as_path(table).resolve(), as_path(out).resolve()
    inside = source in target.parents or fnmatch(str(target), str(source).replace("**/", "*"))
    if source == target or (inside and target.suffix.lower() in SUFFIXES):
        raise SuiteError(f"{out} is already used by the table that is being read. Write to another file.")


def _paths(path: Path) -> tuple[Path, list[Path]] | None:
    """The folder that the user named, and the files under it in natural order."""
    if os.path.isfile(path):
        return (path.absolute().parent, [path.absolute()]) if path.suffix.lower() in SUFFIXES else None
    if os.path.isdir(root := path.absolute()):
        if (root / "_delta_log").is_dir():
            raise SuiteError(
                f"{path} is a Delta table, whose files include deleted rows. Open it with Polars or DuckDB."
            )
        # Writers keep their drafts under names that start with a dot or an underscore.
        names = glob.glob("**", root_dir=root, recursive=True)
        found = [root / x for x in names if _is_parquet(Path(x)) and not re.search(r"(^|[/\\])_[^=/\\]*($|[/\\])", x)]
    elif glob.has_magic(str(path)):
        root = next(folder for folder in root.parents if not glob.has_magic(str(folder)) or folder.is_dir())
        found = [Path(x).absolute() for x in glob.glob(str(path), recursive=True) if not Path(x).name.startswith("_")]
    else:
        return None
    if not (found := [x for x in found if x.is_file()]):
        raise SuiteError(
            f"The folder {path} has no Parquet files." if os.path.isdir(path) else f"No file matches {path}."
        )
    if odd := [x for x in found if not _is_parquet(x)]:
        raise SuiteError(f"A glob can match only Parquet files, and {odd[0]} isn't one.")
    return root, sorted(found, key=lambda x: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(x)))


def _typed(texts: Sequence[str | None]) -> Cells:
    """The values that folders give one column: whole numbers if all are spelled as such."""
    values = pa.array([None if x == "__HIVE_DEFAULT_PARTITION__" else x for x in texts], pa.string())
    whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", x) for x in texts_of(values.drop_null()))
    return values.cast(pa.int64()) if whole else values


def _kind(kind: pa.DataType) -> str:
    """A broad type. Integers and floats are alike, since pandas turns one into the other for a gap."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if is_numeric(kind) or "string" in str(kind):
        return "numbers" if is_numeric(kind) else "text"
    return "" if pa.types.is_null(kind) else f"{str(kind).split('[')[0]} values"


def agreeing(expected: Mapping[str, str], found: Mapping[str, str], name: str) -> dict[str, str]:
    """Each column's kind so far, once a partition is known to agree. An empty kind fits any."""
    if expected and (odd := sorted(expected.keys() ^ found.keys())):
        fault = f"it {'lacks' if odd[0] in expected else 'adds'} the column {shown(odd[0])}"
    elif odd := [column for column, kind in found.items() if kind and expected.get(column) not in (None, "", kind)]:
        fault = f"column {shown(odd[0])} holds {found[odd[0]]}, not {expected[odd[0]]}"
    else:
        return {column: kind or expected.get(column, "") for column, kind in found.items()}
    raise SuiteError(f"The partition {name} has a different schema: {fault}.")
