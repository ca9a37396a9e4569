"""Lowering a metric's outliers to a quantile."""

from suite.core.checks import Check
from suite.core.display import number
from suite.core.errors import SuiteError, counted, shown
from suite.data import Table, Tally, tally
from suite.data.statistics import quantile


def find_cap(table: Table, source: str, value: str, share: float, name: str) -> tuple[float, Check] | None:
    """The cap and what it cuts. Zeros don't count: where few people buy, they would put it among ordinary orders."""
    everything = tally(table, value, [], source).get((), Tally())
    if everything.is_binary:
        return None
    others = Tally(everything.cells[everything.cells[:, 0] != 0])
    cap = quantile(table, value, source, others, share)
    if cap < 0 and others.n < everything.n:
        cap = 0.0
    if cap == everything.low:
        raise SuiteError(
            f"Capping {shown(name)} at its {share:g} quantile would make every value {number(cap)}. "
            "Choose a higher quantile."
        )
    above = f"{value} - '{cap!r}'::DOUBLE"
    lowered, cut = table.totals(f"SELECT count(*), coalesce(sum({above}), 0) FROM {source} WHERE {above} > 0")
    message = (
        f"{name} is capped at {number(cap)}. That lowered {counted(lowered, 'value')}, and cut "
        f"{cut / (others.cells[:, 1] @ abs(others.cells[:, 2])):.1%} of its total."
    )
    return cap, Check("cap", not lowered, message)
