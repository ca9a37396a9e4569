"""Checked columns in memory: labels as their spellings, and numbers. A table is read whole, or a batch at a time."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from suite.core.arrays import Array
from suite.core.errors import SuiteError, shown
from suite.core.files import Sheet, file_of
from suite.core.names import as_list, label
from suite.core.parallel import ahead
from suite.core.parts import Parts
from suite.core.progress import progress
from suite.data.parsing.marks import blanked, is_text
from suite.data.parsing.numbers import GLANCE, Style, parse_numbers
from suite.data.sources.frames import as_array
from suite.data.sources.header import UNTITLED, Wanted
from suite.data.sources.opening import open_source
from suite.data.sources.partitions import partitions
from suite.data.sources.source import FRAME, Batch, Source, TableLike, common_type, row_name

T = TypeVar("T")
Styles: TypeAlias = dict[str, Style]
Finish: TypeAlias = Callable[[Source, pd.Index, dict[str, Any], dict[str, Any]], T]


@dataclass(frozen=True, eq=False)
class Spelled:
    """A column as each cell's position among its distinct ``values``, or -1 for an empty one.

    ``declared`` values are a categorical's own. An ``incidental`` column is an index, or has no title.
    """

    name: str
    rows: pd.Index
    codes: Array
    values: Any
    declared: bool = False
    ordered: bool = False
    incidental: bool = False
    objects: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, rows: pd.Index, cells: Any, declared: bool = False, **more: Any) -> Spelled:
        """From an Arrow array."""
        if pa.types.is_nested(cells.type):
            raise SuiteError(f"Column {shown(name)} holds lists or the like. Each cell must be one label.")
        if isinstance(cells, pa.ExtensionArray):
            cells = pa.array([None if pd.isna(cell) else str(cell) for cell in cells.to_pandas()], pa.string())
        declared = declared or pa.types.is_dictionary(cells.type)
        encoded = (cells.cast(pa.string()) if pa.types.is_null(cells.type) else cells).dictionary_encode()
        codes, values = encoded.indices.cast(pa.int32()).fill_null(-1).to_numpy(), encoded.dictionary
        blank = pc.equal(values, "") if is_text(values.type) else values.is_null(nan_is_null=True)
        if (blank := blank.fill_null(True).to_numpy(zero_copy_only=False)).any():
            codes, values = np.append(np.where(blank, -1, np.cumsum(~blank) - 1), -1)[codes], values.filter(~blank)
        small = codes.astype(np.min_scalar_type(-1 - len(values)), copy=False)
        return cls(name, rows, small, values, declared, encoded.type.ordered, **more)

    @cached_property
    def spellings(self) -> list[Any]:
        """The values as Python's."""
        found = self.values.to_pylist()
        return [self.objects.get(x, x) for x in found] if self.objects else list(found)

    def texts(self) -> pd.Categorical:
        """The cells as text."""
        merged, names = pd.factorize(pd.Index([x if x.strip() else None for x in map(label, self.spellings)], object))
        return pd.Categorical.from_codes(np.append(merged, -1)[self.codes], pd.Index(names, dtype=object))


@dataclass(frozen=True, eq=False)
class Columns:
    """Some rows of a table. ``numbers`` have NaN for an empty cell. ``carried`` is every column as it was stored."""

    source: str
    rows: pd.Index
    labels: Mapping[str, Spelled]
    numbers: Mapping[str, Array]
    titles: Sequence[str] = ()
    carried: Any = None

    def __len__(self) -> int:
        return len(self.rows)

    def require(self, name: str, valid: Any, rule: str) -> None:
        """Refuse the first number that isn't valid."""
        if not np.all(valid):
            at = int(np.argmin(valid))
            value = label(self.numbers[name][at].item())
            raise SuiteError(f"{row_name(self.rows[at], self.source)} has {value} in column {shown(name)}, {rule}.")

    def require_filled(self, name: str, filled: Array) -> None:
        if not filled.all():
            raise SuiteError(
                f"{row_name(self.rows[filled.argmin()], self.source)} has no value in column {shown(name)}."
            )


