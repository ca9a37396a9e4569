"""One pass over a table of an experiment, which parses its cells and notes what whole columns hold."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import add
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from suite.ab.reduction.arranging import Arrays
from suite.ab.reduction.formulas import Filter, columns_of, denominator_of
from suite.ab.reduction.limits import Limits
from suite.core.arrays import Array
from suite.core.errors import SuiteError, TooLarge, shown
from suite.core.names import Label, fold, label
from suite.core.parts import Parts
from suite.core.spool import Spool
from suite.data import TableLike, Wanted
from suite.data.encoding.labels import matching
from suite.data.parsing.ids import NO_ID, keys_of
from suite.data.parsing.marks import Cells, decoded, is_numeric, is_text
from suite.data.parsing.numbers import holds_labels
from suite.data.parsing.times import Times, Timing, times_of
from suite.data.sources.opening import open_source
from suite.data.sources.parquet import Dataset
from suite.data.sources.source import FRAME, Source, cell_name
from suite.data.table.columns import Spelled
from suite.data.table.spooled import read_spooled

MOST_SPELLINGS = 20_000
MOST_SHOWN = 20


@dataclass(frozen=True)
class Roles:
    """What each column is read as. A covariate is a number or a label, as its cells show.

    ``weight`` says how many rows each one stands for.
    """

    groups: Sequence[str] = ()
    unit: str | None = None
    time: str | None = None
    metrics: Sequence[str] = ()
    numbers: Sequence[str] = ()
    covariates: Sequence[str] = ()
    filters: Sequence[Filter] = ()
    weight: str | None = None

    def wanted(self) -> Wanted:
        keys = [name for name in (self.unit, self.time) if name is not None]
        groups = [*dict.fromkeys([*self.groups, *(x.column for x in self.filters)])]
        numbers = [*self.numbers, *self.covariates, *filter(None, [self.weight])]
        optional, terms = {*self.metrics} - {*keys, *groups, *numbers}, {x: columns_of(x) for x in self.metrics}
        return Wanted(keys, [*dict.fromkeys([*numbers, *self.metrics])], optional, groups=groups, terms=terms)


class Batch(NamedTuple):
    """``columns`` has 'id', 'weight', each number as ('number', name), and each filter's matches."""

    columns: Arrays
    groups: Mapping[str, tuple[Array, list[Label]]]
    times: Times | None
    limits: Limits


@dataclass(frozen=True)
class Outline:
    """What some rows hold. ``uses`` counts each group's spellings, and ``seen`` has a few of each filter's."""

    size: int
    uses: Mapping[str, Counter[Label]]
    timing: Timing = field(default_factory=Timing)
    id_kinds: frozenset[str] = frozenset()
    some_ids: tuple[Label, ...] = ()
    anonymous: int = 0
    matched: frozenset[tuple[Filter, Label]] = frozenset()
    seen: Mapping[Filter, Sequence[Label]] = field(default_factory=dict)

    def __add__(self, other: Outline) -> Outline:
        uses = {name: own + other.uses[name] for name, own in self.uses.items()}
        for name, own in uses.items():
            _refuse_identifiers(name, own)
        return Outline(
            self.size + other.size,
            uses,
            self.timing + other.timing,
            self.id_kinds | other.id_kinds,
            self.some_ids or other.some_ids,
            self.anonymous + other.anonymous,
            self.matched | other.matched,
            {x: [*dict.fromkeys([*own, *other.seen[x]])][:MOST_SHOWN] for x, own in self.seen.items()},
        )


@dataclass(frozen=True)
class Table:
    """A table that has been read. ``title`` is what a report calls it, and ``columns`` are its numbers."""

    name: str
    title: str
    header: Sequence[str]
    columns: Collection[str]
    batches: Parts[Batch]
    sizes: Sequence[int]
    outline: Outline


def read(table: TableLike | Dataset, roles: Roles, spool: Spool, name: str | None = None) -> Table:
    """``name`` is what messages call a table that is no file."""
    with ExitStack() as stack:
        try:
            source = stack.enter_context(open_source(table, roles.wanted()))
        except SuiteError as error:
            raise type(error)(str(error).replace(f" in {FRAME}.", f" in {name or FRAME}.")) from error.__cause__
        title = "a DataFrame" if source.name == FRAME else Path(source.name).name
        source.name = name if name and source.name == FRAME else source.name
        if labels := _label_covariates(source, roles):
            wanted = source.wanted
            numbers = [x for x in wanted.numbers if x not in labels]
            source.wanted = replace(wanted, numbers=numbers, groups=[*wanted.groups, *labels])
            roles = replace(roles, groups=[*roles.groups, *labels])
        if roles.unit is None and source.in_memory:
            source.wanted = replace(source.wanted, raw_doubles=True)
        denominators = [x for name in roles.metrics if name not in source.positions for x in denominator_of(name)]
        finish = partial(_finished, roles, {*denominators})
        batches, outlines = read_spooled(table, source, finish, spool)
        columns = [x for x in source.wanted.numbers if x in source.positions]
        sizes = [outline.size for outline in outlines]
        return Table(source.name, title, source.header, columns, batches, sizes, reduce(add, outlines))


def _label_covariates(source: Source, roles: Roles) -> list[str]:
    """Each is judged by the first batch in which it has a value."""
    waiting, labels = [x for x in roles.covariates if source.positions[x] not in source.numeric], []
    for _, cells in source.batches() if waiting else ():
        for name, column in zip(source.positions, cells, strict=True):
            if name in waiting and column.null_count < len(column):
                waiting.remove(name)
                labels += [name] * holds_labels(column.drop_null())
        if not waiting:
            break
    return labels


