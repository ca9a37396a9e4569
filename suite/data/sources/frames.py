"""pandas and Dask DataFrames, and other libraries' frames through Narwhals."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeGuard, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from suite.core.arrays import Array
from suite.core.names import Label, label
from suite.data.parsing.marks import Cells, Chunks, buffer_of, chosen, is_text
from suite.data.sources.source import FRAME, Batch, Metadata, Source, metadata_of
from suite.data.sources.wanted import Wanted

if TYPE_CHECKING:
    import dask.dataframe as dd
    import narwhals as nw
    from narwhals.typing import FrameT
    from pandas.api.extensions import ExtensionDtype

Given = TypeVar("Given")
LONG, FEW_LABELS = 50_000, 10


class Frame(Source):
    """A pandas DataFrame. The named levels of its index are columns, as is an unnamed one that is worth carrying."""

    index: pd.Index
    in_memory = True

    def __init__(self, frame: pd.DataFrame, wanted: Wanted) -> None:
        titles, self.index = list(map(label, frame.columns)), frame.index
        carried = wanted.carry and not pd.api.types.is_integer_dtype(frame.index)
        names, levels = [], []
        for at, name in enumerate(frame.index.names):
            twin = frame.iloc[:, titles.index(label(name))] if name is not None and label(name) in titles else None
            if (
                carried
                if name is None
                else twin is None or (wanted.carry and not frame.index.get_level_values(at).equals(pd.Index(twin)))
            ):
                names.append("" if name is None else label(name) + " (index)" * (twin is not None))
                levels.append(at)
        super().__init__(FRAME, [*names, *titles], wanted, keys=range(len(levels)))

        def column(at: int) -> pd.Series:
            if at < 0:
                return pd.Series(frame.index.get_level_values(levels[at]))
            return frame[frame.columns[at]] if frame.columns.is_unique else frame.iloc[:, at]  # By name is quicker.

        self.series = {at: column(at - len(levels)) for at in self.positions.values()}
        self.arrays = {
            at: np.asarray(x, x.dtype.newbyteorder("="))  # Arrow refuses the big-endian numbers of FITS and netCDF.
            for at, x in self.series.items()
            if isinstance(x.dtype, np.dtype) and x.dtype.kind in "fiu"
        }
        self.numeric = [at for at, x in self.series.items() if pd.api.types.is_numeric_dtype(x.dtype)]
        if wanted.carry:
            self.metadata = pandas_types({self.header[at]: x.dtype for at, x in self.series.items()})

    def batches(self) -> Iterator[Batch]:
        whole = {at: self._arrow(column, at) for at, column in self.series.items() if at not in self.arrays}
        keys = {*self.wanted.labels, *self.wanted.groups}
        raw = {at for name, at in self.positions.items() if self.wanted.raw_doubles and name not in keys}
        for start in range(0, len(self.index), self.wanted.rows):
            rows = slice(start, start + self.wanted.rows)
            cells = {at: pa.array(x[rows], from_pandas=at not in raw) for at, x in self.arrays.items()}
            yield self.index[rows], [whole[at][rows] if at in whole else cells[at] for at in self.positions.values()]

    def _arrow(self, column: pd.Series | pd.Index, at: int) -> Cells:
        if isinstance(column.dtype, pd.CategoricalDtype):
            codes, names = column.array.codes, self._arrow(column.dtype.categories, at)
            empty = codes < 0 if codes.min(initial=0) < 0 else None
            return pa.DictionaryArray.from_arrays(codes, names, empty, bool(column.dtype.ordered), safe=False)
        column = pd.Series(column.to_numpy()) if isinstance(column.dtype, pd.SparseDtype) else column
        with suppress(pa.ArrowException, OverflowError, TypeError):
            cells = as_array(pa.array(column, from_pandas=True))
            # Arrow would take tuples and intervals apart, and force mixed values into one type.
            risky = (column.dtype == object and not is_text(cells.type)) or isinstance(column.dtype, pd.IntervalDtype)
            if not risky or pd.api.types.infer_dtype(column) not in ("mixed", "mixed-integer", "interval"):
                return cells
        try:
            return from_objects(column.to_numpy(dtype=object), self.objects.setdefault(at, {}))
        except TypeError:  # Lists and dicts can be carried along, but are no labels.
            return as_array(pa.array([cell if pd.isna(cell) is not True else None for cell in column]))


def from_objects(cells: Array, objects: dict[str, Label]) -> Cells:
    """Tuples, or values of several types, as text. ``objects`` is given the way back."""
    codes, values = pd.factorize(cells)
    objects |= zip(texts := list(map(label, values)), values, strict=True)
    return pa.array(texts, pa.string()).take(pa.array(codes, pa.int64(), mask=codes < 0))


def as_array(cells: Cells | Chunks) -> Cells:
    """One array, of a type that Arrow's functions take."""
    if isinstance(cells, pa.ChunkedArray):
        return as_array(cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks())
    if isinstance(cells, pa.DictionaryArray) and pa.types.is_string_view(cells.type.value_type):
        return pa.DictionaryArray.from_arrays(cells.indices, as_array(cells.dictionary), ordered=cells.type.ordered)
    return cells.cast(pa.large_string()) if pa.types.is_string_view(cells.type) else cells