def scan(source: Source, finish: Finish[T], styles: Styles, commas: Collection[str] = ()) -> Iterator[T]:
    """``finish(source, rows, cells, numbers)`` for each batch, on several threads. ``styles`` adds up what they show."""
    wanted = source.wanted

    def parsed(batch: Batch) -> tuple[T, Styles, int]:
        rows, cells = batch[0], dict(zip(source.positions, batch[1], strict=True))
        numbers, found = {}, {}
        for name in filter(cells.__contains__, wanted.numbers):
            column = (
                blanked(cells[name], wanted.missing) if wanted.missing and name not in wanted.complete else cells[name]
            )

            def cell_at(at: int, name: str = name) -> str:
                return f"{row_name(rows[at], source.name)} has {shown(cells[name][at].as_py())} in column {shown(name)}"

            numbers[name], found[name] = parse_numbers(column, name in commas, cell_at)
        return finish(source, rows, cells, numbers), found, len(rows)

    with progress("Reading") as advance:
        for answer, found, size in ahead(parsed, (batch for batch in source.batches() if len(batch[0]))):
            styles.update({name: styles.get(name, Style()) + style for name, style in found.items()})
            advance(size)
            yield answer


def settled(read: Callable[[Collection[str]], tuple[T, Sequence[Styles]]], source: str, separator: str = ",") -> T:
    """Read, and do so again if a column as a whole shows that some part's '1.234' was over a thousand."""
    answer, found = read(())
    if not answer:
        raise no_rows(source)
    styles = {name: sum((x[name] for x in found if name in x), Style()) for part in found for name in part}
    commas = [x for x, style in styles.items() if style.misread(f"column {shown(x)} of {source}", separator == ";")]
    return read(commas)[0] if commas else answer


def no_rows(source: str) -> SuiteError:
    return SuiteError(f"There are no rows in {source}, only a header.")


def _columns(source: Source, rows: pd.Index, cells: Mapping[str, Any], numbers: Mapping[str, Any]) -> Columns:
    wanted, labels, claimed = source.wanted, {}, dict[int, str]()
    for name, at in source.positions.items():
        if (first := claimed.setdefault(at, name)) != name:
            raise SuiteError(f"{shown(first)} and {shown(name)} both name one column. Spell it one way throughout.")
        if name in wanted.labels or (wanted.others and name not in wanted.numbers):
            column = (
                blanked(cells[name], wanted.missing) if wanted.missing and name not in wanted.complete else cells[name]
            )
            if (
                wanted.glance
                and pa.types.is_floating(column.type)
                and len(pc.unique(head := column[:GLANCE])) > GLANCE / 2
            ):
                column = head if pc.any(pc.not_equal(pc.floor(head), head)).as_py() else column
            more = {"incidental": name in source.incidental, "objects": source.objects.get(at, {})}
            labels[name] = Spelled.of(name, rows, column, source.header[at] in source.declared, **more)
    arrays = {
        name: x if isinstance(x, np.ndarray) else x.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        for name, x in numbers.items()
    }
    fields = [
        pa.field(source.header[at], cells[name].type, metadata={"mixed": ""} if at in source.objects else None)
        for name, at in source.positions.items()
        if wanted.carry
    ]
    carried = pa.table([*cells.values()], schema=pa.schema(fields, source.metadata)) if fields else None
    titles = {at: name for name, at in source.positions.items()}
    named = [titles.get(at, title) for at, title in enumerate(source.header) if title.strip() or at in titles]
    found = Columns(source.name, rows, labels, arrays, named, carried)
    for name in filter(cells.__contains__, wanted.complete):
        found.require_filled(name, ~np.isnan(arrays[name]) if name in arrays else labels[name].codes >= 0)
    return found


