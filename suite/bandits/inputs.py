"""Checks of arms, ids, rewards and contexts, made once at the boundary."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING
from uuid import UUID

import numpy as np
import pandas as pd

from suite.core.arguments import finite, non_negative, positive
from suite.core.arrays import Array
from suite.core.errors import SuiteError, TooLarge, counted, listing, shown
from suite.core.names import Label, fold, label

if TYPE_CHECKING:
    from suite.data import TableLike
    from suite.data.table.columns import Columns

MOST_ARMS = 1000
LONGEST_UNIT = 500  # Characters. PostgreSQL indexes 2,700 bytes at most.
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
LARGEST = 1e100  # Squares and their sums must not overflow.
RULES = {
    "binary": "0 or 1 (for other rewards, use Thompson('count'), Thompson('real') or LinearThompson)",
    "count": "a whole number of at least 0 (for other rewards, use Thompson('real'))",
    "real": "a number between -1e100 and 1e100",
}


def arm_names(arms: Iterable[Label]) -> list[Label]:
    """Distinct names, each text or a whole number."""
    if isinstance(arms, str | bytes | Mapping) or not isinstance(arms, Iterable):
        raise SuiteError(f"arms must be a list of names, such as ['a', 'b'], not {shown(arms)}.")
    names = [arm.item() if isinstance(arm, np.generic) else arm for arm in arms]
    if not 1 <= len(names) <= MOST_ARMS:
        raise (TooLarge if names else SuiteError)(f"A bandit takes 1 to {MOST_ARMS:,} arms, not {len(names):,}.")
    seen: dict[str, Label] = {}
    for name in names:
        if not isinstance(name, str | int | float) or name != name or name in (math.inf, -math.inf) or not fold(name):
            raise SuiteError(f"An arm's name must be text or a number, not {shown(name)}.")
        if isinstance(name, str) and name.startswith("postgres") and "://" in name:
            raise SuiteError(f"{shown(name)} is a store's address, not an arm's name. The store has its own argument.")
        if fold(name) in seen:
            raise SuiteError(f"The arms {listing([seen[fold(name)], name])} have the same name, case and spaces aside.")
        seen[fold(name)] = name
    return names


def seconds(window: float | timedelta | None) -> float | None:
    """A window's length."""
    if window is None:
        return None
    return positive(window.total_seconds() if isinstance(window, timedelta) else window, "window (in seconds)")


def choice_id(value: object) -> int:
    """An id, which may have travelled as text. Anything else gives 0, which no choice has."""
    if type(value) is int:
        return value if 0 < value < 2**63 else 0
    text = label(value).strip().removesuffix(".0")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else 0


def allowed(values: Array | float, kind: str) -> Array | bool:
    """Whether a reward, or each of an array, is in the family's range."""
    if kind == "binary":
        return (values == 0) | (values == 1)
    if kind == "real":
        return (values >= -LARGEST) & (values <= LARGEST)
    return (values >= 0) & (values <= 2**53) & (values % 1 == 0)


def reward_value(value: object, kind: str) -> float:
    """One reward."""
    if isinstance(value, float) and kind == "real" and -LARGEST <= (number := float(value)) <= LARGEST:
        return number
    if not allowed(number := finite(value, "A reward"), kind):
        raise SuiteError(f"A reward must be {RULES[kind]}, not {shown(value)}.")
    return number


def kind_of(rewards: Array) -> str:
    """The family for rewards that came with none. Whole numbers are seldom Poisson, so 'count' is never assumed."""
    return "binary" if np.all(allowed(rewards, "binary")) else "real"


def unit_id(value: object) -> str:
    """A unit's id as text, so that 17 and '17' are one unit. Letter case and spaces tell units apart."""
    if isinstance(value, np.generic):
        value = value.item()
    exact = not isinstance(value, float) or (value.is_integer() and abs(value) <= 2**53)
    if isinstance(value, bool) or not isinstance(value, str | int | float | UUID) or not exact:
        raise SuiteError(f"A unit's id must be text, a whole number or a UUID, not {shown(value)}.")
    if not (text := label(value)).strip() or len(text) > LONGEST_UNIT or _UNSTORABLE.search(text):
        raise SuiteError(f"A unit's id must be 1 to {LONGEST_UNIT} characters of ordinary text, not {shown(value)}.")
    return text


def least_share(floor: float, arms: int) -> float:
    """A floor that so many arms can all have."""
    if (share := non_negative(floor, "floor")) * arms > 1 + 1e-12:
        raise SuiteError(f"With {counted(arms, 'arm')}, floor can be at most {1 / arms:.4g}, not {shown(floor)}.")
    return share


def plain_numbers(table: object, names: Sequence[str]) -> list[Array] | None:
    """Columns that a DataFrame already holds as numbers, which then need no reader. Callers check the values."""
    if type(table) is not pd.DataFrame or len({*names}) < len(names):
        return None
    titles = Counter(table.columns.tolist())
    columns = [table[name].values if titles[name] == 1 else None for name in names]
    found = [x for x in columns if type(x) is np.ndarray and x.ndim == 1 and x.dtype.kind in "biuf"]
    return found if len(found) == len(names) else None


def read(
    table: TableLike,
    labels: Sequence[str],
    numbers: Sequence[str],
    gaps: Sequence[str] = (),
    optional: Sequence[str] = (),
) -> Columns:
    """The named columns. Only those in ``gaps`` may have empty cells."""
    from suite.data import Wanted
    from suite.data.table import reading

    if len({*(names := [*labels, *numbers])}) < len(names):
        raise SuiteError(f"Each column has one job, but the columns named are {listing(names)}.")
    return reading.read(table, Wanted(labels, numbers, optional, [name for name in names if name not in gaps]))


def require_rewards(table: Columns, column: str, kind: str) -> None:
    """Refuse the first reward that is outside the family's range."""
    table.require(
        column,
        np.asarray(allowed(np.nan_to_num(table.numbers[column].astype(float)), kind)),
        f"which must be {RULES[kind]}",
    )


def arm_codes(table: Columns, column: str, arms: Iterable[Label] | None) -> tuple[list[Label], Array, str]:
    """The arms, each row's position among them, and a sentence on any spellings that were merged."""
    from suite.data.encoding.labels import encode, factorize, merged

    found, (codes,), spellings = factorize(table.labels[column])
    names = arm_names(map(label, found) if arms is None else arms)
    codes = codes if arms is None else encode(table.labels[column], names, "arm").astype(int)
    table.require_filled(column, codes >= 0)
    return names, codes, merged(spellings)
