"""The dicts and DataFrames that people write a Bayesian network in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from suite.core.arrays import Array
from suite.core.errors import SuiteError, listing, shown, unknown
from suite.core.names import Label, as_list, candidates
from suite.prob import Factor
from suite.prob.factor import ByLabel, States, checked_states


def parse_cpds(
    cpds: ByLabel[object], given: States
) -> tuple[dict[Label, tuple[Label, ...]], dict[Label, list[Label]], dict[Label, Array]]:
    """Each variable's states, parents and array. A variable's own table sets the order of its states."""
    if not isinstance(cpds, Mapping):
        raise SuiteError("A Bayesian network is a dict of tables, such as {'A': {...}, 'B | A': {...}}.")
    parents, rows, found = {}, {}, {}
    for heading, table in cpds.items():
        child, *listed = family(heading)
        if child in parents:
            raise SuiteError(f"Variable {shown(child)} has two tables.")
        parents[child], rows[child] = listed, _rows(child, listed, table)
        named = [state for row in rows[child].values() if isinstance(row, Mapping) for state in row]
        found[child] = given.get(child) or list(dict.fromkeys(named))
        if not found[child]:
            raise SuiteError(
                f"Name the states of {shown(child)}: write a row as {{state: probability}}, or pass states=."
            )
    states = checked_states(found)
    for variable in given:
        if variable not in states:
            raise unknown("variable", variable, states, "in states")
    for child, listed in parents.items():
        for parent in listed:
            if parent not in states:
                raise unknown("parent", parent, states, f"of {shown(child)}")
    return states, parents, {child: _array(child, parents[child], rows[child], states) for child in states}


def family(heading: Label) -> list[Label]:
    """'Child | A, B' or ('Child', 'A', 'B'), as a list with the child first."""
    if not isinstance(heading, str):
        return as_list(heading)
    child, _, given = heading.partition("|")
    return [child.strip(), *(name.strip() for name in given.split(",") if name.strip())]


def _rows(child: Label, parents: Sequence[Label], table: object) -> ByLabel[object]:
    if isinstance(table, pd.DataFrame):
        if not parents and len(table) == 1:
            return {(): table.iloc[0].to_dict()}
        flat = table.reset_index() if any(table.index.names) else table
        keys = [column for parent in parents for column in candidates(parent, flat.columns)]
        if len(keys) != len(parents) or not parents or flat.duplicated(keys).any():
            raise SuiteError(
                f"The table of {shown(child)} needs a column per parent ({listing(parents)}), and each row once."
            )
        return dict(flat.set_index(keys).to_dict("index"))
    if not parents:
        return {(): table.to_dict() if isinstance(table, pd.Series) else table}
    if not isinstance(table, Mapping):
        raise SuiteError(
            f"The table of {shown(child)} must be a dict of rows, keyed by the states of {listing(parents)}."
        )
    return dict(table)


def _array(child: Label, parents: Sequence[Label], rows: ByLabel[object], states: States) -> Array:
    entries: dict[Label, Any] = {}
    for key, row in rows.items():
        if not isinstance(row, Mapping):
            if len(row := as_list(row)) != len(states[child]):
                raise SuiteError(
                    f"Each row of {shown(child)} needs a probability for each of {listing(states[child])}."
                )
            row = dict(zip(states[child], row, strict=True))
        entries |= {(*(key if isinstance(key, tuple) else (key,)), state): p for state, p in row.items()}
    return Factor.from_dict([*parents, child], entries, states).values
