"""Means and scatter within cells, such as each arm in each segment. A cell's rows may be in any of a table's parts."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa

from suite.core.arrays import Array
from suite.data import Table


def with_means(table: Table, source: str, columns: Sequence[str], keys: Sequence[str], present: str) -> str:
    """``source`` with each column's mean in the row's cell, as mean_<column>, and the cell's count as size_<present>.

    Only the rows that have ``present`` count.
    """
    cell = [f"{key}::INT" for key in keys]
    sums = [f"coalesce(sum({column}), 0)::DOUBLE, count({column})" for column in columns]
    found = table.totals_by(
        f"SELECT {', '.join([*cell, *sums, 'count(*)'])} FROM {source} WHERE {present} IS NOT NULL GROUP BY ALL",
        len(keys),
    )
    means: dict[str, Any] = {f"cell{at}": pa.array([key[at] for key in found], pa.int32()) for at in range(len(keys))}
    for at, column in enumerate(columns):
        pairs = (row[2 * at : 2 * at + 2] for row in found.values())
        means[f"mean_{column}"] = pa.array([total / n if n else None for total, n in pairs], pa.float64())
    means[f"size_{present}"] = pa.array([row[-1] for row in found.values()], pa.int64())
    same = " AND ".join(f"{key} = cell{at}" for at, key in enumerate(cell))
    unique = ", ".join(f"cell{at}" for at in range(len(keys)))
    return f"(SELECT * EXCLUDE ({unique}) FROM {source} LEFT JOIN {table.share(means)} ON {same})"


def scatter_within(
    table: Table, source: str, terms: Sequence[str], keys: Sequence[str], present: str
) -> tuple[dict[int, tuple[Array, int]], int]:
    """The sums of products of the terms' deviations from their cell's means, and the degrees of freedom.

    The sums come with their count, for each value of the first key.
    """
    statistics = [
        *(f"{key}::INT" for key in keys),
        "count(*)",
        *(f"least(greatest(avg({term}), min({term})), max({term}))" for term in terms),  # Exact for a constant.
        *(f"covar_pop({one}, {other})" for one, other in product(terms, terms)),
    ]
    found = table.rows(f"SELECT {', '.join(statistics)} FROM {source} WHERE {present} IS NOT NULL GROUP BY ALL")
    rows = np.array(found, dtype=float).reshape(-1, len(statistics))
    cells, counts, means, products = np.split(rows, np.cumsum([len(keys), 1, len(terms)]), axis=1)
    _, first, member = np.unique(cells, axis=0, return_index=True, return_inverse=True)
    # A cell's parts also differ from each other.
    shifts, centres = means - means[first][member], np.zeros((len(first), len(terms)))
    np.add.at(centres, member, counts * shifts / np.bincount(member, counts[:, 0])[member, None])
    apart = shifts - centres[member]
    scatter = {}
    for key in np.unique(cells[:, 0]):
        own = cells[:, 0] == key
        within = (counts[own, 0] @ products[own]).reshape(len(terms), len(terms))
        scatter[int(key)] = within + apart[own].T @ (counts * apart)[own], int(counts[own].sum())
    return scatter, int(counts.sum()) - len(first)