def _finished(
    roles: Roles,
    denominators: Collection[str],
    source: Source,
    rows: pd.Index,
    cells: Mapping[str, Cells],
    numbers: Mapping[str, Cells],
) -> tuple[Batch, Outline]:
    def cell_at(name: str, at: int) -> str:
        return cell_name(rows[at], source.name, cells[name][at].as_py(), name)

    columns: Arrays = {("number", name): _as_array(x) for name, x in numbers.items()}
    limits = Limits(source.name, rows, denominators)
    if not source.wanted.raw_doubles:
        for name in filter(numbers.__contains__, denominators):
            limits.is_odd(name, columns["number", name])
    if roles.weight:
        columns["weight"] = columns.pop(("number", roles.weight))
    weights = columns.get("weight")
    spelled = {name: _spelled(name, rows, cells[name]) for name in source.wanted.groups}
    groups = {name: spelled[name] for name in roles.groups}
    outline = Outline(len(rows), {name: _uses(name, *own, weights) for name, own in groups.items()})
    matched = frozenset[tuple[Filter, Label]]()
    for test in roles.filters:
        codes, spellings = spelled[test.column]
        fits = matching(spellings, test.values)
        columns[test] = np.append(fits, False)[codes]
        matched |= met_by(test, [spellings[at] for at in np.flatnonzero(fits) if (codes == at).any()])
    if roles.filters:
        seen = {test: spelled[test.column][1][:MOST_SHOWN] for test in roles.filters}
        outline = replace(outline, matched=matched, seen=seen)
    if roles.unit is not None:
        columns["id"] = ids_of(roles.unit, rows, ids := cells[roles.unit])
        empty, kind = columns["id"] == NO_ID, decoded(ids[:0]).type
        outline = replace(
            outline,
            id_kinds=frozenset(["numbers" if is_numeric(kind) else "text"] * (source.typed and not empty.all())),
            some_ids=tuple(dict.fromkeys(ids[:100].drop_null().to_pylist()))[:3],
            anonymous=int(np.count_nonzero(empty) if weights is None else weights[empty].sum()),
        )
    if roles.time is None:
        return Batch(columns, groups, None, limits), outline
    where = f"column {shown(roles.time)} of {source.name}"
    times, timing = times_of(cells[roles.time], partial(cell_at, roles.time), where)
    return Batch(columns, groups, times, limits), replace(outline, timing=timing)


def met_by(test: Filter, spellings: Sequence[Label]) -> frozenset[tuple[Filter, Label]]:
    """The filter with each of its values that is among these spellings."""
    return frozenset((test, value) for value in test.values if matching(spellings, [value]).any())


def _as_array(numbers: Cells) -> Array:
    filled = numbers.cast(pa.float64(), safe=False) if numbers.null_count else numbers
    return np.asarray(filled.to_numpy(zero_copy_only=False))


def ids_of(name: str, rows: pd.Index, cells: Cells) -> Array:
    """The keys of a column of any type."""
    if pa.types.is_dictionary(cells.type):
        cells = decoded(cells)
    if pa.types.is_decimal(cells.type):
        return keys_of(pc.replace_substring_regex(cells.cast(pa.string()), r"\.0+$", ""))
    kinds = (is_text, is_numeric, pa.types.is_boolean, pa.types.is_binary, pa.types.is_large_binary)
    if any(test(cells.type) for test in kinds):
        return keys_of(cells)
    return keys_of(decoded(pa.array(Spelled.of(name, rows, cells).texts())).cast(pa.string()))


def _spelled(name: str, rows: pd.Index, cells: Cells) -> tuple[Array, list[Label]]:
    if pa.types.is_signed_integer(cells.type) and not cells.null_count:
        low, high = int((x := cells.to_numpy()).min()), int(x.max())
        if high - low < 2**7:  # Such numbers are their own codes, which spares hashing them.
            return x.astype(np.int8) - np.int64(low).astype(np.int8), [*range(low, high + 1)]
    found = Spelled.of(name, rows, cells)
    plain = is_text(kind := found.values.type) or pa.types.is_boolean(kind) or is_numeric(kind)
    return found.codes, found.spellings if plain and not pa.types.is_decimal(kind) else [*map(label, found.spellings)]


def _uses(name: str, codes: Array, spellings: list[Label], weights: Array | None) -> Counter[Label]:
    """None stands for an empty cell."""
    if weights is None and len(spellings) <= 8:  # Many times quicker than bincount, which widens the codes.
        counts = [np.count_nonzero(codes == code) for code in range(-1, len(spellings))]
    else:
        counts = np.bincount(codes + np.intp(1), weights, len(spellings) + 1).astype(int).tolist()
    uses = Counter[Label]()
    for spelling, count in zip([None, *spellings], counts, strict=True):
        uses.update({spelling: int(count)} if count else {})
    _refuse_identifiers(name, uses)
    return uses


def _refuse_identifiers(name: str, uses: Collection[Label]) -> None:
    if len(uses) > MOST_SPELLINGS:
        raise TooLarge(
            f"Column {shown(name)} has more than {MOST_SPELLINGS:,} different values, so it can't name groups."
        )


def sort_key(name: Label) -> tuple[bool, float, str]:
    """Numbers by their value, and then text without its letter case."""
    return (False, name, "") if isinstance(name, int | float) else (True, 0, fold(name))
