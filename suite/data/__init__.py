"""The one reading of a table: its cells as codes and numbers, and those as statistics that add."""

from typing import TYPE_CHECKING

from suite.core.exports import on_use

if TYPE_CHECKING:
    from suite.data.encoding.encoder import Encoder
    from suite.data.sources.tablelike import TableLike
    from suite.data.sources.wanted import Wanted as Wanted
    from suite.data.statistics import Tally as Tally
    from suite.data.table.reading import read_frame
    from suite.data.writing import write_table
else:
    __getattr__ = on_use(__name__, {
        "Encoder": "encoding.encoder", "TableLike": "sources.tablelike", "Wanted": "sources.wanted",
        "Tally": "statistics", "read_frame": "table.reading", "write_table": "writing",
    })  # fmt: skip

__all__ = ["Encoder", "TableLike", "read_frame", "write_table"]  # The other names are for the areas.
