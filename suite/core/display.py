"""How numbers and tables read in a sentence, a terminal and a notebook."""

from __future__ import annotations

import math
from html import escape
from numbers import Integral, Real
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def number(value: float) -> str:
    """Four significant figures, with no exponent in the everyday range."""
    if 1000 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value + 0.0:.4g}"


def percent(share: float) -> str:
    """A signed change, such as '+4.3%'."""
    return f"{share:+,.2%}" if abs(share) < 0.01 else f"{share:+,.1%}"


def chance(probability: float) -> str:
    """A probability that rounding never turns into certainty."""
    if probability > 0.9995:
        return ">99.9%"
    return "<0.1%" if probability < 0.0005 else f"{probability:.1%}"


def cell(value: object) -> str:
    """Any cell of a table."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if isinstance(value, Real):
        return "" if math.isnan(value) else number(float(value))
    return "" if value is None else str(value)


class Shown:
    """A value that prints as a sentence above a table, which is its ``summary()`` unless it overrides ``_table``."""

    def _headline(self) -> str:
        return type(self).__name__

    def _table(self) -> pd.DataFrame:
        return self.summary()  # type: ignore[attr-defined, no-any-return]

    def __repr__(self) -> str:
        table = self._table()
        text = table.to_string(index=any(table.index.names), float_format=number, max_rows=40)
        return f"{self._headline()}\n{text}" if len(table) else self._headline()

    def _repr_html_(self) -> str:
        table = self._table()
        html = table.to_html(index=any(table.index.names), float_format=number, max_rows=40, border=0)
        return f"<p>{escape(self._headline())}</p>{html}"
