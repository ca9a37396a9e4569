"""A table as partitions: those of a Dask DataFrame, or a set of files when there is a cluster."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd

from suite.core.parallel import cluster
from suite.data.sources.frames import Frame, is_dask
from suite.data.sources.parquet import Dataset, agreeing, dataset_of
from suite.data.sources.source import FRAME, Batch, Source
from suite.data.sources.tablelike import TableLike
from suite.data.sources.wanted import Wanted

if TYPE_CHECKING:
    import dask.dataframe as dd

    from suite.core._dask import DaskParts


def partitions(table: TableLike | Dataset, wanted: Wanted) -> DaskParts[pd.DataFrame | Dataset] | None:
    """The table's partitions, each a table itself and possibly empty, or None if it should be worked on here."""
    if is_dask(table):
        return _frames(table, wanted)
    if not cluster() or not (dataset := dataset_of(table)) or len(dataset.files) < 2:
        return None
    from suite.core._dask import DaskParts, held

    return DaskParts([held(replace(dataset, files=[x])) for x in dataset.files], [str(x.path) for x in dataset.files])


def _no_rows(frame: dd.DataFrame) -> pd.DataFrame:
    """The columns and types that Dask expects, with nothing computed."""
    from dask.dataframe.dispatch import make_meta

    return pd.DataFrame(make_meta(frame))


def _frames(frame: dd.DataFrame, wanted: Wanted) -> DaskParts[pd.DataFrame | Dataset]:
    from suite.core._dask import DaskParts, deferred

    shape = Frame(_no_rows(frame), wanted)
    levels = len(shape.header) - len(frame.columns)
    frame = frame[[frame.columns[at - levels] for at in sorted({*shape.positions.values()}) if at >= levels]]
    kinds, names = _kinds(_no_rows(frame)), list(map(str, range(frame.npartitions)))
    return DaskParts(
        [deferred(_checked, [kinds, x], x, part) for part, x in zip(frame.to_delayed(), names, strict=True)], names
    )


def _checked(part: pd.DataFrame, kinds: Mapping[str, str], name: str) -> pd.DataFrame:
    if len(part):
        agreeing(kinds, _kinds(part), name)
    return part


def _kinds(frame: pd.DataFrame) -> dict[str, str]:
    """Each column's broad type. A column of objects, or with no values, may be anything."""
    names = {"f": "numbers", "i": "numbers", "u": "numbers", "b": "bool values", "M": "timestamp values"}
    return {
        str(name): ""
        if x.dtype in (object, "category") or (len(x) and x.isna().all())
        else names.get(x.dtype.kind, "text")
        for name, x in frame.items()
    }


class Streamed(Source):
    """A Dask DataFrame whose partitions come to this process, a few at a time."""

    def __init__(self, frame: dd.DataFrame, wanted: Wanted) -> None:
        shape = Frame(_no_rows(frame), wanted)
        super().__init__(FRAME, shape.header, wanted, range(len(shape.header) - len(frame.columns)))
        self._parts, self.numeric = _frames(frame, wanted), shape.numeric

    def batches(self) -> Iterator[Batch]:
        for part in self._parts.stream(Frame, self.wanted):
            for at, own in zip(self.positions.values(), part.positions.values(), strict=True):
                self.objects.setdefault(at, {}).update(part.objects.get(own, {}))
            yield from part.batches()
