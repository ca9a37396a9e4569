"""The tables that go into and come out of a batch of choices or rewards."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from numbers import Number
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from suite.bandits import inputs, offers
from suite.bandits.features import Coding, Contexts
from suite.bandits.ledger.choices import Batch
from suite.bandits.ledger.chooser import names_of
from suite.bandits.ledger.records import Entry
from suite.bandits.ledger.rewards import Rewards
from suite.core.arguments import whole
from suite.core.errors import SuiteError, listing, shown
from suite.core.names import Label, candidates

if TYPE_CHECKING:
    from suite.data import TableLike

MOST_AT_ONCE = 1_000_000
_TITLES = pd.Index(["id", "arm"], dtype=object)
_FROM_BLOCKS = getattr(getattr(pd.api, "internals", None), "create_dataframe_from_blocks", None)  # From pandas 3.
_SIZE = "The number of choices"


def asked(
    units: int | TableLike, coding: Coding, unit: str | None, eligible: Iterable[Label] | None
) -> tuple[Batch, pd.Index | None]:
    """What ``choose_many`` is to do, and any DataFrame's index."""
    if not isinstance(unit, str | None):
        raise SuiteError(f"unit must be the name of the table's column of ids, not a {type(unit).__name__}.")
    if isinstance(units, Number | np.generic) or units is None:
        if coding.names or unit:
            columns = listing([*coding.names, *filter(None, [unit])])
            raise SuiteError(f"Give a table with a row for each choice and the columns {columns}, not {shown(units)}.")
        return Batch(whole(units, _SIZE, 1, MOST_AT_ONCE), None, None, names_of(eligible)), None
    table, index = cast("TableLike", units), units.index if isinstance(units, pd.DataFrame) else None
    column = eligible if isinstance(eligible, str) else offers.ELIGIBLE if eligible is None else None
    if column in (unit, *coding.names) or (isinstance(table, pd.DataFrame) and not candidates(column, table.columns)):
        column = None
    if not (unit or column or coding.categories) and (plain := inputs.plain_numbers(table, coding.names)) is not None:
        size = whole(len(cast(pd.DataFrame, table)), _SIZE, 1, MOST_AT_ONCE)
        contexts = Contexts(np.column_stack(plain).astype(float), [()] * size) if plain else None
        if not contexts or np.abs(contexts.terms).max() <= inputs.LARGEST:
            return Batch(size, contexts, None, names_of(eligible)), index
    optional = [column] if column else []
    labels = [*([unit] if unit and unit not in coding.categories else []), *optional]
    found, ids = coding.read(offers.readable(table, column), labels, [], optional, optional), None
    size = whole(len(found), _SIZE, 1, MOST_AT_ONCE)
    if unit:
        found.require_filled(unit, found.labels[unit].filled)
        codes, spellings = found.labels[unit].codes.tolist(), found.labels[unit].spellings
        ids = list(map({code: inputs.unit_id(spellings[code]) for code in {*codes}}.__getitem__, codes))
    allowed = offers.in_column(found, column, asked=eligible is not None) or names_of(eligible)
    return Batch(size, coding.rows(found) if coding.names else None, ids, allowed), index


def answered(entries: Sequence[Entry], arms: Sequence[Label], index: pd.Index | None) -> pd.DataFrame:
    """Each choice's id and arm."""
    ids, chosen = np.array([entry.id for entry in entries]), np.array([entry.arm for entry in entries])
    names, titles = _column(*arms).take(chosen), _TITLES.view()
    # The usual constructor takes pandas longer than a small batch of choices takes.
    if _FROM_BLOCKS:
        rows = pd.RangeIndex.from_range(range(len(ids))) if index is None else index.view()
        plain = names.to_numpy()[None] if isinstance(names, pd.arrays.NumpyExtensionArray) else names
        return cast(pd.DataFrame, _FROM_BLOCKS([(ids[None], np.array([0])), (plain, np.array([1]))], rows, titles))
    return pd.DataFrame({0: ids, 1: names}, index, copy=False).set_axis(titles, axis=1)


@lru_cache(16, typed=True)
def _column(*arms: Label) -> pd.api.extensions.ExtensionArray:
    return cast(pd.api.extensions.ExtensionArray, pd.Index(list(arms)).array)


def rewards_in(table: TableLike, id: str, reward: str, kind: str) -> Rewards:
    """The ids and the checked rewards."""
    if isinstance(table, pd.DataFrame):
        if not len(table):
            return (), (), None
        if (plain := inputs.plain_numbers(table, [id, reward])) and plain[0].dtype.kind != "b":
            ids, values = plain[0].tolist(), plain[1].astype(float).tolist()
            if math.isfinite(sum(ids)) and all(inputs.allowed(value, kind) for value in {*values}):
                return ids, values, table.index
    inputs.require_rewards(found := inputs.read(table, [id], [reward]), reward, kind)
    return found.labels[id].texts().tolist(), found.numbers[reward].astype(float).tolist(), found.rows
