"""One pass over a source, which parses its numbers, and what the pass shows about whole columns."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import TypeAlias, TypeVar

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from suite.core.errors import SuiteError, shown
from suite.core.parallel import ahead, while_quick
from suite.core.progress import progress
from suite.data.parsing.marks import Cells, blanked, decoded, intervals_apart
from suite.data.parsing.numbers import Style, parse_numbers, values_of
from suite.data.sources.source import Batch, Source, cell_name
from suite.data.sources.wanted import Wanted

T = TypeVar("T")
_DOUBLE = pa.float64()
Styles: TypeAlias = dict[str, Style]
Finish: TypeAlias = Callable[[Source, pd.Index, dict[str, Cells], dict[str, Cells]], T]


def scan(
    source: Source,
    finish: Finish[T],
    styles: Styles,
    commas: Collection[str] = (),
    threads: ThreadPoolExecutor | None = None,
) -> Iterator[T]:
    """``finish(source, rows, cells, numbers)`` for each batch, on several threads. It adds to ``styles``."""
    wanted = source.wanted
    styles |= source.styles

    def parsed(batch: Batch) -> tuple[T, Styles, int]:
        rows, cells = batch[0], dict(zip(source.positions, batch[1], strict=True))
        numbers, found = {}, {}
        for name in filter(cells.__contains__, wanted.numbers):
            column = unmarked(cells, name, wanted)
            if name in wanted.binned:
                column = intervals_apart(column)[1]
            if wanted.raw_doubles and column.type == _DOUBLE:
                numbers[name] = column
                continue
            if source.objects.get(source.positions[name]):  # Among text, the number 1.125 must not pass for 1,125.
                column = pc.replace_substring_regex(decoded(column), r"^-?\d+\.\d{3}$", r"\00")

            def cell_at(at: int, name: str = name) -> str:
                return cell_name(rows[at], source.name, cells[name][at].as_py(), name)

            numbers[name], found[name] = parse_numbers(column, name in commas, cell_at)
            if name not in wanted.complete and len(marks := values_of(wanted.missing)):
                values = numbers[name].cast(pa.float64(), safe=False)
                numbers[name] = pc.if_else(pc.is_in(values, pa.array(marks)), None, values)
        return finish(source, rows, cells, numbers), found, len(rows)

    with progress("Reading") as advance:
        batches = (batch for batch in source.batches() if len(batch[0]))
        quick = while_quick(parsed, batches) if source.in_memory else ()
        for answer, found, size in chain(quick, ahead(parsed, batches, threads)):
            styles.update({name: styles.get(name, Style()) + style for name, style in found.items()})
            advance(size)
            yield answer


def settled(
    read: Callable[[Collection[str]], tuple[T | None, Sequence[Styles]]], source: str, separator: str = ","
) -> T:
    """Read, and do so again if a column as a whole shows that some part's '1.234' was over a thousand."""
    answer, found = read(())
    if not answer:
        raise no_rows(source)
    styles = {name: sum((x[name] for x in found if name in x), Style()) for part in found for name in part}
    continental = separator == ";" or any("," in style.first for style in styles.values())
    commas = [x for x, style in styles.items() if style.misread(f"column {shown(x)} of {source}", continental)]
    return (read(commas)[0] or answer) if commas else answer


def no_rows(source: str) -> SuiteError:
    return SuiteError(f"There are no rows in {source}, only a header.")


def unmarked(cells: Mapping[str, Cells], name: str, wanted: Wanted) -> Cells:
    """A column without the user's own spellings of an empty cell."""
    return blanked(cells[name], wanted.missing) if wanted.missing and name not in wanted.complete else cells[name]
