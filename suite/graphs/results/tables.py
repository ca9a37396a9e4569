"""What a report shows of a fit: its bins and its CPDs."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from suite.core.display import chance
from suite.core.errors import counted
from suite.core.names import Label, label
from suite.data.encoding.bins import Bins
from suite.graphs.model.fitted import Fitted
from suite.report import Section

SHOWN_TABLES, SHOWN_ROWS, SHOWN_STATES = 30, 30, 30


def bin_sections(bins: Mapping[Label, Bins]) -> list[Section]:
    """The edges of the measurements, if there are any."""
    rows = [(name, len(x.edges) + 1, ", ".join(map(label, x.edges.tolist()))) for name, x in bins.items()]
    text = "A measurement is cut at these edges, and the network tells values apart only by their bin."
    return [Section("Bins", text, pd.DataFrame(rows, columns=["measurement", "bins", "edges"]))] if rows else []


def fit_sections(fitted: Fitted) -> list[Section]:
    """The bins, then the first CPDs with the rows of data behind each of their rows."""
    model = fitted.model
    sections = [_cpd(fitted, at) for at in range(min(len(model.cards), SHOWN_TABLES))]
    if (others := len(model.cards) - len(sections)) > 0:
        sections.append(Section("The other tables", f"Not shown: {counted(others, 'table')}. cpd(name) gives any."))
    return [*bin_sections(model.bins), *sections]


def _cpd(fitted: Fitted, at: int) -> Section:
    model, counts = fitted.model, fitted.expected[at].reshape(-1, fitted.model.cards[at])
    *parents, name = map(str, model.names(model.scopes[at]))
    rows, states = (
        np.sort(np.argsort(-counts.sum(axis=axis), kind="stable")[:most])
        for axis, most in ((1, SHOWN_ROWS), (0, SHOWN_STATES))
    )
    table = model.laid_out(at, model.tables[at]).iloc[rows, states].map(chance)
    table.insert(table.shape[1], "(rows)", counts[rows].sum(axis=1).round(1), allow_duplicates=True)
    cut = [
        f"{len(x)} of {size:,} {what}"
        for x, size, what in zip((rows, states), counts.shape, ("cases", "states"), strict=True)
        if len(x) < size
    ]
    text = f"The commonest {' and '.join(cut)} are shown." if cut else ""
    return Section(f"P({name}{' | ' * bool(parents)}{', '.join(parents)})", text, table)
