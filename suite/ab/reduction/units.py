"""Rows as observations: each by itself, or each unit's together, leaving out units that belong to no one arm."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from suite.ab.reduction.arranging import Arrays, accumulate, arranged, roll_call
from suite.ab.reduction.blocks import Block, Ledger, figures
from suite.ab.reduction.formulas import Formula, Term
from suite.ab.reduction.limits import Limits, has_odd
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.errors import SuiteError, listing, shown
from suite.core.names import Label

MOST_CROSSED = 0.01  # Past this share of units in two arms, leaving them out could itself bias the result.
Census = Counter[object]  # Counts by name, or by a name and a term or an arm's code.


@dataclass(frozen=True)
class Folding:
    """How to fold rows into units. ``covariates`` are numbers in the first table, and ``before`` come from events.

    A unit's labels and covariates are those of its first row or, with ``by_time``, of its earliest.
    """

    terms: Sequence[Term]
    days: int
    covariates: Sequence[str] = ()
    before: Sequence[Formula] = ()
    by_time: bool = False


def _row_values(term: Term, table: Arrays) -> Array:
    """What each row adds to a term, or NaN. An engine's answer has that already."""
    if term in table:
        return table[term]
    if term.column is None:
        return np.ones(len(table["arm"]))
    values = table["number", term.column]
    if term.needs is not None and (gaps := np.isnan(table["number", term.needs])).any():
        values = np.where(gaps, np.nan, values)
    return np.where(np.isnan(values), np.nan, 1.0) if term.how == "count" else values


def _traits(table: Arrays, folding: Folding) -> Arrays:
    """The columns that describe a row, not its outcome."""
    columns: Arrays = {("covariate", name): table["number", name] for name in folding.covariates}
    labels = (key for key in table if isinstance(key, tuple) and not isinstance(key, Term) and key[0] == "covariate")
    return columns | {key: table[key] for key in ("arm", "segment", "day", "time", "id", *labels) if key in table}


def with_arm(table: Arrays) -> Arrays:
    """A table with no arms is all one."""
    return table if "arm" in table else table | {"arm": np.zeros(len(next(iter(table.values()))), np.int16)}


def of_rows(table: Arrays, limits: Limits, folding: Folding) -> Block:
    """Each row is an observation."""
    table = with_arm(table)
    columns, rows = _traits(table, folding) | {term: _row_values(term, table) for term in folding.terms}, {}
    for term in (term for term in folding.terms if term.how == "values"):
        filled = np.flatnonzero(~np.isnan(columns[term]))
        rows[term] = Ledger(filled, None, {term: columns[term][filled]})
    return Block(columns, rows=rows, limits=limits)


def of_units(tables: Sequence[Arrays], folding: Folding) -> tuple[Block, Census]:
    """The first table says who is in which arm. The terms are in the others or, if there are none, in that too."""
    roster, others = with_arm(tables[0]), tables[1:]
    codes, ids = pd.factorize(np.concatenate([x["id"] for x in tables]) if others else roster["id"])
    owners, *theirs = np.split(codes, np.cumsum([len(x["id"]) for x in tables[:-1]]))
    size = int(owners.max(initial=-1)) + 1
    first, earliest, crossed, several = roll_call(owners, size, roster["arm"], roster.get("time", roster.get("day")))
    columns = {
        key: x.take(earliest if folding.by_time or key in ("day", "time") else first)
        for key, x in _traits(roster, folding).items()
        if key != "id"
    }
    columns |= {"id": ids[:size], "arm": np.where(crossed, np.int16(-1), columns["arm"])}
    if "weight" in roster:
        several |= roster["weight"].take(first) > 1
    census = Census({"units": size, "repeated": int(several.sum()), "crossed": int(crossed.sum())})
    census["repeats"] = int((several & ~crossed).sum())
    census.update({("arm", code): n for code, n in enumerate(np.bincount(columns["arm"] + 1)[1:].tolist())})
    if "day" in roster and not others:
        census["undated"] = int(np.count_nonzero(roster["day"] == folding.days))
        census["later"] = int(
            np.count_nonzero((roster["day"] > columns["day"].take(owners)) & (roster["day"] < folding.days))
        )
    daily, rows = list[Ledger](), dict[Term, Ledger]()
    for table, own in zip(others or [roster], theirs or [owners], strict=True):
        values = {term: _row_values(term, table) for term in folding.terms if term in table or not others}
        totals = {term: x for term, x in values.items() if term.how not in ("values", "odd")}
        for term, x in values.items():
            if term in totals:
                accumulate(columns.setdefault(term, np.full(size, np.nan)), own, x, term.how == "max")
                census["empty", term] += 0 if others else int(np.count_nonzero(np.isnan(x)))
            elif term.how == "odd":
                census["odd", term] += has_odd(x)
            else:
                counted = np.flatnonzero((own < size) & ~np.isnan(x))
                counted = counted.repeat(table["weight"][counted]) if "weight" in table else counted
                days = table["day"][counted] if "day" in table else None
                rows[term] = _by_day(own[counted], days, {term: x[counted]}, folding.days)
        if "day" in table and totals and (others or census["repeated"]):
            daily.append(_by_day(own, table["day"], totals, folding.days))
    everyone = np.arange(size, dtype=np.uint32)
    for formula in folding.before:
        figure = formula.top._replace(empty=None) if formula.bottom else formula.top
        columns["covariate", formula.name] = figures(figure, columns, everyone)
    return Block(columns, daily, rows), census


def _by_day(owners: Array, days: Array | None, values: Mapping[Term, Array], count: int) -> Ledger:
    if days is None:
        return Ledger(owners, None, values)
    order, starts = arranged(days, count + 1)
    wide = order.astype(np.intp)
    return Ledger(owners.take(wide), starts, {term: x.take(wide) for term, x in values.items()})


def unit_checks(census: Census, unit: str, arms: Sequence[Label], with_exposures: bool) -> list[Check]:
    """Whether units repeat, which exposures are free to do, and whether any is in two arms."""
    if emptied := [arm for code, arm in enumerate(arms) if not census["arm", code]]:
        raise SuiteError(
            f"No value of {shown(unit)} belongs to just one arm in {listing(emptied, 5)}. Is it the unit that was "
            "randomised?"
        )
    units, repeated, crossed = census["units"], census["repeated"], census["crossed"]
    several = f"{repeated:,} of {units:,} units have several rows. Each unit counts as one observation."
    both = f"{crossed:,} of {units:,} units ({crossed / units:.2%}) are in more than one arm, and were left out."
    checks = [
        Check("repeated_units", not repeated, several if repeated else "Each unit has one row."),
        Check(
            "units_in_two_arms",
            not crossed,
            both if crossed else "No unit is in two arms.",
            crossed > MOST_CROSSED * units,
        ),
    ]
    return checks[with_exposures:]
