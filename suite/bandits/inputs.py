"""Checks of arms, ids, rewards and contexts, made once at the boundary."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd

from suite.core.arguments import finite, positive
from suite.core.arrays import Array
from suite.core.errors import SuiteError, TooLarge, listing, shown
from suite.core.names import Label, fold, label, match

if TYPE_CHECKING:
    from suite.data import TableLike
    from suite.data.table.columns import Columns

Features: TypeAlias = "Mapping[str, float] | Sequence[float] | pd.Series | Array | None"
MOST_ARMS = 1000
LARGEST = 1e100  # Squares and their sums must not overflow.
RULES = {
    "binary": "0 or 1 (for other rewards, use Thompson('count') or Thompson('real'))",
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
    if not allowed(number := finite(value, "A reward"), kind):
        raise SuiteError(f"A reward must be {RULES[kind]}, not {shown(value)}.")
    return number


def kind_of(rewards: Array) -> str:
    """The family for rewards that came with none. Whole numbers are seldom Poisson, so 'count' is never assumed."""
    return "binary" if np.all(allowed(rewards, "binary")) else "real"


def context_row(context: Features, features: Sequence[str]) -> Array | None:
    """One choice's features, by name or in order, as a matrix of one row."""
    if not features:
        if context is not None:
            raise SuiteError("This strategy takes no context. Use LinearThompson(features) for one that does.")
        return None
    if isinstance(context, Mapping | pd.Series):
        keys = list(context.keys())
        context = [context[match(name, keys, "feature", "among the context's keys")] for name in features]
    if not isinstance(context, list | tuple | np.ndarray) or np.shape(np.array(context, object)) != (len(features),):
        raise SuiteError(f"The context must give a number for each of {listing(features)}, not {shown(context)}.")
    row = np.array(
        [[finite(value, f"The feature {shown(name)}") for name, value in zip(features, context, strict=True)]]
    )
    if np.abs(row).max() > LARGEST:
        raise SuiteError(f"Each feature must be {RULES['real']}, not {shown(context)}.")
    return row


def read(table: TableLike, labels: Sequence[str], numbers: Sequence[str], gaps: Sequence[str] = ()) -> Columns:
    """The named columns. Only those in ``gaps`` may have empty cells."""
    from suite.data import Wanted
    from suite.data.table import reading

    if len({*(names := [*labels, *numbers])}) < len(names):
        raise SuiteError(f"Each column has one job, but the columns named are {listing(names)}.")
    return reading.read(table, Wanted(labels, numbers, complete=[name for name in names if name not in gaps]))


def numbers_of(table: Columns, names: Sequence[str]) -> pd.DataFrame:
    """Some of the numbers, as floats."""
    return pd.DataFrame({name: table.numbers[name] for name in names}, table.rows, dtype=float)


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
