"""A metric's name, read as SQL."""

from __future__ import annotations

import re
from dataclasses import dataclass

from suite.core.errors import unknown
from suite.data import Table

_PER_UNIT = re.compile(r"\s*(sum|max|mean)\((.+)\)\s*", re.IGNORECASE)


def terms_of(metric: str) -> list[str]:
    """The columns that a metric's name refers to, unless one has that very name."""
    found = _PER_UNIT.fullmatch(metric)
    return [found[2]] if found else metric.split("/") if metric.count("/") == 1 else []


@dataclass(frozen=True)
class Expression:
    """A metric as SQL: a value per row, with a ``denominator`` for a ratio, or with a rule ``per_unit``."""

    name: str
    value: str
    denominator: str | None = None
    per_unit: str | None = None
    boolean: bool = False
    cap: float | None = None

    @classmethod
    def parse(cls, name: str, table: Table) -> Expression:
        """'revenue', 'clicks/views' or 'sum(revenue)'. A column with that very name comes first."""
        columns = [name] if name in table.columns else terms_of(name) or [name]
        for column in columns:
            if column not in table.columns:
                raise unknown("column", column, table.header, f"in {table.name}")
        values = [table.number(column) for column in columns]
        if len(values) == 2:
            table.refuse_first(columns[1], f"{values[1]} < 0", "a denominator of 0 or more")
            return cls(name, f"CASE WHEN {values[1]} IS NOT NULL THEN {values[0]} END", values[1])
        found = None if name in table.columns else _PER_UNIT.fullmatch(name)
        return cls(name, values[0], per_unit=found[1].lower() if found else None, boolean=table.is_boolean(columns[0]))
