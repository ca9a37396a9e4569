"""Bringing each unit's rows together, and leaving out those that belong to no one arm."""

from collections.abc import Mapping

from suite.core.checks import Check
from suite.core.errors import SuiteError, counted, listing, shown
from suite.core.names import Label
from suite.data import Table

MOST_CROSSED = 0.01  # Past this share of units in two arms, leaving them out could itself bias the result.


def by_unit(table: Table, rows: str, unit: str, arm_of: Mapping[Label, Label]) -> tuple[Table, str, bool, list[Check]]:
    """A table with each unit in one part, the name of its usable rows, whether any unit has several, and the checks."""
    checks = []
    if anonymous := table.totals(f"SELECT count(*) FROM ({rows}) WHERE unit IS NULL")[0]:
        checks.append(Check("missing_units", False, f"{counted(anonymous, 'row')} with no {unit} left out."))
    table, events = table.together(f"FROM ({rows}) WHERE unit IS NOT NULL", "unit")
    seen = table.keep(
        f"SELECT unit, count(*) AS n, min(arm) AS arm, min(arm) <> max(arm) AS crossed FROM {events} GROUP BY 1"
    )
    by_arm = table.totals_by(
        f"SELECT arm, count(*), count(*) FILTER (n > 1), count(*) FILTER (crossed) FROM {seen} GROUP BY 1", 1
    )
    left = {code for (code,), (units, _, crossed) in by_arm.items() if units > crossed}
    if emptied := [arm for code, arm in arm_of.items() if code not in left]:
        raise SuiteError(
            f"No value of {shown(unit)} belongs to just one arm in {listing(emptied, 5)}. Is it the unit that was "
            "randomised?"
        )
    units, repeated, crossed = map(sum, zip(*by_arm.values(), strict=True))
    if crossed:
        events = table.keep(f"FROM {events} ANTI JOIN (SELECT unit FROM {seen} WHERE crossed) USING (unit)")
    several = f"{repeated:,} of {units:,} units have several rows. Each unit counts as one observation."
    both = f"{crossed:,} of {units:,} units ({crossed / units:.2%}) are in more than one arm, and were left out."
    checks += [
        Check("repeated_units", not repeated, several if repeated else "Each unit has one row."),
        Check(
            "units_in_two_arms",
            not crossed,
            both if crossed else "No unit is in two arms.",
            crossed > MOST_CROSSED * units,
        ),
    ]
    return table, events, repeated > crossed, checks
