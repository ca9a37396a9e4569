"""The ways to state the policy that a log is asked about."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, cast

import numpy as np
import pandas as pd

from suite.bandits.evaluation.logs import ByRow
from suite.core.arguments import not_one
from suite.core.arrays import Array
from suite.core.errors import SuiteError, TooLarge, counted, listing, shown
from suite.core.names import Label, candidates, fold, match

Varying: TypeAlias = "Sequence[Label] | Array | pd.Series | pd.DataFrame"
Policy: TypeAlias = "Label | Mapping[Any, float] | Varying | Callable[[pd.DataFrame], Varying]"
MOST_CELLS = 200_000_000
NEGLIGIBLE = 1e-100  # A chance whose weights would round to 0.
WHERE = "in the policy (a log can't judge an arm that it never played)"


def within(policy: Policy, arms: Sequence[Label], rows: pd.DataFrame, eligible: ByRow | None) -> tuple[str, ByRow]:
    """The policy in words, and its chances among each row's eligible arms. A row where it has none is all zeros."""
    words, table = _probabilities(policy, arms, rows)
    table[table < NEGLIGIBLE] = 0
    chances = ByRow(table, np.arange(len(rows)) if len(table) > 1 else np.zeros(len(rows), int))
    if eligible is None:
        return words, chances
    table, allowed, places = chances.beside(eligible)
    table *= allowed
    words = "choosing evenly among the eligible arms" if isinstance(policy, str) and _is_uniform(policy) else words
    return words, ByRow(table / np.maximum(table.sum(axis=1, keepdims=True), 1e-300), places)


def _is_uniform(policy: str) -> bool:
    return fold(policy) == "uniform"


def _probabilities(policy: Policy, arms: Sequence[Label], rows: pd.DataFrame) -> tuple[str, Array]:
    """The policy in words, and its chance of each arm: in one row if that is the same throughout the log."""
    if isinstance(policy, str) and _is_uniform(policy):
        if candidates(policy, arms):
            raise SuiteError("An arm is named 'uniform', so give the policy as a dict of arms and probabilities.")
        return f"choosing evenly among {counted(len(arms), 'arm')}", np.full((1, len(arms)), 1 / len(arms))
    if isinstance(policy, str | int | float | np.generic):
        arm = match(policy, arms, "arm", WHERE)
        return f"always choosing {shown(arm)}", np.eye(len(arms))[[arms.index(arm)]]
    if isinstance(policy, Mapping) or (isinstance(policy, pd.Series) and policy.index.name == "arm"):
        return "the given mix of arms", _matrix(pd.DataFrame([dict(policy.items())]), arms)
    if len(rows) * len(arms) > MOST_CELLS:
        raise TooLarge(f"A policy that varies by row is limited to {MOST_CELLS:,} rows times arms. Use fewer rows.")
    decided = _aligned(_asked(policy, rows) if callable(policy) else cast("Varying", policy), rows.index)
    if isinstance(decided, pd.DataFrame | pd.Series | np.ndarray | list | pd.Categorical) and len(decided) == len(rows):
        if isinstance(decided, pd.DataFrame):
            return "the given policy", _matrix(decided, arms)
        if np.ndim(decided) == 1 and not pd.isna(decided).any():
            return "the given policy", _matrix(pd.get_dummies(pd.Series(decided, dtype=object), dtype=float), arms)
    raise SuiteError(
        "policy must be 'uniform', an arm, a dict of arms and probabilities, a strategy, or else an arm or a row of "
        f"probabilities for each of the log's {counted(len(rows), 'row')}, or a function that gives those."
    )


def _asked(policy: Callable[[pd.DataFrame], Varying], rows: pd.DataFrame) -> Varying:
    try:
        return policy(rows.copy())
    except (KeyError, AttributeError, ValueError) as error:
        has = f"the columns {listing(rows.columns)}" if len(rows.columns) else "no columns"
        raise SuiteError(
            f"The policy's function failed with {error!r}. It is given all the rows at once, as a DataFrame of the "
            f"columns named in features=. This one has {has}."
        ) from error


def _aligned(decided: Varying, rows: pd.Index) -> Varying:
    """One that has the log's own labels in another order follows them. A plain count says nothing, so it doesn't."""
    if isinstance(decided, pd.Series | pd.DataFrame) and len(index := decided.index) == len(rows):
        counting = index.equals(pd.RangeIndex(len(rows)))
        if not counting and index.is_unique and rows.is_unique and index.isin(rows).all():
            return decided.reindex(rows)
    return decided


def _matrix(table: pd.DataFrame, arms: Sequence[Label]) -> Array:
    try:
        values = table.to_numpy(dtype=float)
    except (TypeError, ValueError) as error:
        raise SuiteError(f"The policy's probabilities must be numbers: {error}.") from error
    if not (valid := (values >= 0).all(axis=1) & ~not_one(values.sum(axis=1))).all():
        at = int(valid.argmin())
        where = f" in row {shown(table.index[at])}" if len(table) > 1 else ""
        raise SuiteError(
            f"The policy's probabilities must be 0 or more and sum to 1, not {listing(values[at])}{where}."
        )
    matrix = np.zeros((len(table), len(arms)))
    for name, column in zip(table.columns, values.T, strict=True):
        if column.any():
            matrix[:, arms.index(match(name, arms, "arm", WHERE))] += column
    return np.asarray(matrix / matrix.sum(axis=1, keepdims=True))
