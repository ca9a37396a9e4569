"""From an experiment's rows to each metric's tallies. The work is SQL, so only statistics reach Python.

Every query gives statistics that add, so the table may be in parts.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from suite.ab.checks import merged_labels
from suite.ab.design.options import MAX_ARMS, Split
from suite.ab.metrics import Metric
from suite.ab.reduction import covariates as cuped
from suite.ab.reduction.allocation import Allocation, plan_of
from suite.ab.reduction.capping import find_cap
from suite.ab.reduction.expressions import Expression
from suite.ab.reduction.periods import across_periods
from suite.ab.reduction.ratios import Cell, jackknife
from suite.ab.reduction.units import by_unit
from suite.core.arrays import Array
from suite.core.checks import Check
from suite.core.display import number
from suite.core.errors import SuiteError, TooLarge, counted, shown
from suite.core.names import Label, fold
from suite.data import Table, Tally, tally
from suite.data.encoding.labels import meanings

MAX_SEGMENTS = 5000
NO_SEGMENT = "(missing)"
_UNIT_VALUE = {"sum": "coalesce(sum({0}), 0)", "max": "max({0})", "mean": "avg({0})"}


class Experiment:
    """An open table of an experiment. Its observations are its rows or, given ``unit``, its units."""

    def __init__(
        self,
        table: Table,
        arm: str,
        metrics: Sequence[str],
        unit: str | None,
        covariates: Sequence[str],
        caps: Mapping[str, float],
        by: str | None,
        time: str | None,
        dayfirst: bool | None,
        split: Split,
    ) -> None:
        self.table, self.checks = table, list[Check]()
        day, days = table.days(time, dayfirst) if time else ("0", [])
        self._expressions = [Expression.parse(name, table) for name in metrics]
        self._covariates = {f"x{i}": name for i, name in enumerate(covariates)}
        arms, self._arm_of = self._labels(arm, "arm", MAX_ARMS)
        segments, self._segment_of = self._labels(by, "segment", MAX_SEGMENTS) if by else ("0", {})
        self.arms = sorted(set(self._arm_of.values()), key=lambda arm: fold(arm) if isinstance(arm, str) else arm)
        self._repeats = False
        self._derived = bool(unit or covariates or any(expression.denominator for expression in self._expressions))
        columns = {"arm": arms, "segment": "0", "day": day}
        if self._derived:  # Spellings must be merged before units or arms are averaged.
            columns["arm"], self._arm_of = self._coded(arms, self._arm_of)
        if by:
            segment, self._segment_of = self._coded(segments, self._segment_of)
            columns["segment"] = f"coalesce({segment}, -1)"
        columns |= {"unit": table.key(unit)} if unit else {}
        columns |= {column: table.number(name) for column, name in self._covariates.items()}
        for i, expression in enumerate(self._expressions):
            columns |= {f"y{i}": expression.value, f"d{i}": expression.denominator or "1"}
        rows = f"SELECT row, {', '.join(f'{value} AS {name}' for name, value in columns.items())} FROM source"
        assigned = f"FROM ({rows}) WHERE arm IS NOT NULL"
        if unit:
            self.table, self._events, self._repeats, checks = by_unit(table, assigned, unit, self._arm_of)
            self.checks += checks
        else:
            self._events = table.keep(assigned) if self._derived else f"({rows})"
        self._expressions = [
            self._capped(i, caps.get(expression.name)) for i, expression in enumerate(self._expressions)
        ]
        self._from_binary = [self._derived and self._is_binary(i) for i in range(len(self._expressions))]
        self.allocation = (
            Allocation(days, self.arms, *self._entered(len(days)), plan_of(split, self.arms, days, dayfirst))
            if time
            else None
        )
        if covariates:
            check, self._covariates = cuped.screen(self.table, *self._by_period("0", None)[:2], self._covariates)
            self.checks.append(check)

    def metrics(self, last_day: int | None = None) -> list[Metric]:
        """Each metric over the whole experiment, or up to a day."""
        return [self._measure(i, "0", last_day).get(0, Metric(m.name, {})) for i, m in enumerate(self._expressions)]

    def segments(self) -> list[dict[Label, Metric]]:
        """Each metric within each segment."""
        return [
            {self._segment_of.get(code, NO_SEGMENT): part for code, part in sorted(self._measure(i, "segment").items())}
            for i in range(len(self._expressions))
        ]

    def up_to(self, days: Sequence[int]) -> Iterator[list[Metric]]:
        """The metrics as they stood at the end of each of these days."""
        if self._derived:
            yield from map(self.metrics, days)
            return
        daily = [self._cells(i, self._observations(), "day") for i in range(len(self._expressions))]
        known: dict[tuple[int, int], tuple[int, dict[Label, Tally]]] = {}

        def summed(i: int, first: int, end: int) -> Metric:
            reached, totals = known.get((i, first), (first, {}))
            if reached > end:  # A change has come to light inside this period.
                reached, totals = first, {}
            for day in filter(daily[i].__contains__, range(reached, end)):
                totals = totals | {arm: totals.get(arm, Tally()) + x for arm, x in daily[i][day].arms.items()}
            known[i, first] = end, totals
            return Metric(self._expressions[i].name, totals)

        for day in days:
            periods = self._periods(day)
            yield [
                summed(i, 0, day + 1)
                if periods is None
                else across_periods(expression.name, [summed(i, *period) for period in periods], self.arms)
                for i, expression in enumerate(self._expressions)
            ]

    def count(self, conditions: Sequence[str]) -> Array:
        """How many observations of each arm (rows) meet each condition on the metrics' values y0, y1 and so on."""
        counts = np.zeros((len(self.arms), len(conditions)), int)
        sums = ", ".join(f"count(*) FILTER ({condition})" for condition in conditions)
        query = f"SELECT arm, {sums} FROM {self._observations()} GROUP BY 1"
        for (raw,), found in self.table.totals_by(query, 1).items() if conditions else ():
            if raw in self._arm_of:
                counts[self.arms.index(self._arm_of[raw])] += found
        return counts

    def left_out(self, metrics: Sequence[Metric], among: Mapping[str, str]) -> Iterator[Check]:
        """Cautions about the rows that some figure doesn't use."""
        for i, expression in enumerate(self._expressions if self._repeats else ()):
            if expression.per_unit != "sum" and expression.name not in among and (empty := self._empty(f"y{i}")):
                yield Check("missing_rows", False, f"{counted(empty, 'row')} with no {expression.name} left out.")
        if self.allocation is None:
            return
        if undated := self._empty("day"):
            yield Check("missing_dates", False, f"{counted(undated, 'row')} with no date left out of the history.")
        everyone = int(self.allocation.entered.sum() + self.allocation.undated.sum())
        if unused := everyone - metrics[0].pooled.n - metrics[0].pooled.missing:
            message = (
                f"{unused:,} of {everyone:,} observations were left out. The split changed, so the arms are compared "
                "within periods, and these have no date, or come from a day on which it changed or from a period that "
                "lacks an arm. To compare two arms over all the days that they shared, analyse their rows alone."
            )
            yield Check("periods", False, message)

    def _entered(self, days: int) -> tuple[Array, Array]:
        """The observations that start on each day in each arm, and those with no day."""
        counts, column = np.zeros((days + 1, len(self.arms)), int), {arm: at for at, arm in enumerate(self.arms)}
        query = f"SELECT coalesce(day, {days}), arm, count(*) FROM {self._observations()} GROUP BY ALL"
        for (day, raw), (count,) in self.table.totals_by(query, 2).items():
            if raw in self._arm_of:
                counts[day, column[self._arm_of[raw]]] += count
        return counts[:-1], counts[-1]

    def _periods(self, last_day: int | None) -> list[tuple[int, int]] | None:
        """The periods known by a day, or None if the allocation was constant."""
        known = self.allocation.up_to(last_day) if self.allocation and last_day is not None else self.allocation
        return None if known is None or known.is_constant else known.periods

    def _by_period(self, key: str, last_day: int | None) -> tuple[str, str, int]:
        """The observations, a key that tells periods apart as well as values of ``key``, and how many periods."""
        source, periods = self._observations(last_day), self._periods(last_day)
        if periods is None:
            return source, key, 0
        if not periods:
            return f"(FROM {source} WHERE false)", key, 0
        period = self.table.lookup("day", {day: at for at, span in enumerate(periods) for day in range(*span)})
        source = (
            f"(FROM (SELECT *, {key} * {len(periods)} + {period} AS stratum FROM {source}) WHERE stratum IS NOT NULL)"
        )
        return source, "stratum", len(periods)

    def _empty(self, column: str) -> int:
        return int(self.table.totals(f"SELECT count(*) - count({column}) FROM {self._events}")[0])

    def _labels(self, column: str, what: str, most: int) -> tuple[str, dict[Label, Any]]:
        """An expression to group by, and the label that each of its values stands for."""
        key, found = self.table.groups(column, 4 * most)
        labels = meanings(counts := dict(found.values()))
        blank = sum(count for raw, count in counts.items() if raw not in labels)
        if not labels or len(set(labels.values())) > most or len(counts) > 3 * most:
            amount = f"more than {most:,} different values" if labels else "no values"
            raise (TooLarge if labels else SuiteError)(
                f"Column {shown(column)} has {amount}, so it can't name the {what}s."
            )
        self.checks += merged_labels(labels, what)
        if blank and what == "arm":
            self.checks.append(Check("missing_arms", False, f"{counted(blank, 'row')} with no arm left out."))
        return key, {raw: labels[spelling] for raw, (spelling, _) in found.items() if spelling in labels}

    def _coded(self, key: str, labels: Mapping[Label, Any]) -> tuple[str, dict[Label, Label]]:
        codes = {name: code for code, name in enumerate(sorted(set(labels.values())))}
        expression = self.table.lookup(key, {raw: codes[name] for raw, name in labels.items()})
        return expression, {code: name for name, code in codes.items()}

    def _is_binary(self, i: int) -> bool:
        if self._expressions[i].denominator or self._expressions[i].per_unit == "sum":
            return False
        present, binary = self.table.totals(f"SELECT count(y{i}), count(*) FILTER (y{i} IN (0, 1)) FROM {self._events}")
        return bool(0 < present == binary)

    def _capped(self, i: int, share: float | None) -> Expression:
        expression = self._expressions[i]
        if share is None or expression.denominator:
            return expression
        source = self.table.keep(f"SELECT y{i} FROM {self._observations()}") if expression.per_unit else self._events
        if (found := find_cap(self.table, source, f"y{i}", share, expression.name)) is None:
            return expression
        self.checks.append(found[1])
        return replace(expression, cap=found[0])

    def _observations(self, last_day: int | None = None) -> str:
        """A query with one row per observation: a value y and a weight d for each metric, and the covariates."""
        first = "arg_min({0}, row)" if self._repeats else "{0}"
        columns = [f"{first.format(name)} AS {name}" for name in ("arm", "segment", *self._covariates)]
        columns.append("min(day) AS day" if self._repeats else "day")
        for i, expression in enumerate(self._expressions):
            y, d = f"y{i}", f"d{i}"
            if expression.per_unit and self._repeats:
                y, d = _UNIT_VALUE[expression.per_unit].format(y), "1"
            elif expression.per_unit == "sum":
                y = f"coalesce({y}, 0)"
            if expression.cap is not None:
                y = f"CASE WHEN {y} > '{expression.cap!r}'::DOUBLE THEN '{expression.cap!r}'::DOUBLE ELSE {y} END"
            if self._repeats and not expression.per_unit:
                y, d = f"sum({y})", f"sum({d}) FILTER (events.y{i} IS NOT NULL)"
            columns += [f"{y} AS y{i}", f"{d} AS d{i}"]
        where = "" if last_day is None else f"WHERE events.day <= {last_day}"
        grouping = "GROUP BY unit" if self._repeats else ""
        return f"(SELECT {', '.join(columns)} FROM {self._events} AS events {where} {grouping})"

    def _measure(self, i: int, key: str, last_day: int | None = None) -> dict[int, Metric]:
        source, stratum, periods = self._by_period(key, last_day)
        cells = self._cells(i, source, stratum)
        if not periods:
            return cells
        groups = defaultdict(list)
        for code, part in sorted(cells.items()):
            groups[code // periods].append(part)
        return {
            # A segment that never holds some arm can still compare the others.
            group: across_periods(
                parts[0].name, parts, [x for x in self.arms if key == "0" or any(part.size(x) for part in parts)]
            )
            for group, parts in groups.items()
        }

    def _cells(self, i: int, source: str, key: str) -> dict[int, Metric]:
        expression, value = self._expressions[i], f"y{i}"
        notes = [] if expression.cap is None else [f"Values are capped at {number(expression.cap)}."]
        ratios, adjustment = dict[tuple[Label, ...], Cell](), cuped.Adjustment()
        if is_ratio := bool(expression.denominator or (self._repeats and not expression.per_unit)):
            (source, found), value = jackknife(self.table, source, value, f"d{i}", key), "z"
            ratios = {(group, self._arm_of[raw]): cell for (group, raw), cell in found.items()}
            notes.append("A ratio of totals, with each unit as one observation (the jackknife).")
        if self._covariates:
            source, adjustment = cuped.adjust(self.table, source, value, list(self._covariates), key, expression.name)
            value, names = "adjusted", ", ".join(self._covariates.values())
            notes.append(f"Adjusting for {names} removed {adjustment.saved:.1%} of the variance.")
        groups: dict[int, dict[Label, Tally]] = defaultdict(lambda: defaultdict(Tally))
        boolean = expression.boolean and not self._derived
        keys = ["arm"] if key == "0" else ["arm", key]
        for (raw, *rest), values in tally(self.table, value, keys, source, boolean=boolean).items():
            if raw in self._arm_of:
                groups[rest[0] if rest else 0][self._arm_of[raw]] += values
        metrics = {}
        for group, arms in groups.items():
            own = {arm: ratios.get((group, arm), Cell()) for arm in arms if is_ratio}
            arms |= {arm: arms[arm].rescaled(1, -cell.bias) for arm, cell in own.items() if cell.bias}
            size = max(sum(values.n for values in arms.values()), 1)
            metrics[group] = Metric(
                expression.name,
                {arm: arms[arm] for arm in self.arms if arm in arms},
                informative={arm: cell.informative for arm, cell in own.items()},
                note=" ".join(notes),
                variance_saved=adjustment.saved,
                from_binary=self._from_binary[i],
                freedom={arm: cell.freedom for arm, cell in own.items()},
                rows_per_unit=sum(cell.denominator for cell in own.values()) / size or 1.0,
                level_variance=adjustment.variance / size,
                level_covariance={self._arm_of[raw]: x / size for raw, x in adjustment.covariance.items()},
            )
        return metrics
