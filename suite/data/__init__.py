"""The one reading of a table: its cells as codes and numbers, and those as statistics that add."""

from suite.data.encoding.encoder import Encoder
from suite.data.sources.source import TableLike
from suite.data.sources.wanted import Wanted
from suite.data.statistics import Tally, tally
from suite.data.table.query import Table
from suite.data.table.reading import read_frame
from suite.data.writing import write_table

__all__ = ["Encoder", "Table", "TableLike", "Tally", "Wanted", "read_frame", "tally", "write_table"]
