"""A ratio of totals as one value per unit, by the jackknife, which stays honest when a few units hold most rows."""

from typing import NamedTuple

from suite.ab.reduction.cells import with_means
from suite.core.names import Label
from suite.data import Table


class Cell(NamedTuple):
    """One arm's units within a cell. Their values average to the ratio plus ``bias``."""

    informative: int = 0
    denominator: float = 0.0
    bias: float = 0.0
    freedom: float = 1.0


def jackknife(table: Table, source: str, y: str, d: str, key: str) -> tuple[str, dict[tuple[Label, ...], Cell]]:
    """A query with each unit's pseudo-value as ``z``, and the figures of each (key, arm).

    The pseudo-values' spread gives the CR3 standard error. Its degrees of freedom are Satterthwaite's, as Bell and
    McCaffrey (2002) apply them, and fall towards 1 as one unit comes to hold all the rows.
    """
    source = with_means(table, source, [y, d], ["arm", key], y)
    size, ratio = f"({d} / nullif(mean_{d}, 0))", f"(mean_{y} / nullif(mean_{d}, 0))"
    scaled, rest = f"({y} / nullif(mean_{d}, 0))", f"greatest(size_{y} - {size}, 1e-6)"
    # Written as the delta method plus a correction, so that units of one size keep their exact values.
    correction = f"({scaled} - {ratio} * {size}) * ({size} - 1) / {rest}"
    source = (
        f"(SELECT *, {correction} AS correction, {scaled} + {ratio} * (1 - {size}) + {correction} AS z, "
        f"{size} / {rest} AS odds FROM {source})"
    )
    sums = ", ".join(f"coalesce(sum({x}), 0)::DOUBLE" for x in (d, "correction", "odds", "odds ** 2", "odds ** 4"))
    found = table.totals_by(
        f"SELECT {key}::INT, arm, count(*), count(*) FILTER ({d} > 0), {sums} FROM {source} "
        f"WHERE {y} IS NOT NULL GROUP BY ALL",
        2,
    )
    return source, {
        cell: Cell(informative, total, bias / n, max(odds**2 / (squares + max(squares**2 - fourths, 0) or 1), 1))
        for cell, (n, informative, total, bias, odds, squares, fourths) in found.items()
    }