def pandas_types(types: Mapping[str, np.dtype[np.generic] | ExtensionDtype]) -> Metadata | None:
    """The record by which pandas reads a Parquet file's whole numbers back as such, though some are empty."""
    nullable = {
        name: pd.Series([], dtype=x)
        for name, x in types.items()
        if x.kind in "iubf" and not isinstance(x, pd.SparseDtype)
    }
    return metadata_of(pa.Schema.from_pandas(pd.DataFrame(nullable), preserve_index=False))


class Foreign(Source):
    """A Polars or PyArrow table that is in memory."""

    in_memory = True

    def __init__(self, frame: nw.DataFrame[Any], wanted: Wanted) -> None:
        super().__init__(FRAME, frame.columns, wanted)
        self._frame, kinds = frame, frame.schema.dtypes()
        self.numeric = [at for at in self.positions.values() if kinds[at].is_numeric()]

    @cached_property
    def _columns(self) -> tuple[int, list[Cells | Chunks]]:
        titles, frame = [self.header[at] for at in self.positions.values()], self._frame
        others = {self.header[at] for name, at in self.positions.items() if name not in self.wanted.groups}
        others |= {self.header[self.positions[x]] for x in self.wanted.labels if x in self.positions}
        coded = {x: cells for x in {*titles} - others if (cells := _few_labels(frame, x)) is not None}
        columns = {x: coded[x] if x in coded else _column(frame, x) for x in {*titles}}
        return len(frame), [columns[title] for title in titles]

    def batches(self) -> Iterator[Batch]:
        (length, columns), size = self._columns, self.wanted.rows
        for start in range(0, length, size):
            rows = pd.RangeIndex(start, min(start + size, length))
            yield rows, [as_array(column.slice(start, size)) for column in columns]


def _column(frame: nw.DataFrame[Any], title: str) -> Cells | Chunks:
    """Polars would wake its threads for a selection, which takes longer than handing over one plain array."""
    import narwhals

    column = frame.get_column(title)
    plain = column.dtype in (narwhals.Float64, narwhals.Int64, narwhals.Int32, narwhals.Boolean)
    if plain and frame.implementation.is_polars() and column.to_native().n_chunks() == 1:
        return column.to_arrow()
    return selected(frame, [title]).to_arrow()[title]


def _few_labels(frame: nw.DataFrame[Any], title: str) -> Cells | None:
    """Polars compares long text with a few labels far sooner than it can hand that text to Arrow."""
    import narwhals

    if not frame.implementation.is_polars() or len(frame) < LONG or (column := frame[title]).dtype != narwhals.String:
        return None
    if column.null_count() or len(labels := column.gather_every(len(frame) // 500).unique().to_list()) > FEW_LABELS:
        return None
    found = frame.select(**{f"is{at}": narwhals.col(title) == x for at, x in enumerate(labels)})
    if sum(column.sum() for column in found.iter_columns()) < len(frame):
        return None
    codes = np.zeros(len(frame), np.int8)
    for at, column in enumerate(found.to_arrow().columns[1:], 1):
        cells = as_array(column)
        bits = np.unpackbits(buffer_of(cells, 1), bitorder="little")
        codes += bits[cells.offset : cells.offset + len(cells)].view(np.int8) * np.int8(at)
    return pa.DictionaryArray.from_arrays(codes, pa.array(labels), safe=False)


def selected(frame: FrameT, titles: list[str]) -> FrameT:
    """Some columns of a Narwhals frame. What Arrow or Parquet would round or garble becomes text."""
    import narwhals

    schema = frame.collect_schema()
    odd = [narwhals.Int128, narwhals.UInt128, *[narwhals.Duration] * frame.implementation.is_duckdb()]
    texts = [narwhals.col(title).cast(narwhals.String) for title in titles if schema[title] in odd]
    return frame.select(titles).with_columns(texts) if texts else frame.select(titles)


def as_text(cells: Cells | Chunks) -> Cells:
    """Values of any type as people write them."""
    own = pa.types.is_temporal(cells.type) or getattr(cells.type, "extension_name", "").startswith("pandas.")
    values = cells.to_pandas().astype(str).tolist() if own else cells.to_pylist()
    texts = pa.array([x.hex() if isinstance(x, bytes) else str(x) for x in values], pa.string())
    return chosen(as_array(cells.is_valid()), texts, None)


def foreign(table: object) -> nw.DataFrame[Any] | nw.LazyFrame[Any] | None:
    """A Polars, PyArrow or DuckDB table as Narwhals sees it, or None."""
    if isinstance(table, pd.DataFrame | pd.Series | str | os.PathLike) or is_dask(table):
        return None
    import narwhals

    frame = narwhals.from_native(table, pass_through=True)
    return frame if isinstance(frame, narwhals.DataFrame | narwhals.LazyFrame) else None


def is_dask(table: object) -> TypeGuard[dd.DataFrame]:
    """Narwhals is dropping Dask, whose partitions are DataFrames anyway."""
    return isinstance(table, getattr(sys.modules.get("dask.dataframe"), "DataFrame", ()))


def in_pandas(table: Given) -> Given | pd.DataFrame:
    """Another library's frame that is already in memory, as a DataFrame. Anything else is left as it is."""
    return frame.to_pandas() if (frame := foreign(table)) is not None and hasattr(frame, "to_pandas") else table


def collected(table: Given) -> Given | pd.DataFrame:
    """The same for a lazy frame too, which is run. It is for small tables whose cells are all needed at once."""
    if is_dask(table):
        return pd.DataFrame(table.compute())
    return (
        table
        if (frame := foreign(table)) is None
        else (frame.collect() if hasattr(frame, "collect") else frame).to_pandas()
    )
