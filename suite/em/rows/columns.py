"""From a user's table or array to parts, and which columns hold numbers and which labels."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import SuiteError, TooLarge, counted, listing, shown
from suite.core.names import Names, as_list, label, match, several
from suite.core.parts import Parts
from suite.data import TableLike, Wanted
from suite.data.encoding import kinds
from suite.data.table.columns import Columns
from suite.data.table.reading import read_parts
from suite.em.rows.observations import Layout, Observations

Data: TypeAlias = TableLike | ArrayLike | Sequence[object]
BARE = np.ndarray, pd.Series, list, tuple, range  # Data with no names for its columns.
MOST_COLUMNS = 500
GLANCED = 2**14  # Rows in a batch, while the columns' kinds are found. It bounds the memory that this takes.
RECURRING_CODES, RECURRING_NUMBERS = 2, 5  # Rows for each value. Small whole numbers need less proof than others.
_ANSWER = re.compile("(cluster|regime)_probability((?:_new)*)")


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


@dataclass(frozen=True)
class Declared:
    """What the caller said of the columns. A ``kind`` holds for every modelled one that is not named otherwise."""

    columns: Names = None
    kind: str | None = None
    categorical: Names = None
    counts: Names = None
    gaussian: Names = None
    covariates: Names = None
    missing: Names = ()


def discover(table: TableLike, declared: Declared, others: Sequence[str]) -> tuple[Layout, list[Check]]:
    """The columns to model, as yet with no states. The default is all that say something, but for ``others``."""
    names, predictors, marks = names_of(declared.columns), names_of(declared.covariates), several(declared.missing)
    if twice := set(names) & set(others):
        raise SuiteError(f"Column {listing(twice)} can't be both modelled and used to weight, label or order the rows.")
    if twice := set(names) & set(predictors):
        raise SuiteError(f"Column {listing(twice)} can't be both modelled and a covariate.")
    found, checks = dict[str, kinds.Profile](), list[Check]()
    if declared.columns is None or (names and not declared.kind) or predictors:
        listed = [*names, *predictors, *others]
        wanted = Wanted(listed, missing=tuple(marks), others=declared.columns is None, glance=True, rows=GLANCED)
        found = {x.name: x for x in read_parts(table, wanted).total(kinds.profiles)}
    free = {name: x for name, x in found.items() if name not in (*others, *predictors)}
    told = _told(declared, names or list(free), predictors)
    if declared.columns is None:
        answers = earlier_answers(free.keys() - told.keys())
        names, checks = kinds.variables([x for name, x in free.items() if name not in answers], told)
        text = f"Left out for holding an earlier fit's answers: {listing(answers)}. To use them, name the columns."
        checks += [Check("columns", False, text)] * bool(answers)
    if not 0 < len(names) <= MOST_COLUMNS:
        raise (TooLarge if names else SuiteError)(
            f"A model takes from 1 to {MOST_COLUMNS} columns, not {len(names):,}."
        )
    guessed = {x: free[x] for x in names if x not in told and not declared.kind}
    coded = [x for x, profile in guessed.items() if _few_values(profile)]
    told |= {x: "categorical" for x, profile in guessed.items() if x in coded or profile.is_flag or not profile.numeric}
    kind = {x: told.get(x, declared.kind) for x in names}
    if noted := [x for x in coded if len(free[x].counts) > 2]:
        text = f"Read as labels, since they hold a few numbers over and over: {listing(noted)}."
        checks.append(Check("coded columns", True, f"{text} To read one as numbers, name it in gaussian= or counts=."))
    covariates = {x: () if told.get(x) == "categorical" or _holds_labels(found[x]) else None for x in predictors}
    counts, states = (tuple(x for x in names if kind[x] == own) for own in ("poisson", "categorical"))
    nearest = tuple(x for x in coded if free[x].needs_bins)
    return Layout(tuple(names), counts, dict.fromkeys(states, ()), tuple(marks), nearest, covariates), checks


def earlier_answers(names: Collection[str]) -> list[str]:
    """The pairs of columns that ``--out`` adds. A fit to them would only find its own answer again."""
    pairs = (x for name in sorted(names) if (x := _ANSWER.fullmatch(name)) and x[1] + x[2] in names)
    return [name for x in pairs for name in (x[1] + x[2], x[0])]


def _told(declared: Declared, names: Sequence[str], predictors: Sequence[str]) -> dict[str, str]:
    """The kind of each column that an argument names."""
    told, arguments = dict[str, str](), {"categorical": "categorical", "poisson": "counts", "gaussian": "gaussian"}
    for kind, argument in arguments.items():
        choices = [*names, *predictors] if kind == "categorical" else names
        for name in (match(x, choices, "column") for x in names_of(getattr(declared, argument))):
            if told.setdefault(name, kind) != kind:
                raise SuiteError(f"Column {shown(name)} can't be in both {arguments[told[name]]}= and {argument}=.")
    return told


def _few_values(profile: kinds.Profile) -> bool:
    """Whether its numbers are a few that recur, as codes and ratings do. A Gaussian would close in on one of them."""
    if not profile.numeric or len(profile.uses) > 4 * kinds.MOST_CODES or len(profile.counts) > kinds.MOST_CODES:
        return False
    uses = RECURRING_CODES if profile.kind == "coded" else RECURRING_NUMBERS
    return profile.counts.total() >= uses * len(profile.counts) > 0


def _holds_labels(covariate: kinds.Profile) -> bool:
    if not covariate.uses:
        raise SuiteError(f"Covariate {shown(covariate.name)} is empty. Leave it out.")
    if covariate.kind == "date" and not covariate.declared:
        raise SuiteError(
            f"Covariate {shown(covariate.name)} holds dates. Give it as a number, such as days since the first, or as "
            "labels, such as the month."
        )
    return not covariate.plain_numbers


def with_states(layout: Layout, parts: Parts[Columns]) -> tuple[Layout, list[Check]]:
    """The layout with the states of each column and covariate that holds labels, and any cautions about them."""
    found = parts.total(kinds.profiles, list(layout.labelled)) if layout.labelled else []
    states = {x.name: tuple(map(label, x.states())) for x in found}
    covariates = {name: None if x is None else states.pop(name) for name, x in layout.covariates.items()}
    return replace(layout, states=states, covariates=covariates), [check for x in found for check in x.doubts()]


def used_labels(layout: Layout, parts: Parts[Observations]) -> Layout:
    """The layout without the covariates' labels that no row in the fit has, which could have no coefficient."""
    named = {name: x for name, x in layout.covariates.items() if x is not None}
    for (name, states), uses in zip(named.items(), parts.total(_uses, named) if named else (), strict=True):
        if len(used := tuple(x for x, count in zip(states, uses, strict=True) if count)) < 2:
            raise SuiteError(f"Covariate {shown(name)} is constant in the rows used. Leave it out.")
        layout = replace(layout, covariates={**layout.covariates, name: used})
    return layout


def relabelled(rows: Observations, layout: Layout) -> Observations:
    """The rows under a layout that ``used_labels`` gave. A label that has gone is an empty cell."""
    cells, holes = dict(rows.cells), set(rows.holes)
    for name, states in layout.covariates.items():
        if states is not None and states != (before := rows.layout.labelled[name]):
            cells[name] = np.array([*(states.index(x) if x in states else -1 for x in before), -1])[cells[name]]
            holes.add(name)
    return Observations(layout, cells, frozenset(holes), rows.weights)


def _uses(rows: Observations, named: Mapping[str, tuple[str, ...]]) -> list[Array]:
    counted_rows = rows.counted()
    return [np.bincount(rows.cells[name][counted_rows], minlength=len(states)) for name, states in named.items()]