def _listed(source: Source, commas: Collection[str]) -> tuple[list[Columns], list[Styles]]:
    styles: Styles = {}
    return list(scan(source, _columns, styles, commas)), [styles]


def _whole(source: Source, commas: Collection[str]) -> tuple[list[Columns], list[Styles]]:
    wanted, styles = source.wanted, Styles()
    lying = {x: source.arrays[at] for x, at in source.positions.items() if at in source.arrays and not wanted.missing}
    kept = [x for x in source.positions if x in wanted.labels or x not in wanted.numbers]

    def needed(_: Source, rows: pd.Index, cells: Mapping[str, Any], numbers: Mapping[str, Any]) -> Any:
        return rows, [cells[name] for name in kept], {name: x for name, x in numbers.items() if name not in lying}

    if not (batches := list(scan(source, needed, styles, commas))):
        return [], []
    indexes, labels, numbers = zip(*batches, strict=True)
    rows = indexes[0].append(list(indexes[1:])) if source.index is None else source.index
    cells = dict.fromkeys(source.positions) | dict(zip(kept, map(_joined, zip(*labels, strict=True)), strict=True))
    arrays = {x: lying[x] if x in lying else _joined([part[x] for part in numbers]) for x in styles}
    return [_columns(source, rows, cells, arrays)], [styles]


def _joined(parts: Sequence[Any]) -> Any:
    if len({part.type for part in parts}) > 1:
        kind = common_type({part.type for part in parts if part.null_count < len(part)})
        parts = [pa.nulls(len(x), kind) if x.null_count == len(x) else x.cast(kind, safe=False) for x in parts]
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

    def everywhere(commas: Collection[str]) -> tuple[Any, list[Styles]]:
        found = parts.apply(_part, wanted, reader, commas)
        sizes, styles = zip(*found.gather(_outline), strict=True)
        return any(sizes) and found.apply(_first).flattened(sizes), [x for part in styles for x in part]

    answer: Parts[Columns] = settled(everywhere, FRAME)
    return answer


def _part(part: Any, wanted: Wanted, reader: Callable[..., T], commas: Collection[str]) -> T:
    with open_source(part, wanted) as source:
        return reader(source, commas)


def _outline(found: tuple[list[Columns], list[Styles]]) -> tuple[int, list[Styles]]:
    return len(found[0]), found[1]


def _first(found: tuple[list[Columns], list[Styles]]) -> list[Columns]:
    return found[0]


def stream(table: TableLike, wanted: Wanted) -> Iterator[Columns]:
    """Columns of labels a batch at a time, in flat memory."""
    with open_source(table, wanted) as source:
        if (first := next(batches := scan(source, _columns, {}), None)) is None:
            raise no_rows(source.name)
        yield from chain([first], batches)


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
    """Read ``columns`` (all of them by default), and those of ``optional`` that exist, into memory.

    Columns named in ``numbers`` are floats. The others are categoricals of text, as typed. An empty cell is NaN, but
    is refused in the columns named in ``complete``. Columns keep the table's order. The index is a DataFrame's own, or
    a file's row numbers. ``encoding`` is a text file's, and ``sheet`` chooses one of a workbook.
    """
    numbers, optional, complete = as_list(numbers), as_list(optional), as_list(complete)
    names = [name for name in (*as_list(columns), *optional, *complete) if name not in numbers]
    found = read(file_of(table, encoding, sheet), Wanted(names, numbers, optional, complete, others=columns is None))
    cells: dict[str, Any] = {name: x.astype(float) for name, x in found.numbers.items()}
    cells |= {name: x.texts() for name, x in found.labels.items() if len(x.values) or not UNTITLED.fullmatch(name)}
    for name in (name for name in complete if name in found.labels):
        found.require_filled(name, cells[name].codes >= 0)
    return pd.DataFrame({name: cells[name] for name in found.titles if name in cells}, found.rows, copy=False)
