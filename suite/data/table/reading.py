"""Reading a table into memory: whole, in parts that stay where they are, or a batch at a time."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import islice

import pandas as pd
import pyarrow as pa

from suite.core.arrays import Array
from suite.core.files import Sheet, file_of
from suite.core.names import as_list
from suite.core.parts import Parts
from suite.data.parsing.marks import Cells
from suite.data.parsing.order import in_order
from suite.data.sources.frames import as_array
from suite.data.sources.opening import open_source
from suite.data.sources.partitions import partitions
from suite.data.sources.source import FRAME, Source, common_type, converted
from suite.data.sources.tablelike import TableLike
from suite.data.sources.wanted import UNTITLED, Wanted
from suite.data.table.columns import Columns, Spelled, columns_of
from suite.data.table.scanning import Styles, T, no_rows, scan, settled

MOST_SORTED = 10_000  # More labels than these are identifiers or text, which no model takes as states.


def _listed(source: Source, commas: Collection[str]) -> tuple[list[Columns], list[Styles]]:
    styles: Styles = {}
    return list(scan(source, columns_of, styles, commas)), [styles]


def _whole(source: Source, commas: Collection[str]) -> tuple[list[Columns], list[Styles]]:
    wanted, styles = source.wanted, Styles()
    lying = {x: source.arrays[at] for x, at in source.positions.items() if at in source.arrays and not wanted.missing}
    kept = [x for x in source.positions if x in wanted.labels or x not in wanted.numbers]

    def needed(
        _: Source, rows: pd.Index, cells: Mapping[str, Cells], numbers: Mapping[str, Cells]
    ) -> tuple[pd.Index, list[Cells], dict[str, Cells]]:
        return rows, [cells[name] for name in kept], {name: x for name, x in numbers.items() if name not in lying}

    if not (batches := list(scan(source, needed, styles, commas))):
        return [], []
    indexes, labels, numbers = zip(*batches, strict=True)
    rows = indexes[0].append(list(indexes[1:])) if source.index is None else source.index
    cells: dict[str, Cells] = dict.fromkeys(source.positions, pa.nulls(0)) | dict(
        zip(kept, map(_joined, zip(*labels, strict=True)), strict=True)
    )
    arrays = {x: lying[x] if x in lying else _joined([part[x] for part in numbers]) for x in styles}
    return [columns_of(source, rows, cells, arrays)], [styles]


def _joined(parts: Sequence[Cells]) -> Cells:
    if len({part.type for part in parts}) > 1:
        kind = common_type({part.type for part in parts if part.null_count < len(part)})
        parts = [converted(part, kind) for part in parts]
    return as_array(pa.chunked_array(parts))


def read(table: TableLike, wanted: Wanted) -> Columns:
    """A whole table. A DataFrame's plain numbers are not copied, and keep their type."""
    with open_source(table, wanted) as source:
        return settled(lambda commas: _whole(source, commas), source.name, source.separator)[0]


def read_parts(table: TableLike, wanted: Wanted, whole: bool = False) -> Parts[Columns]:
    """A table in batches, or with ``whole`` in one part for each partition. Partitions stay where they are."""
    reader = _whole if whole else _listed
    if (parts := partitions(table, wanted)) is None:
        with open_source(table, wanted) as source:
            return Parts(settled(lambda commas: reader(source, commas), source.name, source.separator))

    def everywhere(commas: Collection[str]) -> tuple[Parts[Columns] | None, list[Styles]]:
        found = parts.apply(_part, wanted, reader, commas)
        sizes, styles = zip(*found.gather(_outline), strict=True)
        return found.apply(_first).flattened(sizes) if any(sizes) else None, [x for part in styles for x in part]

    return settled(everywhere, FRAME)


def _part(part: TableLike, wanted: Wanted, reader: Callable[..., T], commas: Collection[str]) -> T:
    with open_source(part, wanted) as source:
        return reader(source, commas)


