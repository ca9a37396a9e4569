"""Assembling a report."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from suite.core.checks import Check
from suite.core.display import cell
from suite.core.files import FilePath, as_path, atomic
from suite.report.pictures import picture

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from suite.core.posterior import Posterior

MOST_ROWS = 200
LINE, PADDING = 115, 2  # The characters that fit across the page, and those that a cell's margins take.
BOLD = 1.15  # A heading's letters are wider.
LIBRARIES = ("probsuite", "pymc", "arviz", "pgmpy", "numpy", "scipy", "pandas")
_NUMERIC = re.compile(r"[-+<>]?[\d.,]+(e[-+]\d+)?%?( to .*)?|")


@dataclass(frozen=True)
class Section:
    """A heading, a paragraph, a table and figures by caption. A table's index is shown if it has a name.

    ``shades`` colours the table's cells, row by row: each is 'good', 'bad', 'neutral' or ''.
    """

    title: str
    text: str = ""
    table: pd.DataFrame | None = None
    figures: Mapping[str, Figure] = field(default_factory=dict)
    shades: Sequence[Sequence[str]] = ()
    most_rows: int = MOST_ROWS


@dataclass(frozen=True)
class Page:
    """A whole report. ``method`` holds the model, the prior, the seed and the like; versions are added to it.

    ``links`` gives the addresses of related reports by their titles.
    """

    title: str
    answer: str
    sections: Sequence[Section]
    checks: Sequence[Check] = ()
    method: Mapping[str, object] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)

    def write(self, path: FilePath) -> Path:
        """Render the page, then write it whole or not at all."""
        from importlib.metadata import version
        from platform import python_version

        from jinja2 import Environment, PackageLoader

        templates = Environment(loader=PackageLoader("suite.report", "."), autoescape=True, trim_blocks=True)
        templates.filters.update(picture=picture, grid=_grid)
        versions = [f"Python {python_version()}", *(f"{name} {version(name)}" for name in LIBRARIES)]
        html = templates.get_template("page.html").render(page=self, versions=", ".join(versions))
        with atomic(path) as stream:
            stream.write(html.encode(errors="replace"))
        return as_path(path)


def _grid(table: pd.DataFrame, most_rows: int) -> dict[str, object]:
    head = table.head(most_rows).reset_index(drop=not any(table.index.names), allow_duplicates=True)
    rows = [[cell(value) for value in row] for row in head.astype(object).to_numpy().tolist()]
    numeric = [all(_NUMERIC.fullmatch(row[i]) for row in rows) for i in range(head.shape[1])]
    # Text wraps at its spaces, and numbers don't.
    widths = [
        PADDING + max(math.ceil(BOLD * _longest([str(name)])), _longest(row[at] for row in rows))
        for at, name in enumerate(head.columns)
    ]
    bands = _bands(widths, max(1, head.shape[1] - table.shape[1]))
    return {
        "header": list(head.columns),
        "rows": rows,
        "numeric": numeric,
        "bands": bands,
        "left_out": len(table) - len(head),
    }


def _longest(texts: Iterable[str]) -> int:
    return max((len(word) for text in texts for word in text.split(" ")), default=0)


def _bands(widths: Sequence[int], keys: int) -> list[list[int]]:
    """The columns in groups that each fit the page, and each begin with the ``keys`` that name a row."""
    room, total = max(LINE - sum(widths[:keys]), LINE // 3), sum(widths[keys:])
    even = min(room, total / max(1, math.ceil(total / room)) + max(widths, default=0))
    bands, used = [list(range(min(keys, len(widths))))], 0
    for at in range(keys, len(widths)):
        if used and used + widths[at] > even:
            bands, used = [*bands, list(range(keys))], 0
        bands[-1].append(at)
        used += widths[at]
    return bands


def posterior_section(posterior: Posterior, title: str = "Posterior draws") -> Section:
    """ArviZ's summary and ArviZ's plots. Draws from chains also get their diagnostics and their traces."""
    from suite.core import _arviz

    figures = {"ArviZ's density of the draws. The band is the 95% equal-tailed interval.": posterior.plot()}
    text = "For analysts: ArviZ's summary of the draws."
    if posterior.from_chains:
        figures["ArviZ's trace plot. Chains that agree overlap, with no drift."] = _arviz.plot_traces(posterior)
        text += " An r_hat near 1 and a large ess mean that they can be relied on."
    return Section(title, text, _arviz.summary(posterior), figures)
