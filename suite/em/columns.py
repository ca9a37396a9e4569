"""From a user's table or array to parts, and which columns hold numbers and which labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from suite.core.checks import Check
from suite.core.errors import SuiteError, TooLarge, counted, listing
from suite.core.names import Names, as_list, label, match, several
from suite.core.parts import Parts
from suite.data import TableLike, Wanted
from suite.data.encoding import kinds
from suite.data.table.columns import Columns
from suite.data.table.reading import read_parts
from suite.em.observations import Layout

Data: TypeAlias = TableLike | ArrayLike | Sequence[object]
BARE = np.ndarray, pd.Series, list, tuple, range  # Data with no names for its columns.
MOST_COLUMNS = 500


def names_of(names: Names) -> list[str]:
    """One column or several, as text."""
    return list(dict.fromkeys(label(name) for name in as_list(names)))


def as_table(data: object, columns: Sequence[str] = ()) -> TableLike:
    """An array, a list or a Series as a DataFrame, whose columns are ``columns`` if they are given."""
    if hasattr(data, "to_numpy") and not hasattr(type(data), "columns") and not isinstance(data, pd.Series):
        data = pd.Series(data.to_numpy(), name=getattr(data, "name", None) or None)  # Another library's column.
    if not isinstance(data, BARE):
        return cast(TableLike, data)  # Reading it refuses anything else.
    if isinstance(data, np.ndarray) and data.ndim not in (1, 2):
        raise SuiteError(f"An array of data has one or two axes (rows, then columns), not the shape {data.shape}.")
    if isinstance(data, list | tuple) and len({np.shape(row) for row in data if not np.isscalar(row)}) > 1:
        raise SuiteError("The rows differ in length. Put None or NaN in an empty cell.")
    frame = pd.DataFrame(data, copy=False).infer_objects()
    if not len(frame):
        raise SuiteError("There are no rows in the data.")
    if columns and frame.shape[1] != len(columns):
        raise SuiteError(
            f"The data has {counted(frame.shape[1], 'column')}, but the model has these: {listing(columns)}."
        )
    frame.columns = list(columns) or (["value"] if frame.columns.equals(pd.Index([0])) else frame.columns)
    return frame


def discover(
    table: TableLike,
    columns: Names,
    others: Sequence[str],
    kind: str | None,
    missing: Names,
    categorical: Names = None,
    counts: Names = None,
) -> tuple[Layout, list[Check]]:
    """The columns to model, as yet with no states. The default is all that say something, but for ``others``.

    A ``kind`` holds for all of them. With none, numbers are Gaussian unless they are only 0 and 1.
    """
    names, marks, found, checks = names_of(columns), tuple(several(missing)), {}, list[Check]()
    if twice := set(names) & set(others):
        raise SuiteError(f"Column {listing(twice)} can't be both modelled and used to weight, label or order the rows.")
    if columns is None or (names and not kind):
        wanted = Wanted([*names, *others], missing=marks, others=columns is None, glance=True)
        found = {x.name: x for x in read_parts(table, wanted).total(kinds.profiles) if x.name not in others}
    labelled, poisson = (
        {match(x, names or found, "column") for x in names_of(given)} for given in (categorical, counts)
    )
    if columns is None:
        names, checks = kinds.variables(found.values(), labelled | poisson)
    if not 0 < len(names) <= MOST_COLUMNS:
        raise (TooLarge if names else SuiteError)(
            f"A model takes from 1 to {MOST_COLUMNS} columns, not {len(names):,}."
        )
    if labelled & poisson:
        raise SuiteError(f"Column {listing(labelled & poisson)} can't be in both categorical= and counts=.")
    rates = [x for x in names if x in poisson or kind == "poisson"]
    if not kind:
        labelled |= {x for x in names if x not in rates and (found[x].is_flag or not found[x].numeric)}
    states = {x: () for x in names if x in labelled or kind == "categorical"}
    return Layout(tuple(names), tuple(rates), states, marks), checks


def with_states(layout: Layout, parts: Parts[Columns]) -> tuple[Layout, list[Check]]:
    """The layout with each categorical column's states, and any cautions about them."""
    found = parts.total(kinds.profiles, list(layout.states))
    states = {x.name: tuple(map(label, x.states())) for x in found}
    return replace(layout, states=states), [check for x in found for check in x.doubts()]
