"""A table's decisions as one value, for tables of mixed labels and measurements that a model needs as codes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from suite.core.arguments import whole
from suite.core.arrays import Array
from suite.core.files import Sheet, file_of
from suite.core.names import Label, Names, several
from suite.core.saving import Saveable
from suite.data.encoding.bins import bin_edges, bin_names
from suite.data.encoding.kinds import MOST_STATES, profiles, variables
from suite.data.encoding.labels import encode
from suite.data.sources.tablelike import TableLike
from suite.data.sources.wanted import Wanted
from suite.data.table.reading import read, read_parts


@dataclass(frozen=True)
class Encoder(Saveable):
    """How a table's columns become integer codes. ``Encoder.fit`` decides, and ``codes`` applies that to new rows.

    Attributes:
        kinds: Each column's kind: "label", "coded", "measurement", "date" or "identifier".
        states: The states of each column that is coded. Identifiers and most dates are not.
        edges: The inner edges of each binned column. A bin includes its upper edge.
        missing: The further spellings of an empty cell that were given.

    Examples:
        >>> import pandas as pd
        >>> from suite.data import Encoder
        >>> encoder = Encoder.fit(pd.DataFrame({"plan": ["free", "paid", "Free ", "free"]}))
        >>> encoder.states
        {'plan': ('free', 'paid')}
        >>> encoder.codes(pd.DataFrame({"plan": ["PAID", None]}))["plan"].tolist()
        [1, -1]
    """

    kind: ClassVar[str] = "data.Encoder"
    kinds: Mapping[str, str]
    states: Mapping[str, tuple[Label, ...]]
    edges: Mapping[str, Array]
    missing: tuple[Label, ...]

    @classmethod
    def fit(
        cls,
        table: TableLike,
        *,
        bins: int = 5,
        missing: Names = (),
        encoding: str | None = None,
        sheet: Sheet = None,
    ) -> Encoder:
        """Decide what each column of a table is.

        Args:
            table: A frame, or the path of a file.
            bins: The most bins for a measurement, from 2 to 1,000. They hold about equal counts.
            missing: One or more further spellings of an empty cell.
            encoding: A text file's encoding, if it is not UTF-8 or UTF-16.
            sheet: A workbook's sheet, by name or by position from 0.

        Returns:
            The decisions.

        Raises:
            SuiteError: If the table can't be read, or a column can be neither binned nor taken as labels.
        """
        table, marks = file_of(table, encoding, sheet), tuple(several(missing))
        bins = whole(bins, "bins", 2, MOST_STATES)
        found = {x.name: x for x in read_parts(table, Wanted(missing=marks, others=True, glance=True)).total(profiles)}
        names = [name for name in variables(found.values())[0] if found[name].uses]
        measured = [name for name in names if found[name].kind == "measurement"]
        numbers = read(table, Wanted(numbers=measured, missing=marks)).numbers if measured else {}
        edges = {name: bin_edges(values, bins) for name, values in numbers.items()}
        states = {name: bin_names(edges[name]) if name in edges else found[name].states() for name in names}
        return cls({name: x.kind for name, x in found.items() if x.uses}, states, edges, marks)

    def codes(self, table: TableLike, *, encoding: str | None = None, sheet: Sheet = None) -> pd.DataFrame:
        """Apply the decisions to a table.

        Args:
            table: A frame or a file that has every column of ``states``.
            encoding: A text file's encoding, if it is not UTF-8 or UTF-16.
            sheet: A workbook's sheet, by name or by position from 0.

        Returns:
            Each cell's position among its column's states, or -1 for an empty cell.

        Raises:
            SuiteError: If a column is absent, a label is unknown, or a measurement is not a number.
        """
        wanted = Wanted([x for x in self.states if x not in self.edges], list(self.edges), missing=self.missing)
        found = read(file_of(table, encoding, sheet), wanted)
        codes = {name: encode(column, self.states[name]) for name, column in found.labels.items()}
        codes |= {x: np.where(np.isnan(y), -1, np.searchsorted(self.edges[x], y)) for x, y in found.numbers.items()}
        return pd.DataFrame({name: codes[name].astype(np.int16) for name in self.states}, found.rows)
