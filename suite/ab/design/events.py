"""A metric that is worked out from raw events."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

from suite.core.arguments import finite
from suite.core.errors import SuiteError, shown, unknown
from suite.core.names import Label, as_list, fold, label

AGGREGATES = ("any", "count", "sum", "mean", "max")
LONGEST_WINDOW = 20_000  # Days.


def share_of(aggregate: str) -> float | None:
    """0.95 for 'p95', 0.5 for 'median', and None for what is no quantile."""
    if not (found := re.fullmatch(r"p(\d+(?:\.\d+)?)", "p50" if fold(aggregate) == "median" else fold(aggregate))):
        return None
    if not 0 < float(found[1]) < 100:
        raise SuiteError(f"{shown(aggregate)} is no percentile. Write one between 0 and 100, such as p95 or p99.9.")
    return float(found[1]) / 100


@dataclass(frozen=True)
class EventMetric:
    """One figure for each exposed unit, from its events. It goes with ``ab.analyze(..., exposures=)``.

    Args:
        name: What to call it.
        aggregate: 'any' (1 if there was an event), 'count', or the 'sum', 'mean' or 'max' of ``column``. A quantile
            such as 'p95' or 'median' is taken over all the events of an arm.
        column: The events' column of numbers. An event in which it is empty doesn't count, nor for 'any' one in
            which it is 0 or false.
        where: The value, or list of values, that each of these columns must have. Letter case doesn't matter.
        window: Days since the unit's first exposure: from the first, up to but not including the second. A unit counts
            only once its window has closed. A window that ends by day 0 is for ``covariates=``. With no window, every
            exposed unit counts, with all its events so far.
        after: The funnel's step before: another ``EventMetric``, its name, or a ``where``. Only events at or after that
            step's first count.
        otherwise: The 'mean' or 'max' of a unit with no events. With None, the metric is a mean among the others.

    Raises:
        SuiteError: If the aggregate is unknown or lacks its column, or the window is empty or spans the exposure.

    Examples:
        >>> from suite import ab
        >>> ab.EventMetric("retained", "any", where={"event": "visit"}, window=(7, 14)).window
        (7.0, 14.0)
    """

    name: str
    aggregate: str = "any"
    _: KW_ONLY
    column: str | None = None
    where: Mapping[str, Label | Sequence[Label]] | None = None
    window: tuple[float | None, float | None] | None = None
    after: EventMetric | str | Mapping[str, Label | Sequence[Label]] | None = None
    otherwise: float | None = 0.0

    def __post_init__(self) -> None:
        aggregate, of = fold(self.aggregate), f"of {shown(self.name)}"
        if not label(self.name).strip():
            raise SuiteError("An event metric needs a name.")
        if aggregate not in AGGREGATES and share_of(aggregate) is None:
            raise unknown("aggregate", self.aggregate, [*AGGREGATES, "median", "p95"], of)
        if self.column is None and aggregate not in ("any", "count"):
            raise SuiteError(f"The {aggregate} {of} needs a column of numbers, such as column='amount'.")
        if self.otherwise != 0 and aggregate not in ("mean", "max"):
            raise SuiteError(f"otherwise= is for a mean or a max, not for the {aggregate} {of}.")
        if not isinstance(self.after, EventMetric | str | Mapping | None):
            raise SuiteError(f"after= {of} takes an EventMetric, its name or a dict, not {shown(self.after)}.")
        for where in (self.where, self.after if isinstance(self.after, Mapping) else None):
            _check_filter(where, of)
        checked = {
            "name": label(self.name),
            "aggregate": aggregate,
            "window": None if self.window is None else _window(self.window, of),
            "otherwise": None if self.otherwise is None else finite(self.otherwise, f"otherwise= {of}"),
        }
        for field, value in checked.items():
            object.__setattr__(self, field, value)


def _check_filter(where: object, of: str) -> None:
    if not isinstance(where, Mapping | None):
        raise SuiteError(f"where= {of} takes a dict such as {{'event': 'purchase'}}, not {shown(where)}.")
    for column, given in (where or {}).items():
        values = as_list(given)
        if not values or isinstance(given, Mapping) or any(callable(x) or as_list(x) != [x] for x in values):
            raise SuiteError(
                f"The filter {of} on {shown(column)} takes a value or a list of values, not {shown(given)}."
            )


def _window(window: object, of: str) -> tuple[float | None, float | None]:
    if isinstance(window, str | Mapping) or not isinstance(window, Iterable) or len(ends := list(window)) != 2:
        raise SuiteError(f"The window {of} must be two numbers of days, such as (0, 7), not {shown(window)}.")
    start, end = (
        None if x is None or x == sign * float("inf") else finite(x, f"Each end of the window {of}, in days,")
        for x, sign in zip(ends, (-1, 1), strict=True)
    )
    if max(abs(start or 0), abs(end or 0)) > LONGEST_WINDOW:
        raise SuiteError(f"The window {of} is in days, and can't reach beyond {LONGEST_WINDOW:,}: {shown(window)}.")
    if start is None and (end is None or end > 0):
        start = 0.0
    if start is not None and end is not None and start >= end:
        raise SuiteError(f"The window {of} is empty: it runs from day {start:g} up to, but not including, day {end:g}.")
    if (start or 0) < 0 and (end is None or end > 0):
        raise SuiteError(
            f"The window {of} spans the exposure. Start it at 0 or later for a metric, or end it by 0 for a covariate."
        )
    return start, end
