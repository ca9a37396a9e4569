"""Logs whose states are rows of numbers and labels, and such rows as arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import ClassVar, TypeAlias, cast

import numpy as np
import pandas as pd

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import NotApplicable, SuiteError, TooLarge, listing, shown
from suite.core.names import Label, fold, label
from suite.core.saving import Stored
from suite.data import TableLike, Wanted
from suite.data.encoding.kinds import MOST_CODES, Profile
from suite.data.encoding.labels import encode
from suite.data.parsing.numbers import values_of
from suite.data.table.columns import Columns
from suite.data.table.reading import read
from suite.mdp.episodes import Episodes, StepOrder, wanted_steps
from suite.mdp.labels import coded

Row: TypeAlias = Mapping[str, object] | pd.Series | Sequence[object] | Array
Rows: TypeAlias = TableLike | Sequence[Sequence[object]] | Array
MOST_ACTIONS = 50
MOST_COLUMNS = 500
MOST_STEPS = 500_000
MOST_CELLS = 20_000_000
RESERVED = ("episode", "action", "reward", "terminal", "truncated", "propensity")


@dataclass(frozen=True, eq=False)
class Features(Stored):
    """The columns that make a state. A number is one column of an array, and each value of a label is one."""

    kind: ClassVar[str] = "mdp.Features"
    names: tuple[str, ...]
    levels: Mapping[str, tuple[Label, ...]]

    @property
    def numeric(self) -> list[str]:
        return [name for name in self.names if name not in self.levels]

    @property
    def width(self) -> int:
        return len(self.numeric) + sum(map(len, self.levels.values()))

    def column(self, frame: Columns, name: str, title: str) -> Array:
        """One feature, from the column of this title. A label is its position, and an empty cell is NaN."""
        if name in self.levels:
            codes = encode(frame.labels[title], self.levels[name], "value")
            return np.where(codes < 0, np.nan, codes)
        return frame.numbers[title].astype(float)

    def cells(self, frame: Columns) -> Array:
        """A column for each feature, with no empty cell."""
        columns = [self.column(frame, name, name) for name in self.names]
        for name, column in zip(self.names, columns, strict=True):
            frame.require_filled(name, ~np.isnan(column))
        return np.column_stack(columns)

    def spread(self, cells: Array) -> Array:
        """With a column of 0 and 1 for each value of a label."""
        parts = [
            column[:, None] == np.arange(len(self.levels[name])) if name in self.levels else column[:, None]
            for name, column in zip(self.names, cells.T, strict=True)
        ]
        return np.hstack(parts).astype(float)

    def table(self, inputs: Array) -> pd.DataFrame:
        """What ``spread`` was given, with its labels."""
        widths = [len(self.levels.get(name, "1")) for name in self.names]
        parts = dict(zip(self.names, np.split(inputs, np.cumsum(widths)[:-1], axis=1), strict=True))
        labels = {x: pd.Categorical.from_codes(parts[x].argmax(axis=1), pd.Index(y)) for x, y in self.levels.items()}
        return pd.DataFrame({name: labels[name] if name in labels else parts[name][:, 0] for name in self.names})

    def of_rows(self, rows: Rows) -> Array:
        """From a table that names the features, or an array that has them in order."""
        if isinstance(rows, list | tuple | np.ndarray) and not (len(rows) and isinstance(rows[0], Mapping)):
            cells = rows if isinstance(rows, np.ndarray) else np.array(rows, object)
            if cells.ndim != 2 or cells.shape[1] != len(self.names):
                raise SuiteError(f"Each row needs a value for {listing(self.names)}, but the shape is {cells.shape}.")
            if (plain := self._plain(cells)) is not None:
                return self.spread(plain)
            rows = pd.DataFrame(cells, columns=list(self.names)).infer_objects()
        elif isinstance(rows, list | tuple):
            rows = pd.DataFrame(rows)
        return self.spread(self.cells(read(cast(TableLike, rows), Wanted(list(self.levels), self.numeric))))

    def of_row(self, row: Row) -> Array:
        """One state, as an array of one row."""
        if isinstance(row, pd.Series):
            row = row.to_numpy() if isinstance(row.index, pd.RangeIndex) else {str(x): y for x, y in row.items()}
        if isinstance(row, Mapping):
            if not all(name in row for name in self.names):
                return self.of_rows(pd.DataFrame([row]))
            row = [row[name] for name in self.names]
        return self.of_rows(np.array(row, object).reshape(1, -1))

    def _plain(self, cells: Array) -> Array | None:
        """The cells, if none needs reading. That spares a policy the work of opening a table at every step."""
        found = np.empty(cells.shape)
        for at, (name, column) in enumerate(zip(self.names, cells.T, strict=True)):
            if name in self.levels:
                known = {label(level): code for code, level in enumerate(self.levels[name])}
                found[:, at] = [known.get(label(x), np.nan) for x in column]
            elif column.dtype.kind in "biuf" or all(isinstance(x, int | float | np.number) for x in column):
                found[:, at] = column
            else:
                return None
        return found if np.isfinite(found).all() else None


@dataclass(frozen=True, eq=False)
class Steps:
    """A log as arrays with an entry for each step. ``state`` and ``after`` have a row."""

    state: Array
    action: Array
    reward: Array
    after: Array
    terminated: Array
    truncated: Array
    propensity: Array | None

    def __len__(self) -> int:
        return len(self.action)

    @property
    def ends(self) -> Array:
        return np.asarray(self.terminated | self.truncated)

    def select(self, chosen: Array) -> Steps:
        return replace(self, **{x.name: y[chosen] for x in fields(self) if (y := getattr(self, x.name)) is not None})


@dataclass(frozen=True, eq=False)
class FeatureLog:
    features: Features
    actions: pd.Index
    steps: Steps
    checks: tuple[Check, ...]


def read_log(table: TableLike | Episodes, names: Sequence[str]) -> FeatureLog:
    """A feature with no column named next_ and its name takes its next value from the episode's next row."""
    if isinstance(table, Episodes):
        table = table.to_frame()
    features, checks = _features(table, names), list[Check]()
    labels, numbers = ([*x, *(f"next_{name}" for name in x)] for x in (features.levels, features.numeric))
    frame = read(table, wanted_steps(labels, numbers, [f"next_{name}" for name in names]))
    if len(frame) > (most := min(MOST_STEPS, MOST_CELLS // features.width)):
        raise TooLarge(f"The log has {len(frame):,} steps, and these features allow {most:,}. Use a part of it.")
    rows = StepOrder(frame)
    actions, (action,) = coded(frame, ["action"], "action", rows.order, checks)
    if len(actions) > MOST_ACTIONS:
        raise NotApplicable(f"The log has {len(actions):,} different actions. Group them into at most {MOST_ACTIONS}.")
    cells = features.cells(frame)[rows.order]
    after, unknown = np.roll(cells, -1, axis=0), np.zeros(len(cells), bool)
    for at, name in enumerate(names):
        if (title := f"next_{name}") in frame.labels or title in frame.numbers:
            given = features.column(frame, name, title)[rows.order]
            rounding = 0 if name in features.levels else 0.01 * cells[:, at].std() + 1e-7 * np.abs(after[:, at])
            rows.refuse(np.isnan(given) & ~rows.last, f"has no {title}, and isn't terminal.")
            rows.require_chain(np.abs(given - after[:, at]) <= rounding, name)
            after[:, at] = given
            unknown |= np.isnan(given) & rows.truncated
        else:
            unknown |= rows.truncated
    if unknown.all():
        raise NotApplicable(f"No step is terminal or says what followed it. Add a column such as next_{names[0]}.")
    # A last row with nothing after it only tells where the row before it led.
    truncated = rows.truncated | np.roll(unknown, -1) & ~rows.last
    state, after = features.spread(cells), features.spread(np.where((rows.terminated | unknown)[:, None], cells, after))
    steps = Steps(state, action, rows.reward, after, rows.terminated, truncated, rows.propensity)
    return FeatureLog(features, actions, steps.select(~unknown), tuple(checks))


def _features(table: TableLike, names: Sequence[str]) -> Features:
    """Which of the columns hold labels, and their values."""
    if not names or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise SuiteError(f"features names one or more different columns, not {shown(list(names))}.")
    if taken := [x for x in names if fold(x) in RESERVED or (x.startswith("next_") and x[5:] in names)]:
        raise SuiteError(f"{shown(taken[0])} can't be a feature: features are what was known before the action.")
    following = [f"next_{name}" for name in names]
    columns, levels = read(table, Wanted([*names, *following], optional=following, glance=True)).labels, {}
    for name, title in zip(names, following, strict=True):
        profile = Profile.of(columns[name])
        # Measurements with a stray word are read as numbers, so that the refusal names that cell.
        spoilt = (
            profile.numeric and len(profile.uses) > MOST_CODES and not np.isfinite(values_of([*profile.uses])).all()
        )
        if profile.uses and not profile.plain_numbers and not spoilt:
            if profile.kind in ("date", "identifier"):
                what = "dates" if profile.kind == "date" else "identifiers or text"
                raise SuiteError(
                    f"Feature {shown(name)} holds {what}. Give it as numbers or a few labels, or leave it out."
                )
            levels[name] = (profile + Profile.of(columns[title]) if title in columns else profile).states()
    features = Features(tuple(names), levels)
    if (width := features.width) > MOST_COLUMNS:
        raise TooLarge(
            f"The features make {width:,} columns, with one for each value of a label. The limit is {MOST_COLUMNS}."
        )
    return features