def _outline(found: tuple[list[Columns], list[Styles]]) -> tuple[int, list[Styles]]:
    return len(found[0]), found[1]


def _first(found: tuple[list[Columns], list[Styles]]) -> list[Columns]:
    return found[0]


def stream(table: TableLike, wanted: Wanted) -> Iterator[Columns]:
    """Columns a batch at a time, in flat memory."""
    styles, done = Styles(), 0
    with open_source(table, wanted) as source:
        for batch in scan(source, columns_of, styles):
            if any(x.doubtful or len(x.first) > 1 or len(x.currencies) > 1 for x in styles.values()):
                break
            done += 1
            yield batch
        else:
            if not done:
                raise no_rows(source.name)
            return
    # Only whole columns show what a cell such as '1,234' means, so the rest waits for a pass over them.
    with open_source(table, wanted) as source:
        (commas,) = settled(lambda commas: _styles(source, commas), source.name, source.separator)
        yield from islice(scan(source, columns_of, {}, commas), done, None)


def _styles(source: Source, commas: Collection[str]) -> tuple[list[Collection[str]], list[Styles]]:
    styles: Styles = {}
    for _ in () if commas else scan(source, lambda *_: None, styles):
        pass
    return [commas], [styles]


def read_frame(
    table: TableLike,
    columns: Sequence[str] | None = None,
    *,
    numbers: Sequence[str] = (),
    optional: Sequence[str] = (),
    complete: Sequence[str] = (),
    encoding: str | None = None,
    sheet: Sheet = None,
) -> pd.DataFrame:
    """Read a table into memory, by the rules that every area follows.

    Args:
        table: A frame, or the path of a CSV, TSV, gzip, xlsx or Parquet file, or of a set of Parquet files.
        columns: The columns to read as labels. By default, all that are not in ``numbers``.
        numbers: The columns to read as numbers.
        optional: Columns that are read if they exist.
        complete: Columns in which an empty cell is refused.
        encoding: A text file's encoding, if it is not UTF-8 or UTF-16.
        sheet: A workbook's sheet, by name or by position from 0.

    Returns:
        The columns in the table's order: numbers as floats, and labels as categoricals of text, as typed. Their
        categories are sorted, unless they had an order or number over 10,000. An empty cell is NaN. The index is a
        DataFrame's own, or a file's row numbers.

    Raises:
        SuiteError: If the file can't be read, a column is absent, there are no rows, or a cell is not as required.
        TooLarge: If a row of text is over 4 MB, a workbook unpacks to over 1 GB, or a sheet spans 50 million cells.

    Examples:
        >>> from pathlib import Path
        >>> from suite.data import read_frame
        >>> _ = Path("sales.csv").write_text("shop;sales\\n007;1.234,5\\n")
        >>> read_frame("sales.csv", numbers=["sales"]).to_dict("records")
        [{'shop': '007', 'sales': 1234.5}]
    """
    numbers, optional, complete = as_list(numbers), as_list(optional), as_list(complete)
    names = [name for name in (*as_list(columns), *optional, *complete) if name not in numbers]
    found = read(file_of(table, encoding, sheet), Wanted(names, numbers, optional, complete, others=columns is None))
    cells: dict[str, Array | pd.Categorical] = {name: x.astype(float) for name, x in found.numbers.items()}
    cells |= {name: _sorted(x) for name, x in found.labels.items() if len(x.values) or not UNTITLED.fullmatch(name)}
    return pd.DataFrame({name: cells[name] for name in found.titles if name in cells}, found.rows, copy=False)


def _sorted(column: Spelled) -> pd.Categorical:
    """A model takes the categories' order as meant, so it must not depend on which row comes first."""
    texts = column.texts()
    if column.declared or len(texts.categories) > MOST_SORTED:
        return texts
    return texts.reorder_categories(pd.Index(in_order(texts.categories), dtype=object))
