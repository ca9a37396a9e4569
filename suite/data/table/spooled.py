"""Reading a table of any size once, into parts that later passes go over."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from operator import getitem
from typing import TypeVar

import pandas as pd

from suite.core.parallel import cluster
from suite.core.parts import Part, Parts
from suite.core.spool import Spool
from suite.data.sources.opening import open_source
from suite.data.sources.parquet import Dataset
from suite.data.sources.partitions import partitions
from suite.data.sources.source import Source
from suite.data.sources.tablelike import TableLike
from suite.data.sources.wanted import Wanted
from suite.data.table.scanning import Finish, Styles, scan, settled

Outline = TypeVar("Outline")
PARTITION_ROWS = 2**21  # In a batch on a cluster, where each is a task.


def read_spooled(
    table: TableLike | Dataset, source: Source, finish: Finish[tuple[Part, Outline]], spool: Spool
) -> tuple[Parts[Part], list[Outline]]:
    """The parts that ``finish`` makes of an open table's batches, and its outline of each.

    On a cluster, the workers read their partitions again for each pass, so that their memory stays flat.
    """
    if (parts := partitions(table, source.wanted)) is None:
        read = partial(_here, partial(_in_order, source, finish, spool), spool, source.in_memory)
    elif cluster() is None:
        read = partial(_here, partial(_in_turn, parts, source.wanted, finish), spool, False)
    else:
        read = partial(_on_workers, parts, replace(source.wanted, rows=PARTITION_ROWS), finish)
    return settled(read, source.name, source.separator)


def _in_order(
    source: Source, finish: Finish[tuple[Part, Outline]], spool: Spool, commas: Collection[str], styles: list[Styles]
) -> Iterator[tuple[Part, Outline]]:
    styles.append({})
    return scan(source, finish, styles[-1], commas, spool.threads)


def _in_turn(
    parts: Parts[pd.DataFrame | Dataset],
    wanted: Wanted,
    finish: Finish[tuple[Part, Outline]],
    commas: Collection[str],
    styles: list[Styles],
) -> Iterator[tuple[Part, Outline]]:
    for batches, outlines, own in parts.stream(_partition, wanted, finish, commas):
        styles.append(own)
        yield from zip(batches, outlines, strict=True)


def _here(
    batches: Callable[[Collection[str], list[Styles]], Iterator[tuple[Part, Outline]]],
    spool: Spool,
    in_memory: bool,
    commas: Collection[str],
) -> tuple[tuple[Parts[Part], list[Outline]] | None, list[Styles]]:
    styles, outlines = list[Styles](), list[Outline]()

    def noted() -> Iterator[Part]:
        for batch, outline in batches(commas, styles):
            outlines.append(outline)
            yield batch

    parts = spool.kept(noted(), in_memory)
    return (parts, outlines) if outlines else None, styles


def _on_workers(
    parts: Parts[pd.DataFrame | Dataset], wanted: Wanted, finish: Finish[tuple[Part, Outline]], commas: Collection[str]
) -> tuple[tuple[Parts[Part], list[Outline]] | None, list[Styles]]:
    found = parts.lazily(_partition, wanted, finish, commas)
    outlines, styles = zip(*found.gather(getitem, slice(1, None)), strict=True)
    batches: Parts[list[Part]] = found.lazily(getitem, 0)
    flat = [outline for own in outlines for outline in own]
    return (batches.flattened(list(map(len, outlines))), flat) if flat else None, list(styles)


def _partition(
    part: pd.DataFrame | Dataset, wanted: Wanted, finish: Finish[tuple[Part, Outline]], commas: Collection[str]
) -> tuple[list[Part], list[Outline], Styles]:
    with open_source(part, wanted) as source:
        found = list(scan(source, finish, styles := Styles(), commas))
    return [batch for batch, _ in found], [outline for _, outline in found], styles
